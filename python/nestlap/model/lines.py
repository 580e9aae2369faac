"""Straight lines with a flat prior, which have a posterior only if the rows hold them in place."""

from collections.abc import Sequence

import numpy as np

from nestlap._columns import listed
from nestlap._types import Floats
from nestlap.blocks.base import Block
from nestlap.errors import ModelError
from nestlap.families.base import Family
from nestlap.families.response import Response
from nestlap.families.thresholds import Thresholded
from nestlap.model.responses import counts_trials

_REMEDY = (
    "The line of rw2 or s has a normal prior if sd_prior is left out, except in a product with rw1 "
    "or of many copies on a fine or uneven grid. Otherwise use rw1, or merge sparse levels."
)


def check_lines(blocks: Sequence[Block], family: Family, response: Response, part: int) -> None:
    """Refuses a flat line whose slope can grow without end at no cost in likelihood."""
    counted = response.counted
    for block in blocks:
        if not block.flat_trend or (trend := block.trend()) is None or not counted.any():
            continue
        codes, labels = block.copies()
        tilt = np.sign(trend) * (counted & (np.abs(trend) > 1e-9 * np.abs(trend).max()))
        escape = _escapes(family, response, part)
        resists = [(tilt != 0) & (way * tilt != escape) for way in (1, -1)]
        holds = [np.bincount(codes, rows, 1 if labels is None else len(labels)) for rows in resists]
        if (loose := np.min(holds, axis=0) == 0).any():
            where = "" if labels is None else f" at the levels {listed(labels[loose])}"
            raise ModelError(
                f"The linear trend of {block.name!r} has a flat prior, and the fitted rows do not "
                f"determine it{where}: they are too few, or the line separates their responses. "
                f"{_REMEDY}"
            )


def suspicion(blocks: Sequence[Block]) -> str:
    """What to add to the message of a failed fit, if a flat line may be the cause."""
    if not (flat := [block.name for block in blocks if block.flat_trend]):
        return ""
    return (
        f"The linear trend of {listed(flat)} has a flat prior, which may be the cause if its rows "
        f"are few or it separates their responses. {_REMEDY}"
    )


def _escapes(family: Family, response: Response, part: int) -> Floats:
    """The way, 1 or -1, in which a row's predictor can go to infinity and still fit it, or 0."""
    y = response.y
    if (
        y.ndim > 1
        or isinstance(family, Thresholded)
        or (family.width > 1 and family.parts[1:] != ("zero",))
    ):
        return np.zeros(len(y))
    if part:
        return np.where(y == 0, 1.0, -1.0)
    if counts_trials(family):
        return np.where(y == 0, -1.0, y == response.trials)
    if response.event is not None:
        return 1 - response.event
    return np.where((y == 0) & (family.discrete and family.link == "log"), -1.0, 0.0)
