import nestlap as nl
import pytest

ROWS = {"cbpp": 56, "discoveries": 100, "epil": 236, "nc_sids": 100, "salamanders": 644}
ROWS |= {"sleepstudy": 180, "toenail": 1908, "bcg": 13, "kidney": 76, "lung": 227, "wine": 72}
ROWS |= {"airquality": 111, "co2": 192}


@pytest.mark.parametrize("name", nl.datasets.__all__)
def test_published_sizes(name):
    data = getattr(nl.datasets, name)().data
    assert len(data) == ROWS[name]
    assert data.notna().all(axis=None)


def test_sids_map():
    sids = nl.datasets.nc_sids()
    assert list(sids.data) == ["county", "deaths", "births", "nonwhite", "expected"]
    assert sids.data.expected.sum() == pytest.approx(667)
    assert sorted(sids.graph.labels) == sorted(sids.data.county)
