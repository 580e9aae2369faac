//! What pairs of units add to the evidence and the mean (Opper, Paquet and Winther 2013).
//!
//! With `k3` and `k4` the standardised cumulants of the tilted distributions, and `R` the
//! correlation of the predictors, the log evidence gains
//!
//! `sum over i != j of k3_i k3_j R_ij³ / 12 + k4_i k4_j R_ij⁴ / 48`
//!
//! and the mean gains `Σ Aᵀ p`, where `p_j sd_j = k4_j sum over i != j of k3_i R_ij³ / 6`. For
//! independent `e` and `f` with covariance `R`, the mean of `e_i f_i e_j f_j` is `R_ij²`, so a few
//! draws and one solve each give these sums at any size.

use super::tilted::Tilted;
use crate::dense::{axpy, dot};
use crate::inner::laplace::Solver;
use crate::model::Model;
use crate::random::{Purpose, signs, stream};
use std::ops::Range;

/// The draws for a model of few effects, and for one of many, over which their noise averages out.
const DRAWS: (usize, usize) = (8, 4);
const MANY: usize = 2000;

/// The tilted distributions of a solver that has reached the fixed point.
pub struct Pairs<'a, 'm> {
    solver: &'a Solver<'m>,
    /// The rows of each arm that has sites.
    arms: Vec<(Range<usize>, &'a Tilted)>,
}

impl<'a, 'm> Pairs<'a, 'm> {
    /// `None` unless the last solve was by expectation propagation.
    pub fn of(solver: &'a Solver<'m>) -> Option<Self> {
        let arms = solver.model().arms.iter().zip(&solver.propagated.as_ref()?.tilted);
        let arms = arms.filter_map(|(arm, tilted)| Some((arm.rows.clone(), tilted.as_ref()?)));
        Some(Self { solver, arms: arms.collect() })
    }

    /// For each arm, the third derivatives that would give the units their tilted skewness.
    pub fn third(&self) -> Vec<Vec<f64>> {
        let model = self.solver.model();
        let tilted = self.solver.propagated.iter().flat_map(|last| &last.tilted);
        let of_arm = |(m, rows): (usize, usize), tilted: &Option<Tilted>| {
            let mut third = vec![0.0; rows * m * m];
            let Some(tilted) = tilted else { return third };
            let axis = |a: usize| {
                let mut e: Vec<f64> = (0..rows).map(|i| f64::from(m == 1 || i % m == a)).collect();
                tilted.whiten(&mut e);
                e
            };
            let axes: Vec<Vec<f64>> = (0..m).map(axis).collect();
            for cell in 0..m * m {
                let mut out = vec![0.0; rows];
                tilted.contract([&axes[cell / m], &axes[cell % m]], &mut out);
                tilted.unwhiten(&mut out);
                third[cell..].iter_mut().step_by(m * m).zip(out).for_each(|(to, from)| *to = from);
            }
            third
        };
        model
            .arms
            .iter()
            .zip(tilted)
            .map(|(arm, t)| of_arm((arm.width, arm.rows.len()), t))
            .collect()
    }

    /// The two terms of the evidence, and `p sd`. The random signs are the same at every `theta`, which
    /// keeps both smooth.
    pub fn sums(&self) -> ([f64; 2], Vec<f64>) {
        let (model, gaussian) = (self.solver.model(), &self.solver.gaussian);
        let count = if model.len() < MANY { DRAWS.0 } else { DRAWS.1 };
        let (mut rng, mut u) = (stream(0, Purpose::Correction, 0), vec![0.0; model.len()]);
        let draw = |_| {
            signs(&mut rng, &mut u);
            self.predictors(model, &mut u)
        };
        let draws: Vec<Vec<f64>> = (0..count).map(draw).collect();
        let (mut cubic, mut quartic, mut pull) = (0.0, 0.0, vec![0.0; model.rows()]);
        let whiten = |w: &[f64], u: &mut [f64]| gaussian.whiten(&self.force(model, w), u);
        for k in 0..count {
            let [e, f, g] = [0, 1, 2].map(|step| &draws[(k + step) % count][..]);
            // `uᵀ u = wᵀ R w`, of which `wᵀ w` is the units' pairs with themselves.
            let w = self.contract([e, f, g]);
            whiten(&w, &mut u);
            quartic += (dot(&u, &u) - dot(&w, &w)) / (48 * count) as f64;
            let w = self.contract([e, f]);
            whiten(&w, &mut u);
            cubic += (dot(&u, &u) - dot(&w, &w)) / (12 * count) as f64;
            let mut others = self.predictors(model, &mut u);
            axpy(-1.0, &w, &mut others);
            axpy(1.0 / (6 * count) as f64, &self.contract([e, f, &others]), &mut pull);
        }
        ([cubic, quartic], pull)
    }

    /// The standardised move of the predictors that a whitened `u` makes. Overwrites `u`.
    fn predictors(&self, model: &Model, u: &mut [f64]) -> Vec<f64> {
        let (mut x, mut e) = (vec![0.0; model.len()], vec![0.0; model.rows()]);
        self.solver.gaussian.colour(u, &mut x);
        model.design.add(self.solver.conditional.values(), &x, &mut e);
        self.arms.iter().for_each(|(rows, tilted)| tilted.whiten(&mut e[rows.clone()]));
        e
    }

    /// A gradient in the standardised predictors as one in `x`.
    pub fn force(&self, model: &Model, w: &[f64]) -> Vec<f64> {
        let (mut w, mut force) = (w.to_vec(), vec![0.0; model.len()]);
        self.arms.iter().for_each(|(rows, tilted)| tilted.unwhiten(&mut w[rows.clone()]));
        model.design.add_transposed(self.solver.conditional.values(), &w, &mut force);
        force
    }

    /// The cumulants of order `N + 1`, contracted in each unit with `N` standardised moves.
    fn contract<const N: usize>(&self, with: [&[f64]; N]) -> Vec<f64> {
        let mut out = vec![0.0; self.solver.model().rows()];
        for (rows, tilted) in &self.arms {
            tilted.contract(with.map(|e| &e[rows.clone()]), &mut out[rows.clone()]);
        }
        out
    }
}
