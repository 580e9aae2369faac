"""A response and the columns beside it: from what users give to what a family checks."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from nestlap import _columns
from nestlap._columns import listed
from nestlap._types import Floats
from nestlap.errors import ModelError, ModelWarning
from nestlap.families.base import Family
from nestlap.families.categories import Labelled, Ordinal
from nestlap.families.cox import Cox
from nestlap.families.proportions import BetaBinomial, Binomial
from nestlap.families.response import Response, is_count, rounded
from nestlap.model.inputs import Alignment

_AVERAGE_WEIGHT = (0.8, 1.25)
"""Weights whose mean is in this range leave the number of rows about as it is."""


def read_response(
    rows: Alignment, name: str, y: Any, family: Family, given: Mapping[str, Any]
) -> tuple[Family, Response]:
    """The checked response, and the family for it. `given` has the other columns, or `None`."""
    given, success = dict(given), None
    if (upper := given.get("upper")) is not None:
        y, given["upper"] = _open_end(y, name, -np.inf), _open_end(upper, "upper", np.inf)
    if isinstance(family, Labelled):
        y, labels = _categories(y, name, isinstance(family, Ordinal), given.get("weights"))
        family = family.with_categories(labels)
    elif counts_trials(family) and not _has_columns(y):
        y, success = _binary(y, name)
    if (strata := given.get("strata")) is not None:
        if not isinstance(family, Cox):
            raise ModelError(f"{family.name}: only the cox family has strata; use C(g) or (1 | g).")
        given["strata"], labels = _coded(_columns.series(strata, "strata"), "strata")
        _columns.numbers(given["strata"], "strata")
        family = family.with_strata(labels)
    if _has_columns(y):
        values = _columns.matrix(y, name, allow_missing=True)[0]
        rows.add(name, len(values), _columns.row_labels(y))
    else:
        values = rows.column(y, name, allow_missing=True)
    columns = {key: rows.optional(column, key, True) for key, column in given.items()}
    response = replace(family.observe(values, labels=rows.labels, **columns), success=success)
    _question_weights(response)
    return family.for_response(response), response


def counts_trials(family: Family) -> bool:
    """Whether the response is a number of successes."""
    return isinstance(family, Binomial | BetaBinomial)


def _has_columns(y: Any) -> bool:
    return getattr(y, "shape", ())[1:] not in ((), (1,))


def _open_end(values: Any, what: str, open_end: float) -> Any:
    """One end of some intervals, with NaN where it is open."""
    column = _columns.series(values, what)
    return _like(values, column.mask(column.isin([open_end])))


def _like(given: Any, column: "pd.Series[Any]") -> Any:
    """A column made from `given`, with row labels only if that had them."""
    return column.to_numpy() if _columns.row_labels(given) is None else column


def _coded(column: "pd.Series[Any]", what: str) -> tuple[Floats, list[Any]]:
    """Each row's place, or NaN, among the labels that occur, in category or sorted order."""
    present = ~_columns.gaps(column)
    seen = _columns.labels(column[present], what)
    try:
        order = column[present].astype("category").cat.remove_unused_categories().cat.categories
    except TypeError:
        raise ModelError(f"{what} must hold one number or word a row.") from None
    labels = _columns.labels(order, what)
    codes = np.full(len(column), np.nan)
    codes[present] = labels.get_indexer(seen)
    if labels.dtype.kind == "f" and is_count(abs(labels.to_numpy())).all():
        labels = labels.astype(np.int64)
    return codes, labels.tolist()


def _categories(y: Any, what: str, ordered: bool, weights: Any) -> tuple[Any, list[Any]]:
    """The number of each row's category, and the labels of those that have any weight."""
    if _has_columns(y):
        raise ModelError(f"{what} must be one column of categories. Give counts as weights=.")
    column = _columns.series(y, what)
    codes, labels = _coded(column, what)
    if ordered and not getattr(column.dtype, "ordered", False):
        whole = all(isinstance(label, int) for label in labels)
        if not whole:
            raise ModelError(
                f"ordinal: {what} has the values {listed(labels)}, which are neither whole numbers "
                "nor an ordered categorical. State their order: "
                "pd.Categorical(values, categories=[lowest, ..., highest], ordered=True)."
            )
        codes, labels = _coded(column.astype(np.float64), what)
    if np.ndim(weights) and len(counts := _columns.numbers(weights, "weights", True)) == len(codes):
        kept = np.unique(codes[(counts != 0) & ~np.isnan(codes)])
        codes = np.where(np.isin(codes, kept), np.searchsorted(kept, codes), np.nan)
        labels = [labels[int(k)] for k in kept]
    return _like(y, pd.Series(codes, column.index)), labels


def _binary(y: Any, what: str) -> tuple[Any, str | None]:
    """A response of two words as 0 and 1, and the word that is 1: the later in their order.

    Any other response is returned as it is.
    """
    if isinstance(y, np.ndarray | pd.Series) and y.dtype.kind in "fiub":
        return y, None
    column = _columns.series(y, what)
    try:
        _columns.numbers(column, what, allow_missing=True)
    except ModelError:
        codes, labels = _coded(column, what)
        if len(labels) != 2:
            raise ModelError(
                f"{what} has the values {listed(labels)}. A binomial response is a count, a "
                "boolean, or one of exactly two words. For more, use 'ordinal' or 'categorical'."
            ) from None
        return _like(y, pd.Series(codes, column.index)), str(labels[1])
    return y, None


def _question_weights(response: Response) -> None:
    """Warns of weights that look like precisions, since they change how much data there is."""
    if response.weights is None or not (counted := response.counted).any():
        return
    weights, (low, high) = response.weights[counted], _AVERAGE_WEIGHT
    if not is_count(rounded(weights)).all() and not low <= weights.mean() <= high:
        warnings.warn(
            f"weights= counts rows, so these {len(weights):,} rows count as {weights.sum():,.4g}, "
            "and every sd is that of so many. If a row's variance is sigma^2 over its weight, use "
            "precision=; for known standard errors, se=. Divide survey weights by their mean.",
            ModelWarning,
            stacklevel=4,
        )
