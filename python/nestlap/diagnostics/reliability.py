"""From the scores of a Laplace fit to its bands, its verdict and what to do next."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from math import isnan, nan
from typing import Any

import numpy as np

from nestlap import _core
from nestlap._types import Floats
from nestlap.diagnostics.grid import Edge, Grid, describe, edges
from nestlap.diagnostics.report import Finding, Report
from nestlap.diagnostics.status import ConvergenceStatus, convergence_status

K_BANDS, SKEW_BANDS = _core.BANDS["pareto_k"], _core.BANDS["skew"]
BIAS_BANDS, SD_BANDS = _core.BANDS["bias"], _core.BANDS["sd_error"]

SHORTFALLS = {
    "outer_k": "The tails of theta may be wrong: the outer k-hat is {:.2f}",
    "bias": "The approximation moves a posterior mean by about {:.2f} sds",
    "expected_bias": "Its corrections suggest that it moves a posterior mean by up to {:.2f} sds",
    "sd_error": "The approximation changes an sd by about {:.0%}",
    "quantile_error": "A quantile may be off by {:.2f} sd",
    "skew": "The latent posterior is far from Gaussian: its skewness is {:.2f}",
    "field_skew": "An effect has a skewness of {:.2f}",
    "inner_k": "The Gaussian misses a tail: the inner k-hat is {:.2f}",
    "contested": "Outliers pull {:,.0f} of the effects two ways, which one Gaussian misses",
}
"""What each of the core's scores says when it is past its limit."""

_EXACT = 'fit with mode="exact", which has no Laplace error'
_ADAPTIVE = 'fit with mode="nested_laplace" and grid="auto"'
_NOTES = {
    "not_requested": "it was turned off in the Control",
    "not_applicable": "this fit has nothing for it to score",
    "draws_too_few": "k_samples is too small to fit a tail",
    "grid_too_small": "the grid has too few cells to give a covariance",
    "no_varying_axis": "no hyperparameter varies",
    "degenerate_proposal": "the grid's weights give no usable covariance",
    "internal_inconsistency": "of a fault in nestlap, which is worth reporting",
    "no_probe_indices": "there was nothing to probe",
    "solve_failed": "the solve at the centre of the posterior was infeasible",
    "not_converged": "the solve at the centre of the posterior stopped short of a mode",
    "curvature3_unavailable": "a likelihood has no finite third derivative at the mode",
}
_SCOPES = {
    "gaussian": "a Gaussian with the posterior's mean and covariance",
    "skew_normal": "a skew-normal with the posterior's first three moments",
    "profiles": "the product of the posterior's profiles",
    "adaptive": "the adaptive importance proposal",
    "surrogate": "a tempered surrogate, fitted to its values and gradients",
    "variational": "the Gaussian that Pathfinder chose, mixed with a wide t",
    "reported": "the interpolated distribution that the fit reports",
}


def band(value: float, limits: tuple[float, float]) -> str | None:
    """`"good"` below the first limit, `"ok"` below the second, and `None` for NaN."""
    if isnan(value):
        return None
    return "good" if value < limits[0] else "ok" if value < limits[1] else "unreliable"


def declined(score: str, reason: str) -> dict[str, Any]:
    """The fields that say why a score is absent."""
    return {f"{score}_declined": reason, f"{score}_declined_note": _NOTES[reason]}


def _outer(outer: Mapping[str, Any] | str) -> dict[str, Any]:
    if isinstance(outer, str):
        return declined("pareto_k", outer) | {"scope": "the integration over theta is not scored"}
    return {
        "pareto_k": outer["k"],
        "pareto_k_band": "good" if outer["uniform"] else band(outer["k"], K_BANDS) or "ok",
        "pareto_k_is_ess": outer["ess"],
        "pareto_k_draws": outer["draws"],
        "pareto_k_uniform": outer["uniform"],
        "outer_skew_max": nan if outer["skew"] is None else outer["skew"],
        "scope": f"the Laplace marginal of theta against {_SCOPES[outer['scope']]}",
    }


def _inner(inner: Mapping[str, Any] | str) -> dict[str, Any]:
    if isinstance(inner, str):
        shared = {"not_requested": inner, "no_probe_indices": "not_applicable"}
        reason = shared.get(inner, "degenerate_proposal")
        return declined("inner_skew", inner) | declined("inner_pareto_k", reason)
    _, skew, k, efficiency, ess, uniform = inner["probes"].T
    material = k[uniform == 0]
    largest = float(np.fmax.reduce(np.abs(skew)))
    shape = float(np.fmax.reduce(material if len(material) else k))
    fields = {
        "inner_skew": skew.tolist(),
        "inner_skew_max": largest,
        "inner_skew_band": band(largest, SKEW_BANDS),
        "inner_skew_scored": int(np.isfinite(skew).sum()),
        "inner_skew_probed": len(skew),
        "inner_skew_arms_declined": inner["arms_declined"],
        "n_contested": inner["contested"],
        "inner_pareto_k": shape,
        "inner_pareto_k_band": band(shape, K_BANDS) or "ok" if len(material) else "good",
        "inner_pareto_k_rel_ess": float(efficiency.min()),
        "inner_pareto_k_is_ess": float(ess.min()),
        "inner_pareto_k_uniform": not len(material),
        "inner_pareto_k_scored": int((~np.isnan(k)).sum()),
        "inner_pareto_k_probed": len(k),
    }
    fields |= declined("inner_skew", "curvature3_unavailable") if isnan(largest) else {}
    return fields | (declined("inner_pareto_k", "not_applicable") if isnan(shape) else {})


def _bias(bias: Mapping[str, Any] | None) -> dict[str, Any]:
    if bias is None:
        return {}
    return {
        "laplace_bias": bias["value"],
        "laplace_bias_band": band(bias["value"], BIAS_BANDS),
        "laplace_bias_mcse": nan if bias["error"] is None else bias["error"],
        "laplace_bias_removed": nan if bias["removed"] is None else bias["removed"],
        "laplace_sd_error": nan if bias["error"] is None else bias["spread"],
        "corrected": bias["corrected"],
    }


def _outer_findings(r: Report, grid: Grid, ends: Sequence[Edge]) -> Iterator[Finding]:
    if grid.method == "point":
        yield Finding("outer", None, "The uncertainty in theta is not integrated", _ADAPTIVE)
        return
    remedy = _ADAPTIVE if grid.method == "fixed" else _EXACT
    if r.pareto_k_declined and r.pareto_k_declined != "not_applicable":
        text = f"There is no outer k-hat, because {r.pareto_k_declined_note}"
        asked = r.pareto_k_declined in ("not_requested", "draws_too_few")
        yield Finding("outer", None, text, "fit with the default Control" if asked else remedy)
    elif r.pareto_k_band in ("ok", "unreliable"):
        text = SHORTFALLS["outer_k"].format(r.pareto_k)
        yield Finding("outer", r.pareto_k_band, text, remedy, "pareto_k")
    if r.outer_regime not in ("spread", None):
        severity = "unreliable" if r.outer_regime == "collapsed_edge" else "ok"
        yield Finding("outer", severity, f"The grid has collapsed: {r.outer_regime_note}", remedy)
    elif cut := [end for end in ends if not end.is_wall and (end.holds_mass or end.is_railed)]:
        severity = "unreliable" if any(end.is_railed for end in cut) else "ok"
        text = f"The grid cuts the posterior off at {', '.join(map(str, cut))}"
        yield Finding("outer", severity, text, remedy)
    if grid.unconverged_share > _core.BANDS["unconverged"][0]:
        text = f"{r.n_unconverged} cells of little weight did not converge and were left out"
        yield Finding("outer", "ok", text, "raise max_iter in the Control")


def _inner_findings(r: Report) -> Iterator[Finding]:
    if r.inner_skew_band is None and r.inner_pareto_k_band is None:
        text = f"The Gaussian approximation is not scored, because {r.inner_skew_declined_note}"
        asked = r.inner_skew_declined in ("not_requested", "no_probe_indices")
        yield Finding("inner", None, text, "fit with the default Control" if asked else _EXACT)
    if r.inner_skew_band in ("ok", "unreliable"):
        text = SHORTFALLS["skew"].format(r.inner_skew_max)
        yield Finding("inner", r.inner_skew_band, text, _EXACT)
    if r.n_contested:
        text = SHORTFALLS["contested"].format(r.n_contested)
        yield Finding("inner", "ok", text, _EXACT)
    if r.inner_pareto_k_band in ("ok", "unreliable"):
        text = SHORTFALLS["inner_k"].format(r.inner_pareto_k)
        yield Finding("inner", r.inner_pareto_k_band, text, _EXACT, "inner_pareto_k")
    if r.laplace_bias_band in ("ok", "unreliable"):
        text = SHORTFALLS["bias"].format(r.laplace_bias).replace("about inf", "any number of")
        yield Finding("inner", r.laplace_bias_band, text, _EXACT)
    elif (severity := band(r.laplace_sd_error, SD_BANDS)) in ("ok", "unreliable"):
        text = SHORTFALLS["sd_error"].format(r.laplace_sd_error)
        yield Finding("inner", severity, text, _EXACT)


def _model_findings(concerns: Sequence[str]) -> list[Finding]:
    return [Finding("model", "ok", text.rstrip("."), "revise that block") for text in concerns]


def exact_report(concerns: Sequence[str]) -> Report:
    """The report on the exact posterior, before any draws from it are judged."""
    absent: dict[str, Any] = {}
    for score in ("pareto_k", "inner_skew", "inner_pareto_k"):
        absent |= declined(score, "not_applicable")
    scope = "the exact posterior, with no Laplace error"
    findings = _model_findings(concerns)
    return Report(findings, scope, laplace_bias=0.0, laplace_bias_band="good", **absent)


def assess(
    grid: Grid,
    points: Floats,
    weights: Floats,
    names: Sequence[str],
    scores: Mapping[str, Any],
    concerns: Sequence[str],
) -> Report:
    """The report on a fit with the given cells, weighted values of theta, and scores."""
    ends = edges(grid, points, weights, names)
    fields = describe(grid, ends, names) | _outer(scores["outer"]) | _inner(scores["inner"])
    r = Report(**fields, **_bias(scores["bias"]), field_skew_max=scores["field_skew"])
    findings = [*(_outer_findings(r, grid, ends) if names else ()), *_inner_findings(r)]
    if scores.get("timed_out") == "modes":
        text = "The time limit passed before the search for the modes of theta had ended"
        findings.insert(0, Finding("outer", "unreliable", text, "raise time_limit in the Control"))
    findings += _model_findings(concerns)
    outer = "uniform weights" if r.pareto_k_uniform else f"{r.pareto_k:.2f}"
    parts = [f"outer k-hat {outer}"] if r.pareto_k_band else []
    parts += [f"inner skewness {r.inner_skew_max:.2f}"] if r.inner_skew_band else []
    parts += [f"Laplace bias {r.laplace_bias:.2f} sd"] if r.laplace_bias_band else []
    return replace(r, findings=findings, evidence=", ".join(parts) or "no scores")


def status(report: Report, k_samples: int) -> ConvergenceStatus:
    """The four checks for a Laplace fit, whose error is a bias and not Monte Carlo noise.

    The ESS is that of the k-hat's draws, the error is `laplace_bias`, and the k-hat is the worse
    of the two layers'. The status is never better than the verdict, whose reasons it gives.
    """
    nothing_varies = report.pareto_k_declined == "no_varying_axis" and report.n_grid == 1
    shapes = [report.pareto_k] if not (report.pareto_k_uniform or nothing_varies) else []
    shapes += [] if report.inner_pareto_k_uniform else [report.inner_pareto_k]
    target = max(k_samples, 2) / 2
    unscored = 2 * target if nothing_varies else 0.5 * target
    found = convergence_status(
        ess_best=unscored if isnan(report.pareto_k_is_ess) else report.pareto_k_is_ess,
        ess_best_target=target,
        mce_p90=report.laplace_bias,
        khat=float(np.max(shapes)) if shapes else nan,
        khat_cause=None if shapes else "tied",
        flat=bool(report.uninformed),
        fixed_mode=True,
        thresholds={"mce_green": BIAS_BANDS[0], "mce_yellow": BIAS_BANDS[1]},
    )
    return overruled(found, report)


def overruled(found: ConvergenceStatus, report: Report) -> ConvergenceStatus:
    """A status that is no better than the report's verdict, and that gives its reasons first."""
    colours = [
        found.status,
        *("red" if f.band == "unreliable" else "yellow" for f in report.findings),
    ]
    colour = max(colours, key=["green", "yellow", "red"].index)
    reasons = [f"{finding.text}: {finding.remedy}." for finding in report.findings]
    if report.uninformed:
        names = ", ".join(report.uninformed)
        reasons.append(
            f"The data do not inform {names}: the prior decides, so choose it with care."
        )
    label = {"green": "Reliable", "yellow": "Usable with caution", "red": "Not reliable"}[colour]
    return replace(found, status=colour, label=label, reasons=reasons or found.reasons)
