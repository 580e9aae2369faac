"""The functions that every formula may call, and the check that an expression calls no others."""

import ast
from collections.abc import Collection
from functools import cache
from typing import Any

import numpy as np

from nestlap import _columns
from nestlap.errors import ModelError

_BARE = ["abs", "cos", "exp", "exp2", "expm1", "log", "log10", "log1p", "log2", "sin", "sqrt"]
_NUMPY = [*_BARE, "arccos", "arcsin", "arcsinh", "arctan", "arctan2", "arctanh", "cbrt", "ceil"]
_NUMPY += ["clip", "cosh", "floor", "hypot", "isin", "isnan", "maximum", "minimum", "power"]
_NUMPY += ["round", "sign", "sinh", "square", "tan", "tanh", "where", "e", "pi"]
_FORMULAIC = ["I", "bs", "cc", "center", "cr", "cs", "poly", "scale", "standardize"]
_FORMULAIC += ["Diff", "Helmert", "Poly", "Sum", "Treatment"]
_CONTRASTS = ["SAS", "diff", "helmert", "poly", "sum", "treatment"]

SAFE_NAMES = {*_BARE, *_FORMULAIC, "C", "factor", "float", "int", "pi"}
"""The names that a formula from a file may use, besides its data."""
SAFE_NAMES |= {f"np.{name}" for name in _NUMPY} | {f"contr.{name}" for name in _CONTRASTS}

_SAFE_METHODS = {"abs", "astype", "between", "fillna", "isin", "isna", "notna"}
_SAFE_ATTRIBUTES = {
    "dt",
    "year",
    "quarter",
    "month",
    "day",
    "days",
    "dayofweek",
    "dayofyear",
    "hour",
}
_ARITHMETIC = (ast.BinOp, ast.UnaryOp, ast.Compare, ast.operator, ast.unaryop, ast.cmpop)
_VALUES = (ast.Name, ast.Load, ast.Constant, ast.List, ast.Tuple, ast.Dict)


@cache
def functions() -> dict[str, Any]:
    """What a name means when it is neither a column nor in the context."""
    from formulaic.transforms import TRANSFORMS

    import nestlap

    known = {name: getattr(np, name) for name in [*_BARE, "pi"]}
    known |= {name: getattr(nestlap.priors, name) for name in nestlap.priors.__all__}
    known |= {"nl": nestlap, "priors": nestlap.priors, "C": _categorical, "factor": _categorical}
    return {**TRANSFORMS, **known}


def check(node: ast.AST, source: str, supplied: Collection[str]) -> None:
    """Refuses an expression that does more than arithmetic and known or `supplied` functions."""
    children = list(ast.iter_child_nodes(node))
    match node:
        case ast.Attribute() if dotted(node) in SAFE_NAMES or dotted(node) in supplied:
            return
        case ast.Attribute(_, attribute):
            allowed = attribute in _SAFE_ATTRIBUTES
        case ast.Call(ast.Attribute(owner, method)) if method in _SAFE_METHODS:
            allowed, children[0] = True, owner
        case ast.Call(function):
            allowed, node = dotted(function) in SAFE_NAMES or dotted(function) in supplied, function
        case ast.keyword(name):
            allowed = name is not None and name not in ("out", "inplace") and name[0] != "_"
        case _:
            allowed = isinstance(node, _ARITHMETIC + _VALUES)
    if not allowed:
        raise unsupplied(f"{ast.unparse(node)} in the term {source}")
    for child in children:
        check(child, source, supplied)


def is_safe(node: ast.AST) -> bool:
    """Whether an expression passes `check` unaided, and so works row by row."""
    try:
        check(node, "", ())
    except ModelError:
        return False
    return True


def unsupplied(what: str) -> ModelError:
    """The error for something that a formula from a file may not use."""
    return ModelError(
        f"The saved formula uses {what}, which is not a known transform, and a file is not trusted "
        "to run code. Supply it again by that name in context, or refit with the term as a column."
    )


def dotted(node: ast.AST) -> str | None:
    """The text of a name such as `np.log`, if the node is one."""
    if isinstance(node, ast.Attribute):
        return (owner := dotted(node.value)) and f"{owner}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else None


def _categorical(data: Any, *args: Any, levels: Any = None, **options: Any) -> Any:
    """formulaic's `C`, except that a value outside `levels` is an error and not the baseline."""
    from formulaic.transforms import C

    data = _columns.series(data, "C(...)")
    if levels is not None and len(outside := data[~data.isin(list(levels))].unique()):
        raise ModelError(f"{_columns.listed(outside)} is not among the levels given to C. Add it.")
    return C(data, *args, levels=levels, **options)
