"""A response with its per-row companions, and the checks that they share."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from nestlap._records import Saved
from nestlap._types import Bools, Floats, Ints
from nestlap.errors import ModelError

Labels: TypeAlias = "Sequence[Any] | NDArray[Any] | pd.Index[Any] | None"

KNOWN = ("n_trials", "precision", "se", "strata")
"""The columns that a new response needs beside its predictors. A response has at most one."""
_ROUNDING = 1e-7
"""A count this close to a whole number, in relative terms, is that number, as in R."""


@dataclass(frozen=True, eq=False)
class Response(Saved):
    """What was observed, a row per unit. Only a custom family's `y` can have columns."""

    saved_as = "model.response"

    y: Floats
    """The response, the number of its category, or a point of the interval in which it lies."""
    n_trials: Floats | None = None
    weights: Floats | None = None
    event: Floats | None = None
    """0 where the response is only known to be above `y`."""
    lower: Floats | None = None
    upper: Floats | None = None
    """The ends of the interval in which the response lies, which are equal if it was seen."""
    entry: Floats | None = None
    """What the response had to exceed for the unit to be in the data at all."""
    precision: Floats | None = None
    se: Floats | None = None
    strata: Floats | None = None
    """The number of each unit's stratum."""
    success: str | None = None
    """The word that a binary response of two words counts as 1."""

    @property
    def columns(self) -> dict[str, Floats]:
        """The companions of `y` that are present."""
        return {k: v for k, v in vars(self).items() if k != "y" and isinstance(v, np.ndarray)}

    @property
    def known_name(self) -> str | None:
        """Which of the `KNOWN` columns is present."""
        return next((name for name in KNOWN if name in self.columns), None)

    @property
    def known(self) -> Floats | None:
        """That column."""
        return self.columns.get(self.known_name or "")

    @property
    def missing(self) -> Bools:
        """Which units have no response at all."""
        absent = np.isnan(self.y)
        return absent if absent.ndim == 1 else np.asarray(absent.all(axis=1))

    @property
    def counted(self) -> Bools:
        """Which units add to the likelihood: those with a response, a weight and a trial."""
        counted = ~self.missing
        for column in (self.weights, self.n_trials):
            if column is not None:
                counted &= column > 0
        return counted

    @property
    def trials(self) -> Floats:
        """`n_trials`, or one each."""
        return np.ones(len(self.y)) if self.n_trials is None else self.n_trials

    @property
    def counts(self) -> Floats:
        """A copy of `weights`, or one each."""
        return np.ones(len(self.y)) if self.weights is None else self.weights.copy()

    @property
    def ends(self) -> tuple[Floats, Floats]:
        """The ends of the interval in which each response lies, equal unless it is censored."""
        if self.lower is not None and self.upper is not None:
            return self.lower, self.upper
        return self.y, self.y if self.event is None else np.where(self.event == 0, np.inf, self.y)

    @property
    def complete(self) -> bool:
        """Whether each response is a plain draw from its family: not censored, and not late."""
        lower, upper = self.ends
        return self.entry is None and not (lower < upper)[~self.missing].any()

    def take(self, rows: Ints | Bools | slice) -> Self:
        """These units alone."""
        taken: dict[str, Any] = {name: column[rows] for name, column in self.columns.items()}
        return replace(self, y=self.y[rows], **taken)


@dataclass(frozen=True)
class Checker:
    """Raises errors that name a family and the first row at fault. Missing units always pass."""

    family: str
    present: Bools
    labels: Labels

    def require(self, holds: Bools, name: str, values: Floats, remedy: str) -> None:
        """Fails unless `holds` is true wherever there is a response."""
        faults = ~holds & self.present
        if not faults.any():
            return
        first, others = int(faults.argmax()), int(faults.sum()) - 1
        label = first if self.labels is None else pd.Index(self.labels)[[first]].tolist()[0]
        value = f"{values[first]:.15g}" if values.ndim == 1 else values[first].tolist()
        more = f" (and {others} more row{'s' * (others > 1)})" if others else ""
        raise ModelError(f"{self.family}: {name} is {value} in row {label!r}{more}; {remedy}")

    def companions(self, response: Response) -> None:
        """Refuses values that a column beside `y` cannot have in any family."""
        if (w := response.weights) is not None:
            self.require(
                (w >= 0) & (w <= 1e12), "weights", w, "use finite numbers from 0 up to 1e12"
            )
        if (n := response.n_trials) is not None:
            self.require(is_count(n), "n_trials", n, "use whole numbers from 0 up")
        if (e := response.event) is not None:
            remedy = "use 1 for an observed time and 0 for a right-censored one (or 2 and 1)"
            self.require((e == 0) | (e == 1), "event", e, remedy)
        for name in ("precision", "se"):
            if (x := response.columns.get(name)) is not None:
                self.require((x > 1e-150) & (x < 1e150), name, x, "use finite numbers above 0")
        if (entry := response.entry) is not None:
            self.require(entry <= response.ends[0], "entry", entry, "it cannot be after the exit")


def floats(values: ArrayLike, name: str, family: str) -> Floats:
    """A float array that nobody else can change."""
    try:
        return np.array(values, dtype=np.float64, order="C")
    except (TypeError, ValueError) as error:
        raise ModelError(f"{family}: {name} must hold numbers ({error})") from None


def is_count(values: Floats) -> Bools:
    """Which values are whole numbers that a float holds exactly, from zero up."""
    return np.asarray((values >= 0) & (values <= 2.0**53) & (values == np.floor(values)))


def rounded(values: Floats) -> Floats:
    """The values, with those that miss a whole number by rounding alone set to it."""
    whole = np.round(values)
    with np.errstate(invalid="ignore"):
        gap = abs(values - whole)
    return np.where(gap <= np.clip(_ROUNDING * abs(whole), _ROUNDING, 1e-3), whole + 0.0, values)
