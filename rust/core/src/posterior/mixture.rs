//! The posterior of the latent vector as a mixture of Gaussians, one at each of a few `theta`.

use super::{Cloud, Components, Draws, Rows};
use crate::dense::{axpy, difference, dot};
use crate::error::require;
use crate::inner::laplace::{
    Anchor, Expansion, Gradient, Moments, Plan, Solver, Space, Target, gradient,
};
use crate::model::{Design, Model};
use crate::random::{Purpose, normals, stream};
use crate::{Control, Monitor, Result};
use rand::seq::SliceRandom;

/// Below this ratio of the series, skewness moves no quantile of the draws by much over 0.05 sd.
const SYMMETRIC: f64 = 0.05;

/// Plain numbers from which the Gaussians are solved for again on demand, so that a fit holds no
/// factor and can be stored.
#[derive(Clone, Debug)]
pub struct Mixture {
    /// The values of `theta` and their weights.
    pub nodes: Cloud,
    /// A central `theta`.
    pub centre: Vec<f64>,
    /// The mode there, from which the solves start.
    pub start: Vec<f64>,
    /// A measured correction of the mean, or empty.
    pub shift: Vec<f64>,
    /// Whether means are corrected and quantiles skewed.
    pub corrected: bool,
    /// Whether the Gaussians are those of expectation propagation, and not Laplace's.
    pub ep: bool,
}

/// What every fit summarises: the coefficients, and then the terms' readouts.
pub(crate) struct Own<'m> {
    model: &'m Model,
    coefficients: Design,
}

pub(crate) struct OwnPlans<'a>([(Plan<'a>, &'a Design); 2]);

impl<'m> Own<'m> {
    pub fn new(model: &'m Model) -> Result<Self> {
        Ok(Self { model, coefficients: model.coefficient_rows()? })
    }

    pub fn plans(&self) -> OwnPlans<'_> {
        OwnPlans(
            [(&self.coefficients, true), (&self.model.readout, false)]
                .map(|(rows, exact)| (Plan::new(self.model, rows, exact), rows)),
        )
    }
}

impl OwnPlans<'_> {
    pub fn moments(
        &self,
        solver: &Solver<'_>,
        expansion: &Expansion,
        shift: &[f64],
        corrected: bool,
    ) -> Moments {
        let (centre, mut all) = (expansion.centre(solver, shift, corrected), Moments::default());
        for (plan, rows) in &self.0 {
            let Moments { mean, sd, skew } =
                plan.moments(solver, expansion, &rows.values, &centre, corrected);
            all.mean.extend(mean);
            all.sd.extend(sd);
            all.skew.extend(skew);
        }
        all
    }
}

impl Mixture {
    fn target<'m>(
        &self,
        model: &'m Model,
        control: &'m Control,
        monitor: &'m Monitor,
    ) -> Result<Target<'m>> {
        let fits = self.start.len() == model.len() && [0, model.len()].contains(&self.shift.len());
        require!(
            fits && !self.nodes.points.is_empty()
                && self.nodes.points.len() == self.nodes.weights.len(),
            "this posterior belongs to another model"
        );
        self.nodes.points.iter().chain([&self.centre]).try_for_each(|theta| model.check(theta))?;
        let mut target = Target::new(model, control, monitor)?;
        target.space = Space::identity(model.dim());
        target.anchor = Some(Anchor::at(self.centre.clone(), self.start.clone()));
        if self.ep {
            target.propagate()?;
        }
        Ok(target)
    }

    fn each_node<T: Send>(
        &self,
        target: &Target<'_>,
        work: impl Fn(usize, &mut Solver<'_>, Expansion) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        target.map(self.nodes.points.len(), 3.0, |k, solver| {
            solver.require(&self.nodes.points[k], target.anchor.as_ref())?;
            let expansion = Expansion::new(solver)?;
            let result = work(k, solver, expansion);
            solver.check().and(result)
        })
    }

    pub(crate) fn own_components(&self, target: &Target<'_>) -> Result<Components> {
        let own = Own::new(target.model)?;
        let plans = own.plans();
        let moments = self.each_node(target, |_, solver, expansion| {
            Ok(plans.moments(solver, &expansion, &self.shift, self.corrected))
        })?;
        Ok(Components { weights: self.nodes.weights.clone(), moments })
    }

    /// The moments of some rows at each node.
    ///
    /// # Errors
    ///
    /// If the rows do not fit the model, a solve or a callback fails, or the monitor is cancelled.
    pub fn components(
        &self,
        model: &Model,
        rows: &Rows,
        control: &Control,
        monitor: &Monitor,
    ) -> Result<Components> {
        let (target, design) =
            (self.target(model, control, monitor)?, rows.design(model, self.nodes.points.len())?);
        let plan = Plan::new(model, &design, false);
        let moments = self.each_node(&target, |k, solver, expansion| {
            let centre = expansion.centre(solver, &self.shift, self.corrected);
            Ok(plan.moments(
                solver,
                &expansion,
                rows.values.get(k).unwrap_or(&design.values),
                &centre,
                self.corrected,
            ))
        })?;
        Ok(Components { weights: self.nodes.weights.clone(), moments })
    }

    /// Joint draws. `theta` comes from the given cloud, and the latent vector from the Gaussian at
    /// the nearest node, skewed, and moved along the mode's tangent to that `theta`.
    ///
    /// # Errors
    ///
    /// If the draws pass the limit on memory, a solve or a callback fails, or the monitor is cancelled.
    pub fn draws(
        &self,
        model: &Model,
        theta: &Cloud,
        count: usize,
        control: &Control,
        monitor: &Monitor,
    ) -> Result<Draws> {
        Draws::check_size(model, count)?;
        let (target, mut rng) =
            (self.target(model, control, monitor)?, stream(control.seed, Purpose::Draws, 0));
        require!(
            theta.weights.len() == theta.points.len() && theta.weights.iter().sum::<f64>() > 0.0,
            "a cloud needs a weight per point, and a positive total"
        );
        theta.points.iter().try_for_each(|theta| model.check(theta))?;
        let mut picks = theta.resample(&mut rng, count);
        picks.shuffle(&mut rng);
        let (sd, mut members) = (theta.sd(), vec![Vec::new(); self.nodes.points.len()]);
        for (draw, &pick) in picks.iter().enumerate() {
            let distance = |node: &Vec<f64>| {
                let gaps =
                    node.iter().zip(&theta.points[pick]).zip(&sd).filter(|(_, sd)| **sd > 0.0);
                gaps.map(|((a, b), sd)| ((a - b) / sd).powi(2)).sum::<f64>()
            };
            let nearest = self
                .nodes
                .points
                .iter()
                .map(distance)
                .enumerate()
                .min_by(|a, b| a.1.total_cmp(&b.1));
            members[nearest.map_or(0, |node| node.0)].push(draw);
        }
        let solved = self.each_node(&target, |k, solver, expansion| {
            let centre = expansion.centre(solver, &self.shift, self.corrected);
            let steps: Vec<_> = members[k]
                .iter()
                .map(|&draw| difference(&theta.points[picks[draw]], &self.nodes.points[k]))
                .collect();
            let moved =
                self.nodes.points.len() > 1 && steps.iter().any(|step| dot(step, step) > 0.0);
            let tangents = if moved {
                Gradient::new(solver, gradient::STEP)?.tangents(solver)
            } else {
                Vec::new()
            };
            let series = (self.corrected && !model.is_quadratic() && !steps.is_empty())
                .then(|| expansion.second_order(solver));
            let skewed = series.is_some_and(|series| series.converges() && series.size > SYMMETRIC);
            let mut u = vec![0.0; model.len()];
            let draw = |(&draw, step): (&usize, &Vec<f64>)| {
                solver.check()?;
                let mut x = vec![0.0; model.len()];
                normals(&mut stream(control.seed, Purpose::Draws, 1 + draw), &mut u);
                solver.gaussian.colour(&mut u, &mut x);
                if skewed {
                    axpy(1.0, &expansion.skewing(solver, &x), &mut x);
                }
                axpy(1.0, &centre, &mut x);
                for ((tangent, step), sd) in tangents.iter().zip(step).zip(&sd) {
                    // A log sd is linear for about half a unit. An axis much wider than that is no log.
                    let most = if *sd > 5.0 { *sd } else { 0.5 };
                    axpy(step.clamp(-most, most), tangent, &mut x);
                }
                Ok((draw, model.natural(x)))
            };
            members[k].iter().zip(&steps).map(draw).collect::<Result<Vec<_>>>()
        })?;
        let mut latent = vec![Vec::new(); count];
        solved.into_iter().flatten().for_each(|(draw, x)| latent[draw] = x);
        Ok(Draws { theta: picks.iter().map(|&pick| theta.points[pick].clone()).collect(), latent })
    }
}
