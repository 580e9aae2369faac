"""Small fits that between them hold every stored class.

`python tests/saved_fits.py` writes them to tests/data/format1, with what each gave when it was
saved. The files of a released format are never written again: later releases must open them.
"""

import json
from pathlib import Path

import nestlap as nl
import numpy as np
import pandas as pd
from nestlap import priors as p
from scipy import sparse

FOLDER = Path(__file__).parent / "data" / "format1"
N = 24
RING = {name: ["abcdef"[k - 1], "abcdef"[(k + 1) % 6]] for k, name in enumerate("abcdef")}


def table(shift=0):
    """The same numbers on every platform and with every version of NumPy."""
    k = np.arange(N)
    u, x = (k * 0.618034 + 0.3) % 1, np.round(np.sin(k * 1.7 + shift), 3)
    columns = {
        "x": x,
        "east": np.round(u, 3),
        "north": np.round((k * 0.414214) % 1, 3),
        "real": np.round(x + 2 * u + k % 4, 3),
        "count": np.floor(7 * u) * (k % 5 > 0),
        "share": np.round(0.1 + 0.8 * u, 3),
        "site": np.array(["Åre", "Köln", "São Paulo", "東京"])[k % 4],
        "dose": pd.Categorical.from_codes(k % 3, ["low", "mid", "high"], ordered=True),
        "region": np.array(list(RING))[k % 6],
        "day": pd.Timestamp("2024-03-28", tz="Europe/Oslo") + pd.to_timedelta(k // 4 + shift, "D"),
        "t": k // 3 + shift,
    }
    return pd.DataFrame(columns, pd.Index([f"row {i}" for i in k], name="id"))


def field():
    def Q(theta):
        return np.exp(theta[0]) * sparse.eye_array(N)

    return nl.tgmrf(Q, lambda theta: -0.5 * theta[0] ** 2, {"log_tau": 0.0}, name="field")


def family():
    def f(y, eta, theta):
        return y * eta - np.exp(eta), y - np.exp(eta), -np.exp(eta)

    return nl.families.custom(f, link="log", discrete=True, name="counts")


def context():
    """What the files cannot hold."""
    return {"field": field(), "counts": family(), "cube": lambda x: x**3}


def model(formula, family, **options):
    return nl.Model.from_formula(
        formula, table(), family=family, context={"graph": RING, "k": 2.0} | context(), **options
    )


def at_mode(model):
    """With theta given, a fit holds no cloud of it, and its file is small."""
    return nl.laplace(model, theta=nl.laplace(model).mode_theta)


def areal(**options):
    formula = "count ~ scale(x) + dose + offset(log(k * share)) + bym2(region, graph=graph)"
    priors = {"region.sd": p.PCSd(1, 0.01), "region.mix": p.PCMix(0.5, 0.5)}
    priors["scale(x)"] = p.Normal(0, 1)
    return nl.fit(model(formula, "poisson", priors=priors), **options)


def times():
    formula = "real ~ poly(x, 2) + bs(east, df=3) + ar1(day) + (1 + x | site) + (1 | site:dose)"
    priors = {"day.rho": p.PCCorrelation(0.5, 0.5), "day.sd": p.HalfT(3, 1)}
    priors |= {"sigma": p.HalfNormal(1), "site:dose.sd": p.OnPrecision(p.Gamma(2, 1))}
    priors["site.corr"] = p.LKJ(2)
    return at_mode(model(formula, "gaussian", priors=priors))


def fields():
    terms = "rw1(t) + s(x, k=5) + rw2(share) + icar(region, graph=graph, name='icar')"
    terms += " + car(region, graph=graph, rho_prior=Beta(2, 2), sd_prior=Uniform(0, 2))"
    terms += " + matern(east, north, mesh=mesh, range_prior=PCRange(0.3, 0.5))"
    mesh = nl.mesh(table()[["east", "north"]], max_edge=0.5, buffer=0.3)
    options = {"family": "student_t", "context": {"graph": RING, "mesh": mesh}}
    return at_mode(nl.Model.from_formula(f"real ~ {terms}", table(), **options))


def products():
    data = table()
    block = nl.replicate(nl.ar1(data.t, rho_prior=p.Fixed(0.5)), data.site)
    return nl.nested_laplace(nl.Model(data["count"], data[["x"]], block, family="poisson"))


def scaled():
    both = {"a": model("count ~ (1 | site)", "poisson"), "b": model("share ~ (1 | site)", "beta")}
    return at_mode(nl.joint(both, scales={"b": {"site": p.LogNormal(0, 1)}}))


def families():
    f = nl.families
    counts = [f.NegativeBinomial, f.ZeroInflatedPoisson, f.ZeroInflatedNegativeBinomial]
    counts += [f.HurdlePoisson, f.HurdleNegativeBinomial]
    shares = [f.Gamma, f.LogNormal, f.Weibull, f.HurdleBeta]
    each = [model("count ~ 1", kind()) for kind in counts]
    each += [model("share ~ 1", kind()) for kind in shares]
    each += [model("count ~ 1", kind(), n_trials=9) for kind in (f.Binomial, f.BetaBinomial)]
    each.append(model("I(count > 2) ~ 1", f.Bernoulli()))
    return at_mode(nl.joint({f"y{k}": own for k, own in enumerate(each)}))


def closures():
    return nl.nested_laplace(model("count ~ cube(x) + latent(field, t)", family()))


FITS = {
    "areal": lambda: areal(mode="nested_laplace", grid=3),
    "exact": lambda: areal(mode="exact", n_iter=30, chains=2),
    "imh": lambda: areal(mode="imh", n_iter=12, chains=2),
    "nuts": lambda: areal(mode="nuts", n_iter=12, chains=2),
    "vi": lambda: areal(mode="vi", n_draws=12),
    "times": times,
    "fields": fields,
    "products": products,
    "scaled": scaled,
    "families": families,
    "closures": closures,
}


def results(fit, new=None):
    """What a fit gives, with predictions at new rows."""
    new = table(2)[::5] if new is None else new
    if not fit.model.arms[0].parts[0].formula:
        new = {"X": new[["x"]], fit.model.blocks[0].name: (new.t, new.site)}
    tables = {"summary": fit.summary()}
    tables |= {
        f"latent {block.name}": fit.latent(block.name).iloc[:4] for block in fit.model.blocks
    }
    tables |= {f"new {arm.name}": fit.predict(new, "link", arm=arm.name) for arm in fit.model.arms}
    return {name: [list(map(str, t.index)), t.to_numpy().tolist()] for name, t in tables.items()}


if __name__ == "__main__":
    for name, make in FITS.items():
        fit = make()
        fit.save(FOLDER / f"{name}.nestlap")
        (FOLDER / f"{name}.json").write_text(json.dumps(results(fit)) + "\n")
