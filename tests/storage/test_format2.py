"""What format 1 lacks comes back from a file as it was."""

import json

import nestlap as nl
import pytest
from format2_fits import FITS, context, given


@pytest.mark.parametrize("name", FITS)
def test_a_new_file_gives_the_same_bits(name, tmp_path):
    fit = FITS[name]()
    fit.save(tmp_path / "fit")
    loaded = nl.load(tmp_path / "fit", context())
    assert json.dumps(given(loaded)) == json.dumps(given(fit))
    assert str(loaded) == str(fit)
