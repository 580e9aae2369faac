"""Fits that sample the hyperparameters and the latent field together, with no Laplace error."""

from nestlap import _core
from nestlap.control import Control, Length, job, settings, whole_number
from nestlap.errors import ModelError
from nestlap.fitted import Fit
from nestlap.fitting.budget import announced
from nestlap.fitting.refine import fitting
from nestlap.model import Model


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
) -> Fit:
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
    return announced(Fit.from_core(model, "exact", seed, control, found, length))


@fitting
def smc(
    model: Model, *, n_particles: int | None = None, seed: int = 0, control: Control | None = None
) -> Fit:
    """Tempers particles from the Laplace fit to the exact posterior, and estimates the evidence.

    Args:
        n_particles: It is rounded up to a multiple of four. The default is from 2,000 to 8,000, as
            the model can afford, and these move on until their checks pass.
    """
    control = settings(control)
    count = None if n_particles is None else whole_number(n_particles, "n_particles", 1)
    with job(control, seed, "smc") as work:
        found = model.run(lambda core: _core.smc(core, count, work))
    return announced(Fit.from_core(model, "smc", seed, control, found))
