import datetime as dt
from decimal import Decimal

import nestlap as nl
import numpy as np
import pandas as pd
import polars as pl
import pytest
from nestlap._columns import labels, matrix, numbers

DAYS = [dt.date(1970, 1, 2), dt.date(1970, 1, 1), dt.date(1970, 1, 2)]


@pytest.mark.parametrize(
    "column",
    [
        [1, 0, 1],
        (True, False, True),
        np.array([[1], [0], [1]], np.float32),
        np.array(["1", "0", "1.0"]),
        [" 1", "0 ", "1e0"],
        ["TRUE", "FALSE", "true"],
        [Decimal(1), 0, 1.0],
        DAYS,
        pd.to_datetime(DAYS).tz_localize("UTC"),
        pd.to_timedelta([24, 0, 24], unit="h"),
        pd.Categorical([1, 0, 1], categories=[1, 0]),
        pd.DataFrame({"a": [1, 0, 1]}),
        *(pd.Series([1, 0, 1], dtype=t) for t in ("Int8", "boolean", "int64[pyarrow]", object)),
        *(pl.Series(v) for v in ([1, 0, 1], [True, False, True], DAYS, ["1", "0", "1"])),
    ],
)
def test_any_column_gives_the_clean_numbers(column):
    result = numbers(column, "x")
    assert result.dtype == np.float64
    assert result.tolist() == [1, 0, 1]


@pytest.mark.parametrize(
    "column",
    [
        [1, None],
        ["1", "NA"],
        ["1", " "],
        np.ma.array([1, 2], mask=[0, 1]),
        pd.array([1, None], "Int64"),
        pd.Categorical([1, None]),
        pl.Series([True, None]),
        [DAYS[0], None],
    ],
)
def test_missing_values(column):
    np.testing.assert_equal(numbers(column, "x", allow_missing=True), [1, np.nan])
    with pytest.raises(nl.ModelError, match="x is missing in row 1"):
        numbers(column, "x")


@pytest.mark.parametrize(
    ("read", "column", "message"),
    [
        (numbers, pd.Series([1, np.inf], ["a", "b"]), "infinite in row 'b'"),
        (numbers, ["1", "2,5"], "'2,5' in row 1 .* comma"),
        (numbers, ["1", "two"], "'two' in row 1 is not a number"),
        (numbers, [1j], "not a number"),
        (numbers, "age", "must be a column"),
        (numbers, np.ones((2, 2)), "one column"),
        (labels, ["a", None], "missing in row 1"),
        (labels, ["a", " "], "blank in row 1"),
        (labels, ["a", "a "], "'a' and 'a '"),
        (labels, [1, "1"], "1 and '1'"),
        (labels, [1, np.inf], "infinite in row 1"),
        (labels, [[1], [2]], "one number, date or word"),
        (matrix, pd.DataFrame({"a": [1, 2], "b": [1, None]}), "column 'b' is missing in row 1"),
        (matrix, np.array([[1, 2], [np.nan, 4]]), "column 0 is missing in row 1"),
        (matrix, [[1, 2], [3]], "differ in length"),
    ],
)
def test_errors_name_the_cause(read, column, message):
    with pytest.raises(nl.ModelError, match=message):
        read(column, "x")


@pytest.mark.parametrize(
    ("column", "clean"),
    [
        (pd.array([2, 1], "Int64"), [2, 1]),
        (pd.Categorical(["b", "a"], categories=["c", "b", "a"]), ["b", "a"]),
        (pl.Series(["b", "a"], dtype=pl.Categorical), ["b", "a"]),
        (pl.Series(["b", "a"], dtype=pl.Enum(["b", "a"])), ["b", "a"]),
        (np.array([2, 1], object), [2, 1]),
        (DAYS, pd.to_datetime(DAYS)),
        (pl.Series(DAYS), pd.to_datetime(DAYS)),
    ],
)
def test_any_column_gives_the_clean_labels(column, clean):
    result = labels(column, "g")
    assert result.dtype.kind == pd.Index(clean).dtype.kind
    assert list(result) == list(clean)


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.DataFrame, dict])
def test_tables_of_mixed_types(kind):
    values, names = matrix(kind({"a": [True, False], "b c": ["2", "3"], "d": DAYS[:2]}), "X")
    assert names == ["a", "b c", "d"]
    assert values.tolist() == [[1, 2, 1], [0, 3, 0]]
    assert values.flags.c_contiguous


def test_results_do_not_share_the_callers_memory():
    floats, ints = np.ones(3), np.arange(3)
    assert not np.shares_memory(numbers(floats, "x"), floats)
    assert not np.shares_memory(labels(ints, "g").to_numpy(), ints)
