"""Many fits at once: on threads, in a process pool and on a Dask cluster."""

import _thread
import multiprocessing
import os
import sys
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import nestlap as nl
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

N = 12


def counts(seed):
    return np.random.default_rng(seed).poisson(4, N)


def plain(seed):
    return nl.Model(counts(seed), np.ones((N, 1)), nl.iid(np.arange(N) % 4), family="poisson")


def closure(seed, visit=lambda: None):
    def Q(theta):
        if theta[0] != 0:
            visit()
        return np.exp(theta[0]) * sparse.eye_array(N)

    block = nl.tgmrf(Q, lambda theta: -0.5 * theta[0] ** 2, {"log_tau": 0.0})
    return nl.Model(counts(seed), np.ones((N, 1)), block, family="poisson")


def check(executor, elsewhere):
    """Each result is the solo one, and a failure is kept as itself and costs nothing else."""
    home = os.getpid()

    class Awkward(Exception):
        def __init__(self, first, second):
            super().__init__(f"{first} {second}")

    def fail():
        raise ZeroDivisionError(f"elsewhere: {os.getpid() != home}")

    def fail_awkwardly():
        raise Awkward("hard to", "unpickle")

    models = {"a": plain(0), "bad": closure(1, fail), "b": closure(2), "none": None}
    models |= {"awkward": closure(3, fail_awkwardly), "c": plain(4)}
    with pytest.warns(nl.ModelWarning, match="3 of 6 fits failed"):
        batch = nl.fit_many(models, executor, mode="nested_laplace", seed=3)
    assert list(batch) == ["a", "b", "c"]
    assert list(batch.table.index) == list(models)
    for key, fit in batch.items():
        solo = nl.nested_laplace(models[key], seed=3)
        assert fit.summary().equals(solo.summary())
        assert fit.predict().equals(solo.predict())
        assert fit.control == nl.Control()
        assert batch.table.verdict[key] == solo.diagnostics().reliability
    assert isinstance(batch.errors["bad"], ZeroDivisionError)
    assert batch.table.error["bad"] == f"ZeroDivisionError: elsewhere: {elsewhere}"
    assert batch.table.verdict["none"] == "failed"
    assert "hard to unpickle" in batch.table.error["awkward"]
    with pytest.raises(KeyError, match="'bad' failed"):
        batch["bad"]


def test_threads():
    check(None, False)
    with ThreadPoolExecutor(3) as pool:
        check(pool, False)


def test_processes():
    pytest.importorskip("cloudpickle")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        check(pool, True)


def test_dask():
    distributed = pytest.importorskip("distributed")
    local = {"host": "127.0.0.1", "dashboard_address": None}
    local["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, processes=True, **local) as on,
        distributed.Client(on) as client,
    ):
        check(client.get_executor(), True)
        assert len(nl.fit_many([plain(0), plain(0)], client)) == 2


def test_without_cloudpickle_only_closures_fail(monkeypatch):
    class Inline:
        submit = ThreadPoolExecutor(1).submit

    monkeypatch.setitem(sys.modules, "cloudpickle", None)
    with pytest.warns(nl.ModelWarning, match=r"nestlap\[batch\]"):
        assert list(nl.fit_many([closure(0), plain(1)], Inline())) == [1]


def test_formulas_share_their_options():
    data = pd.DataFrame({"wren": counts(0), "rook": counts(1), "site": np.arange(N) % 4})
    formulas = {name: f"{name} ~ (1 | site)" for name in ("wren", "rook")}
    table = nl.fit_many(formulas, data=data, family="poisson").summary()
    assert table.loc["rook"].equals(nl.fit(formulas["rook"], data, family="poisson").summary())
    assert nl.fit_many([]).table.empty


def test_the_cores_are_shared(monkeypatch):
    seen, fit = [], nl.fit

    def spy(model, control):
        seen.append((threading.get_ident(), control.n_threads))
        return fit(model, control=control)

    monkeypatch.setattr("nestlap.fitting.dispatch.fit", spy)
    for count, each in ((8, 1), (2, 2), (1, 4)):
        seen.clear()
        nl.fit_many(map(plain, range(count)), control=nl.Control(n_threads=4))
        assert {threads for _, threads in seen} == {each}
        assert len({worker for worker, _ in seen}) * each <= 4


def test_an_interrupt_stops_running_fits_and_drops_the_rest():
    calls, once = [], threading.Lock()

    def visit():
        if once.acquire(blocking=False):
            _thread.interrupt_main()
        calls.append(1)
        time.sleep(0.05)

    models = [closure(seed, visit) for seed in range(10)]
    with pytest.raises(KeyboardInterrupt):
        nl.fit_many(models, control=nl.Control(n_threads=2))
    for thread in threading.enumerate():
        if thread.name.startswith("nestlap"):
            thread.join()
    assert len(calls) < 100, "one whole fit takes over 200 calls"
    assert len(nl.fit_many([plain(0)])) == 1


def test_refusals():
    with pytest.raises(TypeError, match="'sed'"):
        nl.fit_many([plain(0)], sed=1)
    for arguments, options in [([plain(0)], {}), ([[], 4], {}), ([[]], {"mode": "fast"})]:
        with pytest.raises(nl.ModelError):
            nl.fit_many(*arguments, **options)


class Fatal(str):
    """A formula that kills the process which unpickles it."""

    def __reduce__(self):
        return os._exit, (1,)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_worker_that_dies_costs_only_its_own_fit():
    models = [plain(0), Fatal("y ~ 1"), plain(1), plain(2), plain(3)]
    with ProcessPoolExecutor(2) as pool, pytest.warns(nl.ModelWarning, match="1 of 5 fits failed"):
        batch = nl.fit_many(models, pool, mode="laplace")
    assert list(batch) == [0, 2, 3, 4]
    assert batch[4].summary().equals(nl.laplace(plain(3)).summary())
