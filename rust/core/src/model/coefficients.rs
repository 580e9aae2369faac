//! The fixed effects and their normal prior, in coordinates that are well conditioned.

use crate::Result;
use crate::dense::{
    Cholesky, add_cross, add_matrix_product, add_product, difference, dot, log_abs_det, product,
};
use crate::error::require;
use faer::{Mat, MatRef};
use sprs::{CsMat, CsMatView};
use std::f64::consts::TAU;

/// A column with a value in more than this share of the rows costs less in the dense border.
const DENSE_SHARE: f64 = 0.125;

/// Coefficients with the prior `N(mean, (rootᵀ root)⁻¹)`. Matrices are stored by rows.
#[derive(Clone, Debug, Default)]
pub struct FixedEffects {
    /// The design, with a row per predictor and a column per coefficient.
    pub design: Vec<f64>,
    /// The prior mean.
    pub mean: Vec<f64>,
    /// A square root of the prior precision.
    pub root: Vec<f64>,
}

impl FixedEffects {
    /// An intercept alone, with the prior `N(0, sd²)`.
    pub fn intercept(rows: usize, sd: f64) -> Self {
        Self::normal(vec![1.0; rows], 1, sd)
    }

    /// `p` coefficients with independent `N(0, sd²)` priors.
    pub fn normal(design: Vec<f64>, p: usize, sd: f64) -> Self {
        let root = (0..p * p).map(|k| if k % (p + 1) == 0 { 1.0 / sd } else { 0.0 }).collect();
        Self { design, mean: vec![0.0; p], root }
    }
}

/// [`FixedEffects`] whose matrices are mostly zeros, as under a factor of many levels, in CSR.
///
/// A coefficient costs as little as a group effect if few rows read it and its column of `root`
/// holds the diagonal alone.
#[derive(Clone, Debug)]
pub struct SparseFixedEffects {
    /// The design, with a row per predictor and a column per coefficient.
    pub design: CsMat<f64>,
    /// The prior mean.
    pub mean: Vec<f64>,
    /// A square root of the prior precision.
    pub root: CsMat<f64>,
}

/// A design for the coefficients, in the engine's coordinates.
pub(crate) struct Columns {
    pub sparse: CsMat<f64>,
    pub dense: Mat<f64>,
}

/// Where each of the caller's coefficients lies among the engine's: the sparse ones come first.
#[derive(Clone, Debug)]
struct Order {
    places: Vec<usize>,
    n_sparse: usize,
}

impl Order {
    fn new(is_sparse: &[bool]) -> Self {
        let n_sparse = is_sparse.iter().filter(|&&sparse| sparse).count();
        let mut next = [n_sparse, 0];
        let place = |&sparse: &bool| {
            next[usize::from(sparse)] += 1;
            next[usize::from(sparse)] - 1
        };
        Self { places: is_sparse.iter().map(place).collect(), n_sparse }
    }

    /// The sparse and the dense columns of a matrix in CSR.
    fn split(&self, matrix: CsMatView<'_, f64>) -> Columns {
        let mut dense = Mat::zeros(matrix.rows(), self.places.len() - self.n_sparse);
        let (mut starts, mut columns, mut values) = (vec![0], Vec::new(), Vec::new());
        for (i, row) in matrix.outer_iterator().enumerate() {
            for (j, &value) in row.iter() {
                if let Some(column) = self.places[j].checked_sub(self.n_sparse) {
                    dense[(i, column)] = value;
                } else {
                    columns.push(self.places[j]);
                    values.push(value);
                }
            }
            starts.push(columns.len());
        }
        let shape = (matrix.rows(), self.n_sparse);
        Columns { sparse: CsMat::new(shape, starts, columns, values), dense }
    }

    /// The caller's position of each of the engine's coefficients.
    fn sources(&self) -> Vec<usize> {
        let mut sources = vec![0; self.places.len()];
        self.places.iter().enumerate().for_each(|(j, &place)| sources[place] = j);
        sources
    }
}

/// The engine's coefficients `b = (sparse, dense)`.
///
/// The sparse ones are the caller's own, and are factorised with the fields. For the dense ones
/// `beta = basis b`, chosen to make their columns nearly orthonormal. The change is exact, and it
/// spares every later step the columns' units. The prior's root is `[diag(diagonal; 0) | root]`.
#[derive(Clone, Debug)]
pub(crate) struct Coefficients {
    pub mean: Vec<f64>,
    /// The prior precision among the dense coefficients.
    pub precision: Mat<f64>,
    pub diagonal: Vec<f64>,
    pub root: Mat<f64>,
    basis: Mat<f64>,
    order: Order,
    normaliser: f64,
}

impl Coefficients {
    /// Also returns the design in the new coordinates.
    pub fn new(fixed: &FixedEffects, rows: usize) -> Result<(Self, Columns)> {
        let p = fixed.mean.len();
        check(rows, p, [fixed.design.len() == rows * p, fixed.root.len() == p * p])?;
        check_finite([&fixed.design, &fixed.mean, &fixed.root])?;
        let dense = MatRef::from_row_major_slice(&fixed.design, rows, p).to_owned();
        let root = MatRef::from_row_major_slice(&fixed.root, p, p).to_owned();
        let design = Columns { sparse: CsMat::zero((rows, 0)), dense };
        Self::conditioned(design, fixed.mean.clone(), Vec::new(), root, Order::new(&vec![false; p]))
    }

    /// The same for matrices in CSR. `check_border` may refuse a number of dense columns.
    pub fn from_sparse(
        SparseFixedEffects { design, mean, root }: &SparseFixedEffects,
        rows: usize,
        check_border: impl Fn(usize) -> Result<()>,
    ) -> Result<(Self, Columns)> {
        let p = mean.len();
        let fits = |matrix: &CsMat<f64>, rows| matrix.is_csr() && matrix.shape() == (rows, p);
        check(rows, p, [fits(design, rows), fits(root, p)])?;
        check_finite([design.data(), mean, root.data()])?;
        let mut readers = vec![0.0; p];
        design.indices().iter().for_each(|&j| readers[j] += 1.0);
        let mut is_sparse: Vec<bool> =
            readers.iter().map(|&count| count <= DENSE_SHARE * rows as f64).collect();
        root.iter().for_each(|(&value, (i, j))| is_sparse[j] &= i == j || value == 0.0);
        let order = Order::new(&is_sparse);
        check_border(p - order.n_sparse)?;

        let (sources, unsorted) = (order.sources(), order.split(root.view()).dense);
        let diagonal = sources[..order.n_sparse].iter().map(|&j| *root.get(j, j).unwrap_or(&0.0));
        let root = Mat::from_fn(p, unsorted.ncols(), |i, j| unsorted[(sources[i], j)]);
        let mean = sources.iter().map(|&j| mean[j]).collect();
        Self::conditioned(order.split(design.view()), mean, diagonal.collect(), root, order)
    }

    /// Changes the dense coefficients to the basis in which `XᵀX + rootᵀ root = I`.
    fn conditioned(
        mut design: Columns,
        mut mean: Vec<f64>,
        diagonal: Vec<f64>,
        root: Mat<f64>,
        order: Order,
    ) -> Result<(Self, Columns)> {
        let (n_sparse, n_dense) = (diagonal.len(), root.ncols());
        let mut gram = root.transpose() * &root;
        add_cross(1.0, design.dense.as_ref(), design.dense.as_ref(), gram.as_mut());
        (0..n_dense).for_each(|j| gram[(j, j)] *= 1.0 + 1e-11);
        let log_root = log_abs_det(root.subrows(n_sparse, n_dense))
            + diagonal.iter().map(|entry| entry.abs().ln()).sum::<f64>();
        let Some(gram) = Cholesky::new(gram.as_ref()).filter(|_| log_root.is_finite()) else {
            let message =
                "the coefficients' prior is singular, or their columns overflow when squared";
            return Err(crate::Error::Model(message.into()));
        };
        let basis = gram.inverse.transpose().to_owned();
        let root = root * &basis;
        let dense_mean = product(gram.lower.transpose(), &mean[n_sparse..]);
        mean[n_sparse..].copy_from_slice(&dense_mean);
        let coefficients = Self {
            precision: root.transpose() * &root,
            normaliser: log_root - 0.5 * gram.log_det - 0.5 * mean.len() as f64 * TAU.ln(),
            mean,
            diagonal,
            root,
            basis,
            order,
        };
        design.dense = coefficients.in_basis(design.dense.as_ref());
        Ok((coefficients, design))
    }

    pub fn n_sparse(&self) -> usize {
        self.order.n_sparse
    }

    /// Whether the caller's coefficient `j` is one of the sparse ones.
    pub fn is_sparse(&self, j: usize) -> bool {
        self.order.places[j] < self.order.n_sparse
    }

    pub fn n_dense(&self) -> usize {
        self.root.ncols()
    }

    /// The row of `root` that belongs to the caller's coefficient `j`.
    pub fn place(&self, j: usize) -> usize {
        self.order.places[j]
    }

    fn in_basis(&self, design: MatRef<'_, f64>) -> Mat<f64> {
        let mut converted = Mat::zeros(design.nrows(), design.ncols());
        add_matrix_product(1.0, design, self.basis.as_ref(), converted.as_mut());
        converted
    }

    /// A design for `beta` as a design for `b`.
    pub fn convert(&self, design: MatRef<'_, f64>) -> Columns {
        if self.n_sparse() == 0 {
            let dense = self.in_basis(design.to_owned().as_ref());
            return Columns { sparse: CsMat::zero((design.nrows(), 0)), dense };
        }
        let mut matrix = CsMat::empty(sprs::CSR, design.ncols());
        for row in design.row_iter() {
            matrix = matrix.append_outer(&row.iter().copied().collect::<Vec<_>>());
        }
        self.convert_sparse(matrix.view())
    }

    /// The same for a design in CSR.
    pub fn convert_sparse(&self, design: CsMatView<'_, f64>) -> Columns {
        let Columns { sparse, dense } = self.order.split(design);
        Columns { sparse, dense: self.in_basis(dense.as_ref()) }
    }

    /// The caller's `beta`.
    pub fn natural(&self, b: &[f64]) -> Vec<f64> {
        let (sparse, dense) = b.split_at(self.n_sparse());
        let sorted = [sparse, &product(self.basis.as_ref(), dense)].concat();
        self.order.places.iter().map(|&place| sorted[place]).collect()
    }

    /// `root (b - mean)`, which is standard normal under the prior.
    pub fn whitened(&self, b: &[f64]) -> Vec<f64> {
        self.times_root(&difference(b, &self.mean))
    }

    /// The whole root times a vector.
    pub fn times_root(&self, b: &[f64]) -> Vec<f64> {
        let mut white = vec![0.0; b.len()];
        add_product(1.0, self.root.as_ref(), &b[self.n_sparse()..], &mut white);
        for (white, (root, b)) in white.iter_mut().zip(self.diagonal.iter().zip(b)) {
            *white += root * b;
        }
        white
    }

    /// The log prior density of `b`, whose gradient is written too.
    pub fn log_density(&self, b: &[f64], gradient: &mut [f64]) -> f64 {
        let white = self.whitened(b);
        let (sparse, dense) = gradient.split_at_mut(self.n_sparse());
        for (gradient, (root, white)) in sparse.iter_mut().zip(self.diagonal.iter().zip(&white)) {
            *gradient = -root * white;
        }
        for (j, gradient) in dense.iter_mut().enumerate() {
            *gradient = -dot(self.root.col_as_slice(j), &white);
        }
        self.normaliser - 0.5 * dot(&white, &white)
    }

    /// The prior with these dense rows of its root divided by `factor`, in the same coordinates.
    pub fn widened(&self, rows: &[usize], factor: f64) -> Self {
        let mut root = self.root.clone();
        rows.iter().for_each(|&i| root.row_mut(i).iter_mut().for_each(|entry| *entry /= factor));
        let normaliser = self.normaliser - rows.len() as f64 * factor.ln();
        Self { precision: root.transpose() * &root, root, normaliser, ..self.clone() }
    }
}

fn check(rows: usize, p: usize, [design, root]: [bool; 2]) -> Result<()> {
    require!(design, "the design of the coefficients must be {rows} x {p}, by rows");
    require!(root, "the root of the coefficients' precision must be {p} x {p}, by rows");
    Ok(())
}

fn check_finite(numbers: [&[f64]; 3]) -> Result<()> {
    require!(
        numbers.iter().all(|values| values.iter().all(|v| v.is_finite())),
        "the coefficients' design and prior must be finite"
    );
    Ok(())
}
