"""Tables of a mean, an sd and three quantiles."""

from functools import cache
from numbers import Real
from typing import Any, TypeAlias

import pandas as pd

from nestlap._types import Floats
from nestlap.errors import ModelError

Levels: TypeAlias = tuple[float, float, float]
"""The probabilities of the three quantiles."""
LEVEL = 0.95
"""The probability of the default interval."""


def levels_of(level: float) -> Levels:
    """The ends of the central interval that holds this probability, with the median between."""
    if isinstance(level, bool) or not isinstance(level, Real) or not 0 < level < 1:
        raise ModelError(f"level must be a probability such as 0.9, not {level!r:.60}.")
    return round(0.5 - level / 2, 15), 0.5, round(0.5 + level / 2, 15)


@cache
def _columns(levels: Levels) -> "pd.Index[str]":
    return pd.Index(["mean", "sd", *(f"q{100 * p:.10g}" for p in levels)])


def summary_frame(values: Floats, index: Any, level: float = LEVEL) -> pd.DataFrame:
    """Rows of a mean, an sd and three quantiles as a table that shares no memory with them."""
    return pd.DataFrame(values, index, _columns(levels_of(level)).view(), copy=True)
