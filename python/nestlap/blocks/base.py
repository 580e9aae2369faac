"""What a model needs from a latent block."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import pandas as pd
from scipy import sparse

from nestlap import _core
from nestlap._records import Saved
from nestlap._types import Floats
from nestlap.blocks.residuals import Residuals
from nestlap.errors import ModelError
from nestlap.priors import Prior


class Projection:
    """A block's effect on new rows: `offset(theta) + design(theta) @ z`, plus noise that no data
    have seen.

    This class serves rows that read the fitted field alone. Every `theta` is the block's own.
    """

    varies = False
    """Whether the values of `design` depend on theta. Its pattern never does."""

    def __init__(self, matrix: sparse.csr_array) -> None:
        self.matrix = matrix

    def design(self, theta: Floats) -> sparse.csr_array:
        """New rows by latent coordinates."""
        return self.matrix

    def offset(self, theta: Floats) -> Floats | float:
        """The part of each row's mean that comes from the prior mean, not the fitted field."""
        return 0.0

    def variance(self, theta: Floats) -> Floats | float:
        """Each row's variance given the fitted field."""
        return 0.0


@dataclass(frozen=True)
class Rival:
    """Another version of a block, which replaces it if the evidence is higher."""

    block: "Block"
    objection: str | None = None
    """If the block may not be replaced, what the verdict says when the rival does better."""
    handicap: float = 0.0
    """The log evidence that it must gain besides, if it departs from what the user asked for."""


class Block(Saved, ABC):
    """A latent Gaussian field, and the way in which observations read it.

    A block holds plain data and never changes; the Rust object is built from it on demand.
    """

    saved_fields = "name row_labels"

    kind = "tgmrf"
    """The function that makes it."""
    name: str
    levels: "pd.Index[Any]"
    """The labels of the rows of `fit.latent(name)`."""
    row_labels: "pd.Index[Any] | None" = None
    """The pandas index that the observations came with, if any."""
    sums_to_zero = False
    """Whether its effects are constrained, so that a product with it has no common line."""
    discretised = False
    """Whether its levels are of our choosing, so that only its rows are known to the user."""
    has_rivals = False
    """Whether `rivals` could name any."""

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

    def with_priors(self, priors: dict[str, Prior]) -> Self:
        """This block with the priors that name its parameters, which are taken out of `priors`."""
        return self

    def standardised(self) -> Self | None:
        """This block with an sd of 1, for a product. `None` if it has no one sd to give up."""
        return None

    def renamed(self, name: str) -> Self:
        """This block under another name."""
        return self._changed(name=name)

    def joined(self, others: Sequence[Self]) -> Self:
        """One field with this block's priors, read by its rows and then by those of `others`."""
        raise ModelError(f"The block {self.name!r} cannot be shared. Give each its own name.")

    def trend(self) -> Floats | None:
        """Each observation's value of a straight line that the block holds, if it has one."""
        return None

    @property
    def flat_trend(self) -> bool:
        """Whether there is such a line and the data alone must determine it."""
        return False

    @property
    def refinable(self) -> bool:
        """Whether `refined` could give a finer block."""
        return False

    @property
    def needs_pilot(self) -> bool:
        """Whether it is so likely to be refined that a whole fit should not come first."""
        return self.refinable

    def refined(self, estimates: Mapping[str, float]) -> Self | None:
        """A finer block, if a mesh of our own choosing is too coarse for these estimates.

        `estimates` holds posterior medians, by the names that `summary()` uses, and upper limits as
        `<name>.q97.5`. `noise` is the sd with which a typical row observes its predictor.
        """
        return None

    def rivals(self, estimates: Mapping[str, float], residuals: Residuals) -> list[Rival]:
        """The versions that a fit with these estimates and residuals gives reason to try."""
        return []

    def concerns(self, estimates: Mapping[str, float]) -> list[str]:
        """Reasons to doubt this block's discretisation, given those estimates."""
        return []

    def qualified(self, parameter: str) -> str:
        """A parameter's name in results."""
        return f"{self.name}.{parameter}"

    @cached_property
    def core(self) -> _core.Block:
        """The Rust block, built once."""
        return self.build()

    @property
    def n_rows(self) -> int:
        """The number of observations."""
        return int(self.design().shape[0])

    @property
    def n_arguments(self) -> int:
        """The number of per-row arguments that `project` takes by position."""
        return 1

    @property
    def n_levels(self) -> int:
        """The number of levels, found without listing them."""
        return len(self.levels)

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

    def _as_factor(self, kind: str, copies: int) -> Self:
        """This block, as suits a product with that many levels of that kind of block."""
        return self

    def _changed(self, **attributes: Any) -> Self:
        """A copy with other attributes, and no Rust block yet."""
        block = copy.copy(self)
        vars(block).update(attributes)
        return block

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "core"}
