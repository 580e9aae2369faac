"""Designs that are mostly zeros, as under a fixed factor of many levels.

The factor's indicators share no row, so they are orthogonal, and the algebra of the other columns
can be done within its levels. Nothing then grows with the square of their number.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from nestlap._types import Floats, Ints, Matrix
from nestlap.errors import ModelError

MANY_COLUMNS = 40
"""From this many columns, a design that is mostly zeros is held as a sparse matrix."""
_MOSTLY_ZEROS = 0.25
_RARE = 0.125
"""The largest share of the rows that an indicator may have, as in the core."""
_ABSORBED = 1e-11
"""A column is constant within levels if no more than this share of its size is left there."""
_MAX_CELLS, _MAX_OTHER_CELLS = 500_000_000, 100_000_000
"""Rows times columns: past the first, those beside the largest factor must be within the second."""


def compact(X: Matrix) -> Matrix:
    """`X` as a CSR array if it is wide and mostly zeros, and else as a dense one."""
    n, p = X.shape
    if p >= MANY_COLUMNS:
        entries = np.count_nonzero(X) if isinstance(X, np.ndarray) else X.nnz
        if entries <= _MOSTLY_ZEROS * n * p:
            return sparse.csr_array(X)
    return dense(X)


def dense(X: Matrix) -> Floats:
    """`X` as an array."""
    return X if isinstance(X, np.ndarray) else X.toarray()


def column_sizes(X: Matrix) -> Floats:
    """A table whose columns reach the sizes that those of `X` do."""
    return X if isinstance(X, np.ndarray) else abs(X).max(axis=0).toarray().reshape(1, -1)


@dataclass(frozen=True)
class Indicators:
    """The columns of a sparse design that share no row, and the others."""

    columns: Ints
    others: Ints
    matrix: sparse.csc_array
    """The indicators, scaled to length 1."""
    lengths: Floats

    @classmethod
    def of(cls, X: sparse.csr_array, columns: Ints) -> "Indicators":
        """These columns of `X`, which `largest_factor` has found."""
        n, p = X.shape
        if n * p > _MAX_CELLS and n * (p - len(columns)) > _MAX_OTHER_CELLS:
            raise ModelError(
                f"Beside their largest factor, the fixed terms need {p - len(columns)} dense "
                f"columns of {n} rows, which is too many. Make the next largest factor a group "
                "effect, as in (1 | g)."
            )
        matrix = X.tocsc()[:, columns]
        lengths = np.sqrt((matrix * matrix).sum(axis=0))
        others = np.setdiff1d(np.arange(X.shape[1]), columns)
        return cls(columns, others, matrix @ sparse.diags_array(1 / lengths).tocsc(), lengths)

    def within(self, values: Floats) -> Floats:
        """Columns less their projections on the indicators."""
        left: Floats = values - self.matrix @ (self.matrix.T @ values)
        kept: Floats = left * (np.abs(left).max(axis=0) > _ABSORBED * np.abs(values).max(axis=0))
        return kept


def largest_factor(X: sparse.csr_array) -> Ints:
    """The rare columns in the longest stretch of columns of which no two share a row."""
    by_column = X.tocsc()
    by_column.eliminate_zeros()
    last_reader, first, best = np.full(X.shape[0], -1), 0, range(0)
    for j, rows in enumerate(np.split(by_column.indices, by_column.indptr[1:-1])):
        first = max(first, int(last_reader[rows].max(initial=-1)) + 1)
        last_reader[rows] = j
        best = max(best, range(first, j + 1), key=len)
    counts = np.diff(by_column.indptr)[best]
    return np.array(best, np.intp)[(counts > 0) & (counts <= _RARE * X.shape[0])]


def absorbed(X: Matrix, beside: Floats) -> tuple[int, Floats, Floats]:
    """The indicators' number, and the other columns and those of `beside` within their levels.

    A dense `X` counts as having none.
    """
    if isinstance(X, np.ndarray):
        return 0, X, beside
    factor = Indicators.of(X, largest_factor(X))
    return len(factor.columns), factor.within(dense(X[:, factor.others])), factor.within(beside)


def prior_sds(root: Matrix) -> Floats:
    """The sds of a normal distribution with precision `root' root`.

    A column of a sparse root that holds its diagonal `d` alone has the variance
    `(1 + |c R^-1|^2) / d^2`, where `R` is the root among the others and `c` the rest of its row.
    """
    if isinstance(root, np.ndarray):
        return np.asarray(np.linalg.norm(np.linalg.inv(root), axis=1))
    alone = np.diff(root.tocsc().indptr) == 1
    coupled, sds = root[:, ~alone].toarray(), np.empty(len(alone))
    inverse = np.linalg.inv(coupled[~alone])
    sds[~alone] = np.linalg.norm(inverse, axis=1)
    carried = np.linalg.norm(coupled[alone] @ inverse, axis=1)
    sds[alone] = np.hypot(1, carried) / np.abs(root.diagonal()[alone])
    return sds
