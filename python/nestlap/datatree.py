"""A fit as an `xarray.DataTree`, in the groups that ArviZ reads."""

from typing import Any

import numpy as np
import pandas as pd

from nestlap import _core
from nestlap._extras import require
from nestlap._types import Floats
from nestlap.comparison.importance import Sample
from nestlap.comparison.units import Units, divide
from nestlap.control import Job, job, whole_number
from nestlap.diagnostics.sampling import Run
from nestlap.errors import ModelError
from nestlap.families.user import Custom
from nestlap.results import Result, row_draws
from nestlap.results.draws import Draws
from nestlap.results.joint_draws import JointDraws
from nestlap.results.posterior import Batch, Cloud

_DRAWS = 1000
_CHAINS = 4
"""Independent draws are split into chains, since ArviZ has no R-hat for one."""
_USUALLY_HELD, _MAX_HELD = 50_000_000, 500_000_000


class _Tree:
    """Variables by group, and the coordinates of their dimensions."""

    def __init__(self, chains: int, draws: int, taken: set[str]) -> None:
        self.shape, self.taken = (chains, draws), {"chain", "draw", *taken}
        self.coords: dict[str, Any] = {"chain": np.arange(chains), "draw": np.arange(draws)}
        self.groups: dict[str, dict[str, Any]] = {}

    def dimension(self, name: str, labels: "pd.Index[Any]") -> str:
        """A new dimension."""
        name = _plain(name)
        while name in self.taken:
            name += "_"
        self.taken.add(name)
        self.coords[name] = _coordinates(labels)
        return name

    def add(self, group: str, name: str, values: Any, *dims: str) -> None:
        """A variable whose first axis is draws, unless it is data."""
        if group not in ("observed_data", "constant_data"):
            values, dims = values.reshape(*self.shape, *values.shape[1:]), ("chain", "draw", *dims)
        own, name = self.groups.setdefault(group, {}), _plain(name)
        while name in own or name in self.coords:
            name += "_"
        own[name] = (dims, values)

    def build(self, xarray: Any, attrs: dict[str, Any]) -> Any:
        """The DataTree."""
        sets = {"/": xarray.Dataset(attrs=attrs)}
        for group, variables in self.groups.items():
            used = {dim: self.coords[dim] for dims, _ in variables.values() for dim in dims}
            sets[group] = xarray.Dataset(variables, used, attrs)
        return xarray.DataTree.from_dict(sets)


def _coordinates(labels: "pd.Index[Any]") -> Any:
    """Labels that netCDF and ArviZ can hold: numbers and plain times, and anything else as text."""
    if isinstance(labels, pd.MultiIndex):
        return np.array([":".join(map(str, label)) for label in labels], object)
    if isinstance(labels.dtype, pd.DatetimeTZDtype):
        return np.array([label.isoformat() for label in labels], object)
    values = labels.to_numpy()
    return np.array(list(map(str, labels)), object) if values.dtype == object else values


def _plain(name: str) -> str:
    """A DataTree reads a slash as a path."""
    return name.replace("/", "\N{DIVISION SLASH}")


def to_datatree(fit: Result, n: int | None, seed: int) -> Any:
    """The posterior, log-likelihood, predictive draws, data and sampler statistics."""
    xarray, model = require("xarray", "xarray", "to_datatree"), fit.model
    arms = divide(model, None).arms if any(arm.observed.any() for arm in model.arms) else []
    with job(fit.control, seed, "draws") as work:
        chains, theta, x, stats = _draws(fit, _count(fit, n, arms), work)
        draws = Draws(model, theta, x)
        tree = _Tree(chains, len(theta) // chains, {*draws, *(arm.name for arm in model.arms)})
        for name in fit.summary().index:
            tree.add("posterior", name, draws[name])
        for block in model.blocks:
            dimension = tree.dimension(f"{block.name}_level", block.levels)
            tree.add("posterior", block.name, draws.latent[block.name], dimension)
        for name, values in stats.items():
            tree.add("sample_stats", name, values)
        rng = np.random.default_rng([seed, 2])
        for units in arms:
            _add_arm(tree, units, Batch(np.arange(len(x)), theta, x), rng)
    attrs = {"inference_library": "nestlap", "inference_library_version": _core.__version__}
    return tree.build(xarray, attrs | {"mode": fit.mode, "verdict": fit.diagnostics().reliability})


def _count(fit: Result, n: int | None, arms: list[Units]) -> int:
    each = 3 * sum(map(len, arms)) + sum(block.n_latent for block in fit.model.blocks) + 1
    count = _DRAWS if n is None else whole_number(n, "n", 1)
    if n is None and fit.run:
        count = min(fit.run.n_draws, max(_DRAWS, _USUALLY_HELD // each))
    if count * each > _MAX_HELD:
        raise ModelError(
            f"to_datatree: {count:,} draws of this model pass the limit of {_MAX_HELD:,} numbers. "
            f"Ask for n={_MAX_HELD // each} or fewer; fit.loo() needs no DataTree."
        )
    return count


def _draws(fit: Result, count: int, work: Job) -> tuple[int, Floats, Floats, dict[str, Any]]:
    """The number of chains, then draws of theta and the latent vector, and their statistics."""
    model, posterior = fit.model, fit.posterior
    if fit.run is None:
        chains = _CHAINS if count >= _CHAINS else 1
        return chains, *posterior.draws(model, fit.theta, count - count % chains, work), {}
    chains, length = fit.run.shape
    kept = int(np.clip(count // chains, 1, length))
    picks = (length * np.arange(chains)[:, None] + np.arange(kept) * length // kept).ravel()
    stats = {name: values.ravel()[picks] for name, values in _statistics(fit.run).items()}
    if isinstance(posterior, JointDraws):
        theta, x = posterior.in_chains(model, chains, kept, work)
        return chains, theta, x, {name: values[: len(x)] for name, values in stats.items()}
    # An even cloud gives each of its points once, shuffled: put them back in the chains' order.
    cloud = Cloud(fit.theta.points[picks], np.full(len(picks), 1 / len(picks)))
    theta, x = posterior.draws(model, cloud, len(picks), work)
    order = np.arange(len(picks))
    if theta.size:
        order[np.lexsort(cloud.points.T)] = np.lexsort(theta.T)
    return chains, theta[order], x[order], stats


def _statistics(run: Run) -> dict[str, Any]:
    """What the sampler recorded, shaped (chain, draw). A figure for the whole run is repeated."""
    found: dict[str, Any] = {"acceptance_rate": run.mean_accept}
    if trees := run.trees:
        found |= {
            "step_size": trees.step_size,
            "tree_depth": trees.depth,
            "diverging": trees.diverging,
        }
    return {name: np.full(run.shape, value) for name, value in found.items()}


def _add_arm(tree: _Tree, units: Units, batch: Batch, rng: np.random.Generator) -> None:
    arm, response = units.rows.arm, units.response
    sample = Sample(units, batch.theta, row_draws.predictors(units.read, batch.theta, batch.x, rng))
    dims = [tree.dimension(f"{arm.name}_row", units.rows.labels)]
    tree.add("log_likelihood", arm.name, sample.log_likelihood().T, *dims)
    for name, column in response.columns.items():
        tree.add("constant_data", f"{arm.name}_{name}", column.copy(), *dims)
    if response.y.ndim > 1:
        dims.append(tree.dimension(f"{arm.name}_column", pd.RangeIndex(response.y.shape[1])))
    tree.add("observed_data", arm.name, _typed(response.y, arm.family.discrete), *dims)
    if not isinstance(arm.family, Custom) or "sample" in arm.family.functions:
        eta = row_draws.predictors(units.rows, batch.theta, batch.x, rng)
        new = row_draws.responses(units.rows, batch, eta, rng)
        values = _typed(new, arm.family.discrete)
        tree.add("posterior_predictive", arm.name, values, *dims[: new.ndim - 1])


def _typed(values: Floats, discrete: bool) -> Any:
    """ArviZ tells counts from measurements by their dtype."""
    counts = discrete and (np.abs(values) < 2**53).all() and not (values % 1).any()
    return values.astype(np.int64 if counts else np.float64)
