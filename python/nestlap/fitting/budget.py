"""The warning of a sampler whose budget ran out."""

import inspect
import warnings
from itertools import takewhile
from traceback import walk_stack

from nestlap.errors import ReliabilityWarning
from nestlap.fitted import Fit


def announced(fit: Fit) -> Fit:
    """The fit, after a warning if its budget ran out."""
    if fit.run and fit.run.stopped == "budget":
        frames = (frame for frame, _ in walk_stack(inspect.currentframe()))
        ours = takewhile(lambda f: f.f_globals.get("__name__", "").startswith("nestlap."), frames)
        warnings.warn(
            f"{fit.mode} used up its budget at {fit.run.n_draws:,} draws before its checks passed: "
            f"{fit.assess().evidence}. See fit.diagnostics(), and ask for a longer run.",
            ReliabilityWarning,
            stacklevel=1 + len(list(ours)),
        )
    return fit
