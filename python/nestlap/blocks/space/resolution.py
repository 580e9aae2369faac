"""How finely a Matern field is held when the user does not say, by what is cheapest and right."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nestlap._types import Floats
from nestlap.blocks.space.barrier import Barrier
from nestlap.blocks.space.coordinates import diameter, distinct, neighbourhood
from nestlap.blocks.space.meshes import Mesh, triangulated

_EXACT, _ALWAYS_EXACT = 512, 128
"""The most sites that are held exactly: in a single field, and in each of many linked copies."""
_EXACT_IN_ALL = 1024
"""The most sites of all copies together, since any other block links their dense precisions."""
_NEIGHBOURS = {0.5: 16, 1.0: 20, 1.5: 32, 2.5: 56}
"""By smoothness, the neighbours that keep the worst posterior mean within about 0.1 sd."""
_SMALL, _SMALL_SHARE = 400, 0.6
"""Fields with so few sites need only this share of those neighbours."""
_EASY_SHARE = 0.63
"""So do easy ones, whose range spans few sites. That halves the cost of a solve."""
_EASY_RANGE, _EASY_RANGE_IF_WEAK = 5, 20
"""The most spacings to an easy range, and the most if a site's noise outweighs the field."""
WORTH_A_PILOT = 1000
"""Beyond this many sites, a field is taken to be easy until a pilot fit says that it is not."""
SMOOTHNESSES = tuple(_NEIGHBOURS)

_SITES_FIRST, _SITES_FIRST_IN_PRODUCTS = 2500, 400
"""Up to this many sites, holding them costs less than a pilot fit on a mesh and a finer mesh."""
_SITE_COST, _EASY_SITE_COST = 4, 1.7
"""A site costs about as much as this many vertices, since it has more neighbours."""
_FIRST, _FEWEST, _MOST = 1600, 400, 250_000
"""Fine vertices: before the range is known, the fewest in a product, and the most."""
_MOST_LINKED, _MOST_REPLICATED = 60_000, 320_000
"""The most vertices times copies. Linked ones fill in like a grid in three dimensions."""
FINEST = 1e-4
"""The shortest edge that can be triangulated, as a share of the extent."""
_MARGIN = 3
"""The rings of fine triangles around the data."""
_SPACING = 0.8
"""The distance between a lattice's vertices, as a share of the longest edge that is asked for."""
_AROUND_BARRIER = 0.2
"""With a barrier the mesh is fine over the data's box, and for this share of their extent more."""
_STEPS = np.array([[1, 0], [0.5, np.sqrt(0.75)]])
"""The two steps that make up a lattice of equilateral triangles."""


def neighbours(counts: list[int], nu: float, linked: int, easy: bool) -> int:
    """The neighbours of a site, for copies with these numbers of sites. With all, it is exact."""
    largest, work = max(counts), linked * sum(count**3 for count in counts)
    if (work <= _EXACT**3 and sum(counts) <= _EXACT_IN_ALL) or (
        len(counts) == 1 and largest <= _ALWAYS_EXACT
    ):
        return largest
    share = (_SMALL_SHARE if largest <= _SMALL else 1) * (_EASY_SHARE if easy else 1)
    return round(_NEIGHBOURS[nu] * share)


def sites_first(sites: int, copies: int) -> bool:
    """Whether a field, or each of a product's copies, starts at its sites and not on a mesh."""
    return sites <= (_SITES_FIRST if copies == 1 else _SITES_FIRST_IN_PRODUCTS)


def sites_are_cheaper(sites: int, vertices: int, most: int, easy: bool) -> bool:
    """Whether a field should leave a mesh that needs `vertices`. It may pay twice the `most`."""
    cost = _EASY_SITE_COST if easy else _SITE_COST
    return cost * sites < vertices and _SITE_COST * sites < 2 * most


def vertex_budget(copies: int, linked: bool) -> tuple[int, int]:
    """The fine vertices with which a mesh starts, and the most that it may have."""
    most = (_MOST_LINKED if linked else _MOST_REPLICATED) // copies
    return max(_FIRST // copies, _FEWEST), int(np.clip(most, _FEWEST, _MOST))


@dataclass(frozen=True, eq=False)
class Layout:
    """How some distinct sites are spread."""

    sites: Floats
    dimension: int

    @cached_property
    def extent(self) -> float:
        """The distance across them."""
        return diameter(self.sites)

    def _packed(self, count: int) -> float:
        """Their extent if all were as close together as a typical site's `count` neighbours."""
        count = min(count, len(self.sites) - 1)
        cells = (len(self.sites) / max(count, 1)) ** (1 / self.dimension)
        return float(2.5 * neighbourhood(self.sites, count) * cells)

    @cached_property
    def spread(self) -> float:
        """The extent, or less if the sites lie in a few clusters with empty space between."""
        return min(self.extent, 2 * self._packed(int(np.clip(len(self.sites) // 8, 8, 2000))))

    @cached_property
    def spacing(self) -> float:
        """The side of the square that a typical site has to itself."""
        return float(self._packed(10) / np.sqrt(2) / len(self.sites) ** (1 / self.dimension))

    def edge(self, reach: float, signal: float, rows: float) -> float:
        """The longest edge for a range, a ratio of sd to noise, and the rows of one copy.

        The posterior varies over the range divided by the fourth root of what the points within
        one range say. Five edges to that keep kriging within 0.15 sd of the exact field's.
        """
        area = max(len(self.sites) * self.spacing**2, min(reach, self.extent / 2) ** 2)
        information = np.pi / 2 * (signal * reach) ** 2 * rows / area
        return float(reach / max(5 * (1 + information) ** 0.25, 7.5))

    def is_easy(self, reach: float, information: float) -> bool:
        """Whether few neighbours will do, given the field's variance over a site's noise's."""
        return reach < self.spacing * (_EASY_RANGE_IF_WEAK if information < 1 else _EASY_RANGE)

    def lattice(self, edge: float) -> Floats:
        """The vertices of equilateral triangles near the sites. Empty space costs little."""
        origin, basis = self.sites[:, :2].min(axis=0), _SPACING * edge * _STEPS
        # Rounding first makes ties fall the same way in any unit of length.
        cells = distinct(((self.sites[:, :2] - origin) @ np.linalg.inv(basis)).round(6).round())[0]
        ring = np.array([[0, 0], [1, 0], [0, 1], [-1, 1], [-1, 0], [0, -1], [1, -1]])
        for _ in range(_MARGIN):
            cells = distinct((cells[:, None] + ring).reshape(-1, 2))[0]
        return np.asarray(origin + cells @ basis)

    def _box(self) -> tuple[Floats, Floats]:
        """The lowest corner and the sides of the part that is fine if there is a barrier."""
        margin, sites = _AROUND_BARRIER * self.extent, self.sites[:, :2]
        return sites.min(axis=0) - margin, np.ptp(sites, axis=0) + 2 * margin

    def edge_for(self, vertices: int, barrier: Barrier | None) -> float:
        """About the shortest edge whose lattice has no more than that many vertices."""
        if barrier is not None:
            return float(np.sqrt(self._box()[1].prod() / (_STEPS[1, 1] * vertices)) / _SPACING)
        edge = self.extent / np.sqrt(vertices)
        for _ in range(12):
            if (share := len(self.lattice(edge)) / vertices) > 0.7:
                break
            edge *= max(np.sqrt(share), 0.25)
        return float(edge)

    def mesh(self, edge: float, barrier: Barrier | None) -> tuple[Mesh, Floats | None]:
        """A lattice, in triangles that grow away from it, and any barrier's share in each."""
        lengths = max(self.extent / 8, 2 * edge), edge / 20, self.extent / 2
        if barrier is None:
            return triangulated(self.lattice(edge), [], *lengths), None
        (low, sides), spacing = self._box(), _SPACING * edge
        counts = np.ceil(sides / (spacing * _STEPS.diagonal())).astype(int) + 1
        i, j = np.indices(tuple(counts)).reshape(2, -1)
        lattice = low + spacing * np.column_stack([i - j // 2, j]) @ _STEPS
        barrier = barrier.simplified(spacing)
        kept, shores = barrier.fitted_to(lattice, spacing)
        mesh = triangulated(np.concatenate([kept, *shores]), [], *lengths, shores)
        return mesh, barrier.shares(mesh)
