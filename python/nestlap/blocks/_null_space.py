"""The null space of a user's intrinsic block, as constraints and pins."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse

from nestlap import _columns
from nestlap._types import Floats
from nestlap.blocks._arguments import positions
from nestlap.errors import ModelError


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
