"""`nl.fit`: from a model or a formula to a fit in any mode."""

import inspect
from collections.abc import Callable, Collection
from typing import Any

from nestlap._columns import listed
from nestlap.control import Control
from nestlap.errors import ModelError
from nestlap.fitted import Fit, mode_function
from nestlap.model import Model


def check_keywords(given: Collection[str], run: Callable[..., Fit], formula: bool = True) -> None:
    """Names the keywords that neither `fit`, the formula's model nor the mode's function takes."""
    takers: list[Callable[..., Any]] = [fit, run, *([Model.from_formula] if formula else [])]
    parameters = [each for taker in takers for each in inspect.signature(taker).parameters.values()]
    known = sorted({each.name for each in parameters if each.kind is not each.VAR_KEYWORD})
    if unknown := sorted(set(given) - set(known)):
        raise TypeError(
            f"fit got unexpected keyword arguments: {listed(unknown)}. Here it takes "
            f"{', '.join(name for name in known if name not in ('model', 'formula'))}."
        )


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
    check_keywords(arguments, run, isinstance(model, str))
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
