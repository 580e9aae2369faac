"""Land that correlation must go round (Bakka et al., 2019)."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from nestlap._records import Saved
from nestlap._types import Floats
from nestlap.blocks.space.coordinates import shown
from nestlap.blocks.space.meshes import Mesh
from nestlap.blocks.space.polygons import shapely
from nestlap.errors import ModelError

_INLAND = 2
"""The edges inland for which a mesh stays fine. Large triangles there would damp the shore."""
_CLEAR = 0.4
"""The edges that other vertices keep from those on the shore."""
_DETAIL = 0.1
"""The shore is followed to within this share of an edge."""


@dataclass(frozen=True, eq=False)
class Barrier(Saved):
    """Polygons, in which the range is `share` of that outside."""

    saved_as = "barrier"

    wkb: str
    """The polygons, as hexadecimal well-known binary."""
    share: float = 0.1

    @cached_property
    def land(self) -> Any:
        """The Shapely shape."""
        return shapely("barrier").from_wkb(self.wkb)

    def check(self, points: Floats, what: str) -> None:
        """Refuses points on land."""
        if (ashore := _inside(self.land, points)).any():
            raise ModelError(
                f"{what}: {ashore.sum()} of {len(points)} points are on land, inside the barrier, "
                f"the first at {shown(points[ashore.argmax()])} in row {ashore.argmax()}. Drop "
                "them, or move the shore. The barrier is the land, and not the water."
            )

    def shares(self, mesh: Mesh) -> Floats:
        """The share of the range in each triangle."""
        centres = mesh.vertices[mesh.triangles].mean(axis=1)
        return np.where(_inside(self.land, centres), self.share, 1.0)

    def seeds(self, lattice: Floats, spacing: float) -> Floats:
        """Vertices along the shore, and those of a lattice that are at sea or just inland."""
        library = shapely("barrier")
        low, high = lattice.min(axis=0), lattice.max(axis=0)
        margin = (_INLAND + 1) * spacing
        land = self.land.intersection(library.box(*(low - margin), *(high + margin)))
        if not land.area:
            return lattice
        land = land.simplify(_DETAIL * spacing)
        shore = library.boundary(library.get_parts(land))
        corners = library.get_coordinates(library.segmentize(shore, spacing))
        unused = [land.buffer(-_INLAND * spacing), *library.buffer(shore, _CLEAR * spacing)]
        kept = lattice[~_inside(library.union_all(unused), lattice)]
        return np.concatenate([corners[((corners >= low) & (corners <= high)).all(axis=1)], kept])


def _inside(shape: Any, points: Floats) -> Any:
    return shapely("barrier").contains_xy(shape, *points.T)
