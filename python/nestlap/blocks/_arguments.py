"""The graph and the index of a user's block, checked."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from nestlap import _columns
from nestlap._types import Ints
from nestlap.errors import ModelError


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


def slot_labels(labels: Any, n: int, what: str) -> "pd.Index[Any]":
    """A distinct label for each of `n` latent slots."""
    levels = _columns.labels(labels, what)
    if len(levels) != n or not levels.is_unique:
        raise ModelError(
            f"{what} has {len(levels)} entries, of which {levels.nunique()} are distinct. Give one "
            f"of its own to each of the {n} rows of Q."
        )
    return levels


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
