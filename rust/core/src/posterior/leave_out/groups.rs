//! Leaving out a group of units at a time.
//!
//! `p(y_group | rest)` is the Gaussian's mean of the group's ratios, over the mass of its cavity. That
//! mean is a product over the clusters within the group.

use super::super::factorised::{Batch, Cluster, Quadrature, main_axes, outside_shift};
use super::super::linear::{Covariances, Function};
use super::super::sites::{Sites, columns_of, rows_of};
use super::Partition;
use super::cavity::Cavity;
use super::node::Node;
use super::units::clusters;
use crate::Result;
use crate::special::log_sum_exp;

/// A group that spans up to this many directions is always scored.
const LOW_RANK: usize = 64;
/// A larger one is scored if that takes less than this many solves, since a refit takes more.
const WORTH: f64 = 8.0;
/// The time in nanoseconds to find one entry of the selected inverse.
const LOOKUP: f64 = 25.0;

/// The fewer of the group's predictors and the coordinates that they read, if those are affordable.
fn spanning_functions(sites: &Sites<'_>, units: &[usize], rows: &[usize]) -> Option<Vec<Function>> {
    let (local, model) = (sites.local, sites.local.model);
    let mut columns: Vec<usize> =
        units.iter().flat_map(|&unit| columns_of(model, unit)).map(|&c| c as usize).collect();
    let entries = columns.len() as f64;
    columns.sort_unstable();
    columns.dedup();
    columns.extend(model.design.n..model.len());
    let rank = columns.len().min(rows.len());
    let time = rank as f64 * (LOOKUP * entries + (rank * rows.len()) as f64);
    if rank > LOW_RANK && time > WORTH * model.cost().arithmetic() {
        return None;
    }
    Some(if rows.len() < columns.len() {
        rows.iter().map(|&row| Function::predictor(local, row)).collect()
    } else {
        columns.into_iter().map(|column| Function::coordinate(local, column)).collect()
    })
}

/// A group's units, cluster by cluster. Those that are alone in theirs form one more.
fn by_cluster(units: &[usize], labels: &[usize]) -> Vec<Vec<usize>> {
    let (mut sorted, mut found) = (units.to_vec(), vec![Vec::new()]);
    sorted.sort_by_key(|&unit| labels[unit]);
    for run in sorted.chunk_by(|&a, &b| labels[a] == labels[b]) {
        match run {
            [unit] => found[0].push(*unit),
            _ => found.push(run.to_vec()),
        }
    }
    found.retain(|members| !members.is_empty());
    found
}

/// Scores every group that is not too large.
pub(super) fn score(sites: &Sites<'_>, groups: &Partition, node: &mut Node) -> Result<()> {
    let (model, mut covariances) = (sites.local.model, Covariances::new(sites.local));
    let mut log_ratios = vec![0.0; node.terms.len()];
    let mut quadrature = Quadrature::new(sites, None, false, |batch: &Batch| {
        for (&group, totals) in batch.labels.iter().zip(batch.totals.chunks(batch.rule.len())) {
            let terms = totals.iter().zip(&batch.rule.weights).map(|(total, w)| total + w.ln());
            log_ratios[group] += log_sum_exp(&terms.collect::<Vec<_>>());
        }
    });
    let (clusters, mut cavity) =
        ((!model.is_quadratic()).then(|| clusters(sites)), Cavity::default());
    for (label, units) in groups.iter().enumerate().filter(|(_, units)| !units.is_empty()) {
        sites.local.check()?;
        let members = clusters.as_ref().map(|clusters| by_cluster(units, &clusters.labels));
        let units = &members.as_ref().map_or_else(|| units.to_vec(), |members| members.concat());
        let rows = rows_of(model, units);
        let Some(functions) = spanning_functions(sites, units, &rows) else { continue };
        let loadings = covariances.loadings(&rows, &functions);
        let (offset, columns) = (&outside_shift(sites, &rows, &loadings), &loadings.concat());
        let height: f64 = units.iter().map(|&unit| sites.height[unit]).sum();
        cavity.divide(sites, units, (offset, columns), -1.0);
        node.terms[label].fitted = height + cavity.log_mass;
        cavity.divide(sites, units, (offset, columns), 1.0);
        node.terms[label].density = height - cavity.log_mass;
        node.record(sites, label, units, &mut cavity);
        let mut end = 0;
        for units in members.iter().flatten() {
            let own = end..end + rows_of(model, units).len();
            let columns: Vec<_> =
                loadings.iter().map(|column| column[own.clone()].to_vec()).collect();
            let (axes, offset) = (&main_axes(sites, units, &columns), &offset[own.clone()]);
            quadrature.push(&Cluster { label, units, weights: &[], axes, offset })?;
            end = own.end;
        }
    }
    quadrature.close()?;
    for (term, log_ratio) in node.terms.iter_mut().zip(log_ratios) {
        term.density += log_ratio;
        term.fitted += log_ratio;
    }
    Ok(())
}
