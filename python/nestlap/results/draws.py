"""Joint posterior draws, by name."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from nestlap import _core
from nestlap._types import Floats
from nestlap.model import Model


class Draws(Mapping[str, Floats]):
    """Draws along the first axis, under the names of `summary()` and of the blocks."""

    theta: Floats
    """The hyperparameters on the unconstrained scale, shaped (draw, axis)."""
    beta: Floats
    """The coefficients, shaped (draw, coefficient)."""
    latent: dict[str, Floats]
    """Each block's effects, shaped (draw, level) in the order of `fit.latent(name)`."""

    def __init__(self, model: Model, theta: Floats, x: Floats) -> None:
        edges = np.cumsum([block.n_latent for block in model.blocks], dtype=int)
        *fields, beta = np.split(x, edges, axis=1)
        self.theta, self.beta = theta, beta.copy()
        self.latent = {b.name: z @ b.readout().T for b, z in zip(model.blocks, fields, strict=True)}
        reported = model.run(lambda core: _core.report(core, theta))
        names = [*model.coef_names, *model.reported_names]
        self._parameters = names
        self._named = self.latent | dict(zip(names, [*self.beta.T, *reported.T], strict=True))

    def to_frame(self) -> pd.DataFrame:
        """A row for each draw, and a column for each row of `summary()`."""
        index = pd.RangeIndex(len(self.theta), name="draw")
        return pd.DataFrame({name: self[name] for name in self._parameters}, index)

    def __getitem__(self, name: str) -> Floats:
        return self._named[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._named)

    def __len__(self) -> int:
        return len(self._named)

    def __repr__(self) -> str:
        return f"Draws({len(self.theta)} of {', '.join(self)})"
