//! The parameters of a Matérn covariance.

use super::{Site, Smoothness};
use crate::Result;
use crate::model::blocks::{Setting, param};
use crate::model::{Axis, Domain, Hyperparameters, Params, Prior};

/// The ellipse on which the correlation is about 0.14.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Shape {
    /// The geometric mean of its two radii.
    pub range: f64,
    /// The long radius over the short one.
    pub ratio: f64,
    /// The direction of the long one, in degrees anticlockwise from the first coordinate's.
    pub angle: f64,
}

impl Shape {
    /// A circle.
    pub fn isotropic(range: f64) -> Self {
        Self { range, ratio: 1.0, angle: 0.0 }
    }

    /// The points in coordinates that make the ellipse a circle of radius `sqrt(8 nu)`.
    pub(super) fn standardised(self, points: &[Site], smoothness: Smoothness) -> Vec<Site> {
        let (kappa, root) = ((8.0 * smoothness.nu()).sqrt() / self.range, self.ratio.sqrt());
        let (sin, cos) = self.angle.to_radians().sin_cos();
        let origin = points.first().copied().unwrap_or_default();
        let moved = |point: &Site| {
            let [x, y, z] = [0, 1, 2].map(|k| kappa * (point[k] - origin[k]));
            [(cos * x + sin * y) / root, (cos * y - sin * x) * root, z]
        };
        points.iter().map(moved).collect()
    }
}

/// Whether the range depends on the direction, and the prior of how it does.
#[derive(Clone, Debug)]
pub enum Anisotropy {
    /// It does not.
    None,
    /// `log(ratio) (cos 2 angle, sin 2 angle)` is normal about zero. These coordinates of `theta`
    /// are smooth through a circle, where the angle has no meaning.
    Free {
        /// The sd of each coordinate.
        sd: f64,
        /// The angle is reported within 90 degrees of this one.
        centre: f64,
    },
    /// The ratio and the angle have priors of their own.
    Polar {
        /// The long radius over the short one.
        ratio: Setting,
        /// In degrees.
        angle: Setting,
    },
}

/// `sd`, `range`, and any `ratio` and `angle`.
pub(super) struct Covariance {
    params: Params,
    /// The centre of the angles, if the last two parameters are those of [`Anisotropy::Free`].
    centre: Option<f64>,
}

impl Covariance {
    pub fn new(sd: Setting, range: Setting, anisotropy: Anisotropy) -> Result<Self> {
        let mut params =
            vec![param("sd", Domain::Positive, sd)?, param("range", Domain::Positive, range)?];
        let centre = match anisotropy {
            Anisotropy::None => None,
            Anisotropy::Free { sd, centre } => {
                for name in ["stretch_cos", "stretch_sin"] {
                    params.push(param(name, Domain::Real, (Prior::Normal { mean: 0.0, sd }, 0.0))?);
                }
                Some(centre)
            }
            Anisotropy::Polar { ratio, angle } => {
                params.push(param("ratio", Domain::Positive, ratio)?);
                params.push(param("angle", Domain::Real, angle)?);
                None
            }
        };
        Ok(Self { params: Params(params), centre })
    }

    /// The sd and the shape.
    pub fn at(&self, theta: &[f64]) -> (f64, Shape) {
        let natural = self.params.natural(theta);
        let (ratio, angle) = match (&natural[2..], self.centre) {
            (&[cos, sin], Some(centre)) => {
                let turn = 0.5 * sin.atan2(cos).to_degrees() - centre;
                (cos.hypot(sin).exp(), centre - 90.0 + (turn + 90.0).rem_euclid(180.0))
            }
            (&[ratio, angle], None) => (ratio, angle),
            _ => (1.0, 0.0),
        };
        (natural[0], Shape { range: natural[1], ratio, angle })
    }

    /// Puts the ratio and the angle in the place of free coordinates.
    fn polar<T>(&self, mut reported: Vec<T>, polar: [T; 2]) -> Vec<T> {
        if self.centre.is_some() {
            reported.splice(reported.len() - 2.., polar);
        }
        reported
    }
}

impl Hyperparameters for Covariance {
    fn axes(&self) -> Vec<Axis> {
        self.params.axes()
    }

    fn log_prior(&self, theta: &[f64]) -> Result<f64> {
        self.params.log_prior(theta)
    }

    fn reported_names(&self) -> Vec<String> {
        self.polar(self.params.reported_names(), ["ratio".into(), "angle".into()])
    }

    fn report(&self, theta: &[f64]) -> Vec<f64> {
        let (_, shape) = self.at(theta);
        self.polar(self.params.report(theta), [shape.ratio, shape.angle])
    }
}
