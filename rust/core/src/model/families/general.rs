//! The likelihood of any family, row by row: with censoring, late entry, extra zeros and
//! predictors of its parameters.
//!
//! A kernel gives exact derivatives in its own predictor. Those in the log of a parameter are
//! five-point differences, good to about 1e-9, so a kernel needs no code for them.

use super::Observations;
use super::distribution::{Distribution, Reading, Values};
use super::jet::Jet;
use super::kernel::{Column, Row};
use super::law::Zeros;
use super::links::{Link, Logit};
use super::sum::Sum;
use super::taylor::Taylor;
use super::units::{check_lengths, gather};
use crate::Result;
use crate::model::{Likelihood, Params, hyperparameters_from};
use std::iter::zip;
use std::sync::Arc;

/// The most predictors that a unit reads.
pub const MAX_WIDTH: usize = 4;

/// The spacing of the differences, at which their truncation and rounding errors are alike.
const STEP: f64 = 4e-3;

/// What was seen of one response.
#[derive(Clone, Copy)]
enum Seen {
    Value(Row),
    Between([f64; 2]),
}

#[derive(Clone, Copy)]
struct Unit {
    seen: Seen,
    zero: bool,
    known: f64,
    /// Minus infinity, unless the unit entered late.
    entry: f64,
    weight: f64,
}

pub struct General {
    params: Params,
    family: Distribution,
    units: Vec<Unit>,
    /// What a parameter is multiplied by at -2, -1, 1 and 2 steps.
    factors: [f64; 4],
}

hyperparameters_from!(General, params);

impl General {
    /// The likelihood of `data`, which has been checked.
    pub fn new(family: Distribution, data: Observations<'_>) -> Self {
        let law = family.law;
        let unit = |(i, &y): (usize, &f64)| {
            let known = data.known(law.column.filter(|&column| column != Column::Event), i);
            Unit {
                seen: data
                    .interval(i)
                    .map_or_else(|| Seen::Value((law.row)(y, known)), Seen::Between),
                zero: y == 0.0,
                known,
                entry: data.entry.map_or(f64::NEG_INFINITY, |entry| entry[i]),
                weight: data.weight(i),
            }
        };
        let units = data.y.iter().enumerate().map(unit).collect();
        let factors = [-2.0, -1.0, 1.0, 2.0].map(|steps| (steps * STEP).exp());
        Self { params: family.params.clone(), family, units, factors }
    }

    /// The log-likelihood before extra zeros: a density or `P(interval)`, over `P(Y > entry)`.
    fn base(&self, unit: &Unit, values: &Values, eta: f64) -> Jet {
        let law = &self.family.law;
        let seen = match unit.seen {
            Seen::Value(row) => (law.ln_density)(values, row, eta),
            Seen::Between(ends) => law.ln_between(values, ends, unit.known, eta),
        };
        if unit.entry == f64::NEG_INFINITY {
            return seen;
        }
        seen - (law.tail_jets)(values, unit.entry, unit.known, Jet::line(eta, 1.0))[1]
    }

    /// The first and second derivatives of `base` as the logs of the parameters at `places` move
    /// together, and the first derivative of its slope in `eta`.
    fn differences(&self, unit: &Unit, at: &Reading, centre: f64, places: &[usize]) -> [f64; 3] {
        let [a, b, c, d] = self.factors.map(|factor| {
            let mut values = at.values;
            places.iter().for_each(|&place| values[place] *= factor);
            (self.base(unit, &values, at.eta) + -centre).0
        });
        let first = |k: usize| (8.0 * (c[k] - b[k]) - (d[k] - a[k])) * (1.0 / (12.0 * STEP));
        let second = (16.0 * (b[0] + c[0]) - (a[0] + d[0])) * (1.0 / (12.0 * STEP * STEP));
        [first(0), second, first(1)]
    }

    /// `base` in all of a unit's predictors. Without `derivatives`, only its value is right.
    fn expand(&self, unit: &Unit, at: &Reading, derivatives: bool) -> Taylor<MAX_WIDTH> {
        let Distribution { law, predicted, .. } = &self.family;
        let (own, first) = (usize::from(law.zeros == Zeros::Occupancy), self.family.own_width());
        let (mut terms, Jet(centre)) = (Taylor::ZERO, self.base(unit, &at.values, at.eta));
        (terms.value, terms.slope[own], terms.bend[own][own]) = (centre[0], centre[1], centre[2]);
        for (a, &place) in zip(first.., predicted).filter(|_| derivatives) {
            let [slope, bend, cross] = self.differences(unit, at, centre[0], &[place]);
            (terms.slope[a], terms.bend[a][a]) = (slope, bend);
            (terms.bend[a][own], terms.bend[own][a]) = (cross, cross);
            for (b, &other) in zip(first..a, predicted) {
                let both = self.differences(unit, at, centre[0], &[place, other])[1];
                let cross = 0.5 * (both - bend - terms.bend[b][b]);
                (terms.bend[a][b], terms.bend[b][a]) = (cross, cross);
            }
        }
        terms
    }

    /// A unit's weighted log-likelihood.
    fn terms(&self, unit: &Unit, at: &Reading, derivatives: bool) -> Taylor<MAX_WIDTH> {
        let (zeros, base) = (self.family.law.zeros, || self.expand(unit, at, derivatives));
        let Some(zeta) = at.zeta else { return base().times(unit.weight) };
        let way = if zeros == Zeros::Occupancy { [-1.0, 0.0] } else { [0.0, 1.0] };
        let in_zeta = |jet: Jet| Taylor::along(jet, &[way[0], way[1], 0.0, 0.0]);
        let structural = in_zeta(Logit::outcomes(1.0, 0.0, zeta));
        let terms = match zeros {
            _ if !unit.zero => base() + in_zeta(Logit::outcomes(0.0, 1.0, zeta)),
            Zeros::Hurdle => structural,
            _ => {
                // ln(p + (1 - p) f) = ln p + ln(1 + exp(ln f - zeta)).
                let odds = base() + in_zeta(Jet::line(-zeta, -1.0));
                let counted = Logit::outcomes(0.0, 1.0, odds.value) * -1.0;
                if counted.0[1] == 0.0 { structural } else { structural + odds.through(counted) }
            }
        };
        terms.times(unit.weight)
    }

    fn readings(&self, theta: &[f64], eta: &[f64]) -> impl Iterator<Item = (&Unit, Reading)> {
        let values = self.family.values(theta);
        zip(&self.units, eta.chunks(self.width()).map(move |eta| self.family.read(values, eta)))
    }
}

impl Likelihood for General {
    fn units(&self) -> usize {
        self.units.len()
    }

    fn width(&self) -> usize {
        self.family.width()
    }

    fn evaluate(
        &self,
        theta: &[f64],
        eta: &[f64],
        slope: &mut [f64],
        curvature: &mut [f64],
    ) -> Result<f64> {
        let (m, mut sum) = (self.width(), Sum::default());
        check_lengths(self.units() * m, &[eta.len(), slope.len()])?;
        check_lengths(self.units() * m * m, &[curvature.len()])?;
        let out = zip(slope.chunks_mut(m), curvature.chunks_mut(m * m));
        for ((unit, at), (slope, curvature)) in zip(self.readings(theta, eta), out) {
            let terms = self.terms(unit, &at, true);
            terms.write(slope, curvature);
            sum.add(terms.value);
        }
        // A point whose derivatives have overflowed is no place to step to.
        Ok(if curvature.iter().all(|w| w.is_finite()) { sum.total() } else { f64::NAN })
    }

    fn higher(
        &self,
        theta: &[f64],
        eta: &[f64],
        third: &mut [f64],
        fourth: &mut [f64],
    ) -> Result<bool> {
        if self.width() > 1 {
            return Ok(false);
        }
        check_lengths(self.units(), &[eta.len(), third.len(), fourth.len()])?;
        for ((unit, at), (third, fourth)) in zip(self.readings(theta, eta), zip(third, fourth)) {
            Jet([_, _, _, *third, *fourth]) =
                self.base(unit, &at.values, at.eta).times(unit.weight);
        }
        Ok(true)
    }

    fn subset(&self, units: &[usize]) -> Option<Arc<dyn Likelihood>> {
        let (params, family) = (self.params.clone(), self.family.clone());
        Some(Arc::new(Self { params, family, units: gather(&self.units, units)?, ..*self }))
    }

    fn pointwise(&self, theta: &[f64], eta: &[f64], out: &mut [f64]) -> Result<()> {
        check_lengths(self.units() * self.width(), &[eta.len()])?;
        check_lengths(self.units(), &[out.len()])?;
        for ((unit, at), out) in zip(self.readings(theta, eta), out) {
            *out = self.terms(unit, &at, false).value;
        }
        Ok(())
    }
}
