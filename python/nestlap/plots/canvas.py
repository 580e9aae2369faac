"""What the plots share: colours, panels, literal text and a density estimate."""

from typing import TYPE_CHECKING, Any

import numpy as np

from nestlap._extras import require
from nestlap._types import Floats

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

BLUE, GREY, INK = "#2a6f97", "#8a8a8a", "#222222"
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
