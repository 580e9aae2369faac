"""Priors against SciPy's densities and their own probability statements."""

from itertools import pairwise

import nestlap as nl
import numpy as np
import pytest
from nestlap import priors as p
from scipy import integrate, stats

OWNERS = {
    "sd": lambda prior: nl.iid([0], prior),
    "rho": lambda prior: nl.ar1([0, 1], p.Fixed(1), prior),
    "mix": lambda prior: nl.bym2([0], 1 - np.eye(3), p.Fixed(1), prior),
    "range": lambda prior: nl.matern(np.eye(2), None, p.Fixed(1), prior),
}


def mass_below(core, x):
    """The prior probability of a natural value below `x`, for an increasing transform."""
    low, high = -50.0, 50.0
    for _ in range(60):
        middle = (low + high) / 2
        low, high = (middle, high) if core.report([middle])[0] < x else (low, middle)
    ends = np.linspace(low - 60, low, 31)
    pieces = [(-np.inf, ends[0]), *pairwise(ends)]
    return sum(integrate.quad(lambda t: np.exp(core.log_prior([t])), *span)[0] for span in pieces)


@pytest.mark.parametrize(
    ("owner", "prior", "cdf"),
    [
        ("sd", p.Exponential(2), stats.expon(scale=0.5).cdf),
        ("sd", p.Normal(1, 2), stats.truncnorm(-0.5, np.inf, 1, 2).cdf),
        ("sd", p.StudentT(3, 1, 2), lambda x: 1 - stats.t.sf(x, 3, 1, 2) / stats.t.sf(0, 3, 1, 2)),
        ("sd", p.Laplace(-1, 2), stats.expon(scale=2).cdf),
        ("rho", p.StudentT(1, 0, 1), lambda x: 0.5 + 2 * np.arctan(x) / np.pi),
        ("sd", p.HalfNormal(2), stats.halfnorm(scale=2).cdf),
        ("sd", p.HalfT(3, 2), lambda x: 2 * stats.t(3, scale=2).cdf(x) - 1),
        ("sd", p.LogNormal(-1, 2), stats.lognorm(2, scale=np.exp(-1)).cdf),
        ("sd", p.Gamma(2, 3), stats.gamma(2, scale=1 / 3).cdf),
        ("sd", p.Uniform(0.1, 5), stats.uniform(0.1, 4.9).cdf),
        ("sd", p.OnPrecision(p.Gamma(2, 0.5)), lambda x: stats.gamma(2, scale=2).sf(x**-2)),
        ("sd", p.OnPrecision(p.LogNormal(1, 2)), stats.lognorm(1, scale=np.exp(-0.5)).cdf),
        ("rho", p.Uniform(-5, 5), stats.uniform(-1, 2).cdf),
        ("rho", p.LKJ(3), stats.beta(3, 3, -1, 2).cdf),
        ("rho", p.Normal(0, 0.5), stats.truncnorm(-2, 2, 0, 0.5).cdf),
        ("rho", p.Beta(2, 5), stats.beta(2, 5).cdf),
        ("mix", p.Beta(0.5, 0.5), stats.beta(0.5, 0.5).cdf),
        ("mix", p.Exponential(2), stats.truncexpon(2, scale=0.5).cdf),
    ],
)
def test_a_prior_has_its_distribution_on_the_natural_scale(owner, prior, cdf):
    core = OWNERS[owner](prior).core
    assert [mass_below(core, x) for x in (0.2, 0.9)] == pytest.approx(cdf(np.array([0.2, 0.9])))
    (_, start, lower, upper), *_ = core.axes()
    assert np.isfinite(core.log_prior([start])) and (lower, upper) == (-np.inf, np.inf)


@pytest.mark.parametrize(
    ("owner", "prior", "x", "mass"),
    [
        ("sd", p.PCSd(1, 0.01), 1, 0.99),
        ("rho", p.PCCorrelation(0.6, 0.1), -0.6, 0.05),
        ("mix", p.PCMix(0.3, 0.5), 0.3, 0.5),
        ("range", p.PCRange(3, 0.2), 3, 0.2),
    ],
)
def test_penalised_complexity_priors_keep_their_statements(owner, prior, x, mass):
    assert mass_below(OWNERS[owner](prior).core, x) == pytest.approx(mass, rel=1e-5)


def test_a_fixed_parameter_leaves_theta():
    block = nl.iid([0], p.OnPrecision(p.Fixed(4)))
    assert block.theta_dim == 0 and block.core.precision([])[2] == pytest.approx([4])


def test_priors_read_well():
    assert str(p.OnPrecision(p.Gamma(1, 5e-5))) == "Gamma(shape=1, rate=5e-05) on 1/sd^2"


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: p.Normal(0, -1), "sd must be a finite positive number"),
        (lambda: p.Fixed(np.nan), "finite"),
        (lambda: p.Exponential("1"), "rate"),
        (lambda: p.Uniform(1, 1), "Fixed"),
        (lambda: p.PCSd(1, 5), "between 0 and 1"),
        (lambda: OWNERS["sd"](p.Fixed(0)).core, "cannot be fixed at 0"),
        (lambda: OWNERS["sd"](p.Uniform(-2, -1)).core, "does not fit"),
        (lambda: OWNERS["rho"](p.OnPrecision(p.Gamma(1, 1))).core, "rho is between -1 and 1"),
    ],
)
def test_bad_priors_are_named(make, message):
    with pytest.raises(nl.ModelError, match=message):
        make()
