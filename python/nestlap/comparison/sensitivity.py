"""How far each posterior moves when the prior or the likelihood is raised to a power near 1.

The measure is that of Kallioinen, Paananen, Buerkner and Vehtari (2024): the derivative, in the
base-2 logarithm of the power, of the cumulative Jensen-Shannon distance from the fitted posterior.

The likelihood is that of the coefficients and hyperparameters, with the blocks' effects integrated
out. Given the effects it would say nothing of a coefficient that they can stand in for.
"""

import numpy as np
import pandas as pd

from nestlap import _core
from nestlap._types import Floats
from nestlap.comparison.units import Units
from nestlap.control import Job, job
from nestlap.model import Model
from nestlap.model.coefficients import base_sd
from nestlap.model.core import heavy_tails
from nestlap.results import Result, row_draws
from nestlap.results.draws import Draws
from nestlap.results.posterior import Batch

THRESHOLD = 0.05
"""The sensitivity from which the paper calls a posterior sensitive."""
_DRAWS = 4000
_FEW_COEFFICIENTS, _FEW_ROWS = 50, 20_000
"""With more, the log-likelihood's draws are too noisy or too dear to be worth their exactness."""
_SCORES = np.linspace(-3, 3, 13)
"""The normal scores between whose quantiles a marginal density is measured."""
_STEP = 1e-5
_SHUFFLES = 4


def sensitivity(fit: Result) -> pd.DataFrame:
    """See `Fit.sensitivity`."""
    with job(fit.control, fit.seed_for(None, "sensitivity"), "sensitivity") as work:
        return _table(fit, work)


def _table(fit: Result, work: Job) -> pd.DataFrame:
    model, rng = fit.model, np.random.default_rng([work[1], 1])
    size = sum(len(arm.observed) for arm in model.arms)
    direct = not model.blocks and len(model.coef_names) <= _FEW_COEFFICIENTS and size <= _FEW_ROWS
    arms = [Units.of(model, arm.name) for arm in model.arms if direct and arm.observed.any()]
    frames, priors, likelihoods = [], [], []
    for batch in fit.posterior.batches(model, fit.theta, fit.posterior.enough(_DRAWS), work):
        draws = Draws(model, batch.theta, batch.x)
        frames.append(draws.to_frame())
        priors.append(_hyperprior(model, batch.theta) + _coefficient_prior(model, draws.beta))
        likelihoods.append(_log_likelihood(arms, batch, rng))
    prior, likelihood, rows = np.concatenate(priors), np.concatenate(likelihoods), []
    for values in pd.concat(frames).to_numpy().T:
        order = np.argsort(values)
        rising = values[order]
        if rising[0] == rising[-1]:
            rows.append((np.nan, np.nan, "not assessed: held fixed"))
            continue
        own = likelihood[order] if direct else _log_density(rising) - prior[order]
        first, second = (_measure(np.diff(rising), each, rng) for each in (prior[order], own))
        rows.append((first, second, _diagnosis(first, second)))
    return pd.DataFrame(rows, fit.parameter_names, ["prior", "likelihood", "diagnosis"])


def _hyperprior(model: Model, theta: Floats) -> Floats:
    """The log prior density of the hyperparameters on the scale of `summary()`, as it is stated."""
    # The axes that give a coefficient heavy tails are held still: its own density is counted.
    stated = ~np.isin(model.theta_names, model.prior_axes)
    points, places = np.unique(np.where(stated, theta, 0.0), axis=0, return_inverse=True)

    def density(core: _core.Model) -> Floats:
        logs, base = np.array([core.log_prior(each) for each in points]), _core.report(core, points)
        if not stated.any() or base.shape[1] != stated.sum():
            return logs
        steps = [
            _core.report(core, points + step) - base for step in _STEP * np.eye(len(stated))[stated]
        ]
        volume = np.linalg.slogdet(np.stack(steps, axis=2))[1]
        return np.asarray(logs - volume) if np.isfinite(volume).all() else logs

    return model.run(density)[places.reshape(-1)]


def _coefficient_prior(model: Model, beta: Floats) -> Floats:
    """The log density of the joint normal, and of each heavy-tailed prior in place of its base."""
    total, end = np.zeros(len(beta)), 0
    for part in model.parts:
        own = beta[:, end : (end := end + len(part.free))]
        total -= 0.5 * ((part.beta_root @ (own - part.beta_mean).T) ** 2).sum(axis=0)
        if tails := heavy_tails([part]):
            margins = part.prior_margins()
            for j, (_, prior) in tails.items():
                base = -0.5 * ((own[:, j] - prior.mean) / base_sd(prior)) ** 2
                total += margins[j].logpdf(own[:, j]) - base
    return total


def _log_likelihood(arms: list[Units], batch: Batch, rng: np.random.Generator) -> Floats:
    total, batch = np.zeros(len(batch.x)), Batch(np.arange(len(batch.x)), batch.theta, batch.x)
    for units in arms:
        for block, eta in row_draws.in_blocks(units.read, batch, rng):
            pairs = zip(block.theta, np.ascontiguousarray(eta), strict=True)
            total[block.places] += [units.log_likelihood(*pair).sum() for pair in pairs]
    return total


def _log_density(rising: Floats) -> Floats:
    """A parameter's log marginal density at its sorted draws, up to a constant.

    The log-likelihood is the log posterior less the log prior. Given one parameter, the log
    posterior averages to this less the others' entropy, which is taken not to depend on it.
    """
    from scipy import special

    scores = special.ndtri((np.arange(len(rising)) + 0.5) / len(rising))
    slopes = np.diff(np.interp(_SCORES, scores, rising))
    logs = np.log(slopes[slopes > 0]) if slopes.any() else np.zeros(1)
    middles = (_SCORES[1:] + _SCORES[:-1])[slopes > 0] / 2 if slopes.any() else np.zeros(1)
    return np.asarray(-(scores**2) / 2 - np.interp(scores, middles, logs))


def _measure(gaps: Floats, logs: Floats, rng: np.random.Generator) -> float:
    """The sensitivity less its Monte Carlo noise, which is what shuffled log densities give."""
    noise = np.mean([_distance(gaps, rng.permutation(logs)) ** 2 for _ in range(_SHUFFLES)])
    return float(np.sqrt(max(_distance(gaps, logs) ** 2 - float(noise), 0)))


def _distance(gaps: Floats, scores: Floats) -> float:
    """The derivative, from the gaps between sorted draws and the log density at each.

    A power `1 + d` moves the distribution function `F` by `d G`, where `G` sums the centred scores.
    To second order in `d`, the squared distance is `d^2 int(G^2 / F) / (8 log(2) int(F))`. The
    larger of its values for the variable and for its negative is taken.
    """
    n = len(scores)
    F, G = np.arange(1, n) / n, np.cumsum(scores - scores.mean())[:-1] / n
    largest = max((gaps @ (G**2 / each)) / (gaps @ each) for each in (F, 1 - F))
    return float(np.sqrt(largest * np.log(2) / 8))


def _diagnosis(prior: float, likelihood: float) -> str:
    if prior < THRESHOLD:
        return "-"
    return "prior-data conflict" if likelihood >= THRESHOLD else "strong prior / weak likelihood"
