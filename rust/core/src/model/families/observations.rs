//! The columns that a built-in likelihood reads, and their checks.

use super::kernel::Column;
use super::law::{Law, Zeros};
use crate::Result;
use crate::error::require;

/// The data of a built-in likelihood. Every slice has one entry per unit.
///
/// A column that a family does not read must be absent, or hold ones alone.
#[derive(Clone, Copy, Debug, Default)]
pub struct Observations<'a> {
    /// The responses, none of them missing.
    pub y: &'a [f64],
    /// The trials of a binomial or beta-binomial response; one each when absent.
    pub n_trials: Option<&'a [f64]>,
    /// What divides `sigma²` in each row of a Gaussian, log-normal or Student-t family.
    pub precision: Option<&'a [f64]>,
    /// Zero where a continuous response is only known to be above `y`, and otherwise one.
    pub event: Option<&'a [f64]>,
    /// The lower and the upper ends of intervals in which continuous responses lie. An end may be
    /// infinite. `y` is read only where the two are equal.
    pub between: Option<[&'a [f64]; 2]>,
    /// Values above which continuous responses had to be if they were to be seen at all.
    pub entry: Option<&'a [f64]>,
    /// Case weights, which multiply each unit's log-likelihood.
    pub weights: Option<&'a [f64]>,
}

impl Observations<'_> {
    pub(super) fn known(&self, column: Option<Column>, i: usize) -> f64 {
        let values = column.and_then(|column| match column {
            Column::Trials => self.n_trials,
            Column::Precision => self.precision,
            Column::Event => self.event,
        });
        values.map_or(1.0, |values| values[i])
    }

    pub(super) fn weight(&self, i: usize) -> f64 {
        self.weights.map_or(1.0, |weights| weights[i])
    }

    /// The interval of a censored response.
    pub(super) fn interval(&self, i: usize) -> Option<[f64; 2]> {
        let censored = self.known(Some(Column::Event), i) == 0.0;
        let between = self.between.map(|ends| ends.map(|end| end[i]));
        between.filter(|[low, high]| low != high).or(censored.then(|| [self.y[i], f64::INFINITY]))
    }

    /// Refuses columns of different lengths, and weights that are negative or not finite.
    pub(super) fn check_shape(&self) -> Result<()> {
        let n = self.y.len();
        require!(u32::try_from(n).is_ok(), "{n} responses are more than the limit of 2^32 - 1");
        let columns = [
            ("n_trials", self.n_trials),
            ("precision", self.precision),
            ("event", self.event),
            ("between", self.between.map(|[low, _]| low)),
            ("between", self.between.map(|[_, high]| high)),
            ("entry", self.entry),
            ("weights", self.weights),
        ];
        for (name, column) in columns {
            let length = column.map_or(n, <[f64]>::len);
            require!(length == n, "{name} has {length} entries for {n} responses");
        }
        for (i, weight) in self.weights.unwrap_or_default().iter().enumerate() {
            require!((0.0..f64::INFINITY).contains(weight), "row {i} has a weight of {weight}");
        }
        Ok(())
    }

    /// Refuses what `law` does not read, or cannot give.
    pub(super) fn check(&self, law: &Law) -> Result<()> {
        self.check_shape()?;
        let censorable = law.support.is_continuous() && law.zeros == Zeros::None;
        require!(
            censorable || (self.between.is_none() && self.entry.is_none()),
            "only a continuous family takes between and entry"
        );
        type Valid = fn(f64) -> bool;
        let reads = |column| law.column == Some(column);
        let columns: [(_, _, _, Valid); 3] = [
            ("n_trials", self.n_trials, reads(Column::Trials), |n| n as u64 as f64 == n),
            ("precision", self.precision, reads(Column::Precision), |w| w > 0.0 && w.is_finite()),
            ("event", self.event, censorable, |event| event == 0.0),
        ];
        for (name, values, read, valid) in columns {
            for (i, &x) in values.unwrap_or_default().iter().enumerate() {
                require!(x == 1.0 || read, "this family takes no {name}, which is {x} in row {i}");
                require!(x == 1.0 || valid(x), "row {i}: {name} cannot be {x}");
            }
        }
        for (i, &y) in self.y.iter().enumerate() {
            let known = self.known(law.column, i);
            let given = law.support.holds(y, known) || (y == 0.0 && law.zeros != Zeros::None);
            require!(given, "row {i}: the response {y} is not {}", law.support.in_words());
        }
        self.check_intervals(law)
    }

    fn check_intervals(&self, law: &Law) -> Result<()> {
        let (bottom, top) = law.support.ends(1.0);
        for i in (0..self.y.len()).filter(|_| self.between.is_some() || self.entry.is_some()) {
            let [low, high] = self.interval(i).unwrap_or([self.y[i]; 2]);
            let possible = low <= high && low < top && high > bottom;
            require!(possible, "row {i}: no response lies between {low} and {high}");
            let entry = self.entry.map_or(f64::NEG_INFINITY, |entry| entry[i]);
            require!(entry <= low, "row {i}: the entry at {entry} comes after the response");
        }
        Ok(())
    }
}
