"""Neighbour files in INLA's text format and in the GAL format."""

import os
import re
import warnings
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from nestlap.errors import ModelError, ModelWarning
from nestlap.graphs import Graph, as_graph

Lines = list[tuple[int, list[str]]]
"""The number and the fields of each line that has any."""

_EDGE_TABLE = "Read it with pandas, and pass its two columns of ids as an edge table."


def read_graph(path: str | os.PathLike[str], *, first: int | None = None) -> Graph:
    """Reads a neighbour file in INLA's text format or the GAL format.

    Both give the number of regions, then each region's id, number of neighbours and neighbours.
    The ids become the labels: integers if all are written as plain integers, and text otherwise.

    Args:
        first: Shifts integer ids so that the lowest is this. R-INLA shifts them to start at 1.
    """
    try:
        lines = _lines(_text(Path(path)))
        graph = _graph(lines)
    except ModelError as error:
        raise ModelError(f"{path}: {error}") from None
    numbered = graph.labels.dtype.kind == "i"
    if first is not None:
        if not (numbered and isinstance(first, int)):
            raise ModelError(f"{path}: first shifts integer ids, and must be an integer itself.")
        return replace(graph, labels=graph.labels + (first - graph.labels[0]))
    if numbered and graph.labels[0] == 0 and len(lines) == len(graph) + 1 and graph.adjacency.nnz:
        warnings.warn(
            f"{path} counts its regions from 0, and R-INLA would shift them to count from 1. Say "
            "how your data count, with first=0 or first=1.",
            ModelWarning,
            stacklevel=2,
        )
    return graph


def parse_graph(text: str) -> Graph:
    """The graph in the text of a neighbour file."""
    return _graph(_lines(text))


def _text(path: Path) -> str:
    if path.suffix.lower() in (".gwt", ".kwt"):
        raise ModelError(
            f"the GWT format, a pair and its weight a line, is not read. {_EDGE_TABLE}"
        )
    try:
        if "\0" not in (text := path.read_text(encoding="utf-8-sig")):
            return text
    except UnicodeDecodeError:
        pass
    raise ModelError(
        "the file is binary, or is not UTF-8 text. inla.write.graph writes a binary format unless "
        'it is given mode="ascii". Save any other file with the encoding UTF-8.'
    )


def _lines(text: str) -> Lines:
    split = (re.sub(r"(^|\s)#.*", "", line).split() for line in text.split("\n"))
    lines = [(number, words) for number, words in enumerate(split, 1) if words]
    if not lines:
        raise ModelError("the file is empty.")
    if lines[0][1][0] == "0" and len(lines[0][1]) > 1:  # GeoDa's header: 0, count, layer, key.
        lines[0] = (lines[0][0], lines[0][1][1:2])
    return lines


def _graph(lines: Lines) -> Graph:
    try:
        neighbours = _neighbours(lines)
    except ModelError as error:
        raise ModelError(_other_format(lines) or str(error)) from None
    if not all(re.fullmatch("0|-?[1-9][0-9]{0,17}", region) for region in neighbours):
        return as_graph(neighbours)
    return as_graph({int(r): [int(x) for x in neighbours[r]] for r in sorted(neighbours, key=int)})


def _other_format(lines: Lines) -> str | None:
    """What to say of a file that cannot be read, if it is a table of pairs or a matrix."""
    widths = {len(re.split(r"[\s,;]+", " ".join(words))) for _, words in lines[1:]}
    repeats = len({re.split("[,;]", words[0])[0] for _, words in lines[1:]}) < len(lines) - 2
    if len(widths) != 1 or not repeats:
        return None
    if widths <= {2, 3}:
        return (
            f"it has a pair a line, as the GWT format has, and not a region a line. {_EDGE_TABLE}"
        )
    return "its format is that of a matrix. Read it with NumPy or pandas, and pass that."


def _neighbours(lines: Lines) -> Mapping[str, list[str]]:
    """Each region's neighbours, as the file spells them."""
    words = [word for _, some in lines for word in some]
    line = [number for number, some in lines for _ in some]

    def count(at: int, of: str) -> int:
        if at >= len(words) or not re.fullmatch("[0-9]{1,12}", words[at]):
            found = f"{words[at]!r:.40}" if at < len(words) else "the end of the file"
            raise ModelError(
                f"line {line[min(at, len(line) - 1)]} should give the number of {of}, but has "
                f"{found}. Fields are separated by spaces, and an id cannot hold one."
            )
        return int(words[at])

    n, at = count(0, "regions"), 1
    records: dict[str, range] = {}
    while at < len(words):
        region = words[at]
        end = at + 2 + count(at + 1, f"neighbours of region {region}")
        if end > len(words) or (end < len(words) and len(lines) > 1 and line[end] == line[end - 1]):
            raise ModelError(
                f"line {line[at]}: region {region} does not list the {words[at + 1]} neighbours "
                "that it announces. Correct the count or the list."
            )
        if region in records:
            raise ModelError(f"line {line[at]}: region {region} is listed twice. Keep one entry.")
        records[region], at = range(at + 2, end), end
    if len(records) != n:
        raise ModelError(
            f"line {line[0]} announces {n} regions, but the file lists {len(records)}. "
            "A region without neighbours needs an entry too, with a count of 0."
        )
    for region, others in records.items():
        for at in others:
            if words[at] not in records:
                raise ModelError(
                    f"line {line[at]}: neighbour {words[at]} of region {region} is not a region "
                    "of the file. Correct the id, or add its entry."
                )
    return {region: [words[at] for at in others] for region, others in records.items()}
