"""An exposure that was given as an offset without its logarithm."""

import re
import warnings

import numpy as np

from nestlap._types import Bools, Floats
from nestlap.errors import ModelError, ModelWarning
from nestlap.formula import Predictor

_WIDEST = 50.0
"""The widest span of a log exposure. No two real exposures differ by a factor of e^50."""
_FEWEST = 10
"""Fewer rows say too little of the dispersion."""
_CLEAR_GAIN = 20.0
"""A fall in deviance, in units of the dispersion, that chance does not explain."""


def check_exposure(predictor: Predictor, y: Floats, counted: Bools) -> None:
    """Under a log link, questions a positive offset to which the response is proportional."""
    texts = [each.source for each in predictor.formula.offsets] if predictor.formula else []
    if predictor.offset is None or y.ndim > 1 or re.search("log|ln", " ".join(texts), re.I):
        return
    offset, y = predictor.offset[counted], y[counted]
    if not len(y) or offset.min() < 0:
        return
    name = " + ".join(texts) if texts else "exposure"
    remedy = f"It is added to the log of the mean, so give log({name}) for an exposure."
    if np.ptp(offset) > _WIDEST:
        raise ModelError(f"The offset runs from {offset.min():g} to {offset.max():g}. {remedy}")
    if y.min() < 0 or not y.any() or not offset.any():
        return
    given, logged = _deviance(y, np.exp(offset - offset.max())), _deviance(y, offset)
    # Rates that merely fall with the exposure also favour its log, but leave much unexplained.
    convincing = logged < max(len(y), given / 2)
    if convincing and len(y) >= _FEWEST and given - logged > _CLEAR_GAIN * logged / len(y) > 0:
        message = f"The response follows the offset, and not its exponential. {remedy}"
        warnings.warn(message, ModelWarning, stacklevel=2)


def _deviance(y: Floats, exposure: Floats) -> float:
    """Half the Poisson deviance of one rate for all rows."""
    from scipy import special

    return float(special.kl_div(y, exposure * y.sum() / exposure.sum()).sum())
