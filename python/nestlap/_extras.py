"""Imports of the packages that only some features need."""

import importlib
from typing import Any


def require(module: str, extra: str, purpose: str) -> Any:
    """The module, or an error that names the extra which provides it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        package = module.partition(".")[0]
        raise ImportError(
            f"{purpose} needs {package}, which comes with the extra nestlap[{extra}]. "
            f"Install that extra, or {package} itself."
        ) from error
