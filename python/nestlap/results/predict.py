"""Predictions at fitted or new rows, in chunks of bounded size."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from nestlap import _core
from nestlap._columns import listed
from nestlap._types import Floats
from nestlap.control import Job
from nestlap.errors import ModelError, ReliabilityWarning
from nestlap.families.links import LINKS
from nestlap.model import Model
from nestlap.model.rows import Rows
from nestlap.results.posterior import Cloud, Components, LatentPosterior

_CHUNK = 4_000_000
"""The number of components times predictors that is held at a time."""
_DRAWS = 4000
"""The draws behind the mean of a unit that reads several predictors."""
_MAX_HELD = 500_000_000
_WIDTHS = 20
"""An sd of this many 95% intervals comes from the tail beyond them. A normal's is a quarter."""


@dataclass(frozen=True)
class Predictor:
    """A posterior and the rows that it is asked about."""

    model: Model
    theta: Cloud
    posterior: LatentPosterior
    rows: Rows
    job: Job

    def _chunks(self, components: int) -> Iterator[Rows]:
        step = max(1, _CHUNK // (components * self.rows.arm.family.width))
        if len(self.rows) <= step:
            yield self.rows
        else:
            yield from (self.rows.take(slice(k, k + step)) for k in range(0, len(self.rows), step))

    def components(self, *, response: bool = False) -> Iterator[Components]:
        """The predictors' marginals, moved for `response` so that the inverse link is the mean."""
        arm = self.rows.arm
        for rows in self._chunks(self.posterior.size):
            found = self.posterior.components(self.model, rows, self.job)
            mean, sd, skew = found.mean + rows.offset, found.sd, found.skew
            if rows.shift(found.theta[0]).any() or rows.shift(found.theta[-1]).any():
                mean += [rows.shift(theta) for theta in found.theta]
            if response:
                mean += [[arm.family.mean_shift(t[arm.theta_slice])] for t in found.theta]
            if rows.variance(found.theta[0]).any():
                sd = np.sqrt(sd**2 + [rows.variance(theta) for theta in found.theta])
                skew = skew * np.divide(found.sd, sd, np.zeros_like(sd), where=sd > 0) ** 3
            yield replace(found, mean=mean, sd=sd, skew=skew)

    def draws(self, count: int) -> tuple[Floats, Floats]:
        """Draws of theta, and joint draws of the predictors as the family reads them."""
        if count * len(self.rows.offset) > _MAX_HELD:
            raise ModelError(
                f"{count:,} draws at {len(self.rows):,} rows pass the limit of {_MAX_HELD:,} "
                "numbers. Ask for fewer draws or rows at a time."
            )
        theta, x = self.posterior.draws(self.model, self.theta, count, self.job)
        return theta, self.at(self.rows, theta, x)

    def at(self, rows: Rows, theta: Floats, x: Floats) -> Floats:
        """The predictors of `rows` at each joint draw of theta and the latent vector."""
        z, beta = np.split(x, [x.shape[1] - rows.X.shape[1]], axis=1)
        eta = beta @ rows.X.T + rows.offset
        if rows.shift(theta[0]).any():
            eta += [rows.shift(t) for t in theta]
        if rows.varies:
            eta += [rows.design(t) @ own for t, own in zip(theta, z, strict=True)]
        else:
            eta += z @ rows.design(theta[0]).T
        if rows.variance(theta[0]).any():
            rng = np.random.default_rng([self.job[1], 1])
            eta += [rows.noise(t, rng) for t in theta]
        width = rows.arm.family.width
        return np.asarray(eta if width == 1 else eta.reshape(len(x), -1, width))

    def _means(self) -> Iterator[Floats]:
        """Draws of the mean response, for a family in which no single predictor gives it."""
        arm, size = self.rows.arm, sum(block.n_latent for block in self.model.blocks)
        count = int(np.clip(10 * _CHUNK // (size + len(self.rows)), _DRAWS // 4, _DRAWS))
        theta, x = self.posterior.draws(self.model, self.theta, count, self.job)
        for rows in self._chunks(count):
            pairs = zip(self.at(rows, theta, x), theta[:, arm.theta_slice], strict=True)
            yield np.array([arm.family.mean(eta, own) for eta, own in pairs])

    def _route(self, scale: str, part: str | None) -> tuple[str | None, slice]:
        """The link to invert, or `None` if draws are needed, and the rows of the chosen part."""
        family = self.rows.arm.family
        if scale not in ("response", "link"):
            raise ModelError(f"scale must be 'response' or 'link', not {scale!r}.")
        if part is not None and (part not in family.parts or scale != "link"):
            raise ModelError(f"part must be one of {family.parts}, with scale='link'.")
        chosen = slice(family.parts.index(part) if part else 0, None, family.width)
        if scale == "link":
            return "identity", chosen
        return family.link if family.width == 1 else None, chosen

    def summaries(self, scale: str, part: str | None) -> Floats:
        """A mean, an sd and three quantiles for each unit."""
        link, chosen = self._route(scale, part)
        if not len(self.rows):
            return np.empty((0, 5))
        if link is None:
            return np.vstack([_core.summarise_values(m, np.ones(len(m))) for m in self._means()])
        chunks = self.components(response=scale == "response")
        return np.vstack([each.summarise(link, self.job)[chosen] for each in chunks])

    def exceedance(self, threshold: float, scale: str, part: str | None) -> Floats:
        """Each unit's probability of being above a threshold."""
        link, chosen = self._route(scale, part)
        if np.ndim(threshold) or np.isnan(threshold):
            raise ModelError(f"The threshold must be one number, not {threshold!r:.60}.")
        if not len(self.rows):
            return np.empty(0)
        if link is None:
            return np.concatenate([(means > threshold).mean(axis=0) for means in self._means()])
        forward, inverse = LINKS[link]
        with np.errstate(divide="ignore"):
            eta = float(forward(np.clip(threshold, *inverse(np.array([-np.inf, np.inf])))))
        chunks = self.components(response=scale == "response")
        return np.concatenate([_core.exceedance(each, eta, self.job)[chosen] for each in chunks])

    def responses(self, count: int) -> Floats:
        """Draws from the posterior predictive distribution, shaped (draw, unit)."""
        if not len(self.rows):
            return np.empty((count, 0))
        arm, rng = self.rows.arm, np.random.default_rng([self.job[1], 2])
        theta, eta = self.draws(count)
        pairs = zip(eta, theta[:, arm.theta_slice], strict=True)
        return np.array([arm.family.sample(rng, own, t, self.rows.n_trials) for own, t in pairs])


def warn_of_tails(summaries: Floats, labels: "pd.Index[Any]") -> None:
    """Names the rows whose moments, under a log link, say nothing of where the mass lies.

    The mean of `exp(sd z)` is `E exp(sd^2 / 2)`, which is infinite if the sd has an exponential
    tail. What is reported then depends on how far out the fit's last point of theta is.
    """
    mean, sd, low, median, high = summaries.T
    with np.errstate(invalid="ignore"):
        sound = (mean <= high) & (sd <= _WIDTHS * (high - low))
    ruled = ~sound & ~(sd <= 1e-6 * median)  # A known value passes or fails by rounding alone.
    if ruled.any():
        warnings.warn(
            f"predict: the mean and sd of the rows {listed(labels[ruled])} are ruled by the far "
            "tail of a wide posterior under the log link, and may not exist. Use q50 and the "
            "interval from q2.5 to q97.5, or scale='link'.",
            ReliabilityWarning,
            stacklevel=3,
        )
