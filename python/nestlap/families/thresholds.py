"""Families in which a latent variable about `eta` is seen only to lie between two thresholds."""

from abc import abstractmethod
from typing import Self

import numpy as np
from scipy import linalg, sparse

from nestlap._types import Floats, Matrix
from nestlap.families.base import Family
from nestlap.families.response import Response
from nestlap.priors import WIDTH, Normal

SCATTER = 2 * WIDTH
"""The default prior sd of a threshold about the mean of them all."""


class Thresholded(Family):
    """A family whose thresholds are coefficients, and take the place of the intercept.

    `mean`, `sample` and `cdf` read `eta` alone, and take the thresholds as their `theta`. The
    likelihood and `span` read the two or three predictors of `threshold_design`.
    """

    threshold_sign = 1
    """1 if a threshold is added to `eta`, and -1 if it is subtracted."""
    threshold_prior: Normal | None = None

    @abstractmethod
    def for_columns(self, response: Response, X: Matrix, offset: Floats) -> Self:
        """This family with its thresholds laid out for these data."""

    @property
    @abstractmethod
    def thresholds(self) -> list[str]:
        """The names of the thresholds."""

    @property
    def threshold_centres(self) -> Floats:
        """Where the default prior puts the thresholds, before it moves them all together."""
        return np.zeros(len(self.thresholds))

    def threshold_scatter(self) -> Floats:
        """A root of the prior precision of the thresholds' contrasts, which has one row fewer."""
        sd = self.threshold_prior.sd if self.threshold_prior else SCATTER
        return np.asarray(linalg.helmert(len(self.thresholds)) / sd)

    @abstractmethod
    def threshold_design(self, response: Response) -> list[sparse.csr_array]:
        """Units by thresholds, for each predictor of the likelihood. `eta` is added to the first.

        The second is the gap between the two thresholds around the response.
        """
