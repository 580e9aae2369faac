"""The fit that users hold: a result, with a method for each question that can be put to it."""

import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from nestlap import _core, printing, storage
from nestlap._types import Floats
from nestlap.comparison import criteria
from nestlap.control import whole_number
from nestlap.datatree import to_datatree
from nestlap.errors import ModelError
from nestlap.plots import Plots
from nestlap.results.details import Detailed
from nestlap.results.posterior import summary_frame
from nestlap.results.predict import warn_of_tails

MODES: dict[str, Callable[..., "Fit"]] = {}
"""The function of each mode of fitting, which the decorator `fitting` enters here."""


class Fit(Detailed):
    """A posterior, with its summaries, predictions, draws and diagnostics.

    An attribute that belongs to other modes of fitting, such as `theta_grid` or `tree_depth`,
    raises an `AttributeError` that names them.
    """

    saved_as = "fit"

    def derived(self, f: Callable[[Floats], Any]) -> pd.DataFrame:
        """The summary of `f(theta)`, transformed point by point.

        `f` returns a number, a vector, or a mapping whose keys name the rows.
        """
        held = self.theta.weights > 0
        results = [f(theta) for theta in self.theta.points[held]]
        names = list(results[0].keys()) if hasattr(results[0], "keys") else None
        if names is not None:
            results = [[result[name] for name in names] for result in results]
        values = np.array(results, np.float64).reshape(len(results), -1)
        if not np.isfinite(values).all():
            theta = self.theta.points[held][~np.isfinite(values).all(axis=1)][0]
            raise ModelError(f"derived: the function is not finite at theta = {theta}.")
        return summary_frame(_core.summarise_values(values, self.theta.weights[held]), names)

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
        with self.predictor(newdata, arm, self.seed, offset) as predictor:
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
        with self.predictor(newdata, arm, self.seed, offset) as predictor:
            found = predictor.exceedance(threshold, scale, part)
            return pd.Series(found, predictor.rows.labels, name=f"P(> {threshold:g})")

    def posterior_predictive(
        self, n: int = 1000, newdata: Any = None, *, seed: int = 0, arm: str | None = None
    ) -> Floats:
        """New responses drawn jointly from the posterior, shaped (draw, row).

        For a response out of several trials, `newdata` must give each row's number of trials.
        """
        with self.predictor(newdata, arm, seed) as predictor:
            rows = predictor.rows if newdata is None else predictor.rows.with_trials()
            return replace(predictor, rows=rows).responses(whole_number(n, "n", 1))

    def loo(
        self, groups: Any = None, *, arm: str | None = None, max_refits: int = 50
    ) -> criteria.Elpd:
        """How well the rest of the data predict each observation, or each of the `groups`.

        Args:
            groups: A label for each row, a block's name, or a mapping of those by arm.
            arm: One response of a joint model. The default is all of them.
            max_refits: The most terms to get by fitting again, where nothing cheaper holds.
        """
        return criteria.loo(self, groups, arm, max_refits)

    def waic(self, *, arm: str | None = None) -> criteria.Elpd:
        """The widely applicable information criterion, on the scale of `loo`."""
        return criteria.waic(self, arm)

    def pit(self, *, arm: str | None = None, seed: int = 0) -> "pd.Series[float]":
        """Leave-one-out PIT values, randomised for counts: uniform if the model is calibrated."""
        return criteria.pit(self, arm, seed)

    def to_datatree(self, n: int | None = None, *, seed: int = 0) -> Any:
        """An `xarray.DataTree` for ArviZ, of `n` draws: by default the chains, or 1000."""
        return to_datatree(self, n, seed)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a file for `nl.load`, atomically. It holds the data, and no code."""
        storage.save(self, path)

    @property
    def plot(self) -> Plots:
        """The plots, such as `fit.plot.marginals()`."""
        return Plots(self)

    def _repr_html_(self) -> str:
        return printing.as_html(self)

    def __repr__(self) -> str:
        return printing.as_text(self)


def load(path: str | os.PathLike[str], context: Mapping[str, Any] | None = None) -> Fit:
    """Reads what `fit.save` wrote. No code in the file is run.

    Args:
        context: What a file cannot hold, by name: a formula's own functions, and the `tgmrf`
            blocks and custom families. Summaries and diagnostics need none of them.
    """
    if not isinstance(context, Mapping | None):
        raise ModelError(f"context must map names to values, not be {context!r:.60}.")
    with open(os.path.expanduser(path), "rb") as file:
        return storage.read(file, os.fspath(path), context or {}, Fit)
