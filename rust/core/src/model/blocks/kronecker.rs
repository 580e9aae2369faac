//! Products of blocks: replicates, separable space-time fields and Knorr-Held's interactions.

use super::Reduced;
use crate::Result;
use crate::error::require;
use crate::model::{Axis, Block, Determinant, Hyperparameters, NullSpace};
use crate::sparse::Pattern;
use sprs::{CsMat, CsVec};
use std::f64::consts::TAU;
use std::sync::{Arc, OnceLock};

/// The most stored values of a product's precision.
const LARGEST: usize = 200_000_000;

/// The most constraints left to the engine when the other factor is diagonal, and when it is not.
/// Removing one widens the stencil, which costs more the more the product's factor fills in.
const MOST_CONSTRAINTS: (usize, usize) = (32, 128);

/// `Q = Q₁ ⊗ Q₂`, with the second factor's index running fastest and the first factor's mean at
/// every level of the second. Each factor's constraints hold at every level of the other.
pub struct Kronecker {
    sides: [Side; 2],
    suffix: String,
    /// How many of the axes are the first factor's.
    split: usize,
    pattern: Pattern,
    null_space: NullSpace,
    /// The part of the log-determinant that comes from neither factor.
    shift: f64,
    /// The constant field, in the second factor's coordinates.
    ones: Vec<f64>,
}

/// One factor, in the coordinates that the product uses.
struct Side {
    block: Arc<dyn Block>,
    reduced: Option<Arc<Reduced>>,
    null: NullSpace,
    /// Finds the log-determinant of a block that has no closed form.
    determinant: OnceLock<Determinant>,
}

impl Side {
    fn new(block: &Arc<dyn Block>, keep: usize) -> Result<Self> {
        let reduced = Reduced::new(block, keep)?.map(Arc::new);
        let block = reduced.clone().map_or_else(|| Arc::clone(block), |r| r as Arc<dyn Block>);
        Ok(Self { null: block.null_space(), block, reduced, determinant: OnceLock::new() })
    }

    fn n(&self) -> usize {
        self.block.pattern().n()
    }

    fn trends(&self) -> usize {
        self.null.pins.len() - self.null.constraints.len()
    }

    fn precision(&self, theta: &[f64]) -> Result<(Vec<f64>, f64)> {
        let mut values = vec![0.0; self.block.pattern().nnz()];
        if let Some(log_det) = self.block.precision(theta, &mut values)? {
            return Ok((values, log_det));
        }
        if self.determinant.get().is_none() {
            let determinant = Determinant::new(self.block.pattern(), &self.null)?;
            self.determinant.get_or_init(|| determinant);
        }
        let log_det = self.determinant.get().map_or(f64::NAN, |own| own.of(&values));
        Ok((values, log_det))
    }
}

impl Kronecker {
    /// `suffix` is added to the names of the second factor's parameters.
    pub fn new(first: &Arc<dyn Block>, second: &Arc<dyn Block>, suffix: &str) -> Result<Self> {
        let (p, q) = (first.pattern(), second.pattern());
        require!(
            p.nnz().saturating_mul(q.nnz()) <= LARGEST,
            "a product of {} by {} nodes has more than {LARGEST} entries in its precision; \
             use fewer levels or a coarser mesh",
            p.n(),
            q.n()
        );
        let most = |other: &Pattern| match other.nnz() == other.n() {
            true => MOST_CONSTRAINTS.0 / other.n(),
            false => MOST_CONSTRAINTS.1 / other.n(),
        };
        let mut keep = [most(q), most(p)];
        if !first.null_space().pins.is_empty() && !second.null_space().pins.is_empty() {
            // The two sets of constraints overlap, so the shorter factor gives up its own.
            keep[usize::from(q.n() <= p.n())] = 0;
        }
        let (a, b) = (Side::new(first, keep[0])?, Side::new(second, keep[1])?);
        let (p, q, n, m) = (a.block.pattern(), b.block.pattern(), a.n(), b.n());
        let entries =
            p.entries().flat_map(|(i, j)| q.entries().map(move |(k, l)| (i * m + k, j * m + l)));
        let pattern = Pattern::from_entries(n * m, entries.filter(|(i, j)| i < j))?;

        let spread = |c: &CsVec<f64>, stride: usize, start: usize| {
            let nodes = c.indices().iter().map(|i| start + i * stride).collect();
            CsVec::new(n * m, nodes, c.data().to_vec())
        };
        let across = a.null.constraints.iter().flat_map(|c| (0..m).map(move |k| spread(c, m, k)));
        let along =
            b.null.constraints.iter().flat_map(|c| (0..n).map(move |i| spread(c, 1, i * m)));
        let mut pins: Vec<usize> = a.null.pins.iter().flat_map(|i| i * m..(i + 1) * m).collect();
        pins.extend(b.null.pins.iter().flat_map(|k| (0..n).map(move |i| i * m + k)));
        pins.sort_unstable();
        pins.dedup();
        let null_space = NullSpace { constraints: across.chain(along).collect(), pins };

        // A change of basis stretches the other factor's flat directions too.
        let stretch = |side: &Side, other: &Side| {
            side.reduced.as_ref().map_or(0.0, |r| r.log_gram() * other.trends() as f64)
        };
        let (shift, ones) = (stretch(&a, &b) + stretch(&b, &a), vec![1.0; second.pattern().n()]);
        let ones = b.reduced.as_ref().map_or_else(|| ones.clone(), |r| r.coordinates(&ones));
        let (suffix, split) = (suffix.into(), first.axes().len());
        Ok(Self { sides: [a, b], suffix, split, pattern, null_space, shift, ones })
    }

    /// Leaves many flat trends to the data alone, which must determine them anyway, so that their
    /// pins cost the engine nothing. The result cannot be a factor of another product.
    #[must_use]
    pub fn without_trend_pins(mut self) -> Self {
        let NullSpace { constraints, pins } = &mut self.null_space;
        if constraints.is_empty() && pins.len() > MOST_CONSTRAINTS.0 {
            self.shift += std::mem::take(pins).len() as f64 * TAU.ln();
        }
        self
    }

    /// For each factor that lost constraints, its coordinates in terms of those of the product.
    pub fn bases(&self) -> [Option<&CsMat<f64>>; 2] {
        self.sides.each_ref().map(|side| side.reduced.as_deref().map(Reduced::basis))
    }
}

impl Hyperparameters for Kronecker {
    fn axes(&self) -> Vec<Axis> {
        let [mut axes, others] = self.sides.each_ref().map(|side| side.block.axes());
        axes.extend(others.into_iter().map(|axis| Axis { name: axis.name + &self.suffix, ..axis }));
        axes
    }

    fn log_prior(&self, theta: &[f64]) -> Result<f64> {
        let ([a, b], (s, t)) = (&self.sides, theta.split_at(self.split));
        Ok(a.block.log_prior(s)? + b.block.log_prior(t)?)
    }

    fn reported_names(&self) -> Vec<String> {
        let [mut names, others] = self.sides.each_ref().map(|side| side.block.reported_names());
        names.extend(others.into_iter().map(|name| name + &self.suffix));
        names
    }

    fn report(&self, theta: &[f64]) -> Vec<f64> {
        let ([a, b], (s, t)) = (&self.sides, theta.split_at(self.split));
        [a.block.report(s), b.block.report(t)].concat()
    }
}

impl Block for Kronecker {
    fn pattern(&self) -> &Pattern {
        &self.pattern
    }

    fn precision(&self, theta: &[f64], values: &mut [f64]) -> Result<Option<f64>> {
        let ([a, b], (s, t)) = (&self.sides, theta.split_at(self.split));
        let ((first, first_log_det), (second, second_log_det)) = (a.precision(s)?, b.precision(t)?);
        let mut at = 0;
        for outer in a.block.pattern().starts().windows(2) {
            for inner in b.block.pattern().starts().windows(2) {
                let column = &second[inner[0]..inner[1]];
                for x in &first[outer[0]..outer[1]] {
                    values[at..].iter_mut().zip(column).for_each(|(q, y)| *q = x * y);
                    at += column.len();
                }
            }
        }
        let rank = |side: &Side| (side.n() - side.null.pins.len()) as f64;
        Ok(Some(rank(b) * first_log_det + rank(a) * second_log_det + self.shift))
    }

    fn mean(&self, theta: &[f64], mean: &mut [f64]) -> Result<()> {
        let mut first = vec![0.0; self.sides[0].n()];
        self.sides[0].block.mean(&theta[..self.split], &mut first)?;
        for (copies, mu) in mean.chunks_mut(self.ones.len()).zip(first) {
            copies.iter_mut().zip(&self.ones).for_each(|(copy, one)| *copy = mu * one);
        }
        Ok(())
    }

    fn null_space(&self) -> NullSpace {
        self.null_space.clone()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Prior;
    use crate::model::blocks::{Scaled, Structure, Walk};

    fn block(structure: Result<Structure>) -> Arc<dyn Block> {
        Arc::new(Scaled::new(structure.unwrap(), (Prior::Fixed(1.0), 1.0)).unwrap())
    }

    fn walk(n: usize, order: usize) -> Arc<dyn Block> {
        block(Walk::new(vec![1.0; n - 1], order, false).unwrap().structure(false))
    }

    #[test]
    fn products_leave_the_engine_few_dense_columns() {
        let left = |first, second| {
            let null = Kronecker::new(first, second, "").unwrap().without_trend_pins().null_space();
            (null.constraints.len(), null.pins.len())
        };
        let chain = Pattern::from_entries(544, (1..544).map(|i| (i - 1, i))).unwrap();
        let (map, copies) = (block(Structure::icar(chain)), block(Structure::identity(5000)));
        let (years, steps, bends) = (walk(20, 1), walk(5, 1), walk(5, 2));
        assert_eq!(left(&map, &years), (19, 19));
        assert_eq!(left(&steps, &copies), (0, 0));
        assert_eq!(left(&bends, &copies), (0, 0));
    }
}
