"""Looks for cliffs: default fits that cost far more than one Gaussian at the mode, or that fail.

`python benches/cliffs.py [--rows 1000 10000 100000] [--seeds 3] [--only WORD ...]` fits every
family with every structure, each in a process of its own. It prints the default fit's CPU time over
that of `mode="laplace"`, its mode, its verdict and its peak memory, and exits 1 at any cliff.
"""

import argparse
import itertools
import multiprocessing
import resource
import sys
import time
import warnings

import nestlap as nl
import numpy as np
import pandas as pd
from scipy.special import expit

RATIO, SLOW = 40, 0.5
"""A fit is a cliff if it takes this many times as long as the point fit, and over these seconds."""


def shares(rng, eta):
    return rng.beta(20 * expit(eta), 20 * expit(-eta)).clip(1e-6, 1 - 1e-6)


def kept(rng, eta):
    return rng.random(len(eta)) > 0.25


FAMILIES = {
    "gaussian": lambda rng, eta: rng.normal(eta),
    "student_t": lambda rng, eta: eta + rng.standard_t(4, len(eta)),
    "bernoulli": lambda rng, eta: rng.binomial(1, expit(eta)),
    "binomial": lambda rng, eta: rng.binomial(10, expit(eta)),
    "beta_binomial": lambda rng, eta: rng.binomial(10, shares(rng, eta)),
    "beta": shares,
    "poisson": lambda rng, eta: rng.poisson(np.exp(1 + eta)),
    "negative_binomial": lambda rng, eta: rng.negative_binomial(3, 3 / (3 + np.exp(1 + eta))),
    "zero_inflated_poisson": lambda rng, eta: kept(rng, eta) * rng.poisson(np.exp(1 + eta)),
    "gamma": lambda rng, eta: rng.gamma(3, np.exp(eta) / 3),
    "lognormal": lambda rng, eta: rng.lognormal(eta, 0.5),
    "weibull": lambda rng, eta: np.exp(eta) * rng.weibull(1.5, len(eta)),
    "tweedie": lambda rng, eta: rng.gamma(2 * rng.poisson(np.exp(eta / 2)), np.exp(eta / 2) / 2),
    "hurdle_gamma": lambda rng, eta: kept(rng, eta) * rng.gamma(3, np.exp(eta) / 3),
    "ordinal": lambda rng, eta: np.digitize(rng.logistic(eta), [-1.5, 0, 1.5]),
}
STRUCTURES = {
    "groups": ("(1 | g)", ["g"]),
    "crossed": ("(1 | g) + (1 | h) + (1 | k)", ["g", "h", "k"]),
    "slopes": ("(1 + x | g)", ["g", "slope"]),
    "smooths": ("s(u) + s(v)", ["curve"]),
    "series": ("ar1(t)", ["wave"]),
    "forecast": ("rw2(t) + seasonal(t, 12, name='season')", ["wave", "season"]),
    "map": ("bym2(cell, graph)", ["surface"]),
    "points": ("matern(e, n)", ["surface"]),
    "map_by_year": ("bym2(cell, graph) + rw1(k) + (1 | cell:k)", ["surface", "k"]),
}
"""Each structure's terms, and the effects that its data hold."""


def simulate(rng, rows):
    """Every structure's columns, their effects, and the edges of a square map."""
    side = int(np.sqrt(rows / 10))
    levels = {"g": rows // 10, "h": 30, "k": 6, "t": rows // 5, "cell": side**2}
    data = pd.DataFrame({name: rng.integers(count, size=rows) for name, count in levels.items()})
    data["x"], (data["u"], data["v"]) = rng.normal(size=rows), rng.random((2, rows))
    data[["e", "n"]] = rng.random((side**2, 2))[data.cell] + np.transpose(
        np.divmod(data.cell, side)
    )
    effects = {name: 0.5 * rng.normal(size=levels[name])[data[name]] for name in "ghk"}
    effects["slope"] = 0.3 * rng.normal(size=levels["g"])[data.g] * data.x
    effects["curve"] = 0.7 * np.sin(6 * data.u) + 0.5 * data.v
    effects["wave"] = 0.6 * np.sin(data.t / 15)
    effects["season"] = 0.4 * np.cos(2 * np.pi * data.t / 12)
    effects["surface"] = np.sin(5 * data.e / side) * np.cos(4 * data.n / side)
    cell = np.arange(side**2).reshape(side, side)
    first, second = (np.r_[cell[part].ravel(), cell.T[part].ravel()] for part in np.s_[1:, :-1])
    return data, effects, pd.DataFrame({"a": first, "b": second})


def measure(case):
    """The seconds of the point fit and of the default one, its mode, its verdict and the MB."""
    family, structure, rows, seed, limit = case
    rng, (terms, present) = np.random.default_rng(seed), STRUCTURES[structure]
    data, effects, graph = simulate(rng, rows)
    eta = np.asarray(0.3 * data.x + sum(effects[name] for name in present))
    data["y"] = FAMILIES[family](rng, eta)
    options = {
        "family": family,
        "context": {"graph": graph},
        "control": nl.Control(time_limit=limit),
    }
    options |= {"n_trials": 10} if family in ("binomial", "beta_binomial") else {}
    seconds = []
    for mode in ("laplace", "auto"):
        began = time.process_time()
        try:
            with warnings.catch_warnings(action="ignore"):
                fit = nl.fit(f"y ~ x + {terms}", data, mode=mode, **options)
        except (nl.FitError, nl.ModelError) as error:
            return np.nan, np.nan, "failed", str(error)[:80], np.nan
        seconds.append(time.process_time() - began)
    memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return *seconds, fit.mode, fit.diagnostics().reliability.split(":")[0], memory


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[1000, 10_000, 100_000])
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--time-limit", type=float, default=300)
    parser.add_argument("--only", nargs="+", default=[], help="families or structures")
    args = parser.parse_args()
    names = (
        [n for n in table if n in args.only] or list(table) for table in (FAMILIES, STRUCTURES)
    )
    cases = list(itertools.product(*names, args.rows, range(args.seeds), [args.time_limit]))
    nl.fit("y ~ x", pd.DataFrame({"x": range(5), "y": [1, 3, 2, 5, 4]}), family="gaussian")
    cliffs = 0
    with multiprocessing.get_context("fork").Pool(1, maxtasksperchild=1) as pool:
        for case, found in zip(cases, pool.imap(measure, cases), strict=True):
            point, default, mode, verdict, memory = found
            steep = mode == "failed" or (default > SLOW and default > RATIO * point)
            cliffs += steep
            print(
                "{:22}{:12}{:7}{:2}".format(*case),
                f"{default:7.2f} s {default / point:5.0f}x {memory:6.0f} MB  {mode:15}{verdict}",
                "CLIFF" * steep,
                flush=True,
            )
    print(f"{cliffs} cliffs in {len(cases)} fits")
    sys.exit(bool(cliffs))


if __name__ == "__main__":
    main()
