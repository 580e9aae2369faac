"""How well a grid covers the posterior of theta."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from nestlap._records import Saved
from nestlap._types import Bools, Floats, Ints

_COLLAPSED = 2.0
"""A grid with a smaller effective number of cells integrates no uncertainty."""
_MATERIAL = 2.0
"""The multiple of a flat marginal's share at which a boundary node's mass is material."""
_BINS = 10


@dataclass(frozen=True, eq=False)
class Grid(Saved):
    """The solved values of theta behind a fit, and the walls of its axes."""

    saved_as = "fit.grid"

    method: str
    theta: Floats
    log_marginal: Floats
    weights: Floats
    n_iter: Ints
    converged: Bools
    lower: Floats
    upper: Floats

    @property
    def unconverged_share(self) -> float:
        """The share of the density in cells whose solves stopped short of a mode."""
        logs = np.nan_to_num(self.log_marginal, nan=-np.inf, neginf=-np.inf)
        density = np.exp(logs - logs.max(initial=-np.inf))
        return float(density[~self.converged].sum() / density.sum()) if len(logs) else 0.0

    @property
    def is_adaptive(self) -> bool:
        """Whether the cells were placed around the posterior's modes."""
        return self.method in ("lattice", "importance")


@dataclass(frozen=True)
class Edge:
    """One end of an axis, at which the grid stops."""

    axis: str
    side: str
    is_wall: bool
    """Whether the prior stops there too, so that nothing is cut off."""
    holds_mass: bool
    is_railed: bool
    holds_best: bool

    def __str__(self) -> str:
        return f"{self.axis}:{self.side}"


def edges(grid: Grid, points: Floats, weights: Floats, names: Sequence[str]) -> list[Edge]:
    """The ends of a fixed grid's axes, or the walls that an adaptive one reaches.

    An adaptive grid has no nodes on its walls, so bins of the posterior stand in for them.
    """
    found = []
    for j, name in enumerate(names):
        values, walls = points[:, j], (grid.lower[j], grid.upper[j])
        if grid.method == "fixed":
            nodes, node = np.unique(values, return_inverse=True)
            ends, marginal = (nodes[0], nodes[-1]), np.bincount(node, weights)
        elif grid.is_adaptive and np.isfinite(walls).any():
            mean = np.average(values, weights=weights)
            reach = 4 * np.sqrt(np.average((values - mean) ** 2, weights=weights))
            ends = (max(walls[0], mean - reach), min(walls[1], mean + reach))
            marginal = np.histogram(values, _BINS, ends, weights=weights)[0]
        else:
            continue
        for k, side in ((0, "lower"), (-1, "upper")):
            is_wall = bool(ends[0] <= walls[0] if k == 0 else ends[1] >= walls[1])
            if len(marginal) > 1 and (is_wall or not grid.is_adaptive):
                mass = bool(marginal[k] >= min(_MATERIAL / len(marginal), 0.9))
                best = bool(values[np.argmax(weights)] == ends[k])
                found.append(Edge(name, side, is_wall, mass, marginal[k] == marginal.max(), best))
    return found


def describe(grid: Grid, ends: Sequence[Edge], names: Sequence[str]) -> dict[str, Any]:
    """The report's fields on quadrature, regime and placement."""
    if not len(grid.weights):
        return {}
    ess = float(1 / np.sum(grid.weights**2))
    against = [end for end in ends if end.holds_best and ess < _COLLAPSED]
    regime = (
        "spread" if ess >= _COLLAPSED else "collapsed_edge" if against else "collapsed_interior"
    )
    heavy = [str(end) for end in ends if end.holds_mass]
    note = None
    if against:
        note = f"the grid's weight is on one cell at its edge, {', '.join(map(str, against))}"
    elif ess < _COLLAPSED and names:
        note = "the weight is on one value of theta, so its uncertainty is left out"
    elif heavy:
        note = f"the posterior holds material mass at the edge {', '.join(heavy)}"
    declined, placement = {
        "fixed": ("user_grid", "the grid is the one that was asked for, and is never moved"),
        "point": ("not_applicable", "there is one value of theta and no grid"),
    }.get(grid.method, (None, "the cells were placed around the posterior's modes"))
    if not names:
        declined, placement = "no_varying_axis", "the model has no free hyperparameter"
    return {
        "ess_grid": ess,
        "n_grid": len(grid.weights),
        "rel_ess_grid": ess / len(grid.weights),
        "max_weight": float(grid.weights.max()),
        "n_infeasible": int(np.isneginf(grid.log_marginal).sum()),
        "n_unconverged": int((~grid.converged & ~np.isneginf(grid.log_marginal)).sum()),
        "outer_regime": regime,
        "outer_regime_note": note,
        "grid_edge_axes": [end.axis for end in against],
        "grid_edge_sides": [end.side for end in against],
        "grid_edge_mass_axes": heavy,
        "grid_railed_axes": [str(end) for end in ends if end.is_railed],
        "grid_placement": "fixed" if declined else "recentred",
        "grid_recentred_axes": [] if declined else list(names),
        "grid_placement_declined": declined,
        "grid_placement_note": placement,
    }
