"""A first look at a posterior, from which to judge whether its model needs revising."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from nestlap import _core
from nestlap._types import Floats
from nestlap.blocks.base import Block
from nestlap.blocks.residuals import Residuals
from nestlap.control import Control, job
from nestlap.model import Model
from nestlap.results import Result


def estimates_of(model: Model, summaries: Floats) -> dict[str, float]:
    """The hyperparameters' posterior medians and upper limits, by name."""
    names = [f"{name}{end}" for name in model.reported_names for end in ("", ".q97.5")]
    return dict(zip(names, summaries[:, 3:].ravel().tolist(), strict=True))


@dataclass(eq=False)
class Pilot:
    """What is known of a model's posterior. Nothing is computed until it is asked for."""

    model: Model
    control: Control
    fit: Result | None = None
    """A finished fit to read from. Without one, the mode of theta is found."""
    objections: list[str] = field(default_factory=list)
    """What the revisions have against the model, but may not mend."""

    def of(self, model: Model) -> Self:
        """The pilot of another model."""
        return type(self)(model, self.control)

    def swapping(self, number: int, block: Block) -> Self:
        """The pilot of this model with one block replaced."""
        blocks = [block if k == number else own for k, own in enumerate(self.model.blocks)]
        return self.of(self.model.with_blocks(blocks))

    @cached_property
    def _at_mode(self) -> dict[str, Any]:
        with job(replace(self.control, diagnose_skew=False), 0, "pilot") as work:
            return self.model.run(lambda core: _core.laplace(core, None, work))

    @property
    def log_evidence(self) -> float:
        """That of the Gaussian at the mode of theta, so that any two pilots compare."""
        return float(self._at_mode["log_evidence"])

    @cached_property
    def estimates(self) -> dict[str, float]:
        """As `Block.refined` reads them, but for `noise`."""
        if self.fit is None:
            return estimates_of(self.model, self._at_mode["hyperparameters"])
        return estimates_of(self.model, self.fit.parameters[len(self.model.coef_names) :])

    @cached_property
    def _derivatives(self) -> list[list[Floats]]:
        """Each likelihood's slope and curvature in each predictor, at a likely theta."""
        if self.fit is None:
            theta = self._at_mode["nodes"]["points"][0]
        else:
            cloud = self.fit.theta  # The mean itself may lie in a valley between two modes.
            theta = cloud.points[(((cloud.points - cloud.mean) ** 2).sum(axis=1)).argmin()]
        return self.model.run(lambda core: _core.residuals(core, theta))[: len(self.model.arms)]

    @property
    def noise(self) -> float:
        """The inverse root of the likelihood's mean curvature, in the sharpest arm."""
        arms = zip(self.model.arms, self._derivatives, strict=True)
        means = [own[:: arm.likelihood.width].mean() for arm, (_, own) in arms if len(own)]
        return float(max([1e-300, *means]) ** -0.5)

    def residuals(self, number: int) -> Residuals:
        """Those at the rows of one block, which are zero where a response is missing."""
        slope, curvature = np.zeros((2, self.model.blocks[number].n_rows))
        for arm, derivatives in zip(self.model.arms, self._derivatives, strict=True):
            observed = slice(None) if arm.observed.all() else arm.observed
            n, width = len(arm.observed), arm.likelihood.width
            for k, part in enumerate(arm.parts):
                for first in (first for block, first in part.reads if block == number):
                    for into, own in zip((slope, curvature), derivatives, strict=True):
                        into[first : first + n][observed] = own[k::width]
        return Residuals(slope, curvature.clip(0))
