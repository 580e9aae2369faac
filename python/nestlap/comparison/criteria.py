"""Cross-validation, WAIC and PIT values of one fit."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from nestlap._columns import listed
from nestlap._types import Floats
from nestlap.comparison.importance import (
    log_likelihoods,
    log_mean_exp,
    samples,
    smooth,
    smoothed_scores,
)
from nestlap.comparison.integrated import by_integration
from nestlap.comparison.leave_out import by_quadrature, by_refitting, laplace_holds
from nestlap.comparison.units import Sets, divide
from nestlap.control import Job, job, whole_number
from nestlap.errors import ReliabilityWarning
from nestlap.results import Result
from nestlap.results.posterior import Mixture
from nestlap.results.predict import Predictor

_GOOD_K, _USABLE_K = 0.5, 0.7
_EFFICIENCY = 0.25
"""Below this, leaving a set out moves theta too far from the fit's nodes to reweight them."""
_SLIGHT = 0.02
"""A term of fewer effective parameters than this is served by its plain importance ratios."""
_WAIC_VARIANCE = 0.4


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


def _predictor(fit: Result, sets: Sets, work: Job) -> Predictor:
    return Predictor(fit.model, fit.theta, fit.posterior, sets.arms[0].rows, work)


def _result(fit: Result, kind: str, sets: Sets, remedy: str, **columns: Any) -> Elpd:
    discrete = tuple(units.rows.arm.family.discrete for units in sets.arms)
    found = Elpd(kind, pd.DataFrame(columns, sets.labels), sets.fingerprint(), discrete)
    if fit.diagnostics().reliability.startswith("unreliable"):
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
    """Each term by the first method that holds: PSIS on exact draws, quadrature, or a refit."""
    sets, max_refits = divide(fit.model, arm, groups), whole_number(max_refits, "max_refits", 0)
    remedy = "Leaving each out moves the fit too far to be corrected for; raise max_refits."
    with job(fit.control, fit.seed, "loo") as work:
        predictor = _predictor(fit, sets, work)
        chunks = [
            (*smoothed_scores(each), log_mean_exp(each))
            for each in log_likelihoods(predictor, sets)
        ]
        shapes, elpd, fitted = map(np.concatenate, zip(*chunks, strict=True))
        method, tails = np.full(len(sets), "psis", object), shapes
        wanted = np.ones(len(sets), bool)

        if not isinstance(fit.posterior, Mixture):
            influential = ~((shapes <= _GOOD_K) & (fitted - elpd < _SLIGHT))
            lighter, found = by_integration(predictor, sets, influential)
            done = np.isfinite(found)
            elpd[done], method[done] = found[done], "integrated"
            tails = np.where(done, np.nan_to_num(lighter, posinf=np.inf), shapes)
            if (wanted := ~(tails <= _GOOD_K)).any() and not laplace_holds(fit):
                wanted[:], max_refits = False, 0
                remedy = "To score one, fit again with its response missing and predict it."

        scores = by_quadrature(fit, sets, wanted, work)
        solved, sound = np.isfinite(scores.elpd), scores.efficiency > _EFFICIENCY
        elpd[solved], method[solved] = scores.elpd[solved], "quadrature"
        reliable = np.where(solved, sound, tails <= _USABLE_K)

        doubtful = np.flatnonzero(~reliable)
        worst = doubtful[np.argsort(np.nan_to_num(scores.efficiency[doubtful]))][:max_refits]
        refitted = by_refitting(fit, sets, worst, work)
        worst, refitted = worst[np.isfinite(refitted)], refitted[np.isfinite(refitted)]
        elpd[worst], method[worst], reliable[worst] = refitted, "refit", True
    columns = {"elpd": elpd, "p": fitted - elpd, "pareto_k": shapes, "method": method}
    return _result(
        fit, "logo" if sets.grouped else "loo", sets, remedy, **columns, reliable=reliable
    )


def waic(fit: Result, arm: str | None) -> Elpd:
    """The log of each mean likelihood, less the variance of the log-likelihood."""
    sets = divide(fit.model, arm)
    with job(fit.control, fit.seed, "waic") as work:
        draws = log_likelihoods(_predictor(fit, sets, work), sets)
        chunks = [(log_mean_exp(values), values.var(axis=1)) for values in draws]
    fitted, p = map(np.concatenate, zip(*chunks, strict=True))
    remedy = f"The variance of their log-likelihoods is above {_WAIC_VARIANCE}; use loo()."
    columns = {"elpd": fitted - p, "p": p, "pareto_k": np.nan, "method": "waic"}
    return _result(fit, "waic", sets, remedy, **columns, reliable=p <= _WAIC_VARIANCE)


def pit(fit: Result, arm: str | None, seed: int) -> "pd.Series[float]":
    """Each response's place in its leave-one-out predictive distribution."""
    sets = divide(fit.model, arm)
    with job(fit.control, seed, "pit") as work:
        chance = np.random.default_rng([seed, 3]).random(len(sets))
        values, shapes = np.full((2, len(sets)), np.nan)

        def by_importance() -> None:
            for each in samples(_predictor(fit, sets, work), sets):
                own = each.units.sets
                shapes[own], weights = smooth(each.log_likelihood())
                draws = zip(each.theta, each.eta, np.exp(weights.T), strict=True)
                values[own] = sum(w * each.units.transform(t, e, chance[own]) for t, e, w in draws)

        if not (gaussian := isinstance(fit.posterior, Mixture)):
            by_importance()
        found = by_quadrature(fit, sets, ~(shapes <= _GOOD_K), work, chance).pit
        if gaussian and np.isnan(found).any():
            by_importance()
    return pd.Series(np.where(np.isnan(found), values, found).clip(0, 1), sets.labels, name="pit")
