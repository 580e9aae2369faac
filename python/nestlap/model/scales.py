"""The multiplier by which one arm of a joint model reads a shared block."""

from dataclasses import dataclass

import numpy as np

from nestlap import priors
from nestlap._records import Saved
from nestlap._types import Floats
from nestlap.errors import ModelError

_POSITIVE = (priors.LogNormal, priors.HalfNormal, priors.HalfT, priors.Exponential, priors.Gamma)


@dataclass(frozen=True)
class Scale(Saved):
    """The scale of the block at place `block` in the arm at place `arm`."""

    saved_as = "model.scale"

    name: str
    prior: priors.Prior
    arm: int
    block: int
    from_end: int = 0
    """Its axis of theta counted from the end, so -1 for the last."""

    def __post_init__(self) -> None:
        if not isinstance(self.prior, (priors.Normal, priors.Fixed, *_POSITIVE)):
            raise ModelError(
                f"{self.name} has the prior {self.prior}. Give a Normal, a Fixed, or one for any "
                "positive number, such as LogNormal."
            )

    @property
    def estimated(self) -> bool:
        """Whether it has an axis in theta."""
        return not isinstance(self.prior, priors.Fixed)

    @property
    def axis(self) -> str:
        """The name of that axis."""
        return self.name.removesuffix("scale") + "log_scale" if self._positive else self.name

    def value(self, theta: Floats | None) -> float:
        """The multiplier. Without `theta`, that of an estimated scale is left to the core."""
        if isinstance(self.prior, priors.Fixed):
            return self.prior.value
        if theta is None:
            return 1.0
        return float(np.exp(theta[self.from_end]) if self._positive else theta[self.from_end])

    @property
    def _positive(self) -> bool:
        return isinstance(self.prior, _POSITIVE)
