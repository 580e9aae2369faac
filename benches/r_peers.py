"""Time everyday models beside the R package that people fit them with now.

    python r_peers.py [--rscript PATH] [--rows N] [WORKLOAD ...]

Each package builds its model from a table in memory and fits it with its defaults. R gives a point
estimate, so nestlap is timed both with `mode="laplace"` and with the default, which integrates.
"""

import argparse
import subprocess
import tempfile
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import nestlap as nl
import numpy as np
import pandas as pd
from point_fits import timed
from scipy.special import expit

PATIENCE = 90
"""The seconds after which R is stopped, and its time is given as a lower bound."""

SCRIPT = """
d <- read.csv(commandArgs(TRUE)[1])
for (name in intersect(c("f", "g", "h", "k"), names(d))) d[[name]] <- factor(d[[name]])
suppressMessages(library({package}))
once <- function() system.time(suppressWarnings(suppressMessages({call})))[["elapsed"]]
seconds <- once()
if (seconds < 3) seconds <- median(replicate(3, once()))
cat(seconds)
"""


@dataclass
class Workload:
    data: pd.DataFrame
    formula: str
    family: str
    package: str
    call: str
    """The R call, in which `{formula}` stands for the formula."""
    options: dict = field(default_factory=dict)


def grouped(rng, n, **factors):
    """Two covariates and some factors, each given as (levels, sd), with their predictor."""
    d = pd.DataFrame(rng.normal(size=(n, 2)), columns=["x", "z"])
    eta = d.to_numpy() @ [0.4, -0.2]
    for name, (levels, sd) in factors.items():
        d[name] = rng.integers(levels, size=n)
        eta = eta + rng.normal(0, sd, levels)[d[name]]
    return d, eta


def logistic(rng, d, eta, formula, call="glmmTMB({formula}, d, family = binomial)"):
    y = rng.binomial(1, expit(eta - 0.5))
    return Workload(d.assign(y=y), formula, "bernoulli", "glmmTMB", call)


def logistic_slopes(rng, n=10_000):
    d, eta = grouped(rng, n, g=(n // 6, 0.7))
    eta += rng.normal(0, 0.3, n // 6)[d.g] * d.x.to_numpy()
    return logistic(rng, d, eta, "y ~ x + z + (1 + x | g)")


def logistic_groups(rng, n=100_000):
    d, eta = grouped(rng, n, g=(n // 4, 0.7), h=(30, 0.5), k=(12, 0.3))
    return logistic(rng, d, eta, "y ~ x + z + (1 | g) + (1 | h) + (1 | k)")


def fixed_factor(rng, n=10_000):
    d, eta = grouped(rng, n, f=(300, 0.4), g=(50, 0.5))
    call = "glmmTMB(y ~ x + z + f + (1 | g), d, family = binomial, sparseX = c(cond = TRUE))"
    return logistic(rng, d, eta, "y ~ x + z + C(f) + (1 | g)", call)


def factor_slopes(rng, n=1200):
    d, _ = grouped(rng, n, f=(6, 0), g=(60, 0))
    effects = rng.normal(0, 0.7, (60, 1)) + rng.normal(0, 0.4, (60, 6))
    d["y"] = rng.normal(0.2 * d.f + effects[d.g, d.f])
    return Workload(d, "y ~ C(f) + (C(f) | g)", "gaussian", "lme4", "lmer(y ~ f + (f | g), d)")


def smooths(rng, n, family):
    u = rng.random((6, n))
    eta = 0.7 * np.sin(6 * u[0]) + 3 * (u[1] - 0.5) ** 2 + 0.6 * u[2] + 0.3 * np.cos(9 * u[5])
    eta += 0.8 * np.exp(-30 * (u[3] - 0.4) ** 2)
    eta -= eta.mean()
    d = pd.DataFrame(u.T).add_prefix("u")
    ours, theirs = (" + ".join(f"s({c}{basis})" for c in d) for basis in ("", ", bs='cr', k=40"))
    d["y"] = rng.normal(eta) if family == "gaussian" else rng.binomial(1, expit(eta - 0.5))
    call = f"bam(y ~ {theirs}, data = d, family = {family}, discrete = TRUE, nthreads = 2)"
    return Workload(d, f"y ~ {ours}", family, "mgcv", call)


def ordinal(rng, n=10_000):
    d, eta = grouped(rng, n, g=(n // 50, 0.6))
    d["y"] = np.digitize(rng.logistic(eta), [-1.5, -0.3, 0.6, 2])
    call = "clmm(ordered(y) ~ x + z + (1 | g), data = d)"
    return Workload(d, "y ~ x + z + (1 | g)", "ordinal", "ordinal", call)


def tweedie(rng, n=10_000):
    d, eta = grouped(rng, n, g=(n // 50, 0.6))
    d["y"] = rng.gamma(rng.poisson(np.exp(eta / 2)), np.exp(eta / 2))
    call = "glmmTMB({formula}, d, family = tweedie)"
    return Workload(d, "y ~ x + z + (1 | g)", "tweedie", "glmmTMB", call)


def dispersion(rng, n=10_000):
    d, eta = grouped(rng, n, g=(n // 50, 0.6))
    d["y"] = rng.normal(eta, np.exp(0.3 * d.x))
    call, options = "glmmTMB({formula}, d, dispformula = ~ x)", {"parts": {"sigma": "~ x"}}
    return Workload(d, "y ~ x + z + (1 | g)", "gaussian", "glmmTMB", call, options)


def cox(rng, n=10_000):
    d, eta = grouped(rng, n, g=(n // 50, 0.6))
    death, end = rng.weibull(1.4, n) * np.exp(-eta / 1.4), rng.uniform(0, 3, n)
    d["t"], d["dead"] = np.minimum(death, end), 1 * (death < end)
    call = "coxph(Surv(t, dead) ~ x + z + frailty(g, distribution = 'gaussian'), d)"
    return Workload(d, "Surv(t, dead) ~ x + z + (1 | g)", "cox", "survival", call)


WORKLOADS = {
    "logistic_slopes": logistic_slopes,
    "logistic_groups": logistic_groups,
    "smooths_gaussian": partial(smooths, n=100_000, family="gaussian"),
    "smooths_binary": partial(smooths, n=10_000, family="binomial"),
    "fixed_factor": fixed_factor,
    "factor_slopes": factor_slopes,
    "ordinal": ordinal,
    "tweedie": tweedie,
    "dispersion": dispersion,
    "cox": cox,
}


def time_nestlap(work, mode):
    def run():
        return [nl.fit(work.formula, work.data, family=work.family, mode=mode, **work.options)]

    return timed(run)[0]


def time_r(work, rscript):
    """R's seconds, and whether they are only a lower bound."""
    with tempfile.TemporaryDirectory() as folder:
        script, data = Path(folder, "fit.R"), Path(folder, "data.csv")
        call = work.call.format(formula=work.formula)
        script.write_text(SCRIPT.format(package=work.package, call=call))
        work.data.to_csv(data, index=False)
        try:
            return float(subprocess.check_output([rscript, script, data], timeout=PATIENCE)), False
        except subprocess.TimeoutExpired:
            return PATIENCE, True


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(WORKLOADS))
    parser.add_argument("--rscript", default="Rscript")
    parser.add_argument("--rows", type=int, help="in place of each workload's own number")
    args = parser.parse_args()
    print("| Model | Rows | R package | R, s | `laplace`, s | Gain | Default, s | Gain |")
    for name in args.names:
        work = WORKLOADS[name](np.random.default_rng(1), **({"n": args.rows} if args.rows else {}))
        theirs, stopped = time_r(work, args.rscript)
        over = "over " * stopped
        ours = [time_nestlap(work, mode) for mode in ("laplace", "auto")]
        cells = [f"`{name}`", f"{len(work.data):,}", work.package, f"{over}{theirs:.3g}"]
        cells += [f"{seconds:.2g} | {over}{theirs / seconds:.1f}x" for seconds in ours]
        print("|", " | ".join(cells), "|", flush=True)
