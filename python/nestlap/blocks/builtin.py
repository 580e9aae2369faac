"""What the built-in blocks share: a name, priors with defaults, and a covariate to multiply."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from scipy import sparse

from nestlap import _columns, _core
from nestlap._factors import may_be_factor
from nestlap._types import Floats, Ints
from nestlap.blocks._matrices import canonical, scaled
from nestlap.blocks.base import Block, Projection
from nestlap.blocks.unseen import Unseen, Weighted
from nestlap.errors import ModelError
from nestlap.priors import Fixed, HalfT, Prior

Setting = tuple[Prior, float]
"""A prior and a starting value."""
Terms = list[tuple[Any, Mapping[str, int]]]
"""A sum of sparse symmetric matrices, each times the parameters raised to these powers."""

_DOMAINS = {"mix": "unit", "rho": "correlation"}
"""The parameters of a weighted sum that are not simply positive."""


@contextmanager
def naming(term: str) -> Iterator[None]:
    """Says which term an error from the core or from a graph is about."""
    try:
        yield
    except ModelError as error:
        raise ModelError(f"{term}: {error}") from None


def chosen_name(name: Any, default: Any, kind: str) -> str:
    """The name given, or else the default, or else the kind of block."""
    if name is None:
        return default if isinstance(default, str) and default else kind
    if not (isinstance(name, str) and name):
        raise ModelError(f"{kind}: name must be a non-empty string, not {name!r}.")
    return name


def common_labels(term: str, *labels: "pd.Index[Any] | None") -> "pd.Index[Any] | None":
    """The pandas index that a block's columns share."""
    known = [each for each in labels if each is not None]
    if not all(each.equals(known[0]) for each in known[1:]):
        raise ModelError(
            f"{term}: its columns have different pandas indexes, so their rows may not match. "
            "Take them from one data frame, or pass arrays."
        )
    return known[0] if known else None


def check_options(term: str, *options: Any) -> None:
    """Refuses a further column in the place of a prior or another option."""
    for column in (each for each in options if hasattr(each, "dtype") and np.ndim(each) == 1):
        name = getattr(column, "name", None)
        raise ModelError(
            f"{term}: {f'the column {name!r}' if name else 'a column'} stands where a prior or "
            "another option belongs. For a surface in two variables use te, matern or kronecker, "
            "for a copy at each level of a factor replicate, and for a multiplier by=."
        )


def check_multiplier(term: str, by: Any) -> None:
    """Refuses a factor as `by`, since its labels are not amounts even when they are numbers."""
    if by is not None and may_be_factor(_columns.series(by, f"{term}: by")):
        raise ModelError(
            f"{term}: by multiplies the block, but is given a factor. For a copy at each level, "
            "leave by out and write nl.replicate(block, factor). To multiply, give numbers."
        )


def sorted_levels(labels: "pd.Index[Any]") -> tuple[Ints, "pd.Index[Any]"]:
    """Each label's place among the distinct labels, and those in rising order."""
    if labels.dtype.kind == "i":
        values = labels.to_numpy()
        low = int(values.min())
        if int(values.max()) - low < 4 * len(values):  # Counting beats hashing and sorting.
            shifted = values.astype(np.intp, copy=False) - low
            present = np.bincount(shifted) > 0
            return (np.cumsum(present) - 1)[shifted], pd.Index(
                np.flatnonzero(present) + low, name=labels.name
            )
    if labels.dtype.kind == "f":  # Measured values are mostly distinct, so hashing gains nothing.
        distinct, places = np.unique(labels.to_numpy(), return_inverse=True)
        return places, pd.Index(distinct, name=labels.name, copy=False)
    codes, levels = labels.factorize(sort=True)
    return codes, pd.Index(levels, name=labels.name, tupleize_cols=False)


class BuiltIn(Block):
    """A block whose rows are `by` times a reading of the field.

    Most give each row one level, by `codes`. The others define `n_rows` and `_placed` as well.
    """

    saved_fields = "by scale"

    arguments: ClassVar[tuple[str, ...]] = ("index",)
    """The names of the per-row arguments."""
    tail: ClassVar[float] = 3
    """The degrees of freedom of the sd's default prior. With 3 its mean and variance exist, and
    data that ask for ten times its scale overrule it at a cost of 6 in log density."""
    codes: Ints
    resolved: Mapping[str, Prior] | None = None
    """In a loaded block, the priors that it was fitted with, whatever the defaults are now."""

    def __init__(
        self, columns: Sequence[Any], by: Any, name: Any, given: Mapping[str, Prior | None]
    ) -> None:
        self.name = chosen_name(name, getattr(columns[0], "name", None), self.kind)
        check_options(self.term, *given.values())
        self._check_priors(given)
        self.given, self.scale = dict(given), 1.0
        self._place(*columns)
        check_multiplier(self.term, by)
        self.by = self._covariate(by, self.n_rows)
        if self.by is not None:
            _columns.check_size(self.by, f"{self.term}: by")
        self.row_labels = common_labels(self.term, *map(_columns.row_labels, (*columns, by)))

    @abstractmethod
    def _place(self, *columns: Any) -> None:
        """Sets the levels, and how the rows read them, from the per-row arguments."""

    def _placed(self) -> tuple[Any, ...]:
        """The per-row arguments, as `_place` understood them."""
        return (self.levels[self.codes],)

    @abstractmethod
    def _field(self) -> _core.Block:
        """The Rust block."""

    @abstractmethod
    def _rows(self) -> sparse.csr_array:
        """The design without `by`."""

    @abstractmethod
    def _project(self, *columns: Any) -> Projection:
        """The projection without `by`."""

    def _defaults(self) -> dict[str, Setting]:
        """Each parameter's default prior, and its starting value."""
        return {"sd": self._sd_default(self.typical)}

    def _sd_default(self, typical: float) -> Setting:
        return HalfT(self.tail, typical), 0.5 * typical

    @property
    def n_rows(self) -> int:
        return len(self.codes)

    @property
    def n_arguments(self) -> int:
        return len(self.arguments)

    @property
    def term(self) -> str:
        """The block as messages name it."""
        return self.kind if self.name == self.kind else f"{self.kind}({self.name})"

    @property
    def typical(self) -> float:
        """The size of field whose effect is as large as the predictor's spread."""
        if self.by is None or not self.by.any():
            return self.scale
        return self.scale / float(np.sqrt(np.mean(self.by**2)))

    def build(self) -> _core.Block:
        with naming(self.term):
            return self._field()

    def design(self) -> sparse.csr_array:
        return scaled(self._rows(), self.by)

    def project(self, *index: Any, by: Any = None, **named: Any) -> Projection:
        columns = [
            *index,
            *(named.pop(key) for key in self.arguments[len(index) :] if key in named),
        ]
        if named or len(columns) != len(self.arguments) or (by is None) != (self.by is None):
            wanted = [*self.arguments, *([] if self.by is None else ["by"])]
            raise ModelError(f"{self.term}: new rows need exactly {_columns.listed(wanted)}.")
        projection = self._project(*columns)
        by = self._covariate(by, projection.matrix.shape[0])
        if by is None:
            return projection
        if isinstance(projection, Unseen):
            return Weighted(projection, by)
        return Projection(scaled(projection.matrix, by))

    def priors(self) -> dict[str, str]:
        return {self.qualified(name): str(prior) for name, (prior, _) in self._settings().items()}

    def with_defaults(self, scale: float) -> Self:
        return self if scale == self.scale else self._changed(scale=scale)

    def with_priors(self, priors: dict[str, Prior]) -> Self:
        """A name such as `g.sd` covers each of `g.sd[a]`, `g.sd[b]`, ... that has no prior yet."""
        stems = {name: name.partition("[")[0] for name in self._defaults()}
        unset = {name: stem for name, stem in stems.items() if self.given.get(name) is None}
        shared = {stem: priors.pop(self.qualified(stem), None) for stem in set(unset.values())}
        found = {name: shared[stem] for name, stem in unset.items() if shared[stem] is not None}
        for name in (name for name, stem in stems.items() if name != stem):
            if self.qualified(name) in priors:
                found[name] = priors.pop(self.qualified(name))
        self._check_priors(found)
        return self._changed(given=self.given | found) if found else self

    def standardised(self) -> Self | None:
        if "sd" not in self._defaults():
            return None
        unit = {"sd": Fixed(1)}
        return self._changed(
            given=self.given | unit, resolved=self.resolved and {**self.resolved, **unit}, scale=1.0
        )

    def joined(self, others: Sequence[Self]) -> Self:
        blocks = [self, *others]
        if any(
            type(other) is not type(self) or other._shape() != self._shape() for other in others
        ):
            raise ModelError(
                f"{self.term}: blocks that share a name are one field, so they need the same kind "
                "and options. Make them alike, or give each its own name."
            )
        for parameter, prior in (entry for other in others for entry in other.given.items()):
            if prior not in (None, self.given.get(parameter)):
                raise ModelError(
                    f"The shared block {self.name!r} takes its priors from its first arm, but a "
                    f"later arm gives {parameter} the prior {prior}. Move it to the first."
                )
        block = self._changed(row_labels=None)
        block._place(*map(_stacked, zip(*(each._placed() for each in blocks), strict=True)))
        if any(each.by is not None for each in blocks):
            block.by = np.concatenate([np.ones(b.n_rows) if b.by is None else b.by for b in blocks])
        return block

    def record(self) -> dict[str, Any]:
        """The declared fields, every parameter's prior, and the names of those that were stated."""
        priors = {name: prior for name, (prior, _) in self._settings().items()}
        stated = [name for name in priors if self.given.get(name)]
        return super().record() | {"priors": priors, "stated": stated}

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> Self:
        priors, stated = record.pop("priors"), set(record.pop("stated"))
        block = super().from_record(record)
        block.given = {name: prior if name in stated else None for name, prior in priors.items()}
        block.resolved = priors
        return block

    def __repr__(self) -> str:
        return f"<block {self.term}: {self.n_rows} rows, {len(self.levels)} levels>"

    def _shape(self) -> Any:
        """The options that two blocks must agree on to be one field."""
        return None

    def _settings(self) -> dict[str, Setting]:
        defaults, chosen = self._defaults().items(), self.resolved or self.given
        return {name: (chosen.get(name) or prior, start) for name, (prior, start) in defaults}

    def _specs(self) -> list[tuple[tuple[str, list[float]], float]]:
        """The settings as the core reads them."""
        return [(prior.spec, start) for prior, start in self._settings().values()]

    def _each(self, names: Sequence[str], given: Any) -> dict[str, Prior | None]:
        """Parameters such as `sd[a]` and `sd[b]`, from one prior, a list or a mapping by label."""
        check_options(self.term, given)
        labels = [name.partition("[")[2][:-1] for name in names]
        if isinstance(given, Sequence) and len(given) == len(names):
            given = dict(zip(labels, given, strict=True))
        if not isinstance(given, Mapping):
            given = dict.fromkeys(labels, given)
        if not all(str(k) in labels and isinstance(p, Prior | None) for k, p in given.items()):
            raise ModelError(
                f"{self.term}: {names[0].partition('[')[0]}_prior must be one prior from "
                f"nl.priors, or one for each of {_columns.listed(labels, 20)} in a list or a "
                "mapping."
            )
        return {names[labels.index(str(label))]: prior for label, prior in given.items()}

    def _weighted_sum(
        self,
        terms: Terms,
        determinant: Sequence[tuple[float, Terms]] | None = None,
        null_space: tuple[sparse.csr_array, list[int]] | None = None,
    ) -> _core.Block:
        """The field whose precision is `terms`. The first term's weight must be positive.

        Args:
            determinant: Sums that are cheaper to factorise, each with the power to which its
                determinant enters that of the precision, up to a constant.
            null_space: The null vectors as rows, and a node to pin for each.
        """
        specs = dict(zip(self._defaults(), self._specs(), strict=True))

        def plain(own: Terms) -> list[tuple[sparse.csr_array, list[int]]]:
            return [(canonical(R), [powers.get(name, 0) for name in specs]) for R, powers in own]

        parameters = [(name, _DOMAINS.get(name, "positive"), spec) for name, spec in specs.items()]
        factors = None if determinant is None else [(p, plain(own)) for p, own in determinant]
        return _core.weighted_sum(parameters, plain(terms), null_space, factors)

    def _values(self, free: Mapping[str, float]) -> dict[str, float]:
        """Every parameter's value, given those of the free ones by their names in results."""
        specs = {name: prior.spec for name, (prior, _) in self._settings().items()}
        return {
            name: numbers[0] if kind == "fixed" else free[self.qualified(name)]
            for name, (kind, numbers) in specs.items()
        }

    def _natural(self, theta: Floats) -> dict[str, float]:
        names = map(self.qualified, self.core.reported_names())
        return self._values(dict(zip(names, self.core.report(theta), strict=True)))

    def _covariate(self, by: Any, rows: int) -> Floats | None:
        if by is None:
            return None
        values = _columns.numbers(by, f"{self.term}: by")
        if len(values) != rows:
            raise ModelError(f"{self.term}: by has {len(values)} rows, but the index has {rows}.")
        return values

    def _check_priors(self, given: Mapping[str, Any]) -> None:
        for parameter, prior in given.items():
            if not (prior is None or isinstance(prior, Prior)):
                raise ModelError(
                    f"{self.term}: the prior of {parameter} must come from nl.priors, not "
                    f"{prior!r:.60}. For a known value use nl.priors.Fixed."
                )

    def _labels(self, index: Any) -> "pd.Index[Any]":
        labels = _columns.labels(index, f"{self.term}: the index")
        if not len(labels):
            raise ModelError(f"{self.term}: the index has no rows.")
        return labels


def _stacked(pieces: Sequence[Any]) -> Any:
    if isinstance(pieces[0], list):
        return [_stacked(columns) for columns in zip(*pieces, strict=True)]
    if isinstance(pieces[0], pd.Index):
        return pieces[0].append(list(pieces[1:]))
    return np.concatenate(pieces)
