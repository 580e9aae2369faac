"""Independent checks of one fit. Each gives a few numbers."""

import nestlap as nl
import numpy as np
import pandas as pd
from scipy import optimize, special, stats

REACH = 8.0
"""How far the scan goes from the fit's mean on each axis: a factor of 3,000 in an sd."""
SCANNED, CLIMBS, MOST_AXES = 64, 3, 4
_RESIDUALS = {
    "identity": lambda y, eta: y - eta,
    "log": lambda y, eta: np.sqrt(y) - np.exp(eta / 2),
    "logit": lambda y, eta: y - special.expit(eta),
}


def against_peer(ours: pd.DataFrame, peer: dict[str, list[float]]) -> dict[str, float]:
    """The root mean square gap between the rows' linear predictors, in the larger of two sds."""
    eta, se = (np.array(peer[name], float) for name in ("eta", "se"))
    gaps = (ours["mean"] - eta) / np.fmax(ours["sd"], se)
    return {"gap": np.sqrt(np.mean(gaps**2)), "sd_ratio": np.nanmedian(ours["sd"] / se)}


def scan(fit: nl.Fit) -> dict[str, float]:
    """By how much the log marginal is higher somewhere in a wide box than near the fit's mean.

    Quasi-random points cover the box, and the best of them that lie apart start a simplex search.
    """
    d, mean, sd = len(fit.theta_names), fit.theta_mean, fit.theta_sd
    if not 0 < d <= MOST_AXES:
        return {}

    def depth(theta: np.ndarray) -> float:
        try:
            return min(-fit.model.log_marginal(theta), 1e300)
        except (nl.FitError, nl.ModelError):
            return 1e300

    def climbed(start: np.ndarray, steps: np.ndarray) -> float:
        simplex = np.vstack([start, start + np.diag(steps)])
        options = {"initial_simplex": simplex, "fatol": 0.05, "xatol": np.inf, "maxfev": 40 * d}
        return optimize.minimize(depth, start, method="Nelder-Mead", options=options).fun

    points = mean + REACH * (2 * stats.qmc.Halton(d, seed=0).random(SCANNED * d) - 1)
    starts: list[np.ndarray] = []
    for point in sorted(points, key=depth):
        if len(starts) < CLIMBS and all(np.abs(point - s).max() > REACH / 3 for s in starts):
            starts.append(point)
    own = min(depth(mean), climbed(mean, sd / 2))
    return {"missed": max(0.0, own - min(climbed(start, np.ones(d)) for start in starts))}


def held_out(
    fit: nl.Fit, new: pd.DataFrame, y: np.ndarray, peer_eta: np.ndarray | None
) -> dict[str, float]:
    """The coverage of 95% predictive intervals, and the error of predictions over the peer's."""
    draws = fit.posterior_predictive(1000, new, seed=0)
    chance = np.random.default_rng(0).random(len(y))
    place = (draws < y).mean(axis=0) + chance * (draws == y).mean(axis=0)
    inside = int((np.abs(place - 0.5) <= 0.475).sum())
    found = {"held": len(y), "inside": inside, "coverage_p": stats.binom.cdf(inside, len(y), 0.95)}
    if peer_eta is None:
        return found
    link, ours = fit.model.arms[0].family.link, fit.predict(new, "link")["mean"].to_numpy()
    if link == "logit" and y.max() > 1:
        return found
    errors = [np.linalg.norm(_RESIDUALS[link](y, eta)) for eta in (ours, peer_eta)]
    return found | {"error_ratio": errors[0] / errors[1]}


def disagreements(found: dict[str, float], curved: bool) -> list[str]:
    """The checks that a fit fails. Curves of different bases may differ more than lines."""
    limits = {"gap": 1.0 if curved else 0.5, "missed": 1.0, "error_ratio": 1.25}
    failed = [name for name, limit in limits.items() if found.get(name, 0) > limit]
    return failed + ["coverage"] * (found.get("coverage_p", 1) < 0.005)
