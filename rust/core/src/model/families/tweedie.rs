//! The Tweedie family, with mean `mu = exp(eta)` and variance `phi mu^power`, for a power between
//! one and two.
//!
//! A response is the sum of a Poisson number of gamma pieces. That number has the mean
//! `mu^(2 - power) / (phi (2 - power))`, and each piece the shape `(2 - power) / (power - 1)`.

use super::draws;
use super::incomplete::incomplete_gamma;
use super::jet::{Jet, Number};
use super::kernel::{Class, Kernel, Row, Support};
use super::special::{ln_factorial_excess, ln_gamma_excess};
use crate::elementary::exp;
use crate::model::Domain;
use crate::random::Stream;
use std::cell::Cell;

/// A term this far below the largest, in logs, adds nothing.
const NEGLIGIBLE: f64 = 36.0;

/// Terms at this many points per sd of the number of pieces add up to the whole series, to 1e-19.
const PER_SD: f64 = 1.5;

/// The most terms on either side. A series that needs more has lost its digits to rounding.
const MAX_TERMS: u32 = 1000;

pub struct Tweedie {
    phi: f64,
    /// `2 - power` and `power - 1`, or NaN for a power out of range.
    rise: f64,
    fall: f64,
    /// The parts of the series' first terms that all rows share, once they have been needed.
    shared: [Cell<Option<(f64, f64)>>; 96],
}

impl Tweedie {
    fn shape(&self) -> f64 {
        self.rise / self.fall
    }

    /// The log of the expected number of pieces.
    fn ln_pieces(&self, eta: f64) -> f64 {
        self.rise * eta - (self.phi * self.rise).ln()
    }

    /// `ln j`, and what `ln j! + ln Γ(j shape)` has beyond the leading terms of Stirling's series.
    fn shared(&self, j: f64) -> (f64, f64) {
        let slot = self.shared.get(j as usize);
        slot.and_then(Cell::get).unwrap_or_else(|| {
            let parts = (j.ln(), ln_factorial_excess(j) + ln_gamma_excess(j * self.shape()));
            slot.inspect(|slot| slot.set(Some(parts)));
            parts
        })
    }

    /// The log of the sum over `j = 1, 2, …` pieces of terms that peak near `j = peak`.
    fn series(&self, peak: f64, ln_term: impl Fn(f64) -> f64) -> f64 {
        let stride = ((peak * self.fall).sqrt() / PER_SD).floor().max(1.0);
        let stride = if peak * (1.0 + self.shape()) > 3.0 * NEGLIGIBLE { stride } else { 1.0 };
        let start = peak.round().max(1.0);
        let (mut top, mut total) = (ln_term(start), 1.0);
        for step in [stride, -stride] {
            for j in (1..MAX_TERMS).map(|k| start + f64::from(k) * step).take_while(|&j| j >= 1.0) {
                match ln_term(j) - top {
                    above if above > 0.0 => (top, total) = (top + above, total * exp(-above) + 1.0),
                    below if below > -NEGLIGIBLE => total += exp(below),
                    _ => break,
                }
            }
        }
        top + (total * stride).ln()
    }
}

impl Kernel for Tweedie {
    const PARAMETERS: &[(&str, Domain)] = &[("phi", Domain::Positive), ("power", Domain::Positive)];
    const SUPPORT: Support = Support::NonNegative;

    fn at(parameters: &[f64]) -> Self {
        let power = Some(parameters[1]).filter(|&p| p > 1.0 && p < 2.0).unwrap_or(f64::NAN);
        let shared = [const { Cell::new(None) }; _];
        Self { phi: parameters[0], rise: 2.0 - power, fall: power - 1.0, shared }
    }

    fn row(y: f64, _: f64) -> Row {
        if y > 0.0 { [y.ln(), 1.0, 0.0] } else { [0.0; 3] }
    }

    fn class([ln_y, positive, _]: Row) -> Class {
        [ln_y, positive]
    }

    /// The log density at a mean of `y` itself.
    fn constant(&self, [ln_y, positive]: Class) -> f64 {
        if positive == 0.0 {
            return 0.0;
        }
        let (ln_peak, sharpness) = (self.ln_pieces(ln_y), 1.0 / self.fall);
        let peak = exp(ln_peak);
        let ln_term = |j: f64| {
            let (ln_j, excess) = self.shared(j);
            let ln_ratio = if j < 1e3 { ln_peak - ln_j } else { ((peak - j) / j).ln_1p() };
            sharpness * (j * ln_ratio + (j - peak)) - excess
        };
        self.series(peak, ln_term) - ln_y
    }

    /// The series has its zeros about `π (power - 1) / (2 - power)` from the real line of `ln y`.
    fn has_smooth_constant(&self) -> bool {
        self.shape() <= 4.0
    }

    /// Minus the deviance over `2 phi`.
    #[inline(always)]
    fn terms(&self, [ln_y, positive, _]: Row, eta: f64) -> Jet {
        let power = |rate: f64| Jet([exp(rate * (eta - ln_y)); 5]).stretched(rate) + -positive;
        let rising = power(self.rise) * (1.0 / self.rise);
        (rising + power(-self.fall).times(positive / self.fall))
            * (-exp(self.rise * ln_y) / self.phi)
    }

    /// Sums the tail that lies away from the mean, over the number of pieces.
    fn tails<N: Number>(&self, y: f64, _: f64, eta: N) -> [N; 2] {
        let (ln_rate, ln_y) = (self.ln_pieces(eta.value()), y.ln());
        let rate = ln_rate.exp();
        if y == 0.0 {
            return [-rate, (-rate).complement()].map(N::constant);
        }
        let ln_x = ln_y - self.fall * eta.value() - (self.phi * self.fall).ln();
        let side = usize::from(ln_y > eta.value());
        let ln_term = |j: f64| {
            let ln_mass = j * (ln_rate - j.ln()) + (j - rate) - ln_factorial_excess(j);
            ln_mass + incomplete_gamma(j * self.shape(), ln_x)[side]
        };
        let sum = self.series(self.ln_pieces(ln_y).exp(), ln_term);
        let far = if side == 0 { crate::special::log_sum_exp(&[sum, -rate]) } else { sum };
        let mut tails = [far.complement(); 2];
        tails[side] = far;
        tails.map(N::constant)
    }

    fn mean(&self, eta: f64) -> f64 {
        exp(eta)
    }

    fn sample(&self, _: f64, eta: f64, rng: &mut Stream) -> f64 {
        match draws::poisson(self.ln_pieces(eta).exp(), rng) {
            0.0 => 0.0,
            n => draws::gamma(n * self.shape(), rng) * self.phi * self.fall * exp(self.fall * eta),
        }
    }
}
