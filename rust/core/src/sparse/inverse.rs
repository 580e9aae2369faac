//! The selected inverse `Z` on the panels, from the last to the first.
//!
//! For a panel `[L₁₁; L₂₁]` write `W = [I; -L₂₁] L₁₁⁻¹`. Then `Z₂₁ = Z₂₂ W₂` and
//! `Z₁₁ = Wᵀ [W₁; Z₂₁]`, where `Z₂₂` is gathered from the panels that this one updated.

use std::cell::Cell;
use std::ops::Range;

use pulp::Simd;
use rayon::prelude::*;

use super::dense::{
    Columns, Line, ROWS, TILE, Tile, ZERO, aligned, axpy, mul_add, product, row_offset, scaled,
    total,
};
use super::panels::{Panel, Panels, WIDEST};
use super::{Factor, Run};
use crate::simd::{unrolled, vectorised};

/// The columns of `Z₂₂` in one product; few enough to stay in the first cache.
const DEPTH: usize = 96;

thread_local! {
    static WEIGHTS: Cell<Vec<f64>> = const { Cell::new(Vec::new()) };
    static GATHERED: Cell<Vec<f64>> = const { Cell::new(Vec::new()) };
}

/// The finished parts of the inverse: lines from `start` on, and those that come later.
#[derive(Clone, Copy)]
pub struct Known<'a> {
    start: usize,
    lines: &'a [Line],
    later: Option<&'a Known<'a>>,
}

impl<'a> Known<'a> {
    #[inline(always)]
    fn panel(mut self, panel: &Panel) -> &'a [f64] {
        while panel.start >= self.start + self.lines.len() {
            self = *self.later.expect("the panels above are finished");
        }
        self.lines[panel.start - self.start..].as_flattened()
    }
}

/// Fills `out`, which is the lines of whole subtrees of panels, given the panels above them.
pub fn invert(
    factor: &Factor,
    range: Range<usize>,
    out: &mut [Line],
    later: Option<&Known<'_>>,
    run: Run<'_>,
) {
    let panels = &factor.symbolic.panels;
    let Some(base) = panels.list.get(range.start).map(|panel| panel.start) else { return };
    let fork = panels.fork(&range, run);
    let mut buffer = WEIGHTS.take();
    for index in (fork.map_or(range.start, |(_, top)| top)..range.end).rev() {
        if run.cancelled() {
            return;
        }
        let panel = &panels.list[index];
        let (rest, lines) = out.split_at_mut(panel.lines().end - base);
        let (own, known) =
            (&mut rest[panel.start - base..], Known { start: panel.lines().end, lines, later });
        let weights = aligned(&mut buffer, (own.len() + TILE) * ROWS).as_chunks_mut().0;
        let (block, scales) = (&factor.lines()[panel.lines()], &factor.scales[panel.columns()]);
        vectorised!(simd => weigh(simd, block, scales, weights));
        let fill = |own: &mut [Line], first| {
            vectorised!(simd => extend(simd, panels, index, known, weights, own, first));
        };
        let first = panel.width / ROWS;
        let below = &mut own[first * panel.width..];
        match panels.share(index, run) {
            Some(share) => {
                let shares = below.par_chunks_mut(share * panel.width).enumerate();
                shares.for_each(|(k, own)| fill(own, first + k * share));
            }
            None => fill(below, first),
        }
        vectorised!(simd => close(simd, weights, own, panel.width));
    }
    WEIGHTS.set(buffer);
    if let Some((middle, top)) = fork {
        let start = panels.list[top - 1].lines().end;
        let (rest, lines) = out.split_at_mut(start - base);
        let (known, halves) =
            (Known { start, lines, later }, rest.split_at_mut(panels.list[middle].start - base));
        rayon::join(
            || invert(factor, range.start..middle, halves.0, Some(&known), run),
            || invert(factor, middle..top, halves.1, Some(&known), run),
        );
    }
}

/// Finds `W` by substitution, from the last strip's worth of columns to the first.
#[inline(always)]
fn weigh<S: Simd>(simd: S, factor: &[Line], scales: &[f64], weights: &mut [Line]) {
    let width = scales.len();
    let strips = factor.len() / width;
    let weights = &mut weights[..factor.len()];
    for (weight, &line) in weights.iter_mut().zip(factor) {
        *weight = scaled(simd, line, -1.0);
    }
    let diagonal = weights[..width.div_ceil(ROWS) * width].as_flattened_mut();
    for i in 0..width {
        for j in 0..width {
            diagonal[row_offset(i, width) + j * ROWS] = f64::from(i == j);
        }
    }
    for first in (0..strips).step_by(TILE) {
        let count = TILE.min(strips - first);
        let lines = &mut weights[first * width..][..count * width];
        for block in (0..width.div_ceil(ROWS)).rev() {
            let (top, row) = (block * ROWS, &factor[block * width..][..width]);
            unrolled!(size = ROWS.min(width - top) => for s in 0..count {
                let (earlier, lines) = lines[s * width..].split_at_mut(top);
                let (lines, corner) = (&mut lines[..size], &row[top..][..size]);
                let mut negated = [ZERO; ROWS];
                for c in (0..size).rev() {
                    let mut line = lines[c];
                    for k in (c + 1..size).rev() {
                        line = axpy(simd, negated[k], corner[c][k], line);
                    }
                    lines[c] = scaled(simd, line, scales[top + c]);
                    negated[c] = scaled(simd, line, -scales[top + c]);
                }
                for (line, entries) in earlier.iter_mut().zip(row) {
                    let mut sum = *line;
                    for k in 0..size {
                        sum = axpy(simd, negated[k], entries[k], sum);
                    }
                    *line = sum;
                }
            });
        }
    }
}

/// Writes `Z₂₁` into `own`, a panel's strips from number `first` on.
#[inline(always)]
fn extend<S: Simd>(
    simd: S,
    panels: &Panels,
    index: usize,
    known: Known<'_>,
    weights: &[Line],
    own: &mut [Line],
    first: usize,
) {
    let Panel { width, height, .. } = panels.list[index];
    // The columns of `Z₂₂` are padded with zeros to whole strips of `W`.
    let skipped = width / ROWS * ROWS;
    let depth = height.next_multiple_of(ROWS) - skipped;
    let mut buffer = GATHERED.take();
    let gathered = aligned(&mut buffer, TILE * depth * ROWS).as_chunks_mut().0;
    let mut tile = Tile::ZERO;
    let (mut strip, mut at) = (first, 0);
    while at < own.len() {
        let strips = TILE.min(height.div_ceil(ROWS) - strip);
        for s in 0..strips {
            let lines = &mut gathered[s * depth..][..depth];
            lines[..ROWS].fill(ZERO);
            lines[depth - ROWS..].fill(ZERO);
            gather(panels, index, known, (strip + s) * ROWS, &mut lines[width - skipped..]);
        }
        let own = &mut own[at..][..strips * width];
        for k in (0..depth).step_by(DEPTH) {
            for j in (0..width).step_by(TILE) {
                let right = Columns(&weights[(skipped + k) / ROWS * width + j..], width);
                product(
                    simd,
                    (&gathered[k..], depth, strips),
                    DEPTH.min(depth - k),
                    right,
                    &mut tile,
                );
                for c in 0..TILE.min(width - j) {
                    for s in 0..strips {
                        let (line, sum) = (&mut own[s * width + j + c], tile.line(c, s));
                        *line = if k == 0 { sum } else { axpy(simd, sum, 1.0, *line) };
                    }
                }
            }
        }
        (strip, at) = (strip + strips, at + own.len());
    }
    GATHERED.set(buffer);
}

/// Reads the strip of `Z₂₂` that begins at the panel's row `top`. Lanes that are not rows of `Z₂₂`
/// get arbitrary values, which are finite past the last row.
#[inline(always)]
fn gather(panels: &Panels, index: usize, known: Known<'_>, top: usize, lines: &mut [Line]) {
    let Panel { width, height, .. } = panels.list[index];
    let end = height.min(top + ROWS);
    let updates = panels.outgoing(index);
    // From right to left, so that the mirrored entries overwrite what the lanes above `from` got.
    for update in updates[..updates.partition_point(|u| (u.from as usize) < end)].iter().rev() {
        let (target, places) = (&panels.list[update.target as usize], panels.places(update));
        let (z, from, to) = (known.panel(target), update.from as usize, update.to as usize);
        let (start, mut rows) = (top.max(from), [0; ROWS]);
        for i in start..end {
            rows[i - top] = places[i - from] as usize - target.rows;
        }
        let (left, right) = lines[from - width..height - width].split_at_mut(to - from);
        let offsets = rows.map(|row| row_offset(row, target.width));
        if start == top && rows[0] % ROWS == 0 && rows[ROWS - 1] == rows[0] + ROWS - 1 {
            let strip = z[offsets[0]..].as_chunks().0;
            for (line, &place) in left.iter_mut().zip(places) {
                *line = strip[place as usize - target.rows];
            }
        } else {
            for (line, &place) in left.iter_mut().zip(places) {
                let column = &z[(place as usize - target.rows) * ROWS..];
                for lane in 0..ROWS {
                    line[lane] = column[offsets[lane]];
                }
            }
        }
        if start < to {
            let (first, below) = (start - top, &places[to - from..]);
            unrolled!(count = end.min(to) - start => {
                let rows = &rows[first..][..count];
                for (line, &place) in right.iter_mut().zip(below) {
                    let row = &z[row_offset(place as usize - target.rows, target.width)..];
                    for (value, column) in line[first..][..count].iter_mut().zip(rows) {
                        *value = row[column * ROWS];
                    }
                }
            });
        }
    }
}

/// Writes both triangles of `Z₁₁`, given `Z₂₁`.
#[inline(always)]
fn close<S: Simd>(simd: S, weights: &[Line], own: &mut [Line], width: usize) {
    let (strips, whole) = (own.len() / width, width / ROWS * width);
    own[..whole].copy_from_slice(&weights[..whole]);
    for (line, weight) in
        own[whole..].iter_mut().zip(&weights[whole..][..width.min(weights.len() - whole)])
    {
        for lane in 0..ROWS {
            line[lane] = if lane < width % ROWS { weight[lane] } else { line[lane] };
        }
    }
    // Column `j` is overwritten once nothing reads it; the mirror image has to wait.
    for j in (0..width).step_by(2) {
        let (pair, mut columns) = ([j, (j + 1).min(width - 1)], [[0.0; WIDEST + TILE]; 2]);
        for i in (j..width).step_by(TILE) {
            let sums = dots(simd, &weights[i..], own, pair, width, i / ROWS..strips);
            for (column, sums) in columns.iter_mut().zip(sums) {
                for (value, sum) in column[i..].iter_mut().zip(sums) {
                    *value = total(simd, sum);
                }
            }
        }
        let own = own.as_flattened_mut();
        for (column, j) in columns.iter().zip(pair) {
            for i in j..width {
                own[row_offset(i, width) + j * ROWS] = column[i];
            }
        }
    }
    let own = own.as_flattened_mut();
    for i in 1..width {
        for j in 0..i {
            own[row_offset(j, width) + i * ROWS] = own[row_offset(i, width) + j * ROWS];
        }
    }
}

/// Lane by lane, the inner products of the first columns of `a` with a pair of columns of `b`.
#[inline(always)]
fn dots<S: Simd>(
    simd: S,
    a: &[Line],
    b: &[Line],
    pair: [usize; 2],
    width: usize,
    strips: Range<usize>,
) -> [[Line; TILE]; 2] {
    let mut sums = [[ZERO; TILE]; 2];
    for strip in strips {
        let a = &a[strip * width..][..TILE];
        for (sums, j) in sums.iter_mut().zip(pair) {
            for (sum, &a) in sums.iter_mut().zip(a) {
                *sum = mul_add(simd, a, b[strip * width + j], *sum);
            }
        }
    }
    sums
}
