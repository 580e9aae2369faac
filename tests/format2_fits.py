"""Small fits of the blocks, families and modes that files of format 1 lack.

`python tests/format2_fits.py NAME ...` writes them to tests/data/format2, with what each gave when
it was saved. The files of a release are never written again: later releases must open them.
"""

import json
import sys

import more_saved_fits
import nestlap as nl
import numpy as np
import saved_fits
from more_saved_fits import stated, verdict
from nestlap import priors as p
from saved_fits import RING, at_mode, results, table

FOLDER = saved_fits.FOLDER.with_name("format2")
context = more_saved_fits.context


def model(formula, family="gaussian", **options):
    given = context() | {"graph": RING, "lags": np.arange(3), "K": 0.5 + np.eye(6)}
    return nl.Model.from_formula(formula, table(), family=family, context=given, **options)


def terms(*each, **options):
    return lambda: at_mode(model("real ~ " + " + ".join(each), **options))


def joined(*models):
    return at_mode(nl.joint({f"y{k}": own for k, own in enumerate(models)}))


def families():
    return joined(
        *(model("share ~ 1", name) for name in ("exponential", "loglogistic", "ordered_beta")),
        *(model("count ~ 1", name) for name in ("tweedie", "hurdle_gamma", "hurdle_lognormal")),
        model("I(count + 1) ~ 1", "truncated_poisson"),
        model("I(count + 1) ~ 1", "truncated_negative_binomial"),
        model("count ~ 1", "occupancy", n_trials=9),
    )


def responses():
    return joined(
        model("dose ~ x", "ordinal"),
        model("dose ~ 1", "categorical"),
        model("Surv(share, I(count > 1)) ~ x", "cox"),
        model("Between(share, share + east) ~ 1", "weibull"),
        model("real ~ 1", se="share"),
        model("real ~ 1", parts={"sigma": "~ x"}),
    )


def counts(**options):
    priors = {"x": p.StudentT(4, 0, 1), "east": p.Laplace(0, 1)}
    return nl.fit(model("count ~ x + east + (1 | site)", "poisson", priors=priors), **options)


FITS = {
    "in_time": terms("ar(t, 2)", "seasonal(day, 3)", "s(east, k=6, period=1)", "rw2(share)"),
    "surfaces": terms("te(east, north, k=4)", "s(x)", "combine(rw1(lags), [x, east, north])"),
    "regions": terms(
        "leroux(region, graph)",
        "sar(region, graph, name='sar')",
        "known(region, covariance=K, labels=['a', 'b', 'c', 'd', 'e', 'f'], name='known')",
        "members([site, dose])",
        "kronecker(iid(site), unstructured(dose), name='traits')",
    ),
    "sites": terms(
        "matern(east, north, anisotropy=True)", "replicate(matern(x, name='copies'), site)"
    ),
    "all_families": families,
    "responses": responses,
    "propagated": lambda: nl.ep(
        model("count ~ x + (1 | site)", "poisson", priors={"site.sd": p.Fixed(1)})
    ),
    "sampled": lambda: counts(mode="exact", n_iter=30, chains=2),
    "own_functions": lambda: at_mode(
        model("count ~ cube(x) + latent(walk, t)", saved_fits.family())
    ),
}


def given(fit):
    """All that must stay as it was."""
    return {"results": results(fit), "verdict": verdict(fit)} | stated(fit)


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for name in sys.argv[1:]:
        fit = FITS[name]()
        fit.save(FOLDER / f"{name}.nestlap")
        (FOLDER / f"{name}.json").write_text(json.dumps(given(fit)) + "\n")
