"""Plots of coefficients and hyperparameters: marginals, the grid and traces."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from nestlap import _core
from nestlap._columns import listed
from nestlap._types import Floats
from nestlap.comparison.sensitivity import THRESHOLD, sensitivity
from nestlap.control import job
from nestlap.errors import ModelError
from nestlap.plots.canvas import BLUE, GREY, INK, ORANGE, density, literal, panels
from nestlap.results import Result
from nestlap.results.posterior import Functions, Mixture

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MAX_PANELS = 36
_MAX_AXES = 6
_PRIOR_DRAWS = 100_000


def chosen_names(
    names: Sequence[str], pars: Sequence[str] | None, most: int = _MAX_PANELS
) -> list[str]:
    """The parameters that a plot is asked for, by default all."""
    chosen = list(names) if pars is None else [pars] if isinstance(pars, str) else list(pars)
    if unknown := [name for name in chosen if name not in names]:
        raise ModelError(
            f"No parameter is named {listed(unknown)}. There are: {listed(names, 20)}."
        )
    if not 1 <= len(chosen) <= most:
        raise ModelError(
            f"This plot holds 1 to {most} parameters, not {len(chosen)}. Choose with pars=."
        )
    return chosen


def _coefficients(fit: Result) -> Floats:
    """Draws of each coefficient's marginal."""
    with job(fit.control, fit.seed, "marginals") as work:
        found = fit.posterior.components(fit.model, Functions.coefficients(fit.model), work)
    return found.spread(20_000) if isinstance(fit.posterior, Mixture) else found.mean


def _slice(fit: Result, core: _core.Model, axis: int) -> tuple[Floats, Floats]:
    """Points along one axis through the posterior mean, and the prior's mass between them."""
    (*_, lower, upper), sd = core.axes()[axis], fit.theta_sd[axis] or 0.1
    reach = np.arcsinh(max(20 / sd, 20))
    steps = fit.theta_mean[axis] + sd * np.sinh(np.linspace(-reach, reach, 801))
    edges = np.unique(steps.clip(lower, upper))
    points = np.tile(fit.theta_mean, (len(edges), 1))
    points[:, axis] = edges
    logs = np.array([core.log_prior(point) for point in (points[1:] + points[:-1]) / 2])
    mass = np.nan_to_num(np.exp(logs - np.nanmax(logs))) * np.diff(edges)
    return points, mass / mass.sum()


def _prior(fit: Result, place: int, x: Floats) -> tuple[Floats, Floats]:
    """A hyperparameter's prior density on the reported scale, at least over the range of `x`."""

    def find(core: _core.Model) -> tuple[Floats, Floats]:
        nudged = _core.report(core, fit.theta_mean + 0.01 * np.eye(len(fit.theta_names)))[:, place]
        axes = np.flatnonzero(nudged != _core.report(core, fit.theta_mean[None])[0, place])
        if len(axes) <= 1:
            points, mass = _slice(fit, core, axes[0] if len(axes) else place)
            values = _core.report(core, points)[:, place]
            return (values[1:] + values[:-1]) / 2, mass / np.abs(np.diff(values))
        # It is a function of several axes, as the sds of centred slopes are, so draw them.
        draws, rng = np.tile(fit.theta_mean, (_PRIOR_DRAWS, 1)), np.random.default_rng(0)
        for axis in axes.tolist():
            points, mass = _slice(fit, core, axis)
            below = np.append(0, np.cumsum(mass))
            draws[:, axis] = np.interp(rng.random(_PRIOR_DRAWS), below, points[:, axis])
        values = _core.report(core, draws)[:, place]
        span = (x[0], x[-1]) if fit.theta_sd.any() else np.nanquantile(values, [0, 0.99])
        counts, edges = np.histogram(values, 16, (span[0], span[1]))
        return (edges[1:] + edges[:-1]) / 2, counts / (_PRIOR_DRAWS * np.diff(edges))

    with np.errstate(all="ignore"):
        return fit.model.run(find)


def marginals(fit: Result, pars: Sequence[str] | None) -> "Figure":
    """See `Plots.marginals`."""
    model, table = fit.model, fit.summary()
    chosen, p = chosen_names(list(table.index), pars), len(model.coef_names)
    beta = _coefficients(fit) if set(chosen) & set(model.coef_names) else np.empty((0, p))
    reported = model.run(lambda core: _core.report(core, fit.theta.points))
    margins = [margin for part in model.parts for margin in part.prior_margins()]
    columns = min(len(chosen), 3 if len(chosen) in (5, 6, 9) else 4)
    figure, axes = panels(-(-len(chosen) // columns), columns, 3.0, 2.3)
    for ax, name in zip(axes.flat, chosen, strict=False):
        place = list(table.index).index(name)
        _, sd, low, median, high = table.to_numpy()[place]
        ax.set(title=literal(name), yticks=[])
        ax.spines["left"].set_visible(False)
        ax.locator_params("x", nbins=5)
        if place < p:
            x, y = density(beta[:, place])
            prior = x, margins[place].pdf(x)
        else:
            x, y = density(reported[:, place - p], fit.theta.weights)
            prior = _prior(fit, place - p, x)
        if sd > 0:
            ax.plot(x, y, color=BLUE, label="posterior")
            inside = (x >= low) & (x <= high)
            ax.fill_between(x, y, where=inside, color=BLUE, alpha=0.2, lw=0, label="95% interval")
            ax.set(xlim=(x[0], x[-1]), ylim=(0, 1.1 * y.max()))
        else:
            ax.axvline(median, color=BLUE, label="posterior")
            reach = abs(median) or 1.0
            near = prior[1][np.abs(prior[0] - median) < reach]
            top = np.max(near, where=np.isfinite(near), initial=1e-300)
            ax.set(xlim=(median - reach, median + reach), ylim=(0, 1.5 * top))
        ax.plot(*prior, color=GREY, linestyle="--", label="prior", clip_on=True, zorder=3)
    for ax in axes.flat[len(chosen) :]:
        ax.remove()
    entries = axes[0, 0].get_legend_handles_labels()
    figure.legend(*entries, loc="outside lower center", ncols=min(3, columns + 1), frameon=False)
    return figure


def sensitivities(fit: Result, pars: Sequence[str] | None) -> "Figure":
    """See `Plots.sensitivity`."""
    chosen = chosen_names(fit.parameter_names, pars)
    figure, table = marginals(fit, chosen), sensitivity(fit).loc[chosen]
    figure.set_figheight(1.15 * figure.get_figheight())
    for ax, (prior, likelihood, diagnosis) in zip(figure.axes, table.to_numpy(), strict=True):
        flagged = prior >= THRESHOLD
        text = (
            f"sensitivity: prior {prior:.2f}, likelihood {likelihood:.2f}\n" if prior >= 0 else ""
        )
        text += "not sensitive to the priors" if diagnosis == "-" else diagnosis
        ax.set_xlabel(text, size="small", color=ORANGE if flagged else INK)
    return figure


def grid(fit: Result) -> "Figure":
    """See `Plots.grid`."""
    if not (fit.cells and fit.is_nested and fit.theta_names):
        raise ModelError(
            "This fit has no grid: that takes mode='nested_laplace' and a free hyperparameter."
        )
    names, order = (
        [literal(name) for name in fit.theta_names[:_MAX_AXES]],
        fit.cells.weights.argsort(),
    )
    theta, weights, title = fit.cells.theta[order], fit.cells.weights[order], fit.method
    if len(names) == 1:
        figure, ((ax,),) = panels(1, 1, 6, 3.5)
        ax.vlines(theta[:, 0], 0, weights, color=BLUE, lw=1)
        ax.plot(theta[:, 0], weights, "o", color=BLUE, clip_on=False)
        ax.set(xlabel=names[0], ylabel="weight", ylim=(0, None), title=title)
        return figure
    side = len(names) - 1
    size = 2.2 + 2.4 / side
    figure, axes = panels(side, side, size + 1 / side, size, sharex="col", sharey="row")
    sizes = 3 + min(160 / side, 30_000 / len(weights)) * weights / weights.max()
    style = {"cmap": "viridis_r", "vmin": 0, "vmax": weights.max(), "edgecolors": GREY}
    for (row, column), ax in np.ndenumerate(axes):
        if column > row:
            ax.remove()
            continue
        dots = ax.scatter(theta[:, column], theta[:, row + 1], sizes, weights, lw=0.3, **style)
        ax.set_xlabel(names[column].replace("[", "\n["), size="small")
        ax.set_ylabel(names[row + 1].replace("[", "\n["), size="small")
        ax.label_outer()
    figure.colorbar(dots, ax=figure.axes, label="weight", shrink=0.7)
    more = len(fit.theta_names) > _MAX_AXES
    figure.suptitle(f"{title}: the first {_MAX_AXES} axes" if more else title)
    return figure


def trace(fit: Result, pars: Sequence[str] | None) -> "Figure":
    """See `Plots.trace`."""
    if fit.run is None:
        raise ModelError("This fit has no chains to trace. Fit with mode='exact', 'imh' or 'nuts'.")
    names, draws = fit.run.traces(fit.parameter_names)
    chosen = chosen_names(list(names), pars)
    figure, axes = panels(len(chosen), 2, 4.5, 1.5, sharey="row", width_ratios=[6, 1])
    for (line, side), name in zip(axes, chosen, strict=True):
        for chain in draws[:, :, list(names).index(name)]:
            line.plot(chain, lw=0.5, alpha=0.7)
            side.plot(*density(chain)[::-1], lw=1)
        line.set_title(literal(name), loc="left", fontsize="medium")
        line.margins(x=0)
        side.set_axis_off()
    axes[-1, 0].set_xlabel("draw")
    return figure
