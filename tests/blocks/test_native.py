"""Compiled blocks, against the same block in Python."""

import ctypes
import pickle
import shutil
import subprocess
from pathlib import Path

import nestlap as nl
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

N = 30
STEP = sparse.csc_array(np.roll(np.eye(N), 1, axis=0))
RING = STEP + STEP.T
GRAPH = (RING + 2 * sparse.eye_array(N, format="csc")).sorted_indices()
OPTIONS = {"init": {"log_sigma": 0.0, "atanh_rho": 0.0}, "graph": GRAPH, "data": GRAPH.data == 2}


def python_block():
    def precision(theta):
        rho = np.tanh(theta[1])
        return ((1 + rho**2) * sparse.eye_array(N) - rho * RING) * np.exp(-2 * theta[0])

    return nl.tgmrf(precision, lambda theta: -theta @ theta / 2, OPTIONS["init"], graph=GRAPH)


def assert_same(block):
    theta, expected = [0.4, -0.7], python_block().core
    assert_allclose(block.core.precision(theta)[2], expected.precision(theta)[2])
    assert block.core.log_prior(theta) == pytest.approx(expected.log_prior(theta))


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    if not shutil.which("cc"):
        pytest.skip("no C compiler")
    source, built = Path(__file__).parents[1] / "data/periodic_ar1.c", tmp_path_factory.mktemp("c")
    command = ["cc", "-shared", "-fPIC", "-I", nl.get_include(), source, "-lm"]
    subprocess.run([*command, "-o", built / "block.so"], check=True)
    return ctypes.CDLL(str(built / "block.so"))


def test_from_c(library):
    assert_same(nl.tgmrf_native(library.precision, library.prior, **OPTIONS))


def test_from_numba():
    numba = pytest.importorskip("numba")
    compiled = numba.cfunc("intc(CPointer(f8), i8, CPointer(f8), i8, CPointer(u1))")

    @compiled
    def precision(theta, n_theta, out, n_out, on_diagonal):
        rho = np.tanh(theta[1])
        for k in range(n_out):
            out[k] = np.exp(-2 * theta[0]) * (1 + rho**2 if on_diagonal[k] else -rho)
        return 0

    @compiled
    def prior(theta, n_theta, out, n_out, data):
        out[0] = -(theta[0] ** 2 + theta[1] ** 2) / 2
        return 0

    block = nl.tgmrf_native(precision, prior, **OPTIONS)
    assert_same(block)
    assert_same(pickle.loads(pickle.dumps(block)))


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_a_numba_function_that_raises_ends_the_fit(library):
    @pytest.importorskip("numba").cfunc("intc(CPointer(f8), i8, CPointer(f8), i8, CPointer(u1))")
    def prior(theta, n_theta, out, n_out, data):
        if theta[0] > 0.3:
            raise ValueError("a slip")
        out[0] = np.nan if theta[0] < -1 else 0.0
        return 0

    block = nl.tgmrf_native(library.precision, prior, **OPTIONS)
    with pytest.raises(nl.ModelError, match=r"prior returned 0 but left 1 .*Numba"):
        nl.fit(nl.Model(np.arange(N) ** 2 % 17, None, block, family="poisson"))


def test_a_return_code_is_an_error(library):
    block = nl.tgmrf_native(library.precision, library.prior, **OPTIONS)
    with pytest.raises(nl.FitError, match=r"log_sigma = 101.*Q returned the error code 7"):
        block.core.precision([101.0, 0.0])


def test_bad_arguments(library):
    for changes, message in [
        ({"mu": library.forgetful}, "mu returned 0 but left 30 of its 30"),
        ({"log_det": library.prior, "init": [1, 0]}, "factorising"),
        ({"prior": lambda theta: 0}, "use tgmrf"),
        ({"prior": 0}, "use tgmrf"),
        ({"prior": ctypes.CFUNCTYPE(ctypes.c_double)(float)}, "signature"),
        ({"data": [1]}, "data must be"),
        ({"graph": None}, "needs graph"),
    ]:
        with pytest.raises(nl.ModelError, match=message):
            nl.tgmrf_native(**{"Q": library.precision, "prior": library.prior} | OPTIONS | changes)


def test_the_fit_is_that_of_the_closure(library):
    y = np.random.default_rng(0).poisson(np.exp(1 + np.sin(np.arange(N) / 3)))
    blocks = nl.tgmrf_native(library.precision, library.prior, **OPTIONS), python_block()
    fits = [nl.nested_laplace(nl.Model(y, np.ones((N, 1)), b, family="poisson")) for b in blocks]
    native, closure = (fit.summary() for fit in fits)
    assert_allclose(native.iloc[1:], closure.iloc[1:], atol=1e-6)
    # A closure costs more per call, so its coefficient is mixed over fewer points.
    assert_allclose(native.iloc[0], closure.iloc[0], atol=0.01 * closure["sd"].iloc[0])
