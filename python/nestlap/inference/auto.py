"""The default mode: nested Laplace, and the cheapest remedy when it cannot be trusted."""

from nestlap.inference.approximate import integrate
from nestlap.inference.control import Control, settings
from nestlap.inference.result import Fit
from nestlap.model import Model


def auto(model: Model, *, seed: int = 0, control: Control | None = None) -> Fit:
    """Nested Laplace, with a measured bias removed."""
    return integrate(model, None, True, seed, settings(control))
