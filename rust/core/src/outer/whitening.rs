//! Coordinates `z` in which a Gaussian over `u` is standard.

use super::modes::climb::{Peak, spectral};
use crate::dense::{axpy, difference, log_abs_det, product};
use faer::Mat;

/// `u = centre + root z`. Of all square roots, this one keeps each `z_j` closest to its `u_j`, so
/// that a skewed variance parameter stays skewed along one axis.
#[derive(Clone, Debug)]
pub(crate) struct Whitening {
    pub centre: Vec<f64>,
    pub root: Mat<f64>,
    pub inverse: Mat<f64>,
    /// `log |root|`.
    pub log_det: f64,
}

impl Whitening {
    /// `None` unless the covariance is positive definite.
    pub fn new(centre: Vec<f64>, covariance: &Mat<f64>) -> Option<Self> {
        let d = centre.len();
        let sd: Vec<f64> = (0..d).map(|j| covariance[(j, j)].sqrt()).collect();
        let correlation = Mat::from_fn(d, d, |i, j| covariance[(i, j)] / (sd[i] * sd[j]));
        let half = spectral(&correlation, f64::sqrt)?;
        let inverse =
            spectral(
                &correlation,
                |value| if value > 1e-12 { value.powf(-0.5) } else { f64::NAN },
            )?;
        let root = Mat::from_fn(d, d, |i, j| sd[i] * half[(i, j)]);
        let inverse = Mat::from_fn(d, d, |i, j| inverse[(i, j)] / sd[j]);
        Some(Self { centre, log_det: log_abs_det(root.as_ref()), root, inverse })
    }

    /// The peak's Gaussian, or unit steps if a climb has left its covariance singular.
    pub fn around(peak: &Peak) -> Self {
        let unit = Mat::identity(peak.u.len(), peak.u.len());
        let fallback = || Self {
            centre: peak.u.clone(),
            root: unit.clone(),
            inverse: unit.clone(),
            log_det: 0.0,
        };
        Self::new(peak.u.clone(), &peak.covariance).unwrap_or_else(fallback)
    }

    pub fn outward(&self, z: &[f64]) -> Vec<f64> {
        let mut u = product(self.root.as_ref(), z);
        axpy(1.0, &self.centre, &mut u);
        u
    }

    pub fn inward(&self, u: &[f64]) -> Vec<f64> {
        product(self.inverse.as_ref(), &difference(u, &self.centre))
    }

    /// The point at `z` along one axis.
    pub fn along(&self, j: usize, z: f64) -> Vec<f64> {
        let mut u = self.centre.clone();
        axpy(z, self.root.col_as_slice(j), &mut u);
        u
    }

    /// The marginal sd of each `u_j`.
    pub fn sds(&self) -> Vec<f64> {
        (0..self.centre.len()).map(|j| self.root.row(j).norm_l2()).collect()
    }
}
