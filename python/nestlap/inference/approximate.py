"""Fits whose latent field is a mixture of Laplace approximations."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from nestlap import _core
from nestlap._types import Bools, Floats, Ints
from nestlap.diagnostics.chains import mcmc_diagnostics
from nestlap.diagnostics.grid import Grid
from nestlap.diagnostics.reliability import assess, status
from nestlap.diagnostics.report import Report
from nestlap.diagnostics.status import ConvergenceStatus
from nestlap.errors import ModelError
from nestlap.inference.control import Control, job, settings, whole
from nestlap.inference.posterior import Cloud, Mixture
from nestlap.inference.refine import fitting
from nestlap.inference.result import Fit
from nestlap.model import Model

_TABLE_DRAWS = 1000
_TABLE_EFFECTS = 20_000
"""The most effects for which the per-parameter table is worth its draws."""


class ApproximateFit(Fit):
    """A fit with Gaussian conditionals, and the scores of that approximation."""

    def __init__(
        self, model: Model, mode: str, seed: int, control: Control, found: Mapping[str, Any]
    ) -> None:
        mixture = Mixture(Cloud(**found["nodes"]), **found["mixture"])
        super().__init__(model, mode, seed, control, found, mixture)
        self._grid, self._scores = Grid(**found["grid"]), found["scores"]

    @property
    def pareto_k(self) -> float:
        """The outer k-hat, or NaN if it was declined."""
        return self._assess().pareto_k

    @property
    def pareto_k_is_ess(self) -> float:
        """The effective sample size behind it."""
        return self._assess().pareto_k_is_ess

    def _assess(self) -> Report:
        """The report without what costs draws or calls to the prior."""
        return assess(
            self._grid,
            self._theta.points,
            self._theta.weights,
            self.theta_names,
            self._scores,
            self.concerns,
        )

    def diagnostics(self, pars: Sequence[str] | None = None) -> Report:
        """Whether the fit can be trusted. `pars` restricts the per-parameter table."""
        return self._assess().about(self.summary().index, pars, self._table, self.uninformed)

    def _table(self) -> tuple[pd.DataFrame, int] | str:
        """The Monte Carlo diagnostics of independent draws, and their number; or why not."""
        if len(self._effects) > _TABLE_EFFECTS:
            return f"the fit holds no draws, and it has over {_TABLE_EFFECTS:,} effects"
        try:
            draws = self.draws(_TABLE_DRAWS, self.seed)
        except ModelError as error:
            return str(error)
        summary = self.summary()
        values = np.reshape([draws[name] for name in summary.index], (-1, _TABLE_DRAWS))
        table = mcmc_diagnostics(values.T[None]).set_axis(summary.index)
        return table.assign(mean=summary["mean"], sd=summary["sd"]), _TABLE_DRAWS

    def convergence_status(self) -> ConvergenceStatus:
        """The diagnostics as four checks, each green, yellow or red."""
        return status(replace(self._assess(), uninformed=self.uninformed), self.control.k_samples)


class NestedFit(ApproximateFit):
    """A fit that integrates over theta on a grid, or on an importance sample."""

    @property
    def theta_grid(self) -> Floats:
        """The cells, one a row."""
        return self._grid.theta.copy()

    @property
    def log_marginal(self) -> Floats:
        """Each cell's plain Laplace `log p(y | theta) + log p(theta)`."""
        return self._grid.log_marginal.copy()

    @property
    def weights(self) -> Floats:
        """Each cell's share of the posterior, with corrections and volumes."""
        return self._grid.weights.copy()

    @property
    def n_iter(self) -> Ints:
        """The Newton steps spent on each cell."""
        return self._grid.n_iter.copy()

    @property
    def converged(self) -> Bools:
        """Whether each cell's solve reached a mode. One that did not has no weight."""
        return self._grid.converged.copy()

    def _method(self) -> str:
        kind = "importance draws" if self._grid.method == "importance" else "cells"
        return f"Nested Laplace on {len(self._grid.weights):,} {kind}"


class LaplaceFit(ApproximateFit):
    """One Gaussian at one theta."""

    @property
    def mode_theta(self) -> Floats:
        """That theta."""
        return np.array(self._grid.theta[0])

    def _method(self) -> str:
        return "Laplace approximation at one theta"


def _points(values: Any, model: Model, what: str) -> Floats:
    """Values of theta as rows, from an array or from anything that names the axes."""
    names = model.theta_names
    if hasattr(values, "keys"):
        if set(values.keys()) != set(names):
            raise ModelError(f"{what} names {list(values.keys())}, but the axes are {names}.")
        values = np.transpose([values[name] for name in names])
    try:
        points = np.array(values, np.float64)
    except (TypeError, ValueError) as error:
        raise ModelError(f"{what} must hold numbers: {error}") from error
    if points.ndim < 2:
        points = points.reshape((-1, 1) if len(names) == 1 else (1, -1))
    if points.shape[1:] != (len(names),) or not len(points) or not np.isfinite(points).all():
        raise ModelError(
            f"{what} must have a finite value for each of the {len(names)} axes {names}; "
            f"its shape is {np.shape(values)}."
        )
    return points


@fitting
def laplace(
    model: Model, *, theta: ArrayLike | None = None, seed: int = 0, control: Control | None = None
) -> LaplaceFit:
    """One Gaussian for the latent field, at the mode of theta or at the `theta` given."""
    control = settings(control)
    points = None if theta is None else _points(theta, model, "theta")
    if points is not None and len(points) > 1:
        raise ModelError(f"theta must be one point, not {len(points)}; grid= takes several.")
    point = None if points is None else points[0]
    with job(control, seed, "laplace") as work:
        found = model.run(lambda core: _core.laplace(core, point, work))
    return LaplaceFit(model, "laplace", seed, control, found)


@fitting
def nested_laplace(
    model: Model, *, grid: str | ArrayLike = "auto", seed: int = 0, control: Control | None = None
) -> NestedFit:
    """Integrates the Laplace approximation over theta.

    Args:
        grid: `"auto"` follows the posterior. An int gives that many even points on each axis,
            between its bounds or 2 either side of its start. A matrix gives the cells, one a row.
    """
    cells: int | Floats | None = None
    if isinstance(grid, str):
        if grid != "auto":
            raise ModelError(f"grid must be 'auto', a number of points or a matrix, not {grid!r}.")
    else:
        cells = whole(grid, "grid", 1) if np.isscalar(grid) else _points(grid, model, "grid")
    return integrate(model, cells, False, seed, settings(control))


def integrate(
    model: Model, cells: int | Floats | None, mend: bool, seed: int, control: Control
) -> NestedFit:
    """Nested Laplace. With `mend`, a measured bias is removed where a tilt can do that."""
    with job(control, seed, "nested Laplace") as work:
        found = model.run(lambda core: _core.nested_laplace(core, cells, mend, work))
    return NestedFit(model, "nested_laplace", seed, control, found)
