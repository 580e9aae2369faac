//! The factorised correction of Cseke and Heskes (2011), by quadrature.
//!
//! A *cluster* is some units and up to two *axes* `s`, which are standard normal under the
//! Gaussian. Given `s` the units' predictors are taken to be independent, so the exact density of `s`
//! is `N(s) Π_j c_j(s)`, where `c_j(s)` is the mean of unit `j`'s ratio given `s`. That is exact
//! where the axes carry all that the units share, as they do for a lone group effect.

use super::rules::{Level, Rule};
use super::sites::{Place, Sites, log_site, push_root};
use crate::Result;
use crate::dense::{axpy, dot};
use crate::elementary::{exp, ln};
use crate::model::{Arm, Likelihood};
use crate::simd::unrolled;
use std::collections::BTreeMap;
use std::sync::Arc;

/// The number of units that are evaluated together.
const BATCH: usize = 2048;
/// The number of batches among which the units are divided if each costs a pass over all of them.
const WHOLE_PASSES: usize = 8;
/// A logarithm whose exponential is still a normal number.
const FLOOR: f64 = -700.0;
/// An axis along which the ratios bend by less than this is left to the units' own quadrature.
const STRAIGHT: f64 = 2e-3;
/// The same for a second axis, where what is lost is first order in its share of the variances.
const UNSHARED: f64 = 0.01;
/// The steps of the power method that finds an axis. Any direction is valid, so few are needed.
const POWER_STEPS: usize = 6;

/// Units, and the loadings of their predictors on the axes. Vectors run over the predictors.
pub(super) struct Cluster<'a> {
    /// The caller's number for it.
    pub label: usize,
    pub units: &'a [usize],
    /// The number of units that each stands for, or empty for one.
    pub weights: &'a [f64],
    pub axes: &'a [Vec<f64>],
    /// The mean less the centre, under the Gaussian that the ratios multiply.
    pub offset: &'a [f64],
}

/// The correction of some predictors' means, without what their own ratios contribute to it through
/// the `columns` of loadings.
pub(super) fn outside_shift(sites: &Sites<'_>, rows: &[usize], columns: &[Vec<f64>]) -> Vec<f64> {
    let pull: Vec<f64> = rows.iter().map(|&row| sites.pull[row]).collect();
    let mut shift: Vec<f64> = rows.iter().map(|&row| sites.shift[row]).collect();
    columns.iter().for_each(|column| axpy(-dot(column, &pull), column, &mut shift));
    shift
}

/// Takes from `shift` what each unit's ratio contributes through its variance given the axes.
pub(super) fn without_own_pull(
    sites: &Sites<'_>,
    units: &[usize],
    axes: &[Vec<f64>],
    shift: &mut [f64],
) {
    for (place, own) in places(sites, units) {
        let (v, pull) = (sites.covariance(place), &sites.pull[place.rows()]);
        for (a, row) in own.clone().zip(v.chunks(place.width)) {
            let along = axes.iter().map(|axis| axis[a] * dot(&axis[own.clone()], pull));
            shift[a] -= dot(row, pull) - along.sum::<f64>();
        }
    }
}

/// Each unit's place in the model, and its range among the predictors of these units.
pub(super) fn places<'a>(
    sites: &'a Sites<'_>,
    units: &'a [usize],
) -> impl Iterator<Item = (Place, std::ops::Range<usize>)> + 'a {
    units.iter().scan(0, |end, &unit| {
        let place = Place::of(sites.local.model, unit);
        *end += place.width;
        Some((place, *end - place.width..*end))
    })
}

/// The bend of the product of some units' ratios along an axis. A cubic term leads it.
pub(super) fn bend_along(sites: &Sites<'_>, units: &[usize], weights: &[f64], axis: &[f64]) -> f64 {
    let each = places(sites, units).zip(units).enumerate().map(|(k, ((place, own), &unit))| {
        let share = sites.share(place, &axis[own]);
        weights.get(k).unwrap_or(&1.0) * sites.bend[unit] * share * share.sqrt()
    });
    each.sum()
}

/// The one or two directions among the `columns` of loadings along which the ratios bend most.
pub(super) fn main_axes(sites: &Sites<'_>, units: &[usize], columns: &[Vec<f64>]) -> Vec<Vec<f64>> {
    let weights: Vec<f64> = places(sites, units)
        .zip(units)
        .flat_map(|((place, _), &unit)| {
            sites.importance[place.rows()].iter().map(move |w| w * sites.bend[unit])
        })
        .collect();
    let (mut rest, mut axes) = (columns.to_vec(), Vec::new());
    while axes.len() < columns.len().min(2) {
        let size = |i: &usize| weights[*i] * rest.iter().map(|c| c[*i] * c[*i]).sum::<f64>();
        let start = (0..weights.len()).map(|i| (i, size(&i))).max_by(|a, b| a.1.total_cmp(&b.1));
        let Some((start, _)) = start.filter(|start| start.1 > 0.0) else { break };
        let mut direction: Vec<f64> = rest.iter().map(|column| column[start]).collect();
        let mut axis = vec![0.0; weights.len()];
        for step in 0..POWER_STEPS {
            if step > 0 {
                axis.iter_mut().zip(&weights).for_each(|(value, weight)| *value *= weight);
                direction.iter_mut().zip(&rest).for_each(|(d, column)| *d = dot(column, &axis));
            }
            let norm = dot(&direction, &direction).sqrt();
            direction.iter_mut().for_each(|d| *d /= norm);
            axis.fill(0.0);
            direction.iter().zip(&rest).for_each(|(d, column)| axpy(*d, column, &mut axis));
        }
        let matters = match axes.len() {
            0 => bend_along(sites, units, &[], &axis) > STRAIGHT,
            _ => axis.iter().zip(&weights).map(|(b, w)| w * b * b).sum::<f64>() > UNSHARED,
        };
        if !matters {
            break;
        }
        direction.iter().zip(&mut rest).for_each(|(d, column)| axpy(-d, &axis, column));
        axes.push(axis);
    }
    axes
}

/// The levels of the rules for a cluster.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Levels {
    n_axes: usize,
    axes: [Level; 2],
    /// For a unit given the axes: its first direction, its second, and all others.
    own: [Level; 3],
}

impl Levels {
    fn own_rule(&self, width: usize) -> Rule {
        let first = self.own[0].rule();
        let two = || first.times(self.own[1].min(Level::FIVE).rule());
        match width {
            1 => first.clone(),
            2 => two(),
            _ if self.own[2] == Level::POINT => two(),
            _ => two().times(&Rule::cross(width - 2)),
        }
    }
}

/// Means of a unit's terms given the axes. `l` is its log-likelihood less that at the centre.
#[derive(Clone, Copy, Default)]
pub(super) struct Given {
    /// `ln c(s)`.
    pub log_ratio: f64,
    /// The means of `exp(l)`, `l` and `l²` under the Gaussian times the unit's ratio.
    pub fitted: [f64; 3],
}

/// A batch's units in one arm.
#[derive(Default)]
pub(super) struct Members {
    pub units: Vec<usize>,
    /// The position of each one's cluster in the batch.
    pub owners: Vec<usize>,
    weights: Vec<f64>,
    pub offset: Vec<f64>,
    /// For each unit, the columns of a root of its variance given the axes, and then its loadings.
    pub columns: Vec<f64>,
    /// By point of the rule, and then by unit.
    pub given: Vec<Given>,
}

/// Clusters that share their rules.
pub(super) struct Batch {
    pub labels: Vec<usize>,
    pub arms: Vec<Members>,
    /// The rule over the axes.
    pub rule: Rule,
    /// `ln Π c_j(s)`, by cluster and then by point of the rule.
    pub totals: Vec<f64>,
}

/// Collects clusters in batches, and hands each batch on once it is evaluated.
pub(super) struct Quadrature<'a, F> {
    sites: &'a Sites<'a>,
    /// The rule along the first axis, if the caller fixes it.
    grid: Option<&'a Rule>,
    /// Whether [`Given::fitted`] must be right too.
    fitted: bool,
    open: BTreeMap<Levels, Batch>,
    /// The number of units at which a batch is evaluated.
    full: usize,
    finish: F,
    columns: Vec<f64>,
    rest: Vec<f64>,
}

impl<'a, F: FnMut(&Batch)> Quadrature<'a, F> {
    pub fn new(sites: &'a Sites<'a>, grid: Option<&'a Rule>, fitted: bool, finish: F) -> Self {
        let (columns, rest) = (Vec::new(), Vec::new());
        let divisible =
            sites.local.model.arms.iter().all(|arm| arm.likelihood.subset(&[]).is_some());
        let full = if divisible { BATCH } else { BATCH.max(sites.bend.len() / WHOLE_PASSES) };
        Self { sites, grid, fitted, open: BTreeMap::new(), full, finish, columns, rest }
    }

    pub fn push(&mut self, cluster: &Cluster<'_>) -> Result<()> {
        self.push_placed(cluster, (0.0, 1.0))
    }

    /// The same with the first axis at `origin + stretch s`, where the rule has `s`.
    pub fn push_placed(
        &mut self,
        cluster: &Cluster<'_>,
        (origin, stretch): (f64, f64),
    ) -> Result<()> {
        let (levels, sites, grid) = (self.split(cluster), self.sites, self.grid);
        let batch = self.open.entry(levels).or_insert_with(|| {
            let rule = |k: usize| grid.filter(|_| k == 0).unwrap_or(levels.axes[k].rule());
            Batch {
                labels: Vec::new(),
                arms: sites.local.model.arms.iter().map(|_| Members::default()).collect(),
                rule: (0..levels.n_axes).fold(Rule::unit(), |all, k| all.times(rule(k))),
                totals: Vec::new(),
            }
        });
        let mut columns = &self.columns[..];
        for (k, (place, own)) in places(sites, cluster.units).enumerate() {
            let members = &mut batch.arms[place.arm];
            let (used, rest) = columns.split_at(place.width * (place.width + levels.n_axes));
            members.units.push(cluster.units[k]);
            members.owners.push(batch.labels.len());
            members.weights.push(cluster.weights.get(k).copied().unwrap_or(1.0));
            members.offset.extend(&cluster.offset[own]);
            members.columns.extend(used);
            if grid.is_some() {
                let (m, end) = (place.width, members.offset.len());
                let first = members.columns.len() - levels.n_axes * m;
                let axis = &mut members.columns[first..first + m];
                axpy(origin, axis, &mut members.offset[end - m..]);
                axis.iter_mut().for_each(|loading| *loading *= stretch);
            }
            columns = rest;
        }
        batch.labels.push(cluster.label);
        if batch.arms.iter().map(|members| members.units.len()).sum::<usize>() >= self.full
            && let Some(batch) = self.open.remove(&levels)
        {
            self.evaluate(levels, batch)?;
        }
        Ok(())
    }

    /// Evaluates the batches that are still open.
    pub fn close(mut self) -> Result<()> {
        while let Some((levels, batch)) = self.open.pop_first() {
            self.evaluate(levels, batch)?;
        }
        Ok(())
    }

    /// Fills `columns` for the cluster's units, and chooses its rules.
    fn split(&mut self, Cluster { units, weights, axes, .. }: &Cluster<'_>) -> Levels {
        let (sites, mut own_bends, mut steepest) = (self.sites, [0.0_f64; 3], [0.0_f64; 2]);
        self.columns.clear();
        for ((place, own), &unit) in places(sites, units).zip(*units) {
            let (m, v, first) = (place.width, sites.covariance(place), self.columns.len());
            let shared = |cell: usize| -> f64 {
                axes.iter().map(|b| b[own.start + cell / m] * b[own.start + cell % m]).sum()
            };
            self.rest.clear();
            self.rest.extend((0..m * m).map(|cell| v[cell] - shared(cell)));
            push_root(&mut self.rest, v, &sites.importance[place.rows()], &mut self.columns);
            axes.iter().for_each(|axis| self.columns.extend(&axis[own.clone()]));
            let steepness = if self.fitted { sites.steepness(place) } else { 0.0 };
            for (k, column) in self.columns[first..].chunks(m).enumerate() {
                let share = sites.share(place, column);
                match k.checked_sub(m) {
                    Some(axis) => steepest[axis] = steepest[axis].max(steepness * share),
                    None => {
                        let bend = (sites.bend[unit] * share.sqrt() + steepness) * share;
                        own_bends[k.min(2)] = own_bends[k.min(2)].max(bend);
                    }
                }
            }
        }
        let mut levels =
            Levels { n_axes: axes.len(), own: own_bends.map(Level::of), ..Levels::default() };
        for (k, axis) in axes.iter().enumerate().skip(usize::from(self.grid.is_some())) {
            let level = Level::of(bend_along(sites, units, weights, axis) + steepest[k]);
            levels.axes[k] = if k == 0 { level } else { level.min(Level::NINE) }.max(Level::THREE);
        }
        levels
    }

    fn evaluate(&mut self, levels: Levels, mut batch: Batch) -> Result<()> {
        let (sites, points) = (self.sites, batch.rule.len());
        batch.totals = vec![0.0; batch.labels.len() * points];
        for (arm, members) in sites.local.model.arms.iter().zip(&mut batch.arms) {
            if members.units.is_empty() {
                continue;
            }
            members.given =
                members.integrate(sites, arm, &batch.rule, &levels.own_rule(arm.width))?;
            for (k, given) in members.given.chunks(members.units.len()).enumerate() {
                for ((given, owner), weight) in
                    given.iter().zip(&members.owners).zip(&members.weights)
                {
                    batch.totals[owner * points + k] += weight * given.log_ratio;
                }
            }
        }
        (self.finish)(&batch);
        Ok(())
    }
}

impl Members {
    /// Each unit's means over its `own` rule, at each point of the rule over the axes.
    fn integrate(
        &self,
        sites: &Sites<'_>,
        arm: &Arm,
        axes: &Rule,
        own: &Rule,
    ) -> Result<Vec<Given>> {
        let (n, m, theta) = (self.units.len(), arm.width, &sites.theta[arm.theta.clone()]);
        let places: Vec<Place> =
            self.units.iter().map(|&unit| Place::of(sites.local.model, unit)).collect();
        let gather = |from: &[f64], range: fn(&Place) -> std::ops::Range<usize>| -> Vec<f64> {
            places.iter().flat_map(|place| &from[range(place)]).copied().collect()
        };
        let (centre, slope) = (gather(sites.centre, Place::rows), gather(sites.slope, Place::rows));
        let curvature = gather(sites.curvature, Place::cells);
        let height: Vec<f64> = self.units.iter().map(|&unit| sites.height[unit]).collect();
        let chosen = Chosen::new(sites, arm, &places);
        let stride = self.columns.len() / n;
        let (mut e, mut eta) = (vec![0.0; n * m], vec![0.0; n * m]);
        let (mut values, mut logs) = (vec![0.0; n], vec![0.0; n]);
        let mut given = Vec::with_capacity(axes.len() * n);
        let mut sums = [0; 4].map(|_| vec![0.0; n]);
        for (s, _) in axes.iter() {
            sites.local.check()?;
            sums.iter_mut().for_each(|sum| sum.fill(0.0));
            for (t, weight) in own.iter() {
                e.copy_from_slice(&self.offset);
                let scores = t.iter().enumerate().chain((m..).zip(s));
                unrolled!(m = m => {
                    for (column, score) in scores.filter(|(_, score)| **score != 0.0) {
                        for (e, columns) in e.chunks_exact_mut(m).zip(self.columns.chunks_exact(stride)) {
                            (0..m).for_each(|a| e[a] += score * columns[column * m + a]);
                        }
                    }
                    let terms = slope.chunks_exact(m).zip(curvature.chunks_exact(m * m));
                    for ((log, e), (g, w)) in logs.iter_mut().zip(e.chunks_exact(m)).zip(terms) {
                        *log = log_site(g, w, e);
                    }
                }; 1 2);
                eta.iter_mut().zip(centre.iter().zip(&e)).for_each(|(eta, (c, e))| *eta = c + e);
                chosen.pointwise(theta, &eta, &mut values)?;
                accumulate(weight, [&values, &height, &logs], &mut sums);
            }
            given.extend((0..n).map(|i| Given {
                log_ratio: ln(sums[0][i]).max(FLOOR),
                fitted: [1, 2, 3].map(|k| sums[k][i] / sums[0][i]),
            }));
        }
        Ok(given)
    }
}

/// Adds one point's ratios to the sums, alone and times `exp(l)`, `l` and `l²`.
fn accumulate(weight: f64, [values, height, sites]: [&[f64]; 3], sums: &mut [Vec<f64>; 4]) {
    let [ratios, fitted, first, second] = sums;
    let n = values.len();
    let (height, sites, ratios) = (&height[..n], &sites[..n], &mut ratios[..n]);
    let (fitted, first, second) = (&mut fitted[..n], &mut first[..n], &mut second[..n]);
    crate::simd::vectorised!(_ => for i in 0..n {
        // The floor also takes the place of NaN, where the likelihood has no density.
        let log_ratio = (values[i] - height[i] - sites[i]).max(0.5 * FLOOR);
        let (ratio, l) = (weight * exp(log_ratio), log_ratio + sites[i]);
        ratios[i] += ratio;
        fitted[i] += ratio * exp(l.max(0.4 * FLOOR));
        first[i] += ratio * l;
        second[i] += ratio * l * l;
    });
}

/// The likelihood of some of an arm's units, which may repeat.
enum Chosen<'a> {
    Subset(Arc<dyn Likelihood>),
    /// The whole arm is evaluated once for each layer of `(position, unit)`, in which none repeats.
    Layers(&'a Arm, &'a [f64], Vec<Vec<(usize, usize)>>),
}

impl<'a> Chosen<'a> {
    fn new(sites: &Sites<'a>, arm: &'a Arm, places: &[Place]) -> Self {
        let units: Vec<usize> = places.iter().map(|place| place.index).collect();
        if let Some(subset) = arm.likelihood.subset(&units) {
            return Self::Subset(subset);
        }
        let (mut seen, mut layers) = (vec![0; arm.likelihood.units()], Vec::new());
        for (position, unit) in units.into_iter().enumerate() {
            layers.resize(layers.len().max(seen[unit] + 1), Vec::new());
            layers[seen[unit]].push((position, unit));
            seen[unit] += 1;
        }
        Self::Layers(arm, &sites.centre[arm.rows.clone()], layers)
    }

    fn pointwise(&self, theta: &[f64], eta: &[f64], out: &mut [f64]) -> Result<()> {
        let (arm, centre, layers) = match self {
            Self::Subset(subset) => return subset.pointwise(theta, eta, out),
            Self::Layers(arm, centre, layers) => (arm, centre, layers),
        };
        let (m, mut all) = (arm.width, centre.to_vec());
        let mut values = vec![0.0; arm.likelihood.units()];
        for layer in layers {
            for &(position, unit) in layer {
                all[unit * m..][..m].copy_from_slice(&eta[position * m..][..m]);
            }
            arm.likelihood.pointwise(theta, &all, &mut values)?;
            layer.iter().for_each(|&(position, unit)| out[position] = values[unit]);
        }
        Ok(())
    }
}
