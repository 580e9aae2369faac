"""A field that is held at its sites, kriged onto the pixels between them."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from nestlap._types import Bools, Floats
from nestlap.blocks.base import Block
from nestlap.blocks.space.field import Matern
from nestlap.errors import ModelError
from nestlap.results import Result
from nestlap.results.questions import Question
from nestlap.results.summaries import LEVEL, levels_of, summary_frame

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST, _FEWEST, _IN_ALL = 4000, 700, 12_000
"""The most and the fewest pixels of one map, and between those the number in all maps."""
_REACH = 0.08
"""How far from a site a pixel is always drawn, as a share of the sites' extent."""


@dataclass(frozen=True)
class Pixels:
    """A regular grid, and which of its cells are near enough to a site to be drawn."""

    x: Floats
    y: Floats
    near: Bools

    @classmethod
    def over(cls, points: Floats, n_maps: int) -> Self:
        """The pixels of each of that many maps."""
        from scipy.ndimage import binary_fill_holes
        from scipy.spatial import KDTree

        sites = np.unique(points, axis=0)
        extent, tree = float(np.hypot(*np.ptp(sites, axis=0))) or 1.0, KDTree(sites)
        low, high = sites.min(axis=0) - 0.04 * extent, sites.max(axis=0) + 0.04 * extent
        step = np.sqrt((high - low).prod() / np.clip(_IN_ALL / n_maps, _FEWEST, _MOST))
        x, y = (np.linspace(a, b, 2 + int((b - a) / step)) for a, b in zip(low, high, strict=True))
        spacing = np.quantile(tree.query(sites, [min(2, len(sites))])[0], 0.9)
        distances = tree.query(np.stack(np.meshgrid(x, y), axis=-1))[0]
        near = np.asarray(distances) <= max(_REACH * extent, 1.5 * float(spacing))
        return cls(x, y, np.asarray(binary_fill_holes(near), np.bool_))

    @property
    def points(self) -> Floats:
        """The centres of those that are drawn."""
        return np.stack(np.meshgrid(self.x, self.y), axis=-1)[self.near]

    def summaries(
        self, fit: Result, block: Block, surface: Matern, copies: "pd.Index[Any] | None", side: int
    ) -> pd.DataFrame:
        """The block's effect at each pixel, copy after copy. `side` is the field's in a product."""
        points = (
            self.points.clip([-180, -90], [360, 90]) if surface.coordinates.sphere else self.points
        )
        index: list[Any] = [points[:, ::-1] if surface.coordinates.swapped else points]
        if copies is not None:
            if copies.nlevels > 1:
                raise ModelError(f"field: {block.name} has copies of copies. Map fit.predict.")
            index = [np.tile(index[0], (len(copies), 1)), copies.repeat(len(points))]
        n = len(index[0])
        index, by = index[:: side or 1], {} if surface.by is None else {"by": np.ones(n)}
        readers = (fit.model.rows(None, arm.name) for arm in fit.model.arms)
        rows, reading = next((r, own) for r in readers for own in r.readings if own.block is block)
        projection = block.project(*index, **by)
        alone = replace(reading, projection=projection, scale=None, index=index, covariates=by)
        rows = replace(
            rows,
            labels=pd.RangeIndex(n),
            n_trials=None,
            offset=np.zeros(n * rows.width),
            fixed=sparse.csr_array((n * rows.width, rows.fixed.shape[1])),
            readings=[alone],
        )
        question = Question.about(rows, "link", rows.arm.family.parts[reading.part])
        with fit.predictor(question) as predictor:
            return summary_frame(predictor.summaries(levels_of(LEVEL)), None)

    def draw(self, ax: "Axes", values: Floats, colours: dict[str, Any]) -> Any:
        """An image of a value for each pixel that is drawn."""
        image = np.full(self.near.shape, np.nan)
        image[self.near] = values
        dx, dy = (self.x[1] - self.x[0]) / 2, (self.y[1] - self.y[0]) / 2
        extent = (self.x[0] - dx, self.x[-1] + dx, self.y[0] - dy, self.y[-1] + dy)
        return ax.imshow(image, extent=extent, origin="lower", interpolation="bilinear", **colours)
