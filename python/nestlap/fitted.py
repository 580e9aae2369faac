"""The fit that users hold: a result, with a method for each question that can be put to it."""

import os
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from nestlap import _core, methods, printing, storage
from nestlap._types import Floats
from nestlap.comparison import criteria
from nestlap.comparison.explained import r2
from nestlap.comparison.patches import patch_of_rows
from nestlap.comparison.sensitivity import sensitivity
from nestlap.control import job, whole_number
from nestlap.datatree import to_datatree
from nestlap.errors import ModelError
from nestlap.plots import Plots
from nestlap.results.details import Detailed
from nestlap.results.hypothesis import hypothesis
from nestlap.results.predicting import Predicting
from nestlap.results.summaries import LEVEL, summary_frame

MODES: dict[str, Callable[..., "Fit"]] = {}
"""The function of each mode of fitting, which the decorator `fitting` enters here."""


def mode_function(mode: str) -> "Callable[..., Fit]":
    """The function that fits in this mode."""
    if not isinstance(mode, str) or mode not in MODES:
        raise ModelError(
            f"mode must be one of {', '.join(map(repr, sorted(MODES)))}, not {mode!r}."
        )
    return MODES[mode]


class Fit(Detailed, Predicting):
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

    def spatial_patches(self, patches: int = 10) -> Any:
        """A label for each row, which cuts the sites into compact patches of equal number."""
        return patch_of_rows(self.model, whole_number(patches, "patches", 2))

    def spatial_cv(self, patches: int = 10, **options: Any) -> criteria.Elpd:
        """`loo` with each of the `spatial_patches` left out in turn. It takes the same options."""
        return self.loo(self.spatial_patches(patches), **options)

    def waic(self, *, arm: str | None = None) -> criteria.Elpd:
        """The widely applicable information criterion, on the scale of `loo`."""
        return criteria.waic(self, arm)

    def pit(self, *, arm: str | None = None, seed: int | None = None) -> "pd.Series[float]":
        """Leave-one-out PIT values, randomised for counts: uniform if the model is calibrated."""
        return criteria.pit(self, arm, seed)

    def residuals(self, *, arm: str | None = None, seed: int | None = None) -> "pd.Series[float]":
        """Leave-one-out quantile residuals: standard normal if the model is calibrated."""
        return criteria.residuals(self, arm, seed)

    def hypothesis(self, *expressions: str, level: float = LEVEL) -> pd.DataFrame:
        """A summary row for each expression in the names of `summary()`, such as `"exp(x)"`.

        The `mean` of a comparison, such as `"a > b"`, is its probability.
        """
        with job(self.control, self.seed_for(None, "hypothesis"), "hypothesis") as work:
            return hypothesis(self, expressions, level, work)

    def sensitivity(self) -> pd.DataFrame:
        """How far each posterior moves when the priors or the likelihood are raised to a power.

        A value from 0.05 up is sensitive, and `diagnosis` says what the pair of them suggests.
        """
        return sensitivity(self)

    def r2(self, *, arm: str | None = None, level: float = LEVEL) -> pd.DataFrame:
        """The share of the response's variance that all terms explain, and the fixed terms."""
        with job(self.control, self.seed_for(None, "r2"), "r2") as work:
            return r2(self, arm, level, work)

    def update(self, formula: str | None = None, **changes: Any) -> "Fit":
        """A new fit, with some of the arguments of `nl.fit` or of the model changed.

        In `formula`, a dot stands for what was there, as in `". ~ . + x"`. `priors` and `context`
        are merged with the old ones. The mode, seed and control are kept.
        """
        if formula is not None and not self.model.parts[0].formula:
            raise ModelError("update: this model was built from arrays, and has no formula.")
        model, options = self.model.restated(changes | ({"formula": formula} if formula else {}))
        mode = options.pop("mode", "auto" if self.selection_reason else self.mode)
        return mode_function(mode)(model, **{"seed": self.seed, "control": self.control} | options)

    def report(self) -> str:
        """A methods paragraph in Markdown: the model, the priors, the method and the verdict."""
        return methods.report(self)

    def to_datatree(self, n: int | None = None, *, seed: int | None = None) -> Any:
        """An `xarray.DataTree` for ArviZ, of `n` draws: by default the chains, or 1000."""
        return to_datatree(self, n, self.seed_for(seed, "draws"))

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
