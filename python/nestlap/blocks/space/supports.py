"""The two ways in which a Matern field is held: at its sites, or on a mesh.

Points here have three coordinates, and a label that says which copy of the field they belong to.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from nestlap._types import Floats, Ints
from nestlap.blocks._matrices import picking
from nestlap.blocks.space.coordinates import distinct
from nestlap.blocks.space.meshes import Mesh

_STILL_FINE = 1.25
"""A triangle is fine if its edges are within this many times the longest among the data."""


@dataclass(frozen=True)
class Located:
    """Points with their copies."""

    points: Floats
    copies: Ints

    def __len__(self) -> int:
        return len(self.copies)

    def take(self, rows: Ints) -> "Located":
        """Some of them."""
        return Located(self.points[rows], self.copies[rows])

    def distinct(self) -> tuple["Located", Ints]:
        """The distinct ones, copy by copy, and each one's place among those."""
        rows, codes = distinct(np.column_stack([self.copies, self.points]))
        return Located(rows[:, 1:], rows[:, 0].astype(np.intp)), codes

    def for_core(self, n_copies: int = 0) -> tuple[Floats, list[int]]:
        """Their coordinates and the number in each copy. They must come copy by copy."""
        return self.points.ravel(), np.bincount(self.copies, minlength=n_copies).tolist()


class AtSites:
    """A latent coordinate for each distinct point of each copy."""

    level = "site"

    def __init__(self, rows: Located) -> None:
        self.nodes, self.codes = rows.distinct()

    def design(self) -> sparse.csr_array:
        """The fitted rows by the nodes."""
        return picking(self.codes, len(self.nodes))

    def direct(self, rows: Located) -> tuple[Ints, sparse.csr_array]:
        """The new rows that are at a node, and how they read the field."""
        n = len(self.nodes)
        points = np.concatenate([self.nodes.points, rows.points])
        both, codes = Located(points, np.concatenate([self.nodes.copies, rows.copies])).distinct()
        node = np.full(len(both), -1)
        node[codes[:n]] = np.arange(n)
        known = np.flatnonzero(node[codes[n:]] >= 0)
        return known, picking(node[codes[n:]][known], n)

    @property
    def reliable(self) -> Ints:
        """The nodes from which other places are kriged."""
        return np.arange(len(self.nodes))


class OnMesh:
    """A latent coordinate for each vertex, and a field that is linear between them.

    Large triangles cannot hold the field's variance, so only the fine ones are read in that way.
    """

    level = "vertex"

    def __init__(self, mesh: Mesh, rows: Located, term: str) -> None:
        self.mesh = mesh
        self.nodes = Located(np.pad(mesh.vertices, [(0, 0), (0, 1)]), np.zeros(len(mesh), np.intp))
        self.corners, self.weights = mesh.locate(rows.points[:, :2], term)

    def design(self) -> sparse.csr_array:
        """The fitted rows by the nodes."""
        return picking(self.corners, len(self.mesh), self.weights)

    @cached_property
    def edges(self) -> Floats:
        """The longest edge of each fitted row's triangle."""
        return self.mesh.longest_edges(self.corners)

    def direct(self, rows: Located) -> tuple[Ints, sparse.csr_array]:
        """The new rows that are in a fine triangle, and how they read the field."""
        corners, weights = self.mesh.find(rows.points[:, :2])
        known = np.flatnonzero(
            np.isin(corners, self.reliable).all(axis=1) & ~np.isnan(weights[:, 0])
        )
        return known, picking(corners[known], len(self.mesh), weights[known])

    @cached_property
    def reliable(self) -> Ints:
        """The nodes that are read, or kriged from: those that touch no coarse triangle."""
        triangles, fine = self.mesh.triangles, np.ones(len(self.mesh), bool)
        fine[triangles[self.mesh.longest_edges(triangles) > _STILL_FINE * self.edges.max()]] = False
        fine[self.corners] = True
        return np.flatnonzero(fine)
