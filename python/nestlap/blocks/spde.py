"""The Matern field, on a mesh."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from nestlap import _core
from nestlap.blocks import meshes
from nestlap.blocks._matrices import picking
from nestlap.blocks.base import Projection
from nestlap.blocks.builtin import BuiltIn, Setting, naming
from nestlap.blocks.meshes import Mesh, diameter, points_of
from nestlap.errors import ModelError
from nestlap.priors import PCRange, Prior

_FEWEST, _FEWEST_OURS = 4, 6
"""With fewer edges than this to a range, a user's mesh or one of ours is in doubt."""
_START, _LINKED_MOST = 2000, 60_000
"""About the vertices times copies with which a product starts, and the most if they are linked."""


class Matern(BuiltIn):
    """A field with a level for each vertex of `mesh`, and linear between them."""

    saved_as = "block.matern"
    saved_fields = "points mesh"

    kind = "matern"
    arguments = ("coords",)
    mesh: Mesh
    finest = 180.0
    """The most edges across the points in a mesh of ours. Its square is about the vertex count."""
    first = 40.0
    """Their number before anything is known of the range."""
    n_copies = 1
    """The number of fields among which a product divides the points."""

    def __init__(self, coords: Any, mesh: Any, *others: Any) -> None:
        if not (mesh is None or isinstance(mesh, Mesh)):
            raise ModelError(
                f"matern: mesh must come from nl.mesh, not {mesh!r:.60}. Give x and y together as "
                "coords, and a mesh of your own as nl.mesh(vertices=, triangles=)."
            )
        self.ours = mesh is None
        if mesh is not None:
            self.mesh = mesh
        super().__init__([coords], *others)

    def _place(self, *columns: Any) -> None:
        self.points = points_of(columns[0], f"{self.term}: coords")
        self.extent = diameter(self.points)
        if self.ours:
            self.max_edge, known = self.extent / self.first, self.given["range"]
            if known is not None and known.spec[0] == "fixed" and known.spec[1][0] > 0:
                self.max_edge = self._edge(known.spec[1][0], signal=1)
        self._cover()

    def _cover(self) -> None:
        if self.ours:
            with naming(self.term):
                self.mesh = meshes.mesh(self.points, max_edge=self.max_edge or None)
        self.levels = pd.RangeIndex(len(self.mesh), name="vertex")
        self.corners, self.weights = self.mesh.locate(self.points, self.term)

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> Self:
        """The mesh is resolved, so the block treats it as given, whoever made it."""
        block = super().from_record(record)
        block.ours = False
        block._place(block.points)
        return block

    def _edge(self, reach: float, signal: float) -> float:
        """The longest edge for a range and a ratio of sd to noise, if well below today's.

        The posterior varies over the range divided by the fourth root of what the points within
        one range say. Five edges to that keep kriging within 0.15 sd of the exact field's.
        """
        area = np.maximum(np.ptp(self.points, axis=0), min(reach, self.extent / 2)).prod()
        information = np.pi / 2 * (signal * reach) ** 2 * self.n_rows / (self.n_copies * area or 1)
        edges = max(5 * (1 + information) ** 0.25, 7.5)
        edge = float(max(reach / edges, self.extent / self.finest))
        return edge if edge < 0.85 * self.max_edge else self.max_edge

    def _reach(self, estimates: Mapping[str, float]) -> float:
        """The range for our own mesh: its median, or more if the data say little about it."""
        median = self._values(estimates)["range"]
        high = estimates.get(self.qualified("range.q97.5"), median)
        return max(median, float(np.sqrt(median * high)) / 1.5)

    @property
    def n_rows(self) -> int:
        return len(self.points)

    def _placed(self) -> tuple[Any, ...]:
        return (self.points,)

    def _shape(self) -> Any:
        return self.ours or self.mesh.vertices.tobytes()

    def _defaults(self) -> dict[str, Setting]:
        extent = self.extent or diameter(self.mesh.vertices)
        return super()._defaults() | {"range": (PCRange(extent / 20, 0.05), extent / 4)}

    def _field(self) -> _core.Block:
        shares = np.ones(len(self.mesh.triangles))
        return _core.matern(self.mesh.core, self.mesh.buffered, shares, *self._specs())

    def _rows(self) -> sparse.csr_array:
        return picking(self.corners, len(self.mesh), self.weights)

    def readout(self) -> sparse.csr_array:
        return picking(np.arange(len(self.mesh)), len(self.mesh))

    def _project(self, *columns: Any) -> Projection:
        return Projection(self.mesh.interpolation(columns[0], self.term))

    def _as_factor(self, kind: str, copies: int) -> Self:
        def across(nodes: float) -> float:
            return float(np.clip(np.sqrt(nodes / copies), 20, self.finest))

        block = self._changed(n_copies=self.n_copies * copies)
        block.first = min(self.first, across(_START))
        if kind == "iid":
            block.finest = across(10 * self.finest**2)
        else:  # Linked copies fill in like a three-dimensional grid, so each vertex costs more.
            block.finest = across(_LINKED_MOST)
        if self.ours:
            block._place(self.points)
        return block

    @property
    def refinable(self) -> bool:
        return self.ours

    def refined(self, estimates: Mapping[str, float]) -> Self | None:
        if not self.refinable:
            return None
        signal = self._values(estimates)["sd"] * self.scale / (self.typical * estimates["noise"])
        if (max_edge := self._edge(self._reach(estimates), signal)) == self.max_edge:
            return None
        block = self._changed(max_edge=max_edge)
        block._cover()
        return block

    def concerns(self, estimates: Mapping[str, float]) -> list[str]:
        reach = self._reach(estimates) if self.ours else self._values(estimates)["range"]
        corners = self.mesh.vertices[self.corners]
        sides = np.linalg.norm(corners - np.roll(corners, 1, axis=1), axis=2)
        edge = float(np.median(sides.max(axis=1)))
        if edge <= reach / (_FEWEST_OURS if self.ours else _FEWEST):
            return []
        return [
            f"{self.term}: the mesh is too coarse. Its edges near the data are about {edge:.3g} "
            f"long, and the range is about {reach:.3g}. Refit with "
            f"mesh=nl.mesh(coords, max_edge={reach / 10:.2g})."
        ]


def matern(
    coords: Any,
    mesh: Mesh | None = None,
    sd_prior: Prior | None = None,
    range_prior: Prior | None = None,
    *,
    by: Any = None,
    name: str | None = None,
) -> Matern:
    """A Matern field of smoothness 1 in the plane, with marginal sd `sd`.

    The correlation is 0.14 at a distance of `range`.

    Args:
        coords: Each observation's x and y, in one unit of length.
        mesh: From `nl.mesh`. By default one is made, and refined if the range calls for it.
        sd_prior: By default exponential, with the predictor's spread as its mean.
        range_prior: By default `PCRange`, with 5% below a twentieth of the points' extent.
        by: A covariate that multiplies the effect.
        name: The name in results.
    """
    return Matern(coords, mesh, by, name, {"sd": sd_prior, "range": range_prior})
