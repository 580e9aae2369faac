"""What Pathfinder leaves besides its weighted draws."""

from dataclasses import dataclass

from nestlap._records import Saved
from nestlap._types import Floats


@dataclass(frozen=True, eq=False)
class Pathfinder(Saved):
    """Where the climb ended, the bound on the evidence, and draws resampled by their weights."""

    saved_as = "fit.pathfinder"

    mode: Floats
    elbo: float
    draws: Floats
