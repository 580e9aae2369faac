//! The parts of the covariance at the mode that a selected inversion gives.

use super::conditional::Conditional;
use super::newton::Solver;
use crate::dense::{add_matrix_product, dot};
use crate::model::{Design, Entry, Model};
use faer::Mat;
use std::ops::Range;

/// The covariance is the selected inverse, which the solver holds, plus `U diag(signs) Uᵀ`.
pub(crate) struct Covariance {
    pub low: Mat<f64>,
    pub signs: Vec<f64>,
    /// The selected inverse on the pattern of `H`, in its order.
    pub sparse: Vec<f64>,
    /// `A U`.
    pub projected: Mat<f64>,
    /// The covariance of each unit's predictors, laid out as `W` is.
    pub cells: Vec<f64>,
}

impl Covariance {
    pub fn new(solver: &mut Solver<'_>) -> Self {
        if let Some(known) = solver.propagated.as_mut().and_then(|last| last.covariance.take()) {
            return known;
        }
        let (structure, run) = (&solver.model().structure, solver.run());
        solver.inverse.resize(structure.symbolic.inverse_len(), 0.0);
        let (gaussian, inverse) = (&solver.gaussian, &mut solver.inverse);
        let mut invert = || {
            gaussian.factor.selected_inverse(inverse, run);
            structure.inverse.iter().map(|&slot| inverse[slot as usize]).collect()
        };
        let low_rank = || gaussian.low_rank();
        let (sparse, (low, signs)) =
            if run.parallel { rayon::join(invert, low_rank) } else { (invert(), low_rank()) };
        let mut covariance = Self { low, signs, sparse, projected: Mat::new(), cells: Vec::new() };
        (covariance.projected, covariance.cells) = covariance.of_predictors(&solver.conditional);
        covariance
    }

    /// Some rows times `U`.
    pub fn project(&self, rows: &Design, values: &[f64]) -> Mat<f64> {
        let mut projected = rows.sparse_product(values, self.low.as_ref());
        add_matrix_product(
            1.0,
            rows.dense.as_ref(),
            self.low.subrows(rows.n, rows.dense.ncols()),
            projected.as_mut(),
        );
        projected
    }

    /// `A U` and the units' blocks of `A Σ Aᵀ`, for the design of `conditional`. The one cell of a
    /// condensed model holds `tr(Σ G)`.
    pub fn of_predictors(&self, conditional: &Conditional<'_>) -> (Mat<f64>, Vec<f64>) {
        let (model, values) = (conditional.model, conditional.values());
        let projected = self.project(&model.design, values);
        if model.cross_products.is_some() {
            return (projected, vec![self.trace_of_rows(conditional)]);
        }
        let mut all = if model.structure.by_square {
            self.cells_by_square(model, values)
        } else {
            self.cells_by_pairs(model, values)
        };
        for arm in &model.arms {
            let (m, cells) = (arm.width, &mut all[arm.cells.clone()]);
            for (j, sign) in self.signs.iter().enumerate() {
                let u = &projected.col_as_slice(j)[arm.rows.clone()];
                if m == 1 {
                    cells.iter_mut().zip(u).for_each(|(cell, u)| *cell += sign * u * u);
                } else {
                    for (c, cell) in cells.iter_mut().enumerate() {
                        *cell += sign * u[c / m] * u[c / (m * m) * m + c % m];
                    }
                }
            }
        }
        (projected, all)
    }

    /// The selected inverse's share of the cells.
    fn cells_by_pairs(&self, model: &Model, values: &[f64]) -> Vec<f64> {
        let mut all = vec![0.0; model.cells()];
        for (arm, links) in model.arms.iter().zip(model.links()) {
            let (m, cells, mut k) = (arm.width, &mut all[arm.cells.clone()], 0);
            if m == 1 {
                self.variances_by_pairs(&model.design, values, arm.rows.clone(), links, cells);
                continue;
            }
            model.design.each_pair(arm.rows.clone(), m, |cell, e, f| {
                let term = values[e] * values[f] * self.sparse[links[k] as usize];
                let mirror = cell - cell % (m * m) + cell % m * m + cell / m % m;
                cells[cell] += term;
                cells[mirror] += if e == f { 0.0 } else { term };
                k += 1;
            });
        }
        all
    }

    /// The same for rows that are units of their own.
    fn variances_by_pairs(
        &self,
        design: &Design,
        values: &[f64],
        rows: Range<usize>,
        mut links: &[u32],
        out: &mut [f64],
    ) {
        let (sparse, first) = (&self.sparse[..], rows.start);
        design.each_row(
            values,
            rows,
            #[inline(always)]
            |i, _, values| {
                let mut variance = 0.0;
                for (e, value) in values.iter().enumerate() {
                    let own;
                    (own, links) = links.split_at(e + 1);
                    let before: f64 = (0..e).map(|f| values[f] * sparse[own[f] as usize]).sum();
                    variance += value * (2.0 * before + value * sparse[own[e] as usize]);
                }
                out[i - first] = variance;
            },
        );
    }

    /// The same, for a design that is summed in a dense square.
    fn cells_by_square(&self, model: &Model, values: &[f64]) -> Vec<f64> {
        let (design, n) = (&model.design, model.design.n);
        let (mut square, mut cells) = (vec![0.0; n * n], vec![0.0; model.cells()]);
        for &Entry { row, column, slot } in &model.structure.entries {
            let times = if row == column { 1.0 } else { 2.0 };
            square[row as usize * n + column as usize] = times * self.sparse[slot as usize];
        }
        design.runs().quadratic_forms(design, values, &square, &mut cells);
        cells
    }

    /// `tr(Σ G)` for `H = Q + P + tau G`, where `P` is the coefficients' prior precision. It follows
    /// from `tr(Σ H)`, which is the number of free directions.
    fn trace_of_rows(&self, conditional: &Conditional<'_>) -> f64 {
        let (model, prior) = (conditional.model, &conditional.model.coefficients);
        let first = model.n_latent();
        let mut trace = dot(&self.on_prior(conditional), &conditional.q);
        for (&slot, root) in model.structure.diagonal[first..].iter().zip(&prior.diagonal) {
            trace += root * root * self.sparse[slot as usize];
        }
        for (j, sign) in self.signs.iter().enumerate() {
            let white = prior.times_root(&self.low.col_as_slice(j)[first..]);
            trace += sign * dot(&white, &white);
        }
        let constraints = self.signs.iter().filter(|&&sign| sign < 0.0).count();
        let tau = model.common_precision(&conditional.theta).unwrap_or(f64::NAN);
        ((model.len() - constraints) as f64 - trace) / tau
    }

    /// The covariance at each position of `Q`, such that its dot product with `Q` is `tr(Σ Q)`.
    pub fn on_prior(&self, conditional: &Conditional<'_>) -> Vec<f64> {
        let model = conditional.model;
        let mut out = vec![0.0; conditional.q.len()];
        for &(from, to) in &model.structure.prior {
            out[from as usize] = self.sparse[to as usize];
        }
        for field in &model.fields {
            let (pattern, out) = (field.block.pattern(), &mut out[field.values.clone()]);
            for (out, (i, j)) in out.iter_mut().zip(pattern.entries()).filter(|(_, (i, j))| i >= j)
            {
                let (a, b) = (field.latent.start + i, field.latent.start + j);
                *out += self
                    .signs
                    .iter()
                    .enumerate()
                    .map(|(c, s)| s * self.low[(a, c)] * self.low[(b, c)])
                    .sum::<f64>();
                *out *= if i == j { 1.0 } else { 2.0 };
            }
        }
        out
    }
}
