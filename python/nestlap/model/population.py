"""The spread of a block's effects over its whole population, which `marginal=` averages over."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from nestlap._types import Floats, Ints
from nestlap.blocks.base import Block
from nestlap.blocks.groups import Iid, Slopes
from nestlap.errors import ModelError
from nestlap.model.scales import Scale
from nestlap.priors import Fixed


@dataclass(frozen=True, eq=False)
class Population:
    """One block's effect on one predictor of some rows, for a level that is drawn at random."""

    block: Block
    part: int
    terms: Floats
    """What multiplies each of a level's effects, shaped (row, effect)."""
    theta: Ints
    scale: Scale | None

    def take(self, units: Any) -> "Population":
        """The effect on some of the rows."""
        return replace(self, terms=self.terms[units])

    def variance(self, theta: Floats) -> Floats:
        """Each row's variance, given the model's whole theta."""
        covariance = _covariance(self.block, theta[self.theta], self.terms.shape[1])
        factor = 1.0 if self.scale is None else self.scale.value(theta)
        return np.asarray(factor**2 * ((self.terms @ covariance) * self.terms).sum(axis=1))


def has_levels(block: Block) -> bool:
    """Whether the block's levels are independent draws from one population."""
    return isinstance(block, Iid | Slopes)


def fitted_terms(block: Block, first: int, n: int) -> Floats:
    """The terms of `n` of the block's own rows."""
    if isinstance(block, Iid | Slopes):
        return _folded(block, block.design()[first : first + n])
    return _field_terms(block, n)


def new_terms(block: Block, n: int, others: Sequence[Any], covariates: Mapping[str, Any]) -> Floats:
    """The terms of `n` new rows, given the block's per-row arguments other than its levels."""
    if not isinstance(block, Iid | Slopes):
        return _field_terms(block, n)
    any_level = _groups(block).take(np.zeros(n, np.intp)).to_series().to_numpy()
    return _folded(block, block.project(any_level, *others, **covariates).matrix)


def _groups(block: Iid | Slopes) -> Any:
    return block.groups if isinstance(block, Slopes) else block.levels


def _folded(block: Iid | Slopes, design: sparse.csr_array) -> Floats:
    """Each row's entries, whichever level it reads."""
    levels = len(_groups(block))
    return np.asarray(design @ np.tile(np.eye(block.n_latent // levels), (levels, 1)))


def _field_terms(block: Block, n: int) -> Floats:
    """A field's `sd` is that of a typical effect."""
    plain = block.trend() is None and getattr(block, "by", None) is None
    if not plain or block.qualified("sd") not in block.priors():
        raise ModelError(
            f"marginal: the effects of {block.name!r} are not a population with one sd. Average "
            "predictions over rows that cover it, with by= or weights=, or use exclude=."
        )
    return np.ones((n, 1))


def _covariance(block: Block, theta: Floats, size: int) -> Floats:
    """That of the `size` effects of one level."""
    if isinstance(block, Iid | Slopes):
        values = block.core.precision(theta.tolist())[2]
        return np.asarray(np.linalg.inv(values[: size * size].reshape(size, size)), np.float64)
    stated = getattr(block, "given", {}).get("sd")
    reported = dict(zip(block.core.reported_names(), block.core.report(theta), strict=True))
    return np.array([[(stated.value if isinstance(stated, Fixed) else reported["sd"]) ** 2]])
