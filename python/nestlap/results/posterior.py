"""The arrays that stand for a posterior, and the marginals and draws that they give."""

import weakref
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Protocol, TypeVar

import numpy as np
from scipy import sparse, special

from nestlap import _core
from nestlap._records import Saved
from nestlap._types import Floats, Ints
from nestlap.control import Job, stage
from nestlap.errors import ModelError
from nestlap.families import inverse_link
from nestlap.model import Model
from nestlap.results.summaries import Levels

T = TypeVar("T")

MAX_DRAWN = 500_000_000
"""The most numbers that draws may hold."""
_GOLDEN = (5**0.5 - 1) / 2


@dataclass(frozen=True, eq=False)
class Cloud(Saved):
    """Weighted values of theta, one a row."""

    saved_as = "fit.cloud"

    points: Floats
    weights: Floats

    @property
    def mean(self) -> Floats:
        """The mean of each axis."""
        return np.asarray((self.points * self.weights[:, None]).sum(axis=0))

    @property
    def sd(self) -> Floats:
        """The sd of each axis."""
        return np.sqrt(Cloud((self.points - self.mean) ** 2, self.weights).mean)


class Linear(Protocol):
    """Linear functions `X beta + design z` of the latent vector."""

    @property
    def fixed(self) -> Any:
        """Functions by coefficients, dense or in CSR."""

    @property
    def varies(self) -> bool:
        """Whether the values of `design` depend on theta. Its pattern never does."""

    def design(self, theta: Floats) -> sparse.csr_array:
        """Functions by the latent coordinates of all blocks."""

    def take(self, units: Ints) -> "Linear":
        """Those of some units."""


@dataclass(frozen=True, eq=False)
class Functions:
    """Linear functions that do not depend on theta."""

    fixed: Any
    fields: sparse.csr_array
    varies: ClassVar[bool] = False

    @classmethod
    def coefficients(cls, model: Model) -> "Functions":
        """Each coefficient."""
        p, n = len(model.coef_names), sum(block.n_latent for block in model.blocks)
        return cls(sparse.eye_array(p, format="csr"), sparse.csr_array((p, n)))

    @classmethod
    def effects(cls, model: Model) -> "Functions":
        """Each level of each block."""
        fields = sparse.csr_array(sparse.block_diag([b.readout() for b in model.blocks], "csr"))
        return cls(sparse.csr_array((fields.shape[0], len(model.coef_names))), fields)

    def design(self, theta: Floats) -> sparse.csr_array:
        """Functions by latent coordinates."""
        return self.fields

    def take(self, units: Ints) -> "Functions":
        """Some of these."""
        return Functions(self.fixed[units], self.fields[units])


@dataclass(frozen=True, eq=False)
class Components:
    """Marginals of some predictors as mixtures. Arrays are shaped (component, predictor).

    A component is a slightly skewed Gaussian at one theta, or a draw, whose sd is zero.
    """

    theta: Floats
    weights: Floats
    mean: Floats
    sd: Floats
    skew: Floats

    def take(self, chosen: Ints | slice) -> "Components":
        """The marginals of some of the predictors."""
        mean, sd, skew = (values[:, chosen] for values in (self.mean, self.sd, self.skew))
        return replace(self, mean=mean, sd=sd, skew=skew)

    def summarise(self, link: str, levels: Levels, job: Job, own: Floats | None = None) -> Floats:
        """The summary of each predictor's inverse link. `own` gives each weights of its own."""
        if own is None and not self.sd.any():
            return _core.summarise_values(inverse_link(link, self.mean), self.weights, levels)
        return _core.summarise_components(self, link, levels, [] if own is None else [*own], job)

    def node(self, number: int) -> "Components":
        """One of the components."""
        own = slice(number, number + 1)
        return Components(self.theta[own], np.ones(1), self.mean[own], self.sd[own], self.skew[own])

    def at(self, places: list[tuple[int, float]]) -> Floats:
        """For each component and normal score, every predictor's value at that quantile of it."""
        return _core.at_scores(self, places)

    def spread(self, count: int) -> Floats:
        """Values that follow each marginal, on a lattice of components and quantiles."""
        steps = np.arange(count) + 0.5
        picks = np.searchsorted(np.cumsum(self.weights) / self.weights.sum(), steps / count)
        scores = special.ndtri((np.argsort(np.argsort(steps * _GOLDEN % 1)) + 0.5) / count)
        return self.at(list(zip(picks.tolist(), scores.tolist(), strict=True)))


class Batch(NamedTuple):
    """Some of a set of joint draws, one a row."""

    places: Ints
    """The position of each in the whole set, which is in random order."""
    theta: Floats
    x: Floats
    """The blocks' coordinates followed by the coefficients."""


class LatentPosterior(Protocol):
    """What a fit knows about the coefficients and the fields."""

    @property
    def size(self) -> int:
        """The number of components that `components` gives."""

    def components(self, model: Model, rows: Linear, job: Job) -> Components:
        """The marginals of `X beta + design z`: no offset, and no variance of new levels."""

    def enough(self, count: int) -> int:
        """The number of draws that are worth `count` independent ones."""

    def batches(self, model: Model, theta: Cloud, count: int, job: Job) -> Iterator[Batch]:
        """Joint draws, a bounded number at a time."""

    def for_summaries(self, model: Model, theta: Cloud, count: int, job: Job) -> Iterable[Batch]:
        """The same, where it does no harm if every question gets the same draws."""

    def draws(self, model: Model, theta: Cloud, count: int, job: Job) -> tuple[Floats, Floats]:
        """Draws of theta, and of the blocks' coordinates followed by the coefficients."""

    def stored(self, model: Model, job: Job) -> "LatentPosterior":
        """This posterior as a file holds it."""


def check_size(count: int, width: int) -> None:
    """Refuses more draws of `width` values than can be held."""
    if count * width > MAX_DRAWN:
        raise ModelError(
            f"{count:,} draws of {width:,} values pass the limit of {MAX_DRAWN:,} numbers; "
            f"ask for at most {MAX_DRAWN // width:,} at a time."
        )


_HELD: "weakref.WeakKeyDictionary[Mixture, dict[Any, Any]]" = weakref.WeakKeyDictionary()
"""The factors and draws of the last few mixtures that were asked, so that more rows are quick."""
_MAX_MIXTURES = 2
_MAX_HELD_DRAWS = 20_000_000
"""The most numbers in a mixture's held draws."""


@dataclass(frozen=True, eq=False)
class Mixture(Saved):
    """Gaussians at a few values of theta, which the core solves for again when they are needed."""

    saved_as = "fit.mixture"

    nodes: Cloud
    centre: Floats
    start: Floats
    shift: Floats
    corrected: bool
    ep: bool = False
    tabulated: bool = False
    """Whether very skewed marginals come from the true likelihoods. In format 1 they did not."""

    @property
    def size(self) -> int:
        """The number of Gaussians."""
        return len(self.nodes.weights)

    def _arrays(self, rows: Linear) -> tuple[Any, sparse.csr_array, list[Floats]]:
        theta = self.nodes.points
        values = [rows.design(point).data for point in theta] if rows.varies else []
        return rows.fixed, rows.design(theta[0]), values

    def _held(self, key: Any, make: Callable[[], T]) -> T:
        """What `make` gave when this mixture was last asked for the same, or gives now."""
        if self not in _HELD and len(_HELD) >= _MAX_MIXTURES:
            _HELD.clear()
        held: dict[Any, T] = _HELD.setdefault(self, {})
        if key not in held:
            held[key] = make()
        return held[key]

    def _solved(self, core: _core.Model, job: Job) -> _core.Solved | None:
        return self._held(core, lambda: _core.solve(core, self, job))

    def components(self, model: Model, rows: Linear, job: Job) -> Components:
        """The marginals of `X beta + design z` at each node."""
        arrays = self._arrays(rows)
        found = model.run(
            lambda core: _core.components(core, self, self._solved(core, job), arrays, job)
        )
        return Components(self.nodes.points, self.nodes.weights, *found)

    def quantiles(self, model: Model, rows: Linear, rough: Floats, at: Floats, job: Job) -> Floats:
        """Their quantiles from the true likelihoods, given a `rough` mean and sd of each."""
        arrays = self._arrays(rows)
        return model.run(lambda core: _core.quantiles(core, self, arrays, rough, at.tolist(), job))

    def enough(self, count: int) -> int:
        """Its draws are independent."""
        return count

    def batches(self, model: Model, theta: Cloud, count: int, job: Job) -> Iterator[Batch]:
        """Draws of theta from the cloud, and of the latent vector given each."""
        first = stage(job, 0, 0, count)
        plan, batches = model.run(lambda core: _core.schedule(core, self, theta, count, first))
        order, done = np.random.default_rng([job[1], 3]).permutation(count), 0

        def draw(tasks: tuple[int, int]) -> tuple[Floats, Floats]:
            own = stage(job, done, count // len(batches), count)
            return model.run(lambda core: _core.draw(core, self, plan, tasks, own))

        for drawn, x in map(draw, batches):
            yield Batch(order[done : (done := done + len(x))], drawn, x)

    def for_summaries(self, model: Model, theta: Cloud, count: int, job: Job) -> Iterable[Batch]:
        """The draws of one seed, which are held for the next question if they are small."""
        batches = self.batches(model, theta, count, (job[0], 0, job[2]))
        small = count * len(self.start) <= _MAX_HELD_DRAWS
        return self._held((theta, count), lambda: list(batches)) if small else batches

    def draws(self, model: Model, theta: Cloud, count: int, job: Job) -> tuple[Floats, Floats]:
        """All the batches, in random order."""
        check_size(count, len(self.start) + len(self.centre))
        drawn, x = np.empty((count, len(self.centre))), np.empty((count, len(self.start)))
        for batch in self.batches(model, theta, count, job):
            drawn[batch.places], x[batch.places] = batch.theta, batch.x
        return drawn, x

    def stored(self, model: Model, job: Job) -> "Mixture":
        """A file holds all of it."""
        return self
