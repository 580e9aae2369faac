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


@dataclass(frozen=True, eq=False)
class Response(Saved):
    """What was observed, a row per unit. Only a custom family's `y` can have columns."""

    saved_as = "model.response"

    y: Floats
    n_trials: Floats | None = None
    weights: Floats | None = None
    event: Floats | None = None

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

    def take(self, rows: Ints | Bools | slice) -> Self:
        """These units alone."""
        return replace(self, **{k: v[rows] for k, v in vars(self).items() if v is not None})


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


def floats(values: ArrayLike, name: str, family: str) -> Floats:
    """A float array that nobody else can change."""
    try:
        return np.array(values, dtype=np.float64, order="C")
    except (TypeError, ValueError) as error:
        raise ModelError(f"{family}: {name} must hold numbers ({error})") from None


def is_count(values: Floats) -> Bools:
    """Which values are whole numbers that a float holds exactly, from zero up."""
    return np.asarray((values >= 0) & (values <= 2.0**53) & (values == np.floor(values)))
