//! Margins that are too far from Gaussian for three moments, such as that of a group with no events.
//!
//! The density of a row is found on a grid along it, from the true likelihoods of the units that
//! read its coordinates (see `factorised`), and is mixed over a few values of `theta`.

use super::factorised::{Batch, Cluster, Quadrature, bend_along, places, without_own_pull};
use super::linear::{Covariances, Function};
use super::rules::Rule;
use super::sites::{Place, Sites, columns_of, rows_of};
use super::{Mixture, Rows};
use crate::dense::{axpy, dot};
use crate::error::require;
use crate::inner::laplace::{Expansion, Target};
use crate::model::{Design, Model};
use crate::{Control, Monitor, Result};
use std::collections::BTreeMap;

/// The points of the grid, its spacing at the centre and its reach, in the row's rough sds.
const GRID: (usize, f64, f64) = (49, 0.9, 10.0);
/// The most units that stand for the readers of one coordinate.
const MAX_READERS: usize = 24;
/// A unit whose ratio bends by less than this along a row is left to the correction of the mean.
const NEGLIGIBLE: f64 = 1e-4;
/// The bend from which the direction that the units share, given the row, is an axis too.
const SECOND_AXIS: f64 = 3e-3;
/// The time in nanoseconds for which few rows get more than the fewest values of `theta`.
const NODE_BUDGET: f64 = 2e7;
/// The time of one row at one `theta`.
const ROW_TIME: f64 = 2e4;

impl Mixture {
    /// Each row's quantiles at some increasing probabilities. `rough` holds an approximate mean and
    /// sd of each, which place its grid.
    ///
    /// # Errors
    ///
    /// As for [`components`](Self::components).
    pub fn quantiles(
        &self,
        model: &Model,
        rows: &Rows,
        rough: &[(f64, f64)],
        probabilities: &[f64],
        control: &Control,
        monitor: &Monitor,
    ) -> Result<Vec<Vec<f64>>> {
        let target = self.anchored(Target::on_rows(model, control, monitor)?)?;
        let design = rows.design(model, self.nodes.points.len())?;
        require!(
            rough.len() == design.rows() && rough.iter().all(|(mean, sd)| (mean / sd).is_finite()),
            "each row needs a rough mean and a positive sd"
        );
        let time = model.cost().arithmetic() + ROW_TIME * design.rows() as f64;
        let nodes = self.nodes.thinned(((NODE_BUDGET / time) as usize).max(3 + 2 * model.dim()));
        let grid = Rule::stretched(GRID.0, GRID.1, GRID.2);
        let scores: Vec<f64> = grid.points.iter().map(|point| point[0]).collect();
        let densities = target.map(nodes.points.len(), 10.0, |k, solver| {
            solver.revisit(&nodes.points[k], target.anchor.as_ref())?;
            let expansion = Expansion::new(solver)?;
            let original = self.nodes.points.iter().position(|point| *point == nodes.points[k]);
            let values = &rows.values_at(&design, original.unwrap_or(0));
            let sites = Sites::new(solver, &expansion, true, target.is_propagated())?;
            let mut means = vec![0.0; design.rows()];
            design.add(values, &sites.mean, &mut means);
            Margins { sites: &sites, design: &design, values, means: &means, rough }
                .densities(&grid)
        })?;
        let row = |(i, &(mean, sd)): (usize, &(f64, f64))| {
            let mut mixed = vec![0.0; scores.len()];
            for (densities, weight) in densities.iter().zip(&nodes.weights) {
                let own = &densities[i * scores.len()..][..scores.len()];
                axpy(weight / masses(&scores, own).sum::<f64>(), own, &mut mixed);
            }
            invert(&scores, &mixed, probabilities).map(|z| mean + sd * z).collect()
        };
        Ok(rough.iter().enumerate().map(row).collect())
    }
}

/// Some rows at one `theta`.
struct Margins<'a> {
    sites: &'a Sites<'a>,
    design: &'a Design,
    values: &'a [f64],
    /// The rows' corrected means.
    means: &'a [f64],
    rough: &'a [(f64, f64)],
}

impl Margins<'_> {
    /// Each row's density on its grid, up to a factor, one row's after another's.
    fn densities(&self, grid: &Rule) -> Result<Vec<f64>> {
        let (sites, local) = (self.sites, self.sites.local);
        let mut logs = vec![0.0; self.rough.len() * grid.len()];
        let mut quadrature = Quadrature::new(sites, Some(grid), false, |batch: &Batch| {
            let second = batch.rule.len() / grid.len();
            for (row, totals) in batch.labels.iter().zip(batch.totals.chunks(batch.rule.len())) {
                for (k, totals) in totals.chunks(second).enumerate() {
                    let top = totals.iter().copied().fold(f64::MIN, f64::max);
                    let terms = totals.iter().zip(&batch.rule.weights[k * second..]);
                    let sum: f64 = terms.map(|(total, weight)| weight * (total - top).exp()).sum();
                    logs[row * grid.len() + k] = top + (sum / grid.weights[k]).ln();
                }
            }
        });
        let (readers, mut covariances) = (readers(sites), Covariances::new(local));
        let projected = local.expansion.covariance.project(self.design, self.values);
        let mut gaussians = Vec::new();
        for label in 0..self.design.rows() {
            let function = Function::row(self.design, self.values, &projected, label);
            let sd = covariances.between(&function, &function).max(f64::MIN_POSITIVE).sqrt();
            let columns = self.design.row(label).map(|e| self.design.columns[e] as usize);
            let (units, weights, lead) =
                members(sites, &readers, columns, &function, &mut covariances);
            let rows = rows_of(local.model, &units);
            let lead = lead.map(|row| Function::predictor(local, row));
            let functions: Vec<Function> = [function].into_iter().chain(lead).collect();
            let mut axes = covariances.loadings(&rows, &functions);
            axes.resize(axes.len().max(1), vec![0.0; rows.len()]);
            if axes.len() > 1 && bend_along(sites, &units, &weights, &axes[1]) < SECOND_AXIS {
                axes.pop();
            }
            let (offset, own_shift) = outside(sites, (&units, &weights), &rows, &axes);
            // The grid's score `z` is `origin + stretch z` sds from the row's mean under the Gaussian.
            let (mean, scale) = self.rough[label];
            let placed = ((mean - self.means[label]) / sd + own_shift, scale / sd);
            gaussians.push(placed);
            let cluster =
                Cluster { label, units: &units, weights: &weights, axes: &axes, offset: &offset };
            quadrature.push_placed(&cluster, placed)?;
        }
        quadrature.close()?;
        for (logs, (origin, stretch)) in logs.chunks_mut(grid.len()).zip(gaussians) {
            for (log, z) in logs.iter_mut().zip(&grid.points) {
                *log -= 0.5 * (origin + stretch * z[0]).powi(2);
            }
            let top = logs.iter().copied().fold(f64::MIN, f64::max);
            logs.iter_mut().for_each(|log| *log = (*log - top).max(-300.0).exp());
        }
        Ok(logs)
    }
}

/// The shift of the units' predictors without their own ratios' share, and that share along the
/// first axis, in sds.
fn outside(
    sites: &Sites<'_>,
    (units, weights): (&[usize], &[f64]),
    rows: &[usize],
    axes: &[Vec<f64>],
) -> (Vec<f64>, f64) {
    let pull: Vec<f64> = places(sites, units)
        .zip(weights)
        .flat_map(|((place, _), weight)| sites.pull[place.rows()].iter().map(move |p| weight * p))
        .collect();
    let mut offset: Vec<f64> = rows.iter().map(|&row| sites.shift[row]).collect();
    axes.iter().for_each(|axis| axpy(-dot(axis, &pull), axis, &mut offset));
    without_own_pull(sites, units, axes, &mut offset);
    (offset, dot(&axes[0], &pull))
}

/// For each sparse coordinate, and last for the coefficients, weighted units that stand for all
/// that read it.
fn readers(sites: &Sites<'_>) -> Vec<Vec<(usize, f64)>> {
    let model = sites.local.model;
    let mut readers = vec![Vec::new(); model.design.n + 1];
    for unit in (0..sites.bend.len()).filter(|&unit| sites.bend[unit] > 0.0) {
        for column in columns_of(model, unit).iter().map(|&c| c as usize).chain([model.design.n]) {
            if readers[column].last() != Some(&(unit, 1.0)) {
                readers[column].push((unit, 1.0));
            }
        }
    }
    for units in readers.iter_mut().filter(|units| units.len() > MAX_READERS) {
        // A systematic sample in proportion to the bends, with the inverse chances as weights.
        let step = units.iter().map(|unit| sites.bend[unit.0]).sum::<f64>() / MAX_READERS as f64;
        let mut reached = 0.5;
        units.retain_mut(|(unit, weight)| {
            let chance = (sites.bend[*unit] / step).min(1.0);
            (*weight, reached) = (1.0 / chance, reached + chance);
            let taken = reached >= 1.0;
            reached -= f64::from(taken);
            taken
        });
    }
    readers
}

/// The units whose ratios bend along a row, their weights, and the predictor that bends most if
/// there are several units. A unit counts among the readers of the coordinate that has fewest.
fn members(
    sites: &Sites<'_>,
    readers: &[Vec<(usize, f64)>],
    columns: impl Iterator<Item = usize>,
    function: &Function,
    covariances: &mut Covariances<'_>,
) -> (Vec<usize>, Vec<f64>, Option<usize>) {
    let (model, variance) = (sites.local.model, covariances.between(function, function));
    let mut columns: Vec<usize> = columns.collect();
    let size = |column: &usize| readers[*column].iter().map(|reader| reader.1).sum::<f64>();
    columns.sort_by(|a, b| size(a).total_cmp(&size(b)));
    if columns.is_empty() {
        columns.push(model.design.n);
    }
    let (mut chosen, mut lead) = (BTreeMap::new(), (0, 0.0));
    for (k, &column) in columns.iter().enumerate() {
        for &(unit, weight) in &readers[column] {
            if columns_of(model, unit).iter().any(|&c| columns[..k].contains(&(c as usize))) {
                continue;
            }
            for row in Place::of(model, unit).rows() {
                let share = sites.importance[row]
                    * covariances.with_predictor(row, function).powi(2)
                    / variance;
                let bend = weight * sites.bend[unit] * share * share.sqrt();
                if bend > NEGLIGIBLE {
                    chosen.insert(unit, weight);
                    lead = if bend > lead.1 { (row, bend) } else { lead };
                }
            }
        }
    }
    let lead = (chosen.len() > 1).then_some(lead.0);
    let (units, weights) = chosen.into_iter().unzip();
    (units, weights, lead)
}

/// The mass between each two points, where the log of the density is linear.
fn masses<'a>(points: &'a [f64], density: &'a [f64]) -> impl Iterator<Item = f64> + 'a {
    points.windows(2).zip(density.windows(2)).map(|(z, p)| {
        let rise = (p[1] / p[0]).ln();
        (z[1] - z[0]) * if rise.abs() < 1e-9 { p[0] } else { (p[1] - p[0]) / rise }
    })
}

/// The quantiles of that density at increasing probabilities.
fn invert<'a>(
    points: &'a [f64],
    density: &'a [f64],
    probabilities: &'a [f64],
) -> impl Iterator<Item = f64> + 'a {
    let masses: Vec<f64> = masses(points, density).collect();
    let (total, mut k, mut below) = (masses.iter().sum::<f64>(), 0, 0.0);
    probabilities.iter().map(move |probability| {
        while k + 1 < masses.len() && below + masses[k] < probability * total {
            (below, k) = (below + masses[k], k + 1);
        }
        let share = ((probability * total - below) / masses[k]).clamp(0.0, 1.0);
        let rise = (density[k + 1] / density[k]).ln();
        let part = if rise.abs() < 1e-9 { share } else { (share * rise.exp_m1()).ln_1p() / rise };
        points[k] + (points[k + 1] - points[k]) * part.min(1.0)
    })
}
