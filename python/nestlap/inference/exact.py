"""Fits that sample the hyperparameters and the latent field together, with no Laplace error."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from nestlap import _core
from nestlap.diagnostics.reliability import declined
from nestlap.diagnostics.report import Finding, Report
from nestlap.diagnostics.sampling import Run
from nestlap.errors import ModelError
from nestlap.inference.control import Control, job, settings, whole
from nestlap.inference.kept import FEWEST, Kept
from nestlap.inference.refine import fitting
from nestlap.inference.sampled import Length, SampledFit
from nestlap.model import Model

_PREDICTED = 10_000_000
"""The draws times rows that a prediction may take, if that gives it more than the fewest draws."""


class ExactFit(SampledFit):
    """Draws from the exact posterior."""

    def __init__(
        self,
        model: Model,
        mode: str,
        seed: int,
        control: Control,
        found: Mapping[str, Any],
        length: Length | None,
    ) -> None:
        self._run = Run(**found["run"])
        rows = sum(len(arm.observed) for arm in model.arms)
        wanted = max(FEWEST, _PREDICTED // rows)
        theta, x = found["kept"]
        kept = Kept(theta, x, self._run.n_draws, wanted, length, seed)
        super().__init__(model, mode, seed, control, found, kept)
        edges = np.cumsum([0, *(len(block.levels) for block in model.blocks)])
        self._traced = [*model.coef_names, *model.reported_names]
        for effect in found["watched"]:
            k = int(np.searchsorted(edges, effect, "right")) - 1
            block = model.blocks[k]
            self._traced.append(f"the effect {block.name}[{block.levels[effect - edges[k]]}]")

    def _target(self) -> Report:
        absent: dict[str, Any] = {}
        for score in ("pareto_k", "inner_skew", "inner_pareto_k"):
            absent |= declined(score, "not_applicable")
        return Report(
            [
                Finding("model", "ok", text.rstrip("."), "revise that block")
                for text in self.concerns
            ],
            "the exact posterior, with no Laplace error",
            laplace_bias=0.0,
            laplace_bias_band="good",
            **absent,
        )

    def _method(self) -> str:
        if self.mode == "smc":
            return f"Sequential Monte Carlo ({self._run.n_draws:,} particles)"
        return f"Exact MCMC ({self._extent()})"


@fitting
def exact(
    model: Model,
    *,
    n_iter: int | None = None,
    warmup: int | None = None,
    chains: int = 4,
    keep_draws: bool = False,
    seed: int = 0,
    control: Control | None = None,
) -> ExactFit:
    """Samples the hyperparameters and the latent field together, with no Laplace error.

    Args:
        n_iter: The iterations of each chain, warm-up included. By default the chains run until
            their checks pass twice in a row with an ESS of 1,000, or their budget is spent.
        warmup: The default is half of `n_iter`, or as long as the chains need.
        keep_draws: Whether to keep every draw of the fields. By default they are thinned to a
            fixed budget of memory, and whatever needs more runs the chains again.
    """
    control, length = settings(control), Length(n_iter, warmup, chains)
    if keep_draws not in (True, False):
        raise ModelError(f"keep_draws must be True or False, not {keep_draws!r}.")
    with job(control, seed, "exact") as work:
        found = model.run(lambda core: _core.exact(core, length, bool(keep_draws), work))
    return ExactFit(model, "exact", seed, control, found, length)._announced()


@fitting
def smc(
    model: Model, *, n_particles: int | None = None, seed: int = 0, control: Control | None = None
) -> ExactFit:
    """Tempers particles from the Laplace fit to the exact posterior, and estimates the evidence.

    Args:
        n_particles: It is rounded up to a multiple of four. The default is from 2,000 to 8,000, as
            the model can afford, and these move on until their checks pass.
    """
    control = settings(control)
    count = None if n_particles is None else whole(n_particles, "n_particles", 1)
    with job(control, seed, "smc") as work:
        found = model.run(lambda core: _core.smc(core, count, work))
    return ExactFit(model, "smc", seed, control, found, None)._announced()
