//! The choice of an arm's rule: the least with which a finer one agrees.

use super::groups::Groups;
use super::rule::Rule;
use super::tilted::{Tilted, leverage};
use crate::Result;
use crate::dense::dot;
use crate::inner::laplace::Solver;
use crate::model::Arm;
use std::sync::Arc;

/// A rule is checked again once the sum of squared variances has grown by this factor.
const GROWTH: f64 = 2.0;
/// The multiple of the tolerable error at which the finest rule has failed.
const UNRESOLVED: f64 = 5.0;

/// How an arm is integrated. It passes from one solve to the next with the sites.
#[derive(Clone)]
pub struct Quadrature {
    pub rule: Rule,
    /// The groups of rows that are worth integrating as wholes.
    pub groups: Option<Arc<Groups>>,
    /// The sum of the squared covariances of the units when the rule was last checked.
    spread: f64,
    /// Whether that check found a rule that serves.
    pub resolved: bool,
}

impl Quadrature {
    /// `None` if the arm has more predictors than a rule can take.
    pub fn new(arm: &Arm) -> Option<Self> {
        Some(Self { rule: Rule::least(arm.width)?, groups: None, spread: 0.0, resolved: true })
    }

    /// The tilted distributions. If the margins have widened since the rule was checked, it is first
    /// refined along each axis until a finer one agrees with it.
    pub fn integrate(
        &mut self,
        solver: &Solver<'_>,
        arm: &Arm,
        covariances: &[f64],
    ) -> Result<Tilted> {
        let mut tilted = Tilted::new(solver, arm, covariances, &self.rule)?;
        let spread = dot(covariances, covariances);
        if spread <= GROWTH * self.spread {
            return Ok(tilted);
        }
        (self.spread, self.resolved) = (spread, true);
        let effects = leverage(&solver.point.curvature[arm.cells.clone()], covariances);
        for axis in 0..arm.width {
            let mut error = 0.0;
            while let Some(rule) = self.rule.finer(axis) {
                let finer = Tilted::new(solver, arm, covariances, &rule)?;
                error = tilted.error(&finer, effects);
                if error < 1.0 {
                    break;
                }
                (self.rule, tilted) = (rule, finer);
            }
            self.resolved &= error < UNRESOLVED;
        }
        Ok(tilted)
    }
}
