"""What a formula from a file may do: arithmetic, and calls to known functions."""

import ast
from collections.abc import Collection

from nestlap.errors import ModelError
from nestlap.formula.functions import ELEMENTARY, TRANSFORMS
from nestlap.formula.trees import dotted

_NUMPY = [
    *ELEMENTARY,
    "arccos",
    "arcsin",
    "arcsinh",
    "arctan",
    "arctan2",
    "arctanh",
    "cbrt",
    "ceil",
]
_NUMPY += ["clip", "cosh", "floor", "hypot", "isin", "isnan", "maximum", "minimum", "power"]
_NUMPY += ["round", "sign", "sinh", "square", "tan", "tanh", "where", "e", "pi"]
_FORMULAIC = [*TRANSFORMS, "Diff", "Helmert", "Poly", "Sum", "Treatment"]
_CONTRASTS = ["SAS", "diff", "helmert", "poly", "sum", "treatment"]

SAFE_NAMES = {*ELEMENTARY, *_FORMULAIC, "C", "factor", "float", "int", "pi", "TRUE", "FALSE"}
"""The names that a formula from a file may use, besides its data."""
SAFE_NAMES |= {f"np.{name}" for name in _NUMPY} | {f"contr.{name}" for name in _CONTRASTS}

_SAFE_METHODS = {"abs", "astype", "between", "fillna", "isin", "isna", "notna"}
SAFE_ATTRIBUTES = {"dt", "year", "quarter", "month", "day", "days", "dayofweek", "dayofyear"}
SAFE_ATTRIBUTES |= {"hour", "minute", "x", "y", "z", "centroid", "area", "length"}
_ARITHMETIC = (ast.BinOp, ast.UnaryOp, ast.Compare, ast.operator, ast.unaryop, ast.cmpop)
_VALUES = (ast.Name, ast.Load, ast.Constant, ast.List, ast.Tuple, ast.Dict)


def check(node: ast.AST, source: str, supplied: Collection[str]) -> None:
    """Refuses an expression that does more than arithmetic and known or `supplied` functions."""
    children = list(ast.iter_child_nodes(node))
    match node:
        case ast.Attribute() if dotted(node) in SAFE_NAMES or dotted(node) in supplied:
            return
        case ast.Attribute(_, attribute):
            allowed = attribute in SAFE_ATTRIBUTES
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
