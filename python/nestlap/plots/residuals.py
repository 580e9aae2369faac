"""Plots of what a fit misses: quantile residuals, and a rootogram for counts."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from nestlap._types import Floats
from nestlap.comparison import criteria
from nestlap.comparison.explained import SMOOTHS
from nestlap.errors import ModelError
from nestlap.plots.canvas import BLUE, GREY, INK, ORANGE, axis, literal, panel, panels, tidy_dates
from nestlap.results import grids
from nestlap.results.predicting import Predicting

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MAX_DOTS = 5000
_BINS = 12
_ROWS_A_BIN = 25
_REPLICATED = 4_000_000
"""The number of replicates times rows that a rootogram aims for."""
_MAX_BARS = 50


def residuals(fit: Predicting, against: str | None, arm: str | None, seed: int | None) -> "Figure":
    """See `Plots.residuals`."""
    own = fit.model.arm(arm)
    found = criteria.residuals(fit, own.name, seed)
    if against is None:
        x, label = _without_groups(fit, arm), "linear predictor, without latent effects"
    else:
        x, label = grids.fitted_table(own)[against], against
    values = np.full(len(x), np.nan)
    values[own.observed if len(found) < len(x) else slice(None)] = found.to_numpy()
    rows = pd.DataFrame({"x": x.array, "residual": values}).dropna()
    figure, ((left, right),) = panels(1, 2, 4.6, 3.8, sharey=True)
    _against_normal(left, np.sort(rows.residual.to_numpy()))
    _against_column(right, rows)
    right.set_xlabel(literal(label))
    figure.legend(loc="outside lower center", ncols=3, frameon=False, fontsize="small")
    return figure


def _without_groups(fit: Predicting, arm: str | None) -> "pd.Series[float]":
    """A row's own response pulls its effects, and would make a trend where the model is right."""
    blocks = [block.name for block in fit.model.blocks if block.kind not in SMOOTHS]
    return fit.predict(scale="link", arm=arm, exclude=blocks)["mean"]


def _against_normal(ax: "Axes", values: Floats) -> None:
    from scipy import special

    n = len(values)
    scores = special.ndtri((np.arange(n) + 0.5) / n)
    # Evenly spaced scores keep the tails when a large sample is thinned.
    ranks = np.unique(
        np.searchsorted(scores, np.linspace(scores[0], scores[-1], _MAX_DOTS)).clip(0, n - 1)
    )
    band = [special.ndtri(special.betaincinv(ranks + 1, n - ranks, p)) for p in (0.025, 0.975)]
    label = "pointwise 95% band if the model is right"
    ax.fill_between(scores[ranks], *band, color=BLUE, alpha=0.2, lw=0, label=label)
    ax.axline((0, 0), slope=1, color=GREY, lw=0.6)
    ax.plot(scores[ranks], values[ranks], "o", color=INK, markersize=2.5, mew=0)
    ax.set(xlabel="normal quantile", ylabel="leave-one-out quantile residual")


def _against_column(ax: "Axes", rows: pd.DataFrame) -> None:
    from scipy import special

    count = int(np.clip(len(rows) // _ROWS_A_BIN, 2, _BINS))
    if rows.x.dtype.kind not in "iufmM":
        codes, levels = pd.factorize(rows.x, sort=True)
        ax.set_xticks(range(len(levels)), [literal(each) for each in levels])
        ax.tick_params("x", rotation=90 * (sum(len(str(each)) + 2 for each in levels) > 50))
        rows, count = rows.assign(x=codes), len(levels)
    rows = rows.assign(x=axis(pd.Index(rows.x)))
    some = rows.iloc[:: 1 + len(rows) // _MAX_DOTS]
    ax.plot(some.x, some.residual, "o", color=INK, markersize=2.5, mew=0, alpha=0.4)
    bins = rows.x if rows.x.nunique() <= count else rows.x.rank() * count // (len(rows) + 1)
    grouped = rows.groupby(np.asarray(bins))
    for p in (0.25, 0.5, 0.75):
        names = ("quartiles of the residuals", "their expected values") if p == 0.5 else ("", "")
        ax.plot(
            grouped.x.median(), grouped.residual.quantile(p), ".-", color=ORANGE, label=names[0]
        )
        ax.axhline(special.ndtri(p), color=GREY, lw=0.8, linestyle="--", label=names[1])
    tidy_dates(ax, pd.Index(rows.x))


def rootogram(
    fit: Predicting, n: int | None, arm: str | None, seed: int | None, ax: "Axes | None"
) -> "Axes":
    """See `Plots.rootogram`."""
    own = fit.model.arm(arm)
    if not own.family.discrete or own.response.y.ndim > 1:
        raise ModelError("A rootogram is for counts. For other responses use plot.predictive().")
    counted = own.response.counted
    y, weights = own.response.y[counted], own.response.counts[counted]
    n = int(np.clip(_REPLICATED // len(counted), 50, 400)) if n is None else n
    new = fit.posterior_predictive(n, seed=seed, arm=arm)[:, counted]
    low = min(y.min(), np.quantile(new, 0.001))
    high = max(np.quantile(y, 0.99), np.quantile(new, 0.99), low + 1)
    step = np.ceil((high - low + 1) / _MAX_BARS)
    starts = np.arange(np.floor(low), high + step + 0.5, step)
    open_ended = max(y.max(), new.max()) > starts[-1]
    starts = starts if open_ended else starts[starts <= max(y.max(), new.max())]

    def frequencies(values: Floats) -> Any:
        return np.bincount(np.searchsorted(starts[1:], values, "right"), weights, len(starts))

    replicates = np.array([frequencies(each) for each in new])
    seen, expected = np.sqrt(frequencies(y)), np.sqrt(replicates.mean(axis=0))
    ends = expected - np.sqrt(np.quantile(replicates, [0.025, 0.975], axis=0))
    ax, x = panel(ax, 6.8, 4), starts + (step - 1) / 2
    bars: dict[str, Any] = {"color": "0.82", "edgecolor": GREY, "lw": 0.5}
    ax.bar(x, seen, 0.85 * step, expected - seen, label="observed, hung from the expected", **bars)
    label = "where a bar should end, 95%"
    ax.fill_between(
        x, ends[0], ends[1], color=ORANGE, alpha=0.25, lw=0, step="mid", zorder=2, label=label
    )
    ax.plot(x, expected, "o-", color=BLUE, markersize=4, label="expected")
    ax.axhline(0, color=INK, lw=0.6)
    ax.locator_params("x", integer=True)
    rest = f" (the last bar is {starts[-1]:g} or more)" if open_ended else ""
    ax.set(xlabel=literal(own.name) + rest, ylabel="square root of the number of rows")
    ax.use_sticky_edges = False
    ax.legend(frameon=False, fontsize="small")
    return ax
