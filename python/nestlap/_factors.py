"""Which columns are factors, and which of a factor's fitted levels a new label stands for."""

import re
from typing import Any

import pandas as pd

from nestlap._columns import listed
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
