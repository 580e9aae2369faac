"""Neighbourhood graphs, from whatever form a user has them in."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Set
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from nestlap import _columns, _frames
from nestlap._columns import listed, shown
from nestlap._records import Saved
from nestlap._types import Ints
from nestlap.errors import ModelError


@dataclass(frozen=True, eq=False, repr=False)
class Graph(Saved):
    """Regions, and which of them are neighbours."""

    saved_as = "graph"

    adjacency: sparse.csr_array
    """Symmetric, with a one for each pair of neighbours and nothing on the diagonal."""
    labels: "pd.Index[Any]"
    """The regions, in the order of the rows. Those of a bare matrix are its row numbers."""

    def __len__(self) -> int:
        return len(self.labels)

    def __repr__(self) -> str:
        return f"Graph({len(self)} regions, {self.adjacency.nnz // 2} pairs of neighbours)"

    def locate(self, index: Any, term: str) -> Ints:
        """The row of each label in `index`. `term` names the block in errors."""
        wanted = _columns.labels(index, term)
        rows = self.labels.get_indexer(wanted)
        if (rows < 0).any():
            absent = wanted[rows < 0].unique()
            count = "1 label is" if len(absent) == 1 else f"{len(absent)} labels are"
            raise ModelError(
                f"{term}: {count} not in the graph: {listed(absent)}. {_hint(absent, self.labels)}"
            )
        return rows


def as_graph(graph: Any) -> Graph:
    """A checked `Graph` from a matrix, mapping, edge table, or libpysal or NetworkX graph."""
    if isinstance(graph, Graph):
        return graph
    if isinstance(graph, Set | Iterator):  # NetworkX's G.edges is a set, and a mapping too.
        graph = list(graph)
    if isinstance(graph, Mapping):
        return _from_mapping(graph)
    if hasattr(graph, "adj") and hasattr(graph, "is_directed"):  # NetworkX
        # libpysal marks an island by a loop of weight zero.
        linked = {a: [b for b in to if to[b].get("weight") != 0] for a, to in graph.adj.items()}
        return _from_mapping(linked)
    if _frames.is_frame(graph):
        return _from_frame(_frames.to_pandas(graph))
    for ids in ("id_order", "unique_ids"):  # libpysal's W and Graph
        if hasattr(graph, ids):
            return _from_matrix(graph.sparse, getattr(graph, ids))
    if isinstance(graph, list | tuple) and graph and all(_is_edge(e, len(graph)) for e in graph):
        return _from_frame(pd.DataFrame(graph).add_prefix("column "))
    if isinstance(graph, np.ndarray) and graph.shape[1:] == (2,) and len(graph) != 2:
        return _from_edges(graph[:, 0], graph[:, 1])
    if sparse.issparse(graph) or isinstance(graph, np.ndarray | list | tuple):
        return _from_matrix(graph)
    raise ModelError(
        f"graph: {graph!r:.60} is not a graph. Give a square matrix, a mapping of neighbours, an "
        "edge table, a libpysal or NetworkX graph, or nl.read_graph(path) for a file."
    )


def _is_edge(entry: Any, count: int) -> bool:
    """A list of two is one too, unless it may be a row of a square matrix."""
    if isinstance(entry, list):
        return len(entry) == 2 and (count != 2 or isinstance(entry[0], str))
    return isinstance(entry, tuple)


def _from_mapping(graph: Mapping[Any, Any]) -> Graph:
    row = {region: number for number, region in enumerate(graph)}
    pairs = []
    for region, others in graph.items():
        if isinstance(others, str) or not isinstance(others, Iterable):
            raise ModelError(f"graph: give the neighbours of {shown(region)} as a list.")
        for other in others:
            if other not in row:
                raise ModelError(
                    f"graph: {shown(other)} is a neighbour of {shown(region)} but has no entry of "
                    "its own. Correct the label, or add it with its neighbours."
                )
            pairs.append((row[region], row[other]))
    first, second = np.array(pairs, np.intp).reshape(-1, 2).T
    return _from_matrix(_links(first, second, len(row)), list(row))


def _from_frame(frame: pd.DataFrame) -> Graph:
    """A labelled square matrix, or an edge table with an optional third column of weights."""
    names, index = list(frame.columns), frame.index
    if len(frame) == len(names):
        column = {str(name): number for number, name in enumerate(names)}
        if set(map(str, index)) == set(column):
            order = [column[str(label)] for label in index]
            return _from_matrix(_columns.matrix(frame, "graph")[0][:, order], index)
        if len(names) > 3 and isinstance(index, pd.RangeIndex):
            return _from_matrix(frame, names)
    if len(names) != 2 and (len(names) != 3 or str(names[2]).lower() not in ("weight", "weights")):
        raise ModelError(
            f"graph: the table has columns {listed(names)}. Give just the two columns of an edge "
            "table, or a square table with the same labels on its rows and its columns."
        )
    if str(names[1]).startswith("Unnamed: "):
        raise ModelError("graph: the table's second column is unnamed. Check the file's header.")
    return _from_edges(*(frame[name] for name in names))


def _from_edges(first: Any, second: Any, weights: Any = None) -> Graph:
    """Each pair is listed once, or every pair both ways. An island has an empty neighbour."""
    ends = [_columns.series(end, "graph") for end in (first, second)]
    given = [end.notna().to_numpy() for end in ends]
    named = [_columns.labels(end[has], "graph") for end, has in zip(ends, given, strict=True)]
    regions = named[0].append(named[1]).unique()
    if regions.dtype.kind == "f" and (regions.to_numpy() % 1 == 0).all():
        regions = regions.astype(np.int64)
    regions = regions.sort_values(key=None if regions.dtype != object else lambda r: r.map(str))
    linked = given[0] & given[1]
    if weights is not None:
        weights = _columns.numbers(weights, "graph: the weight", allow_missing=True)
        linked = linked & (weights != 0)
    if len(linked) and not (given[0].any() and given[1].any()):
        raise ModelError("graph: a column of the edge table is empty, so it links no regions.")
    a, b = (regions.get_indexer(x[linked[has]]) for x, has in zip(named, given, strict=True))
    if weights is not None:
        _check_weights(a, b, weights[linked], regions)
    links = _links(a, b, len(regions))
    return _from_matrix(links if links.multiply(links.T).nnz else links + links.T, regions)


def _links(first: Ints, second: Ints, n: int) -> sparse.csr_array:
    links = sparse.csr_array((np.ones(len(first)), (first, second)), shape=(n, n))
    links.data[:] = 1.0
    return links


def _from_matrix(weights: Any, labels: Any = None) -> Graph:
    if not sparse.issparse(weights):
        weights = _columns.matrix(weights, "graph")[0]
    n = weights.shape[0]
    if n == 0 or weights.shape != (n, n):
        raise ModelError(
            f"graph: the matrix has shape {weights.shape}. It needs a row and a column a region."
        )
    regions = pd.RangeIndex(n) if labels is None else _columns.labels(labels, "graph: a label")
    if not regions.is_unique:
        twice = listed(regions[regions.duplicated()])
        raise ModelError(f"graph: {twice} labels more than one region. Give each its own label.")
    links = sparse.csr_array(weights, dtype=np.float64, copy=True)
    links.sum_duplicates()
    links.eliminate_zeros()
    rows = np.repeat(np.arange(n), np.diff(links.indptr))
    loops = rows[rows == links.indices]
    if len(loops):
        region = shown(regions[loops[0]])
        raise ModelError(f"graph: {region} is its own neighbour. Remove the self-links.")
    _check_weights(rows, links.indices, links.data, regions)
    if not np.array_equal(links.indices, (back := links.tocsc()).indices) or not np.array_equal(
        links.indptr, back.indptr
    ):
        a, b = (shown(regions[end[0]]) for end in (links > links.T).nonzero())
        raise ModelError(
            f"graph: {a} has {b} as a neighbour, but {b} does not have {a}. List every pair both "
            "ways: for a matrix W use (W + W.T) > 0, for libpysal's W use w.symmetrize(), and for "
            "its Graph g.to_W().symmetrize()."
        )
    return Graph(links, regions.rename(None))


def _check_weights(first: Any, second: Any, weights: Any, regions: "pd.Index[Any]") -> None:
    bad = np.flatnonzero(weights != 1)
    if len(bad):
        a, b = shown(regions[first[bad[0]]]), shown(regions[second[bad[0]]])
        raise ModelError(
            f"graph: the link from {a} to {b} has weight {weights[bad[0]]:.4g}, but weights must "
            "be 0 or 1, not row-standardised or distances. For a matrix W use W > 0, and for "
            "libpysal the binary transform 'b'. nl.tgmrf takes any weights."
        )


def _hint(absent: "pd.Index[Any]", regions: "pd.Index[Any]") -> str:
    """The likeliest reason that labels are not found."""
    similar = {_folded(region): region for region in regions}
    pairs = [(label, similar[key]) for label in absent[:5] if (key := _folded(label)) in similar]
    if pairs:
        ours, theirs = pairs[0]
        if isinstance(ours, str) != isinstance(theirs, str):
            remedy = "make both numbers, or both text with the same digits"
        elif str(ours).strip() == str(theirs).strip():
            remedy = "strip the spaces"
        else:
            remedy = "spell them alike"
        return f"The graph has {listed(region for _, region in pairs)}; {remedy}."
    if isinstance(regions, pd.RangeIndex):
        return (
            f"The rows of a matrix are numbered 0 to {len(regions) - 1}. Give row numbers, or a "
            "labelled graph such as a mapping of neighbours or an edge table."
        )
    known = f"Its labels are {listed(regions)}."
    if regions.dtype.kind in "iu" and absent.dtype.kind in "iuf":
        low, high = regions.min(), regions.max()
        known = f"Its labels run from {low} to {high}: check that the data count from {low} too."
    return f"{known} A region without neighbours must be listed too, with none."


def _folded(label: Any) -> str:
    """A label without its case, accents, punctuation or padding zeros."""
    text = unicodedata.normalize("NFKD", str(label)).casefold().strip().removesuffix(".0")
    return re.sub(r"[^\w-]", "", text).lstrip("0")
