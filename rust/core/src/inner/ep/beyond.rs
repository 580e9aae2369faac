//! What a group of rows adds beyond its pairs, by quadrature over the factor that they share.
//!
//! The exact evidence is that of expectation propagation times `E[prod f_i]`, where `f_i` is a row's
//! likelihood over its site. The pair term is the start of a series for that, which converges slowly
//! in a group with a large sd and no events. Write a row's standardised predictor as
//! `rho s + delta e`, with `s` the factor and `e` taken to be the row's own. The group's share is
//! then `E[prod g_i(s)]` with `g_i(s) = E[f_i | s]`: one integral, exact for a lone group effect.
//! Its log, less the terms that the sites and the pairs hold already, is what is added.

use super::groups::Groups;
use super::rule::Rule;
use super::tilted::{Tilted, hermite_polynomials, ratio};
use crate::Result;
use crate::dense::axpy;
use crate::inner::laplace::{Covariance, Solver};
use crate::simd::vectorised;
use std::iter::zip;

/// The least `delta`, across which a derivative is differenced.
const LEAST_SPREAD: f64 = 1e-3;
/// `1 / l!` for the degrees of the polynomials.
const INVERSE_FACTORIALS: [f64; 5] = [1.0, 1.0, 0.5, 1.0 / 6.0, 1.0 / 24.0];

pub struct Beyond {
    /// Each group's term of the log evidence.
    pub terms: Vec<f64>,
    /// The gradient of their sum in each row's standardised predictor.
    pub pull: Vec<f64>,
}

/// The integrals over the factor.
struct Sums {
    /// For each degree `l`, each row's `E[g He_l]`.
    values: [Vec<f64>; 5],
    /// Each row's `E[g']` and `E[g' He_3]`.
    slopes: [Vec<f64>; 2],
    /// At each node, the weight times each group's `prod g`, and each row's `g' / g`.
    nodes: Vec<(Vec<f64>, Vec<f32>)>,
}

impl Groups {
    /// The parts of the pair term, cubic and quartic, that lie within the groups and their factors.
    pub fn captured(&self, tilted: &Tilted, loadings: &[f64]) -> [f64; 2] {
        [3, 4].map(|degree| {
            let cumulants = zip(tilted.entry(&[0; 4][..degree]), loadings);
            let shared: Vec<f64> = cumulants.map(|(k, rho)| k * rho.powi(degree as i32)).collect();
            0.5 * INVERSE_FACTORIALS[degree] * self.pairs(&shared).iter().sum::<f64>()
        })
    }

    pub fn beyond(
        &self,
        solver: &Solver<'_>,
        covariance: &Covariance,
        loadings: &[f64],
        rule: &Rule,
    ) -> Result<Beyond> {
        // A product has a sharper edge than any of its factors.
        let rule = rule.finer(0).unwrap_or_else(|| rule.clone());
        let Sums { mut values, slopes, nodes } =
            self.integrate(solver, covariance, loadings, &rule)?;
        let [masses, means @ ..] = &mut values;
        means
            .iter_mut()
            .for_each(|means| zip(means, &*masses).for_each(|(mean, mass)| *mean /= mass));

        let mut totals = vec![0.0; self.shares.len()];
        nodes.iter().for_each(|(products, _)| axpy(1.0, products, &mut totals));
        let mut singles = vec![1.0; totals.len()];
        zip(&self.of, &*masses).for_each(|(&group, mass)| singles[group as usize] *= mass);
        let mut terms: Vec<f64> =
            zip(&totals, singles).map(|(all, each)| (all / each).ln()).collect();
        for (means, scale) in zip(&*means, &INVERSE_FACTORIALS[1..]) {
            axpy(-0.5 * scale, &self.pairs(means), &mut terms);
        }

        let mut pull = vec![0.0; loadings.len()];
        for (products, scores) in &nodes {
            for (pull, (&group, &score)) in zip(&mut pull, zip(&self.of, scores)) {
                *pull += products[group as usize] * f64::from(score);
            }
        }
        let (cubic, cubics, idle) = (&means[2], self.totals(&means[2]), totals.len() - 1);
        for (i, (pull, &group)) in zip(&mut pull, &self.of).enumerate() {
            let others = cubics[group as usize] - cubic[i];
            let held = (slopes[0][i] + slopes[1][i] * others / 6.0) / masses[i];
            *pull =
                if group as usize == idle { 0.0 } else { *pull / totals[group as usize] - held };
        }
        terms.truncate(idle);
        Ok(Beyond { terms, pull })
    }

    /// `g` is the mean of `f` at `e = ±1`, and `g'` their difference over `2 delta`.
    fn integrate(
        &self,
        solver: &Solver<'_>,
        covariance: &Covariance,
        loadings: &[f64],
        rule: &Rule,
    ) -> Result<Sums> {
        let (arm, point, n) = (&solver.model().arms[self.arm], &solver.point, loadings.len());
        let theta = &solver.conditional.theta[arm.theta.clone()];
        let (eta, slope) = (&point.eta[arm.rows.clone()][..n], &point.slope[arm.rows.clone()][..n]);
        let precision = &point.curvature[arm.cells.clone()][..n];
        let zeros = || vec![0.0; n];
        let [mut centre, mut shared, mut own, mut scale, mut moved, mut above, mut below] =
            std::array::from_fn(|_| zeros());
        for (i, (rho, variance)) in zip(loadings, &covariance.cells[arm.cells.clone()]).enumerate()
        {
            let (sd, delta) =
                (variance.max(0.0).sqrt(), (1.0 - rho * rho).sqrt().max(LEAST_SPREAD));
            (shared[i], own[i], scale[i]) = (sd * rho, sd * delta, 0.5 / delta);
        }
        arm.likelihood.pointwise(theta, eta, &mut centre)?;
        let mut sums = Sums {
            values: std::array::from_fn(|_| zeros()),
            slopes: std::array::from_fn(|_| zeros()),
            nodes: Vec::new(),
        };
        for (s, weight) in rule.pairs().flat_map(|([s], weight)| [(s, weight), (-s, weight)]) {
            solver.check()?;
            for (side, sign) in [(&mut above, 1.0), (&mut below, -1.0)] {
                vectorised!(_ => for (moved, (eta, (shared, own))) in zip(&mut moved, zip(eta, zip(&shared, &own))) {
                    *moved = eta + s * shared + sign * own;
                });
                arm.likelihood.pointwise(theta, &moved, side)?;
                let sites = zip(zip(slope, precision), zip(&centre, zip(&moved, eta)));
                vectorised!(_ => for (side, ((slope, precision), (centre, (moved, eta)))) in zip(side, sites) {
                    let e = moved - eta;
                    *side = ratio(*side - centre - e * (slope - 0.5 * precision * e));
                });
            }
            let mut scores = vec![0.0_f32; n];
            vectorised!(_ => for ((above, below), (score, scale)) in zip(zip(&mut above, &mut below), zip(&mut scores, &scale)) {
                (*above, *below) = (0.5 * (*above + *below), scale * (*above - *below));
                *score = (*below / *above) as f32;
            });
            let polynomials = hermite_polynomials(s).map(|value| weight * value);
            zip(&mut sums.values, polynomials).for_each(|(sum, p)| axpy(p, &above, sum));
            zip(&mut sums.slopes, [0, 3]).for_each(|(sum, l)| axpy(polynomials[l], &below, sum));
            let mut products = vec![weight; self.shares.len()];
            zip(&self.of, &above).for_each(|(&group, g)| products[group as usize] *= g);
            sums.nodes.push((products, scores));
        }
        Ok(sums)
    }
}
