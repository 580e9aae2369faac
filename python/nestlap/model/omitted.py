"""Rows that leave some blocks out: set to zero, or averaged over their populations."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from nestlap._columns import listed
from nestlap._types import Floats
from nestlap.blocks.base import Block
from nestlap.errors import ModelError
from nestlap.formula import Table
from nestlap.formula.scope import Scope
from nestlap.model import population
from nestlap.model.arm import Arm, Part
from nestlap.model.newdata import block_arguments
from nestlap.model.scales import Scale
from nestlap.model.ties import theta_places


def numbers(blocks: Sequence[Block], names: str | Sequence[str], what: str) -> set[int]:
    """The places of the named blocks."""
    known = [block.name for block in blocks]
    given: list[Any] = list(names) if isinstance(names, list | tuple | set) else [names]
    if unknown := [name for name in given if not isinstance(name, str) or name not in known]:
        raise ModelError(
            f"{what} takes the names of blocks, and the model has none named {listed(unknown)}. "
            f"Its blocks are: {listed(known, 20) or 'none'}."
        )
    return {known.index(name) for name in given}


def without(arm: Arm, blocks: Sequence[Block], newdata: Any, out: set[int]) -> tuple[Arm, Any]:
    """The arm as if it did not read some blocks, and `newdata` without their entries."""
    parts = []
    for part in arm.parts:
        kept = [k for k, (number, _) in enumerate(part.reads) if number not in out]
        formula = part.formula
        formula = formula and replace(formula, readers=[formula.readers[k] for k in kept])
        parts.append(replace(part, reads=[part.reads[k] for k in kept], formula=formula))
    if isinstance(newdata, Mapping) and not arm.parts[0].formula:
        names = {blocks[number].name for number in out}
        newdata = {key: value for key, value in newdata.items() if key not in names}
    return replace(arm, parts=parts), newdata


def populations(
    arm: Arm,
    blocks: Sequence[Block],
    scales: Mapping[int, Scale],
    newdata: Any,
    averaged: set[int],
    n: int,
) -> list[population.Population]:
    """The populations of some blocks, at the `n` fitted or new rows of an arm."""
    axes, found = theta_places(blocks), []
    for position, part in enumerate(arm.parts):
        for k, (number, _) in enumerate(part.reads):
            if number in averaged and n:
                block, theta = blocks[number], axes[number]
                terms = _terms(block, part, k, newdata, n)
                found.append(
                    population.Population(block, position, terms, theta, scales.get(number))
                )
    return found


def _terms(block: Block, part: Part, k: int, newdata: Any, n: int) -> Floats:
    """Those of the part's `k`th block, whose own labels are not read."""
    if newdata is None:
        return population.fitted_terms(block, part.reads[k][1], n)
    if part.formula is None:
        index, covariates = block_arguments(newdata.get(block.name, ()))
        return population.new_terms(block, n, index[1:], covariates)
    reader = part.formula.readers[k]
    scope = Scope(Table.of(newdata, "newdata"), part.formula.context)
    others = reader.index[1:] if population.has_levels(block) else []
    return population.new_terms(block, n, *replace(reader, index=others).read(scope))
