"""The joint normal prior of a predictor's coefficients, and the search for collinear columns.

The default is stated for the columns once centred, scaled and made orthogonal: each then moves the
predictor by `Normal(0, WIDTH * spread)`, about an average of `centre`. On the raw coefficients that
is Zellner's prior, with precision `X'X / (n (WIDTH spread)^2)`, so no change of units, origin or
contrasts alters a prediction, even under interactions and powers. A fit widens it where the data
conflict with it (fitting/widen.py).

All the algebra is done on `R`, the triangular factor of `[X, 1] / sqrt(n)`.
"""

import re
import warnings
from collections.abc import Mapping, Sequence

import numpy as np
from scipy import sparse

from nestlap._columns import listed
from nestlap._indicators import Indicators, dense, largest_factor
from nestlap._types import Floats, Matrix
from nestlap.errors import ModelError, ModelWarning
from nestlap.priors import WIDTH, Fixed, Laplace, Normal, Prior, StudentT

_COLLINEAR = 1e-7
_ROUND_OFF = 1e-12
_BASE_WIDTH = 1e3
_CHUNK = 8000
"""The numbers factorised at a time. More would wake BLAS threads, which spin on into the fit."""

BetaPrior = Prior | Mapping[str, Prior] | None
_Stated = Mapping[str, tuple[float, float]]
"""The mean and sd of each coefficient that has a prior of its own."""


def given_priors(beta_prior: BetaPrior, names: Sequence[str]) -> dict[str, Prior]:
    """The user's prior for each coefficient that has one."""
    if beta_prior is None:
        return {}
    stated = beta_prior if isinstance(beta_prior, Mapping) else dict.fromkeys(names, beta_prior)
    known = set(names)
    given: dict[str, Prior] = {}
    for key in sorted(stated, key=known.__contains__):  # A column's own prior overrules its term's.
        if not (covered := [key] if key in known else term_columns(key, names)):
            raise ModelError(
                f"There is a prior for {key!r}, which is not in the model. Its coefficients are "
                f"{listed(names, 20) or 'none'}."
            )
        if not isinstance(prior := stated[key], Normal | StudentT | Laplace | Fixed):
            raise ModelError(
                f"The coefficient {key!r} has the prior {prior}. Coefficients are part of the "
                "Gaussian field: give nl.priors.Normal, StudentT, Laplace or Fixed."
            )
        given |= dict.fromkeys(covered, prior)
    return given


def term_columns(term: str, names: Sequence[str]) -> list[str]:
    """The names that are the term itself, with or without a level in brackets after each factor."""
    level = r"(\[((?!\]:).)*\])?"
    pattern = re.compile(":".join(re.escape(factor) + level for factor in str(term).split(":")))
    return [name for name in names if pattern.fullmatch(name)]


def base_sd(prior: Normal | StudentT | Laplace) -> float:
    """The sd of the normal prior that the field gives a coefficient.

    Under a heavy-tailed prior it is only a base, which the core divides out again.
    """
    return prior.sd if isinstance(prior, Normal) else _BASE_WIDTH * prior.scale


def normal_prior(
    X: Matrix, names: Sequence[str], given: Mapping[str, Prior], centre: float, spread: float
) -> tuple[Floats, Matrix]:
    """The prior's mean, and a square root of its precision. Warns of collinear columns.

    A column with a prior of its own keeps exactly that, and the default applies to the others given
    it. A column that earlier ones determine gets a prior of its own at the default width.
    """
    if not names:
        return np.zeros(0), np.zeros((0, 0))
    own = {
        name: (prior.mean, base_sd(prior))
        for name in names
        if isinstance(prior := given.get(name), Normal | StudentT | Laplace)
    }
    if not isinstance(X, np.ndarray):
        return _sparse_prior(X, names, own, centre, WIDTH * spread)
    R = _factor(X)
    return _dense_prior(R, R, names, own, centre, WIDTH * spread)


def _sparse_prior(
    X: sparse.csr_array, names: Sequence[str], stated: _Stated, centre: float, width: float
) -> tuple[Floats, sparse.csr_array]:
    """The same prior, as that of the other columns times that of a factor's levels given them.

    If most levels have priors of their own, the other columns get the default that they would have
    without the factor.
    """
    columns = largest_factor(X)
    has_own = np.array([names[j] in stated for j in columns], bool)
    independent = 2 * has_own.sum() > len(columns)
    factor = Indicators.of(X, columns[has_own == independent])
    levels, others, n = factor.columns, factor.others, X.shape[0]
    rest, ones, mean = dense(X[:, others]), np.ones(n), np.zeros(len(names))
    raw = _factor(rest)
    R = raw if independent else _factor(factor.within(rest), factor.within(ones))
    mean[others], corner = _dense_prior(R, raw, [names[j] for j in others], stated, centre, width)
    coupled = np.zeros((len(names), len(others)))
    coupled[others] = corner
    if independent:
        mean[levels], sds = np.transpose([stated[names[j]] for j in levels])
        diagonal = 1 / sds
    else:
        mean[levels] = factor.matrix.T @ (centre - rest @ mean[others]) / factor.lengths
        diagonal = factor.lengths / (width * n**0.5)
        coupled[levels] = factor.matrix.T @ rest / (width * n**0.5)
    i, j = np.nonzero(coupled)
    entries = np.r_[diagonal, coupled[i, j]], (np.r_[levels, i], np.r_[levels, others[j]])
    return mean, sparse.csr_array(entries, shape=(len(names),) * 2)


def _dense_prior(
    R: Floats, raw: Floats, names: Sequence[str], stated: _Stated, centre: float, width: float
) -> tuple[Floats, Floats]:
    """The prior from `R`. `raw` is the factor of the columns before any were projected out."""
    p = len(names)
    own = {j: stated[name] for j, name in enumerate(names) if name in stated}
    dependent = _dependent(R, p)
    for j in dependent:
        size = np.linalg.norm(raw[:, j])
        sd = np.linalg.norm(_centred(raw, j))
        own.setdefault(j, (0.0, width / float(sd if sd > _ROUND_OFF * size else size or 1.0)))
    if dependent:
        sets = [listed(names[k] for k in [*others, j]) for j, others in dependent.items()]
        beside = "" if R is raw else " with the largest factor"
        _warn(
            f"These columns are collinear{beside}, or zero in every fitted row: "
            f"{'; '.join(sets[:5])}."
        )
    mean, root = np.zeros(p), np.zeros((p, p))
    for j, (own_mean, own_sd) in own.items():
        mean[j], root[j, j] = own_mean, 1 / own_sd
    if len(own) < p:
        rest = [j for j in range(p) if j not in own]
        if own:
            R = np.linalg.qr(R[:, rest])[0].T @ R
        R = R[: len(rest)]
        root[rest] = R[:, :p] / width
        mean[rest] = np.linalg.solve(R[:, rest], centre * R[:, p] - R[:, :p] @ mean)
    return mean, root


def check_trends(X: Matrix, names: Sequence[str], trends: Mapping[str, Floats]) -> None:
    """Warns if the columns and other blocks can make a block's linear trend."""
    if not isinstance(X, np.ndarray):
        kept = Indicators.of(X, largest_factor(X)).others
        X, names = dense(X[:, kept]), [names[j] for j in kept]
    labels = ["", *names, *trends]
    R = _factor(np.column_stack([np.ones(len(X)), X, *trends.values()]))
    for j, others in _dependent(R, len(labels)).items():
        if j > len(names) and (confounded := [labels[k] for k in others if k]):
            block = f"The block {labels[j]!r}"
            _warn(f"{block} has its own linear trend, collinear with {listed(confounded)}.")


def _warn(problem: str) -> None:
    remedy = "The data cannot tell them apart, so the prior decides that direction; drop a column."
    warnings.warn(f"{problem} {remedy}", ModelWarning, stacklevel=7)


def _factor(X: Floats, ones: Floats | None = None) -> Floats:
    """`R`, by a QR decomposition a chunk at a time so that the work stays in cache.

    `ones` is what stands for the column of ones.
    """
    n, p = X.shape
    R, step = np.zeros((p + 1, p + 1)), max(_CHUNK // (p + 1), 8 * p)
    for start in range(0, n, step):
        chunk = X[start : start + step]
        stacked = np.ones((len(chunk) + p + 1, p + 1), order="F")
        stacked[: p + 1], stacked[p + 1 :, :p] = R, chunk
        if ones is not None:
            stacked[p + 1 :, p] = ones[start : start + step]
        R[:] = np.linalg.qr(stacked, mode="r")
    R /= n**0.5
    return R


def _centred(R: Floats, j: int) -> Floats:
    centred: Floats = R[:, j] - (R[:, j] @ R[:, -1]) * R[:, -1]
    return centred


def _dependent(R: Floats, p: int) -> dict[int, list[int]]:
    """Each of the first `p` columns that earlier ones determine, with those earlier ones."""
    sizes = np.sqrt((R * R).sum(axis=0))
    if (abs(R.diagonal()) > _COLLINEAR * sizes)[:p].all():
        return {}
    kept: list[int] = []
    dependent = {}
    basis, triangle = np.zeros((p, len(R))), np.zeros((p, p))
    for j in range(p):
        k, rest = len(kept), R[:, j]
        along = np.zeros(k)
        for _ in range(2):  # Gram-Schmidt is accurate when done twice.
            step = basis[:k] @ rest
            along, rest = along + step, rest - step @ basis[:k]
        left = np.linalg.norm(rest)
        tolerance = _COLLINEAR * np.linalg.norm(_centred(R, j)) + _ROUND_OFF * sizes[j]
        if left > tolerance:
            basis[k], triangle[:k, k], triangle[k, k] = rest / left, along, left
            kept.append(j)
        else:
            shares = abs(np.linalg.solve(triangle[:k, :k], along)) * sizes[kept]
            dependent[j] = [kept[i] for i in np.flatnonzero(shares > 100 * tolerance)]
    return dependent
