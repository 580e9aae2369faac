"""Under a cap on memory and time, each stated limit refuses and large ordinary requests fit."""

import os
import subprocess
import sys

import limits
import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's resource limits")


@pytest.fixture(scope="module")
def outcomes():
    command = [sys.executable, limits.__file__, *limits.PAST, *limits.WITHIN]
    env = os.environ | {"OPENBLAS_NUM_THREADS": "1"}  # Each thread reserves address space.
    run = subprocess.run(command, env=env, capture_output=True, text=True, timeout=600)
    lines = [line.split("\t") for line in run.stdout.splitlines()]
    return {name: outcome for name, _, outcome in lines}, run.stderr


@pytest.mark.parametrize("name", limits.PAST)
def test_a_request_past_a_limit_is_refused(outcomes, name):
    assert limits.PAST[name][1] in outcomes[0].get(name, ""), outcomes[1]


@pytest.mark.parametrize("name", limits.WITHIN)
def test_a_large_request_is_met(outcomes, name):
    assert outcomes[0].get(name) == "done", outcomes[1]
