"""Sparse designs. Stored zeros are kept, so that a pattern never depends on theta."""

from typing import Any

import numpy as np
from scipy import sparse

from nestlap._types import Floats, Ints


def picking(columns: Ints, n: int, weights: Floats | None = None) -> sparse.csr_array:
    """A row for each row of `columns`, which names one column out of `n`, or several."""
    width = columns.shape[1] if columns.ndim == 2 else 1
    values = np.ones(columns.size) if weights is None else weights.flatten()
    starts = np.arange(0, columns.size + 1, width)
    matrix = sparse.csr_array((values, columns.flatten(), starts), shape=(len(columns), n))
    if width > 1:
        matrix.sum_duplicates()
    return matrix


def canonical(matrix: Any) -> sparse.csr_array:
    """Any matrix as the core reads it: floats by rows, sorted and without repeats."""
    result = sparse.csr_array(matrix, dtype=np.float64)
    result.sum_duplicates()
    return result


def steps(nodes: Floats, period: float = 0.0) -> sparse.csr_array:
    """The precision of a walk whose variance grows by 1 a unit of length, closed by any period."""
    gaps = np.diff(nodes, append=[nodes[0] + period] if period else [])
    ends = np.add.outer(np.arange(len(gaps)), [0, 1]) % len(nodes)
    differences = picking(ends, len(nodes), np.outer(gaps**-0.5, [-1, 1]))
    return canonical(differences.T @ differences)


def scaled(matrix: sparse.csr_array, by: Floats | None) -> sparse.csr_array:
    """Each row times its number."""
    if by is None:
        return matrix
    values = matrix.data * np.repeat(by, np.diff(matrix.indptr))
    return sparse.csr_array((values, matrix.indices, matrix.indptr), shape=matrix.shape)


def with_column(matrix: sparse.csr_array, column: Floats) -> sparse.csr_array:
    """The matrix with one more column, stored in full."""
    (rows, n), ends = matrix.shape, matrix.indptr[1:]
    values, columns = np.insert(matrix.data, ends, column), np.insert(matrix.indices, ends, n)
    return sparse.csr_array((values, columns, matrix.indptr + np.arange(rows + 1)), (rows, n + 1))


def times(matrix: sparse.csr_array, right: sparse.csr_array | None) -> sparse.csr_array:
    """The matrix product, where `None` is the identity."""
    if right is None:
        return matrix
    terms = scaled(right[matrix.indices], matrix.data)
    parts = (terms.data, terms.indices, terms.indptr[matrix.indptr])
    product = sparse.csr_array(parts, shape=(matrix.shape[0], right.shape[1]))
    product.sum_duplicates()
    return product


def row_products(first: sparse.csr_array, second: sparse.csr_array) -> sparse.csr_array:
    """The Kronecker product of each pair of rows."""
    (rows, n), m = first.shape, second.shape[1]
    terms = scaled(second[np.repeat(np.arange(rows), np.diff(first.indptr))], first.data)
    columns = np.repeat(first.indices.astype(np.intp) * m, np.diff(terms.indptr)) + terms.indices
    return sparse.csr_array((terms.data, columns, terms.indptr[first.indptr]), shape=(rows, n * m))


def selecting(columns: Ints, n: int) -> sparse.csr_array:
    """As `picking` with one column a row, where -1 gives an empty row."""
    taken = columns >= 0
    parts = (np.ones(taken.sum()), columns[taken], np.append(0, np.cumsum(taken)))
    return sparse.csr_array(parts, shape=(len(columns), n))


def imported(parts: Any) -> sparse.csr_array | None:
    """A matrix from the Rust core."""
    if parts is None:
        return None
    values, columns, starts, shape = parts
    return sparse.csr_array((values, columns.astype(np.intp), starts.astype(np.intp)), shape=shape)
