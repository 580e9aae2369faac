"""Redraws docs/images by running the tutorials, whose own code saves the pictures."""

import contextlib
import re
from pathlib import Path

DOCS = Path(__file__).resolve().parents[1] / "docs"

with contextlib.chdir(DOCS / "images"):
    for page in sorted(DOCS.glob("*.md")):
        if "savefig(" not in (text := page.read_text("utf-8")):
            continue
        exec("".join(re.findall(r"^```python\n(.*?)^```$", text, re.MULTILINE | re.DOTALL)), {})
