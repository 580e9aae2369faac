"""Leave-out scores from the core's quadrature, or by fitting again."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from nestlap import _core
from nestlap._types import Bools, Floats, Ints
from nestlap.comparison.units import Sets
from nestlap.control import Job
from nestlap.errors import FitError
from nestlap.model import Model
from nestlap.results import Result
from nestlap.results.posterior import Cloud, Mixture

EFFICIENCY = 0.3
"""Below this, leaving a set out moves theta too far from the fit's nodes to reweight them."""


def _unscored(job: Job, correct: bool = True) -> Job:
    """The job without diagnostics."""
    control, seed, report = job
    correct = control.correct and correct
    return replace(control, diagnose_k=False, diagnose_skew=False, correct=correct), seed, report


def gaussians(fit: Result, job: Job) -> Mixture:
    """The fit's Gaussians or, for a sample, Gaussians at its draws of theta."""
    if isinstance(fit.posterior, Mixture):
        return fit.posterior
    cloud = fit.theta
    centre = cloud.points[((cloud.points - cloud.mean) ** 2).sum(axis=1).argmin()]
    found = fit.model.run(lambda core: _core.laplace(core, centre, _unscored(job)))
    return Mixture(cloud if centre.size else Cloud(**found["nodes"]), **found["mixture"])


@dataclass(frozen=True, eq=False)
class Quadrature:
    """What the core found of each set, which is NaN where it could not score one."""

    mixture: Mixture
    found: Mapping[str, Any]
    places: Ints
    """The position of each set in the core's arrays."""

    @classmethod
    def of(cls, fit: Result, sets: Sets, job: Job, held_out: bool = False) -> "Quadrature":
        """Scores the sets. With `held_out` it keeps their predictors' distributions too."""
        mixture, labels = gaussians(fit, job), sets.core_labels(fit.model)
        groups = (labels.astype(np.uintp), len(sets)) if sets.grouped else None
        found = fit.model.run(lambda core: _core.leave_out(core, mixture, groups, held_out, job))
        places = np.arange(len(sets)) if sets.grouped else np.flatnonzero(labels < len(sets))
        return cls(replace(mixture, nodes=Cloud(**found["nodes"])), found, places)

    def __getitem__(self, name: str) -> Floats:
        return np.asarray(self.found[name][self.places])

    @property
    def moves_theta(self) -> Bools:
        """The sets without which theta's posterior lies beyond the nodes."""
        return self["efficiency"] < EFFICIENCY

    @property
    def sound(self) -> Bools:
        """The sets whose scores can be trusted."""
        return np.isfinite(self["elpd"]) & (self["near"] > 0) & ~self.moves_theta


def without(model: Model, sets: Sets, number: int) -> Model:
    """The model with a set's responses missing. Its blocks, meshes and priors stay as they are."""
    arms = {arm.name: arm for arm in model.arms}
    for units in sets.arms:
        observed = (arm := units.rows.arm).observed.copy()
        observed[arm.observed] = units.sets != number
        arms[arm.name] = replace(arm, observed=observed)
    return Model.assembled(list(arms.values()), model.blocks, model.scales)


@dataclass(frozen=True, eq=False)
class Refit:
    """A set's score, and the posterior of the model without it."""

    elpd: float
    mixture: Mixture


class Refitter:
    """Scores a set by `log p(y) - log p(y without the set)`.

    The errors of the two evidences cancel only if both, or neither, are corrected.
    """

    def __init__(self, fit: Result, sets: Sets, mixture: Mixture, job: Job) -> None:
        self.fit, self.sets, self.job = fit, sets, job
        self.mixture = replace(mixture, shift=np.empty(0))
        self._evidences: dict[bool, Result] = {}

    def refit(self, number: int, moves_theta: bool, job: Job) -> Refit | None:
        """At the fit's own values of theta if they will serve, or `None` if the refit fails."""
        rest, found = without(self.fit.model, self.sets, number), None
        with suppress(FitError):
            found = None if moves_theta else self._at_nodes(rest, job)
        with suppress(FitError):
            found = found or self._integrated(rest, job, correct=True)
        return found

    @cached_property
    def _whole(self) -> Floats:
        return self._log_marginals(self.fit.model, self.job)

    def _log_marginals(self, model: Model, job: Job) -> Floats:
        return model.run(lambda core: _core.log_marginals(core, self.mixture, job))

    def _at_nodes(self, rest: Model, job: Job) -> Refit | None:
        plain, correction = (self._whole - self._log_marginals(rest, job)).T
        density = plain + correction if np.isfinite(correction).all() else plain
        nodes = self.mixture.nodes
        log_mean, efficiency = _core.reweighted(nodes, (-density).tolist())
        if efficiency < EFFICIENCY:
            return None
        moved = Cloud(nodes.points, special.softmax(np.log(nodes.weights) - density))
        return Refit(-log_mean, replace(self.mixture, nodes=moved))

    def _integrated(self, rest: Model, job: Job, correct: bool) -> Refit:
        if correct not in self._evidences:
            self._evidences[correct] = _nested(self.fit.model, _unscored(job, correct))
        whole, part = self._evidences[correct], _nested(rest, _unscored(job, correct))
        if correct and whole.assess().corrected != part.assess().corrected:
            return self._integrated(rest, job, correct=False)
        assert isinstance(part.posterior, Mixture)
        return Refit(whole.log_evidence - part.log_evidence, part.posterior)


def _nested(model: Model, job: Job) -> Result:
    """Nested Laplace on the model as it stands, with no finer mesh."""
    found = model.run(lambda core: _core.nested_laplace(core, None, False, job))
    return Result.from_core(model, "nested_laplace", job[1], job[0], found)
