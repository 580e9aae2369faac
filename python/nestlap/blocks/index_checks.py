"""Indexes whose numbers do not measure distance along a line or round a cycle."""

import warnings
from typing import Any

import numpy as np
import pandas as pd

from nestlap._columns import listed
from nestlap.errors import ModelError, ModelWarning

_YEARS = (1800, 2200)
_PARTS_OF_A_YEAR = {10: 4, 100: 53, 1000: 366, 10_000: 1231}
"""The last quarter, week (or month), day, and month with day, by the place value of the year."""
_CYCLES = (1, 7, 30, 365)
"""The days in a day, a week, a month and a year."""
_FAMILIAR_PERIODS = (1, 4, 2 * np.pi, 7, 12, 24, 30, 31, 48, 52, 53, 60, 96, 168, 360, 365, 1440)
"""The lengths of the cycles of calendars, clocks and angles, in their usual units."""
_NEARLY = 0.02
"""The share by which a cycle may miss a familiar length: 366 days pass, and 23 hours do not."""
_FEWEST = 4
"""Fewer values may look like dates by chance."""


def check_date_codes(times: "pd.Index[Any]", term: str) -> None:
    """Refuses rising numbers that spell dates: 201512 and 201601 are not 89 steps apart."""
    if times.dtype.kind not in "iuf" or len(times) < _FEWEST:
        return
    values = times.to_numpy(np.float64)
    for place, last in _PARTS_OF_A_YEAR.items():
        if not _YEARS[0] <= values[0] // place <= values[-1] // place <= _YEARS[1]:
            continue
        parts = values % place
        jumps = np.flatnonzero(np.diff(values // (100 if place == 10_000 else place)))
        if len(jumps) and ((parts >= 1) & (parts <= last) & (parts % 1 == 0)).all():
            raise ModelError(
                f"{term}: the index seems to spell dates, as in {listed(times[jumps[0] :][:2])}, "
                "so its gaps are not times. Convert it with pd.to_datetime, as in "
                "format='%Y%m'. If it is a plain number, subtract its first value."
            )


def check_whole_cycle(times: "pd.Index[Any]", period: float, term: str) -> None:
    """Warns of a cycle with no stated period that seems to be seen only in part."""
    if isinstance(times, pd.DatetimeIndex) and len(times) > 1:
        days = (times[-1] - times[0] + times.to_series().diff().median()) / pd.Timedelta(days=1)
        if not np.isclose(days, _CYCLES, rtol=0.05).any():
            message = f"{term}: the dates span {days:.4g} days, and that is taken for the cycle."
            warnings.warn(f"{message} If it is not, give period=.", ModelWarning, stacklevel=2)
    if times.dtype.kind not in "iuf" or len(times) < 2:
        return
    first, last = float(times[0]), float(times[-1])
    step = period - (last - first)
    slack = max(1.5 * step, _NEARLY * period)
    centred = abs(first + last) <= slack  # As angles from -180 to 180 are.
    late = abs(first) > slack and not centred
    if late or not _familiar(period, step):
        warnings.warn(
            f"{term}: the index runs from {first:g} to {last:g}, so the cycle is closed with a "
            f"period of {period:g}. If that is only part of the cycle, give period=.",
            ModelWarning,
            stacklevel=2,
        )


def _familiar(period: float, step: float) -> bool:
    """Whether a cycle has a usual length, or else a usual number of fractional steps."""
    rescaled = step < 1 and np.isclose(period / step, _FAMILIAR_PERIODS).any()
    return bool(rescaled or np.isclose(period, _FAMILIAR_PERIODS, rtol=_NEARLY).any())
