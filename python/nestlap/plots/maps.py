"""Maps of a field or of regions: one, or a small one for each time or copy."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import pandas as pd

from nestlap._columns import listed
from nestlap._types import Floats
from nestlap.blocks.base import Block
from nestlap.blocks.space.field import Matern
from nestlap.errors import ModelError
from nestlap.plots.canvas import GREY, INK, literal, named_block, panel, panels
from nestlap.plots.pixels import Pixels
from nestlap.results import Result

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MAX_SITES = 5000
_MAX_MAPS = 24
"""Of more times or copies than this, evenly spaced ones are shown."""


def planar_field(block: Block) -> Matern | None:
    """The Matern field in two coordinates that the block is, or is a product of."""
    sides = (block, getattr(block, "block", None), getattr(block, "other", None))
    return next((s for s in sides if isinstance(s, Matern) and s.coordinates.dimension == 2), None)


def field(
    fit: Result, name: str | None, column: str, levels: Any, ax: "Axes | None"
) -> "Axes | Figure":
    """See `Plots.field`."""
    block, table = named_block(fit, name)
    if (surface := planar_field(block)) is None:
        raise ModelError(f"field: {block.name} is no Matern field in a plane. Use effect or map.")
    title, side = (
        f"{block.name} effect: {column}",
        -1 if surface is getattr(block, "other", None) else 0,
    )
    values, copies = _column(table, column), None
    if values.index.nlevels > 1:
        copies = cast(pd.MultiIndex, values.index).droplevel(side)
    chosen = None if copies is None else _chosen(copies, levels)
    if surface.mesh is None:
        pixels = Pixels.over(surface.points, 1 if chosen is None else len(chosen))
        kriged = pixels.summaries(fit, block, surface, chosen, side)[column].to_numpy()
        maps, shown = kriged.reshape(-1, len(pixels.points)), kriged
    else:
        maps = np.array([values] if chosen is None else [values[copies.isin([c])] for c in chosen])  # type: ignore[union-attr]
        shown = maps[:, np.unique(surface.mesh.interpolation(surface.points, title).indices)]
    colours = colour_scale(shown)

    def draw(ax: "Axes", k: int, size: float) -> Any:
        if surface.mesh is None:
            drawn = pixels.draw(ax, maps[k], colours)
        else:
            (x, y), corners = surface.mesh.vertices.T, surface.mesh.triangles.reshape(-1, 3)
            drawn = ax.tripcolor(x, y, maps[k], triangles=corners, shading="gouraud", **colours)
        _draw_sites(ax, surface.points, size)
        return drawn

    width, height = np.ptp(surface.points, axis=0)
    shape = height / (width or 1)
    if chosen is not None:
        return _small_maps(chosen, shape, draw, f"{title}, with the sites as dots", ax)
    ax = panel(ax, 6.5, float(np.clip(5.2 * shape, 2.5, 6)) + 0.6)
    label = literal(f"{title}, with the sites as dots")
    ax.figure.colorbar(draw(ax, 0, 1.0), ax=ax, label=label, shrink=0.8)
    ax.set(**dict(zip(("xlabel", "ylabel"), map(literal, _axis_names(surface)), strict=True)))
    return ax


def _axis_names(surface: Matern) -> list[str]:
    system = surface.coordinates
    return ["longitude", "latitude"] if system.sphere else list(system.names or ("x", "y"))


def _draw_sites(ax: "Axes", points: Floats, size: float) -> None:
    sites = np.unique(points[:: 1 + len(points) // _MAX_SITES], axis=0)
    dot = size * float(np.clip(40 / np.sqrt(len(sites)), 1, 4))
    ax.plot(sites[:, 0], sites[:, 1], "o", color=INK, markersize=dot, mew=0, alpha=0.6)
    (left, bottom), (right, top) = points.min(axis=0), points.max(axis=0)
    pad = 0.04 * np.hypot(right - left, top - bottom)
    ax.set(xlim=(left - pad, right + pad), ylim=(bottom - pad, top + pad), aspect="equal")


def _chosen(copies: "pd.Index[Any]", levels: Any) -> "pd.Index[Any]":
    """The times or copies to show."""
    distinct = copies.unique()
    if levels is None:
        return distinct[:: -(-len(distinct) // _MAX_MAPS)]
    if not (places := distinct.get_indexer(pd.Index(levels))).size or places.min() < 0:
        raise ModelError(f"levels must list some of {listed(distinct, 12)}, not {listed(levels)}.")
    return distinct[places]


def _small_maps(
    chosen: "pd.Index[Any]",
    shape: float,
    draw: Callable[["Axes", int, float], Any],
    title: str,
    ax: "Axes | None",
) -> "Axes | Figure":
    """A map for each copy, all with one scale of colours. `shape` is a map's height over width."""
    if ax is not None and len(chosen) > 1:
        raise ModelError("ax holds one map. Choose it with levels=[...], or leave ax out.")
    shape = float(np.clip(shape, 0.3, 2))
    columns = min(len(chosen), int(np.ceil(np.sqrt(1.4 * len(chosen) * shape))))
    columns = -(-len(chosen) // -(-len(chosen) // columns))  # The last row is as full as it can be.
    width = min(4.0 / max(shape, 1), 9 / columns)
    if ax is None:
        axes = panels(
            -(-len(chosen) // columns), columns, width + 1 / columns, width * shape + 0.4
        )[1]
    else:
        axes = np.array([[ax]])
    for k, (own, text) in enumerate(zip(axes.flat, _titles(chosen), strict=False)):
        drawn = draw(own, k, (width / 5) ** 0.7)
        own.set_title(literal(text), size="medium")
        own.set(xticks=[], yticks=[], xlabel="", ylabel="")
        own.spines[:].set(visible=True, color="0.85")
    for own in axes.flat[len(chosen) :]:
        own.remove()
    figure: Figure = axes[0, 0].figure
    figure.colorbar(drawn, ax=list(axes.flat[: len(chosen)]), label=literal(title), shrink=0.8)
    return ax or figure


def _titles(chosen: "pd.Index[Any]") -> list[Any]:
    if isinstance(chosen, pd.DatetimeIndex):
        return list(chosen.astype(str))
    numbered = chosen.name and chosen.dtype.kind in "iuf"
    return [f"{chosen.name} {each}" if numbered else each for each in chosen]


def colour_scale(values: Any) -> dict[str, Any]:
    """Colours that diverge from zero for values on both sides of it, and else rise with them."""
    low, high = np.nanmin(values), np.nanmax(values)
    reach = max(-low, high)
    if low < 0 < high:
        return {"cmap": "RdBu_r", "vmin": -reach, "vmax": reach}
    return {"cmap": "viridis", "vmin": low, "vmax": high}


def choropleth(
    fit: Result,
    regions: Any,
    values: Any,
    on: str | None,
    column: str,
    levels: Any,
    ax: "Axes | None",
    style: dict[str, Any],
) -> "Axes | Figure":
    """See `Plots.map`."""
    if not hasattr(regions, "total_bounds") or not hasattr(regions, "columns"):
        raise ModelError(f"map: regions must be a GeoDataFrame, not {type(regions).__name__}.")
    series, name, title = _mapped(fit, values, column)
    on = name if on is None and name in regions.columns else on
    if on is not None and on not in regions.columns:
        raise ModelError(f"map: regions has no column {on!r}; it has {listed(regions, 20)}.")
    labels = pd.Index(regions.index if on is None else regions[on])
    index = series.index
    side = int(np.argmax([index.unique(k).isin(labels).mean() for k in range(index.nlevels)]))
    _check_shapes(index.unique(side), labels, on)
    left, bottom, right, top = regions.total_bounds
    shape = (top - bottom) / (right - left)
    defaults: dict[str, Any] = {"edgecolor": GREY, "linewidth": 0.3 if len(labels) < 2000 else 0}
    defaults |= {"missing_kwds": {"color": "0.9", "hatch": "//"}}
    if index.nlevels == 1:
        ax = panel(ax, 7.5, float(np.clip(7 * shape, 2, 6)) + 1)
        return _one_map(regions, series.reindex(labels), title, shape, ax, defaults, style)
    style = defaults | colour_scale(series) | style

    copies = cast(pd.MultiIndex, index).droplevel(side)
    chosen = _chosen(copies, levels)

    def draw(ax: "Axes", k: int, size: float) -> Any:
        from matplotlib import cm, colors

        rows = copies.isin([chosen[k]])
        own = series[rows].set_axis(index.get_level_values(side)[rows])
        regions.plot(own.reindex(labels).to_numpy(np.float64), ax=ax, **style)
        return cm.ScalarMappable(
            style.get("norm") or colors.Normalize(style["vmin"], style["vmax"]), style["cmap"]
        )

    return _small_maps(chosen, shape, draw, title, ax)


def _check_shapes(valued: "pd.Index[Any]", labels: "pd.Index[Any]", on: str | None) -> None:
    absent = valued[~valued.isin(labels)]
    if len(absent) and not (len(absent) < len(valued) and labels.isin(valued).all()):
        raise ModelError(
            f"map: {len(absent)} labels have no shape: {listed(absent)}. The "
            f"{'index' if on is None else f'column {on!r}'} of regions holds {listed(labels)}. "
            "Name the column of labels with on=, or make the labels agree."
        )


def _one_map(
    regions: Any,
    values: "pd.Series[float]",
    title: str,
    shape: float,
    ax: "Axes",
    defaults: Mapping[str, Any],
    style: dict[str, Any],
) -> "Axes":
    shown = values.to_numpy(np.float64)
    bar = {"label": literal(title), "shrink": 0.6, "aspect": 30, "pad": 0.02}
    bar["orientation"] = "horizontal" if shape < 0.7 else "vertical"
    own = {**defaults, "legend": True} | ({} if "scheme" in style else {"legend_kwds": bar})
    regions.plot(shown, ax=ax, **own | ({} if "norm" in style else colour_scale(shown)) | style)
    ax.set_axis_off()
    return ax


def _column(table: pd.DataFrame, column: str) -> "pd.Series[float]":
    if column not in table:
        raise ModelError(f"column must be one of {listed(table)}, not {column!r}.")
    return table[column]


def _mapped(fit: Result, values: Any, column: str) -> tuple["pd.Series[float]", Any, str]:
    """The values by region, the name of their labels, and the words for the colour bar."""
    name: Any
    if values is None or isinstance(values, str):
        block, values = named_block(fit, values)
        name, title = block.name.partition(":")[0], f"{block.name} effect: {column}"
    elif isinstance(values, pd.Series):
        name, title = values.index.names[0], str(values.name or "")
    elif isinstance(values, pd.DataFrame):
        name, title = values.index.names[0], column
    else:
        raise ModelError("map: values must be a block's name, or a Series indexed by region.")
    if isinstance(values, pd.DataFrame):
        values = _column(values, column)
    if not values.index.is_unique:
        twice = listed(values.index[values.index.duplicated()].unique())
        raise ModelError(f"map: there is more than one value for {twice}. Give one a region.")
    return values, name, title
