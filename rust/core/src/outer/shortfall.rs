//! The scores on which a fit falls short of what the default mode accepts.

use super::check::bias::Bias;
use super::check::inner::Inner;
use super::check::pareto_k::OuterK;
use super::fit::Fit;
use super::policy::{ladder, verdict};
use crate::diagnostics::{Score, UNIFORM};

/// A score of a fit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Check {
    /// The k-hat of the integration over `theta`.
    OuterK,
    /// The error in a posterior mean, in sds.
    Bias,
    /// The same, as the series of corrections suggests it. That guess errs on the high side.
    ExpectedBias,
    /// The relative error in a posterior sd.
    SdError,
    /// The error in a 95% limit that those two make, in sds.
    QuantileError,
    /// The largest skewness among the probes.
    Skew,
    /// The largest skewness among the effects.
    FieldSkew,
    /// The largest k-hat among the probes.
    InnerK,
    /// The number of effects that outliers pull two ways.
    Contested,
}

/// A score that is past its limit.
#[derive(Clone, Copy, Debug)]
pub struct Shortfall {
    /// Which score.
    pub check: Check,
    /// Its value.
    pub value: f64,
    /// Whether it is so far past that the fit is unreliable.
    pub severe: bool,
}

/// The score, if it has reached `limit`. From `unreliable` on it is severe.
fn past(check: Check, value: f64, (limit, unreliable): (f64, f64)) -> Option<Shortfall> {
    (value >= limit).then_some(Shortfall { check, value, severe: value >= unreliable })
}

/// A k-hat in its middle band is kept while it is usable at its number of draws.
fn of_outer(outer: &OuterK) -> Option<Shortfall> {
    let usable =
        (1.0 - 1.0 / (outer.draws as f64).log10()).clamp(verdict::PARETO_K.0, verdict::PARETO_K.1);
    past(Check::OuterK, outer.k, (usable, verdict::PARETO_K.1)).filter(|_| !outer.is_uniform())
}

pub(super) fn of_bias(bias: &Bias, strict: bool) -> Vec<Shortfall> {
    let limit = if strict { ladder::STRICT_BIAS } else { verdict::BIAS.0 };
    let check = if bias.error.is_some() { Check::Bias } else { Check::ExpectedBias };
    let spread = bias.error.map_or(f64::NAN, |_| bias.spread);
    let quantile = past(
        Check::QuantileError,
        bias.value + 2.0 * spread,
        (ladder::STRICT_QUANTILE, f64::INFINITY),
    );
    let found = past(check, bias.value, (limit, verdict::BIAS.1)).or(past(
        Check::SdError,
        spread,
        verdict::SD_ERROR,
    ));
    found.or(quantile.filter(|_| strict)).into_iter().collect()
}

fn of_inner(inner: &Inner, strict: bool) -> impl Iterator<Item = Shortfall> {
    let skew = inner.probes.iter().map(|probe| probe.skew.abs()).fold(0.0, f64::max);
    let uneven = inner.probes.iter().filter(|probe| probe.efficiency <= UNIFORM);
    let k = uneven.map(|probe| probe.k).fold(0.0, f64::max);
    let found = [
        past(
            Check::Skew,
            skew,
            if strict { (ladder::STRICT_SKEW, verdict::SKEW.1) } else { verdict::SKEW },
        ),
        past(
            Check::InnerK,
            k,
            if strict { verdict::PARETO_K } else { (verdict::PARETO_K.1, verdict::PARETO_K.1) },
        ),
        past(Check::Contested, inner.contested as f64, (1.0, f64::INFINITY)),
    ];
    found.into_iter().flatten()
}

impl Fit {
    /// The scores that call for a slower method. With `strict`, those count too that are usable but
    /// put a tenth of an sd at risk. A score that was not computed calls for nothing.
    pub fn shortfalls(&self, strict: bool) -> Vec<Shortfall> {
        let mut found: Vec<Shortfall> =
            self.bias.iter().flat_map(|bias| of_bias(bias, strict)).collect();
        if let Score::Computed(outer) = &self.outer {
            found.extend(of_outer(outer));
        }
        if let Score::Computed(inner) = &self.inner {
            found.extend(of_inner(inner, strict));
        }
        // Expectation propagation matches each effect's mean and sd, however skewed it is.
        if strict && !self.latent.ep {
            found.extend(past(
                Check::FieldSkew,
                self.field_skew,
                (ladder::STRICT_FIELD_SKEW, f64::INFINITY),
            ));
        }
        found
    }
}
