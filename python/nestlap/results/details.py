"""The attributes that only some modes of fitting give. The others raise `AttributeError`."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from nestlap._types import Bools, Floats, Ints
from nestlap.diagnostics.grid import Grid
from nestlap.diagnostics.sampling import Run, Trees
from nestlap.results.pathfinder import Pathfinder
from nestlap.results.result import Result

Part = TypeVar("Part")


class Detailed(Result):
    """A result, with its parts under the names that users know."""

    def _needed(self, part: Part | None, what: str, modes: str) -> Part:
        if part is None:
            raise AttributeError(f"A fit in mode {self.mode!r} has no {what}. Use mode {modes}.")
        return part

    @property
    def _cells(self) -> Grid:
        return self._needed(self.cells if self.is_nested else None, "grid", "'nested_laplace'")

    @property
    def _run(self) -> Run:
        return self._needed(self.run, "chains", "'exact', 'smc', 'imh' or 'nuts'")

    @property
    def _trees(self) -> Trees:
        return self._needed(self.run.trees if self.run else None, "trajectories", "'nuts'")

    @property
    def _pathfinder(self) -> Pathfinder:
        return self._needed(self.pathfinder, "variational approximation", "'vi'")

    @property
    def pareto_k(self) -> float:
        """The outer k-hat, or NaN if it was declined."""
        return self.assess().pareto_k

    @property
    def pareto_k_is_ess(self) -> float:
        """The effective sample size behind it."""
        return self.assess().pareto_k_is_ess

    @property
    def theta_grid(self) -> Floats:
        """For a grid, the cells, one a row."""
        return self._cells.theta.copy()

    @property
    def log_marginal(self) -> Floats:
        """Each cell's plain Laplace `log p(y | theta) + log p(theta)`."""
        return self._cells.log_marginal.copy()

    @property
    def weights(self) -> Floats:
        """Each cell's share of the posterior, with corrections and volumes."""
        return self._cells.weights.copy()

    @property
    def n_iter(self) -> Ints:
        """The Newton steps spent on each cell."""
        return self._cells.n_iter.copy()

    @property
    def converged(self) -> Bools:
        """Whether each cell's solve reached a mode. One that did not has no weight."""
        return self._cells.converged.copy()

    @property
    def mode_theta(self) -> Floats:
        """For `laplace`, the one theta. For `vi`, where the climb ended."""
        if self.pathfinder:
            return self.pathfinder.mode.copy()
        point = self.cells if self.mode == "laplace" else None
        return np.array(self._needed(point, "single theta", "'laplace' or 'vi'").theta[0])

    @property
    def elbo(self) -> float:
        """For `vi`, the Gaussian's lower bound on the log evidence of the Laplace marginal."""
        return self._pathfinder.elbo

    @property
    def cov(self) -> Floats:
        """The posterior covariance of theta."""
        centred = self.theta.points - self.theta_mean
        return centred.T @ (centred * self.theta.weights[:, None])

    @property
    def theta_draws(self) -> Floats:
        """For a sampler or `vi`, theta on the unconstrained scale, shaped (chain, draw, theta)."""
        if self.pathfinder:
            return self.pathfinder.draws[None].copy()
        return self.theta.points.reshape(*self._run.shape, len(self.theta_names)).copy()

    @property
    def chains(self) -> Callable[[], tuple[list[str], Floats]]:
        """`chains()` names the sampled rows of `summary()`, and gives (chain, draw, row) draws."""
        run = self._run
        return lambda: run.traces(self.parameter_names)

    @property
    def mean_accept(self) -> float:
        """The mean chance of accepting a move of theta or, if there is none, of the rest."""
        return self._run.mean_accept

    @property
    def stopped(self) -> str:
        """`"converged"`, `"budget"` if that ran out first, or `"requested"` for a given length."""
        return self._run.stopped

    @property
    def warmup(self) -> int:
        """The iterations of each chain that were discarded."""
        return self._run.warmup

    @property
    def tree_depth(self) -> Ints:
        """For `nuts`, the doublings of each trajectory, shaped (chain, draw)."""
        return self._trees.depth.copy()

    @property
    def epsilon(self) -> float:
        """For `nuts`, the step size that the warm-up chose, as a mean over the chains."""
        return self._trees.step_size

    @property
    def n_divergent(self) -> int:
        """For `nuts`, the transitions after the warm-up that diverged."""
        return int(self._trees.diverging.sum())
