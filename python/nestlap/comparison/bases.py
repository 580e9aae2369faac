"""The few linear functions of the latent vector through which a set's units see it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from nestlap._types import Bools, Floats, Ints
from nestlap.comparison.units import Sets, Units

MAX_RANK = 64
"""The most functions for one set, whose covariance takes a variance for each pair."""
_MAX_CELLS = 10_000_000
_HELD = 2_000_000


@dataclass(frozen=True, eq=False)
class Piece:
    """A batch's units in one arm, whose `sets` count from the batch's start."""

    units: Units
    loadings: Floats
    """Shaped (unit, part, function): `eta = offset + loadings @ functions`, orthonormal by set."""


@dataclass(frozen=True, eq=False)
class Functions:
    """Stands for `Rows` in a request for marginals."""

    X: Floats
    fields: sparse.csr_array
    varies = False

    def design(self, theta: Floats) -> sparse.csr_array:
        """Functions by latent coordinates."""
        return self.fields

    def take(self, chosen: Ints) -> "Functions":
        """Some of these."""
        return Functions(self.X[chosen], self.fields[chosen])


@dataclass(frozen=True, eq=False)
class Batch:
    """Sets that each have `rank` functions, of which the last may be zero."""

    numbers: Ints
    rank: int
    pieces: list[Piece]

    @property
    def varies(self) -> bool:
        """Whether the functions depend on theta."""
        return any(piece.units.rows.varies for piece in self.pieces)

    def functions(self, theta: Floats, pairs: bool) -> Functions:
        """Each set's functions in turn or, with `pairs`, the sum of each two in triangle order."""
        return (self._functions(theta) if self.varies else self._constant)[pairs]

    @cached_property
    def _constant(self) -> tuple[Functions, Functions]:
        return self._functions(np.empty(0))

    def _functions(self, theta: Floats) -> tuple[Functions, Functions]:
        terms = []
        for piece in self.pieces:
            rows, (n, width, rank) = piece.units.rows, piece.loadings.shape
            places = np.repeat(piece.units.sets, width)[:, None] * rank + np.arange(rank)
            parts = (piece.loadings.ravel(), places.ravel(), rank * np.arange(n * width + 1))
            gather = sparse.csr_array(parts, (n * width, len(self.numbers) * rank)).T.tocsr()
            terms.append((gather @ rows.X, gather @ rows.design(theta)))
        X, fields = (sum(own[1:], own[0]) for own in zip(*terms, strict=True))
        single = Functions(X, fields.sorted_indices())
        if self.rank == 1:
            return single, single
        first, second = np.triu_indices(self.rank)
        starts = self.rank * np.arange(len(self.numbers))[:, None]
        first, second = (starts + first).ravel(), (starts + second).ravel()
        paired = (fields[first] + fields[second]).sorted_indices()
        return single, Functions(X[first] + X[second], paired)


def batches(sets: Sets, wanted: Bools, theta_dim: int) -> Iterator[Batch]:
    """The wanted sets in batches of bounded size, without those whose rank is too high."""
    if sets.grouped:
        yield from _groups(sets, np.flatnonzero(wanted), np.ones(theta_dim))
        return
    for arm in sets.arms:
        width, chosen = arm.rows.arm.family.width, wanted[arm.sets]
        units = arm if chosen.all() else arm.take(np.flatnonzero(chosen))
        for chunk in units.chunks(1 + _HELD // _cost(units, 1, width)):
            loadings = np.broadcast_to(np.eye(width), (len(chunk), width, width))
            piece = Piece(replace(chunk, sets=np.arange(len(chunk))), loadings)
            yield Batch(chunk.sets, width, [piece])


def _cost(units: Units, size: int, rank: int) -> int:
    """Roughly the numbers held for one set of `size` units."""
    return 8 * size * rank + rank**2 * (int(units.rows.X.shape[1]) + 8)


_Span = tuple[Ints, Floats]
"""A group's units in one arm, and an orthonormal basis of what their predictors can do."""


def _spans(units: Units, numbers: Ints, count: int, theta: Floats) -> Iterator[_Span | None]:
    """For each group, or `None` for one that is too large. No estimated scale changes a span."""
    order = np.argsort(units.sets, kind="stable")
    edges = np.searchsorted(units.sets[order], np.arange(count + 1))
    rows, width = units.rows.take(order), units.rows.arm.family.width
    design = rows.design(theta)
    owners = np.repeat(np.arange(design.shape[0]), np.diff(design.indptr))
    for number in numbers:
        low, high = edges[number : number + 2] * width
        own = slice(design.indptr[low], design.indptr[high])
        columns, places = np.unique(design.indices[own], return_inverse=True)
        size = (high - low, len(columns))
        if size[0] * size[1] > _MAX_CELLS or min(size) > 8 * MAX_RANK:
            yield None
            continue
        dense = np.zeros(size)
        dense[owners[own] - low, places] = design.data[own]
        dense = np.hstack([dense, rows.X[low:high]])
        dense = dense[:, dense.any(axis=0)]
        if dense.size:
            basis, values, _ = np.linalg.svd(dense / np.abs(dense).max(axis=0), False)
            dense = basis[:, values > 1e-12 * values[0]]
        yield order[edges[number] : edges[number + 1]], dense


def _groups(sets: Sets, numbers: Ints, theta: Floats) -> Iterator[Batch]:
    """Groups of like rank share a batch."""
    found: dict[int, list[tuple[int, list[_Span]]]] = {}
    spans = (_spans(units, numbers, len(sets), theta) for units in sets.arms)
    for number, *own in zip(numbers, *spans, strict=True):
        if None not in own and (rank := sum(basis.shape[1] for _, basis in own)) <= MAX_RANK:
            found.setdefault(max(rank, 1) if rank <= 8 else -(-rank // 8) * 8, []).append(
                (number, own)
            )
    for rank, groups in found.items():
        costs = [_cost(sets.arms[0], sum(len(at) for at, _ in own), rank) for _, own in groups]
        cuts = np.flatnonzero(np.diff(np.cumsum(costs) // _HELD)) + 1
        for first, end in zip([0, *cuts], [*cuts, len(groups)], strict=True):
            yield _batch(sets, groups[first:end], rank)


def _batch(sets: Sets, groups: list[tuple[int, list[_Span]]], rank: int) -> Batch:
    pieces, used = [], [0] * len(groups)
    for arm, units in enumerate(sets.arms):
        spans, width = [own[arm] for _, own in groups], units.rows.arm.family.width
        chosen = np.concatenate([at for at, _ in spans])
        loadings, end = np.zeros((len(chosen) * width, rank)), 0
        for group, (_, basis) in enumerate(spans):
            start, end = end, end + len(basis)
            loadings[start:end, used[group] : used[group] + basis.shape[1]] = basis
            used[group] += basis.shape[1]
        if len(chosen):
            local = np.repeat(np.arange(len(groups)), [len(at) for at, _ in spans])
            own = replace(units.take(chosen), sets=local)
            pieces.append(Piece(own, loadings.reshape(-1, width, rank)))
    return Batch(np.array([number for number, _ in groups]), rank, pieces)
