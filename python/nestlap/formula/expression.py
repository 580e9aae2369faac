"""Python expressions over a table's columns, which remember what the fitted rows taught."""

import ast
import builtins
import copy
import importlib
import keyword
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from functools import partial
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd

from nestlap import _columns
from nestlap.errors import ModelError
from nestlap.formula import known
from nestlap.formula.split import QUOTED
from nestlap.formula.table import Table, numerals

_BUILTINS = {*dir(builtins)} - {"dir", "id", "input", "license", "object", "type", "vars"}
"""Python's own names, except those more likely to mean a column that is absent."""
_STATEMENTS = "|".join(["class", "from", "global", "import", "pass", "return", "try", "yield"])
_NOT_PYTHON = re.compile(rf"{QUOTED}|\^|(?<![\w.])(?:{_STATEMENTS})\b|^lambda$")
_HANDLES_MISSING = re.compile(r"\b(fillna|isna|isnan|isnull|nan_to_num|notna|notnull)\b")


@dataclass(frozen=True, eq=False)
class Context:
    """The variables and functions that a formula's per-row expressions need, besides columns."""

    values: dict[str, Any] = field(default_factory=dict)
    modules: dict[str, str] = field(default_factory=dict)
    """Modules are kept by name, so that a model can be pickled."""
    supplied: list[str] | None = None
    """For a formula that is not trusted, the names that the caller vouches for."""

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
        for name in _names(node):
            if name in offered:
                names[name] = offered[name]
            else:
                column = name in self.table.names
                names[name] = self.table[name] if column else _predefined(name, self.table)
        return _evaluate(node, names, ast.unparse(node))


@dataclass(frozen=True, eq=False)
class Expression:
    """An expression with a value for each row."""

    source: str
    state: dict[str, dict[str, Any]] = field(default_factory=dict)
    """The state of each of formulaic's stateful transforms, such as a spline's knots."""
    constants: "dict[str, pd.Index[Any]]" = field(default_factory=dict)
    """Each call that gave one value for all the fitted rows, such as `x.mean()`."""

    def read(self, scope: Scope, allow_missing: bool = False) -> Any:
        """The values at the scope's rows. With `allow_missing`, a gap in a column gives NaN."""
        table = scope.table
        tree = _Flatten(table.names).visit(syntax(self.source))
        if isinstance(tree, ast.Name) and tree.id in table.names:
            return table[tree.id]
        names: dict[str, Any] = {}
        tree = _Freeze(self.constants, names).visit(tree)
        if scope.context.supplied is not None:
            known.check(tree, self.source, scope.context.supplied)
            tree = _Flatten(scope.context.supplied).visit(tree)
        gaps = np.zeros(len(table.index), bool)
        calls = [node for node in ast.walk(tree) if isinstance(node, ast.Call)]
        for call, key in zip(calls, [ast.unparse(call) for call in calls], strict=True):
            if isinstance(call.func, ast.Name):  # A column does not hide a function of its name.
                names[f"{call.func.id}()"] = scope.variable(call.func.id)
                call.func = ast.Name(f"{call.func.id}()", ast.Load())
            call.args[:0] = [ast.Constant(key), call.func]
            call.func = ast.Name("call()", ast.Load())
        names["call()"] = partial(self._call, scope.learning)
        for name in _names(tree):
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


def syntax(source: str) -> ast.expr:
    """The tree of an expression, in which a name in backticks or `Q("...")` is a plain name."""

    def quoted(match: re.Match[str]) -> str:
        if match[0] == "^":
            raise ModelError(f"In {source}, ^ is not a power. Write ** instead.")
        return match[0] if match[0][0] in "'\"" else f" Q({match[0].strip('`')!r}) "

    try:
        tree = ast.parse(f"({_NOT_PYTHON.sub(quoted, source)}\n)", mode="eval")
        return _Unquote().visit(tree.body)  # type: ignore[no-any-return]
    except ModelError:
        raise
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise ModelError(
            f"{source} is not a Python expression ({getattr(error, 'msg', error)}). Put a name "
            "with spaces or signs in backticks."
        ) from None


def source(node: ast.expr) -> str:
    """The text from which `syntax` gives this tree."""
    node = copy.deepcopy(node)
    for name in ast.walk(node):
        if isinstance(name, ast.Name):
            name.id = f"`{name.id}`" if _needs_quotes(name.id) else name.id
    return ast.unparse(node)


def _needs_quotes(name: str) -> bool:
    return not (name.isidentifier() and name.isascii()) or keyword.iskeyword(name)


class _Unquote(ast.NodeTransformer):
    def visit_Call(self, node: ast.Call) -> ast.AST:
        match node:
            case ast.Call(ast.Name("Q"), [ast.Constant(str(name))], []):
                return ast.Name(name, ast.Load())
        return self.generic_visit(node)


class _Freeze(ast.NodeTransformer):
    """Replaces calls by the constants that they gave when fitting, which it adds to `names`."""

    def __init__(self, constants: "Mapping[str, pd.Index[Any]]", names: dict[str, Any]) -> None:
        self.constants, self.names = constants, names

    def visit_Call(self, node: ast.Call) -> ast.AST:
        if (key := ast.unparse(node)) not in self.constants:
            return self.generic_visit(node)
        self.names[key] = self.constants[key].tolist()[0]
        return ast.Name(key, ast.Load())


class _Flatten(ast.NodeTransformer):
    """Turns each of some dotted names, such as a column `site.id`, into one name."""

    def __init__(self, names: Collection[str]) -> None:
        self.names = names

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        name = known.dotted(node)
        return (
            ast.Name(name, ast.Load()) if name and name in self.names else self.generic_visit(node)
        )


def _names(tree: ast.AST) -> list[str]:
    """The names that an expression reads and does not bind itself."""
    nodes = list(ast.walk(tree))
    bound = {node.arg for node in nodes if isinstance(node, ast.arg)}
    names = [node for node in nodes if isinstance(node, ast.Name)]
    bound |= {name.id for name in names if isinstance(name.ctx, ast.Store)}
    return list(dict.fromkeys(name.id for name in names if name.id not in bound))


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
