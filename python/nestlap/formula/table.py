"""A data frame of any library, read a column at a time."""

import difflib
import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from nestlap import _columns
from nestlap._columns import listed
from nestlap._types import Floats
from nestlap.errors import ModelError


class AbsentColumn(ModelError):
    """A formula reads a name that is neither a column nor in its context."""


class Table:
    """The columns of a pandas or Polars frame, or of a mapping, as pandas Series."""

    def __init__(self, data: Any, what: str) -> None:
        if isinstance(data, Mapping):
            try:
                data = pd.DataFrame(data)
            except ValueError as error:
                raise ModelError(f"{what} is not a table of columns: {error}.") from None
        if not _columns.is_frame(data):
            raise ModelError(f"{what} must be a pandas or Polars data frame, not {data!r:.60}.")
        index = _columns.row_labels(data)
        self.index: pd.Index[Any] = pd.RangeIndex(len(data)) if index is None else index
        self.names = {str(name): name for name in data.columns}
        self.what, self._data = what, data
        self._read: dict[str, pd.Series[Any]] = {}

    def __getitem__(self, name: str) -> "pd.Series[Any]":
        if name not in self.names:
            raise self.absent(name)
        if name not in self._read:
            column = self._data[self.names[name]]
            if _columns.is_frame(column):
                raise ModelError(f"{self.what} has several columns named {name!r}. Rename them.")
            self._read[name] = _columns.series(column, name)
        return self._read[name]

    def take(self, rows: list[int]) -> "Table":
        """Some rows, by position, of the columns that have been read."""
        columns = {name: column.array[rows] for name, column in self._read.items()}
        return Table(pd.DataFrame(columns, pd.RangeIndex(len(rows))), self.what)

    def check_no_total(self, y: Floats) -> None:
        """Refuses a spreadsheet's last row of totals: so labelled, and the sum of the responses."""
        if y.ndim == 1 and len(y) > 2 and abs(np.nansum(y[:-1]) - y[-1]) < 1e-3 * abs(y[-1]):
            last = _columns.take(self._data, slice(-1, None)).to_numpy()[0]
            if any(re.search(r"\btotals?\b", str(cell), re.IGNORECASE) for cell in last):
                raise ModelError(
                    f"The last row of {self.what} holds the total of the others. Drop that row."
                )

    def absent(self, name: str) -> AbsentColumn:
        """The error for a name that is not a column."""
        folded = {each.strip().casefold(): each for each in self.names}
        close = difflib.get_close_matches(name.casefold(), folded, n=1)
        hint = (
            f"Did you mean {folded[close[0]]!r}?" if close else f"It has {listed(self.names, 12)}."
        )
        if len(folded) == 1 and re.search("[;,|\t]", "".join(folded)):
            hint = f"Its only column is {listed(self.names)}: check the file's separator."
        return AbsentColumn(
            f"{self.what} has no column {name!r}. {hint} Put a name with spaces in backticks, and "
            "pass other variables and functions in context."
        )
