"""The summaries of a fit's own unknowns, where those that it stored will not serve."""

from collections.abc import Iterator

import numpy as np

from nestlap import _core
from nestlap._types import Floats, Ints
from nestlap.control import Job, stage
from nestlap.model import Model
from nestlap.results.margins import Margins
from nestlap.results.posterior import Cloud, Functions, LatentPosterior
from nestlap.results.summaries import LEVEL, Levels, levels_of

_CHUNK = 4_000_000
"""The number of components times functions that is held at a time."""


def _margins(
    model: Model, posterior: LatentPosterior, rows: Functions, job: Job
) -> Iterator[tuple[Ints, Margins]]:
    step, total = max(1, _CHUNK // posterior.size), rows.fields.shape[0]
    for first in range(0, total, step):
        own = np.arange(first, min(first + step, total))
        yield own, Margins.of(model, posterior, rows.take(own), stage(job, first, len(own), total))


def at_level(
    stored: Floats,
    model: Model,
    posterior: LatentPosterior,
    rows: Functions,
    levels: Levels,
    job: Job,
) -> Floats:
    """The stored summaries of some functions, with the ends of another interval."""
    found = stored.copy()
    for own, margins in _margins(model, posterior, rows, job):
        found[own, 2::2] = margins.summaries("identity", levels, job)[:, 2::2]
    return found


def hyperparameters_at_level(stored: Floats, model: Model, theta: Cloud, levels: Levels) -> Floats:
    """The same for the hyperparameters."""
    found, values = stored.copy(), model.run(lambda core: _core.report(core, theta.points))
    found[:, 2::2] = _core.summarise_values(values, theta.weights, levels)[:, 2::2]
    return found


def tabulated(
    stored: Floats, model: Model, posterior: LatentPosterior, rows: Functions, job: Job
) -> Floats:
    """The stored summaries, with those of very skewed functions from the true likelihoods."""
    found = stored.copy()
    for own, margins in _margins(model, posterior, rows, job):
        skewed = margins.tabulated
        found[own[skewed]] = margins.summaries("identity", levels_of(LEVEL), job)[skewed]
    return found
