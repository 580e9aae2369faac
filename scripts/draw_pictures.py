"""Redraws docs/images by running the tutorials, whose own code saves the pictures."""

import contextlib
import re
from pathlib import Path

DOCS = Path(__file__).resolve().parents[1] / "docs"

with contextlib.chdir(DOCS / "images"):
    for page in "disease-mapping.md", "geostatistics.md":
        text = (DOCS / page).read_text("utf-8")
        exec("".join(re.findall(r"^```python\n(.*?)^```$", text, re.MULTILINE | re.DOTALL)), {})
