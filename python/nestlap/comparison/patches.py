"""The groups of spatial block cross-validation."""

import numpy as np

from nestlap._types import Ints
from nestlap.blocks.space.finding import field_in, patches
from nestlap.errors import ModelError
from nestlap.model import Model


def patch_of_rows(model: Model, count: int) -> Ints | dict[str, Ints]:
    """Each row's patch, by the points of its arm's first Matern field. Arms share their patches."""
    points = []
    for arm in model.arms:
        reads = [
            (field_in(model.blocks[b]), first) for part in arm.parts for b, first in part.reads
        ]
        field, first = next(((f, first) for f, first in reads if f), (None, 0))
        if field is None:
            raise ModelError(
                f"spatial_cv takes its places from a matern term, and {arm.name} has none. Give "
                "loo a label for each row, such as another fit's spatial_patches()."
            )
        points.append(field.coordinates.embedded(field.points[first : first + len(arm.observed)]))
    labels = patches(np.concatenate(points), count)
    by_arm = np.split(labels, np.cumsum([len(each) for each in points])[:-1])
    names = [arm.name for arm in model.arms]
    return labels if len(names) == 1 else dict(zip(names, by_arm, strict=True))
