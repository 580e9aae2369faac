"""Straight lines with a flat prior, which have a posterior only if the rows hold them in place."""

from collections.abc import Sequence

from nestlap._columns import listed
from nestlap.blocks.base import Block


def suspicion(blocks: Sequence[Block]) -> str:
    """What to add to the message of a failed fit, if a flat line may be the cause."""
    if not (flat := [block.name for block in blocks if block.flat_trend]):
        return ""
    return (
        f"The linear trend of {listed(flat)} has a flat prior in its product with rw1, which may "
        "be the cause if its rows are few or it separates their responses. Give the curve "
        "line=False, or use ar1 as the other factor."
    )
