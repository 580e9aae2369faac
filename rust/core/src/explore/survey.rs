//! A look far along each wide axis, for further modes and for a posterior that never falls off.

use super::mode::{Peak, Stop, ascend, improper, visit};
use super::whitening::Whitening;
use crate::Result;
use crate::dense::{axpy, dot, product, reach};
use crate::laplace::Target;
use crate::model::Axis;

/// An axis with a smaller sd than this has fallen too far by the first probe to rise again.
const WIDE: f64 = 0.2;
const DISTANCES: [f64; 9] = [1.5, 3.0, 4.5, 6.0, 8.0, 11.0, 16.0, 32.0, 64.0];
/// A valley deeper than this ends a probe.
const ABYSS: f64 = 30.0;
/// A mode or a plateau this far below the best has no mass that matters.
const NEGLIGIBLE: f64 = 12.0;
const MAX_MODES: usize = 8;

/// The modes that hold mass, the heaviest first. The anchor ends at that one.
pub(crate) fn modes(target: &mut Target<'_>, stop: Stop) -> Result<Vec<Peak>> {
    let mut peaks: Vec<Peak> = Vec::new();
    let (mut starts, mut climbs) = (vec![target.start()], 0);
    while let Some(start) = starts.pop().filter(|_| climbs < MAX_MODES) {
        climbs += 1;
        let Some(peak) = ascend(target, &start, stop)? else { continue };
        let distance = |known: &Peak| reach(&Whitening::around(known).inward(&peak.u));
        let new = peaks.iter().all(|known| distance(known) > 1.0);
        let best = peaks.iter().map(|known| known.value).fold(peak.value, f64::max);
        if new && peak.value >= best - ABYSS {
            starts.extend(probe(target, &peak, best)?);
            peaks.push(peak);
        }
    }
    let mass = |peak: &Peak| peak.value + Whitening::around(peak).log_det;
    peaks.sort_by(|a, b| mass(b).total_cmp(&mass(a)));
    let heaviest = mass(&peaks[0]);
    peaks.retain(|peak| mass(peak) > heaviest - NEGLIGIBLE);
    if climbs > 1 {
        visit(target, &peaks[0].u, |_| true)?;
    }
    Ok(peaks)
}

/// Points around a mode from which the density rises towards another.
fn probe(target: &Target<'_>, peak: &Peak, best: f64) -> Result<Vec<Vec<f64>>> {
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
