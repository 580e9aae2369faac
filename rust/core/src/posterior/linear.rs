//! Covariances between any linear functions of the latent vector, at one `theta`.

use super::{Components, Mixture, Rows};
use crate::dense::axpy;
use crate::error::require;
use crate::inner::laplace::{Local, Plan};
use crate::model::{Design, Model};
use crate::{Control, Monitor, Result};
use faer::Mat;
use std::collections::HashMap;
use std::collections::hash_map::Entry;

/// The most numbers that solved columns of the inverse may hold.
const HELD: usize = 10_000_000;
/// The most numbers that the covariances of one query may hold.
const MAX_COVARIANCES: usize = 500_000_000;
/// A function adds nothing to others that leave less than this share of its variance.
const DEPENDENT: f64 = 1e-10;

/// The joint posterior of some linear functions, at each node of a [`Mixture`].
#[derive(Clone, Debug)]
pub struct Linear {
    /// Their means, sds and skewness.
    pub components: Components,
    /// Their covariance matrix at each node, by rows.
    pub covariances: Vec<Vec<f64>>,
}

impl Mixture {
    /// The mean, covariance and skewness of some rows at each node, with no Monte Carlo error.
    ///
    /// # Errors
    ///
    /// As for [`components`](Self::components), and if the matrices pass the limit on memory.
    pub fn linear(
        &self,
        model: &Model,
        rows: &Rows,
        control: &Control,
        monitor: &Monitor,
    ) -> Result<Linear> {
        let (target, nodes) = (self.target(model, control, monitor)?, self.nodes.points.len());
        let design = rows.design(model, nodes)?;
        require!(
            design.rows().pow(2).saturating_mul(nodes) <= MAX_COVARIANCES,
            "the covariances of {} rows pass the limit of {MAX_COVARIANCES} numbers",
            design.rows()
        );
        let plan = Plan::new(target.model, &design, false);
        let found = self.each_node(&target, |k, solver, expansion| {
            let values = &rows.values_at(&design, k);
            let local = Local::new(solver, &expansion);
            let centre = expansion.centre(solver, &self.shift, self.corrected);
            let projected = expansion.covariance.project(&design, values);
            let functions: Vec<Function> =
                (0..design.rows()).map(|i| Function::row(&design, values, &projected, i)).collect();
            let mut covariances = Covariances::new(local);
            let pairs = functions.iter().flat_map(|a| functions.iter().map(move |b| (a, b)));
            let matrix: Vec<f64> = pairs.map(|(a, b)| covariances.between(b, a)).collect();
            Ok((plan.moments(local, values, &centre, self.corrected), matrix))
        })?;
        let (moments, covariances) = found.into_iter().unzip();
        Ok(Linear {
            components: Components { weights: self.nodes.weights.clone(), moments },
            covariances,
        })
    }
}

/// A linear function `aᵀ x`, as the covariance `S + U diag(signs) Uᵀ` reads it.
pub(super) struct Function {
    /// The entries of `a` that meet the sparse inverse `S`.
    entries: Vec<(u32, f64)>,
    /// `Uᵀ a`.
    low: Vec<f64>,
}

impl Function {
    /// Row `i` of a design, whose product with `U` is `projected`.
    pub fn row(design: &Design, values: &[f64], projected: &Mat<f64>, i: usize) -> Self {
        Self {
            entries: design.row(i).map(|e| (design.columns[e], values[e])).collect(),
            low: projected.row(i).iter().copied().collect(),
        }
    }

    /// One of the model's own predictors.
    pub fn predictor(local: Local<'_>, row: usize) -> Self {
        Self::row(&local.model.design, local.values, &local.expansion.covariance.projected, row)
    }

    /// One coordinate of `x`.
    pub fn coordinate(local: Local<'_>, column: usize) -> Self {
        let sparse = column < local.model.design.n;
        Self {
            entries: if sparse { vec![(column as u32, 1.0)] } else { Vec::new() },
            low: local.expansion.covariance.low.row(column).iter().copied().collect(),
        }
    }

    /// The sum over some of the model's predictors of what the dense coefficients give them.
    pub fn dense_part(local: Local<'_>, rows: impl Iterator<Item = usize> + Clone) -> Self {
        let (design, covariance) = (&local.model.design, &local.expansion.covariance);
        let total = |j: usize| {
            let (low, projected) = (covariance.low.col(j), covariance.projected.col(j));
            let sparse = |e: usize| local.values[e] * low[design.columns[e] as usize];
            rows.clone().map(|i| projected[i] - design.row(i).map(sparse).sum::<f64>()).sum()
        };
        Self { entries: Vec::new(), low: (0..covariance.signs.len()).map(total).collect() }
    }
}

/// Reads the selected inverse, and solves for the columns that hold what it lacks.
pub(super) struct Covariances<'a> {
    local: Local<'a>,
    solved: HashMap<u32, Vec<f64>>,
}

impl<'a> Covariances<'a> {
    pub fn new(local: Local<'a>) -> Self {
        Self { local, solved: HashMap::new() }
    }

    fn sparse(&mut self, i: u32, column: u32) -> f64 {
        let Local { model, gaussian, inverse, .. } = self.local;
        if let Some(slot) = model.structure.symbolic.inverse_slot(i as usize, column as usize) {
            return inverse[slot];
        }
        let n = model.design.n;
        if self.solved.len() * n > HELD && !self.solved.contains_key(&column) {
            self.solved.clear();
        }
        match self.solved.entry(column) {
            Entry::Occupied(solved) => solved.get()[i as usize],
            Entry::Vacant(place) => {
                let (mut unit, mut white) = (vec![0.0; n], vec![0.0; n]);
                unit[column as usize] = 1.0;
                gaussian.factor.forward(&unit, &mut white, 1);
                gaussian.factor.backward(&mut white, &mut unit, 1);
                place.insert(unit)[i as usize]
            }
        }
    }

    fn with_entries(
        &mut self,
        entries: impl Iterator<Item = (u32, f64)> + Clone,
        low: impl Iterator<Item = f64>,
        other: &Function,
    ) -> f64 {
        let signs = &self.local.expansion.covariance.signs;
        let mut total: f64 = low.zip(&other.low).zip(signs).map(|((a, b), s)| s * a * b).sum();
        for &(column, b) in &other.entries {
            total += b * entries.clone().map(|(i, a)| a * self.sparse(i, column)).sum::<f64>();
        }
        total
    }

    pub fn between(&mut self, a: &Function, b: &Function) -> f64 {
        self.with_entries(a.entries.iter().copied(), a.low.iter().copied(), b)
    }

    /// The covariance of one of the model's predictors with a function.
    pub fn with_predictor(&mut self, row: usize, function: &Function) -> f64 {
        let Local { model, values, expansion, .. } = self.local;
        let entries = model.design.row(row).map(|e| (model.design.columns[e], values[e]));
        self.with_entries(
            entries,
            expansion.covariance.projected.row(row).iter().copied(),
            function,
        )
    }

    /// The loadings of some predictors on independent standard normals that span the functions,
    /// found in order by Gram-Schmidt. There is a column for each function that adds a direction.
    pub fn loadings(&mut self, rows: &[usize], functions: &[Function]) -> Vec<Vec<f64>> {
        // Each column holds the predictors' loadings and then the functions' own.
        let mut columns: Vec<Vec<f64>> = Vec::new();
        for (k, function) in functions.iter().enumerate() {
            let mut column: Vec<f64> = Vec::with_capacity(rows.len() + functions.len());
            column.extend(rows.iter().map(|&row| self.with_predictor(row, function)));
            column.resize(rows.len() + k, 0.0);
            column.extend(functions[k..].iter().map(|other| self.between(other, function)));
            let (own, variance) = (rows.len() + k, column[rows.len() + k]);
            columns.iter().for_each(|earlier| axpy(-earlier[own], earlier, &mut column));
            if column[own] > DEPENDENT * variance && variance > 0.0 {
                let scale = column[own].sqrt().recip();
                column.iter_mut().for_each(|value| *value *= scale);
                columns.push(column);
            }
        }
        columns.iter_mut().for_each(|column| column.truncate(rows.len()));
        columns
    }
}
