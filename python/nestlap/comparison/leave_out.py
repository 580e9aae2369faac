"""Leave-out scores without importance sampling of the field: by quadrature, or by fitting again."""

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from nestlap import _core
from nestlap._types import Bools, Floats, Ints
from nestlap.comparison.bases import batches
from nestlap.comparison.cavity import cavities
from nestlap.comparison.skew import correction
from nestlap.comparison.units import Sets
from nestlap.control import Control, Job
from nestlap.control import job as start_job
from nestlap.errors import FitError
from nestlap.model import Model
from nestlap.results import Result
from nestlap.results.posterior import Cloud, Mixture

_NODES = 100
"""The values of theta that stand for a sample."""
_MAX_BIAS = 0.25
"""The Laplace bias from which importance sampling is the lesser error."""
_MAX_SKEW = 0.5
"""The largest correction of a log score that the first order can be trusted for."""


@dataclass(frozen=True, eq=False)
class Scores:
    """A number for each set, which is NaN where none was computed."""

    elpd: Floats
    efficiency: Floats
    """The effective share of theta's reweighted nodes, or 0 if the Gaussian is far off."""
    pit: Floats


def _unscored(fit: Result) -> Control:
    return replace(fit.control, diagnose_k=False, diagnose_skew=False, progress=False)


def _nested(model: Model, seed: int, control: Control) -> Result:
    """Nested Laplace on the model as it stands, with no finer mesh."""
    with start_job(control, seed, "refit") as work:
        found = model.run(lambda core: _core.nested_laplace(core, None, False, work))
    return Result.from_core(model, "nested_laplace", seed, control, found)


def laplace_holds(fit: Result) -> bool:
    """Whether Gaussians can stand for the model of a fit that sampled it."""
    try:
        report = _nested(fit.model, fit.seed, _unscored(fit)).assess()
    except FitError:
        return False
    return report.laplace_bias < _MAX_BIAS


def _mixture(fit: Result) -> Mixture:
    """The fit's Gaussians or, for a sample, Gaussians at evenly spaced draws of theta."""
    mixture, cloud = fit.posterior, fit.theta
    if isinstance(mixture, Mixture):
        if mixture.size <= 4 * _NODES:
            return mixture
        cloud = mixture.nodes
    else:
        centre = cloud.points[((cloud.points - cloud.mean) ** 2).sum(axis=1).argmin()]
        found = fit.model.run(lambda core: _core.laplace(core, centre, (_unscored(fit), 0, None)))
        mixture = Mixture(Cloud(**found["nodes"]), **found["mixture"])
    if not cloud.points.shape[1]:
        return mixture
    order = np.argsort(cloud.points[:, 0], kind="stable")
    places = np.searchsorted(np.cumsum(cloud.weights[order]), (np.arange(_NODES) + 0.5) / _NODES)
    picks, counts = np.unique(order[places], return_counts=True)
    return replace(mixture, nodes=Cloud(cloud.points[picks], counts / _NODES))


def by_quadrature(
    fit: Result, sets: Sets, wanted: Bools, job: Job, chance: Floats | None = None
) -> Scores:
    """Scores of the wanted sets, with PIT values if given a uniform `chance` for each.

    Without a set, a node's weight is divided by `p(set | rest, theta)`.
    """
    scores = Scores(*np.full((3, len(sets)), np.nan))
    if not wanted.any():
        return scores
    mixture, (control, seed, report) = _mixture(fit), job
    nodes, quiet = mixture.nodes, (control, seed, None)
    central = (((nodes.points - nodes.mean) / (nodes.sd + 1e-300)) ** 2).sum(axis=1).argmin()
    for batch in batches(sets, wanted, len(fit.theta_names)):
        total, squares, pit = np.full((3, len(batch.numbers)), -np.inf)
        skew = np.zeros(len(batch.numbers))
        for done, found in enumerate(cavities(fit.model, mixture, batch, quiet)):
            weight = nodes.weights[done]
            with np.errstate(all="ignore"):
                share = np.log(weight) - (density := found.log_density())
                total, squares = np.logaddexp(total, share), np.logaddexp(squares, share - density)
                if chance is not None:
                    value = found.transform(chance[batch.numbers]).clip(0)
                    pit = np.logaddexp(pit, share + np.log(value))
                elif done == central:
                    skew = correction(fit.model, mixture, sets, found, quiet)
            if report:
                report(done + 1, mixture.size)
        total[~np.isfinite(total)] = np.nan
        scores.elpd[batch.numbers] = np.nan_to_num(skew).clip(-_MAX_SKEW, _MAX_SKEW) - total
        scores.efficiency[batch.numbers] = np.exp(2 * total - squares) * (np.abs(skew) < _MAX_SKEW)
        scores.pit[batch.numbers] = np.exp(pit - total)
    return scores


def by_refitting(fit: Result, sets: Sets, numbers: Ints, job: Job) -> Floats:
    """`log p(y) - log p(y without the set)` under the same priors, or NaN if that fit fails."""
    model, control, known = fit.model, _unscored(fit), {}

    def evidence(own: Model, correct: bool) -> tuple[float, bool]:
        if fit.mode == "laplace":
            return own.log_marginal(fit.theta_mean), False
        found = _nested(own, fit.seed, replace(control, correct=correct))
        return found.log_evidence, correct and bool(found.assess().corrected)

    def difference(rest: Model, correct: bool) -> float:
        if correct not in known:
            known[correct] = evidence(model, correct)
        (whole, corrected), (part, also) = known[correct], evidence(rest, correct)
        # The errors of two evidences cancel only if both, or neither, were corrected.
        return whole - part if corrected == also else difference(rest, False)

    values = np.full(len(numbers), np.nan)
    for done, number in enumerate(numbers):
        arms = {arm.name: arm for arm in model.arms}
        for units in sets.arms:
            observed = (arm := units.rows.arm).observed.copy()
            observed[arm.observed] = units.sets != number
            arms[arm.name] = replace(arm, observed=observed)
        rest = Model.assembled(list(arms.values()), model.blocks, model.scales)
        with suppress(FitError):
            values[done] = difference(rest, control.correct)
        if job[2]:
            job[2](done + 1, len(numbers))
    return values
