"""A posterior as its parts, with its summaries and its verdict."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from nestlap._columns import listed
from nestlap._records import Saved
from nestlap._types import Floats
from nestlap.control import Control, Length, job, whole_number
from nestlap.diagnostics import reliability
from nestlap.diagnostics.chains import mcmc_diagnostics
from nestlap.diagnostics.contraction import uninformed
from nestlap.diagnostics.grid import Grid
from nestlap.diagnostics.report import Report
from nestlap.diagnostics.sampling import Run, chain_status, with_chains
from nestlap.diagnostics.status import ConvergenceStatus
from nestlap.errors import ModelError
from nestlap.model import Model
from nestlap.results import parameters, seeds
from nestlap.results.draws import Draws
from nestlap.results.parts import parts_of
from nestlap.results.pathfinder import Pathfinder
from nestlap.results.posterior import Cloud, Functions, LatentPosterior
from nestlap.results.predict import Predictor
from nestlap.results.questions import Question
from nestlap.results.summaries import LEVEL, levels_of, summary_frame

_METHODS = {
    "laplace": "Laplace approximation at one theta",
    "nested_laplace": "Nested Laplace on {cells}",
    "ep": "Expectation propagation on {cells}",
    "vi": "Pathfinder on the Laplace marginal ({draws:,} draws)",
    "imh": "Independence Metropolis on the Laplace marginal ({run.extent})",
    "nuts": "NUTS on the Laplace marginal ({run.extent})",
    "exact": "Exact MCMC ({run.extent})",
    "smc": "Sequential Monte Carlo ({run.n_draws:,} particles)",
}
"""How each mode's fit is introduced."""
_TABLE_DRAWS = 1000
_TABLE_EFFECTS = 20_000
"""The most effects for which the per-parameter table is worth its draws."""


@dataclass(eq=False, repr=False)
class Result(Saved):
    """What comparison, plots and saving read of a fit. A part that a mode lacks is `None`."""

    saved_fields = "latent=posterior grid=cells"

    model: Model
    mode: str
    """The mode that produced it."""
    seed: int
    control: Control
    log_evidence: float
    """The log marginal likelihood of the data, or NaN if this mode gives none."""
    parameters: Floats
    effects: Floats
    theta: Cloud
    posterior: LatentPosterior
    cells: Grid | None = None
    scores: Mapping[str, Any] | None = None
    run: Run | None = None
    pathfinder: Pathfinder | None = None
    selection_reason: str | None = None
    """Why `mode="auto"` chose this fit."""
    concerns: Sequence[str] = ()
    """What the blocks have against the estimates, such as a mesh too coarse for the range."""
    rough_effects: bool = False
    """Whether some of `effects` are too skewed for three moments, and have yet to be tabulated."""

    @classmethod
    def from_core(
        cls,
        model: Model,
        mode: str,
        seed: int,
        control: Control,
        found: Mapping[str, Any],
        length: Length | None = None,
    ) -> Self:
        """The result of a mode of the core. With `length`, thinned chains can be run again."""
        return cls(model, mode, seed, control, **parts_of(model, found, seed, length))

    def record(self) -> dict[str, Any]:
        """The parts, with what a loaded fit cannot work out from them."""
        self._tabulate_effects()
        with job(self.control, self.seed, "save") as work:
            latent = self.posterior.stored(self.model, work)
        return super().record() | {"latent": latent, "uninformed": self.uninformed}

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> Self:
        """A result that needs no prior function to say what the data did not inform."""
        names = list(record.pop("uninformed"))
        result = super().from_record(record)
        result.uninformed = names
        return result

    @property
    def is_nested(self) -> bool:
        """Whether theta was integrated over cells."""
        return self.mode != "laplace" and self.run is None and self.pathfinder is None

    @property
    def method(self) -> str:
        """How the fit was made, in a line."""
        cells = ""
        if self.cells:
            kind = "importance draws" if self.cells.method == "importance" else "cells"
            cells = f"{len(self.cells.weights):,} {kind}"
        return _METHODS[self.mode].format(cells=cells, draws=len(self.theta.weights), run=self.run)

    @property
    def parameter_names(self) -> list[str]:
        """The rows of `summary()`."""
        return [*self.model.coef_names, *self.model.reported_names]

    @property
    def theta_names(self) -> list[str]:
        """The hyperparameters on the unconstrained scale."""
        return list(self.model.theta_names)

    @property
    def theta_mean(self) -> Floats:
        """Their posterior means."""
        return self.theta.mean

    @property
    def theta_sd(self) -> Floats:
        """Their posterior sds."""
        return self.theta.sd

    def summary(self, level: float = LEVEL) -> pd.DataFrame:
        """The `mean`, `sd`, `q2.5`, `q50` and `q97.5` of each coefficient and hyperparameter.

        Args:
            level: The probability of the interval. At 0.9 its columns are `q5` and `q95`.
        """
        values, model, levels = self.parameters, self.model, levels_of(level)
        if level != LEVEL:
            beta, theta = np.split(values, [len(model.coef_names)])
            beta = self._at_level(beta, Functions.coefficients(model), level)
            theta = parameters.hyperparameters_at_level(theta, model, self.theta, levels)
            values = np.vstack([beta, theta])
        return summary_frame(values, self.parameter_names, level)

    def _at_level(self, stored: Floats, rows: Functions, level: float) -> Floats:
        with job(self.control, self.seed, "summary") as work:
            return parameters.at_level(
                stored, self.model, self.posterior, rows, levels_of(level), work
            )

    def _tabulate_effects(self) -> None:
        """It takes more solves than a fit should pay for unasked, so it is done on first use."""
        if self.rough_effects:
            model, rows = self.model, Functions.effects(self.model)
            with job(self.control, self.seed, "latent") as work:
                self.effects = parameters.tabulated(self.effects, model, self.posterior, rows, work)
            self.rough_effects = False

    def latent(self, name: str | None = None, level: float = LEVEL) -> pd.DataFrame:
        """The same columns for a block's effects, by level. A lone block need not be named."""
        first, blocks = 0, self.model.blocks
        for block in blocks:
            own = np.arange(first, first := first + len(block.levels))
            if block.name == name or (name is None and len(blocks) == 1):
                self._tabulate_effects()
                values = self.effects[own]
                if level != LEVEL:
                    values = self._at_level(values, Functions.effects(self.model).take(own), level)
                return summary_frame(values, block.levels, level)
        known = listed(block.name for block in blocks) or "none"
        if name is None and blocks:
            raise ModelError(f"The model has {len(blocks)} blocks. Name one of them: {known}.")
        if name is None:
            raise ModelError("The model has no blocks. Its coefficients are in summary().")
        raise ModelError(f"The model has no block named {name!r}. Its blocks are: {known}.")

    def seed_for(self, seed: int | None, request: str, arrays: Sequence[Any] = ()) -> int:
        """The given seed, or one that derives from this fit and from what is asked of it."""
        if seed is not None:
            return seed
        own = [self.parameters, self.theta.points, *(arm.response.y for arm in self.model.arms)]
        return seeds.derived_seed(f"{self.mode} {self.seed} {request}", [*own, *arrays])

    def draws(self, n: int = 1000, seed: int | None = None) -> Draws:
        """Joint draws of the hyperparameters, the coefficients and the blocks' effects.

        By default a call repeats itself, and the draws of two fits are independent.
        """
        with job(self.control, self.seed_for(seed, "draws"), "draws") as work:
            found = self.posterior.draws(self.model, self.theta, whole_number(n, "n", 1), work)
        return Draws(self.model, *found)

    @contextmanager
    def predictor(self, question: Question, seed: int | None = None) -> Iterator[Predictor]:
        """The posterior, ready to answer a question about some rows."""
        seed = self.seed_for(seed, question.arm.name, seeds.identity(question.first_piece))
        with job(self.control, seed, "predict") as work:
            yield Predictor(self.model, self.theta, self.posterior, question, work)

    @cached_property
    def uninformed(self) -> list[str]:
        """The hyperparameters and coefficients whose posterior is still their prior."""
        coefficients = self.parameters[: len(self.model.coef_names)]
        return uninformed(self.model, self.theta_mean, self.theta_sd, coefficients)

    def assess(self) -> Report:
        """The report without what costs draws or calls to the prior."""
        if self.cells is None or self.scores is None:
            report = reliability.exact_report(self.concerns)
        else:
            cloud, names = self.theta, self.theta_names
            report = reliability.assess(
                self.cells, cloud.points, cloud.weights, names, self.scores, self.concerns
            )
        if self.run is None:
            return report
        if self.cells is not None:
            scope = "chains on the plain Laplace marginal of theta, whose bias they keep"
            report = replace(report, scope=scope)
        more = "raise n_particles" if self.mode == "smc" else "raise n_iter"
        return with_chains(report, self.run, self.run.checks(self.parameter_names), more)

    def diagnostics(self, pars: Sequence[str] | None = None) -> Report:
        """Whether the fit can be trusted. `pars` restricts the per-parameter table."""
        return self.assess().about(self.summary().index, pars, self._table, self.uninformed)

    def convergence_status(self) -> ConvergenceStatus:
        """The diagnostics as four checks, each green, yellow or red."""
        report = replace(self.assess(), uninformed=self.uninformed)
        if self.run is None:
            asked = self.control.k_samples
            if self.pathfinder is None:  # An integration stops drawing once its k-hat is plain.
                asked = min(asked, report.pareto_k_draws or asked)
            return reliability.status(report, asked)
        checks = self.run.checks(self.parameter_names)
        return reliability.overruled(chain_status(self.run, checks, bool(self.uninformed)), report)

    def _table(self) -> tuple[pd.DataFrame, int] | str:
        """Each parameter's Monte Carlo diagnostics, and the number of draws; or why not.

        A parameter with no chain of its own has those of independent draws.
        """
        summary = self.summary()
        table = "" if self.cells is None else self._independent_table()
        if self.run is not None:
            traced = self.run.checks(self.parameter_names).reindex(summary.index)
            p = len(self.model.coef_names)
            table = traced if isinstance(table, str) else pd.concat([table[:p], traced[p:]])
        if isinstance(table, str):
            return table
        count = _TABLE_DRAWS if self.run is None else self.run.n_draws
        return table.assign(mean=summary["mean"], sd=summary["sd"]), count

    def _independent_table(self) -> pd.DataFrame | str:
        if len(self.effects) > _TABLE_EFFECTS:
            return f"the fit holds no draws, and it has over {_TABLE_EFFECTS:,} effects"
        try:
            draws = self.draws(_TABLE_DRAWS, self.seed)
        except ModelError as error:
            return str(error)
        values = np.reshape([draws[name] for name in self.parameter_names], (-1, _TABLE_DRAWS))
        return mcmc_diagnostics(values.T[None]).set_axis(self.parameter_names)
