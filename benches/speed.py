"""Time the default fit: `python speed.py [memory] [imports] [workloads] [scaling]`.

A time covers building the model, fitting it with diagnostics on, and reading the summaries. It is
the median of several calls after a first one, or the faster of two if a call takes over 3 s.
`scaling` also draws docs/images/scaling.png.
"""

import multiprocessing
import resource
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import nestlap as nl
import numpy as np
import pandas as pd
import simulate
from nestlap import _core
from nestlap.priors import Exponential, Normal, Uniform
from scipy import sparse

SD, BETA = Exponential(1), Normal(0, 10)


def fitted(d, blocks, family="poisson"):
    X = d.filter(regex="^x").assign(Intercept=1.0)
    return nl.Model(d.y, X, blocks, family=family, beta_prior=BETA)


def series(n):
    d = simulate.series(n)
    return lambda: fitted(d, nl.ar1(d.t, sd_prior=SD, rho_prior=Uniform(-1, 1)))


def grouped(n, levels=None, family="poisson"):
    d = simulate.grouped(n, levels or [n // 40], family)
    return lambda: fitted(d, [nl.iid(d[g], sd_prior=SD) for g in d.filter(regex="^g")], family)


def lattice(n, block=nl.bym2):
    side = round(n**0.5)
    line = sparse.eye_array(side, k=1) + sparse.eye_array(side, k=-1)
    d, graph = simulate.lattice(side), sparse.kronsum(line, line, format="csc")
    return lambda: fitted(d, block(d.region, graph, sd_prior=SD))


def closure_car(index, graph, sd_prior):
    degree = sparse.diags_array(graph.sum(axis=0), format="csc")

    def Q(theta):
        return np.exp(-2 * theta[0]) * (degree - graph / (1 + np.exp(-theta[1])))

    return nl.tgmrf(Q, lambda theta: -0.125 * theta @ theta, [0.0, 0.0], obs_idx=index)


WORKLOADS = {
    "map_10k": partial(lattice, 10_000),
    "map_90k": partial(lattice, 90_000),
    "series_100k": partial(series, 100_000),
    "glmm_200k": partial(grouped, 200_000),
    "crossed_100k": partial(grouped, 100_000, [2000, 500], "binomial"),
    "map_100": partial(lattice, 100),
    "glmm_400": partial(grouped, 400),
}
SHAPES = {
    "series": (series, [1_000, 10_000, 100_000, 1_000_000]),
    "grouped": (grouped, [2_000, 20_000, 200_000, 2_000_000]),
    "map": (lattice, [900, 9_000, 90_000]),
}
LARGE = {
    "map_90k": WORKLOADS["map_90k"],
    "closure on 300 x 300": partial(lattice, 90_000, closure_car),
    "ICAR on 1000 x 1000": partial(lattice, 1_000_000, nl.icar),
}


def once(build, threads=None):
    began = time.perf_counter()
    fit = nl.fit(build(), control=nl.Control(n_threads=threads, progress=False))
    fit.summary(), fit.latent(fit.model.blocks[0].name)
    return time.perf_counter() - began


def seconds(build, threads=None):
    if (first := once(build, threads)) > 3:
        return min(first, once(build, threads))
    return float(np.median([once(build, threads) for _ in range(3 if first > 0.1 else 21)]))


def workloads():
    rows = {}
    for name, make in WORKLOADS.items():
        build, job = make(), (nl.Control(), 0, None)
        solves, factors = build().run(lambda c, j=job: _core.nested_laplace(c, None, True, j))[
            "work"
        ]
        one, two = seconds(build, 1), seconds(build, 2)
        rows[name] = {"1 thread": one, "2 threads": two, "gain": one / two, "solves": solves}
        rows[name]["factorisations per solve"] = factors / solves
    print(pd.DataFrame(rows).T.round(3))


def scaling():
    from matplotlib.figure import Figure

    axes = Figure(figsize=(6, 3.6), layout="constrained").subplots()
    for name, (make, sizes) in SHAPES.items():
        times = np.array([seconds(make(n)) for n in sizes])
        print(name, sizes, times.round(3), "growth", (times[1:] / times[:-1]).round(1))
        axes.loglog(sizes, times, "o-", label=name)
    axes.set(xlabel="Observations", ylabel="Seconds for the default fit")
    axes.legend(frameon=False)
    axes.grid(alpha=0.3)
    axes.figure.savefig(Path(__file__).parents[1] / "docs/images/scaling.png", dpi=110)


def peak(name):
    return once(LARGE[name]()), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def memory():
    for name in LARGE:
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            print("{}: {:.1f} s, peak {:.2f} GiB".format(name, *pool.apply(peak, [name])))


def imports():
    script = (
        "import time, numpy, pandas, scipy.sparse, scipy.special; began = time.perf_counter(); "
        "import nestlap; print(time.perf_counter() - began)"
    )
    times = [float(subprocess.check_output([sys.executable, "-c", script])) for _ in range(7)]
    print(f"import nestlap, after NumPy, pandas and SciPy: {np.median(times):.3f} s")


# Memory goes first, since a child process starts with its parent's peak.
PARTS = {part.__name__: part for part in (memory, imports, workloads, scaling)}

if __name__ == "__main__":
    for name in sys.argv[1:] or PARTS:
        PARTS[name]()
