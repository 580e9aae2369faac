"""Fast Bayesian inference for latent Gaussian models."""

from nestlap import priors
from nestlap._core import __version__
from nestlap.errors import FitError, ModelError

__all__ = [
    "FitError",
    "ModelError",
    "__version__",
    "priors",
]
