"""The default seed of a request for draws."""

import hashlib
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from nestlap.model.rows import Rows

_SAMPLED = 4096
"""The number of an array's values that are read besides its sum."""


def derived_seed(words: str, arrays: Iterable[Any]) -> int:
    """A seed that is the same for the same inputs, and unrelated for any others."""
    digest = hashlib.blake2b(words.encode(), digest_size=8)
    for array in arrays:
        values = np.ravel(array.data if isinstance(array, sparse.csr_array) else array)
        sample = values[:: 1 + len(values) // _SAMPLED]
        digest.update(repr((len(values), values.sum())).encode() + sample.tobytes())
    return int.from_bytes(digest.digest())


def identity(rows: Rows) -> list[Any]:
    """Arrays that tell one set of rows from another."""
    some = slice(None, None, 1 + len(rows) // _SAMPLED)
    columns = [pd.Series(rows.labels[some].to_flat_index().astype(str))]
    arrays: list[Any] = [rows.fixed, rows.offset]
    for reading in rows.readings:
        arrays += [reading.projection.matrix, reading.projection.matrix.indices]
        columns += [pd.Series(np.ravel(np.asarray(c)[some]).astype(str)) for c in reading.index]
    return arrays + [pd.util.hash_pandas_object(c, index=False).to_numpy() for c in columns]
