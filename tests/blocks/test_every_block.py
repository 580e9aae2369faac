"""What each structure must do alike: formulas, products, joint models, plots and saving."""

import nestlap as nl
import numpy as np
import pandas as pd
import pytest
from dense_blocks import level_covariance, random_map
from nestlap.priors import Exponential, Fixed
from numpy.testing import assert_allclose

GRAPH = random_map([6])
PEDIGREE = pd.DataFrame({"id": range(6), "sire": [-1, -1, 0, 0, 2, 2], "dam": [-1, -1, 1, 1, 3, 4]})
CONTEXT = {"graph": GRAPH, "inverse": nl.pedigree(PEDIGREE), "lags": np.arange(3)}


def table(seed, start=0):
    rng, n = np.random.default_rng(seed), 48
    d = pd.DataFrame(rng.random((n, 3)), columns=["x", "z", "w"])
    d["t"], d["g"], d["h"] = start + np.arange(n) // 2, np.arange(n) % 6, rng.integers(6, size=n)
    d["trait"] = rng.choice(["milk", "fat"], n)
    return d.assign(y=np.sin(d.t) + d.g / 3 + d.x + 0.5 * rng.normal(size=n))


TERMS = {
    "ar(t, 2)": ["t.sd", "t.pacf[1]", "t.pacf[2]"],
    "seasonal(t, 6)": ["t.sd"],
    "s(t, k=6, period=6.3)": ["t.sd"],
    "s(x, k=6, line=False)": ["x.sd"],
    "te(x, z, k=4)": ["x:z.sd[x]", "x:z.sd[z]"],
    "leroux(g, graph)": ["g.sd", "g.mix"],
    "sar(g, graph)": ["g.sd", "g.rho"],
    "known(g, precision=inverse)": ["g.sd"],
    "members([g, h], weights=[w, 1 - w])": ["g.sd"],
    "combine(rw1(lags, name='lag'), [x, z, w])": ["lag.sd"],
    "kronecker(icar(g, graph), unstructured(trait))": [
        "g:trait.sd[fat]",
        "g:trait.sd[milk]",
        "g:trait.corr[fat,milk]",
    ],
    "kronecker(leroux(g, graph), ar(t, 1))": ["g:t.sd", "g:t.mix", "g:t.pacf[1]"],
    "replicate(seasonal(t, 3), trait)": ["t.sd"],
}


def model(term, d, **options):
    return nl.Model.from_formula(f"y ~ {term}", d, family="gaussian", context=CONTEXT, **options)


@pytest.mark.parametrize("term", TERMS)
def test_a_term_fits_predicts_plots_and_saves_in_any_unit(term, tmp_path):
    d, new = table(0), table(1, start=20)
    fit = nl.laplace(model(term, d))
    assert list(fit.summary().index) == ["Intercept", *TERMS[term], "sigma"]
    assert_allclose(fit.predict(d), fit.predict(), atol=1e-8)
    predicted = fit.predict(new)
    assert_allclose(
        nl.laplace(model(term, d.assign(y=1e3 * d.y))).predict(new) / 1e3, predicted, atol=0.01
    )
    fit.save(tmp_path / "fit")
    loaded = nl.load(tmp_path / "fit")
    assert_allclose(loaded.predict(new), predicted, atol=1e-9)
    assert loaded.latent().equals(fit.latent())
    assert loaded.model.priors() == fit.model.priors()
    pyplot = pytest.importorskip("matplotlib.pyplot")
    assert fit.plot.effect().has_data()
    pyplot.close("all")


@pytest.mark.parametrize("term", TERMS)
def test_each_parameter_takes_a_prior_by_its_name(term):
    default = model(term, table(0)).priors()
    for name in TERMS[term]:
        stated = model(term, table(0), priors={name: Fixed(0.5)})
        assert name not in stated.reported_names
        assert [key for key, words in stated.priors().items() if words != default[key]] == [name]


@pytest.mark.parametrize("term", TERMS)
def test_two_arms_share_a_term_as_one_table_would(term):
    d = table(0)
    both = nl.joint({"a": model(term, d[:30]), "b": model(term, d[30:])}).blocks[0]
    assert_allclose(
        both.design().toarray(), model(term, d).blocks[0].design().toarray(), atol=1e-12
    )


FACTORS = {
    "icar": lambda i: nl.icar(i, random_map([3, 1, 2])),
    "bym2": lambda i: nl.bym2(i, GRAPH),
    "sar": lambda i: nl.sar(i, GRAPH),
    "rw2": nl.rw2,
    "spline": lambda i: nl.s(i, k=5, line=False),
    "ar": lambda i: nl.ar(i, 2),
    "seasonal": lambda i: nl.seasonal(i, 3),
    "known": lambda i: nl.known(i, precision=CONTEXT["inverse"]),
}


@pytest.mark.parametrize("second", FACTORS.values(), ids=FACTORS)
@pytest.mark.parametrize("first", ["icar", "rw2", "ar"])
def test_any_two_blocks_have_a_product(first, second):
    a, b = (
        make(i)
        for make, i in zip([FACTORS[first], second], np.indices((6, 6)).reshape(2, -1), strict=True)
    )
    block = nl.kronecker(a, b)
    theta = np.linspace(0.2, 0.7, block.theta_dim)
    own = level_covariance(b, [0.0, *theta[a.theta_dim :]])
    expected = np.kron(level_covariance(a, theta[: a.theta_dim]), own)
    assert_allclose(level_covariance(block, theta), expected, atol=1e-6)
    assert list(block.priors()) == [block.qualified(name) for name in block.core.reported_names()]


def test_unstructured_gives_each_trait_an_sd_in_either_order():
    i, j = np.indices((6, 2)).reshape(2, -1)
    field, traits = nl.icar(i, GRAPH, name="map"), nl.unstructured(j, name="trait")
    theta, S = [np.log(2), np.log(3), np.arctanh(0.5)], np.array([[4, 3], [3, 9]])
    spatial = level_covariance(field, [0.0])
    assert_allclose(
        level_covariance(nl.kronecker(field, traits), theta), np.kron(spatial, S), atol=1e-9
    )
    assert_allclose(
        level_covariance(nl.kronecker(traits, field), theta), np.kron(S, spatial), atol=1e-9
    )
    stated = nl.kronecker(nl.icar(i, GRAPH, Exponential(2)), traits, name="f").priors()
    assert stated["f.sd[0]"] == stated["f.sd[1]"] == "Exponential(rate=2)"
