"""A range that depends on the direction."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from nestlap._records import Saved
from nestlap.blocks.builtin import Setting
from nestlap.errors import ModelError
from nestlap.priors import Fixed, Prior, Uniform

_STRETCH_SD = 0.8
"""The prior sd of `log(ratio) cos(2 angle)` and of its sine twin. It puts 5% above a ratio of 7."""
_NEAR = 0.25
"""Neighbours are chosen again if the estimate of that pair is farther than this from the guess."""


@dataclass(frozen=True)
class Anisotropy(Saved):
    """The prior of the ratio and the angle, and what is known of them so far."""

    saved_as = "anisotropy"

    sd: float | None
    """The prior sd of the stretch, or `None` if the ratio and the angle have their own priors."""
    ratio: float = 1.0
    angle: float = 90.0
    """Angles are reported within 90 degrees of this, so that no interval wraps round."""

    @classmethod
    def under(cls, ratio: Prior | None, angle: Prior | None) -> Self:
        """The anisotropy that goes with the priors that the user stated."""
        if ratio is None and angle is None:
            return cls(_STRETCH_SD)
        if not (ratio is None or (isinstance(ratio, Fixed | Uniform) and ratio.spec[1][0] >= 1)):
            raise ModelError(
                f"matern: ratio is at least 1, so its prior cannot be {ratio!r:.60}. Give a Fixed "
                "or a Uniform one from 1 up."
            )
        return cls(None)

    @property
    def guess(self) -> tuple[float, float]:
        """The ratio and the angle for which neighbours are chosen."""
        return self.ratio, self.angle

    def defaults(self) -> dict[str, Setting]:
        """The settings of the parameters that have priors of their own."""
        if self.sd is not None:
            return {}
        return {"ratio": (Uniform(1, 10), 2.0), "angle": (Uniform(0, 180), self.angle)}

    def in_words(self) -> dict[str, str]:
        """The priors of the others."""
        if self.sd is None:
            return {}
        return {"ratio": f"Rayleigh({self.sd:g}) on its log", "angle": "uniform"}

    def turned(self, ratio: float, angle: float) -> Self | None:
        """This with the estimates as its guess, if they are far from the one that it has."""
        found, held = (
            np.log(r) * np.exp(2j * np.radians(a)) for r, a in [(ratio, angle), self.guess]
        )
        if abs(found - held) < _NEAR and abs(angle - self.angle) < 45:
            return None
        return replace(self, ratio=ratio, angle=angle % 180)
