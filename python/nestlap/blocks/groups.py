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
from nestlap.blocks.builtin import BuiltIn, Setting, sorted_levels
from nestlap.blocks.unseen import NewLevels
from nestlap.errors import ModelError
from nestlap.priors import LKJ, Fixed, Prior

_MAX_TERMS, _MAX_ENTRIES = 200, 200_000_000
_CORRELATION = (LKJ(2), 0.0)


class Iid(BuiltIn):
    """An independent normal effect for each level."""

    saved_as = "block.iid"
    saved_fields = "codes levels"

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


class Slopes(BuiltIn):
    """A correlated vector of coefficients for each level. The latent order is level by level.

    While any sd has its default prior, the terms beside an intercept are made orthogonal to it and
    to each other, so that no origin matters. The field then holds the coefficients of `Z @ basis`.
    """

    saved_as = "block.slopes"
    saved_fields = "codes groups terms Z named basis"

    kind = "slopes"
    arguments = ("index", "Z")
    basis: Floats | None = None

    def __init__(self, index: Any, Z: Any, sd: Any, corr: Any, by: Any, name: Any) -> None:
        self.terms: list[str] = []
        super().__init__([index, Z], by, name, {"corr": corr})
        self.named = _columns.is_frame(Z) or isinstance(Z, Mapping)
        self.given = self._each([f"sd[{term}]" for term in self.terms], sd)
        self.given |= dict.fromkeys(_correlations(self.terms), corr)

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
        defaults = any(self.given.get(f"sd[{term}]") is None for term in self.terms)
        fixed = any(isinstance(prior, Fixed) for prior in self.given.values())
        return self.basis is not None and defaults and not fixed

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

    def _defaults(self) -> dict[str, Setting]:
        sizes = zip(self.terms, self.typical / self._sizes(), strict=True)
        sds = {f"sd[{term}]": self._sd_default(size) for term, size in sizes}
        return sds | dict.fromkeys(_correlations(self.terms), _CORRELATION)

    def priors(self) -> dict[str, str]:
        where = ", with the terms centred and orthogonal" if self.centred else ""
        return {name: words + where for name, words in super().priors().items()}

    def _field(self) -> _core.Block:
        basis = self.basis.tolist() if self.basis is not None and self.centred else None
        return _vectors(len(self.groups), self.terms, self._specs(), basis)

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
        level = _vectors(1, self.terms, specs)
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


class Unstructured(BuiltIn):
    """An effect for each trait, with an sd of its own and a correlation with every other."""

    saved_as = "block.unstructured"
    saved_fields = "codes levels"

    kind = "unstructured"

    def __init__(self, index: Any, sd: Any, corr: Any, name: Any) -> None:
        super().__init__([index], None, name, {"corr": corr})
        self.given = self._each([f"sd[{trait}]" for trait in self.traits], sd)
        self.given |= dict.fromkeys(_correlations(self.traits), corr)

    def _place(self, *columns: Any) -> None:
        self.codes, self.levels = sorted_levels(self._labels(columns[0]))
        if len(self.levels) > _MAX_TERMS:
            raise ModelError(
                f"{self.term}: {len(self.levels)} levels pass the limit of {_MAX_TERMS}, as each "
                "pair has a correlation. Give it the traits or visits, not the subjects."
            )

    @property
    def traits(self) -> list[str]:
        """The levels as they stand in the names of the parameters."""
        return [str(level) for level in self.levels]

    def _defaults(self) -> dict[str, Setting]:
        sds = {f"sd[{trait}]": self._sd_default(self.typical) for trait in self.traits}
        return sds | dict.fromkeys(_correlations(self.traits), _CORRELATION)

    def _field(self) -> _core.Block:
        return _vectors(1, self.traits, self._specs())

    def _rows(self) -> sparse.csr_array:
        return picking(self.codes, len(self.levels))

    def readout(self) -> sparse.csr_array:
        return picking(np.arange(len(self.levels)), len(self.levels))

    def _project(self, *columns: Any) -> Projection:
        remedy = "A level that was not fitted has no sd."
        codes = known_levels(self.levels, self._labels(columns[0]), self.term, remedy)
        return Projection(picking(codes, len(self.levels)))


def known_levels(levels: "pd.Index[Any]", labels: "pd.Index[Any]", term: str, remedy: str) -> Ints:
    """Each label's place among the levels, all of which it must be one of."""
    codes = find_levels(levels, labels, term)
    if (codes < 0).any():
        raise ModelError(
            f"{term}: the labels {listed(labels[codes < 0].unique())} are not among its levels, "
            f"{listed(levels)}. {remedy}"
        )
    return codes


def _correlations(terms: list[str]) -> list[str]:
    return [f"corr[{a},{b}]" for a, b in combinations(terms, 2)]


def _vectors(n: int, terms: list[str], specs: list[Any], basis: Any = None) -> _core.Block:
    """`n` correlated vectors, from the settings of the terms' sds and then their correlations."""
    if any(spec != specs[-1] for spec in specs[len(terms) :]):
        raise ModelError("its correlations share one prior. Give it under the name that ends .corr")
    return _core.slopes(n, list(zip(terms, specs, strict=False)), specs[-1][0], basis)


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
        sd_prior: By default half-t, with the predictor's spread as its scale.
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

    With an intercept, the priors are those of the centred, orthogonal columns, so origins change no
    prediction. Once every sd has a prior of yours, or anything is `Fixed`, they are those of the
    columns as given. Results are always for the columns as given.

    Args:
        index: Each observation's label.
        Z: The covariates, with a column of ones for a varying intercept.
        sd_prior: One prior for every column, or one each in a list or a mapping by name.
        corr_prior: `LKJ(2)` by default. `Fixed(0)` makes the terms independent.
        by: A covariate that multiplies the effect.
        name: The name in results; by default that of `index`.
    """
    return Slopes(index, Z, sd_prior, corr_prior, by, name)


def unstructured(
    index: Any,
    sd_prior: Prior | Sequence[Prior | None] | Mapping[Any, Prior] | None = None,
    corr_prior: Prior | None = None,
    *,
    name: str | None = None,
) -> Unstructured:
    """Any covariance between a few traits, which makes `kronecker(block, ...)` multivariate.

    Args:
        index: Each observation's trait, disease or visit.
        sd_prior: One prior for every trait, or one each in a list or a mapping by label.
        corr_prior: `LKJ(2)` by default. `Fixed(0)` makes the traits independent.
        name: The name in results; by default that of `index`.
    """
    return Unstructured(index, sd_prior, corr_prior, name)
