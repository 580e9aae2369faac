"""Products of any two blocks: replicates, separable space-time fields and multivariate fields."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from nestlap import _core
from nestlap._types import Floats, Ints
from nestlap.blocks._matrices import imported, row_products, times
from nestlap.blocks.base import Block, Projection, Rival
from nestlap.blocks.builtin import BuiltIn, chosen_name, common_labels, naming
from nestlap.blocks.closure import ClosureBlock
from nestlap.blocks.groups import iid
from nestlap.blocks.residuals import Residuals
from nestlap.blocks.separable import Separable
from nestlap.blocks.space.copies import MaternCopies
from nestlap.blocks.unseen import Unseen
from nestlap.errors import ModelError
from nestlap.priors import Fixed, Prior


class Product(Block):
    """A copy of `block` at each level of `other`, correlated between levels as `other` is.

    The two are its sides 0 and 1. Every parameter is named as if it were one of `block`'s.
    """

    saved_as = "block.product"
    saved_fields = "kind block other suffix unit"

    unit: int | None = 1
    """The side whose sd is 1, if either has one sd to give up."""

    def __init__(self, kind: str, block: Block, other: Block, name: str) -> None:
        self.kind, self.name = kind, name
        if isinstance(block, ClosureBlock) and block.n_rows != other.n_rows:
            block = _in_row_order(block, other)
        if block.n_rows != other.n_rows:
            raise ModelError(
                f"{self.term}: the block has {block.n_rows} rows, but the second index has "
                f"{other.n_rows}. Give both one value for each observation."
            )
        self.row_labels = common_labels(self.term, block.row_labels, other.row_labels)
        self.unit, block, other = _with_one_scale(block.renamed(name), other)
        self.block = block._as_factor(other.kind, len(other.levels))
        self.other = other._as_factor(block.kind, len(block.levels))
        self.suffix = f"[{other.name}]" if self._own(0).keys() & self._own(1).keys() else ""

    @property
    def sides(self) -> tuple[Block, Block]:
        """The two factors."""
        return self.block, self.other

    def _with_side(self, k: int, side: Block) -> Self:
        return self if side is self.sides[k] else self._changed(**{("block", "other")[k]: side})

    def _own(self, k: int) -> dict[str, str]:
        """One side's priors in words, by the bare names of its parameters."""
        side = self.sides[k]
        own = {n.removeprefix(side.qualified("")): words for n, words in side.priors().items()}
        return {name: words for name, words in own.items() if (k, name) != (self.unit, "sd")}

    def _named(self, k: int, parameter: str) -> str:
        return self.qualified(parameter + self.suffix * k)

    @property
    def term(self) -> str:
        """The block as messages name it."""
        return f"{self.kind}({self.name})"

    @property
    def levels(self) -> "pd.Index[Any]":  # type: ignore[override]
        """Pairs of a level of the block and a level of the other factor."""
        first, second = self.block.levels, self.other.levels
        second = second if second.nlevels > 1 else second.rename(self.other.name)
        pairs = first.repeat(len(second)), second[np.tile(np.arange(len(second)), len(first))]
        columns = [each.get_level_values(k) for each in pairs for k in range(each.nlevels)]
        return pd.MultiIndex.from_arrays(columns)

    @property
    def n_levels(self) -> int:
        return self.block.n_levels * self.other.n_levels

    @property
    def n_rows(self) -> int:
        return self.other.n_rows

    @property
    def n_arguments(self) -> int:
        return self.block.n_arguments + self.other.n_arguments

    def _factors(self) -> list[_core.Block]:
        return [s._assembled(False) if isinstance(s, Product) else s.core for s in self.sides]

    def _assembled(self, outermost: bool) -> _core.Block:
        first, second = self._factors()
        with naming(self.term):
            core, bases = _core.kronecker(first, second, self.suffix, outermost)
        self.bases = [imported(basis) for basis in bases]
        return core

    def build(self) -> _core.Block:
        return self._assembled(True)

    def _rebased(self, first: sparse.csr_array, second: sparse.csr_array) -> list[sparse.csr_array]:
        _ = self.core  # Building it finds the bases.
        return [times(first, self.bases[0]), times(second, self.bases[1])]

    def _reading(self, first: sparse.csr_array, second: sparse.csr_array) -> sparse.csr_array:
        return row_products(*self._rebased(first, second))

    def design(self) -> sparse.csr_array:
        return self._reading(self.block.design(), self.other.design())

    def readout(self) -> sparse.csr_array:
        first, second = self._rebased(self.block.readout(), self.other.readout())
        n, m = first.shape[0], second.shape[0]
        return row_products(first[np.repeat(np.arange(n), m)], second[np.tile(np.arange(m), n)])

    def project(self, *index: Any, **covariates: Any) -> Projection:
        """The block's own per-row arguments, and then those of the other factor."""
        if (split := len(index) - self.other.n_arguments) < 1:
            raise ModelError(f"{self.term}: new rows need the block's index and then the second.")
        sides = self.block.project(*index[:split], **covariates), self.other.project(*index[split:])
        if sides[0].matrix.shape[0] != sides[1].matrix.shape[0]:
            raise ModelError(f"{self.term}: the new indexes differ in length.")
        if not any(isinstance(side, Unseen) for side in sides):
            return Projection(self._reading(sides[0].matrix, sides[1].matrix))
        with naming(f"{self.term}: these new rows cannot be predicted"):
            return Separable(sides, self._factors(), self._reading)

    def qualified(self, parameter: str) -> str:
        return self.block.qualified(parameter)

    def priors(self) -> dict[str, str]:
        return {self._named(k, n): words for k in (0, 1) for n, words in self._own(k).items()}

    def with_priors(self, priors: dict[str, Prior]) -> Self:
        product = self
        for k, side in enumerate(self.sides):
            bare = {name for own in self._own(k) for name in (own, own.partition("[")[0])}
            keys = {side.qualified(name): self._named(k, name) for name in bare}
            offered = {own: priors.pop(key) for own, key in keys.items() if key in priors}
            product = product._with_side(k, side.with_priors(offered))
            priors |= {keys[own]: prior for own, prior in offered.items()}
        return product

    @property
    def _carrier(self) -> int:
        """The side whose default priors follow the predictor's spread."""
        return int(self.unit == 0 or (self.unit is None and isinstance(self.block, ClosureBlock)))

    def with_defaults(self, scale: float) -> Self:
        return self._with_side(self._carrier, self.sides[self._carrier].with_defaults(scale))

    def standardised(self) -> Self | None:
        block = self.block.standardised() if self.unit == 1 else None
        return None if block is None else self._changed(block=block)

    def renamed(self, name: str) -> Self:
        return self._changed(name=name, block=self.block.renamed(name))

    def joined(self, others: Sequence[Self]) -> Self:
        if not all(isinstance(each, Product) for each in others):
            return super().joined(others)
        block = self.block.joined([each.block for each in others])
        other = self.other.joined([each.other for each in others])
        return self._changed(block=block, other=other, row_labels=None)

    def trend(self) -> Floats | None:
        plain = _level_codes(self.other) is not None and not self.other.sums_to_zero
        return self.block.trend() if plain else None

    @property
    def flat_trend(self) -> bool:
        return any(side.flat_trend for side in self.sides)

    def _seen_by(self, k: int, estimates: Mapping[str, float]) -> tuple[dict[str, float], float]:
        """The estimates by one side's own names and in its units, and the size of that unit."""
        side, size = self.sides[k], 1.0
        own = {
            side.qualified(name) + end: estimates[self._named(k, name) + end]
            for name in self._own(k)
            for end in ("", ".q97.5")
            if self._named(k, name) + end in estimates
        }
        if k == self.unit:
            sds = [name for name in self._own(1 - k) if name.startswith("sd")]
            size = max((estimates.get(self._named(1 - k, name), 0) for name in sds), default=0) or 1
        return own | {"noise": estimates.get("noise", np.inf) / size}, size

    @property
    def refinable(self) -> bool:
        return any(side.refinable for side in self.sides)

    def refined(self, estimates: Mapping[str, float]) -> Self | None:
        product = self
        for k, side in enumerate(self.sides):
            product = product._with_side(k, side.refined(self._seen_by(k, estimates)[0]) or side)
        return None if product is self else product

    @property
    def has_rivals(self) -> bool:  # type: ignore[override]
        """Whether either side has any."""
        return any(side.has_rivals for side in self.sides)

    def rivals(self, estimates: Mapping[str, float], residuals: Residuals) -> list[Rival]:
        found = []
        for k, side in ((k, side) for k, side in enumerate(self.sides) if side.has_rivals):
            (own, size), codes = self._seen_by(k, estimates), _level_codes(self.sides[1 - k])
            left = residuals if codes is None else residuals.within(codes, int(codes.max()) + 1)
            rivals = side.rivals(own, left.times(size))
            found += [replace(rival, block=self._with_side(k, rival.block)) for rival in rivals]
        return found

    def concerns(self, estimates: Mapping[str, float]) -> list[str]:
        each = [side.concerns(self._seen_by(k, estimates)[0]) for k, side in enumerate(self.sides)]
        return each[0] + each[1]

    def __repr__(self) -> str:
        return f"<block {self.term}: {self.block!r} by {self.other!r}>"


def _with_one_scale(block: Block, other: Block) -> tuple[int | None, Block, Block]:
    """The two factors once one has given up its sd, and which did.

    The second does if it can. If it has several, the first does, and hands on any prior of its own.
    """
    if (unit := other.standardised()) is not None:
        return 1, block, unit
    if isinstance(other, ClosureBlock) or (unit := block.standardised()) is None:
        return None, block, other
    stated = block.given.get("sd") if isinstance(block, BuiltIn) else None
    handed = {} if stated is None or stated == Fixed(1) else {other.qualified("sd"): stated}
    return 0, unit, other.with_priors(handed)


def _level_codes(block: Block) -> Ints | None:
    """The level of each row, if each has just one."""
    codes: Ints | None = getattr(block, "codes", None)
    return (
        codes
        if codes is not None and block.n_arguments == 1 and len(codes) == block.n_rows
        else None
    )


def _in_row_order(block: ClosureBlock, other: Block) -> ClosureBlock:
    """A closure without `obs_idx` takes its slots from the order of each level's rows."""
    plain = block.by is None and np.array_equal(block.slots, np.arange(block.n_latent))
    if not plain or (codes := _level_codes(other)) is None or (np.bincount(codes) != block.n).any():
        return block
    return block.reading(block.levels[pd.Series(codes).groupby(codes).cumcount().to_numpy()])


def _checked(block: Any, kind: str) -> Block:
    if not isinstance(block, Block):
        raise ModelError(f"{kind}: each factor must be a block, not {block!r:.60}.")
    return block


def _product(kind: str, block: Block, other: Block, name: str) -> Block:
    return MaternCopies.of(block.renamed(name), other) or Product(kind, block, other, name)


def replicate(block: Block, index: Any, *, name: str | None = None) -> Block:
    """An independent copy of `block` for each level of `index`. The copies share its parameters.

    Args:
        block: Any block, with a row for each observation.
        index: Which copy each observation reads.
        name: The name in results; by default that of `block`.
    """
    name = chosen_name(name, _checked(block, "replicate").name, "replicate")
    label = chosen_name(None, getattr(index, "name", None), "replicate")
    return _product("replicate", block, iid(index, name=label), name)


def kronecker(block: Block, other: Block, *, name: str | None = None) -> Block:
    """The separable field whose precision is the Kronecker product of two blocks'.

    Args:
        block: Any block, with a row for each observation. It carries the sd, `by` and any mean.
        other: Any block on the same rows, whose sd is taken to be 1. If it has several, as
            `unstructured` does, it keeps them and the first block's is 1.
        name: The name in results; by default the two names joined by a colon.
    """
    block, other = _checked(block, "kronecker"), _checked(other, "kronecker")
    has_sd = isinstance(other, BuiltIn) and other.given.get("sd") not in (None, Fixed(1))
    if has_sd or any(getattr(other, own, None) is not None for own in ("by", "mu")):
        raise ModelError(
            f"kronecker: the second block, {other.name}, has no sd, multiplier or mean of its own "
            "in a product. Give sd_prior, by and mu to the first block."
        )
    name = chosen_name(name, f"{block.name}:{other.name}", "kronecker")
    return _product("kronecker", block, other, name)
