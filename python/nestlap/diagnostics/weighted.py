"""The convergence status of any weighted simulations."""

import math
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse

from nestlap._types import Floats
from nestlap.diagnostics.importance import as_floats, psis
from nestlap.diagnostics.status import ConvergenceStatus, convergence_status
from nestlap.errors import ModelError


def weighted_status(
    log_weights: ArrayLike,
    draws: ArrayLike,
    *,
    batches: ArrayLike | None = None,
    ess_best_target: float = 200,
    flat: bool | None = None,
    **options: Any,
) -> ConvergenceStatus:
    """`convergence_status` from unnormalised log weights and draws shaped (draw, parameter).

    Rows are in the order simulated. A log weight of `-inf` or NaN marks a failed simulation,
    which lowers `success_rate`. Draws are independent, unless `batches` labels groups that are.
    Informativeness takes the weights to be likelihoods of draws from the prior; for any other
    proposal, state `flat` yourself. `options`, such as `thresholds`, go to `convergence_status`.
    """
    log_w = as_floats(log_weights, "weighted_status: log_weights")
    values = as_floats(draws, "weighted_status: draws")
    if log_w.ndim != 1 or values.ndim not in (1, 2) or len(values) != len(log_w):
        raise ModelError(
            "weighted_status: give a log weight for each row of draws, "
            f"not shapes {log_w.shape} and {values.shape}"
        )
    values = values[:, None] if values.ndim == 1 else values
    valid = log_w > -np.inf
    if (bad := valid & ~(np.isfinite(values).all(axis=1) & np.isfinite(log_w))).any():
        raise ModelError(
            f"weighted_status: row {bad.argmax()} has a log weight of +inf or a draw that is not "
            "finite; give a failed simulation the log weight -inf"
        )
    groups = None
    if batches is not None:
        labels = np.asarray(batches)
        if labels.shape != log_w.shape or pd.isna(labels).any():
            raise ModelError("weighted_status: batches must hold a label for each row of draws")
        groups = pd.factorize(labels[valid])[0]

    log_w, n = log_w[valid], int(valid.sum())
    measured: dict[str, Any] = {"ess_best": None, "mce_p90": None, "khat": None}
    if n >= 2:
        ess, tail = _kish(log_w), psis(log_w)
        measured = {
            "ess_best": ess,
            "ess_all": ess,
            "mce_p90": _monte_carlo_error(_weights(log_w), values[valid], groups),
            "khat": tail.pareto_k,
            "khat_cause": tail.k_cause,
            "slope": math.log(ess / _kish(log_w[: -(-n // 4)])) / math.log(n / -(-n // 4)),
            "ess_untempered_frac": ess / n if flat is None else None,
            "n_tied_max": np.sum(log_w == log_w.max()),
        }
        early = psis(log_w[: -(-n // 8)])
        if math.isfinite(change := tail.pareto_k - early.pareto_k):
            # A shape fitted to m draws has a variance of about (1 + k)^2 / m.
            noise = math.sqrt(sum((1 + fit.pareto_k) ** 2 / fit.tail_len for fit in (tail, early)))
            clear = "falling" if change < 0 else "not falling"
            measured["khat_trend"] = clear if abs(change) > 2 * noise else "uncertain"
            measured["khat_trend_slope"] = change / 3
    return convergence_status(
        ess_best_target=ess_best_target,
        ess_all_target=ess_best_target,
        n_draws=n,
        n_attempted=len(valid),
        flat=flat,
        **measured | options,
    )


def _weights(log_w: Floats) -> Floats:
    weights: Floats = np.exp(log_w - log_w.max())
    weights /= weights.sum()
    return weights


def _kish(log_w: Floats) -> float:
    return float(1 / np.square(_weights(log_w)).sum())


def _monte_carlo_error(weights: Floats, values: Floats, groups: Any) -> float:
    """The 90th percentile, over the parameters that vary, of a mean's standard error in sds."""
    n = len(weights)
    groups = np.arange(n) if groups is None else groups
    count = np.count_nonzero(np.bincount(groups, weights))
    if count < 2:
        return math.inf
    centred = values - values[weights.argmax()]
    centred -= weights @ centred
    variance = weights @ np.square(centred)
    shares = sparse.csc_array((weights, groups, np.arange(n + 1))) @ centred
    error = np.square(shares).sum(axis=0) * count / (count - 1)
    varies = variance > 0
    ratios = np.sqrt(error[varies] / variance[varies])
    return float(np.quantile(ratios, 0.9)) if varies.any() else math.nan
