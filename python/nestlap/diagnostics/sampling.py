"""From a sampler's chains to its share of the verdict."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import nan, prod

import numpy as np
import pandas as pd

from nestlap import _core
from nestlap._records import Saved
from nestlap._types import Bools, Floats, Ints
from nestlap.diagnostics.chains import (
    COLUMNS,
    ESS_BANDS,
    RHAT_BANDS,
    chain_faults,
    mcmc_diagnostics,
)
from nestlap.diagnostics.report import Finding, Report
from nestlap.diagnostics.status import ConvergenceStatus, convergence_status

TARGET_ESS = int(_core.TARGET_ESS)
_FAILED_SHARE = 0.002
"""The share of moves whose solves may fail before the region that they lead to matters."""
_ENDINGS = {
    "converged": "until the checks passed",
    "budget": "until the budget ran out",
    "requested": "as asked",
    "time_limit": "until it was stopped",
}


@dataclass(frozen=True, eq=False)
class Trees(Saved):
    """The trajectories of the No-U-Turn sampler. Arrays are shaped (chain, draw)."""

    saved_as = "fit.trees"

    depth: Ints
    step_size: float
    diverging: Bools


@dataclass(frozen=True, eq=False)
class Run(Saved):
    """The draws of the checked quantities, shaped (chain, quantity, draw), and how they ended."""

    saved_as = "fit.run"

    values: Floats
    warmup: int
    stopped: str
    mean_accept: float
    unconverged: int
    names: list[str]
    """The quantities: the sampled parameters, and then any effects that were watched."""
    trees: Trees | None = None

    @property
    def shape(self) -> tuple[int, int]:
        """The number of chains, and the draws of each."""
        return self.values.shape[0], self.values.shape[2]

    @property
    def n_draws(self) -> int:
        """The draws of all chains."""
        return prod(self.shape)

    @property
    def extent(self) -> str:
        """The size of the run, in words."""
        chains, draws = self.shape
        return f"{chains} chain{'s' * (chains > 1)} of {draws:,} draws, {_ENDINGS[self.stopped]}"

    def traces(self, parameters: Sequence[str]) -> tuple[list[str], Floats]:
        """Those of `parameters` that were sampled, and their draws (chain, draw, parameter)."""
        count = len(set(self.names) & set(parameters))
        return self.names[:count], self.values[:, :count].transpose(0, 2, 1).copy()

    def checks(self, parameters: Sequence[str]) -> pd.DataFrame:
        """The chain diagnostics of the sampled parameters, and of the effects that can move."""
        table = pd.DataFrame(self._mixing, self.names, COLUMNS.copy())
        return table[(table["sd"] > 0) | table.index.isin(parameters)]

    @cached_property
    def _mixing(self) -> Floats:
        return mcmc_diagnostics(self.values.transpose(0, 2, 1)).to_numpy()


def _least_ess(run: Run, table: pd.DataFrame) -> float:
    return float(table[["ess_bulk", "ess_tail"]].fillna(0).to_numpy().min(initial=run.n_draws))


def _findings(run: Run, table: pd.DataFrame, more: str) -> Iterator[Finding]:
    severity = "unreliable" if chain_faults(table, RHAT_BANDS[1], ESS_BANDS[1]) else "ok"
    faults = chain_faults(table, RHAT_BANDS[0], ESS_BANDS[0])
    if 0 < (ess := _least_ess(run, table)) < TARGET_ESS:
        more += f", to about {np.ceil(TARGET_ESS / ess):.0f} times as many draws"
    for fault in faults:
        text = fault.rpartition(": ")[0]
        yield Finding("sampling", severity, text[0].upper() + text[1:], more)
    if run.stopped in ("budget", "time_limit") and not faults:
        text = f"The budget ran out before the checks passed twice with an ESS of {TARGET_ESS:,}"
        yield Finding("sampling", "ok", text, more)
    if divergent := (int(run.trees.diverging.sum()) if run.trees else 0):
        severity = "unreliable" if divergent > 0.01 * run.n_draws else "ok"
        text = f"{divergent} of the transitions diverged"
        yield Finding("sampling", severity, text, "raise target_accept")
    if run.unconverged > _FAILED_SHARE * run.n_draws:
        text = f"{run.unconverged} moves were refused because their inner solves did not converge"
        yield Finding("sampling", "ok", text, "raise max_iter in the Control")


def with_chains(report: Report, run: Run, table: pd.DataFrame, more: str) -> Report:
    """A report that also judges the chains, whose `mcmc_diagnostics` are `table`.

    `more` says how to get more draws.
    """
    scores = [report.evidence] if report.evidence else []
    if len(table):
        bulk, tail = table["ess_bulk"].min(), table["ess_tail"].min()
        scores.insert(0, f"R-hat {table['rhat'].max():.3f}, ESS {bulk:,.0f} (tail {tail:,.0f})")
    findings = [*_findings(run, table, more), *report.findings]
    return replace(report, findings=findings, evidence=", ".join(scores))


def chain_status(run: Run, table: pd.DataFrame, flat: bool) -> ConvergenceStatus:
    """The four checks for chains. Their draws have equal weights, so there is no tail to fit."""
    ess = _least_ess(run, table)
    errors = (table["mcse_mean"] / table["sd"]).fillna(np.inf)
    return convergence_status(
        ess_best=ess,
        ess_best_target=TARGET_ESS,
        mce_p90=np.quantile(errors, 0.9, method="higher") if len(errors) else 0.0,
        khat=nan,
        khat_cause="tied",
        flat=flat,
        ess_all=ess,
        ess_all_target=TARGET_ESS,
        n_draws=run.n_draws,
        slope=1.0 if ess >= 100 else None,
        budget_exhausted=run.stopped in ("budget", "time_limit"),
        fixed_mode=run.stopped == "requested",
    )
