"""Turns the objects of a format 1 file into records of format 2, as pure data.

Format 1 held the attributes of the first release's classes, and left default priors to be worked
out on loading. That release's rules for them are frozen here. This file imports no class and must
not change when classes or defaults do.
"""

from collections.abc import Callable
from itertools import combinations
from typing import Any

import numpy as np

from nestlap.storage.values import Record

Fields = dict[str, Any]

_PRIORS = {
    "beta": "Beta",
    "exponential": "Exponential",
    "fixed": "Fixed",
    "gamma": "Gamma",
    "half_normal": "HalfNormal",
    "half_t": "HalfT",
    "lkj": "LKJ",
    "lognormal": "LogNormal",
    "normal": "Normal",
    "on_precision": "OnPrecision",
    "pc_correlation": "PCCorrelation",
    "pc_mix": "PCMix",
    "pc_range": "PCRange",
    "pc_sd": "PCSd",
    "uniform": "Uniform",
}
_FITS = ("laplace", "nested", "exact", "marginal", "nuts", "variational")
_LINE_WIDTH = 2.5
"""The prior sd of a smooth's line for each sd of its index, in typical sizes of the field."""
_FEW_COPIES, _FINEST = 16, 5e5
"""A product kept a second-order walk's line apart with this few copies, or this coarse a grid."""


def converted(old: Record) -> Record:
    """The record for one object, whose own fields are converted already."""
    group, _, kind = old.tag.partition(".")
    if old.tag in _CONVERTERS:
        return Record(old.tag, _CONVERTERS[old.tag](old.fields))
    if group == "prior" and kind in _PRIORS:
        return Record(f"prior.{_PRIORS[kind]}", old.fields)
    if group == "family":
        return Record(old.tag, _family(old.fields))
    if old.tag == "fit.kept":
        return Record("fit.draws", _picked(old.fields, "theta x n_draws wanted"))
    if group == "fit" and kind in _FITS:
        return Record("fit", _fit(old.fields))
    return old


def _picked(old: Fields, names: str) -> Fields:
    return {name: old[name] for name in names.split()}


def _fit(old: Fields) -> Fields:
    trees = pathfinder = run = None
    if "tree_depth" in old:
        paths = {"depth": old["tree_depth"], "diverging": old["_diverging"]}
        trees = Record("fit.trees", paths | {"step_size": old["epsilon"]})
    if "elbo" in old:
        climb = {"mode": old["mode_theta"], "elbo": old["elbo"], "draws": old["theta_draws"][0]}
        pathfinder = Record("fit.pathfinder", climb)
    if "_run" in old:
        run = Record("fit.run", old["_run"].fields | {"names": old["_traced"], "trees": trees})
    return _picked(old, "model mode seed control log_evidence uninformed") | {
        "selection_reason": old.get("selection_reason"),
        "concerns": list(old.get("concerns", ())),
        "parameters": old["_parameters"],
        "effects": old["_effects"],
        "theta": old["_theta"],
        "latent": old["_posterior"],
        "grid": old.get("_grid"),
        "scores": old.get("_scores"),
        "run": run,
        "pathfinder": pathfinder,
    }


def _family(old: Fields) -> Fields:
    priors = {k.removesuffix("_prior"): prior for k, prior in old.items() if k.endswith("_prior")}
    options = _picked(old, "link") if "link" in old else {}
    return options | {"priors": priors, "starts": dict(zip(priors, old["_start"], strict=True))}


def _user_family(old: Fields) -> Fields:
    roles = [role.lstrip("_") for role in ("f", "prior", "_mean", "_sample", "_cdf") if old[role]]
    return _picked(old, "name axes parts discrete") | {"link": old["_link"], "functions": roles}


def _user_block(old: Fields) -> Fields:
    fields = _picked(old, "name row_labels by slots axes n positions has_graph null_vectors pins")
    roles = [role for role in ("Q", "prior", "mu", "log_det") if old[role]]
    return fields | {"functions": roles, "fingerprint": None}


def _typical(old: Fields) -> float:
    """The size of field whose effect is as large as the predictor's spread."""
    by = old["by"]
    return float(old["scale"] / (1.0 if by is None or not by.any() else np.sqrt(np.mean(by**2))))


def _sd_prior(mean: float) -> Record:
    return Record("prior.Exponential", {"rate": float(1 / mean)})


def _uniform(low: float) -> Record:
    return Record("prior.Uniform", {"low": low, "high": 1.0})


def _block(old: Fields, names: str, defaults: dict[str, Record] | None = None) -> Fields:
    """What every built-in block has, and the fields `names`. Most have an sd with one default."""
    defaults = {"sd": _sd_prior(_typical(old))} if defaults is None else defaults
    priors = {name: old["given"].get(name) or prior for name, prior in defaults.items()}
    stated = [name for name in priors if old["given"].get(name)]
    return _picked(old, f"name row_labels by scale {names}") | {"priors": priors, "stated": stated}


def _slopes(old: Fields) -> Fields:
    Z, terms, basis = old["Z"], old["terms"], old.get("basis")
    if Z.shape[1] != len(terms) or len(terms) ** 2 > 2 * len(old["given"]) + 2 * len(terms):
        raise ValueError("a block of slopes lacks some of its terms")
    centred = basis is not None and not any(old["given"].values())
    sizes = np.sqrt(np.mean((Z @ basis if centred else Z) ** 2, axis=0))
    if basis is not None and not centred:
        means, sizes = Z.mean(axis=0), Z.std(axis=0)
        constant = sizes <= 1e-12 * np.abs(means)
        reach = np.sqrt(1 + np.sum((means[~constant] / sizes[~constant]) ** 2))
        sizes[constant] = np.abs(means[constant]) / reach
    typical = _typical(old) / np.where(sizes > 0, sizes, 1.0)
    defaults = {f"sd[{term}]": _sd_prior(mean) for term, mean in zip(terms, typical, strict=True)}
    lkj = Record("prior.LKJ", {"eta": 2.0})
    defaults |= {f"corr[{a},{b}]": lkj for a, b in combinations(terms, 2)}
    fields = _block(old, "codes groups terms Z named", defaults)
    return fields | {"basis": basis if centred else None}


def _bym2(old: Fields) -> Fields:
    return _block(old, "codes graph", {"sd": _sd_prior(_typical(old)), "mix": _uniform(0.0)})


def _car(old: Fields) -> Fields:
    degree = max(1, old["graph"].fields["adjacency"].nnz / len(old["levels"]))
    sd = _sd_prior(_typical(old) * degree**0.5)
    return _block(old, "codes graph", {"sd": sd, "rho": _uniform(0.0)})


def _chain(old: Fields, defaults: dict[str, Record] | None = None) -> Fields:
    fields = _block(old, "codes levels timeline categories cyclic period places nodes", defaults)
    return fields | {"stated_period": old["length"]}


def _gaps(old: Fields) -> Any:
    return np.diff(old["nodes"], append=[old["nodes"][0] + old["period"]] if old["cyclic"] else [])


def _ar1(old: Fields) -> Fields:
    rho = _uniform(-1.0 if (_gaps(old) % 1 == 0).all() else 0.0)
    fields = _chain(old, {"sd": _sd_prior(_typical(old)), "rho": rho})
    return fields | {"stated_step": old["step"], "tolerance": old["slack"]}


def _rw2(old: Fields) -> Fields:
    default, apart = old["given"]["sd"] is None, not old.get("beside_walk", False)
    if apart and old.get("n_copies", 1) > _FEW_COPIES:
        fineness = len(old["nodes"]) ** 2 * np.ptp(old["nodes"]) / _gaps(old).min()
        apart = default and bool(fineness <= _FINEST)
    proper = default and apart and not old["cyclic"]
    return _chain(old) | {
        "resolution": old.get("resolution", 5e-4),
        "line_apart": apart,
        "line_sd": _LINE_WIDTH * _typical(old) if proper else None,
    }


def _matern(old: Fields) -> Fields:
    extent = old["extent"] or float(np.hypot(*np.ptp(old["mesh"].fields["vertices"], axis=0)))
    reach = Record("prior.PCRange", {"below": extent / 20, "probability": 0.05})
    return _block(old, "points mesh", {"sd": _sd_prior(_typical(old)), "range": reach})


_CONVERTERS: dict[str, Callable[[Fields], Fields]] = {
    "formula.context": lambda old: _picked(old, "values"),
    "family.user": _user_family,
    "block.user": _user_block,
    "block.iid": lambda old: _block(old, "codes levels"),
    "block.slopes": _slopes,
    "block.icar": lambda old: _block(old, "codes graph"),
    "block.bym2": _bym2,
    "block.car": _car,
    "block.ar1": _ar1,
    "block.rw1": _chain,
    "block.rw2": _rw2,
    "block.smooth": lambda old: _rw2(old) | _picked(old, "k knots values shown"),
    "block.matern": _matern,
    "block.product": lambda old: _picked(old, "kind name row_labels block other suffix"),
}
