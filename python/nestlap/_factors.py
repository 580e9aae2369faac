"""Which columns are factors, and which of a factor's fitted levels a new label stands for."""

import re
import warnings
from contextlib import suppress
from datetime import datetime
from decimal import Decimal, InvalidOperation
from typing import Any

import numpy as np
import pandas as pd

from nestlap import _columns
from nestlap._columns import listed, shown
from nestlap._types import Bools, Floats, Ints
from nestlap.errors import ModelError, ModelWarning

_MARKS = r"[\s()%$\N{EURO SIGN}\N{POUND SIGN}\N{MINUS SIGN}+-]*"
_NUMBER = re.compile(rf"{_MARKS}(?=[.,]?\d)[\d.,]+([eE][-+]?\d+)?{_MARKS}")
"""A number as people write one, whether or not it can be parsed."""
_FEW_LEVELS, _MANY_LEVELS = 8, 25
"""Fewer distinct values are plausibly categories, and more are too many for bands such as 20-24."""
_DOUBLE_ROUNDING, _SINGLE_ROUNDING = 1e-14, 2.5e-7
"""The relative gaps that a few operations in 64 and in 32 bits open between equal numbers."""


def numerals(column: "pd.Series[Any]") -> list[str]:
    """The distinct values of a text column that are written as numbers, if most of them are."""
    if column.dtype.kind != "O" or isinstance(column.dtype, pd.CategoricalDtype):
        return []
    try:
        distinct = [str(value) for value in column.dropna().unique()]
    except TypeError:  # Its values are lists or the like, which the reader of the column names.
        return []
    found = [text for text in distinct if _NUMBER.fullmatch(text)]
    return found if 2 * len(found) > len(distinct) else []


def may_be_factor(column: "pd.Series[Any]") -> bool:
    """Whether a column is categorical, or is text other than that of decimal numbers."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return True
    kind = pd.api.types.infer_dtype(column)
    if column.dtype.kind != "O" or kind not in ("string", "mixed", "mixed-integer"):
        return False
    found = numerals(column)
    return not (any(re.search(r"[.,]\d", text) for text in found) or (found and kind != "string"))


def is_factor(name: str, column: "pd.Series[Any]") -> bool:
    """Whether a formula's column holds categories. Text that could be a quantity is refused."""
    metadata = getattr(column, "__formulaic_metadata__", None)
    if isinstance(column.dtype, pd.CategoricalDtype) or (
        metadata is not None and metadata.kind.value == "categorical"
    ):
        return True
    if not may_be_factor(column):
        return False
    found = numerals(column)
    term = name if name.isidentifier() else f"`{name.strip('`')}`"
    if any(re.fullmatch(r"0\d+", text) for text in found):  # "007" is a code.
        return True
    if found:
        raise ModelError(
            f"{name} holds whole numbers as text ({listed(found, 3)}), which may be categories or "
            f"amounts. Write C({term}) for categories, or I({term}) for numbers."
        )
    distinct = [str(value).strip() for value in column.dropna().unique()]
    if distinct and all(map(_is_date, distinct[:_FEW_LEVELS])):
        raise ModelError(
            f"{name} holds dates as text ({listed(distinct[:1])}), which may be categories or "
            f"times. Write C({term}) for categories, or convert the column with pd.to_datetime."
        )
    if _measures(distinct, int(column.count())):
        raise ModelError(
            f"{name} is text with digits ({listed(distinct[:3])}) and {len(distinct)} distinct "
            f"values in {len(column)} rows, so it may hold numbers or dates. Convert it to those, "
            f"or write C({term}) for a factor or (1 | {term}) for a group effect."
        )
    return True


def _is_date(text: str) -> bool:
    """Whether pandas reads a text of three fields or more as a date."""
    if len(re.findall(r"\d+|[^\W\d]+", text)) < 3 or not re.search(r"\d{4}|\d\d\W.*\W\d\d", text):
        return False
    with suppress(ValueError, OverflowError), warnings.catch_warnings(action="ignore"):
        return pd.Timestamp(text).year > 1
    return False


def _measures(distinct: list[str], n_rows: int) -> bool:
    """Whether text looks measured, in any spelling: it has digits, and too many values for levels.

    Names such as site12 start with a letter, so they are in doubt only if most occur just once.
    """
    if len(distinct) < _FEW_LEVELS:
        return False
    with_digits = [text for text in distinct if re.search(r"\d", text)]
    if 2 * len(distinct) <= n_rows:
        with_digits = [
            t for t in with_digits if len(distinct) > _MANY_LEVELS and not t[0].isalpha()
        ]
    return 2 * len(with_digits) > len(distinct)


def check_rounding(levels: "pd.Index[Any]", term: str) -> None:
    """Warns of distinct numbers, used as labels, that only rounding sets apart."""
    if levels.dtype.kind != "f":
        return
    values = np.sort(levels.to_numpy(np.float64))
    if (twins := _rounded_alike(values[:-1], values[1:], np.abs(values).max(initial=0))).any():
        first, second = values[twins.argmax() :][:2].tolist()
        warnings.warn(
            f"{term}: {first!r} and {second!r} are separate levels, though they differ only by "
            "rounding. If they are one, round the column.",
            ModelWarning,
            stacklevel=2,
        )


def _rounded_alike(first: Floats, second: Floats, size: float) -> Bools:
    """Which pairs are equal but for rounding. Two whole numbers never are."""
    with np.errstate(over="ignore"):
        single = [(each.astype(np.float32) == each) for each in (first, second)]
    in_single = _SINGLE_ROUNDING * np.abs(first) * (single[0] | single[1])
    close = np.abs(first - second) <= np.maximum(in_single, _DOUBLE_ROUNDING * size)
    return np.asarray(close & ((first % 1 != 0) | (second % 1 != 0)))


def _nearest_levels(levels: Floats, labels: Floats) -> Ints:
    """The place of the level that each number equals but for rounding, or -1."""
    order = np.argsort(levels)
    rising = levels[order]
    nearest = np.searchsorted((rising[:-1] + rising[1:]) / 2, labels)
    return np.where(_rounded_alike(rising[nearest], labels, abs(levels).max()), order[nearest], -1)


def find_levels(levels: "pd.Index[Any]", labels: "pd.Index[Any]", term: str) -> Ints:
    """Each label's place among the fitted levels, or -1 if it is new.

    A label that is only another way to write a level is refused: it would pass for a new one.
    A number that differs from a level only by rounding is that level.
    """
    codes = levels.get_indexer(labels)
    unseen = labels[codes < 0].unique()
    if not len(unseen) or not len(levels):
        return codes
    if levels.dtype.kind in "iuf" and unseen.dtype.kind in "iuf":
        new = codes < 0
        codes[new] = _nearest_levels(levels.to_numpy(np.float64), labels[new].to_numpy(np.float64))
        return codes
    # Between two texts, "1.1" and "1.10" may well be different codes.
    texts = levels.inferred_type == unseen.inferred_type == "string"
    alike = texts or (levels.dtype.kind != "O" and levels.dtype == unseen.dtype)
    for key in (_spelling, _folded) if alike else (_spelling, _folded, _value):
        twins = {key(level): level for level in levels.tolist()}
        if key is _folded and len(twins) < len(levels):  # Case tells the fitted levels apart.
            continue
        for label in unseen.tolist():
            if (twin := twins.get(key(label))) is not None:
                raise ModelError(
                    f"{term}: the new label {shown(label)} is not the fitted level {shown(twin)}. "
                    "Give it the same type, spaces and case."
                )
    return codes


def _spelling(label: Any) -> str:
    return _columns.spelling(label).removesuffix(".0").removesuffix(" 00:00:00")


def _folded(label: Any) -> str:
    return _columns.folded(_spelling(label))


def _value(label: Any) -> Any:
    """The number or the clock time that a label writes, or else its text."""
    text = _columns.spelling(label.start_time if isinstance(label, pd.Period) else label)
    with suppress(InvalidOperation):
        number = Decimal({"true": "1", "false": "0"}.get(text.lower(), text))
        return number if number.is_finite() else text
    with suppress(ValueError):
        return datetime.fromisoformat(text).replace(tzinfo=None)
    return text
