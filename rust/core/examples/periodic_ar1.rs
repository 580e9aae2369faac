//! Implements a latent block, an autoregression on a ring, and fits it to Poisson counts.

use nestlap_core::{
    Axis, Block, Chosen, Control, Family, FixedEffects, Hyperparameters, Model, ModelSpec, Monitor,
    Pattern, Result, Summary, Term, auto, log_marginal,
};
use std::f64::consts::TAU;
use std::sync::Arc;

/// Simulated counts, one at each node of the ring.
const COUNTS: [u8; 40] = [
    1, 3, 1, 5, 3, 0, 5, 2, 1, 0, 2, 0, 0, 1, 6, 3, 3, 5, 6, 4, 4, 1, 0, 2, 2, 0, 0, 0, 4, 4, 8, 2,
    1, 0, 0, 0, 2, 1, 5, 3,
];

/// `z[i] = rho z[i - 1] + N(0, sigma²)`, with the last node before the first.
struct PeriodicAr1(Pattern);

impl Hyperparameters for PeriodicAr1 {
    fn axes(&self) -> Vec<Axis> {
        vec![
            Axis { lower: f64::ln(0.3), upper: f64::ln(3.0), ..Axis::new("log_sigma", 0.0) },
            Axis { lower: 0.0, upper: f64::atanh(0.9), ..Axis::new("atanh_rho", f64::atanh(0.3)) },
        ]
    }

    fn log_prior(&self, theta: &[f64]) -> Result<f64> {
        Ok(theta.iter().map(|t| -0.5 * (t * t + TAU.ln())).sum())
    }
}

impl Block for PeriodicAr1 {
    fn pattern(&self) -> &Pattern {
        &self.0
    }

    fn precision(&self, theta: &[f64], values: &mut [f64]) -> Result<Option<f64>> {
        let (variance, rho) = ((2.0 * theta[0]).exp(), theta[1].tanh());
        for (value, (i, j)) in values.iter_mut().zip(self.0.entries()) {
            *value = if i == j { 1.0 + rho * rho } else { -rho } / variance;
        }
        // With no log-determinant given, the engine computes it.
        Ok(None)
    }
}

/// An intercept, and the ring read node by node.
pub fn model() -> Result<Model> {
    let n = COUNTS.len();
    let ring = PeriodicAr1(Pattern::from_entries(n, (0..n).map(|i| (i, (i + 1) % n)))?);
    Model::new(ModelSpec {
        likelihoods: vec![Family::Poisson.of(&COUNTS.map(f64::from))?],
        fixed: FixedEffects::intercept(n, 10.0),
        terms: vec![Term::indexed(Arc::new(ring), &Vec::from_iter(0..n))?],
        ..ModelSpec::default()
    })
}

fn main() -> Result<()> {
    let (model, control, monitor) = (model()?, Control::default(), Monitor::default());
    let fit = auto(&model, &control, &monitor)?;

    println!("{:12}{:>9}{:>9}{:>9}{:>9}{:>9}", "", "mean", "sd", "q2.5", "q50", "q97.5");
    let names = std::iter::once("Intercept".into()).chain(model.reported_names());
    for (name, summary) in names.zip(fit.summaries()[..1].iter().chain(fit.hyperparameters())) {
        let Summary { mean, sd, quantiles: [low, median, high] } = summary;
        println!("{name:12}{mean:9.4}{sd:9.4}{low:9.4}{median:9.4}{high:9.4}");
    }
    if let Chosen::Integrated(integrated) = &fit.chosen {
        println!("log evidence: {:.4}", integrated.log_evidence);
    }
    let value = log_marginal(&model, &[-0.4, 0.6], &control, &monitor)?;
    println!("log marginal at (-0.4, 0.6): {value:.8}");
    Ok(())
}
