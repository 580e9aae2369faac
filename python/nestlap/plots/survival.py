"""Survival curves over the Kaplan-Meier estimate."""

from typing import TYPE_CHECKING, Any

import numpy as np

from nestlap._types import Floats
from nestlap.errors import ModelError
from nestlap.families.response import Response
from nestlap.families.risk_sets import RiskSets
from nestlap.plots.canvas import GREY, literal, panel
from nestlap.results import Result
from nestlap.results.questions import ask
from nestlap.results.survival import curve_draws

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_TIMES = 80
_DRAWS = 400
_AVERAGED = 300
"""The most rows of a group whose curves are averaged. They are spread evenly through it."""
_MOST_CURVES = 10


def curves(fit: Result, newdata: Any, by: Any, arm: str | None, ax: "Axes | None") -> "Axes":
    """See `Plots.survival`."""
    own = fit.model.arm(arm)
    if own.response.y.ndim > 1 or own.family.discrete:
        raise ModelError(f"A survival curve is for times, not a {own.family.name} response.")
    each_row = newdata is not None and by is None
    question = ask(fit.model, newdata, arm=arm, by=by, weights=None if each_row else 1.0)
    rows = question.rows if newdata is None else question.rows.with_trials()
    codes = np.arange(len(rows)) if question.grouping is None else question.grouping.codes
    if len(question.labels) > _MOST_CURVES:
        raise ModelError(
            f"That is {len(question.labels):,} curves, and at most {_MOST_CURVES} can be told "
            "apart. Give fewer rows, or a by= with fewer groups."
        )
    ax, counted = panel(ax, 5.6, 3.8), own.response.counted
    seen = own.response.take(counted)
    start = min(float(seen.y.min()), 0.0) if seen.entry is None else float(seen.entry.min())
    times = np.linspace(start, seen.y.max(), _TIMES)
    for k, label in enumerate(question.labels):
        members = np.flatnonzero((codes == k) & (counted if newdata is None else True))
        if not len(members):
            continue
        some = members[:: 1 + (len(members) - 1) // _AVERAGED]
        draws = curve_draws(fit, rows.take(some), times, fit.posterior.enough(_DRAWS))
        if seen.entry is not None:
            draws /= draws[..., :1]  # Nobody was seen before the first entry.
        weights = own.response.counts[some] if newdata is None else None
        name = f"{by} = {label}" if isinstance(by, str) else label if by or each_row else "model"
        _band(ax, times, np.average(draws, 1, weights), literal(name), f"C{k}")
        if newdata is None:
            _kaplan_meier(ax, own.response.take(members), start, f"C{k}")
    if newdata is not None:
        _kaplan_meier(ax, seen, start, GREY)
    if seen.upper is None:
        whose = "" if newdata is None else ", all rows"
        ax.plot([], [], color=GREY, linewidth=0.9, label=f"Kaplan-Meier{whose}")
    ax.set(xlabel=literal(own.name), ylabel="survival, with 95% band", ylim=(0, 1.02))
    ax.legend(frameon=False, fontsize="small")
    return ax


def _band(ax: "Axes", times: Floats, draws: Floats, label: str, colour: str) -> None:
    low, high = np.quantile(draws, [0.025, 0.975], axis=0)
    ax.fill_between(times, low, high, color=colour, alpha=0.2, linewidth=0)
    ax.plot(times, draws.mean(axis=0), color=colour, linewidth=2, label=label)


def _kaplan_meier(ax: "Axes", response: Response, start: float, colour: str) -> None:
    """Draws the estimate, which responses in intervals do not have."""
    if response.upper is None:
        sets = RiskSets(response)
        shares = np.r_[1.0, sets.kaplan_meier()]
        times = np.r_[start, sets.times, response.y.max()]
        ax.step(times, np.r_[shares, shares[-1]], where="post", color=colour, linewidth=0.9)
