"""Bar terms and block calls: each becomes a block, and a reader of its arguments at new rows."""

import ast
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import cache
from inspect import signature
from typing import Any

from nestlap import blocks
from nestlap._columns import listed, series
from nestlap._factors import is_factor
from nestlap.blocks.base import Block
from nestlap.blocks.builtin import check_options
from nestlap.blocks.closure import ClosureBlock
from nestlap.errors import ModelError
from nestlap.formula.design import Design
from nestlap.formula.expression import Expression, Scope
from nestlap.formula.readers import Columns, Groups, Reader, Source
from nestlap.formula.split import Bar, cut
from nestlap.formula.trees import source, syntax
from nestlap.priors import Fixed, Prior

_NAMES = ("iid", "slopes", "ar1", "rw1", "rw2", "s", "icar", "bym2", "car", "matern")
_CONSTRUCTORS: dict[str, Callable[..., Block]] = {name: getattr(blocks, name) for name in _NAMES}
_WRAPPERS = ("latent", "replicate", "kronecker")
_POSITIONAL = ("block", "other", "index", "coords", "x", "y", "Z")
_signature = cache(signature)

BLOCKS = (*_CONSTRUCTORS, *_WRAPPERS)
"""The functions that stand for a block in a formula."""


@dataclass(frozen=True)
class _Call:
    """A block term, with its keyword arguments evaluated."""

    kind: str
    args: list[ast.expr]
    by: Expression | None
    options: dict[str, Any]
    name: str
    named: bool
    """Whether the name is the user's own."""

    @property
    def covariates(self) -> dict[str, Source]:
        """The per-row arguments that are given by keyword."""
        return {} if self.by is None else {"by": self.by}


@dataclass(frozen=True)
class Builder:
    """Builds the blocks of one formula, and takes the priors that it uses out of `priors`."""

    scope: Scope
    prefix: str
    priors: dict[str, Prior]
    taken: set[str]
    """The names of the model's blocks so far."""

    def bar(self, term: Bar) -> list[tuple[Block, Reader]]:
        """One block for each grouping of a bar term."""
        effects, result = Design.parse(term.effects), []
        if not effects.terms:
            raise ModelError(f"({term.effects} | {term.groups}) has no effects. Remove it.")
        for factors in _groupings(term.groups):
            groups = Groups([Expression(factor) for factor in factors])
            name = self._claim(self.prefix + ":".join(map(_plain, factors)))
            if effects.terms == [[("1", "literal")]]:
                result.append(self._built("iid", Reader([groups]), [], {}, name))
            else:
                options = {} if term.correlated else {"corr_prior": Fixed(0)}
                result.append(self._built("slopes", Reader([groups, effects]), [], options, name))
        return result

    def call(self, node: ast.expr) -> tuple[Block, Reader]:
        """The block of a call such as `ar1(year, rho_prior=Uniform(0, 1))`."""
        call = self._parsed(node)
        return self._block(call, self._claim(call.name if call.named else self.prefix + call.name))

    def _claim(self, name: str) -> str:
        self.taken.add(name := unique_name(name, self.prefix, self.taken))
        return name

    def _parsed(self, node: ast.expr) -> _Call:
        match node:
            case ast.Call(ast.Name(kind), args, keywords) if kind in BLOCKS:
                named = {keyword.arg or "**": keyword.value for keyword in keywords}
            case _:
                raise ModelError(
                    f"{source(node)} is not a block term. Write one such as ar1(t), or "
                    "latent(block, index) for a block from context."
                )
        args = args + [named.pop(key) for key in _POSITIONAL if key in named]
        needed = 2 if kind in ("slopes", *_WRAPPERS) else 1
        if len(args) < needed or (kind in _WRAPPERS and len(args) > needed):
            raise ModelError(f"{source(node)} takes {needed} arguments before its options.")
        by = _expression(named.pop("by")) if "by" in named else None
        options = {key: self.scope.setting(value) for key, value in named.items()}
        options |= options.pop("**", {})
        if not isinstance(name := options.pop("name", None), str | None):
            raise ModelError(f"{source(node)}: name must be text in quotes.")
        return _Call(kind, args, by, options, name or self._default_name(kind, args), bool(name))

    def _default_name(self, kind: str, args: list[ast.expr]) -> str:
        if kind == "latent":
            return self._closure(args[0]).name
        if kind == "replicate":
            return self._parsed(args[0]).name
        if kind == "kronecker":
            return ":".join(self._parsed(arg).name for arg in args)
        return kind if kind == "matern" else ast.unparse(args[0])

    def _block(self, call: _Call, name: str) -> tuple[Block, Reader]:
        if call.kind in _WRAPPERS and (call.options or (call.by and call.kind != "latent")):
            extra = listed([*call.options, *call.covariates])
            raise ModelError(f"{call.kind}({name}): give {extra} to the block inside it.")
        if call.by and is_factor(call.by.source, series(call.by.read(self.scope), call.by.source)):
            return self._copies(*self._block(replace(call, by=None), name), call.by)
        if call.kind in _WRAPPERS:
            return self._latent(call, name) if call.kind == "latent" else self._product(call, name)
        per_row = 2 if call.kind in ("matern", "slopes") else 1
        index: list[Source] = [_expression(call.args[0])]
        if call.kind == "matern":
            index = [Columns([_expression(arg) for arg in call.args[:2]])]
        elif call.kind == "slopes":
            index.append(Design.parse(source(call.args[1])))
        settings = [self.scope.setting(arg) for arg in call.args[per_row:]]
        check_options(f"{call.kind}({name})", *settings)
        return self._built(call.kind, Reader(index, call.covariates), settings, call.options, name)

    def _closure(self, node: ast.expr) -> ClosureBlock:
        if not isinstance(block := self.scope.setting(node), ClosureBlock):
            raise ModelError(
                f"latent({source(node)}, ...) takes a block made by nl.tgmrf or nl.tgmrf_native. "
                "Write a built-in block by its own name, as in ar1(t)."
            )
        return block

    def _latent(self, call: _Call, name: str) -> tuple[Block, Reader]:
        reader, block = (
            Reader([_expression(call.args[1])], call.covariates),
            self._closure(call.args[0]),
        )
        index, covariates = reader.read(self.scope)
        return block.renamed(name).reading(*index, **covariates), reader

    def _copies(self, block: Block, reader: Reader, index: Expression) -> tuple[Block, Reader]:
        product = blocks.replicate(block, index.read(self.scope))
        return product, Reader([*reader.index, index], reader.covariates)

    def _product(self, call: _Call, name: str) -> tuple[Block, Reader]:
        block, reader = self._block(self._parsed(call.args[0]), name)
        if call.kind == "replicate":
            return self._copies(block, reader, _expression(call.args[1]))
        inner = self._parsed(call.args[1])
        rho = block.qualified("rho")
        rho += f"[{inner.name}]" if rho in block.priors() else ""
        own = (
            {f"{inner.name}.rho": self.priors.pop(rho)}
            if inner.kind == "ar1" and rho in self.priors
            else {}
        )
        other, others = Builder(self.scope, "", own, set())._block(inner, inner.name)
        product = blocks.kronecker(block, other, name=name)
        return product, Reader([*reader.index, *others.index], reader.covariates)

    def _built(
        self, kind: str, reader: Reader, settings: list[Any], options: dict[str, Any], name: str
    ) -> tuple[Block, Reader]:
        """Calls a block's constructor, with the priors that `priors` has for it."""
        constructor, (index, covariates) = _CONSTRUCTORS[kind], reader.read(self.scope)
        takes = _signature(constructor)
        try:
            given = takes.bind(*index, *settings, **covariates, **options, name=name).arguments
        except TypeError as error:
            names = listed(takes.parameters, 20)
            raise ModelError(f"{kind}({name}): {error}. Its arguments are {names}.") from None
        for key in (key for key in takes.parameters if key.endswith("_prior") and key not in given):
            entry = f"{name}.{key.removesuffix('_prior')}"
            given[key] = self.priors.pop(entry, None)
            if (kind, key) == ("slopes", "sd_prior"):
                given[key] = [self.priors.pop(f"{entry}[{c}]", given[key]) for c in given["Z"]]
            elif key == "corr_prior" and given["Z"].shape[1] == 2:
                given[key] = self.priors.pop(f"{entry}[{','.join(given['Z'])}]", given[key])
        return constructor(**given), reader


def unique_name(name: str, prefix: str, taken: Collection[str]) -> str:
    """A block's name that is taken becomes `zero.g` in a further part, and otherwise `g_2`."""
    if name not in taken:
        return name
    stem = prefix + name.removeprefix(prefix)
    names = [stem, *(f"{stem}_{number}" for number in range(2, len(taken) + 2))]
    return next(name for name in names if name not in taken)


def _groupings(text: str) -> list[list[str]]:
    """The factors of each grouping: `a/b` stands for `a` and `a:b`, and `a + b` for both alone."""
    groupings = []
    for _, term in cut(text, ["+"]):
        outer: list[str] = []
        for _, nested in cut(term, ["/"]):
            outer = outer + [factor for _, factor in cut(nested, [":"])]
            groupings.append(outer)
    return groupings


def _expression(node: ast.expr) -> Expression:
    return Expression(source(node))


def _plain(text: str) -> str:
    """An expression as a name in results, without its backticks."""
    return ast.unparse(syntax(text))
