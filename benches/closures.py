"""Time the periodic AR1 as a SciPy closure and as a compiled block: `python closures.py`.

The fixed grid is the work that tulpa does by default. It is timed from building the block to
reading the summaries. NUTS runs the same chains on either block.
"""

import ctypes
import subprocess
import sys
import tempfile
import timeit
from pathlib import Path

import nestlap as nl
import numpy as np
import pandas as pd
from scipy import sparse

TESTS = Path(__file__).parents[1] / "tests"
sys.path.append(str(TESTS))
import reference_models as ref  # noqa: E402

Y = pd.read_csv(ref.DATA / "periodic_ar1.csv").y


def model(block):
    prior = nl.priors.Normal(0, 10)
    return nl.Model(Y, ref.ones(len(Y)), block, family="poisson", beta_prior=prior)


def fixed_grid():
    control = nl.Control(diagnose_k=False, correct=False)
    fit = nl.nested_laplace(model(ref.ring(len(Y), bounds=ref.BOUNDS)), grid=5, control=control)
    return fit.summary(), fit.latent()


def compiled(folder):
    source, built = ref.DATA / "periodic_ar1.c", Path(folder) / "block.so"
    command = ["cc", "-O2", "-shared", "-fPIC", "-I", nl.get_include(), source, "-lm", "-o", built]
    subprocess.run(command, check=True)
    library, step = ctypes.CDLL(str(built)), np.roll(np.eye(len(Y)), 1, axis=0)
    graph = sparse.csc_array(step + step.T + 2 * np.eye(len(Y)))
    options = {"graph": graph, "data": graph.data == 2, "bounds": ref.BOUNDS}
    return nl.tgmrf_native(library.precision, library.prior, [0, np.arctanh(0.3)], **options)


def median(work, repeat):
    return np.median(timeit.repeat(work, number=1, repeat=repeat))


if __name__ == "__main__":
    print(f"grid=5, no k-hat, no corrections: {1000 * median(fixed_grid, 51):.1f} ms")
    with tempfile.TemporaryDirectory() as folder:
        models = model(ref.ring(len(Y), bounds=ref.BOUNDS)), model(compiled(folder))
        closure, native = (median(lambda m=m: nl.nuts(m, n_iter=500), 3) for m in models)
    print(f"nuts: closure {closure:.2f} s, compiled {native:.3f} s, {closure / native:.1f}x")
