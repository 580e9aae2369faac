"""The arguments that all users' blocks share, checked."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse

from nestlap import _columns
from nestlap._types import Floats, Ints
from nestlap.errors import ModelError


def axes(init: Any, bounds: Any, place: str) -> list[tuple[str, float, float, float]]:
    """The name, start and walls of each hyperparameter."""
    named = hasattr(init, "keys") and not all(isinstance(key, int) for key in dict(init))
    start = _vector(list(dict(init).values()) if hasattr(init, "keys") else init, f"{place}: init")
    names = [str(key) for key in dict(init)] if named else []
    names = names or [f"theta_{k + 1}" for k in range(len(start))]
    if not np.isfinite(start).all():
        raise ModelError(f"{place}: init must be finite, not {start.tolist()}.")
    if len(set(names)) != len(start):
        raise ModelError(f"{place}: init must give each name one number, but names {names}.")
    try:
        lower, upper = (None, None) if bounds is None else bounds
    except (TypeError, ValueError):
        raise ModelError(f"{place}: bounds must be a pair, (lower, upper).") from None
    lower = _wall(lower, -np.inf, names, f"{place}: the lower side of bounds")
    upper = _wall(upper, np.inf, names, f"{place}: the upper side of bounds")
    result = list(zip(names, start.tolist(), lower, upper, strict=True))
    for name, value, low, high in result:
        if not (low < high and low <= value <= high):
            raise ModelError(
                f"{place}: {name} has init {value:g} and bounds {low:g} to {high:g}. Give bounds "
                "as (all lower, all upper), with lower below upper and init between them."
            )
    return result


def _wall(side: Any, absent: float, names: list[str], what: str) -> list[float]:
    if hasattr(side, "keys"):
        if unknown := [key for key in dict(side) if key not in names]:
            raise ModelError(f"{what} names {_columns.listed(unknown)}, but init has {names}.")
        side = [side.get(name) for name in names]
    if side is None or np.isscalar(side):
        side = [side] * len(names)
    wall = _vector([absent if value is None else value for value in side], what)
    if len(wall) != len(names):
        raise ModelError(f"{what} has {len(wall)} values, but init has {len(names)}.")
    return list(wall.tolist())


def _vector(values: Any, what: str) -> Floats:
    try:
        array = np.array(values, np.float64, ndmin=1)
    except (TypeError, ValueError):
        raise ModelError(f"{what} must hold numbers, not {values!r:.60}.") from None
    if array.ndim != 1:
        raise ModelError(f"{what} must hold one number per hyperparameter, not {array.shape}.")
    return array


def graph_positions(graph: Any, place: str) -> tuple[int, Ints]:
    """The size of a graph, and the rows and columns of both triangles and the diagonal.

    A sparse matrix's stored zeros count, as they mark entries that vanish at only some theta.
    """
    try:
        matrix: Any = graph if sparse.issparse(graph) else np.asarray(graph, float)
        stored = sparse.coo_array(matrix)
    except (TypeError, ValueError):
        raise ModelError(f"{place}: graph must be a sparse or dense matrix.") from None
    n = stored.shape[0]
    if stored.shape != (n, n) or not n:
        raise ModelError(f"{place}: graph must be square and not empty, not {stored.shape}.")
    ends = np.array([stored.row, stored.col], np.intp)
    ends = np.hstack([ends, ends[::-1], np.tile(np.arange(n), (2, 1))])
    full = sparse.csr_array((np.ones(ends.shape[1]), (ends[0], ends[1])), shape=(n, n))
    return n, positions(full.indptr, full.indices)


def positions(starts: Any, indices: Any) -> Ints:
    """The two coordinates of every entry of a compressed matrix."""
    outer = np.repeat(np.arange(len(starts) - 1), np.diff(starts))
    return np.array([indices[: len(outer)], outer], np.intp)


def slots(index: Any, n: int, what: str) -> Ints:
    """A column of 0-based latent slots."""
    values = _columns.numbers(index, what)
    bad = (values < 0) | (values >= n) | (values != np.floor(values))
    if bad.any():
        row, labels = int(bad.argmax()), _columns.row_labels(index)
        hint = " If yours count from 1, subtract 1." if values.max() == n else ""
        raise ModelError(
            f"{what} is {values[row]:.15g} in row {row if labels is None else labels[row]}, but "
            f"the latent slots are the whole numbers 0 to {n - 1}.{hint}"
        )
    return values.astype(np.intp)


def null_vectors(basis: Any, n: int, place: str) -> tuple[sparse.csr_array, list[int], float]:
    """A null basis `V` as rows of unit length, a pin `P` for each, and `log(|V'V| / |V_P|^2)`.

    Adding the last to the log-determinant of Q without its pins gives the pseudo-determinant.
    Pins come from a pivoted QR, taken apart for groups of vectors that share no slot.
    """
    from scipy.linalg import qr

    what = f"{place}: null_space"
    columns: Any = basis if sparse.issparse(basis) else _columns.matrix(basis, what)[0]
    if columns.ndim != 2 or columns.shape[0] != n or columns.shape[1] >= n:
        raise ModelError(
            f"{what} has shape {columns.shape}. Give {n} rows, and a column per null vector."
        )
    vectors = sparse.csr_array(columns.T, dtype=np.float64, copy=True)
    vectors.sum_duplicates()
    vectors.eliminate_zeros()
    lengths = np.sqrt(vectors.power(2).sum(axis=1))
    if not (np.isfinite(lengths).all() and lengths.all()):
        raise ModelError(f"{what} has a column that is all zero or not finite.")
    vectors.data /= np.repeat(lengths, np.diff(vectors.indptr))
    pins, log_ratio = [], 0.0
    for support, group in _overlapping(vectors):
        orthonormal, triangle = np.linalg.qr(group.T)
        if len(support) < len(group) or np.abs(triangle.diagonal()).min() < 1e-10:
            raise ModelError(f"{what} has columns that depend on each other. Drop the spare ones.")
        *_, triangle, order = qr(orthonormal.T, mode="r", pivoting=True)
        pins += support[order[: len(group)]].tolist()
        log_ratio -= 2 * np.log(np.abs(triangle.diagonal())).sum()
    return vectors, pins, float(log_ratio)


def _overlapping(vectors: sparse.csr_array) -> Iterator[tuple[Any, Floats]]:
    """Each group of rows that is linked by shared columns: those columns, and its values there."""
    from scipy.sparse.csgraph import connected_components

    labels = connected_components(abs(vectors) @ abs(vectors).T, directed=False)[1]
    ordered = vectors[np.argsort(labels, kind="stable")]
    for first, end in pairwise([0, *np.cumsum(np.bincount(labels))]):
        starts = ordered.indptr[first : end + 1]
        span = slice(starts[0], starts[-1])
        columns, rows = positions(starts, ordered.indices[span])
        support, columns = np.unique(columns, return_inverse=True)
        group = np.zeros((end - first, len(support)))
        group[rows, columns] = ordered.data[span]
        yield support, group
