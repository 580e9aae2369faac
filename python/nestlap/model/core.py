"""Hands a model's observed rows to the Rust core."""

from collections.abc import Iterable, Sequence
from itertools import accumulate
from typing import Any

import numpy as np
from scipy import sparse

from nestlap import _core
from nestlap.blocks.base import Block
from nestlap.model.rows import Rows
from nestlap.model.scales import Scale


def build_core(
    fitted: Sequence[Rows], scales: Sequence[Scale], names: Sequence[str]
) -> _core.Model:
    """The Rust model, from the fitted rows of each arm."""
    arms = [rows.observed() for rows in fitted]
    parts = [part for rows in arms for part in rows.arm.parts]
    mean = np.concatenate([part.beta_mean for part in parts])
    root, end = np.zeros((len(mean), len(mean))), 0
    for part in parts:
        start, end = end, end + len(part.beta_mean)
        root[start:end, start:end] = part.beta_root
    terms = []
    for block in arms[0].blocks:
        designs = [rows.block_design(block) for rows in arms]
        design = designs[0] if len(arms) == 1 else sparse.vstack(designs, format="csr")
        terms.append((block.core, design, block.readout()))
    ends = [0, *accumulate(len(rows.offset) for rows in arms)]
    estimated = [scale for scale in scales if scale.estimated]
    return _core.Model(
        [rows.arm.likelihood for rows in arms],
        np.concatenate([rows.offset for rows in arms]),
        arms[0].X if len(arms) == 1 else np.concatenate([rows.X for rows in arms]),
        mean,
        root,
        terms,
        [(s.name, s.prior.spec, s.block, ends[s.arm], ends[s.arm + 1]) for s in estimated],
        names,
    )


def forget_cores(owners: Iterable[Any]) -> None:
    """Drops the Rust block of each block among `owners`, and of every block inside one."""
    for owner in owners:
        if isinstance(owner, Block):
            forget_cores(list(vars(owner).values()))
            vars(owner).pop("core", None)
        elif isinstance(owner, list | tuple):
            forget_cores(owner)
