"""Fast Bayesian inference for latent Gaussian models."""

from nestlap import datasets, families, priors
from nestlap._core import __version__
from nestlap.blocks.closure import tgmrf
from nestlap.blocks.native import get_include, tgmrf_native
from nestlap.diagnostics.chains import check_diagnostics, mcmc_diagnostics
from nestlap.diagnostics.importance import psis
from nestlap.diagnostics.status import convergence_status
from nestlap.diagnostics.weighted import weighted_status
from nestlap.errors import FitError, ModelError
from nestlap.graphs import read_graph
from nestlap.model import Model, joint

__all__ = [
    "FitError",
    "Model",
    "ModelError",
    "__version__",
    "check_diagnostics",
    "convergence_status",
    "datasets",
    "families",
    "get_include",
    "joint",
    "mcmc_diagnostics",
    "priors",
    "psis",
    "read_graph",
    "tgmrf",
    "tgmrf_native",
    "weighted_status",
]
