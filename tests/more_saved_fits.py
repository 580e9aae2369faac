"""Fits whose default priors and discretisation a file of format 1 left to be worked out.

Run with the first release, this writes tests/data/format1_defaults. Beside each file is what the
fit gave, and `stated.json` has the priors and verdicts of these and of tests/data/format1.
"""

import json

import nestlap as nl
import numpy as np
import pandas as pd
import saved_fits
from nestlap import priors as p
from saved_fits import RING, at_mode, results, table
from scipy import sparse

FOLDER = saved_fits.FOLDER.with_name("format1_defaults")


def walk():
    D = sparse.csr_array(np.diff(np.eye(12), axis=0))
    return nl.tgmrf(
        lambda theta: np.exp(theta[0]) * (D.T @ D),
        lambda theta: -0.5 * theta[0] ** 2,
        {"log_tau": 0.0},
        null_space=np.ones((12, 1)),
        name="walk",
    )


def context():
    return saved_fits.context() | {"walk": walk()}


def fitted(formula, family="gaussian", **options):
    given = context() | {"graph": RING}
    return at_mode(nl.Model.from_formula(formula, table(), family=family, context=given, **options))


def many_copies():
    data = pd.DataFrame({"t": np.tile(np.arange(4), 18), "g": np.repeat(np.arange(18), 4)})
    data["y"] = np.sin(np.arange(72.0)) + data.t
    return at_mode(nl.Model.from_formula("y ~ replicate(rw2(t), g)", data, family="gaussian"))


def our_mesh():
    model = nl.Model.from_formula(
        "real ~ matern(east, north, range_prior=Fixed(3))", table(), family="gaussian"
    )
    return at_mode(model)


FITS = {
    "slopes": lambda: fitted("real ~ x + (1 + east | site) + (1 + x || region) + (0 + x | dose)"),
    "areas": lambda: fitted(
        "count ~ car(region, graph=graph) + bym2(region, graph=graph, by=x, name='b')", "poisson"
    ),
    "lines": lambda: fitted(
        "real ~ rw2(t, sd_prior=HalfNormal(1)) + s(east, k=6, by=x) + rw2(north, period=1)"
    ),
    "series": lambda: fitted("real ~ ar1(east, step=0.1) + ar1(t, cyclic=True) + rw1(dose)"),
    "kronecker": lambda: fitted(
        "real ~ kronecker(ar1(t), ar1(day)) + kronecker(icar(region, graph=graph), rw1(t))"
        " + s(x, k=5, by=site)"
    ),
    "walks": lambda: fitted("real ~ kronecker(rw2(dose), rw1(day))"),
    "zeros": lambda: fitted(
        "count ~ x + east + latent(walk, t)",
        "hurdle_poisson",
        zero="~ (1 | site)",
        priors={"x": p.Fixed(0.1), "Intercept": p.Normal(1, 2)},
    ),
    "probit": lambda: fitted(
        "I(count > 2) ~ s(x)", nl.families.Binomial("probit"), weights="share"
    ),
    "many_copies": many_copies,
    "our_mesh": our_mesh,
}


def new_rows(name):
    if name == "many_copies":
        return pd.DataFrame({"t": [0, 2.5, 6], "g": [0, 3, 17]})
    return table(0 if name == "walks" else 2)[::5]


def stated(fit):
    """The priors in words, and a number that depends on every one of them."""
    return {"priors": fit.model.priors(), "log_marginal": fit.model.log_marginal(fit.theta_mean)}


def verdict(fit):
    return [fit.diagnostics().reliability, fit.convergence_status().status]


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for name, make in FITS.items():
        fit = make()
        fit.save(FOLDER / f"{name}.nestlap")
        (FOLDER / f"{name}.json").write_text(json.dumps(results(fit, new_rows(name))) + "\n")
    files = sorted([*saved_fits.FOLDER.glob("*.nestlap"), *FOLDER.glob("*.nestlap")])
    fits = {file.stem: nl.load(file, context()) for file in files}
    found = {name: stated(fit) | {"verdict": verdict(fit)} for name, fit in fits.items()}
    (FOLDER / "stated.json").write_text(json.dumps(found, indent=0) + "\n")
