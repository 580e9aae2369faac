"""The methods paragraph."""

import re

import nestlap as nl
import numpy as np
import pytest
import saved_fits


def test_it_names_the_model_priors_method_and_verdict():
    data = nl.datasets.cbpp().data.assign(period=lambda d: d.period.mask(d.index == 3))
    formula, priors = "incidence ~ period + (1 | herd)", {"herd.sd": nl.priors.Exponential(2)}
    fit = nl.fit(formula, data, family="binomial", n_trials="size", priors=priors, missing="drop")
    text = fit.report()
    for words in (f"`{formula}`", "55 observations", "a further 1 of", "logit", nl.__version__):
        assert words in text
    assert f"`{priors['herd.sd']}` for `herd.sd`" in text
    assert fit.method in text and fit.diagnostics().reliability in text and "\n" not in text


def test_labels_stay_text():
    name = "<b>`x`</b>\n# [a](b) $c$"
    y, group = np.arange(12) % 5, nl.iid(np.zeros(12), name=name)
    text = nl.nested_laplace(nl.Model(y, {name: np.ones(12)}, group, family="poisson")).report()
    outside = re.sub(r"\\.|(`+)(?!`).*?(?<!`)\1(?!`)", "", text)
    assert "[a](b)" in text and not re.search(r"[<\[$`\n]", outside)


@pytest.mark.parametrize("name", ["exact", "families", "closures", "products"])
def test_fits_of_format_1(name):
    fit = nl.load(saved_fits.FOLDER / f"{name}.nestlap")
    assert fit.report().count("We modelled") == len(fit.model.arms)
