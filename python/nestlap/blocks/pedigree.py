"""The inverse of the additive relationship matrix, from a table of animals and their parents."""

import re
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from nestlap import _columns, _core
from nestlap._columns import listed, shown
from nestlap._factors import find_levels
from nestlap._frames import to_pandas
from nestlap.blocks._matrices import canonical, selecting
from nestlap.errors import ModelError

_PARENT = re.compile(r"(?<![a-z])(sire|dam|father|mother|parent)", re.IGNORECASE)
_UNKNOWN = ["", "0", "-1", "-", ".", "*", "?", "na", "n/a", "nan", "none", "null", "unknown"]
"""How breeders write an unknown parent. Each is a label only if an animal has it."""


class Pedigree(sparse.csr_array):  # type: ignore[type-arg, unused-ignore]
    """A sparse inverse of a relationship matrix, which knows its animals."""

    labels: "pd.Index[Any] | None" = None
    """The animal of each row: those of the table, and then parents that it does not list."""
    inbreeding: "pd.Series[float] | None" = None
    """Each animal's coefficient of inbreeding."""


def pedigree(frame: Any) -> Pedigree:
    """The sparse inverse of a pedigree's relationship matrix, for `known(..., precision=)`.

    Args:
        frame: A row for each animal, in any order. Its parents are in the two columns named like
            sire and dam, or father and mother, and it is in the first other column. Without such
            names the first three columns are the animal and its parents. An unknown parent is
            missing, blank or 0, and a parent without a row is a founder.
    """
    animals, columns = _columns_of(frame)
    name = animals.name
    animals, *parents = _as_one_type(animals, columns)
    table = pd.DataFrame({"animal": animals, "sire": parents[0], "dam": parents[1]})
    table = table.drop_duplicates()
    labels = pd.Index(table.animal)
    if not labels.is_unique:
        twice = listed(labels[labels.duplicated()].unique())
        raise ModelError(f"pedigree: {twice} has rows with different parents. Keep one of them.")
    named = pd.Index(pd.concat([table.sire, table.dam]).dropna().unique().tolist())
    founders = named[find_levels(labels, named, "pedigree") < 0].tolist() if len(named) else []
    labels = pd.Index([*labels.tolist(), *founders], name=name)
    places = np.full((len(labels), 2), -1, np.intp)
    places[: len(table)] = np.column_stack(
        [labels.get_indexer(pd.Index(table[c])) for c in ("sire", "dam")]
    )

    inbreeding, variances, cycle = _core.inbreeding(places.ravel())
    if cycle:
        line = ", a child of ".join(shown(labels[k]) for k in [*cycle[:10], cycle[0]])
        raise ModelError(
            f"pedigree: it has a cycle, in which {shown(labels[cycle[0]])} is its own ancestor: "
            f"{line}. Correct those parents, or look for a label that two animals share."
        )
    # Henderson's rule: each animal less the mean of its parents is independent of the rest.
    n = len(labels)
    sampling = sparse.eye_array(n) - (selecting(places[:, 0], n) + selecting(places[:, 1], n)) / 2
    inverse = Pedigree(canonical(sampling.T @ sparse.diags_array(1 / variances) @ sampling))
    inverse.labels, inverse.inbreeding = labels, pd.Series(inbreeding, labels, name="inbreeding")
    return inverse


def _columns_of(frame: Any) -> tuple["pd.Index[Any]", list["pd.Series[Any]"]]:
    """The animals, and the two columns of their parents."""
    table = to_pandas(frame)
    if isinstance(table, dict | np.ndarray):
        table = pd.DataFrame(table)
    if not isinstance(table, pd.DataFrame) or not len(table):
        raise ModelError(f"pedigree: give a table with a row for each animal, not {frame!r:.60}.")
    if len(table.columns) == 2 and not isinstance(table.index, pd.RangeIndex):
        table = table.reset_index()
    names = [name for name in table if not str(name).startswith("Unnamed: ")]
    parents = [name for name in names if _PARENT.search(str(name))]
    parents = parents if len(parents) == 2 else names[1:3]
    if len(names) < 3:
        raise ModelError(
            f"pedigree: the table needs columns for the animal, its sire and its dam, but has "
            f"{listed(names)}."
        )
    own = next(name for name in names if name not in parents)
    animals = _columns.labels(table[own], f"pedigree: the column {own!r}")
    return animals, [_columns.series(table[name], "pedigree").astype(object) for name in parents]


def _as_one_type(animals: "pd.Index[Any]", parents: list["pd.Series[Any]"]) -> list[Any]:
    """The animals and their parents as whole numbers if all are, or as text; unknown is `None`.

    A file gives the three columns different types as soon as one has a gap or a dot in it.
    """
    own, *others = (_words(column) for column in (animals, *parents))
    unknown = [word for word in _UNKNOWN if not (own.str.lower() == word).any()]
    others = [each.mask(each.str.lower().isin(unknown)) for each in others]
    whole = animals.dtype.kind in "iuf" and all(
        each.dropna().str.fullmatch(r"-?\d+").all() for each in (own, *others)
    )
    plain = [each.map(int, "ignore") if whole else each for each in (own, *others)]
    kept = [each.astype("Int64").astype(object) if whole else each for each in plain]
    return [each.where(each.notna(), None) for each in kept]


def _words(column: Any) -> "pd.Series[Any]":
    """Labels as text, in which 7.0 is 7, and a missing one is blank."""
    codes, distinct = pd.factorize(np.asarray(column, object))
    words = [
        str(int(v) if isinstance(v, float) and v.is_integer() else v).strip() for v in distinct
    ]
    return pd.Series(np.array([*words, ""], object)[codes], dtype=object)
