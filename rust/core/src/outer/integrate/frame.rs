//! The shape of the posterior around one mode, from walks along its whitened axes.
//!
//! The second-order correction needs a selected inversion, and it is smooth in `theta`. Where the
//! posterior is narrow or the correction slight, it is computed on these walks alone, and the sum
//! of its curves along the axes carries it elsewhere.

use super::profile::Profile;
use crate::curve::Curve;
use crate::dense::{difference, reach};
use crate::inner::laplace::Target;
use crate::inner::laplace::{Expansion, Outcome, SecondOrder, Solver};
use crate::outer::modes::climb::{improper, visit};
use crate::outer::policy::modes::FAR;
use crate::outer::whitening::Whitening;
use crate::{Error, Result};

/// A walk's first step, in sds.
const STRIDE: f64 = 1.4;
/// A walk ends once the log density has fallen by this much.
const DEPTH: f64 = 8.0;
/// The distance in `u` over which a parabola carries the correction.
const SMOOTH: f64 = 0.3;
/// A correction that changes by less than this over the walks cannot be far from their sum.
const SLIGHT: f64 = 0.3;
/// The distance in `u` over which a measured error keeps its slope.
const TILT_REACH: f64 = 1.0;

/// A point of a walk. Values are relative to the centre's.
#[derive(Clone, Copy)]
struct Stop {
    z: f64,
    plain: f64,
    second: Option<SecondOrder>,
}

#[derive(Clone)]
pub(crate) struct Frame {
    pub whitening: Whitening,
    /// The plain log density at the centre.
    pub value: f64,
    /// The second-order term at the centre.
    pub second: SecondOrder,
    /// Whether that term is applied.
    pub corrected: bool,
    /// Whether it is computed at every point, because its curves would not carry it well enough.
    pub pointwise: bool,
    /// The slope of that term along each axis, which is the shift in sds that it causes.
    pub shift: Vec<f64>,
    /// The shift in sds that the rest of the series might cause.
    pub doubt: f64,
    /// A further linear term in `u`, and the point at which it is zero.
    tilt: (Vec<f64>, Vec<f64>),
    corrections: Vec<Curve>,
    /// The corrected density along each axis.
    pub profiles: Vec<Profile>,
}

impl Frame {
    /// Walks from a mode. If the corrections move the mode far, the frame follows it, and so does
    /// the anchor. `tilt` is a gradient in `u` to add to the log density.
    pub fn new(target: &mut Target<'_>, whitening: Whitening, tilt: Vec<f64>) -> Result<Self> {
        let d = target.dim();
        let mut frame = Self {
            value: 0.0,
            second: SecondOrder::default(),
            corrected: false,
            pointwise: false,
            shift: Vec::new(),
            doubt: 0.0,
            tilt: (tilt, whitening.centre.clone()),
            corrections: Vec::new(),
            profiles: Vec::new(),
            whitening,
        };
        let mut first = Vec::new();
        for round in 0..4 {
            (frame.value, frame.second) = target.alone(|solver| {
                let centre = &frame.whitening.centre;
                let value = solver.require(&target.space.theta(centre), target.anchor.as_ref())?;
                Ok::<_, Error>((value + target.space.log_jacobian(centre), second_order(solver)?))
            })?;
            frame.corrected = target.control.correct && frame.second.converges();
            first = target.map(2 * d, 3.0, |task, solver| {
                frame.step(target, solver, task, 0.0, STRIDE, 0.0, true)
            })?;
            frame.learn(
                &first.iter().map(|stop| stop.iter().copied().collect()).collect::<Vec<_>>(),
            );
            let slopes = |part: &dyn Fn(usize, &Stop) -> f64| -> Vec<f64> {
                let ends = |j: usize, side: usize| {
                    first[2 * j + side].as_ref().map_or((0.0, 0.0), |stop| (stop.z, part(j, stop)))
                };
                (0..d)
                    .map(|j| {
                        (ends(j, 1).1 - ends(j, 0).1) / (ends(j, 1).0 - ends(j, 0).0).max(1e-9)
                    })
                    .collect()
            };
            let pull = slopes(&|j, stop| stop.plain + frame.along(j, stop.z));
            frame.shift =
                slopes(&|_, stop| stop.second.map_or(0.0, |s| s.value - frame.second.value));

            let moved = frame.whitening.outward(&pull);
            let near = reach(&difference(&moved, &frame.whitening.centre)) < 1.0
                && reach(&frame.whitening.sds()) < SMOOTH;
            if round == 3 || reach(&pull) < 1.0 || !near {
                break;
            }
            let bends = target.anchor.as_mut().map(|anchor| std::mem::take(&mut anchor.bends));
            let arrived = visit(target, &moved, |_| true)?.1.is_some();
            target.anchor.iter_mut().zip(bends).for_each(|(anchor, bends)| anchor.bends = bends);
            if !arrived {
                break;
            }
            frame.whitening.centre = moved;
        }
        let walks =
            target.map(2 * d, 5.0, |task, solver| frame.walk(target, solver, task, first[task]))?;
        frame.learn(&walks);
        let wide = reach(&frame.whitening.sds()) > 0.5 * SMOOTH;
        let mut terms = walks.iter().flatten().filter_map(|stop| stop.second);
        frame.pointwise =
            frame.corrected && wide && terms.any(|s| (s.gross - frame.second.gross).abs() > SLIGHT);
        for (j, sides) in walks.chunks(2).enumerate() {
            let knots =
                sides.iter().flatten().map(|stop| (stop.z, stop.plain + frame.along(j, stop.z)));
            let profile = Profile::new(Curve::new(knots.chain([(0.0, 0.0)]).collect()));
            let rest = sides.iter().flatten().filter_map(|stop| {
                Some((stop.z, stop.second?.rest(frame.second, frame.corrected)))
            });
            frame.doubt = frame
                .doubt
                .max(profile.sensitivity(&Curve::new(rest.chain([(0.0, 0.0)]).collect())));
            frame.profiles.push(profile);
        }
        Ok(frame)
    }

    /// Fits the correction's curves to the walks.
    fn learn(&mut self, walks: &[Vec<Stop>]) {
        let curve = |sides: &[Vec<Stop>]| {
            let mut knots = vec![(0.0, 0.0)];
            for side in sides.iter().filter(|_| self.corrected) {
                knots.extend(
                    side.iter()
                        .filter_map(|stop| Some((stop.z, stop.second?.change_from(self.second)))),
                );
            }
            Curve::new(knots)
        };
        self.corrections = walks.chunks(2).map(curve).collect();
    }

    /// A stop up to `stride` beyond `from`, nearer if the density there is far below `floor`.
    #[allow(clippy::too_many_arguments)]
    fn step(
        &self,
        target: &Target<'_>,
        solver: &mut Solver<'_>,
        task: usize,
        from: f64,
        mut stride: f64,
        floor: f64,
        expand: bool,
    ) -> Result<Option<Stop>> {
        let (j, sign) = (task / 2, if task.is_multiple_of(2) { -1.0 } else { 1.0 });
        solver.tol = solver.tol.max(1e-4);
        for attempt in 0..10 {
            let z = from + sign * stride;
            let plain = target.value(solver, &self.whitening.along(j, z))? - self.value;
            let fall = floor - plain;
            if fall < 12.0 + 4.0 * reach(&self.shift) || (attempt == 9 && plain.is_finite()) {
                return Ok(Some(Stop {
                    z,
                    plain,
                    second: expand.then(|| second_order(solver)).transpose()?,
                }));
            }
            stride *= if fall.is_finite() { (4.0 / fall).sqrt().clamp(0.1, 0.6) } else { 0.3 };
        }
        Ok(None)
    }

    /// Goes on from the first stop until the density has fallen off.
    fn walk(
        &self,
        target: &Target<'_>,
        solver: &mut Solver<'_>,
        task: usize,
        first: Option<Stop>,
    ) -> Result<Vec<Stop>> {
        let (j, Some(mut here)) = (task / 2, first) else { return Ok(Vec::new()) };
        let direction = self.whitening.root.col_as_slice(j);
        let (mut stops, mut behind, mut expanded) = (vec![here], (0.0, 0.0_f64), here.z);
        let mut top = 0.0_f64;
        loop {
            let total = here.plain + self.along(j, here.z);
            top = top.max(total);
            let (depth, stride) = (top - total, (here.z - behind.0).abs());
            if depth > DEPTH {
                return Ok(stops);
            }
            if stride < 3e-3 * here.z.abs() {
                return self.check_cliff(target, j, here.z, depth).map(|()| stops);
            }
            if stops.len() > 40 {
                return if stride > 10.0 {
                    Err(improper(target, direction, here.z))
                } else {
                    Ok(stops)
                };
            }
            // Aim at even steps of the signed root of the fall, which are even steps of a Gaussian.
            let root = (2.0 * depth).sqrt();
            let stride = stride * (STRIDE / (root - behind.1).max(1e-9)).clamp(0.5, 2.0);
            let expand = !target.model.is_quadratic()
                && ((here.z - expanded).abs() + stride) * reach(direction) > SMOOTH;
            let Some(next) = self.step(target, solver, task, here.z, stride, here.plain, expand)?
            else {
                return self.check_cliff(target, j, here.z, depth).map(|()| stops);
            };
            expanded = if expand { next.z } else { expanded };
            (behind, here) = ((here.z, root), next);
            stops.push(next);
        }
    }

    /// Fails if a walk ended far out, with mass to spare, where the arithmetic and not the prior did.
    fn check_cliff(&self, target: &Target<'_>, j: usize, z: f64, depth: f64) -> Result<()> {
        let [last, beyond] = [z, 1.1 * z].map(|z| target.space.theta(&self.whitening.along(j, z)));
        let far = reach(&difference(&last, &target.space.theta(&self.whitening.centre))) > FAR;
        if far
            && depth < 0.5 * DEPTH
            && target.model.contains(&beyond)
            && target.model.log_prior(&beyond)?.is_finite()
        {
            return Err(Error::Fit(format!(
                "the model overflows beyond {}, where the posterior still has mass; give that axis a narrower prior or bounds",
                target.model.describe(&last)
            )));
        }
        Ok(())
    }

    /// The change in the correction and the tilt from the centre along one axis.
    fn along(&self, j: usize, z: f64) -> f64 {
        self.corrections[j].at(z) + self.tilt_at(&self.whitening.along(j, z))
            - self.tilt_at(&self.whitening.centre)
    }

    /// What is added to the plain log density at `u`, where the solver has just converged.
    pub fn correction_at(&self, solver: &mut Solver<'_>, u: &[f64]) -> Result<f64> {
        if !self.pointwise {
            return Ok(self.correction(u));
        }
        Ok(self.level(u) + second_order(solver)?.change_from(self.second))
    }

    /// The correction at the centre, and the tilt.
    pub fn level(&self, u: &[f64]) -> f64 {
        self.tilt_at(u) + if self.corrected { self.second.value } else { 0.0 }
    }

    /// The tilt levels off far from where it was measured, so it cannot make a tail improper.
    fn tilt_at(&self, u: &[f64]) -> f64 {
        let steps = u
            .iter()
            .zip(&self.tilt.1)
            .map(|(u, origin)| (u - origin).clamp(-TILT_REACH, TILT_REACH));
        self.tilt.0.iter().zip(steps).map(|(slope, step)| slope * step).sum()
    }

    /// What is added to the plain log density at `u`, from the curves along the axes and no solve.
    pub fn correction(&self, u: &[f64]) -> f64 {
        let curves: f64 = self
            .corrections
            .iter()
            .zip(self.whitening.inward(u))
            .map(|(curve, z)| curve.at(z))
            .sum();
        curves + self.level(u)
    }

    /// The outcome at `u`, and the correction there.
    pub fn solve(
        &self,
        target: &Target<'_>,
        solver: &mut Solver<'_>,
        u: &[f64],
    ) -> Result<(Outcome, f64)> {
        let outcome = target.solve(solver, u)?;
        let matters = target.density(outcome, u)
            > self.value - 2.0 * DEPTH - 4.0 * reach(&self.shift) - u.len() as f64;
        Ok((
            outcome,
            if matters || !self.pointwise { self.correction_at(solver, u)? } else { self.level(u) },
        ))
    }

    /// The point at the given quantiles of the profiles.
    pub fn point(&self, quantiles: &[f64]) -> Vec<f64> {
        let z: Vec<f64> =
            self.profiles.iter().zip(quantiles).map(|(profile, &p)| profile.quantile(p)).collect();
        self.whitening.outward(&z)
    }

    /// The log density of [`point`](Self::point) at uniform quantiles.
    pub fn log_density(&self, u: &[f64]) -> f64 {
        let z = self.whitening.inward(u);
        self.profiles.iter().zip(z).map(|(profile, z)| profile.log_density(z)).sum::<f64>()
            - self.whitening.log_det
    }

    /// The log of the mass around this mode, if the axes were independent.
    pub fn log_mass(&self) -> f64 {
        let profiles: f64 = self.profiles.iter().map(|profile| profile.log_mass).sum();
        self.value + self.correction(&self.whitening.centre) + profiles + self.whitening.log_det
    }

    /// Whether every profile is nearly a standard normal's.
    pub fn is_gaussian(&self) -> bool {
        self.profiles.iter().flat_map(Profile::widths).all(|width| (width - 1.0).abs() < 0.12)
    }
}

/// The second-order term at the solver's mode.
pub(crate) fn second_order(solver: &mut Solver<'_>) -> Result<SecondOrder> {
    if solver.model().is_quadratic() {
        return Ok(SecondOrder::default());
    }
    Ok(Expansion::new(solver)?.second_order(solver))
}
