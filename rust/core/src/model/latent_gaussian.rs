//! A latent Gaussian model: `eta = offset + X beta + sum_k Z_k z_k`, with its priors and likelihoods.

use super::coefficients::{Coefficients, Columns};
use super::condensed::CrossProducts;
use super::design::Design;
use super::determinant::{Determinant, log_gram};
use super::structure::Structure;
use super::{Axis, Block, Hyperparameters, Likelihood, ModelSpec, NullSpace, Params, Scale, Term};
use crate::Result;
use crate::error::require;
use crate::sparse::Layout;
use faer::Mat;
use sprs::{CsMat, CsMatView};
use std::ops::Range;
use std::sync::{Arc, OnceLock};

/// The most numbers that the dense columns (coefficients, constraints and pins) may hold.
const MAX_BORDER: usize = 500_000_000;

/// A block at its place in `x`, in the values of `Q` and in `theta`.
#[derive(Clone)]
pub(crate) struct Field {
    pub block: Arc<dyn Block>,
    pub latent: Range<usize>,
    pub values: Range<usize>,
    pub theta: Range<usize>,
    pub null: NullSpace,
    pub determinant: Arc<OnceLock<Determinant>>,
}

/// A likelihood at its place in `eta`, in the cells of `W` and in `theta`.
#[derive(Clone)]
pub(crate) struct Arm {
    pub likelihood: Arc<dyn Likelihood>,
    pub width: usize,
    pub rows: Range<usize>,
    pub cells: Range<usize>,
    pub theta: Range<usize>,
}

/// A latent Gaussian model. It never changes, and threads can share it.
///
/// `theta` joins the axes of the blocks, the likelihoods and the scales, in that order.
pub struct Model {
    pub(crate) fields: Vec<Field>,
    pub(crate) arms: Vec<Arm>,
    pub(crate) offset: Vec<f64>,
    pub(crate) design: Arc<Design>,
    pub(crate) coefficients: Coefficients,
    /// The terms' readouts, one below the other.
    pub(crate) readout: Arc<Design>,
    pub(crate) scales: Params,
    /// The entries of the design that each scale multiplies.
    pub(crate) scaled: Vec<Vec<usize>>,
    pub(crate) structure: Arc<Structure>,
    /// `log |C Cᵀ|` of all constraints.
    pub(crate) log_gram: f64,
    /// What stands for the rows, in a model that has been condensed.
    pub(crate) cross_products: Option<CrossProducts>,
    /// That twin of this model, once it has been asked for.
    pub(crate) twin: OnceLock<Option<Box<Model>>>,
    pub(super) axes: Vec<Axis>,
}

/// The next `len` places after `end`, which moves past them.
fn next(end: &mut usize, len: usize) -> Range<usize> {
    *end += len;
    *end - len..*end
}

impl Model {
    /// Checks the parts and analyses the pattern that every fit will reuse.
    pub fn new(spec: ModelSpec) -> Result<Self> {
        let mut axes = Vec::new();
        let mut own = |owner: &dyn Hyperparameters| {
            let first = axes.len();
            axes.extend(owner.axes());
            first..axes.len()
        };
        let (mut n, mut nnz, mut rows, mut cells) = (0, 0, 0, 0);
        let (mut fields, mut arms) = (Vec::new(), Vec::new());
        for Term { block, design, readout } in &spec.terms {
            let (size, null) = (block.pattern().n(), block.null_space());
            require!(
                design.cols() == size && readout.cols() == size,
                "a term's design and readout need {size} columns"
            );
            let fits = null.constraints.iter().all(|c| c.dim() == size)
                && null.pins.iter().all(|&pin| pin < size);
            require!(
                fits && null.constraints.len() <= null.pins.len(),
                "a null space does not fit its block"
            );
            let (latent, values) = (next(&mut n, size), next(&mut nnz, block.pattern().nnz()));
            let mut theta = own(block.as_ref());
            require!(block.borrowed() <= theta.start, "a block borrows an axis that is not there");
            theta.start -= block.borrowed();
            fields.push(Field {
                block: block.clone(),
                latent,
                values,
                theta,
                null,
                determinant: Arc::default(),
            });
        }
        for likelihood in spec.likelihoods {
            let (units, width, theta) =
                (likelihood.units(), likelihood.width(), own(likelihood.as_ref()));
            require!(width > 0, "a likelihood must read at least one predictor");
            let (rows, cells) =
                (next(&mut rows, units * width), next(&mut cells, units * width * width));
            arms.push(Arm { likelihood, width, rows, cells, theta });
        }
        let scales = Params(spec.scales.iter().map(|scale| scale.param.clone()).collect());
        own(&scales);
        axes.iter_mut().zip(spec.names).for_each(|(axis, name)| axis.name = name);
        for Axis { name, init, lower, upper } in &axes {
            require!(
                init.is_finite() && lower < upper && (lower..=upper).contains(&init),
                "{name} starts at {init}, which must be finite and within ({lower}, {upper})"
            );
        }

        let offset = if spec.offset.is_empty() { vec![0.0; rows] } else { spec.offset };
        require!(
            offset.len() == rows && offset.iter().all(|v| v.is_finite()),
            "the offset must be {rows} finite numbers"
        );
        let check_border = |p| check_border(&fields, p, rows);
        let (coefficients, columns) = match &spec.sparse_fixed {
            Some(fixed) => Coefficients::from_sparse(fixed, rows, check_border)?,
            None => {
                check_border(spec.fixed.mean.len())?;
                Coefficients::new(&spec.fixed, rows)?
            }
        };
        let parts = fields.iter().zip(&spec.terms).map(|(f, t)| (f.latent.start, t.design.view()));
        let design = side_by_side(parts.collect(), n, columns)?;
        let readout = stack_readouts(&spec.terms, design.n)?;
        let mut scaled = Vec::new();
        for Scale { term, rows: within, .. } in &spec.scales {
            require!(
                *term < fields.len() && within.start <= within.end && within.end <= rows,
                "a scale is outside the model"
            );
            let entries = design.starts[within.start] as usize..design.starts[within.end] as usize;
            scaled.push(
                entries
                    .filter(|&e| fields[*term].latent.contains(&(design.columns[e] as usize)))
                    .collect(),
            );
        }
        let log_gram: f64 = fields.iter().map(|field| log_gram(&field.null.constraints)).sum();
        require!(log_gram.is_finite(), "a block's constraints are not independent");
        let structure =
            Structure::new(&fields, &arms, &design, &readout, spec.layout.unwrap_or(Layout::Auto))?;
        Ok(Self {
            fields,
            arms,
            offset,
            design: Arc::new(design),
            coefficients,
            readout: Arc::new(readout),
            scales,
            scaled,
            structure: Arc::new(structure),
            log_gram,
            cross_products: None,
            twin: OnceLock::new(),
            axes,
        })
    }

    /// This model under another prior of its coefficients. The large parts are shared.
    pub(crate) fn with_coefficients(&self, coefficients: Coefficients) -> Self {
        Self {
            fields: self.fields.clone(),
            arms: self.arms.clone(),
            offset: self.offset.clone(),
            design: self.design.clone(),
            coefficients,
            readout: self.readout.clone(),
            scales: self.scales.clone(),
            scaled: self.scaled.clone(),
            structure: self.structure.clone(),
            log_gram: self.log_gram,
            cross_products: self.cross_products.clone(),
            twin: OnceLock::new(),
            axes: self.axes.clone(),
        }
    }

    /// The coordinates of `theta`.
    pub fn axes(&self) -> &[Axis] {
        &self.axes
    }

    /// The axes' starting values.
    pub(crate) fn initial_theta(&self) -> Vec<f64> {
        self.axes.iter().map(|axis| axis.init).collect()
    }

    /// The number of hyperparameters.
    pub fn dim(&self) -> usize {
        self.axes.len()
    }

    /// The number of coefficients.
    pub fn n_coefficients(&self) -> usize {
        self.coefficients.mean.len()
    }

    /// The number of latent coordinates in all blocks.
    pub fn n_latent(&self) -> usize {
        self.design.n - self.coefficients.n_sparse()
    }

    fn owners(&self) -> impl Iterator<Item = (&dyn Hyperparameters, Range<usize>)> {
        let fields =
            self.fields.iter().map(|f| (f.block.as_ref() as &dyn Hyperparameters, f.theta.clone()));
        let arms = self
            .arms
            .iter()
            .map(|a| (a.likelihood.as_ref() as &dyn Hyperparameters, a.theta.clone()));
        fields.chain(arms).chain([(&self.scales as &dyn Hyperparameters, self.scale_axes())])
    }

    pub(crate) fn scale_axes(&self) -> Range<usize> {
        let fields = self.fields.iter().map(|field| field.theta.end);
        fields.chain(self.arms.iter().map(|arm| arm.theta.end)).max().unwrap_or(0)..self.dim()
    }

    /// The names of the quantities that [`report`](Self::report) gives.
    pub fn reported_names(&self) -> Vec<String> {
        self.owners().flat_map(|(owner, _)| owner.reported_names()).collect()
    }

    /// The hyperparameters on the scale that people read.
    pub fn report(&self, theta: &[f64]) -> Result<Vec<f64>> {
        self.check(theta)?;
        Ok(self.owners().flat_map(|(owner, axes)| owner.report(&theta[axes])).collect())
    }

    /// The log prior density of `theta`, which is minus infinity beyond a wall.
    pub fn log_prior(&self, theta: &[f64]) -> Result<f64> {
        self.check(theta)?;
        if !self.contains(theta) {
            return Ok(f64::NEG_INFINITY);
        }
        self.owners().map(|(owner, axes)| owner.log_prior(&theta[axes])).sum()
    }

    pub(crate) fn check(&self, theta: &[f64]) -> Result<()> {
        require!(
            theta.len() == self.dim(),
            "theta has {} values, but the model has {} hyperparameters",
            theta.len(),
            self.dim()
        );
        Ok(())
    }

    pub(crate) fn contains(&self, theta: &[f64]) -> bool {
        self.axes
            .iter()
            .zip(theta)
            .all(|(axis, t)| t.is_finite() && (axis.lower..=axis.upper).contains(t))
    }

    /// `theta` in words, for errors.
    pub(crate) fn describe(&self, theta: &[f64]) -> String {
        let parts: Vec<_> = self
            .axes
            .iter()
            .zip(theta)
            .map(|(axis, t)| format!("{} = {t:.4}", axis.name))
            .collect();
        format!("theta = ({})", parts.join(", "))
    }

    /// The coefficients as linear functions of `x`.
    pub(crate) fn coefficient_rows(&self) -> Result<Design> {
        let columns = self.coefficients.convert_sparse(CsMat::eye(self.n_coefficients()).view());
        side_by_side(Vec::new(), self.n_latent(), columns)
    }

    /// Rows that read the fields by `fields` and the coefficients by `columns`.
    pub(crate) fn design_of(&self, fields: CsMatView<'_, f64>, columns: Columns) -> Result<Design> {
        side_by_side(vec![(0, fields)], self.n_latent(), columns)
    }

    /// Per arm, the place in `H` of each pair that [`Design::each_pair`] visits.
    pub(crate) fn links(&self) -> &[Vec<u32>] {
        if self.rows() == 0 { &[] } else { self.structure.links(&self.design, &self.arms) }
    }

    /// A latent vector with its coefficients in the caller's own coordinates.
    pub(crate) fn natural(&self, mut x: Vec<f64>) -> Vec<f64> {
        let beta = self.coefficients.natural(&x[self.n_latent()..]);
        x[self.n_latent()..].copy_from_slice(&beta);
        x
    }

    /// The length of `x = (z, beta)`.
    pub(crate) fn len(&self) -> usize {
        self.n_latent() + self.n_coefficients()
    }

    pub(crate) fn rows(&self) -> usize {
        self.offset.len()
    }

    pub(crate) fn cells(&self) -> usize {
        self.arms.last().map_or(0, |arm| arm.cells.end)
    }

    /// Whether the field is exactly Gaussian given `theta`.
    pub(crate) fn is_quadratic(&self) -> bool {
        self.arms.iter().all(|arm| arm.likelihood.is_quadratic() || arm.rows.is_empty())
    }
}

/// Refuses a dense border, of `p` coefficients and the fields' null spaces, that is too large.
fn check_border(fields: &[Field], p: usize, rows: usize) -> Result<()> {
    let null = fields.iter().map(|field| field.null.constraints.len() + field.null.pins.len());
    let border = p + null.sum::<usize>();
    let length = rows.max(fields.last().map_or(0, |field| field.latent.end));
    require!(
        border * (length + border) <= MAX_BORDER,
        "{border} coefficients and constraints over {length} rows or effects pass the limit of {MAX_BORDER} dense numbers; write a factor of many levels as an iid block"
    );
    Ok(())
}

/// The design whose sparse part is `parts`, over `n_latent` columns, and then the sparse `columns`.
fn side_by_side(
    parts: Vec<(usize, CsMatView<'_, f64>)>,
    n_latent: usize,
    Columns { sparse, dense }: Columns,
) -> Result<Design> {
    let mut parts: Vec<_> = parts.iter().map(|(first, part)| (*first, part.view())).collect();
    parts.extend((sparse.cols() > 0).then(|| (n_latent, sparse.view())));
    Design::new(dense, n_latent + sparse.cols(), &parts)
}

fn stack_readouts(terms: &[Term], n: usize) -> Result<Design> {
    let (mut starts, mut columns, mut values, mut first) = (vec![0], Vec::new(), Vec::new(), 0);
    for Term { readout, .. } in terms {
        require!(readout.is_csr(), "a readout must be stored by rows");
        for row in readout.outer_iterator() {
            columns.extend(row.indices().iter().map(|c| first + c));
            values.extend(row.data());
            starts.push(columns.len());
        }
        first += readout.cols();
    }
    let stacked = CsMat::new((starts.len() - 1, n), starts, columns, values);
    Design::new(Mat::zeros(stacked.rows(), 0), n, &[(0, stacked.view())])
}
