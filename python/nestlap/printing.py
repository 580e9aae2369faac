"""A fit as text, and as HTML for notebooks."""

from html import escape

import numpy as np
import pandas as pd

from nestlap.results import Result

_COLOURS = {"reliable": "#2e8b57", "unreliable": "#c0392b"}
_CAUTION = "#d99a00"
_MAX_ROWS = 60


def as_text(fit: Result) -> str:
    """The method, the estimates, the priors and the verdict."""
    arms = " and ".join(
        f"{arm.observed.sum():,} {arm.family.name} observations" for arm in fit.model.arms
    )
    table = fit.summary()
    lines = [f"{fit.method}: {arms}"]
    lines += _remarks(fit)
    if len(table):
        lines += ["", table.apply(_digits, axis=1).to_string()]
    if priors := fit.model.priors():
        width = max(map(len, priors))
        lines += ["", "Priors", *(f"  {k:{width}}  {text}" for k, text in priors.items())]
    lines += ["", f"Method: {fit.selection_reason}"] if fit.selection_reason else [""]
    return "\n".join([*lines, str(fit.diagnostics())])


def as_html(fit: Result) -> str:
    """The same with tables. All text is escaped, since labels come from users' data."""
    report, table = fit.diagnostics(), fit.summary()
    sizes = [
        f"{arm.observed.sum():,} {arm.family.name} observations of {arm.name}"
        for arm in fit.model.arms
    ]
    sizes += _remarks(fit)
    pieces = [f"<p><b>{escape(fit.method)}</b><br>{escape('; '.join(sizes))}</p>"]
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


def _remarks(fit: Result) -> list[str]:
    """What became of the rows and the response, and the size of each block."""
    remarks = [
        f"{arm.name}: {arm.n_dropped:,} row{'s' * (arm.n_dropped > 1)} dropped for missing values"
        for arm in fit.model.arms
        if arm.n_dropped
    ]
    for arm in fit.model.arms:
        if arm.response.success is not None:
            remarks.append(
                f"{arm.name}: the model is for the probability of {arm.response.success!r}"
            )
        if arm.response.weights is not None:
            size = arm.response.weights[arm.observed].sum()
            remarks.append(f"{arm.name}: weights= counts rows, so these count as {size:,.7g} rows")
    return remarks + [f"{block.name}: {len(block.levels):,} effects" for block in fit.model.blocks]


def _table(frame: pd.DataFrame) -> str:
    return frame.to_html(border=0, escape=True, max_rows=_MAX_ROWS)


def _digits(row: "pd.Series[float]") -> "pd.Series[str]":
    """A summary's row to the third significant digit of its sd."""
    size = row["sd"] if 0 < row["sd"] < np.inf else abs(row["q50"]) or 1.0
    decimals = 2 - int(np.floor(np.log10(size)))
    style = f".{max(decimals, 0)}f" if -7 <= decimals <= 7 else ".4g"
    return row.map(lambda value: format(value, style))
