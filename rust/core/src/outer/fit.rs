//! The result of integrating over `theta` with Gaussian conditionals.

use super::check::bias::Bias;
use super::check::inner::{Inner, probe};
use super::check::pareto_k::OuterK;
use super::integrate::cells::Grid;
use super::integrate::lattice::MAX_DIM;
use super::policy::integration::NODE_BUDGET;
use crate::diagnostics::{Reason, Score};
use crate::inner::laplace::Moments;
use crate::inner::laplace::Target;
use crate::posterior::{Cloud, Components, Link, Mixture, Summary};
use crate::{Error, Result, Stage};

/// How the integration over `theta` was done.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    /// Not at all: one `theta` stands for the posterior.
    Point,
    /// On a grid that the caller chose.
    Fixed,
    /// On a lattice grown around the modes.
    Lattice,
    /// By importance sampling.
    Importance,
    /// From draws of `theta`.
    Draws,
}

/// The posterior given by Laplace approximations at many values of `theta`, or at one.
#[derive(Clone, Debug)]
pub struct Fit {
    /// The posterior of `theta`, fine enough for quantiles.
    pub theta: Cloud,
    /// The posterior of the latent vector.
    pub latent: Mixture,
    /// The hyperparameters, as [`Model::report`](crate::model::Model::report) gives them.
    pub hyperparameters: Vec<Summary>,
    /// The coefficients, and then the terms' readouts.
    pub summaries: Vec<Summary>,
    /// The largest absolute skewness among the readouts and the levels of large factors, at the heaviest `theta`.
    pub field_skew: f64,
    /// The log marginal likelihood of the data, or NaN if the method gives none.
    pub log_evidence: f64,
    /// How `theta` was integrated.
    pub method: Method,
    /// The solves behind it.
    pub grid: Grid,
    /// The score of that integration.
    pub outer: Score<OuterK>,
    /// The scores of the Gaussian approximation at the centre.
    pub inner: Score<Inner>,
    /// The error left in the means.
    pub bias: Option<Bias>,
    /// The stage that the time limit cut short, if it did. The fit is then a Gaussian at one `theta`.
    pub timed_out: Option<Stage>,
}

/// What a fit need not work out.
#[derive(Default)]
pub(crate) struct Known {
    /// A measured correction of the latent mean, or empty.
    pub shift: Vec<f64>,
    /// The moments at each node.
    pub moments: Option<Vec<Moments>>,
    /// The scores at the centre.
    pub inner: Option<Score<Inner>>,
}

impl Fit {
    /// Summarises the latent vector over `nodes`, whose moments are solved for unless given. The
    /// anchor must be at the centre of the posterior. The outer scores are left to the caller.
    pub(crate) fn new(
        target: &Target<'_>,
        theta: Cloud,
        nodes: Cloud,
        Known { shift, moments, inner }: Known,
    ) -> Result<Self> {
        let (centre, start) = target
            .anchor
            .as_ref()
            .map(|anchor| (anchor.theta.clone(), anchor.x.clone()))
            .unwrap_or_default();
        let (corrected, ep) = (target.control.correct, target.is_propagated());
        let latent = Mixture { nodes, centre, start, shift, corrected, ep };
        let solve = || match moments {
            Some(moments) => Ok(Components { weights: latent.nodes.weights.clone(), moments }),
            None => latent.own_components(target),
        };
        // Only a model with no coefficients needs the moments to choose what to probe.
        let early =
            target.model.coefficients.n_dense() > 0 && target.model.cost().arithmetic() > 1e6;
        let (components, inner) = match early && inner.is_none() {
            true => rayon::join(solve, || Some(probe(target, &latent.centre, &[]))),
            false => (solve(), inner.map(Ok)),
        };
        let components = components?;
        let heaviest = (0..components.weights.len())
            .max_by(|&a, &b| components.weights[a].total_cmp(&components.weights[b]));
        let skews = &components.moments[heaviest.unwrap_or(0)].skew;
        let summaries = components.summarise(Link::Identity, target.monitor)?;
        if summaries.iter().any(|s| (s.mean + s.sd + s.quantiles.iter().sum::<f64>()).is_nan()) {
            let at = target.model.describe(&latent.centre);
            return Err(Error::Fit(format!(
                "the latent summaries overflow near {at}; the posterior may be improper, so use priors that keep its variances away from zero and infinity"
            )));
        }
        let p = target.model.n_coefficients();
        let effects = skews
            .iter()
            .enumerate()
            .filter(|(j, _)| *j >= p || target.model.coefficients.is_sparse(*j));
        Ok(Self {
            summaries,
            hyperparameters: theta.reported(target.model)?,
            field_skew: effects.map(|(_, skew)| skew.abs()).fold(0.0, f64::max),
            inner: inner.unwrap_or_else(|| probe(target, &latent.centre, skews))?,
            log_evidence: f64::NAN,
            method: Method::Draws,
            grid: Grid::default(),
            outer: Score::Declined(Reason::NotApplicable),
            bias: None,
            timed_out: None,
            theta,
            latent,
        })
    }

    /// Like [`new`](Self::new), on as many nodes from the cloud as the model can afford.
    pub(crate) fn over(target: &Target<'_>, theta: Cloud) -> Result<Self> {
        let nodes = theta.thinned(node_budget(target));
        Self::new(target, theta, nodes, Known::default())
    }
}

/// The number of values of `theta` at which latent moments are worth computing.
pub(crate) fn node_budget(target: &Target<'_>) -> usize {
    let budget = if target.dim() > MAX_DIM { NODE_BUDGET.1 } else { NODE_BUDGET.0 };
    target.affordable(budget, 16 + 8 * target.dim(), 400)
}
