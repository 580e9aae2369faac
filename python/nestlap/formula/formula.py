"""The right-hand side of a formula, kept as plain data from which any rows' design is rebuilt."""

import ast
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np

from nestlap import _columns
from nestlap._records import Saved
from nestlap._types import Floats
from nestlap.blocks.base import Block
from nestlap.errors import ModelError
from nestlap.formula.design import Design
from nestlap.formula.expression import Context, Expression, Scope
from nestlap.formula.known import dotted
from nestlap.formula.left import Left, read_left
from nestlap.formula.readers import Arguments, Reader
from nestlap.formula.split import Bar, Split, split
from nestlap.formula.table import AbsentColumn, Table
from nestlap.formula.terms import BLOCKS, Builder
from nestlap.formula.trees import source, syntax
from nestlap.priors import Prior


@dataclass(frozen=True, eq=False)
class Formula(Saved):
    """What prediction needs of a formula."""

    saved_as = "formula"

    text: str
    design: Design
    offsets: list[Expression]
    readers: list[Reader]
    trials: list[Expression]
    """What adds up to the number of trials."""
    context: Context

    def read(self, table: Table, offset: bool) -> tuple[Floats, Floats | None, list[Arguments]]:
        """The columns, the offset if it is wanted, and each block's arguments at new rows."""
        scope = Scope(table, self.context)
        X = self.design.columns(scope)[0]
        total = _total(self.offsets, scope) if offset else None
        return X, total, [reader.read(scope) for reader in self.readers]

    @property
    def trials_text(self) -> str:
        """Where new rows' trials come from, for a message."""
        return repr(" + ".join(ast.unparse(syntax(each.source)) for each in self.trials))

    def read_trials(self, table: Table) -> Floats | None:
        """The number of trials at new rows, if the table gives it, with NaN where it has a gap."""
        try:
            return _total(self.trials, Scope(table, self.context), allow_missing=True)
        except AbsentColumn:
            return None

    def untrusted(self, context: Mapping[str, Any]) -> "Formula":
        """This formula, limited to known transforms and what `context` supplies."""
        return replace(self, context=self.context.untrusted(context))


@dataclass(frozen=True)
class Predictor:
    """The inputs of one linear predictor at the fitted rows."""

    X: Floats
    columns: list[str]
    offset: Floats | None
    blocks: list[Block]
    formula: Formula | None = None


class Parser:
    """Reads the formulas of one response, and its other arguments, from one table."""

    def __init__(self, data: Any, context: Mapping[str, Any] | None, priors: Mapping[str, Prior]):
        if not isinstance(context, Mapping | None):
            raise ModelError(f"context must map names to values, not be {context!r:.60}.")
        self.table = Table(data, "data")
        if not len(self.table.index):
            raise ModelError("data has no rows. Check the filter or the file that made it.")
        self.priors = dict(priors)
        """The priors that no block has taken yet."""
        self._offered = context or {}
        self._taken: set[str] = set()
        self._calls = [
            name for name in (*BLOCKS, "offset") if not callable(self._offered.get(name))
        ]
        self._responses: set[str] = set()

    def response(self, formula: str) -> Left:
        """The left-hand side, whose expressions `column` reads."""
        if not (text := self._split(formula).response):
            raise ModelError(f"The formula {formula!r} has no response. Write 'response ~ terms'.")
        tree = syntax(text[1:-1] if text[0] + text[-1] == "{}" else text)
        self._responses = {name for node in ast.walk(tree) if (name := dotted(node))}
        return read_left(tree)

    def column(self, given: Any) -> Any:
        """An argument such as `weights`, where text names a column or is an expression."""
        if not isinstance(given, str):
            return given
        return self._expression(given).read(self._scope(), allow_missing=True)

    def predictor(
        self, formula: str, prefix: str = "", offset: Any = None, trials: Sequence[Any] = ()
    ) -> Predictor:
        """The right-hand side at the table's rows. Its blocks' names start with `prefix`."""
        terms, scope = self._split(formula), self._scope()
        builder = Builder(scope, prefix, self.priors, self._taken)
        offsets, built = [], []
        for term in terms.special:
            if isinstance(term, Bar):
                built += builder.bar(term)
                continue
            match syntax(term):
                case ast.Call(ast.Name("offset"), [argument], []):
                    offsets.append(Expression(source(argument)))
                case node:
                    built.append(builder.call(node))
        others = tuple(name for name in self.table.names if name not in self._responses)
        design = Design.parse(terms.fixed, others if "." in terms.fixed else ())
        self._check_alone(design)
        X, columns = design.columns(scope)
        total = _total(offsets, scope)
        if offset is not None:
            offsets.append(self._expression(offset, "offset"))
            if isinstance(offset, str | Real):
                offset = offsets[-1].read(scope)
            own = _columns.numbers(Expression("offset").per_row(offset, self.table), "offset")
            total = own if total is None else total + own
        counts = [self._expression(given, "n_trials") for given in trials]
        for count, given in zip(counts, trials, strict=True):
            if isinstance(given, str):
                count.read(scope, allow_missing=True)
        kept = Formula(formula, design, offsets, [r for _, r in built], counts, scope.context)
        return Predictor(X, columns, total, [block for block, _ in built], kept)

    def _scope(self) -> Scope:
        return Scope(self.table, Context(), self._offered)

    def _split(self, formula: str) -> Split:
        if not isinstance(formula, str):
            raise ModelError(f"A formula is text, such as 'y ~ x + (1 | g)', not {formula!r:.60}.")
        return split(formula, self._calls)

    def _expression(self, given: Any, name: str = "") -> Expression:
        """How new rows give an argument: as it was written, or an array's as the column `name`."""
        if isinstance(given, str):
            return Expression(f"Q({given!r})" if given in self.table.names else given)
        return Expression(repr(float(given)) if isinstance(given, Real) else name)

    def _check_alone(self, design: Design) -> None:
        for factor in design.factors.values():
            for node in ast.walk(syntax(factor.source)):
                if isinstance(node, ast.Call) and (name := ast.unparse(node.func)) in self._calls:
                    raise ModelError(
                        f"{name}(...) in {factor.source} must be a term of its own, joined with +. "
                        "To multiply a block by a covariate, give it by=."
                    )


def _total(
    expressions: list[Expression], scope: Scope, allow_missing: bool = False
) -> Floats | None:
    values = [
        _columns.numbers(each.read(scope, allow_missing), each.source, allow_missing)
        for each in expressions
    ]
    return np.sum(values, axis=0) if values else None
