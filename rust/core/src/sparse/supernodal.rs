//! Left-looking factorisation of the panels.

use std::ops::Range;

use pulp::Simd;
use rayon::prelude::*;

use super::Run;
use super::dense::{
    Line, ROWS, Rows, TILE, Tile, ZERO, axpy, product, row_offset, scaled, unrolled, vectorised,
};
use super::panels::{Panel, Panels, Update};

/// The strips of a panel that one thread takes at a time.
const SHARE: usize = 2 * TILE;

/// Factorises whole subtrees of panels in place, given the values and scales from their first on.
/// A pivot that is not positive leaves a scale that is not finite.
pub fn factorise(
    panels: &Panels,
    mut range: Range<usize>,
    lines: &mut [Line],
    scales: &mut [f64],
    run: Run<'_>,
) {
    let Some(&base) = panels.list.get(range.start) else { return };
    if let Some((middle, top)) = panels.fork(&range, run) {
        let second = &panels.list[middle];
        let lines = lines.split_at_mut(second.start - base.start);
        let scales = scales.split_at_mut(second.first - base.first);
        rayon::join(
            || factorise(panels, range.start..middle, lines.0, scales.0, run),
            || factorise(panels, middle..top, lines.1, scales.1, run),
        );
        range.start = top;
    }
    for index in range.take_while(|_| !run.cancelled()) {
        let panel = &panels.list[index];
        let (done, rest) = lines.split_at_mut(panel.start - base.start);
        let (done, own) = ((&*done, base.start), &mut rest[..panel.lines().len()]);
        if panels.is_shared(index, run) {
            let shares = own.par_chunks_mut(SHARE * panel.width).enumerate();
            shares.for_each(|(k, own)| receive(panels, index, done, own, k * SHARE * ROWS, run));
        } else {
            receive(panels, index, done, own, 0, run);
        }
        eliminate(own, &mut scales[panel.first - base.first..][..panel.width]);
    }
}

vectorised! {
    /// Applies a panel's updates to `own`, its strips from row `first` on. `done` is the finished
    /// panels and the line at which they begin.
    fn receive(
        simd,
        panels: &Panels,
        index: usize,
        done: (&[Line], usize),
        own: &mut [Line],
        first: usize,
        run: Run<'_>,
    ) {
        let target = &panels.list[index];
        let whole = own.len() == target.lines().len();
        let mut tile = [[ZERO; TILE]; TILE];
        for update in panels.incoming(index) {
            if run.cancelled() {
                return;
            }
            let (source, places) = (&panels.list[update.source as usize], panels.places(update));
            let from = update.from as usize;
            let mut rows = from..source.height;
            if !whole {
                let find = |row| from + places.partition_point(|&p| (p as usize) < target.rows + row);
                rows = find(first)..find(first + own.len() / target.width * ROWS);
            }
            let block = &done.0[source.start - done.1..];
            let piece = Piece { update, source, block, target, places, first };
            piece.subtract(simd, rows, own, &mut tile);
        }
    }
}

/// One update, as it falls on the target's rows from `first` on.
struct Piece<'a> {
    update: &'a Update,
    source: &'a Panel,
    block: &'a [Line],
    target: &'a Panel,
    places: &'a [u32],
    first: usize,
}

impl Piece<'_> {
    /// Subtracts `L[rows, :] L[from..to, :]ᵀ` from the target, a tile at a time.
    #[inline(always)]
    fn subtract<S: Simd>(&self, simd: S, rows: Range<usize>, own: &mut [Line], tile: &mut Tile) {
        let (from, to) = (self.update.from as usize, self.update.to as usize);
        let (depth, width) = (self.source.width, self.target.width);
        let place = |i: usize| self.places[i - from] as usize - self.target.rows;
        let mut offsets = [0; TILE * ROWS];
        let mut start = rows.start;
        while start < rows.end {
            let top = start / ROWS * ROWS;
            let end = rows.end.min(top + TILE * ROWS);
            let left = (&self.block[top / ROWS * depth..], depth, (end - top).div_ceil(ROWS));
            // Within a supernode, and wherever else rows line up, whole lines can be subtracted.
            let lined_up = start == top
                && place(start) % ROWS == 0
                && place(end - 1) - place(start) == end - 1 - start
                && (end % ROWS == 0 || end == self.source.height);
            for (offset, &at) in
                offsets[start - top..end - top].iter_mut().zip(&self.places[start - from..])
            {
                *offset = row_offset(at as usize - self.target.rows - self.first, width);
            }
            let mut j = from;
            while j < to.min(end) {
                product(simd, left, depth, Rows::new(self.block, depth, j, to), tile);
                let count = TILE.min(to - j);
                if lined_up {
                    for (c, sums) in tile[..count].iter().enumerate() {
                        for (s, &sum) in sums[..left.2].iter().enumerate() {
                            let line = &mut own[offsets[0] / ROWS + s * width + place(j + c)];
                            *line = axpy(simd, sum, -1.0, *line);
                        }
                    }
                } else {
                    let own = own.as_flattened_mut();
                    unrolled!(count = count => {
                        let mut columns = [0; TILE];
                        for (c, column) in columns[..count].iter_mut().enumerate() {
                            *column = place(j + c) * ROWS;
                        }
                        for i in start.max(j) - top..end - top {
                            for c in 0..count {
                                own[offsets[i] + columns[c]] -= tile[c].as_flattened()[i];
                            }
                        }
                    }; 1 2 3 4);
                }
                j += TILE;
            }
            start = end;
        }
    }
}

vectorised! {
    /// The dense Cholesky factor of a panel's diagonal block, and the solve for the rows below it.
    fn eliminate(simd, own: &mut [Line], scales: &mut [f64]) {
        let width = scales.len();
        let (strips, diagonal) = (own.len() / width, width.div_ceil(ROWS));
        let mut tile = [[ZERO; TILE]; TILE];
        for strip in 0..diagonal {
            let (top, columns) = (strip * ROWS, strip * ROWS..width.min((strip + 1) * ROWS));
            let (above, rest) = own.split_at_mut(strip * width);
            let lines = &mut rest[..width];
            substitute(simd, above, &scales[..top], lines, width, &mut tile);
            if top > 0 {
                for j in columns.clone().step_by(TILE) {
                    let right = Rows::new(lines, width, j - top, ROWS);
                    product(simd, (lines, width, 1), top, right, &mut tile);
                    for (line, sums) in lines[j..columns.end].iter_mut().zip(&tile) {
                        *line = axpy(simd, sums[0], -1.0, *line);
                    }
                }
            }
            let (lines, scales) = (&mut lines[columns.clone()], &mut scales[columns]);
            unrolled!(count = lines.len() => corner(simd, &mut lines[..count], &mut scales[..count]));
        }
        let (above, below) = own.split_at_mut(diagonal * width);
        for strip in (0..strips - diagonal).step_by(TILE) {
            let end = below.len().min((strip + TILE) * width);
            substitute(simd, above, scales, &mut below[strip * width..end], width, &mut tile);
        }
    }
}

/// Factorises the columns of a strip that meet the diagonal, and clears what lies above it.
#[inline(always)]
fn corner<S: Simd>(simd: S, lines: &mut [Line], scales: &mut [f64]) {
    for c in 0..lines.len() {
        let mut line = lines[c];
        let inverse = 1.0 / line[c];
        for j in c + 1..lines.len() {
            lines[j] = axpy(simd, line, -line[j] * inverse, lines[j]);
        }
        scales[c] = inverse.sqrt();
        line = scaled(simd, line, scales[c]);
        line[..c].fill(0.0);
        lines[c] = line;
    }
}

/// `X ← X L⁻ᵀ` on up to a tile's strips, in as many of their columns as there are scales.
#[inline(always)]
fn substitute<S: Simd>(
    simd: S,
    factor: &[Line],
    scales: &[f64],
    lines: &mut [Line],
    width: usize,
    tile: &mut Tile,
) {
    let mut strips = 1;
    while strips * width < lines.len() {
        strips += 1;
    }
    for j in (0..scales.len()).step_by(TILE) {
        product(simd, (lines, width, strips), j, Rows::new(factor, width, j, scales.len()), tile);
        unrolled!(count = TILE.min(scales.len() - j) => {
            let (corner, scales) = (&factor[j / ROWS * width + j..][..count], &scales[j..][..count]);
            for s in 0..strips {
                let (lines, mut solved) = (&mut lines[s * width + j..][..count], [ZERO; TILE]);
                for c in 0..count {
                    let mut line = axpy(simd, tile[c][s], -1.0, lines[c]);
                    for k in 0..c {
                        line = axpy(simd, solved[k], -corner[k][(j + c) % ROWS], line);
                    }
                    solved[c] = scaled(simd, line, scales[c]);
                    lines[c] = solved[c];
                }
            }
        }; 1 2 3 4);
    }
}
