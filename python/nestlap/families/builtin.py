"""What the built-in families share: positive parameters with priors, and a Rust kernel."""

from abc import abstractmethod
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np

from nestlap import _core
from nestlap._types import Floats
from nestlap.errors import ModelError
from nestlap.families.base import Family, Scale
from nestlap.families.response import Response
from nestlap.families.summaries import Rows
from nestlap.priors import LogNormal, Prior

Default = tuple[Prior, float]
"""A parameter's default prior and its starting value."""


@dataclass(frozen=True)
class BuiltIn(Family):
    """A family whose parameter `p` has its prior in the field `p_prior`."""

    _parameters: ClassVar[tuple[str, ...]] = ()
    _start: tuple[float, ...] = field(default=(), kw_only=True, repr=False, compare=False)

    def __post_init__(self) -> None:
        for name, prior in self._priors().items():
            if not isinstance(prior, Prior | None):
                raise ModelError(
                    f"{self.name}: {name}_prior must come from nl.priors, not be {prior!r}; "
                    "for a known value use nl.priors.Fixed(value)"
                )

    @classmethod
    def record_tag(cls) -> str | None:
        return f"family.{vars(cls)['name']}" if "name" in vars(cls) else None

    def record(self) -> dict[str, Any]:
        """The options, and each parameter's resolved prior and starting value."""
        options = {
            k: v for k, v in super().record().items() if not k.endswith(("_prior", "_start"))
        }
        starts = dict(zip(self._parameters, self._start, strict=True))
        return options | {"priors": self._priors(), "starts": starts}

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> Self:
        priors, starts = record.pop("priors"), record.pop("starts")
        record |= {f"{name}_prior": priors[name] for name in cls._parameters}
        return super().from_record(record | {"_start": tuple(starts[n] for n in cls._parameters)})

    def _priors(self) -> dict[str, Prior | None]:
        return {name: getattr(self, f"{name}_prior") for name in self._parameters}

    @abstractmethod
    def _scale(self, rows: Rows) -> Scale:
        """The scale of the first part."""

    def _defaults(self, rows: Rows) -> tuple[Default, ...]:
        return ()

    def predictor_scale(self, response: Response, offset: Floats | None) -> tuple[Scale, ...]:
        return (self._scale(Rows(response, offset)),)

    def with_defaults(self, response: Response, offset: Floats | None) -> Self:
        if not self._parameters:
            return self
        defaults = self._defaults(Rows(response, offset))
        chosen: dict[str, Any] = {
            f"{name}_prior": prior or default
            for (name, prior), (default, _) in zip(self._priors().items(), defaults, strict=True)
        }
        return replace(self, **chosen, _start=tuple(start for _, start in defaults))

    def priors(self) -> dict[str, str]:
        return {name: str(prior or "set from the data") for name, prior in self._priors().items()}

    def build(self, response: Response) -> _core.Likelihood:
        family = self if self._start else self.with_defaults(response, None)
        return family._likelihood(response)

    def _likelihood(self, response: Response) -> _core.Likelihood:
        # Every default prior spans the positive numbers, so any such prior maps theta as it would.
        specs = [(prior or LogNormal()).spec for prior in self._priors().values()]
        parameters = list(zip(specs, self._start or [1.0] * len(specs), strict=True))
        columns = (response.n_trials, response.event, response.weights)
        n_trials, event, weights = (c if c is None else np.ascontiguousarray(c) for c in columns)
        y = np.ascontiguousarray(response.y)
        return _core.likelihood(self.name, self.link, parameters, y, n_trials, event, weights)

    def _natural(self, theta: Floats) -> list[float]:
        """Every parameter on the natural scale, fixed ones included."""
        priors = self._priors().values()
        free = iter(self._likelihood(Response(np.empty(0))).report(theta))
        return [p.spec[1][0] if p and p.spec[0] == "fixed" else next(free) for p in priors]
