"""Convergence of Markov chains, and a pass or fail for any fit."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from nestlap import _core
from nestlap.diagnostics.importance import as_floats
from nestlap.errors import ModelError

COLUMNS = pd.Index(["mean", "sd", "mcse_mean", "ess_bulk", "ess_tail", "rhat"])
RHAT_BANDS, ESS_BANDS = _core.BANDS["rhat"], _core.BANDS["ess"]
_FEWEST_DRAWS = 6


def mcmc_diagnostics(x: Any) -> pd.DataFrame:
    """Each parameter's `mean`, `sd`, `mcse_mean`, `ess_bulk`, `ess_tail` and `rhat`.

    `x` is a sampled fit, or an array shaped (chain, draw) or (chain, draw, parameter); a vector
    is one chain. R-hat is split and rank-normalised (Vehtari et al. 2021). A parameter whose
    draws are all equal has NaN in the last four columns.
    """
    names = None
    if _has_chains(x):
        names, x = x.chains()
    elif hasattr(x, "diagnostics"):
        raise ModelError(
            "mcmc_diagnostics: this fit has no Markov chains; read fit.diagnostics(), "
            "or fit with mode='imh', 'nuts' or 'exact'"
        )
    draws = as_floats(x, "mcmc_diagnostics: the draws")
    if not 1 <= draws.ndim <= 3 or 0 in draws.shape[:2]:
        raise ModelError(
            "mcmc_diagnostics: the draws must be shaped (chain, draw) or "
            f"(chain, draw, parameter), not {draws.shape}"
        )
    draws = np.atleast_3d(draws)
    if draws.shape[1] < _FEWEST_DRAWS:
        raise ModelError(
            f"mcmc_diagnostics: a chain needs at least {_FEWEST_DRAWS} draws, and these "
            f"{draws.shape[0]} chains have {draws.shape[1]}; the axes are (chain, draw, parameter)"
        )
    if not np.isfinite(draws).all():
        chain, draw, k = np.argwhere(~np.isfinite(draws))[0]
        raise ModelError(
            f"mcmc_diagnostics: parameter {k if names is None else names[k]} is "
            f"{draws[chain, draw, k]} at draw {draw} of chain {chain}; draws must be finite"
        )
    rows = _core.chain_summaries(np.ascontiguousarray(draws.transpose(2, 0, 1)))
    return pd.DataFrame(np.reshape(rows, (-1, len(COLUMNS))), names, COLUMNS.copy())


@dataclass(frozen=True)
class Verdict:
    """A pass or a fail, which is its truth value."""

    reasons: list[str]
    """What failed and what to do about it; empty for a pass."""

    def __bool__(self) -> bool:
        return not self.reasons

    def __str__(self) -> str:
        heading = "Diagnostics passed." if self else "Diagnostics failed:"
        return "\n- ".join([heading, *self.reasons])


def check_diagnostics(
    fit: Any, *, max_rhat: float = RHAT_BANDS[0], min_ess: float = ESS_BANDS[0]
) -> Verdict:
    """Pass or fail a fit, with reasons.

    A sampled fit (or an array of draws) passes when no R-hat is above `max_rhat`, no bulk or tail
    ESS is below `min_ess`, no transition diverged, and its verdict is not unreliable. Any other
    fit passes when `fit.diagnostics().reliability` says that it is reliable.
    """
    if hasattr(fit, "diagnostics") and not _has_chains(fit):
        reliability = fit.diagnostics().reliability
        return Verdict([] if reliability.startswith("reliable") else [reliability])

    reasons = chain_faults(mcmc_diagnostics(fit), max_rhat, min_ess)
    if divergent := np.sum(getattr(fit, "n_divergent", 0)):
        reasons.append(f"{divergent} of the transitions diverged: raise target_accept")
    findings = fit.diagnostics().findings if hasattr(fit, "diagnostics") else ()
    # Mixed chains can still sample a biased marginal, and limits can be set below the verdict's.
    faults = [f for f in findings if f.band == "unreliable"]
    reasons += [f"{f.text}: {f.remedy}" for f in faults if not (reasons and f.layer == "sampling")]
    return Verdict(reasons)


def chain_faults(table: pd.DataFrame, max_rhat: float, min_ess: float) -> list[str]:
    """What is wrong with the chains behind a table of `mcmc_diagnostics`, each with its remedy."""
    reasons = []
    if (stuck := table["rhat"].isna()).any():
        reasons.append(
            f"the chains never moved in {_worst(table['mean'][stuck], '.4g')}: "
            "use a smaller step or another mode"
        )
    if (apart := table["rhat"] > max_rhat).any():
        worst = _worst(table["rhat"][apart].sort_values(ascending=False), ".3f")
        reasons.append(
            f"R-hat is above {max_rhat:g} for {worst}: the chains disagree, "
            "so raise warmup and n_iter"
        )
    for part in ("bulk", "tail"):
        ess = table[f"ess_{part}"]
        if (few := ess < min_ess).any():
            reasons.append(
                f"the {part} ESS is below {min_ess:g} for {_worst(ess[few].sort_values(), '.0f')}: "
                f"keep about {np.ceil(min_ess / ess.min()):.0f} times as many draws"
            )
    return reasons


def _has_chains(fit: Any) -> bool:
    return callable(getattr(fit, "chains", None))


def _worst(values: "pd.Series[float]", style: str) -> str:
    """The first few parameters with their values."""
    shown = ", ".join(
        f"{name if isinstance(name, str) else f'parameter {name}'} ({value:{style}})"
        for name, value in values.iloc[:3].items()
    )
    return shown if len(values) <= 3 else f"{shown} and {len(values) - 3} more"
