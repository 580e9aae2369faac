"""A likelihood written in Python."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NoReturn, Self

import numpy as np
from numpy.typing import ArrayLike

from nestlap import _core
from nestlap._axes import named_axes
from nestlap._records import Absent, agrees, not_as_saved
from nestlap._types import Floats, Ints
from nestlap.errors import ModelError
from nestlap.families.base import Family, Scale
from nestlap.families.differences import check_derivatives
from nestlap.families.links import LINKS, inverse_link
from nestlap.families.pooled import pooled_scales
from nestlap.families.response import Checker, Response, floats
from nestlap.families.summaries import Summary

Axis = tuple[str, float, float, float]
"""A hyperparameter's name, starting value, and lower and upper walls."""
_POOLED_ROWS = 2000
"""The most units from which the scale of the predictors is found."""
_FUNCTIONS = {"f": "f", "prior": "prior", "mean": "_mean", "sample": "_sample", "cdf": "_cdf"}
"""The field that holds each of the user's functions."""


def custom(
    f: Callable[[Floats, Floats, Floats], Sequence[ArrayLike]],
    *,
    init: Mapping[str, float] | Sequence[float] = (),
    prior: Callable[[Floats], float] | None = None,
    bounds: tuple[Any, Any] | None = None,
    parts: Sequence[str] = ("mean",),
    link: str | None = None,
    mean: Callable[[Floats, Floats], ArrayLike] | None = None,
    sample: Callable[[np.random.Generator, Floats, Floats], ArrayLike] | None = None,
    cdf: Callable[[Floats, Floats, Floats], ArrayLike] | None = None,
    discrete: bool = False,
    name: str = "custom",
) -> "Custom":
    """A family from a vectorised log-likelihood, whose derivatives are checked against differences.

    Args:
        f: `f(y, eta, theta)` returns each unit's log-likelihood and its first and second
            derivatives in `eta`, and may add the third and fourth. With m `parts`, `eta` and the
            gradient are shaped (n, m) and the Hessian (n, m, m). Missing units are left out, so
            whatever varies by row belongs in further columns of `y`.
        init: The starting values of `theta`, by name or in order.
        prior: `prior(theta)`, the log density on the scale of `theta`; no Jacobian is added.
        bounds: `(lower, upper)`, hard walls on `theta`.
        parts: The names of the predictors that a unit reads.
        link: The link of the first part. With one part, its inverse gives the response mean.
        mean: `mean(eta, theta)`, the response mean of a family of several parts.
        sample: `sample(rng, eta, theta)`, one new response per unit.
        cdf: `cdf(y, eta, theta)`, the probability of a response no larger than `y`.
        discrete: Whether responses are whole numbers.
        name: The family's name in messages and results.
    """
    optional = {"prior": prior, "mean": mean, "sample": sample, "cdf": cdf}
    for argument, value in (
        {"f": f} | {k: v for k, v in optional.items() if v is not None}
    ).items():
        if not callable(value):
            raise ModelError(f"{name}: {argument} must be a function, not {value!r}")
    names = tuple(parts) if isinstance(parts, list | tuple) else ()
    if not (names and all(isinstance(p, str) for p in names) and len(set(names)) == len(names)):
        raise ModelError(f"{name}: parts must be a list of distinct names, not {parts!r}")
    if link not in (None, *LINKS):
        raise ModelError(f"{name}: link must be one of {', '.join(LINKS)}, not {link!r}")
    if mean and len(names) == 1:
        raise ModelError(f"{name}: a family of one part takes its mean from link=, not mean=")
    axes = tuple(named_axes(init, bounds, name))
    if bool(axes) != bool(prior):
        raise ModelError(
            f"{name}: hyperparameters need both init= and prior=; give both or neither"
        )
    family = Custom(f, axes, prior, name, names, discrete, link, mean, sample, cdf)
    if not np.isfinite(family._log_prior(family._init)):
        raise ModelError(f"{name}: prior(init) is not finite; start where the prior has mass")
    return family


@dataclass(frozen=True)
class Custom(Family):
    """The family that `custom` returns."""

    f: Callable[..., Any]
    axes: tuple[Axis, ...]
    prior: Callable[..., Any] | None
    name: str = "custom"
    parts: tuple[str, ...] = ("mean",)
    discrete: bool = False
    _link: str | None = None
    _mean: Callable[..., Any] | None = None
    _sample: Callable[..., Any] | None = None
    _cdf: Callable[..., Any] | None = None
    fingerprint: dict[str, Floats] | None = field(default=None, repr=False, compare=False)
    """Some `y`, `eta` and `thetas`, and the `values` of `f` and the prior there."""

    _max_dimensions = 2
    saved_as = "family.user"

    @property
    def functions(self) -> list[str]:
        """The arguments of `custom` for which there is a function."""
        return [role for role, own in _FUNCTIONS.items() if getattr(self, own) is not None]

    def record(self) -> dict[str, Any]:
        """All but the functions, of which it has the names."""
        plain = {name: getattr(self, name) for name in ("name", "axes", "parts", "discrete")}
        return plain | {
            "link": self._link,
            "functions": self.functions,
            "fingerprint": self.fingerprint,
        }

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> Self:
        roles, absent = record.pop("functions"), Absent(record["name"])
        record |= {own: absent if role in roles else None for role, own in _FUNCTIONS.items()}
        record["_link"] = record.pop("link")
        return super().from_record(record)

    def resupplied(self, context: Mapping[str, Any]) -> Self:
        if not isinstance(given := context.get(self.name), Custom):
            return self
        if (list(given.priors()), given.parts) != (list(self.priors()), self.parts):
            raise not_as_saved(self.name, "hyperparameters or parts")
        if saved := self.fingerprint:
            values = given._probed(saved["y"], saved["eta"], saved["thetas"])
            if not agrees(saved["values"], values, 1 + np.abs(values)):
                raise not_as_saved(self.name, "log-likelihood or prior")
        return replace(self, **{own: getattr(given, own) for own in _FUNCTIONS.values()})

    def _probed(self, y: Floats, eta: Floats, thetas: Floats) -> Floats:
        """At each theta, the log-likelihood of every unit and then the log prior."""
        units = _locked(Response(y))
        return np.array(
            [np.append(self._terms(units, eta.copy(), t)[0], self._log_prior(t)) for t in thetas]
        )

    @property
    def link(self) -> str:
        return self._link or "unknown"

    @property
    def mean_link(self) -> str | None:
        return self._link if self.width == 1 else None

    @property
    def in_response_units(self) -> bool:
        return self._link == "identity"

    @property
    def continuous(self) -> bool:
        return not self.discrete and self.width == 1

    @property
    def _init(self) -> Floats:
        return np.array([value for _, value, *_ in self.axes])

    def _lacks(self, argument: str, purpose: str) -> NoReturn:
        raise ModelError(f"{self.name}: for {purpose}, give nl.families.custom its {argument}=")

    def _log_prior(self, theta: Floats) -> float:
        with np.errstate(all="ignore"):
            value = np.asarray(self.prior(theta.copy()) if self.prior else 0.0)
        if value.size != 1 or value.dtype.kind not in "fiu":
            raise ModelError(f"{self.name}: prior must return one number, not {value!r}")
        return float(value.item())

    def _terms(self, response: Response, eta: Floats, theta: Floats) -> list[Floats]:
        """What `f` returns, checked for shape, copied and weighted."""
        n, m = len(response.y), self.width
        with np.errstate(all="ignore"):
            result = self.f(response.y, eta.reshape(n, m) if m > 1 else eta, theta.copy())
        if not isinstance(result, tuple | list) or len(result) not in ((3,) if m > 1 else (3, 5)):
            raise ModelError(
                f"{self.name}: f must return a tuple of three arrays: the log-likelihood and its "
                "first and second derivatives (or five, with the third and fourth, for one part)"
            )
        terms = []
        for order, value in enumerate(result):
            shape = (n, *[m] * order) if m > 1 else (n,)
            what = f"derivative {order} from f" if order else "the log-likelihood from f"
            term = floats(value, what, self.name)
            if term.shape != shape:
                if term.ndim or not order:
                    raise ModelError(f"{self.name}: {what} has shape {term.shape}, not {shape}")
                term = np.full(shape, term)
            if response.weights is not None:
                term[response.weights == 0] = 0
                np.multiply(term.T, response.weights, out=term.T)
            terms.append(term)
        return terms

    def _check(self, response: Response, checker: Checker) -> None:
        """Only `f` knows its support, and `with_defaults` tries it where the fit will start."""

    def predictor_scale(self, response: Response, offset: Floats | None) -> tuple[Scale, ...]:
        first = _first_scale(Summary(response, offset), self._link, self.discrete)
        if first and self.width == 1:
            return (first,)
        rows = np.flatnonzero(response.counted)
        rows = rows[:: len(rows) // _POOLED_ROWS + 1]
        some, shift = _locked(response.take(rows)), self._offsets(offset, len(response.y))[rows]

        def terms(eta: Floats, theta: Floats) -> list[Floats]:
            return self._terms(some, (shift + eta).reshape(-1), theta)

        scales = pooled_scales(terms, self._log_prior, self.axes, self.width, some.y)
        return (first or scales[0], *scales[1:])

    def _offsets(self, offset: Floats | None, n: int) -> Floats:
        """Every part's offset."""
        given = np.zeros((n, 0)) if offset is None else np.column_stack([offset])
        return np.pad(given, [(0, 0), (0, self.width - given.shape[1])])

    def with_defaults(self, response: Response, offset: Floats | None) -> Self:
        """This family, once `f` has been tried on these data around where the fit will start."""
        present = np.flatnonzero(~response.missing)
        if not len(present):
            return self
        centres, spreads = np.transpose(self.predictor_scale(response, offset))
        noise = np.random.default_rng(0).uniform(-1, 1, (len(response.y), self.width))
        eta = centres + spreads * noise + self._offsets(offset, len(noise))
        eta = eta[present] if self.width > 1 else eta[present, 0]
        observed = _locked(response.take(present))
        self._require_finite(self._terms(observed, eta.copy(), self._init)[0], present)
        for theta in self._trial_thetas():
            terms = partial(self._terms, observed, theta=theta)
            check_derivatives(self.name, terms, eta, dict(zip(self.parts, spreads, strict=True)))
        at = {"y": observed.y, "eta": eta, "thetas": np.array(self._trial_thetas())}
        return replace(self, fingerprint=at | {"values": self._probed(**at)})

    def _trial_thetas(self) -> list[Floats]:
        """The start, and a point near it that exposes a lost factor such as `exp(0)`."""
        steps = [
            min(0.3, (high - x) / 2) or max(-0.3, (low - x) / 2) for _, x, low, high in self.axes
        ]
        nearby = self._init + steps
        return (
            [self._init, nearby] if steps and np.isfinite(self._log_prior(nearby)) else [self._init]
        )

    def _require_finite(self, values: Floats, rows: Ints) -> None:
        faults = ~np.isfinite(values)
        if faults.any():
            raise ModelError(
                f"{self.name}: the log-likelihood is {values[faults][0]} in row {rows[faults][0]} "
                f"(and not finite in {faults.sum()} of {len(rows)}) at the starting values; check "
                "that row's response, and that f accepts any eta"
            )

    def priors(self) -> dict[str, str]:
        return {label: "the family's own prior function" for label, *_ in self.axes}

    def build(self, response: Response) -> _core.Likelihood:
        terms = partial(self._terms, _locked(response))
        return _core.custom_likelihood(
            terms, self._log_prior, self.axes, len(response.y), self.width
        )

    def _per_draw(self, call: Callable[[Floats], Any], eta: Floats, what: str) -> Floats:
        """Applies a user's function to each draw of `eta`, so that it sees the shapes `f` does."""
        own = eta.shape[-2:] if self.width > 1 else eta.shape[-1:]
        leading = eta.shape[: -len(own)]
        results = floats([call(one) for one in eta.reshape(-1, *own)], what, self.name)
        if results.shape[1:2] != own[:1]:
            raise ModelError(
                f"{self.name}: {what} has shape {results.shape[1:]} for {own[0]} units"
            )
        return results.reshape(leading + results.shape[1:])

    def mean(self, eta: Floats, theta: Floats) -> Floats:
        if self.width == 1:
            return inverse_link(self._link or self._lacks("link", "the response scale"), eta)
        mean = self._mean or self._lacks("mean", "the response scale")
        return self._per_draw(lambda one: mean(one, theta), eta, "mean")

    def sample(
        self, rng: np.random.Generator, eta: Floats, theta: Floats, known: Floats | None = None
    ) -> Floats:
        sample = self._sample or self._lacks("sample", "predictive draws")
        return self._per_draw(lambda one: sample(rng, one, theta), eta, "sample")

    def cdf(self, response: Response, eta: Floats, theta: Floats) -> Floats:
        cdf = self._cdf or self._lacks("cdf", "calibration checks")
        return self._per_draw(lambda one: cdf(response.y, one, theta), eta, "cdf")


def _first_scale(rows: Summary, link: str | None, discrete: bool) -> Scale | None:
    """The scale that a built-in family with this link would take, where the response suits one."""
    y = rows.y
    if link and y.ndim == 1:
        if link == "identity":
            return rows.real_scale()
        if link == "log" and (y >= 0).all():
            return rows.count_scale() if discrete or not y.all() else rows.positive_scale()
        if link != "log" and ((y >= 0) & (y <= 1)).all():
            return rows.share_scale(y, rows.response.trials, link)
    return None


def _locked(response: Response) -> Response:
    """The response with a `y` that a user's function cannot write to."""
    y = response.y.view()
    y.flags.writeable = False
    return Response(y, weights=response.weights)
