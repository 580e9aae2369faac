//! Leaving out one unit at a time.
//!
//! With `Z` the Gaussian's mean of the ratios of a unit's cluster, `p(y_i | rest)` is `Z` over the
//! mean of the other ratios and the inverse of site `i`. That is the cavity's mass, times the
//! cavity's mean of `Π_{j≠i} c_j(s)`.

use super::super::factorised::{
    Batch, Cluster, Members, Quadrature, main_axes, outside_shift, without_own_pull,
};
use super::super::linear::{Covariances, Function};
use super::super::sites::{Place, Sites, columns_of, rows_of};
use super::Partition;
use super::cavity::Cavity;
use super::node::Node;
use crate::Result;
use crate::dense::dot;
use crate::elementary::exp;

/// The most shared coordinates that a cluster's axes are made from.
const MAX_SHARED: usize = 8;

/// Clusters the units by the coordinate that each shares with others and follows most closely.
pub(super) fn clusters(sites: &Sites<'_>) -> Partition {
    let (local, model, units) = (sites.local, sites.local.model, sites.bend.len());
    let (design, mut covariances) = (&model.design, Covariances::new(local));
    let mut readers = vec![0_usize; design.n];
    design.columns.iter().for_each(|&column| readers[column as usize] += 1);
    let coordinate = |column: usize| {
        (readers[column] > 1 && !model.is_quadratic()).then(|| {
            let function = Function::coordinate(local, column);
            (covariances.between(&function, &function), function)
        })
    };
    let coordinates: Vec<_> = (0..design.n).map(coordinate).collect();
    let closest = |unit: usize| {
        let mut best = (design.n + unit, 0.0);
        for row in Place::of(model, unit).rows() {
            for column in design.row(row).map(|e| design.columns[e] as usize) {
                let Some((variance, function)) = &coordinates[column] else { continue };
                let covariance = covariances.with_predictor(row, function);
                let share = sites.importance[row] * covariance * covariance / variance;
                best = if share > best.1 { (column, share) } else { best };
            }
        }
        best.0
    };
    Partition::new((0..units).map(closest).collect(), design.n + units)
}

/// The functions that a cluster's units share: the coordinates that all of them read, the sum of
/// what the coefficients give each part, and what they give the steepest unit.
fn shared_functions(sites: &Sites<'_>, units: &[usize]) -> Vec<Function> {
    let (local, model) = (sites.local, sites.local.model);
    let mut columns = columns_of(model, units[0]).to_vec();
    for &unit in &units[1..] {
        columns.retain(|column| columns_of(model, unit).contains(column));
    }
    let coordinates =
        columns.iter().take(MAX_SHARED).map(|&column| Function::coordinate(local, column as usize));
    let parts = (0..Place::of(model, units[0]).width).map(|part| {
        let rows = units.iter().filter_map(move |&unit| Place::of(model, unit).rows().nth(part));
        Function::dense_part(local, rows)
    });
    let places = units.iter().map(|&unit| Place::of(model, unit));
    let steepest = places.max_by(|&a, &b| sites.steepness(a).total_cmp(&sites.steepness(b)));
    let lead = steepest.map(|place| Function::dense_part(local, place.rows().take(1)));
    coordinates.chain(parts).chain(lead).collect()
}

/// Scores every unit.
pub(super) fn score(sites: &Sites<'_>, clusters: &Partition, node: &mut Node) -> Result<()> {
    let (model, mut covariances) = (sites.local.model, Covariances::new(sites.local));
    let mut scorer = Scorer { sites, node, cavity: Cavity::default(), others: Vec::new() };
    let mut quadrature = Quadrature::new(sites, None, true, |batch| scorer.finish(batch));
    let mut offset = Vec::new();
    for units in clusters.iter().filter(|units| !units.is_empty()) {
        if units.len() > 1 {
            let rows = rows_of(model, units);
            let loadings = covariances.loadings(&rows, &shared_functions(sites, units));
            let axes = &main_axes(sites, units, &loadings);
            if !axes.is_empty() {
                let mut offset = outside_shift(sites, &rows, axes);
                without_own_pull(sites, units, axes, &mut offset);
                quadrature.push(&Cluster {
                    label: 0,
                    units,
                    weights: &[],
                    axes,
                    offset: &offset,
                })?;
                continue;
            }
        }
        for units in units.chunks(1) {
            offset.clear();
            offset.extend(&sites.shift[Place::of(model, units[0]).rows()]);
            without_own_pull(sites, units, &[], &mut offset);
            quadrature.push(&Cluster {
                label: 0,
                units,
                weights: &[],
                axes: &[],
                offset: &offset,
            })?;
        }
    }
    quadrature.close()
}

struct Scorer<'a> {
    sites: &'a Sites<'a>,
    node: &'a mut Node,
    cavity: Cavity,
    /// `ln Π_{j≠i} c_j` at each point of the rule.
    others: Vec<f64>,
}

impl Scorer<'_> {
    fn finish(&mut self, batch: &Batch) {
        let points = batch.rule.len();
        let (mut posterior, mut log_masses) = (batch.totals.clone(), Vec::new());
        for weights in posterior.chunks_mut(points) {
            let top = weights.iter().copied().fold(f64::MIN, f64::max);
            weights.iter_mut().zip(&batch.rule.weights).for_each(|(p, w)| *p = w * exp(*p - top));
            let total: f64 = weights.iter().sum();
            weights.iter_mut().for_each(|p| *p /= total);
            log_masses.push(top + total.ln());
        }
        for members in &batch.arms {
            for (i, &owner) in members.owners.iter().enumerate() {
                let weights = &posterior[owner * points..][..points];
                self.score(batch, members, i, weights, log_masses[owner]);
            }
        }
    }

    /// `posterior` holds the weights of the rule's points under all the cluster's ratios.
    fn score(&mut self, batch: &Batch, members: &Members, i: usize, posterior: &[f64], log_z: f64) {
        let (sites, n, unit) = (self.sites, members.units.len(), members.units[i]);
        let (m, stride) = (members.offset.len() / n, members.columns.len() / n);
        let gaussian = (&members.offset[i * m..][..m], &members.columns[i * stride..][..stride]);
        self.cavity.divide(sites, &[unit], gaussian, 1.0);
        self.node.record(sites, unit, &[unit], &mut self.cavity);

        let mut fitted = [0.0; 3];
        self.others.clear();
        let totals = &batch.totals[members.owners[i] * posterior.len()..];
        for ((given, weight), total) in
            members.given[i..].iter().step_by(n).zip(posterior).zip(totals)
        {
            (0..3).for_each(|k| fitted[k] += weight * given.fitted[k]);
            self.others.push(total - given.log_ratio);
        }
        let (log_others, doubt) =
            if posterior.len() > 1 { self.tilt(batch, unit) } else { (0.0, 0.0) };
        let (term, height) = (&mut self.node.terms[unit], sites.height[unit]);
        term.density = height + log_z - self.cavity.log_mass - log_others;
        term.fitted = height + fitted[0].ln();
        term.moments = [height + fitted[1], fitted[2] - fitted[1] * fitted[1]];
        term.doubt = doubt;
    }

    /// The log of the cavity's mean of the other ratios, and a doubt of it where the rule misses
    /// some of the cavity's mass. The unit's held-out moments are moved to match.
    fn tilt(&mut self, batch: &Batch, unit: usize) -> (f64, f64) {
        let (mut plain, mut tilted) = (Scores::default(), Scores::default());
        let top = self.others.iter().copied().fold(f64::MIN, f64::max);
        for ((s, weight), other) in batch.rule.iter().zip(&self.others) {
            let xi = self.cavity.scores(s);
            let weight = weight * exp(0.5 * (dot(s, s) - dot(&xi, &xi)));
            plain.add(weight, xi);
            tilted.add(weight * exp(other - top), xi);
        }
        let (axes, log_mean) = (batch.rule.points[0].len(), top + (tilted.mass / plain.mass).ln());
        let (before, after) = (plain.cumulants(), tilted.cumulants());
        let change: [f64; 6] = std::array::from_fn(|k| after[k] - before[k]);
        let missed = (plain.mass * self.cavity.jacobian(axes)).ln().abs();
        if let Some(held) = &mut self.node.held_out {
            let place = Place::of(self.sites.local.model, unit);
            let m = place.width;
            let loading = |a: usize| {
                [0, 1].map(|axis| self.cavity.loadings.get((m + axis) * m + a).map_or(0.0, |b| *b))
            };
            let covariance = &mut held.covariance[place.cells()];
            for (cell, out) in covariance.iter_mut().enumerate() {
                let (a, b) = (loading(cell / m), loading(cell % m));
                *out += a[0] * b[0] * change[2]
                    + (a[0] * b[1] + a[1] * b[0]) * change[3]
                    + a[1] * b[1] * change[4];
            }
            for (a, row) in place.rows().enumerate() {
                let sd = covariance[a * (m + 1)].max(f64::MIN_POSITIVE).sqrt();
                held.mean[row] += dot(&loading(a), &change);
                held.skew[row] = change[5] * (loading(a)[0] / sd).powi(3);
            }
        }
        (log_mean, missed * (log_mean.abs() + change[0].abs()))
    }
}

/// Weighted sums of the powers of two normal scores.
#[derive(Default)]
struct Scores {
    mass: f64,
    sums: [f64; 6],
}

impl Scores {
    fn add(&mut self, weight: f64, [a, b]: [f64; 2]) {
        self.mass += weight;
        for (sum, term) in self.sums.iter_mut().zip([a, b, a * a, a * b, b * b, a * a * a]) {
            *sum += weight * term;
        }
    }

    /// The two means, the three covariances, and the third cumulant of the first score.
    fn cumulants(&self) -> [f64; 6] {
        let [a, b, aa, ab, bb, aaa] = self.sums.map(|sum| sum / self.mass);
        [a, b, aa - a * a, ab - a * b, bb - b * b, aaa - 3.0 * a * aa + 2.0 * a.powi(3)]
    }
}
