"""Latent Gaussian blocks."""

from nestlap.blocks.areal import bym2, car, icar
from nestlap.blocks.autoregression import ar1
from nestlap.blocks.groups import iid, slopes
from nestlap.blocks.products import kronecker, replicate
from nestlap.blocks.space.constructor import matern
from nestlap.blocks.space.meshes import mesh
from nestlap.blocks.spline import s
from nestlap.blocks.walks import rw1, rw2

__all__ = [
    "ar1",
    "bym2",
    "car",
    "icar",
    "iid",
    "kronecker",
    "matern",
    "mesh",
    "replicate",
    "rw1",
    "rw2",
    "s",
    "slopes",
]
