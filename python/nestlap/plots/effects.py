"""Plots of a block's effects: a curve with its band, a surface, or ranked intervals."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from nestlap.blocks.base import Block
from nestlap.blocks.chain import Chain
from nestlap.blocks.closure import ClosureBlock
from nestlap.blocks.combination import Combination
from nestlap.blocks.space.field import Matern
from nestlap.blocks.tensor import Tensor
from nestlap.plots import maps
from nestlap.plots.canvas import BLUE, GREY, PALETTE, axis, literal, named_block, panel, tidy_dates
from nestlap.results import Result

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MAX_LABELS = 40
_FAINT: dict[str, Any] = {"color": BLUE, "lw": 0.8, "alpha": 0.5}
_MAX_DOTS = 2000


def effect(fit: Result, name: str | None, ax: "Axes | None") -> "Axes | Figure":
    """See `Plots.effect`."""
    block, table = named_block(fit, name)
    if maps.planar_field(block):
        return maps.field(fit, name, "mean", None, ax)
    block = block.block if isinstance(block, Combination) else block
    if isinstance(block, Tensor):
        return _tensor(block, table, panel(ax, 6.5, 5))
    curves = _curves(block, table)
    if not curves:
        return _ranked(block.name, table, ax)
    ax, few = panel(ax, 7, 3.6), len(curves) <= len(PALETTE)
    ax.axhline(0, color=GREY, lw=0.6)
    for k, (label, own) in enumerate(curves.items()):
        x, style = axis(own.index), {"color": PALETTE[k]} if few else _FAINT
        ax.plot(x, own["mean"].to_numpy(), label=literal(label), **style)
        if few:
            ax.fill_between(x, own["q2.5"], own["q97.5"], alpha=0.2, lw=0, **style)
    along = own.index.name if len(curves) > 1 else None
    across = ", ".join(str(each) for each in table.index.names if each not in (along, None))
    if few and len(curves) > 1:
        ax.legend(title=literal(across), frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
    if own.index.dtype.kind in "iu":
        ax.locator_params("x", integer=True)
    tidy_dates(ax, x)
    ax.margins(x=0)
    shown = "mean and 95% band" if few else f"the mean of each of {len(curves):,} curves"
    ax.set(xlabel=literal(along or block.name), ylabel=f"effect on the linear predictor\n{shown}")
    return ax


def _curves(block: Block, table: pd.DataFrame) -> dict[Any, pd.DataFrame]:
    """The table of each curve, if the block or one side of a product runs along an axis."""
    if isinstance(block, Chain | ClosureBlock):
        return {None: table}
    if isinstance(block, Matern) and block.coordinates.dimension == table.index.nlevels == 1:
        return {None: table.set_axis(pd.Index(block.nodes[:, 0])).sort_index()}
    sides = [getattr(block, "block", None), getattr(block, "other", None)]
    along = [level for level, side in enumerate(sides) if isinstance(side, Chain | ClosureBlock)]
    if not along or table.index.nlevels != 2:
        return {}
    across = 1 - along[0]
    return {label: own.droplevel(across) for label, own in table.groupby(level=across, sort=False)}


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
    ax.set(xlabel="effect on the linear predictor: mean and 95% interval", ylabel=label)
    return ax


def _tensor(block: Tensor, table: pd.DataFrame, ax: "Axes") -> "Axes":
    """The mean of a smooth surface, with a dot at each of some of its rows."""
    mean = table["mean"].unstack(0)
    values, x, z = mean.to_numpy(), axis(mean.columns), axis(mean.index)
    colours = ax.pcolormesh(x, z, values, shading="gouraud", **maps.colour_scale(values))
    ax.figure.colorbar(colours, ax=ax, label=f"{literal(block.name)}: mean", shrink=0.8)
    some = slice(None, None, 1 + block.n_rows // _MAX_DOTS)
    dots = [axis(margin.values[margin.codes[some]]) for margin in block.margins]
    ax.plot(*dots, ".", color="black", markersize=2, alpha=0.5)
    ax.set(xlabel=literal(mean.columns.name), ylabel=literal(mean.index.name))
    ax.margins(0)
    return ax
