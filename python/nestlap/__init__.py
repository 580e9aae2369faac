"""Fast Bayesian inference for latent Gaussian models."""

from nestlap import datasets, priors
from nestlap._core import __version__
from nestlap.errors import FitError, ModelError
from nestlap.graphs import read_graph

__all__ = [
    "FitError",
    "ModelError",
    "__version__",
    "datasets",
    "priors",
    "read_graph",
]
