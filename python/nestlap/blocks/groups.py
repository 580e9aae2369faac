"""Effects that are independent between the levels of a factor."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import combinations
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from nestlap import _columns, _core
from nestlap._columns import listed
from nestlap._factors import check_rounding, find_levels
from nestlap._types import Bools, Floats, Ints
from nestlap.blocks._matrices import picking
from nestlap.blocks.base import Projection
from nestlap.blocks.builtin import Indexed, Setting, check_options, sorted_levels
from nestlap.blocks.unseen import NewLevels
from nestlap.errors import ModelError
from nestlap.priors import LKJ, Prior

_MAX_TERMS, _MAX_ENTRIES = 200, 200_000_000


class Iid(Indexed):
    """An independent normal effect for each level."""

    saved_as = "block.iid"
    saved_fields = "levels"

    kind = "iid"

    def _place(self, *columns: Any) -> None:
        self.codes, self.levels = sorted_levels(self._labels(columns[0]))
        check_rounding(self.levels, self.term)

    def _field(self) -> _core.Block:
        return _core.iid(len(self.levels), *self._specs())

    def _rows(self) -> sparse.csr_array:
        return picking(self.codes, len(self.levels))

    def readout(self) -> sparse.csr_array:
        return picking(np.arange(len(self.levels)), len(self.levels))

    def _project(self, *columns: Any) -> Projection:
        labels = self._labels(columns[0])
        return _onto(self.term, self.levels, labels, np.ones((len(labels), 1)), self._root)

    def _root(self, theta: Floats) -> Floats:
        return np.array([[self._natural(theta)["sd"]]])


class Slopes(Indexed):
    """A correlated vector of coefficients for each level. The latent order is level by level.

    Under default priors, the terms beside an intercept are first made orthogonal to it and to each
    other, so that no origin matters. The field then holds the coefficients of `Z @ basis`.
    """

    saved_as = "block.slopes"
    saved_fields = "groups terms Z named basis"

    kind = "slopes"
    arguments = ("index", "Z")
    basis: Floats | None = None

    def __init__(self, index: Any, Z: Any, sd: Any, corr: Any, by: Any, name: Any) -> None:
        self.terms: list[str] = []
        super().__init__([index, Z], by, name, {"corr": corr})
        check_options(self.term, sd)
        self.named = _columns.is_frame(Z) or isinstance(Z, Mapping)
        if isinstance(sd, Sequence) and len(sd) == len(self.terms):
            sd = dict(zip(self.terms, sd, strict=True))
        if not isinstance(sd, Mapping):
            sd = dict.fromkeys(self.terms, sd)
        if not all(str(t) in self.terms and isinstance(p, Prior | None) for t, p in sd.items()):
            raise ModelError(
                f"{self.term}: sd_prior must be one prior from nl.priors, or one for each of "
                f"{listed(self.terms, 20)} in a list or a mapping."
            )
        self.given |= {f"sd[{term}]": prior for term, prior in sd.items()}
        self.given |= dict.fromkeys(self._correlations(), corr)

    def _place(self, *columns: Any) -> None:
        self.codes, self.groups = sorted_levels(self._labels(columns[0]))
        check_rounding(self.groups, self.term)
        self.Z, names = self._table(columns[1], len(self.codes))
        self.terms = self.terms or names or [str(j) for j in range(self.Z.shape[1])]
        if not self.terms or len(set(self.terms)) < len(self.terms):
            raise ModelError(f"{self.term}: Z needs at least one column, each with its own name.")
        self.levels = self._pairs()
        _columns.check_size(self.Z, *(f"{self.term}: the column {term!r}" for term in self.terms))
        self.basis = _orthogonalising(self.Z)

    def _pairs(self) -> pd.MultiIndex:
        """Each term with each group."""
        k, n = len(self.terms), len(self.groups)
        if k > _MAX_TERMS or n * k * k > _MAX_ENTRIES:
            raise ModelError(
                f"{self.term}: {k} terms at {n} levels pass the limit of {_MAX_TERMS} terms or "
                f"{_MAX_ENTRIES} covariances. For a factor f of many levels, write (1 | g:f)."
            )
        codes: Any = [np.repeat(np.arange(k), n), np.tile(np.arange(n), k)]
        levels: Any = [self.terms, self.groups]
        return pd.MultiIndex(levels, codes, names=["term", "level"], verify_integrity=False)

    def record(self) -> dict[str, Any]:
        """It has a basis only if the field holds the coefficients of `Z @ basis`."""
        return super().record() | {"basis": self.basis if self.centred else None}

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> Self:
        block = super().from_record(record)
        if block.Z.shape[1] != len(block.terms) or len(block.groups) > len(block.Z):
            raise ValueError("a block of slopes has more levels than its rows can read")
        block.levels = block._pairs()
        return block

    @property
    def centred(self) -> bool:
        """Whether the field and its priors are those of the orthogonal terms."""
        return self.basis is not None and not any(self.given.values())

    def _working(self, Z: Floats) -> Floats:
        return Z @ self.basis if self.basis is not None and self.centred else Z

    def _sizes(self) -> Floats:
        """How far a unit coefficient moves the predictor, given that others take up their share."""
        sizes: Floats = np.sqrt(np.mean(self._working(self.Z) ** 2, axis=0))
        if self.basis is not None and not self.centred:
            means, sizes = self.Z.mean(axis=0), self.Z.std(axis=0)
            constant = _constant(self.Z)
            reach = np.sqrt(1 + np.sum((means[~constant] / sizes[~constant]) ** 2))
            sizes[constant] = np.abs(means[constant]) / reach
        return np.where(sizes > 0, sizes, 1.0)

    def _table(self, Z: Any, rows: int) -> tuple[Floats, list[str] | None]:
        values, names = _columns.matrix(Z, f"{self.term}: Z")
        if len(values) != rows:
            raise ModelError(f"{self.term}: Z has {len(values)} rows, but the index has {rows}.")
        return values, names

    def _placed(self) -> tuple[Any, ...]:
        return self.groups[self.codes], self.Z

    def _shape(self) -> Any:
        return self.terms

    def _correlations(self) -> list[str]:
        return [f"corr[{a},{b}]" for a, b in combinations(self.terms, 2)]

    def _defaults(self) -> dict[str, Setting]:
        sizes = zip(self.terms, self.typical / self._sizes(), strict=True)
        sds = {f"sd[{term}]": self._sd_default(size) for term, size in sizes}
        return sds | dict.fromkeys(self._correlations(), (LKJ(2), 0.0))

    def priors(self) -> dict[str, str]:
        where = ", with the terms centred and orthogonal" if self.centred else ""
        return {name: words + where for name, words in super().priors().items()}

    def _field(self) -> _core.Block:
        specs = self._specs()
        terms = list(zip(self.terms, specs, strict=False))
        basis = self.basis.tolist() if self.basis is not None and self.centred else None
        return _core.slopes(len(self.groups), terms, specs[-1][0], basis)

    def _rows(self) -> sparse.csr_array:
        return _reading(self.codes, len(self.groups), self._working(self.Z))

    def readout(self) -> sparse.csr_array:
        n, k = len(self.groups), len(self.terms)
        matrix = _reading(np.tile(np.arange(n), k), n, self._working(np.eye(k)).repeat(n, axis=0))
        matrix.eliminate_zeros()
        return matrix

    def _project(self, *columns: Any) -> Projection:
        labels = self._labels(columns[0])
        Z, names = self._table(columns[1], len(labels))
        if self.named and names and set(self.terms) <= set(names):
            Z = Z[:, [names.index(term) for term in self.terms]]
        elif (self.named and names) or Z.shape[1] != len(self.terms):
            raise ModelError(f"{self.term}: the new Z needs the columns {listed(self.terms, 20)}.")
        specs = self._specs()
        level = _core.slopes(1, list(zip(self.terms, specs, strict=False)), specs[-1][0], None)
        root = partial(self._root, level, [spec for spec, _ in specs])
        return _onto(self.term, self.groups, labels, self._working(Z), root)

    def _root(self, level: _core.Block, specs: list[Any], theta: Floats) -> Floats:
        """A root of the covariance of one `level`, in the field's own terms."""
        free, k = iter(level.report(theta)), len(self.terms)
        values = np.array([fixed[0] if kind == "fixed" else next(free) for kind, fixed in specs])
        correlation = np.eye(k)
        correlation[np.triu_indices(k, 1)] = values[k:]
        roots, vectors = np.linalg.eigh(correlation, UPLO="U")
        root: Floats = values[:k, None] * (vectors * np.sqrt(roots.clip(0))) @ vectors.T
        return root


def _constant(Z: Floats) -> Bools:
    return np.asarray(Z.std(axis=0) <= 1e-12 * np.abs(Z.mean(axis=0)))


def _orthogonalising(Z: Floats) -> Floats | None:
    """The matrix that takes out of each column what the intercept and earlier columns explain.

    There is none without an intercept. A column that the others determine is left as it is.
    """
    k, intercepts = Z.shape[1], np.flatnonzero(_constant(Z) & (Z[0] != 0))
    if k == 1 or not len(intercepts):
        return None
    basis, columns, done = np.eye(k), np.array(Z.T, order="C"), [intercepts[0]]
    for j in (j for j in range(k) if j != done[0]):
        size = np.linalg.norm(columns[j])
        for i in 2 * done:  # Gram-Schmidt is accurate when done twice.
            share = columns[i] @ columns[j] / (columns[i] @ columns[i])
            columns[j] -= share * columns[i]
            basis[:, j] -= share * basis[:, i]
        if np.linalg.norm(columns[j]) > 1e-12 * size:
            done.append(j)
        else:
            basis[:, j] = np.arange(k) == j
    return basis


def _reading(codes: Ints, n: int, Z: Floats) -> sparse.csr_array:
    """Each row of `Z`, in the columns of its level out of `n`. A code of -1 reads nothing."""
    k, reads = Z.shape[1], codes >= 0
    if not reads.all():
        codes, Z = codes[reads], Z[reads]
    columns, starts = codes[:, None] * k + np.arange(k), np.append(0, np.cumsum(reads)) * k
    return sparse.csr_array((Z.flatten(), columns.ravel(), starts), shape=(len(reads), n * k))


def _onto(
    term: str,
    levels: "pd.Index[Any]",
    labels: "pd.Index[Any]",
    Z: Floats,
    root: Callable[[Floats], Floats],
) -> Projection:
    """Rows of fitted levels read the field, and the others are drawn afresh."""
    codes = find_levels(levels, labels, term)
    matrix, new = _reading(codes, len(levels), Z), codes < 0
    if not new.any():
        return Projection(matrix)
    codes[~new], (codes[new], unseen) = -1, labels[new].factorize()
    return NewLevels(matrix, _reading(codes, len(unseen), Z), root)


def iid(
    index: Any, sd_prior: Prior | None = None, *, by: Any = None, name: str | None = None
) -> Iid:
    """An independent `N(0, sd^2)` effect for each level of `index`.

    Args:
        index: Each observation's label. The levels are the distinct labels, sorted.
        sd_prior: By default exponential, with the predictor's spread as its mean.
        by: A covariate that multiplies the effect.
        name: The name in results; by default that of `index`.
    """
    return Iid([index], by, name, {"sd": sd_prior})


def slopes(
    index: Any,
    Z: Any,
    sd_prior: Prior | Sequence[Prior | None] | Mapping[str, Prior] | None = None,
    corr_prior: Prior | None = None,
    *,
    by: Any = None,
    name: str | None = None,
) -> Slopes:
    """A correlated vector of coefficients on the columns of `Z`, for each level of `index`.

    With an intercept and no prior given, the defaults are those of the centred, orthogonal columns,
    so origins and units change no prediction. Results are for the columns as given.

    Args:
        index: Each observation's label.
        Z: The covariates, with a column of ones for a varying intercept.
        sd_prior: One prior for every column, or one each in a list or a mapping by name.
        corr_prior: `LKJ(2)` by default. `Fixed(0)` makes the terms independent.
        by: A covariate that multiplies the effect.
        name: The name in results; by default that of `index`.
    """
    return Slopes(index, Z, sd_prior, corr_prior, by, name)
