"""What comes before and after every mode: a finer discretisation, and doubts about a coarse one."""

from collections.abc import Callable
from dataclasses import replace
from functools import wraps
from typing import Any, TypeVar, cast

from nestlap import _core
from nestlap._types import Floats
from nestlap.control import Control, Job, job, settings
from nestlap.errors import ModelError
from nestlap.fitted import MODES, Fit
from nestlap.fitting.widen import widened
from nestlap.model import Model
from nestlap.results.posterior import Cloud, Mixture

Mode = TypeVar("Mode", bound=Callable[..., Fit])

_ROUNDS = 3


def _estimates(model: Model, summaries: Floats) -> dict[str, float]:
    """The hyperparameters' posterior medians and upper limits, by name."""
    names = [f"{name}{end}" for name in model.reported_names for end in ("", ".q97.5")]
    return dict(zip(names, summaries[:, 3:].ravel().tolist(), strict=True))


def _noise(model: Model, mixture: Mixture, work: Job) -> float:
    """The inverse root of the likelihood's mean curvature at the mode, in the sharpest arm."""
    precisions = [1e-300]
    for arm in (arm for arm in model.arms if arm.observed.any()):
        rows = model.rows(None, arm.name).observed()
        eta = mixture.components(model, rows, work).mean[0] + rows.offset
        curvature = arm.likelihood.evaluate(mixture.centre[arm.theta_slice], eta)[2]
        precisions.append(float(curvature[:: arm.family.width**2].mean()))
    return float(max(precisions) ** -0.5)


def _finer(model: Model, control: Control) -> Model | None:
    """The model with the finer blocks that a pilot fit at the mode asks for, if it asks."""
    if not any(block.refinable for block in model.blocks):
        return None
    with job(replace(control, diagnose_skew=False), 0, "pilot") as work:
        pilot = model.run(lambda core: _core.laplace(core, None, work))
        noise = _noise(model, Mixture(Cloud(**pilot["nodes"]), **pilot["mixture"]), work)
    estimates = _estimates(model, pilot["hyperparameters"]) | {"noise": noise}
    finer = [block.refined(estimates) for block in model.blocks]
    if all(block is None for block in finer):
        return None
    return model.with_blocks([new or old for new, old in zip(finer, model.blocks, strict=True)])


def fitting(function: Mode) -> Mode:
    """Makes a function of a model a mode of fitting.

    A mesh or a set of nodes of our own choosing is refined first if it proves too coarse, and the
    fit carries what its blocks still have against the estimates.
    """

    @wraps(function)
    def run(model: Model, **options: Any) -> Fit:
        if not isinstance(model, Model):
            kind = type(model).__name__
            raise ModelError(f"Expected an nl.Model, not {kind}; nl.fit also takes a formula.")
        model = widened(model, settings(options.get("control")))
        for _ in range(_ROUNDS):
            if (finer := _finer(model, settings(options.get("control")))) is None:
                break
            model = finer
        fit = function(model, **options)
        estimates = _estimates(model, fit.parameters[len(model.coef_names) :])
        fit.concerns = [text for block in fit.model.blocks for text in block.concerns(estimates)]
        return fit

    MODES[function.__name__] = run
    return cast(Mode, run)
