"""Pathfinder on the Laplace marginal of theta."""

from collections.abc import Mapping
from typing import Any

from nestlap import _core
from nestlap._types import Floats
from nestlap.inference.approximate import ApproximateFit
from nestlap.inference.control import Control, job, settings, whole
from nestlap.inference.refine import fitting
from nestlap.inference.sampled import pilot_points, positive
from nestlap.model import Model


class VariationalFit(ApproximateFit):
    """Importance-weighted draws from a Gaussian fitted to the plain Laplace marginal of theta."""

    mode_theta: Floats
    """Where the climb ended."""
    elbo: float
    """The Gaussian's lower bound on the log evidence, as the Laplace marginal gives it."""
    theta_draws: Floats
    """The draws, resampled by their weights, shaped (1, draw, theta)."""

    def __init__(self, model: Model, seed: int, control: Control, found: Mapping[str, Any]) -> None:
        super().__init__(model, "vi", seed, control, found)
        self.mode_theta, self.elbo = found["mode"], found["elbo"]
        self.theta_draws = found["resampled"][None]

    @property
    def cov(self) -> Floats:
        """The covariance of theta under the weighted draws."""
        centred = self._theta.points - self.theta_mean
        return centred.T @ (centred * self._theta.weights[:, None])

    def _method(self) -> str:
        return f"Pathfinder on the Laplace marginal ({len(self._theta.weights):,} draws)"


@fitting
def vi(
    model: Model,
    *,
    n_draws: int = 1000,
    max_lbfgs: int = 100,
    lbfgs_tol: float = 1e-6,
    pilot_axis_points: int = 5,
    seed: int = 0,
    control: Control | None = None,
) -> VariationalFit:
    """Pathfinder on the Laplace marginal of theta. It keeps that marginal's bias.

    Args:
        n_draws: The draws that are weighted and resampled, each of which is an inner solve.
        max_lbfgs: The most steps of the quasi-Newton climb.
        lbfgs_tol: The distance to the mode, in posterior sds, at which the climb stops.
        pilot_axis_points: The points on each axis of the grid that the climb starts from.
    """
    control = settings(control)
    own = (
        whole(n_draws, "n_draws", 2, 1_000_000),
        whole(max_lbfgs, "max_lbfgs", 1),
        positive(lbfgs_tol, "lbfgs_tol"),
        pilot_points(pilot_axis_points),
    )
    with job(control, seed, "vi") as work:
        found = model.run(lambda core: _core.vi(core, own, work))
    return VariationalFit(model, seed, control, found)
