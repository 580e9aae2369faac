//! Draws from standard distributions. Parameters that define none give NaN.

use super::links::{Link, Logit};
use crate::random::Stream;
use rand::RngExt;
use rand_distr::{Beta, Binomial, Gamma, Poisson, StandardNormal};

/// From this mean up, a count's noise is lost in its rounding.
const NOISELESS: f64 = 1e18;

pub fn uniform(rng: &mut Stream) -> f64 {
    rng.random()
}

pub fn normal(rng: &mut Stream) -> f64 {
    rng.sample(StandardNormal)
}

/// With a scale of one.
pub fn gamma(shape: f64, rng: &mut Stream) -> f64 {
    Gamma::new(shape, 1.0).map_or(f64::NAN, |law| rng.sample(law))
}

/// With precision `phi`, and a mean whose logit is `eta`.
pub fn beta(phi: f64, eta: f64, rng: &mut Stream) -> f64 {
    let [a, b] = [eta, -eta].map(|eta| phi * Logit::probability(eta) + 1e-300);
    Beta::new(a, b).map_or(f64::NAN, |law| rng.sample(law))
}

pub fn poisson(mean: f64, rng: &mut Stream) -> f64 {
    if mean == 0.0 || mean >= NOISELESS {
        return mean;
    }
    Poisson::new(mean).map_or(f64::NAN, |law| rng.sample(law))
}

pub fn binomial(trials: f64, p: f64, rng: &mut Stream) -> f64 {
    match Binomial::new(trials as u64, p) {
        Ok(law) if trials as u64 as f64 == trials => rng.sample(law) as f64,
        _ => f64::NAN,
    }
}
