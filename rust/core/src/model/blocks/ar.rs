//! The stationary autoregression of any order.

use super::{Setting, param};
use crate::Result;
use crate::error::require;
use crate::model::{Block, Domain, Params, hyperparameters_from};
use crate::sparse::Pattern;

/// A series at successive steps, with marginal standard deviation `sd` and partial
/// autocorrelations `pacf[1]`, `pacf[2]`, … Any of those between -1 and 1 make it stationary.
pub struct Ar {
    pattern: Pattern,
    params: Params,
}

/// The error of the best prediction from some earlier steps, `Σ filter[lag] z[t - lag]`.
struct Innovation {
    filter: Vec<f64>,
    precision: f64,
}

impl Ar {
    /// A series of `n` steps, whose order is the length of `pacf`.
    pub fn new(n: usize, sd: Setting, pacf: Vec<Setting>) -> Result<Self> {
        let order = pacf.len();
        require!(n > 0 && order > 0, "an autoregression needs a step and an order of 1 or more");
        let links = (0..n).flat_map(|i| (i + 1..n.min(i + order + 1)).map(move |j| (i, j)));
        let partial = |(own, lag)| param(&format!("pacf[{lag}]"), Domain::Correlation, own);
        let params = std::iter::once(param("sd", Domain::Positive, sd))
            .chain(pacf.into_iter().zip(1..).map(partial));
        let params = Params(params.collect::<Result<_>>()?);
        Ok(Self { pattern: Pattern::from_entries(n, links)?, params })
    }
}

/// The innovations given 0, 1, … earlier steps, by the recursion of Durbin and Levinson.
fn innovations(sd: f64, pacf: &[f64]) -> Vec<Innovation> {
    let mut all = vec![Innovation { filter: vec![1.0], precision: sd.powi(-2) }];
    for (k, partial) in pacf.iter().enumerate() {
        let padded = [&all[k].filter[..], &[0.0]].concat();
        let filter = padded.iter().zip(padded.iter().rev()).map(|(a, b)| a - partial * b).collect();
        let precision = all[k].precision / ((1.0 - partial) * (1.0 + partial));
        all.push(Innovation { filter, precision });
    }
    all
}

hyperparameters_from!(Ar, params);

impl Block for Ar {
    fn pattern(&self) -> &Pattern {
        &self.pattern
    }

    fn precision(&self, theta: &[f64], values: &mut [f64]) -> Result<Option<f64>> {
        let natural = self.params.natural(theta);
        let (n, order, starts) = (self.pattern.n(), natural.len() - 1, self.pattern.starts());
        let by_order = innovations(natural[0], &natural[1..]);
        // zᵀ Q z is the sum over steps of the squared innovation times its precision.
        let entry = |i: usize, j: usize| -> f64 {
            let term = |t: usize| {
                let Innovation { filter, precision } = &by_order[t.min(order)];
                precision * (filter[t - i] * filter[t - j])
            };
            (i.max(j)..n.min(i.min(j) + order + 1)).map(term).sum()
        };
        for j in 0..n {
            if j > order && j + order < n {
                // Away from the ends, every column is the one before it.
                values.copy_within(starts[j - 1]..starts[j], starts[j]);
            } else {
                let column = values[starts[j]..].iter_mut().zip(self.pattern.column(j));
                column.for_each(|(q, &i)| *q = entry(i as usize, j));
            }
        }
        let first: f64 = by_order[..order.min(n)].iter().map(|own| own.precision.ln()).sum();
        Ok(Some(first + n.saturating_sub(order) as f64 * by_order[order].precision.ln()))
    }
}
