"""What the built-in families share: parameters with priors, and a kernel in the core."""

import math
from abc import abstractmethod
from collections.abc import Collection
from dataclasses import dataclass, field, fields, replace
from typing import Any, ClassVar, Self

import numpy as np

from nestlap import _core
from nestlap._types import Floats
from nestlap.errors import ModelError
from nestlap.families import supports
from nestlap.families.base import Family, Scale
from nestlap.families.response import Checker, Labels, Response
from nestlap.families.summaries import Summary
from nestlap.priors import Fixed, Prior

Default = tuple[Prior, float]
"""A parameter's default prior and its starting value."""

_OVERFLOW = 1500.0
"""The shift for a mean that is infinite. Its exponential is too, but it still has a place among
the others, so that quantiles can be found."""


@dataclass(frozen=True)
class BuiltIn(Family):
    """A family whose parameter `p` has its prior in the field `p_prior`.

    The kernel of the same name declares its support and its columns, and gives its density, tails,
    mean and draws. A subclass says only how its default priors follow from the data.
    """

    _constant: ClassVar[tuple[str, ...]] = ()
    """The parameters that cannot have a predictor."""
    _shifting: ClassVar[tuple[str, ...]] = ()
    """The parameters that move the mean."""

    _start: tuple[float, ...] = field(default=(), kw_only=True, repr=False, compare=False)
    _predicted: tuple[str, ...] = field(default=(), kw_only=True, repr=False)
    _known_sd: bool = field(default=False, kw_only=True, repr=False)
    """Whether `se` gives each row's sd, in place of `sigma`."""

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
        """The options, and each parameter's prior and, once that is resolved, starting value."""
        own = {k.lstrip("_"): v for k, v in super().record().items() if not k.endswith("_prior")}
        starts = dict(zip(self._priors(), own.pop("start"), strict=False))
        return own | {"priors": self._priors(), "starts": starts}

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> Self:
        priors, starts = record.pop("priors"), record.pop("starts")
        own = {f"_{k}" if k in ("predicted", "known_sd") else k: v for k, v in record.items()}
        own |= {f"{name}_prior": priors[name] for name in cls._parameters()}
        start = tuple(starts[name] for name in cls._parameters()) if starts else ()
        return super().from_record(own | {"_start": start})

    @classmethod
    def _parameters(cls) -> list[str]:
        return [f.name.removesuffix("_prior") for f in fields(cls) if f.name.endswith("_prior")]

    def _priors(self) -> dict[str, Prior | None]:
        return {name: getattr(self, f"{name}_prior") for name in self._parameters()}

    @abstractmethod
    def _scale(self, data: Summary) -> Scale:
        """The scale of the first part."""

    def _defaults(self, data: Summary) -> tuple[Default, ...]:
        return ()

    @property
    def _kernel(self) -> tuple[str, dict[str, Prior]]:
        """The core's name for the family, and the priors of any parameter that is no field."""
        return self.name, {}

    def _distribution(self, declared_only: bool = False) -> _core.Distribution:
        name, others = self._kernel
        priors = {k: None if declared_only else q for k, q in self._priors().items()} | others
        starts = dict(zip(self._priors(), self._start, strict=False))
        specs = {k: ((q or Fixed(1)).spec, starts.get(k, 1.0)) for k, q in priors.items()}
        return _core.Distribution(name, specs, self._predicted)

    def _settled(self) -> _core.Distribution:
        """The distribution, with the defaults of no data for any prior that is still unset."""
        unset = self._parameters() and not self._start
        return (self.with_defaults(Response(np.empty(0)), None) if unset else self)._distribution()

    @property
    def _support(self) -> str:
        return self._distribution(declared_only=True).support

    @property
    def _own_parts(self) -> tuple[str, ...]:
        return ("mean",)

    @property
    def parts(self) -> tuple[str, ...]:
        return (*self._own_parts, *self._predicted)

    @property
    def optional_parts(self) -> tuple[str, ...]:
        constant = (*self._constant, *(["sigma"] if self._known_sd else []))
        return tuple(name for name in self._parameters() if name not in constant)

    def with_parts(self, names: Collection[str]) -> Self:
        predicted = tuple(name for name in self.optional_parts if name in names)
        if stated := [name for name in predicted if self._priors()[name] and not self._start]:
            raise ModelError(
                f"{self.name}: {stated[0]} has both a prior and a predictor. Drop the prior, or "
                f"give it to a coefficient such as '{stated[0]}.Intercept'."
            )
        return replace(self, _predicted=predicted)

    def for_response(self, response: Response) -> Self:
        """This family, with no `sigma` if `se` gives each row's sd."""
        if self._known_sd or response.se is None:
            return self
        if self._priors()["sigma"]:
            raise ModelError(
                f"{self.name}: se= gives each row's sd, so there is no sigma to have a prior. "
                "For sds that are known up to a factor, give precision=1 / se**2."
            )
        changes: dict[str, Any] = {"sigma_prior": Fixed(1), "_known_sd": True}
        return replace(self, **changes)

    @property
    def mean_link(self) -> str | None:
        alone = len(self._own_parts) == 1 and not set(self._shifting) & set(self._predicted)
        return self.link if alone else None

    @property
    def discrete(self) -> bool:
        return self._support in supports.DISCRETE

    @property
    def continuous(self) -> bool:
        return self._support in supports.CONTINUOUS and len(self._own_parts) == 1

    @property
    def columns(self) -> tuple[str, ...]:
        known = self._distribution(declared_only=True).known_column
        own = {"n_trials": ["n_trials"], "precision": ["precision", "se"]}.get(known or "", [])
        return ("weights", *own, *(["event", "upper", "entry"] if self.continuous else []))

    def _tidied(self, response: Response, labels: Labels) -> Response:
        for pair in ({"se", "precision"}, {"event", "upper"}):
            if pair <= response.columns.keys():
                raise ModelError(f"{self.name}: give either {' or '.join(sorted(pair))}, not both")
        if response.upper is not None:
            checker = Checker(self.name, np.ones(len(response.y), bool), labels)
            response = supports.with_intervals(self._support, response, checker)
        return super()._tidied(response, labels)

    def _check(self, response: Response, checker: Checker) -> None:
        supports.check_support(self._support, response, checker)

    def _own_scales(self, response: Response, offset: Floats | None) -> tuple[Scale, ...]:
        return (self._scale(Summary(response, offset)),)

    def predictor_scale(self, response: Response, offset: Floats | None) -> tuple[Scale, ...]:
        scales = list(self._own_scales(response, offset))
        for name in self._predicted:
            start = self._defaults(Summary(response, offset))[self._parameters().index(name)][1]
            own = Summary(response, offset, len(scales))
            scales.append((math.log(start) - own.mean(own.offset), 1.0))
        return tuple(scales)

    def with_defaults(self, response: Response, offset: Floats | None) -> Self:
        if not self._parameters():
            return self
        defaults = self._defaults(Summary(response, offset))
        chosen: dict[str, Any] = {
            f"{name}_prior": prior or default
            for (name, prior), (default, _) in zip(self._priors().items(), defaults, strict=True)
        }
        return replace(self, **chosen, _start=tuple(start for _, start in defaults))

    def priors(self) -> dict[str, str]:
        absent = (*self._predicted, *(["sigma"] if self._known_sd else []))
        own = {name: prior for name, prior in self._priors().items() if name not in absent}
        return {name: str(prior or "set from the data") for name, prior in own.items()}

    def build(self, response: Response) -> _core.Likelihood:
        family = self if self._start else self.with_defaults(response, None)
        columns = {name: _flat(column) for name, column in response.columns.items()}
        if "se" in columns:
            columns["precision"] = columns.pop("se") ** -2
        return family._distribution().likelihood(_flat(response.y), columns)

    def mean_shift(self, theta: Floats) -> float:
        if not self._shifting or self.mean_link is None:
            return 0.0
        return min(math.log(self._settled().mean(theta, np.zeros(self.width))[0]), _OVERFLOW)

    def mean(self, eta: Floats, theta: Floats) -> Floats:
        return self._settled().mean(theta, _flat(eta)).reshape(self._shape(eta))

    def sample(
        self, rng: np.random.Generator, eta: Floats, theta: Floats, known: Floats | None = None
    ) -> Floats:
        shape, seed = self._shape(eta), int(rng.integers(2**63))
        draws = self._settled().sample(theta, _flat(eta), self._known(known, shape), seed)
        return draws.reshape(shape)

    def log_tails(self, y: Floats, eta: Floats, theta: Floats, known: Floats | None) -> Floats:
        """`log P(Y <= y)` and `log P(Y > y)`, one after the other."""
        shape = self._shape(eta)
        y, known = _flat(np.broadcast_to(y, shape)), self._known(known, shape)
        tails = self._settled().ln_tails(theta, _flat(eta), y, known)
        return np.moveaxis(tails.reshape(*shape, 2), -1, 0)

    def log_survival(self, y: Floats, eta: Floats, theta: Floats, known: Floats | None) -> Floats:
        return np.asarray(self.log_tails(y, eta, theta, known)[1])

    def cdf(self, response: Response, eta: Floats, theta: Floats) -> Floats:
        return np.asarray(np.exp(self.log_tails(response.y, eta, theta, response.known)[0]))

    def span(self, response: Response, eta: Floats, theta: Floats) -> tuple[Floats, Floats]:
        if not self.continuous:
            return super().span(response, eta, theta)
        lower, upper = response.ends
        known, entry = response.known, response.entry
        entered = 0.0 if entry is None else self.log_survival(entry, eta, theta, known)

        def share(y: Floats) -> Floats:
            return -np.expm1(self.log_survival(y, eta, theta, known) - entered)

        low = share(lower)
        return low, low if upper is lower else share(upper)

    def _known(self, known: Floats | None, shape: tuple[int, ...]) -> Floats:
        values = 1.0 if known is None else known**-2.0 if self._known_sd else known
        return _flat(np.broadcast_to(values, shape))


def _flat(values: Floats) -> Floats:
    return np.ascontiguousarray(values, np.float64).reshape(-1)
