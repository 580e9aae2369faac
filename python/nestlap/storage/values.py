"""Values as trees of JSON, in which all but constants and lists is `{tag: contents}`."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from nestlap._records import Refusal, Saved, saved_classes
from nestlap.errors import ModelError
from nestlap.storage import labels
from nestlap.storage.archive import KINDS, Source


@dataclass(frozen=True, eq=False)
class Record:
    """A record as it is read, before any class has seen it."""

    tag: str
    fields: dict[str, Any]


class Encoder:
    """Makes the tree, and collects the arrays to which it refers by number."""

    def __init__(self) -> None:
        self.arrays: list[NDArray[Any]] = []
        self.classes = saved_classes()

    def value(self, value: Any) -> Any:
        """The tree of one value."""
        kind = type(value)
        if value is None or kind in (bool, int, str) or (kind is float and math.isfinite(value)):
            return value
        if kind is list:
            return [self.value(each) for each in value]
        if isinstance(value, Saved) and (tag := value.record_tag()) in self.classes:
            return {tag: {name: self.value(each) for name, each in value.record().items()}}
        if isinstance(value, np.ndarray) and value.dtype.kind in KINDS:
            self.arrays.append(value)
            return {"array": [len(self.arrays) - 1]}
        tag, parts = _parts(value)
        return {tag: self.value(parts)}


def _parts(value: Any) -> labels.Parts:
    match value:
        case np.generic() if value.dtype.kind in KINDS:
            return "scalar", [np.asarray(value)]
        case float():
            return "float", [repr(float(value))]
        case tuple():
            return "tuple", list(value)
        case range():
            return "range", [value.start, value.stop, value.step]
        case dict():
            return "dict", [list(pair) for pair in value.items()]
        case np.ndarray() if value.dtype.kind == "O":
            return "objects", [list(value.flat), value.shape]
        case sparse.csr_array():
            return "csr", [value.data, value.indices, value.indptr, *map(int, value.shape)]
        case sparse.csc_array():
            return "csc", [value.T]
        case pd.DataFrame():
            columns = [pd.Index(own, tupleize_cols=False) for _, own in value.items()]
            return "frame", [value.index, value.columns, columns]
    if found := labels.parts(value):
        return found
    raise ModelError(
        f"save: the fit holds {value!r:.60}, and a file cannot hold a {type(value).__name__}. "
        "If it is a label, convert that column to text, numbers or dates before fitting."
    )


class Decoder:
    """Reads a tree as plain values and records. Each record passes through `convert`."""

    def __init__(self, source: Source, convert: Callable[[Record], Record] | None) -> None:
        self.source, self.convert = source, convert
        self.makers: dict[str, Callable[..., Any]] = labels.MAKERS | {
            "array": source.array,
            "scalar": lambda array: array[()],
            "float": float,
            "tuple": lambda *items: items,
            "range": self._range,
            "dict": lambda *pairs: dict(pairs),
            "objects": lambda items, shape: np.fromiter(items, object).reshape(shape),
            "csr": self._csr,
            "csc": lambda transpose: transpose.T,
            "frame": _frame,
        }

    def value(self, tree: Any) -> Any:
        """The value of one tree."""
        if isinstance(tree, list):
            return [self.value(each) for each in tree]
        if not isinstance(tree, dict):
            return tree
        ((tag, contents),) = tree.items()
        if isinstance(contents, dict):
            record = Record(tag, {name: self.value(each) for name, each in contents.items()})
            return self.convert(record) if self.convert else record
        if tag not in self.makers:
            raise unknown(tag)
        return self.makers[tag](*self.value(contents))

    def _range(self, start: int, stop: int, step: int) -> range:
        steps = range(start, stop, step)
        self.source.check_lengths(len(steps))
        return steps

    def _csr(self, data: Any, indices: Any, starts: Any, rows: int, columns: int) -> Any:
        """SciPy's kernels trust their indices, so all of them are checked."""
        self.source.check_lengths(rows, columns)
        matrix = sparse.csr_array((data, indices, starts), shape=(rows, columns))
        matrix.check_format(full_check=True)
        if (np.diff(matrix.indptr) < 0).any():
            raise ValueError("the rows of a sparse matrix are out of order")
        return matrix


def _frame(index: Any, names: Any, columns: list[Any]) -> pd.DataFrame:
    if not all(isinstance(each, pd.Index) and len(each) == len(index) for each in columns):
        raise ValueError("the columns of a table differ in length")
    series = {k: pd.Series(each.array, dtype=each.dtype) for k, each in enumerate(columns)}
    return pd.DataFrame(series, pd.RangeIndex(len(index))).set_axis(index).set_axis(names, axis=1)


def unknown(tag: str) -> Refusal:
    """The refusal of a tag from a later release."""
    return Refusal(f"it holds a {tag!r:.60}, which this release lacks. Upgrade nestlap.")
