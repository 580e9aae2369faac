//! How well the rest of the data predict each unit or group, without fitting again.
//!
//! At each of a few `theta`, the set's sites are divided out of the Gaussian and its likelihood is
//! integrated against what is left. Then `1 / p(set | rest)` is the posterior mean of
//! `1 / p(set | rest, theta)`.

mod cavity;
mod groups;
mod node;
mod units;

pub use node::HeldOut;

use super::sites::{Sites, count_units};
use super::{Cloud, Mixture};
use crate::dense::reach;
use crate::error::require;
use crate::inner::laplace::{Expansion, Target};
use crate::model::Model;
use crate::{Control, Error, Monitor, Result};
use node::{Node, Term};

/// The time in nanoseconds for which a small model gets more than the fewest values of `theta`.
const NODE_BUDGET: f64 = 5e6;
/// Over a posterior with smaller sds than this, a log score is nearly quadratic in `theta`.
const NARROW: f64 = 0.2;
/// The time of one predictor's quadrature.
const ROW_TIME: f64 = 1500.0;
/// The time for the solves that correct for distant units' skewness, and their least number.
const SKEW_BUDGET: (f64, usize) = (1e7, 48);
/// The largest correction of a log score that its first order is trusted for.
const MAX_SKEW: f64 = 0.5;
/// The largest error of quadrature that a reliable score may have.
const MAX_DOUBT: f64 = 0.1;

/// One value of each per set. A set that could not be scored has NaN.
#[derive(Clone, Debug)]
pub struct LeaveOut {
    /// `log p(set | rest)`.
    pub elpd: Vec<f64>,
    /// The log of the posterior mean of the set's likelihood.
    pub fitted: Vec<f64>,
    /// The posterior variance of its log-likelihood, for single units only.
    pub variance: Vec<f64>,
    /// The share of the posterior precision that it gives, in the direction where that is largest.
    pub leverage: Vec<f64>,
    /// The effective share of the values of `theta` once they are reweighted without it.
    pub efficiency: Vec<f64>,
    /// Whether the rest stay near enough to the Gaussian for the score to be trusted.
    pub near: Vec<bool>,
    /// Whether expectation propagation gave the Gaussians, or they are exact.
    pub propagated: bool,
    /// The values of `theta` that were used.
    pub nodes: Cloud,
    /// If asked for, at each of those: its weight without each set, and the held-out predictors.
    pub held_out: Vec<(Vec<f64>, HeldOut)>,
}

/// Numbered items, divided into numbered parts.
struct Partition {
    labels: Vec<usize>,
    starts: Vec<usize>,
    items: Vec<usize>,
}

impl Partition {
    /// An item whose label is `count` or more belongs to no part.
    fn new(labels: Vec<usize>, count: usize) -> Self {
        let mut items: Vec<usize> = (0..labels.len()).filter(|&i| labels[i] < count).collect();
        items.sort_by_key(|&item| labels[item]);
        let mut starts = vec![0; count + 1];
        items.iter().for_each(|&item| starts[labels[item] + 1] += 1);
        (0..count).for_each(|part| starts[part + 1] += starts[part]);
        Self { labels, starts, items }
    }

    fn part(&self, label: usize) -> &[usize] {
        &self.items[self.starts[label]..self.starts[label + 1]]
    }

    fn iter(&self) -> impl Iterator<Item = &[usize]> {
        self.starts.windows(2).map(|ends| &self.items[ends[0]..ends[1]])
    }
}

impl Mixture {
    /// Scores each unit or, given a label for every unit and their count, each group. Units are
    /// numbered arm after arm, and one whose label is the count or more is never left out.
    ///
    /// # Errors
    ///
    /// If the labels do not fit the model, a solve or a callback fails, or the monitor is cancelled.
    pub fn leave_out(
        &self,
        model: &Model,
        groups: Option<(&[usize], usize)>,
        held_out: bool,
        control: &Control,
        monitor: &Monitor,
    ) -> Result<LeaveOut> {
        let units = count_units(model);
        require!(
            groups.is_none_or(|(labels, count)| labels.len() == units && count <= units),
            "groups need a label for each of the {units} units"
        );
        let groups = groups.map(|(labels, count)| Partition::new(labels.to_vec(), count));
        let mut target = self.anchored(Target::on_rows(model, control, monitor)?)?;
        let time = model.cost().arithmetic() + ROW_TIME * model.rows() as f64;
        let (affordable, fewest) = ((NODE_BUDGET / time) as usize, 3 + 3 * model.dim());
        let narrow = affordable < fewest && reach(&self.nodes.sd()) < NARROW;
        let simplex = narrow.then(|| self.nodes.simplex()).flatten();
        let nodes = simplex
            .filter(|nodes| nodes.points.iter().all(|theta| model.contains(theta)))
            .unwrap_or_else(|| self.nodes.thinned(affordable.max(fewest)));
        let request = Request { mixture: self, nodes, groups: groups.as_ref(), held_out };
        // Laplace's sites depend on the very response that is left out, which flatters the score.
        if self.corrected && !target.is_propagated() {
            match target.propagate().and_then(|()| request.run(&target)) {
                Err(Error::Fit(_)) => {
                    target = self.anchored(Target::on_rows(model, control, monitor)?)?
                }
                found => return found,
            }
        }
        request.run(&target)
    }
}

struct Request<'a> {
    mixture: &'a Mixture,
    nodes: Cloud,
    groups: Option<&'a Partition>,
    held_out: bool,
}

impl Request<'_> {
    fn run(&self, target: &Target<'_>) -> Result<LeaveOut> {
        let propagated = target.is_propagated() || target.model.is_quadratic();
        let (model, heaviest) = (target.model, self.nodes.heaviest());
        let corrected = self.mixture.corrected && !model.is_quadratic();
        let rounds = ((SKEW_BUDGET.0 / model.cost().step) as usize).max(SKEW_BUDGET.1);
        let solved = target.map(self.nodes.points.len(), 10.0, |k, solver| {
            solver.revisit(&self.nodes.points[k], target.anchor.as_ref())?;
            let expansion = Expansion::new(solver)?;
            let sites = Sites::new(solver, &expansion, corrected, propagated)?;
            let count = self.groups.map_or(sites.bend.len(), |groups| groups.starts.len() - 1);
            let mut node = Node::new(model, count, self.held_out, corrected && k == heaviest);
            let skew = if let Some(groups) = self.groups {
                groups::score(&sites, groups, &mut node)?;
                node.skew_corrections(&sites, rounds, |group| [groups.part(group); 2])?
            } else {
                let clusters = units::clusters(&sites);
                units::score(&sites, &clusters, &mut node)?;
                node.skew_corrections(&sites, rounds, |unit| {
                    let cluster = clusters.part(clusters.labels[unit]);
                    [&cluster[cluster.partition_point(|&other| other < unit)..][..1], cluster]
                })?
            };
            Ok((node.terms, node.held_out, skew))
        })?;
        let terms: Vec<&[Term]> = solved.iter().map(|node| &node.0[..]).collect();
        let mut found = mix(self.nodes.clone(), &terms, heaviest, propagated);
        let weights: Vec<Vec<f64>> = (terms.iter().zip(&self.nodes.weights))
            .filter(|_| self.held_out)
            .map(|(terms, weight)| {
                let pairs = terms.iter().zip(&found.elpd);
                pairs.map(|(term, elpd)| weight * (elpd - term.density).exp()).collect()
            })
            .collect();
        for &(set, correction) in &solved[heaviest].2 {
            found.elpd[set] += correction.clamp(-MAX_SKEW, MAX_SKEW);
            found.near[set] &= correction.abs() < MAX_SKEW;
        }
        found.held_out = weights.into_iter().zip(solved.into_iter().filter_map(|n| n.1)).collect();
        Ok(found)
    }
}

/// Integrates each set's terms over `theta`.
fn mix(nodes: Cloud, terms: &[&[Term]], heaviest: usize, propagated: bool) -> LeaveOut {
    let sets = 0..terms[0].len();
    let over = |set: usize, f: fn(&Term) -> f64| terms.iter().map(move |terms| f(&terms[set]));
    let mean = |set, f| over(set, f).zip(&nodes.weights).map(|(value, w)| w * value).sum::<f64>();
    let variance = |set: usize| {
        let (centre, pairs) = (mean(set, |term| term.moments[0]), terms.iter().zip(&nodes.weights));
        let moments = pairs.map(|(terms, weight)| (terms[set].moments, weight));
        moments.map(|([mean, variance], w)| w * (variance + (mean - centre).powi(2))).sum()
    };
    let left_out = sets.clone().map(|set| nodes.reweighted(over(set, |term| -term.density)));
    let (elpd, efficiency) = left_out.map(|(log_mean, efficiency)| (-log_mean, efficiency)).unzip();
    LeaveOut {
        fitted: sets.clone().map(|set| nodes.reweighted(over(set, |term| term.fitted)).0).collect(),
        variance: sets.clone().map(variance).collect(),
        leverage: terms[heaviest].iter().map(|term| term.leverage).collect(),
        near: sets.map(|set| mean(set, |term| term.doubt) < MAX_DOUBT).collect(),
        held_out: Vec::new(),
        elpd,
        efficiency,
        propagated,
        nodes,
    }
}
