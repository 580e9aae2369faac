//! A whole model: `eta = offset + X beta + sum_k Z_k z_k`, with its priors and likelihoods.

use super::coefficients::{Coefficients, FixedEffects};
use super::design::Design;
use super::determinant::{Determinant, log_gram};
use super::structure::Structure;
use super::{Axis, Block, Hyperparameters, Likelihood, NullSpace, Param, Params};
use crate::Result;
use crate::error::require;
use crate::sparse::Layout;
use faer::Mat;
use sprs::CsMat;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

/// The most numbers that the dense columns (coefficients, constraints and pins) may hold.
const MAX_BORDER: usize = 500_000_000;

/// A latent block and the way in which the predictors read it.
#[derive(Clone)]
pub struct Term {
    /// The field.
    pub block: Arc<dyn Block>,
    /// Predictors by latent coordinates, in CSR.
    pub design: CsMat<f64>,
    /// The linear functions of the field that a fit summarises, in CSR.
    pub readout: CsMat<f64>,
}

impl Term {
    /// Predictor `i` reads coordinate `index[i]`, and every coordinate is summarised.
    pub fn indexed(block: Arc<dyn Block>, index: &[usize]) -> Result<Self> {
        let (rows, n) = (index.len(), block.pattern().n());
        require!(index.iter().all(|&i| i < n), "an index is outside a block of {n} coordinates");
        let design = CsMat::new((rows, n), (0..=rows).collect(), index.to_vec(), vec![1.0; rows]);
        Ok(Self { block, design, readout: CsMat::eye(n) })
    }
}

/// An estimated multiplier of one term in some rows, by which arms share a field.
#[derive(Clone, Debug)]
pub struct Scale {
    /// The multiplier and its prior.
    pub param: Param,
    /// The position of the term.
    pub term: usize,
    /// The predictors that it applies to.
    pub rows: Range<usize>,
}

/// The parts of a [`Model`]. Rows are predictors, likelihood after likelihood.
#[derive(Clone, Default)]
pub struct ModelSpec {
    /// The observation models.
    pub likelihoods: Vec<Arc<dyn Likelihood>>,
    /// A known part of each predictor, or empty for none.
    pub offset: Vec<f64>,
    /// The coefficients.
    pub fixed: FixedEffects,
    /// The latent fields.
    pub terms: Vec<Term>,
    /// Multipliers of shared fields.
    pub scales: Vec<Scale>,
    /// Names for the axes of `theta` in place of their owners' own, or empty.
    pub names: Vec<String>,
    /// How the Cholesky factor is stored. The default picks the faster way.
    pub layout: Option<Layout>,
}

/// A block at its place in `x`, in the values of `Q` and in `theta`.
pub(crate) struct Field {
    pub block: Arc<dyn Block>,
    pub latent: Range<usize>,
    pub values: Range<usize>,
    pub theta: Range<usize>,
    pub null: NullSpace,
    pub determinant: OnceLock<Determinant>,
}

/// A likelihood at its place in `eta`, in the cells of `W` and in `theta`.
pub(crate) struct Arm {
    pub likelihood: Arc<dyn Likelihood>,
    pub width: usize,
    pub rows: Range<usize>,
    pub cells: Range<usize>,
    pub theta: Range<usize>,
}

/// Rough times in nanoseconds, from sizes alone, so that choices based on them are reproducible.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Cost {
    /// One pass over the observations and one solve.
    pub step: f64,
    /// Assembling and factorising `H`.
    pub factor: f64,
    /// The calls to blocks and likelihoods that cannot run side by side, per `theta`.
    pub serial: f64,
}

impl Cost {
    /// One inner solve from a warm start.
    pub fn solve(&self) -> f64 {
        self.arithmetic() + self.serial
    }

    /// The same without callbacks, so that a model fits alike in whichever language it is written.
    pub fn arithmetic(&self) -> f64 {
        4.0 * self.step + 2.0 * self.factor
    }
}

/// A latent Gaussian model. It never changes, and threads can share it.
///
/// `theta` joins the axes of the blocks, the likelihoods and the scales, in that order.
pub struct Model {
    pub(crate) fields: Vec<Field>,
    pub(crate) arms: Vec<Arm>,
    pub(crate) offset: Vec<f64>,
    pub(crate) design: Design,
    pub(crate) coefficients: Coefficients,
    /// The terms' readouts, one below the other.
    pub(crate) readout: Design,
    pub(crate) scales: Params,
    /// The entries of the design that each scale multiplies.
    pub(crate) scaled: Vec<Vec<usize>>,
    pub(crate) structure: Structure,
    /// `log |C Cᵀ|` of all constraints.
    pub(crate) log_gram: f64,
    axes: Vec<Axis>,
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
            let theta = own(block.as_ref());
            fields.push(Field {
                block: block.clone(),
                latent,
                values,
                theta,
                null,
                determinant: OnceLock::new(),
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
        let border = spec.fixed.mean.len()
            + fields.iter().map(|f| f.null.constraints.len() + f.null.pins.len()).sum::<usize>();
        require!(
            border * (n.max(rows) + border) <= MAX_BORDER,
            "{border} coefficients and constraints over {} rows or effects pass the limit of {MAX_BORDER} dense numbers; write a factor of many levels as an iid block",
            n.max(rows)
        );
        let (coefficients, dense) = Coefficients::new(&spec.fixed, rows)?;
        let parts: Vec<_> = fields
            .iter()
            .zip(&spec.terms)
            .map(|(f, t)| (f.latent.start, t.design.view()))
            .collect();
        let design = Design::new(dense, n, &parts)?;
        let readout = stack_readouts(&spec.terms, n)?;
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
            design,
            coefficients,
            readout,
            scales,
            scaled,
            structure,
            log_gram,
            axes,
        })
    }

    /// The coordinates of `theta`.
    pub fn axes(&self) -> &[Axis] {
        &self.axes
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
        self.design.n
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
        Design::new(self.coefficients.basis.clone(), self.n_latent(), &[])
    }

    /// A latent vector with its coefficients in the caller's own coordinates.
    pub(crate) fn natural(&self, mut x: Vec<f64>) -> Vec<f64> {
        let beta = crate::dense::product(self.coefficients.basis.as_ref(), &x[self.n_latent()..]);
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

    pub(crate) fn cost(&self) -> Cost {
        let Structure { symbolic, prior, links, .. } = &self.structure;
        let (rows, entries) = (self.rows() as f64, self.design.values.len() as f64);
        let (n, nnz, p) =
            (self.n_latent() as f64, symbolic.nnz() as f64, self.n_coefficients() as f64);
        let border =
            p + self.fields.iter().map(|field| 2.0 * field.null.pins.len() as f64).sum::<f64>();
        let links = links.iter().map(Vec::len).sum::<usize>() as f64;
        let pass = rows * (2.0 + 0.4 * p) + 1.5 * entries + 2.0 * prior.len() as f64;
        let assembly = 1.5 * links + p * (0.5 * entries + 0.05 * p * rows);
        let calls: f64 = self.arms.iter().map(|arm| arm.likelihood.overhead()).sum();
        Cost {
            step: 500.0 + pass + 1.2 * nnz + n * (4.0 + 0.5 * border),
            factor: 1000.0
                + assembly
                + 0.08 * symbolic.flops()
                + nnz * (3.0 + 0.3 * border)
                + n * (8.0 + 0.05 * border * border),
            serial: 4.0 * calls
                + self.fields.iter().map(|field| field.block.overhead()).sum::<f64>(),
        }
    }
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
