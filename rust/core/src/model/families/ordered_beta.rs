//! The ordered beta family (Kubinec 2023), for proportions that can be exactly zero or one.
//!
//! A logistic variable about `eta` gives 0 below `cut`, 1 above `cut + gap`, and between them a
//! beta proportion whose mean has the logit `eta`.

use super::beta::Beta;
use super::draws;
use super::jet::{Jet, Number};
use super::kernel::{Kernel, Row, Support};
use super::links::{Link, Logit};
use crate::model::Domain;
use crate::random::Stream;
use crate::special::log_sum_exp;

pub struct OrderedBeta {
    inside: Beta,
    cut: f64,
    gap: f64,
}

impl OrderedBeta {
    /// The log probabilities of a zero, of a response between the ends, and of a one.
    fn shares(&self, eta: f64) -> [Jet; 3] {
        let [not_zero, zero] = Logit::tails(Jet::line(eta - self.cut, 1.0));
        let [one, not_one] = Logit::tails(Jet::line(eta - self.cut - self.gap, 1.0));
        [zero, not_zero + not_one + (-self.gap).complement(), one]
    }
}

impl Kernel for OrderedBeta {
    const PARAMETERS: &[(&str, Domain)] =
        &[("phi", Domain::Positive), ("cut", Domain::Real), ("gap", Domain::Positive)];
    const SUPPORT: Support = Support::ClosedProportion;

    fn at(parameters: &[f64]) -> Self {
        Self { inside: Beta::at(parameters), cut: parameters[1], gap: parameters[2] }
    }

    fn row(y: f64, known: f64) -> Row {
        let [ln_y, ln_rest, _] = Beta::row(y, known);
        [ln_y, ln_rest, y]
    }

    fn terms(&self, row @ [.., y]: Row, eta: f64) -> Jet {
        let [zero, between, one] = self.shares(eta);
        match y {
            0.0 => zero,
            1.0 => one,
            _ => between + self.inside.terms(row, eta),
        }
    }

    fn tails<N: Number>(&self, y: f64, known: f64, eta: N) -> [N; 2] {
        let [zero, between, one] = self.shares(eta.value()).map(Jet::value);
        let [below, above] = match y {
            0.0 => [f64::NEG_INFINITY, 0.0],
            _ => self.inside.tails(y, known, eta.value()),
        };
        [[zero, between + below], [one, between + above]]
            .map(|logs| N::constant(log_sum_exp(&logs)))
    }

    fn mean(&self, eta: f64) -> f64 {
        let [_, between, one] = self.shares(eta).map(|share| share.value().exp());
        one + between * self.inside.mean(eta)
    }

    fn sample(&self, known: f64, eta: f64, rng: &mut Stream) -> f64 {
        let [zero, _, one] = self.shares(eta).map(|share| share.value().exp());
        match draws::uniform(rng) {
            chance if chance < zero => 0.0,
            chance if chance < zero + one => 1.0,
            _ => self.inside.sample(known, eta, rng),
        }
    }
}
