"""The default mode: nested Laplace, and the cheapest remedy when it cannot be trusted."""

from collections.abc import Mapping
from math import log10
from typing import Any

from nestlap.diagnostics.report import Report
from nestlap.inference.approximate import integrate
from nestlap.inference.control import Control, settings
from nestlap.inference.exact import exact
from nestlap.inference.result import Fit
from nestlap.model import Model

_SMALL = 20_000
"""Up to this many rows and effects, sampling takes seconds, and a slight doubt is worth it."""


def auto(model: Model, *, seed: int = 0, control: Control | None = None) -> Fit:
    """Nested Laplace if it can be trusted, mended by a tilt if that will do, and else exact."""
    control = settings(control)
    fit: Fit
    fit = first = integrate(model, None, True, seed, control)
    report = first._assess()
    size = sum(len(arm.observed) for arm in model.arms) + sum(b.n_latent for b in model.blocks)
    if doubts := _faults(report, first._scores["outer"]) or (_doubts(report) if size <= _SMALL else []):
        fit = exact(model, seed=seed, control=control)
        reason = f"exact sampling, because nested Laplace fell short. {'. '.join(doubts)}."
    elif report.laplace_bias_removed > 0:
        reason = (
            f"nested Laplace, with a measured bias of {report.laplace_bias_removed:.2f} sd taken "
            "out by tilting its weights."
        )
    else:
        reason = "nested Laplace, because no diagnostic asks for more."
    fit.selection_reason = reason
    return fit


def _faults(report: Report, outer: Mapping[str, Any] | str) -> list[str]:
    """What the verdict has against a fit, less any k-hat that is usable at its number of draws."""
    draws = 0 if isinstance(outer, str) else outer["draws"]
    usable = {
        "pareto_k": report.pareto_k < min(1 - 1 / log10(max(draws, 2)), 0.7),
        "inner_pareto_k": report.inner_pareto_k_band == "ok",
    }
    return [
        finding.text
        for finding in report.findings
        if finding.band and finding.layer != "model" and not usable.get(finding.score)
    ]


def _doubts(report: Report) -> list[str]:
    """Scores within their good bands that still put a tenth of an sd at risk."""
    limits = [
        (report.laplace_bias, 0.08, "A posterior mean may be off by {:.2f} sd"),
        (report.laplace_sd_error, 0.07, "A posterior sd may be off by {:.0%}"),
        (report.inner_skew_max, 0.35, "A coefficient has a skewness of {:.2f}"),
        (report.field_skew_max, 0.7, "An effect has a skewness of {:.2f}"),
    ]
    return [text.format(value) for value, limit, text in limits if value > limit]
