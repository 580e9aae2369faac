"""From draws of the latent vector to draws of some rows' predictors, means and responses."""

from collections.abc import Iterator
from itertools import pairwise, product
from typing import Any

import numpy as np
from scipy import special

from nestlap._types import Floats, Ints
from nestlap.families import inverse_link
from nestlap.model.residuals import redrawn
from nestlap.model.rows import Rows
from nestlap.results.posterior import Batch

_HELD = 1_000_000
"""The number of draws times predictors that is held at a time, unless that is under `_TOGETHER`."""
_TOGETHER = 4
"""The fewest draws that share a pass over the design."""
_PROJECTED = 2_000_000
"""The rows times values of theta at which a design that depends on theta may be evaluated."""
_FEWEST_PROJECTIONS = 32
_ORDERS = {0.5: 5, 1.0: 9, 2.0: 21, np.inf: 61}
"""The order of the quadrature over a population, by the largest sd that it serves."""


def runs(values: Floats) -> Iterator[slice]:
    """The stretches of equal rows."""
    edges = np.flatnonzero((values[1:] != values[:-1]).any(axis=1)) + 1
    return (slice(*ends) for ends in pairwise([0, *edges.tolist(), len(values)]))


def predictors(rows: Rows, theta: Floats, x: Floats, rng: np.random.Generator) -> Floats:
    """Joint draws of the predictors as the family reads them: (draw, unit), and then by part."""
    z, beta = np.split(x, [x.shape[1] - rows.fixed.shape[1]], axis=1)
    eta = np.asarray(rows.fixed @ beta.T)
    eta += rows.offset[:, None]
    if not rows.varies:
        eta += rows.design(theta[0]) @ z.T
    for run in runs(theta) if rows.varies or rows.unseen else ():
        own = theta[run.start]
        if rows.varies:
            eta[:, run] += rows.design(own) @ z[run].T
        if rows.unseen:
            eta[:, run] += rows.shift(own)[:, None] + rows.noise(own, rng, run.stop - run.start)
    width = rows.width
    return eta.T if width == 1 else eta.T.reshape(len(x), -1, width)


def in_blocks(rows: Rows, batch: Batch, rng: np.random.Generator) -> Iterator[tuple[Batch, Floats]]:
    """A few of the draws at a time, with their predictors."""
    order, projected = np.arange(len(batch.x)), batch.theta
    if rows.varies:
        order, projected = _representatives(batch.theta, _PROJECTED // max(len(rows), 1))
    step = max(_TOGETHER, _HELD // max(len(rows.offset), 1))
    for own in (slice(first, first + step) for first in range(0, len(order), step)):
        block = Batch(batch.places[order[own]], batch.theta[order[own]], batch.x[order[own]])
        yield block, predictors(rows, projected[own], block.x, rng)


def _representatives(theta: Floats, most: int) -> tuple[Ints, Floats]:
    """An order of the draws, and for each in turn the nearest of a few of the values of theta."""
    most = max(most, _FEWEST_PROJECTIONS)
    if sum(1 for _ in runs(theta)) <= most:
        return np.arange(len(theta)), theta
    chosen, scale = theta[np.arange(most) * len(theta) // most], theta.std(axis=0) + 1e-300
    nearest = np.array([(((chosen - own) / scale) ** 2).sum(axis=1).argmin() for own in theta])
    order = np.argsort(nearest, kind="stable")
    return order, chosen[nearest[order]]


def family_theta(rows: Rows, batch: Batch) -> Floats:
    """What the family takes as its `theta`, for each draw."""
    return rows.family_theta(batch.theta, batch.x[:, batch.x.shape[1] - rows.fixed.shape[1] :])


def means(rows: Rows, batch: Batch, eta: Floats) -> Floats:
    """Draws of the mean response, shaped (draw, unit), and then by category if there are any."""
    family, parameters = rows.arm.family, family_theta(rows, batch)
    if family.mean_link and not rows.populations:
        own = [
            (family.mean_shift(parameters[run.start]), run.stop - run.start)
            for run in runs(parameters)
        ]
        shifts = np.repeat(*zip(*own, strict=True))[:, None]
        first = eta if eta.ndim == 2 else eta[:, :, 0]
        return inverse_link(family.mean_link, first + shifts if shifts.any() else first)
    found: list[Any] = []
    for run in runs(np.hstack([parameters, batch.theta]) if rows.populations else parameters):
        own = parameters[run.start]
        if not rows.populations:
            found.append(family.mean(eta[run], own))
            continue
        sd = np.sqrt(rows.population_variance(batch.theta[run.start])).reshape(eta.shape[1:])
        found.append(sum(w * family.mean(eta[run] + z * sd, own) for z, w in _population_rule(sd)))
    return np.asarray(found[0] if len(found) == 1 else np.concatenate(found))


def _population_rule(sd: Floats) -> Iterator[tuple[Floats, float]]:
    """Normal scores for each part, and their weights."""
    rules = []
    for largest in sd.reshape(len(sd), -1).max(axis=0):
        order = next(order for limit, order in _ORDERS.items() if not largest > limit)
        nodes, weights = special.roots_hermitenorm(order if largest > 0 else 1)
        rules.append(list(zip(nodes, weights / weights.sum(), strict=True)))
    for points in product(*rules):
        yield np.array([z for z, _ in points]), float(np.prod([w for _, w in points]))


def responses(rows: Rows, batch: Batch, eta: Floats, rng: np.random.Generator) -> Floats:
    """A new response for each draw and unit."""
    if rows.arm.family.noiseless:
        eta = eta + redrawn(rows, batch.theta, batch.x, rng)
    pairs = zip(eta, family_theta(rows, batch), strict=True)
    sample = rows.arm.family.sample
    return np.array([sample(rng, np.ascontiguousarray(e), own, rows.n_trials) for e, own in pairs])
