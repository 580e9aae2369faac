"""The default seed of a request for draws."""

import hashlib
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from nestlap import _columns
from nestlap.model.rows import Rows

_SAMPLED = 4096
"""The number of an array's values that are read besides its sum."""
_LABELS = 64
"""The number of rows whose labels are read."""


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
    some = np.arange(0, len(rows), 1 + len(rows) // _LABELS)
    arrays: list[Any] = [rows.fixed, rows.offset]
    labels: list[Any] = [rows.labels]
    for reading in rows.readings:
        arrays += [reading.projection.matrix, reading.projection.matrix.indices]
        labels += [own for own in reading.index if isinstance(own, pd.Series | np.ndarray)]
    words = repr([np.asarray(_columns.take(each, some)).tolist() for each in labels])
    return [*arrays, np.frombuffer(words.encode(), np.uint8)]
