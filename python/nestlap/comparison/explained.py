"""The share of a response's variance that a model explains.

The conditional share is `var(mu) / (var(mu) + noise)` at each draw (Gelman, Goodrich, Gabry and
Vehtari 2019). The marginal one is the part of it that falls to the fixed terms and smooths, by
their share in the predictor's variance. For a Gaussian, both are Nakagawa and Schielzeth's (2013).
"""

import numpy as np
import pandas as pd

from nestlap import _core
from nestlap._types import Floats
from nestlap.control import Job
from nestlap.errors import ModelError
from nestlap.model.rows import Rows
from nestlap.results import Result, row_draws
from nestlap.results.posterior import Batch
from nestlap.results.summaries import levels_of, summary_frame

SMOOTHS = ("s", "te")
"""The kinds of block that are functions of covariates, and so count with the fixed terms."""
_FEWEST, _MOST, _BUDGET = 200, 1000, 20_000_000
"""The fewest and the most draws, and between those the number of draws times rows."""
_REPLICATES = 1000
"""About the number of new responses from which a draw's noise is measured, twice over."""


def r2(fit: Result, arm: str | None, level: float, job: Job) -> pd.DataFrame:
    """See `Fit.r2`."""
    model, rng, levels = fit.model, np.random.default_rng([job[1], 1]), levels_of(level)
    everything = model.rows(None, arm)
    own, counted = everything.arm, np.flatnonzero(everything.arm.response.counted)
    if own.family.categories is not None or own.response.y.ndim > 1 or len(counted) < 2:
        raise ModelError("r2 needs a response of one number a row, and two rows. Use loo instead.")
    groups = [r.block.name for r in everything.readings if r.block.kind not in SMOOTHS]
    rows, fixed = everything.take(counted), model.rows(None, arm, exclude=groups).take(counted)
    weights, shares = own.response.counts[counted], []
    count = int(np.clip(_BUDGET // len(rows), _FEWEST, _MOST))
    for batch in fit.posterior.batches(model, fit.theta, fit.posterior.enough(count), job):
        for block, eta in row_draws.in_blocks(rows, batch, rng):
            mean = row_draws.means(rows, block, eta)
            explained = _variance(mean, weights)
            noises = [_noise(rows, block, eta, mean, weights, rng) for _ in range(2)]
            part = row_draws.predictors(fixed, block.theta, block.x, rng)
            ours, others = (_variance(_first(each), weights) for each in (part, eta - part))
            share = np.divide(ours, ours + others, np.zeros_like(ours), where=ours > 0)
            shares.append(np.column_stack([explained, *noises, share]))
    explained, first, second, share = np.vstack(shares).T
    conditional = explained / (explained + _without_simulation_error(first, second))
    values = np.column_stack([conditional, conditional * share])
    if not np.isfinite(values).all():
        raise ModelError("r2: the response has no finite variance under this fit. Use loo instead.")
    found = _core.summarise_values(values, np.ones(len(values)), levels)
    return summary_frame(found, ["conditional", "marginal"], level)


def _without_simulation_error(first: Floats, second: Floats) -> Floats:
    """The mean of two simulations for each draw, shrunk to the spread that they have in common."""
    both = (first + second) / 2
    kept = 1 - np.var(first - second) / 4 / both.var() if both.var() > 0 else 0.0
    return np.asarray(both.mean() + (both - both.mean()) * np.sqrt(max(kept, 0)))


def _first(eta: Floats) -> Floats:
    return eta if eta.ndim == 2 else eta[:, :, 0]


def _variance(values: Floats, weights: Floats) -> Floats:
    """Over the rows, for each draw."""
    centred = values - np.average(values, 1, weights)[:, None]
    return np.asarray(np.average(centred**2, 1, weights))


def _noise(
    rows: Rows, batch: Batch, eta: Floats, mean: Floats, weights: Floats, rng: np.random.Generator
) -> Floats:
    """The rows' average variance about their means, from evenly spread new responses."""
    picks = np.linspace(0, len(rows), len(rows) * -(-_REPLICATES // len(rows)), False).astype(int)
    some = rows.take(picks)
    new = row_draws.responses(some, batch, eta[:, picks], rng)
    if rows.arm.response.n_trials is not None:
        new = new / rows.arm.response.trials[rows.arm.response.counted][picks]
    return np.asarray(np.average((new - mean[:, picks]) ** 2, 1, weights[picks]))
