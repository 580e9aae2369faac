"""Many fits in one call, on threads or on any `concurrent.futures` executor."""

import os
import pickle
import queue
import threading
import traceback
import warnings
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from concurrent.futures import (
    FIRST_COMPLETED,
    Executor,
    Future,
    ProcessPoolExecutor,
    ThreadPoolExecutor,
    wait,
)
from concurrent.futures.process import BrokenProcessPool
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from nestlap._columns import listed
from nestlap._extras import require
from nestlap.control import STOP, Control, job, settings
from nestlap.errors import FitError, ModelError, ModelWarning
from nestlap.fitted import Fit, mode_function
from nestlap.fitting import dispatch
from nestlap.model import Model

_POLL = 0.1
_COLUMNS = ["verdict", "mode", "log_evidence", "pareto_k", "laplace_bias", "error"]


class Batch(Mapping[Hashable, Fit]):
    """The fits that finished, under the models' keys or positions and in their order."""

    errors: dict[Hashable, BaseException]
    """What each of the others raised."""

    def __init__(self, outcomes: Mapping[Hashable, Fit | BaseException]) -> None:
        self._keys = list(outcomes)
        self._fits = {key: each for key, each in outcomes.items() if isinstance(each, Fit)}
        self.errors = {key: each for key, each in outcomes.items() if not isinstance(each, Fit)}

    def __getitem__(self, key: Hashable) -> Fit:
        if key in self.errors:
            raise KeyError(f"The fit {key!r} failed: {self.errors[key]}") from self.errors[key]
        return self._fits[key]

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self._fits)

    def __len__(self) -> int:
        return len(self._fits)

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row for every model, with its verdict or its error."""
        return pd.DataFrame(map(self._row, self._keys), pd.Index(self._keys), _COLUMNS)

    def _row(self, key: Hashable) -> list[Any]:
        error = self.errors.get(key)
        if error is None:
            try:
                fit, r = self[key], self[key].diagnostics()
                return [r.reliability, fit.mode, fit.log_evidence, r.pareto_k, r.laplace_bias, None]
            except Exception as late:  # The diagnostics call a user's prior again.
                error = late
        return ["failed", None, np.nan, np.nan, np.nan, f"{type(error).__name__}: {error}"]

    def summary(self) -> pd.DataFrame:
        """The fits' summaries, one under another."""
        tables = {key: fit.summary() for key, fit in self.items()}
        return pd.concat(tables) if tables else pd.DataFrame()

    def __repr__(self) -> str:
        return f"Batch: {len(self)} fitted, {len(self.errors)} failed\n{self.table}"


def fit_many(
    models: Iterable[Model | str] | Mapping[Any, Model | str],
    executor: Executor | None = None,
    **options: Any,
) -> Batch:
    """Fits each model as `nl.fit(model, **options)` would. A failure costs no other result.

    Args:
        models: A list or a mapping of models, or of formulas when `data` is among the options.
        executor: Where to run, such as a `ProcessPoolExecutor` or a Dask client. It is left open.
            The default is threads, which share the cores or `control.n_threads` between them.
    """
    if isinstance(models, str) or not isinstance(models, Iterable):
        raise ModelError(f"fit_many takes a list or a mapping of models, not {models!r:.60}.")
    named: dict[Hashable, Any] = dict(
        models.items() if hasattr(models, "items") else enumerate(models)
    )
    control = settings(options.pop("control", None))
    dispatch.check_keywords(options, mode_function(options.get("mode", "auto")))
    if executor is None:
        cores = control.n_threads or _cores()
        workers = max(1, min(cores, len(named)))
        pool = ThreadPoolExecutor(workers, "nestlap")
        try:
            batch = _run(named, pool, options, control, cores // workers)
        finally:
            pool.shutdown(wait=False)
    else:
        given = executor.get_executor() if hasattr(executor, "get_executor") else executor
        if isinstance(given, type) or not hasattr(given, "submit"):
            raise ModelError(f"executor must be a concurrent.futures executor, not {given!r:.60}.")
        batch = _run(named, given, options, control, control.n_threads or 1)
    if batch.errors:
        warnings.warn(
            f"{len(batch.errors)} of {len(named)} fits failed ({listed(batch.errors)}), the first "
            f"with: {next(iter(batch.errors.values()))!r:.300}. See .table and .errors.",
            ModelWarning,
            stacklevel=2,
        )
    return batch


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _run(
    models: Mapping[Hashable, Any],
    executor: Executor,
    options: dict[str, Any],
    control: Control,
    threads: int,
) -> Batch:
    """Submits every fit and waits. An interrupt cancels what is queued and stops our threads."""
    options = options | {"control": replace(control, n_threads=threads, progress=False)}
    local, stop = isinstance(executor, ThreadPoolExecutor), threading.Event()
    finished: queue.SimpleQueue[Future[Any]] = queue.SimpleQueue()
    pending: dict[Future[Any], Hashable] = {}
    outcomes: dict[Hashable, Any] = dict.fromkeys(models)
    try:
        for key, model in models.items():
            try:
                task: Any = (_fit_here, stop, model, options) if local else _packed(model, options)
                future = executor.submit(*task)
            except Exception as error:
                outcomes[key] = error
            else:
                pending[future] = key
                future.add_done_callback(finished.put)
        with job(control, 0, "fits") as (_, _, report):
            while pending:
                with suppress(queue.Empty):
                    future = finished.get(timeout=_POLL)
                    outcomes[pending.pop(future)] = _outcome(future, local, control)
                if report:
                    report(len(models) - len(pending), len(models))
    finally:
        stop.set()
        for future in pending:
            future.cancel()
    lost = {key: models[key] for key in models if isinstance(outcomes[key], BrokenProcessPool)}
    return Batch(outcomes | _run_apart(lost, executor, options, control))


def _run_apart(
    models: Mapping[Hashable, Any], broken: Executor, options: dict[str, Any], control: Control
) -> dict[Hashable, Fit | Exception]:
    """Fits what a pool lost when a worker died, each in a pool that can lose no other."""
    like = {name: getattr(broken, f"_{name}", None) for name in ("mp_context", "initializer")}
    like["initargs"] = getattr(broken, "_initargs", ())
    workers, waiting = getattr(broken, "_max_workers", 1), list(models)
    idle: list[Executor] = []
    running: dict[Future[Any], tuple[Hashable, Executor]] = {}
    outcomes: dict[Hashable, Fit | Exception] = {}
    with ExitStack() as pools:
        while waiting or running:
            while waiting and len(running) < workers:
                pool = idle.pop() if idle else _alone(like, pools)
                key = waiting.pop(0)
                running[pool.submit(*_packed(models[key], options))] = key, pool
            for future in wait(running, _POLL, FIRST_COMPLETED).done:
                key, pool = running.pop(future)
                outcomes[key] = _outcome(future, False, control)
                idle += [] if isinstance(outcomes[key], BrokenProcessPool) else [pool]
    return outcomes


def _alone(options: dict[str, Any], pools: ExitStack) -> Executor:
    pool = ProcessPoolExecutor(1, **options)
    pools.callback(pool.shutdown, wait=False, cancel_futures=True)
    return pool


def _outcome(future: "Future[Any]", local: bool, control: Control) -> Fit | Exception:
    try:
        found: Fit | Exception = future.result() if local else pickle.loads(future.result())
    except Exception as error:
        return error
    if isinstance(found, Fit):
        found.control = control
    return found


def _fit_here(stop: threading.Event, model: Any, options: Mapping[str, Any]) -> Fit:
    token = STOP.set(stop)
    try:
        return dispatch.fit(model, **options)
    finally:
        STOP.reset(token)


def _dumps(value: Any) -> bytes:
    """cloudpickle carries the closures that pickle cannot; plain models need only pickle."""
    try:
        cloudpickle = require("cloudpickle", "batch", "Sending a closure to another process")
    except ImportError as absent:
        try:
            return pickle.dumps(value)
        except (pickle.PicklingError, AttributeError) as error:
            raise absent from error
    return bytes(cloudpickle.dumps(value))


def _packed(model: Any, options: Mapping[str, Any]) -> tuple[Callable[[bytes], bytes], bytes]:
    return _fit_there, _dumps((model, options))


def _fit_there(task: bytes) -> bytes:
    """Only bytes cross, since an exception that cannot be unpickled would break a whole pool."""
    try:
        model, options = pickle.loads(task)
        return _dumps(dispatch.fit(model, **options))
    except Exception as error:
        trace = traceback.format_exc()
        error.add_note(f"In the worker:\n{trace}")
        with suppress(Exception):
            pickle.loads(packed := _dumps(error))
            return packed
        return _dumps(FitError(trace))
