//! Coordinates `u` without walls for the hyperparameters.
//!
//! A bounded axis is `theta = l + s softplus((u - l) / s) - s softplus((u - h) / s)`. That is `u`
//! itself far from the walls and a log near one, and its Jacobian gives cells their true volume.

use crate::model::Axis;

#[derive(Clone, Debug)]
struct Walls {
    lower: f64,
    upper: f64,
    softness: f64,
}

fn softplus(x: f64) -> f64 {
    x.max(0.0) + (-x.abs()).exp().ln_1p()
}

impl Walls {
    /// How far inside each wall a value is, in units of the softness.
    fn depths(&self, value: f64) -> (f64, f64) {
        ((value - self.lower) / self.softness, (self.upper - value) / self.softness)
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Space(Vec<Option<Walls>>);

impl Space {
    pub fn new(axes: &[Axis]) -> Self {
        let walls = |&Axis { lower, upper, .. }: &Axis| {
            (lower.is_finite() || upper.is_finite()).then(|| Walls {
                lower,
                upper,
                softness: (0.5 * (upper - lower)).min(1.0),
            })
        };
        Self(axes.iter().map(walls).collect())
    }

    /// `u = theta`, in which a point beyond a wall is simply infeasible.
    pub fn identity(dim: usize) -> Self {
        Self(vec![None; dim])
    }

    fn map(
        &self,
        values: &[f64],
        free: impl Fn(f64) -> f64,
        walled: impl Fn(&Walls, f64) -> f64,
    ) -> Vec<f64> {
        self.0
            .iter()
            .zip(values)
            .map(|(walls, &v)| walls.as_ref().map_or_else(|| free(v), |w| walled(w, v)))
            .collect()
    }

    pub fn theta(&self, u: &[f64]) -> Vec<f64> {
        self.map(
            u,
            |u| u,
            |walls, u| {
                let ((a, b), s) = (walls.depths(u), walls.softness);
                let pushed = u.clamp(walls.lower, walls.upper)
                    + s * (softplus(-a.abs()) - softplus(-b.abs()));
                pushed.clamp(walls.lower, walls.upper)
            },
        )
    }

    /// The inverse of [`theta`](Self::theta), after moving a point on a wall `margin` softnesses in.
    pub fn free(&self, theta: &[f64], margin: f64) -> Vec<f64> {
        self.map(
            theta,
            |theta| theta,
            |walls, theta| {
                let s = walls.softness;
                let inside = walls.lower < theta && theta < walls.upper;
                let theta = if inside {
                    theta
                } else {
                    theta.clamp(walls.lower + margin * s, walls.upper - margin * s)
                };
                let (a, b) = walls.depths(theta);
                theta + s * ((-(-a).exp_m1()).ln() - (-(-b).exp_m1()).ln())
            },
        )
    }

    /// `log(dtheta_j / du_j)` for each axis.
    pub fn log_slopes(&self, u: &[f64]) -> Vec<f64> {
        self.map(
            u,
            |_| 0.0,
            |walls, u| {
                let (a, b) = walls.depths(u);
                (-(-a - b).exp_m1()).ln() - softplus(-a) - softplus(-b)
            },
        )
    }

    pub fn log_jacobian(&self, u: &[f64]) -> f64 {
        self.log_slopes(u).iter().sum()
    }

    /// The gradient of [`log_jacobian`](Self::log_jacobian).
    pub fn jacobian_slope(&self, u: &[f64]) -> Vec<f64> {
        self.map(
            u,
            |_| 0.0,
            |walls, u| {
                let (a, b) = walls.depths(u);
                ((-softplus(a)).exp() - (-softplus(b)).exp()) / walls.softness
            },
        )
    }
}
