"""Latent Gaussian blocks."""

from nestlap.blocks.areal import bym2, car, icar, leroux, sar
from nestlap.blocks.autoregression import ar, ar1
from nestlap.blocks.combination import combine
from nestlap.blocks.groups import iid, slopes, unstructured
from nestlap.blocks.known import known
from nestlap.blocks.members import members
from nestlap.blocks.pedigree import pedigree
from nestlap.blocks.products import kronecker, replicate
from nestlap.blocks.seasonal import seasonal
from nestlap.blocks.space.constructor import matern
from nestlap.blocks.space.meshes import mesh
from nestlap.blocks.spline import s
from nestlap.blocks.tensor import te
from nestlap.blocks.walks import rw1, rw2

__all__ = [
    "ar",
    "ar1",
    "bym2",
    "car",
    "combine",
    "icar",
    "iid",
    "known",
    "kronecker",
    "leroux",
    "matern",
    "members",
    "mesh",
    "pedigree",
    "replicate",
    "rw1",
    "rw2",
    "s",
    "sar",
    "seasonal",
    "slopes",
    "te",
    "unstructured",
]
