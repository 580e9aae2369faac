"""The left-hand side of a formula: an expression, `cbind`, `Surv` or `Between`."""

import ast
from dataclasses import dataclass, field

from nestlap.errors import ModelError
from nestlap.formula.trees import source


@dataclass(frozen=True)
class LeftSide:
    """The expressions that a left-hand side holds, as text."""

    columns: list[str]
    total: list[str]
    """What adds up to the sum of the columns, without the response itself where it cancels."""
    companions: dict[str, str] = field(default_factory=dict)
    """Any of `event`, `entry` and `upper`."""


def read_left_side(tree: ast.expr) -> LeftSide:
    """Sorts the parts of a left-hand side."""
    match tree:
        case ast.Call(ast.Name("Surv")):
            return _survival(tree)
        case ast.Call(ast.Name("Between"), [low, high], []):
            return LeftSide([source(low)], [source(low)], {"upper": source(high)})
        case ast.Call(ast.Name("Between")):
            raise ModelError(f"{source(tree)}: write Between(low, high), with inf for an open end.")
        case ast.Call(ast.Name("cbind"), [_, *_] as nodes):
            columns = [source(node) for node in nodes]
            return LeftSide(columns, _total(nodes) or columns)
    return LeftSide([source(tree)], [source(tree)])


def _survival(call: ast.Call) -> LeftSide:
    """`Surv`, whose arguments are `time`, `time2` and `event`, as in R."""
    given = dict(zip(("time", "time2", "event"), map(source, call.args), strict=False))
    given |= {str(keyword.arg): source(keyword.value) for keyword in call.keywords}
    roles = {1: ["time"], 2: ["time", "event"], 3: ["entry", "time", "event"]}
    ordered = [given[name] for name in ("time", "time2", "event") if name in given]
    if "time" not in given or len(ordered) != len(call.args) + len(call.keywords):
        raise ModelError(
            f"{source(call)}: write Surv(time, event) or Surv(entry, exit, event), with event 1 "
            "for an observed time and 0 for a censored one. For left or interval censoring, write "
            "Between(low, high)."
        )
    companions = dict(zip(roles[len(ordered)], ordered, strict=True))
    time = [companions.pop("time")]
    return LeftSide(time, time, companions)


def _total(nodes: list[ast.expr]) -> list[str]:
    """The `n` of `y, n - y`, in either order."""
    for pair in (nodes, nodes[::-1]):
        match pair:
            case [part, ast.BinOp(whole, ast.Sub(), taken)] if source(taken) == source(part):
                return [source(whole)]
    return []
