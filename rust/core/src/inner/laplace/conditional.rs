//! The joint log density `f(x) = log p(y, x, theta)` at one `theta`, and its gradient in `x`.

use crate::dense::dot;
use crate::model::{Determinant, Hyperparameters, Model};
use crate::sparse::{Factor, Run};
use crate::{Error, Result};
use std::f64::consts::TAU;
use std::sync::atomic::Ordering;

/// A latent vector with everything that the likelihood says about it.
#[derive(Clone)]
pub(crate) struct Point {
    pub x: Vec<f64>,
    pub eta: Vec<f64>,
    /// The first derivative of the log-likelihood in `eta`.
    pub slope: Vec<f64>,
    /// `W`, minus the second derivative.
    pub curvature: Vec<f64>,
    pub gradient: Vec<f64>,
    /// The terms of the log-likelihood that depend on `eta`.
    pub likelihood: f64,
    pub value: f64,
}

impl Point {
    pub fn new(model: &Model) -> Self {
        Self {
            x: vec![0.0; model.len()],
            eta: vec![0.0; model.rows()],
            slope: vec![0.0; model.rows()],
            curvature: vec![0.0; model.cells()],
            gradient: vec![0.0; model.len()],
            likelihood: f64::NAN,
            value: f64::NAN,
        }
    }
}

/// What depends on `theta` alone. Moving it calls only the owners whose axes have changed.
pub(crate) struct Conditional<'m> {
    pub model: &'m Model,
    pub theta: Vec<f64>,
    /// The values of `Q`, block after block.
    pub q: Vec<f64>,
    pub mean: Vec<f64>,
    /// Each block's and then each arm's terms that are free of `x`; NaN if out of date.
    constants: Vec<f64>,
    /// The sum of all terms that are free of `x`.
    constant: f64,
    /// The values of the design, if any scale multiplies them.
    scaled: Vec<f64>,
    centred: Vec<f64>,
    factors: Vec<Option<(Factor, Vec<f64>)>>,
}

impl<'m> Conditional<'m> {
    pub fn new(model: &'m Model) -> Self {
        Self {
            model,
            theta: vec![f64::NAN; model.dim()],
            q: vec![0.0; model.fields.last().map_or(0, |field| field.values.end)],
            mean: vec![0.0; model.n_latent()],
            constants: vec![f64::NAN; model.fields.len() + model.arms.len()],
            constant: f64::NAN,
            scaled: Vec::new(),
            centred: vec![0.0; model.n_latent()],
            factors: model.fields.iter().map(|_| None).collect(),
        }
    }

    /// Moves to `theta`, and says whether it is feasible.
    pub fn set(&mut self, theta: &[f64], run: Run<'_>) -> Result<bool> {
        let model = self.model;
        if !model.contains(theta) {
            return Ok(false);
        }
        let owned =
            model.fields.iter().map(|f| &f.theta).chain(model.arms.iter().map(|a| &a.theta));
        for (constant, axes) in self.constants.iter_mut().zip(owned) {
            if self.theta[axes.clone()] != theta[axes.clone()] {
                *constant = f64::NAN;
            }
        }
        self.theta.copy_from_slice(theta);
        for k in 0..self.constants.len() {
            if self.constants[k].is_nan() {
                self.constants[k] = match k.checked_sub(model.fields.len()).map(|k| &model.arms[k])
                {
                    None => self.set_field(k, run)?,
                    Some(arm) => {
                        let own = &theta[arm.theta.clone()];
                        arm.likelihood.log_prior(own)? + arm.likelihood.constant(own)?
                    }
                };
            }
            if !self.constants[k].is_finite() {
                return if run.cancel.load(Ordering::Relaxed) {
                    Err(Error::Cancelled)
                } else {
                    Ok(false)
                };
            }
        }
        self.constant = self.constants.iter().sum();
        if !model.scaled.is_empty() {
            let own = &theta[model.scale_axes()];
            self.constant += model.scales.log_prior(own)?;
            self.scaled.clone_from(&model.design.values);
            for (scale, entries) in model.scales.natural(own).iter().zip(&model.scaled) {
                entries.iter().for_each(|&entry| self.scaled[entry] *= scale);
            }
        }
        Ok(self.constant.is_finite())
    }

    /// Fills one block's `Q` and `mu`, and returns its log prior and normalising constant.
    fn set_field(&mut self, k: usize, run: Run<'_>) -> Result<f64> {
        let field = &self.model.fields[k];
        let (own, q) = (&self.theta[field.theta.clone()], &mut self.q[field.values.clone()]);
        let log_prior = field.block.log_prior(own)?;
        if !log_prior.is_finite() {
            return Ok(f64::NEG_INFINITY);
        }
        let log_det = match field.block.precision(own, q)? {
            Some(log_det) => log_det,
            None => {
                let determinant = match field.determinant.get() {
                    Some(determinant) => determinant,
                    None => {
                        let new = Determinant::new(field.block.pattern(), &field.null)?;
                        field.determinant.get_or_init(|| new)
                    }
                };
                determinant.evaluate(
                    q,
                    self.factors[k].get_or_insert_with(|| determinant.workspace()),
                    run,
                )
            }
        };
        field.block.mean(own, &mut self.mean[field.latent.clone()])?;
        let rank = field.latent.len() - field.null.pins.len();
        Ok(log_prior + 0.5 * (log_det - rank as f64 * TAU.ln()))
    }

    /// The values of the sparse design at this `theta`.
    pub fn values(&self) -> &[f64] {
        if self.scaled.is_empty() { &self.model.design.values } else { &self.scaled }
    }

    /// All terms of `f` but the likelihood's in `eta`. Overwrites `gradient` with theirs.
    pub fn prior(&mut self, x: &[f64], gradient: &mut [f64]) -> f64 {
        let n = self.model.n_latent();
        let fields: f64 =
            (0..self.model.fields.len()).map(|k| self.field_quadratic(k, x, gradient)).sum();
        self.constant + fields + self.model.coefficients.log_density(&x[n..], &mut gradient[n..])
    }

    /// The terms of `f` that belong to one block. Overwrites that block's part of `gradient`.
    pub fn field_prior(&mut self, k: usize, x: &[f64], gradient: &mut [f64]) -> f64 {
        self.constants[k] + self.field_quadratic(k, x, gradient)
    }

    /// `-(z - mu)ᵀ Q (z - mu) / 2` for one block.
    fn field_quadratic(&mut self, k: usize, x: &[f64], gradient: &mut [f64]) -> f64 {
        let field = &self.model.fields[k];
        let (pattern, q) = (field.block.pattern(), &self.q[field.values.clone()]);
        let (z, out) =
            (&mut self.centred[field.latent.clone()], &mut gradient[field.latent.clone()]);
        let (x, mean) = (&x[field.latent.clone()], &self.mean[field.latent.clone()]);
        z.iter_mut().zip(x.iter().zip(mean)).for_each(|(z, (x, mean))| *z = x - mean);
        if pattern.nnz() == pattern.n() {
            out.iter_mut().zip(q.iter().zip(&*z)).for_each(|(out, (q, z))| *out = -q * z);
        } else {
            for (out, ends) in out.iter_mut().zip(pattern.starts().windows(2)) {
                let entries = pattern.rows()[ends[0]..ends[1]].iter().zip(&q[ends[0]..ends[1]]);
                *out = -entries.map(|(&i, q)| q * z[i as usize]).sum::<f64>();
            }
        }
        0.5 * dot(z, out)
    }

    /// The log-likelihood's terms in `eta`, and its first two derivatives.
    pub fn likelihood(&self, eta: &[f64], slope: &mut [f64], curvature: &mut [f64]) -> Result<f64> {
        let mut total = 0.0;
        for arm in self.model.arms.iter().filter(|arm| !arm.rows.is_empty()) {
            let (rows, theta) = (arm.rows.clone(), &self.theta[arm.theta.clone()]);
            total += arm.likelihood.evaluate(
                theta,
                &eta[rows.clone()],
                &mut slope[rows],
                &mut curvature[arm.cells.clone()],
            )?;
        }
        Ok(total)
    }

    /// Fills the rest of `point` from its `x`. Zero density gives a value of minus infinity.
    pub fn evaluate(&mut self, point: &mut Point) -> Result<()> {
        let design = &self.model.design;
        point.eta.copy_from_slice(&self.model.offset);
        design.add(self.values(), &point.x, &mut point.eta);
        point.likelihood = self.likelihood(&point.eta, &mut point.slope, &mut point.curvature)?;
        point.value = point.likelihood + self.prior(&point.x, &mut point.gradient);
        design.add_transposed(self.values(), &point.slope, &mut point.gradient);
        if let Some(products) = &self.model.cross_products {
            let tau = self.model.common_precision(&self.theta).unwrap_or(f64::NAN);
            point.curvature[0] = tau;
            point.value += products.evaluate(self.model, tau, &point.x, &mut point.gradient);
        }
        if !point.value.is_finite() {
            point.value = f64::NEG_INFINITY;
        }
        Ok(())
    }
}
