"""Models: responses, coefficients and blocks, put together for the core and for prediction."""

from nestlap.model.arm import Arm
from nestlap.model.joint import joint
from nestlap.model.model import Model
from nestlap.model.rows import Rows

__all__ = ["Arm", "Model", "Rows", "joint"]
