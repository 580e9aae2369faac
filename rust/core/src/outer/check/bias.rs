//! The error that the Laplace approximation leaves in the posterior means.
//!
//! The exact log marginal is the plain one plus `log E[exp r(u)]`, whose gradient in `theta` is the
//! mean of `dr / dtheta` under the exact conditional of `u`. A few moves of `u` estimate it, with
//! a noise that shrinks as the approximation improves. That gradient less the correction's, in
//! whitened coordinates, is the shift of the posterior mean in sds. Likewise `E[u] = E[∇r(u)]`
//! checks the means of the coefficients.

use crate::Result;
use crate::dense::{axpy, product, reach};
use crate::inner::laplace::Target;
use crate::inner::laplace::{Expansion, Mover, Solver, Turn, Whitened};
use crate::outer::integrate::frame::Frame;
use crate::outer::policy::bias::{DOUBT, HARMLESS, MILD, PRECISION, TAME};
use crate::random::{Purpose, Stream, hypercube, normals, scores, stream};

const MOVES: usize = 16;
/// The step in whitened coordinates by which the remainder is differenced.
const STEP: f64 = 0.05;

/// An estimate of the error left in the posterior means of `theta` and the coefficients.
#[derive(Clone, Debug, Default)]
pub struct Bias {
    /// The largest error, in posterior sds.
    pub value: f64,
    /// Its Monte Carlo error, if it was measured by sampling and not read off the series.
    pub error: Option<f64>,
    /// The largest relative error in an sd of `theta` or a coefficient, where it was measured.
    pub spread: f64,
    /// The cautious guess that the series gives, which decides whether to measure.
    pub series: f64,
    /// The ratio of the series: the standardised higher-order terms per effective parameter.
    pub size: f64,
    /// Whether the second-order correction is in the weights.
    pub corrected: bool,
    /// The measured error that was taken out of the fit, if any was.
    pub removed: Option<f64>,
}

impl Bias {
    /// From the shift of `theta` that the rest of the series might cause, and its ratio, which
    /// speaks for the coefficients.
    pub(crate) fn from_series(doubt: f64, size: f64, corrected: bool) -> Self {
        let value = 0.5 * doubt + 0.1 * size * size;
        Self { value, series: value, size, corrected, ..Self::default() }
    }
}

/// What an audit found.
pub(crate) struct Audit {
    pub bias: Bias,
    /// The gradient in `u` that the log density lacks.
    pub tilt: Vec<f64>,
    /// The error in the mean of `x` that goes with the error in the coefficients.
    pub shift: Vec<f64>,
    /// The error that would be left if both were applied.
    pub left: f64,
    /// The error that would be left if the shift alone were.
    pub untilted: f64,
}

impl Audit {
    /// An audit that offers no remedy.
    fn of(bias: Bias) -> Self {
        Self { left: bias.value, untilted: bias.value, bias, tilt: Vec::new(), shift: Vec::new() }
    }
}

/// The bias that the series expects around a mode.
pub(crate) fn series_bias(frame: &Frame) -> Bias {
    Bias::from_series(frame.doubt, frame.second.size, frame.corrected)
}

pub(crate) fn audit(target: &Target<'_>, frame: &Frame) -> Result<Audit> {
    let (model, d, size) = (target.model, target.dim(), frame.second.size);

    let mut bias = series_bias(frame);
    let spread = reach(&frame.whitening.sds());
    let doubt = if spread > 0.4 { DOUBT / 3.0 } else { DOUBT };
    if model.is_quadratic() || (bias.value < doubt && size < MILD && target.control.correct) {
        return Ok(Audit::of(bias));
    }

    let batch = if spread < 0.05 {
        2
    } else {
        2 * target.affordable(3e5, if spread < 0.2 { 2 } else { 4 }, 8)
    };
    let (most, width) = (target.affordable(3e7, 32, 96), d + model.coefficients.n_dense());
    let (mut samples, mut places): (Vec<Vec<Vec<f64>>>, Vec<Vec<f64>>) = Default::default();
    let (mut mean, errors) = loop {
        let first = samples.len();
        let mut quantiles =
            hypercube(&mut stream(target.control.seed, Purpose::Audit, 2 * first), batch / 2, d);
        quantiles.extend(
            quantiles.clone().iter().map(|p| p.iter().map(|p| 1.0 - p).collect::<Vec<_>>()),
        );
        samples.extend(target.map(batch, 30.0, |k, solver| {
            let mut rng = stream(target.control.seed, Purpose::Audit, 2 * (first + k) + 1);
            chain(target, frame, solver, &frame.point(&quantiles[k]), &mut rng)
        })?);
        places.extend(quantiles.iter().map(|p| scores(p)));
        let all: Vec<&Vec<f64>> = samples.iter().flatten().collect();
        let count = all.len() as f64;
        let mean: Vec<f64> =
            (0..width).map(|j| all.iter().map(|s| s[j]).sum::<f64>() / count).collect();
        // Successive moves are nearly independent; the factor allows for what they are not.
        let error = |j: usize| {
            (1.5 * all.iter().map(|s| (s[j] - mean[j]).powi(2)).sum::<f64>()).sqrt() / count
        };
        let errors: Vec<f64> = (0..width).map(error).collect();
        let hopeless = size > TAME
            && mean.iter().zip(&errors).any(|(mean, error)| mean.abs() > 0.3 + 3.0 * error);
        let harmless = samples.len() >= 4
            && mean.iter().zip(&errors).all(|(mean, error)| mean.abs() + 1.5 * error < HARMLESS);
        if reach(&errors) < PRECISION || harmless || hopeless || samples.len() >= most {
            break (mean, errors);
        }
    };
    if !mean.iter().all(|mean| mean.is_finite()) {
        bias.value = f64::INFINITY;
        return Ok(Audit::of(bias));
    }

    // A noisy measurement is weighed against the size that the series expects.
    let expected = (2.0 * bias.series).max(HARMLESS).powi(2);
    mean.iter_mut()
        .zip(&errors)
        .for_each(|(mean, error)| *mean *= expected / (expected + error * error));
    let (moved, sds) = (product(frame.whitening.root.as_ref(), &mean[..d]), frame.whitening.sds());
    let outer = reach(&moved.iter().zip(&sds).map(|(moved, sd)| moved / sd).collect::<Vec<_>>());
    (bias.value, bias.error) = (outer.max(reach(&mean[d..])), Some(reach(&errors)));
    // A score that grows along an axis widens it: the sd changes by half the mean of z times it.
    let count = samples.iter().map(Vec::len).sum::<usize>() as f64;
    for j in 0..width {
        let place = |s: &[f64], z: &[f64]| if j < d { z[j] } else { s[j + width - d] };
        let terms = || {
            samples
                .iter()
                .zip(&places)
                .flat_map(|(chain, z)| chain.iter().map(move |s| 0.5 * place(s, z) * s[j]))
        };
        let change = terms().sum::<f64>() / count;
        let noise =
            1.5 * terms().map(|term| (term - change).powi(2)).sum::<f64>() / (count * count);
        bias.spread = bias.spread.max((change * change - 3.0 * noise).max(0.0).sqrt());
    }
    // The mean of an sd moves with the width of its log too.
    bias.value = bias.value.max(outer + bias.spread * spread.min(1.0));
    // The error itself changes by about a factor e for every half unit of a log sd.
    let drift = 2.0 * (reach(&moved) + spread) * bias.value;

    let mut shift = vec![0.0; model.len()];
    if let Some(gaussian) = target.anchor.as_ref().and_then(|anchor| anchor.gaussian.as_ref()) {
        let mut white = vec![0.0; model.len()];
        white[model.design.n..].copy_from_slice(&mean[d..]);
        gaussian.colour(&mut white, &mut shift);
    }
    let tilt = product(frame.whitening.inverse.transpose(), &mean[..d]);
    Ok(Audit {
        untilted: outer.hypot(reach(&errors)),
        left: reach(&errors) + drift + bias.spread,
        bias,
        tilt,
        shift,
    })
}

/// Moves `u` at one point. Each sample holds the score that the log density lacks along each
/// whitened axis, the same for each whitened coefficient, and that coefficient less its mean.
fn chain(
    target: &Target<'_>,
    frame: &Frame,
    solver: &mut Solver<'_>,
    at: &[f64],
    rng: &mut Stream,
) -> Result<Vec<Vec<f64>>> {
    let (model, d, n) = (target.model, target.dim(), target.model.design.n);
    if !target.value(solver, at)?.is_finite() {
        return Ok(Vec::new());
    }
    // The reported mean in whitened coordinates: R⁻¹ shift = Rᵀ H shift.
    let mut reported = vec![0.0; model.len()];
    let expansion = Expansion::new(solver)?;
    solver.gaussian.whiten(&expansion.force, &mut reported);
    drop(expansion);
    let here = frame.correction_at(solver, at)?;
    let mut state = Whitened::new(vec![0.0; model.len()]);
    let mut mover = Mover::new(model);
    normals(rng, &mut state.u);
    for shrink in [1.0 / (1.0 + frame.second.size), 0.0] {
        state.u.iter_mut().for_each(|u| *u *= shrink);
        mover.evaluate(solver, &mut state)?;
        if state.remainder.is_finite() {
            break;
        }
    }
    mover.pull(solver, &mut state);

    let mut steps = (1.2 * (1.0 + frame.second.gross).powf(0.25)).ceil() as usize;
    let warm_up = if frame.second.size < 0.5 { 3 } else { 8 };
    for k in 0..warm_up {
        let slack = if k + 1 < warm_up { 1.0 + 0.002 * n as f64 } else { 0.0 };
        for _ in 0..4 {
            let error = mover.step(solver, &mut state, Turn { steps, heat: 1.0, slack }, rng)?;
            if error < 1.0 + slack {
                break;
            }
            steps = (steps + 1 + steps / 3).min(40);
        }
    }
    let (mut kept, mut samples) = (Vec::new(), Vec::new());
    for _ in 0..MOVES {
        mover.step(solver, &mut state, Turn { steps, heat: 1.0, slack: 0.0 }, rng)?;
        let mut sample = vec![0.0; d];
        sample.extend(&state.force[n..]);
        if target.control.correct {
            axpy(-1.0, &reported[n..], &mut sample[d..]);
        }
        sample.extend(state.u[n..].iter().zip(&reported[n..]).map(|(u, mean)| u - mean));
        samples.push(sample);
        kept.push((state.u.clone(), state.remainder));
    }
    for j in 0..d {
        let mut beside = at.to_vec();
        axpy(STEP, frame.whitening.root.col_as_slice(j), &mut beside);
        if !target.value(solver, &beside)?.is_finite() {
            return Ok(Vec::new());
        }
        let applied = frame.correction_at(solver, &beside)? - here;
        for (sample, (u, remainder)) in samples.iter_mut().zip(&kept) {
            solver.check()?;
            state.u.copy_from_slice(u);
            mover.evaluate(solver, &mut state)?;
            sample[j] = (state.remainder - remainder - applied) / STEP;
        }
    }
    Ok(samples)
}
