//! Sums whose error does not grow with their length.

/// Rows between compensated additions.
pub const RUN: usize = 64;

const LANES: usize = 8;

/// A compensated sum over a fixed number of lanes, so that its order is the same on any processor.
#[derive(Default)]
pub struct Sum {
    totals: [f64; LANES],
    errors: [f64; LANES],
}

/// Adds `term` to `total`, and what that rounds away to `error` (Knuth's two-sum).
#[inline(always)]
fn accumulate(total: &mut f64, error: &mut f64, term: f64) {
    let sum = *total + term;
    let taken = sum - *total;
    *error += (*total - (sum - taken)) + (term - taken);
    *total = sum;
}

impl Sum {
    /// Adds one term.
    #[inline(always)]
    pub fn add(&mut self, term: f64) {
        accumulate(&mut self.totals[0], &mut self.errors[0], term);
    }

    /// Adds up to [`RUN`] terms, with plain addition among them.
    #[inline(always)]
    pub fn extend(&mut self, terms: &[f64]) {
        let (chunks, rest) = terms.as_chunks::<LANES>();
        let mut run = [0.0; LANES];
        for chunk in chunks {
            for lane in 0..LANES {
                run[lane] += chunk[lane];
            }
        }
        for (total, term) in run.iter_mut().zip(rest) {
            *total += term;
        }
        for ((total, error), term) in self.totals.iter_mut().zip(&mut self.errors).zip(run) {
            accumulate(total, error, term);
        }
    }

    #[inline(always)]
    pub fn total(&self) -> f64 {
        let total: f64 = self.totals.iter().sum();
        if total.is_finite() { total + self.errors.iter().sum::<f64>() } else { total }
    }
}
