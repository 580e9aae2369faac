"""The answers to a question about some rows: exact where it is linear, and otherwise from draws."""

import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from nestlap import _core
from nestlap._columns import listed
from nestlap._types import Bools, Floats
from nestlap.control import Job, stage
from nestlap.errors import ModelError, ReliabilityWarning
from nestlap.families.links import LINKS, inverse_link
from nestlap.model import Model
from nestlap.model.rows import Rows
from nestlap.results import row_draws
from nestlap.results.margins import Margins, mark_unbounded, unbounded
from nestlap.results.posterior import Batch, Cloud, Functions, LatentPosterior, check_size
from nestlap.results.questions import Question
from nestlap.results.summaries import LEVEL, Levels
from nestlap.results.sums import Sums

Source = Callable[[Model, Cloud, int, Job], Iterable[Batch]]
"""A way to draw from a posterior."""
_CHUNK = 4_000_000
"""The number of components times predictors that is held at a time."""
_DRAWS = 1600
"""These give a mean a Monte Carlo error of 0.03 sd, even if one in seven is a repeat."""
_SUMMARISED = 30_000_000
"""The number of draws times rows that is held while each row is summarised."""
_PROBED = 64
"""The values of theta at which the spread of unseen effects is probed."""
_WIDTHS = 20
"""An sd of this many 95% intervals comes from the tail beyond them. A normal's is a quarter."""


@dataclass(frozen=True)
class Predictor:
    """A posterior and the question that it is asked."""

    model: Model
    theta: Cloud
    posterior: LatentPosterior
    question: Question
    job: Job

    def summaries(self, levels: Levels) -> Floats:
        """A mean, an sd and three quantiles for each of the question's labels."""
        link = self.question.link or ""
        if (margins := self.margins()) is not None:
            chunks = [each.summaries(link, levels, self._quiet) for each in margins]
            found = np.vstack([np.empty((0, 5)), *chunks])
            if self.question.first_piece.populations:
                mark_unbounded(found, *self.unbounded())
            return found
        return np.vstack(
            [np.empty((0, 5)), *(own.summarised(own.sample(), levels) for own in self._split())]
        )

    def exceedance(self, threshold: float) -> Floats:
        """Each one's probability of being above a threshold."""
        if np.ndim(threshold) or np.isnan(threshold):
            raise ModelError(f"The threshold must be one number, not {threshold!r:.60}.")
        if (margins := self.margins()) is None:
            found = [(own.sample() > threshold).mean(axis=0) for own in self._split()]
            return np.concatenate([[], *found])
        link = self.question.link or ""
        with np.errstate(divide="ignore"):
            eta = float(
                LINKS[link](np.clip(threshold, *inverse_link(link, np.array([-np.inf, np.inf]))))
            )
        return np.concatenate([[], *(each.exceedance(eta, self._quiet) for each in margins)])

    @property
    def _quiet(self) -> Job:
        return self.job[0], self.job[1], None

    def margins(self, combined: sparse.csr_array | None = None) -> Iterator[Margins] | None:
        """The marginals that the question's link turns into its answers, if there are such.

        `combined` makes them those of some combinations of the groups.
        """
        question = self.question
        if question.grouping is None:
            bent = question.rows.populations and question.link not in ("identity", "log")
            return None if question.link is None or bent else self._row_margins()
        if question.link != "identity":
            return None
        found = self._group_margins(combined)
        return None if found is None else iter([found])

    def _row_margins(self) -> Iterator[Margins]:
        """Those of each row, in chunks."""
        everything, part = self.question.rows, self.question.predictor
        step = max(1, _CHUNK // self.posterior.size)
        for first in range(0, len(everything), step):
            whole = len(everything) <= step
            rows = everything if whole else everything.take(slice(first, first + step))
            width, work = rows.width, stage(self.job, first, len(rows), len(everything))
            linear = (
                rows if width == 1 else Sums.of(rows, sparse.eye_array(len(rows)).tocsr(), part)
            )
            found = Margins.of(self.model, self.posterior, linear, work)
            theta, own = found.components.theta, slice(part, None, width)
            variance = np.array([rows.variance(t)[own] for t in theta]) if rows.unseen else None
            yield found.plus(self._known(rows, theta)[:, own], variance)

    def _known(self, rows: Rows, theta: Floats) -> Floats:
        """What to add to the predictors at each theta, or at all, before the link is inverted."""
        known, family = rows.offset[None], rows.arm.family
        if rows.unseen:
            known = known + [rows.shift(t) for t in theta]
        if self.question.scale == "link":
            return known
        shifts = np.array([[family.mean_shift(t)] for t in theta[:, rows.arm.theta_slice]])
        if rows.populations and self.question.link == "log":
            known = known + [rows.population_variance(t) / 2 for t in theta]
        return known + shifts if shifts.any() else known

    def _group_margins(self, combined: sparse.csr_array | None) -> Margins | None:
        """Those of the groups' sums, unless too much of them is unseen."""
        X, fields, offset = [], [], []
        for rows, weights in self.question.pieces(joint=True):
            weights = weights if combined is None else combined @ weights
            sums = Sums.of(rows, weights, self.question.predictor)
            if not sums.is_exact:
                return None
            if len(rows) == self._n_rows:
                found = Margins.of(self.model, self.posterior, sums, self.job)
                theta = found.components.theta
                variance = np.array([sums.variance(t) for t in theta]) if rows.unseen else None
                return found.plus((sums.weights @ self._known(rows, theta).T).T, variance)
            if rows.varies or rows.unseen:
                return None
            X.append(sums.fixed)
            fields.append(sums.design(self.theta.mean))
            offset.append(sums.weights @ rows.offset)
        total = Functions(sum(X[1:], X[0]), sum(fields[1:], fields[0]).sorted_indices())
        return Margins.of(self.model, self.posterior, total, self.job).plus(np.sum(offset, 0), None)

    @property
    def _n_rows(self) -> int:
        grouping = self.question.grouping
        return len(self.question.rows if grouping is None else grouping.codes)

    def _split(self) -> Iterator["Predictor"]:
        """The same question about as many rows at a time as can have all their draws held."""
        question = self.question
        step = _SUMMARISED // (self._count * len(question.categories or "1"))
        if question.grouping is not None or 0 < self._n_rows <= step:
            yield self
            return
        for first in range(0, self._n_rows, step):
            rows = question.rows.take(slice(first, first + step))
            work = stage(self.job, first, len(rows), self._n_rows)
            yield replace(
                self, question=Question.about(rows, question.scale, question.part), job=work
            )

    @property
    def _count(self) -> int:
        return self.posterior.enough(_DRAWS)

    def sample(self, joint: bool = False) -> Floats:
        """Enough draws of the answers to summarise them, shaped (draw, label)."""
        return self._answers(self.posterior.for_summaries, self._count, joint)

    def summarised(self, values: Floats, levels: Levels) -> Floats:
        """The summaries of draws of the answers."""
        found = _core.summarise_values(values, np.ones(len(values)), levels)
        mark_unbounded(found, *self.unbounded())
        return found

    def unbounded(self) -> tuple[Bools, Bools]:
        """Which answers have no mean, and which no variance, for the spread of unseen effects."""
        question, grouping = self.question, self.question.grouping
        flags = np.zeros((2, len(question.labels)), bool)
        rows = question.first_piece
        exponential = question.scale == "response" and question.arm.family.link == "log"
        if not (exponential and (rows.unseen or rows.populations)):
            return flags[0], flags[1]
        steps = (np.arange(_PROBED) + 0.5) / _PROBED
        theta = self.theta.points[np.searchsorted(np.cumsum(self.theta.weights), steps)]
        probed = np.arange(
            0, len(rows), 1 if grouping is None else 1 + len(rows) * _PROBED // _CHUNK
        )
        own, first = rows.take(probed), slice(None, None, rows.width)
        unseen = np.array([own.variance(t)[first] for t in theta])
        spread = np.array([own.population_variance(t)[first] for t in theta])
        # A population's mean has the factor exp(v / 2), whose square grows at half a draw's rate.
        weights = np.full(_PROBED, 1 / _PROBED)
        for moment, (flag, share) in enumerate(zip(flags, (1, 0.5), strict=True)):
            found = unbounded(np.sqrt(unseen + share * spread), weights)[moment]
            flag[probed[found] if grouping is None else grouping.codes[probed[found]]] = True
        return flags[0], flags[1]

    def _blocks(
        self, source: Source, count: int, joint: bool
    ) -> Iterator[tuple[Rows, Any, Batch, Floats]]:
        """Some rows and their groups' weights, with a few draws and their predictors."""
        question, rng = self.question, np.random.default_rng([self.job[1], 1])
        report, done = stage(self.job, 0, 1, 1)[2], 0.0
        # The bar follows the rows' work, and stands while the next batch is drawn.
        drawing = (*self.job[:2], report and (lambda *_: report(int(done), count)))
        for batch in source(self.model, self.theta, count, drawing):
            pieces = question.pieces(joint) if question.grouping else [(question.rows, None)]
            for rows, weights in pieces:
                for block, eta in row_draws.in_blocks(rows, batch, rng):
                    yield rows, weights, block, eta
                    done += len(eta) * len(rows) / self._n_rows
                    if report:
                        report(int(done), count)

    def draws(self, count: int) -> Floats:
        """Joint draws of the answers, shaped (draw, row or group), and then by category if any."""
        found = self._answers(self.posterior.batches, count, joint=True)
        categories = self.question.categories
        return found if categories is None else found.reshape(count, -1, len(categories))

    def _answers(self, source: Source, count: int, joint: bool) -> Floats:
        question = self.question
        check_size(count, len(question.labels))
        found = np.zeros((count, len(question.labels)))
        for rows, weights, block, eta in self._blocks(source, count, joint) if self._n_rows else ():
            if question.scale == "response":
                values = row_draws.means(rows, block, eta)
            else:
                values = eta if eta.ndim == 2 else eta[:, :, question.predictor]
            if weights is not None:
                by_row = np.moveaxis(values, 1, 0)
                sums = weights @ by_row.reshape(len(rows), -1)
                values = np.moveaxis(sums.reshape(len(sums), *by_row.shape[1:]), 0, 1)
            found[block.places] += values.reshape(len(eta), -1)
        return found

    def responses(self, count: int) -> Floats:
        """Draws from the posterior predictive distribution, shaped (draw, unit)."""
        check_size(count, self._n_rows)
        found, rng = np.empty((count, 0)), np.random.default_rng([self.job[1], 2])
        for rows, _, block, eta in (
            self._blocks(self.posterior.batches, count, True) if self._n_rows else ()
        ):
            values = row_draws.responses(rows, block, eta, rng)
            found = found if found.size else np.empty((count, *values.shape[1:]), values.dtype)
            found[block.places] = values
        return found


def warn_of_tails(summaries: Floats, labels: "pd.Index[Any]", level: float) -> None:
    """Names the rows whose moments, under a log link, are infinite or far from the mass."""
    mean, sd, low, median, high = summaries.T
    with np.errstate(invalid="ignore"):
        sound = (
            (mean <= high) & (sd <= _WIDTHS * (high - low)) if level >= LEVEL else np.isfinite(sd)
        )
    ruled = ~sound & ~(sd <= 1e-6 * median)  # A known value passes or fails by rounding alone.
    if ruled.any():
        warnings.warn(
            f"predict: the mean and sd of the rows {listed(labels[ruled])} are ruled by the far "
            "tail of a wide posterior under the log link, and are inf where they do not exist. Use "
            "the median and the interval, or scale='link'.",
            ReliabilityWarning,
            stacklevel=3,
        )
