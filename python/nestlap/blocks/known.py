"""Effects whose covariance is known but for its scale: pedigrees, phylogenies, genomic kinship."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from nestlap import _columns, _core
from nestlap._columns import listed, shown
from nestlap._frames import to_pandas
from nestlap._types import Floats
from nestlap.blocks._matrices import canonical, picking
from nestlap.blocks.base import Projection
from nestlap.blocks.builtin import BuiltIn, Setting, naming
from nestlap.blocks.groups import known_levels
from nestlap.blocks.pedigree import Pedigree
from nestlap.errors import ModelError
from nestlap.priors import Fixed, Prior

_ASYMMETRY = 1e-6
"""The relative difference across the diagonal that rounding in a file can explain."""
_SINGULAR = 1e-10
"""The share of a level's variance that the others must leave unexplained."""
_MAX_COVARIANCE = 12_000
"""The most levels of a covariance, whose inverse is dense."""


class Known(BuiltIn):
    """A level for each row of a given matrix, whether or not it has data."""

    saved_as = "block.known"
    saved_fields = "codes levels precision unit"

    kind = "known"

    def __init__(self, index: Any, matrices: dict[str, Any], labels: Any, *others: Any) -> None:
        self.pending = matrices, labels
        super().__init__([index], *others)

    def _place(self, *columns: Any) -> None:
        if pending := vars(self).pop("pending", None):
            with naming(self.term):
                self.levels, self.precision, self.unit = _read(*pending)
        self.codes = self._locate(columns[0])

    def _locate(self, index: Any) -> Any:
        remedy = "Give every level a row and a column of the matrix."
        return known_levels(self.levels, self._labels(index), self.term, remedy)

    def _shape(self) -> Any:
        return self.levels.tolist(), self.precision.data.tobytes()

    def _defaults(self) -> dict[str, Setting]:
        return {"sd": self._sd_default(self.typical / self.unit)}

    def _field(self) -> _core.Block:
        return self._weighted_sum([(self.precision, {"sd": -2})])

    def _rows(self) -> sparse.csr_array:
        return picking(self.codes, len(self.levels))

    def readout(self) -> sparse.csr_array:
        return picking(np.arange(len(self.levels)), len(self.levels))

    def _project(self, *columns: Any) -> Projection:
        return Projection(picking(self._locate(columns[0]), len(self.levels)))


def _read(matrices: dict[str, Any], labels: Any) -> tuple["pd.Index[Any]", sparse.csr_array, float]:
    """The levels, their precision, and a level's typical sd under it."""
    given = [(what, matrix) for what, matrix in matrices.items() if matrix is not None]
    if len(given) != 1:
        raise ModelError("give one of covariance= and precision=.")
    what, original = given[0]
    if isinstance(original, Pedigree) and what == "covariance":
        raise ModelError("nl.pedigree gives the inverse of a covariance. Pass it as precision=.")
    levels, matrix = _labelled(to_pandas(original), labels, what)
    if not abs(matrix - matrix.T).max() <= _ASYMMETRY * abs(matrix).max():
        raise ModelError(f"the {what} is not symmetric. If it holds one triangle, mirror that.")
    if what == "covariance":
        return levels, _inverse(matrix, levels), float(np.sqrt(matrix.diagonal().mean()))
    precision = canonical(matrix)
    return levels, precision, 1.0 if isinstance(original, Pedigree) else _typical_sd(precision)


def _labelled(matrix: Any, labels: Any, what: str) -> tuple["pd.Index[Any]", Any]:
    """The levels, and the matrix as a dense or a sparse array in their order."""
    if isinstance(matrix, pd.DataFrame):
        if matrix.shape[1] == len(matrix) + 1:  # As a file is read, with the labels first.
            matrix = matrix.set_index(matrix.columns[0])
        unlabelled = isinstance(matrix.index, pd.RangeIndex)
        own = matrix.columns if unlabelled else matrix.index
        order = matrix.columns.astype(str).get_indexer_for(own.astype(str))
        if len(order) == matrix.shape[1] and (order >= 0).all():
            matrix = matrix.iloc[:, order]
        labels = own if labels is None else labels
    elif labels is None:
        labels = getattr(matrix, "labels", None)
    values: Any = canonical(matrix) if sparse.issparse(matrix) else _columns.matrix(matrix, what)[0]
    n = values.shape[0]
    levels = pd.RangeIndex(n) if labels is None else _columns.labels(labels, "labels")
    if values.shape != (len(levels), len(levels)) or not n:
        raise ModelError(
            f"the {what} has shape {values.shape}, for {len(levels)} labels. Give it a row and a "
            "column for each."
        )
    if not levels.is_unique:
        raise ModelError(f"the {what} has {listed(levels[levels.duplicated()])} more than once.")
    if not np.isfinite(values.sum()):
        raise ModelError(f"the {what} holds NaN or an infinity.")
    return levels, values


def _inverse(covariance: Any, levels: "pd.Index[Any]") -> sparse.csr_array:
    from scipy.linalg import lapack

    if len(levels) > _MAX_COVARIANCE:
        raise ModelError(
            f"a covariance of {len(levels):,} levels passes the limit of {_MAX_COVARIANCE:,}. Give "
            "its sparse inverse as precision=, as nl.pedigree does."
        )
    dense: Floats = covariance if isinstance(covariance, np.ndarray) else covariance.toarray()
    root, failed = lapack.dpotrf(dense, lower=True, clean=True)
    slight = np.flatnonzero(root.diagonal() ** 2 <= _SINGULAR * dense.diagonal())
    if failed or len(slight):
        raise ModelError(
            f"the covariance is not positive definite: given the levels before it, "
            f"{shown(levels[failed - 1 if failed else slight[0]])} has no variance left. Look for "
            "duplicated levels or wrong entries. A genomic matrix from centred markers is always "
            "singular: add a little, such as 0.01, to its diagonal."
        )
    lower = lapack.dpotri(root, lower=True, overwrite_c=True)[0]
    return canonical(lower + np.tril(lower, -1).T)


def _typical_sd(precision: sparse.csr_array) -> float:
    """The root of the mean variance."""
    n = precision.shape[0]
    try:
        sd = [("sd", "positive", (Fixed(1).spec, 1.0))]
        block = _core.weighted_sum(sd, [(precision, [-2])], None, None)
    except ModelError:
        raise ModelError(
            "the precision is not positive definite. Check its signs; for an intrinsic field use "
            "icar, or nl.tgmrf with null_space."
        ) from None
    field = _core.PriorField(block, picking(np.arange(n), n))
    return float(np.sqrt(field.variances(np.zeros(0), np.ones(n)).mean()))


def known(
    index: Any,
    covariance: Any = None,
    sd_prior: Prior | None = None,
    *,
    precision: Any = None,
    labels: Any = None,
    by: Any = None,
    name: str | None = None,
) -> Known:
    """Effects with covariance `sd^2 K`, for a known matrix `K`.

    Args:
        index: Each observation's label.
        covariance: `K`, as a frame whose index holds the labels, or as a matrix.
        sd_prior: By default half-t, scaled so that a typical effect has the predictor's spread.
        precision: The inverse of `K` in its place, which may be sparse, as from `nl.pedigree`.
        labels: The label of each row of a matrix; by default 0, 1, ...
        by: A covariate that multiplies the effect.
        name: The name in results; by default that of `index`.
    """
    matrices = {"covariance": covariance, "precision": precision}
    return Known(index, matrices, labels, by, name, {"sd": sd_prior})
