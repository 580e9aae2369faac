"""Plots of a block's effects: a curve with its band, ranked intervals, or a map."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from nestlap._columns import listed
from nestlap.blocks.base import Block
from nestlap.blocks.chain import Chain
from nestlap.blocks.closure import ClosureBlock
from nestlap.blocks.combination import Combination
from nestlap.blocks.space.field import Matern
from nestlap.blocks.tensor import Tensor
from nestlap.errors import ModelError
from nestlap.plots.canvas import BLUE, GREY, literal, panel
from nestlap.results import Result

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_LABELS = 40
_MAX_CURVES = 10
_MAX_DOTS = 2000


def _block(fit: Result, name: str | None) -> tuple[Block, pd.DataFrame]:
    table = fit.latent(name)
    return next(block for block in fit.model.blocks if name in (None, block.name)), table


def effect(fit: Result, name: str | None, ax: "Axes | None") -> "Axes":
    """See `Plots.effect`."""
    block, table = _block(fit, name)
    block = block.block if isinstance(block, Combination) else block
    if isinstance(block, Tensor):
        return _tensor(block, table, panel(ax, 6.5, 5))
    if type(block) is Matern and block.coordinates.dimension == 2:
        return _surface(block, table, panel(ax, 6.5, 5))
    curves = _curves(block, table)
    if not curves:
        return _ranked(block.name, table, ax)
    ax = panel(ax, 7, 3.6)
    ax.axhline(0, color=GREY, lw=0.6)
    for label, own in curves.items():
        x, colour = _axis(own.index), BLUE if label is None else None
        (line,) = ax.plot(x, own["mean"].to_numpy(), color=colour, label=literal(label))
        if len(curves) <= _MAX_CURVES:
            ax.fill_between(x, own["q2.5"], own["q97.5"], color=line.get_color(), alpha=0.2, lw=0)
    if 1 < len(curves) <= _MAX_CURVES:
        ax.legend(frameon=False)
    if isinstance(x, pd.DatetimeIndex):
        from matplotlib.dates import ConciseDateFormatter

        ax.xaxis.set_major_formatter(ConciseDateFormatter(ax.xaxis.get_major_locator(), x.tz))  # type: ignore[no-untyped-call, unused-ignore]
    ax.margins(x=0)
    band = "mean and 95% band" if len(curves) <= _MAX_CURVES else "means"
    ax.set(xlabel=literal(block.name), ylabel=f"effect: {band}")
    return ax


def _curves(block: Block, table: pd.DataFrame) -> dict[Any, pd.DataFrame]:
    """The table of each curve, if the block or one side of a product runs along an axis."""
    if isinstance(block, Chain | ClosureBlock):
        return {None: table}
    sides = [getattr(block, "block", None), getattr(block, "other", None)]
    along = [level for level, side in enumerate(sides) if isinstance(side, Chain | ClosureBlock)]
    if not along or table.index.nlevels != 2:
        return {}
    across = 1 - along[0]
    return {label: own.droplevel(across) for label, own in table.groupby(level=across, sort=False)}


def _axis(levels: "pd.Index[Any]") -> Any:
    if isinstance(levels, pd.PeriodIndex):
        return levels.to_timestamp()
    if isinstance(levels, pd.TimedeltaIndex):
        return levels / pd.Timedelta(days=1)
    return levels if levels.dtype.kind in "iufM" else [literal(level) for level in levels]


def _ranked(name: str, table: pd.DataFrame, ax: "Axes | None") -> "Axes":
    table = table.sort_values("mean")
    if isinstance(table.index, pd.MultiIndex):
        table = table.iloc[np.argsort(table.index.codes[0], kind="stable")]
    places, few = np.arange(len(table)), len(table) <= _MAX_LABELS
    ax = panel(ax, 6, max(2.5, 1 + 0.2 * len(table)) if few else 5)
    ax.axvline(0, color=GREY, lw=0.6)
    ax.hlines(places, table["q2.5"], table["q97.5"], color=BLUE, alpha=0.4, lw=2 if few else 1)
    ax.plot(table["mean"].to_numpy(), places, "o", color=BLUE, markersize=4 if few else 1.5)
    ax.set_yticks(places if few else [], [literal(each) for each in table.index] if few else [])
    label = literal(name) if few else f"{literal(name)}: {len(table):,} levels, ranked"
    ax.set(xlabel="effect: mean and 95% interval", ylabel=label)
    return ax


def _surface(block: Matern, table: pd.DataFrame, ax: "Axes") -> "Axes":
    (x, y), mean = block.nodes.T, table["mean"].to_numpy()
    if block.mesh is None:
        size = float(np.clip(20_000 / len(x), 1, 50))
        colours: Any = ax.scatter(
            x, y, size, mean, edgecolors=GREY, lw=size / 150, **_centred(mean)
        )
    else:
        corners = block.mesh.triangles.reshape(-1, 3)
        colours = ax.tripcolor(x, y, mean, triangles=corners, shading="gouraud", **_centred(mean))
    ax.figure.colorbar(colours, ax=ax, label=f"{literal(block.name)}: mean", shrink=0.8)
    (left, bottom), (right, top) = block.points.min(axis=0), block.points.max(axis=0)
    pad = 0.03 * np.hypot(right - left, top - bottom)
    ax.set(xlim=(left - pad, right + pad), ylim=(bottom - pad, top + pad), aspect="equal")
    return ax


def _tensor(block: Tensor, table: pd.DataFrame, ax: "Axes") -> "Axes":
    """The mean of a smooth surface, with a dot at each of some of its rows."""
    mean = table["mean"].unstack(0)
    values, x, z = mean.to_numpy(), _axis(mean.columns), _axis(mean.index)
    colours = ax.pcolormesh(x, z, values, shading="gouraud", **_centred(values))
    ax.figure.colorbar(colours, ax=ax, label=f"{literal(block.name)}: mean", shrink=0.8)
    some = slice(None, None, 1 + block.n_rows // _MAX_DOTS)
    dots = [_axis(margin.values[margin.codes[some]]) for margin in block.margins]
    ax.plot(*dots, ".", color="black", markersize=2, alpha=0.5)
    ax.set(xlabel=literal(mean.columns.name), ylabel=literal(mean.index.name))
    ax.margins(0)
    return ax


def _centred(values: Any) -> dict[str, Any]:
    """Colours that diverge from zero, for values on both sides of it."""
    low, high = np.nanmin(values), np.nanmax(values)
    reach = max(-low, high)
    return {"cmap": "RdBu_r", "vmin": -reach, "vmax": reach} if low < 0 < high else {}


def choropleth(
    fit: Result,
    regions: Any,
    values: Any,
    on: str | None,
    column: str,
    ax: "Axes | None",
    style: dict[str, Any],
) -> "Axes":
    """See `Plots.map`."""
    if not hasattr(regions, "total_bounds") or not hasattr(regions, "columns"):
        raise ModelError(f"map: regions must be a GeoDataFrame, not {type(regions).__name__}.")
    series, name, title = _mapped(fit, values, column)
    on = name if on is None and name in regions.columns else on
    if on is not None and on not in regions.columns:
        raise ModelError(f"map: regions has no column {on!r}; it has {listed(regions, 20)}.")
    labels = pd.Index(regions.index if on is None else regions[on])
    if len(absent := series.index[~series.index.isin(labels)]) and not (
        len(absent) < len(series) and labels.isin(series.index).all()
    ):
        raise ModelError(
            f"map: {len(absent)} labels have no shape: {listed(absent)}. The "
            f"{'index' if on is None else f'column {on!r}'} of regions holds {listed(labels)}. "
            "Name the column of labels with on=, or make the labels agree."
        )
    shown = series.reindex(labels).to_numpy(np.float64)
    left, bottom, right, top = regions.total_bounds
    ratio = (top - bottom) / (right - left)
    ax = panel(ax, 7.5, float(np.clip(7 * ratio, 2, 6)) + 1)
    bar = {"label": literal(title), "shrink": 0.6, "aspect": 30, "pad": 0.02}
    bar["orientation"] = "horizontal" if ratio < 0.7 else "vertical"
    defaults = {"legend": True, "edgecolor": GREY, "linewidth": 0.3 if len(shown) < 2000 else 0}
    defaults |= {} if "scheme" in style else {"legend_kwds": bar}
    defaults |= {} if "norm" in style else _centred(shown)
    regions.plot(
        shown, ax=ax, **{"missing_kwds": {"color": "0.9", "hatch": "//"}} | defaults | style
    )
    ax.set_axis_off()
    return ax


def _mapped(fit: Result, values: Any, column: str) -> tuple["pd.Series[float]", Any, str]:
    """The values by region, the name of their labels, and the words for the colour bar."""
    name: Any
    if values is None or isinstance(values, str):
        block, values = _block(fit, values)
        name, title = block.name, f"{block.name} effect: {column}"
    elif isinstance(values, pd.Series):
        name, title = values.index.name, str(values.name or "")
    elif isinstance(values, pd.DataFrame):
        name, title = values.index.name, column
    else:
        raise ModelError("map: values must be a block's name, or a Series indexed by region.")
    if isinstance(values, pd.DataFrame):
        if column not in values:
            raise ModelError(f"map: column must be one of {listed(values)}, not {column!r}.")
        values = values[column]
    if not values.index.is_unique:
        twice = listed(values.index[values.index.duplicated()].unique())
        raise ModelError(f"map: there is more than one value for {twice}. Give one a region.")
    return values, name, title
