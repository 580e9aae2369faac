"""Plots of a fit, with matplotlib."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from nestlap.plots import checks, effects, forest, maps, parameters, residuals, response, survival
from nestlap.results.predicting import Predicting

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


@dataclass(frozen=True, repr=False)
class Plots:
    """A plot of one panel takes `ax` and returns it; one of several returns a new figure."""

    _fit: Predicting

    def marginals(self, pars: Sequence[str] | None = None) -> "Figure":
        """Each parameter's posterior, with its 95% interval, against its prior."""
        return parameters.marginals(self._fit, pars)

    def sensitivity(self, pars: Sequence[str] | None = None) -> "Figure":
        """The same, with the findings of `fit.sensitivity()` under each parameter."""
        return parameters.sensitivities(self._fit, pars)

    def response(
        self,
        x: str,
        by: str | None = None,
        *,
        at: Mapping[str, Any] | None = None,
        data: bool = True,
        ax: "Axes | None" = None,
        **options: Any,
    ) -> "Axes":
        """The mean response against a covariate, with its band, over the data.

        Other factors are balanced and other numbers are at their means, as in `fit.grid`.

        Args:
            by: A column with a curve for each level, or for three quantiles if it is continuous.
            at: Other values for any columns, `x` and `by` included.
            data: Whether to draw the rows.
            options: Passed to `predict`, such as `level`, `scale`, `arm` and `exclude`.
        """
        return response.response(self._fit, x, by, at or {}, data, ax, options)

    def forest(
        self,
        estimates: Any = None,
        *,
        ratio: bool = False,
        label: str | None = None,
        ax: "Axes | None" = None,
    ) -> "Axes":
        """Medians and intervals, one under another.

        Args:
            estimates: Names of parameters, or a table from `contrast`, `hypothesis` or `predict`.
                The default is the coefficients other than intercepts and thresholds.
            ratio: Whether to use a log axis about 1. Parameters are then exponentiated.
            label: What the axis shows, such as `"odds ratio"`.
        """
        return forest.forest(self._fit, estimates, ratio, label, ax)

    def effect(self, name: str | None = None, *, ax: "Axes | None" = None) -> "Axes | Figure":
        """A block's curve with its 95% band, its maps, or its levels in rising order."""
        return effects.effect(self._fit, name, ax)

    def field(
        self,
        name: str | None = None,
        *,
        column: str = "mean",
        levels: Sequence[Any] | None = None,
        ax: "Axes | None" = None,
    ) -> "Axes | Figure":
        """A map of a Matern field, or a small one for each time or copy.

        Args:
            column: The column of the summary to show, such as `"sd"`.
            levels: The times or copies to show. The default is up to 24, evenly spaced.
        """
        return maps.field(self._fit, name, column, levels, ax)

    def map(
        self,
        regions: Any,
        values: Any = None,
        *,
        on: str | None = None,
        column: str = "mean",
        levels: Sequence[Any] | None = None,
        ax: "Axes | None" = None,
        **style: Any,
    ) -> "Axes | Figure":
        """A choropleth, matched by label, or a small one for each time or copy.

        Args:
            regions: A GeoDataFrame.
            values: A block's name, or a Series or a summary table indexed by region.
            on: The column that holds the labels. The default is the one named like the block, or
                else the index.
            column: The column of the summary to show.
            levels: The times or copies to show. The default is up to 24, evenly spaced.
            style: Passed to `GeoDataFrame.plot`.
        """
        return maps.choropleth(self._fit, regions, values, on, column, levels, ax, style)

    def survival(
        self,
        newdata: Any = None,
        *,
        by: Any = None,
        arm: str | None = None,
        ax: "Axes | None" = None,
    ) -> "Axes":
        """Survival curves with their 95% bands, over the Kaplan-Meier estimate.

        There is a curve for each row of `newdata`, or else the average of each group of `by`.
        """
        return survival.curves(self._fit, newdata, by, arm, ax)

    def grid(self) -> "Figure":
        """The cells of a nested Laplace fit and their weights, by pairs of axes."""
        return parameters.grid(self._fit)

    def trace(self, pars: Sequence[str] | None = None) -> "Figure":
        """The chains of a sampled fit, and the density of each."""
        return parameters.trace(self._fit, pars)

    def predictive(self, n: int = 200, *, arm: str | None = None, seed: int = 0) -> "Figure":
        """The data against `n` replicates of them, and the leave-one-out PIT values."""
        return checks.predictive(self._fit, n, arm, seed)

    def residuals(
        self, against: str | None = None, *, arm: str | None = None, seed: int | None = None
    ) -> "Figure":
        """Quantile residuals against normal quantiles, and against the predictor or a column."""
        return residuals.residuals(self._fit, against, arm, seed)

    def rootogram(
        self,
        n: int | None = None,
        *,
        arm: str | None = None,
        seed: int | None = None,
        ax: "Axes | None" = None,
    ) -> "Axes":
        """How often each count occurs, hung from how often it does in `n` replicates.

        The default is 400, or as few as 50 if there are many rows.
        """
        return residuals.rootogram(self._fit, n, arm, seed, ax)

    def diagnostics(self, *, ax: "Axes | None" = None) -> "Axes":
        """Each score against its bands, under the verdict."""
        return checks.diagnostics(self._fit, ax)

    def __repr__(self) -> str:
        return f"<plots: {', '.join(name for name in vars(Plots) if name[0] != '_')}>"
