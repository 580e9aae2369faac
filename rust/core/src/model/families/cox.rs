//! Proportional hazards, with the log of the baseline's cumulative hazard among the coefficients.
//!
//! A unit reads `z`, the log of its cumulative hazard at the last event time that it saw; then the
//! `gap` down to that at the event time before; and, if any unit entered late, the `span` down to
//! that at its entry. It is the Poisson likelihood of every step of the hazard that the unit lived
//! through, added up, so no unit needs more than one row.

use super::jet::Jet;
use super::taylor::Taylor;
use super::thresholds::{floored, ln_share};
use super::units::check_lengths;
use super::wide::{Unit, Wide};
use crate::Result;
use crate::elementary::exp;
use crate::error::require;
use crate::model::Likelihood;
use std::sync::Arc;

/// The data of a Cox likelihood. Every slice has one entry per unit.
#[derive(Clone, Copy, Debug)]
pub struct Spells<'a> {
    /// The typical size of `gap` for an event: infinity at the first event time. Zero if censored.
    pub gap: &'a [f64],
    /// The share of its last step for which a unit was at risk. For one of `d` tied events that is
    /// `(d + 1) / 2d`, as in Efron's approximation.
    pub exposure: &'a [f64],
    /// One where the unit entered after the first event time, and otherwise zero.
    pub late: Option<&'a [f64]>,
    /// Case weights.
    pub weights: &'a [f64],
}

#[derive(Clone, Copy)]
struct Spell {
    /// Zero if censored, and minus one for an event at the first time.
    gap: f64,
    exposure: f64,
    late: f64,
    weight: f64,
}

impl Spells<'_> {
    /// The likelihood of these data, which it copies.
    ///
    /// # Errors
    /// If lengths differ, or an entry is negative.
    pub fn likelihood(self) -> Result<Arc<dyn Likelihood>> {
        let columns = [self.gap, self.exposure, self.weights, self.late.unwrap_or(self.gap)];
        check_lengths(self.gap.len(), &columns.map(<[f64]>::len))?;
        require!(columns.concat().iter().all(|&x| x >= 0.0), "no entry of a spell can be negative");
        let spell = |i: usize| Spell {
            gap: if self.gap[i].is_finite() { self.gap[i] } else { -1.0 },
            exposure: self.exposure[i],
            late: self.late.map_or(0.0, |late| late[i]),
            weight: self.weights[i],
        };
        let (units, ln_orderings) = ((0..self.gap.len()).map(spell).collect(), 0.0);
        Ok(match self.late {
            None => Arc::new(Wide::<_, 2> { units, ln_orderings }),
            Some(_) => Arc::new(Wide::<_, 3> { units, ln_orderings }),
        })
    }
}

impl<const M: usize> Unit<M> for Spell {
    #[inline(always)]
    fn terms(&self, eta: [f64; M]) -> Taylor<M> {
        floored(
            self.gap.max(0.0),
            eta,
            #[inline(always)]
            |eta| self.in_order(eta),
        )
        .times(self.weight)
    }
}

impl Spell {
    /// `event ln(step) - (H - (1 - exposure) step - H at entry)`, where `H = exp(z)` and
    /// `step = H (1 - exp(-gap))`.
    #[inline(always)]
    fn in_order<const M: usize>(&self, eta: [f64; M]) -> Taylor<M> {
        let (z, event, later) = (eta[0], f64::from(self.gap != 0.0), f64::from(self.gap > 0.0));
        let now = Jet::line(event * z, event) - Jet([self.exposure * exp(z); 5]);
        let before = Jet([exp(z - eta[1]); 5]).times(later * (self.exposure - 1.0));
        let terms = Taylor::along(now, &[1.0, 0.0, 0.0])
            + Taylor::along(before, &[1.0, -1.0, 0.0])
            + ln_share(eta[1]).times(later);
        if M == 2 {
            return terms;
        }
        // With thresholds out of order, the hazard before entry could otherwise pass that at exit.
        let ordered = f64::from(eta[M - 1] > 0.0);
        let entry = Jet([exp(z - ordered * eta[M - 1]); 5]).times(self.late);
        terms + Taylor::along(entry, &[1.0, 0.0, -ordered])
    }
}
