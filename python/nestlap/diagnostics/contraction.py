"""Which parameters the data have not moved from their priors."""

import numpy as np

from nestlap import _core
from nestlap._types import Floats
from nestlap.model import Model

_REACH = np.linspace(-12, 12, 97)
"""The posterior sds over which a prior is integrated. One that is wider has plainly contracted."""


def _unmoved(mean: float, sd: float, prior_mean: float, prior_sd: float) -> bool:
    return 0.93 < sd / prior_sd < 1.1 and abs(mean - prior_mean) < 0.15 * prior_sd


def uninformed(model: Model, mean: Floats, sd: Floats, coefficients: Floats) -> list[str]:
    """The names whose posterior has its prior's mean and sd, near enough.

    `mean` and `sd` are theta's, and `coefficients` starts with a column of each.
    """
    parts = model.parts
    means = [value for part in parts for value in part.beta_mean]
    sds = [value for part in parts for value in part.beta_sd]
    rows = zip(model.coef_names, coefficients[:, 0], coefficients[:, 1], means, sds, strict=True)
    names = [name for name, *moments in rows if _unmoved(*moments)]

    def axes(core: _core.Model) -> list[str]:
        found, mixing = [], model.prior_axes
        for j, (_, _, lower, upper) in enumerate(core.axes()):
            if sd[j] > 0 and model.theta_names[j] not in mixing:
                low, high = np.clip(mean[j] + sd[j] * _REACH[[0, -1]], lower, upper)
                points = np.tile(mean, (len(_REACH), 1))
                points[:, j] = values = np.linspace(low, high, len(_REACH))
                with np.errstate(all="ignore"):
                    logs = np.nan_to_num([core.log_prior(point) for point in points], nan=-np.inf)
                    weights = np.exp(logs - logs.max())
                centre = np.average(values, weights=weights)
                spread = np.sqrt(np.average((values - centre) ** 2, weights=weights))
                if spread > 0 and _unmoved(mean[j], sd[j], centre, spread):
                    found.append(model.theta_names[j])
        return found

    return names + model.run(axes)
