//! Starts at the rough and the smooth end of the fields.
//!
//! A curve can follow a fast signal or leave it to the noise. Each is a mode, and the valley
//! between them can be hundreds deep, so no look around one finds the other.
//!
//! Blocks do not say which of their axes is an sd. A field's *roughness* is the mean log sd of an
//! effect given all the others, `-mean(log Q_ii) / 2`, and its ends lie along the gradient of that.
//! Far along it, the log-likelihood falls by the field's degrees of freedom for each unit.

use super::climb::Peak;
use super::search::Start;
use crate::Result;
use crate::dense::{axpy, dot, reach};
use crate::inner::laplace::Target;
use crate::model::Field;
use crate::outer::policy::modes::{
    FIELD_SIZE, FULL_SHARE, MAX_SCAN_STEPS, ROUGH_SHARE, SATURATED, SCAN_STEP, SMOOTH_START_COST,
    WIDE,
};

/// The step by which a roughness or a prior is differenced.
const STEP: f64 = 0.05;

/// The starts that could lead to a mode other than `peak`, where the anchor is.
pub(super) fn starts(target: &Target<'_>, peak: &Peak) -> Result<Vec<Start>> {
    let is_field =
        |field: &&Field| !field.theta.is_empty() && longest_linked_run(field) >= FIELD_SIZE;
    let fields: Vec<&Field> = target.model.fields.iter().filter(is_field).collect();
    Ok([smooth_end(target, peak, &fields)?, rough_end(target, peak, &fields)?]
        .into_iter()
        .flatten()
        .collect())
}

/// The size of the largest diagonal block of `Q`.
fn longest_linked_run(field: &Field) -> usize {
    let (mut first, mut last, mut longest) = (0, 0, 0);
    for (i, j) in field.block.pattern().entries() {
        first = if j > last { j } else { first };
        last = last.max(i).max(j);
        longest = longest.max(last + 1 - first);
    }
    longest
}

fn roughness(target: &Target<'_>, field: &Field, u: &[f64]) -> Result<f64> {
    let (pattern, theta) = (field.block.pattern(), target.space.theta(u));
    let own = &theta[field.theta.clone()];
    if !field.block.log_prior(own)?.is_finite() {
        return Ok(f64::NAN);
    }
    let mut q = vec![0.0; pattern.nnz()];
    field.block.precision(own, &mut q)?;
    let diagonal = pattern.entries().zip(q).filter(|((i, j), q)| i == j && *q != 0.0);
    Ok(-0.5 * diagonal.map(|(_, q)| q.ln()).sum::<f64>() / pattern.n() as f64)
}

/// The way in which a field gets rougher.
struct Rougher {
    /// A step in `u` that adds a unit of roughness, unless an axis would then move by more than one.
    direction: Vec<f64>,
    /// What the log-likelihood loses by that step once the field has spent every degree of freedom.
    capacity: f64,
}

impl Rougher {
    /// `None` if no axis changes the roughness.
    fn at(target: &Target<'_>, field: &Field, u: &[f64]) -> Result<Option<Self>> {
        let (here, mut slope) = (roughness(target, field, u)?, vec![0.0; u.len()]);
        for j in field.theta.clone() {
            let mut beside = u.to_vec();
            beside[j] += STEP;
            slope[j] = (roughness(target, field, &beside)? - here) / STEP;
        }
        let scale = dot(&slope, &slope).max(reach(&slope));
        let direction: Vec<f64> = slope.iter().map(|slope| slope / scale).collect();
        let capacity = dot(&direction, &slope) * field.latent.len() as f64;
        Ok((capacity.is_finite() && scale > STEP).then_some(Self { direction, capacity }))
    }

    /// The fall of the log-likelihood along the direction, at a point with this posterior gradient.
    fn spent(&self, target: &Target<'_>, u: &[f64], slope: &[f64]) -> Result<f64> {
        let log_prior = |step: f64| -> Result<f64> {
            let mut u = u.to_vec();
            axpy(step, &self.direction, &mut u);
            Ok(target.model.log_prior(&target.space.theta(&u))? + target.space.log_jacobian(&u))
        };
        Ok((log_prior(STEP)? - log_prior(-STEP)?) / (2.0 * STEP) - dot(slope, &self.direction))
    }
}

/// A start that holds the axes in which `u` differs from the mode.
fn holding(peak: &Peak, u: Vec<f64>) -> Option<Start> {
    let held: Vec<usize> = (0..u.len()).filter(|&j| u[j] != peak.u[j]).collect();
    (!held.is_empty()).then_some(Start { u, x: None, held, remote: true })
}

/// Makes the fields rougher, all at once, each until it can follow any signal. One that is there
/// after a single step goes back to the mode.
fn rough_end(target: &Target<'_>, peak: &Peak, fields: &[&Field]) -> Result<Option<Start>> {
    let mut u = peak.u.clone();
    let mut moving: Vec<(&Field, [f64; 2])> =
        fields.iter().map(|field| (*field, [0.0; 2])).collect();
    for step in 0..MAX_SCAN_STEPS {
        let (mut next, mut ways) = (u.clone(), Vec::new());
        for (field, before) in moving.drain(..) {
            if let Some(way) = Rougher::at(target, field, &u)? {
                axpy(SCAN_STEP, &way.direction, &mut next);
                ways.push((field, before, way));
            }
        }
        if ways.is_empty() {
            break;
        }
        let Some(slope) = slope_at(target, &next)? else { break };
        u = next;
        for (field, before, way) in ways {
            let spent = way.spent(target, &u, &slope)?;
            // One level step may only straddle the crest before a fast signal, so it takes two.
            let saturated =
                spent > 1.0 && before.iter().all(|b| (spent - b).abs() < SATURATED * spent);
            // Where the prior alone falls faster than this, no gain in fit can pay for it.
            let forbidden = -dot(&slope, &way.direction) - spent > way.capacity;
            if step == 0 && spent > FULL_SHARE * way.capacity {
                u[field.theta.clone()].copy_from_slice(&peak.u[field.theta.clone()]);
            } else if spent < ROUGH_SHARE * way.capacity && !saturated && !forbidden {
                moving.push((field, [spent, before[0]]));
            }
        }
    }
    Ok(holding(peak, u))
}

/// The gradient at `u`, if the model can be solved that far out.
fn slope_at(target: &Target<'_>, u: &[f64]) -> Result<Option<Vec<f64>>> {
    let found = target.alone(|solver| {
        solver.tol = solver.tol.max(1e-3);
        let solved = target.value(solver, u)?.is_finite();
        solved.then(|| Ok(target.gradient(solver, u)?.slope)).transpose()
    });
    if matches!(found, Err(crate::Error::Fit(_))) { Ok(None) } else { found }
}

/// Makes smoother the fields that the data hold firmly, unless the first climb came from that side.
fn smooth_end(target: &Target<'_>, peak: &Peak, fields: &[&Field]) -> Result<Option<Start>> {
    if target.affordable(SMOOTH_START_COST, 0, 1) == 0 {
        return Ok(None);
    }
    let mut u = peak.u.clone();
    for field in fields.iter().filter(|field| field.theta.clone().any(|j| peak.sd(j) < 2.0 * WIDE))
    {
        let rise = roughness(target, field, &peak.u)? - roughness(target, field, &target.start())?;
        if rise < SCAN_STEP
            && let Some(way) = Rougher::at(target, field, &peak.u)?
        {
            axpy(-2.0 * SCAN_STEP, &way.direction, &mut u);
        }
    }
    Ok(holding(peak, u))
}
