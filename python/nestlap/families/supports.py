"""What is said of a response outside each support that the core's families declare."""

from dataclasses import replace

import numpy as np

from nestlap.families.response import Checker, Response, is_count

CONTINUOUS = {"Real": (-np.inf, np.inf), "Positive": (0.0, np.inf), "Proportion": (0.0, 1.0)}
"""The ends of the supports in which no single value has a probability."""
DISCRETE = ("Count", "PositiveCount", "Successes")


def check_support(support: str, response: Response, checker: Checker) -> None:
    """Refuses the first response that is outside the support, with a remedy."""
    y = response.y
    counts = "counts are whole numbers from 0 up (for a rate, give the count and a log offset)"
    percentages = "divide percentages by 100"
    match support:
        case "Positive":
            zeros = "for zeros use tweedie or a hurdle family, and for a missing value NaN"
            rules = [(y > 0, f"this family needs values above 0 ({zeros})")]
        case "NonNegative":
            rules = [(y >= 0, "this family needs values from 0 up (use NaN for a missing one)")]
        case "Proportion":
            rules = [
                (y < 1, f"proportions must be below 1 ({percentages}; ordered_beta allows 1)"),
                (y > 0, "proportions must be above 0 (hurdle_beta and ordered_beta allow 0)"),
            ]
        case "ClosedProportion":
            rules = [((y >= 0) & (y <= 1), f"proportions run from 0 to 1 ({percentages})")]
        case "Count":
            rules = [(is_count(y), counts)]
        case "PositiveCount":
            zeros = "a truncated count is above 0 (for zeros use a hurdle family)"
            rules = [(is_count(y), counts), (y > 0, zeros)]
        case "Successes":
            whole = (
                "give the number of successes, a whole number from 0 up, rather than a proportion"
            )
            above = "it cannot be above n_trials"
            if response.n_trials is None:
                above = "code a binary response as 0 and 1, or give n_trials to a binomial family"
            rules = [(is_count(y), whole), (y <= response.trials, above)]
        case _:
            rules = []
    for holds, remedy in rules:
        checker.require(holds, "the response", y, remedy)


def with_intervals(support: str, response: Response, checker: Checker) -> Response:
    """A response whose `y` was the lower end of an interval, with `y` now a point within it.

    A missing end is open. An interval that covers the whole support is a missing response.
    """
    assert response.upper is not None
    bottom, top = CONTINUOUS[support]
    lower, upper = np.fmax(response.y, -np.inf), np.fmin(response.upper, np.inf)
    remedy = "it cannot be below the lower end (use inf for an open end)"
    checker.require(lower <= upper, "the upper end", upper, remedy)
    open_below, open_above = lower <= bottom, upper >= top
    with np.errstate(invalid="ignore"):
        y = np.where(open_below, upper, np.where(open_above, lower, lower + (upper - lower) / 2))
    return replace(
        response, y=np.where(open_below & open_above, np.nan, y), lower=lower, upper=upper
    )
