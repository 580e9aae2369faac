"""A fit as HTML. Every piece of text is escaped, since labels come from users' data."""

from html import escape

import pandas as pd

from nestlap.inference.result import Fit, _digits

_COLOURS = {"reliable": "#2e8b57", "unreliable": "#c0392b"}
_CAUTION = "#d99a00"
_MAX_ROWS = 60


def render(fit: Fit) -> str:
    """What `print(fit)` shows, with the estimates as a table."""
    report, table = fit.diagnostics(), fit.summary()
    sizes = [
        f"{arm.observed.sum():,} {arm.family.name} observations of {arm.name}"
        for arm in fit.model.arms
    ]
    sizes += [f"{block.name}: {len(block.levels):,} effects" for block in fit.model.blocks]
    pieces = [f"<p><b>{escape(fit._method())}</b><br>{escape('; '.join(sizes))}</p>"]
    if len(table):
        pieces.append(_table(table.apply(_digits, axis=1)))
    if priors := fit.model.priors():
        listing = _table(pd.DataFrame({"prior": priors}))
        pieces.append(f"<details><summary>Priors</summary>{listing}</details>")
    if fit.selection_reason:
        pieces.append(f"<p>Method: {escape(fit.selection_reason)}</p>")
    colour = _COLOURS.get(report.reliability.partition(":")[0], _CAUTION)
    verdict, *lines = (escape(line.strip()) for line in str(report).splitlines())
    style = f"border-left:4px solid {colour};padding-left:.6em"
    pieces.append(f'<p style="{style}">{"<br>".join([f"<b>{verdict}</b>", *lines])}</p>')
    # The classes keep MathJax from reading a label's dollar signs as mathematics.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(pieces)}</div>'


def _table(frame: pd.DataFrame) -> str:
    return frame.to_html(border=0, escape=True, max_rows=_MAX_ROWS)
