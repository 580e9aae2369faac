//! The outer k-hat: whether a simple proposal can be importance-corrected to the posterior of `theta`.

use crate::Result;
use crate::diagnostics::{Reason, Score, UNIFORM, psis};
use crate::inner::laplace::Target;
use crate::outer::integrate::lattice::Lattice;
use crate::outer::policy::integration::{CONFIRMED, CONFIRMING};
use crate::outer::policy::verdict::PARETO_K;
use crate::outer::proposal::{Proposal, SkewNormal};
use crate::posterior::Cloud;
use crate::random::{Purpose, stream};

/// The fewest draws whose tail can be fitted.
const FEWEST: usize = 25;

/// The proposal that an outer k-hat scores.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    /// A Gaussian with the posterior's mean and covariance.
    Gaussian,
    /// The same, with its skewness along each whitened axis.
    SkewNormal,
    /// A surrogate fitted to values and gradients, tempered.
    Surrogate,
    /// The mixture that the adaptive importance sample was drawn from.
    Adaptive,
    /// The interpolated distribution that the fit reports.
    Reported,
    /// The Gaussian that Pathfinder chose, mixed with a wide t.
    Variational,
}

/// The Pareto shape of the importance ratios of the integration over `theta`.
#[derive(Clone, Copy, Debug)]
pub struct OuterK {
    /// The shape, which is NaN only if the largest ratios are tied.
    pub k: f64,
    /// The effective sample size of the smoothed weights.
    pub ess: f64,
    /// The number of draws.
    pub draws: usize,
    /// What was scored.
    pub scope: Scope,
    /// The largest absolute skewness of the posterior, if the Gaussian proposal failed.
    pub skew: Option<f64>,
}

impl OuterK {
    pub(crate) fn new(log_ratios: &[f64], scope: Scope) -> Result<Self> {
        let (k, ess) = match log_ratios.iter().any(|ratio| ratio.is_finite()) {
            true => psis(log_ratios, None).map(|smoothed| (smoothed.pareto_k, smoothed.is_ess))?,
            false => (f64::INFINITY, 0.0),
        };
        Ok(Self { k, ess, draws: log_ratios.len(), scope, skew: None })
    }

    /// Weights that are nearly uniform are good whatever their shape.
    pub fn is_uniform(&self) -> bool {
        self.ess > UNIFORM * self.draws as f64
    }

    /// Whether the shape is below one half, or does not matter.
    pub fn is_good(&self) -> bool {
        self.k < PARETO_K.0 || self.is_uniform()
    }

    /// This score if it is good, and otherwise the better of it and another.
    pub(crate) fn or(self, other: impl FnOnce() -> Result<Self>) -> Result<Self> {
        if self.is_good() {
            return Ok(self);
        }
        let other = other()?;
        Ok(if other.is_good() || other.k < self.k { other } else { self })
    }
}

/// Why no k-hat will be computed, if the settings or the model say so.
pub(crate) fn declined(target: &Target<'_>) -> Option<Reason> {
    match target.control {
        _ if target.dim() == 0 => Some(Reason::NoVaryingAxis),
        control if !control.diagnose_k => Some(Reason::NotRequested),
        control if control.k_samples < FEWEST => Some(Reason::DrawsTooFew),
        _ => None,
    }
}

/// Scores a Gaussian, then a skew-normal, then the lattice's own interpolant, until one is good.
///
/// The interpolant says for nothing which proposals will fail, so their solves are saved. `cloud`
/// may span fewer axes than `theta`; `embed` then fills in the rest.
pub(crate) fn score(
    target: &Target<'_>,
    cloud: &Cloud,
    lattice: Option<&Lattice<'_>>,
    embed: impl Fn(&[f64]) -> Vec<f64>,
) -> Result<Score<OuterK>> {
    let Some(whitening) = cloud.whitening() else {
        return Ok(Score::Declined(Reason::DegenerateProposal));
    };
    let (count, mut rng) =
        (target.control.k_samples, stream(target.control.seed, Purpose::ParetoK, 0));
    let white = cloud.map(|u| whitening.inward(u));
    let skews: Vec<f64> =
        (0..whitening.centre.len()).map(|j| white.expect(|z| z[j].powi(3))).collect();
    let solve = |points: &[Vec<f64>], proposal: &dyn Fn(&[f64]) -> f64, scope| {
        let values = match lattice {
            Some(lattice) => confirmed(target, lattice, points)?,
            None => {
                let whole: Vec<_> = points.iter().map(|u| embed(u)).collect();
                let outcomes = target.solve_draws(&whole)?;
                outcomes
                    .into_iter()
                    .zip(&whole)
                    .map(|(outcome, u)| target.density(outcome, u))
                    .collect()
            }
        };
        let ratios: Vec<f64> =
            values.iter().zip(points).map(|(value, u)| value - proposal(u)).collect();
        OuterK::new(&ratios, scope)
    };

    let mut best: Option<OuterK> = None;
    let proposals = [
        (SkewNormal::gaussian(whitening.clone()), Scope::Gaussian),
        (SkewNormal::new(whitening, &skews), Scope::SkewNormal),
    ];
    for (proposal, scope) in proposals {
        let points = proposal.draw(&mut rng, count);
        if let Some(lattice) = lattice {
            let foreseen: Vec<f64> =
                points.iter().map(|u| lattice.interpolate(u) - proposal.log_density(u)).collect();
            if !OuterK::new(&foreseen, scope)?.is_good() {
                continue;
            }
        }
        let this = || solve(&points, &|u| proposal.log_density(u), scope);
        best = Some(best.map_or_else(this, |best| best.or(this))?);
        if best.is_some_and(|best| best.is_good()) {
            break;
        }
    }
    if let Some(lattice) = lattice {
        let points: Vec<_> =
            cloud.resample(&mut rng, count).into_iter().map(|k| cloud.points[k].clone()).collect();
        let this = || solve(&points, &|u| lattice.interpolate(u), Scope::Reported);
        best = Some(best.map_or_else(this, |best| best.or(this))?);
    }
    let Some(best) = best else { return Ok(Score::Declined(Reason::InternalInconsistency)) };
    let rescued = best.scope != Scope::Gaussian || !best.is_good();
    Ok(Score::Computed(OuterK { skew: rescued.then(|| crate::dense::reach(&skews)), ..best }))
}

/// The corrected log density at the points, less the lattice's top. They are solved from the
/// lowest density up, as the interpolant is worst in the tails, until it is confirmed.
fn confirmed(target: &Target<'_>, lattice: &Lattice<'_>, points: &[Vec<f64>]) -> Result<Vec<f64>> {
    let mut values: Vec<f64> = points.iter().map(|u| lattice.interpolate(u)).collect();
    let mut order: Vec<usize> = (0..points.len()).collect();
    order.sort_by(|&a, &b| values[a].total_cmp(&values[b]));
    for batch in order.chunks(CONFIRMING) {
        let chosen: Vec<_> = batch.iter().map(|&k| points[k].clone()).collect();
        let mut squares = 0.0;
        for (&k, outcome) in batch.iter().zip(target.solve_draws(&chosen)?) {
            let solved =
                target.density(outcome, &points[k]) + lattice.correction(&points[k]) - lattice.top;
            squares += (solved - std::mem::replace(&mut values[k], solved)).powi(2);
        }
        if squares < CONFIRMED.powi(2) * batch.len() as f64 {
            break;
        }
    }
    Ok(values)
}
