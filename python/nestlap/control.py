"""The numerical settings of a fit, and its progress bar."""

import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from math import inf
from numbers import Integral, Real
from typing import Any, TypeAlias

from nestlap._records import Saved
from nestlap.errors import ModelError

_MAX_THREADS = 1024
_MAX_CHAINS = 256
_MAX_ITER = 100_000_000
_STEPS = 1000
"""The length of the bar of a job that has stages."""
_PATIENCE = 1.0
"""The seconds of work after which a bar appears unasked."""
STAGES = {
    "modes": "search for modes",
    "laplace": "nested Laplace",
    "ep": "expectation propagation",
    "sampling": "sampling",
}
"""The stages of a fit, by the core's names for them."""
_DEADLINE: ContextVar[float] = ContextVar("deadline", default=inf)
"""The moment by which the fit that is under way should end, however many jobs it takes."""
STOP: ContextVar[threading.Event | None] = ContextVar("stop", default=None)
"""What ends the jobs of a thread that is not the main one, and so never sees Ctrl-C."""


def whole_number(value: object, name: str, least: int, most: int = 2**63 - 1) -> int:
    """A checked whole number."""
    if (
        isinstance(value, bool)
        or not isinstance(value, Integral)
        or not least <= int(value) <= most
    ):
        limit = f"from {least} to {most:,}" if most < 2**63 - 1 else f"of at least {least}"
        raise ModelError(f"{name} must be a whole number {limit}, not {value!r}.")
    return int(value)


def positive_number(value: object, name: str, limit: float = inf) -> float:
    """A checked number above zero and below a limit."""
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) < limit:
        wanted = "a positive number" if limit == inf else f"a number between 0 and {limit:g}"
        raise ModelError(f"{name} must be {wanted}, not {value!r}.")
    return float(value)


@dataclass(frozen=True)
class Control(Saved):
    """Numerical settings that every mode shares.

    Args:
        max_iter: The most Newton steps in one inner solve.
        tol: The Newton decrement, a distance in conditional sds, at which a solve stops.
        n_threads: The default is every core. Results do not depend on it.
        diagnose_k: Whether to compute the outer k-hat.
        k_samples: The number of draws behind it. Each is an inner solve until the solves show
            that fewer will do, which past three hyperparameters takes the default or less.
        diagnose_skew: Whether to score the inner approximation.
        skew_idx: What to score, by position among the coefficients and then each block's levels.
            The default is the coefficients or, where there are none, the most skewed effects.
        correct: Whether to correct means, quantiles and the marginal likelihood.
        progress: Whether to show a bar. By default long work does, in a terminal or a notebook.
        time_limit: The seconds after which a fit returns the best that it has, with its verdict.
    """

    saved_as = "fit.control"

    max_iter: int = 50
    tol: float = 1e-6
    n_threads: int | None = None
    diagnose_k: bool = True
    k_samples: int = 200
    diagnose_skew: bool = True
    skew_idx: Sequence[int] | None = None
    correct: bool = True
    progress: bool | None = None
    time_limit: float | None = None

    def __post_init__(self) -> None:
        whole_number(self.max_iter, "max_iter", 1)
        whole_number(self.k_samples, "k_samples", 0, 1_000_000)
        if self.n_threads is not None:
            whole_number(self.n_threads, "n_threads", 1, _MAX_THREADS)
        if self.time_limit is not None:
            object.__setattr__(self, "time_limit", positive_number(self.time_limit, "time_limit"))
        if not isinstance(self.tol, Real) or not 0 < self.tol < 1:
            raise ModelError(f"tol must be a number between 0 and 1, not {self.tol!r}.")
        for name in ("diagnose_k", "diagnose_skew", "correct"):
            if getattr(self, name) not in (True, False):
                raise ModelError(f"{name} must be True or False, not {getattr(self, name)!r}.")
            object.__setattr__(self, name, bool(getattr(self, name)))
        if self.skew_idx is not None:
            given = [self.skew_idx] if isinstance(self.skew_idx, Integral) else self.skew_idx
            object.__setattr__(
                self, "skew_idx", tuple(whole_number(i, "skew_idx", 0) for i in given)
            )


@dataclass(frozen=True)
class Length:
    """The size of a sampler's run. What is `None` is decided by the checks."""

    n_iter: int | None
    warmup: int | None
    chains: int
    thin: int = 1

    def __post_init__(self) -> None:
        for name, least in (("n_iter", 1), ("warmup", 0)):
            if (given := getattr(self, name)) is not None:
                object.__setattr__(self, name, whole_number(given, name, least, _MAX_ITER))
        object.__setattr__(self, "chains", whole_number(self.chains, "chains", 1, _MAX_CHAINS))
        object.__setattr__(self, "thin", whole_number(self.thin, "thin", 1, 10_000))


Job: TypeAlias = tuple[Control, int, Callable[..., None] | None]
"""What the Rust core is told about a piece of work: settings, a seed, and whom to report to."""


def settings(control: Control | None) -> Control:
    """The given settings, or the defaults."""
    if control is not None and not isinstance(control, Control):
        raise ModelError(f"control must be an nl.Control, not {type(control).__name__}.")
    return control or Control()


@contextmanager
def deadline(seconds: float | None) -> Iterator[None]:
    """Makes the jobs within share one time limit."""
    token = _DEADLINE.set(min(_DEADLINE.get(), time.monotonic() + (seconds or inf)))
    try:
        yield
    finally:
        _DEADLINE.reset(token)


def time_left() -> float:
    """The seconds until the deadline, which are infinite if there is none."""
    return max(_DEADLINE.get() - time.monotonic(), 0.0)


def _title(label: str, stage: str | None, reason: tuple[str, float] | None) -> str:
    """A bar's text: the job, its stage if that says more, and the score that led there."""
    name = STAGES.get(stage or "", label)
    title = f"{label}: {name}" if label == "auto" or stage == "modes" else label
    return f"{title} (for {reason[0].replace('_', ' ')} {reason[1]:.2f})" if reason else title


@contextmanager
def job(control: Control, seed: int, label: str) -> Iterator[Job]:
    """A job whose bar, if one appears, is cleared when the work ends."""
    began = time.monotonic()
    bar: Any = None
    stop = STOP.get()

    def report(done: int, planned: int, stage: str | None = None, reason: Any = None) -> None:
        nonlocal bar
        if stop is not None and stop.is_set():
            raise CancelledError
        if shown and bar is None and (control.progress or time.monotonic() - began > _PATIENCE):
            with warnings.catch_warnings(action="ignore"):  # Without ipywidgets the bar is text.
                from tqdm.auto import tqdm

            bar = tqdm(
                desc=_title(label, stage, reason),
                total=planned,
                initial=done,
                leave=False,
                unit="step",
            )
        if bar is not None:
            bar.set_description_str(_title(label, stage, reason), refresh=False)
            bar.total = max(planned, done)
            bar.update(done - bar.n)

    shown = _is_watched() if control.progress is None else control.progress
    if control.time_limit is not None:
        left = time_left()
        control = replace(control, time_limit=max(left, 1e-9) if left < inf else None)
    try:
        yield control, whole_number(seed, "seed", 0, 2**64 - 1), report if shown or stop else None
    finally:
        if bar is not None:
            bar.close()


def stage(job: Job, first: int, size: int, total: int) -> Job:
    """The job for `size` of the `total` steps of a longer one, from `first` on, under one bar."""
    control, seed, report = job
    if report is None:
        return job

    def within(done: int, planned: int, *_: Any) -> None:
        report(round(_STEPS * (first + size * done / max(planned, 1)) / max(total, 1)), _STEPS)

    return control, seed, within


def _is_watched() -> bool:
    """Whether output goes to a terminal or a notebook."""
    return "ipykernel" in sys.modules or bool(getattr(sys.stderr, "isatty", bool)())
