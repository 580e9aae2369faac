"""A green, yellow or red answer to whether a weighted sample is large enough."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import pandas as pd

from nestlap.errors import ModelError

THRESHOLDS = {
    "ess_yellow_frac": 0.5,
    "mce_green": 0.10,
    "mce_yellow": 0.15,
    "khat_green": 0.5,
    "khat_yellow": 0.7,
    "slope_stall": 0.8,
    "flat_ess_frac": 0.01,
}
_LABELS = {
    "green": "Converged: enough simulations",
    "yellow": "Usable with caution",
    "red": "Not converged: more simulations needed",
}
_CHECKS = {
    "ess": "Ensemble ESS",
    "mce": "Monte Carlo error (90th percentile)",
    "khat": "Validity guard (Pareto k-hat)",
    "informativeness": "Data informativeness",
}
_PLATEAU_DRAWS = 10
_FLAT_ESS = 20


@dataclass(frozen=True, eq=False, repr=False)
class ConvergenceStatus:
    """The outcome of `convergence_status`. A number that is not known is NaN."""

    status: str
    """The worst colour among the checks: "green", "yellow" or "red"."""
    label: str
    checks: pd.DataFrame
    """A row per check, with its value, thresholds, colour and reason."""
    reasons: list[str]
    """The cause and remedy of each check that is not green."""
    flags: list[str]
    """Facts about the run that leave the colour alone; `flag_text` has each in words."""
    flag_text: list[str]
    n_draws_projected: float
    """The valid draws at which the ESS should reach its target."""
    n_draws_more: float
    sims_projected_for_green: float
    """The simulations, failures and a confirming batch included, that should turn it green."""
    projection_reliable: bool
    success_rate: float
    sampling_green: bool
    """Whether all checks but informativeness are green, which is when to stop simulating."""
    flat: bool | None
    thresholds: dict[str, float]

    def __repr__(self) -> str:
        return "\n- ".join([f"{self.label} ({self.status})", *self.reasons, *self.flag_text])


class _Finding(NamedTuple):
    colour: str
    reason: str


@dataclass(frozen=True)
class _Run:
    """What turns a number of valid draws into advice."""

    n_draws: float
    success_rate: float
    caveat: str

    def advice(self, projected: float) -> str:
        if not self.n_draws < projected < math.inf:
            return "run more simulations"
        more = (projected - self.n_draws) / self.success_rate
        return f"run about {_count(more)} more simulations{self.caveat}"


def convergence_status(
    *,
    ess_best: float | None,
    mce_p90: float | None,
    khat: float | None,
    ess_best_target: float = 200,
    flat: bool | None = None,
    ess_all: float | None = None,
    ess_all_target: float | None = None,
    n_draws: float | None = None,
    n_draws_projected: float | None = None,
    slope: float | None = None,
    budget_exhausted: bool = False,
    fixed_mode: bool = False,
    size_bound: str | None = None,
    eta_star: float | None = None,
    thresholds: Mapping[str, float] | None = None,
    ess_untempered_frac: float | None = None,
    n_tied_max: float | None = None,
    khat_cause: str | None = None,
    khat_trend: str | None = None,
    khat_trend_slope: float | None = None,
    n_attempted: float | None = None,
    max_simulations: float | None = None,
    batch_size_min: float = 500,
    batch_size_max: float = 10_000,
) -> ConvergenceStatus:
    """Colour four checks of a weighted sample, and say what each one that is not green needs.

    `ess_best` is the Kish ESS of the ensemble, `mce_p90` the 90th percentile over parameters of
    the Monte Carlo error in posterior sds, and `khat` the weights' Pareto shape. Informativeness
    comes from `ess_untempered_frac`, or else from `flat`. `None` and NaN both mean unknown, and
    `eta_star` does not enter the rule. docs/convergence-status.md explains every argument.
    """
    limits = _thresholds(thresholds or {})
    ess, mce = _number("ess_best", ess_best, 0), _number("mce_p90", mce_p90, 0)
    k, share = _number("khat", khat), _number("ess_untempered_frac", ess_untempered_frac, 0)
    n, attempted = _number("n_draws", n_draws, 0), _number("n_attempted", n_attempted, 0)
    target, growth = _number("ess_best_target", ess_best_target), _number("slope", slope)
    tied = _number("n_tied_max", n_tied_max, 0)
    least = _number("batch_size_min", batch_size_min, 0)
    most = _number("batch_size_max", batch_size_max, 0)
    bound = _choice("size_bound", size_bound, ("ratio", "min_members", "max_members"))
    trend = _choice("khat_trend", khat_trend, ("falling", "not falling", "uncertain"))
    _require(0 < target < math.inf, f"ess_best_target must be positive, not {target:g}")
    _require(not n > attempted, f"n_draws ({n:g}) cannot exceed n_attempted ({attempted:g})")
    _require(least <= most, "batch_size_min must be at most batch_size_max")

    reliable, stalled = growth >= limits["slope_stall"], growth < limits["slope_stall"]
    doubt = "the ESS has stopped keeping pace" if stalled else "the ESS growth slope is unknown"
    rate = n / attempted if attempted > 0 and n >= 0 else 1.0
    run = _Run(n, rate, "" if reliable else f" (an unreliable projection: {doubt})")
    for_ess = _number("n_draws_projected", n_draws_projected, 0)
    reached, wanted = _number("ess_all", ess_all, 0), _number("ess_all_target", ess_all_target, 0)
    if math.isnan(for_ess) and reached > 0:
        for_ess = n * wanted / reached
    for_mce = n * (mce / limits["mce_green"]) * (mce / limits["mce_green"])
    outlook = _khat_outlook(
        k - limits["khat_green"],
        trend,
        _number("khat_trend_slope", khat_trend_slope),
        _number("max_simulations", max_simulations, 0),
        run,
    )
    verdict = _choice("flat", flat, (True, False))

    if n < 2:
        findings, verdict, for_ess, for_mce = _failed_run(n), None, math.nan, math.nan
    else:
        if not math.isnan(share):
            verdict = share >= limits["flat_ess_frac"] and not share < _FLAT_ESS / n
        capped = bound == "max_members" and not for_ess > n
        remedy = "raise the cap on the ensemble's members" if capped else run.advice(for_ess)
        findings = [
            _ess(ess, target, limits, remedy),
            _mce(mce, limits, run.advice(for_mce)),
            _khat(k, limits, outlook) if not math.isnan(k) else _no_khat(khat_cause, tied),
            _informativeness(verdict, share, tied),
        ]

    colours = [finding.colour for finding in findings]
    status = max(colours, key=list(_LABELS).index)
    ahead = [total for total in (for_ess, for_mce) if n < total < math.inf]
    for_green = math.nan
    if ahead and colours[:2] != ["green", "green"]:
        total = max(ahead) / rate
        confirming = 0 if fixed_mode else min(max(total / 4, least), most)
        for_green = -(-round(total + confirming, 6) // 1)
    flags = _flags(budget_exhausted, growth if stalled else None, bound, fixed_mode)
    checks = {
        "check": list(_CHECKS),
        "label": list(_CHECKS.values()),
        "value": [ess, mce, k, share],
        "threshold_green": [
            target,
            *(limits[name] for name in ("mce_green", "khat_green", "flat_ess_frac")),
        ],
        "threshold_yellow": [
            target * limits["ess_yellow_frac"],
            limits["mce_yellow"],
            limits["khat_yellow"],
            math.nan,
        ],
        "colour": colours,
        "reason": [finding.reason for finding in findings],
    }
    return ConvergenceStatus(
        status=status,
        label=_LABELS[status],
        checks=pd.DataFrame(checks),
        reasons=[reason for colour, reason in findings if colour != "green"],
        flags=list(flags),
        flag_text=list(flags.values()),
        n_draws_projected=for_ess,
        n_draws_more=0.0 if for_ess < n else for_ess - n,
        sims_projected_for_green=for_green,
        projection_reliable=reliable,
        success_rate=rate,
        sampling_green=colours[:3] == ["green"] * 3,
        flat=None if verdict is None else bool(verdict),
        thresholds=limits,
    )


def _ess(ess: float, target: float, limits: dict[str, float], remedy: str) -> _Finding:
    if math.isnan(ess):
        return _Finding("red", f"there is no ensemble, so no ESS: {remedy}")
    fact = f"the ESS is {ess // 1:,.0f} against a target of {target:,.6g}"
    if ess >= target:
        return _Finding("green", fact)
    colour = "yellow" if ess >= limits["ess_yellow_frac"] * target else "red"
    return _Finding(colour, f"{fact}: {remedy}")


def _mce(mce: float, limits: dict[str, float], remedy: str) -> _Finding:
    if math.isnan(mce):
        return _Finding("yellow", "Monte Carlo error not assessed: estimate it from seed batches")
    if math.isinf(mce):
        return _Finding(
            "red",
            "the Monte Carlo error is unbounded, as fewer than two seed batches carry weight: "
            "run more simulations, in more batches",
        )
    fact = (
        f"the means' Monte Carlo error is {mce:.1%} of a posterior sd, "
        f"against a limit of {limits['mce_green']:.1%}"
    )
    if mce <= limits["mce_green"]:
        return _Finding("green", fact)
    return _Finding("yellow" if mce <= limits["mce_yellow"] else "red", f"{fact}: {remedy}")


def _khat(k: float, limits: dict[str, float], outlook: str) -> _Finding:
    fact = f"Pareto k-hat is {k:.2f} against a limit of {limits['khat_green']:g}"
    if k < limits["khat_green"]:
        return _Finding("green", fact)
    colour = "yellow" if k < limits["khat_yellow"] else "red"
    return _Finding(colour, f"{fact}, so the weight rests on few draws: {outlook}")


def _no_khat(cause: str | None, tied: float) -> _Finding:
    cause = cause if isinstance(cause, str) else "no cause given"
    if "tied" in cause.lower() or (tied >= _PLATEAU_DRAWS and "distinct" in cause.lower()):
        return _Finding("green", "the largest weights are tied, so there is no tail to fear")
    return _Finding("yellow", f"Pareto k-hat not assessed ({cause}): run more simulations")


def _khat_outlook(excess: float, trend: str | None, slope: float, budget: float, run: _Run) -> str:
    """The remedy for a k-hat that is `excess` above green and moves by `slope` per doubling."""
    if trend is None:
        return "run more simulations, or draw from a proposal nearer the posterior"
    if trend == "uncertain":
        return "its trend is uncertain, so run more simulations and look again"
    if trend == "not falling":
        return "it is not falling as draws are added, so draw from a proposal nearer the posterior"
    if not slope < 0:
        return "it is falling, so run more simulations"
    pace = f"it is falling by {-slope:.2g} per doubling of the draws"
    if not run.n_draws > 0:
        return f"{pace}, so run more simulations"
    if not excess / -slope < 60:
        return f"{pace}, too slowly for any budget, so draw from a proposal nearer the posterior"
    total = run.n_draws / run.success_rate * 2 ** (excess / -slope)
    side = "within" if total <= budget else "beyond"
    afford = f", {side} the budget of {budget:,.0f}" if budget >= 0 else ""
    return f"{pace}, so run about {_count(total)} simulations in all{afford}{run.caveat}"


def _informativeness(flat: bool | None, share: float, tied: float) -> _Finding:
    evidence = "" if math.isnan(share) else f" (its ESS is {100 * share:.3g}% of the draws)"
    if flat is None:
        reason = "informativeness not assessed: pass ess_untempered_frac or flat"
    elif flat:
        reason = (
            f"the likelihood is flat over much of the prior{evidence}, so the posterior mostly "
            "repeats the prior: more data would help, and more simulations would not"
        )
    else:
        reason = f"the likelihood narrows the prior{evidence}"
    if tied >= _PLATEAU_DRAWS:
        reason += f"; {tied:,.0f} draws are tied on a plateau at the best log-likelihood"
    return _Finding("yellow" if flat is None or flat else "green", reason)


def _failed_run(n: float) -> list[_Finding]:
    first = (
        f"the run failed, with fewer than two valid draws ({n:g}), and its ESS is not assessed: "
        "there is no posterior, and more simulations will not help until the setup is mended"
    )
    others = ("Monte Carlo error", "Pareto k-hat", "informativeness")
    rest = [_Finding("yellow", f"{name} not assessed: mend the run first") for name in others]
    return [_Finding("red", first), *rest]


def _flags(spent: bool, stall: float | None, bound: str | None, fixed: bool) -> dict[str, str]:
    flags = {}
    if spent:
        flags["budget_cap_reached"] = "the run used up its budget of simulations"
    if stall is not None:
        flags["ess_growth_stalled"] = f"the ESS grows only as the draws to the power {stall:.2f}"
    if bound in ("min_members", "max_members"):
        flags["ensemble_size_bound"] = f"the size of the ensemble was set by {bound}"
    if fixed:
        flags["fixed_budget"] = "the budget was fixed, so this status did not decide when to stop"
    return flags


def _thresholds(overrides: Mapping[str, float]) -> dict[str, float]:
    _require(isinstance(overrides, Mapping), "thresholds must map names to numbers")
    limits = dict(THRESHOLDS)
    for name, value in overrides.items():
        _require(name in limits, f"unknown threshold {name!r}; choose from {', '.join(limits)}")
        limits[name] = _number(name, value)
        _require(math.isfinite(limits[name]), f"threshold {name} must be finite, not {value}")
    for green, yellow in (("mce_green", "mce_yellow"), ("khat_green", "khat_yellow")):
        _require(
            limits[green] <= limits[yellow],
            f"threshold {green} ({limits[green]:g}) must be at most {yellow} ({limits[yellow]:g})",
        )
    _require(limits["mce_green"] > 0, "threshold mce_green must be positive")
    for name in ("ess_yellow_frac", "flat_ess_frac"):
        _require(0 <= limits[name] <= 1, f"threshold {name} is a share, so between 0 and 1")
    return limits


def _number(name: str, value: Any, least: float = -math.inf) -> float:
    try:
        number = math.nan if value is None or value is pd.NA else float(value)
    except (TypeError, ValueError):
        raise ModelError(f"convergence_status: {name} must be one number, not {value!r}") from None
    _require(not number < least, f"{name} must be at least {least:g}, not {number:g}")
    return number


def _choice(name: str, value: Any, choices: tuple[Any, ...]) -> Any:
    if pd.isna(value) is True:
        return None
    _require(value in choices, f"{name} must be None or one of {choices}, not {value!r}")
    return value


def _require(holds: bool, message: str) -> None:
    if not holds:
        raise ModelError(f"convergence_status: {message}")


def _count(value: float) -> str:
    return f"{max(value, 1):,.0f}"
