"""The examples and the Python blocks of every page run as they stand, and links lead somewhere."""

import re
import runpy
import sys
import types
from pathlib import Path

import nestlap as nl
import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^```python\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def name(path):
    return path.name


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    yield
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")


@pytest.mark.parametrize("page", [p for p in PAGES if BLOCK.search(p.read_text("utf-8"))], ids=name)
def test_python_blocks_run(page, monkeypatch):
    text, script = page.read_text("utf-8"), types.ModuleType("page")
    monkeypatch.setitem(sys.modules, "page", script)
    for block in BLOCK.finditer(text):
        # The padding gives a traceback the page's own line numbers.
        padding = "\n" * text.count("\n", 0, block.start(1))
        exec(compile(padding + block[1], page, "exec"), vars(script))


def test_the_sids_example_prints_a_reliable_fit(capsys):
    runpy.run_path(str(ROOT / "examples" / "sids.py"))
    printed = capsys.readouterr().out
    assert "Anson" in printed
    assert re.search(r"\breliable", printed, re.IGNORECASE)


def test_the_readme_lists_every_page_and_no_other():
    linked = set(re.findall(r"\]\((docs/[^)#]+)", PAGES[0].read_text("utf-8")))
    assert all((ROOT / path).exists() for path in linked)
    assert {page.relative_to(ROOT).as_posix() for page in PAGES[1:]} <= linked


def test_the_reference_has_every_public_name():
    listed = re.findall(r"^::: nestlap\.(\w+)$", (ROOT / "docs/api.md").read_text("utf-8"), re.M)
    assert set(listed) == set(nl.__all__) - {"__version__"}
