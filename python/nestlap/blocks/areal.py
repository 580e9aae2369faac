"""Fields on the regions of a map."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from scipy import sparse

from nestlap import _core
from nestlap._types import Ints
from nestlap.blocks._matrices import imported, picking, scaled, times
from nestlap.blocks.base import Projection
from nestlap.blocks.builtin import BuiltIn, Setting, Terms, naming
from nestlap.graphs import as_graph
from nestlap.priors import Prior, Uniform

_HANDFUL = 4
"""How many components keep their constraint. The smaller ones meet theirs by a change of basis."""


class Areal(BuiltIn):
    """A field with a level for each region of a graph, whether or not it has data."""

    saved_fields = "codes graph"

    def __init__(
        self, index: Any, graph: Any, by: Any, name: Any, given: Mapping[str, Prior | None]
    ) -> None:
        self.graph = graph
        super().__init__([index], by, name, given)

    def _place(self, *columns: Any) -> None:
        with naming(self.term):
            self.graph = as_graph(self.graph)
        self.levels = self.graph.labels
        self.codes = self.graph.locate(self._labels(columns[0]), self.term)

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> Self:
        block = super().from_record(record)
        block.levels = block.graph.labels
        return block

    def _shape(self) -> Any:
        return self.levels.tolist(), self.graph.adjacency.indices.tolist()

    def build(self) -> _core.Block:
        core, basis = _core.reduced(super().build(), _HANDFUL)
        self.basis = imported(basis)
        return core

    def _effects(self, regions: Ints) -> sparse.csr_array:
        """Regions by the coordinates of the field before its change of basis."""
        return picking(regions, len(self.levels))

    def _reading(self, regions: Ints) -> sparse.csr_array:
        _ = self.core  # Building it finds the basis.
        return times(self._effects(regions), self.basis)

    def _rows(self) -> sparse.csr_array:
        return self._reading(self.codes)

    def readout(self) -> sparse.csr_array:
        return self._reading(np.arange(len(self.levels)))

    def _project(self, *columns: Any) -> Projection:
        return Projection(self._reading(self.graph.locate(columns[0], self.term)))


class Icar(Areal):
    """The scaled intrinsic conditional autoregression."""

    saved_as = "block.icar"

    kind = "icar"
    sums_to_zero = True

    def _field(self) -> _core.Block:
        return _core.icar(self.graph.adjacency, *self._specs())


class Bym2(Areal):
    """The sum of a structured and an unstructured field, stored one after the other."""

    saved_as = "block.bym2"

    kind = "bym2"

    def _defaults(self) -> dict[str, Setting]:
        return super()._defaults() | {"mix": (Uniform(0, 1), 0.5)}

    def _field(self) -> _core.Block:
        return _core.bym2(self.graph.adjacency, *self._specs())

    def _effects(self, regions: Ints) -> sparse.csr_array:
        n = len(self.levels)
        return picking(np.column_stack([regions, regions + n]), 2 * n)


class Car(Areal):
    """The proper conditional autoregression."""

    saved_as = "block.car"

    kind = "car"

    def _defaults(self) -> dict[str, Setting]:
        # The sd is conditional on the neighbours, and a region's own is smaller by their number.
        degree = max(1, self.graph.adjacency.nnz / len(self.levels))
        return {"sd": self._sd_default(self.typical * degree**0.5), "rho": (Uniform(0, 1), 0.7)}

    def _field(self) -> _core.Block:
        return _core.car(self.graph.adjacency, *self._specs())


class Leroux(Areal):
    """A blend of the precisions of an intrinsic CAR and of independent effects."""

    saved_as = "block.leroux"

    kind = "leroux"

    def _defaults(self) -> dict[str, Setting]:
        return super()._defaults() | {"mix": (Uniform(0, 1), 0.5)}

    def _field(self) -> _core.Block:
        W = self.graph.adjacency.astype(float)
        blend = sparse.diags_array(W.sum(axis=1) - 1) - W
        identity = sparse.eye_array(W.shape[0])
        return self._weighted_sum([(identity, {"sd": -2}), (blend, {"sd": -2, "mix": 1})])


class Sar(Areal):
    """The simultaneous autoregression `z = rho W z + noise`."""

    saved_as = "block.sar"

    kind = "sar"

    def _defaults(self) -> dict[str, Setting]:
        return super()._defaults() | {"rho": (Uniform(-1, 1), 0.5)}

    def _field(self) -> _core.Block:
        links = self.graph.adjacency.astype(float)
        degrees = links.sum(axis=1).clip(1)
        W = scaled(links, 1 / degrees)
        parts = [sparse.eye_array(len(degrees)), -(W + W.T), W.T @ W]
        terms: Terms = [(R, {"sd": -2, "rho": power}) for power, R in enumerate(parts)]
        # |I - rho W| is proportional to |D - rho links|, which is symmetric and sparser than Q.
        root: Terms = [(sparse.diags_array(degrees), {"sd": -1}), (-links, {"sd": -1, "rho": 1})]
        return self._weighted_sum(terms, [(2, root)])


def icar(
    index: Any,
    graph: Any,
    sd_prior: Prior | None = None,
    *,
    by: Any = None,
    name: str | None = None,
) -> Icar:
    """An intrinsic conditional autoregression on a map.

    Each connected component sums to zero and is scaled so that `sd` is its typical marginal
    standard deviation. An island is `N(0, sd^2)`.

    Args:
        index: Each observation's region: a label of the graph, or a row number of a matrix.
        graph: A matrix, mapping of neighbours, edge table, or libpysal or NetworkX graph.
        sd_prior: By default half-t, with the predictor's spread as its scale.
        by: A covariate that multiplies the effect.
        name: The name in results; by default that of `index`.
    """
    return Icar(index, graph, by, name, {"sd": sd_prior})


def bym2(
    index: Any,
    graph: Any,
    sd_prior: Prior | None = None,
    mix_prior: Prior | None = None,
    *,
    by: Any = None,
    name: str | None = None,
) -> Bym2:
    """An `icar` field plus independent effects, which has a share `mix` of the variance `sd^2`.

    `mix_prior` is `Uniform(0, 1)` by default. The other arguments are those of `icar`.
    """
    return Bym2(index, graph, by, name, {"sd": sd_prior, "mix": mix_prior})


def car(
    index: Any,
    graph: Any,
    sd_prior: Prior | None = None,
    rho_prior: Prior | None = None,
    *,
    by: Any = None,
    name: str | None = None,
) -> Car:
    """The field with precision `(D - rho W) / sd^2`, for adjacency `W` and degrees `D`.

    `rho_prior` is `Uniform(0, 1)` by default, and may reach down to -1. An island is `N(0, sd^2)`.
    The other arguments are those of `icar`.
    """
    return Car(index, graph, by, name, {"sd": sd_prior, "rho": rho_prior})


def leroux(
    index: Any,
    graph: Any,
    sd_prior: Prior | None = None,
    mix_prior: Prior | None = None,
    *,
    by: Any = None,
    name: str | None = None,
) -> Leroux:
    """The field with precision `(mix (D - W) + (1 - mix) I) / sd^2`.

    `mix_prior` is `Uniform(0, 1)` by default. The other arguments are those of `icar`.
    """
    return Leroux(index, graph, by, name, {"sd": sd_prior, "mix": mix_prior})


def sar(
    index: Any,
    graph: Any,
    sd_prior: Prior | None = None,
    rho_prior: Prior | None = None,
    *,
    by: Any = None,
    name: str | None = None,
) -> Sar:
    """The field with precision `(I - rho W)' (I - rho W) / sd^2`, where each row of `W` sums to 1.

    `rho_prior` is `Uniform(-1, 1)` by default. The other arguments are those of `icar`.
    """
    return Sar(index, graph, by, name, {"sd": sd_prior, "rho": rho_prior})
