"""Triangular meshes in the plane."""

from collections.abc import Sequence
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
from scipy import sparse

from nestlap import _columns, _core
from nestlap._records import Saved
from nestlap._types import Floats, Ints
from nestlap.blocks._matrices import picking
from nestlap.blocks.builtin import naming
from nestlap.blocks.space.coordinates import crs_of, diameter, plane_points
from nestlap.blocks.space.polygons import rings_of
from nestlap.errors import ModelError


class Mesh(Saved):
    """Vertices, and the triangles that join them. `nl.mesh` makes one."""

    saved_as = "mesh"
    saved_fields = "vertices triangles buffered"

    def __init__(self, vertices: Floats, triangles: Ints, buffered: bool = False) -> None:
        self.vertices, self.triangles = vertices, triangles
        self.buffered = buffered
        """Whether its edge is only a cut through the plane, and not the end of the domain."""

    @cached_property
    def core(self) -> _core.Mesh:
        """The Rust mesh, built and checked once."""
        with naming("mesh"):
            return _core.Mesh(self.vertices.ravel(), self.triangles.astype(np.uintp).ravel())

    def __len__(self) -> int:
        return len(self.vertices)

    def __repr__(self) -> str:
        return f"Mesh({len(self)} vertices, {len(self.triangles)} triangles)"

    def __getstate__(self) -> dict[str, Any]:
        return {"vertices": self.vertices, "triangles": self.triangles, "buffered": self.buffered}

    def find(self, points: Floats) -> tuple[Ints, Floats]:
        """As `locate`, with weights of NaN outside the mesh."""
        corners, weights = self.core.locate(points.ravel())
        return corners.view(np.intp).reshape(-1, 3), weights.reshape(-1, 3)

    def longest_edges(self, triangles: Ints) -> Floats:
        """The longest edge of each triangle that these corners make."""
        corners = self.vertices[triangles]
        return np.asarray(np.linalg.norm(corners - corners[:, [1, 2, 0]], axis=2).max(axis=1))

    def locate(self, points: Floats, term: str = "mesh") -> tuple[Ints, Floats]:
        """The corners of the triangle that holds each point, and their weights there."""
        corners, weights = self.find(points)
        if (outside := np.isnan(weights[:, 0])).any():
            first, (x, y) = int(outside.argmax()), points[outside.argmax()]
            (left, bottom), (right, top) = self.vertices.min(axis=0), self.vertices.max(axis=0)
            raise ModelError(
                f"{term}: {outside.sum()} of {len(points)} points are outside the mesh, the first "
                f"at ({x:.7g}, {y:.7g}) in row {first}. The mesh spans x from {left:.7g} to "
                f"{right:.7g} and y from {bottom:.7g} to {top:.7g}. Check the units and the order "
                "of the columns, or make a mesh that covers them."
            )
        return corners, weights

    def interpolation(self, coords: Any, term: str = "mesh") -> sparse.csr_array:
        """Points by vertices: the matrix that carries values at the vertices to the points."""
        corners, weights = self.locate(plane_points(coords, f"{term}: coords"), term)
        return picking(corners, len(self), weights)

    def plot(self, ax: Any = None, **style: Any) -> Any:
        """Draws the triangles on Matplotlib axes, and returns those. `style` goes to `triplot`."""
        if ax is None:
            import matplotlib.pyplot as plt

            ax = plt.subplots()[1]
        ax.triplot(*self.vertices.T, self.triangles, **{"color": "0.4", "lw": 0.4, **style})
        ax.set_aspect("equal")
        return ax


def _length(value: Any, what: str, may_be_zero: bool = True) -> float | None:
    if value is None:
        return None
    if not (isinstance(value, Real) and 0 <= float(value) < np.inf and (value or may_be_zero)):
        raise ModelError(f"mesh: {what} must be one length in the units of coords, not {value!r}.")
    return float(value)


def _given(vertices: Any, triangles: Any) -> Mesh:
    corners = _columns.matrix(triangles, "mesh: triangles")[0]
    if corners.shape[1] != 3 or ((corners % 1 != 0) | (corners < 0) | (corners > 2**53)).any():
        raise ModelError("mesh: triangles must hold three vertex numbers a row, counted from 0.")
    own = Mesh(plane_points(vertices, "mesh: vertices"), corners.astype(np.intp))
    _ = own.core
    return own


def mesh(
    coords: Any = None,
    *,
    max_edge: float | None = None,
    cutoff: float | None = None,
    buffer: float | None = None,
    boundary: Any = None,
    vertices: Any = None,
    triangles: Any = None,
) -> Mesh:
    """A mesh for `nl.matern`, of at most a million vertices. Lengths are in the units of `coords`.

    Args:
        coords: The points to cover, as a table of x and y.
        max_edge: The longest edge among the points. By default 40 to 90 span their extent.
        cutoff: Puts vertices at the points, where those this close together share one. By default
            the vertices form a regular lattice, which is more accurate for the same size.
        buffer: The width of a coarse outer zone, which keeps the mesh's edge from inflating the
            variance. By default half the extent. With 0 the mesh ends at the boundary.
        boundary: Where the mesh is fine, if not over the points' convex hull: the corners of a
            polygon, a list of such rings (inner ones are holes), or Shapely polygons.
        vertices: With `triangles` and nothing else, a mesh of your own.
        triangles: Three row numbers of `vertices` for each triangle.
    """
    if vertices is not None or triangles is not None:
        options = [coords if vertices is not None else None, max_edge, cutoff, buffer, boundary]
        vertices = coords if vertices is None else vertices
        if vertices is None or triangles is None or any(each is not None for each in options):
            raise ModelError("mesh: give both vertices and triangles, and no other argument.")
        return _given(vertices, triangles)
    if coords is None and boundary is None:
        raise ModelError("mesh: give coords, a boundary, or vertices and triangles.")
    points = np.empty((0, 2)) if coords is None else plane_points(coords, "mesh: coords")
    rings = [] if boundary is None else rings_of(boundary, crs_of(coords), "mesh: boundary")
    extent = diameter(np.concatenate([points, *rings]))
    if not extent:
        raise ModelError(
            "mesh: all the points are at one place. A spatial field needs two or more."
        )
    edge = extent / float(np.clip(4 * np.sqrt(len(points) or np.inf), 40, 90))
    lengths = (
        _length(max_edge, "max_edge", may_be_zero=False) or edge,
        _length(cutoff, "cutoff"),
        extent / 2 if buffer is None else _length(buffer, "buffer") or 0.0,
    )
    return triangulated(points, rings, *lengths)


def triangulated(
    points: Floats,
    rings: Sequence[Floats],
    max_edge: float,
    cutoff: float | None,
    buffer: float,
    shores: Sequence[Floats] = (),
) -> Mesh:
    """The mesh for checked arguments. Its edges also follow the rings `shores`."""
    boundary, lines = ([ring.ravel() for ring in each] for each in (rings, shores))
    with naming("mesh"):
        flat, corners = _core.triangulate(points.ravel(), boundary, max_edge, cutoff, buffer, lines)
    return Mesh(flat.reshape(-1, 2), corners.view(np.intp).reshape(-1, 3), buffer > 0)
