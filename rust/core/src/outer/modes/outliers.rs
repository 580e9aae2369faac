//! A start for a likelihood with heavy tails.
//!
//! A Student-t can stretch over a cluster of outliers, or fit the other rows closely and leave the
//! cluster in its tails. The second mode has a small scale and few degrees of freedom, and its
//! coefficients may be far from the first one's.

use super::climb::Peak;
use super::search::Start;
use crate::Result;
use crate::dense::axpy;
use crate::inner::laplace::{Anchor, Target};
use crate::model::Arm;
use crate::outer::policy::modes::{CONVEX_SHARE, MAX_DISPLACED, SHARPER};

/// The start with a sharp likelihood and the best latent vector found for it, if an arm has heavy
/// tails. The anchor must be at `peak`.
pub(super) fn start(target: &Target<'_>, peak: &Peak) -> Result<Option<Start>> {
    let (mut u, initial, mut rows) = (peak.u.clone(), target.start(), 0);
    let may_be_heavy =
        |arm: &&Arm| arm.width == 1 && !arm.theta.is_empty() && !arm.likelihood.is_quadratic();
    for arm in target.model.arms.iter().filter(may_be_heavy) {
        let mut sharp = u.clone();
        arm.theta.clone().for_each(|j| sharp[j] = initial[j] - SHARPER);
        if convex_share(target, arm, &sharp)? > CONVEX_SHARE {
            (u, rows) = (sharp, rows + arm.rows.len());
        }
    }
    if rows == 0 {
        return Ok(None);
    }
    let (theta, candidates) = (target.space.theta(&u), displaced(target, &initial, rows)?);
    let solved = target.map(candidates.len(), 10.0, |k, solver| {
        solver.tol = solver.tol.max(1e-3);
        let from = Anchor::at(theta.clone(), candidates[k].clone());
        Ok(solver.solve(&theta, Some(&from))?.value().map(|value| (value, solver.point.x.clone())))
    })?;
    let best = solved.into_iter().flatten().max_by(|a, b| a.0.total_cmp(&b.0));
    Ok(best.map(|(_, x)| Start { u, x: Some(x), held: Vec::new(), remote: true }))
}

/// The share of an arm's rows whose log-likelihood at `u` is convex at the anchor's predictors.
fn convex_share(target: &Target<'_>, arm: &Arm, u: &[f64]) -> Result<f64> {
    let Some(anchor) = &target.anchor else { return Ok(0.0) };
    target.alone(|solver| {
        if !solver.conditional.set(&target.space.theta(u), solver.run())? {
            return Ok(0.0);
        }
        solver.point.x.copy_from_slice(&anchor.x);
        solver.conditional.evaluate(&mut solver.point)?;
        let convex = solver.point.curvature[arm.cells.clone()].iter().filter(|w| **w < 0.0);
        Ok(convex.count() as f64 / arm.rows.len().max(1) as f64)
    })
}

/// The mode at `u`, and that mode moved either way along each whitened coefficient by `√rows`
/// sds, which moves a typical row by one sd of the noise.
fn displaced(target: &Target<'_>, u: &[f64], rows: usize) -> Result<Vec<Vec<f64>>> {
    let (len, count) = (target.model.len(), target.model.n_coefficients().min(MAX_DISPLACED));
    target.alone(|solver| {
        if !target.value(solver, u)?.is_finite() {
            return Ok(target.anchor.iter().map(|anchor| anchor.x.clone()).collect());
        }
        let mut found = vec![solver.point.x.clone()];
        for (k, sign) in (len - count..len).flat_map(|k| [(k, -1.0), (k, 1.0)]) {
            let (mut white, mut x) = (vec![0.0; len], vec![0.0; len]);
            white[k] = sign * (rows as f64).sqrt();
            solver.gaussian.colour(&mut white, &mut x);
            axpy(1.0, &solver.point.x, &mut x);
            found.push(x);
        }
        Ok(found)
    })
}
