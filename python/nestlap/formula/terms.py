"""Bar terms and block calls: each becomes a block, and a reader of its arguments at new rows."""

import ast
from collections.abc import Collection
from dataclasses import dataclass, field
from inspect import signature
from typing import Any

import numpy as np
import pandas as pd

from nestlap import _columns
from nestlap.blocks.base import Block
from nestlap.blocks.closure import ClosureBlock
from nestlap.errors import ModelError
from nestlap.formula import known
from nestlap.formula.design import Design
from nestlap.formula.expression import Expression, Scope, source, syntax
from nestlap.formula.split import Bar, cut
from nestlap.priors import Fixed, Prior

_WRAPPERS = ("latent", "replicate", "kronecker")
BLOCKS = ("iid", "slopes", "ar1", "rw1", "rw2", "s", "icar", "bym2", "car", "matern", *_WRAPPERS)
_POSITIONAL = ("block", "other", "index", "coords", "Z")

Arguments = tuple[list[Any], dict[str, Any]]
"""The per-row arguments of `Block.project`."""


@dataclass(frozen=True, eq=False)
class Groups:
    """The combinations of some columns, labelled `a:b`."""

    factors: list[Expression]

    def read(self, scope: Scope) -> Any:
        """One label a row."""
        columns = [factor.read(scope) for factor in self.factors]
        if len(columns) == 1:
            return columns[0]
        codes, labels = np.zeros(len(scope.table.index), np.intp), np.array([""], object)
        for factor, column in zip(self.factors, columns, strict=True):
            own, levels = _columns.labels(column, factor.source).factorize()
            words = np.array([_word(level) for level in levels.tolist()], object)
            codes, pairs = pd.factorize(codes * len(words) + own)
            labels = labels[pairs // len(words)] + words[pairs % len(words)]
            labels = labels if factor is self.factors[-1] else labels + ":"
        return pd.Series(pd.Categorical.from_codes(codes, pd.Index(labels)), scope.table.index)


@dataclass(frozen=True, eq=False)
class Columns:
    """Some expressions side by side, such as the coordinates of points."""

    factors: list[Expression]

    def read(self, scope: Scope) -> Any:
        """One row of numbers a row."""
        if len(self.factors) == 1:
            return self.factors[0].read(scope)
        return pd.DataFrame({factor.source: factor.read(scope) for factor in self.factors})


Source = Expression | Groups | Columns | Design


@dataclass(frozen=True, eq=False)
class Reader:
    """Where a block's per-row arguments come from."""

    index: list[Source]
    covariates: dict[str, Source] = field(default_factory=dict)

    def read(self, scope: Scope) -> Arguments:
        """The arguments at the scope's rows."""
        index = [column.read(scope) for column in self.index]
        return index, {name: column.read(scope) for name, column in self.covariates.items()}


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
        for factors in _groupings(term.groups):
            groups = Groups([Expression(factor) for factor in factors])
            name = ":".join(map(_plain, factors))
            if effects.terms == [[("1", "literal")]]:
                reader = Reader([groups])
                result.append((self._built("iid", reader, [], {}, name), reader))
                continue
            if not effects.terms:
                raise ModelError(f"({term.effects} | {term.groups}) has no effects. Remove it.")
            reader = Reader([groups, effects])
            options = {} if term.correlated else {"corr_prior": Fixed(0)}
            result.append((self._built("slopes", reader, [], options, name), reader))
        return result

    def call(self, node: ast.expr) -> tuple[Block, Reader]:
        """The block of a call such as `ar1(year, rho_prior=Uniform(0, 1))`."""
        match node:
            case ast.Call(ast.Name(kind), args, keywords) if kind in BLOCKS:
                named = {keyword.arg or "**": keyword.value for keyword in keywords}
            case _:
                raise ModelError(f"{source(node)} is not a block term, such as ar1(year).")
        args = args + [named.pop(key) for key in _POSITIONAL if key in named]
        if len(args) < (2 if kind in ("slopes", *_WRAPPERS) else 1):
            raise ModelError(f"{source(node)} lacks an argument. See the table of formula terms.")
        covariates: dict[str, Source] = (
            {"by": _expression(named.pop("by"))} if "by" in named else {}
        )
        options = {key: self.scope.setting(value) for key, value in named.items()}
        options |= options.pop("**", {})
        if kind in _WRAPPERS:
            return self._wrapped(kind, args, covariates, options)
        if kind == "matern":
            reader = Reader([Columns([_expression(arg) for arg in args[:2]])], covariates)
            settings = [self.scope.setting(arg) for arg in args[2:]]
            return self._built(kind, reader, settings, options, "s"), reader
        index: list[Source] = [_expression(args[0])]
        if kind == "slopes":
            index.append(Design.parse(source(args[1])))
        reader = Reader(index, covariates)
        settings = [self.scope.setting(arg) for arg in args[len(index) :]]
        return self._built(kind, reader, settings, options, _plain(source(args[0]))), reader

    def _wrapped(
        self,
        kind: str,
        args: list[ast.expr],
        covariates: dict[str, Source],
        options: dict[str, Any],
    ) -> tuple[Block, Reader]:
        """A term whose first argument is a block."""
        if len(args) != 2:
            raise ModelError(f"{kind} takes two arguments, and any others by name.")
        block = self.scope.setting(args[0])
        if not isinstance(block, ClosureBlock) or set(options) - {"name"}:
            raise ModelError(
                f"latent({source(args[0])}, ...) takes a block made by nl.tgmrf, an index, and "
                "optionally by= and name=. Write a built-in block by its own name, as in ar1(t)."
            )
        reader = Reader([_expression(args[1])], covariates)
        index, others = reader.read(self.scope)
        name = self._name(options.get("name"), block.name)
        return block.reading(*index, **others).renamed(name), reader

    def _built(
        self, kind: str, reader: Reader, settings: list[Any], options: dict[str, Any], name: str
    ) -> Block:
        """Calls a block's constructor, with the priors that `priors` has for it."""
        constructor = getattr(known.functions()["nl"], kind)
        index, covariates = reader.read(self.scope)
        name = self._name(options.pop("name", None), name)
        parameters = signature(constructor)
        for key in parameters.parameters:
            entry = f"{name}.{key.removesuffix('_prior')}"
            if key.endswith("_prior") and key not in options and entry in self.priors:
                options[key] = self.priors.pop(entry)
        try:
            bound = parameters.bind(*index, *settings, **covariates, **options, name=name)
        except TypeError as error:
            takes = _columns.listed(parameters.parameters, 20)
            raise ModelError(f"{kind}({name}): {error}. Its arguments are {takes}.") from None
        block: Block = constructor(*bound.args, **bound.kwargs)
        return block

    def _name(self, given: str | None, default: str) -> str:
        name = unique_name(
            self.prefix + default if given is None else given, self.prefix, self.taken
        )
        self.taken.add(name)
        return name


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


def _word(level: Any) -> str:
    """A level as part of a combination's label, which no other level shares."""
    text = str(int(level) if isinstance(level, float) and level.is_integer() else level)
    return repr(text) if ":" in text else text
