"""What the fits of all samplers share: their length, their chains and the verdict on them."""

import sys
import warnings
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile
from math import inf
from numbers import Real
from traceback import walk_stack
from typing import Self

import numpy as np
import pandas as pd

from nestlap._types import Floats
from nestlap.diagnostics.chains import COLUMNS, mcmc_diagnostics
from nestlap.diagnostics.reliability import overruled
from nestlap.diagnostics.report import Report
from nestlap.diagnostics.sampling import Run, chain_status, with_chains
from nestlap.diagnostics.status import ConvergenceStatus
from nestlap.errors import ModelError, ReliabilityWarning
from nestlap.inference.control import whole
from nestlap.inference.result import Fit

_MAX_CHAINS = 256
_MAX_ITER = 100_000_000
_ENDINGS = {
    "converged": "until the checks passed",
    "budget": "until the budget ran out",
    "requested": "as asked",
}


def positive(value: object, name: str, limit: float = inf) -> float:
    """A checked number above zero and below a limit."""
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) < limit:
        wanted = "a positive number" if limit == inf else f"a number between 0 and {limit:g}"
        raise ModelError(f"{name} must be {wanted}, not {value!r}.")
    return float(value)


def pilot_points(value: object) -> int:
    """A checked `pilot_axis_points`."""
    return whole(value, "pilot_axis_points", 1, 1000)


@dataclass(frozen=True)
class Length:
    """The size of a run. What is `None` is decided by the checks."""

    n_iter: int | None
    warmup: int | None
    chains: int
    thin: int = 1

    def __post_init__(self) -> None:
        for name, least in (("n_iter", 1), ("warmup", 0)):
            if getattr(self, name) is not None:
                object.__setattr__(self, name, whole(getattr(self, name), name, least, _MAX_ITER))
        object.__setattr__(self, "chains", whole(self.chains, "chains", 1, _MAX_CHAINS))
        object.__setattr__(self, "thin", whole(self.thin, "thin", 1, 10_000))


class SampledFit(Fit):
    """A fit that rests on chains of draws."""

    _run: Run
    _traced: list[str]
    """The names of the run's quantities."""

    @property
    def theta_draws(self) -> Floats:
        """The hyperparameters on the unconstrained scale, shaped (chain, draw, theta)."""
        chains, _, draws = self._run.values.shape
        return self._theta.points.reshape(chains, draws, len(self.theta_names)).copy()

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

    def chains(self) -> tuple[list[str], Floats]:
        """The names of the sampled rows of `summary()`, and their draws (chain, draw, row)."""
        count = len(set(self._traced) & set(self.summary().index))
        return self._traced[:count], self._run.values[:, :count].transpose(0, 2, 1).copy()

    @cached_property
    def _mixing(self) -> Floats:
        return mcmc_diagnostics(self._run.values.transpose(0, 2, 1)).to_numpy()

    def _checks(self) -> pd.DataFrame:
        """The chain diagnostics of the sampled parameters, and of the effects that can move."""
        table = pd.DataFrame(self._mixing, self._traced, COLUMNS.copy())
        return table[(table["sd"] > 0) | table.index.isin(self.summary().index)]

    @abstractmethod
    def _target(self) -> Report:
        """The report on the distribution that the chains sample."""

    def _assess(self) -> Report:
        divergent = int(np.sum(getattr(self, "n_divergent", 0)))
        more = "raise n_particles" if self.mode == "smc" else "raise n_iter"
        return with_chains(self._target(), self._run, self._checks(), divergent, more)

    def _table(self) -> tuple[pd.DataFrame, int] | str:
        summary = self.summary()
        table = self._checks().reindex(summary.index)
        return table.assign(mean=summary["mean"], sd=summary["sd"]), self._run.n_draws

    def diagnostics(self, pars: Sequence[str] | None = None) -> Report:
        """Whether the fit can be trusted. `pars` restricts the per-parameter table."""
        return self._assess().about(self.summary().index, pars, self._table, self.uninformed)

    def convergence_status(self) -> ConvergenceStatus:
        """The diagnostics as four checks, each green, yellow or red."""
        found = chain_status(self._run, self._checks(), bool(self.uninformed))
        return overruled(found, self.diagnostics())

    def _extent(self) -> str:
        """The size of the run, in words."""
        chains, _, draws = self._run.values.shape
        count = f"{chains} chains" if chains > 1 else "1 chain"
        return f"{count} of {draws:,} draws, {_ENDINGS[self.stopped]}"

    def _announced(self) -> Self:
        """This fit, after a warning if its budget ran out."""
        if self.stopped == "budget":
            warnings.warn(
                f"{self.mode} used up its budget at {self._run.n_draws:,} draws before its checks "
                f"passed: {self._assess().evidence}. See fit.diagnostics(), and ask for a longer "
                "run.",
                ReliabilityWarning,
                stacklevel=_caller(),
            )
        return self


def _caller() -> int:
    """The `stacklevel`, for whoever calls this, of the nearest frame outside the package."""
    frames = walk_stack(sys._getframe(1))
    inside = takewhile(lambda f: f[0].f_globals.get("__name__", "").startswith("nestlap."), frames)
    return 1 + len(list(inside))
