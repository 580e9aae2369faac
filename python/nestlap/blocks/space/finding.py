"""The Matern field within a block, and compact groups of its rows."""

import numpy as np

from nestlap._types import Floats, Ints
from nestlap.blocks.space.coordinates import distinct
from nestlap.blocks.space.field import Matern


def field_in(block: object) -> Matern | None:
    """The block if it is a Matern field, or else the field of which it is a product."""
    while not (block is None or isinstance(block, Matern)):
        block = getattr(block, "block", None)
    return block


def patches(points: Floats, count: int) -> Ints:
    """Each point's patch, out of `count` compact ones that hold equal numbers of distinct points.

    A set of points is cut across its widest coordinate, and each side is cut again.
    """
    sites, codes = distinct(points)
    labels, pending = (
        np.empty(len(sites), np.intp),
        [(np.arange(len(sites)), 0, min(count, len(sites)))],
    )
    while pending:
        members, first, n = pending.pop()
        if n == 1 or len(members) <= 1:
            labels[members] = first
            continue
        along = sites[members, np.ptp(sites[members], axis=0).argmax()]
        half = n // 2
        low, high = np.split(members[along.argsort(kind="stable")], [len(members) * half // n])
        pending += [(low, first, half), (high, first + half, n - half)]
    return labels[codes]
