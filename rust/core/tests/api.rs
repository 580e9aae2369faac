//! The public API, as another crate sees it.

#[path = "../examples/periodic_ar1.rs"]
#[expect(dead_code, reason = "the example's main is not called")]
mod periodic_ar1;

use nestlap_core::blocks::{Ar1, Bym2, Car, Mesh, MeshOptions, Scaled, Slopes, Walk};
use nestlap_core::diagnostics::{chain_summary, psis};
use nestlap_core::outer::{even_grid, on_grid};
use nestlap_core::posterior::{Cloud, Components, Link, Rows};
use nestlap_core::sparse::Layout;
use nestlap_core::sprs::{CsMat, CsVec};
use nestlap_core::{
    Axis, Block, Control, Dispersion, Error, Family, Fit, FixedEffects, Hyperparameters, Length,
    Model, ModelSpec, Monitor, NullSpace, Observations, Pattern, Prior, Result, Summary, Term,
    exact, laplace, log_marginal, nested_laplace,
};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use std::f64::consts::TAU;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

fn fit(model: &Model) -> Result<Fit> {
    nested_laplace(model, false, &Control::default(), &Monitor::default())
}

/// The precision `exp(theta) R`, with a standard normal `theta`. `hook` runs at every call.
#[derive(Clone)]
struct Custom {
    pattern: Pattern,
    values: Vec<f64>,
    axis: Axis,
    null_space: NullSpace,
    hook: Arc<dyn Fn() -> Result<()> + Send + Sync>,
}

impl Custom {
    fn new(r: &Dense) -> Self {
        let n = r.len();
        let stored = (0..n * n).map(|k| (k / n, k % n)).filter(|&(i, j)| r[i][j] != 0.0);
        let pattern = Pattern::from_entries(n, stored).unwrap();
        let values = pattern.entries().map(|(i, j)| r[i][j]).collect();
        let (axis, null_space) = (Axis::new("log_tau", 0.0), NullSpace::default());
        Self { pattern, values, axis, null_space, hook: Arc::new(|| Ok(())) }
    }

    fn identity() -> Self {
        Self::new(&dense(3, 3, |i, j| f64::from(i == j)))
    }

    /// Six counts, two at each of the block's three nodes.
    fn spec(self) -> ModelSpec {
        ModelSpec {
            likelihoods: vec![Family::Poisson.of(&[2.0, 3.0, 9.0, 12.0, 4.0, 6.0]).unwrap()],
            fixed: FixedEffects::intercept(6, 10.0),
            terms: vec![Term::indexed(Arc::new(self), &[0, 0, 1, 1, 2, 2]).unwrap()],
            ..ModelSpec::default()
        }
    }
}

impl Hyperparameters for Custom {
    fn axes(&self) -> Vec<Axis> {
        vec![self.axis.clone()]
    }

    fn log_prior(&self, theta: &[f64]) -> Result<f64> {
        Ok(-0.5 * theta[0] * theta[0])
    }
}

impl Block for Custom {
    fn pattern(&self) -> &Pattern {
        &self.pattern
    }

    fn precision(&self, theta: &[f64], values: &mut [f64]) -> Result<Option<f64>> {
        values.iter_mut().zip(&self.values).for_each(|(q, r)| *q = theta[0].exp() * r);
        (self.hook)().map(|()| None)
    }

    fn null_space(&self) -> NullSpace {
        self.null_space.clone()
    }
}

type Dense = Vec<Vec<f64>>;

fn dense(rows: usize, columns: usize, entry: impl Fn(usize, usize) -> f64) -> Dense {
    (0..rows).map(|i| (0..columns).map(|j| entry(i, j)).collect()).collect()
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// `a bᵀ`.
fn cross(a: &Dense, b: &Dense) -> Dense {
    dense(a.len(), b.len(), |i, j| dot(&a[i], &b[j]))
}

/// The inverse and log-determinant of a positive definite matrix, by Gauss-Jordan elimination.
fn invert(mut a: Dense) -> (Dense, f64) {
    let mut log_det = 0.0;
    for k in 0..a.len() {
        let pivot = std::mem::replace(&mut a[k][k], 1.0);
        log_det += pivot.ln();
        a[k].iter_mut().for_each(|value| *value /= pivot);
        let scaled = a[k].clone();
        for (_, row) in a.iter_mut().enumerate().filter(|(i, _)| *i != k) {
            let factor = std::mem::take(&mut row[k]);
            row.iter_mut().zip(&scaled).for_each(|(value, s)| *value -= factor * s);
        }
    }
    (a, log_det)
}

/// The weighted Laplacian of a random connected graph, plus `ridge` on the diagonal.
fn random_laplacian(rng: &mut ChaCha8Rng, n: usize, ridge: f64) -> Dense {
    let mut r = dense(n, n, |i, j| ridge * f64::from(i == j));
    for i in 1..n {
        for _ in 0..rng.random_range(1..4) {
            let (j, weight) = (rng.random_range(0..i), rng.random_range(0.2..2.0));
            for (a, b, sign) in [(i, i, 1.0), (j, j, 1.0), (i, j, -1.0), (j, i, -1.0)] {
                r[a][b] += sign * weight;
            }
        }
    }
    r
}

fn check_against_dense_algebra(seed: u64, constrained: bool, layout: Layout) -> Result<()> {
    let rng = &mut ChaCha8Rng::seed_from_u64(seed);
    let (n, m, p) = (rng.random_range(2..120), rng.random_range(1..150), rng.random_range(0..3));
    let (theta, sigma, beta_sd): (f64, _, _) = (rng.random_range(-1.0..1.0), 0.7, 3.0);
    let r = random_laplacian(rng, n, if constrained { 0.0 } else { 0.3 });
    let index: Vec<usize> = (0..m).map(|_| rng.random_range(0..n)).collect();
    let mut numbers = |len| (0..len).map(|_| rng.random_range(-2.0..2.0)).collect::<Vec<f64>>();
    let (x, y, offset) = (numbers(m * p), numbers(m), numbers(m));

    // A Laplacian's pseudo-inverse is (R + J / n)⁻¹ - J / n.
    let flat = f64::from(constrained) / n as f64;
    let (field, _) = invert(dense(n, n, |i, j| r[i][j] + flat));
    let prior = dense(p + n, p + n, |i, j| match (i.checked_sub(p), j.checked_sub(p)) {
        (Some(i), Some(j)) => (field[i][j] - flat) / theta.exp(),
        _ => f64::from(i == j) * beta_sd * beta_sd,
    });
    let a = dense(m, p + n, |i, j| if j < p { x[i * p + j] } else { f64::from(j - p == index[i]) });
    let with_data = cross(&prior, &a);
    let signal = cross(&a, &cross(&a, &prior));
    let (inverse, log_det) =
        invert(dense(m, m, |i, j| signal[i][j] + f64::from(i == j) * sigma * sigma));
    let residual: Vec<f64> = y.iter().zip(&offset).map(|(y, offset)| y - offset).collect();
    let solved: Vec<f64> = inverse.iter().map(|row| dot(row, &residual)).collect();
    let expected = -0.5 * (dot(&residual, &solved) + log_det + m as f64 * TAU.ln() + theta * theta);
    let gain = cross(&with_data, &inverse);

    let mut block = Custom::new(&r);
    if constrained {
        let sum = CsVec::new(n, (0..n).collect(), vec![1.0; n]);
        block.null_space = NullSpace { constraints: vec![sum], pins: vec![n / 2] };
    }
    let noise = Dispersion { prior: Prior::Fixed(sigma), init: sigma };
    let model = Model::new(ModelSpec {
        likelihoods: vec![Family::Gaussian(noise).of(&y)?],
        fixed: FixedEffects::normal(x, p, beta_sd),
        terms: vec![Term::indexed(Arc::new(block), &index)?],
        layout: Some(layout),
        offset,
        ..ModelSpec::default()
    })?;
    let (control, monitor) = (Control::default(), Monitor::default());
    let close = |what: &str, found: f64, expected: f64| {
        let case = format!("seed {seed}, constrained {constrained}, {layout:?}");
        assert!((found - expected).abs() < 1e-8, "{case}: {what} {found}, not {expected}");
    };
    close("log marginal", log_marginal(&model, &[theta], &control, &monitor)?, expected);
    let summaries = laplace(&model, Some(&[theta]), &control, &monitor)?.summaries;
    assert_eq!(summaries.len(), p + n);
    for (k, summary) in summaries.iter().enumerate() {
        close("mean", summary.mean, dot(&with_data[k], &solved));
        close("variance", summary.sd.powi(2), prior[k][k] - dot(&gain[k], &with_data[k]));
    }
    Ok(())
}

#[test]
fn gaussian_models_equal_dense_algebra() -> Result<()> {
    for seed in 0..20 {
        for layout in [Layout::Simplicial, Layout::Supernodal, Layout::Auto] {
            check_against_dense_algebra(seed, false, layout)?;
            check_against_dense_algebra(seed, true, layout)?;
        }
    }
    Ok(())
}

#[test]
fn a_rust_block_gives_the_exact_posterior() -> Result<()> {
    // The intercept, log sigma and atanh rho, from 20,000 draws of NumPyro's NUTS on all unknowns.
    let reference = [
        Summary { mean: 0.53362, sd: 0.37814, quantiles: [-0.256, 0.54957, 1.2378] },
        Summary { mean: -0.4128, sd: 0.27023, quantiles: [-0.97606, -0.402, 0.088329] },
        Summary { mean: 0.65704, sd: 0.31026, quantiles: [0.11296, 0.63027, 1.3322] },
    ];
    let check = |summaries: &[Summary], hyperparameters: &[Summary], limit: f64| {
        assert_eq!((summaries.len(), hyperparameters.len()), (41, 2));
        for (found, wanted) in summaries[..1].iter().chain(hyperparameters).zip(reference) {
            let off = |a: f64, b: f64| (a - b).abs() / wanted.sd;
            let tails = found.quantiles.iter().zip(wanted.quantiles).map(|(&a, b)| off(a, b) / 2.0);
            let mut errors = tails.chain([off(found.mean, wanted.mean), off(found.sd, wanted.sd)]);
            assert!(errors.all(|error| error < limit), "{found:?}, not {wanted:?}");
        }
    };
    let model = periodic_ar1::model()?;
    let nested = fit(&model)?;
    check(&nested.summaries, &nested.hyperparameters, 0.1);
    let drawn = exact(&model, Length::default(), false, &Control::default(), &Monitor::default())?;
    check(&drawn.summaries, &drawn.hyperparameters, 0.15);
    Ok(())
}

#[test]
fn a_fit_stays_in_the_callers_pool_and_has_the_same_bits_in_any() -> Result<()> {
    let fit_on = |threads| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads);
        let pool = pool.thread_name(|_| "ours".into()).build().unwrap();
        let hook = Arc::new(|| {
            assert_eq!(std::thread::current().name(), Some("ours"));
            Ok(())
        });
        let model = Model::new(Custom { hook, ..Custom::identity() }.spec())?;
        let (control, monitor) = (Control::default(), Monitor::default());
        pool.install(|| {
            let drawn = exact(&model, Length::default(), false, &control, &monitor)?;
            Ok::<_, Error>((fit(&model)?.summaries, drawn.summaries))
        })
    };
    assert_eq!(fit_on(1)?, fit_on(3)?);
    Ok(())
}

/// A model whose block calls `act` at its `nth` call.
fn interrupted(nth: usize, act: impl Fn() -> Result<()> + Send + Sync + 'static) -> Model {
    let calls = AtomicUsize::new(0);
    let hook = Arc::new(move || if calls.fetch_add(1, Relaxed) == nth { act() } else { Ok(()) });
    Model::new(Custom { hook, ..Custom::identity() }.spec()).unwrap()
}

#[test]
fn a_cancelled_fit_stops_and_leaves_the_model_usable() {
    for (nth, sampled) in [(0, false), (10, false), (10, true), (2000, true)] {
        let (monitor, control) = (Arc::new(Monitor::default()), Control::default());
        let watcher = monitor.clone();
        let model = interrupted(nth, move || {
            watcher.cancel();
            Ok(())
        });
        let length = Length { n_iter: Some(100_000), ..Length::default() };
        let stopped = match sampled {
            true => exact(&model, length, false, &control, &monitor).err(),
            false => nested_laplace(&model, false, &control, &monitor).err(),
        };
        assert!(matches!(stopped, Some(Error::Cancelled)), "call {nth}: {stopped:?}");
        assert!(monitor.work().0 < nth as u64 + 1000);
        assert!(fit(&model).is_ok());
    }
}

#[test]
fn a_blocks_own_error_arrives_untouched() {
    let model = interrupted(10, || Err(Error::Callback(Box::new(std::fmt::Error))));
    assert!(matches!(fit(&model), Err(Error::Callback(cause)) if cause.is::<std::fmt::Error>()));
}

/// Fails with the text of every call that panics or is accepted.
macro_rules! assert_refused {
    ($($call:expr),+ $(,)?) => {
        let outcomes = [$((stringify!($call), catch_unwind(AssertUnwindSafe(|| $call.err())))),+];
        let wrong: Vec<_> = outcomes
            .iter()
            .filter(|(_, outcome)| !matches!(outcome, Ok(Some(Error::Model(_) | Error::Fit(_)))))
            .collect();
        assert!(wrong.is_empty(), "{wrong:#?}");
    };
}

fn changed<T>(mut value: T, change: impl FnOnce(&mut T)) -> T {
    change(&mut value);
    value
}

#[test]
fn bad_parts_are_errors() {
    let sd = || (Prior::Exponential { rate: 1.0 }, 1.0);
    let share = || (Prior::Uniform { low: 0.0, high: 1.0 }, 0.5);
    let pair = || Pattern::from_entries(2, [(0, 1)].into_iter()).unwrap();
    let corners = || vec![[0.0, 0.0], [1.0, 0.0], [0.0, 1.0]];
    let options = |max_edge, buffer| MeshOptions { max_edge, cutoff: None, buffer };
    let one = Observations { y: &[1.0], ..Observations::default() };
    assert_refused![
        Pattern::from_entries(2, [(0, 2)].into_iter()),
        Pattern::from_entries(2, [(2, 2)].into_iter()),
        Pattern::from_entries(usize::MAX, std::iter::empty()),
        Family::Poisson.of(&[-1.0]),
        Family::Poisson.of(&[f64::NAN]),
        Family::BinomialLogit.of(&[2.0]),
        Family::BinomialLogit.likelihood(Observations { n_trials: Some(&[]), ..one }),
        Family::Poisson.likelihood(Observations { weights: Some(&[-1.0]), ..one }),
        Scaled::iid(3, Prior::Exponential { rate: -1.0 }),
        Scaled::iid(3, Prior::Fixed(0.0)),
        Scaled::iid(3, Prior::PcMix { below: 0.5, probability: 0.5 }),
        Ar1::new(&[0.0], false, sd(), share()),
        Ar1::new(&[], true, sd(), share()),
        Walk::new(Vec::new(), 2, false),
        Bym2::new(pair(), sd(), (Prior::PcMix { below: 2.0, probability: 0.5 }, 0.5)),
        Car::new(pair(), sd(), (Prior::Fixed(7.0), 0.5)),
        Slopes::new(3, Vec::new(), Prior::Lkj { eta: 1.0 }, None),
        Mesh::new(corners(), vec![[0, 1, 3]]),
        Mesh::around(&[], &[], options(0.1, 0.1)),
        Mesh::around(&corners(), &[], options(f64::NAN, 0.1)),
        Mesh::around(&corners(), &[], options(1e-9, 0.1)),
        Term::indexed(Arc::new(Custom::identity()), &[3]),
        psis(&[], None),
        psis(&[f64::NAN; 30], None),
    ];
    assert_eq!([(0, 2), (2, 0), (usize::MAX, 0)].map(|(i, j)| pair().position(i, j)), [None; 3]);
    assert!(chain_summary(&[]).rhat.is_nan());
    assert!(chain_summary(&[&[1.0, 2.0, 4.0, 3.0, 0.0, 5.0, 7.0, 6.0], &[1.0]]).rhat.is_nan());
}

#[test]
fn bad_models_are_errors() {
    let spec =
        |change: fn(&mut ModelSpec)| fit(&Model::new(changed(Custom::identity().spec(), change))?);
    let block =
        |change: fn(&mut Custom)| fit(&Model::new(changed(Custom::identity(), change).spec())?);
    fn null(constraints: &[usize], pins: &[usize]) -> NullSpace {
        let sum = |&n: &usize| CsVec::new(n, (0..n).collect(), vec![1.0; n]);
        NullSpace { constraints: constraints.iter().map(sum).collect(), pins: pins.to_vec() }
    }
    assert_refused![
        spec(|s| s.likelihoods.clear()),
        spec(|s| s.offset = vec![0.0; 5]),
        spec(|s| s.offset = vec![f64::NAN; 6]),
        spec(|s| s.fixed = FixedEffects::intercept(5, 1.0)),
        spec(|s| s.fixed = FixedEffects::intercept(6, 0.0)),
        spec(|s| s.fixed = FixedEffects::intercept(6, f64::INFINITY)),
        spec(|s| s.fixed.root.clear()),
        spec(|s| s.terms[0].design = CsMat::eye(3)),
        spec(|s| s.terms[0].design = s.terms[0].design.to_csc()),
        spec(|s| s.terms[0].design.data_mut()[0] = f64::NAN),
        spec(|s| s.terms[0].readout = CsMat::eye(4)),
        block(|b| b.axis.init = f64::NAN),
        block(|b| b.axis.lower = 1.0),
        block(|b| b.values[0] = -1.0),
        block(|b| b.values[0] = f64::NAN),
        block(|b| b.null_space = null(&[4], &[0])),
        block(|b| b.null_space = null(&[3], &[3])),
        block(|b| b.null_space = null(&[3], &[])),
        block(|b| b.null_space = null(&[], &[0])),
        block(|b| b.null_space = null(&[3, 3], &[0, 1])),
        block(|b| b.null_space = null(&[3], &[0, 0, 0, 0])),
    ];
}

#[test]
fn bad_requests_are_errors() -> Result<()> {
    let (model, other) = (Model::new(Custom::identity().spec())?, periodic_ar1::model()?);
    let (control, monitor, found) = (&Control::default(), &Monitor::default(), fit(&model)?);
    let with = |change: fn(&mut Control)| {
        nested_laplace(&model, false, &changed(Control::default(), change), monitor)
    };
    let sample = |change: fn(&mut Length)| {
        exact(&model, changed(Length::default(), change), false, control, monitor)
    };
    let draw = |change: fn(&mut Cloud)| {
        found.latent.draws(&model, &changed(found.theta.clone(), change), 5, control, monitor)
    };
    let rows = |p, n| Rows::new(vec![1.0; p], CsMat::eye(n));
    let parts = found.latent.components(&model, &rows(3, 3), control, monitor)?;
    let summarise =
        |change: fn(&mut Components)| changed(parts.clone(), change).summarise(Link::Log, monitor);
    assert_refused![
        with(|c| c.max_iter = 0),
        with(|c| c.tol = f64::NAN),
        with(|c| c.k_samples = usize::MAX),
        with(|c| c.skew_idx = Some(vec![4])),
        log_marginal(&model, &[], control, monitor),
        laplace(&model, Some(&[f64::NAN]), control, monitor),
        laplace(&model, Some(&[0.0, 0.0]), control, monitor),
        even_grid(&model, 0),
        even_grid(&model, usize::MAX),
        on_grid(&model, Vec::new(), control, monitor),
        on_grid(&model, vec![vec![0.0], Vec::new()], control, monitor),
        sample(|l| l.chains = 0),
        sample(|l| l.chains = usize::MAX),
        sample(|l| l.thin = 0),
        sample(|l| l.n_iter = Some(1)),
        sample(|l| l.n_iter = Some(usize::MAX)),
        found.latent.components(&model, &rows(2, 3), control, monitor),
        found.latent.components(&model, &rows(4, 4), control, monitor),
        found.latent.components(&other, &rows(40, 40), control, monitor),
        found.latent.draws(&model, &found.theta, usize::MAX, control, monitor),
        draw(|cloud| cloud.weights.clear()),
        draw(|cloud| cloud.weights.fill(f64::NAN)),
        draw(|cloud| cloud.points[0].clear()),
        summarise(|parts| parts.weights.clear()),
        summarise(|parts| parts.moments[0].sd.clear()),
    ];
    Ok(())
}
