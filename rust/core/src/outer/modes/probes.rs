//! A look from a mode along each wide axis, at mirror images and towards other modes, for further
//! modes and for a posterior that never falls off.

use super::climb::{Peak, improper};
use crate::Result;
use crate::dense::{axpy, difference, dot, product, reach};
use crate::inner::laplace::Target;
use crate::model::Axis;
use crate::outer::policy::modes::{ABYSS, NEGLIGIBLE, SAME_BASIN, WIDE};

const DISTANCES: [f64; 9] = [1.5, 3.0, 4.5, 6.0, 8.0, 11.0, 16.0, 32.0, 64.0];

/// Where two modes differ in several blocks, each with one of those blocks as the other has it.
pub(super) fn crossings(target: &Target<'_>, pair: [&Peak; 2], best: f64) -> Result<Vec<Vec<f64>>> {
    let gap = difference(&pair[0].u, &pair[1].u);
    let owned = target.model.fields.iter().map(|field| field.theta.clone());
    let apart: Vec<_> = owned.filter(|axes| reach(&gap[axes.clone()]) > SAME_BASIN).collect();
    let count = if apart.len() > 1 { 2 * apart.len() } else { 0 };
    let found = target.map(count, 3.0, |task, solver| {
        let (axes, mut u) = (apart[task / 2].clone(), pair[task % 2].u.clone());
        u[axes.clone()].copy_from_slice(&pair[1 - task % 2].u[axes]);
        solver.tol = solver.tol.max(1e-4);
        Ok((target.value(solver, &u)? > best - NEGLIGIBLE).then_some(u))
    })?;
    Ok(found.into_iter().flatten().collect())
}

/// The mode's images under changes of sign, where a valley parts them from it. A shared field and
/// its scales can change sign together, and so can many a correlation or loading.
pub(super) fn mirror(target: &Target<'_>, peak: &Peak, best: f64) -> Result<Vec<Vec<f64>>> {
    let (model, theta) = (target.model, target.space.theta(&peak.u));
    let (scales, cheap) = (model.scale_axes(), target.affordable(2e6, 0, 1) == 1);
    // An axis that starts far from zero may mean nothing on the other side.
    let signed = |j: &usize| scales.contains(j) || (cheap && model.axes()[*j].init.abs() < 0.5);
    let mut flips: Vec<_> = (0..theta.len()).filter(signed).map(|j| j..j + 1).collect();
    flips.extend((scales.len() > 1).then_some(scales));
    let found = target.map(flips.len(), 3.0, |task, solver| {
        solver.tol = solver.tol.max(1e-4);
        let [image, between] = [-1.0, 0.0].map(|factor| {
            let mut moved = theta.clone();
            moved[flips[task].clone()].iter_mut().for_each(|theta| *theta *= factor);
            model.contains(&moved).then(|| target.space.free(&moved, 0.02))
        });
        let Some((image, between)) = image.zip(between) else { return Ok(None) };
        let value = target.value(solver, &image)?;
        Ok((value > best - ABYSS && target.value(solver, &between)? < value).then_some(image))
    })?;
    Ok(found.into_iter().flatten().collect())
}

/// Points around a mode from which the density rises towards another.
pub(super) fn probe(target: &Target<'_>, peak: &Peak, best: f64) -> Result<Vec<Vec<f64>>> {
    let d = target.dim();
    let unit = |j: usize| (0..d).map(|k| f64::from(j == k)).collect();
    let mut directions: Vec<Vec<f64>> = (0..d).filter(|&j| peak.sd(j) > WIDE).map(unit).collect();
    if directions.len() > 1 {
        // Two axes can be improper together: a power iteration finds the flattest direction.
        let mut ridge: Vec<f64> = (0..d).map(|j| 1.0 / (1.5 + j as f64)).collect();
        for _ in 0..20 {
            ridge = product(peak.covariance.as_ref(), &ridge);
            let longest = reach(&ridge);
            ridge.iter_mut().for_each(|r| *r /= longest);
        }
        if dot(&ridge, &ridge) > 1.1 {
            directions.push(ridge);
        }
    }
    let found = target.map(2 * directions.len(), 10.0, |task, solver| {
        let (direction, sign) = (&directions[task / 2], if task % 2 == 0 { -1.0 } else { 1.0 });
        solver.tol = solver.tol.max(1e-4);
        let wall = |(axis, step): (&Axis, &f64)| {
            step.abs() > 0.3 && if step * sign > 0.0 { axis.upper } else { axis.lower }.is_finite()
        };
        let open = !target.model.axes().iter().zip(direction).any(wall);
        let (mut last, mut flat, mut rise) = (peak.value, false, None);
        for distance in DISTANCES {
            let mut u = peak.u.clone();
            axpy(sign * distance, direction, &mut u);
            let value = target.value(solver, &u)?;
            if !value.is_finite() {
                flat &= distance > 11.0;
                break;
            }
            flat = open
                && (value - last).abs() < 1e-7 + 1e-11 * value.abs()
                && value > best - NEGLIGIBLE;
            if value > last + 1e-3 {
                rise = Some(u);
            } else if (rise.is_some() && value < last - 1e-3) || value < best - ABYSS {
                break;
            }
            last = value;
        }
        if flat { Err(improper(target, direction, sign)) } else { Ok(rise) }
    })?;
    Ok(found.into_iter().flatten().collect())
}
