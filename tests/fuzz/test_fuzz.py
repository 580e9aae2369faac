"""A short, seeded run of each fuzz target."""

import fuzz_formula
import fuzz_graph
import fuzz_saved
from hypothesis import given, settings
from hypothesis import strategies as st

briefly = settings(max_examples=300, derandomize=True, deadline=None, database=None)


def sentences(words, size):
    return st.lists(st.sampled_from(words), max_size=size).map("".join)


@briefly
@given(sentences(fuzz_graph.WORDS, 30) | st.text())
def test_graph_files(text):
    fuzz_graph.check(text)


@briefly
@given(sentences(fuzz_formula.WORDS, 20) | st.text())
def test_splitter(text):
    fuzz_formula.check_split(text)


@briefly
@given(sentences(fuzz_formula.WORDS, 6))
def test_formulas(text):
    fuzz_formula.check_model(text)


@settings(briefly, max_examples=100)
@given(st.binary(min_size=5, max_size=13))
def test_saved_fits(data):
    fuzz_saved.check_edited(data)
