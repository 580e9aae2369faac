//! The general block, whose precision is a weighted sum of fixed matrices.

use super::structure::slot;
use crate::Result;
use crate::dense::axpy;
use crate::error::require;
use crate::model::hyperparameters_from;
use crate::model::{Block, Determinant, Hyperparameters, NullSpace, Params};
use crate::sparse::Pattern;
use sprs::CsMat;
use std::collections::VecDeque;
use std::sync::{Mutex, PoisonError};

/// How many log-determinants are remembered. A difference along a scale asks for the same one.
const REMEMBERED: usize = 16;

type Weights = Box<dyn Fn(&[f64]) -> Vec<f64> + Send + Sync>;

/// The symmetric matrix `w₀ (R₀ + w₁ R₁ + w₂ R₂ + …)`, whose weights depend on some parameters.
pub struct Sum {
    pattern: Pattern,
    /// Each `R`, in the order of the pattern.
    parts: Vec<Vec<f64>>,
    weights: Weights,
}

impl Sum {
    /// `weights` maps the parameters, on their natural scale, to a number for each of `parts`.
    /// The first is positive, and multiplies the whole sum.
    pub fn new(
        parts: &[CsMat<f64>],
        weights: impl Fn(&[f64]) -> Vec<f64> + Send + Sync + 'static,
    ) -> Result<Self> {
        let n = parts.first().map_or(0, CsMat::rows);
        require!(
            n > 0 && parts.iter().all(|part| part.shape() == (n, n)),
            "the parts of a sum must be square, of one size and not empty"
        );
        let upper = |part| entries(part).filter(|&(i, j, _)| i < j).map(|(i, j, _)| (i, j));
        let pattern = Pattern::from_entries(n, parts.iter().flat_map(upper))?;
        let laid_out = |part| {
            let mut values = vec![0.0; pattern.nnz()];
            for (i, j, value) in entries(part).filter(|&(i, j, _)| i <= j) {
                values[slot(&pattern, i, j)] = value;
                values[slot(&pattern, j, i)] = value;
            }
            values
        };
        let parts = parts.iter().map(laid_out).collect();
        Ok(Self { pattern, parts, weights: Box::new(weights) })
    }

    /// `Σₖ Rₖ Πⱼ pⱼ^powers[k][j]` for parameters `p`. The first part's weight must be positive.
    pub fn of_powers(parts: &[CsMat<f64>], mut powers: Vec<Vec<i32>>) -> Result<Self> {
        require!(parts.len() == powers.len(), "each part of a sum needs its powers");
        if let Some((first, others)) = powers.split_first_mut() {
            others
                .iter_mut()
                .flat_map(|own| own.iter_mut().zip(&*first))
                .for_each(|(e, f)| *e -= f);
        }
        Self::new(parts, move |natural| {
            let weight =
                |own: &Vec<i32>| natural.iter().zip(own).map(|(p, &e)| p.powi(e)).product();
            powers.iter().map(weight).collect()
        })
    }

    /// Writes `scale (R₀ + Σ ratios[k - 1] Rₖ)`.
    fn write(&self, scale: f64, ratios: &[f64], values: &mut [f64]) {
        values.iter_mut().zip(&self.parts[0]).for_each(|(q, r)| *q = scale * r);
        self.parts[1..].iter().zip(ratios).for_each(|(part, w)| axpy(scale * w, part, values));
    }
}

/// The stored entries of a symmetric matrix, in either storage order.
fn entries(matrix: &CsMat<f64>) -> impl Iterator<Item = (usize, usize, f64)> + Clone + '_ {
    let line = move |i| (matrix.indptr().outer_inds_sz(i)).map(move |k| (i, k));
    (0..matrix.rows()).flat_map(line).map(|(i, k)| (i, matrix.indices()[k], matrix.data()[k]))
}

/// The log-determinant of a [`Sum`], which is factorised only when `w₁, w₂, …` change.
struct LogDet {
    determinant: Determinant,
    rank: f64,
    /// Recent values of those weights, each with the log-determinant at `w₀ = 1`.
    recent: Mutex<VecDeque<(Vec<f64>, f64)>>,
}

impl LogDet {
    fn new(sum: &Sum, null: &NullSpace) -> Result<Self> {
        let determinant = Determinant::new(&sum.pattern, null)?;
        let rank = (sum.pattern.n() - null.pins.len()) as f64;
        Ok(Self { determinant, rank, recent: Mutex::default() })
    }

    fn at(&self, sum: &Sum, natural: &[f64]) -> f64 {
        let weights = (sum.weights)(natural);
        let recent = || self.recent.lock().unwrap_or_else(PoisonError::into_inner);
        let known = recent().iter().find(|(key, _)| key[..] == weights[1..]).map(|entry| entry.1);
        let unscaled = known.unwrap_or_else(|| {
            let mut values = vec![0.0; sum.pattern.nnz()];
            sum.write(1.0, &weights[1..], &mut values);
            let (log_det, mut recent) = (self.determinant.of(&values), recent());
            recent.truncate(REMEMBERED - 1);
            recent.push_front((weights[1..].to_vec(), log_det));
            log_det
        });
        unscaled + self.rank * weights[0].ln()
    }
}

/// The field with `Q = Σ wₖ(theta) Rₖ`.
///
/// A parameter that only scales `Q` costs no factorisation, so a known precision is factorised once.
pub struct WeightedSum {
    sum: Sum,
    params: Params,
    null_space: NullSpace,
    /// `log |Q| = constant + Σ power log |M|`, where an absent `M` is `Q` itself.
    factors: Vec<(f64, Option<Sum>, LogDet)>,
    constant: f64,
}

impl WeightedSum {
    /// Every direction of `null_space` must be constrained.
    ///
    /// # Errors
    ///
    /// If `Q` is not positive definite at the parameters' starting values.
    pub fn new(sum: Sum, params: Params, null_space: NullSpace) -> Result<Self> {
        let own = LogDet::new(&sum, &null_space)?;
        let block =
            Self { sum, params, null_space, factors: vec![(1.0, None, own)], constant: 0.0 };
        require!(block.log_det(&block.start()).is_finite(), "the matrix is not positive definite");
        Ok(block)
    }

    /// States that `|Q|` is proportional to `Π |M|^power`, for matrices `M` that are cheaper to
    /// factorise: a root of `Q`, or the diagonal of its eigenvalues.
    pub fn with_determinant(mut self, factors: Vec<(f64, Sum)>) -> Result<Self> {
        let start = self.start();
        let exact = self.log_det(&start);
        (self.factors, self.constant) = (Vec::new(), 0.0);
        for (power, sum) in factors {
            let log_det = LogDet::new(&sum, &NullSpace::default())?;
            self.factors.push((power, Some(sum), log_det));
        }
        self.constant = exact - self.log_det(&start);
        require!(self.constant.is_finite(), "a factor of the determinant is not positive definite");
        Ok(self)
    }

    fn start(&self) -> Vec<f64> {
        self.params.natural(&self.axes().iter().map(|axis| axis.init).collect::<Vec<_>>())
    }

    fn log_det(&self, natural: &[f64]) -> f64 {
        let term = |(power, sum, log_det): &(f64, Option<Sum>, LogDet)| {
            power * log_det.at(sum.as_ref().unwrap_or(&self.sum), natural)
        };
        self.constant + self.factors.iter().map(term).sum::<f64>()
    }
}

hyperparameters_from!(WeightedSum, params);

impl Block for WeightedSum {
    fn pattern(&self) -> &Pattern {
        &self.sum.pattern
    }

    fn precision(&self, theta: &[f64], values: &mut [f64]) -> Result<Option<f64>> {
        let natural = self.params.natural(theta);
        let weights = (self.sum.weights)(&natural);
        self.sum.write(weights[0], &weights[1..], values);
        Ok(Some(self.log_det(&natural)))
    }

    fn null_space(&self) -> NullSpace {
        self.null_space.clone()
    }
}
