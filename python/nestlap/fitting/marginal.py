"""Chains on the Laplace marginal of theta, which keep that approximation's bias."""

from math import sqrt

from nestlap import _core
from nestlap.control import Control, Length, job, positive_number, settings, whole_number
from nestlap.fitted import Fit
from nestlap.fitting.budget import announced
from nestlap.fitting.refine import fitting
from nestlap.model import Model


def pilot_points(value: object) -> int:
    """A checked `pilot_axis_points`."""
    return whole_number(value, "pilot_axis_points", 1, 1000)


@fitting
def imh(
    model: Model,
    *,
    n_iter: int | None = None,
    warmup: int | None = None,
    thin: int = 1,
    chains: int = 4,
    scale: float = 1.0,
    fd_step: float | None = None,
    pilot_axis_points: int = 5,
    seed: int = 0,
    control: Control | None = None,
) -> Fit:
    """Independence Metropolis on the Laplace marginal of theta. It keeps that marginal's bias.

    Args:
        n_iter: The iterations of each chain, warm-up included. By default the chains run until
            their checks pass twice in a row with an ESS of 1,000, or their budget is spent.
        warmup: The default is half of `n_iter`, or as long as the proposal needs to be fitted.
        thin: The iterations per draw that is kept.
        scale: A multiple of the proposal's spread.
        fd_step: The step behind the curvature at the mode. The default is a share of an sd.
        pilot_axis_points: The points on each axis of the grid that the search starts from.
    """
    control, length = settings(control), Length(n_iter, warmup, chains, thin)
    step = None if fd_step is None else positive_number(fd_step, "fd_step")
    own = positive_number(scale, "scale"), step, pilot_points(pilot_axis_points)
    with job(control, seed, "imh") as work:
        found = model.run(lambda core: _core.imh(core, length, own, work))
    return announced(Fit.from_core(model, "imh", seed, control, found))


@fitting
def nuts(
    model: Model,
    *,
    n_iter: int | None = None,
    warmup: int | None = None,
    chains: int = 4,
    epsilon: float | None = None,
    max_depth: int = 6,
    target_accept: float = 0.8,
    fd_gradient_step: float | None = None,
    pilot_axis_points: int = 5,
    seed: int = 0,
    control: Control | None = None,
) -> Fit:
    """The No-U-Turn sampler on the Laplace marginal of theta. It keeps that marginal's bias.

    Args:
        n_iter: The iterations of each chain, warm-up included. By default the chains run until
            their checks pass twice in a row with an ESS of 1,000, or their budget is spent.
        warmup: The default is half of `n_iter`, or 120.
        epsilon: The step size that tuning starts from, and that stays if there is no warm-up.
            The default is 0.2 over the root of the number of hyperparameters.
        max_depth: The most doublings of a trajectory.
        target_accept: The acceptance rate that the step size is tuned to.
        fd_gradient_step: The half-width by which `Q`, `mu` and the priors are differenced. The
            rest of the gradient is analytic. The default is 0.0005.
        pilot_axis_points: The points on each axis of the grid that the search starts from.
    """
    control, length = settings(control), Length(n_iter, warmup, chains)
    first = 0.2 / sqrt(len(model.theta_names) or 1) if epsilon is None else epsilon
    own = (
        positive_number(first, "epsilon"),
        whole_number(max_depth, "max_depth", 1, 20),
        positive_number(target_accept, "target_accept", 1),
        None if fd_gradient_step is None else positive_number(fd_gradient_step, "fd_gradient_step"),
        pilot_points(pilot_axis_points),
    )
    with job(control, seed, "nuts") as work:
        found = model.run(lambda core: _core.nuts(core, length, own, work))
    return announced(Fit.from_core(model, "nuts", seed, control, found))
