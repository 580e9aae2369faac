//! The posterior of the latent vector as a mixture of Gaussians, one at each of a few `theta`.

use super::{Cloud, Components, Rows};
use crate::error::require;
use crate::inner::laplace::{Anchor, Expansion, Kept, Local, Moments, Plan, Solver, Space, Target};
use crate::model::{Design, Model};
use crate::{Control, Monitor, Result};
use rayon::prelude::*;

/// The most bytes that the solved Gaussians of a mixture may take.
const MAX_SOLVED: usize = 400_000_000;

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
                plan.moments(Local::new(solver, expansion), &rows.values, &centre, corrected);
            all.mean.extend(mean);
            all.sd.extend(sd);
            all.skew.extend(skew);
        }
        all
    }
}

impl Mixture {
    pub(super) fn target<'m>(
        &self,
        model: &'m Model,
        control: &'m Control,
        monitor: &'m Monitor,
    ) -> Result<Target<'m>> {
        self.anchored(Target::new(model, control, monitor)?)
    }

    /// The target with its anchor at this mixture's centre.
    pub(super) fn anchored<'m>(&self, mut target: Target<'m>) -> Result<Target<'m>> {
        let model = target.model;
        let fits = self.start.len() == model.len() && [0, model.len()].contains(&self.shift.len());
        require!(
            fits && !self.nodes.points.is_empty()
                && self.nodes.points.len() == self.nodes.weights.len(),
            "this posterior belongs to another model"
        );
        self.nodes.points.iter().chain([&self.centre]).try_for_each(|theta| model.check(theta))?;
        target.space = Space::identity(model.dim());
        target.anchor = Some(Anchor::at(self.centre.clone(), self.start.clone()));
        if self.ep {
            target.propagate()?;
        }
        Ok(target)
    }

    pub(super) fn each_node<T: Send>(
        &self,
        target: &Target<'_>,
        work: impl Fn(usize, &mut Solver<'_>, Expansion) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        target.map(self.nodes.points.len(), 3.0, |k, solver| {
            solver.revisit(&self.nodes.points[k], target.anchor.as_ref())?;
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
        let plan = Plan::new(target.model, &design, false);
        let moments = self.each_node(&target, |k, solver, expansion| {
            let centre = expansion.centre(solver, &self.shift, self.corrected);
            let values = rows.values_at(&design, k);
            Ok(plan.moments(Local::new(solver, &expansion), &values, &centre, self.corrected))
        })?;
        Ok(Components { weights: self.nodes.weights.clone(), moments })
    }

    /// The Gaussians with their factors, from which further rows need no solve. It is `None` if they
    /// would take too much memory.
    ///
    /// # Errors
    ///
    /// If a solve or a callback fails, or the monitor is cancelled.
    pub fn solve(
        &self,
        model: &Model,
        control: &Control,
        monitor: &Monitor,
    ) -> Result<Option<Solved>> {
        let target = self.target(model, control, monitor)?;
        if Kept::size(target.model) * self.nodes.points.len() > MAX_SOLVED {
            return Ok(None);
        }
        let nodes = self.each_node(&target, |_, solver, expansion| {
            let centre = expansion.centre(solver, &self.shift, self.corrected);
            Ok((Kept::take(solver, expansion), centre))
        })?;
        Ok(Some(Solved { weights: self.nodes.weights.clone(), corrected: self.corrected, nodes }))
    }

    /// At each node, `log p(y | theta) + log p(theta)`, and its correction or NaN if that diverges.
    ///
    /// # Errors
    ///
    /// If a solve or a callback fails, or the monitor is cancelled.
    pub fn log_marginals(
        &self,
        model: &Model,
        control: &Control,
        monitor: &Monitor,
    ) -> Result<Vec<[f64; 2]>> {
        let target = self.target(model, control, monitor)?;
        target.map(self.nodes.points.len(), 3.0, |k, solver| {
            let plain = solver.require(&self.nodes.points[k], target.anchor.as_ref())?;
            if !self.corrected || model.is_quadratic() {
                return Ok([plain, 0.0]);
            }
            let series = Expansion::new(solver)?.second_order(solver);
            Ok([plain, if series.converges() { series.value } else { f64::NAN }])
        })
    }
}

/// A [`Mixture`] whose Gaussians have been solved for.
pub struct Solved {
    weights: Vec<f64>,
    corrected: bool,
    /// Each Gaussian, and its corrected mean.
    nodes: Vec<(Kept, Vec<f64>)>,
}

impl Solved {
    /// The same as [`Mixture::components`], for the model that was solved.
    ///
    /// # Errors
    ///
    /// If the rows do not fit the model, or the monitor is cancelled.
    pub fn components(&self, model: &Model, rows: &Rows, monitor: &Monitor) -> Result<Components> {
        let (design, model) = (rows.design(model, self.nodes.len())?, model.condensed(monitor)?);
        require!(self.nodes[0].1.len() == model.len(), "this posterior belongs to another model");
        let plan = Plan::new(model, &design, false);
        let moments = self.nodes.par_iter().enumerate().map(|(k, (kept, centre))| {
            let values = rows.values_at(&design, k);
            let moments = plan.moments(kept.local(model, monitor), &values, centre, self.corrected);
            monitor.check().map(|()| moments)
        });
        Ok(Components { weights: self.weights.clone(), moments: moments.collect::<Result<_>>()? })
    }
}
