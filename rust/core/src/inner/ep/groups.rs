//! Groups of rows that read one effect, and the factor that each group's predictors share.

use crate::inner::laplace::{Covariance, Solver};
use crate::model::{Arm, Field, Model};
use std::iter::zip;
use std::ops::Range;

/// The group of a row that is in none.
const ALONE: u32 = u32::MAX;

/// An arm's rows, grouped by the first coordinate that they read of one field.
///
/// A group's *factor* is the mean of its rows over the coefficients and over the coordinates that
/// all of them read. With one effect a group, it is nearly all that their predictors vary by.
pub struct Groups {
    pub arm: usize,
    /// The group of each of the arm's rows. Those that are in none share a last, idle one.
    pub of: Vec<u32>,
    /// One over each group's size, and zero for the idle one.
    pub shares: Vec<f64>,
    /// For each entry of the design, its coordinate's weight in the factor of its row's group.
    weights: Vec<f64>,
    /// For each entry of the arm with a weight, and then each entry of its row, the place of the
    /// pair in the selected inverse.
    slots: Vec<u32>,
}

impl Groups {
    /// `None` if no two rows of the arm share a coordinate of the field.
    pub fn new(model: &Model, arm: usize, field: &Field) -> Option<Self> {
        let rows = model.arms[arm].rows.clone();
        let (of, sizes) = assign(model, rows.clone(), &field.latent);
        if sizes.is_empty() {
            return None;
        }
        let shares = sizes.iter().map(|&size| 1.0 / f64::from(size)).chain([0.0]).collect();
        let (design, weights) = (&model.design, common_means(model, rows.clone(), &of, &sizes));
        let mut slots = Vec::new();
        for row in rows.map(|i| design.row(i)) {
            for f in row.clone().filter(|&f| weights[f] != 0.0) {
                for e in row.clone() {
                    let [i, j] = [e, f].map(|entry| design.columns[entry] as usize);
                    slots.push(model.structure.symbolic.inverse_slot(i, j)? as u32);
                }
            }
        }
        Some(Self { arm, of, shares, weights, slots })
    }

    /// The correlation of each row's predictor with its group's factor.
    pub fn loadings(&self, solver: &Solver<'_>, covariance: &Covariance) -> Vec<f64> {
        let (model, values) = (solver.model(), solver.conditional.values());
        let Arm { rows, cells, .. } = &model.arms[self.arm];
        let (mut cross, mut variances) = (vec![0.0; rows.len()], vec![0.0; self.shares.len()]);
        let mut slots = self.slots.iter();
        for (i, (cross, &group)) in zip(rows.clone(), zip(&mut cross, &self.of)) {
            let (row, mut variance) = (model.design.row(i), 0.0);
            for f in row.clone().filter(|&f| self.weights[f] != 0.0) {
                for (e, &slot) in zip(row.clone(), &mut slots) {
                    let term = self.weights[f] * solver.inverse[slot as usize];
                    *cross += values[e] * term;
                    variance += self.weights[e] * term;
                }
            }
            variances[group as usize] = variance;
        }
        let factors = covariance.project(&model.design, &self.weights);
        for (j, sign) in covariance.signs.iter().enumerate() {
            let mut means = self.totals(&factors.col_as_slice(j)[rows.clone()]);
            zip(&mut means, &self.shares).for_each(|(mean, share)| *mean *= share);
            zip(&mut variances, &means)
                .for_each(|(variance, mean)| *variance += sign * mean * mean);
            let own = &covariance.projected.col_as_slice(j)[rows.clone()];
            for (cross, (own, &group)) in zip(&mut cross, zip(own, &self.of)) {
                *cross += sign * own * means[group as usize];
            }
        }
        for (cross, (own, &group)) in
            zip(&mut cross, zip(&covariance.cells[cells.clone()], &self.of))
        {
            let both = own * variances[group as usize];
            *cross = if both > 0.0 { (*cross / both.sqrt()).clamp(-1.0, 1.0) } else { 0.0 };
        }
        cross
    }

    /// The sum of the rows' values in each group.
    pub fn totals(&self, values: &[f64]) -> Vec<f64> {
        let mut totals = vec![0.0; self.shares.len()];
        zip(&self.of, values).for_each(|(&group, value)| totals[group as usize] += value);
        totals
    }

    /// `sum over i != j of values_i values_j` within each group, and zero for the idle one.
    pub fn pairs(&self, values: &[f64]) -> Vec<f64> {
        let mut pairs: Vec<f64> = self.totals(values).iter().map(|total| total * total).collect();
        zip(&self.of, values).for_each(|(&group, value)| pairs[group as usize] -= value * value);
        pairs[self.shares.len() - 1] = 0.0;
        pairs
    }
}

/// Each row's group, and the groups' sizes.
fn assign(model: &Model, rows: Range<usize>, latent: &Range<usize>) -> (Vec<u32>, Vec<u32>) {
    let design = &model.design;
    let first = |i: usize| {
        let mut read = design.row(i).filter(|&e| design.values[e] != 0.0);
        read.find_map(|e| {
            (design.columns[e] as usize).checked_sub(latent.start).filter(|&c| c < latent.len())
        })
    };
    let keys: Vec<Option<usize>> = rows.map(first).collect();
    let mut readers = vec![0; latent.len()];
    keys.iter().flatten().for_each(|&key| readers[key] += 1);
    let (mut places, mut sizes) = (vec![ALONE; latent.len()], Vec::new());
    for (place, &count) in zip(&mut places, &readers).filter(|(_, count)| **count > 1) {
        *place = sizes.len() as u32;
        sizes.push(count);
    }
    let group = |key: &Option<usize>| key.map_or(ALONE, |key| places[key]).min(sizes.len() as u32);
    (keys.iter().map(group).collect(), sizes)
}

/// For each entry of the design, the mean of its column over its row's group if every row of that
/// group reads it, and otherwise zero.
fn common_means(model: &Model, rows: Range<usize>, of: &[u32], sizes: &[u32]) -> Vec<f64> {
    let design = &model.design;
    let mut members: Vec<(u32, usize)> = zip(of.iter().copied(), rows).collect();
    members.retain(|&(group, _)| (group as usize) < sizes.len());
    members.sort_unstable();
    let (mut means, mut tally) = (vec![0.0; design.values.len()], vec![(0, 0.0); design.n]);
    for group in members.chunk_by(|a, b| a.0 == b.0) {
        let entries = || {
            group.iter().flat_map(|&(_, i)| design.row(i)).map(|e| (e, design.columns[e] as usize))
        };
        entries().for_each(|(e, c)| tally[c] = (tally[c].0 + 1, tally[c].1 + design.values[e]));
        for (e, c) in entries().filter(|&(_, c)| tally[c].0 == group.len()) {
            means[e] = tally[c].1 / group.len() as f64;
        }
        entries().for_each(|(_, c)| tally[c] = (0, 0.0));
    }
    means
}
