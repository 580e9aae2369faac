"""`import nestlap` loads only what every fit needs."""

import subprocess
import sys

HEAVY = {"formulaic", "matplotlib", "scipy.optimize", "scipy.spatial", "scipy.stats", "tqdm"}
OPTIONAL = {"arviz", "dask", "geopandas", "libpysal", "networkx", "numba", "polars", "xarray"}


def test_import_leaves_heavy_and_optional_modules_alone():
    code = "import sys, nestlap; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "nestlap._core" in loaded
    assert not (HEAVY | OPTIONAL).intersection(loaded)
