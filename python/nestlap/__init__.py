"""Fast Bayesian inference for latent Gaussian models."""

from nestlap import datasets, families, priors
from nestlap._core import __version__
from nestlap.batch import fit_many
from nestlap.blocks import (
    ar,
    ar1,
    bym2,
    car,
    combine,
    icar,
    iid,
    known,
    kronecker,
    leroux,
    matern,
    members,
    mesh,
    pedigree,
    replicate,
    rw1,
    rw2,
    s,
    sar,
    seasonal,
    slopes,
    te,
    unstructured,
)
from nestlap.blocks.closure import tgmrf
from nestlap.blocks.native import get_include, tgmrf_native
from nestlap.comparison.ranking import compare
from nestlap.control import Control
from nestlap.diagnostics.chains import check_diagnostics, mcmc_diagnostics
from nestlap.diagnostics.importance import psis
from nestlap.diagnostics.status import convergence_status
from nestlap.diagnostics.weighted import weighted_status
from nestlap.errors import FitError, ModelError, ModelWarning, ReliabilityWarning
from nestlap.fitted import Fit, load
from nestlap.fitting.approximate import ep, laplace, nested_laplace
from nestlap.fitting.auto import auto
from nestlap.fitting.dispatch import fit
from nestlap.fitting.exact import exact, smc
from nestlap.fitting.marginal import imh, nuts
from nestlap.fitting.variational import vi
from nestlap.graph_files import read_graph
from nestlap.model import Model, joint
from nestlap.model.point_patterns import point_process

__all__ = [
    "Control",
    "Fit",
    "FitError",
    "Model",
    "ModelError",
    "ModelWarning",
    "ReliabilityWarning",
    "__version__",
    "ar",
    "ar1",
    "auto",
    "bym2",
    "car",
    "check_diagnostics",
    "combine",
    "compare",
    "convergence_status",
    "datasets",
    "ep",
    "exact",
    "families",
    "fit",
    "fit_many",
    "get_include",
    "icar",
    "iid",
    "imh",
    "joint",
    "known",
    "kronecker",
    "laplace",
    "leroux",
    "load",
    "matern",
    "mcmc_diagnostics",
    "members",
    "mesh",
    "nested_laplace",
    "nuts",
    "pedigree",
    "point_process",
    "priors",
    "psis",
    "read_graph",
    "replicate",
    "rw1",
    "rw2",
    "s",
    "sar",
    "seasonal",
    "slopes",
    "smc",
    "te",
    "tgmrf",
    "tgmrf_native",
    "unstructured",
    "vi",
    "weighted_status",
]
