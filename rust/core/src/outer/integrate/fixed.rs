//! Nested Laplace on a grid that the caller chooses.

use super::cells::{Grid, check_solves};
use crate::dense::{difference, dot, reach};
use crate::diagnostics::{Reason, Score};
use crate::error::require;
use crate::inner::laplace::Space;
use crate::inner::laplace::Target;
use crate::inner::laplace::{Expansion, SecondOrder};
use crate::model::Model;
use crate::outer::check::bias::Bias;
use crate::outer::check::pareto_k;
use crate::outer::fit::{Fit, Known, Method};
use crate::posterior::{Cloud, Own};
use crate::{Control, Monitor, Result};

/// The most cells that a grid may have.
pub const MAX_CELLS: usize = 1_000_000;
/// The most cells over which the latent vector is mixed; a larger grid is thinned to this.
const MAX_NODES: usize = 1000;
/// How far an even grid reaches from the start on a side that has no wall.
const REACH: f64 = 2.0;

/// `points` even values between an axis's walls.
pub(crate) fn nodes(axis: &crate::model::Axis, points: usize) -> Vec<f64> {
    let lower = if axis.lower.is_finite() { axis.lower } else { axis.init - REACH };
    let upper = if axis.upper.is_finite() { axis.upper } else { axis.init + REACH };
    let share = |k: usize| if points == 1 { 0.5 } else { k as f64 / (points - 1) as f64 };
    (0..points).map(|k| (lower + share(k) * (upper - lower)).min(upper)).collect()
}

/// `points` even values per axis between its walls, the first axis varying fastest.
///
/// # Errors
///
/// If that is more than [`MAX_CELLS`] cells.
pub fn even_grid(model: &Model, points: usize) -> Result<Vec<Vec<f64>>> {
    let count = (points as f64).powi(model.dim() as i32);
    require!(points > 0, "a grid needs at least one point per axis");
    require!(
        count <= MAX_CELLS as f64,
        "a grid of {points} points on {} axes has {count:.0} cells, and the limit is {MAX_CELLS}; the adaptive grid has no such limit",
        model.dim()
    );
    let nodes: Vec<_> = model.axes().iter().map(|axis| nodes(axis, points)).collect();
    let cell = |k: usize| {
        nodes.iter().zip(0..).map(|(nodes, j)| nodes[k / points.pow(j) % points]).collect()
    };
    Ok((0..count as usize).map(cell).collect())
}

/// Integrates over the given cells, which count as equal in volume.
///
/// # Errors
///
/// If no cell is feasible, a solve that matters fails, a callback fails, or the monitor is cancelled.
pub fn on_grid(
    model: &Model,
    cells: Vec<Vec<f64>>,
    control: &Control,
    monitor: &Monitor,
) -> Result<Fit> {
    require!(
        (1..=MAX_CELLS).contains(&cells.len()),
        "a grid has {} cells, and must have 1 to {MAX_CELLS}",
        cells.len()
    );
    for theta in &cells {
        model.check(theta)?;
        require!(
            theta.iter().all(|t| t.is_finite()),
            "the grid holds a cell that is not finite, {}",
            model.describe(theta)
        );
    }
    let mut target = Target::new(model, control, monitor)?;
    target.space = Space::identity(model.dim());
    let middle = Cloud::even(cells.clone()).mean();
    let distance = |k: &usize| reach(&difference(&cells[*k], &middle));
    let nearest = (0..cells.len()).min_by(|a, b| distance(a).total_cmp(&distance(b))).unwrap_or(0);
    let floor = anchor_at(&mut target, &cells[nearest])? - 50.0;

    // A small grid keeps every cell's moments, which saves calling the blocks a second time.
    let own = Own::new(model)?;
    let plans = (cells.len() <= 200 && cells.len() * model.len() < 2_000_000).then(|| own.plans());
    let solved = target.map(cells.len(), 3.0, |k, solver| {
        let outcome = target.solve(solver, &cells[k])?;
        if outcome.value().is_none_or(|value| value < floor) {
            return Ok((outcome, SecondOrder::default(), None));
        }
        let expansion = Expansion::new(solver)?;
        let second = if model.is_quadratic() {
            SecondOrder::default()
        } else {
            expansion.second_order(solver)
        };
        Ok((
            outcome,
            second,
            plans.as_ref().map(|plans| plans.moments(solver, &expansion, &[], control.correct)),
        ))
    })?;
    let log_weights = |extra: &dyn Fn(&SecondOrder) -> f64| -> Vec<f64> {
        solved
            .iter()
            .map(|(outcome, second, _)| {
                outcome.value().map_or(f64::NEG_INFINITY, |value| value + extra(second))
            })
            .collect()
    };
    let outcomes: Vec<_> = solved.iter().map(|cell| cell.0).collect();
    check_solves(&target, &cells, &outcomes)?;
    let cloud = |extra: &dyn Fn(&SecondOrder) -> f64| {
        Cloud::from_log_weights(cells.clone(), &log_weights(extra))
    };
    let plain = cloud(&|_| 0.0);
    let best = (0..cells.len())
        .max_by(|&a, &b| plain.weights[a].total_cmp(&plain.weights[b]))
        .unwrap_or(0);

    // A cell too light to be expanded takes the term of the best cell.
    let centre = solved[best].1;
    let term = |own: &SecondOrder| {
        centre.value + if own.size > 0.0 { own.change_from(centre) } else { 0.0 }
    };
    let corrected = control.correct && centre.converges();
    let (grid, total) = Grid::new(
        &target,
        cells.clone(),
        outcomes,
        &log_weights(&|s| if corrected { term(s) } else { 0.0 }),
    )?;
    let (mean, covariance) = (plain.mean(), plain.covariance());
    let varying: Vec<usize> =
        (0..model.dim()).filter(|&j| cells.iter().any(|theta| theta[j] != cells[0][j])).collect();
    let shift = |other: Cloud| {
        let moved = difference(&other.mean(), &mean);
        reach(
            &varying
                .iter()
                .map(|&j| moved[j] / covariance[(j, j)].sqrt().max(1e-300))
                .collect::<Vec<_>>(),
        )
    };
    let rest =
        |second: &SecondOrder| if second.size > 0.0 { second.rest(centre, corrected) } else { 0.0 };
    let bias = Bias::from_series(shift(cloud(&rest)), centre.size, corrected);

    anchor_at(&mut target, &cells[best])?;
    let outer = match pareto_k::declined(&target) {
        Some(reason) => Score::Declined(reason),
        None if varying.is_empty() && cells.len() > 1 => Score::Declined(Reason::NoVaryingAxis),
        None if cells.len() < varying.len().max(1) + 2 => Score::Declined(Reason::GridTooSmall),
        None if dot(&plain.weights, &plain.weights) > 1.0 - 1e-6 => {
            Score::Declined(Reason::DegenerateProposal)
        }
        None => pareto_k::score(
            &target,
            &plain.map(|theta| varying.iter().map(|&j| theta[j]).collect()),
            None,
            |part| {
                let mut theta = cells[0].clone();
                varying.iter().zip(part).for_each(|(&j, value)| theta[j] = *value);
                theta
            },
        )?,
    };

    let theta = Cloud::new(cells.clone(), grid.weights.clone());
    let weighty: Vec<usize> = (0..cells.len()).filter(|&k| grid.weights[k] > 1e-13).collect();
    let nodes = Cloud::new(
        weighty.iter().map(|&k| cells[k].clone()).collect(),
        weighty.iter().map(|&k| grid.weights[k]).collect(),
    );
    let moments = weighty.iter().map(|&k| solved[k].2.clone()).collect();
    let nodes =
        nodes.thinned(MAX_NODES.min(200_000_000 / (model.len() + 1)).max(200.min(cells.len())));
    let log_evidence = total + varying.iter().map(|&j| spacing(&cells, j).ln()).sum::<f64>();
    Ok(Fit {
        log_evidence,
        method: Method::Fixed,
        grid,
        outer,
        bias: Some(bias),
        ..Fit::new(&target, theta, nodes, Known { moments, ..Known::default() })?
    })
}

/// Moves the anchor to `theta` if the solve there converges, and returns its log marginal.
fn anchor_at(target: &mut Target<'_>, theta: &[f64]) -> Result<f64> {
    let solved = target.alone(|solver| {
        let value = target.solve(solver, theta)?.value();
        Ok::<_, crate::Error>(value.map(|value| (value, solver.anchor(Vec::new(), None))))
    })?;
    let Some((value, anchor)) = solved else { return Ok(f64::NEG_INFINITY) };
    target.anchor = Some(anchor);
    Ok(value)
}

/// The even step between an axis's values, or NaN if the cells are not a full even grid along it.
fn spacing(cells: &[Vec<f64>], j: usize) -> f64 {
    let mut values: Vec<f64> = cells.iter().map(|theta| theta[j]).collect();
    values.sort_by(f64::total_cmp);
    let runs: Vec<&[f64]> = values.chunk_by(|a, b| a == b).collect();
    let step = (values[values.len() - 1] - values[0]) / (runs.len() - 1) as f64;
    let even = runs.windows(2).all(|pair| {
        pair[0].len() == pair[1].len() && ((pair[1][0] - pair[0][0]) / step - 1.0).abs() < 1e-6
    });
    if even { step } else { f64::NAN }
}
