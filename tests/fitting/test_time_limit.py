"""A time limit and Ctrl-C leave the best fit so far."""

import os
import signal
import time

import nestlap as nl
import numpy as np
import pytest
import reference_models as ref
from nestlap import control
from nestlap.priors import Normal


def zeros():
    """A model whose one coefficient is so skewed that the default mode samples it."""
    return nl.Model([0] * 10, ref.ones(10), family="poisson", beta_prior=Normal(0, 10))


def slow_zeros():
    def density(y, eta, theta):
        time.sleep(2e-4)
        return y * eta - np.exp(eta), y - np.exp(eta), -np.exp(eta)

    family = nl.families.custom(density, link="log")
    return nl.Model([0] * 10, ref.ones(10), family=family, beta_prior=Normal(0, 10))


@pytest.mark.parametrize("mode", ["auto", "laplace", "nested_laplace", "ep"])
def test_a_limit_that_cuts_the_search_short_gives_an_unreliable_fit(mode):
    fit = nl.fit(ref.epil(), mode=mode, control=nl.Control(time_limit=1e-9))
    report = fit.diagnostics()
    assert report.reliability.startswith("unreliable") and "time limit" in str(report)
    assert np.isfinite(fit.predict().to_numpy()).all()


@pytest.mark.parametrize("mode", ["vi", "imh", "nuts", "exact", "smc"])
def test_a_sampler_with_no_draws_says_so(mode):
    with pytest.raises(nl.FitError, match="time limit passed before there were any draws"):
        nl.fit(ref.epil(), mode=mode, control=nl.Control(time_limit=1e-9))


@pytest.mark.parametrize("model", [ref.epil, zeros])
def test_a_limit_that_is_not_reached_changes_nothing(model):
    limited, free = nl.fit(model(), control=nl.Control(time_limit=3600)), nl.fit(model())
    assert limited.mode == free.mode and limited.summary().equals(free.summary())


def test_a_sampler_keeps_the_draws_that_it_has():
    with pytest.warns(nl.ReliabilityWarning, match="was stopped at"):
        fit = nl.exact(
            slow_zeros(), n_iter=1_000_000, warmup=0, chains=2, control=nl.Control(time_limit=1)
        )
    assert fit.stopped == "time_limit" and 0 < fit.theta_draws.shape[1] < 1_000_000
    assert "until it was stopped" in str(fit)


def test_ctrl_c_during_sampling_keeps_the_approximation(monkeypatch):
    title, sent = control._title, []

    def interrupt_once(label, stage, reason):
        if stage == "sampling" and not sent:
            sent.append(os.kill(os.getpid(), signal.SIGINT))
        return title(label, stage, reason)

    monkeypatch.setattr(control, "_title", interrupt_once)
    with pytest.warns(nl.ReliabilityWarning, match="the best that was reached"):
        fit = nl.fit(slow_zeros(), control=nl.Control(progress=True))
    assert fit.mode in ("nested_laplace", "ep")
    assert not fit.diagnostics().reliability.startswith("reliable")


def test_the_bar_names_the_stage_and_its_reason():
    assert control._title("auto", "sampling", ("bias", 0.314)) == "auto: sampling (for bias 0.31)"


@pytest.mark.parametrize("limit", [0, -1, "60", True])
def test_a_limit_must_be_a_positive_number(limit):
    with pytest.raises(nl.ModelError, match="time_limit must be a positive number"):
        nl.Control(time_limit=limit)
