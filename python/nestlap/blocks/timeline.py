"""Numbers, dates, periods and ordered categories as positions on a line."""

import warnings
from contextlib import suppress
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from nestlap import _columns
from nestlap._records import Saved
from nestlap._types import Floats, Ints
from nestlap.blocks.builtin import sorted_levels
from nestlap.errors import ModelError, ModelWarning

_DAY = pd.Timedelta(days=1)
_SECOND = np.timedelta64(1, "s")
"""NumPy's, since dividing by pandas' goes through microseconds and can overflow."""
_EXACT, _ROUNDED = 1e-6, 0.05
"""How far from a whole step a time may lie: by rounding error, and if it is typed as 2020.08 is."""


@dataclass(frozen=True, eq=False)
class Timeline(Saved):
    """Counts steps from the first time that was fitted."""

    saved_as = "timeline"

    origin: "pd.Index[Any]"
    """That time alone or, for ordered categories, all of them."""
    unit: str
    """One of number, category, period, second, day and month."""
    step: float = 1.0
    anchor: int = 1
    """The day on which a month's step falls, or its last day if that is earlier."""

    def positions(self, times: "pd.Index[Any]", term: str) -> Floats:
        """How many steps after the origin each time is."""
        if self.unit == "category":
            places = self.origin.get_indexer(times)
            if (places < 0).any():
                raise ModelError(
                    f"{term}: {_columns.listed(times[places < 0])} has no place in the order "
                    f"{_columns.listed(self.origin)}. Make it a category before fitting."
                )
            return places / self.step
        if _kind(times) != _kind(self.origin):
            raise ModelError(
                f"{term}: it was fitted on {_kind(self.origin)}, but the new index holds "
                f"{_kind(times)}. Convert it."
            )
        return self._units(times) / self.step

    def _units(self, times: Any) -> Floats:
        origin: Any = self.origin
        if self.unit == "number":
            exact = times.dtype.kind == origin.dtype.kind == "i"
            return np.asarray(times.to_numpy(np.int64 if exact else float) - origin[0], float)
        if self.unit == "period":
            return np.asarray(times.asi8 - origin.asi8[0], float)
        if self.unit == "second":
            return np.asarray((times - origin[0]).to_numpy() / _SECOND)
        if origin.tz is not None:  # Days and months follow the local clock.
            times, origin = times.tz_convert(origin.tz).tz_localize(None), origin.tz_localize(None)
        if self.unit == "day":
            return np.asarray((times - origin[0]) / _DAY)
        days = times.day - np.minimum(self.anchor, times.days_in_month)
        days += (times - times.normalize() - (origin[0] - origin[0].normalize())) / _DAY
        months = 12 * (times.year - origin.year[0]) + times.month - origin.month[0]
        return np.asarray(months + days / times.days_in_month)

    def steps(self, length: Any, term: str, what: str) -> float:
        """A length in the index's own units, or a duration for dates, as a number of steps."""
        if self.unit in ("second", "day") and not isinstance(length, Real):
            with suppress(ValueError):
                length = pd.Timedelta(length) / (_DAY if self.unit == "day" else _SECOND)
        elif self.unit in ("second", "day", "month") and isinstance(length, Real):
            length = float(length) * self.step
        if not (isinstance(length, Real) and 0 < float(length) < np.inf):
            raise ModelError(f"{term}: {what} must be a positive length, not {length!r}.")
        return float(length) / self.step


def read_times(
    labels: Any, term: str, timeline: Timeline | None = None
) -> tuple[Ints, "pd.Index[Any]"]:
    """Each row's place among the distinct times, and those in order. Text is parsed."""
    if timeline is not None and timeline.unit == "category":
        codes, times = labels.factorize()
        order = np.argsort(timeline.positions(times, term))
        return np.argsort(order)[codes], times[order]
    if labels.dtype.kind in "iufbmM" or isinstance(labels, pd.PeriodIndex):
        return sorted_levels(labels)
    codes, words = labels.factorize()
    places, times = sorted_levels(_parsed(words, labels, term))
    return places[codes], times


def ordered_categories(index: Any, term: str) -> Timeline | None:
    """The timeline of an ordered categorical column whose categories are not times themselves."""
    dtype = _columns.series(index, term).dtype
    if not (isinstance(dtype, pd.CategoricalDtype) and dtype.ordered):
        return None
    times = dtype.categories.dtype.kind in "iufmM" or isinstance(dtype.categories, pd.PeriodIndex)
    return None if times else Timeline(dtype.categories, "category")


def timeline_of(times: Any, calendar: bool = True) -> Timeline:
    """The timeline of sorted times. For dates, a step is the longest that divides every gap."""
    if isinstance(times, pd.PeriodIndex):
        return Timeline(times[:1], "period")
    if times.dtype.kind not in "mM":
        return Timeline(times[:1], "number")
    timeline = Timeline(times[:1], "second")
    if isinstance(times, pd.DatetimeIndex):
        local = times.tz_localize(None)
        if (local - local.normalize()).nunique() == 1:
            anchor = 31 if local.is_month_end.all() else int(local.day.max())
            monthly = calendar and (local.day == np.minimum(anchor, local.days_in_month)).all()
            timeline = Timeline(times[:1], "month" if monthly else "day", anchor=anchor)
    if len(times) == 1:
        return timeline
    if timeline.unit == "second":
        ticks = int(np.gcd.reduce(np.diff(times.asi8)))
        return replace(timeline, step=float(np.timedelta64(ticks, times.unit) / _SECOND))
    return replace(timeline, step=float(np.gcd.reduce(timeline._units(times).astype(np.int64))))


def in_steps(timeline: Timeline, times: Any, step: Any, term: str) -> tuple[Timeline, float]:
    """The timeline that counts `step`, or the times' own grid; and how far off it a time may be."""
    if step is not None:
        return replace(timeline, step=timeline.step * timeline.steps(step, term, "step")), _EXACT
    if len(times) == 1 or timeline.unit not in ("number", "second"):
        return timeline, _EXACT
    places = timeline.positions(times, term)
    gaps = np.diff(places)
    smallest = gaps.min()
    if timeline.unit == "number" and (np.abs(places - places.round()) < _EXACT).all():
        if smallest > 1 < len(gaps) and (common := np.gcd.reduce(gaps.round().astype(int))) > 1:
            warnings.warn(
                f"{term}: every gap is a multiple of {common}, but a step is taken to be 1. Pass "
                f"step={common} if that is one step, or else step=1.",
                ModelWarning,
                stacklevel=7,
            )
        return timeline, _EXACT
    step = places[-1] / (gaps / gaps[gaps < 1.5 * smallest].mean()).round().sum()
    off_grid = np.abs(places / step - (places / step).round()).max() > _ROUNDED
    if off_grid or smallest < 1e-9 * places[-1]:
        raise ModelError(
            f"{term}: the times are not whole steps apart. Use ar1 with step=, the lag at which "
            "the correlation is rho, or use rw1, rw2 or s."
        )
    return replace(timeline, step=timeline.step * float(step)), _ROUNDED


def _parsed(words: "pd.Index[Any]", labels: "pd.Index[Any]", term: str) -> "pd.Index[Any]":
    """The distinct words among `labels`, as numbers if any is one and otherwise as dates."""
    text = words.astype(str).str.strip()
    if np.isfinite(pd.to_numeric(text.to_numpy(), errors="coerce")).any():
        try:
            values = _columns.numbers(words, term)
        except ModelError:
            _columns.numbers(labels, f"{term}: the index")  # This error names the row.
            raise
        whole = ((values % 1 == 0) & (np.abs(values) < 2**53)).all()
        return pd.Index(values.astype(np.int64) if whole else values)
    dates = pd.to_datetime(text, format="ISO8601", errors="coerce", utc=True)
    if dates.hasnans:
        raise ModelError(
            f"{term}: {_columns.shown(words[dates.isna()][0])} is neither a number nor a date like "
            "2024-01-31. Convert the index to numbers or dates (pd.to_datetime), or make it an "
            "ordered categorical."
        )
    return dates if text.str.contains(r":.*[Z+-]").any() else dates.tz_localize(None)


def _kind(times: "pd.Index[Any]") -> str:
    if isinstance(times, pd.DatetimeIndex):
        return "dates" if times.tz is None else "dates with a time zone"
    if isinstance(times, pd.PeriodIndex):
        return f"periods of frequency {times.freqstr}"
    return "durations" if times.dtype.kind == "m" else "numbers"
