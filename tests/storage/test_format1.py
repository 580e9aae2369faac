"""Files of format 1 open with the results and the priors that they were saved with."""

import json

import more_saved_fits
import nestlap as nl
import numpy as np
import pytest
import saved_fits
from more_saved_fits import context, new_rows, stated, verdict
from saved_fits import results

FILES = [
    module.FOLDER / f"{name}.nestlap"
    for module in (saved_fits, more_saved_fits)
    for name in module.FITS
]
STATED = json.loads((more_saved_fits.FOLDER / "stated.json").read_text())


@pytest.mark.parametrize("file", FILES, ids=lambda file: file.stem)
def test_files_of_format_1_open_whole(file, tmp_path):
    fit = nl.load(file, context())
    found = results(fit, new_rows(file.stem))
    expected = json.loads(file.with_suffix(".json").read_text())
    assert found.keys() == expected.keys()
    for key, (labels, values) in expected.items():
        assert found[key][0] == labels
        np.testing.assert_allclose(found[key][1], values, rtol=1e-4, atol=1e-4)
    assert stated(fit)["priors"] == STATED[file.stem]["priors"]
    assert stated(fit)["log_marginal"] == pytest.approx(STATED[file.stem]["log_marginal"], abs=1e-4)
    assert verdict(fit) == STATED[file.stem]["verdict"]

    fit.save(tmp_path / "again")
    again = nl.load(tmp_path / "again", context())
    assert results(again, new_rows(file.stem)) == found
    assert str(again) == str(fit)
