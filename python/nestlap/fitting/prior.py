"""Draws from the prior, which is the posterior of a model that has seen no response."""

from dataclasses import replace
from inspect import unwrap
from typing import Any, cast

import numpy as np

from nestlap._columns import listed
from nestlap._types import Floats
from nestlap.control import Control, job, whole_number
from nestlap.errors import ModelError
from nestlap.fitted import Fit
from nestlap.fitting.approximate import nested_laplace
from nestlap.model import Model
from nestlap.results import row_draws, seeds
from nestlap.results.posterior import check_size


def prior_predictive(
    model: Model, n: int, newdata: Any, seed: int | None, arm: str | None
) -> Floats:
    """See `Model.prior_predictive`."""
    rows = model.rows(newdata, arm)
    rows, count = rows if newdata is None else rows.with_trials(), whole_number(n, "n", 1)
    check_size(count, len(rows))
    prior, found = _prior(model), []
    seed = prior.seed_for(seed, "prior", seeds.identity(rows))
    with job(prior.control, seed, "prior") as work:
        rng, places = np.random.default_rng([seed, 1]), []
        for batch in prior.posterior.batches(prior.model, prior.theta, count, work):
            _order_thresholds(model, batch.x)
            for block, eta in row_draws.in_blocks(rows, batch, rng):
                found.append(row_draws.responses(rows, block, eta, rng))
                places.append(block.places)
    return np.concatenate(found)[np.argsort(np.concatenate(places))]


def _prior(model: Model) -> Fit:
    if flat := [block.name for block in model.blocks if block.flat_trend]:
        raise ModelError(
            f"The linear trend of {listed(flat)} has a flat prior, which has no draws. Give the "
            "term line=False, and its line a coefficient."
        )
    if any(arm.family.name == "cox" for arm in model.arms):
        raise ModelError(
            "The baseline of a Cox model is built on its observed times, so it has no prior "
            "predictive distribution. Check the priors with family='weibull'."
        )
    arms = [replace(arm, observed=np.zeros_like(arm.observed)) for arm in model.arms]
    blind = Model.assembled(arms, model.blocks, model.scales)
    control = Control(diagnose_k=False, diagnose_skew=False)
    # Unwrapped, the mode neither widens a prior nor refines a block.
    return cast(Fit, unwrap(nested_laplace)(blind, control=control))


def _order_thresholds(model: Model, x: Floats) -> None:
    """Sorts each draw's thresholds, which only a likelihood would have kept in order."""
    end = x.shape[1] - len(model.coef_names)
    for part in model.parts:
        end += len(part.free)
        x[:, end - len(part.thresholds) : end].sort(axis=1)


Model.draw_from_prior = prior_predictive
