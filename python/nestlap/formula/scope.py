"""What the names in a formula stand for: columns, the user's context, or our own functions."""

import ast
import builtins
import importlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from types import ModuleType
from typing import Any, cast

import numpy as np
import pandas as pd

from nestlap import priors
from nestlap._records import Saved
from nestlap.errors import ModelError
from nestlap.formula import trust
from nestlap.formula.functions import constructors, predefined, unknown_function
from nestlap.formula.table import AbsentColumn, Table
from nestlap.formula.trees import free_names

_RECORDED = ("values", "zones", "crs", "wide")
_BUILTINS = {*dir(builtins)} - {"dir", "id", "input", "license", "object", "type", "vars"}
"""Python's own names, except those more likely to mean a column that is absent."""


class FromFile(dict[str, Any]):
    """The context of a formula that was read from a file, and so must be checked before it runs."""


@dataclass(frozen=True, eq=False)
class Context(Saved):
    """The variables and functions that a formula's per-row expressions need, besides columns."""

    saved_as = "formula.context"

    values: dict[str, Any] = field(default_factory=dict)
    modules: dict[str, str] = field(default_factory=dict)
    """Modules are kept by name, so that a model can be pickled."""
    supplied: list[str] | None = None
    """For a formula that is not trusted, the names that the caller vouches for."""
    zones: "dict[str, pd.Index[Any]]" = field(default_factory=dict)
    """One fitted time from each column of times, which shows its zone."""
    crs: dict[str, str] = field(default_factory=dict)
    """The fitted reference system of each column of geometries, as WKT."""
    wide: bool = False
    """Whether arithmetic is in wide numbers. In fits of format 1 it was in the stored types."""

    def record(self) -> dict[str, Any]:
        """The plain data. A function or a module leaves only its name."""
        return {key: getattr(self.untrusted({}), key) for key in _RECORDED}

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> "Context":
        """Whatever a file says, its context is one that checks each expression."""
        return cls(**{key: record[key] for key in _RECORDED if key in record}).untrusted({})

    def untrusted(self, supplied: Mapping[str, Any]) -> "Context":
        """This context with only its plain data, and what the caller supplies again."""
        kept = {name: value if is_plain(value) else None for name, value in self.values.items()}
        kept |= dict.fromkeys(self.modules)
        given = {n: value for n, value in supplied.items() if not isinstance(value, ModuleType)}
        return replace(self, values=kept | given, modules={}, supplied=list(given))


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

    def column(self, name: str) -> "pd.Series[Any]":
        """A column, in the time zone or the reference system that it was fitted in."""
        column = self.table[name]
        if column.dtype.kind == "M":
            return self._in_fitted_zone(column, name)
        if column.dtype.name != "geometry" or (crs := getattr(column.array, "crs", None)) is None:
            return column
        if self.learning:
            self.context.crs[name] = crs.to_wkt()
        if name in self.context.crs:
            return cast("pd.Series[Any]", cast(Any, column).to_crs(self.context.crs[name]))
        return column

    def _in_fitted_zone(self, times: "pd.Series[Any]", name: str) -> "pd.Series[Any]":
        zone = times.dt.tz
        if not (self.context.wide or self.table.is_pandas or zone is None):
            return pd.Series(times.dt.tz_convert(None))  # As format 1 read Polars.
        if self.learning:
            self.context.zones[name] = pd.DatetimeIndex([0], tz=zone)
        fitted = getattr(self.context.zones.get(name), "tz", zone)
        if (fitted is None) != (zone is None):
            raise ModelError(
                f"{name} was fitted on dates with the time zone {fitted or 'unset'}, but has "
                f"{zone or 'none'} in {self.table.what}. Match them with tz_localize."
            )
        return times if zone is None else times.dt.tz_convert(fitted)

    def function(self, name: str) -> Any:
        """The value of a name that is called."""
        try:
            return self.variable(name)
        except AbsentColumn:
            raise unknown_function(name) from None

    def variable(self, name: str) -> Any:
        """The value of a name that is not a column. A user's own is kept for new rows."""
        values, modules, supplied = self.context.values, self.context.modules, self.context.supplied
        if self.offered is not None and name in self.offered:
            value = self.offered[name]
            if name in predefined() and any(
                value is ours for ours in (predefined()[name], vars(np).get(name, self))
            ):
                return predefined()[name]
            if isinstance(value, ModuleType):
                modules[name] = value.__name__
            else:
                values[name] = value.to_numpy() if isinstance(value, pd.Series) else value
            return value
        if name in values:
            if supplied is not None and values[name] is None and name not in supplied:
                raise trust.unsupplied(name)
            return values[name]
        if supplied is not None and name not in trust.SAFE_NAMES and name not in ("np", "contr"):
            raise self.table.absent(name)
        if supplied is None and name in modules:
            return importlib.import_module(modules[name])
        return _predefined(name, self.table)

    def setting(self, node: ast.expr) -> Any:
        """The value of an argument that is not per row, such as a graph or a prior."""
        offered = self.offered or {}
        if self.context.supplied is not None:
            offered = {name: getattr(priors, name) for name in priors.__all__} | dict(offered)
            trust.check(node, ast.unparse(node), [*offered, *constructors()])
        names = {}
        for name in free_names(node):
            if name in offered:
                names[name] = offered[name]
            elif name in self.table.names and name in free_names(node, functions=False):
                names[name] = self.table[name].copy()
            elif name in constructors():
                names[name] = constructors()[name]
            else:
                find = self.variable if name in free_names(node, False) else self.function
                names[name] = find(name)
        return evaluate(node, names, ast.unparse(node))


def _predefined(name: str, table: Table) -> Any:
    if name in predefined():
        return predefined()[name]
    if name in _BUILTINS:
        return getattr(builtins, name)
    raise table.absent(name)


def evaluate(tree: ast.expr, names: dict[str, Any], text: str) -> Any:
    """The value of a tree, or an error that quotes its `text`."""
    try:
        code = compile(ast.fix_missing_locations(ast.Expression(tree)), "<formula>", "eval")
        with np.errstate(all="ignore"):  # The caller names the rows that are not finite.
            return eval(code, names)
    except ModelError:
        raise
    except Exception as error:
        if "truth value" in str(error):
            raise ModelError(
                f"{text} needs one answer for all rows. For one a row, write &, | and ~ for and, "
                "or and not, and np.maximum or np.minimum for max or min."
            ) from error
        raise ModelError(f"{text} cannot be computed: {type(error).__name__}: {error}") from error


def is_plain(value: Any) -> bool:
    """Whether a value is data that a file can hold."""
    if type(value) in (list, tuple, dict):
        return all(map(is_plain, value.items() if isinstance(value, dict) else value))
    if isinstance(value, np.ndarray | np.generic):
        return value.dtype.kind != "O" or all(map(is_plain, value.flat))
    return value is None or type(value) in (bool, int, float, str)
