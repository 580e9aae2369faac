"""A latent posterior held as draws, with the means to make those that were thinned away."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from nestlap import _core
from nestlap._records import Saved
from nestlap._types import Floats, Ints
from nestlap.control import Job, Length
from nestlap.model import Model
from nestlap.results.posterior import MAX_DRAWN, Batch, Cloud, Components, Linear, check_size

FEWEST = 1000
"""The draws behind a prediction, if the chains have as many."""
_REPLAYED_SIZE = 50
"""A `size` that makes chunks of rows large, since each costs a run of the chains."""


@dataclass(frozen=True, eq=False)
class JointDraws(Saved):
    """Joint draws, one a row. If they were thinned, the seeded chains can be run again."""

    saved_as = "fit.draws"

    theta: Floats
    x: Floats
    """The blocks' coordinates followed by the coefficients."""
    n_draws: int
    """The number before thinning."""
    wanted: int
    """The number that a prediction should rest on."""
    length: Length | None = None
    """How to run the chains again. A loaded fit never does: another release would draw others."""
    seed: int = 0

    def record(self) -> dict[str, Any]:
        """The draws, without the means to make more."""
        return {name: getattr(self, name) for name in ("theta", "x", "n_draws", "wanted")}

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> "JointDraws":
        """Draws that are all that the fit will use."""
        return cls(record["theta"], record["x"], record["n_draws"], record["wanted"])

    def stored(self, model: Model, job: Job) -> "JointDraws":
        """These draws or, if they are too few, those on which predictions rest."""
        picks = self._affordable()
        if not self._lacks(len(picks)):
            return self
        return JointDraws(*self._replay(model, picks, None, job), self.n_draws, self.wanted)

    def _affordable(self) -> Ints:
        """The places of the draws behind a prediction, if whole latent vectors must be held."""
        return _evenly(self.n_draws, min(FEWEST, MAX_DRAWN // (2 * self.x.shape[1] or 1)))

    def in_chains(self, model: Model, chains: int, each: int, job: Job) -> tuple[Floats, Floats]:
        """Up to `each` evenly spaced draws of every chain, one chain after another."""
        thinned = self._lacks(self.n_draws)
        length = (self.n_draws if thinned else len(self.x)) // chains
        picks = (length * np.arange(chains)[:, None] + _evenly(length, each)).ravel()
        if thinned:
            return self._replay(model, picks, None, job)
        return self.theta[picks], self.x[picks]

    def _lacks(self, count: int) -> bool:
        return self.length is not None and len(self.x) < min(count, self.n_draws)

    @property
    def size(self) -> int:
        """The number of components by which chunks of rows are sized."""
        return _REPLAYED_SIZE if self._lacks(FEWEST) else min(len(self.x), self.wanted)

    def _replay(
        self, model: Model, picks: Ints, rows: tuple[Any, Any, list[Floats]] | None, job: Job
    ) -> tuple[Floats, Floats]:
        """The draws at some sorted, distinct places in the chains laid end to end."""
        length = self.length
        assert length is not None
        chain, position = np.divmod(picks, self.n_draws // length.chains)
        chosen = [position[chain == k].tolist() for k in range(length.chains)]
        again = job[0], self.seed, job[2]
        return model.run(lambda core: _core.replay(core, length, chosen, rows, again))

    def components(self, model: Model, rows: Linear, job: Job) -> Components:
        """Evenly spaced draws of `X beta + design z`."""
        if not self._lacks(FEWEST):
            picks = _evenly(len(self.x), self.size)
            theta = self.theta[picks]
            values = _values(rows, theta, self.x if self.size == len(self.x) else self.x[picks])
        elif rows.varies:
            theta, x = self._replay(model, self._affordable(), None, job)
            values = _values(rows, theta, x)
        else:
            design: Any = rows.fixed, rows.design(self.theta[0]), []
            theta, values = self._replay(model, _evenly(self.n_draws, FEWEST), design, job)
        zeros = np.broadcast_to(0.0, values.shape)
        return Components(theta, np.full(len(theta), 1 / len(theta)), values, zeros, zeros)

    def enough(self, count: int) -> int:
        """All that a prediction should rest on, since no more can be had without new chains."""
        return min(self.n_draws, FEWEST) if self._lacks(FEWEST) else self.size

    def batches(self, model: Model, theta: Cloud, count: int, job: Job) -> Iterator[Batch]:
        """The draws in one batch, since they are held already."""
        yield Batch(np.arange(count), *self.draws(model, theta, count, job))

    def for_summaries(self, model: Model, theta: Cloud, count: int, job: Job) -> Iterator[Batch]:
        """The draws of one seed."""
        return self.batches(model, theta, count, (job[0], 0, job[2]))

    def draws(self, model: Model, theta: Cloud, count: int, job: Job) -> tuple[Floats, Floats]:
        """Draws in random order. None comes twice until all have come once."""
        check_size(count, self.x.shape[1] + self.theta.shape[1])
        pool = self.n_draws if self._lacks(count) else len(self.x)
        picks = np.resize(np.random.default_rng([job[1], 3]).permutation(pool), count)
        if not self._lacks(count):
            return self.theta[picks], self.x[picks]
        distinct, places = np.unique(picks, return_inverse=True)
        drawn, x = self._replay(model, distinct, None, job)
        return drawn[places], x[places]


def _evenly(total: int, count: int) -> Ints:
    count = min(count, total)
    return np.arange(count) * total // count


def _values(rows: Linear, theta: Floats, x: Floats) -> Floats:
    z, beta = np.split(x, [x.shape[1] - rows.fixed.shape[1]], axis=1)
    if rows.varies:
        fields = np.array([rows.design(t) @ own for t, own in zip(theta, z, strict=True)])
    else:
        fields = z @ rows.design(theta[0]).T
    return np.asarray(beta @ rows.fixed.T + fields)
