"""`nl.fit`: from a model or a formula to a fit in any mode."""

import inspect
from collections.abc import Callable
from typing import Any

from nestlap.control import Control
from nestlap.errors import ModelError
from nestlap.fitted import MODES, Fit
from nestlap.model import Model


def mode_function(mode: str) -> Callable[..., Fit]:
    """The function that fits in this mode."""
    if not isinstance(mode, str) or mode not in MODES:
        raise ModelError(
            f"mode must be one of {', '.join(map(repr, sorted(MODES)))}, not {mode!r}."
        )
    return MODES[mode]


def fit(
    model: Model | str,
    data: Any = None,
    *,
    mode: str = "auto",
    seed: int = 0,
    control: Control | None = None,
    **arguments: Any,
) -> Fit:
    """Fits a model, or a formula with its `data`.

    The default is nested Laplace, escalated when its diagnostics say so. Further arguments go to
    `Model.from_formula` (`family`, `context`, ...) or to the mode's own function (`grid`, ...).
    """
    run = mode_function(mode)
    if isinstance(model, str):
        if data is None or "family" not in arguments:
            raise ModelError(
                "A formula needs data and a family: nl.fit(formula, data, family=...)."
            )
        own = inspect.signature(Model.from_formula).parameters.keys() & arguments.keys()
        model = Model.from_formula(model, data, **{name: arguments.pop(name) for name in own})
    elif data is not None:
        raise ModelError("A model holds its own data; pass data only with a formula.")
    return run(model, seed=seed, control=control, **arguments)
