"""From what a mode of the core returns to the parts of a result."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from nestlap.control import Length
from nestlap.diagnostics.grid import Grid
from nestlap.diagnostics.sampling import Run, Trees
from nestlap.model import Model
from nestlap.results.joint_draws import FEWEST, JointDraws
from nestlap.results.margins import SKEWED
from nestlap.results.pathfinder import Pathfinder
from nestlap.results.posterior import Cloud, Mixture

_PREDICTED = 10_000_000
"""The draws times rows that a prediction may take, if that gives it more than the fewest draws."""


def parts_of(
    model: Model, found: Mapping[str, Any], seed: int, length: Length | None
) -> dict[str, Any]:
    """The fields of a `Result`. Which parts it has follows from the keys of `found`."""
    p, run = len(model.coef_names), _run(model, found) if "run" in found else None
    parts = {
        "log_evidence": found["log_evidence"],
        "parameters": np.vstack([found["summaries"][:p], found["hyperparameters"]]),
        "effects": found["summaries"][p:],
        "theta": Cloud(**found["theta"]),
        "run": run,
    }
    if run is not None and "kept" in found:
        theta, x = found["kept"]
        wanted = max(FEWEST, _PREDICTED // sum(len(arm.observed) for arm in model.arms))
        return parts | {"posterior": JointDraws(theta, x, run.n_draws, wanted, length, seed)}
    if "elbo" in found:
        parts["pathfinder"] = Pathfinder(found["mode"], found["elbo"], found["resampled"])
    mixture = Mixture(Cloud(**found["nodes"]), **found["mixture"], tabulated=True)
    parts["rough_effects"] = found["scores"]["field_skew"] > SKEWED
    return parts | {"posterior": mixture, "cells": Grid(**found["grid"]), "scores": found["scores"]}


def _run(model: Model, found: Mapping[str, Any]) -> Run:
    names, trees = list(model.reported_names), None
    if "kept" in found:
        names = [*model.coef_names, *names, *(_effect(model, k) for k in found["watched"])]
    if "transitions" in found:
        each = found["transitions"].reshape(len(found["run"]["values"]), -1, 3)
        depth, step_size, diverging = np.moveaxis(each, -1, 0)
        trees = Trees(depth.astype(np.intp), float(step_size[:, -1].mean()), diverging > 0)
    return Run(**found["run"], names=names, trees=trees)


def _effect(model: Model, place: int) -> str:
    """The name of an effect, from its place among the levels of all blocks."""
    edges = np.cumsum([0, *(len(block.levels) for block in model.blocks)])
    number = int(np.searchsorted(edges, place, "right")) - 1
    block = model.blocks[number]
    return f"the effect {block.name}[{block.levels[place - edges[number]]}]"
