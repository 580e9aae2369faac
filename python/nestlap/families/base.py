"""What a model needs from an observation model."""

from abc import ABC, abstractmethod
from collections.abc import Collection
from dataclasses import replace
from typing import Any, ClassVar, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from nestlap import _core
from nestlap._records import Saved
from nestlap._types import Floats
from nestlap.errors import ModelError
from nestlap.families.response import Checker, Labels, Response, floats, rounded

Scale: TypeAlias = tuple[float, float]
"""Where a predictor typically lies, and how widely."""


class Family(Saved, ABC):
    """The distribution of a response given its predictors. It holds plain data and never changes.

    Every `theta` is the family's own, on the unconstrained scale. `eta` is shaped (..., n), or
    (..., n, width) when a unit reads several predictors. An `offset` is `None`, shaped (n,) for the
    first part alone, or shaped (n, width).
    """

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
    def mean_link(self) -> str | None:
        """The link whose inverse gives the mean from the first part alone, if there is one."""
        return self.link if self.width == 1 else None

    @property
    def in_response_units(self) -> bool:
        """Whether the first part is known to have the identity link."""
        return self.link == "identity"

    @property
    def parts(self) -> tuple[str, ...]:
        """The names of the predictors that a unit reads."""
        return ("mean",)

    @property
    def prefixes(self) -> tuple[str, ...]:
        """What the names of each part's coefficients and blocks start with."""
        return ("", *(f"{part}." for part in self.parts[1:]))

    @property
    def optional_parts(self) -> tuple[str, ...]:
        """The parameters that can be given a predictor."""
        return ()

    def with_parts(self, names: Collection[str]) -> Self:
        """This family with a predictor for each of its `optional_parts` among `names`."""
        return self

    def for_response(self, response: Response) -> Self:
        """This family with whatever its parameters take from the form of the response."""
        return self

    @property
    def columns(self) -> tuple[str, ...]:
        """The names of the columns that `observe` takes beside the response."""
        return ("weights",)

    @property
    def categories(self) -> tuple[Any, ...] | None:
        """The labels of the responses, if they are categories."""
        return None

    @property
    def width(self) -> int:
        """The number of predictors that a unit reads."""
        return len(self.parts)

    @property
    def discrete(self) -> bool:
        """Whether responses are whole numbers."""
        return False

    @property
    def continuous(self) -> bool:
        """Whether no single response has a probability of its own, so that any can be censored."""
        return False

    @property
    def noiseless(self) -> bool:
        """Whether `sigma` is fixed at zero, so that a block is the residual."""
        return False

    def observe(self, y: ArrayLike, *, labels: Labels = None, **columns: Any) -> Response:
        """Checked copies of the data. A unit whose `y` is NaN passes every check."""
        values = floats(y, "the response", self.name)
        if not 1 <= values.ndim <= self._max_dimensions:
            raise ModelError(
                f"{self.name}: the response must be one column, not of shape {values.shape}"
            )
        if not values.size:
            raise ModelError(f"{self.name}: the response has no rows")
        given: dict[str, Any] = {
            k: self._column(k, v, len(values)) for k, v in columns.items() if v is not None
        }
        response = self._tidied(Response(values, **given), labels)
        checker = Checker(self.name, ~response.missing, labels)
        finite = np.asarray(~np.isinf(response.y).reshape(len(values), -1).any(axis=1))
        checker.require(finite, "the response", response.y, "it must be finite, or NaN if missing")
        checker.companions(response)
        self._check(response, checker)
        return response

    def _column(self, name: str, values: ArrayLike, n: int) -> Floats | None:
        column = floats(values, name, self.name)
        if column.shape not in ((), (n,)):
            raise ModelError(
                f"{self.name}: {name} has shape {column.shape} but the response has {n} rows; "
                "give one value a row"
            )
        if name in self.columns:
            return column if column.ndim else np.full(n, column)
        if name == "n_trials" and (column[~np.isnan(column)] == 1).all():
            return None
        what = "intervals (Between or upper=)" if name == "upper" else name
        raise ModelError(f"{self.name}: this family takes no {what}; drop it or change family")

    def _tidied(self, response: Response, labels: Labels) -> Response:
        """The response in the one form that the checks expect."""
        if (event := response.event) is not None and _is_status(event):
            response = replace(response, event=event - 1)  # R codes censored as 1 and dead as 2.
        if response.n_trials is not None:
            response = replace(response, n_trials=rounded(response.n_trials))
        return replace(response, y=rounded(response.y)) if self.discrete else response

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

    @abstractmethod
    def mean(self, eta: Floats, theta: Floats) -> Floats:
        """The expected response, per trial for a binomial, or each category's probability."""

    @abstractmethod
    def sample(
        self, rng: np.random.Generator, eta: Floats, theta: Floats, known: Floats | None = None
    ) -> Floats:
        """One new response per unit. `known` is as `Response.known`."""

    @abstractmethod
    def cdf(self, response: Response, eta: Floats, theta: Floats) -> Floats:
        """The probability of a response no larger than `response.y`."""

    def log_survival(self, y: Floats, eta: Floats, theta: Floats, known: Floats | None) -> Floats:
        """The log probability of a response above `y`."""
        with np.errstate(divide="ignore"):
            return np.log1p(
                -self.cdf(Response(np.broadcast_to(y, self._shape(eta)[-1:])), eta, theta)
            )

    def _shape(self, eta: Floats) -> tuple[int, ...]:
        """The shape of one value for each unit."""
        return np.shape(eta) if self.width == 1 else np.shape(eta)[:-1]

    def span(self, response: Response, eta: Floats, theta: Floats) -> tuple[Floats, Floats]:
        """The range of the distribution function that each response covers.

        It is more than a point for a count, a zero with a mass of its own, and a censored value.
        """
        below = response.y - 1 if self.discrete else np.nextafter(response.y, -np.inf)
        high = self.cdf(response, eta, theta)
        return np.minimum(self.cdf(replace(response, y=below), eta, theta), high), high


def _is_status(event: Floats) -> bool:
    """Whether events are coded as 1 and 2."""
    return bool((event == 2).any() and ((event == 1) | (event == 2) | np.isnan(event)).all())
