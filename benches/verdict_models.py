"""The simulated models of the study of the verdict, each with a way to its exact posterior.

A kind of model is a function of a random generator. It returns the design in words and numbers, the
model, and a function from a rough fit to the exact means and sds of the summary's rows.
"""

from functools import partial

import nestlap as nl
import numpy as np
import pandas as pd
from nestlap.priors import LKJ, Exponential, Normal
from scipy import special, stats
from scipy.spatial.distance import cdist

BETA_SD, SD_RATE = 10.0, 1.0
BETA, SD = Normal(0, BETA_SD), Exponential(SD_RATE)
LARGE = 1000
"""Above this Poisson sum, a group's likelihood is Gaussian in eta to within 1e-6."""
MAX_ROWS = 20_000


def spread_between(rng, low, high):
    return np.exp(rng.uniform(np.log(low), np.log(high)))


def respond(rng, family, eta):
    return rng.poisson(np.exp(eta)) if family == "poisson" else rng.binomial(1, special.expit(eta))


def ones(n):
    return pd.DataFrame({"Intercept": np.ones(n)})


# One effect a group


def grouped_log_posterior(family, each, sums, beta, sd):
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


def on_grid(family, each, sums, mean, spread, points=40):
    """The means and sds of the intercept and the sd, on a grid moved until it holds them."""
    middles = (np.arange(points) + 0.5) / points
    for _ in range(30):
        low, high = np.maximum(mean - 7 * spread, [-np.inf, 0]), mean + 8 * spread
        axes = low[:, None] + (high - low)[:, None] * middles
        logs = grouped_log_posterior(family, each, sums, *axes)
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


def by_quadrature(family, each, sums, fit):
    rough = fit.summary()
    return on_grid(family, each, sums, rough["mean"].values, rough["sd"].values)


def sums(rng):
    """One row a group, which holds the sum of its observations.

    The posterior and its Laplace approximation are those of the separate rows. Expectation
    propagation would have too easy a task, as it is exact for an effect with one row.
    """
    family = str(rng.choice(["binomial", "poisson"]))
    each, sd = int(spread_between(rng, 1, 21)), spread_between(rng, 0.3, 3)
    count = int(spread_between(rng, 50, 20_000))
    eta = rng.uniform(-1.5, 1.0) + sd * rng.normal(size=count)
    poisson = family == "poisson"
    y = rng.poisson(each * np.exp(eta)) if poisson else rng.binomial(each, special.expit(eta))
    block = nl.iid(np.arange(count), sd_prior=SD, name="g")
    size = {"offset": np.log(each)} if poisson else {"n_trials": each}
    model = nl.Model(y, ones(count), block, family=family, beta_prior=BETA, **size)
    design = {"family": family, "each": each, "sd": sd, "groups": count}
    return design, model, partial(by_quadrature, family, each, y)


def groups(rng, families=("binomial", "poisson"), intercepts=(-1.5, 1.0)):
    """The same with a row for each observation."""
    family = str(rng.choice(families))
    each, sd = int(spread_between(rng, 2, 21)), spread_between(rng, 0.3, 3)
    count = int(spread_between(rng, 50, MAX_ROWS / each))
    g = np.repeat(np.arange(count), each)
    y = respond(rng, family, rng.uniform(*intercepts) + sd * rng.normal(size=count)[g])
    block = nl.iid(g, sd_prior=SD, name="g")
    model = nl.Model(y, ones(len(y)), block, family=family, beta_prior=BETA)
    design = {"family": family, "each": each, "sd": sd, "groups": count}
    return design, model, partial(by_quadrature, family, each, np.bincount(g, y).astype(int))


def no_events(rng):
    """Counts so sparse that most groups have none."""
    return groups(rng, ["poisson"], (-5, -2.5))


# A correlated intercept and slope a group


def slopes_log_posterior(x, y, values):
    """At rows of the two coefficients, the two log sds and the correlation's arctanh."""
    totals, counts = np.unique(y @ np.c_[np.ones(len(x)), x].round(9), axis=0, return_counts=True)
    z = np.mgrid[-5:5.1:0.5, -5:5.1:0.5].reshape(2, -1)
    weights, logs = special.softmax(-0.5 * (z**2).sum(axis=0)), []
    for beta, sd, corr in zip(
        values[:, :2], np.exp(values[:, 2:4]), np.tanh(values[:, 4]), strict=True
    ):
        effects = beta[:, None] + sd[:, None] * [z[0], corr * z[0] + np.sqrt(1 - corr**2) * z[1]]
        scale = np.logaddexp(0, effects[0] + x[:, None] * effects[1]).sum(axis=0)
        likelihood = counts @ np.log(np.exp(totals @ effects - scale) @ weights + 1e-300)
        prior = np.sum(np.log(sd) - SD_RATE * sd - 0.5 * (beta / BETA_SD) ** 2)
        logs.append(likelihood + prior + 2 * np.log1p(-(corr**2)))
    return np.array(logs)


def by_importance(x, y, fit, count=2048):
    """Quadrature over each group's effects, and Sobol points of a wide t for the five unknowns."""
    draws = fit.draws(1000)
    rough = np.column_stack([draws[name] for name in fit.summary().index])
    rough = np.c_[rough[:, :2], np.log(rough[:, 2:4]), np.arctanh(rough[:, 4])]
    t = stats.t(6)
    white = t.ppf(stats.qmc.Sobol(5, seed=0).random(count))
    values = rough.mean(axis=0) + white @ np.linalg.cholesky(np.cov(rough.T)).T
    values[:, 4] = values[:, 4].clip(-15, 15)
    weights = special.softmax(slopes_log_posterior(x, y, values) - t.logpdf(white).sum(axis=1))
    natural = np.c_[values[:, :2], np.exp(values[:, 2:4]), np.tanh(values[:, 4])]
    mean = weights @ natural
    return mean, np.sqrt(weights @ (natural - mean) ** 2)


def slopes(rng):
    each, count = int(rng.integers(3, 9)), int(spread_between(rng, 50, 1000))
    sd = np.array([spread_between(rng, 0.4, 2.5), spread_between(rng, 0.3, 1.5)])
    x = stats.zscore(np.arange(each))
    effects = [rng.uniform(-1.5, 1.0), 0.4] + sd * rng.normal(size=(count, 2))
    y = respond(rng, "binomial", effects[:, :1] + effects[:, 1:] * x)
    X = ones(y.size).assign(x=np.tile(x, count))
    block = nl.slopes(np.repeat(np.arange(count), each), X, SD, LKJ(2), name="g")
    model = nl.Model(y.ravel(), X, block, family="binomial", beta_prior=BETA)
    design = {"family": "binomial", "each": each, "sd": sd[0], "groups": count}
    return design, model, partial(by_importance, x, y)


# Models that no quadrature reaches


def by_sampling(fit):
    summary = nl.exact(fit.model).summary()
    return summary["mean"].values, summary["sd"].values


def sparse_response(rng, effects):
    family = str(rng.choice(["binomial", "poisson"]))
    low, high = (-1.5, 1.0) if family == "binomial" else (-3.0, -1.0)
    return family, respond(rng, family, rng.uniform(low, high) + effects)


def crossed(rng):
    """Each subject meets a few of the items."""
    each, count = int(spread_between(rng, 3, 11)), int(spread_between(rng, 40, 200))
    sd, items = spread_between(rng, 0.5, 2.5), int(spread_between(rng, 10, count))
    g, h = np.repeat(np.arange(count), each), rng.integers(items, size=count * each)
    effects = sd * rng.normal(size=count)[g] + rng.normal(0, spread_between(rng, 0.4, 2), items)[h]
    family, y = sparse_response(rng, effects)
    blocks = [nl.iid(g, sd_prior=SD, name="subject"), nl.iid(h, sd_prior=SD, name="item")]
    model = nl.Model(y, ones(len(y)), blocks, family=family, beta_prior=BETA)
    return {"family": family, "each": each, "sd": sd, "groups": count}, model, by_sampling


def matern(rng):
    each, count = int(spread_between(rng, 1, 5)), int(spread_between(rng, 50, 130))
    sites, sd = rng.random((count, 2)), spread_between(rng, 0.7, 3)
    distance = 8**0.5 * cdist(sites, sites) / spread_between(rng, 0.15, 0.6) + 1e-9
    root = np.linalg.cholesky(distance * special.k1(distance) + 1e-8 * np.eye(count))
    g = np.repeat(np.arange(count), each)
    family, y = sparse_response(rng, sd * (root @ rng.normal(size=count))[g])
    model = nl.Model(
        y, ones(len(y)), nl.matern(sites[g], sd_prior=SD), family=family, beta_prior=BETA
    )
    return {"family": family, "each": each, "sd": sd, "groups": count}, model, by_sampling


KINDS = {kind.__name__: kind for kind in (sums, groups, no_events, slopes, crossed, matern)}
