"""From a sampler's chains to its share of the verdict."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import nan

import numpy as np
import pandas as pd

from nestlap._types import Floats
from nestlap.diagnostics.chains import chain_faults
from nestlap.diagnostics.report import Finding, Report
from nestlap.diagnostics.status import ConvergenceStatus, convergence_status

TARGET_ESS = 1000
_FAILED_SHARE = 0.002
"""The share of moves whose solves may fail before the region that they lead to matters."""


@dataclass(frozen=True, eq=False)
class Run:
    """The draws of the checked quantities, shaped (chain, quantity, draw), and how they ended."""

    values: Floats
    warmup: int
    stopped: str
    mean_accept: float
    unconverged: int

    @property
    def n_draws(self) -> int:
        """The draws of all chains."""
        return int(self.values.shape[0] * self.values.shape[2])


def _least_ess(run: Run, table: pd.DataFrame) -> float:
    return float(table[["ess_bulk", "ess_tail"]].fillna(0).to_numpy().min(initial=run.n_draws))


def _findings(run: Run, table: pd.DataFrame, divergent: int, more: str) -> Iterator[Finding]:
    severity = "unreliable" if chain_faults(table, 1.05, 100) else "ok"
    faults = chain_faults(table, 1.01, 400)
    if 0 < (ess := _least_ess(run, table)) < TARGET_ESS:
        more += f", to about {np.ceil(TARGET_ESS / ess):.0f} times as many draws"
    for fault in faults:
        text = fault.rpartition(": ")[0]
        yield Finding("sampling", severity, text[0].upper() + text[1:], more)
    if run.stopped == "budget" and not faults:
        text = f"The budget ran out before the checks passed twice with an ESS of {TARGET_ESS:,}"
        yield Finding("sampling", "ok", text, more)
    if divergent:
        severity = "unreliable" if divergent > 0.01 * run.n_draws else "ok"
        text = f"{divergent} of the transitions diverged"
        yield Finding("sampling", severity, text, "raise target_accept")
    if run.unconverged > _FAILED_SHARE * run.n_draws:
        text = f"{run.unconverged} moves were refused because their inner solves did not converge"
        yield Finding("sampling", "ok", text, "raise max_iter in the Control")


def with_chains(report: Report, run: Run, table: pd.DataFrame, divergent: int, more: str) -> Report:
    """A report that also judges the chains, whose `mcmc_diagnostics` are `table`.

    `more` says how to get more draws.
    """
    scores = [report.evidence] if report.evidence else []
    if len(table):
        bulk, tail = table["ess_bulk"].min(), table["ess_tail"].min()
        scores.insert(0, f"R-hat {table['rhat'].max():.3f}, ESS {bulk:,.0f} (tail {tail:,.0f})")
    findings = [*_findings(run, table, divergent, more), *report.findings]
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
        budget_exhausted=run.stopped == "budget",
        fixed_mode=run.stopped == "requested",
    )
