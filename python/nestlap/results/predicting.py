"""The methods of a fit that predict at rows, compare predictions, and average or add them."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from nestlap._types import Floats
from nestlap.blocks.space.coordinates import with_geometry
from nestlap.control import whole_number
from nestlap.results import contrasts, grids
from nestlap.results.predict import warn_of_tails
from nestlap.results.questions import Question, ask
from nestlap.results.result import Result
from nestlap.results.summaries import LEVEL, levels_of, summary_frame
from nestlap.results.survival import survival


class Predicting(Result):
    """A result that answers questions about rows."""

    def predict(
        self,
        newdata: Any = None,
        scale: str = "response",
        *,
        offset: bool = True,
        arm: str | None = None,
        part: str | None = None,
        exclude: str | Sequence[str] = (),
        marginal: str | Sequence[str] = (),
        by: Any = None,
        weights: Any = None,
        total: bool = False,
        level: float = LEVEL,
    ) -> pd.DataFrame:
        """The posterior of each row's mean, at the fitted rows or at `newdata`.

        A mean or an sd that does not exist is `inf`, and a `ReliabilityWarning` names its rows.
        The rows of a GeoDataFrame keep their geometry.

        Args:
            scale: `"response"` for the mean (per trial for a binomial) or `"link"`.
            offset: `False` leaves the offset out, which gives a rate or a relative risk.
            arm: The response of a joint model.
            part: On the link scale, which predictor of a family that has several.
            exclude: Blocks whose effects are set to zero. Their columns need not be in `newdata`.
            marginal: Blocks over whose population the mean is averaged.
            by: Names of columns, or a label for each row. The result has the mean of each group.
            weights: A column's name, or a number for each row, to weight that mean.
            total: Whether to give the weighted sum in place of the mean.
            level: The probability of the interval. At 0.9 its columns are `q5` and `q95`.
        """
        reading = {"offset": offset, "arm": arm, "exclude": exclude, "marginal": marginal}
        grouped = {"by": by, "weights": weights, "total": total}
        levels, options = levels_of(level), {"part": part, **reading, **grouped}
        question = ask(self.model, newdata, scale, **options)
        with self.predictor(question) as predictor:
            summaries = predictor.summaries(levels)
        if scale == "response" and question.arm.family.link == "log":
            warn_of_tails(summaries, question.labels, level)
        table = summary_frame(summaries, question.labels, level)
        by_row = by is None and weights is None and not total
        return with_geometry(table, newdata) if by_row else table

    def predict_draws(
        self,
        n: int = 1000,
        newdata: Any = None,
        scale: str = "response",
        *,
        seed: int | None = None,
        **options: Any,
    ) -> Floats:
        """Joint draws of what `predict` summarises, shaped (draw, row or group).

        Args:
            seed: By default a call repeats itself, and other rows or fits give independent draws.
                Two calls with the same `seed` and `n` share their draws of the parameters.
            options: Those of `predict`, other than `level`.
        """
        with self.predictor(ask(self.model, newdata, scale, **options), seed) as predictor:
            return predictor.draws(whole_number(n, "n", 1))

    def exceedance(
        self, threshold: float, newdata: Any = None, scale: str = "response", **options: Any
    ) -> "pd.Series[float]":
        """The probability that what `predict` summarises is above `threshold`, for each row.

        It takes the `options` of `predict`. `fit.exceedance(1, offset=False)` is
        P(relative risk > 1) in a disease map.
        """
        question = ask(self.model, newdata, scale, **options)
        with self.predictor(question) as predictor:
            found = predictor.exceedance(threshold)
        return pd.Series(found, question.labels, name=f"P(> {threshold:g})")

    def posterior_predictive(
        self, n: int = 1000, newdata: Any = None, *, seed: int | None = None, arm: str | None = None
    ) -> Floats:
        """New responses drawn jointly from the posterior, shaped (draw, row).

        For a response out of several trials, `newdata` must give each row's number of trials.
        """
        rows = self.model.rows(newdata, arm)
        question = Question.about(rows if newdata is None else rows.with_trials())
        with self.predictor(question, seed) as predictor:
            return predictor.responses(whole_number(n, "n", 1))

    def survival(
        self,
        newdata: Any,
        times: Any,
        *,
        arm: str | None = None,
        exclude: str | Sequence[str] = (),
        level: float = LEVEL,
    ) -> pd.DataFrame:
        """The posterior of `P(T > time)`, indexed by row and time.

        Args:
            newdata: The rows, or `None` for the fitted ones.
            times: One time, or several.
            arm, exclude, level: As in `predict`.
        """
        rows = self.model.rows(newdata, arm, exclude=exclude)
        return survival(self, rows if newdata is None else rows.with_trials(), times, level)

    def contrast(
        self,
        variable: str,
        newdata: Any = None,
        *,
        values: Any = None,
        kind: str = "difference",
        scale: str = "response",
        offset: bool = True,
        arm: str | None = None,
        part: str | None = None,
        exclude: str | Sequence[str] = (),
        marginal: str | Sequence[str] = (),
        by: Any = None,
        weights: Any = None,
        total: bool = False,
        level: float = LEVEL,
    ) -> pd.DataFrame:
        """How the mean prediction changes as `variable` is set to each of `values` in all rows.

        Each value is compared with the first. The result has the summary's columns and
        `p_positive`, the probability that the prediction is larger than at the first value. The
        arguments that are not listed are those of `predict`.

        Args:
            variable: A column of the data or, in a model built from arrays, of `X`.
            values: By default a factor's levels, or 0 and 1 for an indicator. For any other
                number the default is the average slope.
            kind: `"difference"`, `"ratio"` or `"odds_ratio"`, each between the averages.
        """
        reading = {"offset": offset, "arm": arm, "exclude": exclude, "marginal": marginal}
        levels, grouped = levels_of(level), (by, weights, total)
        asked = contrasts.contrast(
            self.model, variable, newdata, values, kind, scale, part, grouped, **reading
        )
        with self.predictor(asked.question) as predictor:
            summaries, positive = asked.answer(predictor, levels)
        return summary_frame(summaries, asked.labels, level).assign(p_positive=positive)

    def grid(self, /, **values: Any) -> pd.DataFrame:
        """A frame of all combinations of the given values, for `predict` and `contrast`.

        Other fixed factors take each of their levels, and other numbers their means. The labels of
        a block, such as a subject, take their commonest value: leave it out with `exclude=`.
        """
        return grids.grid(self.model, values)
