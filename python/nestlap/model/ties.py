"""Where each block's hyperparameters stand in theta, when some are the same as another block's."""

from collections.abc import Mapping, Sequence

import numpy as np

from nestlap import _core
from nestlap._columns import listed
from nestlap._types import Ints
from nestlap.blocks.base import Block
from nestlap.errors import ModelError
from nestlap.priors import SameAs


def theta_places(blocks: Sequence[Block]) -> list[Ints]:
    """For each block, the place in the model's theta of each of its axes."""
    places, count = [], 0
    positive: dict[str, int] = {}
    for block in blocks:
        priors = block.priors()
        own, ties = [], ties_in(priors)
        for axis, *_ in block.core.axes():
            name = block.qualified(axis.removeprefix("log_"))
            if (source := ties.pop(name, None)) is None:
                own.append(count)
                count += 1
            elif source in positive:
                own.append(positive[source])
            else:
                raise ModelError(
                    f"{name} cannot be the same as {source!r}, which must be a parameter of an "
                    "earlier block, with a prior on all positive numbers. "
                    + (f"Those are {listed(positive, 20)}." if positive else "There is none.")
                )
            if axis.startswith("log_") and name in priors and "Uniform" not in priors[name]:
                positive[name] = own[-1]
        refuse(ties)
        places.append(np.array(own, np.intp))
    return places


def ties_in(priors: Mapping[str, str]) -> dict[str, str]:
    """The parameter that each tied one follows, from their priors in words."""
    found = {name: SameAs.source_in(words) for name, words in priors.items()}
    return {name: source for name, source in found.items() if source}


def refuse(ties: Mapping[str, str]) -> None:
    """Refuses ties that nothing has taken up."""
    if ties:
        raise ModelError(f"SameAs is for the sds and ranges of blocks, not for {listed(ties)}.")


def own_axes(blocks: Sequence[Block]) -> list[list[str]]:
    """The names of the axes that each block adds to theta."""
    names: list[list[str]] = []
    for block, places in zip(blocks, theta_places(blocks), strict=True):
        start = sum(map(len, names))
        names.append([n for n, k in zip(block.theta_names, places, strict=True) if k >= start])
    return names


def cores(blocks: Sequence[Block]) -> list[_core.Block]:
    """The Rust blocks, of which the tied ones read the axes that they borrow."""
    found, start = [], 0
    for block, places in zip(blocks, theta_places(blocks), strict=True):
        back = (start - places).clip(0)
        found.append(_core.tied(block.core, back.tolist()) if back.any() else block.core)
        start += int((back == 0).sum())
    return found
