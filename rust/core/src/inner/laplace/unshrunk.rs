//! Where the data alone put the coefficients, for a caller that lets them overrule a default prior.

use super::newton::Solver;
use crate::error::require;
use crate::model::Model;
use crate::{Control, Monitor, Result};
use faer::Mat;

/// A mode under a prior that hardly binds can lie many Newton steps away.
const MAX_STEPS: usize = 200;

/// The mode and covariance of some entries of `root (beta - mean)`. Under the model's own prior
/// those are independent standard normals.
#[derive(Clone, Debug)]
pub struct Unshrunk {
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
/// If a row is not that of a dense coefficient, a callback fails, or the monitor is cancelled.
pub fn unshrunk(
    model: &Model,
    rows: &[usize],
    factor: f64,
    monitor: &Monitor,
) -> Result<Option<Unshrunk>> {
    let (prior, p) = (&model.coefficients, model.n_coefficients());
    require!(
        rows.iter().all(|&j| j < p && prior.place(j) >= prior.n_sparse()),
        "only the prior of dense coefficients can be widened"
    );
    let rows: Vec<usize> = rows.iter().map(|&j| prior.place(j)).collect();
    let wide = model.condensed(monitor)?.with_coefficients(prior.widened(&rows, factor));
    let mut solver =
        Solver::new(&wide, &Control { max_iter: MAX_STEPS, ..Control::default() }, monitor);
    solver.parallel = true;
    if solver.solve(&model.initial_theta(), None)?.value().is_none() {
        return Ok(None);
    }
    let white = prior.whitened(&solver.point.x[model.n_latent()..]);
    let root = Mat::from_fn(rows.len(), prior.n_dense(), |i, j| prior.root[(rows[i], j)]);
    let (low, dense) = (solver.gaussian.low_rank().0, prior.n_dense());
    let spread = root * low.submatrix(low.nrows() - dense, low.ncols() - dense, dense, dense);
    let covariance = &spread * spread.transpose();
    Ok(Some(Unshrunk {
        mode: rows.iter().map(|&i| white[i]).collect(),
        covariance: (0..rows.len()).flat_map(|j| covariance.col_as_slice(j)).copied().collect(),
    }))
}
