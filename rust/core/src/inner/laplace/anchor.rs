//! A solved `theta` from which the solves around it start.

use super::gaussian::Gaussian;
use crate::dense::{axpy, difference, reach};
use crate::inner::ep::Sites;

/// The distance along each axis of `theta` within which `H` changes little.
const NEAR: f64 = 0.25;

/// A solve is a pure function of its `theta` and its anchor, whichever thread runs it.
pub(crate) struct Anchor {
    pub theta: Vec<f64>,
    pub x: Vec<f64>,
    /// `dx / dtheta_j`, or empty.
    pub tangents: Vec<Vec<f64>>,
    /// `d²x / dtheta_j dtheta_k` for `k <= j`, or empty.
    pub bends: Vec<Vec<f64>>,
    /// The factor at the anchor, which stands in for a neighbour's own until its mode is found.
    pub gaussian: Option<Gaussian>,
    /// If there are sites, solves from this anchor are by expectation propagation.
    pub sites: Option<Sites>,
}

impl Anchor {
    /// An anchor that knows its point alone.
    pub fn at(theta: Vec<f64>, x: Vec<f64>) -> Self {
        Self { theta, x, tangents: Vec::new(), bends: Vec::new(), gaussian: None, sites: None }
    }

    /// Whether `H` at `theta` is much as it is at the anchor.
    pub fn is_near(&self, theta: &[f64]) -> bool {
        reach(&difference(theta, &self.theta)) < NEAR
    }

    /// Writes the mode that a Taylor series predicts. The mode levels off as a variance goes to
    /// zero or infinity, so the series is followed for one unit of `theta` at most.
    pub fn predict(&self, theta: &[f64], x: &mut [f64]) {
        let mut step = difference(theta, &self.theta);
        step.iter_mut().for_each(|step| *step = step.clamp(-1.0, 1.0));
        x.copy_from_slice(&self.x);
        for (tangent, step) in self.tangents.iter().zip(&step) {
            axpy(*step, tangent, x);
        }
        let pairs = (0..step.len()).flat_map(|j| (0..=j).map(move |k| (j, k)));
        for (bend, (j, k)) in self.bends.iter().zip(pairs) {
            axpy(step[j] * step[k] * if j == k { 0.5 } else { 1.0 }, bend, x);
        }
    }

    /// The anchor's factor and its distance, if `theta` is near enough for it to help.
    pub fn guide(&self, theta: &[f64]) -> Option<(&Gaussian, f64)> {
        let distance = reach(&difference(theta, &self.theta));
        self.gaussian.as_ref().filter(|_| distance < NEAR).map(|gaussian| (gaussian, distance))
    }
}
