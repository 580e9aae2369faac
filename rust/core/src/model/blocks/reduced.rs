//! Constraints removed by a sparse change of basis.
//!
//! The engine carries each constraint as a dense column, which suits a handful and not thousands.

use super::structure::{assemble, slot};
use crate::model::Cholesky;
use crate::model::{Block, NullSpace, hyperparameters_from};
use crate::sparse::{Factor, Pattern};
use crate::{Error, Result};
use sprs::{CsMat, CsVec, TriMat};
use std::collections::HashSet;
use std::sync::Arc;

/// The field `w` in `z = B w`, where the columns of `B` are differences along each constraint's
/// support. So `z` meets those constraints for every `w`, and `w` has precision `Bᵀ Q B`.
pub struct Reduced {
    inner: Arc<dyn Block>,
    basis: CsMat<f64>,
    gram: (Cholesky, Factor),
    pattern: Pattern,
    /// `Bᵀ Q B` term by term: a place in `Q`, a place in the result, and a weight.
    terms: Vec<(u32, u32, f64)>,
    null_space: NullSpace,
}

impl Reduced {
    /// Leaves at most `keep` constraints, those of the widest support. `None` if there are no more.
    pub fn new(inner: &Arc<dyn Block>, keep: usize) -> Result<Option<Self>> {
        let (n, NullSpace { mut constraints, mut pins }) =
            (inner.pattern().n(), inner.null_space());
        if constraints.len() <= keep {
            return Ok(None);
        }
        let has_trend = pins.len() > constraints.len();
        constraints.iter_mut().for_each(|c| *c = without_rounding(c));
        // A constraint that shares a node with another would not stay a null vector if kept.
        let mut uses = vec![0_u32; n];
        constraints.iter().flat_map(|c| c.indices()).for_each(|&i| uses[i] += 1);
        let alone = |c: &CsVec<f64>| c.indices().iter().all(|&i| uses[i] == 1);
        constraints.sort_by_cached_key(|c| (alone(c), c.nnz()));
        let kept = constraints.iter().rev().take(keep).take_while(|c| alone(c)).count();
        let kept = constraints.split_off(constraints.len() - kept);

        let (mut basis, mut pattern) = (CsMat::eye(n), inner.pattern().clone());
        let mut place: Vec<usize> = (0..n).collect();
        while !constraints.is_empty() {
            let (step, column, rest) = differences(&pattern, constraints, &pins);
            pins = pins.iter().filter_map(|&i| column[i]).collect();
            place.iter_mut().for_each(|i| *i = column[*i].unwrap_or(0));
            constraints = rest.iter().map(|c| without_rounding(&(c * &step))).collect();
            let links = sandwich(&pattern, &step).map(|(_, a, b, _)| (a, b)).filter(|(a, b)| a < b);
            pattern = Pattern::from_entries(step.cols(), links)?;
            basis = &basis * &step;
        }
        let moved = |c: &CsVec<f64>| {
            let nodes = c.indices().iter().map(|&i| place[i]).collect();
            CsVec::new(basis.cols(), nodes, c.data().to_vec())
        };
        if !has_trend {
            // Only a kept constraint needs a pin.
            let held: HashSet<usize> =
                kept.iter().flat_map(|c| c.indices()).map(|&i| place[i]).collect();
            pins.retain(|pin| held.contains(pin));
        }
        let null_space = NullSpace { constraints: kept.iter().map(moved).collect(), pins };
        let terms = sandwich(inner.pattern(), &basis)
            .map(|(k, a, b, weight)| (k as u32, slot(&pattern, a, b) as u32, weight))
            .collect();
        let identity = Pattern::from_entries(n, std::iter::empty())?;
        let products = sandwich(&identity, &basis).map(|(_, a, b, weight)| (a, b, weight));
        let (gram_pattern, gram) = assemble(basis.cols(), products)?;
        let cholesky = Cholesky::new(&gram_pattern, &[])?;
        let dependent = || Error::Model("the constraints are not independent".into());
        let factor = cholesky.factorise(&gram).ok_or_else(dependent)?;
        let (inner, gram) = (Arc::clone(inner), (cholesky, factor));
        Ok(Some(Self { inner, basis, gram, pattern, terms, null_space }))
    }

    /// `B`, by rows.
    pub fn basis(&self) -> &CsMat<f64> {
        &self.basis
    }

    /// `log |Bᵀ B|`, by which the log-determinant grows.
    pub(super) fn log_gram(&self) -> f64 {
        self.gram.1.log_det()
    }

    /// The `w` for which `B w` is nearest to `z`.
    pub(super) fn coordinates(&self, z: &[f64]) -> Vec<f64> {
        let mut projected = vec![0.0; self.basis.cols()];
        self.basis.iter().for_each(|(weight, (i, a))| projected[a] += weight * z[i]);
        self.gram.0.solve(&self.gram.1, &projected)
    }
}

/// The terms of `Bᵀ Q B`: a place in `Q`, the row and column that it adds to, and its weight.
fn sandwich<'a>(
    pattern: &'a Pattern,
    basis: &'a CsMat<f64>,
) -> impl Iterator<Item = (usize, usize, usize, f64)> + Clone + 'a {
    let row = |i| basis.indptr().outer_inds_sz(i).map(|k| (basis.indices()[k], basis.data()[k]));
    pattern.entries().enumerate().flat_map(move |(k, (i, j))| {
        row(i).flat_map(move |(a, x)| row(j).map(move |(b, y)| (k, a, b, x * y)))
    })
}

/// Removes as many constraints as have disjoint supports. Each support is spanned by a tree, rooted
/// at a pin, that follows the pattern where it can; every other node keeps a column, which joins it
/// to its parent. Returns the basis, each node's column, and the constraints left over.
fn differences(
    pattern: &Pattern,
    constraints: Vec<CsVec<f64>>,
    pins: &[usize],
) -> (CsMat<f64>, Vec<Option<usize>>, Vec<CsVec<f64>>) {
    let n = pattern.n();
    let (mut pinned, mut weight, mut rest) = (vec![false; n], vec![0.0; n], Vec::new());
    pins.iter().for_each(|&i| pinned[i] = true);
    let (mut parent, mut waiting) = ((0..n).map(Some).collect::<Vec<_>>(), vec![false; n]);
    for constraint in constraints {
        let support = constraint.indices();
        if support.iter().any(|&i| weight[i] != 0.0) {
            rest.push(constraint);
            continue;
        }
        constraint.iter().for_each(|(i, &c)| (weight[i], waiting[i]) = (c, true));
        let mut last = None;
        for &start in support.iter().find(|&&i| pinned[i]).into_iter().chain(support) {
            let mut stack = vec![(start, last)];
            while let Some((node, from)) = stack.pop() {
                if std::mem::take(&mut waiting[node]) {
                    (parent[node], last) = (from, Some(node));
                    let next = pattern.column(node).iter().rev().map(|&i| i as usize);
                    stack.extend(next.filter(|&i| waiting[i]).map(|i| (i, last)));
                }
            }
        }
    }
    let mut basis = TriMat::new((n, parent.iter().flatten().count()));
    let mut column = vec![None; n];
    for (a, (i, from)) in (0..n).filter_map(|i| Some((i, parent[i]?))).enumerate() {
        column[i] = Some(a);
        if from == i {
            basis.add_triplet(i, a, 1.0);
        } else {
            let size = f64::max(weight[i].abs(), weight[from].abs());
            basis.add_triplet(i, a, weight[from] / size);
            basis.add_triplet(from, a, -weight[i] / size);
        }
    }
    (basis.to_csr(), column, rest)
}

/// A vector without the entries that are zero but for rounding.
fn without_rounding(vector: &CsVec<f64>) -> CsVec<f64> {
    let floor = 1e-10 * vector.data().iter().fold(0.0, |most, x| f64::max(most, x.abs()));
    let kept = vector.iter().filter(|(_, x)| x.abs() > floor);
    let (nodes, values) = kept.map(|(i, &x)| (i, x)).unzip();
    CsVec::new(vector.dim(), nodes, values)
}

hyperparameters_from!(Reduced, inner);

impl Block for Reduced {
    fn pattern(&self) -> &Pattern {
        &self.pattern
    }

    fn precision(&self, theta: &[f64], values: &mut [f64]) -> Result<Option<f64>> {
        let mut inner = vec![0.0; self.inner.pattern().nnz()];
        let log_det = self.inner.precision(theta, &mut inner)?;
        values.fill(0.0);
        for &(from, to, weight) in &self.terms {
            values[to as usize] += weight * inner[from as usize];
        }
        Ok(log_det.map(|log_det| log_det + self.log_gram()))
    }

    fn mean(&self, theta: &[f64], mean: &mut [f64]) -> Result<()> {
        let mut inner = vec![0.0; self.basis.rows()];
        self.inner.mean(theta, &mut inner)?;
        if inner.iter().all(|&mu| mu == 0.0) {
            mean.fill(0.0);
        } else {
            mean.copy_from_slice(&self.coordinates(&inner));
        }
        Ok(())
    }

    fn null_space(&self) -> NullSpace {
        self.null_space.clone()
    }
}
