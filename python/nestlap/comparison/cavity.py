"""The Gaussian leave-out predictor: the posterior at one theta, divided by a set's likelihood.

Coordinates `t` are centred on the mode and whitened by the posterior. If the set's log-likelihood
is `g't - t'Wt / 2` there, the rest of the data give `t` the precision `I - W` and the linear term
`shift - g - bend`, where `shift` is the correction of the mean and `bend` the set's share of it.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nestlap._types import Floats
from nestlap.comparison.bases import Batch, Piece
from nestlap.comparison.rules import even_rule, normal_rule
from nestlap.control import Job
from nestlap.model import Model
from nestlap.results.posterior import Cloud, Mixture

_HELD = 500_000
_STEP = 0.05
_ORDERS = {0.02: 3, 0.1: 5, 0.3: 9, np.inf: 15}
"""The order of quadrature by the most that any set's likelihood bends over one posterior sd."""


@dataclass(frozen=True, eq=False)
class Cavity:
    """A batch's leave-out Gaussians, each in axes that make it diagonal, least precise first."""

    batch: Batch
    theta: Floats
    pieces: list[Piece]
    """With the loadings of `t`."""
    modes: list[Floats]
    maps: Floats
    """For each set, the matrix from its functions to `t`."""
    shift: Floats
    mean: Floats
    precision: Floats
    """NaN for a set without which the rest is no Gaussian."""
    bending: float

    def _eta(self, centre: Floats) -> list[Floats]:
        pairs = zip(self.pieces, self.modes, strict=True)
        return [mode + _apply(piece.loadings, centre[piece.units.sets]) for piece, mode in pairs]

    def _rule(self, bending: float) -> tuple[Floats, Floats]:
        order = next(order for limit, order in _ORDERS.items() if not bending > limit)
        return normal_rule(order, self.batch.rank)

    def log_density(self) -> Floats:
        """`log p(set | rest, theta)`, by quadrature around the posterior, where its mass lies."""
        centres, gap, count = self._eta(self.shift), self.shift - self.mean, len(self.shift)
        slope, curve = self.precision * gap, 0.5 * (1 - self.precision)

        def log_ratio(z: Floats) -> Floats:
            total = curve @ z**2 - slope @ z
            for piece, eta in zip(self.pieces, centres, strict=True):
                moved = eta.ravel() + piece.loadings.reshape(eta.size, -1).dot(z)
                total += _by_set(piece, piece.units.log_likelihood(self.theta, moved), count)
            return np.asarray(total)

        top = log_ratio(np.zeros(self.batch.rank))
        points = zip(*self._rule(self.bending), strict=True)
        total = sum(weight * np.exp(log_ratio(z) - top) for z, weight in points)
        constant = 0.5 * (np.log(self.precision) - slope * gap).sum(axis=1)
        return np.asarray(constant + top + np.log(total))

    def transform(self, chance: Floats) -> Floats:
        """The PIT value of each set, which is one unit."""
        (piece,), (eta,) = self.pieces, self._eta(np.nan_to_num(self.mean))
        precision = np.nan_to_num(self.precision, nan=1.0)
        loadings = (piece.loadings / np.sqrt(precision)[:, None]).reshape(eta.size, -1)
        bending = self.bending / precision.min()
        rule = self._rule(bending)
        if self.batch.rank == 1 and bending > 1:
            rule = even_rule(max(0.02, 0.7 / np.sqrt(bending)))
        total = np.zeros(len(eta))
        for z, weight in zip(*rule, strict=True):
            total += weight * piece.units.transform(self.theta, eta.ravel() + loadings @ z, chance)
        return total


def at_nodes(mixture: Mixture, points: Floats) -> Mixture:
    """The plain Laplace approximation at some values of theta."""
    nodes = Cloud(points, np.full(len(points), 1 / len(points)))
    return replace(mixture, nodes=nodes, shift=np.empty(0), corrected=False, ep=False)


def cavities(model: Model, mixture: Mixture, batch: Batch, job: Job) -> Iterator[Cavity]:
    """The leave-out Gaussians at each node in turn."""
    functions: Callable[[Floats, bool], Any] = batch.functions
    count, points = len(batch.numbers), mixture.nodes.points
    step = 1 if batch.varies else 1 + _HELD // (count * batch.rank**2)
    for own in np.split(points, range(step, len(points), step)):
        nodes = at_nodes(mixture, own)
        plain, means = nodes.components(model, functions(own[0], True), job), None
        if mixture.corrected:
            corrected = replace(nodes, corrected=True)
            means = corrected.components(model, functions(own[0], False), job).mean
        for k, theta in enumerate(own):
            sums = plain.mean[k].reshape(count, -1), plain.sd[k].reshape(count, -1)
            yield _cavity(batch, theta, *sums, None if means is None else means[k])


def _cavity(batch: Batch, theta: Floats, sums: Floats, sds: Floats, mean: Floats | None) -> Cavity:
    """From the modes and sds of sums of pairs of functions, and their corrected means if any."""
    count, rank = len(batch.numbers), batch.rank
    mode, root, whiten = _whitened(sums, sds, rank)
    shift = 0 * mode if mean is None else _apply(whiten, mean.reshape(count, rank) - mode)
    linear, precision = shift.copy(), np.tile(np.eye(rank), (count, 1, 1))
    pieces, modes, bending = [], [], np.zeros(count)
    for piece in batch.pieces:
        units, width = piece.units, piece.loadings.shape[1]
        eta = units.rows.offset.reshape(-1, width) + _apply(piece.loadings, mode[units.sets])
        pieces.append(piece := _turned(piece, root))
        modes.append(eta)
        slope, curvature = units.derivatives(theta, eta)
        bend = _bend(piece, theta, eta, slope)
        pulled = np.einsum("nwr,nw->nr", piece.loadings, slope if mean is None else slope + bend)
        weighted = np.einsum("nvw,nwr->nvr", curvature, piece.loadings)
        linear -= _by_set(piece, pulled, count)
        for axis in range(rank):
            own = np.einsum("nw,nwr->nr", piece.loadings[:, :, axis], weighted)
            precision[:, axis] -= _by_set(piece, own, count)
        third = np.abs(np.einsum("nwr,nw->nr", piece.loadings, bend)).sum(axis=1)
        bending += _by_set(piece, 2 * third, count)
    values, axes = _eigen(np.nan_to_num(precision))
    values = np.where(values > 1e-9, values, np.nan)
    linear, shift = (_apply(axes.swapaxes(1, 2), each) for each in (linear, shift))
    worst = float(np.fmax.reduce(np.fmax(bending, np.abs(1 - values).max(axis=1))))
    pieces = [_turned(piece, axes) for piece in pieces]
    maps = np.einsum("nji,njk->nik", axes, whiten)
    return Cavity(batch, theta, pieces, modes, maps, shift, linear / values, values, worst)


def _whitened(means: Floats, sds: Floats, rank: int) -> tuple[Floats, Floats, Floats]:
    """Each set's mode, a root of its covariance and that root's inverse, from sums of pairs."""
    if rank == 1:
        return means, sds[:, :, None], np.divide(1, sds, 0 * sds, where=sds > 0)[:, :, None]
    first, second = np.triu_indices(rank)
    own = sds[:, first == second] ** 2 / 4
    covariance = np.empty((len(sds), rank, rank))
    between = (sds**2 - own[:, first] - own[:, second]) / 2
    covariance[:, first, second] = covariance[:, second, first] = between
    values, axes = _eigen(covariance)
    scales = np.sqrt(np.where(values > 1e-13 * values[:, -1:], values, 0))[:, None]
    inverse = np.divide(axes, scales, np.zeros_like(axes), where=scales > 0)
    return means[:, first == second] / 2, axes * scales, inverse.swapaxes(1, 2)


def _bend(piece: Piece, theta: Floats, eta: Floats, slope: Floats) -> Floats:
    """Each unit's mean slope less its slope at the mode, to first order: `l''' var(eta) / 2`."""
    values, axes = _eigen(np.einsum("nvr,nwr->nvw", piece.loadings, piece.loadings))
    steps = np.moveaxis(_STEP * axes * np.sqrt(values.clip(0))[:, None], 2, 0)
    slopes = [piece.units.derivatives(theta, eta + step)[0] - slope for step in (*steps, *-steps)]
    return np.asarray(sum(slopes) / (2 * _STEP**2))


def _eigen(matrices: Floats) -> tuple[Floats, Floats]:
    if matrices.shape[1] == 1:
        return matrices[:, 0], np.ones_like(matrices)
    return np.linalg.eigh(matrices)


def _apply(matrices: Floats, vectors: Floats) -> Floats:
    return np.asarray(np.einsum("nij,nj->ni", matrices, vectors))


def _turned(piece: Piece, maps: Floats) -> Piece:
    """The loadings times each unit's set's matrix, a row of it at a time to bound memory."""
    rows = range(maps.shape[1])
    terms = (piece.loadings[:, :, k, None] * maps[piece.units.sets, None, k] for k in rows)
    return replace(piece, loadings=sum(terms, next(terms)))


def _by_set(piece: Piece, values: Floats, count: int) -> Floats:
    """Sums over each set's units."""
    if values.ndim == 2:
        return np.column_stack([_by_set(piece, column, count) for column in values.T])
    return np.asarray(np.bincount(piece.units.sets, values, count), np.float64)
