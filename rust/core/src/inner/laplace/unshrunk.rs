//! Where the data alone put the coefficients, for a caller that lets them overrule a default prior.

use super::anchor::Anchor;
use super::newton::Solver;
use crate::dense::dot;
use crate::error::require;
use crate::model::Model;
use crate::{Control, Monitor, Result};
use faer::Mat;

/// A mode under a prior that hardly binds can lie many Newton steps away.
const MAX_STEPS: usize = 200;
/// The decrement at which a separated direction has plainly lost the likelihood's curvature.
const TOLERANCE: f64 = 1e-5;
/// The relative change of a log density that is only rounding.
const ROUND_OFF: f64 = 1e-13;

/// The mode and covariance of some entries of `root (beta - mean)`. Under the model's own prior
/// those are independent standard normals.
#[derive(Clone, Debug)]
pub struct Unshrunk {
    /// The entries: those asked for, less any of a sparse coefficient.
    pub rows: Vec<usize>,
    /// The mode.
    pub mode: Vec<f64>,
    /// The covariance, by rows.
    pub covariance: Vec<f64>,
}

/// The Laplace approximation at the starting `theta`, once these `rows` of the prior's root have
/// been divided by `factor`. `None` if that solve does not converge.
///
/// # Errors
///
/// If there is no such row, a callback fails, or the monitor is cancelled.
pub fn unshrunk(
    model: &Model,
    rows: &[usize],
    factor: f64,
    monitor: &Monitor,
) -> Result<Option<Unshrunk>> {
    let (prior, p) = (&model.coefficients, model.n_coefficients());
    require!(rows.iter().all(|&j| j < p), "the prior's root has only {p} rows");
    let (dense_rows, rows): (Vec<usize>, Vec<usize>) =
        rows.iter().map(|&j| (j, prior.place(j))).filter(|row| row.1 >= prior.n_sparse()).unzip();
    let wide = model.condensed(monitor)?.with_coefficients(prior.widened(&rows, factor));
    let control = Control { max_iter: MAX_STEPS, tol: TOLERANCE, ..Control::default() };
    let mut solver = Solver::new(&wide, &control, monitor);
    solver.parallel = true;
    if !settle(&mut solver, &model.initial_theta())? {
        return Ok(None);
    }
    let white = prior.whitened(&solver.point.x[model.n_latent()..]);
    let root = Mat::from_fn(rows.len(), prior.n_dense(), |i, j| prior.root[(rows[i], j)]);
    let (low, dense) = (solver.gaussian.low_rank().0, prior.n_dense());
    let spread = root * low.submatrix(low.nrows() - dense, low.ncols() - dense, dense, dense);
    let covariance = &spread * spread.transpose();
    Ok(Some(Unshrunk {
        rows: dense_rows,
        mode: rows.iter().map(|&i| white[i]).collect(),
        covariance: (0..rows.len()).flat_map(|j| covariance.col_as_slice(j)).copied().collect(),
    }))
}

/// Solves at `theta`, and goes on for as long as the density moves. Down the exponential wall of a
/// saturated row the decrement falls slowly, which one solve takes for round-off.
fn settle(solver: &mut Solver<'_>, theta: &[f64]) -> Result<bool> {
    let (mut anchor, mut last) = (None, f64::NEG_INFINITY);
    for _ in 0..MAX_STEPS {
        if solver.solve(theta, anchor.as_ref())?.value().is_none() {
            return Ok(false);
        }
        let Solver { point, gaussian, .. } = &*solver;
        let decrement = dot(&point.gradient, &gaussian.solve(&point.gradient)).sqrt();
        if decrement < TOLERANCE || (point.value - last).abs() <= ROUND_OFF * point.value.abs() {
            break;
        }
        (anchor, last) = (Some(Anchor::at(theta.to_vec(), point.x.clone())), point.value);
    }
    Ok(true)
}
