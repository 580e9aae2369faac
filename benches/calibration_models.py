"""The model classes of the calibration study, each with a dense simulator of its prior.

No draw passes through nestlap: parameters come from SciPy, and fields from covariance matrices
that are written out here from the definitions. Covariates, maps and meshes are drawn afresh too.
"""

import sys
from dataclasses import dataclass
from pathlib import Path

import nestlap as nl
import numpy as np
import pandas as pd
from nestlap.priors import LKJ, Exponential, LogNormal, Normal, Uniform
from scipy import interpolate, linalg, sparse, special, stats

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from dense_blocks import icar_covariance, random_map, scaled, walk_structure

SD_MEAN, SLOPE_SD, INTERCEPT_SD = 0.7, 0.5, 0.7
SD, UNIT, SIGNED = Exponential(1 / SD_MEAN), Uniform(0, 1), Uniform(-1, 1)
TRIALS = 10


@dataclass
class Field:
    """A block named `f`, its parameters, and what they imply for the rows of `latent("f")`."""

    block: object
    truth: dict
    covariance: np.ndarray
    """At an sd of 1, if `truth` has an `sd`."""
    design: np.ndarray
    mean: np.ndarray | float = 0.0


def indicators(index):
    return np.eye(index.max() + 1)[index]


def indexed(rng, block, index, covariance, **truth):
    return Field(block, truth | {"sd": rng.exponential(SD_MEAN)}, covariance, indicators(index))


def iid(rng, groups, each):
    index = np.arange(groups).repeat(each)
    return indexed(rng, nl.iid(index, SD, name="f"), index, np.eye(groups))


def slopes(rng, groups=12, each=6):
    index = np.arange(groups).repeat(each)
    Z = pd.DataFrame({"a": 1.0, "b": rng.normal(size=len(index))})
    sd, corr = rng.exponential(SD_MEAN, 2), 2 * rng.beta(2, 2) - 1
    covariance = np.kron(np.outer(sd, sd) * [[1, corr], [corr, 1]], np.eye(groups))
    design = np.hstack([indicators(index) * Z[[term]].to_numpy() for term in Z])
    truth = {"sd[a]": sd[0], "sd[b]": sd[1], "corr[a,b]": corr}
    return Field(nl.slopes(index, Z, SD, LKJ(2), name="f"), truth, covariance, design)


def ar1(rng, n=60):
    t, rho = np.arange(n), rng.uniform(-1, 1)
    return indexed(rng, nl.ar1(t, SD, SIGNED, name="f"), t, linalg.toeplitz(rho**t), rho=rho)


def ar2(rng, n=60):
    t, (first, second) = np.arange(n), rng.uniform(-1, 1, 2)
    correlations = [1, first]
    while len(correlations) < n:  # The equations of Yule and Walker.
        correlations.append(first * (1 - second) * correlations[-1] + second * correlations[-2])
    block = nl.ar(t, 2, sd_prior=SD, pacf_prior=SIGNED, name="f")
    truth = {"pacf[1]": first, "pacf[2]": second}
    return indexed(rng, block, t, linalg.toeplitz(correlations), **truth)


def walk(rng, order, n, each=1, period=None):
    """An open walk of order 2 gets a line too. Its prior is wide and scaled to the data, so it
    cannot be drawn from, but under a Gaussian likelihood the posterior moves with the line."""
    index, t = np.arange(n).repeat(each), np.arange(n, dtype=float)
    t = t if period else t + rng.uniform(0, 0.6, n)
    block = (nl.rw1, nl.rw2)[order - 1](t[index], sd_prior=SD, period=period, name="f")
    field = indexed(rng, block, index, scaled(walk_structure(t, order, period)))
    if order == 2 and not period:
        field.mean = rng.normal() * (t - t.mean()) / t.std()
    return field


def spline(rng, n=60, k=12):
    x, knots = np.linspace(0, 1, n), np.pad(np.linspace(0, 1, k - 2), 3, mode="edge")
    basis = interpolate.BSpline.design_matrix(x, knots, 3).toarray()
    greville = (knots[1:-3] + knots[2:-2] + knots[3:-1]) / 3
    covariance = basis @ scaled(walk_structure(greville, 2)) @ basis.T
    field = indexed(rng, nl.s(x, SD, k=k, name="f"), np.arange(n), covariance)
    field.mean = rng.normal() * (x - 0.5)
    return field


def areal(rng, kind):
    """On three components and, for the intrinsic fields, an island."""
    W = random_map([16, 12, 7] + [1] * (kind in ("icar", "bym2")), rng)
    index, share = np.arange(len(W)), rng.uniform()
    if kind == "icar":
        return indexed(rng, nl.icar(index, W, SD, name="f"), index, icar_covariance(W))
    if kind == "bym2":
        covariance = share * icar_covariance(W) + (1 - share) * np.eye(len(W))
        return indexed(rng, nl.bym2(index, W, SD, UNIT, name="f"), index, covariance, mix=share)
    if kind == "leroux":
        Q = share * (np.diag(W.sum(axis=1)) - W) + (1 - share) * np.eye(len(W))
        block = nl.leroux(index, W, SD, UNIT, name="f")
        return indexed(rng, block, index, np.linalg.inv(Q), mix=share)
    if kind == "sar":
        root = np.linalg.inv(np.eye(len(W)) - share * W / W.sum(axis=1, keepdims=True))
        return indexed(rng, nl.sar(index, W, SD, UNIT, name="f"), index, root @ root.T, rho=share)
    covariance = np.linalg.inv(np.diag(W.sum(axis=1)) - share * W)
    return indexed(rng, nl.car(index, W, SD, UNIT, name="f"), index, covariance, rho=share)


def matern(rng, n=50, side=7):
    """Linear elements on a fixed mesh of the unit square, with the points inside its triangles."""
    cell = np.arange(side**2).reshape(side, side)
    vertices = np.column_stack(np.divmod(cell.ravel(), side)) / (side - 1)
    corner = cell[:-1, :-1].reshape(-1, 1)
    triangles = np.vstack([corner + np.array(k) for k in ([0, side, side + 1], [0, side + 1, 1])])
    mass, stiffness, area = np.zeros(side**2), np.zeros((side**2,) * 2), 0.5 / (side - 1) ** 2
    for nodes in triangles:
        gradients = np.linalg.inv(np.column_stack([np.ones(3), vertices[nodes]]))[1:]
        mass[nodes] += area / 3
        stiffness[np.ix_(nodes, nodes)] += area * gradients.T @ gradients
    design = np.zeros((n, side**2))
    np.put_along_axis(design, rng.choice(triangles, n), rng.dirichlet(np.ones(3), n), axis=1)
    # On a bounded mesh the level's variance grows as the range squared, hence a light tail.
    sd, reach = rng.exponential(SD_MEAN), rng.lognormal(np.log(0.7), 0.4)
    kappa2 = 8 / reach**2
    inverse = np.linalg.inv(kappa2 * np.diag(mass) + stiffness)
    covariance = 4 * np.pi * kappa2 * (inverse * mass) @ inverse
    mesh = nl.mesh(vertices=vertices, triangles=triangles)
    block = nl.matern(design @ vertices, mesh, SD, LogNormal(np.log(0.7), 0.4), name="f")
    return Field(block, {"sd": sd, "range": reach}, covariance, design)


def type_4(rng, regions=10, years=6):
    W, index = random_map([regions], rng), np.arange(regions * years)
    block = nl.kronecker(nl.icar(index // years, W, SD), nl.rw1(index % years), name="f")
    covariance = np.kron(icar_covariance(W), scaled(walk_structure(np.arange(years), 1)))
    return indexed(rng, block, index, covariance)


def closure(rng, n=40):
    """A periodic AR1 whose innovations have the sd `exp(log_sigma)`."""
    ring = np.roll(np.eye(n), 1, axis=0) + np.roll(np.eye(n), -1, axis=0)
    pattern, centre, spread = sparse.csc_array(np.eye(n) + ring), np.array([-0.7, 0.4]), 0.5
    diagonal = pattern.indices == np.arange(n).repeat(3)

    def Q(theta):
        rho = np.tanh(theta[1])
        return np.exp(-2 * theta[0]) * np.where(diagonal, 1 + rho**2, -rho)

    def prior(theta):
        return -0.5 * np.sum((theta - centre) ** 2) / spread**2

    names, theta = ["log_sigma", "atanh_rho"], rng.normal(centre, spread)
    block = nl.tgmrf(Q, prior, dict.fromkeys(names, 0.0), graph=pattern, name="f")
    rho = np.tanh(theta[1])
    covariance = np.exp(2 * theta[0]) * np.linalg.inv((1 + rho**2) * np.eye(n) - rho * ring)
    return Field(block, dict(zip(names, theta, strict=True)), covariance, np.eye(n))


def law(family, eta, values):
    """The distribution of the response, as a SciPy distribution and its arguments."""
    if family == "gaussian":
        return stats.norm, (eta, values["sigma"])
    if family == "negative_binomial":
        return stats.nbinom, (values["phi"], special.expit(np.log(values["phi"]) - eta))
    if family == "gamma":
        return stats.gamma, (values["shape"], 0, np.exp(eta) / values["shape"])
    if family in ("weibull", "loglogistic"):
        times = stats.weibull_min if family == "weibull" else stats.fisk
        return times, (values["shape"], 0, np.exp(eta))
    if family == "poisson":
        return stats.poisson, (np.exp(eta),)
    return stats.binom, (TRIALS if family == "binomial" else 1, special.expit(eta))


# name: (field, family, the prior mean of the intercept)
CLASSES = {
    "iid, binary": (lambda rng: iid(rng, 30, 4), "bernoulli", 0),
    "slopes, Gaussian": (slopes, "gaussian", 0),
    "ar1, sparse counts": (ar1, "poisson", -1),
    "rw1, negative binomial": (lambda rng: walk(rng, 1, 30, 2), "negative_binomial", 1.5),
    "rw2, Gaussian": (lambda rng: walk(rng, 2, 40), "gaussian", 0),
    "cyclic rw2, binary": (lambda rng: walk(rng, 2, 24, 5, 24), "bernoulli", -0.5),
    "s, Gaussian": (spline, "gaussian", 0),
    "icar, counts": (lambda rng: areal(rng, "icar"), "poisson", 2),
    "bym2, sparse counts": (lambda rng: areal(rng, "bym2"), "poisson", -0.5),
    "car, binomial": (lambda rng: areal(rng, "car"), "binomial", 0),
    "matern, counts": (matern, "poisson", 1),
    "icar x rw1, counts": (type_4, "poisson", 1),
    "closure, counts": (closure, "poisson", 1),
    "ar(2), binomial": (ar2, "binomial", 0),
    "leroux, counts": (lambda rng: areal(rng, "leroux"), "poisson", 1),
    "sar, binomial": (lambda rng: areal(rng, "sar"), "binomial", 0),
    "iid, gamma": (lambda rng: iid(rng, 15, 4), "gamma", 1),
    "iid, Weibull": (lambda rng: iid(rng, 15, 4), "weibull", 1),
    "iid, log-logistic": (lambda rng: iid(rng, 15, 4), "loglogistic", 1),
}


@dataclass
class Replicate:
    """A model, and the true values of its parameters and of its field `f`."""

    model: nl.Model
    truth: dict
    family: str
    y: np.ndarray
    x: np.ndarray
    design: np.ndarray

    def log_likelihood(self, values):
        """At the truth, or at each of some draws."""
        scalars = {name: np.asarray(values[name])[..., None] for name in self.truth if name != "f"}
        eta = scalars["Intercept"] + scalars["x"] * self.x + values["f"] @ self.design.T
        distribution, arguments = law(self.family, eta, scalars)
        density = getattr(distribution, "logpdf", None) or distribution.logpmf
        return density(self.y, *arguments).sum(axis=-1)


def simulate(name, seed):
    """One replicate of a class: `y ~ 1 + x + f`, with everything drawn from its prior."""
    make, kind, centre = CLASSES[name]
    rng = np.random.default_rng([seed, *name.encode()])
    field = make(rng)
    roots, vectors = linalg.eigh(field.covariance)
    roots[roots < 1e-12 * roots[-1]] = 0
    shocks = vectors @ (np.sqrt(roots) * (vectors.T @ rng.normal(size=len(roots))))
    f = field.mean + field.truth.get("sd", 1) * shocks
    truth = {"Intercept": rng.normal(centre, INTERCEPT_SD), "x": rng.normal(0, SLOPE_SD), "f": f}
    prefix = "" if make is closure else "f."
    truth |= {prefix + key: value for key, value in field.truth.items()}
    family = kind
    if kind == "gaussian":
        family, truth["sigma"] = nl.families.Gaussian(SD), rng.exponential(SD_MEAN)
    if kind == "negative_binomial":
        family, truth["phi"] = nl.families.NegativeBinomial(LogNormal(1, 1)), rng.lognormal(1, 1)
    if kind in ("gamma", "weibull", "loglogistic"):
        family = type(nl.families.resolve(kind))(shape_prior=LogNormal(0.7, 0.4))
        truth["shape"] = rng.lognormal(0.7, 0.4)
    x = rng.normal(size=len(field.design))
    distribution, arguments = law(
        kind, truth["Intercept"] + truth["x"] * x + field.design @ f, truth
    )
    y = distribution.rvs(*arguments, random_state=rng)
    model = nl.Model(
        y,
        pd.DataFrame({"Intercept": 1.0, "x": x}),
        field.block,
        family=family,
        n_trials=TRIALS if kind == "binomial" else None,
        beta_prior={"Intercept": Normal(centre, INTERCEPT_SD), "x": Normal(0, SLOPE_SD)},
    )
    return Replicate(model, truth, kind, y, x, field.design)
