"""`import nestlap` loads only what every fit needs."""

import ast
import pkgutil
import re
import subprocess
import sys
from pathlib import Path

import nestlap

HEAVY = {"formulaic", "matplotlib", "scipy.optimize", "scipy.spatial", "scipy.stats", "tqdm"}
OPTIONAL = {"arviz", "dask", "geopandas", "libpysal", "networkx", "numba", "polars", "xarray"}


def test_import_leaves_heavy_and_optional_modules_alone():
    code = "import sys, nestlap; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "nestlap._core" in loaded
    assert not (HEAVY | OPTIONAL).intersection(loaded)


PACKAGE = Path(nestlap.__file__).parent
TREES = {file: ast.parse(file.read_text("utf-8")) for file in PACKAGE.rglob("*.py")}


def nodes(kind):
    """Each node of that kind in the source, with its subpackage or top-level module."""
    for file, tree in TREES.items():
        owner = file.relative_to(PACKAGE).parts[0]
        yield from ((owner, node) for node in ast.walk(tree) if isinstance(node, kind))


def test_only_modules_are_imported_from_the_top_of_the_package():
    modules = {module.name for module in pkgutil.iter_modules(nestlap.__path__)}
    imports = [node for _, node in nodes(ast.ImportFrom) if node.module == "nestlap"]
    assert {alias.name for node in imports for alias in node.names} <= modules


def test_no_package_reads_the_private_attributes_of_another():
    defined = {(owner, node.name) for owner, node in nodes(ast.FunctionDef)}
    defined |= {(owner, n.id) for owner, n in nodes(ast.Name) if isinstance(n.ctx, ast.Store)}
    attributes = [(owner, n) for owner, n in nodes(ast.Attribute) if re.match("_[^_]", n.attr)]
    defined |= {(owner, n.attr) for owner, n in attributes if isinstance(n.ctx, ast.Store)}
    ours = {name for _, name in defined}
    assert {(owner, n.attr) for owner, n in attributes if n.attr in ours} - defined == set()
