//! All that is added to the fixed point's evidence and mean, and the size of what is still missing.

use super::beyond::Beyond;
use super::groups::Groups;
use super::pairs::Pairs;
use super::tilted::leverage;
use crate::Result;
use crate::dense::{axpy, dot};
use crate::inner::laplace::{Covariance, SecondOrder, Solver};
use std::iter::zip;
use std::sync::Arc;

/// The terms beyond the pairs, as a share of the pair term, are about this times the root of the
/// pair term per effective parameter. It is fitted to exact posteriors of grouped models.
const RATIO: f64 = 2.0;
/// The share of those terms that is missed even in groups whose factor holds the whole pair term.
const MISSED: f64 = 0.15;
/// Groups whose terms sum to less than this times the root of the effective number of parameters
/// move no mean by 0.01 sd, and are not integrated.
const NEGLIGIBLE: f64 = 5e-4;

pub(crate) struct Correction {
    /// The term of the log evidence.
    pub term: SecondOrder,
    /// `H` times the shift of the mean.
    pub force: Vec<f64>,
    /// For each arm, the third derivatives that would give its units their tilted skewness.
    pub third: Vec<Vec<f64>>,
}

impl Correction {
    /// `None` unless the last solve was by expectation propagation.
    pub fn new(solver: &Solver<'_>, covariance: &Covariance) -> Result<Option<Self>> {
        let Some((pairs, last)) = Pairs::of(solver).zip(solver.propagated.as_ref()) else {
            return Ok(None);
        };
        let (model, (sums, mut pull)) = (solver.model(), pairs.sums());
        let (mut value, mut outside) = (sums[0] + sums[1], sums);
        for (quadrature, tilted) in
            zip(last.quadratures.iter().flatten(), last.tilted.iter().flatten())
        {
            let Some(groups) = &quadrature.groups else { continue };
            let loadings = groups.loadings(solver, covariance);
            let beyond = groups.beyond(solver, covariance, &loadings, &quadrature.rule)?;
            let total: f64 = beyond.terms.iter().sum();
            if (total + dot(&beyond.pull, &beyond.pull)).is_finite() {
                value += total;
                axpy(1.0, &beyond.pull, &mut pull[model.arms[groups.arm].rows.clone()]);
                axpy(-1.0, &groups.captured(tilted, &loadings), &mut outside);
            }
        }
        // All rows share the coefficients, and the evidence gains half the square of their shift.
        let (force, mut white) = (pairs.force(model, &pull), vec![0.0; model.len()]);
        solver.gaussian.whiten(&force, &mut white);
        value += 0.5 * dot(&white[model.design.n..], &white[model.design.n..]);

        let [gross, outside] = [sums, outside].map(|terms| terms[0].abs() + terms[1].abs());
        let effects = leverage(&solver.point.curvature, &covariance.cells);
        // The next terms join three rows, so they escape a group twice as often as pairs do.
        let missed = (MISSED + 2.0 * outside / gross).min(1.0);
        let size = if gross > 0.0 { missed * RATIO * (gross / effects).sqrt() } else { 0.0 };
        Ok(Some(Self { term: SecondOrder { value, gross, size }, force, third: pairs.third() }))
    }
}

impl Solver<'_> {
    /// At a fixed point, groups each arm's rows by the field that holds most of the pair term.
    pub(super) fn choose_groups(&mut self) -> Result<()> {
        let (model, covariance) = (self.model(), Covariance::new(self));
        for k in (0..model.arms.len()).filter(|&k| model.arms[k].width == 1) {
            let chosen = self.best_groups(k, &covariance)?.map(Arc::new);
            let quadrature = self.propagated.as_mut().and_then(|last| last.quadratures[k].as_mut());
            if let Some(quadrature) = quadrature {
                quadrature.groups = chosen;
            }
        }
        Ok(())
    }

    fn best_groups(&self, arm: usize, covariance: &Covariance) -> Result<Option<Groups>> {
        let (model, last) = (self.model(), self.propagated.as_ref());
        let held =
            last.and_then(|last| last.quadratures[arm].as_ref().zip(last.tilted[arm].as_ref()));
        let Some((quadrature, tilted)) = held else { return Ok(None) };
        let scored = model.fields.iter().filter_map(|field| {
            let groups = Groups::new(model, arm, field)?;
            let loadings = groups.loadings(self, covariance);
            let [cubic, quartic] = groups.captured(tilted, &loadings);
            Some((cubic.abs() + quartic.abs(), groups, loadings))
        });
        let Some((_, groups, loadings)) = scored.max_by(|a, b| a.0.total_cmp(&b.0)) else {
            return Ok(None);
        };
        let Beyond { terms, .. } = groups.beyond(self, covariance, &loadings, &quadrature.rule)?;
        let room = (1.0 + leverage(&self.point.curvature, &covariance.cells)).sqrt();
        let gross: f64 = terms.iter().map(|term| term.abs()).sum();
        Ok((gross > NEGLIGIBLE * room).then_some(groups))
    }
}
