"""The syntax trees of a formula's expressions, in which any column's name is a Python name."""

import ast
import copy
import keyword
import re
from collections.abc import Collection, Mapping
from typing import Any

import pandas as pd

from nestlap.errors import ModelError
from nestlap.formula.split import QUOTED, colons_as

_STATEMENTS = "|".join(["class", "from", "global", "import", "pass", "return", "try", "yield"])
_NOT_PYTHON = re.compile(rf"{QUOTED}|\^|(?<![\w.])(?:{_STATEMENTS})\b|^lambda$")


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


def term_syntax(text: str) -> ast.expr:
    """The tree of a block term, in which R's `a:b` is Python's `a @ b`."""
    return syntax(text if re.search(r"\blambda\b", text) else colons_as("@", text))


def crossed(node: ast.expr) -> list[ast.expr]:
    """The factors of `a:b:c` in the tree of a block term, or else the node alone."""
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.MatMult):
        return [*crossed(node.left), node.right]
    return [node]


def dotted(node: ast.AST) -> str | None:
    """The text of a name such as `np.log`, if the node is one."""
    if isinstance(node, ast.Attribute):
        return (owner := dotted(node.value)) and f"{owner}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else None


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


class Freeze(ast.NodeTransformer):
    """Replaces calls by the constants that they gave when fitting, which it adds to `names`."""

    def __init__(self, constants: "Mapping[str, pd.Index[Any]]", names: dict[str, Any]) -> None:
        self.constants, self.names = constants, names

    def visit_Call(self, node: ast.Call) -> ast.AST:
        if (key := ast.unparse(node)) not in self.constants:
            return self.generic_visit(node)
        self.names[key] = self.constants[key].tolist()[0]
        return ast.Name(key, ast.Load())


class Flatten(ast.NodeTransformer):
    """Turns each of some dotted names, such as a column `site.id`, into one name."""

    def __init__(self, names: Collection[str]) -> None:
        self.names = names

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        name = dotted(node)
        return (
            ast.Name(name, ast.Load()) if name and name in self.names else self.generic_visit(node)
        )


def free_names(tree: ast.AST, functions: bool = True) -> list[str]:
    """The names that an expression reads and does not bind, with or without those that it calls."""
    nodes = list(ast.walk(tree))
    if not functions:
        called = {id(node.func) for node in nodes if isinstance(node, ast.Call)}
        nodes = [node for node in nodes if id(node) not in called]
    bound = {node.arg for node in nodes if isinstance(node, ast.arg)}
    names = [node for node in nodes if isinstance(node, ast.Name)]
    bound |= {name.id for name in names if isinstance(name.ctx, ast.Store)}
    return list(dict.fromkeys(name.id for name in names if name.id not in bound))
