"""Parameters that are the same as another block's."""

import nestlap as nl
import numpy as np
import pandas as pd
import pytest
from nestlap.priors import Fixed, LogNormal, SameAs, Uniform
from numpy.testing import assert_allclose
from scipy import stats

RNG = np.random.default_rng(0)
D = pd.DataFrame(RNG.random((60, 2)), columns=["e", "n"]).assign(year=np.arange(60) % 3)
D["y"] = np.sin(5 * D.e) + np.cos(4 * D.n + 2 * D.year) + 0.2 * RNG.normal(size=60)
FORMULA = "y ~ matern(e, n, name='space') + (1 | year) + replicate(matern(e, n), year)"
KNOWN = {"sigma": Fixed(0.2), "year.sd": LogNormal(0, 0.1), "space.sd": Fixed(1)}


def model(**priors):
    named = {name.replace("_", "."): prior for name, prior in priors.items()}
    return nl.Model.from_formula(FORMULA, D, family="gaussian", priors=KNOWN | named)


def test_a_tied_model_is_the_free_one_on_its_diagonal():
    tied, free = model(matern_range=SameAs("space.range")), model(matern_range=LogNormal(1, 2))
    assert tied.theta_names == free.theta_names[:-1]
    for theta in RNG.normal(-0.5, 0.5, (3, 3)):
        spare = stats.norm.logpdf(theta[0], 1, 2)
        assert_allclose(tied.log_marginal(theta), free.log_marginal([*theta, theta[0]]) - spare)


def test_a_tied_fit_reports_predicts_and_saves(tmp_path):
    fit = nl.laplace(model(matern_range=SameAs("space.range")))
    table, new = fit.summary(), D[:5].assign(e=0.5, year=[0, 1, 2, 3, 3])
    assert_allclose(table.loc["matern.range"], table.loc["space.range"])
    reach, year, sd = map(Fixed, np.exp(fit.theta_mean))
    same = nl.laplace(model(space_range=reach, matern_range=reach, year_sd=year, matern_sd=sd))
    fit.save(tmp_path / "fit")
    for each in (fit, nl.load(tmp_path / "fit")):
        assert_allclose(each.predict(new), same.predict(new), atol=1e-6)


@pytest.mark.parametrize(
    ("priors", "message"),
    [
        ({"space_range": SameAs("matern.range")}, "earlier block"),
        ({"matern_range": SameAs("space.rnage")}, "Those are 'space.range'"),
        ({"matern_range": SameAs("space.range"), "space_range": Uniform(1, 2)}, "all positive"),
        ({"sigma": SameAs("year.sd")}, "not for 'sigma'"),
    ],
)
def test_a_tie_that_cannot_hold_is_named(priors, message):
    with pytest.raises(nl.ModelError, match=message):
        model(**priors)
