"""Several fits of the same data, ranked by how well they predict it."""

import warnings
from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd

from nestlap.comparison.criteria import Elpd, standard_error
from nestlap.errors import ModelError, ModelWarning
from nestlap.results import Result

_COLUMNS = ["elpd", "se", "p", "elpd_diff", "se_diff", "n_unreliable"]


def compare(
    fits: Iterable[Result | Elpd] | Mapping[Any, Result | Elpd],
    criterion: str = "loo",
    **options: Any,
) -> pd.DataFrame:
    """A row for each fit, best first, with its paired difference from the best and that one's se.

    Args:
        fits: A list or a mapping of fits, or of what their `loo()` or `waic()` returned.
        criterion: `"loo"` or `"waic"`, which is given the `options`, such as `groups`.
    """
    if criterion not in ("loo", "waic"):
        raise ModelError(f"compare: criterion must be 'loo' or 'waic', not {criterion!r:.60}.")
    pairs = enumerate(fits) if isinstance(fits, Iterable) else ()
    named: dict[Any, Any] = dict(fits.items() if isinstance(fits, Mapping) else pairs)
    if not named or not all(isinstance(each, Result | Elpd) for each in named.values()):
        raise ModelError("compare takes a list or a mapping of fits, such as {'a': fit_a, ...}.")
    scores: dict[Any, Elpd] = {}
    for name, each in named.items():
        scores[name] = each if isinstance(each, Elpd) else getattr(each, criterion)(**options)
        _check(next(iter(scores)), name, scores)
    ranked = sorted(scores.items(), key=lambda pair: -pair[1].elpd)
    best, rows = ranked[0][1].pointwise["elpd"].to_numpy(), []
    for _, own in ranked:
        gaps = own.pointwise["elpd"].to_numpy() - best
        rows.append([own.elpd, own.se, own.p, gaps.sum(), standard_error(gaps), own.n_unreliable])
    return pd.DataFrame(rows, pd.Index([name for name, _ in ranked], name="model"), _COLUMNS)


def _check(first: Any, other: Any, scores: Mapping[Any, Elpd]) -> None:
    a, b, both = scores[first], scores[other], f"compare: {first!r} and {other!r}"
    if a.kind != b.kind:
        raise ModelError(f"{both} are scored by {a.kind} and {b.kind}. Use one criterion.")
    if a.fingerprint != b.fingerprint:
        sizes = len(a.pointwise), len(b.pointwise)
        cause = "their responses, weights, groups or row order differ"
        if sizes[0] != sizes[1]:
            cause = f"they have {sizes[0]} and {sizes[1]} terms"
        raise ModelError(
            f"{both} were not fitted to the same data: {cause}. Fit the same rows in the same "
            "order, and the response on one scale (family='lognormal' stands for log(y))."
        )
    if a.ranked != b.ranked:
        raise ModelError(
            f"{both} cannot be compared: a Cox model scores the interval that holds a time, and "
            "another family its density. Compare Cox models with each other."
        )
    if a.discrete != b.discrete:
        warnings.warn(
            f"{both} set a probability against a density, which is fair only if the predictions "
            "spread over many whole numbers.",
            ModelWarning,
            stacklevel=3,
        )
