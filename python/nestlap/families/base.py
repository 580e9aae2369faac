"""What a model needs from an observation model."""

from abc import ABC, abstractmethod
from typing import ClassVar, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from nestlap import _core
from nestlap._records import Saved
from nestlap._types import Floats
from nestlap.errors import ModelError
from nestlap.families.links import inverse_link
from nestlap.families.response import Checker, Labels, Response, floats, is_count

Scale: TypeAlias = tuple[float, float]
"""Where a predictor typically lies, and how widely."""


class Family(Saved, ABC):
    """The distribution of a response given its predictors. It holds plain data and never changes.

    Every `theta` is the family's own, on the unconstrained scale. `eta` is shaped (..., n), or
    (..., n, width) when a unit reads several predictors. An `offset` is `None`, shaped (n,) for the
    first part alone, or shaped (n, width).
    """

    _reads: ClassVar[tuple[str, ...]] = ("weights",)
    _max_dimensions: ClassVar[int] = 1

    @property
    @abstractmethod
    def name(self) -> str:
        """The family's name in messages and results."""

    @property
    @abstractmethod
    def link(self) -> str:
        """The link of the first part: identity, log, logit, probit or cloglog."""

    @property
    def in_response_units(self) -> bool:
        """Whether the first part is known to have the identity link."""
        return self.link == "identity"

    @property
    def parts(self) -> tuple[str, ...]:
        """The names of the predictors that a unit reads."""
        return ("mean",)

    @property
    def width(self) -> int:
        """The number of predictors that a unit reads."""
        return len(self.parts)

    @property
    def discrete(self) -> bool:
        """Whether responses are whole numbers."""
        return False

    def observe(
        self,
        y: ArrayLike,
        *,
        n_trials: ArrayLike | None = None,
        weights: ArrayLike | None = None,
        event: ArrayLike | None = None,
        labels: Labels = None,
    ) -> Response:
        """Checked copies of the data. A unit whose `y` is NaN passes every check."""
        values = floats(y, "the response", self.name)
        if not 1 <= values.ndim <= self._max_dimensions:
            raise ModelError(
                f"{self.name}: the response must be one column, not of shape {values.shape}"
            )
        if not values.size:
            raise ModelError(f"{self.name}: the response has no rows")
        given = {"n_trials": n_trials, "weights": weights, "event": event}
        columns = {k: self._column(k, v, len(values)) for k, v in given.items() if v is not None}
        response = Response(values, **columns)
        checker = Checker(self.name, ~response.missing, labels)
        finite = np.asarray(~np.isinf(values).reshape(len(values), -1).any(axis=1))
        checker.require(finite, "the response", values, "it must be finite, or NaN if missing")
        if (w := response.weights) is not None:
            remedy = "use finite numbers from 0 up to 1e12"
            checker.require((w >= 0) & (w <= 1e12), "weights", w, remedy)
        if (n := response.n_trials) is not None:
            checker.require(is_count(n), "n_trials", n, "use whole numbers from 0 up")
        if (e := response.event) is not None:
            remedy = "use 1 for an observed time and 0 for a right-censored one"
            checker.require((e == 0) | (e == 1), "event", e, remedy)
        self._check(response, checker)
        return response

    def _column(self, name: str, values: ArrayLike, n: int) -> Floats:
        if name not in self._reads:
            raise ModelError(f"{self.name}: this family takes no {name}; drop it or change family")
        column = floats(values, name, self.name)
        if column.shape not in ((), (n,)):
            raise ModelError(
                f"{self.name}: {name} has shape {column.shape} but the response has {n} rows; "
                "give one value a row"
            )
        return column if column.ndim else np.full(n, column)

    @abstractmethod
    def _check(self, response: Response, checker: Checker) -> None:
        """Refuses responses that this family cannot give."""

    @abstractmethod
    def predictor_scale(self, response: Response, offset: Floats | None) -> tuple[Scale, ...]:
        """The centre and spread of `eta` less the offset in each part, for default priors."""

    def with_defaults(self, response: Response, offset: Floats | None) -> Self:
        """This family with unset priors and starting values chosen for these data."""
        return self

    @abstractmethod
    def priors(self) -> dict[str, str]:
        """Each parameter's prior in words, by the name that `summary()` uses."""

    @abstractmethod
    def build(self, response: Response) -> _core.Likelihood:
        """The Rust likelihood of a response with no missing unit."""

    def mean_shift(self, theta: Floats) -> float:
        """What to add to `eta` so that the inverse link gives the mean."""
        return 0.0

    def mean(self, eta: Floats, theta: Floats) -> Floats:
        """The expected response, per trial for a binomial."""
        return inverse_link(self.link, eta + self.mean_shift(theta))

    @abstractmethod
    def sample(
        self, rng: np.random.Generator, eta: Floats, theta: Floats, n_trials: Floats | None = None
    ) -> Floats:
        """One new response per unit."""

    @abstractmethod
    def cdf(self, response: Response, eta: Floats, theta: Floats) -> Floats:
        """The probability of a response no larger than `response.y`."""
