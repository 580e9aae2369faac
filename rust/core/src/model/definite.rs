//! Whether a precision is positive definite, whatever its units.

use super::Cholesky;
use crate::Result;
use crate::sparse::Pattern;

/// What a factorisation shows about a symmetric matrix.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Definiteness {
    /// It has a Cholesky factor, which a singular matrix can have by luck.
    Factorised {
        /// The log-determinant.
        log_det: f64,
        /// `|xᵀ Q x| / |x|ᵀ |Q| |x|` in the flattest direction `x`. The matrix is singular if this
        /// is no more than the relative rounding error of its entries.
        margin: f64,
    },
    /// It has a factor only once its diagonal is raised by a millionth.
    Singular,
    /// It has a clearly negative eigenvalue.
    Indefinite,
}

/// Examines a symmetric matrix without the rows and columns `pins`.
///
/// Small pivots miss a null vector that is spread over many nodes, so this runs inverse iteration.
pub fn definiteness(pattern: &Pattern, values: &[f64], pins: &[usize]) -> Result<Definiteness> {
    let n = pattern.n();
    let mut free = vec![true; n];
    pins.iter().for_each(|&pin| free[pin] = false);
    let entries = || pattern.entries().zip(values).filter(|&((i, j), _)| free[i] && free[j]);
    let mut diagonal = vec![1.0; n];
    entries().filter(|((i, j), _)| i == j).for_each(|((i, _), &q)| diagonal[i] = q);

    let cholesky = Cholesky::new(pattern, pins)?;
    let Some(factor) = cholesky.factorise(values) else {
        let lift = |((i, j), &q): ((usize, usize), &f64)| {
            if i == j { q * (1.0 + 1e-6) + f64::MIN_POSITIVE } else { q }
        };
        let lifted: Vec<f64> = pattern.entries().zip(values).map(lift).collect();
        let nearly = cholesky.factorise(&lifted).is_some();
        return Ok(if nearly { Definiteness::Singular } else { Definiteness::Indefinite });
    };

    // Iterate x ← Q⁻¹ diag(Q) x, from a start with no symmetry that could hide a direction.
    let start = |i: usize| f64::from(free[i]) * (i as f64).sqrt().cos() / diagonal[i].sqrt();
    let mut x: Vec<f64> = (0..n).map(start).collect();
    for _ in 0..3 {
        x.iter_mut().zip(&diagonal).for_each(|(x, q)| *x *= q);
        x = cholesky.solve(&factor, &x);
    }
    let (mut form, mut size) = (0.0, 0.0);
    for ((i, j), q) in entries() {
        let term = x[i] * q * x[j];
        form += term;
        size += term.abs();
    }
    let margin = if size == 0.0 { 1.0 } else { form.abs() / size };
    Ok(Definiteness::Factorised { log_det: factor.log_det(), margin })
}
