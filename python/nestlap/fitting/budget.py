"""The warning of a fit whose budget or time ran out."""

import inspect
import warnings
from itertools import takewhile
from traceback import walk_stack

from nestlap.errors import ReliabilityWarning
from nestlap.fitted import Fit


def warn(text: str) -> None:
    """Raises a `ReliabilityWarning` at the user's own line."""
    frames = (frame for frame, _ in walk_stack(inspect.currentframe()))
    ours = takewhile(lambda f: f.f_globals.get("__name__", "").startswith("nestlap."), frames)
    warnings.warn(text, ReliabilityWarning, stacklevel=1 + len(list(ours)))


def announced(fit: Fit) -> Fit:
    """The fit, after a warning if its budget or its time ran out."""
    if fit.run and fit.run.stopped in ("budget", "time_limit"):
        cause = "used up its budget" if fit.run.stopped == "budget" else "was stopped"
        warn(
            f"{fit.mode} {cause} at {fit.run.n_draws:,} draws before its checks passed: "
            f"{fit.assess().evidence}. See fit.diagnostics(), and ask for a longer run."
        )
    return fit
