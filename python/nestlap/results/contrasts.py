"""Comparisons of average predictions when one variable is set to each of several values."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from nestlap import _columns, _core
from nestlap._types import Floats
from nestlap.errors import ModelError
from nestlap.formula import Table
from nestlap.model import Model
from nestlap.model.arm import Arm
from nestlap.model.rows import Rows
from nestlap.results import grids, questions
from nestlap.results.margins import mark_unbounded
from nestlap.results.predict import Predictor
from nestlap.results.questions import Grouping, Question
from nestlap.results.summaries import Levels

_SIGNS = {"difference": "-", "ratio": "/", "odds_ratio": "/"}
_STEP = 1e-4
"""The half-width of the difference that gives a slope, in sds of the variable."""


@dataclass(frozen=True, eq=False)
class Contrast:
    """A question about the same groups at each value in turn, and how they are compared."""

    question: Question
    kind: str
    names: list[str]
    """Those of the comparisons of each later value with the first."""
    groups: "pd.Index[Any] | None"
    step: float = 1.0
    """What a difference is divided by."""

    @property
    def labels(self) -> "pd.Index[Any]":
        """The index of the answer, which runs over the comparisons within each group."""
        labels: pd.Index[Any] = pd.Index(self.names, name="contrast")
        if self.groups is not None and len(self.names) == 1:
            labels = self.groups
        elif self.groups is not None:
            pairs = questions.with_categories(self.groups, tuple(self.names))
            labels = pairs.set_names("contrast", level=-1)
        return questions.with_categories(labels, self.question.categories)

    def answer(self, predictor: Predictor, levels: Levels) -> tuple[Floats, Floats]:
        """The summaries, and the probability that each later value's prediction is the larger."""
        count, groups = len(self.names), 1 if self.groups is None else len(self.groups)
        signs = sparse.csr_array(np.column_stack([-np.ones(count), np.eye(count)]) / self.step)
        differences = sparse.csr_array(sparse.kron(sparse.eye_array(groups), signs))
        if self.kind == "difference" and (exact := predictor.margins(differences)) is not None:
            (margins,) = exact
            summaries = margins.summaries("identity", levels, predictor.job)
            return summaries, margins.exceedance(0.0, predictor.job) * (summaries[:, :2] != 0).any(
                axis=1
            )
        values = predictor.sample(joint=True)
        values = values.reshape(len(values), groups, count + 1, -1)
        first, later = values[:, :, :1], values[:, :, 1:]
        compared = self._compared(first, later).reshape(len(values), -1)
        summaries = _core.summarise_values(compared, np.ones(len(values)), levels)
        if self.kind == "difference":
            flags = (each.reshape(groups, count + 1, -1) for each in predictor.unbounded())
            no_mean, no_variance = ((each[:, 1:] | each[:, :1]).ravel() for each in flags)
            mark_unbounded(summaries, no_mean, no_variance)
            summaries[no_mean, 0] = np.nan  # The difference of two infinite means.
        return summaries, (later > first).mean(axis=0).ravel()

    def _compared(self, first: Floats, later: Floats) -> Floats:
        if self.kind == "difference":
            return (later - first) / self.step
        if self.kind == "ratio":
            return later / first
        if min(first.min(), later.min()) < 0 or max(first.max(), later.max()) > 1:
            raise ModelError(
                "kind='odds_ratio' compares probabilities, and these predictions leave 0 to 1. Use "
                "a family of proportions on the response scale, or kind='ratio'."
            )
        return later / (1 - later) * (1 - first) / first


def contrast(
    model: Model,
    variable: str,
    newdata: Any,
    values: Any,
    kind: str,
    scale: str,
    part: str | None,
    grouped: tuple[Any, Any, bool],
    **reading: Any,
) -> Contrast:
    """What the arguments of `Fit.contrast` ask for. `grouped` is `by, weights, total`."""
    if kind not in _SIGNS:
        raise ModelError(f"kind must be one of {_columns.listed(_SIGNS)}, not {kind!r:.60}.")
    arm = model.arm(reading["arm"])
    source = (_Frame if arm.parts[0].formula else _Arrays)(model, arm, variable, newdata, reading)
    groups = questions.grouping(source.table, source.labels, *grouped)
    values, step = source.levels() if values is None else _checked(values), 1.0
    if values is None:
        if kind != "difference":
            raise ModelError(
                f"A {kind} needs two values of {variable}. Give values=[first, second]."
            )
        own = _columns.numbers(source.current(), variable)
        step = 2 * _STEP * (float(source.fitted.std()) or 1.0)
        names, settings = [variable], [own - step / 2, own + step / 2]
    else:
        names = [f"{value} {_SIGNS[kind]} {values[0]}" for value in values[1:]]
        settings = [pd.Index([value]).repeat(len(source.labels)) for value in values]
    count = len(settings)
    codes = np.concatenate([groups.codes * count + k for k in range(count)])
    stacked = Grouping(
        codes, np.tile(groups.weights, count), pd.RangeIndex(len(groups.labels) * count)
    )
    question = Question.about(source.rows(settings), scale, part, stacked)
    return Contrast(question, kind, names, None if grouped[0] is None else groups.labels, step)


def _checked(values: Any) -> list[Any]:
    if np.ndim(values) != 1 or len(values) < 2:
        raise ModelError(f"values must list two or more values to compare, not be {values!r:.60}.")
    return list(values)


class _Frame:
    """The rows of a model that has a formula."""

    def __init__(
        self, model: Model, arm: Arm, variable: str, newdata: Any, reading: Mapping[str, Any]
    ) -> None:
        self.model, self.arm, self.variable, self.reading = model, arm, variable, reading
        self.table = grids.fitted_table(arm) if newdata is None else Table(newdata, "newdata")
        self.labels = self.table.index
        known = self.table if arm.data is None else grids.fitted_table(arm)
        if variable not in (covariates := grids.covariates(arm, known)):
            raise ModelError(
                f"contrast: the model's predictors do not read {variable!r:.60}. They read "
                f"{_columns.listed(covariates, 20) or 'no column'}."
            )
        self.fitted, self.is_factor = known[variable], covariates[variable]

    def levels(self) -> list[Any] | None:
        """The values to compare by default, or `None` for a slope."""
        return grids.levels(self.fitted) if self.is_factor else None

    def current(self) -> Any:
        """The variable's own value in each row."""
        return self.table[self.variable]

    def rows(self, settings: Sequence[Any]) -> Rows:
        """A copy of the rows for each setting of the variable."""
        copies = self.table.take(np.tile(np.arange(len(self.labels)), len(settings)))
        column = pd.Series(pd.Index(settings[0]).append([pd.Index(s) for s in settings[1:]]))
        return self.model.rows(copies.with_column(self.variable, column), **self.reading)


class _Arrays:
    """The rows of a model that was built from arrays, whose variables are its coefficients."""

    def __init__(
        self, model: Model, arm: Arm, variable: str, newdata: Any, reading: Mapping[str, Any]
    ) -> None:
        self.base = model.rows(newdata, **reading)
        self.table, self.labels = questions.columns_at(arm, newdata), self.base.labels
        prefix = f"{arm.name}." if len(model.arms) > 1 else ""
        self.places = [
            (k, model.coef_names.index(prefix + part.prefix + variable))
            for k, part in enumerate(arm.parts)
            if variable in part.free
        ]
        if not self.places:
            known = _columns.listed((name for part in arm.parts for name in part.free), 20)
            raise ModelError(
                f"contrast: X has no column {variable!r:.60}. It has {known or 'none'}."
            )
        self.fitted = pd.Series(self._column(model.rows(None, arm.name)))

    def _column(self, rows: Rows) -> Floats:
        part, column = self.places[0]
        return np.asarray(rows.fixed @ np.eye(1, rows.fixed.shape[1], column)[0])[
            part :: rows.width
        ]

    def levels(self) -> list[Any] | None:
        """0 and 1 for an indicator, or `None` for a slope."""
        return [0, 1] if self.fitted.isin([0, 1]).all() else None

    def current(self) -> Any:
        """The variable's own value in each row."""
        return self._column(self.base)

    def rows(self, settings: Sequence[Any]) -> Rows:
        """A copy of the rows for each setting of the variable."""
        rows = self.base.take(np.tile(np.arange(len(self.labels)), len(settings)))
        X = rows.X.copy()
        for part, column in self.places:
            X[part :: rows.width, column] = _columns.numbers(np.hstack(settings), "values")
        return replace(rows, fixed=X)
