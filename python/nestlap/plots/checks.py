"""Plots that check a fit: against its data, and by its own diagnostics."""

import textwrap
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from nestlap._types import Floats
from nestlap.comparison import criteria
from nestlap.control import whole_number
from nestlap.diagnostics.reliability import BIAS_BANDS, K_BANDS, SKEW_BANDS
from nestlap.errors import ModelError
from nestlap.plots.canvas import BLUE, GREY, INK, literal, panel, panels
from nestlap.results import Result
from nestlap.results.questions import Question

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_BANDS = {"good": "#bfe3cd", "ok": "#fbe7b0", "unreliable": "#f3c1bb"}
_BINS = 30


def predictive(fit: Result, n: int, arm: str | None, seed: int) -> "Figure":
    """See `Plots.predictive`."""
    own = fit.model.arm(arm)
    y = own.response.y[own.observed]
    if y.ndim > 1:
        raise ModelError("This check needs a response of one column; see posterior_predictive().")
    pit = np.asarray(criteria.pit(fit, arm, seed), np.float64)
    # A censored time is no draw from the distribution that the replicates follow.
    censored = not own.response.complete
    with fit.predictor(Question.about(fit.model.rows(None, arm)), seed) as predictor:
        new = None if censored else predictor.responses(whole_number(n, "n", 1))[:, own.observed]
    figure, (axes,) = panels(1, 1 if new is None else 2, 4.8, 3.6)
    if new is not None:
        _frequencies(axes[0], y, new, own.family.discrete)
        axes[0].set(xlabel=literal(own.name), ylabel="rows", title="Data and replicates")
    _calibration(axes[-1], pit)
    return figure


def _frequencies(ax: "Axes", y: Floats, new: Floats, discrete: bool) -> None:
    low, high = np.quantile(new, [0.002, 0.998])
    span = np.ptp(y) or 1.0
    low, high = np.clip(low, y.min() - span, y.min()), np.clip(high, y.max(), y.max() + span)
    bins = int(np.clip(2 * np.sqrt(len(y)), 8, _BINS))
    edges = np.linspace(low, high, bins + 1)
    if discrete:
        step = np.ceil((high - low + 1) / _BINS)
        edges = np.arange(np.floor(low), high + step + 0.5, step) - 0.5
        ax.locator_params("x", integer=True)
    counts = [np.histogram(each, edges)[0] for each in new]
    lower, middle, upper = np.quantile(counts, [0.05, 0.5, 0.95], axis=0)
    band = "replicates: median and 90%"
    ax.stairs(upper, edges, baseline=lower, fill=True, color=BLUE, alpha=0.25, label=band)
    ax.hlines(middle, edges[:-1], edges[1:], color=BLUE)
    centres, seen = (edges[1:] + edges[:-1]) / 2, np.histogram(y, edges)[0]
    ax.plot(centres, seen, "o", color=INK, markersize=4, label="data", clip_on=False)
    ax.set_ylim(0, 1.25 * max(upper.max(), seen.max()))
    ax.legend(frameon=False, fontsize="small")


def _calibration(ax: "Axes", pit: Floats) -> None:
    x, n = np.linspace(0, 1, 201), len(pit)
    reach = 1.96 * np.sqrt(x * (1 - x) / n)
    ax.fill_between(
        x, -reach, reach, color=BLUE, alpha=0.2, lw=0, label="pointwise 95% if calibrated"
    )
    ax.axhline(0, color=GREY, lw=0.6)
    ax.plot(x, np.searchsorted(np.sort(pit), x, "right") / n - x, color=INK, lw=1.2)
    ax.set(xlabel="PIT", ylabel="ECDF less uniform", title="Leave-one-out calibration", xlim=(0, 1))
    ax.margins(y=0.2)
    ax.legend(frameon=False, fontsize="small", loc="upper right")


def _scores(fit: Result) -> Iterator[tuple[str, float, tuple[float, float, float], str | None]]:
    """Each score's name and value, where its three bands start, and its band if that is known."""
    r = fit.diagnostics()
    if fit.run and len(table := fit.run.checks(fit.parameter_names)):
        yield "largest R-hat", table["rhat"].max(), (1, 1.01, 1.05), None
        yield "least bulk ESS", table["ess_bulk"].min(), (2000, 400, 100), None
        yield "least tail ESS", table["ess_tail"].min(), (2000, 400, 100), None
    yield "outer k-hat", r.pareto_k, (0, *K_BANDS), r.pareto_k_band
    yield "inner k-hat", r.inner_pareto_k, (0, *K_BANDS), r.inner_pareto_k_band
    yield "inner skewness", r.inner_skew_max, (0, *SKEW_BANDS), r.inner_skew_band
    yield "Laplace bias, in sds", r.laplace_bias, (0, *BIAS_BANDS), r.laplace_bias_band


def diagnostics(fit: Result, ax: "Axes | None") -> "Axes":
    """See `Plots.diagnostics`."""
    scores = [score for score in _scores(fit) if score[3] or not np.isnan(score[1])]
    verdict, _, *notes = str(fit.diagnostics()).splitlines()
    notes = [line for note in notes for line in textwrap.wrap(note.strip(), 80)]
    ax = panel(ax, 7.5, 1.1 + 0.55 * len(scores) + 0.18 * len(notes))
    for row, (_, value, (best, first, second), band) in enumerate(scores):
        ax.barh(row, 1, 0.42, [0, 1, 2], color=list(_BANDS.values()))
        for edge, limit in ((1, first), (2, second)):
            ax.text(edge, row + 0.25, f"{limit:g}", color=GREY, size=8, ha="center", va="top")
        sign = np.sign(second - first)
        limits = sign * np.array([best, first, second, 2 * second - first])
        place = np.interp(sign * value, limits, [0.04, 1, 2, 2.96])
        text = f"{value:,.0f}" if value > 99 else f"{value:.3f}"
        if band == "good" and not place <= 1:
            place, text = 0.04, "uniform weights"
        ax.plot(place, row, "o", color=INK)
        ax.text(3.06, row, text, va="center")
    ax.set_yticks(range(len(scores)), [name for name, *_ in scores])
    ax.set_xticks([0.5, 1.5, 2.5], ["good", "caution", "unreliable"] if scores else [""] * 3)
    ax.set(xlim=(0, 3.7), ylim=(max(len(scores), 1) - 0.4, -0.5))
    ax.set_xlabel(literal("\n".join(notes)), loc="left", size="small", ma="left", labelpad=8)
    ax.set_title(textwrap.fill(verdict, 60), loc="left", weight="bold", size="medium")
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    return ax
