"""Observation models: the distribution of a response given its predictors."""

# A family is exported by the `__all__` of the file that defines it.
# ruff: noqa: F403

from nestlap.families import categories, continuous, counts, cox, proportions, zeros
from nestlap.families.base import Family
from nestlap.families.categories import *
from nestlap.families.continuous import *
from nestlap.families.counts import *
from nestlap.families.cox import *
from nestlap.families.links import inverse_link
from nestlap.families.names import resolve
from nestlap.families.proportions import *
from nestlap.families.response import Response
from nestlap.families.user import custom
from nestlap.families.zeros import *

__all__ = ["Family", "Response", "custom", "inverse_link", "resolve"]
__all__ += categories.__all__
__all__ += continuous.__all__
__all__ += counts.__all__
__all__ += cox.__all__
__all__ += proportions.__all__
__all__ += zeros.__all__
