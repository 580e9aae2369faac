"""Several responses that share latent blocks."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from nestlap._columns import listed
from nestlap.blocks.base import Block
from nestlap.errors import ModelError
from nestlap.model.arm import Arm
from nestlap.model.model import Model
from nestlap.model.scales import Scale
from nestlap.priors import WIDTH, Normal, Prior

Scales = Mapping[str, str | Sequence[str] | Mapping[str, Prior | None]]


def joint(models: Mapping[str, Model], *, scales: Scales | None = None) -> Model:
    """One model with an arm for each of `models`, in which blocks of the same name are one field.

    Each arm keeps its response, family and coefficients, which are named like `arm.x`. A shared
    block spans the indexes of all its arms, and takes its priors from the first.

    Args:
        models: The model of each arm, by the arm's name.
        scales: For an arm, the shared blocks that it multiplies by an estimated scale: a name, a
            list of names, or a mapping of names to priors. A scale is named `arm.block.scale`.
    """
    if not isinstance(models, Mapping) or not models:
        raise ModelError("joint takes a mapping of names to models, such as {'a': model_a, ...}.")
    versions: dict[str, list[Block]] = {}
    ends: dict[str, int] = {}
    arms = []
    for name, model in models.items():
        if not (isinstance(name, str) and isinstance(model, Model) and len(model.arms) == 1):
            raise ModelError(f"joint: the arm {name!r} needs a text name and a one-response Model.")
        arm, parts = model.arms[0], []
        for part in arm.parts:
            reads = []
            for block in (model.blocks[number] for number, _ in part.reads):
                versions.setdefault(block.name, []).append(block)
                first = ends.get(block.name, 0)
                ends[block.name] = first + len(arm.observed)
                reads.append((list(versions).index(block.name), first))
            parts.append(replace(part, reads=reads))
        arms.append(replace(arm, name=name, parts=parts))
    blocks = [first.joined(others) if others else first for first, *others in versions.values()]
    return Model.assembled(arms, blocks, _scales(scales or {}, arms, list(versions)))


def _scales(given: Scales, arms: list[Arm], blocks: list[str]) -> list[Scale]:
    names = [arm.name for arm in arms]
    if not isinstance(given, Mapping) or not set(given) <= set(names):
        raise ModelError(f"scales must map some of the arms, {listed(names, 20)}, to block names.")
    spreads = [
        {blocks[b]: part.spread for part in arm.parts for b, _ in part.reads} for arm in arms
    ]
    wanted: dict[tuple[int, str], Prior | None] = {}
    for number, name in enumerate(names):
        entry = given.get(name, ())
        for block in [entry] if isinstance(entry, str) else entry:
            if block not in spreads[number]:
                raise ModelError(
                    f"scales: the arm {name!r} has no block {block!r}. Its blocks are "
                    f"{listed(spreads[number]) or 'none'}."
                )
            wanted[number, block] = entry[block] if isinstance(entry, Mapping) else None
    scales = []
    for (number, block), prior in wanted.items():
        readers = [other for other, own in enumerate(spreads) if block in own]
        default = Normal(0, WIDTH * spreads[number][block] / spreads[readers[0]][block])
        name = f"{names[number]}.{block}.scale"
        scales.append(Scale(name, prior or default, number, blocks.index(block)))
        if sum(s.estimated for s in scales if blocks[s.block] == block) == len(readers):
            raise ModelError(
                f"scales: every arm that reads {block!r} scales it, so the scales cannot be told "
                "from the block's own size. Leave one arm without a scale."
            )
    later = [sum(scale.estimated for scale in scales[at:]) for at in range(len(scales))]
    return [replace(scale, from_end=-count) for scale, count in zip(scales, later, strict=True)]
