"""A data frame of any library, read a column at a time."""

import copy
import difflib
import re
import unicodedata
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from nestlap import _columns, _frames
from nestlap._columns import listed
from nestlap._types import Floats, Ints
from nestlap.errors import ModelError

_PLAIN = ("floating", "integer", "boolean", "string", "categorical", "datetime64", "timedelta64")
"""The kinds of column that a saved fit can hold."""


class AbsentColumn(ModelError):
    """A formula reads a name that is neither a column nor in its context."""


class Table:
    """The columns of a frame or a mapping, as pandas Series."""

    def __init__(self, data: Any, what: str) -> None:
        if isinstance(data, Mapping):
            try:
                data = pd.DataFrame({name: _frames.to_pandas(c) for name, c in data.items()})
            except ValueError as error:
                raise ModelError(f"{what} is not a table of columns: {error}.") from None
        if not _frames.is_frame(data):
            raise ModelError(
                f"{what} must be a data frame, such as one of pandas or Polars, not {data!r:.60}."
            )
        self.what, self.is_pandas = what, isinstance(data, pd.DataFrame)
        self.index, keys, self._column = _frames.open_frame(data)
        self.columns = [str(key) for key in keys]
        self.geometry = getattr(data, "active_geometry_name", None)
        """The name of a GeoDataFrame's column of shapes."""
        # Python reads a name in its NFKC form, where the micro sign is a Greek mu.
        self.names = {unicodedata.normalize("NFKC", str(key)): key for key in keys}
        """The frame's key for each name by which a formula may call a column."""
        self.names |= {str(key): key for key in keys}
        self._read: dict[str, pd.Series[Any]] = {}

    @classmethod
    def of(cls, data: Any, what: str) -> "Table":
        """The data as a table, unless they are one already."""
        return data if isinstance(data, Table) else cls(data, what)

    def __getitem__(self, name: str) -> "pd.Series[Any]":
        if name not in self.names:
            raise self.absent(name)
        if name not in self._read:
            column = self._column(self.names[name])
            if isinstance(column, pd.DataFrame):
                raise ModelError(f"{self.what} has several columns named {name!r}. Rename them.")
            self._read[name] = _columns.series(column, name)
        return self._read[name]

    def take(self, rows: Ints | list[int] | slice) -> "Table":
        """Some rows, by position, under the labels that they have here."""
        part = copy.copy(self)
        part.index, part._read = self.index[rows], {}
        part._column = lambda key: self[str(key)].iloc[rows].set_axis(part.index)
        return part

    def with_column(self, name: str, values: "pd.Series[Any]") -> "Table":
        """This table with other values, by position, under one name."""
        changed = copy.copy(self)
        changed.names = self.names | {name: name}
        changed._read = self._read | {name: values.set_axis(self.index)}
        return changed

    def columns_read(self) -> pd.DataFrame:
        """A copy of the columns that have been read, except those of objects such as shapes."""
        kinds = {name: pd.api.types.infer_dtype(column) for name, column in self._read.items()}
        kept = {name: own.array for name, own in self._read.items() if kinds[name] in _PLAIN}
        return pd.DataFrame(kept, self.index, copy=True)

    def check_no_total(self, y: Floats) -> None:
        """Refuses a spreadsheet's last row of totals: so labelled, and the sum of the responses."""
        if y.ndim == 1 and len(y) > 2 and abs(np.nansum(y[:-1]) - y[-1]) < 1e-3 * abs(y[-1]):
            last = [self.index[-1], *(self._column(key).iloc[-1] for key in self.names.values())]
            if any(re.search(r"\btotals?\b", str(cell), re.IGNORECASE) for cell in last):
                raise ModelError(
                    f"The last row of {self.what} holds the total of the others. Drop that row."
                )

    def absent(self, name: str) -> AbsentColumn:
        """The error for a name that is not a column."""
        folded = {each.strip().casefold(): each for each in self.columns}
        close = difflib.get_close_matches(name.casefold(), folded, n=1)
        hint = (
            f"Did you mean {folded[close[0]]!r}?"
            if close
            else f"It has {listed(self.columns, 12)}."
        )
        if len(folded) == 1 and re.search("[;,|\t]", "".join(folded)):
            hint = f"Its only column is {listed(self.columns)}: check the file's separator."
        elif name in self.index.names:
            hint = "Its index has that name: make it a column with reset_index()."
        elif sum(each.startswith("Unnamed: ") for each in self.columns) > len(self.columns) / 3:
            hint = "Many of its columns are unnamed: check for a title above the file's header."
        return AbsentColumn(
            f"{self.what} has no column {name!r}. {hint} Put a name with spaces in backticks, and "
            "pass other variables and functions in context."
        )
