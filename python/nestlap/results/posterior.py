"""The arrays that stand for a posterior, and the marginals and draws that they give."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import pandas as pd

from nestlap import _core
from nestlap._records import Saved
from nestlap._types import Floats
from nestlap.control import Job
from nestlap.families import inverse_link
from nestlap.model import Model
from nestlap.model.rows import Rows

_COLUMNS = pd.Index(["mean", "sd", "q2.5", "q50", "q97.5"])


def summary_frame(values: Floats, index: Any) -> pd.DataFrame:
    """Rows of a mean, an sd and three quantiles as a table that shares no memory with them."""
    return pd.DataFrame(values, index, _COLUMNS.view(), copy=True)


@dataclass(frozen=True, eq=False)
class Cloud(Saved):
    """Weighted values of theta, one a row."""

    saved_as = "fit.cloud"

    points: Floats
    weights: Floats

    @property
    def mean(self) -> Floats:
        """The mean of each axis."""
        return np.asarray((self.points * self.weights[:, None]).sum(axis=0))

    @property
    def sd(self) -> Floats:
        """The sd of each axis."""
        return np.sqrt(Cloud((self.points - self.mean) ** 2, self.weights).mean)


@dataclass(frozen=True, eq=False)
class Components:
    """Marginals of some predictors as mixtures. Arrays are shaped (component, predictor).

    A component is a slightly skewed Gaussian at one theta, or a draw, whose sd is zero.
    """

    theta: Floats
    weights: Floats
    mean: Floats
    sd: Floats
    skew: Floats

    def summarise(self, link: str, job: Job) -> Floats:
        """The summary of each predictor's inverse link."""
        if self.sd.any():
            return _core.summarise_components(self, link, job)
        return _core.summarise_values(inverse_link(link, self.mean), self.weights)


class LatentPosterior(Protocol):
    """What a fit knows about the coefficients and the fields."""

    @property
    def size(self) -> int:
        """The number of components that `components` gives."""

    def components(self, model: Model, rows: Rows, job: Job) -> Components:
        """The marginals of `X beta + design z`: no offset, and no variance of new levels."""

    def draws(self, model: Model, theta: Cloud, count: int, job: Job) -> tuple[Floats, Floats]:
        """Draws of theta, and of the blocks' coordinates followed by the coefficients."""

    def stored(self, model: Model, job: Job) -> "LatentPosterior":
        """This posterior as a file holds it."""


@dataclass(frozen=True, eq=False)
class Mixture(Saved):
    """Gaussians at a few values of theta, which the core solves for again when they are needed."""

    saved_as = "fit.mixture"

    nodes: Cloud
    centre: Floats
    start: Floats
    shift: Floats
    corrected: bool
    ep: bool = False

    @property
    def size(self) -> int:
        """The number of Gaussians."""
        return len(self.nodes.weights)

    def components(self, model: Model, rows: Rows, job: Job) -> Components:
        """The marginals of `X beta + design z` at each node."""
        theta = self.nodes.points
        design = rows.design(theta[0])
        values = [rows.design(point).data for point in theta] if rows.varies else []
        found = model.run(lambda core: _core.components(core, self, rows.X, design, values, job))
        return Components(theta, self.nodes.weights, *found)

    def draws(self, model: Model, theta: Cloud, count: int, job: Job) -> tuple[Floats, Floats]:
        """Draws of theta from the cloud, and of the latent vector given each."""
        return model.run(lambda core: _core.draws(core, self, theta, count, job))

    def stored(self, model: Model, job: Job) -> "Mixture":
        """A file holds all of it."""
        return self
