"""The Matern block."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from scipy import sparse

from nestlap import _core
from nestlap._types import Floats, Ints
from nestlap.blocks._matrices import picking
from nestlap.blocks.base import Projection
from nestlap.blocks.builtin import BuiltIn, Setting, naming
from nestlap.blocks.space import resolution
from nestlap.blocks.space.anisotropy import Anisotropy
from nestlap.blocks.space.barrier import Barrier
from nestlap.blocks.space.coordinates import Coordinates, diameter, distinct
from nestlap.blocks.space.kriging import Kriged, Shape
from nestlap.blocks.space.meshes import Mesh
from nestlap.blocks.space.supports import AtSites, Located, OnMesh
from nestlap.errors import ModelError
from nestlap.priors import PCRange, SameAs

_FEWEST, _FEWEST_OURS = 4, 6
"""With fewer edges than this to a range, a user's mesh or one of ours is in doubt."""
_WORTH_REFINING = 0.85
"""A mesh is made again if its edges should be shorter than this share of what they are."""
_GUESS = 10
"""Neighbours are chosen for a range of at most this many times the spacing of the sites."""


class Matern(BuiltIn):
    """A field with a level for each distinct point, or for each vertex of `mesh` if it has one."""

    saved_as = "block.matern"
    saved_fields = "points mesh coordinates nu anisotropy barrier shares neighbours kriged"

    kind = "matern"
    discretised = True
    arguments: ClassVar[tuple[str, ...]] = ("coords",)
    points: Floats
    mesh: Mesh | None = None
    coordinates = Coordinates()
    nu = 1.0
    anisotropy: Anisotropy | None = None
    barrier: Barrier | None = None
    shares: Floats | None = None
    """The share of the range in each triangle, if there is a barrier."""
    neighbours = 0
    """How many others each site is conditioned on, if there is no mesh."""
    kriged = False
    """Whether new points beyond the fine part of a mesh are kriged from it."""
    ours = False
    """Whether the choice of sites or a mesh is still ours."""
    easy = False
    """Whether its sites are taken to need few neighbours."""
    edge = 0.0
    """The longest edge that a mesh of ours was made for."""
    n_copies, linked = 1, False
    """The number of fields in the product that this is a factor of, and whether they correlate."""

    def __init__(self, coords: Any, options: Mapping[str, Any], *others: Any) -> None:
        """`options` are the attributes from `mesh` to `barrier`."""
        vars(self).update(options)
        self.ours = self.mesh is None
        self.kriged = self.mesh is None or self.mesh.buffered
        super().__init__([coords], *others)

    def _place(self, *columns: Any) -> None:
        self.points = self.coordinates.read(columns[0], f"{self.term}: coords")
        if self.barrier is not None:
            self.barrier.check(self.points, self.term)
        self._survey()
        if self.ours and not self.layout.extent:
            raise ModelError(f"{self.term}: all the points are at one place. Give two or more.")
        if self.barrier is not None and self.mesh is not None:
            self.shares = self.barrier.shares(self.mesh)
        self.easy = self.meshable and len(self.layout.sites) > resolution.WORTH_A_PILOT
        self._hold(self._first_edge() if self.ours else 0.0)

    def _survey(self) -> None:
        sites = distinct(self.coordinates.embedded(self.points))[0]
        self.layout = resolution.Layout(sites, self.coordinates.dimension)

    def _located(self) -> Located:
        return Located(self.coordinates.embedded(self.points), np.zeros(self.n_rows, np.intp))

    def _hold(self, edge: float) -> None:
        """Holds the field. If the choice is ours, an `edge` of zero means at its sites."""
        rows = self._located()
        if self.barrier is None and edge < resolution.FINEST * self.layout.extent:
            edge = 0.0
        if self.ours:
            with naming(self.term):
                made = self.layout.mesh(edge, self.barrier) if edge else (None, None)
            self.edge, (self.mesh, self.shares) = edge, made
        self.support = AtSites(rows) if self.mesh is None else OnMesh(self.mesh, rows, self.term)
        self.levels = pd.RangeIndex(len(self.support.nodes), name=self.support.level)
        if self.ours and self.mesh is None:
            counts = self.support.nodes.for_core()[1]
            self.neighbours = resolution.neighbours(counts, self.nu, self.n_copies, self.easy)

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> Self:
        block = super().from_record(record)
        block._survey()
        block._hold(0.0)
        return block

    @property
    def nodes(self) -> Floats:
        """The coordinates of each level."""
        if isinstance(self.support, OnMesh):
            return self.support.mesh.vertices
        return np.asarray(self.points[np.unique(self.support.codes, return_index=True)[1]])

    @property
    def n_rows(self) -> int:
        return len(self.points)

    def _placed(self) -> tuple[Any, ...]:
        return (self.points[:, ::-1] if self.coordinates.swapped else self.points,)

    def _shape(self) -> Any:
        own = None if self.ours else self.mesh
        held = own and own.vertices.tobytes(), self.barrier and self.barrier.wkb
        return held, self.nu, self.anisotropy is None, replace(self.coordinates, names=None)

    # The prior

    def _defaults(self) -> dict[str, Setting]:
        spread = self.layout.spread or diameter(self.nodes)
        own = {"range": (PCRange(spread / 20, 0.05), spread / 4)}
        return super()._defaults() | own | (self.anisotropy.defaults() if self.anisotropy else {})

    def priors(self) -> dict[str, str]:
        priors = super().priors()
        if self.coordinates.sphere and not isinstance(self.given["range"], SameAs):
            priors[self.qualified("range")] += ", in km"
        words = self.anisotropy.in_words() if self.anisotropy else {}
        return priors | {self.qualified(name): text for name, text in words.items()}

    def _guess(self) -> Shape:
        """The shape for which neighbours are chosen. It needs only to be of the right order."""
        reach = min(self.layout.spread / 4, _GUESS * self.layout.spacing) or diameter(self.nodes)
        return reach, *(self.anisotropy.guess if self.anisotropy else (1.0, 0.0))

    def _covariance(self, theta: Floats) -> tuple[float, Shape]:
        values = self._natural(theta)
        return values["sd"], (values["range"], values.get("ratio", 1.0), values.get("angle", 0.0))

    def _values(self, free: Mapping[str, float]) -> dict[str, float]:
        derived = self.anisotropy.in_words() if self.anisotropy else {}
        return super()._values(free) | {name: free[self.qualified(name)] for name in derived}

    def _field(self) -> _core.Block:
        if (mesh := self.mesh) is not None:
            shares = np.ones(len(mesh.triangles)) if self.shares is None else self.shares
            return _core.matern(mesh.core, mesh.buffered, shares, *self._specs())
        stretch = self.anisotropy.sd if self.anisotropy else None
        options = self.nu, self.neighbours, self._guess(), self._specs(), stretch
        return _core.matern_at_sites(self.support.nodes.for_core(), *options)

    # Rows

    def _rows(self) -> sparse.csr_array:
        return self.support.design()

    def readout(self) -> sparse.csr_array:
        return picking(np.arange(len(self.levels)), len(self.levels))

    def _project(self, *columns: Any) -> Projection:
        return self._onto(columns[0], None)

    def _onto(self, coords: Any, copies: Ints | None) -> Projection:
        what = f"{self.term}: coords"
        if self.mesh is not None and not self.kriged:
            points = self.coordinates.read(coords, what)
        else:
            points = self.coordinates.read_near(coords, self._covered(), what)
        if self.barrier is not None:
            self.barrier.check(points, self.term)
        if self.mesh is not None and not self.kriged:
            return Projection(self.mesh.interpolation(points, self.term))
        copies = np.zeros(len(points), np.intp) if copies is None else copies
        if len(copies) != len(points):
            raise ModelError(f"{self.term}: the new coords and index differ in length.")
        rows = Located(self.coordinates.embedded(points), copies)
        known, direct = self.support.direct(rows)
        if len(known) == len(rows):
            return Projection(direct)
        codes, others = np.full(len(rows), -1), np.delete(np.arange(len(rows)), known)
        places, codes[others] = rows.take(others).distinct()
        nodes = self.support.nodes.take(self.support.reliable)
        n = 1 + int(max(nodes.copies[-1], places.copies[-1]))
        kriging = _core.Kriging(nodes.for_core(n), places.for_core(n), self.nu, self._guess())
        return Kriged(direct, codes, kriging, self.support.reliable, self._covariance)

    def _covered(self) -> Floats:
        """Points that span what the field was fitted for."""
        return self.points if self.mesh is None else self.mesh.vertices[self.support.reliable]

    # Resolution

    @property
    def meshable(self) -> bool:
        """Whether a mesh can hold this field."""
        plane = self.coordinates.dimension == 2 and not self.coordinates.sphere
        return plane and self.nu == 1 and self.anisotropy is None

    def _first_edge(self) -> float:
        few = resolution.sites_first(len(self.layout.sites), self.n_copies)
        if self.barrier is None and (few or not self.meshable):
            return 0.0
        vertices = resolution.vertex_budget(self.n_copies, self.linked)[0]
        return self.layout.edge_for(vertices, self.barrier)

    def _as_factor(self, kind: str, copies: int) -> Self:
        block = self._changed(n_copies=self.n_copies * copies, linked=self.linked or kind != "iid")
        if self.ours:
            block._hold(block._first_edge())
        return block

    @property
    def refinable(self) -> bool:
        return self.ours and (self.mesh is not None or self.easy or self.anisotropy is not None)

    @property
    def needs_pilot(self) -> bool:
        """A field that is taken to be easy often is, and a pilot would repeat its slowest stage."""
        return self.refinable and (self.mesh is not None or not self.easy)

    def _reach(self, estimates: Mapping[str, float]) -> float:
        """The range for our own mesh: its median, or more if the data say little about it."""
        median = self._values(estimates)["range"]
        high = estimates.get(self.qualified("range.q97.5"), median)
        return max(median, float(np.sqrt(median * high)) / 1.5)

    def refined(self, estimates: Mapping[str, float]) -> Self | None:
        if not self.refinable:
            return None
        values = self._values(estimates)
        if self.anisotropy is not None:
            turned = self.anisotropy.turned(values["ratio"], values["angle"])
            return self._changed(anisotropy=turned) if turned else None
        signal = values["sd"] * self.scale / (self.typical * estimates["noise"])
        reach, rows = self._reach(estimates), self.n_rows / self.n_copies
        information = signal**2 * rows / len(self.layout.sites)
        block = self._changed(easy=self.layout.is_easy(reach, information))
        if self.mesh is None:
            block._hold(0.0)
            return None if block.easy else block
        edge = self.layout.edge(reach, signal, rows)
        if edge < _WORTH_REFINING * self.edge:
            edge = block._affordable(edge)
        if edge >= _WORTH_REFINING * self.edge:
            return None
        block._hold(edge)
        return block

    def _affordable(self, edge: float) -> float:
        """That edge, the shortest within the limit on vertices, or zero if sites cost less."""
        most = resolution.vertex_budget(self.n_copies, self.linked)[1]
        if self.barrier is not None:
            return max(edge, self.layout.edge_for(most, self.barrier))
        vertices = len(self.layout.lattice(edge))
        if resolution.sites_are_cheaper(len(self.layout.sites), vertices, most, self.easy):
            return 0.0
        return edge if vertices <= most else max(edge, self.layout.edge_for(most, None))

    def concerns(self, estimates: Mapping[str, float]) -> list[str]:
        if not isinstance(self.support, OnMesh):
            return []
        reach = self._reach(estimates) if self.ours else self._values(estimates)["range"]
        edge = float(np.median(self.support.edges))
        if edge <= reach / (_FEWEST_OURS if self.ours else _FEWEST):
            return []
        return [
            f"{self.term}: the mesh is too coarse. Its edges near the data are about {edge:.3g} "
            f"long, and the range is about {reach:.3g}. Refit with "
            f"mesh=nl.mesh(coords, max_edge={reach / 10:.2g})"
            + ("." if self.ours else ", or with no mesh.")
        ]
