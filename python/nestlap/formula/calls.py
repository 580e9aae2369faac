"""A block term, such as `ar1(t, by=x)`, sorted by its constructor's signature.

The names of a constructor's parameters say which arguments are read from the data, so a new block
needs no line here. Every other argument is a setting, which comes from the context.
"""

import ast
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any

from nestlap._columns import listed
from nestlap.errors import ModelError
from nestlap.formula.design import Design
from nestlap.formula.expression import Expression
from nestlap.formula.functions import cached_signature, constructors
from nestlap.formula.operators import check_argument
from nestlap.formula.readers import ColumnList, Columns, Groups, Reader, Source
from nestlap.formula.scope import Scope
from nestlap.formula.trees import crossed, dotted, source

_PER_ROW = ("index", "x", "z", "coords", "Z", "indexes", "groups", "A")
"""The parameters that `Block.project` takes by position."""
_COVARIATES = ("by", "weights")
"""Those that it takes by keyword."""
_PRODUCTS = ("replicate", "kronecker")
"""The terms whose `block` and `other` are block terms themselves."""
_MAX_COORDINATES = 3


def _latent(block: Any, index: Any, *, by: Any = None, name: str | None = None) -> None:
    """The signature of the term that reads a user's block."""


def block_terms() -> list[str]:
    """The functions that stand for a block in a formula."""
    return [*constructors(), "latent"]


@dataclass(frozen=True)
class BlockCall:
    """A block term with its settings evaluated, and a reader for each per-row argument."""

    kind: str
    name: str
    per_row: dict[str, Source]
    covariates: dict[str, Source] = field(default_factory=dict)
    options: dict[str, Any] = field(default_factory=dict)
    factors: "list[BlockCall]" = field(default_factory=list)
    """The blocks of a product."""
    positional: list[str] = field(default_factory=list)
    """The options that were given by position, where a stray column may stand."""
    named: bool = False
    """Whether the name is the user's own."""

    @property
    def reader(self) -> Reader:
        """The reader of all its per-row arguments."""
        return Reader(list(self.per_row.values()), self.covariates)


def read_call(node: ast.expr, scope: Scope) -> BlockCall:
    """Sorts a term's arguments."""
    if not _is_block_term(node):
        raise ModelError(
            f"{source(node)} is not a block term. Write one such as ar1(t), or "
            "latent(block, index) for a block from context."
        )
    assert isinstance(node, ast.Call)
    kind, term = ast.unparse(node.func), source(node).replace(" @ ", ":")
    given = _bound(kind, node, scope, term)
    keywords = [keyword.arg for keyword in node.keywords]
    nested = [key for key in ("block", "other") if kind in _PRODUCTS and key in given]
    factors = [read_call(given.pop(key), scope) for key in nested]
    nodes = {key: given.pop(key) for key in list(given) if key in _PER_ROW}
    per_row = {key: _source(key, each, scope, term) for key, each in nodes.items()}
    covariates = {k: _source(k, given.pop(k), scope, term) for k in _COVARIATES if k in given}
    options = {key: scope.setting(value) for key, value in given.items()}
    if not isinstance(name := options.pop("name", None), str | None):
        raise ModelError(f"{term}: name must be text in quotes.")
    default = ":".join(f.name for f in factors) or _default_name(kind, nodes, options)
    positional = [key for key in options if key not in keywords]
    return BlockCall(
        kind, name or default, per_row, covariates, options, factors, positional, bool(name)
    )


def arguments(node: ast.expr) -> Iterator[ast.expr]:
    """The arguments of a term, and of the block terms inside it, that may read the data."""
    if isinstance(node, ast.Call):
        keywords = [k.value for k in node.keywords if k.arg in (*_PER_ROW, *_COVARIATES, "block")]
        for each in [*node.args, *keywords]:
            yield from arguments(each) if _is_block_term(each) else [each]


def _is_block_term(node: ast.expr) -> bool:
    return isinstance(node, ast.Call) and dotted(node.func) in block_terms()


def _bound(kind: str, node: ast.Call, scope: Scope, term: str) -> dict[str, Any]:
    """The arguments by parameter, as trees. Coordinates are gathered into one list."""
    takes = cached_signature(_latent if kind == "latent" else constructors()[kind])
    args, named = list(node.args), {k.arg: k.value for k in node.keywords if k.arg}
    for unpacked in (scope.setting(k.value) for k in node.keywords if not k.arg):
        named |= {key: ast.Constant(value) for key, value in dict(unpacked).items()}
    if "coords" in takes.parameters:
        args += [named.pop(axis) for axis in "xyz" if axis in named]
        further = takewhile(lambda each: _is_coordinate(each, scope), args[1:_MAX_COORDINATES])
        count = 1 + len(list(further))
        args[:count] = [ast.List(args[:count])] if count > 1 else args[:count]
    if kind in _PRODUCTS and (extra := [k for k in named if k not in takes.parameters]):
        raise ModelError(f"{term}: give {listed(extra)} to the block inside it.")
    try:
        return dict(takes.bind(*args, **named).arguments)
    except TypeError as error:
        raise ModelError(
            f"{term}: {error}. Its arguments are {listed(takes.parameters, 20)}."
        ) from None


def _is_coordinate(node: ast.expr, scope: Scope) -> bool:
    """Whether an argument after the first coordinate is another, and not the mesh."""
    if isinstance(node, ast.Call) and dotted(node.func) == "nl.mesh":
        return False
    return bool(Expression(source(node)).columns(scope.table)) or hasattr(
        scope.setting(node), "shape"
    )


def _source(parameter: str, node: ast.expr, scope: Scope, term: str) -> Source:
    """The reader of one per-row argument."""
    if parameter == "Z":
        return Design.parse(source(node).replace(" @ ", ":"))
    items = node.elts if isinstance(node, ast.List | ast.Tuple) else [node]
    for item in items if parameter not in (*_COVARIATES, "A") else ():
        check_argument(item, scope.table.names, term)
    if parameter == "coords":
        axes = _geometry(items, scope)
        if len(axes) > 1:
            _check_not_degrees(axes, scope, term)
        return Columns([Expression(source(axis)) for axis in axes])
    if parameter in ("indexes", "groups", "weights", "A") and items != [node]:
        columns = [Expression(source(item)) for item in items]
        return Columns(columns) if parameter == "A" else ColumnList(columns)
    factors = [Expression(source(each)) for each in crossed(node)]
    return Groups(factors) if len(factors) > 1 else factors[0]


def _geometry(axes: list[ast.expr], scope: Scope) -> list[ast.expr]:
    """`geometry` for `geometry.x, geometry.y`, so that the block sees its reference system."""
    match axes:
        case [ast.Attribute(first, "x") as x, ast.Attribute(second, "y")]:
            if source(first) == source(second) and dotted(x) not in scope.table.names:
                return [first]
    return axes


def _check_not_degrees(axes: list[ast.expr], scope: Scope, term: str) -> None:
    """Refuses coordinates that are computed from longitudes and latitudes, and lose their CRS."""
    for name in (name for axis in axes for name in Expression(source(axis)).columns(scope.table)):
        crs = getattr(scope.table[name].array, "crs", None)
        if crs is not None and crs.is_geographic and "to_crs" not in term:
            raise ModelError(
                f"{term}: {name} is in degrees, which are not a plane. Give the term {name} "
                "itself, or project the frame with to_crs."
            )


def _default_name(kind: str, nodes: dict[str, ast.expr], options: dict[str, Any]) -> str:
    if "block" in options:
        return str(getattr(options["block"], "name", kind))
    if "coords" in nodes:
        return kind
    indexes = [node for key, node in nodes.items() if key != "Z"]
    firsts = [n.elts[0] if isinstance(n, ast.List | ast.Tuple) and n.elts else n for n in indexes]
    return ":".join(ast.unparse(each) for node in firsts for each in crossed(node)) or kind
