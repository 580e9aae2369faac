"""A cycle that starts where it should but stops early is questioned."""

import nestlap as nl
import numpy as np
import pytest

pytestmark = pytest.mark.filterwarnings("error")

SHORT = {
    "months": (np.arange(1, 10), 12),
    "all but December": (np.arange(1, 12), 12),
    "hours": (np.arange(18), 24),
    "every third hour": (np.arange(0, 19, 3), 24),
    "days": (np.arange(1, 274), 365),
}
WHOLE = [
    *(np.arange(1, n + 1) for n in (4, 7, 12, 24, 52, 53, 365, 366)),
    np.arange(0, 24, 3),
    np.arange(0, 360, 10),
]


@pytest.mark.parametrize("block", [nl.rw1, nl.rw2])
@pytest.mark.parametrize("name", SHORT)
def test_a_short_cycle_is_questioned_until_its_period_is_stated(block, name):
    index, period = SHORT[name]
    with pytest.warns(nl.ModelWarning, match="only part of the cycle, give period="):
        block(index, cyclic=True)
    assert len(block(index, period=period).levels) == len(index)


@pytest.mark.parametrize("block", [nl.rw1, nl.rw2])
@pytest.mark.parametrize("index", WHOLE)
def test_a_whole_cycle_is_not(block, index):
    assert len(block(index, cyclic=True).levels) == len(index)


def test_nor_are_scattered_angles():
    angles = np.random.default_rng(0).uniform(-np.pi, np.pi, 500)
    assert nl.rw1(angles, cyclic=True).period == pytest.approx(2 * np.pi, rel=0.02)


def test_an_autoregression_is_questioned_alike():
    with pytest.warns(nl.ModelWarning, match="from 1 to 9.*period of 9"):
        nl.ar1(np.arange(1, 10), cyclic=True)
    assert nl.ar1(np.arange(1, 13), cyclic=True).period == 12
