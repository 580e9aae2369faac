"""From the formulas of one response, and a table, to the inputs of its predictors."""

import ast
import warnings
from collections.abc import Iterable, Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from nestlap import _columns
from nestlap._types import Bools, Floats
from nestlap.blocks.base import Block
from nestlap.errors import ModelError, ModelWarning
from nestlap.formula import calls, trust
from nestlap.formula.design import Design
from nestlap.formula.expression import Expression
from nestlap.formula.formula import Formula, Predictor, total
from nestlap.formula.left_side import LeftSide, read_left_side
from nestlap.formula.multipliers import with_multipliers
from nestlap.formula.operators import groupings
from nestlap.formula.readers import Groups, Reader
from nestlap.formula.scope import Context, FromFile, Scope
from nestlap.formula.split import Bar, Split, cut, split
from nestlap.formula.table import Table
from nestlap.formula.terms import Builder
from nestlap.formula.trees import source, syntax, term_syntax
from nestlap.priors import Prior


class Parser:
    """Reads the formulas of one response, and its other arguments, from one table."""

    def __init__(
        self,
        data: Any,
        context: Mapping[str, Any] | None,
        priors: Mapping[str, Prior],
        missing: str = "raise",
    ) -> None:
        if not isinstance(context, Mapping | None):
            raise ModelError(f"context must map names to values, not be {context!r:.60}.")
        if missing not in ("raise", "drop"):
            raise ModelError(f"missing must be 'raise' or 'drop', not {missing!r:.60}.")
        self.table = self._whole = Table(data, "data")
        if not len(self.table.index):
            raise ModelError("data has no rows. Check the filter or the file that made it.")
        self.priors = dict(priors)
        """The priors that no block has taken yet."""
        self._offered, self._missing = {} if context is None else context, missing
        self._taken: set[str] = set()
        names = (*calls.block_terms(), "offset", "strata")
        self._calls = [name for name in names if not callable(self._offered.get(name))]
        self._strata: Groups | None = None
        self._responses: list[str] = []
        self._spoken_for: set[Any] = set()
        """The columns that the response and the other arguments read, which a dot leaves out."""
        self._rows = np.arange(len(self.table.index))

    @property
    def n_dropped(self) -> int:
        """The number of rows that `drop_incomplete` has taken out."""
        return len(self._whole.index) - len(self.table.index)

    def drop_incomplete(
        self, formula: str, further: Iterable[str | None], offset: Any, extras: Iterable[Any]
    ) -> None:
        """Takes out rows that lack a covariate: all with `missing="drop"`, else those that lack
        their response too, and so can be neither fitted nor predicted.
        """
        self.response(formula)
        left = Expression(source(self._left(formula))).columns(self.table)
        absent = self._gaps([Expression(self._responses[0])])
        if self._missing == "raise" and not absent.any():
            return
        formulas = [self._split(text) for text in (formula, *further) if text is not None]
        extras = list(extras)
        for given in (offset, *extras):
            self._reserve(given)
        covariates = [each for terms in formulas for each in self._covariates(terms)]
        incomplete = self._gaps([*covariates, offset])
        if self._missing == "drop":
            incomplete |= self._gaps([*extras, *left]) & ~absent
        else:
            incomplete &= absent
        if incomplete.all():
            raise ModelError("Every row of data lacks a covariate. Leave out the emptiest column.")
        if incomplete.any():
            self._rows = np.flatnonzero(~incomplete)
            self.table = self._whole.take(self._rows)

    def response(self, formula: str) -> LeftSide:
        """The left-hand side, whose expressions `column` reads."""
        left = read_left_side(tree := self._left(formula))
        self._responses = list(left.columns)
        self._reserve(source(tree))
        return left

    def column(self, given: Any) -> Any:
        """An argument such as `weights`, where text names a column or is an expression."""
        self._reserve(given)
        if not isinstance(given, str):
            return self._kept(given)
        return self._expression(given).read(self._scope(), allow_missing=True)

    def strata(self, formula: str) -> Any:
        """Each row's stratum, if the formula has terms such as `strata(a, b)`."""
        nodes = [term_syntax(t) for t in self._split(formula).special if isinstance(t, str)]
        found = [n for n in nodes if isinstance(n, ast.Call) and source(n.func) == "strata"]
        if not (factors := [Expression(source(each)) for node in found for each in node.args]):
            return None
        self._strata = Groups(factors)
        return self._strata.read(self._scope())

    def predictor(
        self,
        formula: str,
        prefix: str = "",
        offset: Any = None,
        trials: Sequence[Any] = (),
        known_name: str = "n_trials",
    ) -> Predictor:
        """The right-hand side at the table's rows. Its blocks' names start with `prefix`.

        `trials` adds up to the column `known_name`, which new responses need.
        """
        self._reserve(offset)
        terms, scope = self._split(formula), self._scope()
        self._check_terms(terms)
        offsets, built = self._special(terms, Builder(scope, prefix, self.priors, self._taken))
        design, X, columns = with_multipliers(self._design(terms), built, scope)
        known = total(offsets, scope)
        if offset is not None:
            offsets.append(self._expression(offset, "offset"))
            own = self._own_offset(offsets[-1], offset, scope)
            known = own if known is None else known + own
        counts = [self._expression(given, known_name) for given in trials]
        for count, given in zip(counts, trials, strict=True):
            if isinstance(given, str):
                count.read(scope, allow_missing=True)
        if self._strata:
            self._strata.read(scope)  # Its context then holds what the strata need.
        readers = [reader for _, reader in built]
        kept = Formula(formula, design, offsets, readers, counts, scope.context, self._strata)
        return Predictor(X, columns, known, [block for block, _ in built], kept)

    def _special(
        self, terms: Split, builder: Builder
    ) -> tuple[list[Expression], list[tuple[Block, Reader]]]:
        """The offsets, and the blocks with their readers."""
        offsets, built = [], []
        for term in terms.special:
            if isinstance(term, Bar):
                built += builder.bar(term)
                continue
            match term_syntax(term):
                case ast.Call(ast.Name("offset"), [argument], []):
                    offsets.append(Expression(source(argument)))
                case ast.Call(ast.Name("strata")) if self._strata:
                    pass
                case node:
                    built.append(builder.call(node))
        return offsets, built

    def _own_offset(self, expression: Expression, given: Any, scope: Scope) -> Floats:
        values = expression.read(scope) if isinstance(given, str | Real) else self._kept(given)
        return _columns.numbers(Expression("offset").per_row(values, self.table), "offset")

    def _scope(self) -> Scope:
        supplied = list(self._offered) if isinstance(self._offered, FromFile) else None
        return Scope(self.table, Context(supplied=supplied, wide=True), self._offered)

    def _split(self, formula: str) -> Split:
        if not isinstance(formula, str):
            raise ModelError(f"A formula is text, such as 'y ~ x + (1 | g)', not {formula!r:.60}.")
        return split(formula, self._calls)

    def _left(self, formula: str) -> ast.expr:
        if not (text := self._split(formula).response):
            raise ModelError(f"The formula {formula!r} has no response. Write 'response ~ terms'.")
        return syntax(text[1:-1] if text[0] + text[-1] == "{}" else text)

    def _design(self, terms: Split) -> Design:
        """The fixed terms. A dot stands for the columns that have no other role."""
        if "." not in terms.fixed:
            return Design.parse(terms.fixed)
        removed = [piece.strip("`") for sign, piece in cut(terms.fixed, ["+", "-"]) if sign == "-"]
        free = [c for c in self.table.columns if self.table.names[c] not in self._spoken_for]
        free = [name for name in free if name != self.table.geometry]
        others = [c for c in self.table.columns if c in removed and c not in free]
        return Design.parse(terms.fixed, (*free, *others))

    def _expression(self, given: Any, name: str = "") -> Expression:
        """How new rows give an argument: as it was written, or an array's as the column `name`."""
        if isinstance(given, str):
            return Expression(f"Q({given!r})" if given in self.table.names else given)
        return Expression(repr(float(given)) if isinstance(given, Real) else name)

    def _reserve(self, given: Any) -> None:
        """Notes the columns that an argument reads, or the column that it is."""
        table = self._whole
        names = self._expression(given).columns(table) if isinstance(given, str) else []
        if isinstance(name := getattr(given, "name", None), str) and name in table.names:
            names = [name] if table[name].equals(_columns.series(given, name)) else []
        self._spoken_for |= {table.names[name] for name in names}

    def _has_every_row(self, given: Any) -> bool:
        is_column = hasattr(given, "__len__") and getattr(given, "ndim", 1) > 0
        return is_column and len(given) == len(self._whole.index)

    def _kept(self, given: Any) -> Any:
        """An argument's values at the rows that have not been dropped."""
        cut_short = self.n_dropped and self._has_every_row(given)
        return _columns.take(given, self._rows) if cut_short else given

    def _gaps(self, arguments: Iterable[Any]) -> Bools:
        """The rows where some argument, or a column that it reads, has no value."""
        columns: dict[Any, pd.Series[Any]] = {}
        for given in arguments:
            given = self._expression(given) if isinstance(given, str) else given
            if isinstance(given, Expression) and not given.handles_gaps:
                columns |= {name: self.table[name] for name in given.columns(self.table)}
            elif self._has_every_row(given):
                columns[id(given)] = _columns.series(given, "An argument")
        gaps = np.zeros(len(self.table.index), bool)
        for column in columns.values():
            gaps |= _columns.gaps(column)
        return gaps

    def _covariates(self, terms: Split) -> list[Expression]:
        """The expressions on a right-hand side that may read the data."""
        found = list(self._design(terms).factors.values())
        for term in terms.special:
            if isinstance(term, Bar):
                found += Design.parse(term.effects).factors.values()
                found += [Expression(text) for each in groupings(term.groups) for text in each]
            else:
                found += [Expression(source(each)) for each in calls.arguments(term_syntax(term))]
        return found

    def _check_terms(self, terms: Split) -> None:
        """Refuses a block inside another term, and the response among its own predictors."""
        for factor in self._design(terms).factors.values():
            for node in ast.walk(syntax(factor.source)):
                if isinstance(node, ast.Call) and (name := ast.unparse(node.func)) in self._calls:
                    raise ModelError(
                        f"{name}(...) in {factor.source} must be a term of its own, joined with +. "
                        "To multiply a block by a covariate, give it by=."
                    )
        responses = [ast.unparse(syntax(text)) for text in self._responses]
        for covariate in self._covariates(terms):
            text = ast.unparse(tree := syntax(covariate.source))
            if text in responses:
                raise ModelError(f"The response {text} is on the right side too. Take it out.")
            if responses[:1] == covariate.columns(self.table) and trust.is_safe(tree):
                message = f"The term {text} is computed from the response, which it would explain."
                warnings.warn(f"{message} Take it out.", ModelWarning, stacklevel=2)
