"""Families in which a latent variable about `eta` is seen only to lie between two thresholds."""

from abc import abstractmethod

import numpy as np
from scipy import sparse

from nestlap._types import Floats
from nestlap.families.base import Family
from nestlap.families.response import Response
from nestlap.priors import Normal


class Thresholded(Family):
    """A family whose thresholds are coefficients, and take the place of the intercept.

    `mean`, `sample` and `cdf` read `eta` alone, and take the thresholds as their `theta`. The
    likelihood and `span` read the two or three predictors of `threshold_design`.
    """

    threshold_sign = 1
    """1 if a threshold is added to `eta`, and -1 if it is subtracted."""
    threshold_prior: Normal | None = None

    @property
    @abstractmethod
    def thresholds(self) -> list[str]:
        """The names of the thresholds."""

    @property
    def threshold_centres(self) -> Floats:
        """Where the default prior puts the thresholds, before it moves them all together."""
        return np.zeros(len(self.thresholds))

    @abstractmethod
    def threshold_design(self, response: Response) -> list[sparse.csr_array]:
        """Units by thresholds, for each predictor of the likelihood. `eta` is added to the first.

        The second is the gap between the two thresholds around the response.
        """
