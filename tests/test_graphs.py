import nestlap as nl
import networkx as nx
import numpy as np
import pandas as pd
import polars as pl
import pytest
from nestlap.graphs import as_graph
from scipy import sparse

CHAIN = np.array([[0, 1, 0, 0], [1, 0, 1, 0], [0, 1, 0, 0], [0, 0, 0, 0]])
NAMES = ["b", "é a", "c", "island"]
NEIGHBOURS = {"c": ["é a"], "island": [], "b": ["é a"], "é a": ["b", "c"]}
EDGES = {"from": ["b", "c", "island"], "to": ["é a", "é a", None]}


def ordered(graph, labels):
    rows = graph.locate(labels, "term")
    return graph.adjacency.toarray()[np.ix_(rows, rows)]


@pytest.mark.parametrize(
    "graph",
    [
        NEIGHBOURS,
        nx.Graph(NEIGHBOURS),
        pd.DataFrame(EDGES),
        pl.DataFrame(EDGES),
        [("b", "é a"), ("é a", "b"), ("c", "é a"), ("é a", "c"), ("c", "é a"), ("island", None)],
        pd.DataFrame(CHAIN, NAMES, NAMES).iloc[:, ::-1],
        pd.DataFrame(CHAIN, columns=NAMES),
    ],
)
def test_labelled_forms_agree(graph):
    np.testing.assert_array_equal(ordered(as_graph(graph), NAMES), CHAIN)


def test_libpysal():
    libpysal = pytest.importorskip("libpysal")
    weights = libpysal.weights.W(NEIGHBOURS, id_order=NAMES[::-1], silence_warnings=True)
    graph = libpysal.graph.Graph.from_dicts(NEIGHBOURS)
    for form in (weights, graph, graph.adjacency.reset_index()):
        np.testing.assert_array_equal(ordered(as_graph(form), NAMES), CHAIN)
    with pytest.raises(nl.ModelError, match=r"weight 0\.5"):
        as_graph(graph.transform("r"))


@pytest.mark.parametrize("form", [np.array, np.ndarray.tolist, sparse.coo_matrix, sparse.csc_array])
def test_matrices(form):
    graph = as_graph(form(CHAIN == 1))
    assert isinstance(graph.labels, pd.RangeIndex)
    np.testing.assert_array_equal(ordered(graph, [0.0, 1, 2, 3]), CHAIN)


def test_integer_edges_with_an_island_keep_integer_labels():
    graph = as_graph(pd.DataFrame({"a": [1, 2, 10], "b": [2, 3, None]}))
    assert graph.labels.dtype.kind == "i"
    np.testing.assert_array_equal(ordered(graph, [1, 2, 3, 10]), CHAIN)


def test_networkx_lattices_are_labelled_by_tuples():
    graph = as_graph(nx.grid_2d_graph(2, 2))
    assert ordered(graph, [(0, 0), (0, 1), (1, 1)]).tolist() == CHAIN[:3, :3].tolist()


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        (np.triu(CHAIN), "0 has 1 as a neighbour, but 1 does not have 0"),
        (np.roll(np.eye(3), 1, axis=1), "0 has 1 as a neighbour"),
        ([("a", "b"), ("b", "a"), ("c", "a")], "'c' has 'a' as a neighbour"),
        (CHAIN[:3, :3] / CHAIN[:3, :3].sum(1, keepdims=True), r"from 1 to 0 has weight 0\.5"),
        (CHAIN + np.eye(4), "0 is its own neighbour"),
        ({"a": ["b"]}, "'b' is a neighbour of 'a' but has no entry"),
        (np.ones((3, 4)), "shape"),
        (pd.DataFrame({"id": [0], "a": [1], "b": [2]}), "just the two columns"),
        ("map.adj", "read_graph"),
    ],
)
def test_bad_graphs(graph, message):
    with pytest.raises(nl.ModelError, match=message):
        as_graph(graph)


@pytest.mark.parametrize(
    ("graph", "index", "message"),
    [
        ({"01": [], "02": []}, [1, 2], "2 labels .*: 1, 2. The graph has '01', '02'; make both"),
        ({1: [], 2: []}, [0, 1], "1 label is not in the graph: 0. .* from 1 to 2"),
        (NEIGHBOURS, ["b "], "'b '. The graph has 'b'; strip the spaces"),
        (NEIGHBOURS, ["E a"], "The graph has 'é a'"),
        (CHAIN, [-1, 4], "-1, 4. The rows of a matrix are numbered 0 to 3"),
    ],
)
def test_unmatched_labels(graph, index, message):
    with pytest.raises(nl.ModelError, match=message):
        as_graph(graph).locate(index, "icar(r)")


@pytest.mark.parametrize("first", [0, 1, 101])
@pytest.mark.parametrize(
    "text",
    [
        "4\n{0} 1 {1}\n{1} 2 {0} {2}\n{2} 1 {1}\n{3} 0\n",
        "\ufeff# map\r\n4\r\n\r\n{3}\t0\r\n{0}\t1\t{1}\r\n{1} 2 {0}\r\n {2} \r\n{2} 1 {1}",
        "4 {0} 1 {1} {1} 2 {0} {2} {2} 1 {1} {3} 0",
        "0 4 my map ID\n{3} 0\n\n{0} 1\n{1}\n{1} 2\n{0} {2}\n{2} 1\n{1}\n",
    ],
)
def test_files(tmp_path, text, first):
    ids = list(range(first, first + 4))
    (tmp_path / "map").write_bytes(text.format(*ids).encode())
    graph = nl.read_graph(tmp_path / "map", first=None if first else 0)
    assert list(graph.labels) == ids
    np.testing.assert_array_equal(graph.adjacency.toarray(), CHAIN)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"2\n1 1 2\n\n2 1 7\n", "line 4: neighbour 7 of region 2"),
        (b"2\n1 2 2\n2 1 1\n", "line 2: region 1 does not list the 2"),
        (b"3\n1 1 2\n2 1 1\n", "announces 3 regions, but the file lists 2"),
        (b"2\n1 0\n1 0\n", "line 3: region 1 is listed twice"),
        (b"1\nNew Hanover 0\n", "line 2 .* 'Hanover'"),
        (b"", "empty"),
        (np.array([-1, 2, 1, 1, 2, 2, 1, 1], "<i4").tobytes(), 'binary.*mode="ascii"'),
        (b"0 3 towns ID\n1 2 1\n2 1 1\n2 3 1\n3 2 1\n1 3 1\n3 1 1\n", "GWT format.*edge table"),
        (b"from,to\n1,2\n2,1\n2,3\n3,2\n1,3\n3,1\n", "a pair a line"),
        ("1\n1 0".encode("utf-16"), "not UTF-8"),
    ],
)
def test_bad_files(tmp_path, content, message):
    (tmp_path / "map").write_bytes(content)
    with pytest.raises(nl.ModelError, match=message):
        nl.read_graph(tmp_path / "map")


def test_a_file_that_counts_from_zero_is_questioned(tmp_path):
    (tmp_path / "map").write_text("2\n0 1 1\n1 1 0\n")
    with pytest.warns(nl.ModelWarning, match="R-INLA would shift"):
        assert list(nl.read_graph(tmp_path / "map").labels) == [0, 1]
    assert list(nl.read_graph(tmp_path / "map", first=1).labels) == [1, 2]


@pytest.mark.parametrize("columns", [{"a": [1], "b": [None]}, {"title": [1], "Unnamed: 1": [2]}])
def test_an_edge_table_that_was_misread(columns):
    with pytest.raises(nl.ModelError, match=r"is empty|is unnamed"):
        as_graph(pd.DataFrame(columns))


def test_the_edges_of_a_networkx_graph():
    chain = nx.path_graph(NAMES[:3])
    for edges in (chain.edges, iter(chain.edges), set(chain.edges)):
        np.testing.assert_array_equal(ordered(as_graph(edges), NAMES[:3]), CHAIN[:3, :3])


def test_the_advice_for_a_one_way_libpysal_graph_works():
    libpysal = pytest.importorskip("libpysal")
    graph = libpysal.graph.Graph.from_dicts({"a": ["b"], "b": ["a"], "c": ["b"]})
    with pytest.raises(nl.ModelError, match=r"g\.to_W\(\)\.symmetrize\(\)"):
        as_graph(graph)
    found = as_graph(graph.to_W().symmetrize())
    np.testing.assert_array_equal(ordered(found, list("abc")), CHAIN[:3, :3])


def test_other_spellings_of_a_chain_and_an_island():
    libpysal = pytest.importorskip("libpysal")
    neighbours = {"a": ["b"], "b": ["a", "c"], "c": ["b"], "d": []}
    graph, expected = libpysal.graph.Graph.from_dicts(neighbours), as_graph(neighbours)
    for given in (
        graph.to_networkx(),
        graph.adjacency.reset_index(),
        [["a", "b"], ["c", "b"], ["d", None]],
    ):
        found = as_graph(given)
        assert found.labels.equals(expected.labels)
        assert (found.adjacency != expected.adjacency).nnz == 0
