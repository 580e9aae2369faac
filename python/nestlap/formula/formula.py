"""The right-hand side of a formula, kept as plain data from which any rows' design is rebuilt."""

import ast
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nestlap import _columns
from nestlap._records import Saved
from nestlap._types import Floats, Matrix
from nestlap.blocks.base import Block
from nestlap.errors import ModelError
from nestlap.formula.design import MAX_COLUMNS, Design
from nestlap.formula.expression import Expression
from nestlap.formula.readers import Arguments, Groups, Reader
from nestlap.formula.scope import Context, Scope
from nestlap.formula.table import AbsentColumn, Table
from nestlap.formula.trees import syntax


@dataclass(frozen=True, eq=False)
class Formula(Saved):
    """What prediction needs of a formula."""

    saved_as = "formula"

    text: str
    design: Design
    offsets: list[Expression]
    readers: list[Reader]
    trials: list[Expression]
    """What adds up to the number of trials, or gives the precision or the known sd."""
    context: Context
    strata: Groups | None = None

    def read(self, table: Table, offset: bool) -> tuple[Matrix, Floats | None, list[Arguments]]:
        """The columns, the offset if it is wanted, and each block's arguments at new rows."""
        scope = Scope(table, self.context)
        X = self.design.columns(scope)[0]
        known = total(self.offsets, scope) if offset else None
        return X, known, [reader.read(scope) for reader in self.readers]

    @property
    def trials_text(self) -> str:
        """Where new rows' trials come from, for a message."""
        sources = self.strata.factors if self.strata else self.trials
        return repr(" + ".join(ast.unparse(syntax(each.source)) for each in sources))

    def read_trials(self, table: Table) -> Any:
        """What `trials` or `strata` gives at new rows, if the table has it, with NaN for a gap."""
        try:
            if self.strata:
                return self.strata.read(Scope(table, self.context))
            return total(self.trials, Scope(table, self.context), allow_missing=True)
        except AbsentColumn:
            return None

    def untrusted(self, context: Mapping[str, Any]) -> "Formula":
        """This formula, limited to known transforms and what `context` supplies."""
        return replace(self, context=self.context.untrusted(context))


@dataclass(frozen=True)
class Predictor:
    """The inputs of one linear predictor at the fitted rows."""

    X: Matrix
    columns: list[str]
    offset: Floats | None
    blocks: list[Block]
    formula: Formula | None = None

    def __post_init__(self) -> None:
        if len(self.columns) > MAX_COLUMNS:
            raise ModelError(
                f"X has {len(self.columns):,} columns, and may have {MAX_COLUMNS:,}. If it is "
                "transposed, give a row for each observation. Else make its columns a block."
            )


def total(
    expressions: list[Expression], scope: Scope, allow_missing: bool = False
) -> Floats | None:
    """The sum of some expressions at the scope's rows, if there are any."""
    values = [
        _columns.numbers(each.read(scope, allow_missing), each.source, allow_missing)
        for each in expressions
    ]
    return np.sum(values, axis=0) if values else None
