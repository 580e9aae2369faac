"""Estimates with their intervals, one under another."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from nestlap.errors import ModelError
from nestlap.plots.canvas import BLUE, GREY, INK, literal, panel, percent
from nestlap.plots.parameters import chosen_names
from nestlap.results import Result

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_ROWS = 100


def forest(
    fit: Result, estimates: Any, ratio: bool, label: str | None, ax: "Axes | None"
) -> "Axes":
    """See `Plots.forest`."""
    table = _table(fit, estimates)
    ends = [str(name) for name in table.columns if str(name).startswith("q")]
    if len(ends) != 3 or not 1 <= len(table) <= _MAX_ROWS:
        raise ModelError(
            f"forest takes the names of 1 to {_MAX_ROWS} parameters, or a table of as many rows "
            "from summary, contrast, hypothesis or predict."
        )
    low, median, high = table[ends].to_numpy(np.float64).T
    if ratio and not isinstance(estimates, pd.DataFrame):
        low, median, high = np.exp([low, median, high])
    if ratio and low.min() <= 0:
        raise ModelError("forest: ratio=True needs a table of ratios, and this one goes below 0.")
    places, ax = np.arange(len(table)), panel(ax, 7, 1.1 + 0.3 * len(table))
    ax.axvline(float(ratio), color=GREY, lw=0.8, linestyle="--")
    ax.hlines(places, low, high, color=BLUE, lw=2)
    ax.plot(median, places, "s", color=BLUE, markersize=6)
    ax.set_yticks(places, [literal(each) for each in table.index])
    for place, row in enumerate(zip(median, low, high, strict=True)):
        where = ax.get_yaxis_transform()
        ax.text(1.03, place, _numbers(*row), transform=where, va="center", color=INK, size="small")
    if ratio:
        _ratio_axis(ax, min(low.min(), 1), max(high.max(), 1))
    label = label or ("ratio" if ratio else "estimate")
    interval = percent((float(ends[2][1:]) - float(ends[0][1:])) / 100)
    names = ", ".join(str(name) for name in table.index.names if name not in (None, "hypothesis"))
    ax.set(xlabel=f"{literal(label)}: median and {interval} interval", ylabel=literal(names))
    ax.set_ylim(len(table) - 0.5, -0.5)
    ax.tick_params("y", length=0)
    ax.spines["left"].set_visible(False)
    return ax


def _table(fit: Result, estimates: Any) -> pd.DataFrame:
    if isinstance(estimates, pd.DataFrame):
        return estimates
    names = fit.model.coef_names
    slopes = [
        name
        for name in names
        if name.rpartition(".")[2] != "Intercept" and "threshold[" not in name
    ]
    return fit.summary().loc[
        chosen_names(
            fit.parameter_names, (slopes or names) if estimates is None else estimates, _MAX_ROWS
        )
    ]


def _numbers(median: float, low: float, high: float) -> str:
    """The three to the second significant digit of the interval's width."""
    width = min(high - low, 10 * (median - low)) or 1.0
    decimals = max(0, 2 - int(np.floor(np.log10(3 * width))) if np.isfinite(width) else 0)
    style = f",.{decimals}f" if decimals < 7 and abs(median) < 1e7 else ".3g"
    return f"{median:{style}} ({low:{style}} to {high:{style}})".replace("-", "\N{MINUS SIGN}")


def _ratio_axis(ax: "Axes", low: float, high: float) -> None:
    from matplotlib import ticker

    ax.set_xscale("log")
    steps = (1, 2, 5) if high / low < 500 else (1,)
    narrow = high / low < 5
    ax.xaxis.set_major_locator(ticker.MaxNLocator(6) if narrow else ticker.LogLocator(subs=steps))
    ax.xaxis.set_major_formatter(ticker.StrMethodFormatter("{x:g}"))
    ax.xaxis.set_minor_locator(ticker.NullLocator())
