"""The observed units of a model, and the sets of them that are left out together."""

import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from nestlap import _columns, _core
from nestlap._types import Floats, Ints
from nestlap.errors import ModelError
from nestlap.families.response import Response
from nestlap.model import Model
from nestlap.model.rows import Rows

_CENSORING = ("entry", "lower", "upper")
"""The columns of a response, besides its events, that change what is observed."""


@dataclass(frozen=True, eq=False)
class Units:
    """Some observed units of one arm. Every `theta` is the model's whole vector."""

    rows: Rows
    """As a prediction reads them."""
    read: Rows
    """As the likelihood reads them, which differs if it reads thresholds too."""
    response: Response
    sets: Ints
    """The number of the set to which each belongs."""

    @classmethod
    def of(cls, model: Model, arm: str, first: int = 0) -> "Units":
        """All of an arm's observed units, each a set of its own, numbered from `first`."""
        rows = model.rows(None, arm)
        read, response, observed = rows.observed(), rows.arm.response, rows.arm.observed
        if not observed.all():
            rows = read if read.width == rows.width else rows.take(np.flatnonzero(observed))
            response = response.take(observed)
        return cls(rows, read, response, first + np.arange(len(rows)))

    def __len__(self) -> int:
        return len(self.sets)

    def take(self, chosen: Ints | slice) -> "Units":
        """Some of these."""
        rows = self.rows.take(chosen)
        read = rows if self.read is self.rows else self.read.take(chosen)
        return Units(rows, read, self.response.take(chosen), self.sets[chosen])

    def chunks(self, size: int) -> Iterator["Units"]:
        """These, at most `size` at a time."""
        for first in range(0, len(self), size):
            yield self if len(self) <= size else self.take(slice(first, first + size))

    @cached_property
    def _likelihood(self) -> _core.Likelihood:
        return self.rows.arm.family.build(self.response)

    @cached_property
    def _own(self) -> slice:
        return self.rows.arm.theta_slice

    def log_likelihood(self, theta: Floats, eta: Floats) -> Floats:
        """Each unit's log-likelihood."""
        return self._likelihood.pointwise(theta[self._own], eta.reshape(-1))

    def transform(self, theta: Floats, eta: Floats, chance: Floats) -> Floats:
        """The point a share `chance` through the probability that each response covers.

        That is a range for a count, for a hurdle's zero and for a censored time.
        """
        eta = eta.reshape(-1) if self.read.width == 1 else eta.reshape(len(self), -1)
        low, high = self.rows.arm.family.span(self.response, eta, theta[self._own])
        return low + chance * (high - low)


@dataclass(frozen=True, eq=False)
class Sets:
    """Observed units, arm by arm, divided into labelled sets."""

    arms: list[Units]
    labels: "pd.Index[Any]"
    grouped: bool = False

    def __len__(self) -> int:
        return len(self.labels)

    def core_labels(self, model: Model) -> Ints:
        """The set of each observed unit of every arm. Those of no set have the number of sets."""
        scored = {units.rows.arm.name: units.sets for units in self.arms}
        others = (np.full(arm.observed.sum(), len(self)) for arm in model.arms)
        pairs = zip(model.arms, others, strict=True)
        return np.concatenate([scored.get(arm.name, none) for arm, none in pairs])

    def fingerprint(self) -> str:
        """A digest of the responses and their division, which comparable scores share."""
        digest, first = hashlib.sha256(), 0
        order = pd.factorize(np.concatenate([units.sets for units in self.arms]))[0]
        for units in self.arms:
            response, ones = units.response, np.ones(len(units))
            extras = [ones if c is None else c for c in (response.weights, response.event)]
            extras += [c for name, c in response.columns.items() if name in _CENSORING]
            for column in (response.y + 0.0, *extras, order[first : first + len(units)]):
                digest.update(column.tobytes())
            first += len(units)
        return digest.hexdigest()


def divide(model: Model, arm: str | None, groups: Any = None) -> Sets:
    """The units of one arm or of all, each alone or by `groups`."""
    names = [each.name for each in model.arms] if arm is None else [model.arm(arm).name]
    arms: list[Units] = []
    for name in names:
        arms.append(Units.of(model, name, sum(map(len, arms))))
    if not (arms := [units for units in arms if len(units)]):
        raise ModelError("Every response is missing, so there is nothing to score.")
    if groups is None:
        pieces = {units.rows.arm.name: pd.Series(0, units.rows.labels) for units in arms}
        return Sets(arms, pd.concat(pieces).index if len(names) > 1 else arms[0].rows.labels)
    columns = [_group_labels(model, units, groups, len(names) > 1) for units in arms]
    codes, labels = columns[0].append(columns[1:]).factorize()
    arms = [replace(units, sets=codes[units.sets]) for units in arms]
    return Sets(arms, pd.Index(labels, name=columns[0].name, tupleize_cols=False), True)


def _group_labels(model: Model, units: Units, groups: Any, several: bool) -> "pd.Index[Any]":
    """The group of each observed unit of one arm."""
    arm = units.rows.arm
    if isinstance(groups, Mapping) and arm.name in groups:
        groups = groups[arm.name]
    elif isinstance(groups, Mapping) or (several and not isinstance(groups, str)):
        raise ModelError(
            f"groups says nothing of the arm {arm.name!r}. Map each arm's name to a label for "
            "each of its rows, name a block that all arms read, or choose one with arm=."
        )
    named_block = isinstance(groups, str) and groups in (block.name for block in model.blocks)
    if isinstance(groups, str) and not named_block and arm.data is not None and groups in arm.data:
        groups = arm.data[groups]
    if isinstance(groups, str):
        return _block_labels(model, units, groups)
    column = _columns.series(groups, "groups")
    if len(column) != len(arm.observed):
        raise ModelError(
            f"groups has {len(column)} labels, but {arm.name} has {len(arm.observed)} rows. "
            "Give one for every row, those with a missing response included."
        )
    index, rows = _columns.row_labels(groups), arm.row_labels
    named = not rows.equals(pd.RangeIndex(len(rows)))
    if index is not None and not index.equals(rows) and (arm.parts[0].formula or named):
        raise ModelError(
            "The pandas indexes of groups and the data disagree. Take it from the same frame, or "
            "use .to_numpy() if the rows are already in the same order."
        )
    return _columns.labels(column[arm.observed], "groups").rename(column.name)


def _block_labels(model: Model, units: Units, name: str) -> "pd.Index[Any]":
    """The level that each unit reads in a block."""
    arm = units.rows.arm
    reads = [(model.blocks[number], first) for part in arm.parts for number, first in part.reads]
    indexed: dict[str, Any] = {b.name: (b, first) for b, first in reads if hasattr(b, "codes")}
    if name not in indexed:
        raise ModelError(
            f"groups={name!r} is not a block with a level for each row of {arm.name}; those are: "
            f"{_columns.listed(indexed) or 'none'}. Otherwise pass the column."
        )
    block, first = indexed[name]
    codes = block.codes[first : first + len(arm.observed)][arm.observed]
    levels: pd.Index[Any] = getattr(block, "groups", block.levels)
    return levels.take(codes).rename(name)
