"""Which columns are factors, and which of a factor's fitted levels a new label stands for."""

import re
from contextlib import suppress
from datetime import datetime
from decimal import Decimal, InvalidOperation
from typing import Any

import pandas as pd

from nestlap import _columns
from nestlap._columns import listed, shown
from nestlap._types import Ints
from nestlap.errors import ModelError

_MARKS = r"[\s()%$\N{EURO SIGN}\N{POUND SIGN}\N{MINUS SIGN}+-]*"
_NUMBER = re.compile(rf"{_MARKS}(?=[.,]?\d)[\d.,]+([eE][-+]?\d+)?{_MARKS}")
"""A number as people write one, whether or not it can be parsed."""


def numerals(column: "pd.Series[Any]") -> list[str]:
    """The distinct values of a text column that are written as numbers, if most of them are."""
    if column.dtype.kind != "O" or isinstance(column.dtype, pd.CategoricalDtype):
        return []
    distinct = [str(value) for value in column.dropna().unique()]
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
    if found and not any(re.match(r"0\d", text) for text in found):  # "007" is a code.
        raise ModelError(
            f"{name} holds whole numbers as text ({listed(found, 3)}), which may be categories or "
            f"amounts. Write C({term}) for categories, or I({term}) for numbers."
        )
    first = column.dropna().head(1).astype(str)
    if first.str.fullmatch(r"\s*(\d{4}-\d\d-\d\d|\d\d?[/.]\d\d?[/.]\d{4})([ T].*)?").any():
        raise ModelError(
            f"{name} holds dates as text ({listed(first)}), which may be categories or times. "
            f"Write C({term}) for categories, or convert the column with pd.to_datetime."
        )
    return True


def find_levels(levels: "pd.Index[Any]", labels: "pd.Index[Any]", term: str) -> Ints:
    """Each label's place among the fitted levels, or -1 if it is new.

    A label that is only another way to write a level is refused: it would pass for a new one.
    """
    codes = levels.get_indexer(labels)
    unseen = labels[codes < 0].unique()
    if not len(unseen) or (levels.dtype.kind in "iuf" and unseen.dtype.kind in "iuf"):
        return codes
    # Between two texts, "1.1" and "1.10" may well be different codes.
    texts = levels.inferred_type == unseen.inferred_type == "string"
    alike = texts or (levels.dtype.kind != "O" and levels.dtype == unseen.dtype)
    for key in (_spelling,) if alike else (_spelling, _value):
        twins = {key(level): level for level in levels.tolist()}
        for label in unseen.tolist():
            if (twin := twins.get(key(label))) is not None:
                raise ModelError(
                    f"{term}: the new label {shown(label)} is not the fitted level {shown(twin)}. "
                    "Strip the spaces and give it the same type."
                )
    return codes


def _spelling(label: Any) -> str:
    return _columns.spelling(label).removesuffix(".0").removesuffix(" 00:00:00")


def _value(label: Any) -> Any:
    """The number or the clock time that a label writes, or else its text."""
    text = _columns.spelling(label.start_time if isinstance(label, pd.Period) else label)
    with suppress(InvalidOperation):
        number = Decimal({"true": "1", "false": "0"}.get(text.lower(), text))
        return number if number.is_finite() else text
    with suppress(ValueError):
        return datetime.fromisoformat(text).replace(tzinfo=None)
    return text
