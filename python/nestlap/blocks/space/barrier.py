"""Land that correlation must go round (Bakka et al., 2019)."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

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

    def simplified(self, spacing: float) -> Self:
        """This barrier in as much detail as vertices so far apart can hold."""
        return replace(self, wkb=self.land.simplify(_DETAIL * spacing).wkb_hex)

    def fitted_to(self, lattice: Floats, spacing: float) -> tuple[Floats, list[Floats]]:
        """The lattice's vertices that are at sea or just inland, and the shores among them."""
        library = shapely("barrier")
        box = library.box(*(lattice.min(axis=0) - spacing), *(lattice.max(axis=0) + spacing))
        land = self.land.intersection(box)
        rings = library.get_rings(library.get_parts(land))
        unused = [land.buffer(-_INLAND * spacing), *library.buffer(rings, _CLEAR * spacing)]
        kept = lattice[~_inside(library.union_all(unused), lattice)]
        return kept, [library.get_coordinates(r) for r in library.segmentize(rings, spacing)]


def _inside(shape: Any, points: Floats) -> Any:
    return shapely("barrier").contains_xy(shape, *points.T)
