"""Importance ratios with each set's own effect summed out, for a fit that holds draws.

A ratio is heavy-tailed mostly because a set moves one latent coordinate. Its mean over an even
lattice in that coordinate, through the draw, has the same expectation and a far lighter tail. No
Gaussian stands in for the posterior, so this holds where the Laplace approximation does not.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy import sparse

from nestlap._types import Bools, Floats, Ints
from nestlap.comparison.importance import log_mean_exp, smoothed_scores
from nestlap.comparison.units import Sets, Units
from nestlap.model import Model
from nestlap.results.predict import Predictor

_STEP = 0.4
_LATTICE = _STEP * np.arange(-14, 15)
"""In sds of the coordinate's prior, given all the others."""
_FEWEST, _MOST, _BUDGET = 200, 2000, 1_500_000
"""The draws, and their number times that of the units or the coordinates."""
_HELD = 5000
"""About the number of units that are held at a time."""


@dataclass(frozen=True, eq=False)
class _Readers:
    """Units of one arm, each repeated for every chosen coordinate that it bears on."""

    units: Units
    """With a copy of each for every point of the lattice."""
    single: Units
    columns: Ints
    """The coordinate of each."""
    places: Ints
    """The position of that among the chosen."""
    totals: sparse.csr_array
    """Sums them by coordinate."""
    own: sparse.csr_array
    """Sums them by set, at the set's own coordinate."""

    def slopes(self, theta: Floats) -> Floats:
        """Each predictor's weight on its unit's coordinate, shaped (unit, part)."""
        design = self.single.rows.design(theta).tocoo()
        width = self.single.rows.arm.family.width
        on = design.data * (design.col == self.columns[design.row // width])
        return np.asarray(np.bincount(design.row, on, design.shape[0]), float).reshape(-1, width)


def by_integration(predictor: Predictor, sets: Sets, wanted: Bools) -> tuple[Floats, Floats]:
    """The k-hat and the score of each wanted set, or NaN if it reads no unconstrained effect."""
    model, (shapes, elpd) = predictor.model, np.full((2, len(sets)), np.nan)
    if not wanted.any() or not model.blocks:
        return shapes, elpd
    arms, n = sets.everywhere(model), sum(block.n_latent for block in model.blocks)
    count = min(max(_BUDGET // max(sum(map(len, arms)), n), _FEWEST), _MOST)
    theta, x = predictor.posterior.draws(model, predictor.theta, count, predictor.job)
    scores, sds = model.run(lambda _: _conditionals(model, theta, x))
    chosen = _choose(sets, theta[0], np.where(np.isfinite(sds).all(axis=0), sds.mean(axis=0), 0))
    for numbers, columns, readers in _batches(arms, theta[0], np.where(wanted, chosen, -1)):
        places = np.searchsorted(columns, chosen[numbers])
        etas = [predictor.at(each.single.rows, theta, x) for each in readers]
        values = np.empty((len(numbers), count))
        slopes = [each.slopes(theta[0]) for each in readers]
        for draw, (own, score) in enumerate(zip(theta, scores[:, columns], strict=True)):
            if any(each.single.rows.varies for each in readers):
                slopes = [each.slopes(own) for each in readers]
            steps = _LATTICE - _STEP * np.round(score / _STEP)[:, None]
            whole, part = -0.5 * (score[:, None] + steps) ** 2, np.zeros(1)
            moves = steps * sds[draw, columns, None]
            for each, eta, slope in zip(readers, etas, slopes, strict=True):
                moved = moves[each.places, :, None] * slope[:, None]
                moved += eta[draw].reshape(len(slope), 1, -1)
                logs = each.units.log_likelihood(own, moved).reshape(len(slope), -1)
                logs = np.fmax(logs, -1e8)
                whole, part = whole + each.totals @ logs, part + each.own @ logs
            values[:, draw] = log_mean_exp(whole)[places] - log_mean_exp(whole[places] - part)
        shapes[numbers], elpd[numbers] = smoothed_scores(values)
    return shapes, elpd


def _conditionals(model: Model, theta: Floats, x: Floats) -> tuple[Floats, Floats]:
    """At each draw, every coordinate's normal score and sd under its prior given the others."""
    found, axis, start = [], 0, 0
    for block in model.blocks:
        own = theta[:, axis : (axis := axis + block.theta_dim)]
        z = x[:, start : (start := start + block.n_latent)]
        found.append(np.stack([*map(block.core.conditionals, own, z)], axis=1))
    scores, sds = np.concatenate(found, axis=2)
    return scores, sds


def _reads(units: Units, theta: Floats) -> tuple[Ints, Ints, Floats]:
    """The unit, the coordinate and the value of each entry of the design."""
    design = units.rows.design(theta).tocoo()
    rows, columns = np.array([design.row, design.col], np.intp)
    return rows // units.rows.arm.family.width, columns, design.data


def _choose(sets: Sets, theta: Floats, sds: Floats) -> Ints:
    """The coordinate that moves each set's predictors most, or -1 if none can."""
    moves = sparse.csr_array((len(sets), len(sds)))
    for units in sets.arms:
        rows, columns, values = _reads(units, theta)
        entries = (values * sds[columns]) ** 2, (units.sets[rows], columns)
        moves = moves + sparse.csr_array(entries, moves.shape)
    return np.where(moves.sum(axis=1) > 0, moves.argmax(axis=1).ravel(), -1)


def _batches(
    arms: list[Units], theta: Floats, chosen: Ints
) -> Iterator[tuple[Ints, Ints, list[_Readers]]]:
    """Some sets, their coordinates, and the units that read one or belong to one of the sets."""
    columns = np.unique(chosen[chosen >= 0])
    if not len(columns):
        return
    links, homes = [], [np.append(chosen, -1)[np.minimum(u.sets, len(chosen))] for u in arms]
    for units, home in zip(arms, homes, strict=True):
        rows, read, _ = _reads(units, theta)
        members = np.flatnonzero(home >= 0)
        places = np.append(read, home[members]), np.append(rows, members)
        shape = max(read.max(initial=0), columns[-1]) + 1, len(units)
        links.append(_summing(*places, shape)[columns])
    sizes = np.cumsum(sum(np.diff(link.indptr) for link in links))
    cuts = [0, *np.flatnonzero(np.diff(sizes // _HELD)) + 1, len(columns)]
    for first, end in pairwise(cuts):
        own, readers = columns[first:end], []
        numbers = np.flatnonzero((own[0] <= chosen) & (chosen <= own[-1]))
        for units, home, link in zip(arms, homes, links, strict=True):
            if not (pairs := link[first:end].tocoo()).nnz:
                continue
            at, read = pairs.row.astype(np.intp), pairs.col.astype(np.intp)
            members = np.flatnonzero(home[read] == own[at])
            owners = np.searchsorted(numbers, units.sets[read[members]])
            totals = _summing(at, np.arange(len(at)), (len(own), len(at)))
            by_set = _summing(owners, members, (len(numbers), len(at)))
            copies = units.take(np.repeat(read, len(_LATTICE)))
            readers.append(_Readers(copies, units.take(read), own[at], at, totals, by_set))
        yield numbers, own, readers


def _summing(rows: Ints, columns: Ints, shape: tuple[int, int]) -> sparse.csr_array:
    return sparse.csr_array((np.ones(len(rows)), (rows, columns)), shape)
