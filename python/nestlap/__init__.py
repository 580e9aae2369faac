"""Fast Bayesian inference for latent Gaussian models."""

from nestlap import datasets, families, priors
from nestlap._core import __version__
from nestlap.blocks import (
    ar1,
    bym2,
    car,
    icar,
    iid,
    kronecker,
    matern,
    mesh,
    replicate,
    rw1,
    rw2,
    s,
    slopes,
)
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
    "ar1",
    "bym2",
    "car",
    "check_diagnostics",
    "convergence_status",
    "datasets",
    "families",
    "get_include",
    "icar",
    "iid",
    "joint",
    "kronecker",
    "matern",
    "mcmc_diagnostics",
    "mesh",
    "priors",
    "psis",
    "read_graph",
    "replicate",
    "rw1",
    "rw2",
    "s",
    "slopes",
    "tgmrf",
    "tgmrf_native",
    "weighted_status",
]
