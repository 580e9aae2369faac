//! A family's distribution given its predictors: the mean, the tails and draws.

use super::Dispersion;
use super::draws;
use super::kernel::{Column, Support};
use super::law::{Law, Zeros};
use super::links::{Link, Logit};
use super::units::check_lengths;
use crate::Result;
use crate::error::require;
use crate::model::{Domain, Param, Params, Prior};
use crate::random::Stream;
use crate::special::log_sum_exp;
use rand::SeedableRng;

/// The most parameters that a kernel can have.
const MAX_PARAMETERS: usize = 3;

/// The values of a kernel's parameters.
pub(super) type Values = [f64; MAX_PARAMETERS];

/// A family of which each parameter is fixed, a hyperparameter, or given by a predictor.
///
/// A unit reads the family's own one or two predictors, then the log of each predicted parameter.
/// `known` is its number of trials or its precision, and 1 in a family that has neither.
#[derive(Clone, Debug)]
pub struct Distribution {
    pub(super) law: Law,
    /// Every parameter. A predicted one stands here as fixed.
    pub(super) params: Params,
    /// The places of the predicted ones among the parameters.
    pub(super) predicted: Vec<usize>,
}

/// What one unit's predictors say.
pub(super) struct Reading {
    pub values: Values,
    /// The kernel's predictor.
    pub eta: f64,
    /// The logit of the probability of a structural zero.
    pub zeta: Option<f64>,
}

impl Distribution {
    pub(super) fn new(law: Law, priors: Vec<Dispersion>, predicted: &[&str]) -> Result<Self> {
        let place = |name: &&str| {
            let found = law.parameters.iter().position(|&p| p == (name, Domain::Positive));
            require!(found.is_some(), "{name} is no positive parameter of this family");
            Ok(found.unwrap_or_default())
        };
        let param = |(&(name, domain), given): (&(&str, Domain), Dispersion)| {
            let prior = if predicted.contains(&name) { Prior::Fixed(1.0) } else { given.prior };
            Param::new(name, domain, prior, given.init)
        };
        let params = Params(law.parameters.iter().zip(priors).map(param).collect::<Result<_>>()?);
        let predicted: Vec<usize> = predicted.iter().map(place).collect::<Result<_>>()?;
        let in_order = predicted.is_sorted_by(|a, b| a < b);
        require!(in_order, "name each predicted parameter once, in the family's order");
        Ok(Self { law, params, predicted })
    }

    /// The number of predictors that a unit reads.
    pub fn width(&self) -> usize {
        self.own_width() + self.predicted.len()
    }

    /// The responses that it gives, besides any structural zero.
    pub fn support(&self) -> Support {
        self.law.support
    }

    /// The name of the column of [`Observations`](super::Observations) that is `known`.
    pub fn known_column(&self) -> Option<&'static str> {
        self.law.column.and_then(|column| match column {
            Column::Trials => Some("n_trials"),
            Column::Precision => Some("precision"),
            Column::Event => None,
        })
    }

    /// Each unit's expected response, per trial if there are trials.
    pub fn mean(&self, theta: &[f64], eta: &[f64], out: &mut [f64]) -> Result<()> {
        self.each(theta, eta, out, |_, Reading { values, eta, zeta }| {
            match zeta.map_or(1.0, |zeta| Logit::probability(-zeta)) {
                0.0 => 0.0,
                share => share * (self.law.mean)(&values, eta),
            }
        })
    }

    /// Each unit's `ln P(Y <= y)` and `ln P(Y > y)`.
    pub fn ln_tails(
        &self,
        theta: &[f64],
        eta: &[f64],
        [y, known]: [&[f64]; 2],
        out: &mut [[f64; 2]],
    ) -> Result<()> {
        check_lengths(out.len(), &[y.len(), known.len()])?;
        self.each(theta, eta, out, |i, Reading { values, eta, zeta }| {
            let [below, above] = (self.law.tails)(&values, y[i], known[i], eta);
            match zeta.filter(|_| y[i] >= 0.0).map(Logit::tails) {
                Some([zero, other]) => [log_sum_exp(&[zero, other + below]), other + above],
                None => [below, above],
            }
        })
    }

    /// A new response for each unit.
    pub fn sample(
        &self,
        theta: &[f64],
        eta: &[f64],
        known: &[f64],
        seed: u64,
        out: &mut [f64],
    ) -> Result<()> {
        check_lengths(out.len(), &[known.len()])?;
        let rng = &mut Stream::seed_from_u64(seed);
        self.each(theta, eta, out, |i, Reading { values, eta, zeta }| match zeta {
            _ if known[i].is_nan() => f64::NAN,
            Some(zeta) if draws::uniform(rng) < Logit::probability(zeta) => 0.0,
            _ => (self.law.sample)(&values, known[i], eta, rng),
        })
    }

    fn each<T>(
        &self,
        theta: &[f64],
        eta: &[f64],
        out: &mut [T],
        mut answer: impl FnMut(usize, Reading) -> T,
    ) -> Result<()> {
        check_lengths(out.len() * self.width(), &[eta.len()])?;
        let values = self.values(theta);
        for (i, (out, eta)) in out.iter_mut().zip(eta.chunks(self.width())).enumerate() {
            *out = answer(i, self.read(values, eta));
        }
        Ok(())
    }

    /// The number of predictors before those of parameters.
    pub(super) fn own_width(&self) -> usize {
        if self.law.zeros == Zeros::None { 1 } else { 2 }
    }

    pub(super) fn values(&self, theta: &[f64]) -> Values {
        let natural = self.params.natural(theta);
        std::array::from_fn(|j| natural.get(j).copied().unwrap_or(f64::NAN))
    }

    pub(super) fn read(&self, mut values: Values, eta: &[f64]) -> Reading {
        for (&place, log) in self.predicted.iter().zip(&eta[self.own_width()..]) {
            values[place] = log.exp();
        }
        match self.law.zeros {
            Zeros::None => Reading { values, eta: eta[0], zeta: None },
            Zeros::Occupancy => Reading { values, eta: eta[1], zeta: Some(-eta[0]) },
            _ => Reading { values, eta: eta[0], zeta: Some(eta[1]) },
        }
    }
}
