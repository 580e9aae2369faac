//! Triangular solves, on up to eight right-hand sides at a time.

use std::cell::Cell;

use pulp::Simd;

use super::Factor;
use super::dense::{Line, ROWS, ZERO, aligned, axpy, mul_add, scaled, total};
use super::panels::WIDEST;
use crate::simd::{unrolled, vectorised};

thread_local! {
    static PADDED: Cell<Vec<f64>> = const { Cell::new(Vec::new()) };
}

/// Evaluates the expression with `$size` as the least kernel size that holds `$count` sides.
macro_rules! sized {
    ($size:ident = $count:expr => $body:expr) => {
        sized!($size = $count => $body; 1 2 4 8)
    };
    ($size:ident = $count:expr => $body:expr; $($known:literal)+) => {
        $(if $count <= $known {
            const $size: usize = $known;
            $body
        } else)+ {
            unreachable!()
        }
    };
}

/// `out = L⁻¹ P b`.
pub fn forward(factor: &Factor, b: &[f64], out: &mut [f64], k: usize) {
    let order = &factor.symbolic.order;
    for first in (0..if b.is_empty() { 0 } else { k }).step_by(ROWS) {
        let count = ROWS.min(k - first);
        sized!(K = count => if k == K {
            permute::<K>(b, order, out);
            lower::<K>(factor, out.as_chunks_mut().0);
        } else {
            padded(order.len() * K, |x| {
                copy(count, order.iter().map(|&i| first + i as usize * k), b, x, K);
                lower::<K>(factor, x.as_chunks_mut().0);
                copy(count, (0..x.len()).step_by(K), x, &mut out[first..], k);
            });
        });
    }
}

/// `out = Pᵀ L⁻ᵀ u`.
pub fn backward(factor: &Factor, u: &mut [f64], out: &mut [f64], k: usize) {
    let place = &factor.symbolic.place;
    for first in (0..if u.is_empty() { 0 } else { k }).step_by(ROWS) {
        let count = ROWS.min(k - first);
        sized!(K = count => if k == K {
            upper::<K>(factor, u.as_chunks_mut().0);
            permute::<K>(u, place, out);
        } else {
            padded(place.len() * K, |x| {
                copy(count, (first..u.len()).step_by(k), u, x, K);
                upper::<K>(factor, x.as_chunks_mut().0);
                copy(count, place.iter().map(|&j| j as usize * K), x, &mut out[first..], k);
            });
        });
    }
}

/// Lends zeroed scratch, for right-hand sides that do not fill a kernel exactly.
fn padded(length: usize, work: impl FnOnce(&mut [f64])) {
    let mut buffer = PADDED.take();
    let scratch = aligned(&mut buffer, length);
    scratch.fill(0.0);
    work(scratch);
    PADDED.set(buffer);
}

fn permute<const K: usize>(from: &[f64], rows: &[u32], to: &mut [f64]) {
    let from = from.as_chunks::<K>().0;
    to.as_chunks_mut().0.iter_mut().zip(rows).for_each(|(row, &i)| *row = from[i as usize]);
}

/// Copies `count` values from each of the starts into rows that are `step` apart.
fn copy(
    count: usize,
    starts: impl Iterator<Item = usize>,
    from: &[f64],
    to: &mut [f64],
    step: usize,
) {
    unrolled!(count = count => for (row, start) in starts.enumerate() {
        to[row * step..][..count].copy_from_slice(&from[start..][..count]);
    });
}

/// `x ← L⁻¹ x`.
fn lower<const K: usize>(factor: &Factor, x: &mut [[f64; K]]) {
    vectorised!(simd => lower_with(simd, factor, x));
}

#[inline(always)]
fn lower_with<S: Simd, const K: usize>(simd: S, factor: &Factor, x: &mut [[f64; K]]) {
    let (symbolic, lines) = (&*factor.symbolic, factor.lines());
    symbolic.leaves.forward(simd, factor.front(), &factor.scales, x);
    for panel in &symbolic.panels.list {
        let (first, width) = (panel.first, panel.width);
        let mut at = panel.start;
        for (strip, rows) in symbolic.panels.rows(panel).chunks(ROWS).enumerate() {
            let (lines, top) = (&lines[at..at + width], strip * ROWS);
            at += width;
            let solved = top.min(width);
            if solved > 0 {
                let sums = row_sums(simd, &lines[..solved], &x[first..first + solved]);
                scatter(simd, &sums, rows, 0, x);
            }
            if top < width {
                let size = ROWS.min(width - top);
                let mut sums = [[0.0; K]; ROWS];
                unrolled!(size = size => {
                    let scales = &factor.scales[first + top..][..size];
                    let (corner, x) = (&lines[top..][..size], &mut x[first + top..][..size]);
                    for c in 0..size {
                        let value = scaled(simd, axpy(simd, sums[c], -1.0, x[c]), scales[c]);
                        x[c] = value;
                        for lane in c + 1..ROWS {
                            sums[lane] = axpy(simd, value, corner[c][lane], sums[lane]);
                        }
                    }
                });
                scatter(simd, &sums, rows, size, x);
            }
        }
    }
}

/// Some columns of a strip, times `x`.
#[inline(always)]
fn row_sums<S: Simd, const K: usize>(simd: S, lines: &[Line], x: &[[f64; K]]) -> [[f64; K]; ROWS] {
    let mut sums = [[0.0; K]; ROWS];
    if K == 1 {
        let (mut even, mut odd) = (ZERO, ZERO);
        for (lines, x) in lines.chunks_exact(2).zip(x.chunks_exact(2)) {
            even = axpy(simd, lines[0], x[0][0], even);
            odd = axpy(simd, lines[1], x[1][0], odd);
        }
        if lines.len() % 2 == 1 {
            even = axpy(simd, lines[lines.len() - 1], x[x.len() - 1][0], even);
        }
        sums.as_flattened_mut().copy_from_slice(&axpy(simd, even, 1.0, odd));
    } else {
        for (line, &x) in lines.iter().zip(x) {
            for lane in 0..ROWS {
                sums[lane] = axpy(simd, x, line[lane], sums[lane]);
            }
        }
    }
    sums
}

/// Subtracts a strip's sums from its rows, from lane `first` on.
#[inline(always)]
fn scatter<S: Simd, const K: usize>(
    simd: S,
    sums: &[[f64; K]; ROWS],
    rows: &[u32],
    first: usize,
    x: &mut [[f64; K]],
) {
    for lane in 0..ROWS {
        if lane >= first && lane < rows.len() {
            let row = &mut x[rows[lane] as usize];
            *row = axpy(simd, sums[lane], -1.0, *row);
        }
    }
}

/// `x ← L⁻ᵀ x`.
fn upper<const K: usize>(factor: &Factor, x: &mut [[f64; K]]) {
    vectorised!(simd => upper_with(simd, factor, x));
}

#[inline(always)]
fn upper_with<S: Simd, const K: usize>(simd: S, factor: &Factor, x: &mut [[f64; K]]) {
    let (symbolic, lines) = (&*factor.symbolic, factor.lines());
    // With one right-hand side, each column's inner product is summed lane by lane here.
    let mut partial = [ZERO; WIDEST];
    for panel in symbolic.panels.list.iter().rev() {
        let (first, width) = (panel.first, panel.width);
        let mut at = panel.lines().end;
        for (strip, rows) in symbolic.panels.rows(panel).chunks(ROWS).enumerate().rev() {
            let (lines, top) = (&lines[at - width..at], strip * ROWS);
            at -= width;
            let size = ROWS.min(width.saturating_sub(top));
            let mut known = [[0.0; K]; ROWS];
            for lane in 0..ROWS {
                if lane >= size && lane < rows.len() {
                    known[lane] = x[rows[lane] as usize];
                }
            }
            if size > 0 {
                unrolled!(size = size => {
                    let scales = &factor.scales[first + top..][..size];
                    let (corner, x) = (&lines[top..][..size], &mut x[first + top..][..size]);
                    let partial = &mut partial[top..][..size];
                    for c in (0..size).rev() {
                        let mut value = x[c];
                        if K == 1 {
                            value[0] -= total(simd, std::mem::replace(&mut partial[c], ZERO));
                        }
                        for lane in (c + 1..ROWS).rev() {
                            value = axpy(simd, known[lane], -corner[c][lane], value);
                        }
                        known[c] = scaled(simd, value, scales[c]);
                        x[c] = known[c];
                    }
                });
            }
            column_sums(simd, &lines[..top.min(width)], &known, &mut partial, &mut x[first..]);
        }
    }
    symbolic.leaves.backward(simd, factor.front(), &factor.scales, x);
}

/// Takes the transpose of some columns of a strip, times `known`, off `x` or adds it to `partial`.
#[inline(always)]
fn column_sums<S: Simd, const K: usize>(
    simd: S,
    lines: &[Line],
    known: &[[f64; K]; ROWS],
    partial: &mut [Line],
    x: &mut [[f64; K]],
) {
    if K == 1 {
        let known = known.as_flattened().as_chunks().0[0];
        for (sum, &line) in partial[..lines.len()].iter_mut().zip(lines).rev() {
            *sum = mul_add(simd, line, known, *sum);
        }
    } else {
        for (x, line) in x[..lines.len()].iter_mut().zip(lines).rev() {
            let mut value = *x;
            for lane in 0..ROWS {
                value = axpy(simd, known[lane], -line[lane], value);
            }
            *x = value;
            // Keeps the compiler from vectorising across columns, which takes slow gathers.
            std::hint::black_box(());
        }
    }
}
