//! Left-looking factorisation of the panels.

use std::ops::Range;

use pulp::Simd;
use rayon::prelude::*;

use super::dense::{Line, ROWS, Rows, TILE, Tile, ZERO, axpy, only, product, row_offset, scaled};
use super::panels::{Panel, Panels, Update};
use super::{Run, Symbolic};
use crate::simd::{unrolled, vectorised};

/// Factorises whole subtrees of panels into the lines and scales from their first on.
/// A pivot that is not positive leaves a scale that is not finite.
pub fn factorise(
    symbolic: &Symbolic,
    front: &[f64],
    mut range: Range<usize>,
    lines: &mut [Line],
    scales: &mut [f64],
    run: Run<'_>,
) {
    let panels = &symbolic.panels;
    let Some(&base) = panels.list.get(range.start) else { return };
    if let Some((middle, top)) = panels.fork(&range, run) {
        let second = &panels.list[middle];
        let lines = lines.split_at_mut(second.start - base.start);
        let scales = scales.split_at_mut(second.first - base.first);
        rayon::join(
            || factorise(symbolic, front, range.start..middle, lines.0, scales.0, run),
            || factorise(symbolic, front, middle..top, lines.1, scales.1, run),
        );
        range.start = top;
    }
    for index in range.take_while(|_| !run.cancelled()) {
        let panel = &panels.list[index];
        let (done, rest) = lines.split_at_mut(panel.start - base.start);
        let (done, own) = ((&*done, base.start), &mut rest[..panel.lines().len()]);
        symbolic.staging.load(front, index, panel.start, own.as_flattened_mut());
        let update = |own: &mut [Line], first| {
            vectorised!(simd => receive(simd, panels, index, done, own, first, run));
        };
        match panels.share(index, run) {
            Some(share) => {
                let shares = own.par_chunks_mut(share * panel.width).enumerate();
                shares.for_each(|(k, own)| update(own, k * share * ROWS));
            }
            None => update(own, 0),
        }
        let scales = &mut scales[panel.first - base.first..][..panel.width];
        vectorised!(simd => eliminate(simd, own, scales));
    }
}

/// Applies a panel's updates to `own`, its strips from row `first` on. `done` is the finished
/// panels and the line at which they begin.
#[inline(always)]
fn receive<S: Simd>(
    simd: S,
    panels: &Panels,
    index: usize,
    done: (&[Line], usize),
    own: &mut [Line],
    first: usize,
    run: Run<'_>,
) {
    let target = &panels.list[index];
    let whole = own.len() == target.lines().len();
    let (mut tile, mut stretches) = (Tile::ZERO, [Stretch::default(); TILE * ROWS + 1]);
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
        if source.width == 1 {
            piece.subtract_column(rows, own.as_flattened_mut());
        } else {
            piece.subtract(simd, rows, own, &mut tile, &mut stretches);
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

/// The first of some rows that are consecutive in a tile and in one strip of the target.
#[derive(Clone, Copy, Default)]
struct Stretch {
    /// Its row in the tile.
    row: u32,
    /// Its row in the target.
    place: u32,
}

impl Piece<'_> {
    /// The target's row or column for a row of the source.
    #[inline(always)]
    fn place(&self, row: usize) -> usize {
        self.places[row - self.update.from as usize] as usize - self.target.rows
    }

    /// Subtracts `L[rows, :] L[from..to, :]ᵀ` from the target, a tile at a time.
    #[inline(always)]
    fn subtract<S: Simd>(
        &self,
        simd: S,
        rows: Range<usize>,
        own: &mut [Line],
        tile: &mut Tile,
        stretches: &mut [Stretch],
    ) {
        let (from, to) = (self.update.from as usize, self.update.to as usize);
        let (depth, width) = (self.source.width, self.target.width);
        let mut start = rows.start;
        while start < rows.end {
            let top = start / ROWS * ROWS;
            let end = rows.end.min(top + TILE * ROWS);
            let left = (&self.block[top / ROWS * depth..], depth, (end - top).div_ceil(ROWS));
            let stretches = self.find_stretches(start..end, stretches);
            let mut j = from;
            while j < to.min(end) {
                product(simd, left, depth, Rows::new(self.block, depth, j, to), tile);
                unrolled!(count = TILE.min(to - j) => {
                    let mut columns = [0; TILE];
                    for (c, column) in columns[..count].iter_mut().enumerate() {
                        *column = self.place(j + c);
                    }
                    for pair in stretches.windows(2) {
                        let row = pair[0].row as usize % (TILE * ROWS);
                        let place = pair[0].place as usize;
                        let (lane, strip) = (place % ROWS, place / ROWS * width);
                        let end = ROWS.min(lane + pair[1].row as usize - row);
                        for (c, column) in columns[..count].iter().enumerate() {
                            let sums = only(simd, tile.window(c, row + ROWS - lane), lane, end);
                            own[strip + column] = axpy(simd, sums, -1.0, own[strip + column]);
                        }
                    }
                }; 1 2 3 4);
                j += TILE;
            }
            start = end;
        }
    }

    /// Cuts the rows of a tile into stretches, and marks their end with one more.
    #[inline(always)]
    fn find_stretches<'a>(
        &self,
        rows: Range<usize>,
        stretches: &'a mut [Stretch],
    ) -> &'a [Stretch] {
        let places = &self.places[rows.start - self.update.from as usize..][..rows.len()];
        let origin = (self.target.rows + self.first) as u32;
        let (mut row, mut count, mut expected) = ((rows.start % ROWS) as u32, 0, 0);
        for place in places.iter().map(|place| place - origin) {
            stretches[count] = Stretch { row, place };
            count += usize::from((place != expected) | place.is_multiple_of(ROWS as u32));
            (row, expected) = (row + 1, place + 1);
        }
        stretches[count].row = row;
        &stretches[..=count]
    }

    /// The same for a source of one column, whose rows are usually too scattered for tiles.
    #[inline(always)]
    fn subtract_column(&self, rows: Range<usize>, own: &mut [f64]) {
        let (from, to) = (self.update.from as usize, self.update.to as usize);
        let (entries, origin) = (self.block.as_flattened(), self.target.rows + self.first);
        for j in (from..to.min(rows.end)).step_by(TILE) {
            unrolled!(count = TILE.min(to - j) => {
                let mut columns = [(0, 0.0); TILE];
                for (c, column) in columns[..count].iter_mut().enumerate() {
                    *column = (self.place(j + c) * ROWS, entries[j + c]);
                }
                let first = rows.start.max(j);
                let places = &self.places[first - from..];
                for (entry, &place) in entries[first..rows.end].iter().zip(places) {
                    let row = row_offset(place as usize - origin, self.target.width);
                    for (column, factor) in &columns[..count] {
                        own[row + column] -= entry * factor;
                    }
                }
            }; 1 2 3 4);
        }
    }
}

/// The dense Cholesky factor of a panel's diagonal block, and the solve for the rows below it.
#[inline(always)]
fn eliminate<S: Simd>(simd: S, own: &mut [Line], scales: &mut [f64]) {
    let width = scales.len();
    let (strips, diagonal) = (own.len() / width, width.div_ceil(ROWS));
    let mut tile = Tile::ZERO;
    for strip in 0..diagonal {
        let (top, columns) = (strip * ROWS, strip * ROWS..width.min((strip + 1) * ROWS));
        let (above, rest) = own.split_at_mut(strip * width);
        let lines = &mut rest[..width];
        substitute(simd, above, &scales[..top], lines, width, &mut tile);
        if top > 0 {
            for j in columns.clone().step_by(TILE) {
                let right = Rows::new(lines, width, j - top, ROWS);
                product(simd, (lines, width, 1), top, right, &mut tile);
                for (line, c) in lines[j..columns.end].iter_mut().zip(0..TILE) {
                    *line = axpy(simd, tile.line(c, 0), -1.0, *line);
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

/// Factorises the columns of a strip that meet the diagonal, and clears what lies above it.
#[inline(always)]
fn corner<S: Simd>(simd: S, lines: &mut [Line], scales: &mut [f64]) {
    for c in 0..lines.len() {
        let line = lines[c];
        let inverse = 1.0 / line[c];
        for j in c + 1..lines.len() {
            lines[j] = axpy(simd, line, -line[j] * inverse, lines[j]);
        }
        scales[c] = inverse.sqrt();
        lines[c] = only(simd, scaled(simd, line, scales[c]), c, ROWS);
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
            let corner = &factor[j / ROWS * width + j..][..count];
            let scales = &scales[j..][..count];
            for s in 0..strips {
                let (lines, mut solved) = (&mut lines[s * width + j..][..count], [ZERO; TILE]);
                for c in 0..count {
                    let mut line = axpy(simd, tile.line(c, s), -1.0, lines[c]);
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
