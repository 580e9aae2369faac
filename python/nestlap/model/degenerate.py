"""Responses that leave a family's dispersion without a posterior."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from nestlap import priors
from nestlap._indicators import absorbed
from nestlap._types import Bools, Floats, Matrix
from nestlap.blocks.base import Block
from nestlap.blocks.groups import Iid
from nestlap.errors import ModelError
from nestlap.families.base import Family
from nestlap.families.builtin import BuiltIn
from nestlap.families.links import LINKS
from nestlap.families.response import Response

_DOWN_TO_ZERO = (priors.Exponential, priors.HalfNormal, priors.HalfT, priors.PCSd)
"""The priors of a noise sd that let an exact fit drive it to zero."""


def check_noise(
    name: str,
    family: Family,
    response: Response,
    linear: tuple[Matrix, Floats],
    blocks: Sequence[Block],
    counted: Bools,
) -> None:
    """Refuses a continuous response that the model fits exactly with rows to spare.

    The likelihood then grows without bound as the noise vanishes. `linear` is `X` and the offset.
    """
    if family.noiseless and not any(covers_every_row(b.design()[counted]) for b in blocks):
        raise ModelError(
            f"sigma is fixed at 0, so a block must give each row of {name} an effect of its own, "
            "and none does. Look for repeated rows, add such a block, or let sigma be estimated."
        )
    if not isinstance(family, BuiltIn) or not family.continuous or family.width > 1:
        return
    if response.se is not None or not (parameter := next(iter(family.priors()), "")):
        return
    prior = getattr(family, f"{parameter}_prior")
    if prior is not None and not (parameter == "sigma" and isinstance(prior, _DOWN_TO_ZERO)):
        return
    if not counted.any() or not response.take(counted).complete:
        return
    (X, offset), rows = linear, slice(None) if counted.all() else counted
    y, causes = LINKS[family.link](response.y[rows]) - offset[rows], []
    size = len(y) if response.weights is None else response.weights[rows].sum()
    trends = [trend[rows] for block in blocks if (trend := block.trend()) is not None]
    levels, others, beside = absorbed(X[rows], np.column_stack([*trends, y]))
    others = np.column_stack([others, beside[:, :-1]]) if trends else others
    if size - levels - _exact_rank(others, beside[:, -1]) >= 1:
        terms = "the fixed effects and the curves' lines" if trends else "the fixed effects"
        causes.append(f"is an exact function of {terms}" if np.ptp(y) else "is constant")
    for block in (block for block in blocks if isinstance(block, Iid) and block.by is None):
        codes, typical = block.codes[rows], np.full(len(block.levels), np.nan)
        typical[codes] = y
        if (typical[codes] == y).all() and size - np.isfinite(typical).sum() >= 1:
            causes.append(f"does not vary within any level of {block.name}")
    if causes:
        raise ModelError(
            f"The response {name} {causes[0]}, so there is no noise from which to estimate "
            f"{parameter}. Check the columns and look for repeated rows (a weight repeats its "
            f"row), or give {parameter} a known value with nl.priors.Fixed."
        )


def covers_every_row(design: sparse.csr_array) -> bool:
    """Whether a block has an effect for each row that no other row needs."""
    from scipy.sparse.csgraph import structural_rank

    # SciPy 1.12 reads indices of 32 bits alone.
    indices = design.indices.astype(np.int32), design.indptr.astype(np.int32)
    pattern = sparse.csr_array((design.data, *indices), shape=design.shape)
    return design.shape[1] >= design.shape[0] and structural_rank(pattern) == design.shape[0]


def suspect_ties(name: str, family: Family, response: Response) -> str:
    """What to add to the message of a failed fit, if most of a continuous response is tied."""
    y = response.y[response.counted]
    if (
        not family.continuous
        or y.ndim > 1
        or 2 * (tied := int((y == np.median(y)).sum())) <= len(y)
    ):
        return ""
    return (
        f"The response {name} has the same value, {np.median(y):g}, in {tied} of {len(y)} rows. "
        "Heavy tails can fit those exactly and call the rest outliers, which leaves no noise. Use "
        "a family for ratings or counts, or give the noise a prior that keeps it from zero."
    )


def _exact_rank(X: Floats, y: Floats) -> float:
    """The rank of `X` if its columns span `y`, or infinity. A few rows nearly always settle it."""
    for rows in (slice(None, None, max(1, len(y) // (2 * X.shape[1] + 20))), slice(None)):
        sizes = np.abs(X[rows]).max(axis=0)
        columns = X[rows] / np.where(sizes > 0, sizes, 1)
        beta, _, rank, _ = np.linalg.lstsq(columns, y[rows], rcond=None)
        if np.abs(columns @ beta - y[rows]).max() > 1e-14 * np.abs(y[rows]).max():
            return np.inf
    return float(rank)
