"""Rows that read any linear combination of a block's effects."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from nestlap import _columns, _core
from nestlap._frames import to_pandas
from nestlap.blocks._matrices import canonical
from nestlap.blocks.base import Block, Projection
from nestlap.blocks.builtin import chosen_name
from nestlap.errors import ModelError
from nestlap.priors import Prior


class Combination(Block):
    """The field of `block`, read through the matrix `A`."""

    saved_as = "block.combination"
    saved_fields = "block A of_rows"

    kind = "combine"

    def __init__(self, block: Block, A: Any, name: str) -> None:
        self.name, self.block, self.of_rows = name, block.renamed(name), False
        self.row_labels = _columns.row_labels(A := to_pandas(A))
        if np.ndim(A) == 2 and self._level_order(A) is None:
            fits = np.shape(A)[1] == len(block.levels) and not block.discretised
            self.of_rows = np.shape(A)[1] == block.n_rows and not fits
            """Whether a column of `A` stands for a row of the block, and not for a level."""
        self.A = self._read(A)

    def _level_order(self, A: Any) -> Any:
        """The column of each level, if the columns of a frame name them all."""
        levels = self.block.levels.to_flat_index().astype(str)
        if self.of_rows or not isinstance(A, pd.DataFrame) or isinstance(A.columns, pd.RangeIndex):
            return None
        order = A.columns.astype(str).get_indexer_for(levels)
        return order if len(order) == A.shape[1] and (order >= 0).all() else None

    def _read(self, A: Any) -> sparse.csr_array:
        what, A = f"combine({self.name}): A", to_pandas(A)
        if (order := self._level_order(A)) is not None:
            A = A.iloc[:, order]
        matrix = canonical(A if sparse.issparse(A) else _columns.matrix(A, what)[0]).copy()
        wanted = self.block.n_rows if self.of_rows else len(self.block.levels)
        if matrix.shape[1] != wanted:
            raise ModelError(
                f"{what} has {matrix.shape[1]} columns. Give one for each of the block's {wanted} "
                f"{'rows' if self.of_rows else 'levels, in the order of fit.latent'}."
            )
        if not np.isfinite(matrix.data).all():
            raise ModelError(f"{what} holds NaN or an infinity.")
        return matrix

    @property
    def levels(self) -> "pd.Index[Any]":  # type: ignore[override]
        """Those of the block."""
        return self.block.levels

    @property
    def n_levels(self) -> int:
        return self.block.n_levels

    @property
    def n_rows(self) -> int:
        return int(self.A.shape[0])

    def build(self) -> _core.Block:
        return self.block.core

    def _reading(self, A: sparse.csr_array) -> sparse.csr_array:
        return canonical(A @ (self.block.design() if self.of_rows else self.block.readout()))

    def design(self) -> sparse.csr_array:
        return self._reading(self.A)

    def readout(self) -> sparse.csr_array:
        return self.block.readout()

    def project(self, A: Any) -> Projection:
        """New rows of `A`."""
        return Projection(self._reading(self._read(A)))

    def qualified(self, parameter: str) -> str:
        return self.block.qualified(parameter)

    def priors(self) -> dict[str, str]:
        return self.block.priors()

    def with_priors(self, priors: dict[str, Prior]) -> Self:
        return self._changed(block=self.block.with_priors(priors))

    def with_defaults(self, scale: float) -> Self:
        """Independent effects of sd 1 move the predictor by the root of `A`'s total variance."""
        square = self.A.power(2).sum() / self.n_rows
        variance = square - np.sum(self.A.mean(axis=0) ** 2)
        size = float(np.sqrt(variance if variance > 1e-12 * square else square)) or 1.0
        block = self.block.with_defaults(scale / size)
        return self if block is self.block else self._changed(block=block)

    def standardised(self) -> Self | None:
        block = self.block.standardised()
        return None if block is None else self._changed(block=block)

    def renamed(self, name: str) -> Self:
        return self._changed(name=name, block=self.block.renamed(name))

    def joined(self, others: Sequence[Self]) -> Self:
        for other in others:
            alike = isinstance(other, Combination) and other.of_rows == self.of_rows
            if not (alike and (self.of_rows or other.levels.equals(self.levels))):
                raise ModelError(
                    f"combine({self.name}): blocks that share a name are one field, so each must "
                    "be a combination of the same levels. Make them alike, or name them apart."
                )
        block = self.block.joined([other.block for other in others])
        stack: Any = sparse.block_diag if self.of_rows else sparse.vstack
        A = canonical(stack([each.A for each in (self, *others)]))
        return self._changed(block=block, A=A, row_labels=None)

    @property
    def flat_trend(self) -> bool:
        return self.block.flat_trend

    @property
    def refinable(self) -> bool:
        return self.of_rows and self.block.refinable

    def refined(self, estimates: Mapping[str, float]) -> Self | None:
        block = self.block.refined(estimates) if self.of_rows else None
        return None if block is None else self._changed(block=block)

    def concerns(self, estimates: Mapping[str, float]) -> list[str]:
        return self.block.concerns(estimates)

    def __repr__(self) -> str:
        return f"<block combine({self.name}): {self.n_rows} rows of {self.block!r}>"


def combine(block: Block, A: Any, *, name: str | None = None) -> Combination:
    """Rows that read `A @ effects`: distributed lags, averages over areas, functional terms.

    Args:
        block: Any block. Its own index only says where the effects are, as in `nl.rw2(range(15))`.
        A: A dense or sparse matrix with a row for each observation, and a column for each level of
            the block in the order of `fit.latent`. A frame whose columns name the levels may have
            any order. For `matern` and `te`, give a column for each point of the block.
        name: The name in results; by default that of `block`.
    """
    if not isinstance(block, Block):
        raise ModelError(f"combine: the first argument must be a block, not {block!r:.60}.")
    return Combination(block, A, chosen_name(name, block.name, "combine"))
