"""The left-hand side of a formula: an expression, `cbind(...)` or `Surv(...)`."""

import ast
from dataclasses import dataclass

from nestlap.errors import ModelError
from nestlap.formula.trees import source


@dataclass(frozen=True)
class Left:
    """The expressions that a left-hand side holds, as text."""

    columns: list[str]
    total: list[str]
    """What adds up to the sum of the columns, without the response itself where it cancels."""
    event: str | None = None


def read_left(tree: ast.expr) -> Left:
    """Sorts the parts of a left-hand side."""
    match tree:
        case ast.Call(ast.Name("Surv"), args, keywords):
            given = dict(zip(("time", "event"), args, strict=False))
            given |= {str(keyword.arg): keyword.value for keyword in keywords}
            if len(given) < len(args) + len(keywords) or given.keys() - {"event"} != {"time"}:
                raise ModelError(
                    f"{source(tree)}: only right-censored times can be fitted. Write "
                    "Surv(time, event), with event 1 for an observed time and 0 for a censored one."
                )
            time = [source(given["time"])]
            return Left(time, time, source(given["event"]) if "event" in given else None)
        case ast.Call(ast.Name("cbind"), [_, *_] as nodes):
            columns = [source(node) for node in nodes]
            return Left(columns, _total(nodes) or columns)
    return Left([source(tree)], [source(tree)])


def _total(nodes: list[ast.expr]) -> list[str]:
    """The `n` of `y, n - y`, in either order."""
    for pair in (nodes, nodes[::-1]):
        match pair:
            case [part, ast.BinOp(whole, ast.Sub(), taken)] if source(taken) == source(part):
                return [source(whole)]
    return []
