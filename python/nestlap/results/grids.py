"""Frames of typical rows, and what they need to know of the fitted columns."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from nestlap._columns import listed
from nestlap.errors import ModelError
from nestlap.formula import Table
from nestlap.formula.design import Design
from nestlap.formula.expression import Expression
from nestlap.model import Model
from nestlap.model.arm import Arm

_MAX_ROWS = 10_000_000
_CONTINUOUS = ("s", "te", "matern")
"""The kinds of block that can be read between their fitted values."""


def fitted_table(arm: Arm) -> Table:
    """The columns that the arm's formulas read."""
    if arm.data is None:
        raise ModelError(
            "This fit holds no columns of data, as it was built from arrays or saved by an early "
            "release. Make the rows yourself, and pass them as newdata."
        )
    return Table(arm.data, "The fit keeps only the columns of its formula, so pass newdata: it")


def _expressions(source: Any) -> list[Expression]:
    if isinstance(source, Expression):
        return [source]
    return list(source.factors.values() if isinstance(source, Design) else source.factors)


def columns_of(source: Any, table: Table) -> list[str]:
    """The columns that one of a formula's sources reads."""
    return [name for expression in _expressions(source) for name in expression.columns(table)]


def covariates(arm: Arm, table: Table) -> dict[str, bool]:
    """Each column that the predictors read, and whether it is a factor or an indicator."""
    found: dict[str, bool] = {}
    for formula in (part.formula for part in arm.parts if part.formula):
        sources = [s for r in formula.readers for s in (*r.index, *r.covariates.values())]
        for source in (formula.design, *sources, *formula.offsets):
            factors = (
                [source.factors[n] for n in source.levels] if isinstance(source, Design) else []
            )
            for expression in _expressions(source):
                for name in expression.columns(table):
                    column = table[name]
                    as_factor = expression in factors and _keeps_levels(expression, name)
                    found[name] = found.get(name, False) or as_factor or _is_discrete(column)
    return found


def _keeps_levels(expression: Expression, name: str) -> bool:
    """Whether a factor has a level for each value of the column, and is no banding of it."""
    return expression.source.startswith(("C(", "factor(", "as.factor(", "Q(", name))


def _is_discrete(column: "pd.Series[Any]") -> bool:
    if column.dtype.kind in "mM" or column.dtype.name == "geometry":
        return False
    return column.dtype.kind not in "iuf" or bool(column.isin([0, 1]).all())


def levels(column: "pd.Series[Any]") -> list[Any]:
    """The values that occur, in the order of the categories or else sorted."""
    return list(pd.Categorical(column).remove_unused_categories().categories)


def grid(model: Model, values: Mapping[str, Any]) -> pd.DataFrame:
    """Every combination of the given values and of the other fixed factors' levels."""
    chosen: dict[str, Any] = {}
    for arm in model.arms:
        chosen = _typical(model, arm) | chosen
    if unknown := [name for name in values if name not in chosen]:
        raise ModelError(
            f"grid: the model does not read {listed(unknown)}. It reads {listed(chosen, 20)}."
        )
    given = {name: [own] if np.ndim(own) == 0 else list(own) for name, own in values.items()}
    chosen = given | {name: own for name, own in chosen.items() if name not in given}
    if (size := math.prod(map(len, chosen.values()))) > _MAX_ROWS:
        raise ModelError(
            f"grid: there are {size:,} combinations, and the limit is {_MAX_ROWS:,}. Give the "
            "factors with many levels a few values each."
        )
    if not chosen:
        return pd.DataFrame(index=range(1))
    frame = pd.MultiIndex.from_product(list(chosen.values()), names=list(chosen)).to_frame(False)
    tables = [fitted_table(arm) for arm in model.arms]
    for name in chosen:
        dtype = next(table[name].dtype for table in tables if name in table.names)
        if isinstance(dtype, pd.CategoricalDtype) and frame[name].isin(dtype.categories).all():
            frame[name] = frame[name].astype(dtype)
    return frame


def _typical(model: Model, arm: Arm) -> dict[str, list[Any]]:
    """A fixed factor's levels, a number's mean, and the commonest level of a block's labels."""
    table = fitted_table(arm)
    formulas = [part.formula for part in arm.parts if part.formula]
    fixed = {n for f in formulas for e in _expressions(f.design) for n in e.columns(table)}
    indexes: set[str] = set()
    for part, formula in zip(arm.parts, formulas, strict=True):
        for (number, _), reader in zip(part.reads, formula.readers, strict=True):
            if getattr(model.blocks[number], "kind", "") not in _CONTINUOUS:
                sources = [s for s in reader.index if not isinstance(s, Design)]
                indexes |= {n for s in sources for e in _expressions(s) for n in e.columns(table)}
            by = reader.covariates.values()
            fixed |= {n for s in by for e in _expressions(s) for n in e.columns(table)}
    found = {}
    for name, is_factor in covariates(arm, table).items():
        column = table[name]
        if is_factor and name in fixed:
            found[name] = levels(column)
        elif is_factor or (name in indexes and name not in fixed):
            found[name] = [column.mode().iloc[0]]
        elif name in indexes:
            found[name] = [column.iloc[int(np.argmin(np.abs(column - column.mean())))]]
        else:
            found[name] = [column.mean()]
    return found
