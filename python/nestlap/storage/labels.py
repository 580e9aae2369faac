"""Labels and pandas indexes, each as a tag and the simpler values from which it is made again."""

import datetime as dt
import uuid
import zoneinfo
from collections.abc import Callable
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

Parts = tuple[str, list[Any]]


def parts(value: Any) -> Parts | None:
    """The tag and the arguments of its entry in `MAKERS`, if the value is a label or an index."""
    if value is pd.NA or value is pd.NaT:
        return "na" if value is pd.NA else "nat", []
    match value:
        case pd.Index():
            return _index_parts(value)
        case pd.Timestamp() | pd.Timedelta() | pd.Period() | pd.Interval():
            return "item", [pd.Index([value])]
        case dt.datetime():
            return "datetime", [value.replace(tzinfo=None).isoformat(), value.tzinfo, value.fold]
        case dt.date():
            return "date", [value.isoformat()]
        case dt.time():
            return "time", [value.isoformat()]
        case dt.timedelta():
            return "timedelta", [value.days, value.seconds, value.microseconds]
        case dt.tzinfo():
            return _zone_parts(value)
        case Decimal():
            return "decimal", [str(value)]
        case uuid.UUID():
            return "uuid", [str(value)]
        case bytes():
            return "bytes", [value.hex()]
    return None


def _zone_parts(zone: dt.tzinfo) -> Parts | None:
    """zoneinfo, pytz and dateutil each keep a zone's name in an attribute of their own."""
    for attribute in ("key", "zone", "_filename"):
        if isinstance(name := getattr(zone, attribute, None), str):
            return "zone", [name.rpartition("zoneinfo/")[2]]
    offset = zone.utcoffset(None)
    return None if offset is None else ("offset", [offset])


def _index_parts(index: "pd.Index[Any]") -> Parts:
    match index:
        case pd.MultiIndex():
            return "multi_index", [list(index.levels), list(index.codes), list(index.names)]
        case pd.RangeIndex():
            return "range_index", [range(index.start, index.stop, index.step), index.name]
        case pd.CategoricalIndex():
            return "category_index", [index.codes, index.categories, index.ordered, index.name]
        case pd.DatetimeIndex() | pd.TimedeltaIndex():
            zone = getattr(index, "tz", None)
            naive = index if zone is None else index.tz_convert(None)  # type: ignore[union-attr]
            return "time_index", [naive.to_numpy(), zone, index.freqstr, index.name]
        case pd.PeriodIndex():
            return "period_index", [index.array.asi8, index.freqstr, index.name]  # type: ignore[attr-defined]
        case pd.IntervalIndex():
            return "interval_index", [index.left, index.right, index.closed, index.name]
    if isinstance(index.dtype, np.dtype) and index.dtype.kind != "O":
        return "index", [index.to_numpy(), None, index.name]
    return "index", [index.tolist(), str(index.dtype), index.name]


def _index(values: Any, dtype: str | None, name: Any) -> Any:
    try:
        kind: Any = dtype and pd.api.types.pandas_dtype(dtype)
    except (ImportError, NotImplementedError, TypeError):  # An Arrow type that has no name here.
        kind = np.dtype(object)
    if isinstance(kind, np.dtype):
        kind = np.dtype(object)
    return pd.Index(values, kind, name=name, tupleize_cols=False)


def _time_index(values: Any, zone: Any, frequency: str | None, name: Any) -> Any:
    index: Any = pd.Index(values, name=name)
    if zone is not None:  # Given a name, each release of pandas makes its own kind of zone.
        index = index.tz_localize("UTC").tz_convert(getattr(zone, "key", zone))
    try:
        return type(index)(index, freq=frequency) if frequency else index
    except ValueError:  # The text of a frequency with holidays does not describe it.
        return index


def _category_index(codes: Any, categories: Any, ordered: bool, name: Any) -> Any:
    return pd.CategoricalIndex(pd.Categorical.from_codes(codes, categories, ordered), name=name)


MAKERS: dict[str, Callable[..., Any]] = {
    "na": lambda: pd.NA,
    "nat": lambda: pd.NaT,
    "item": lambda index: index[0],
    "datetime": lambda text, zone, fold: dt.datetime.fromisoformat(text).replace(
        tzinfo=zone, fold=fold
    ),
    "date": dt.date.fromisoformat,
    "time": dt.time.fromisoformat,
    "timedelta": dt.timedelta,
    "zone": zoneinfo.ZoneInfo,
    "offset": dt.timezone,
    "decimal": Decimal,
    "uuid": uuid.UUID,
    "bytes": bytes.fromhex,
    "index": _index,
    "multi_index": lambda levels, codes, names: pd.MultiIndex(levels, codes, names=names),
    "range_index": lambda steps, name: pd.RangeIndex.from_range(steps, name=name),
    "category_index": _category_index,
    "time_index": _time_index,
    "period_index": lambda ordinals, frequency, name: pd.PeriodIndex.from_ordinals(  # type: ignore[attr-defined, unused-ignore]
        ordinals, freq=frequency, name=name
    ),
    "interval_index": lambda left, right, closed, name: pd.IntervalIndex.from_arrays(
        left, right, closed, name
    ),
}
