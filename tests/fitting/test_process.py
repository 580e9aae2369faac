"""Threads, forks, interrupts and failures inside callbacks."""

import io
import multiprocessing
import os
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import nestlap as nl
import numpy as np
import pytest
import reference_models as ref
from closures import watched
from scipy import sparse


def lattice(side=40):
    line = sparse.eye_array(side, k=1) + sparse.eye_array(side, k=-1)
    wave = np.sin(np.arange(side) / 5)
    y = np.random.default_rng(0).poisson(np.exp(1 + np.outer(wave, wave).ravel()))
    block = nl.bym2(np.arange(side**2), sparse.kronsum(line, line))
    return nl.Model(y, ref.ones(side**2), block, family="poisson")


def everything(model, threads=None):
    fit = nl.fit(model, seed=3, control=nl.Control(n_threads=threads))
    parts = [fit.summary(), fit.latent(model.blocks[0].name), fit.predict(), fit.draws(20).beta]
    parts += [[fit.pareto_k, fit.log_evidence], nl.psis(fit.log_marginal).log_weights]
    return np.concatenate([np.ravel(part) for part in parts]).tobytes()


def solo(case):
    return everything(case())


@pytest.mark.parametrize("case", [ref.periodic_ar1, ref.sleepstudy, ref.epil, lattice])
def test_the_same_bits_at_any_thread_count(case):
    model, state = case(), np.random.get_state()[1].copy()
    assert everything(model, 1) == everything(model, 2) == everything(model, 8)
    np.testing.assert_array_equal(np.random.get_state()[1], state)


def test_python_threads_get_their_solo_results():
    models = [ref.periodic_ar1(), ref.cbpp(), ref.nc_sids(), ref.discoveries()]
    with ThreadPoolExecutor(8) as pool:
        together = list(pool.map(everything, models * 2))
    assert together == [everything(model) for model in models] * 2


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_fork_pool_gives_the_parent_numbers():
    cases = [ref.periodic_ar1, ref.epil]
    want = [solo(case) for case in cases]
    with multiprocessing.get_context("fork").Pool(2) as pool:
        assert pool.map_async(solo, cases).get(300) == want


def test_an_exception_in_a_closure_arrives_as_itself():
    def fail(call):
        if call == 10:
            raise ZeroDivisionError("the tenth")

    model, _ = watched(fail)
    with pytest.raises(ZeroDivisionError, match="the tenth") as caught:
        nl.fit(model)
    assert "fail" in [entry.name for entry in caught.traceback]
    assert nl.nested_laplace(model).converged.all()


def test_an_interrupt_stops_the_workers():
    model, calls = watched(lambda call: call == 50 and signal.raise_signal(signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        nl.nested_laplace(model, grid=1_000_000)
    stopped = len(calls)
    assert stopped < 500_000
    nl.nested_laplace(ref.cbpp())
    assert len(calls) == stopped


def test_an_interrupt_reaches_a_built_in_block():
    model = lattice()
    timer = threading.Timer(0.3, signal.raise_signal, [signal.SIGINT])
    with pytest.raises(KeyboardInterrupt):
        timer.start()
        nl.nested_laplace(model, grid=1000)


@pytest.mark.parametrize("progress", [None, True])
def test_a_bar_appears_on_request_and_never_in_a_pipe(progress, monkeypatch):
    monkeypatch.setattr(sys, "stderr", stream := io.StringIO())
    model, _ = watched(lambda call: call == 5 and threading.Event().wait(0.2))
    nl.nested_laplace(model, control=nl.Control(progress=progress))
    assert ("nested Laplace" in stream.getvalue()) == bool(progress)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_memory_stays_flat_over_many_fits():
    def resident(fits):
        for _ in range(fits):
            nl.nested_laplace(model, control=nl.Control(k_samples=25)).summary()
        return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")

    block = nl.iid(np.arange(24) // 4, sd_prior=nl.priors.LogNormal(-1, 0.3))
    model = nl.Model(np.arange(24) + 20, ref.ones(24), block, family="poisson")
    before = resident(200)
    assert resident(2000) - before < 5e6
