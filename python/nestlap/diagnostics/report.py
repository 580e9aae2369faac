"""The diagnostics of a fit, as one record."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import nan
from typing import Any, Self

import pandas as pd

from nestlap._columns import listed
from nestlap.errors import ModelError

_TABLE = ["mean", "sd", "ess_bulk", "ess_tail", "rhat"]
_HEADLINES = ["pareto_k", "pareto_k_band", "ess_grid", "n_grid", "max_weight", "outer_regime"]
_HEADLINES += ["inner_skew_max", "inner_skew_band", "inner_pareto_k", "inner_pareto_k_band"]
_HEADLINES += ["laplace_bias", "laplace_bias_band", "reliability"]


@dataclass(frozen=True)
class Finding:
    """What keeps one layer of a fit from being good."""

    layer: str
    """`"outer"` for the integration over theta, `"inner"` for the Laplace step, or `"model"`."""
    band: str | None
    """`"ok"`, `"unreliable"`, or `None` if the layer was not assessed."""
    text: str
    remedy: str
    score: str = ""
    """The field of the report behind it, where that is a k-hat."""


@dataclass(frozen=True, repr=False)
class Report:
    """Whether a fit can be trusted. docs/verdict.md explains every field.

    A band is `"good"`, `"ok"` or `"unreliable"`. What was not computed is NaN or `None`, and its
    `_declined` field says why.
    """

    findings: Sequence[Finding] = ()
    scope: str = ""
    uninformed: Sequence[str] = ()

    pareto_k: float = nan
    pareto_k_band: str | None = None
    pareto_k_declined: str | None = None
    pareto_k_declined_note: str | None = None
    pareto_k_is_ess: float = nan
    pareto_k_draws: int = 0
    pareto_k_uniform: bool | None = None
    outer_skew_max: float = nan

    ess_grid: float = nan
    n_grid: int = 0
    rel_ess_grid: float = nan
    max_weight: float = nan
    n_infeasible: int = 0
    n_unconverged: int = 0
    outer_regime: str | None = None
    outer_regime_note: str | None = None
    grid_edge_axes: Sequence[str] = field(default_factory=list)
    grid_edge_sides: Sequence[str] = field(default_factory=list)
    grid_edge_mass_axes: Sequence[str] = field(default_factory=list)
    grid_railed_axes: Sequence[str] = field(default_factory=list)
    grid_placement: str | None = None
    grid_recentred_axes: Sequence[str] = field(default_factory=list)
    grid_placement_declined: str | None = "not_applicable"
    grid_placement_note: str | None = None

    inner_skew: Sequence[float] = ()
    inner_skew_max: float = nan
    inner_skew_band: str | None = None
    inner_skew_scored: int = 0
    inner_skew_probed: int = 0
    inner_skew_declined: str | None = None
    inner_skew_arms_declined: Sequence[int] = field(default_factory=list)
    inner_skew_declined_note: str | None = None
    n_contested: int = 0
    field_skew_max: float = nan

    inner_pareto_k: float = nan
    inner_pareto_k_band: str | None = None
    inner_pareto_k_rel_ess: float = nan
    inner_pareto_k_is_ess: float = nan
    inner_pareto_k_uniform: bool | None = None
    inner_pareto_k_scored: int = 0
    inner_pareto_k_probed: int = 0
    inner_pareto_k_declined: str | None = None
    inner_pareto_k_declined_note: str | None = None

    laplace_bias: float = nan
    laplace_bias_band: str | None = None
    laplace_bias_mcse: float = nan
    laplace_sd_error: float = nan
    laplace_bias_removed: float = nan
    corrected: bool | None = None

    evidence: str = ""
    """The scores in a line."""
    _pars: Sequence[str] | None = None
    _tabulate: Callable[[], tuple[pd.DataFrame, int] | str] | None = None

    @property
    def reliability(self) -> str:
        """The verdict. It starts with `"reliable"` only when every layer is good."""
        bands = [finding.band for finding in self.findings]
        if not bands:
            return "reliable"
        head = (
            "unreliable"
            if "unreliable" in bands
            else "caution"
            if "ok" in bands
            else "not assessed"
        )
        words = {"unreliable": "is unreliable", "ok": "needs caution", None: "is not assessed"}
        worst = {f.layer: words[b] for b in reversed(words) for f in self.findings if f.band == b}
        return f"{head}: " + "; ".join(f"the {name} layer {text}" for name, text in worst.items())

    def about(
        self,
        names: "pd.Index[str]",
        pars: Sequence[str] | None,
        tabulate: Callable[[], tuple[pd.DataFrame, int] | str],
        uninformed: Sequence[str],
    ) -> Self:
        """This report with a table of `pars`, which `tabulate` makes when it is first read."""
        chosen = None if pars is None else [pars] if isinstance(pars, str) else list(pars)
        if unknown := [name for name in chosen or () if name not in names]:
            raise ModelError(
                f"No parameter is named {listed(unknown)}. There are: {listed(names, 20)}."
            )
        return replace(self, _pars=chosen, _tabulate=tabulate, uninformed=list(uninformed))

    @cached_property
    def _tabulated(self) -> tuple[pd.DataFrame, int] | str:
        return self._tabulate() if self._tabulate else "the fit holds no draws"

    @property
    def param_table_declined(self) -> str | None:
        """Why `table` is empty, if it is."""
        return self._tabulated if isinstance(self._tabulated, str) else None

    @property
    def n_draws(self) -> float:
        """The number of draws behind `table`."""
        return nan if isinstance(self._tabulated, str) else self._tabulated[1]

    @property
    def table(self) -> pd.DataFrame:
        """Each parameter's `mean`, `sd`, `ess_bulk`, `ess_tail` and `rhat`."""
        if isinstance(self._tabulated, str):
            return pd.DataFrame(columns=["parameter", *_TABLE])
        table = self._tabulated[0]
        table = table if self._pars is None else table.loc[list(self._pars)]
        return table.assign(parameter=table.index)[["parameter", *_TABLE]]

    @property
    def summary(self) -> pd.DataFrame:
        """The headline numbers, in one row."""
        row: dict[str, Any] = {name: getattr(self, name) for name in _HEADLINES}
        return pd.DataFrame([row])

    def __repr__(self) -> str:
        lines = [f"Verdict: {self.reliability}", f"  {self.evidence}"]
        lines += [f"  - {finding.text}." for finding in self.findings]
        if self.uninformed:
            lines.append(f"  - Not informed by the data: {', '.join(self.uninformed)}.")
        remedies = dict.fromkeys(finding.remedy for finding in self.findings)
        return "\n".join([*lines, *(f"  Next: {remedy}." for remedy in remedies)])
