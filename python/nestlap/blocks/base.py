"""What a model needs from a latent block."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from nestlap import _core
from nestlap._types import Floats


class Projection:
    """A block's effect on new rows: `design(theta) @ z` plus noise that no data have seen.

    This class serves rows that read the fitted field alone. Every `theta` is the block's own.
    """

    varies = False
    """Whether the values of `design` depend on theta. Its pattern never does."""

    def __init__(self, matrix: sparse.csr_array) -> None:
        self.matrix = matrix

    def design(self, theta: Floats) -> sparse.csr_array:
        """New rows by latent coordinates."""
        return self.matrix

    def variance(self, theta: Floats) -> Floats | float:
        """Each row's variance given the fitted field."""
        return 0.0

    def noise(self, theta: Floats, rng: np.random.Generator) -> Floats | float:
        """One joint draw of that variation, in which rows of one new level move together."""
        return 0.0


class Block(ABC):
    """A latent Gaussian field, and the way in which observations read it.

    A block holds plain data and never changes; the Rust object is built from it on demand.
    """

    name: str
    levels: "pd.Index[Any]"
    """The labels of the rows of `fit.latent(name)`."""

    @abstractmethod
    def build(self) -> _core.Block:
        """The Rust block."""

    @abstractmethod
    def design(self) -> sparse.csr_array:
        """Observations by latent coordinates."""

    @abstractmethod
    def readout(self) -> sparse.csr_array:
        """Levels by latent coordinates."""

    @abstractmethod
    def project(self, *index: Any, **covariates: Any) -> Projection:
        """The effect on new rows, given by the same per-row arguments as the constructor took."""

    @abstractmethod
    def priors(self) -> dict[str, str]:
        """Each parameter's prior in words, by the name that `summary()` uses."""

    def with_defaults(self, scale: float) -> Self:
        """This block with unset priors chosen for a predictor whose typical spread is `scale`."""
        return self

    def qualified(self, parameter: str) -> str:
        """A parameter's name in results."""
        return f"{self.name}.{parameter}"

    @cached_property
    def core(self) -> _core.Block:
        """The Rust block, built once."""
        return self.build()

    @property
    def n_latent(self) -> int:
        """The number of latent coordinates."""
        return self.core.n

    @property
    def theta_names(self) -> list[str]:
        """The names of the hyperparameters on the unconstrained scale."""
        return [self.qualified(name) for name, *_ in self.core.axes()]

    @property
    def theta_dim(self) -> int:
        """The number of free hyperparameters."""
        return len(self.theta_names)

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "core"}
