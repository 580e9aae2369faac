"""Chains on the Laplace marginal of theta, which keep that approximation's bias."""

from collections.abc import Mapping
from dataclasses import replace
from math import sqrt
from typing import Any

import numpy as np
import pandas as pd

from nestlap import _core
from nestlap._types import Floats, Ints
from nestlap.diagnostics.report import Report
from nestlap.diagnostics.sampling import Run
from nestlap.inference.approximate import ApproximateFit
from nestlap.inference.control import Control, job, settings, whole
from nestlap.inference.refine import fitting
from nestlap.inference.sampled import Length, SampledFit, pilot_points, positive
from nestlap.model import Model


class MarginalFit(SampledFit, ApproximateFit):
    """Draws of theta from its plain Laplace marginal, with Gaussian conditionals given them."""

    def __init__(
        self, model: Model, mode: str, seed: int, control: Control, found: Mapping[str, Any]
    ) -> None:
        ApproximateFit.__init__(self, model, mode, seed, control, found)
        self._run, self._traced = Run(**found["run"]), list(model.reported_names)

    def _target(self) -> Report:
        scope = "chains on the plain Laplace marginal of theta, whose bias they keep"
        return replace(ApproximateFit._assess(self), scope=scope)

    def _table(self) -> tuple[pd.DataFrame, int] | str:
        """The chains' rows, and those of independent draws for the coefficients."""
        sampled, rest = SampledFit._table(self), ApproximateFit._table(self)
        if isinstance(sampled, str) or isinstance(rest, str):
            return sampled
        p = len(self.model.coef_names)
        return pd.concat([rest[0][:p], sampled[0][p:]]), sampled[1]

    def _method(self) -> str:
        return f"Independence Metropolis on the Laplace marginal ({self._extent()})"


class NutsFit(MarginalFit):
    """The same, with the trajectories of the No-U-Turn sampler."""

    tree_depth: Ints
    """The doublings of each trajectory, shaped (chain, draw)."""
    epsilon: float
    """The step size that the warm-up chose, as a mean over the chains."""
    n_divergent: int
    """The transitions after the warm-up that diverged."""

    def __init__(self, model: Model, seed: int, control: Control, found: Mapping[str, Any]) -> None:
        super().__init__(model, "nuts", seed, control, found)
        trees: Floats = found["transitions"].reshape(len(self._run.values), -1, 3)
        self.tree_depth = trees[..., 0].astype(np.intp)
        self.epsilon, self.n_divergent = float(trees[:, -1, 1].mean()), int(trees[..., 2].sum())
        self._diverging = trees[..., 2] > 0

    def _method(self) -> str:
        return f"NUTS on the Laplace marginal ({self._extent()})"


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
) -> MarginalFit:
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
    step = None if fd_step is None else positive(fd_step, "fd_step")
    own = positive(scale, "scale"), step, pilot_points(pilot_axis_points)
    with job(control, seed, "imh") as work:
        found = model.run(lambda core: _core.imh(core, length, own, work))
    return MarginalFit(model, "imh", seed, control, found)._announced()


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
) -> NutsFit:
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
        positive(first, "epsilon"),
        whole(max_depth, "max_depth", 1, 20),
        positive(target_accept, "target_accept", 1),
        None if fd_gradient_step is None else positive(fd_gradient_step, "fd_gradient_step"),
        pilot_points(pilot_axis_points),
    )
    with job(control, seed, "nuts") as work:
        found = model.run(lambda core: _core.nuts(core, length, own, work))
    return NutsFit(model, seed, control, found)._announced()
