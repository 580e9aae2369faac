"""Fits whose latent field is a mixture of Gaussians, Laplace's or those of EP."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from nestlap import _core
from nestlap._types import Floats
from nestlap.control import Control, job, settings, whole_number
from nestlap.errors import ModelError
from nestlap.fitted import Fit
from nestlap.fitting.refine import fitting
from nestlap.model import Model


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
) -> Fit:
    """One Gaussian for the latent field, at the mode of theta or at the `theta` given."""
    control = settings(control)
    points = None if theta is None else _points(theta, model, "theta")
    if points is not None and len(points) > 1:
        raise ModelError(f"theta must be one point, not {len(points)}; grid= takes several.")
    point = None if points is None else points[0]
    with job(control, seed, "laplace") as work:
        found = model.run(lambda core: _core.laplace(core, point, work))
    return Fit.from_core(model, "laplace", seed, control, found)


@fitting
def nested_laplace(
    model: Model, *, grid: str | ArrayLike = "auto", seed: int = 0, control: Control | None = None
) -> Fit:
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
        cells = whole_number(grid, "grid", 1) if np.isscalar(grid) else _points(grid, model, "grid")
    return integrate(model, cells, False, seed, settings(control))


@fitting
def ep(model: Model, *, seed: int = 0, control: Control | None = None) -> Fit:
    """Integrates over theta with expectation propagation in place of the Laplace step.

    It is for binary data and sparse counts, on which the Laplace approximation is biased.

    Raises:
        FitError: If the sweeps do not settle, as where a likelihood is far from log-concave.
    """
    control = settings(control)
    with job(control, seed, "expectation propagation") as work:
        found = model.run(lambda core: _core.ep(core, work))
    return Fit.from_core(model, "ep", seed, control, found)


def integrate(
    model: Model, cells: int | Floats | None, mend: bool, seed: int, control: Control
) -> Fit:
    """Nested Laplace. With `mend`, a measured bias is removed where a tilt can do that."""
    with job(control, seed, "nested Laplace") as work:
        found = model.run(lambda core: _core.nested_laplace(core, cells, mend, work))
    return Fit.from_core(model, "nested_laplace", seed, control, found)
