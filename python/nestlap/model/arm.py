"""One response with its family and the fixed part of its predictors."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from nestlap import _core
from nestlap._columns import check_size
from nestlap._indicators import column_sizes, compact, dense, prior_sds
from nestlap._records import Saved
from nestlap._types import Bools, Floats, Matrix
from nestlap.blocks.base import Block
from nestlap.errors import ModelError
from nestlap.families.base import Family
from nestlap.families.response import Response
from nestlap.families.thresholds import Thresholded
from nestlap.formula import Formula, Predictor, unique_name
from nestlap.model import coefficients, thresholds
from nestlap.model.degenerate import check_noise
from nestlap.model.inputs import Alignment
from nestlap.model.offsets import check_exposure
from nestlap.model.statement import Statement
from nestlap.priors import Fixed, Laplace, Normal, Prior, StudentT


@dataclass(frozen=True, eq=False, repr=False)
class Part(Saved):
    """One linear predictor of an arm."""

    saved_as = "model.part"

    prefix: str
    """What its coefficients' names start with, within the arm."""
    columns: list[str]
    X: Matrix
    offset: Floats | None
    given: dict[str, Prior]
    """The user's priors, by column."""
    beta_mean: Floats
    beta_root: Matrix
    spread: float
    reads: list[tuple[int, int]]
    """Each block that it reads: its place in the model, and this part's first row in its design."""
    formula: Formula | None
    thresholds: tuple[str, ...] = ()
    """The names of the family's thresholds: coefficients after the columns', which `X` lacks."""

    @property
    def free(self) -> list[str]:
        """The columns whose coefficients are estimated, and then any thresholds."""
        return [*_free(self.columns, self.given), *self.thresholds]

    @property
    def beta_sd(self) -> Floats:
        """The prior sd of each free coefficient."""
        return prior_sds(self.beta_root)

    @property
    def is_constant(self) -> bool:
        """Whether it has no column but an intercept."""
        return isinstance(self.X, np.ndarray) and bool((self.X == 1).all())

    def prior_margins(self) -> list[Any]:
        """The prior of each free coefficient, as a distribution of `scipy.stats`."""
        from scipy import stats

        def margin(prior: Prior | None, mean: float, sd: float) -> Any:
            if isinstance(prior, StudentT):
                return stats.t(prior.df, mean, prior.scale)
            if isinstance(prior, Laplace):
                return stats.laplace(mean, prior.scale)
            return stats.norm(mean, sd)

        return list(map(margin, map(self.given.get, self.free), self.beta_mean, self.beta_sd))

    def linear(self, X: Matrix, offset: Floats | None) -> tuple[Matrix, Floats]:
        """The free columns of `X`, and the offset with the fixed coefficients' share in it."""
        X = dense(X) if isinstance(self.X, np.ndarray) else sparse.csr_array(X)
        return _linear(X, offset, self.columns, self.given)

    def priors(self) -> dict[str, str]:
        """Each column's prior in words; the defaults are the margins of one joint normal."""
        words = {}
        for name, mean, sd in zip(self.free, self.beta_mean, self.beta_sd, strict=True):
            words[name] = f"{Normal(mean if abs(mean) > 1e-9 * sd else 0, sd)}, scaled to the data"
        names = (*self.columns, *self.thresholds)
        return {c: str(self.given[c]) if c in self.given else words[c] for c in names}


@dataclass(frozen=True, eq=False, repr=False)
class Arm(Saved):
    """A response, its family, and one part for each predictor that the family reads."""

    saved_as = "model.arm"

    name: str
    family: Family
    response: Response
    """Every row, those with a missing response included."""
    observed: Bools
    row_labels: "pd.Index[Any]"
    parts: list[Part]
    theta_start: int = 0
    n_dropped: int = 0
    """The number of rows of the data that were left out for a missing covariate."""
    statement: Statement | None = None
    """The arguments that its model was made from."""
    data: pd.DataFrame | None = None
    """The columns that its formulas read, from which contrasts and grids are made."""

    @cached_property
    def likelihood(self) -> _core.Likelihood:
        """The Rust likelihood of the observed rows."""
        complete = self.observed.all()
        return self.family.build(self.response if complete else self.response.take(self.observed))

    @property
    def theta_slice(self) -> slice:
        """Where the family's hyperparameters lie in the model's theta."""
        return slice(self.theta_start, self.theta_start + len(self.likelihood.axes()))

    def untrusted(self, context: Mapping[str, Any]) -> "Arm":
        """This arm with formulas that call only known transforms and what `context` supplies."""
        parts = [replace(p, formula=p.formula and p.formula.untrusted(context)) for p in self.parts]
        return replace(self, parts=parts)

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}


def build_arm(
    name: str,
    rows: Alignment,
    family: Family,
    response: Response,
    predictors: list[Predictor],
    beta_prior: coefficients.BetaPrior,
) -> tuple[Arm, list[Block]]:
    """The arm and the blocks that it reads, with every default prior chosen."""
    counted = response.counted
    used = slice(None) if counted.all() or not counted.any() else counted
    predictors = [replace(p, X=compact(p.X)) for p in predictors]
    pairs = list(zip(family.prefixes, predictors, strict=True))
    given = coefficients.given_priors(beta_prior, [pre + c for pre, p in pairs for c in p.columns])
    own = [{c: given[pre + c] for c in p.columns if pre + c in given} for pre, p in pairs]
    if isinstance(family, Thresholded):
        family, own[0] = thresholds.laid_out(family, response, predictors[0], own[0])
    cuts = tuple(family.thresholds) if isinstance(family, Thresholded) else ()
    linear = [_linear(p.X, p.offset, p.columns, q) for p, q in zip(predictors, own, strict=True)]
    offset = linear[0][1] if len(linear) == 1 else np.column_stack([each for _, each in linear])
    if family.in_response_units:
        check_size(response.y[counted], f"The response {name}")
    if family.link == "log" and not cuts:
        check_exposure(predictors[0], response.y, counted)
    scales = family.predictor_scale(response, offset)

    parts: list[Part] = []
    blocks: list[Block] = []
    for (prefix, p), priors, (X, _), scale in zip(pairs, own, linear, scales, strict=True):
        free, X = _free(p.columns, priors), X[used]
        names = [prefix + column for column in free]
        check_size(column_sizes(X), *(f"The column {name!r}" for name in names))
        if isinstance(family, Thresholded):
            mean, root = thresholds.normal_prior(X, names, given, family, scale)
        else:
            mean, root = coefficients.normal_prior(X, names, given, *scale)
        reads = []
        for block in p.blocks:
            rows.add(f"the block {block.name!r}", block.n_rows, block.row_labels)
            unique = unique_name(block.name, prefix, [other.name for other in blocks])
            block = block if unique == block.name else block.renamed(unique)
            reads.append((len(blocks), 0))
            blocks.append(block.with_defaults(scale[1]))
        mine = [blocks[number] for number, _ in reads]
        if trends := {b.name: trend[used] for b in mine if (trend := b.trend()) is not None}:
            coefficients.check_trends(X, names, trends)
        parts.append(
            Part(
                prefix,
                p.columns,
                p.X,
                p.offset,
                priors,
                mean,
                root,
                scale[1],
                reads,
                p.formula,
                cuts,
            )
        )
    if not (blocks or cuts) and not any(p.columns or p.offset is not None for p in predictors):
        raise ModelError("The model has no terms. Give it an intercept, a covariate or a block.")
    check_noise(name, family, response, linear[0], blocks, counted)
    family = family.with_defaults(response, offset)
    return Arm(name, family, response, ~response.missing, rows.labels, parts), blocks


def _free(columns: list[str], given: Mapping[str, Prior]) -> list[str]:
    return [column for column in columns if not isinstance(given.get(column), Fixed)]


def _linear(
    X: Matrix, offset: Floats | None, columns: list[str], given: Mapping[str, Prior]
) -> tuple[Matrix, Floats]:
    offset = np.zeros(X.shape[0]) if offset is None else offset
    fixed = {j: q.value for j, c in enumerate(columns) if isinstance(q := given.get(c), Fixed)}
    if not fixed:
        return X, offset
    free = X[:, np.delete(np.arange(len(columns)), list(fixed))]
    free = np.ascontiguousarray(free) if isinstance(free, np.ndarray) else free
    return free, offset + X[:, list(fixed)] @ np.array(list(fixed.values()))
