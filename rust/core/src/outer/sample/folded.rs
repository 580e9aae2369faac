//! The posterior of `theta` in whitened coordinates `z`, with its modes laid on top of each other.
//!
//! Mode `k` has the map `u_k(z)` and a share `w_k(u)` of each point, in proportion to its Gaussian.
//! If `z` has the density `sum_k p(u_k) w_k(u_k) |du_k / dz|` and `k` is drawn in proportion to
//! these terms, then `u_k(z)` has the density `p`. A chain on `z` so needs to cross no valley.

use crate::Result;
use crate::dense::{axpy, dot, product};
use crate::inner::laplace::{Solver, Target};
use crate::outer::integrate::frame::Frame;
use crate::outer::whitening::Whitening;
use crate::posterior::Cloud;
use crate::random::Stream;
use crate::special::log_sum_exp;

#[derive(Clone, Copy)]
pub(super) struct Folded<'a, 'm> {
    pub target: &'a Target<'m>,
    pub frames: &'a [Frame],
}

impl Folded<'_, '_> {
    /// `log w_k(u)` and its gradient.
    fn share(&self, k: usize, u: &[f64]) -> (f64, Vec<f64>) {
        let gaussian = |frame: &Frame| {
            let z = frame.whitening.inward(u);
            (frame.value - 0.5 * dot(&z, &z), product(frame.whitening.inverse.transpose(), &z))
        };
        let (logs, descents): (Vec<_>, Vec<_>) = self.frames.iter().map(gaussian).unzip();
        let (total, mut slope) = (log_sum_exp(&logs), vec![0.0; u.len()]);
        for (j, descent) in descents.iter().enumerate() {
            axpy((logs[j] - total).exp() - f64::from(j == k), descent, &mut slope);
        }
        (logs[k] - total, slope)
    }

    /// The log of mode `k`'s term, which leaves the solver at `u_k(z)`.
    fn term(&self, solver: &mut Solver<'_>, k: usize, u: &[f64]) -> Result<f64> {
        solver.tol = solver.tol.max(1e-3);
        Ok(self.target.value(solver, u)? + self.share(k, u).0 + self.frames[k].whitening.log_det)
    }

    fn maps(&self) -> impl Iterator<Item = (usize, &Whitening)> {
        self.frames.iter().map(|frame| &frame.whitening).enumerate()
    }

    /// The log density at `z`. Writes its gradient if it is finite.
    pub fn log_density(&self, z: &[f64], gradient: &mut [f64]) -> Result<f64> {
        let (mut terms, mut slopes) = (Vec::new(), Vec::new());
        self.target.borrow(false, |solver| {
            for (k, map) in self.maps() {
                let u = map.outward(z);
                let term = self.term(solver, k, &u)?;
                if term.is_finite() {
                    let mut slope = self.target.gradient(solver, &u)?.slope;
                    axpy(1.0, &self.share(k, &u).1, &mut slope);
                    terms.push(term);
                    slopes.push(product(map.root.transpose(), &slope));
                }
            }
            let total = if terms.is_empty() { f64::NEG_INFINITY } else { log_sum_exp(&terms) };
            gradient.fill(0.0);
            for (term, slope) in terms.iter().zip(&slopes) {
                axpy((term - total).exp(), slope, gradient);
            }
            Ok(total)
        })
    }

    /// A draw of `theta` given `z`.
    pub fn unfold(&self, z: &[f64], rng: &mut Stream) -> Result<Vec<f64>> {
        let points: Vec<_> = self.maps().map(|(_, map)| map.outward(z)).collect();
        if let [u] = &points[..] {
            return Ok(self.target.space.theta(u));
        }
        let terms: Vec<f64> = self.target.borrow(false, |solver| {
            points.iter().enumerate().map(|(k, u)| self.term(solver, k, u)).collect::<Result<_>>()
        })?;
        let cloud = Cloud::from_log_weights(points, &terms);
        Ok(self.target.space.theta(&cloud.points[cloud.resample(rng, 1)[0]]))
    }
}
