"""The inputs of an arm's predictors at the fitted rows, or at new ones."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from nestlap import _columns
from nestlap._columns import listed
from nestlap._factors import find_levels
from nestlap._types import Floats, Matrix
from nestlap.blocks.base import Block, Projection
from nestlap.errors import ModelError
from nestlap.families.cox import Cox
from nestlap.families.response import Checker
from nestlap.formula import Arguments, Table
from nestlap.model.arm import Arm, Part
from nestlap.model.inputs import Alignment


@dataclass(frozen=True)
class Values:
    """One predictor's columns and offset, and each of its blocks' projection and arguments."""

    X: Matrix
    offset: Floats | None
    blocks: list[tuple[Projection, Arguments]]


Inputs = tuple["pd.Index[Any]", Floats | None, list[Values]]
"""The units' labels, their numbers of trials, and the values of each predictor."""


def read(arm: Arm, blocks: Sequence[Block], newdata: Any, offset: bool) -> Inputs:
    """The inputs at `newdata`, or at the fitted rows if it is `None`, with or without offsets."""
    if newdata is None:
        return _fitted(arm, blocks, offset)
    return (_from_frame if arm.parts[0].formula else _from_mapping)(arm, blocks, newdata, offset)


def _fitted(arm: Arm, blocks: Sequence[Block], offset: bool) -> Inputs:
    """The rows that the model was built from."""
    values, n = [], len(arm.observed)
    for part in arm.parts:
        designs = [(blocks[number].design(), first) for number, first in part.reads]
        own = [d if d.shape[0] == n else d[first : first + n] for d, first in designs]
        known = part.offset if offset else None
        values.append(Values(part.X, known, [(Projection(d), ([], {})) for d in own]))
    return arm.row_labels, arm.response.known, values


def _from_frame(arm: Arm, blocks: Sequence[Block], newdata: Any, offset: bool) -> Inputs:
    """New rows of a model that has formulas."""
    table, rows, values = Table.of(newdata, "newdata"), Alignment(), []
    if table.names and not len(table.index):  # Splines and contrasts cannot code no rows.
        for part in arm.parts:
            nothing = [_no_rows(blocks[number]) for number, _ in part.reads]
            values.append(Values(part.X[:0], None, [(each, ([], {})) for each in nothing]))
        return table.index, None, values
    rows.add("newdata", len(table.index), table.index)
    formulas = [part.formula for part in arm.parts if part.formula]
    for part, formula in zip(arm.parts, formulas, strict=True):
        X, known, arguments = formula.read(table, offset)
        values.append(Values(X, known, _projected(part, blocks, arguments, rows)))
    return table.index, _known(arm, formulas[0].read_trials(table), rows), values


def _from_mapping(arm: Arm, blocks: Sequence[Block], newdata: Any, offset: bool) -> Inputs:
    """New rows of a model that was built from arrays."""
    names = [blocks[number].name for part in arm.parts for number, _ in part.reads]
    needed = names + [f"{p.prefix}offset" for p in arm.parts if offset and p.offset is not None]
    needed += [f"{part.prefix}X" for part in arm.parts if not part.is_constant]
    column = arm.response.known_name or "n_trials"
    known = {column, *names, *(p.prefix + key for p in arm.parts for key in ("X", "offset"))}
    if not isinstance(newdata, Mapping) or not set(needed) <= set(newdata) <= known or not newdata:
        found = listed(newdata, 20) if isinstance(newdata, Mapping) else type(newdata).__name__
        raise ModelError(
            f"This model was built from arrays, so newdata is a mapping with the entries "
            f"{listed(needed or ['X'], 20)}, and optionally {column!r}. Found: {found or 'none'}."
        )
    rows = Alignment()
    projected = []
    for part in arm.parts:
        arguments = [block_arguments(newdata[blocks[number].name]) for number, _ in part.reads]
        projected.append(_projected(part, blocks, arguments, rows))
    tables = [_table(part, newdata.get(f"{part.prefix}X"), rows) for part in arm.parts]
    offsets = [rows.optional(newdata.get(k := f"{p.prefix}offset"), k) for p in arm.parts]
    n_trials = _known(arm, newdata.get(column), rows)
    values = [
        Values(np.ones((rows.n, len(part.columns))) if X is None else X, o if offset else None, own)
        for part, X, o, own in zip(arm.parts, tables, offsets, projected, strict=True)
    ]
    return rows.labels, n_trials, values


def block_arguments(entry: Any) -> Arguments:
    """A block's entry: its index, a tuple of its per-row arguments, or a mapping of them."""
    if isinstance(entry, Mapping):
        others = {key: value for key, value in entry.items() if key != "index"}
        return block_arguments(entry.get("index", ()))[0], others
    return list(entry) if isinstance(entry, tuple) else [entry], {}


def _projected(
    part: Part, blocks: Sequence[Block], arguments: list[Arguments], rows: Alignment
) -> list[tuple[Projection, Arguments]]:
    result = []
    for (number, _), (index, covariates) in zip(part.reads, arguments, strict=True):
        block, columns = blocks[number], [*index, *covariates.values()]
        empty = columns and all(map(_is_empty, columns))
        projection = _no_rows(block) if empty else block.project(*index, **covariates)
        for column in columns:
            what = f"the block {block.name!r}"
            rows.add(what, projection.matrix.shape[0], _columns.row_labels(column))
        result.append((projection, (index, covariates)))
    return result


def _is_empty(column: Any) -> bool:
    if isinstance(column, Mapping):
        return all(map(_is_empty, column.values()))
    return not column if isinstance(column, list) else getattr(column, "shape", ())[:1] == (0,)


def _no_rows(block: Block) -> Projection:
    return Projection(sparse.csr_array((0, block.n_latent)))


def _table(part: Part, X: Any, rows: Alignment) -> Matrix | None:
    """New columns, matched by name when both the old and the new have names."""
    if X is None:
        return None
    what = f"{part.prefix}X"
    names = {}
    if _columns.is_frame(X) or isinstance(X, Mapping):
        names = {str(name): name for name in (X if isinstance(X, Mapping) else X.columns)}
    absent = [column for column in part.columns if column not in names]
    if names and absent and part.columns != [f"x{j}" for j in range(len(part.columns))]:
        raise ModelError(f"The new {what} lacks the columns {listed(absent)}. Add them.")
    if names and not absent:
        wanted = [names[column] for column in part.columns]
        X = {name: X[name] for name in wanted} if isinstance(X, Mapping) else X[wanted]
    values = rows.matrix(X, what)[0]
    if values.shape[1] != len(part.columns):
        raise ModelError(
            f"The new {what} has {values.shape[1]} columns. Give {len(part.columns)}, in the order "
            f"{listed(part.columns, 20)}."
        )
    return values


def _known(arm: Arm, given: Any, rows: Alignment) -> Floats | None:
    """The column that new responses need, as `Response.known`, if it was given."""
    name = arm.response.known_name
    if given is not None and isinstance(arm.family, Cox):
        labels = _columns.labels(given, "strata")
        codes = find_levels(pd.Index(arm.family.strata), labels, "strata")
        if (codes < 0).any():
            raise ModelError(
                f"The strata {listed(labels[codes < 0].unique())} have no baseline. Those that do "
                f"are {listed(arm.family.strata)}."
            )
        return rows.column(codes, "strata")
    if given is not None and name in ("se", "precision"):
        values = rows.column(given, name, allow_missing=True)
        checker = Checker(arm.family.name, ~np.isnan(values), rows.labels)
        checker.require(values > 0, name, values, "use finite numbers above 0")
        return values
    n_trials = rows.optional(given, "n_trials", allow_missing=True)
    if n_trials is not None and (bad := (n_trials < 0) | (n_trials % 1 > 0)).any():
        row = _columns.shown(rows.labels[int(bad.argmax())])
        raise ModelError(f"n_trials is {n_trials[bad][0]:g} in row {row}. Give a whole number.")
    return n_trials
