"""The probability that a response is above each of some values: survival curves."""

from typing import Any

import numpy as np
import pandas as pd

from nestlap import _columns, _core
from nestlap._types import Floats
from nestlap.errors import ModelError
from nestlap.model.rows import Rows
from nestlap.results import row_draws
from nestlap.results.questions import Question
from nestlap.results.result import Result
from nestlap.results.summaries import levels_of, summary_frame

_DRAWS = (1000, 4000)
"""The fewest and the most draws behind a curve."""
_HELD = 10_000_000
"""The number of draws times rows times times that is held at once."""


def survival(fit: Result, rows: Rows, times: Any, level: float) -> pd.DataFrame:
    """The summary of `P(T > time)`, indexed by row and time."""
    levels, at = levels_of(level), read_times(times)
    count = fit.posterior.enough(int(np.clip(_HELD // max(len(rows) * len(at), 1), *_DRAWS)))
    step, found = max(1, _HELD // (count * len(at))), [np.empty((0, 5))]
    for first in range(0, len(rows), step):
        draws = curve_draws(fit, rows.take(slice(first, first + step)), at, count)
        found.append(_core.summarise_values(draws.reshape(count, -1), np.ones(count), levels))
    own = rows.labels.repeat(len(at))
    keys = [own.get_level_values(k) for k in range(own.nlevels)]
    index = pd.MultiIndex.from_arrays([*keys, pd.Index(np.tile(at, len(rows)), name="time")])
    return summary_frame(np.vstack(found), index, level)


def read_times(times: Any) -> Floats:
    """One time or several, as numbers."""
    at = _columns.numbers([times] if np.isscalar(times) else times, "times")
    if not len(at):
        raise ModelError("times is empty. Give the times at which survival is wanted.")
    return at


def curve_draws(fit: Result, rows: Rows, times: Floats, count: int) -> Floats:
    """Joint draws of the rows' survival, shaped (draw, row, time)."""
    family, found = rows.arm.family, np.empty((count, len(rows) * len(times)))
    if family.categories:
        raise ModelError(f"A {family.name} response has no survival curve. Use predict.")
    y = np.tile(times, len(rows))
    known = None if rows.n_trials is None else rows.n_trials.repeat(len(times))
    with fit.predictor(Question.about(rows)) as predictor:
        rng = np.random.default_rng([predictor.job[1], 1])
        for batch in fit.posterior.batches(fit.model, fit.theta, count, predictor.job):
            for block, eta in row_draws.in_blocks(rows, batch, rng):
                thetas = row_draws.family_theta(rows, block)
                for run in row_draws.runs(thetas):
                    repeated = eta[run].repeat(len(times), axis=1)
                    logs = family.log_survival(y, repeated, thetas[run.start], known)
                    found[block.places[run]] = np.exp(logs)
    return found.reshape(count, len(rows), len(times))
