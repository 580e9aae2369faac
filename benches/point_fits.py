"""Time mode="laplace" beside GPBoost and glmmTMB: `python point_fits.py [WORKLOAD ...]`.

Each package builds its model from a table in memory, fits it with its defaults and gives standard
errors. A time is the median of five calls after a first one, of two if that took over 3 s, and the
first alone if over 20 s. A peer that is not installed is skipped. Exits 1 if a target is missed.
"""

import argparse
import importlib.util
import shutil
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import nestlap as nl
import numpy as np
import simulate

TARGETS = {"GPBoost": 2, "glmmTMB": 5}
WORKLOADS = {"glmm_200k": "poisson", "crossed_100k": "binomial"}

GLMMTMB = """
arguments <- commandArgs(TRUE)
d <- read.csv(arguments[1])
for (g in grep("^g", names(d))) d[[g]] <- factor(d[[g]])
library(glmmTMB)
once <- function() system.time({
  fit <<- glmmTMB(as.formula(arguments[2]), d, family = arguments[3])
  x1 <<- summary(fit)$coefficients$cond["x1", 1:2]
})[["elapsed"]]
seconds <- once()
if (seconds <= 20) seconds <- median(replicate(if (seconds < 3) 5 else 2, once()))
cat(seconds, x1, attr(VarCorr(fit)$cond$g1, "stddev"))
"""


def timed(work):
    """The seconds, followed by the last call's result."""

    def once():
        began = time.perf_counter()
        result = work()
        return time.perf_counter() - began, result

    calls = [once()]
    if (first := calls[0][0]) <= 20:
        calls = [once() for _ in range(5 if first < 3 else 2)]
    return np.median([seconds for seconds, _ in calls]), *calls[-1][1]


def formula(d):
    return "y ~ " + " + ".join(
        [*d.filter(regex="^x"), *(f"(1 | {g})" for g in d.filter(regex="^g"))]
    )


def with_nestlap(d, family):
    """Like each peer, gives the coefficient of x1, its standard error, and the sd of g1."""
    table = nl.fit(formula(d), d, family=family, mode="laplace").summary()
    return table.at["x1", "mean"], table.at["x1", "sd"], table.at["g1.sd", "q50"]


def with_gpboost(d, family):
    import gpboost

    likelihood = "bernoulli_logit" if family == "binomial" else family
    model = gpboost.GPModel(group_data=d.filter(regex="^g").to_numpy(), likelihood=likelihood)
    model.fit(d.y.to_numpy(float), d.filter(regex="^x").assign(one=1.0).to_numpy())
    return *model.get_coef(std_err=True).iloc[:, 0], np.sqrt(model.get_cov_pars().iloc[0, 0])


def time_glmmtmb(rscript, d, family):
    with tempfile.TemporaryDirectory() as folder:
        script, data = Path(folder, "fit.R"), Path(folder, "data.csv")
        script.write_text(GLMMTMB)
        d.to_csv(data, index=False)
        output = subprocess.check_output([rscript, script, data, formula(d), family], text=True)
    return [float(word) for word in output.split()]


def peers(rscript):
    found = {}
    if importlib.util.find_spec("gpboost"):
        found["GPBoost"] = lambda d, family: timed(partial(with_gpboost, d, family))
    else:
        print("GPBoost is skipped: pip install gpboost.")
    probe = [rscript, "-e", "library(glmmTMB)"]
    if shutil.which(rscript) and subprocess.run(probe, capture_output=True).returncode == 0:
        found["glmmTMB"] = partial(time_glmmtmb, rscript)
    else:
        print(f"glmmTMB is skipped: {rscript} cannot load it. Install it, or give --rscript.")
    return found


def line(package, seconds, estimate, error, sd):
    return f"  {package:8}{seconds:8.3f} s   x1 {estimate:.4f} ({error:.4f})   g1.sd {sd:.4f}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(WORKLOADS))
    parser.add_argument("--rscript", default="Rscript")
    parser.add_argument("--rows", type=int, help="keep only this many, for a quick trial")
    args = parser.parse_args()
    others, missed = peers(args.rscript), False
    for name in args.names:
        d, family = simulate.INPUTS[name]().iloc[: args.rows], WORKLOADS[name]
        ours = timed(partial(with_nestlap, d, family))
        print(f"{name}, {len(d):,} rows\n{line('nestlap', *ours)}", flush=True)
        for peer, run in others.items():
            theirs = run(d, family)
            ratio = theirs[0] / ours[0]
            print(f"{line(peer, *theirs)}   {ratio:.1f}x ours (target {TARGETS[peer]})", flush=True)
            missed |= ratio < TARGETS[peer]
    sys.exit(int(missed))
