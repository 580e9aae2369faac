//! A kernel behind plain functions, with the extra zeros that wrap it.

use super::Observations;
use super::jet::{Jet, Number};
use super::kernel::{Column, Kernel, Predicted, Row, Support};
use super::single::single;
use super::zeros::zeros;
use crate::model::{Domain, Likelihood, Params};
use crate::random::Stream;
use std::sync::Arc;

/// How a family's zeros arise.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Zeros {
    /// From the kernel, if at all.
    None,
    /// From the kernel or, with a probability whose logit is the second predictor, structurally.
    Inflated,
    /// Only structurally, with a probability whose logit is the second predictor.
    Hurdle,
    /// As `Inflated`, but the first predictor is the logit of *no* structural zero, and the
    /// kernel reads the second.
    Occupancy,
}

type Loops = fn(Observations<'_>, Params) -> Arc<dyn Likelihood>;

/// Every function takes the kernel's parameters first, so each row can have its own.
#[derive(Clone, Copy, Debug)]
pub struct Law {
    pub parameters: &'static [(&'static str, Domain)],
    pub support: Support,
    pub column: Option<Column>,
    pub zeros: Zeros,
    /// The vector loops, which serve whenever no parameter has a predictor and no row an interval.
    pub loops: Option<Loops>,
    pub predicted_loops: Option<Predicted>,
    pub row: fn(f64, f64) -> Row,
    pub ln_density: fn(&[f64], Row, f64) -> Jet,
    pub tails: fn(&[f64], f64, f64, f64) -> [f64; 2],
    pub tail_jets: fn(&[f64], f64, f64, Jet) -> [Jet; 2],
    pub mean: fn(&[f64], f64) -> f64,
    pub sample: fn(&[f64], f64, f64, &mut Stream) -> f64,
}

impl Law {
    /// A family that is evaluated row by row.
    pub fn scalar<K: Kernel>(zeros: Zeros) -> Self {
        Self {
            parameters: K::PARAMETERS,
            support: K::SUPPORT,
            column: K::COLUMN,
            zeros,
            loops: None,
            predicted_loops: K::PREDICTED.filter(|_| zeros == Zeros::None),
            row: K::row,
            ln_density: ln_density::<K>,
            tails: tails::<K, f64>,
            tail_jets: tails::<K, Jet>,
            mean: |parameters, eta| K::at(parameters).mean(eta),
            sample: |parameters, known, eta, rng| K::at(parameters).sample(known, eta, rng),
        }
    }

    pub fn of<K: Kernel>() -> Self {
        Self { loops: Some(single::<K>), ..Self::scalar::<K>(Zeros::None) }
    }

    pub fn inflated<K: Kernel>() -> Self {
        Self { loops: Some(zeros::<K, true>), ..Self::scalar::<K>(Zeros::Inflated) }
    }

    pub fn hurdle<K: Kernel>() -> Self {
        Self { loops: Some(zeros::<K, false>), ..Self::scalar::<K>(Zeros::Hurdle) }
    }

    /// `ln P(low < Y <= high)` of a continuous response, from the tails in which nothing cancels.
    pub fn ln_between(&self, parameters: &[f64], ends: [f64; 2], known: f64, eta: f64) -> Jet {
        let [[below_low, above_low], [below_high, above_high]] =
            ends.map(|y| (self.tail_jets)(parameters, y, known, Jet::line(eta, 1.0)));
        let (whole, cut) = match below_high.value() < above_low.value() {
            true => (below_high, below_low),
            false => (above_low, above_high),
        };
        if cut.value() == f64::NEG_INFINITY { whole } else { whole + (cut - whole).complement() }
    }
}

fn ln_density<K: Kernel>(parameters: &[f64], row: Row, eta: f64) -> Jet {
    let kernel = K::at(parameters);
    kernel.terms(row, eta) + kernel.constant(K::class(row))
}

/// [`Kernel::tails`] at any `y`.
fn tails<K: Kernel, N: Number>(parameters: &[f64], y: f64, known: f64, eta: N) -> [N; 2] {
    let y = if K::SUPPORT.is_discrete() { y.floor() } else { y };
    let logs = match K::SUPPORT.ends(known) {
        _ if y.is_nan() || known.is_nan() => [f64::NAN; 2],
        (_, top) if y >= top => [0.0, f64::NEG_INFINITY],
        _ if !K::SUPPORT.holds(y, known) => [f64::NEG_INFINITY, 0.0],
        _ => return K::at(parameters).tails(y, known, eta),
    };
    logs.map(N::constant)
}
