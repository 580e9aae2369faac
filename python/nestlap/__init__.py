"""Fast Bayesian inference for latent Gaussian models."""

from nestlap import datasets, families, priors
from nestlap._core import __version__
from nestlap.batch import fit_many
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
from nestlap.comparison.ranking import compare
from nestlap.diagnostics.chains import check_diagnostics, mcmc_diagnostics
from nestlap.diagnostics.importance import psis
from nestlap.diagnostics.status import convergence_status
from nestlap.diagnostics.weighted import weighted_status
from nestlap.errors import FitError, ModelError, ModelWarning, ReliabilityWarning
from nestlap.graphs import read_graph
from nestlap.inference.approximate import laplace, nested_laplace
from nestlap.inference.auto import auto
from nestlap.inference.control import Control
from nestlap.inference.dispatch import fit
from nestlap.inference.exact import exact, smc
from nestlap.inference.marginal import imh, nuts
from nestlap.inference.result import Fit
from nestlap.inference.variational import vi
from nestlap.model import Model, joint
from nestlap.storage import load

__all__ = [
    "Control",
    "Fit",
    "FitError",
    "Model",
    "ModelError",
    "ModelWarning",
    "ReliabilityWarning",
    "__version__",
    "ar1",
    "auto",
    "bym2",
    "car",
    "check_diagnostics",
    "compare",
    "convergence_status",
    "datasets",
    "exact",
    "families",
    "fit",
    "fit_many",
    "get_include",
    "icar",
    "iid",
    "imh",
    "joint",
    "kronecker",
    "laplace",
    "load",
    "matern",
    "mcmc_diagnostics",
    "mesh",
    "nested_laplace",
    "nuts",
    "priors",
    "psis",
    "read_graph",
    "replicate",
    "rw1",
    "rw2",
    "s",
    "slopes",
    "smc",
    "tgmrf",
    "tgmrf_native",
    "vi",
    "weighted_status",
]
