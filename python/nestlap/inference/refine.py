"""Fits again on a finer discretisation when one of our own choosing proves too coarse."""

from collections.abc import Callable
from dataclasses import replace
from functools import wraps
from typing import Any, Concatenate, ParamSpec, TypeVar

from nestlap.inference import approximate
from nestlap.inference.control import settings
from nestlap.inference.result import Fit
from nestlap.model import Model
from nestlap.priors import Fixed

P = ParamSpec("P")
F = TypeVar("F", bound=Fit)

_ROUNDS = 3


def _estimates(fit: Fit) -> dict[str, float]:
    """Posterior medians by name, and a noise sd that is known."""
    priors = [getattr(arm.family, "sigma_prior", None) for arm in fit.model.arms]
    known = dict(("sigma", prior.value) for prior in priors if isinstance(prior, Fixed))
    names = [*fit.model.coef_names, *fit.model.reported_names]
    return known | dict(zip(names, fit._parameters[:, 3].tolist(), strict=True))


def _refined(model: Model, options: dict[str, Any]) -> Model:
    """The model once pilot fits at the mode ask for no finer block."""
    control = replace(settings(options.get("control")), diagnose_skew=False)
    for _ in range(_ROUNDS):
        if not any(block.refinable for block in model.blocks):
            break
        estimates = _estimates(approximate.laplace(model, control=control))
        finer = [block.refined(estimates) for block in model.blocks]
        if all(block is None for block in finer):
            break
        model = model.with_blocks(
            [new or old for new, old in zip(finer, model.blocks, strict=True)]
        )
    return model


def refining(mode: Callable[Concatenate[Model, P], F]) -> Callable[Concatenate[Model, P], F]:
    """The mode, preceded by any refinement and followed by the blocks' concerns."""

    @wraps(mode)
    def run(model: Model, *arguments: P.args, **options: P.kwargs) -> F:
        fit = mode(_refined(approximate.checked(model), options), *arguments, **options)
        estimates = _estimates(fit)
        fit.concerns = [text for block in fit.model.blocks for text in block.concerns(estimates)]
        return fit

    return run  # type: ignore[return-value]
