"""Draws of the log-likelihood, and leave-out scores by Pareto-smoothed importance sampling."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from nestlap import _core
from nestlap._types import Bools, Floats
from nestlap.comparison.units import Sets, Units
from nestlap.control import Job, stage
from nestlap.results import Result, row_draws

_HELD = 1_000_000
"""The number of draws times units that is held at a time."""
_FEWEST, _MOST, _BUDGET = 400, 4000, 20_000_000
"""The draws, and their number times that of the units or the effects."""


@dataclass(frozen=True, eq=False)
class Sample:
    """Equally weighted draws of what some units' likelihood reads, shaped (draw, unit, ...)."""

    units: Units
    theta: Floats
    eta: Floats

    def log_likelihood(self) -> Floats:
        """Shaped (unit, draw)."""
        values = np.empty((len(self.units), len(self.theta)))
        for draw, pair in enumerate(zip(self.theta, self.eta, strict=True)):
            values[:, draw] = self.units.log_likelihood(*pair)
        return values


def samples(fit: Result, sets: Sets, wanted: Bools, job: Job) -> Iterator[Sample]:
    """Joint draws at the units of the wanted sets, in chunks."""
    arms = [units.take(np.flatnonzero(wanted[units.sets])) for units in sets.arms]
    total = sum(map(len, arms))
    size = max(total, sum(block.n_latent for block in fit.model.blocks))
    count = fit.posterior.enough(int(np.clip(_BUDGET // size, _FEWEST, _MOST)))
    theta, x = fit.posterior.draws(fit.model, fit.theta, count, stage(job, 0, 0, total))
    rng, done = np.random.default_rng(job[1]), 0
    for chunk in (chunk for units in arms for chunk in units.chunks(1 + _HELD // count)):
        yield Sample(chunk, theta, row_draws.predictors(chunk.read, theta, x, rng))
        if job[2]:
            job[2](done := done + len(chunk), total)


def log_likelihoods(fit: Result, sets: Sets, wanted: Bools, job: Job) -> Iterator[Floats]:
    """The wanted sets' log-likelihoods in order and in chunks, each shaped (set, draw)."""
    chunks = ((each.units.sets, each.log_likelihood()) for each in samples(fit, sets, wanted, job))
    if not sets.grouped:
        yield from (values for _, values in chunks)
        return
    total, places = np.empty(0), np.cumsum(wanted) - 1
    for numbers, values in chunks:
        total = total if total.size else np.zeros((places[-1] + 1, values.shape[1]))
        np.add.at(total, places[numbers], values)
    yield total


def smooth(values: Floats) -> tuple[Floats, Floats]:
    """Each row's k-hat, and the log weights that leave it out."""
    shapes, weights = np.full(len(values), np.nan), np.empty_like(values)
    for row, ratios in enumerate(-values):
        shapes[row], _, weights[row], *_ = _core.psis(ratios, None)
    return shapes, weights


def smoothed_scores(values: Floats) -> tuple[Floats, Floats]:
    """Each row's k-hat, and the log of its mean under the weights that leave it out."""
    shapes, weights = smooth(values)
    return shapes, log_mean_exp(values + weights) + np.log(values.shape[1])


def log_mean_exp(values: Floats) -> Floats:
    """Along each row."""
    top = values.max(axis=1, keepdims=True)
    return np.asarray(top[:, 0] + np.log(np.exp(values - top).mean(axis=1)))
