"""What comes before and after every mode: revisions of the choices that were left to us."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

from nestlap.control import deadline, settings, time_left
from nestlap.errors import FitError, ModelError
from nestlap.fitted import MODES, Fit
from nestlap.fitting.pilot import Pilot, estimates_of
from nestlap.fitting.widen import widened
from nestlap.model import Model

Mode = TypeVar("Mode", bound=Callable[..., Fit])

_ROUNDS = 12
"""Enough for a basis to double from its first size to its largest, and to adapt on the way."""
_BETTER, _CLEARLY_BETTER = 1.0, 3.0
"""The gains in log evidence for which a rival replaces a block, and for which it is reported."""
_FITTING_SHARE = 0.5
"""The share of a time limit that must be left for a revised model to be fitted."""
_QUICK_MODES = ("auto", "laplace", "nested_laplace", "ep")
"""These cost little more than a pilot, and can stand in for it where a revision is rare."""


def _finer_blocks(pilot: Pilot) -> Pilot:
    """Refines each mesh or set of nodes that is too coarse for the estimates."""
    blocks = pilot.model.blocks
    if not any(block.refinable for block in blocks):
        return pilot
    estimates = pilot.estimates | {"noise": pilot.noise}
    finer = [block.refined(estimates) or block for block in blocks]
    return pilot if finer == list(blocks) else pilot.of(pilot.model.with_blocks(finer))


def _better_blocks(pilot: Pilot) -> Pilot:
    """Tries the rivals of each block in turn, and keeps whichever has the highest evidence."""
    for number in (k for k, block in enumerate(pilot.model.blocks) if block.has_rivals):
        best, most = pilot, _BETTER
        for rival in pilot.model.blocks[number].rivals(pilot.estimates, pilot.residuals(number)):
            trial = pilot.swapping(number, rival.block)
            gain = _gain(trial, pilot) - rival.handicap
            if rival.objection is None and gain > most:
                best, most = trial, gain
            elif rival.objection is not None and gain > _CLEARLY_BETTER:
                pilot.objections.append(rival.objection)
        pilot = best
    return pilot


def _gain(trial: Pilot, pilot: Pilot) -> float:
    """The rise in log evidence. A rival that cannot be fitted has none."""
    try:
        return trial.log_evidence - pilot.log_evidence
    except (FitError, ModelError):
        return 0.0


_REVISIONS: list[Callable[[Pilot], Pilot]] = [_better_blocks, _finer_blocks]
"""Each gives the pilot of a better model, or the same pilot if it has nothing to change."""


def _settled(pilot: Pilot) -> Pilot:
    """The pilot of the model in which no revision finds anything more to change."""
    for _ in range(_ROUNDS):
        revised = (new for revise in _REVISIONS if (new := revise(pilot)) is not pilot)
        if (better := next(revised, None)) is None:
            break
        if time_left() < _FITTING_SHARE * (pilot.control.time_limit or 0):
            pilot.objections.append("The time limit left no time to refine a block that needs it.")
            break
        pilot = better
        pilot.objections.clear()
    return pilot


def _revised_fit(function: Callable[..., Fit], model: Model, options: dict[str, Any]) -> Fit:
    """The fit of the settled model, with what is still held against that model."""
    free = options.get("theta") is None and isinstance(options.get("grid", "auto"), str)
    rare = not any(block.needs_pilot for block in model.blocks)
    quick = function.__name__ in _QUICK_MODES and free and rare
    fit = function(model, **options) if quick else None
    pilot = _settled(Pilot(model, settings(options.get("control")), fit))
    if fit is None or pilot.model is not model:
        fit = function(pilot.model, **options)
    estimates = estimates_of(fit.model, fit.parameters[len(fit.model.coef_names) :])
    concerns = [text for block in fit.model.blocks for text in block.concerns(estimates)]
    fit.concerns = [*fit.concerns, *concerns, *pilot.objections]
    return fit


def fitting(function: Mode) -> Mode:
    """Makes a function of a model a mode of fitting.

    A mesh, a basis or a set of nodes of our own choosing grows if it proves too coarse, and the fit
    carries what its blocks still have against the estimates.
    """

    @wraps(function)
    def run(model: Model, **options: Any) -> Fit:
        if not isinstance(model, Model):
            kind = type(model).__name__
            raise ModelError(f"Expected an nl.Model, not {kind}; nl.fit also takes a formula.")
        control = settings(options.get("control"))
        with deadline(control.time_limit):
            return _revised_fit(function, widened(model, control), options)

    MODES[function.__name__] = run
    return cast(Mode, run)
