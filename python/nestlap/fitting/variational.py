"""Pathfinder on the Laplace marginal of theta."""

from nestlap import _core
from nestlap.control import Control, job, positive_number, settings, whole_number
from nestlap.fitted import Fit
from nestlap.fitting.marginal import pilot_points
from nestlap.fitting.refine import fitting
from nestlap.model import Model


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
) -> Fit:
    """Pathfinder on the Laplace marginal of theta. It keeps that marginal's bias.

    Args:
        n_draws: The draws that are weighted and resampled, each of which is an inner solve.
        max_lbfgs: The most steps of the quasi-Newton climb.
        lbfgs_tol: The distance to the mode, in posterior sds, at which the climb stops.
        pilot_axis_points: The points on each axis of the grid that the climb starts from.
    """
    control = settings(control)
    own = (
        whole_number(n_draws, "n_draws", 2, 1_000_000),
        whole_number(max_lbfgs, "max_lbfgs", 1),
        positive_number(lbfgs_tol, "lbfgs_tol"),
        pilot_points(pilot_axis_points),
    )
    with job(control, seed, "vi") as work:
        found = model.run(lambda core: _core.vi(core, own, work))
    return Fit.from_core(model, "vi", seed, control, found)
