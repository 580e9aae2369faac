"""Cross-validation, WAIC and PIT values of one fit."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from nestlap._columns import listed
from nestlap._types import Floats
from nestlap.comparison import held_out
from nestlap.comparison.importance import log_likelihoods, log_mean_exp, smoothed_scores
from nestlap.comparison.leave_out import Quadrature, Refitter
from nestlap.comparison.units import Sets, divide
from nestlap.control import job, stage, whole_number
from nestlap.errors import ModelError, ReliabilityWarning
from nestlap.results import Result
from nestlap.results.posterior import Mixture

_GOOD_K, _USABLE_K = 0.5, 0.7
_WAIC_VARIANCE = 0.4
_LEAST_PIT = 1e-15
"""A PIT value nearer than this to 0 or 1 is rounding, and its residual stops at 7.9."""


@dataclass(frozen=True, eq=False, repr=False)
class Elpd:
    """An estimate of the expected log predictive density. Higher is better."""

    kind: str
    """`"loo"`, `"logo"` for leave-group-out, or `"waic"`."""
    pointwise: pd.DataFrame
    """Each observation's or group's `elpd`, `p`, `pareto_k`, `method` and `reliable`."""
    fingerprint: str
    """A digest of the responses and groups that were scored."""
    discrete: tuple[bool, ...]
    """For each arm, whether the scores are of probabilities and not of densities."""
    ranked: tuple[bool, ...] = ()
    """For each arm, whether they are of the order of times, as a Cox model's are."""
    predict: Callable[[], pd.DataFrame] | None = None
    """What works out `predictions`."""

    @cached_property
    def predictions(self) -> pd.DataFrame:
        """The summary of each observed row's mean when it, or its group, is held out."""
        if self.predict is None:
            raise ModelError("WAIC holds nothing out. Take the predictions from fit.loo().")
        return self.predict()

    @property
    def elpd(self) -> float:
        """The sum over observations or groups."""
        return float(self.pointwise["elpd"].sum(skipna=False))

    @property
    def se(self) -> float:
        """Its standard error."""
        return standard_error(self.pointwise["elpd"].to_numpy())

    @property
    def p(self) -> float:
        """The effective number of parameters."""
        return float(self.pointwise["p"].sum(skipna=False))

    @property
    def pareto_k(self) -> "pd.Series[float]":
        """The tail shape of each importance ratio, whether or not the estimate relies on it."""
        return self.pointwise["pareto_k"]

    @property
    def n_unreliable(self) -> int:
        """The number of terms that no method could estimate well."""
        return int((~self.pointwise["reliable"]).sum())

    def __repr__(self) -> str:
        table, what = self.pointwise, "groups" if self.kind == "logo" else "observations"
        lines = [f"elpd_{self.kind} {self.elpd:.1f} (se {self.se:.1f}), p {self.p:.1f}"]
        methods = ", ".join(f"{n:,} by {how}" for how, n in table["method"].value_counts().items())
        lines.append(f"  {len(table):,} {what}: {methods}")
        if high := int((self.pareto_k > _USABLE_K).sum()):
            lines.append(f"  {high:,} with k-hat above {_USABLE_K}")
        return "\n".join([*lines, f"  {self.n_unreliable or 'none'} unreliable"])


def standard_error(terms: Floats) -> float:
    """That of a sum of exchangeable terms."""
    return float(np.sqrt(len(terms)) * terms.std(ddof=1)) if len(terms) > 1 else np.nan


def _result(fit: Result, kind: str, sets: Sets, remedy: str, predict: Any, **columns: Any) -> Elpd:
    discrete = tuple(units.rows.arm.family.discrete for units in sets.arms)
    ranked = tuple(units.rows.arm.family.name == "cox" for units in sets.arms)
    found = Elpd(
        kind, pd.DataFrame(columns, sets.labels), sets.fingerprint(), discrete, ranked, predict
    )
    if fit.assess().reliability.startswith("unreliable"):
        warnings.warn(
            f"{kind}: the fit itself is unreliable, and so is this score. See fit.diagnostics().",
            ReliabilityWarning,
            stacklevel=4,
        )
    if found.n_unreliable:
        warnings.warn(
            f"{kind}: {found.n_unreliable} of {len(sets)} terms are unreliable "
            f"({listed(sets.labels[~columns['reliable']])}). {remedy}",
            ReliabilityWarning,
            stacklevel=4,
        )
    return found


def loo(fit: Result, groups: Any, arm: str | None, max_refits: int) -> Elpd:
    """Each term by the first method that holds: quadrature, PSIS on exact draws, or a refit."""
    sets, max_refits = divide(fit.model, arm, groups), whole_number(max_refits, "max_refits", 0)
    with job(fit.control, fit.seed, "loo") as work:
        scores = Quadrature.of(fit, sets, stage(work, 0, 1, 2))
        elpd, fitted, shapes = scores["elpd"], scores["fitted"], scores["leverage"]
        method, reliable = np.full(len(sets), "quadrature", object), scores.sound

        # A sample is better than Laplace's Gaussians, and anything is better than no score.
        sampled = not isinstance(fit.posterior, Mixture)
        wanted = ~(reliable & scores.found["propagated"]) if sampled else np.zeros(len(sets), bool)
        wanted[np.flatnonzero(np.isnan(elpd))[0 if sampled else max_refits :]] = True
        if wanted.any():
            draws = log_likelihoods(fit, sets, wanted, stage(work, 1, 0, 2))
            chunks = [(*smoothed_scores(each), log_mean_exp(each)) for each in draws]
            shapes[wanted], smoothed, fitted[wanted] = map(
                np.concatenate, zip(*chunks, strict=True)
            )
            better = wanted & ((shapes <= _GOOD_K) | ~reliable & (shapes <= _USABLE_K))
            chosen = better | wanted & np.isnan(elpd)
            elpd[chosen], method[chosen] = smoothed[chosen[wanted]], "psis"
            reliable |= better

        doubtful = np.flatnonzero(~reliable)
        order = np.argsort(np.nan_to_num(scores["efficiency"][doubtful]), kind="stable")
        worst, moves_theta = doubtful[order][:max_refits].tolist(), scores.moves_theta
        refitter, refits = Refitter(fit, sets, scores.mixture, stage(work, 1, 0, 2)), {}
        for done, number in enumerate(worst):
            own = stage(work, len(worst) + done, 1, 2 * len(worst))
            if refit := refitter.refit(number, moves_theta[number], own):
                elpd[number], method[number], reliable[number] = refit.elpd, "refit", True
                refits[number] = refit.mixture
        if (lacking := np.isnan(fitted)).any():
            draws = log_likelihoods(fit, sets, lacking, stage(work, 2, 0, 2))
            fitted[lacking] = np.concatenate([log_mean_exp(each) for each in draws])
    columns = {"elpd": elpd, "p": fitted - elpd, "pareto_k": shapes, "method": method}
    remedy = "Leaving each out moves the fit too far to be corrected for; raise max_refits."
    kind, predict = (
        "logo" if sets.grouped else "loo",
        partial(held_out.predictions, fit, sets, refits),
    )
    return _result(fit, kind, sets, remedy, predict, **columns, reliable=reliable)


def waic(fit: Result, arm: str | None) -> Elpd:
    """The log of each mean likelihood, less the variance of the log-likelihood."""
    sets = divide(fit.model, arm)
    with job(fit.control, fit.seed, "waic") as work:
        if isinstance(fit.posterior, Mixture):
            scores = Quadrature.of(fit, sets, work)
            fitted, p = scores["fitted"], scores["variance"]
        else:
            draws = log_likelihoods(fit, sets, np.ones(len(sets), bool), work)
            chunks = [(log_mean_exp(values), values.var(axis=1)) for values in draws]
            fitted, p = map(np.concatenate, zip(*chunks, strict=True))
    remedy = f"The variance of their log-likelihoods is above {_WAIC_VARIANCE}; use loo()."
    columns = {"elpd": fitted - p, "p": p, "pareto_k": np.nan, "method": "waic"}
    return _result(fit, "waic", sets, remedy, None, **columns, reliable=p <= _WAIC_VARIANCE)


def pit(fit: Result, arm: str | None, seed: int | None) -> "pd.Series[float]":
    """Each response's place in its leave-one-out predictive distribution."""
    sets = divide(fit.model, arm)
    with job(fit.control, fit.seed_for(seed, f"pit {arm}"), "pit") as work:
        return pd.Series(held_out.transforms(fit, sets, work), sets.labels, name="pit")


def residuals(fit: Result, arm: str | None, seed: int | None) -> "pd.Series[float]":
    """The normal scores of the PIT values."""
    values = pit(fit, arm, seed)
    scores = special.ndtri(values.to_numpy().clip(_LEAST_PIT, 1 - _LEAST_PIT))
    return pd.Series(scores, values.index, name="residual")
