"""Models whose exact posteriors are in data/exact, and the comparison with them."""

import json
from pathlib import Path

import nestlap as nl
import numpy as np
import pandas as pd
from nestlap.priors import LKJ, Exponential, LogNormal, Normal, Uniform
from scipy import sparse

DATA = Path(__file__).parent / "data"
BOUNDS = ((np.log(0.3), 0), (np.log(3), np.arctanh(0.9)))
LIMITS = {"mean": 0.1, "sd": 0.1, "quantile": 0.2, "effect mean": 0.15, "effect sd": 0.15}


def normal_prior(theta):
    return -0.5 * (theta @ theta + len(theta) * np.log(2 * np.pi))


def ring(n, **options):
    step = sparse.csc_array(np.roll(np.eye(n), 1, axis=0))
    neighbours, identity = step + step.T, sparse.eye_array(n, format="csc")

    def Q(theta):
        rho = np.tanh(theta[1])
        return np.exp(-2 * theta[0]) * ((1 + rho**2) * identity - rho * neighbours)

    init = {"log_sigma": 0.0, "atanh_rho": np.arctanh(0.3)}
    return nl.tgmrf(Q, normal_prior, init, name="ring", **options)


def ones(n):
    return pd.DataFrame({"Intercept": np.ones(n)})


def periodic_ar1(beta_sd=10, bounds=BOUNDS):
    y = pd.read_csv(DATA / "periodic_ar1.csv").y
    block = ring(len(y), bounds=bounds)
    return nl.Model(y, ones(len(y)), block, family="poisson", beta_prior=Normal(0, beta_sd))


def nc_sids():
    sids = nl.datasets.nc_sids()
    d, position = sids.data, {name: k for k, name in enumerate(sids.data.county)}
    W = np.zeros((len(d), len(d)))
    for a, b in pd.read_csv(Path(nl.datasets.__file__).parent / "nc_sids_edges.csv").values:
        W[position[a], position[b]] = W[position[b], position[a]] = 1
    W, degree = sparse.csc_array(W), sparse.diags_array(W.sum(axis=1), format="csc")

    def Q(theta):
        return np.exp(-2 * theta[0]) * (degree - W / (1 + np.exp(-theta[1])))

    block = nl.tgmrf(Q, normal_prior, {"log_sigma": 0.0, "logit_rho": 0.0}, name="car")
    X, offset = ones(len(d)).assign(nonwhite=d.nonwhite), np.log(d.expected)
    return nl.Model(d.deaths, X, block, family="poisson", offset=offset, beta_prior=Normal(0, 10))


def _mixed(formula, data, groups, **options):
    priors = {f"{group}.sd": Exponential(1) for group in groups} | options.pop("priors", {})
    formula += "".join(f" + (1 | {group})" for group in groups)
    options.setdefault("beta_prior", Normal(0, 10))
    return nl.Model.from_formula(formula, data, priors=priors, **options)


def discoveries():
    priors = {"year.sd": Exponential(1), "year.rho": Uniform(-1, 1)}
    data = nl.datasets.discoveries().data
    return _mixed("count ~ ar1(year)", data, [], family="poisson", priors=priors)


def epil():
    d = nl.datasets.epil().data
    base, age = np.log(d.base / 4), np.log(d.age)
    d = d.assign(base=base - base.mean(), age=age - age.mean(), visit=np.arange(len(d)))
    d = d.assign(trt=(d.trt == "progabide") * 1.0)
    return _mixed("y ~ base + trt + age + V4", d, ["subject", "visit"], family="poisson")


def cbpp():
    d = nl.datasets.cbpp().data
    d = d.assign(**{f"period{k}": (d.period == k) * 1.0 for k in (2, 3, 4)})
    formula = "incidence ~ period2 + period3 + period4"
    return _mixed(formula, d, ["herd"], family="binomial", n_trials="size")


def salamanders():
    d = nl.datasets.salamanders().data
    d = d.assign(mined=(d.mined == "yes") * 1.0)
    family = nl.families.NegativeBinomial(phi_prior=LogNormal(0, 1))
    return _mixed("count ~ mined + cover", d, ["site", "spp"], family=family)


def sleepstudy():
    d, wide = nl.datasets.sleepstudy().data, Exponential(0.02)
    X = ones(len(d)).assign(Days=d.Days)
    block = nl.slopes(d.Subject, X, sd_prior=wide, corr_prior=LKJ(1), name="Subject")
    family = nl.families.Gaussian(sigma_prior=wide)
    return nl.Model(d.Reaction, X, block, family=family, beta_prior=Normal(0, 1000))


def toenail():
    d = nl.datasets.toenail().data
    d = d.assign(both=d.terbinafine * d.time)
    return _mixed("severe ~ terbinafine + time + both", d, ["patient"], family="binomial")


TAME = [periodic_ar1, nc_sids, discoveries, epil, cbpp, salamanders, sleepstudy]


def errors(fit, name, folder="exact"):
    """The worst errors, in exact posterior sds or as a share of an sd."""
    exact = json.loads((DATA / folder / f"{name}.json").read_text())
    want = pd.DataFrame(exact["summary"]).T
    gap = (fit.summary().loc[want.index] - want).div(want["sd"], axis=0).abs()
    true = pd.concat([pd.DataFrame(block) for block in exact["latent"].values()])
    got = pd.concat([fit.latent(block) for block in exact["latent"]])
    effects = abs(got[["mean", "sd"]].values - true[["mean", "sd"]].values) / true[["sd"]].values
    worst = [gap["mean"].max(), gap["sd"].max(), gap.filter(like="q").max(axis=None)]
    return dict(zip(LIMITS, [*worst, *effects.max(axis=0)], strict=True))


def assert_exact(fit, name, folder="exact"):
    room = 1 if fit.mode in ("nested_laplace", "ep") else 1.5
    found = errors(fit, name, folder)
    assert all(found[key] <= room * limit for key, limit in LIMITS.items()), found
