"""Plots of a fit, with matplotlib."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from nestlap.plots import checks, effects, parameters
from nestlap.results import Result

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


@dataclass(frozen=True, repr=False)
class Plots:
    """A plot of one panel takes `ax` and returns it; one of several returns a new figure."""

    _fit: Result

    def marginals(self, pars: Sequence[str] | None = None) -> "Figure":
        """Each parameter's posterior, with its 95% interval, against its prior."""
        return parameters.marginals(self._fit, pars)

    def effect(self, name: str | None = None, *, ax: "Axes | None" = None) -> "Axes":
        """A temporal or smooth effect with its 95% band, or a block's levels in rising order."""
        return effects.effect(self._fit, name, ax)

    def map(
        self,
        regions: Any,
        values: Any = None,
        *,
        on: str | None = None,
        column: str = "mean",
        ax: "Axes | None" = None,
        **style: Any,
    ) -> "Axes":
        """A choropleth, matched by label.

        Args:
            regions: A GeoDataFrame.
            values: A block's name, or a Series or a summary table indexed by region.
            on: The column that holds the labels. The default is the one named like the block, or
                else the index.
            column: The column of the summary to show.
            style: Passed to `GeoDataFrame.plot`.
        """
        return effects.choropleth(self._fit, regions, values, on, column, ax, style)

    def grid(self) -> "Figure":
        """The cells of a nested Laplace fit and their weights, by pairs of axes."""
        return parameters.grid(self._fit)

    def trace(self, pars: Sequence[str] | None = None) -> "Figure":
        """The chains of a sampled fit, and the density of each."""
        return parameters.trace(self._fit, pars)

    def predictive(self, n: int = 200, *, arm: str | None = None, seed: int = 0) -> "Figure":
        """The data against `n` replicates of them, and the leave-one-out PIT values."""
        return checks.predictive(self._fit, n, arm, seed)

    def diagnostics(self, *, ax: "Axes | None" = None) -> "Axes":
        """Each score against its bands, under the verdict."""
        return checks.diagnostics(self._fit, ax)

    def __repr__(self) -> str:
        return f"<plots: {', '.join(name for name in vars(Plots) if name[0] != '_')}>"
