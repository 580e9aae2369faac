"""Scores and verdicts that say whether a result can be trusted."""

import sys
from collections.abc import Sequence
from types import ModuleType
from typing import Any

from nestlap.errors import ModelError


class _Callable(ModuleType):
    """This package, which is also the function `nl.diagnostics`."""

    def __call__(self, fit: Any, pars: Sequence[str] | None = None) -> Any:
        """The same as `fit.diagnostics(pars)`."""
        if not hasattr(fit, "diagnostics"):
            raise ModelError(f"diagnostics takes a fit, not {fit!r:.60}.")
        return fit.diagnostics(pars)


sys.modules[__name__].__class__ = _Callable
