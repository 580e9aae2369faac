"""The samplers under threads, forks, interrupts and failing closures."""

import multiprocessing
import os
import signal

import nestlap as nl
import numpy as np
import pytest
import reference_models as ref
from closures import watched

SHORT = {"vi": {"n_draws": 100}, "smc": {"n_particles": 200}}
SHORT |= {mode: {"n_iter": 80} for mode in ("imh", "nuts", "exact")}
ENDLESS = {"vi": {"n_draws": 10**6}, "smc": {"n_particles": 10**6}}
ENDLESS |= {mode: {"n_iter": 10**6} for mode in ("imh", "nuts", "exact")}


def bits(mode, threads=None, options=None):
    options = SHORT[mode] if options is None else options
    fit = nl.fit(ref.epil(), mode=mode, seed=5, control=nl.Control(n_threads=threads), **options)
    parts = [fit.theta_draws, fit.summary(), fit.latent("visit"), fit.draws(5).beta]
    return np.concatenate([np.ravel(part) for part in parts]).tobytes()


@pytest.mark.parametrize("mode", SHORT)
def test_the_same_bits_at_any_thread_count(mode):
    assert bits(mode, 1) == bits(mode, 2) == bits(mode, 8)


def test_the_stopping_rule_does_not_depend_on_threads():
    assert bits("exact", 1, {}) == bits("exact", 3, {})


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_fork_pool_gives_the_parent_numbers():
    want = [bits(mode) for mode in SHORT]
    with multiprocessing.get_context("fork").Pool(2) as pool:
        assert pool.map_async(bits, SHORT).get(300) == want


@pytest.mark.parametrize("mode", ENDLESS)
def test_an_interrupt_stops_the_workers(mode):
    model, calls = watched(lambda call: call == 500 and signal.raise_signal(signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        nl.fit(model, mode=mode, **ENDLESS[mode])
    stopped = len(calls)
    assert stopped < 200_000
    assert nl.fit(ref.cbpp(), mode=mode, **SHORT[mode]).mode == mode
    assert len(calls) == stopped


@pytest.mark.parametrize("mode", ENDLESS)
def test_an_exception_in_a_closure_stops_every_chain_and_arrives_as_itself(mode):
    model, calls = watched(lambda call: call == 500 and 1 / 0)
    with pytest.raises(ZeroDivisionError):
        nl.fit(model, mode=mode, **ENDLESS[mode])
    assert len(calls) < 20_000
