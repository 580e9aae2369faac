"""The default mode: nested Laplace, and the cheapest remedy when it cannot be trusted."""

from collections.abc import Mapping
from math import log10
from typing import Any

from nestlap.control import Control, settings
from nestlap.diagnostics.report import Report
from nestlap.fitted import Fit
from nestlap.fitting.approximate import integrate
from nestlap.fitting.exact import exact
from nestlap.fitting.marginal import imh, nuts
from nestlap.fitting.refine import fitting
from nestlap.model import Model

_INDEPENDENT = 5
"""The most hyperparameters for which independent proposals are accepted often enough."""
_SMALL = 20_000
"""Up to this many rows and effects, sampling is affordable, and a slight doubt is worth it."""


@fitting
def auto(model: Model, *, seed: int = 0, control: Control | None = None) -> Fit:
    """Nested Laplace if it can be trusted, mended by a tilt if that will do, and else sampled."""
    control = settings(control)
    fit = integrate(model, None, True, seed, control)
    report, scores = fit.assess(), fit.scores or {}
    size = sum(len(arm.observed) for arm in model.arms) + sum(b.n_latent for b in model.blocks)
    if doubts := _faults(report, scores["outer"]) or (_doubts(report) if size <= _SMALL else []):
        # With a Gaussian likelihood the Laplace step is exact, and only theta needs sampling.
        over_theta = imh if len(model.theta_names) <= _INDEPENDENT else nuts
        remedy = over_theta if scores["bias"]["size"] == 0 == report.laplace_bias else exact
        fit = remedy(model, seed=seed, control=control)
        reason = f"{fit.mode} sampling, because nested Laplace fell short. {'. '.join(doubts)}."
    elif report.laplace_bias_removed > 0:
        reason = (
            f"nested Laplace, with a measured bias of {report.laplace_bias_removed:.2f} sd taken "
            "out by tilting its weights."
        )
    elif report.findings:
        reason = "nested Laplace, because nothing in its verdict is worth a slower method."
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
    """Usable scores that still put a tenth of an sd at risk."""
    limits = [
        (report.laplace_bias, 0.08, "A posterior mean may be off by {:.2f} sd"),
        (
            report.laplace_bias + 2 * report.laplace_sd_error,
            0.15,
            "A quantile may be off by {:.2f} sd",
        ),
        (report.inner_skew_max, 0.35, "A coefficient has a skewness of {:.2f}"),
        (report.field_skew_max, 0.7, "An effect has a skewness of {:.2f}"),
    ]
    tails = [f.text for f in report.findings if f.score == "inner_pareto_k"]
    return tails + [text.format(value) for value, limit, text in limits if value > limit]
