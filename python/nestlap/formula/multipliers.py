"""The constant part of a coefficient that varies by a block, as in `s(x, by=z)`.

The block sums to zero, so without a fixed `z` the coefficient of `z` would average zero.
"""

import warnings
from collections.abc import Sequence

import numpy as np

from nestlap._indicators import absorbed
from nestlap._types import Floats, Matrix
from nestlap.blocks.base import Block
from nestlap.errors import ModelWarning
from nestlap.formula.design import Design
from nestlap.formula.expression import Expression
from nestlap.formula.readers import Reader
from nestlap.formula.scope import Scope

_AS_IN_MGCV = ("s", "te")
"""The terms that include the constant part."""
_AS_IN_INLA = ("rw1", "rw2", "icar", "bym2")
"""The terms that leave it out."""
_SPANNED = 1e-6
"""The share of a column that others may leave unexplained, and still be said to span it."""


def with_multipliers(
    design: Design, built: Sequence[tuple[Block, Reader]], scope: Scope
) -> tuple[Design, Matrix, list[str]]:
    """The design with a term for each smooth's multiplier that it lacks, and its columns."""
    X, names = design.columns(scope)
    for block, reader in built:
        by, kind = reader.covariates.get("by"), getattr(block, "kind", None)
        if not isinstance(by, Expression) or kind not in _AS_IN_MGCV + _AS_IN_INLA:
            continue
        trends = [trend for other, _ in built if (trend := other.trend()) is not None]
        _, others, beside = absorbed(X, np.column_stack([*trends, getattr(block, "by")]))  # noqa: B009
        if _spans(np.column_stack([others, beside[:, :-1]]), beside[:, -1]):
            continue
        if kind in _AS_IN_MGCV:
            design = design.with_factor(by)
            X, names = design.columns(scope)
        else:
            warnings.warn(
                f"{kind}({block.name}) sums to zero, so the coefficient of {by.source} is held to "
                f"an average of zero. Add {by.source} as a term to estimate that average.",
                ModelWarning,
                stacklevel=2,
            )
    return design, X, names


def _spans(X: Floats, column: Floats) -> bool:
    sizes = np.linalg.norm(X, axis=0)
    X = X / np.where(sizes > 0, sizes, 1)
    rest = column - X @ np.linalg.lstsq(X, column, rcond=None)[0]
    return bool(np.linalg.norm(rest) <= _SPANNED * np.linalg.norm(column))
