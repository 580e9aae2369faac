"""Draws of the log-likelihood, and leave-out scores by Pareto-smoothed importance sampling."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from nestlap import _core
from nestlap._types import Floats
from nestlap.comparison.units import Sets, Units
from nestlap.results.posterior import Components, Mixture
from nestlap.results.predict import Predictor

_HELD = 1_000_000
"""The number of draws times units that is held at a time."""
_FEWEST, _MOST, _BUDGET = 100, 4000, 20_000_000
_GOLDEN = (5**0.5 - 1) / 2


@dataclass(frozen=True, eq=False)
class Sample:
    """Equally weighted draws at some units. `eta` is shaped (draw, unit times part)."""

    units: Units
    theta: Floats
    eta: Floats

    def log_likelihood(self) -> Floats:
        """Shaped (unit, draw)."""
        values = np.empty((len(self.theta), len(self.units)))
        for draw, pair in enumerate(zip(self.theta, self.eta, strict=True)):
            values[draw] = self.units.log_likelihood(*pair)
        return np.ascontiguousarray(values.T)


def samples(predictor: Predictor, sets: Sets) -> Iterator[Sample]:
    """Draws at every unit, in chunks. They are joint wherever a set reads several predictors."""
    model, posterior, work = predictor.model, predictor.posterior, predictor.job
    gaussian = isinstance(posterior, Mixture)
    coupled = any(units.rows.arm.family.width > 1 for units in sets.arms)
    joint, size = sets.grouped or (gaussian and coupled), sum(map(len, sets.arms))
    size = max(size, sum(block.n_latent for block in model.blocks) if joint else 0)
    most = _MOST // 2 if gaussian else min(_MOST, len(predictor.theta.weights))
    count = min(max(_BUDGET // size, _FEWEST), most)
    if joint:
        theta, x = posterior.draws(model, predictor.theta, count, work)
        for chunk in (c for units in sets.arms for c in units.chunks(1 + _HELD // count)):
            yield Sample(chunk, theta, predictor.at(chunk.rows, theta, x))
        return
    # A request for marginals may solve the whole model, so ask for many at once.
    for units in (c for arm in sets.arms for c in arm.chunks(1 + _HELD // posterior.size)):
        found, first = posterior.components(model, units.rows, work), 0
        count = count if gaussian else len(found.weights)
        for chunk in units.chunks(1 + _HELD // count):
            own = slice(first, first := first + len(chunk.rows.offset))
            part = replace(found, mean=found.mean[:, own] + chunk.rows.offset)
            part = replace(part, sd=found.sd[:, own], skew=found.skew[:, own])
            yield Sample(chunk, *spread(part, count))


def spread(found: Components, count: int) -> tuple[Floats, Floats]:
    """Draws of theta and of each marginal, on a lattice of components and quantiles."""
    steps = np.arange(count) + 0.5
    picks = np.searchsorted(np.cumsum(found.weights) / found.weights.sum(), steps / count)
    eta = found.mean[picks]
    if found.sd.any():
        z = special.ndtri((np.argsort(np.argsort(steps * _GOLDEN % 1)) + 0.5) / count)
        z = z[:, None] / z.std()
        a = found.skew.clip(-1.2, 1.2) / 6
        eta += (found.sd * np.sqrt(1 - 2 * a**2))[picks] * z + (found.sd * a)[picks] * (z**2 - 1)
    return found.theta[picks], eta


def log_likelihoods(predictor: Predictor, sets: Sets) -> Iterator[Floats]:
    """The sets' log-likelihoods in order and in chunks, each shaped (set, draw)."""
    chunks = ((each.units.sets, each.log_likelihood()) for each in samples(predictor, sets))
    if not sets.grouped:
        yield from (values for _, values in chunks)
        return
    total = np.empty(0)
    for numbers, values in chunks:
        total = total if total.size else np.zeros((len(sets), values.shape[1]))
        np.add.at(total, numbers, values)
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
