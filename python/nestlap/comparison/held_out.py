"""What is predicted for each unit when its set is left out: summaries, PIT values and residuals."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
import pandas as pd
from scipy import special

from nestlap import _core
from nestlap._types import Floats, Ints
from nestlap.comparison.importance import samples, smooth
from nestlap.comparison.leave_out import Quadrature, without
from nestlap.comparison.units import Sets, Units
from nestlap.control import Job, job, stage
from nestlap.results import Result
from nestlap.results.margins import mark_unbounded, unbounded
from nestlap.results.posterior import Components, Mixture
from nestlap.results.predict import Predictor
from nestlap.results.questions import Question, with_categories
from nestlap.results.summaries import LEVEL, levels_of, summary_frame

_DRAWS = 1500
"""The draws behind the mean of a unit that reads several predictors."""
_HELD = 10_000_000
"""The number of those draws times units that is held at a time."""
_ORDERS = {0.003: 1, 0.05: 3, 0.2: 5, 0.5: 11}
"""The Gauss-Hermite order for a unit's cdf, by the leverage up to which it is right to 0.001."""
_GRID = 0.7, 0.03, 4.5
"""Past those, an even grid's step in widths of the cdf, its least step in sds, and its reach."""
_LIGHT = 1e-4
"""The share of a unit's weight below which a value of theta is skipped."""
_GOOD_K = 0.5


@dataclass(frozen=True, eq=False)
class Cavities:
    """The held-out predictors of some units at each value of theta."""

    units: Units
    theta: Floats
    weights: Floats
    """Shaped (node, unit), as the rest are before their parts."""
    mean: Floats
    covariance: Floats
    skew: Floats

    @classmethod
    def of(cls, fit: Result, units: Units, scores: Quadrature) -> "Cavities":
        """Those of an arm's observed units."""
        row = cell = 0
        for arm in fit.model.arms:
            n, width = int(arm.observed.sum()), arm.likelihood.width
            if arm.name == units.rows.arm.name:
                break
            row, cell = row + n * width, cell + n * width**2
        weights, mean, covariance, skew = zip(*scores.found["held_out"], strict=True)

        def own(values: tuple[Floats, ...], first: int, *shape: int) -> Floats:
            return np.array([v[first : first + math.prod(shape)].reshape(shape) for v in values])

        shares = np.array([each[scores.places[units.sets]] for each in weights])
        moments = (
            own(mean, row, n, width),
            own(covariance, cell, n, width, width),
            own(skew, row, n, width),
        )
        return cls(units, scores.mixture.nodes.points, shares / shares.sum(axis=0), *moments)

    def take(self, chosen: Ints) -> "Cavities":
        """Those of some of the units."""
        arrays = (
            values[:, chosen] for values in (self.weights, self.mean, self.covariance, self.skew)
        )
        return Cavities(self.units.take(chosen), self.theta, *arrays)

    def _roots(self, node: int) -> Floats:
        if self.covariance.shape[-1] == 1:
            return np.asarray(np.sqrt(self.covariance[node].clip(0)))
        values, axes = np.linalg.eigh(self.covariance[node])
        return np.asarray(axes * np.sqrt(values.clip(0))[:, None])

    def components(self) -> Components:
        """The marginals of the first predictor."""
        sd, weights = np.sqrt(self.covariance[:, :, 0, 0].clip(0)), self.weights.mean(axis=1)
        return Components(self.theta, weights, self.mean[:, :, 0], sd, self.skew[:, :, 0])

    def transform(self, chance: Floats, scores: Floats, weights: Floats) -> Floats:
        """Each unit's PIT value, by a rule of normal scores along its widest direction."""
        total, mass = np.zeros((2, len(self.units)))
        first, others = self.components(), self.mean.shape[-1] - 1
        sides = np.sqrt(others) * np.vstack([np.eye(others), -np.eye(others)]) if others else [[]]
        for node in np.flatnonzero(self.weights.max(axis=1) > _LIGHT).tolist():
            roots, own = self._roots(node), first.node(node)
            for side, (z, weight) in product(sides, zip(scores, weights, strict=True)):
                eta = self.mean[node] + roots @ [*side, z] if others else own.at([(0, z)])[0]
                value = self.units.transform(self.theta[node], eta, chance)
                total += weight / len(sides) * self.weights[node] * value
            mass += self.weights[node]
        return np.asarray(total / mass)

    def without_thresholds(self, beta: Floats) -> "Cavities":
        """The predictors as a prediction reads them, with any thresholds at `beta`."""
        rows, read = self.units.rows, self.units.read
        if read.width == rows.width:
            return self
        shift = read.fixed[:: read.width][:, rows.thresholds] @ beta[rows.thresholds]
        mean, covariance = self.mean[..., :1] - shift[:, None], self.covariance[..., :1, :1]
        return replace(self, mean=mean, covariance=covariance, skew=self.skew[..., :1])

    def summaries(self, beta: Floats, work: Job) -> Floats:
        """The summary of each unit's mean response. `beta` holds the coefficients' means."""
        arm, levels = self.units.rows.arm, levels_of(LEVEL)
        if (link := arm.family.mean_link) is None:
            step, plain = _HELD // _DRAWS, self.without_thresholds(beta)
            chunks = np.split(np.arange(len(self.units)), range(step, len(self.units), step))
            means = (plain.take(own)._means(beta, np.random.default_rng(work[1])) for own in chunks)
            return np.vstack([_core.summarise_values(m, np.ones(len(m)), levels) for m in means])
        found = self.components()
        shifts = [[arm.family.mean_shift(theta)] for theta in self.theta[:, arm.theta_slice]]
        summaries = replace(found, mean=found.mean + shifts).summarise(
            link, levels, work, self.weights
        )
        if link == "log":
            mark_unbounded(summaries, *unbounded(found.sd, found.weights))
        return summaries

    def _means(self, beta: Floats, rng: np.random.Generator) -> Floats:
        """Draws of each unit's mean response, shaped (draw, unit and category)."""
        arm, n, parts = self.units.rows.arm, len(self.units), self.mean.shape[-1]
        steps = (np.arange(_DRAWS)[:, None] + 0.5) / _DRAWS
        ends, found = np.cumsum(self.weights, axis=0), np.empty(0)
        for node, theta in enumerate(self.units.rows.family_theta(t, beta) for t in self.theta):
            chosen = (ends[node] - self.weights[node] - 1e-9 <= steps) & (steps < ends[node] + 1e-9)
            if not len(draws := np.flatnonzero(chosen.any(axis=1))):
                continue
            shocks = rng.standard_normal((len(draws), parts))
            eta = self.mean[node] + np.einsum("nab,db->dna", self._roots(node), shocks)
            values = arm.family.mean(eta[..., 0] if parts == 1 else eta, theta).reshape(
                len(draws), n, -1
            )
            found = found if found.size else np.zeros((_DRAWS, *values.shape[1:]))
            found[draws] = np.where(chosen[draws, :, None], values, found[draws])
        return found.reshape(_DRAWS, -1)


def _rules(leverage: Floats) -> Iterator[tuple[Ints, Floats, Floats]]:
    """The units that each rule serves, with its scores and weights.

    Given the rest, a predictor's sd is `sqrt(h / (1 - h))` widths of the cdf for a leverage of `h`.
    """
    classes = np.searchsorted(list(_ORDERS), leverage)
    for number in np.unique(classes[np.isfinite(leverage)]).tolist():
        chosen = np.flatnonzero((classes == number) & np.isfinite(leverage))
        orders = list(_ORDERS.values())
        if number < len(orders):
            scores, weights = special.roots_hermitenorm(orders[number])
        else:
            step, least, reach = _GRID
            step = max(least, step * np.sqrt(1 / leverage[chosen].max() - 1))
            scores = np.linspace(-reach, reach, 1 + 2 * int(reach / step))
            weights = np.exp(-0.5 * scores**2)
        yield chosen, scores, weights / weights.sum()


def transforms(fit: Result, sets: Sets, work: Job) -> Floats:
    """Each response's place in its leave-one-out predictive distribution."""
    chance = np.random.default_rng([work[1], 3]).random(len(sets))
    scores = Quadrature.of(fit, sets, stage(work, 0, 1, 2), held_out=True)
    leverage = np.where(np.isfinite(scores["elpd"]), scores["leverage"].clip(0), np.nan)
    values, done = np.full(len(sets), np.nan), len(sets)
    for units in sets.arms:
        cavities = Cavities.of(fit, units, scores)
        for chosen, *rule in _rules(leverage[units.sets]):
            own = units.sets[chosen]
            values[own] = cavities.take(chosen).transform(chance[own], *rule)
            if work[2]:
                work[2](done := done + len(own), 2 * len(sets))
    sampled = not isinstance(fit.posterior, Mixture) and not scores.found["propagated"]
    wanted = np.isnan(values) | sampled
    for each in samples(fit, sets, wanted, work) if wanted.any() else ():
        own = each.units.sets
        shapes, weights = smooth(each.log_likelihood())
        draws = zip(each.theta, each.eta, np.exp(weights.T), strict=True)
        weighted = sum(w * each.units.transform(t, e, chance[own]) for t, e, w in draws)
        values[own] = np.where(np.isnan(values[own]) | (shapes <= _GOOD_K), weighted, values[own])
    return values.clip(0, 1)


def predictions(fit: Result, sets: Sets, refits: Mapping[int, Mixture]) -> pd.DataFrame:
    """Each observed row's summary when its set is held out. `refits` are the posteriors of some."""
    tables, beta = {}, fit.parameters[: len(fit.model.coef_names), 0]
    with job(fit.control, fit.seed, "loo") as work:
        steps = 1 + len(refits)
        scores = Quadrature.of(fit, sets, stage(work, 0, 1, steps), held_out=True)
        for units in sets.arms:
            categories = units.rows.arm.family.categories
            values = np.full((len(units), len(categories or "1"), 5), np.nan)
            if len(scored := np.flatnonzero(np.isfinite(scores["elpd"])[units.sets])):
                found = (
                    Cavities.of(fit, units, scores)
                    .take(scored)
                    .summaries(beta, stage(work, 1, 0, steps))
                )
                values[scored] = found.reshape(len(scored), -1, 5)
            for done, (number, mixture) in enumerate(refits.items()):
                if len(own := np.flatnonzero(units.sets == number)):
                    rest, question = (
                        without(fit.model, sets, number),
                        Question.about(units.rows.take(own)),
                    )
                    predictor = Predictor(
                        rest, mixture.nodes, mixture, question, stage(work, 1 + done, 1, steps)
                    )
                    values[own] = predictor.summaries(levels_of(LEVEL)).reshape(len(own), -1, 5)
            labels = with_categories(units.rows.labels, categories)
            tables[units.rows.arm.name] = summary_frame(values.reshape(-1, 5), labels)
    return pd.concat(tables) if len(tables) > 1 else next(iter(tables.values()))
