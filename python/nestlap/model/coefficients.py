"""The joint normal prior of a predictor's coefficients, and the search for collinear columns.

The default is stated for the columns once centred, scaled and made orthogonal: each then moves the
predictor by `Normal(0, WIDTH * spread)`, about an average of `centre`. On the raw coefficients that
is Zellner's prior, with precision `X'X / (n (WIDTH spread)^2)`, so no change of units, origin or
contrasts alters a prediction, even under interactions and powers.

All the algebra is done on `R`, the triangular factor of `[X, 1] / sqrt(n)`.
"""

import warnings
from collections.abc import Mapping, Sequence

import numpy as np

from nestlap._columns import listed
from nestlap._types import Floats
from nestlap.errors import ModelError, ModelWarning
from nestlap.priors import WIDTH, Fixed, Normal, Prior

_COLLINEAR = 1e-7
_ROUND_OFF = 1e-12
_CHUNK = 8000
"""The numbers factorised at a time. More would wake BLAS threads, which spin on into the fit."""

BetaPrior = Prior | Mapping[str, Prior] | None


def given_priors(beta_prior: BetaPrior, names: Sequence[str]) -> dict[str, Prior]:
    """The user's prior for each coefficient that has one."""
    if beta_prior is None:
        return {}
    given = (
        dict(beta_prior) if isinstance(beta_prior, Mapping) else dict.fromkeys(names, beta_prior)
    )
    for name, prior in given.items():
        if name not in names:
            raise ModelError(
                f"There is a prior for {name!r}, which is not in the model. Its coefficients are "
                f"{listed(names, 20) or 'none'}."
            )
        if not isinstance(prior, Normal | Fixed):
            raise ModelError(
                f"The coefficient {name!r} has the prior {prior}. Coefficients are part of the "
                "Gaussian field: give nl.priors.Normal(mean, sd) or nl.priors.Fixed(value)."
            )
    return given


def normal_prior(
    X: Floats, names: Sequence[str], given: Mapping[str, Prior], centre: float, spread: float
) -> tuple[Floats, Floats]:
    """The prior's mean, and a square root of its precision. Warns of collinear columns.

    A column with a prior of its own keeps exactly that, and the default applies to the others given
    it. A column that earlier ones determine gets a prior of its own at the default width.
    """
    p = len(names)
    if p == 0:
        return np.zeros(0), np.zeros((0, 0))
    R, width = _factor(X), WIDTH * spread
    own = {j: (q.mean, q.sd) for j, n in enumerate(names) if isinstance(q := given.get(n), Normal)}
    dependent = _dependent(R, p)
    for j in dependent:
        size = np.linalg.norm(R[:, j])
        sd = np.linalg.norm(_centred(R, j))
        own.setdefault(j, (0.0, width / float(sd if sd > _ROUND_OFF * size else size or 1.0)))
    if dependent:
        sets = [listed(names[k] for k in [*others, j]) for j, others in dependent.items()]
        _warn(f"These columns are collinear, or zero in every fitted row: {'; '.join(sets[:5])}.")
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


def check_trends(
    X: Floats, names: Sequence[str], trends: Mapping[str, Floats], flat: Sequence[str]
) -> None:
    """Warns if the columns and other blocks can make a block's linear trend.

    Among the blocks named in `flat` no prior would decide such a direction, so it is an error.
    """
    if flat and (
        tied := _dependent(_factor(np.column_stack([trends[b] for b in flat])), len(flat))
    ):
        j, others = next(iter(tied.items()))
        raise ModelError(
            f"The linear trend of {listed(flat[k] for k in [*others, j])} has a flat prior, and "
            "the fitted rows do not determine it. Leave out sd_prior, which gives the trend a "
            "normal prior, or use rw1."
        )
    labels = ["", *names, *trends]
    R = _factor(np.column_stack([np.ones(len(X)), X, *trends.values()]))
    for j, others in _dependent(R, len(labels)).items():
        if j > len(names) and (confounded := [labels[k] for k in others if k]):
            block = f"The block {labels[j]!r}"
            _warn(f"{block} has its own linear trend, collinear with {listed(confounded)}.")


def _warn(problem: str) -> None:
    remedy = "The data cannot tell them apart, so the prior decides that direction; drop a column."
    warnings.warn(f"{problem} {remedy}", ModelWarning, stacklevel=6)


def _factor(X: Floats) -> Floats:
    """`R`, by a QR decomposition a chunk at a time so that the work stays in cache."""
    n, p = X.shape
    R, step = np.zeros((p + 1, p + 1)), max(_CHUNK // (p + 1), 8 * p)
    for start in range(0, n, step):
        chunk = X[start : start + step]
        stacked = np.ones((len(chunk) + p + 1, p + 1), order="F")
        stacked[: p + 1], stacked[p + 1 :, :p] = R, chunk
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
