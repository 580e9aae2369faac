"""Python expressions over a table's columns, which remember what the fitted rows taught."""

import ast
import builtins
import copy
import importlib
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd

from nestlap import _columns
from nestlap._factors import numerals
from nestlap._records import Saved
from nestlap.errors import ModelError
from nestlap.formula import known
from nestlap.formula.table import Table
from nestlap.formula.trees import Flatten, Freeze, free_names, syntax

_BUILTINS = {*dir(builtins)} - {"dir", "id", "input", "license", "object", "type", "vars"}
"""Python's own names, except those more likely to mean a column that is absent."""
_HANDLES_MISSING = re.compile(r"\b(fillna|isna|isnan|isnull|nan_to_num|notna|notnull)\b")


@dataclass(frozen=True, eq=False)
class Context(Saved):
    """The variables and functions that a formula's per-row expressions need, besides columns."""

    saved_as = "formula.context"

    values: dict[str, Any] = field(default_factory=dict)
    modules: dict[str, str] = field(default_factory=dict)
    """Modules are kept by name, so that a model can be pickled."""
    supplied: list[str] | None = None
    """For a formula that is not trusted, the names that the caller vouches for."""

    def record(self) -> dict[str, Any]:
        """The plain data. A function or a module leaves only its name."""
        return {"values": self.untrusted({}).values}

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> "Context":
        """Whatever a file says, its context is one that checks each expression."""
        return cls(record["values"]).untrusted({})

    def untrusted(self, supplied: Mapping[str, Any]) -> "Context":
        """This context with only its plain data, and what the caller supplies again."""
        kept = {name: value if _is_plain(value) else None for name, value in self.values.items()}
        kept |= dict.fromkeys(self.modules)
        given = {n: value for n, value in supplied.items() if not isinstance(value, ModuleType)}
        return Context(kept | given, {}, list(given))


@dataclass(frozen=True, eq=False)
class Scope:
    """Where names are looked up. `offered` is the user's whole context, given only when fitting."""

    table: Table
    context: Context
    offered: Mapping[str, Any] | None = None

    @property
    def learning(self) -> bool:
        """Whether these are the fitted rows, from which levels and transforms take their state."""
        return self.offered is not None

    def variable(self, name: str) -> Any:
        """The value of a name that is not a column. A user's own is kept for new rows."""
        values, modules, supplied = self.context.values, self.context.modules, self.context.supplied
        if self.offered is not None and name in self.offered:
            value = self.offered[name]
            if value is known.functions().get(name):
                return value
            if isinstance(value, ModuleType):
                modules[name] = value.__name__
            else:
                values[name] = value.to_numpy() if isinstance(value, pd.Series) else value
            return value
        if name in values:
            if supplied is not None and values[name] is None and name not in supplied:
                raise known.unsupplied(name)
            return values[name]
        if supplied is not None and name not in known.SAFE_NAMES and name not in ("np", "contr"):
            raise self.table.absent(name)
        if supplied is None and name in modules:
            return importlib.import_module(modules[name])
        return _predefined(name, self.table)

    def setting(self, node: ast.expr) -> Any:
        """The value of an argument that is not per row, such as a graph or a prior."""
        offered = self.offered or {}
        names = {}
        for name in free_names(node):
            if name in offered:
                names[name] = offered[name]
            else:
                column = name in self.table.names
                names[name] = self.table[name] if column else _predefined(name, self.table)
        return _evaluate(node, names, ast.unparse(node))


@dataclass(frozen=True, eq=False)
class Expression(Saved):
    """An expression with a value for each row."""

    saved_as = "formula.expression"

    source: str
    state: dict[str, dict[str, Any]] = field(default_factory=dict)
    """The state of each of formulaic's stateful transforms, such as a spline's knots."""
    constants: "dict[str, pd.Index[Any]]" = field(default_factory=dict)
    """Each call that gave one value for all the fitted rows, such as `x.mean()`."""
    tied: list[list[str]] = field(default_factory=list)
    """An entry if a row's value depends on which other rows there are, as a rank does. It names
    the arrays from the context, which may be the cause and which new rows may bring as columns."""

    def read(self, scope: Scope, allow_missing: bool = False) -> Any:
        """The values at the scope's rows. With `allow_missing`, a gap in a column gives NaN."""
        for arrays in () if scope.learning else self.tied:
            if not (arrays and set(arrays) <= set(scope.table.names)):
                raise ModelError(
                    f"{self.source} cannot be computed at new rows, because its value in a row "
                    "depends on the other rows of the data. Make it a column of both the data and "
                    "the new rows, and refit."
                )
        value = self._values(scope, allow_missing)
        if scope.learning and self.source not in scope.table.names:
            self._probe(scope, value)
        return value

    def _probe(self, scope: Scope, value: Any) -> None:
        """Tries an expression that is not known to work row by row on a few of the rows."""
        table = scope.table
        tree = Flatten(table.names).visit(syntax(self.source))
        others = [n for n in free_names(tree) if n not in table.names and n in scope.context.values]
        if not others and known.is_safe(tree):
            return
        n, whole = len(table.index), _cells(value)
        for rows in ([0], [n // 2], [n - 1], list(range(n - 1, -1, -max(2, n // 100)))):
            try:
                part = self._values(Scope(table.take(rows), scope.context), allow_missing=True)
                same = _alike(_cells(part), whole[rows])
            except ModelError:
                same = False
            if not same:
                self.tied[:] = [[k for k in others if hasattr(scope.context.values[k], "__len__")]]
                return

    def _values(self, scope: Scope, allow_missing: bool) -> Any:
        table = scope.table
        tree = Flatten(table.names).visit(syntax(self.source))
        if isinstance(tree, ast.Name) and tree.id in table.names:
            return table[tree.id]
        names: dict[str, Any] = {}
        tree = Freeze(self.constants, names).visit(tree)
        if scope.context.supplied is not None:
            known.check(tree, self.source, scope.context.supplied)
            tree = Flatten(scope.context.supplied).visit(tree)
        gaps = np.zeros(len(table.index), bool)
        calls = [node for node in ast.walk(tree) if isinstance(node, ast.Call)]
        for call, key in zip(calls, [ast.unparse(call) for call in calls], strict=True):
            if isinstance(call.func, ast.Name):  # A column does not hide a function of its name.
                names[f"{call.func.id}()"] = scope.variable(call.func.id)
                call.func = ast.Name(f"{call.func.id}()", ast.Load())
            call.args[:0] = [ast.Constant(key), call.func]
            call.func = ast.Name("call()", ast.Load())
        names["call()"] = partial(self._call, scope.learning)
        for name in free_names(tree):
            if name in names:
                continue
            if name not in table.names:
                names[name] = scope.variable(name)
                continue
            column = names[name] = self._column(table[name], name)
            if (missing := column.isna().to_numpy()).any() and not _HANDLES_MISSING.search(
                self.source
            ):
                if not allow_missing:
                    _columns.labels(column, name)
                gaps |= missing
        value = self.per_row(_evaluate(tree, names, self.source), table)
        return value.mask(gaps) if gaps.any() else value

    def _column(self, column: "pd.Series[Any]", name: str) -> "pd.Series[Any]":
        """A column to compute with. Numbers read as text are parsed, unless used as categories."""
        if re.search(r"""^(C|factor|hashed)\(|["']|\.str\b""", self.source) or not numerals(column):
            return column
        return pd.Series(_columns.numbers(column, name, allow_missing=True), column.index)

    def _call(
        self, learning: bool, key: str, f: Callable[..., Any], /, *args: Any, **kw: Any
    ) -> Any:
        if getattr(f, "__is_stateful_transform__", False):
            state = self.state.setdefault(key, {}) if learning else copy.deepcopy(self.state[key])
            return f(*args, _state=state, **kw)
        value = f(*args, **kw)
        if learning and isinstance(value, int | float | np.number | pd.Timestamp | pd.Timedelta):
            self.constants[key] = pd.Index([value])
        return value

    def per_row(self, value: Any, table: Table) -> Any:
        """Checks the number of rows, and gives one column the table's index."""
        index = table.index
        first = next(iter(value.values()), ()) if isinstance(value, dict) else value
        if np.isscalar(value):
            return pd.Series(value, index)
        if not hasattr(first, "__len__") or len(first) != len(index):
            found = f"{len(first)} values" if hasattr(first, "__len__") else f"{first!r:.60}"
            raise ModelError(
                f"{self.source} gives {found}, but {table.what} has {len(index)} rows. A term "
                f"needs one value a row: make it from the columns of {table.what}."
            )
        if isinstance(value, pd.Series | pd.DataFrame) and not value.index.equals(index):
            raise ModelError(
                f"The pandas indexes of {self.source} and {table.what} disagree. Make it a column, "
                "or use .to_numpy() if the rows are already in the same order."
            )
        if hasattr(value, "__formulaic_metadata__") or isinstance(value, dict):
            return value
        if len(getattr(value, "shape", ())) > 1:
            return value
        return _columns.series(value, self.source).set_axis(index)


def _cells(value: Any) -> Any:
    """An expression's value as an array with a row for each row."""
    if isinstance(value, dict):
        return np.column_stack([np.asarray(column) for column in value.values()])
    return value.toarray() if hasattr(value, "toarray") else np.asarray(value)


def _alike(first: Any, second: Any) -> bool:
    if first.shape != second.shape:
        return False
    present = ~pd.isna(first)
    if (present == pd.isna(second)).any():
        return False
    first, second = first[present], second[present]
    if first.dtype.kind == second.dtype.kind == "f":
        return np.allclose(first, second, rtol=1e-6, atol=1e-12 * np.abs(second).max(initial=0))
    return bool((first == second).all())


def _predefined(name: str, table: Table) -> Any:
    if name in known.functions():
        return known.functions()[name]
    if name in _BUILTINS:
        return getattr(builtins, name)
    raise table.absent(name)


def _evaluate(tree: ast.expr, names: dict[str, Any], text: str) -> Any:
    try:
        code = compile(ast.fix_missing_locations(ast.Expression(tree)), "<formula>", "eval")
        with np.errstate(all="ignore"):  # The caller names the rows that are not finite.
            return eval(code, names)
    except ModelError:
        raise
    except Exception as error:
        raise ModelError(f"{text} cannot be computed: {type(error).__name__}: {error}") from error


def _is_plain(value: Any) -> bool:
    if type(value) in (list, tuple, dict):
        return all(map(_is_plain, value.items() if isinstance(value, dict) else value))
    if isinstance(value, np.ndarray | np.generic):
        return value.dtype.kind != "O" or all(map(_is_plain, value.flat))
    return value is None or type(value) in (bool, int, float, str)
