//! Linear queries and streams of draws, against the closed form of a conjugate model.

use nestlap_core::posterior::Rows;
use nestlap_core::sprs::CsMat;
use nestlap_core::{Control, Family, FixedEffects, Model, ModelSpec, Monitor, Result, laplace};

/// Two Poisson rates, each seen through many events. Their logs are independent, with the variance
/// `1 / y` and the skewness `-1 / √y`.
#[test]
fn two_log_rates_and_their_difference_have_the_moments_of_log_gammas() -> Result<()> {
    let model = Model::new(ModelSpec {
        likelihoods: vec![Family::Poisson.of(&[400.0, 100.0])?],
        fixed: FixedEffects::normal(vec![1.0, 0.0, 0.0, 1.0], 2, 1e4),
        ..ModelSpec::default()
    })?;
    let (control, monitor) = (&Control::default(), &Monitor::default());
    let fit = laplace(&model, None, control, monitor)?;
    let rows = Rows::new(vec![1.0, 0.0, 1.0, -1.0], CsMat::zero((2, 0)));
    let found = fit.latent.linear(&model, &rows, control, monitor)?;
    for (found, expected) in found.covariances[0].iter().zip([0.0025, 0.0025, 0.0025, 0.0125]) {
        assert!((found - expected).abs() < 1e-8, "{found} {expected}");
    }
    let moments = &found.components.moments[0];
    assert!((moments.skew[0] + 0.05).abs() < 1e-6);
    assert!((moments.mean[1] - (399.5_f64 / 99.5).ln()).abs() < 1e-4);

    let (mut total, mut count) = (0.0, 0);
    fit.latent.reduce(&model, &fit.theta, 4000, (control, monitor), |batch| {
        total += batch.latent.iter().map(|x| x[0].exp() + x[1].exp()).sum::<f64>();
        count += batch.latent.len();
    })?;
    // The total is Gamma(500), so its mean has a Monte Carlo error of 0.35.
    assert!(count == 4000 && (total / 4000.0 - 500.0).abs() < 1.4);
    Ok(())
}
