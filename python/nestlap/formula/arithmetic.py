"""Arithmetic on the numbers that columns hold, whatever type they are stored in.

NumPy works in the stored type, where a byte's square wraps round and booleans add as a logical or.
"""

import ast
import operator
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

_OPERATORS = {ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "truediv", ast.Pow: "pow"}
_OPERATORS |= {ast.FloorDiv: "floordiv", ast.Mod: "mod"}
_MAY_OVERFLOW = (np.add, np.subtract, np.multiply, np.power, np.square, np.reciprocal)
_LOGICAL = ("logical_", "bitwise_", "invert")
_LARGEST_WHOLE = 2.0**62
"""Results below this size fit in 64 bits, with room for the rounding of their estimate."""


def widened(value: Any, kinds: str = "iuf") -> Any:
    """An array in 64 bits, if its dtype is of one of those kinds. Anything else is left alone."""
    is_array = isinstance(value, pd.Series | np.ndarray | np.generic)
    if not is_array or value.dtype.kind not in kinds or hasattr(value, "__formulaic_metadata__"):
        return value
    if value.dtype in (np.dtype(np.int64), np.dtype(np.float64)):
        return value
    if value.dtype.kind == "f" or getattr(value, "hasnans", False):
        return value.astype(np.float64)
    too_large = value.dtype.kind == "u" and value.size and int(value.max()) >= 2**63
    return value if too_large else value.astype(np.int64)


def call(f: Callable[..., Any], *args: Any, **options: Any) -> Any:
    """`f` at wide arguments. To NumPy's arithmetic, booleans are 0 and 1."""
    if isinstance(f, np.ufunc) and f in _MAY_OVERFLOW and not options:
        return _calculate(f, *args)
    numeric = isinstance(f, np.ufunc) and not f.__name__.startswith(_LOGICAL)
    return f(*(widened(each, "biuf" if numeric else "iuf") for each in args), **options)


def _calculate(operation: Callable[..., Any], *operands: Any) -> Any:
    """Whole numbers stay whole, to serve as labels and positions, unless they would overflow."""
    wide = [widened(each, "biuf") for each in operands]
    if not all(map(_is_whole, wide)):
        return operation(*wide)
    estimate = operation(*(each * 1.0 for each in wide))
    if np.all(abs(estimate) < _LARGEST_WHOLE) and np.all(estimate == np.floor(estimate)):
        with suppress(ValueError, OverflowError):  # A negative power, or a huge constant.
            return operation(*wide)
    return estimate


def _is_whole(value: Any) -> bool:
    return isinstance(value, int) or getattr(getattr(value, "dtype", None), "kind", "O") in "iu"


class Widen(ast.NodeTransformer):
    """Replaces each arithmetic operator by a call, whose function it adds to `names`."""

    def __init__(self, names: dict[str, Any]) -> None:
        self.names = names

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        self.generic_visit(node)
        name = _OPERATORS.get(type(node.op))
        return self._calling(name, node.left, node.right) if name else node

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        self.generic_visit(node)
        return self._calling("neg", node.operand) if isinstance(node.op, ast.USub) else node

    def _calling(self, name: str, *operands: ast.expr) -> ast.Call:
        operation = getattr(operator, name)
        self.names[f"<{name}>"] = lambda *values: _calculate(operation, *values)
        return ast.Call(ast.Name(f"<{name}>", ast.Load()), list(operands), [])
