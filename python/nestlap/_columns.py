"""Users' columns, of any library or dtype, as checked arrays of numbers or labels."""

import re
import unicodedata
import warnings
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from nestlap._frames import is_frame as is_frame
from nestlap._frames import to_pandas
from nestlap._types import Bools, Floats
from nestlap.errors import ModelError, ModelWarning

_MISSING_TEXT = ["", "na", "n/a", "nan", "null", "none"]
_INVISIBLE = dict.fromkeys([0xAD, 0x200B, 0x200E, 0x200F, 0x2060, 0xFEFF])
"""The soft hyphen, the zero-width spaces and the marks of direction."""
MAX_SIZE = 1e40
"""The largest size of a column, and one over the smallest: its ratios' cubes must be finite."""


def numbers(values: Any, what: str, allow_missing: bool = False) -> Floats:
    """A column as a new array of floats. `what` names it in errors.

    Booleans are 0 and 1, durations are days, dates are days since 1970, and text is parsed.
    """
    array = _unwrapped(values)
    if type(array) is np.ndarray and array.ndim == 1 and array.dtype.kind in "fiub":
        result = array.astype(np.float64)
        if array.dtype.kind != "f":
            return result
    else:
        result = _parsed(series(values, what), what)
    finite = np.isfinite(result)
    if not finite.all():
        bad = np.isinf(result) if allow_missing else ~finite
        if bad.any():
            problem = "missing" if np.isnan(result[bad.argmax()]) else "infinite"
            raise _bad_rows(values, what, bad, problem)
    return result


def labels(values: Any, what: str) -> "pd.Index[Any]":
    """A column as an index of plain labels, one a row, that keeps the column's name.

    Categoricals give their values, nullable types their NumPy ones, and dates a `DatetimeIndex`.
    """
    array = _unwrapped(values)
    if type(array) is np.ndarray and array.ndim == 1 and array.dtype.kind in "iub":
        return pd.Index(array, name=getattr(values, "name", None), copy=True)
    column = series(values, what)
    missing = column.isna().to_numpy()
    if missing.any():
        raise _bad_rows(values, what, missing, "missing")
    column = _plain(column)
    if column.dtype.kind == "f":
        column = pd.Series(numbers(column, what), name=column.name)
    elif column.dtype.kind == "O":
        _check_spelling(column, what)
    return pd.Index(column, name=column.name, copy=True, tupleize_cols=False)


def matrix(values: Any, what: str, allow_missing: bool = False) -> tuple[Floats, list[str] | None]:
    """A table as a new array of finite floats, rows by columns, and its column names if any."""
    values = to_pandas(values)
    if isinstance(values, pd.DataFrame):
        names = [str(name) for name in values.columns]
        if len(values) < 10_000:  # Reading column by column costs more than the numbers do.
            array = values.to_numpy()
            plain = array.dtype.kind in "fiub" and not any(map(_is_categorical, values.dtypes))
            if plain and np.isfinite(array).all():
                return np.array(array, np.float64, order="C"), names
        columns = [column for _, column in values.items()]
        return _stacked(
            zip(names, columns, strict=True), (len(values), len(names)), what, allow_missing
        ), names
    if isinstance(values, Mapping):
        read = [_amounts(c, f"{what}, column {n!r}", allow_missing) for n, c in values.items()]
        if len({len(column) for column in read}) > 1:
            raise ModelError(f"{what}: its columns differ in length. Give each one value a row.")
        return np.column_stack(read or [np.empty((0, 0))]), [str(name) for name in values]
    name = getattr(values, "name", None)
    try:
        array = values.toarray() if hasattr(values, "toarray") else np.asanyarray(values)
    except ValueError:
        raise ModelError(f"{what}: its rows differ in length. Give a rectangular table.") from None
    if array.ndim == 1:
        return _amounts(values, what, allow_missing)[:, None], [str(name)] if name else None
    if array.ndim != 2:
        raise ModelError(f"{what} has shape {array.shape}. Give a table of rows by columns.")
    if type(array) is np.ndarray and array.dtype.kind in "fiub" and np.isfinite(array).all():
        return np.array(array, np.float64, order="C"), None
    return _stacked(
        ((j, array[:, j]) for j in range(array.shape[1])), array.shape, what, allow_missing
    ), None


def _amounts(column: Any, what: str, allow_missing: bool) -> Floats:
    """A table's column of numbers. Categories are not amounts, even when numbers label them."""
    column = to_pandas(column)
    if _is_categorical(getattr(column, "dtype", None)):
        raise ModelError(
            f"{what} is categorical. Code it with pd.get_dummies or use a formula, or convert it "
            "to numbers if it is an amount."
        )
    return numbers(column, what, allow_missing)


def _is_categorical(dtype: Any) -> bool:
    """Whether a dtype is one of categories, held by pandas or by Arrow."""
    arrow = getattr(dtype, "pyarrow_dtype", None)
    return isinstance(dtype, pd.CategoricalDtype) or hasattr(arrow, "index_type")


def _stacked(
    columns: Iterable[tuple[Any, Any]], shape: tuple[int, ...], what: str, allow_missing: bool
) -> Floats:
    """Named columns of numbers, side by side."""
    result = np.empty(shape[::-1])
    for row, (name, column) in zip(result, columns, strict=True):
        row[:] = _amounts(column, f"{what}, column {name!r}", allow_missing)
    return np.ascontiguousarray(result.T)


def check_size(values: Floats, *names: str) -> None:
    """Refuses a column, or one of several with a name each, that is too large or too small."""
    if len(names) > 1 and len(values) > 10_000 and values.flags.c_contiguous:
        # NumPy reduces over long rows far faster than over short ones.
        whole = len(values) // 256 * 256
        folded = values[:whole].reshape(-1, 256, len(names))
        values = np.vstack([folded.max(axis=0), folded.min(axis=0), values[whole:]])
    sizes = np.atleast_1d(np.abs(values).max(axis=0, initial=0))
    for name, size in zip(names, sizes.tolist(), strict=False):
        if size > MAX_SIZE or 0 < size < 1 / MAX_SIZE:
            raise ModelError(
                f"{name} reaches {size:.3g} in size, outside the limits of {1 / MAX_SIZE:g} to "
                f"{MAX_SIZE:g}. Change its units, or look for a code that stands for no value."
            )


def take(values: Any, rows: Any) -> Any:
    """Some rows of any column, table or list of Series, by position."""
    values = to_pandas(values)
    if isinstance(values, pd.Series | pd.DataFrame):
        return values.iloc[rows]
    if isinstance(values, list) and values and isinstance(values[0], pd.Series):
        return [take(column, rows) for column in values]
    if isinstance(values, list | tuple | range):
        return values[rows] if isinstance(rows, slice) else [values[row] for row in rows]
    return values if values is None or np.isscalar(values) else values[rows]


def gaps(column: "pd.Series[Any]") -> Bools:
    """Which rows have no value: a null, blank text, or a word such as NA among numbers."""
    missing: Bools = column.isna().to_numpy()
    if column.dtype.kind != "O" or pd.api.types.infer_dtype(column) not in ("string", "mixed"):
        return missing
    codes, distinct = pd.factorize(column.astype(str))
    words = pd.Index(distinct).str.strip().str.lower()
    absent = words.isin(_MISSING_TEXT)
    if pd.isna(pd.to_numeric(words[~absent].to_numpy(), errors="coerce")).any():
        absent = words == ""  # Among words, "NA" and "none" may be labels.
    return np.asarray(missing | np.append(absent, True)[codes])


def row_labels(values: Any) -> "pd.Index[Any] | None":
    """The pandas index of a column or frame, by which a model checks that its inputs line up."""
    return values.index if isinstance(values, pd.Series | pd.DataFrame) else None


def series(values: Any, what: str) -> "pd.Series[Any]":
    """Any one column as a pandas Series, unchecked."""
    values = to_pandas(values)
    if isinstance(values, pd.DataFrame) and len(values.columns) == 1:
        values = values.iloc[:, 0]
    if isinstance(values, pd.Series):
        return _without_arrow(values)
    if isinstance(values, pd.MultiIndex):
        values = values.to_flat_index()
    if isinstance(values, np.ndarray) and values.shape[1:] == (1,):
        values = values.reshape(-1) if np.ma.isMaskedArray(values) else np.asarray(values)[:, 0]
    if isinstance(values, str | bytes | Mapping | set) or not isinstance(values, Iterable):
        raise ModelError(f"{what} must be a column with one value a row, not {values!r:.60}.")
    if len(shape := getattr(values, "shape", (0,))) != 1:
        raise ModelError(f"{what} must be one column, but has shape {shape}.")
    try:
        return _without_arrow(pd.Series(values))
    except (pd.errors.OutOfBoundsDatetime, pd.errors.OutOfBoundsTimedelta) as error:
        raise ModelError(f"{what}: {error}. Check the unit of its times.") from None


def shown(label: Any) -> str:
    """A label as a message shows it: text in quotes, so that spaces and digits can be told."""
    return repr(str(label)) if isinstance(label, str) else str(label)


def spelling(label: Any) -> str:
    """A label as a reader sees it, whatever its spaces, its width or the coding of its accents."""
    text = str(label)
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text.translate(_INVISIBLE))
    return " ".join(text.split())


def folded(text: str) -> str:
    """A spelling without its case and final full stop, or the zeros that pad a whole number."""
    text = text.casefold().removesuffix(".")
    return re.sub(r"^0+(?=\d+$)", "", text) if text.startswith("0") else text


def listed(items: Iterable[Any], limit: int = 5) -> str:
    """The first few labels, for a message."""
    items = list(items)
    more = f" and {len(items) - limit} more" if len(items) > limit else ""
    return ", ".join(map(shown, items[:limit])) + more


def _unwrapped(values: Any) -> Any:
    """The NumPy array behind a Series, if there is one."""
    plain = isinstance(values, pd.Series) and isinstance(values.dtype, np.dtype)
    return values.values if plain else values


def _without_arrow(column: "pd.Series[Any]") -> "pd.Series[Any]":
    """Arrow's text, dictionaries and times in pandas' own dtypes, which every check knows."""
    dtype = column.dtype
    if isinstance(dtype, pd.CategoricalDtype) and isinstance(dtype.categories.dtype, pd.ArrowDtype):
        categories: Any = labels(dtype.categories, "The categories")
        return column.cat.rename_categories(categories)
    if not isinstance(dtype, pd.ArrowDtype) or dtype.kind in "fiub":
        return column
    array: Any = column.array
    converted = array.__arrow_array__().to_pandas(date_as_object=False)
    return pd.Series(converted.array, column.index, name=column.name)


def _plain(column: "pd.Series[Any]") -> "pd.Series[Any]":
    """A column without missing values, in the simplest dtype that holds it."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        values = column.dtype.categories.take(column.cat.codes.to_numpy())
        column = pd.Series(values, index=column.index, name=column.name)
    if hasattr(column.dtype, "numpy_dtype") and column.dtype.kind in "fiub":
        return column.astype(column.dtype.numpy_dtype)
    if pd.api.types.infer_dtype(column) in ("date", "datetime"):
        return pd.to_datetime(column)
    return column.infer_objects()


def _parsed(column: "pd.Series[Any]", what: str) -> Floats:
    result = np.full(len(column), np.nan)
    present = column.notna().to_numpy()
    column = _plain(column if present.all() else column[present])
    kind = column.dtype.kind
    if kind in "fiub":
        result[present] = column.to_numpy(np.float64)
    elif kind in "mM":
        if kind == "M":
            column = column if column.dt.tz is None else column.dt.tz_convert(None)
        spans = column.to_numpy() - np.datetime64(0, "s") if kind == "M" else column.to_numpy()
        result[present] = spans / np.timedelta64(1, "D")
    else:
        text = column.astype(str).str.strip().str.lower().str.replace("\N{MINUS SIGN}", "-")
        text = text.replace({"true": "1", "false": "0"})
        blank = text.isin(_MISSING_TEXT).to_numpy()
        bad = pd.to_numeric(text, errors="coerce").isna().to_numpy() & ~blank
        if bad.any():
            row = int(bad.argmax())
            remedy = "Write plain numbers; for categories, use C(...) in a formula."
            if "," in text.iloc[row]:
                remedy = "A comma may mark decimals or thousands: say which when reading the table."
            raise ModelError(
                f"{what}: {shown(column.iloc[row])} in row {shown(column.index[row])} is not a "
                f"number. {remedy}"
            )
        result[present] = text.mask(blank, "nan").to_numpy(object).astype(np.float64)
    return result


def _check_spelling(column: "pd.Series[Any]", what: str) -> None:
    """Refuses blank labels, and pairs of labels that a reader would take for one.

    Case and padding may carry meaning, as in the genotypes Aa and aa, so they get a warning.
    """
    try:
        distinct = column.unique().tolist()
    except TypeError:
        raise ModelError(f"{what} must hold one number, date or word a row.") from None
    spellings: dict[str, Any] = {}
    for label in distinct:
        text = spelling(label)
        if not text:
            raise _bad_rows(column, what, (column == label).to_numpy(), "blank")
        if spellings.setdefault(text, label) is not label:
            raise ModelError(
                f"{what}: {shown(spellings[text])} and {shown(label)} would be separate levels. "
                "Give every label the same type, spaces, width and form of accents."
            )
    firsts: dict[str, Any] = {}
    for text, label in spellings.items():
        if (first := firsts.setdefault(folded(text), label)) is not label:
            warnings.warn(
                f"{what}: {shown(first)} and {shown(label)} are separate levels, though they "
                "differ only by case, a full stop or leading zeros. If they are one, spell "
                "them alike.",
                ModelWarning,
                stacklevel=2,
            )
            break


def _bad_rows(values: Any, what: str, bad: Any, problem: str) -> ModelError:
    row, others = int(bad.argmax()), int(bad.sum()) - 1
    label = values.index[row] if isinstance(values, pd.Series) else row
    more = f" (and {others} more)" if others else ""
    option = "" if problem == "infinite" else ' A formula can do so with missing="drop".'
    return ModelError(
        f"{what} is {problem} in row {shown(label)}{more}. Give it a value or drop the row.{option}"
    )
