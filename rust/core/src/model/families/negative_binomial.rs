//! The negative binomial family: `y` successes and `phi` failures at log odds `eta - ln phi`.

use super::draws;
use super::incomplete::incomplete_beta;
use super::jet::{Jet, Number};
use super::kernel::{Class, Kernel, Predicted, Row, Support};
use super::links::{Link, Logit};
use super::special::{ln_choose, ln_rising};
use super::taylor::Taylor;
use super::truncated::Count;
use super::wide::{Unit, pairs};
use crate::elementary::exp;
use crate::model::Domain;
use crate::random::Stream;

pub struct NegativeBinomial {
    phi: f64,
    ln_phi: f64,
}

impl Kernel for NegativeBinomial {
    const PARAMETERS: &[(&str, Domain)] = &[("phi", Domain::Positive)];
    const SUPPORT: Support = Support::Count;
    const PREDICTED: Option<Predicted> =
        Some(|data| pairs(data, |y, _, weight| Dispersed([y, libm::lgamma(y + 1.0), weight])));

    fn at(parameters: &[f64]) -> Self {
        Self { phi: parameters[0], ln_phi: parameters[0].ln() }
    }

    fn row(y: f64, _: f64) -> Row {
        [y, 0.0, 0.0]
    }

    fn class([y, ..]: Row) -> Class {
        [y, 0.0]
    }

    fn constant(&self, [y, _]: Class) -> f64 {
        ln_choose(y, self.phi) - (y / self.phi).ln_1p()
    }

    #[inline(always)]
    fn terms(&self, row: Row, eta: f64) -> Jet {
        self.finish(row, eta, self.head(eta))
    }

    #[inline(always)]
    fn head(&self, eta: f64) -> f64 {
        Logit::head(eta - self.ln_phi)
    }

    #[inline(always)]
    fn finish(&self, [y, ..]: Row, eta: f64, head: f64) -> Jet {
        Logit::finish(y, self.phi, eta - self.ln_phi, head)
    }

    fn tails<N: Number>(&self, y: f64, _: f64, eta: N) -> [N; 2] {
        let [ln_p, ln_q] = Logit::tails(eta + -self.ln_phi);
        incomplete_beta([self.phi, y + 1.0].map(N::constant), [ln_q, ln_p])
    }

    fn mean(&self, eta: f64) -> f64 {
        eta.exp()
    }

    fn sample(&self, _: f64, eta: f64, rng: &mut Stream) -> f64 {
        draws::poisson(draws::gamma(self.phi, rng) * (eta - self.ln_phi).exp(), rng)
    }
}

impl Count for NegativeBinomial {
    #[inline(always)]
    fn ln_hazard(&self, eta: f64) -> Jet {
        let log_odds = eta - self.ln_phi;
        let per_failure = Logit::outcomes(0.0, 1.0, log_odds) * -1.0;
        let direct = Jet::ln(per_failure.value()).of(per_failure) + self.ln_phi;
        let series = Jet::line(eta, 1.0) + Jet([-0.5 * per_failure.value(); 5]);
        if log_odds < -18.0 { series } else { direct }
    }
}

/// A count, the log of its factorial and its weight, which read `eta` and `ln phi`.
#[derive(Clone, Copy)]
struct Dispersed([f64; 3]);

impl Unit<2> for Dispersed {
    #[inline(always)]
    fn terms(&self, [eta, ln_phi]: [f64; 2]) -> Taylor<2> {
        let (Self([y, ln_factorial, weight]), phi) = (*self, exp(ln_phi));
        let rising = ln_rising(phi, y).of(Jet([phi; 5])) + -ln_factorial;
        let mut terms = Taylor::along(Logit::outcomes(y, phi, eta - ln_phi), &[1.0, -1.0])
            + Taylor::along(rising, &[0.0, 1.0]);
        // So far phi has been held still where it counts the failures.
        let Jet([failures, slope, ..]) = Logit::outcomes(0.0, phi, eta - ln_phi);
        terms.slope[1] += failures;
        terms.bend[0][1] += slope;
        terms.bend[1][0] += slope;
        terms.bend[1][1] += failures - 2.0 * slope;
        terms.times(weight)
    }
}
