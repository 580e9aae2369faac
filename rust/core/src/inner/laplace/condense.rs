//! The one pass over a Gaussian model's rows, after which its cost does not depend on their number.

use super::hessian::Hessian;
use super::newton::Solver;
use crate::dense::dot;
use crate::model::{CrossProducts, Model};
use crate::{Control, Monitor, Result};

/// With fewer rows than this for each unknown, the rows are as cheap as their cross-products.
const ROWS_PER_UNKNOWN: usize = 2;
/// The weights are multiplied by this to find a centre near the least-squares fit.
const SHARPENING: f64 = 1e4;
/// The largest ratio of the terms of `dᵀ G d` to a row's mean squared residual. Rounding then moves
/// a log-likelihood by about 1e-6.
const MAX_CANCELLATION: f64 = 1e10;

impl Model {
    /// The same posterior from cross-products in place of rows, where the likelihood allows it and
    /// that is cheaper. Otherwise the model itself.
    pub(crate) fn condensed(&self, monitor: &Monitor) -> Result<&Self> {
        if self.twin.get().is_none() {
            let twin = condense(self, monitor)?;
            self.twin.get_or_init(|| twin.map(Box::new));
        }
        Ok(self.twin.get().and_then(Option::as_deref).unwrap_or(self))
    }
}

fn condense(model: &Model, monitor: &Monitor) -> Result<Option<Model>> {
    let theta = model.initial_theta();
    let worthwhile = model.rows() >= ROWS_PER_UNKNOWN * model.len().max(1)
        && (model.design.n == 0 || !model.structure.entries.is_empty());
    let Some(tau) = model.common_precision(&theta).filter(|_| worthwhile) else {
        return Ok(None);
    };
    let mut centre = vec![0.0; model.n_latent()];
    centre.extend(&model.coefficients.mean);
    let first = Residuals::at(model, &theta, tau, centre)?;
    let (sparse, border, corner) = Hessian::of_rows(model, &first.weights);
    let Residuals { centre, pull, squares, peak, .. } = first;
    let products =
        CrossProducts { sparse, border, corner, whole: None, centre, pull, squares, peak };

    let sharp = model.with_cross_products(products.scaled(SHARPENING));
    let mut solver = Solver::new(&sharp, &Control::default(), monitor);
    if solver.solve(&theta, None)?.value().is_none() {
        return Ok(None);
    }
    let Residuals { centre, pull, squares, peak, .. } =
        Residuals::at(model, &theta, tau, solver.point.x.clone())?;
    let diagonal = model.structure.diagonal.iter().map(|&slot| products.sparse[slot as usize]);
    let terms: f64 = diagonal.zip(&centre).map(|(g, z)| g * z * z).sum();
    let noise = squares / model.rows() as f64;
    let accurate = terms < MAX_CANCELLATION * noise;
    let products = CrossProducts { centre, pull, squares, peak, ..products };
    Ok(accurate.then(|| model.with_cross_products(products.with_whole(model))))
}

/// The terms of [`CrossProducts`] that depend on its centre, and the rows' weights.
struct Residuals {
    centre: Vec<f64>,
    pull: Vec<f64>,
    squares: f64,
    peak: f64,
    weights: Vec<f64>,
}

impl Residuals {
    /// A row with weight `w` and residual `r` has the slope `tau w r` and the curvature `tau w`.
    fn at(model: &Model, theta: &[f64], tau: f64, centre: Vec<f64>) -> Result<Self> {
        let (design, arm, mut eta) = (&model.design, &model.arms[0], model.offset.clone());
        design.add(&design.values, &centre, &mut eta);
        let (mut slope, mut weights) = (vec![0.0; eta.len()], vec![0.0; eta.len()]);
        let own = &theta[arm.theta.clone()];
        let total = arm.likelihood.evaluate(own, &eta, &mut slope, &mut weights)?;
        slope.iter_mut().chain(&mut weights).for_each(|value| *value /= tau);
        let residual = |(slope, &w): (&f64, &f64)| if w > 0.0 { slope / w } else { 0.0 };
        let residuals: Vec<f64> = slope.iter().zip(&weights).map(residual).collect();
        let (squares, mut pull) = (dot(&slope, &residuals), vec![0.0; centre.len()]);
        design.add_transposed(&design.values, &slope, &mut pull);
        Ok(Self { centre, pull, squares, peak: total + 0.5 * tau * squares, weights })
    }
}
