"""Families whose response is a category: ordered or not."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from scipy import sparse, special

from nestlap import _core
from nestlap._types import Floats, Matrix
from nestlap.errors import ModelError
from nestlap.families.base import Family, Scale
from nestlap.families.links import LINKS, inverse_link
from nestlap.families.response import Checker, Response, is_count
from nestlap.families.summaries import Summary
from nestlap.families.thresholds import Thresholded
from nestlap.priors import Normal

__all__ = ["Categorical", "Ordinal"]


@dataclass(frozen=True)
class Labelled(Family):
    """A family whose responses are the numbers, from 0, of its `categories`."""

    labels: tuple[Any, ...] = field(default=(), kw_only=True, repr=False)

    discrete = True
    mean_link = None

    @property
    @abstractmethod
    def max_categories(self) -> int:
        """More categories than this are a slip, or too slow to fit."""

    @property
    def categories(self) -> tuple[Any, ...]:
        return self.labels

    def with_categories(self, labels: Sequence[Any]) -> Self:
        """This family for a response with these categories, in order."""
        if not 2 <= len(labels) <= self.max_categories:
            raise ModelError(
                f"{self.name}: the response has {len(labels):,} distinct values, and needs from 2 "
                f"to {self.max_categories}. Merge rare categories, or use a family for numbers."
            )
        return replace(self, labels=tuple(labels))

    def _check(self, response: Response, checker: Checker) -> None:
        known = is_count(response.y) & (response.y < len(self.labels))
        checker.require(known, "the response", response.y, "it is not the number of a category")

    def _shares(self, data: Summary) -> Floats:
        """Each category's share of the responses, with half a response added."""
        counts = np.bincount(data.y.astype(np.intp), data.weights, len(self.labels)) + 0.5
        return np.asarray(counts / counts.sum())

    def priors(self) -> dict[str, str]:
        return {}

    def sample(
        self, rng: np.random.Generator, eta: Floats, theta: Floats, known: Floats | None = None
    ) -> Floats:
        below = self.mean(eta, theta).cumsum(axis=-1)[..., :-1]
        return np.asarray((rng.random((*below.shape[:-1], 1)) >= below).sum(axis=-1), np.float64)

    def cdf(self, response: Response, eta: Floats, theta: Floats) -> Floats:
        reached = np.arange(len(self.labels)) <= response.y[:, None]
        return np.asarray((self.mean(eta, theta) * reached).sum(axis=-1))


class Categorical(Labelled):
    """The multinomial logit: each later category has a predictor of its log odds to the first."""

    saved_as = "family.categorical"
    name = "categorical"
    link = "logit"
    max_categories = 30

    @property
    def parts(self) -> tuple[str, ...]:
        return tuple(map(str, self.labels[1:]))

    @property
    def prefixes(self) -> tuple[str, ...]:
        return tuple(f"{part}." for part in self.parts)

    def predictor_scale(self, response: Response, offset: Floats | None) -> tuple[Scale, ...]:
        first, *later = np.log(self._shares(Summary(response, None))).tolist()
        parts = (Summary(response, offset, part) for part in range(self.width))
        return tuple((x - first - p.mean(p.offset), 1.0) for x, p in zip(later, parts, strict=True))

    def build(self, response: Response) -> _core.Likelihood:
        return _core.categorical_likelihood(response.y.copy(), len(self.labels), response.counts)

    def mean(self, eta: Floats, theta: Floats) -> Floats:
        later = eta[..., None] if self.width == 1 else eta
        odds = np.concatenate([np.zeros_like(later[..., :1]), later], axis=-1)
        return np.asarray(special.softmax(odds, axis=-1))


@dataclass(frozen=True)
class Ordinal(Labelled, Thresholded):
    """Ordered categories, with `P(y <= k) = F(threshold_k - eta)` and no intercept.

    Args:
        link: The inverse of `F`: `"logit"`, `"probit"` or `"cloglog"`.
        threshold_prior: A `Normal` for each threshold, restricted to thresholds that are in order.
    """

    link: str = "logit"
    threshold_prior: Normal | None = None
    shares: tuple[float, ...] = field(default=(), kw_only=True, repr=False)

    saved_as = "family.ordinal"
    name = "ordinal"
    max_categories = 200
    threshold_sign = -1

    def __post_init__(self) -> None:
        if self.link not in ("logit", "probit", "cloglog"):
            raise ModelError(
                f"ordinal: link must be 'logit', 'probit' or 'cloglog', not {self.link!r}"
            )
        if not isinstance(self.threshold_prior, Normal | None):
            raise ModelError(
                f"ordinal: threshold_prior must be an nl.priors.Normal, not {self.threshold_prior}"
            )

    @property
    def thresholds(self) -> list[str]:
        return [f"threshold[{a}|{b}]" for a, b in zip(self.labels, self.labels[1:], strict=False)]

    def for_columns(self, response: Response, X: Matrix, offset: Floats) -> Self:
        return replace(self, shares=tuple(self._shares(Summary(response, None)).tolist()))

    def predictor_scale(self, response: Response, offset: Floats | None) -> tuple[Scale, ...]:
        data = Summary(response, offset)
        pooled = LINKS[self.link](np.cumsum(self.shares)[:-1])
        return ((-float(pooled.mean()) - data.mean(data.offset), 1.0),)

    def threshold_design(self, response: Response) -> list[sparse.csr_array]:
        y, top = response.y.astype(np.intp), len(self.labels) - 1
        each = np.eye(top)
        gaps = np.vstack([np.zeros(top), np.diff(each, axis=0), np.zeros(top)])
        return [-sparse.csr_array(each)[np.minimum(y, top - 1)], sparse.csr_array(gaps)[y]]

    def build(self, response: Response) -> _core.Likelihood:
        return _core.ordinal_likelihood(self.link, response.y.copy(), self.shares, response.counts)

    def mean(self, eta: Floats, theta: Floats) -> Floats:
        below = inverse_link(self.link, np.sort(theta) - eta[..., None])
        return np.diff(below, axis=-1, prepend=0.0, append=1.0)

    def span(self, response: Response, eta: Floats, theta: Floats) -> tuple[Floats, Floats]:
        z, gap = -eta[..., 0], np.maximum(eta[..., 1], 0)
        low = np.where(response.y == 0, 0.0, inverse_link(self.link, z - gap))
        return low, np.where(response.y == len(self.labels) - 1, 1.0, inverse_link(self.link, z))
