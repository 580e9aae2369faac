//! Turning the posterior of `theta` from Laplace's to that of expectation propagation.

use super::sweeps::unsettled;
use crate::Result;
use crate::inner::laplace::{Anchor, Target};

impl Target<'_> {
    /// Runs expectation propagation at the anchor, and leaves the sites there. Every solve from
    /// that anchor, or from one that descends from it, is then by expectation propagation. A
    /// Gaussian likelihood is its own site, so nothing changes for it.
    ///
    /// Fails if the sweeps do not settle.
    pub fn propagate(&mut self) -> Result<()> {
        let Some(anchor) = self.anchor.as_ref().filter(|_| !self.model.is_quadratic()) else {
            return Ok(());
        };
        let (x, sites) = self.alone(|solver| {
            solver.require(&anchor.theta, Some(anchor))?;
            if anchor.sites.is_none() && !solver.propagate()? {
                return Err(unsettled(self.model, &anchor.theta));
            }
            solver.choose_groups()?;
            Ok((solver.point.x.clone(), solver.sites()))
        })?;
        if let Some(anchor) = &mut self.anchor {
            (anchor.x, anchor.sites) = (x, sites);
        }
        Ok(())
    }

    /// Fails if a likelihood is too sharp, against its unit's margin at the anchor, for any rule.
    pub fn check_quadrature(&self) -> Result<()> {
        match &self.anchor {
            Some(Anchor { sites: Some(sites), theta, .. }) if !sites.are_resolved() => {
                Err(unsettled(self.model, theta))
            }
            _ => Ok(()),
        }
    }

    /// Whether solves are by expectation propagation.
    pub fn is_propagated(&self) -> bool {
        self.anchor.as_ref().is_some_and(|anchor| anchor.sites.is_some())
    }
}
