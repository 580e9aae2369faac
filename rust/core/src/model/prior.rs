//! Priors of scalar parameters, stated on the natural scale.

use super::families::incomplete::incomplete_beta;
use crate::Result;
use crate::error::require;
use libm::{erfc, lgamma};
use std::f64::consts::{FRAC_1_SQRT_2, LN_2, PI, TAU};

/// The prior of one parameter. It is truncated to the parameter's domain and renormalised.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Prior {
    /// A known value, which takes the parameter out of `theta`.
    Fixed(f64),
    /// The normal distribution.
    Normal {
        /// The centre.
        mean: f64,
        /// The standard deviation.
        sd: f64,
    },
    /// Student's t distribution.
    StudentT {
        /// The degrees of freedom.
        df: f64,
        /// The centre.
        mean: f64,
        /// The scale.
        scale: f64,
    },
    /// Density proportional to `exp(-|x - mean| / scale)`.
    Laplace {
        /// The centre.
        mean: f64,
        /// The mean distance from it.
        scale: f64,
    },
    /// The size of a centred normal variable.
    HalfNormal {
        /// That variable's standard deviation.
        sd: f64,
    },
    /// The size of a centred Student-t variable.
    HalfT {
        /// The degrees of freedom.
        df: f64,
        /// That variable's scale.
        scale: f64,
    },
    /// Density `rate exp(-rate x)`, which is also the penalised-complexity prior of an sd.
    Exponential {
        /// One over the mean.
        rate: f64,
    },
    /// Flat between two ends.
    Uniform {
        /// The lower end.
        low: f64,
        /// The upper end.
        high: f64,
    },
    /// A variable whose log is normal.
    LogNormal {
        /// The mean of the log.
        mu: f64,
        /// The standard deviation of the log.
        sd: f64,
    },
    /// Density proportional to `x^(a-1) (1-x)^(b-1)`.
    Beta {
        /// The first shape.
        a: f64,
        /// The second shape.
        b: f64,
    },
    /// Density proportional to `x^(shape-1) exp(-rate x)`.
    Gamma {
        /// The shape.
        shape: f64,
        /// The shape over the mean.
        rate: f64,
    },
    /// Density proportional to `det(R)^(eta-1)`, which is `(1-x²)^(eta-1)` for one correlation.
    Lkj {
        /// One is flat, and more draws correlations towards zero.
        eta: f64,
    },
    /// Exponential in `sqrt(-log(1-x²))`, a correlation's distance from zero (Sørbye and Rue, 2017).
    PcCorrelation {
        /// The rate of that exponential.
        rate: f64,
    },
    /// Exponential in one over a Matérn range, in two dimensions (Fuglstad et al., 2019).
    PcRange {
        /// The rate of that exponential.
        rate: f64,
    },
    /// Exponential in BYM2's distance from an unstructured field (Riebler et al., 2016). The
    /// distance depends on the graph, so only that block can use it.
    PcMix {
        /// A share of the variance.
        below: f64,
        /// The probability that the share is smaller.
        probability: f64,
    },
    /// The inner prior, put on `1/x²`.
    OnPrecision(Box<Prior>),
}

/// A value, with the logs of its distances from the ends of its interval. Those stay accurate
/// where the value itself has rounded to an end.
#[derive(Clone, Copy)]
pub(super) struct Point {
    pub x: f64,
    pub ln_above: f64,
    pub ln_below: f64,
}

impl Prior {
    /// The ends of the support.
    pub(super) fn support(&self) -> (f64, f64) {
        match self {
            Self::Fixed(_) | Self::Normal { .. } | Self::StudentT { .. } | Self::Laplace { .. } => {
                (f64::NEG_INFINITY, f64::INFINITY)
            }
            Self::Uniform { low, high } => (*low, *high),
            Self::Beta { .. } | Self::PcMix { .. } => (0.0, 1.0),
            Self::Lkj { .. } | Self::PcCorrelation { .. } => (-1.0, 1.0),
            Self::OnPrecision(inner) => {
                let (low, high) = inner.support();
                (high.max(0.0).powf(-0.5), low.max(0.0).powf(-0.5))
            }
            _ => (0.0, f64::INFINITY),
        }
    }

    /// Refuses numbers that define no distribution.
    pub(crate) fn check(&self, name: &str) -> Result<()> {
        let positive = |x: f64| x > 0.0 && x.is_finite();
        let valid = match *self {
            Self::Fixed(value) => value.is_finite(),
            Self::StudentT { df, mean, scale } => {
                mean.is_finite() && positive(df) && positive(scale)
            }
            Self::Normal { mean, sd }
            | Self::LogNormal { mu: mean, sd }
            | Self::Laplace { mean, scale: sd } => mean.is_finite() && positive(sd),
            Self::Uniform { low, high } => positive(high - low),
            Self::HalfNormal { sd: a }
            | Self::Exponential { rate: a }
            | Self::Lkj { eta: a }
            | Self::PcCorrelation { rate: a }
            | Self::PcRange { rate: a } => positive(a),
            Self::HalfT { df: a, scale: b }
            | Self::Beta { a, b }
            | Self::Gamma { shape: a, rate: b } => positive(a) && positive(b),
            Self::PcMix { below, probability } => {
                [below, probability].iter().all(|&p| p > 0.0 && p < 1.0)
            }
            Self::OnPrecision(ref inner) => return inner.check(name),
        };
        require!(valid, "{name}: the prior {self:?} has a number out of range");
        Ok(())
    }

    /// The log density, less the terms that do not depend on the value.
    pub(super) fn ln_kernel(&self, point: Point) -> f64 {
        let Point { x, ln_above, ln_below } = point;
        match *self {
            Self::Fixed(_) | Self::Uniform { .. } | Self::PcMix { .. } => 0.0,
            Self::Normal { mean, sd } => -0.5 * ((x - mean) / sd).powi(2),
            Self::StudentT { df, mean, scale } => {
                -0.5 * (df + 1.0) * (((x - mean) / scale).powi(2) / df).ln_1p()
            }
            Self::Laplace { mean, scale } => -(x - mean).abs() / scale,
            Self::HalfNormal { sd } => -0.5 * (x / sd).powi(2),
            Self::HalfT { df, scale } => {
                -0.5 * (df + 1.0) * softplus(2.0 * (ln_above - scale.ln()) - df.ln())
            }
            Self::Exponential { rate } => -rate * x,
            Self::LogNormal { mu, sd } => -0.5 * ((ln_above - mu) / sd).powi(2) - ln_above,
            Self::Beta { a, b } => (a - 1.0) * ln_above + (b - 1.0) * ln_below,
            Self::Gamma { shape, rate } => (shape - 1.0) * ln_above - rate * x,
            Self::Lkj { eta } => (eta - 1.0) * (ln_above + ln_below),
            Self::PcCorrelation { rate } => {
                let ln_far = if x < 0.0 { ln_above } else { ln_below };
                let squared =
                    if x.abs() < 0.5 { -(-x * x).ln_1p() } else { -ln_far - x.abs().ln_1p() };
                let ln_ratio = if squared > 1e-300 { 0.5 * (x * x / squared).ln() } else { 0.0 };
                ln_ratio + squared - rate * squared.sqrt()
            }
            Self::PcRange { rate } => -2.0 * ln_above - rate / x,
            Self::OnPrecision(ref inner) => {
                let (low, high) = self.support();
                let ln_x = if low == 0.0 { ln_above } else { x.ln() };
                let precision = (-2.0 * ln_x).exp();
                // Only a beta prior reads the distance from the upper end, 1 - 1/x².
                let ln_below =
                    if high.is_finite() { 0.0 } else { ln_above + x.ln_1p() - 2.0 * ln_x };
                inner.ln_kernel(Point { x: precision, ln_above: -2.0 * ln_x, ln_below }) + LN_2
                    - 3.0 * ln_x
            }
        }
    }

    /// The log of the kernel's integral over part of the support, or `None` if the prior has no
    /// meaning on that part.
    pub(super) fn ln_integral(&self, low: f64, high: f64) -> Option<f64> {
        let normal = |mean: f64, sd: f64, low: f64, high: f64| {
            sd.ln() + 0.5 * TAU.ln() + ln_normal_mass((low - mean) / sd, (high - mean) / sd)
        };
        let ln_beta = |a: f64, b: f64| lgamma(a) + lgamma(b) - lgamma(a + b);
        let whole = (low, high) == self.support();
        Some(match *self {
            Self::Normal { mean, sd } => normal(mean, sd, low, high),
            Self::Laplace { mean, scale } => {
                // The kernel's integral from the mean to x, which is odd in x - mean.
                let from_mean = |x: f64| (-(x - mean).abs() / scale).exp_m1().copysign(x - mean);
                (scale * (from_mean(high) - from_mean(low))).ln()
            }
            Self::StudentT { df, mean, scale } => {
                let [a, b] = [low, high].map(|x| (x - mean) / scale);
                let (near, far) = if b < 0.0 { (-b, -a) } else { (a, b) };
                let mass = student_tail(df, near) - student_tail(df, far);
                (mass * scale * df.sqrt()).ln() + ln_beta(0.5 * df, 0.5)
            }
            Self::HalfNormal { sd } => normal(0.0, sd, low, high),
            Self::LogNormal { mu, sd } => normal(mu, sd, low.ln(), high.ln()),
            Self::Uniform { .. } => (high - low).ln(),
            Self::Exponential { rate } => (-(-rate * high).exp_m1() / rate).ln(),
            Self::PcCorrelation { rate } => ((high - low) / rate).ln(),
            Self::HalfT { df, scale } if whole => {
                (0.5 * scale * (df * PI).sqrt()).ln() + lgamma(0.5 * df) - lgamma(0.5 * (df + 1.0))
            }
            Self::Beta { a, b } if whole => ln_beta(a, b),
            Self::Gamma { shape, rate } if whole => lgamma(shape) - shape * rate.ln(),
            Self::Lkj { eta } if whole => ln_beta(eta, eta) + (2.0 * eta - 1.0) * LN_2,
            Self::PcRange { rate } if whole => -rate.ln(),
            Self::OnPrecision(ref inner) if whole => {
                let (low, high) = inner.support();
                inner.ln_integral(low.max(0.0), high)?
            }
            _ => return None,
        })
    }
}

/// `log(1 + exp(t))`.
pub(super) fn softplus(t: f64) -> f64 {
    t.max(0.0) + (-t.abs()).exp().ln_1p()
}

/// `P(T > z)` for Student's t, which for a positive `z` is `I(df / (df + z²); df / 2, 1 / 2) / 2`.
fn student_tail(df: f64, z: f64) -> f64 {
    let tail = match z * z / df {
        0.0 => 0.5,
        f64::INFINITY => 0.0,
        ratio => {
            let logs = [-ratio.ln_1p(), -ratio.recip().ln_1p()];
            0.5 * incomplete_beta([0.5 * df, 0.5], logs)[0].exp()
        }
    };
    if z < 0.0 { 1.0 - tail } else { tail }
}

/// The log probability that a standard normal variable lies between `a` and `b`.
fn ln_normal_mass(a: f64, b: f64) -> f64 {
    // Beyond 30 the tail is the density times Mills' ratio, by its asymptotic series.
    let ln_tail = |z: f64| match z < 30.0 {
        true => (0.5 * erfc(z * FRAC_1_SQRT_2)).ln(),
        false => {
            let r = (z * z).recip();
            -0.5 * (z * z + TAU.ln()) - z.ln() + (r * (r * (3.0 - 15.0 * r) - 1.0)).ln_1p()
        }
    };
    let (near, far) = if b < 0.0 { (-b, -a) } else { (a, b) };
    ln_tail(near) + (-(ln_tail(far) - ln_tail(near)).exp_m1()).ln()
}
