"""The linear predictors at a set of rows: `offset + shift + X beta + design z + noise`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from nestlap import _columns
from nestlap._indicators import MANY_COLUMNS, dense
from nestlap._types import Floats, Ints, Matrix
from nestlap.blocks.base import Block, Projection
from nestlap.blocks.unseen import Unseen
from nestlap.errors import ModelError
from nestlap.families.thresholds import Thresholded
from nestlap.model.arm import Arm
from nestlap.model.newdata import Inputs
from nestlap.model.population import Population
from nestlap.model.scales import Scale
from nestlap.model.thresholds import likelihood_rows
from nestlap.model.ties import theta_places

Selection = slice | Ints | Sequence[int]


@dataclass(frozen=True, eq=False)
class Reading:
    """One block's effect on one predictor of the rows."""

    block: Block
    part: int
    projection: Projection
    theta: Ints
    """The block's share of the model's theta."""
    scale: Scale | None
    index: Sequence[Any]
    covariates: Mapping[str, Any]

    def take(self, units: Selection) -> "Reading":
        """The effect on some of the rows."""
        if type(self.projection) is Projection:
            return replace(self, projection=Projection(self.projection.matrix[units]))
        index = [_columns.take(column, units) for column in self.index]
        others = {key: _columns.take(c, units) for key, c in self.covariates.items()}
        projection = self.block.project(*index, **others)
        return replace(self, projection=projection, index=index, covariates=others)

    def factor(self, theta: Floats | None) -> float:
        """What the block is multiplied by."""
        return 1.0 if self.scale is None else self.scale.value(theta)


@dataclass(frozen=True, eq=False, repr=False)
class Rows:
    """Units of one arm, fitted or new. A unit has a row for each predictor of its family.

    Every `theta` is the model's whole vector.
    """

    arm: Arm
    labels: "pd.Index[Any]"
    n_trials: Floats | None
    """What a new response needs, as `Response.known`: its trials, precision, sd or stratum."""
    offset: Floats
    fixed: Matrix
    """Rows by all the model's coefficients, which is sparse under a factor of many levels."""
    blocks: Sequence[Block]
    readings: Sequence[Reading]
    width: int
    """The number of rows to a unit."""
    thresholds: slice
    """Where the family's thresholds, if it has any, lie among the coefficients."""
    populations: Sequence[Population] = ()
    """The blocks over whose populations the mean is averaged. The predictors leave them out."""

    def __len__(self) -> int:
        return len(self.labels)

    @cached_property
    def X(self) -> Floats:
        """`fixed` as an array."""
        return dense(self.fixed)

    @property
    def varies(self) -> bool:
        """Whether the values of `design` depend on theta."""
        return any(r.projection.varies or (r.scale and r.scale.estimated) for r in self.readings)

    @cached_property
    def unseen(self) -> list[tuple[Reading, Unseen]]:
        """The readings that the fitted fields do not determine, such as those of new levels."""
        return [(r, r.projection) for r in self.readings if isinstance(r.projection, Unseen)]

    def take(self, units: Selection) -> "Rows":
        """Some of the units, at a cost in proportion to their number."""
        width, rows = self.width, units
        if width > 1:
            first = np.arange(*units.indices(len(self))) if isinstance(units, slice) else units
            rows = np.add.outer(width * np.asarray(first, np.intp), np.arange(width)).ravel()
        return replace(
            self,
            labels=self.labels[units],
            n_trials=None if self.n_trials is None else self.n_trials[units],
            offset=self.offset[rows],
            fixed=self.fixed[rows],
            readings=[reading.take(units) for reading in self.readings],
            populations=[population.take(units) for population in self.populations],
        )

    def observed(self) -> "Rows":
        """Of an arm's fitted rows, those with a response, as its likelihood reads them."""
        kept, family = self.arm.observed, self.arm.family
        rows = self if kept.all() else self.take(np.flatnonzero(kept))
        if not isinstance(family, Thresholded):
            return rows
        designs = family.threshold_design(self.arm.response.take(kept))
        X, offset = likelihood_rows(rows.fixed, rows.offset, designs, self.thresholds.start)
        return replace(rows, fixed=X, offset=offset, width=len(designs))

    def family_theta(self, theta: Floats, beta: Floats) -> Floats:
        """What the family's `mean`, `sample` and `cdf` take as theta, at one draw or at each."""
        own = theta[..., self.arm.theta_slice]
        return np.concatenate([own, beta[..., self.thresholds]], axis=-1)

    def with_trials(self) -> "Rows":
        """These new rows with their known column, which is 1 unasked only if it always was."""
        fitted, name = self.arm.response.known, self.arm.response.known_name
        unknown = np.ones(len(self), bool) if self.n_trials is None else np.isnan(self.n_trials)
        if fitted is None or not unknown.any():
            return self
        if name != "strata" and (fitted[~np.isnan(fitted)] == 1).all():
            ones = None if self.n_trials is None else np.where(unknown, 1.0, self.n_trials)
            return replace(self, n_trials=ones)
        formula = self.arm.parts[0].formula
        where = formula.trials_text if formula else f"the entry {name!r}"
        what = "number of trials" if name == "n_trials" else name
        raise ModelError(
            f"New responses need their {what}, which newdata lacks in the rows "
            f"{_columns.listed(self.labels[unknown])}. It is read from {where}: give newdata that, "
            f"or use predict for the mean{' per trial' * (name == 'n_trials')}."
        )

    def design(self, theta: Floats) -> sparse.csr_array:
        """Rows by the latent coordinates of all blocks, with the same pattern at every theta."""
        return self._design(theta) if self.varies else self._constant_design

    def block_design(self, block: Block, theta: Floats | None = None) -> sparse.csr_array:
        """Rows by one block's coordinates. Without `theta`, an estimated scale is left out."""
        shape, width = (len(self.offset), block.n_latent), self.width
        reading = next((r for r in self.readings if r.block is block), None)
        if reading is None:
            return sparse.csr_array(shape)
        projection, scale = reading.projection, reading.scale
        matrix = projection.matrix if theta is None else projection.design(theta[reading.theta])
        if not matrix.has_canonical_format:
            matrix = matrix.copy()
            matrix.sum_duplicates()
        if width == 1 and scale is None:
            return matrix
        starts = np.repeat(matrix.indptr, width)[width - 1 - reading.part :][: shape[0] + 1]
        values = reading.factor(theta) * matrix.data
        return sparse.csr_array((values, matrix.indices, starts), shape=shape)

    def shift(self, theta: Floats) -> Floats:
        """What the prior means of blocks add to `offset` at rows that no fitted field reaches."""
        total = np.zeros((len(self), self.width))
        for r in self.readings:
            total[:, r.part] += r.factor(theta) * r.projection.offset(theta[r.theta])
        return total.reshape(-1)

    def variance(self, theta: Floats) -> Floats:
        """Each row's variance given the fitted fields, which new levels and times bring."""
        total = np.zeros((len(self), self.width))
        for r in self.readings:
            total[:, r.part] += r.factor(theta) ** 2 * r.projection.variance(theta[r.theta])
        return total.reshape(-1)

    def noise(self, theta: Floats, rng: np.random.Generator, count: int) -> Floats:
        """Draws of that variation in columns, joint over these rows but not between `take`s."""
        total = np.zeros((len(self), self.width, count))
        for r, projection in self.unseen:
            own, shocks = theta[r.theta], rng.standard_normal((projection.n_shocks, count))
            effects = r.factor(theta) * projection.spread(own, shocks)
            total[:, r.part] += projection.reading(own) @ effects
        return total.reshape(-1, count)

    def population_variance(self, theta: Floats) -> Floats:
        """Each row's variance over the `populations`."""
        total = np.zeros((len(self), self.width))
        for population in self.populations:
            total[:, population.part] += population.variance(theta)
        return total.reshape(-1)

    @cached_property
    def _constant_design(self) -> sparse.csr_array:
        return self._design(None)

    def _design(self, theta: Floats | None) -> sparse.csr_array:
        pieces = [self.block_design(block, theta) for block in self.blocks]
        if len(pieces) > 1:
            return sparse.csr_array(sparse.hstack(pieces, format="csr"))
        return pieces[0] if pieces else sparse.csr_array((len(self.offset), 0))


def _interleaved(parts: Sequence[Matrix], start: int, p: int) -> Matrix:
    """A row of each part in turn, with their columns side by side from `start` on, among `p`."""
    width, shape = len(parts), (parts[0].shape[0] * len(parts), p)
    starts = list(accumulate((own.shape[1] for own in parts), initial=start))
    if all(isinstance(own, np.ndarray) for own in parts) and p < MANY_COLUMNS:
        X = np.zeros(shape)
        for part, own in enumerate(parts):
            X[part::width, starts[part] : starts[part + 1]] = own
        return X
    pieces = [sparse.coo_array(own) for own in parts]
    rows = np.concatenate([width * own.row.astype(np.intp) + k for k, own in enumerate(pieces)])
    columns = np.concatenate([starts[k] + own.col for k, own in enumerate(pieces)])
    return sparse.csr_array((np.concatenate([own.data for own in pieces]), (rows, columns)), shape)


def make_rows(
    arm: Arm,
    blocks: Sequence[Block],
    scales: Mapping[int, Scale],
    columns: tuple[int, int],
    inputs: Inputs,
) -> Rows:
    """Lays out an arm's inputs. `columns` is its first coefficient and the model's total."""
    labels, n_trials, values = inputs
    linear = [part.linear(v.X, v.offset) for part, v in zip(arm.parts, values, strict=True)]
    (X, offset), (start, p), width = linear[0], columns, len(linear)
    if width > 1 or X.shape[1] < p:
        X = _interleaved([own for own, _ in linear], start, p)
        offset = np.column_stack([own for _, own in linear]).ravel()
    axes = theta_places(blocks)
    readings = [
        Reading(blocks[b], part, projection, axes[b], scales.get(b), *arguments)
        for part, own_values in enumerate(values)
        for (b, _), (projection, arguments) in zip(
            arm.parts[part].reads, own_values.blocks, strict=True
        )
    ]
    end = columns[0] + len(arm.parts[0].beta_mean)
    cuts = slice(end - len(arm.parts[0].thresholds), end)
    return Rows(arm, labels, n_trials, offset, X, blocks, readings, len(linear), cuts)
