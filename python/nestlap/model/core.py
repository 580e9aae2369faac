"""Hands a model's observed rows to the Rust core."""

from collections.abc import Iterable, Sequence
from itertools import accumulate
from typing import Any

import numpy as np
from scipy import sparse

from nestlap import _core
from nestlap._indicators import dense
from nestlap._types import Matrix
from nestlap.blocks.base import Block
from nestlap.model.arm import Part
from nestlap.model.coefficients import base_sd
from nestlap.model.rows import Rows
from nestlap.model.scales import Scale
from nestlap.model.ties import cores
from nestlap.priors import Laplace, StudentT


def build_core(
    fitted: Sequence[Rows], scales: Sequence[Scale], names: Sequence[str]
) -> _core.Model:
    """The Rust model, from the fitted rows of each arm."""
    arms = [rows.observed() for rows in fitted]
    parts = [part for rows in arms for part in rows.arm.parts]
    mean = np.concatenate([part.beta_mean for part in parts])
    likelihoods = [rows.arm.likelihood for rows in arms]
    tails = heavy_tails(parts)
    if tails:
        specs = [(name, prior.spec, base_sd(prior)) for name, prior in tails.values()]
        likelihoods.append(_core.heavy_tails(specs))
    X, root = _coefficient_matrices([rows.fixed for rows in arms], parts, list(tails))
    terms = []
    for block, core in zip(arms[0].blocks, cores(arms[0].blocks), strict=True):
        designs = [rows.block_design(block) for rows in arms]
        designs += [sparse.csr_array((len(tails), block.n_latent))] if tails else []
        design = designs[0] if len(designs) == 1 else sparse.vstack(designs, format="csr")
        terms.append((core, design, block.readout()))
    ends = [0, *accumulate(len(rows.offset) for rows in arms)]
    estimated = [scale for scale in scales if scale.estimated]
    return _core.Model(
        likelihoods,
        np.concatenate([*(rows.offset for rows in arms), np.zeros(len(tails))]),
        X,
        mean,
        root,
        terms,
        [(s.name, s.prior.spec, s.block, ends[s.arm], ends[s.arm + 1]) for s in estimated],
        names,
    )


def _coefficient_matrices(
    designs: Sequence[Matrix], parts: Sequence[Part], tails: Sequence[int]
) -> tuple[Matrix, Matrix]:
    """The design, with a last row that reads each of `tails`, and the root of the prior precision.

    Both are sparse if any part is.
    """
    roots, p = [part.beta_root for part in parts], designs[0].shape[1]
    if tails:
        designs = [*designs, sparse.eye_array(p, format="csr")[list(tails)]]
    if all(isinstance(part.X, np.ndarray) for part in parts):
        X = dense(designs[0]) if len(designs) == 1 else np.concatenate(list(map(dense, designs)))
        root, ends = np.zeros((p, p)), list(accumulate(own.shape[0] for own in roots))
        for own, first, end in zip(roots, [0, *ends], ends, strict=False):
            root[first:end, first:end] = dense(own)
        return X, root
    stacked = sparse.vstack([sparse.csr_array(each) for each in designs], format="csr")
    joint = sparse.block_diag([sparse.csr_array(own) for own in roots], format="csr")
    return sparse.csr_array(stacked).sorted_indices(), sparse.csr_array(joint).sorted_indices()


def heavy_tails(parts: Sequence[Part]) -> dict[int, tuple[str, StudentT | Laplace]]:
    """The name and prior of each coefficient whose prior is heavy-tailed, by its place."""
    free = [(p.prefix + name, p.given.get(name)) for p in parts for name in p.free]
    return {j: (name, q) for j, (name, q) in enumerate(free) if isinstance(q, StudentT | Laplace)}


def forget_cores(owners: Iterable[Any]) -> None:
    """Drops the Rust block of each block among `owners`, and of every block inside one."""
    for owner in owners:
        if isinstance(owner, Block):
            forget_cores(list(vars(owner).values()))
            vars(owner).pop("core", None)
        elif isinstance(owner, list | tuple):
            forget_cores(owner)
