"""Bar terms and block calls: each becomes a block, and a reader of its arguments at new rows."""

import ast
import warnings
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import cast

from nestlap import blocks
from nestlap._columns import series
from nestlap._factors import is_factor
from nestlap.blocks.base import Block
from nestlap.blocks.builtin import check_options
from nestlap.blocks.closure import ClosureBlock
from nestlap.blocks.groups import Iid, Slopes
from nestlap.errors import ModelError, ModelWarning
from nestlap.formula.calls import BlockCall, read_call
from nestlap.formula.design import Design
from nestlap.formula.expression import Expression
from nestlap.formula.functions import cached_signature, constructors
from nestlap.formula.operators import groupings
from nestlap.formula.readers import Groups, Reader, Source
from nestlap.formula.scope import Scope
from nestlap.formula.split import Bar
from nestlap.formula.trees import syntax
from nestlap.priors import Fixed, Prior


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
        for factors in groupings(term.groups):
            groups = Groups([Expression(factor) for factor in factors])
            name = self._claim(self.prefix + ":".join(map(_plain, factors)))
            if effects.terms == [[("1", "literal")]]:
                call = BlockCall("iid", name, {"index": groups})
            else:
                options = {} if term.correlated else {"corr_prior": Fixed(0)}
                call = BlockCall("slopes", name, {"index": groups, "Z": effects}, options=options)
            result.append(self._built(call, name))
            if not cast(Iid | Slopes, result[-1][0]).codes.any():
                message = (
                    f"The grouping {name} has only one level, so the data say little of its sd."
                )
                warnings.warn(f"{message} Check the filter.", ModelWarning, stacklevel=2)
        if not term.correlated and effects.levels and [("1", "literal")] in effects.terms:
            raise ModelError(
                f"({term.effects} || {term.groups}) would depend on which level of "
                f"{next(iter(effects.levels))} is the baseline. Write (f | g) for correlated "
                "effects, (0 + f || g) for independent ones, or (1 | g/f) for those with one sd."
            )
        return result

    def call(self, node: ast.expr) -> tuple[Block, Reader]:
        """The block of a call such as `ar1(year, rho_prior=Uniform(0, 1))`."""
        call = read_call(node, self.scope)
        return self._block(call, self._claim(call.name if call.named else self.prefix + call.name))

    def _claim(self, name: str) -> str:
        self.taken.add(name := unique_name(name, self.prefix, self.taken))
        return name

    def _block(self, call: BlockCall, name: str) -> tuple[Block, Reader]:
        by = call.covariates.get("by")
        if by is not None and self._is_factor(by):
            if call.kind in ("iid", "slopes"):
                raise ModelError(
                    f"{call.kind}({name}): by is a factor, which may mean two things. Write "
                    f"(0 + f || {name}) for an sd at each level of f, or (1 | {name}:f) for an "
                    "effect at each combination."
                )
            others = {key: each for key, each in call.covariates.items() if key != "by"}
            return self._copies(*self._block(replace(call, covariates=others), name), by)
        if call.kind == "latent":
            return self._latent(call, name)
        return self._product(call, name) if call.factors else self._built(call, name)

    def _is_factor(self, by: Source) -> bool:
        if not isinstance(by, Expression):
            return True
        return is_factor(by.source, series(by.read(self.scope), by.source))

    def _latent(self, call: BlockCall, name: str) -> tuple[Block, Reader]:
        if not isinstance(block := call.options["block"], ClosureBlock):
            raise ModelError(
                f"latent({name}, ...) takes a block made by nl.tgmrf or nl.tgmrf_native. "
                "Write a built-in block by its own name, as in ar1(t)."
            )
        index, covariates = call.reader.read(self.scope)
        return block.renamed(name).reading(*index, **covariates), call.reader

    def _copies(self, block: Block, reader: Reader, index: Source) -> tuple[Block, Reader]:
        product = blocks.replicate(block, index.read(self.scope))
        return product, Reader([*reader.index, index], reader.covariates)

    def _product(self, call: BlockCall, name: str) -> tuple[Block, Reader]:
        block, reader = self._block(call.factors[0], name)
        if call.kind == "replicate":
            return self._copies(block, reader, *call.per_row.values())
        inner = call.factors[1]
        other, others = Builder(self.scope, "", {}, set())._block(inner, inner.name)
        product = blocks.kronecker(block, other, name=name)
        return self._with_priors(product), Reader([*reader.index, *others.index], reader.covariates)

    def _built(self, call: BlockCall, name: str) -> tuple[Block, Reader]:
        """Calls a block's constructor, with the priors that `priors` has for it."""
        kind, reader, constructor = call.kind, call.reader, constructors()[call.kind]
        (index, covariates), takes = reader.read(self.scope), cached_signature(constructor)
        check_options(f"{kind}({name})", *(call.options[key] for key in call.positional))
        given = dict(zip(call.per_row, index, strict=True)) | covariates | call.options
        given["name"] = name
        for key in (key for key in takes.parameters if key.endswith("_prior") and key not in given):
            given[key] = self.priors.pop(f"{name}.{key.removesuffix('_prior')}", None)
        return self._with_priors(constructor(**given)), reader

    def _with_priors(self, block: Block) -> Block:
        """The block with the priors of parameters such as `g.sd[x]`, which only it can name."""
        return block.with_priors(self.priors) if self.priors else block


def unique_name(name: str, prefix: str, taken: Collection[str]) -> str:
    """A block's name that is taken becomes `zero.g` in a further part, and otherwise `g_2`."""
    if name not in taken:
        return name
    stem = prefix + name.removeprefix(prefix)
    names = [stem, *(f"{stem}_{number}" for number in range(2, len(taken) + 2))]
    return next(name for name in names if name not in taken)


def _plain(text: str) -> str:
    """An expression as a name in results, without its backticks."""
    return ast.unparse(syntax(text))
