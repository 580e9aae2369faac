"""What every fit has, whichever mode produced it."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from nestlap import _core
from nestlap._columns import listed
from nestlap._types import Floats
from nestlap.diagnostics.contraction import uninformed
from nestlap.diagnostics.report import Report
from nestlap.diagnostics.status import ConvergenceStatus
from nestlap.errors import ModelError
from nestlap.inference.control import Control, job, whole
from nestlap.inference.draws import Draws
from nestlap.inference.posterior import Cloud, LatentPosterior, summary_frame
from nestlap.inference.predict import Predictor, warn_of_tails
from nestlap.model import Model

if TYPE_CHECKING:
    from nestlap.comparison.criteria import Elpd
    from nestlap.plots import Plots


class Fit(ABC):
    """A posterior, with its summaries, predictions, draws and diagnostics."""

    model: Model
    mode: str
    """The mode that produced it."""
    seed: int
    control: Control
    log_evidence: float
    """The log marginal likelihood of the data, or NaN if this mode gives none."""
    selection_reason: str | None = None
    """Why `mode="auto"` chose this fit."""
    concerns: Sequence[str] = ()
    """What the blocks have against the estimates, such as a mesh too coarse for the range."""

    def __init__(
        self,
        model: Model,
        mode: str,
        seed: int,
        control: Control,
        found: Mapping[str, Any],
        posterior: LatentPosterior,
    ) -> None:
        self.model, self.mode, self.seed, self.control = model, mode, seed, control
        self.log_evidence = found["log_evidence"]
        self._theta, self._posterior = Cloud(**found["theta"]), posterior
        p = len(model.coef_names)
        self._parameters: Floats = np.vstack([found["summaries"][:p], found["hyperparameters"]])
        self._effects: Floats = found["summaries"][p:]

    @property
    def theta_names(self) -> list[str]:
        """The hyperparameters on the unconstrained scale."""
        return list(self.model.theta_names)

    @property
    def theta_mean(self) -> Floats:
        """Their posterior means."""
        return self._theta.mean

    @property
    def theta_sd(self) -> Floats:
        """Their posterior sds."""
        return self._theta.sd

    def summary(self) -> pd.DataFrame:
        """The `mean`, `sd`, `q2.5`, `q50` and `q97.5` of each coefficient and hyperparameter."""
        return summary_frame(self._parameters, [*self.model.coef_names, *self.model.reported_names])

    def latent(self, name: str | None = None) -> pd.DataFrame:
        """The same columns for a block's effects, by level. A lone block need not be named."""
        first, blocks = 0, self.model.blocks
        for block in blocks:
            if block.name == name or (name is None and len(blocks) == 1):
                return summary_frame(self._effects[first : first + len(block.levels)], block.levels)
            first += len(block.levels)
        known = listed(block.name for block in blocks) or "none"
        if name is None and blocks:
            raise ModelError(f"The model has {len(blocks)} blocks. Name one of them: {known}.")
        if name is None:
            raise ModelError("The model has no blocks. Its coefficients are in summary().")
        raise ModelError(f"The model has no block named {name!r}. Its blocks are: {known}.")

    def derived(self, f: Callable[[Floats], Any]) -> pd.DataFrame:
        """The summary of `f(theta)`, transformed point by point.

        `f` returns a number, a vector, or a mapping whose keys name the rows.
        """
        held = self._theta.weights > 0
        results = [f(theta) for theta in self._theta.points[held]]
        names = list(results[0].keys()) if hasattr(results[0], "keys") else None
        if names is not None:
            results = [[result[name] for name in names] for result in results]
        values = np.array(results, np.float64).reshape(len(results), -1)
        if not np.isfinite(values).all():
            theta = self._theta.points[held][~np.isfinite(values).all(axis=1)][0]
            raise ModelError(f"derived: the function is not finite at theta = {theta}.")
        return summary_frame(_core.summarise_values(values, self._theta.weights[held]), names)

    def draws(self, n: int = 1000, seed: int = 0) -> Draws:
        """Joint draws of the hyperparameters, the coefficients and the blocks' effects."""
        with job(self.control, seed, "draws") as work:
            found = self._posterior.draws(self.model, self._theta, whole(n, "n", 1), work)
        return Draws(self.model, *found)

    @contextmanager
    def _predictor(
        self, newdata: Any, arm: str | None, seed: int, offset: bool = True
    ) -> Iterator[Predictor]:
        rows = self.model.rows(newdata, arm, offset=offset)
        with job(self.control, seed, "predict") as work:
            yield Predictor(self.model, self._theta, self._posterior, rows, work)

    def predict(
        self,
        newdata: Any = None,
        scale: str = "response",
        *,
        offset: bool = True,
        arm: str | None = None,
        part: str | None = None,
    ) -> pd.DataFrame:
        """The posterior of each row's mean, at the fitted rows or at `newdata`.

        A `ReliabilityWarning` names any rows whose `mean` and `sd` are ruled by a far tail.

        Args:
            scale: `"response"` for the mean (per trial for a binomial) or `"link"`.
            offset: `False` leaves the offset out, which gives a rate or a relative risk.
            arm: The response of a joint model.
            part: On the link scale, which predictor of a family that has several.
        """
        with self._predictor(newdata, arm, self.seed, offset) as predictor:
            rows, summaries = predictor.rows, predictor.summaries(scale, part)
        if scale == "response" and rows.arm.family.link == "log":
            warn_of_tails(summaries, rows.labels)
        return summary_frame(summaries, rows.labels)

    def exceedance(
        self,
        threshold: float,
        newdata: Any = None,
        scale: str = "response",
        *,
        offset: bool = True,
        arm: str | None = None,
        part: str | None = None,
    ) -> "pd.Series[float]":
        """The probability that what `predict` summarises is above `threshold`, for each row.

        `fit.exceedance(1, offset=False)` is P(relative risk > 1) in a disease map.
        """
        with self._predictor(newdata, arm, self.seed, offset) as predictor:
            found = predictor.exceedance(threshold, scale, part)
            return pd.Series(found, predictor.rows.labels, name=f"P(> {threshold:g})")

    def posterior_predictive(
        self, n: int = 1000, newdata: Any = None, *, seed: int = 0, arm: str | None = None
    ) -> Floats:
        """New responses drawn jointly from the posterior, shaped (draw, row).

        For a response out of several trials, `newdata` must give each row's number of trials.
        """
        with self._predictor(newdata, arm, seed) as predictor:
            rows = predictor.rows if newdata is None else predictor.rows.with_trials()
            return replace(predictor, rows=rows).responses(whole(n, "n", 1))

    def loo(self, groups: Any = None, *, arm: str | None = None, max_refits: int = 50) -> "Elpd":
        """How well the rest of the data predict each observation, or each of the `groups`.

        Args:
            groups: A label for each row, a block's name, or a mapping of those by arm.
            arm: One response of a joint model. The default is all of them.
            max_refits: The most terms to get by fitting again, where nothing cheaper holds.
        """
        from nestlap.comparison.criteria import loo

        return loo(self, groups, arm, max_refits)

    def waic(self, *, arm: str | None = None) -> "Elpd":
        """The widely applicable information criterion, on the scale of `loo`."""
        from nestlap.comparison.criteria import waic

        return waic(self, arm)

    def pit(self, *, arm: str | None = None, seed: int = 0) -> "pd.Series[float]":
        """Leave-one-out PIT values, randomised for counts: uniform if the model is calibrated."""
        from nestlap.comparison.criteria import pit

        return pit(self, arm, seed)

    def to_datatree(self, n: int | None = None, *, seed: int = 0) -> Any:
        """An `xarray.DataTree` for ArviZ, of `n` draws: by default the chains, or 1000."""
        from nestlap.datatree import to_datatree

        return to_datatree(self, n, seed)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a file for `nl.load`, atomically. It holds the data, and no code."""
        from nestlap.storage import save

        save(self, path)

    @property
    def plot(self) -> "Plots":
        """The plots, such as `fit.plot.marginals()`."""
        from nestlap.plots import Plots

        return Plots(self)

    def _repr_html_(self) -> str:
        from nestlap.notebook import render

        return render(self)

    @cached_property
    def uninformed(self) -> list[str]:
        """The hyperparameters and coefficients whose posterior is still their prior."""
        coefficients = self._parameters[: len(self.model.coef_names)]
        return uninformed(self.model, self.theta_mean, self.theta_sd, coefficients)

    @abstractmethod
    def diagnostics(self, pars: Sequence[str] | None = None) -> Report:
        """Whether the fit can be trusted. `pars` restricts the per-parameter table."""

    @abstractmethod
    def convergence_status(self) -> ConvergenceStatus:
        """The diagnostics as four checks, each green, yellow or red."""

    @abstractmethod
    def _method(self) -> str:
        """How the fit was made, in a line."""

    def __str__(self) -> str:
        arms = " and ".join(
            f"{arm.observed.sum():,} {arm.family.name} observations" for arm in self.model.arms
        )
        table = self.summary()
        lines = [f"{self._method()}: {arms}"]
        lines += [f"{block.name}: {len(block.levels):,} effects" for block in self.model.blocks]
        if len(table):
            lines += ["", table.apply(_digits, axis=1).to_string()]
        if priors := self.model.priors():
            width = max(map(len, priors))
            lines += ["", "Priors", *(f"  {k:{width}}  {text}" for k, text in priors.items())]
        lines += ["", f"Method: {self.selection_reason}"] if self.selection_reason else [""]
        return "\n".join([*lines, str(self.diagnostics())])

    def __repr__(self) -> str:
        return str(self)


def _digits(row: "pd.Series[float]") -> "pd.Series[str]":
    """A summary's row to the third significant digit of its sd."""
    size = row["sd"] if 0 < row["sd"] < np.inf else abs(row["q50"]) or 1.0
    decimals = 2 - int(np.floor(np.log10(size)))
    style = f".{max(decimals, 0)}f" if -7 <= decimals <= 7 else ".4g"
    return row.map(lambda value: format(value, style))
