"""Default fits of coupled, joint and custom likelihoods against NumPyro and against equivalents.

benches/references.py writes the NumPyro posteriors.
"""

import json

import nestlap as nl
import numpy as np
import pandas as pd
import pytest
import reference_models as ref
from closures import poisson
from nestlap.priors import Exponential, LogNormal, Normal, Uniform
from scipy import special

SD, BETA = Exponential(1), Normal(0, 2.5)


def formula(text, data, family, sds=(), priors=None, **options):
    priors = {f"{name}.sd": SD for name in sds} | (priors or {})
    return nl.Model.from_formula(
        text, data, family=family, priors=priors, beta_prior=BETA, **options
    )


def stored(name):
    data = json.loads((ref.DATA / "references" / f"{name}.json").read_text())["data"]
    return {key: np.array(column) for key, column in data.items()}


def salamanders(family, zero, sds=()):
    d = nl.datasets.salamanders().data
    d = d.assign(mined=(d.mined == "yes") * 1.0)
    text = "count ~ mined + cover + (1 | site) + (1 | spp)"
    return formula(text, d, family, ["site", "spp", *sds], zero=zero)


def zero_inflated_poisson():
    return salamanders("zero_inflated_poisson", "~ mined + (1 | spp)", ["zero.spp"])


def zero_inflated_negative_binomial():
    return salamanders(nl.families.ZeroInflatedNegativeBinomial(LogNormal(0, 1)), "~ mined")


def joint():
    d = stored("joint")
    counts = pd.DataFrame({key: d[key] for key in ("week", "x", "cases")})
    assays = pd.DataFrame({"week": d["assay_week"], "level": d["level"]})
    rho = {"week.rho": Uniform(-1, 1)}
    arms = {
        "clinic": formula("cases ~ x + ar1(week)", counts, "poisson", ["week"], rho),
        "sewage": formula("level ~ ar1(week)", assays, nl.families.Gaussian(SD)),
    }
    return nl.joint(arms, scales={"sewage": {"week": Normal(0, 2)}})


def detections(y, eta, theta):
    """The occupancy likelihood of docs/families.md."""
    visits, seen = np.sum(~np.isnan(y), axis=1), np.nansum(y, axis=1)
    psi, p = special.expit(eta).T
    (log_psi, log_p), (log_empty, log_miss) = special.log_expit(eta).T, special.log_expit(-eta).T
    if_occupied = log_psi + seen * log_p + (visits - seen) * log_miss
    value = np.where(seen > 0, if_occupied, np.logaddexp(if_occupied, log_empty))
    z, score = np.exp(if_occupied - value), seen - visits * p
    doubt = z * (1 - z)
    hessian = [
        [doubt - psi * (1 - psi), doubt * score],
        [doubt * score, doubt * score**2 - z * visits * p * (1 - p)],
    ]
    return value, np.column_stack([z - psi, z * score]), np.transpose(hessian)


def occupancy():
    d = stored("occupancy")
    ones = ref.ones(len(d["visits"]))
    return nl.Model(
        np.where(d["visits"] < 0, np.nan, d["visits"]),
        ones.assign(forest=d["forest"]),
        nl.iid(d["region"], SD, name="region"),
        family=nl.families.custom(detections, parts=("occupancy", "detection")),
        parts={"detection": ones.assign(wind=d["wind"])},
        beta_prior=BETA,
    )


CASES = [zero_inflated_poisson, zero_inflated_negative_binomial, joint, occupancy]


@pytest.mark.parametrize("case", CASES)
def test_the_default_fit_agrees_with_numpyro(case):
    fit = nl.fit(case())
    ref.assert_exact(fit, case.__name__, "references")
    assert fit.diagnostics().reliability.startswith("reliable")


@pytest.mark.parametrize("case", [zero_inflated_poisson, joint, occupancy])
def test_expectation_propagation_agrees_with_numpyro(case):
    ref.assert_exact(nl.ep(case()), case.__name__, "references")


def test_the_verdict_catches_weakly_identified_zero_inflation():
    fit = nl.nested_laplace(zero_inflated_negative_binomial())
    assert ref.errors(fit, "zero_inflated_negative_binomial", "references")["mean"] > 0.1
    assert not fit.diagnostics().reliability.startswith("reliable")


def gap(got, want):
    """The largest difference between two tables, in posterior sds."""
    return np.max(abs(got.to_numpy() - want.to_numpy()) / want[["sd"]].to_numpy())


def test_a_custom_poisson_gives_the_fit_of_the_built_in_one():
    d, custom = nl.datasets.epil().data, nl.families.custom(poisson, link="log")
    ours, built_in = (
        nl.fit("y ~ trt + V4 + (1 | subject)", d, family=family) for family in (custom, "poisson")
    )
    assert ours.mode == built_in.mode
    assert gap(ours.summary(), built_in.summary()) < 1e-3
    assert gap(ours.latent(), built_in.latent()) < 1e-3
    assert gap(ours.predict(), built_in.predict()) < 1e-3
    assert ours.log_evidence == pytest.approx(built_in.log_evidence, abs=1e-3)


def test_a_hurdle_with_unshared_parts_gives_its_two_separate_fits():
    rng, g = np.random.default_rng(0), np.arange(600) % 20
    x, effects = rng.normal(size=600), rng.normal(0, 0.6, (2, 20))[:, g]
    mean, absent = special.expit(0.4 * x + effects[0]), special.expit(effects[1] - 0.5 - 0.5 * x)
    y = rng.beta(8 * mean, 8 * (1 - mean)) * (rng.random(600) > absent)
    d, phi, terms = pd.DataFrame({"g": g, "x": x, "y": y}), LogNormal(2, 1), "~ x + (1 | g)"
    family = nl.families.HurdleBeta(phi)
    both = nl.fit(formula(f"y {terms}", d, family, ["g", "zero.g"], zero=terms))
    size = nl.fit(formula(f"y {terms}", d[y > 0], nl.families.Beta(phi), ["g"]))
    zero = nl.fit(formula(f"y == 0 {terms}", d, "binomial", ["g"]))
    apart = pd.concat([size.summary(), zero.summary().add_prefix("zero.", axis=0)])
    assert gap(both.summary(), apart.loc[both.summary().index]) < 0.05
    assert gap(both.latent("g"), size.latent()) < 0.05
    assert gap(both.latent("zero.g"), zero.latent()) < 0.05
    assert both.log_evidence == pytest.approx(size.log_evidence + zero.log_evidence, abs=0.02)
