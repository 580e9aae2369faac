"""A fit as a tree of JSON values, in which all but constants and lists is `{tag: contents}`."""

import math
from collections.abc import Callable, Mapping
from dataclasses import MISSING, fields, is_dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from nestlap.blocks.closure import ClosureBlock
from nestlap.errors import ModelError
from nestlap.formula import Formula
from nestlap.formula.expression import Context
from nestlap.storage import functions, labels
from nestlap.storage.archive import KINDS, Refusal, Source
from nestlap.storage.classes import CLASSES, TAGS


class Encoder:
    """Makes the tree, and collects the arrays to which it refers by number."""

    def __init__(self) -> None:
        self.arrays: list[NDArray[Any]] = []

    def value(self, value: Any) -> Any:
        """The tree of one value."""
        kind: type = ClosureBlock if isinstance(value, ClosureBlock) else type(value)
        if value is None or kind in (bool, int, str) or (kind is float and math.isfinite(value)):
            return value
        if kind is list:
            return [self.value(each) for each in value]
        if kind in TAGS:
            state = (value.untrusted({}) if kind is Context else value).__getstate__() or {}
            state = functions.stripped(kind, state)
            return {TAGS[kind]: {key: self.value(each) for key, each in state.items()}}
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
    if found := labels.parts(value):
        return found
    raise ModelError(
        f"save: the fit holds {value!r:.60}, and a file cannot hold a {type(value).__name__}. "
        "If it is a label, convert that column to text, numbers or dates before fitting."
    )


class Decoder:
    """Rebuilds values. No constructor of ours runs, and no name is imported or looked up."""

    def __init__(self, source: Source, context: Mapping[str, Any]) -> None:
        self.source, self.context = source, context
        self.makers: dict[str, Callable[..., Any]] = labels.MAKERS | {
            "array": source.array,
            "scalar": lambda array: array[()],
            "float": float,
            "tuple": lambda *items: items,
            "range": self._range,
            "dict": lambda *pairs: dict(pairs),
            "objects": lambda items, shape: np.fromiter(items, object).reshape(shape),
            "csr": self._csr,
        }

    def value(self, tree: Any) -> Any:
        """The value of one tree."""
        if isinstance(tree, list):
            return [self.value(each) for each in tree]
        if not isinstance(tree, dict):
            return tree
        ((tag, contents),) = tree.items()
        if tag in self.makers:
            return self.makers[tag](*self.value(contents))
        if tag not in CLASSES:
            raise Refusal(f"it holds a {tag!r:.60}, which this release lacks. Upgrade nestlap.")
        return self._object(CLASSES[tag], {k: self.value(each) for k, each in contents.items()})

    def _object(self, kind: type, state: dict[str, Any]) -> Any:
        kind, state = functions.restored(kind, state, self.context)
        if any(key.startswith("__") or callable(getattr(kind, key, None)) for key in state):
            raise ValueError(f"an attribute of a {kind.__name__} hides a method")
        # Whatever the file says, a formula's context is one that checks each expression.
        if kind is Formula and type(state["context"]) is not Context:
            raise ValueError("a formula has no context")
        made: Any = object.__new__(kind)
        for field in fields(kind) if is_dataclass(kind) else ():
            if field.name not in state and field.default_factory is not MISSING:
                state[field.name] = field.default_factory()
        vars(made).update(state)
        return made.untrusted({}) if kind is Context else made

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
