//! The penalised-complexity prior of BYM2's mix, without the graph's eigenvalues.

use super::Structure;
use crate::Result;
use crate::error::require;
use crate::model::Cholesky;
use std::f64::consts::PI;

/// The number of factorisations, and of terms in the interpolant.
const NODES: usize = 20;

/// Exponential in `d = sqrt(2 KL)`, the distance of `(1 - mix) I + mix R⁺` from `I`.
///
/// The divergence leaves out the constrained directions, which belong to the intercept, so `d(1)`
/// is finite and the exponential is truncated there.
pub struct PcMix {
    /// The Chebyshev series of `log(d / mix)` in `log((mix + a) / (1 - mix + b))`. The margins
    /// `a` and `b` bound the spectrum, which keeps every singularity far from the interval.
    series: [f64; NODES],
    margins: (f64, f64),
    rate: f64,
    ln_integral: f64,
}

impl PcMix {
    /// The prior with `P(mix < below) = probability`. `trace` is that of `R⁺`.
    pub fn new(structure: &Structure, trace: f64, below: f64, probability: f64) -> Result<Self> {
        let (pattern, nullity) = (&structure.pattern, structure.null_space.pins.len() as f64);
        require!(nullity > 0.0, "PCMix needs a graph with at least one pair of neighbours");
        let largest = structure.values.iter().copied().fold(0.0, f64::max);
        let margins = (1.0 / trace, 0.5 / largest);
        let mut prior = Self { series: [0.0; NODES], margins, rate: 0.0, ln_integral: 0.0 };
        let (cholesky, (centre, radius)) = (Cholesky::new(pattern, &[])?, prior.interval());
        for node in 0..NODES {
            let angle = PI * (node as f64 + 0.5) / NODES as f64;
            let odds = (centre + radius * angle.cos()).exp();
            let mix = (odds * (1.0 + margins.1) - margins.0) / (1.0 + odds);
            let blend = |((i, j), r): (_, &f64)| (1.0 - mix) * r + if i == j { mix } else { 0.0 };
            let values: Vec<f64> = pattern.entries().zip(&structure.values).map(blend).collect();
            let log_det = cholesky.log_det(&values) - nullity * mix.ln() - structure.log_det;
            let squared = mix * (trace - pattern.n() as f64 + nullity) - log_det;
            let height = 0.5 * squared.ln() - mix.ln();
            for (k, term) in prior.series.iter_mut().enumerate() {
                let weight = if k == 0 { 1.0 } else { 2.0 } / NODES as f64;
                *term += weight * height * (k as f64 * angle).cos();
            }
        }
        let (near, far) = (prior.distance(below).0, prior.distance(1.0).0);
        let (mut low, mut high) = (-700.0 / far, 700.0 / near);
        for _ in 0..100 {
            prior.rate = 0.5 * (low + high);
            let mass = prior.integral(near) / prior.integral(far);
            *(if mass < probability { &mut low } else { &mut high }) = prior.rate;
        }
        prior.ln_integral = prior.integral(far).ln();
        require!(prior.ln_integral.is_finite(), "PCMix fails on this graph; use Beta or Uniform");
        Ok(prior)
    }

    pub fn log_density(&self, mix: f64) -> f64 {
        let (distance, slope) = self.distance(mix);
        slope.ln() - self.rate * distance - self.ln_integral
    }

    /// The integral of `exp(-rate d)` from zero.
    fn integral(&self, distance: f64) -> f64 {
        if self.rate == 0.0 { distance } else { -(-self.rate * distance).exp_m1() / self.rate }
    }

    /// The centre and the half-width of the series' interval.
    fn interval(&self) -> (f64, f64) {
        let (a, b) = self.margins;
        let (low, high) = ((a / (1.0 + b)).ln(), ((1.0 + a) / b).ln());
        (0.5 * (low + high), 0.5 * (high - low))
    }

    /// `d` and its derivative.
    fn distance(&self, mix: f64) -> (f64, f64) {
        let (above, below) = (mix + self.margins.0, 1.0 - mix + self.margins.1);
        let (centre, radius) = self.interval();
        let x = ((above / below).ln() - centre) / radius;
        // The polynomials T_k and U_(k-1), for T_k' = k U_(k-1).
        let (mut t, mut u, mut height, mut slope) = (1.0, 0.0, 0.0, 0.0);
        for (k, term) in self.series.iter().enumerate() {
            height += term * t;
            slope += term * k as f64 * u;
            (t, u) = (x * t - (1.0 - x * x) * u, x * u + t);
        }
        let stretch = (above.recip() + below.recip()) / radius;
        (mix * height.exp(), height.exp() * (1.0 + mix * slope * stretch))
    }
}
