//! Anderson's acceleration of a damped fixed-point iteration (Walker and Ni 2011).

use crate::dense::{Cholesky, axpy, difference, dot};
use faer::Mat;
use std::collections::VecDeque;

/// The number of past steps from which the next is extrapolated.
const DEPTH: usize = 3;
/// The share by which the least-squares problem's diagonal is raised, as past steps can be alike.
const RIDGE: f64 = 1e-4;

/// What one step did, or what is needed to work that out once its result is known.
struct Change {
    /// The change in the scaled residual.
    residual: Vec<f64>,
    /// The change in the point that a plain damped step leads to.
    target: Vec<f64>,
}

pub struct Mixer {
    /// The share of the residual that a plain step takes.
    pub damping: f64,
    history: VecDeque<Change>,
    /// The last scaled residual, and the last step less the plain one.
    last: Option<Change>,
}

impl Mixer {
    pub fn new(damping: f64) -> Self {
        Self { damping, history: VecDeque::new(), last: None }
    }

    /// The step from a point with this residual. `scaled` is the residual in the units in which it
    /// is to be made small.
    pub fn step(&mut self, residual: &[f64], scaled: &[f64]) -> Vec<f64> {
        let mut step: Vec<f64> = residual.iter().map(|r| self.damping * r).collect();
        if let Some(Change { residual: before, mut target }) = self.last.take() {
            axpy(1.0, &step, &mut target);
            self.history.truncate(DEPTH - 1);
            self.history.push_front(Change { residual: difference(scaled, &before), target });
        }
        let mut extra = vec![0.0; step.len()];
        for (weight, change) in self.weights(scaled).iter().zip(&self.history) {
            axpy(-weight, &change.target, &mut extra);
        }
        axpy(1.0, &extra, &mut step);
        self.last = Some(Change { residual: scaled.to_vec(), target: extra });
        step
    }

    /// The combination of past changes in the residual that comes nearest to the present one.
    fn weights(&self, scaled: &[f64]) -> Vec<f64> {
        let (count, change) = (self.history.len(), |k: usize| &self.history[k].residual);
        let gram = Mat::from_fn(count, count, |i, j| match i.cmp(&j) {
            std::cmp::Ordering::Less => 0.0,
            std::cmp::Ordering::Equal => (1.0 + RIDGE) * dot(change(i), change(i)),
            std::cmp::Ordering::Greater => dot(change(i), change(j)),
        });
        let products: Vec<f64> = (0..count).map(|k| dot(change(k), scaled)).collect();
        Cholesky::new(gram.as_ref()).map_or_else(Vec::new, |gram| gram.solve(&products))
    }
}
