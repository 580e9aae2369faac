"""The door for data frames: those of any library come in as pandas columns.

narwhals reads Polars, Arrow and the lazy frames of Dask, DuckDB and others.
"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

_NOT_FOREIGN = (pd.DataFrame, pd.Series, pd.Index, np.ndarray, list, tuple, str, Mapping)


def is_frame(values: Any) -> bool:
    """Whether `values` is a data frame of any library, eager or lazy."""
    return isinstance(values, pd.DataFrame) or hasattr(_foreign(values), "collect_schema")


def open_frame(frame: Any) -> tuple["pd.Index[Any]", list[Any], Callable[[Any], Any]]:
    """A frame's row labels, its columns' names, and a function that converts one column."""
    if isinstance(frame, pd.DataFrame):
        return frame.index, list(frame.columns), frame.__getitem__
    wrapped = _foreign(frame)
    eager = wrapped.collect() if hasattr(wrapped, "collect") else wrapped
    if isinstance(eager.to_native(), pd.DataFrame):
        return open_frame(eager.to_native())
    return pd.RangeIndex(len(eager)), eager.columns, lambda name: _converted(eager[name])


def to_pandas(values: Any) -> Any:
    """Another library's frame or column as that of pandas, and anything else as it is."""
    if (wrapped := _foreign(values)) is None:
        return values
    if not is_frame(values):
        return _converted(wrapped)
    index, names, column = open_frame(values)
    return pd.DataFrame({name: column(name) for name in names}, index)


def _foreign(values: Any) -> Any:
    """narwhals' view of a frame or column that is not pandas', or `None`."""
    if values is None or isinstance(values, _NOT_FOREIGN) or np.isscalar(values):
        return None
    import narwhals as nw

    wrapped = nw.from_native(values, pass_through=True, allow_series=True)
    return wrapped if isinstance(wrapped, nw.DataFrame | nw.LazyFrame | nw.Series) else None


def _converted(column: Any) -> "pd.Series[Any]":
    """A narwhals column with its zone, order and gaps. Its own `to_pandas` would need Arrow."""
    import narwhals as nw

    dtype, name, native = column.dtype, column.name or None, column.to_native()
    if hasattr(native, "combine_chunks") and dtype == nw.Categorical:  # An Arrow dictionary.
        return pd.Series(native.to_pandas(), name=name)
    if (dtype.is_integer() or dtype == nw.Boolean) and column.null_count():
        zero = False if dtype == nw.Boolean else 0
        filled = pd.Series(pd.array(column.fill_null(zero).to_numpy()), name=name)
        return filled.mask(column.is_null().to_numpy())
    result = pd.Series(column.to_numpy(), name=name)
    if isinstance(dtype, nw.Enum):
        return result.astype(pd.CategoricalDtype(list(dtype.categories), ordered=True))
    if isinstance(dtype, nw.Datetime) and dtype.time_zone:
        return result.dt.tz_localize("UTC").dt.tz_convert(dtype.time_zone)
    return result.astype("category") if dtype == nw.Categorical else result
