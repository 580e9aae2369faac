//! Dense blocks in strips of eight rows, and the product that does most of the arithmetic.
//!
//! A block of `width` columns is a list of strips, and a strip is `width` lines, one a column.
//! That is the packed form that a matrix product wants, and a solve reads it from end to end.
//! Every sum runs in a fixed order, so its bits do not depend on how the rows are divided.

use pulp::Simd;
use pulp::bytemuck::{cast_slice, cast_slice_mut};

/// The rows in a strip.
pub const ROWS: usize = 8;

/// One column of a strip: a cache line.
pub type Line = [f64; ROWS];
pub const ZERO: Line = [0.0; ROWS];

/// The strips, and the columns, in a tile.
pub const TILE: usize = 4;

/// A piece of a product, by column and then by strip. A spare line on either side lets any eight
/// values that overlap a column be read as a line.
#[repr(align(64))]
pub struct Tile([Line; TILE * TILE + 2]);

impl Tile {
    pub const ZERO: Self = Self([ZERO; TILE * TILE + 2]);

    #[inline(always)]
    pub fn line(&self, column: usize, strip: usize) -> Line {
        self.0[1 + column * TILE + strip]
    }

    /// The eight values of a column that end before row `end`.
    #[inline(always)]
    pub fn window(&self, column: usize, end: usize) -> Line {
        self.0.as_flattened()[column * TILE * ROWS + end..][..ROWS].as_chunks().0[0]
    }
}

/// Where a row begins in a block; its columns follow at steps of `ROWS`.
#[inline(always)]
pub fn row_offset(row: usize, width: usize) -> usize {
    row / ROWS * ROWS * width + row % ROWS
}

/// The first `length` values of a buffer that lie on a cache line's boundary, after growing it.
pub fn aligned(buffer: &mut Vec<f64>, length: usize) -> &mut [f64] {
    if buffer.len() < length + ROWS {
        *buffer = vec![0.0; length + ROWS];
    }
    let start = buffer.as_ptr().align_offset(size_of::<Line>()) % ROWS;
    &mut buffer[start..start + length]
}

/// `a * b + c`, fused where the processor can.
#[inline(always)]
pub fn mul_add<S: Simd, const N: usize>(
    simd: S,
    a: [f64; N],
    b: [f64; N],
    mut c: [f64; N],
) -> [f64; N] {
    if !N.is_multiple_of(S::F64_LANES) {
        for lane in 0..N {
            c[lane] = a[lane].mul_add(b[lane], c[lane]);
        }
        return c;
    }
    let (a, b): (&[S::f64s], &[S::f64s]) = (cast_slice(&a), cast_slice(&b));
    for (part, c) in cast_slice_mut(&mut c).iter_mut().enumerate() {
        *c = simd.mul_add_e_f64s(a[part], b[part], *c);
    }
    c
}

/// `a * b + c` for a number `b`.
#[inline(always)]
pub fn axpy<S: Simd, const N: usize>(simd: S, a: [f64; N], b: f64, c: [f64; N]) -> [f64; N] {
    mul_add(simd, a, [b; N], c)
}

/// `a * b` for a number `b`.
#[inline(always)]
pub fn scaled<S: Simd, const N: usize>(simd: S, a: [f64; N], b: f64) -> [f64; N] {
    axpy(simd, a, b, [-0.0; N])
}

/// The lanes `first..end` of a line, with zeros in the others.
#[inline(always)]
pub fn only<S: Simd>(simd: S, mut line: Line, first: usize, end: usize) -> Line {
    static STEP: [[u64; ROWS]; 3] = [[0; ROWS], [u64::MAX; ROWS], [0; ROWS]];
    for start in [ROWS - first, 2 * ROWS - end] {
        let mask: [u64; ROWS] = STEP.as_flattened()[start..][..ROWS].as_chunks().0[0];
        for (part, &mask) in cast_slice_mut(&mut line).iter_mut().zip(cast_slice(&mask)) {
            *part = simd.and_f64s(*part, mask);
        }
    }
    line
}

/// The sum of a line.
#[inline(always)]
pub fn total<S: Simd>(simd: S, line: Line) -> f64 {
    let parts: &[S::f64s] = cast_slice(&line);
    let mut sum = parts[0];
    for &part in &parts[1..] {
        sum = simd.add_f64s(sum, part);
    }
    simd.reduce_sum_f64s(sum)
}

/// The right factor of a product: a tile's worth of columns.
pub trait Right: Copy {
    /// Adds `a[s] B` to `sums[..][s]` for each strip `s`; the strips have one length.
    fn accumulate<S: Simd, const N: usize>(
        self,
        simd: S,
        a: [&[Line]; N],
        sums: &mut [[Line; N]; TILE],
    );
}

/// The transpose of rows of a block: a strip and a lane for each.
#[derive(Clone, Copy)]
pub struct Rows<'a>([(&'a [Line], usize); TILE]);

impl<'a> Rows<'a> {
    /// Rows `first..` of a block. Those from `end` on repeat the one before.
    #[inline(always)]
    pub fn new(block: &'a [Line], width: usize, first: usize, end: usize) -> Self {
        let mut rows = [(block, 0); TILE];
        for (j, row) in rows.iter_mut().enumerate() {
            let i = (first + j).min(end - 1);
            *row = (&block[i / ROWS * width..], i % ROWS);
        }
        Self(rows)
    }
}

impl Right for Rows<'_> {
    #[inline(always)]
    fn accumulate<S: Simd, const N: usize>(
        mut self,
        simd: S,
        a: [&[Line]; N],
        sums: &mut [[Line; N]; TILE],
    ) {
        let depth = a[0].len();
        assert!(a.iter().all(|strip| strip.len() == depth));
        for row in &mut self.0 {
            row.0 = &row.0[..depth];
        }
        for k in 0..depth {
            for (sums, (strip, lane)) in sums.iter_mut().zip(self.0) {
                for s in 0..N {
                    sums[s] = axpy(simd, a[s][k], strip[k][lane % ROWS], sums[s]);
                }
            }
        }
    }
}

/// Columns of a block, in whole strips: the block from the first of them on, and its width.
/// It must be readable for a whole tile's columns.
#[derive(Clone, Copy)]
pub struct Columns<'a>(pub &'a [Line], pub usize);

impl Right for Columns<'_> {
    #[inline(always)]
    fn accumulate<S: Simd, const N: usize>(
        self,
        simd: S,
        a: [&[Line]; N],
        sums: &mut [[Line; N]; TILE],
    ) {
        for strip in 0..a[0].len() / ROWS {
            let (b, mut a) = (&self.0[strip * self.1..][..TILE], a);
            for lines in &mut a {
                *lines = &lines[strip * ROWS..][..ROWS];
            }
            for k in 0..ROWS {
                for (sums, b) in sums.iter_mut().zip(b) {
                    for s in 0..N {
                        sums[s] = axpy(simd, a[s][k], b[k], sums[s]);
                    }
                }
            }
        }
    }
}

/// `tile = A B`, where `A` is `depth` columns of up to `TILE` strips that are `width` lines apart.
#[inline(always)]
pub fn product<S: Simd>(
    simd: S,
    (a, width, strips): (&[Line], usize, usize),
    depth: usize,
    b: impl Right,
    tile: &mut Tile,
) {
    // Only the widest registers can hold the sums of several strips.
    match strips {
        4 if S::F64_LANES == ROWS => multiply::<S, 4>(simd, a, width, depth, b, tile, 0),
        3 if S::F64_LANES == ROWS => multiply::<S, 3>(simd, a, width, depth, b, tile, 0),
        2 if S::F64_LANES == ROWS => multiply::<S, 2>(simd, a, width, depth, b, tile, 0),
        _ => {
            for s in 0..strips {
                multiply::<S, 1>(simd, &a[s * width..], width, depth, b, tile, s);
            }
        }
    }
}

#[inline(always)]
fn multiply<S: Simd, const N: usize>(
    simd: S,
    a: &[Line],
    width: usize,
    depth: usize,
    b: impl Right,
    tile: &mut Tile,
    first: usize,
) {
    let (mut strips, mut sums) = ([a; N], [[ZERO; N]; TILE]);
    for (s, strip) in strips.iter_mut().enumerate() {
        *strip = &a[s * width..][..depth];
    }
    b.accumulate(simd, strips, &mut sums);
    for (j, sums) in sums.iter().enumerate() {
        tile.0[1 + j * TILE + first..][..N].copy_from_slice(sums);
    }
}
