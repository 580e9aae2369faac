"""Products of blocks: replicates and separable space-time fields."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from nestlap import _core
from nestlap._types import Floats, Ints
from nestlap.blocks._matrices import imported, row_products, times
from nestlap.blocks.autoregression import Ar1
from nestlap.blocks.base import Block, Projection
from nestlap.blocks.builtin import Indexed, chosen_name, common_labels, naming
from nestlap.blocks.closure import ClosureBlock
from nestlap.blocks.groups import Iid, iid
from nestlap.blocks.space.copies import MaternCopies
from nestlap.blocks.unseen import Unseen
from nestlap.blocks.walks import Rw1
from nestlap.errors import ModelError
from nestlap.priors import Fixed


class Product(Block):
    """A copy of `block` at each level of `other`, correlated between levels as `other` is."""

    saved_as = "block.product"
    saved_fields = "kind block other suffix"

    def __init__(self, kind: str, block: Block, other: Indexed, name: str) -> None:
        self.kind, self.name, self.block = kind, name, block.renamed(name)
        self.other = other._changed(given=other.given | {"sd": Fixed(1)}, resolved=None)
        if isinstance(block, ClosureBlock) and block.n_rows != other.n_rows:
            self.block = _in_row_order(block, other).renamed(name)
        self.block = self.block._as_factor(other.kind, len(other.levels))
        if self.block.n_rows != other.n_rows:
            raise ModelError(
                f"{self.term}: the block has {self.block.n_rows} rows, but the second index has "
                f"{other.n_rows}. Give both one value for each observation."
            )
        self.row_labels = common_labels(self.term, block.row_labels, other.row_labels)
        clash = self.block.qualified("rho") in self.block.priors()
        self.suffix = f"[{other.name}]" if clash else ""

    @property
    def term(self) -> str:
        """The block as messages name it."""
        return f"{self.kind}({self.name})"

    @property
    def levels(self) -> "pd.Index[Any]":  # type: ignore[override]
        """Pairs of a level of the block and a level of the other factor."""
        first, second = self.block.levels, self.other.levels
        outer = first.repeat(len(second))
        columns = [outer.get_level_values(k) for k in range(outer.nlevels)]
        inner = second[np.tile(np.arange(len(second)), len(first))].rename(self.other.name)
        return pd.MultiIndex.from_arrays([*columns, inner])

    @property
    def n_rows(self) -> int:
        return self.other.n_rows

    def _factor(self) -> _core.Block:
        return self.block._assembled(False) if isinstance(self.block, Product) else self.block.core

    def _assembled(self, outermost: bool) -> _core.Block:
        first, second = self._factor(), self.other.core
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
        """The block's own per-row arguments, and then the second index."""
        if len(index) < 2:
            raise ModelError(f"{self.term}: new rows need the block's index and then the second.")
        first, second = self.block.project(*index[:-1], **covariates), self.other.project(index[-1])
        if first.matrix.shape[0] != second.matrix.shape[0]:
            raise ModelError(f"{self.term}: the new indexes differ in length.")
        if isinstance(first, Unseen) or isinstance(second, Unseen):
            return Separable(self, first, second)
        return Projection(self._reading(first.matrix, second.matrix))

    def qualified(self, parameter: str) -> str:
        return self.block.qualified(parameter)

    def priors(self) -> dict[str, str]:
        rho = self.other.priors().get(self.other.qualified("rho"))
        return self.block.priors() | ({self.qualified(f"rho{self.suffix}"): rho} if rho else {})

    def with_defaults(self, scale: float) -> Self:
        block = self.block.with_defaults(scale)
        return self if block is self.block else self._changed(block=block)

    def renamed(self, name: str) -> Self:
        return self._changed(name=name, block=self.block.renamed(name))

    def joined(self, others: Sequence[Self]) -> Self:
        if not all(isinstance(each, Product) for each in others):
            return super().joined(others)
        block = self.block.joined([each.block for each in others])
        other = self.other.joined([each.other for each in others])
        return self._changed(block=block, other=other, row_labels=None)

    def trend(self) -> Floats | None:
        return None if isinstance(self.other, Rw1) else self.block.trend()

    @property
    def flat_trend(self) -> bool:
        return self.block.flat_trend

    def copies(self) -> tuple[Ints, "pd.Index[Any] | None"]:
        (codes, inner), outer = self.block.copies(), self.other.levels
        if inner is None:
            return self.other.codes, outer
        pairs = pd.MultiIndex.from_product([inner, outer]).to_flat_index()
        return codes * len(outer) + self.other.codes, pairs

    @property
    def refinable(self) -> bool:
        return self.block.refinable

    def refined(self, estimates: Mapping[str, float]) -> Self | None:
        block = self.block.refined(estimates)
        return None if block is None else self._changed(block=block)

    def concerns(self, estimates: Mapping[str, float]) -> list[str]:
        return self.block.concerns(estimates)

    def __repr__(self) -> str:
        return f"<block {self.term}: {self.block!r} by {self.other!r}>"


class Separable(Unseen):
    """New rows of a product.

    Each factor splits into what its fitted field explains and what is unseen. The noise is the sum
    of the three pairings that have an unseen part, which are independent.
    """

    def __init__(self, product: Product, first: Projection, second: Projection) -> None:
        self.product, self.sides = product, (first, second)
        self.varies, self.split = first.varies or second.varies, product.block.theta_dim
        self.fields: dict[int, _core.PriorField] = {}
        with naming(f"{product.term}: these new rows cannot be predicted"):
            if isinstance(second, Unseen):
                self.fields[0] = _core.PriorField(product._factor(), first.matrix)
            if isinstance(first, Unseen):
                self.fields[1] = _core.PriorField(product.other.core, second.matrix)
        unseen = [isinstance(side, Unseen) for side in self.sides]
        self.pairs = [(a, b) for a in {False, unseen[0]} for b in {False, unseen[1]} if a or b]
        self.sizes = [(self._size(0, a), self._size(1, b)) for a, b in self.pairs]
        fitted = [first.matrix, second.matrix]
        reads = self._paired(fitted, [getattr(side, "reads", None) for side in self.sides])
        super().__init__(product._reading(*fitted), reads, sum(n * m for n, m in self.sizes))

    def _size(self, k: int, unseen: bool) -> int:
        side: Any = self.sides[k]
        return int(side.n_shocks if unseen else side.matrix.shape[1])

    def _thetas(self, theta: Floats) -> tuple[Floats, Floats]:
        return theta[: self.split], theta[self.split :]

    def _designs(self, theta: Floats) -> list[sparse.csr_array]:
        return [side.design(t) for side, t in zip(self.sides, self._thetas(theta), strict=True)]

    def _paired(self, fitted: list[Any], unseen: list[Any]) -> sparse.csr_array:
        pieces = [
            row_products((unseen if a else fitted)[0], (unseen if b else fitted)[1])
            for a, b in self.pairs
        ]
        return sparse.csr_array(sparse.hstack(pieces, format="csr"))

    def reading(self, theta: Floats) -> sparse.csr_array:
        if not self.varies:
            return self.reads
        sides = zip(self.sides, self._thetas(theta), strict=True)
        unseen = [side.reading(own) if isinstance(side, Unseen) else None for side, own in sides]
        return self._paired(self._designs(theta), unseen)

    def design(self, theta: Floats) -> sparse.csr_array:
        return self.product._reading(*self._designs(theta)) if self.varies else self.matrix

    def offset(self, theta: Floats) -> Floats | float:
        own = self._thetas(theta)[0]
        offset = self.sides[0].offset(own)
        if 0 in self.fields and (mean := self.fields[0].mean(own)).any():
            first, second = self._designs(theta)
            return np.asarray(offset + (1 - second.sum(axis=1)) * (first @ mean))
        return offset

    def variance(self, theta: Floats) -> Floats:
        thetas, designs = self._thetas(theta), self._designs(theta)
        unseen = [side.variance(own) for side, own in zip(self.sides, thetas, strict=True)]
        total = np.zeros(self.matrix.shape[0]) + unseen[0] * unseen[1]
        for k, field in self.fields.items():
            total += field.variances(thetas[k], designs[k].data).clip(0) * unseen[1 - k]
        return total

    def _coloured(self, k: int, unseen: bool, theta: Floats, shocks: Floats) -> Floats:
        """Applies one factor along the first axis of the shocks."""
        side: Any = self.sides[k]
        flat, own = shocks.reshape(len(shocks), -1), self._thetas(theta)[k]
        if unseen:
            flat = side.spread(own, flat)
        else:
            flat = self.fields[k].colour(own, flat.T.ravel()).reshape(-1, len(flat)).T
        return flat.reshape(-1, *shocks.shape[1:])

    def spread(self, theta: Floats, shocks: Floats) -> Floats:
        effects, draws = [], shocks.shape[1]
        pieces = np.split(shocks, np.cumsum([n * m for n, m in self.sizes])[:-1])
        for (a, b), size, piece in zip(self.pairs, self.sizes, pieces, strict=True):
            across = self._coloured(0, a, theta, piece.reshape(*size, draws)).swapaxes(0, 1)
            effects.append(self._coloured(1, b, theta, across).swapaxes(0, 1).reshape(-1, draws))
        return np.concatenate(effects)


def _in_row_order(block: ClosureBlock, other: Any) -> ClosureBlock:
    """A closure without `obs_idx` takes its slots from the order of each level's rows."""
    plain = block.by is None and np.array_equal(block.slots, np.arange(block.n_latent))
    if not plain or (np.bincount(other.codes) != block.n_latent).any():
        return block
    return block.reading(pd.Series(other.codes).groupby(other.codes).cumcount().to_numpy())


def _checked(block: Any, kind: str) -> Block:
    if not isinstance(block, Block):
        raise ModelError(f"{kind}: the first argument must be a block, not {block!r:.60}.")
    return block


def _product(kind: str, block: Block, other: Indexed, name: str) -> Block:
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
        block: Any block, with a row for each observation. It carries the sd.
        other: An `iid`, `ar1` or `rw1` block on the same rows, whose sd is taken to be 1.
        name: The name in results; by default the two names joined by a colon.
    """
    _checked(block, "kronecker")
    if not isinstance(other, Iid | Ar1 | Rw1):
        raise ModelError(
            f"kronecker: the second block must be iid, ar1 or rw1, not {other!r:.60}. The first "
            "may be of any kind, so try swapping them."
        )
    if other.by is not None or other.given["sd"] not in (None, Fixed(1)):
        raise ModelError(
            f"kronecker: {other.term} has no sd of its own in a product. Give sd_prior and by to "
            "the first block."
        )
    name = chosen_name(name, f"{block.name}:{other.name}", "kronecker")
    return _product("kronecker", block, other, name)
