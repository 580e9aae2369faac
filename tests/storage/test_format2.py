"""Files of format 2 open with the results and the priors that they were saved with."""

import json
from pathlib import Path

import nestlap as nl
import numpy as np
import pytest
from format2_fits import FITS, FOLDER, context, given
from nestlap._records import saved_classes


@pytest.mark.parametrize("name", FITS)
def test_a_new_file_gives_the_same_bits(name, tmp_path):
    fit = FITS[name]()
    fit.save(tmp_path / "fit")
    loaded = nl.load(tmp_path / "fit", context())
    assert json.dumps(given(loaded)) == json.dumps(given(fit))
    assert str(loaded) == str(fit)


@pytest.mark.parametrize("name", FITS)
def test_files_of_format_2_open_whole(name):
    found = given(nl.load(FOLDER / f"{name}.nestlap", context()))
    expected = json.loads((FOLDER / f"{name}.json").read_text())
    assert found["results"].keys() == expected["results"].keys()
    for key, (labels, values) in expected["results"].items():
        assert found["results"][key][0] == labels
        np.testing.assert_allclose(found["results"][key][1], values, rtol=1e-4, atol=1e-4)
    assert (found["priors"], found["verdict"]) == (expected["priors"], expected["verdict"])
    assert found["log_marginal"] == pytest.approx(expected["log_marginal"], abs=1e-4)


def test_the_manual_lists_every_record():
    manual = (Path(__file__).parents[2] / "docs" / "saving.md").read_text("utf-8")
    tags = [tag for tag in saved_classes() if not tag.startswith(("prior.", "family."))]
    assert [tag for tag in tags if f"`{tag}`" not in manual] == []
