"""A fit as the methods paragraph of a paper, in Markdown."""

import re
from collections import defaultdict

from nestlap import _core
from nestlap.model.arm import Arm
from nestlap.results import Result

_MAX_NAMES = 6
"""The most parameters that are named one by one under one kind of prior."""
_DEFAULT = "scaled to the data"


class Markdown(str):
    """Text that a notebook renders."""

    def _repr_markdown_(self) -> str:
        return str(self)


def report(fit: Result) -> Markdown:
    """See `Fit.report`."""
    sentences = [_response(arm) for arm in fit.model.arms]
    sentences += [_blocks(fit), _priors(fit), _method(fit), _verdict(fit)]
    return Markdown(" ".join(filter(None, sentences)))


def _code(text: object) -> str:
    """A code span, in which Markdown, HTML and mathematics are all plain text."""
    line = " ".join(str(text).split())
    fence = "`" * (1 + max(map(len, re.findall("`+", line)), default=0))
    return f"{fence} {line} {fence}" if len(fence) > 1 else f"`{line}`"


def _plain(text: str) -> str:
    """Our own words, which may quote users' labels, with every active character escaped."""
    return re.sub(r"[\\`*_\[\]<>$&~|@!]|:(?=//)|(?<=www)\.", r"\\\g<0>", " ".join(text.split()))


def _series(items: list[str], limit: int = 1000) -> str:
    if len(items) > limit:
        items = [*items[: limit - 1], f"{len(items) - limit + 1:,} others"]
    return " and ".join(filter(None, [", ".join(items[:-1]), items[-1]]))


def _response(arm: Arm) -> str:
    family = _plain(arm.family.name.replace("_", " ").replace("gaussian", "Gaussian"))
    text = f"We modelled {arm.observed.sum():,} observations of {_code(arm.name)}"
    if arm.response.success is not None:
        text += f", counting {_code(arm.response.success)} as a success,"
    text += (
        f" with the {family.replace('poisson', 'Poisson')} family and the {arm.family.link} link"
    )
    for part in arm.parts:
        where = f" for {_code(part.prefix.rstrip('.'))}" if part.prefix else ""
        if part.formula:
            text += f", using the formula {_code(part.formula.text)}{where}"
        elif part.columns:
            columns = _series(list(map(_code, part.columns)), _MAX_NAMES)
            text += f", using the covariates {columns}{where}"
    dropped = f" Missing values excluded a further {arm.n_dropped:,} of the rows."
    return f"{text}.{dropped if arm.n_dropped else ''}"


def _blocks(fit: Result) -> str:
    each = [
        f"{_code(getattr(block, 'term', block.name))} ({len(block.levels):,} effects)"
        for block in fit.model.blocks
    ]
    return (
        each and f"The latent Gaussian {'terms were' if each[1:] else 'term was'} {_series(each)}."
    ) or ""


def _priors(fit: Result) -> str:
    """Parameters that share a prior are named together, as are coefficients with the default."""
    names = defaultdict(list)
    for name, words in fit.model.priors().items():
        default = name in fit.model.coef_names and _DEFAULT in words
        kind = "a weakly informative joint normal, scaled to the data," if default else _code(words)
        names[kind].append(_code(name))
    each = [f"{kind} for {_series(own, _MAX_NAMES)}" for kind, own in names.items()]
    return f"The priors were: {'; '.join(each)}." if each else ""


def _method(fit: Result) -> str:
    return f"The posterior was computed with nestlap {_core.__version__}: {_plain(fit.method)}."


def _verdict(fit: Result) -> str:
    found = fit.diagnostics()
    text = f"The verdict of its diagnostics was “{_plain(found.reliability)}”"
    text += f" ({_plain(found.evidence)})." if found.evidence else "."
    text += "".join(f" {_plain(finding.text)}." for finding in found.findings)
    if found.uninformed:
        text += (
            f" The data did not inform {_series(list(map(_code, found.uninformed)), _MAX_NAMES)}."
        )
    return text
