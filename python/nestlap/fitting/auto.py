"""The default mode. The core chooses the method, and this says why."""

from collections.abc import Sequence
from typing import TypeAlias

from nestlap import _core
from nestlap.control import STAGES, Control, Length, job, settings
from nestlap.diagnostics.reliability import SHORTFALLS
from nestlap.fitted import Fit
from nestlap.fitting.budget import announced, warn
from nestlap.fitting.refine import fitting
from nestlap.model import Model

Attempt: TypeAlias = tuple[str, Sequence[tuple[str, float]], str | None]
"""A stage that was not accepted, the scores against it, and the error that ended it."""


@fitting
def auto(model: Model, *, seed: int = 0, control: Control | None = None) -> Fit:
    """Nested Laplace if it can be trusted, else expectation propagation, else sampling.

    Ctrl-C during one of the slower methods returns the best fit so far, with its own verdict.
    """
    control = settings(control)
    with job(control, seed, "auto") as work:
        found = model.run(lambda core: _core.auto(core, work))
    length = Length(None, None, 4) if found["chosen"] == "exact" else None
    fit = Fit.from_core(model, found["chosen"], seed, control, found, length)
    fit.selection_reason = _reason(fit, found["attempts"])
    if _is_fallback(fit, found["attempts"]):
        warn(f"This fit is {fit.selection_reason} See fit.diagnostics().")
    return announced(fit)


def _stage(fit: Fit) -> str:
    return "sampling" if fit.run else "ep" if fit.mode == "ep" else "laplace"


def _is_fallback(fit: Fit, attempts: Sequence[Attempt]) -> bool:
    """Whether the fit is one that fell short, as nothing after it did better."""
    return any(stage == _stage(fit) for stage, _, _ in attempts)


def _told(attempt: Attempt) -> str:
    """What became of an attempt, in sentences."""
    stage, scores, failure = attempt
    if failure:
        return f"{STAGES[stage]} ended early: {failure.rstrip('.')}."
    faults = (SHORTFALLS[check].format(value) for check, value in scores)
    return f"{STAGES[stage]} fell short. {'. '.join(faults)}."


def _reason(fit: Fit, attempts: Sequence[Attempt]) -> str:
    name = f"{fit.mode} sampling" if fit.run else STAGES[_stage(fit)]
    if fit.scores and fit.scores.get("timed_out"):
        return "one Gaussian, because the time limit passed before theta was integrated."
    if attempts:
        first, *rest = map(_told, attempts)
        link = "the best that was reached:" if _is_fallback(fit, attempts) else "because"
        return " ".join([f"{name}, {link} {first}", *(text[0].upper() + text[1:] for text in rest)])
    report = fit.assess()
    if report.laplace_bias_removed > 0:
        size = f"{report.laplace_bias_removed:.2f} sd"
        return f"{name}, with a measured bias of {size} taken out by tilting its weights."
    if report.findings:
        return f"{name}, because nothing in its verdict is worth a slower method."
    return f"{name}, because no diagnostic asks for more."
