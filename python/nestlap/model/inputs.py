"""A model's per-row arguments: read, and checked against each other."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from nestlap import _columns
from nestlap._columns import listed, shown
from nestlap._types import Floats, Matrix
from nestlap.blocks.base import Block
from nestlap.errors import ModelError
from nestlap.families.base import Family
from nestlap.formula import Predictor


class Alignment:
    """Reads inputs that must all have the same rows. They are matched by position."""

    def __init__(self) -> None:
        self.n = -1
        self._counted = self._labelled = ""
        self._labels: pd.Index[Any] | None = None

    @property
    def labels(self) -> "pd.Index[Any]":
        """The pandas index that the inputs share, or row numbers."""
        return pd.RangeIndex(self.n) if self._labels is None else self._labels

    def add(self, what: str, n: int, labels: "pd.Index[Any] | None") -> None:
        """Checks one more input against those before it."""
        if self.n < 0:
            self.n, self._counted = n, what
        if n != self.n:
            raise ModelError(
                f"{what} has {n} rows, but {self._counted} has {self.n}. Give one value a row."
            )
        if labels is None or labels is self._labels:
            return
        if self._labels is None:
            self._labels, self._labelled = labels, what
        elif not labels.equals(self._labels):
            pairs = enumerate(zip(labels, self._labels, strict=True))
            if first := next(((i, a, b) for i, (a, b) in pairs if a != b), None):
                raise ModelError(
                    f"The pandas indexes of {what} and {self._labelled} disagree: at position "
                    f"{first[0]} they have {shown(first[1])} and {shown(first[2])}. Take both from "
                    "one frame, or pass .to_numpy() if the rows are already in the same order."
                )

    def column(self, values: Any, what: str, allow_missing: bool = False) -> Floats:
        """A column of numbers. Once the rows are known, one number serves for all."""
        if isinstance(values, Real) and self.n >= 0:
            values = np.full(self.n, float(values))
        result = _columns.numbers(values, what, allow_missing)
        self.add(what, len(result), _columns.row_labels(values))
        return result

    def optional(self, values: Any, what: str, allow_missing: bool = False) -> Floats | None:
        """A column of numbers, if one was given."""
        return None if values is None else self.column(values, what, allow_missing)

    def matrix(self, values: Any, what: str) -> tuple[Matrix, list[str] | None]:
        """A table of numbers, and its column names if any. A sparse one stays sparse."""
        if hasattr(values, "tocsr") and values.ndim == 2 and values.dtype.kind in "fiub":
            stored = sparse.csr_array(values, dtype=np.float64, copy=True)
            stored.sum_duplicates()
            if np.isfinite(stored.data).all():
                self.add(what, stored.shape[0], None)
                return stored, None
        result, names = _columns.matrix(values, what)
        self.add(what, len(result), _columns.row_labels(values))
        return result, names

    def predictor(self, prefix: str, X: Any, latent: Any = (), offset: Any = None) -> Predictor:
        """The inputs of a predictor given as arrays."""
        values, names = (np.empty((self.n, 0)), []) if X is None else self.matrix(X, f"{prefix}X")
        names = names or [f"x{j}" for j in range(values.shape[1])]
        if len(set(names)) < len(names):
            twice = listed({name for name in names if names.count(name) > 1})
            raise ModelError(f"{prefix}X has more than one column named {twice}. Rename them.")
        blocks = list(latent) if isinstance(latent, list | tuple) else [latent]
        blocks = [] if latent is None else blocks
        for block in blocks:
            if not isinstance(block, Block):
                raise ModelError(
                    f"{prefix}latent takes blocks, such as nl.iid(group), not {block!r:.60}."
                )
        return Predictor(values, names, self.optional(offset, f"{prefix}offset"), blocks)

    def extra(self, name: str, given: Any) -> Predictor:
        """A coupled family's further predictor: `X`, a mapping, or by default an intercept."""
        if isinstance(given, str):
            raise ModelError(f"{name} is a formula, which needs data. Use Model.from_formula.")
        if not isinstance(given, Mapping):
            given = {} if given is None else {"X": given}
        if unknown := [key for key in given if key not in ("X", "latent", "offset")]:
            raise ModelError(f"{name} takes 'X', 'latent' and 'offset', not {listed(unknown)}.")
        return self.predictor(f"{name}.", **{"X": {"Intercept": np.ones(self.n)}, **given})


def given_parts(parts: Mapping[str, Any] | None, zero: Any) -> dict[str, Any]:
    """What was given for the predictors after the first, by name."""
    if not isinstance(parts, Mapping | None) or (zero is not None and "zero" in (parts or {})):
        raise ModelError("parts must map each further predictor's name to its terms, once.")
    return {**(parts or {}), **({} if zero is None else {"zero": zero})}


def with_parts(family: Family, given: Mapping[str, Any]) -> Family:
    """The family with a predictor for each parameter that `given` names."""
    known = (*family.parts[not family.categories :], *family.optional_parts)
    if unknown := [name for name in given if name not in known]:
        raise ModelError(
            f"The {family.name} family has no further part {listed(unknown)} (it has "
            f"{listed(known) or 'none'}). Drop it, or choose a family that has."
        )
    return family.with_parts(given)
