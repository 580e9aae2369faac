"""Does the verdict know when nested Laplace is wrong? `python verdict_study.py [SEED [COUNT]]`.

Each model has an intercept and one effect per group, so quadrature gives its exact posterior. A
group's observations enter through their sum, which leaves the posterior and its Laplace
approximation as they are. The error is the larger of those in the means of the intercept and the
sd, in exact posterior sds. Exits 1 if the verdict misses its targets.
"""

import sys

import nestlap as nl
import numpy as np
import pandas as pd
from scipy import special

BETA_SD, SD_RATE = 10.0, 1.0
LARGE = 1000
"""Above this Poisson sum, a group's likelihood is Gaussian in eta to within 1e-6."""


def simulate(rng):
    family = rng.choice(["binomial", "poisson"])
    each = int(np.exp(rng.uniform(0, np.log(21))))
    sd = np.exp(rng.uniform(np.log(0.3), np.log(3)))
    groups = int(np.exp(rng.uniform(np.log(50), np.log(20_000))))
    eta = rng.uniform(-1.5, 1.0) + sd * rng.normal(size=groups)
    poisson = family == "poisson"
    sums = rng.poisson(each * np.exp(eta)) if poisson else rng.binomial(each, special.expit(eta))
    return {"family": str(family), "each": each, "sd": sd, "groups": groups}, sums


def model(family, each, sums):
    block = nl.iid(np.arange(len(sums)), sd_prior=nl.priors.Exponential(SD_RATE), name="g")
    size = {"offset": np.log(each)} if family == "poisson" else {"n_trials": each}
    X = pd.DataFrame({"Intercept": np.ones(len(sums))})
    return nl.Model(sums, X, block, family=family, beta_prior=nl.priors.Normal(0, BETA_SD), **size)


def log_posterior(family, each, sums, beta, sd):
    """On the grid of `beta` by `sd`, up to a constant."""
    values, counts = np.unique(sums, return_counts=True)
    poisson, small = family == "poisson", values <= LARGE
    reach, step = 7 * sd[-1], 0.02 if poisson else max(0.02, sd[0] / 3)
    eta = np.arange(beta[0] - reach, min(beta[-1] + reach, 12 if poisson else np.inf), step)
    logs = values[small, None] * eta - each * (np.exp(eta) if poisson else np.logaddexp(0, eta))
    likelihood = np.exp(logs - logs.max(axis=1, keepdims=True))
    centre = special.digamma(values[~small, None]) - np.log(each)
    total = np.empty((len(beta), len(sd)))
    for k, s in enumerate(np.maximum(sd, 0.015)):
        mixed = likelihood @ np.exp(-0.5 * ((eta[:, None] - beta) / s) ** 2) / s
        v = s**2 + special.polygamma(1, values[~small, None])
        total[:, k] = counts[small] @ np.log(mixed + 1e-300)
        total[:, k] -= 0.5 * counts[~small] @ ((centre - beta) ** 2 / v + np.log(v))
    return total - 0.5 * (beta[:, None] / BETA_SD) ** 2 - SD_RATE * sd


def exact(family, each, sums, mean, spread, points=40):
    """The means and sds of the intercept and the sd, on a grid moved until it holds them."""
    middles = (np.arange(points) + 0.5) / points
    for _ in range(30):
        low, high = np.maximum(mean - 7 * spread, [-np.inf, 0]), mean + 8 * spread
        axes = low[:, None] + (high - low)[:, None] * middles
        logs = log_posterior(family, each, sums, *axes)
        weights = special.softmax(logs)
        margins = np.array([weights.sum(axis=1), weights.sum(axis=0)])
        found = (margins * axes).sum(axis=1)
        sds = np.sqrt((margins * (axes - found[:, None]) ** 2).sum(axis=1))
        if (abs(found - mean) < sds).all() and (abs(np.log(sds / spread)) < 0.2).all():
            return found, sds
        mean, spread = (
            found,
            np.maximum(sds, spread * np.where(abs(found - mean) > 5 * spread, 2, 0.5)),
        )
    raise RuntimeError("the quadrature did not settle")


def study(seed, count):
    rng, rows = np.random.default_rng(seed), []
    for _ in range(count):
        row, sums = simulate(rng)
        fit = nl.nested_laplace(model(row["family"], row["each"], sums))
        got, report = fit.summary(), fit.diagnostics()
        mean, sd = exact(row["family"], row["each"], sums, got["mean"].values, got["sd"].values)
        row["error"] = np.max(abs(got["mean"].values - mean) / sd)
        rows.append(row | {"bias": report.laplace_bias, "verdict": report.reliability})
    return pd.DataFrame(rows)


if __name__ == "__main__":
    seed, count = (int(value) for value in [*sys.argv[1:], *["2027", "400"][len(sys.argv) - 1 :]])
    table = study(seed, count)
    error = pd.cut(table.error, [0, 0.1, 0.25, np.inf], labels=["< 0.1", "0.1 to 0.25", "> 0.25"])
    counts = pd.crosstab(error, table.verdict.str.split(":").str[0])
    share = counts["reliable"] / counts.sum(axis=1)
    print(counts.assign(**{"share reliable": share.round(3)}))
    sys.exit(bool(share["> 0.25"] > 0 or share["< 0.1"] < 0.9))
