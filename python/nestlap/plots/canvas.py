"""What the plots share: colours, panels, literal text and a density estimate."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from nestlap._extras import require
from nestlap._types import Floats
from nestlap.blocks.base import Block
from nestlap.results import Result

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

BLUE, GREY, INK = "#2a6f97", "#8a8a8a", "#222222"
ORANGE = "#d55e00"
PALETTE = (
    BLUE,
    ORANGE,
    "#009e73",
    "#cc79a7",
    "#e69f00",
    "#56b4e9",
    "#5e3c99",
    "#8c6d31",
    INK,
    GREY,
)
"""Colours for groups. The first six stay apart under the common kinds of colour blindness."""
_BINS = 240


def panels(
    rows: int, columns: int, width: float, height: float, **options: Any
) -> "tuple[Figure, Any]":
    """A figure and its table of axes, each of the given size in inches."""
    pyplot = require("matplotlib.pyplot", "plot", "Plotting")
    size = (width * columns, height * rows)
    figure, axes = pyplot.subplots(
        rows, columns, figsize=size, squeeze=False, layout="constrained", **options
    )
    figure.get_layout_engine().set(wspace=0.06, hspace=0.06, w_pad=0.08, h_pad=0.06)
    for ax in axes.flat:
        ax.spines[["top", "right"]].set_visible(False)
    return figure, axes


def panel(ax: "Axes | None", width: float, height: float) -> "Axes":
    """The user's axes, or new ones."""
    return ax or panels(1, 1, width, height)[1][0, 0]


def literal(label: Any) -> str:
    """A label whose dollar signs matplotlib will not read as mathematics."""
    text = ": ".join(map(str, label)) if isinstance(label, tuple) else str(label)
    return text.replace("$", r"\$")


def percent(level: float) -> str:
    """The probability of an interval, as a label gives it."""
    return f"{100 * level:.4g}%"


def axis(levels: "pd.Index[Any]") -> Any:
    """Labels as values that matplotlib can place along an axis."""
    if isinstance(levels, pd.PeriodIndex):
        return levels.to_timestamp()
    if isinstance(levels, pd.TimedeltaIndex):
        return levels / pd.Timedelta(days=1)
    return levels if levels.dtype.kind in "iufM" else [literal(level) for level in levels]


def tidy_dates(ax: "Axes", x: Any) -> None:
    """Gives an axis of dates short ticks, in their own zone."""
    if isinstance(x, pd.DatetimeIndex):
        dates = require("matplotlib.dates", "plot", "Plotting")
        ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(ax.xaxis.get_major_locator(), x.tz))


def named_block(fit: Result, name: str | None) -> tuple[Block, pd.DataFrame]:
    """A block, which need not be named if it is the only one, and the summary of its effects."""
    table = fit.latent(name)
    return next(block for block in fit.model.blocks if name in (None, block.name)), table


def density(values: Floats, weights: Floats | None = None) -> tuple[Floats, Floats]:
    """A kernel estimate over the bulk of weighted values, reflected so that a bound stays sharp."""
    from scipy.ndimage import gaussian_filter1d

    weights = np.full(len(values), 1 / len(values)) if weights is None else weights
    order = np.argsort(values)
    levels = [0.0005, 0.16, 0.84, 0.9995]
    low, lower, upper, high = np.interp(levels, np.cumsum(weights[order]), values[order])
    scale = (upper - lower) / 2 or 1e-6 * (abs(low) or 1.0)
    low, high = max(low, lower - 8 * scale), min(high, upper + 8 * scale)
    mass, edges = np.histogram(values, _BINS, (low, max(high, low + scale)), weights=weights)
    width, step = 1.1 * scale * np.sum(weights**2) ** 0.2, edges[1] - edges[0]
    return edges[:-1] + step / 2, gaussian_filter1d(mass / step, width / step)
