"""Fuzzes the neighbour-file reader: `python tests/fuzz/fuzz_graph.py -max_total_time=600`."""

import sys

WORDS = ["0", "1", "2", "3", "01", "-1", "a", "é", "#", " ", " ", "\t", "\n", "\r\n", "9" * 20]


def check(text):
    """Any text gives a valid graph or a ModelError."""
    from nestlap import ModelError
    from nestlap.graph_files import parse_graph

    try:
        graph = parse_graph(text)
    except ModelError:
        return
    links = graph.adjacency.toarray()
    assert graph.labels.is_unique
    assert links.shape == (len(graph),) * 2
    assert (links == links.T).all()
    assert set(links.flat) <= {0, 1}
    assert not links.diagonal().any()


if __name__ == "__main__":
    import atheris

    with atheris.instrument_imports(include=["nestlap"]):
        import nestlap.graphs  # noqa: F401

    atheris.Setup(sys.argv, lambda data: check(data.decode(errors="replace")))
    atheris.Fuzz()
