//! The algebra of one unit's few predictors, with their number `M` known to the compiler.

use std::array::from_fn;

/// The most predictors that a unit may read. The nodes of a rule are exponential in them.
pub const MAX_WIDTH: usize = 6;

/// A pivot below this share of its diagonal entry marks a predictor that the others determine.
const DEPENDENT: f64 = 1e-10;

pub type Vector<const M: usize> = [f64; M];
pub type Matrix<const M: usize> = [[f64; M]; M];

/// Evaluates the expression with `$name` as a constant equal to a width of up to [`MAX_WIDTH`].
macro_rules! with_width {
    ($name:ident = $width:expr => $body:expr) => {
        with_width!($name = $width => $body; 1 2 3 4 5 6)
    };
    ($name:ident = $width:expr => $body:expr; $($each:literal)+) => {
        match $width {
            $($each => {
                const $name: usize = $each;
                $body
            })+
            _ => unreachable!("a wider likelihood is given no rule"),
        }
    };
}
pub(super) use with_width;

#[inline(always)]
pub fn vectors<const M: usize>(values: &[f64]) -> &[Vector<M>] {
    values.as_chunks().0
}

#[inline(always)]
pub fn vectors_mut<const M: usize>(values: &mut [f64]) -> &mut [Vector<M>] {
    values.as_chunks_mut().0
}

#[inline(always)]
pub fn matrices<const M: usize>(values: &[f64]) -> &[Matrix<M>] {
    vectors(values).as_chunks().0
}

#[inline(always)]
pub fn matrices_mut<const M: usize>(values: &mut [f64]) -> &mut [Matrix<M>] {
    vectors_mut(values).as_chunks_mut().0
}

#[inline(always)]
pub fn inner<const M: usize>(a: &Vector<M>, b: &Vector<M>) -> f64 {
    (1..M).fold(a[0] * b[0], |sum, k| sum + a[k] * b[k])
}

#[inline(always)]
pub fn times<const M: usize>(a: &Matrix<M>, x: &Vector<M>) -> Vector<M> {
    from_fn(|i| inner(&a[i], x))
}

#[inline(always)]
pub fn transposed<const M: usize>(a: &Matrix<M>) -> Matrix<M> {
    from_fn(|i| from_fn(|j| a[j][i]))
}

/// `Bᵀ A B` for a symmetric `A`.
#[inline(always)]
pub fn congruent<const M: usize>(a: &Matrix<M>, b: &Matrix<M>) -> Matrix<M> {
    let columns = transposed(b);
    from_fn(|i| times(&columns, &times(a, &columns[i])))
}

#[inline(always)]
pub fn identity(i: usize, j: usize) -> f64 {
    f64::from(i == j)
}

/// The lower Cholesky factor. A column whose pivot is not positive is zero.
#[inline(always)]
pub fn root<const M: usize>(a: &Matrix<M>) -> Matrix<M> {
    let mut lower = [[0.0; M]; M];
    for j in 0..M {
        let pivot = (0..j).fold(a[j][j], |rest, k| rest - lower[j][k] * lower[j][k]);
        let usable = pivot > DEPENDENT * a[j][j].abs();
        lower[j][j] = if usable { pivot.sqrt() } else { 0.0 };
        for i in j + 1..M {
            let entry = (0..j).fold(a[i][j], |rest, k| rest - lower[i][k] * lower[j][k]);
            lower[i][j] = if usable { entry / lower[j][j] } else { 0.0 };
        }
    }
    lower
}

/// Whether no column of a [`root`] is zero.
#[inline(always)]
pub fn is_full<const M: usize>(lower: &Matrix<M>) -> bool {
    (0..M).fold(true, |full, j| full & (lower[j][j] > 0.0))
}

/// The inverse of a [`root`], with a row of zeros for each of its zero columns.
#[inline(always)]
pub fn inverse<const M: usize>(lower: &Matrix<M>) -> Matrix<M> {
    let mut inverse = [[0.0; M]; M];
    for i in 0..M {
        let scale = if lower[i][i] > 0.0 { 1.0 / lower[i][i] } else { 0.0 };
        inverse[i] = from_fn(|j| {
            scale * (0..i).fold(identity(i, j), |rest, k| rest - lower[i][k] * inverse[k][j])
        });
    }
    inverse
}
