"""The mean response against one covariate, by group, over the data."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from nestlap._columns import listed
from nestlap._types import Floats
from nestlap.errors import ModelError
from nestlap.formula import Table
from nestlap.model import population
from nestlap.model.arm import Arm
from nestlap.plots.canvas import GREY, PALETTE, axis, literal, panel, percent, tidy_dates
from nestlap.results import grids
from nestlap.results.predicting import Predicting

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_POINTS = 80
_MAX_LEVELS = 60
_MAX_DOTS = 3000
_BINS = 12
"""The most groups of rows in which a binary response is shown as a proportion."""
_TYPICAL = (0.1, 0.5, 0.9)
"""The quantiles of a numeric `by` at which curves are drawn."""


def response(
    fit: Predicting,
    x: str,
    by: str | None,
    at: Mapping[str, Any],
    data: bool,
    ax: "Axes | None",
    options: dict[str, Any],
) -> "Axes":
    """See `Plots.response`."""
    arm = fit.model.arm(options.get("arm"))
    table, keys = grids.fitted_table(arm), [x] if by is None else [by, x]
    is_factor = grids.covariates(arm, table)
    if x == by or not set(keys) <= set(is_factor):
        raise ModelError(f"response: x and by must be two of the columns {listed(is_factor, 20)}.")
    values = {x: _along(table[x], is_factor[x])}
    if by is not None:
        values[by] = _groups(table[by], is_factor[by])
    options = _defaults(fit, arm, table, [*keys, *at]) | options
    found = fit.predict(fit.grid(**values | dict(at)), by=keys, **options)
    curves = _curves(found, x)
    if len(curves) > len(PALETTE) or (is_factor[x] and len(values[x]) > _MAX_LEVELS):
        raise ModelError(
            f"response: the plot holds {len(PALETTE)} curves and {_MAX_LEVELS} levels. Choose some "
            "with at=, as in at={'group': ['a', 'b']}."
        )
    ax = panel(ax, 7, 4.2)
    order = list(found.index.unique(x)) if is_factor[x] else None
    shown = _observed(arm, options) if data and options.get("scale") != "link" else None
    whole = by is None or (by not in at and _is_continuous(table[by]))
    if shown is not None and whole:
        _draw_data(ax, table[x], shown, order, 0.0, GREY)
    for k, (label, curve) in enumerate(curves.items()):
        shift = 0.6 * ((k + 0.5) / len(curves) - 0.5)
        _draw_curve(ax, curve, order, shift, PALETTE[k], literal(label))
        if shown is not None and not whole:
            own = (table[str(by)] == label).to_numpy()
            _draw_data(ax, table[x][own], shown[own], order, shift, PALETTE[k])
    names = ", ".join(str(name) for name in found.index.names if name != x)
    if shown is not None:
        marker, words = ("x", "observed share") if _is_binary(shown) else (".", "observed")
        ax.plot([], [], marker, color=GREY, label=words)
    if names:
        ax.legend(title=literal(names), frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
    elif shown is not None:
        ax.legend(fontsize="small", handletextpad=0.1)
    if order is not None:
        ax.set_xticks(range(len(order)), [literal(each) for each in order])
        ax.tick_params("x", rotation=90 * (sum(len(str(each)) + 2 for each in order) > 70))
    tidy_dates(ax, axis(found.index.unique(x)))
    interval = f"mean and {percent(options.get('level', 0.95))} interval"
    ax.set(xlabel=literal(x), ylabel=f"{literal(_quantity(arm, options))}\n{interval}")
    return ax


def _is_continuous(column: "pd.Series[Any]") -> bool:
    return column.dtype.kind in "iufmM" and column.nunique() > len(PALETTE)


def _is_binary(y: Floats) -> bool:
    return bool(np.isin(y[~np.isnan(y)], [0, 1]).all())


def _along(column: "pd.Series[Any]", is_factor: bool) -> Any:
    """A factor's levels, the few values that whole numbers or dates take, or an even grid."""
    distinct = grids.levels(column)
    if is_factor or (len(distinct) <= _POINTS and column.dtype.kind != "f"):
        return distinct
    if column.dtype.kind == "f" and (column % 1 != 0).any():
        return np.linspace(column.min(), column.max(), _POINTS)
    return [
        distinct[k] for k in np.unique(np.linspace(0, len(distinct) - 1, 4 * _POINTS).astype(int))
    ]


def _groups(column: "pd.Series[Any]", is_factor: bool) -> Any:
    if is_factor or not _is_continuous(column):
        return grids.levels(column)
    return column.quantile(_TYPICAL, interpolation="nearest").unique()


def _defaults(fit: Predicting, arm: Arm, table: Table, shown: list[str]) -> dict[str, Any]:
    """Blocks whose index is not shown are averaged over if they are groups, and else left out."""
    marginal, exclude = [], []
    for part in arm.parts:
        for (number, _), reader in zip(
            part.reads, part.formula.readers if part.formula else [], strict=True
        ):
            block = fit.model.blocks[number]
            grouped = population.has_levels(block)
            sources = reader.index[:1] if grouped else reader.index
            read = {name for source in sources for name in grids.columns_of(source, table)}
            if grouped and not read <= set(shown):
                marginal.append(block.name)
            elif not (grouped or read & set(shown) or reader.covariates):
                exclude.append(block.name)
    return {"marginal": marginal, "exclude": exclude, "offset": not _is_rate(arm)}


def _is_rate(arm: Arm) -> bool:
    return arm.family.link == "log" and arm.parts[0].offset is not None


def _quantity(arm: Arm, options: Mapping[str, Any]) -> str:
    if options.get("scale") == "link":
        return f"{options.get('part') or arm.name}, on the link scale"
    if arm.family.categories is not None:
        return f"probability of each category of {arm.name}"
    if arm.response.success is not None:
        return f"probability that {arm.name} is {arm.response.success}"
    if arm.response.n_trials is not None:
        return f"{arm.name} per trial"
    return (
        f"{arm.name} per unit of exposure" if _is_rate(arm) and not options["offset"] else arm.name
    )


def _curves(found: pd.DataFrame, x: str) -> dict[Any, pd.DataFrame]:
    """The rows of each group or category, indexed by `x`."""
    others = [name for name in found.index.names if name != x]
    if not others:
        return {"": found}
    groups = found.groupby(level=others if others[1:] else others[0], sort=False, observed=True)
    return {label: own.droplevel(others) for label, own in groups}


def _observed(arm: Arm, options: Mapping[str, Any]) -> Floats | None:
    """The responses on the scale of the curve, and NaN where they were censored."""
    own, offset = arm.response, arm.parts[0].offset
    if arm.family.categories is not None or own.y.ndim > 1:
        return None
    with np.errstate(all="ignore"):
        y = np.where(own.counted & np.equal(*own.ends), own.y / own.trials, np.nan)
    return (
        y / np.exp(offset) if _is_rate(arm) and not options["offset"] and offset is not None else y
    )


def _draw_curve(
    ax: "Axes", curve: pd.DataFrame, order: list[Any] | None, shift: float, colour: str, label: str
) -> None:
    mean, _, low, _, high = curve.to_numpy().T
    if order is None:
        ax.plot(axis(curve.index), mean, color=colour, label=label, zorder=3)
        ax.fill_between(axis(curve.index), low, high, color=colour, alpha=0.2, lw=0, zorder=2)
        return
    places = pd.Index(order).get_indexer(curve.index) + shift
    ax.vlines(places, low, high, color=colour, lw=2, zorder=3)
    ax.plot(places, mean, "o", color=colour, mec="white", markersize=8, label=label, zorder=4)


def _draw_data(
    ax: "Axes", x: "pd.Series[Any]", y: Floats, order: list[Any] | None, shift: float, colour: str
) -> None:
    """Dots for the rows or, for a binary response, for the proportions in groups of them."""
    places = axis(pd.Index(x)) if order is None else pd.Index(order).get_indexer(pd.Index(x))
    rows = pd.DataFrame({"x": places, "y": y}).dropna()
    rows = rows if order is None else rows[rows.x >= 0].assign(x=lambda own: own.x + shift)
    if not len(rows):
        return
    if _is_binary(y):
        few = rows.x.nunique() <= (_BINS if order is None else _MAX_LEVELS)
        bins = rows.x if few else np.floor(rows.x.rank() * _BINS / (len(rows) + 1))
        means = rows.groupby(np.asarray(bins)).mean()
        ax.plot(means.x, means.y, "x", color=colour, markersize=5, zorder=5)
        return
    rows = rows.iloc[:: 1 + len(rows) // _MAX_DOTS]
    jitter = 0 if order is None else np.random.default_rng(0).uniform(-0.06, 0.06, len(rows))
    places = rows.x if order is None else rows.x + jitter
    alpha = float(np.clip(6 / np.sqrt(len(rows)), 0.12, 0.45))
    ax.plot(places, rows.y, "o", color=colour, markersize=3.5, mew=0, alpha=alpha, zorder=1)
