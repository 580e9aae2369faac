"""A smooth function of two covariates."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from nestlap import _core
from nestlap._types import Floats
from nestlap.blocks._matrices import canonical, row_products, times
from nestlap.blocks.base import Projection, Rival
from nestlap.blocks.builtin import BuiltIn, Setting, Terms, chosen_name, naming
from nestlap.blocks.residuals import Residuals
from nestlap.blocks.spline import FEWEST, Smooth
from nestlap.errors import ModelError
from nestlap.priors import WIDTH, Prior

_FIRST, _MOST = 8, 40
"""A margin's basis functions until a fit asks for more, and the most."""
_LARGEST = 900
"""The most coefficients to which a surface grows. Its precision is dense."""
_GROWTH, _KNOTS_TO_A_CELL = 1.5, 3
_SHOWN = 30
"""The most values of each covariate at which the surface is reported."""
_LEVEL = 1e-5
"""The prior sd of the surface's mean over the rows, in typical sizes: zero, to all purposes."""


@dataclass(frozen=True)
class _Margin:
    """One covariate's splines, in coordinates that hold the constant and the line apart.

    The penalty is exactly zero on those, so a stiff margin cannot swamp the other in rounding.
    """

    basis: sparse.csr_array
    """The splines' coefficients in terms of the coordinates."""
    penalty: Floats
    mass: Floats
    """The mean square of the coefficients, as a quadratic form."""
    flat: int
    """The number of coordinates without a penalty, which come first."""
    roots: Floats
    """The eigenvalues of the penalty relative to the mass."""

    @classmethod
    def of(cls, smooth: Smooth) -> Self:
        nodes, k = smooth.nodes, len(smooth.nodes)
        R = smooth.penalty().toarray()
        null = [np.ones(k)] if smooth.cyclic else [np.ones(k), (nodes - nodes.mean()) / nodes.std()]
        bent, flat = slice(1, None if smooth.cyclic else -1), len(null)
        basis = np.column_stack([*null, np.eye(k)[:, bent]])
        roots = np.pad(k * np.linalg.eigvalsh(R)[flat:], (flat, 0))
        return cls(
            canonical(basis), np.pad(R[bent, bent], (flat, 0)), basis.T @ basis / k, flat, roots
        )


class Tensor(BuiltIn):
    """The products of two splines, with a penalty on the curvature along each covariate."""

    saved_as = "block.tensor"
    saved_fields = "margins grows"

    kind = "te"
    arguments = ("x", "z")
    sums_to_zero = discretised = has_rivals = True
    tail = Smooth.tail

    def __init__(self, x: Any, z: Any, sd: Any, k: Any, period: Any, by: Any, name: Any) -> None:
        self.grows = k is None
        sizes, periods = _pair(_FIRST if k is None else k, "k"), _pair(period, "period")
        if not all(isinstance(size, Integral) and FEWEST <= int(size) <= _MOST for size in sizes):
            raise ModelError(f"te: k must be whole numbers from {FEWEST} to {_MOST}, not {k!r}.")
        names = [chosen_name(None, getattr(c, "name", None), a) for c, a in [(x, "x"), (z, "z")]]
        if names[0] == names[1]:
            raise ModelError(
                f"te: both covariates are named {names[0]!r}. Give two different ones."
            )
        name = chosen_name(name, ":".join(names), "te")
        with naming(f"te({name})"):
            each = zip((x, z), sizes, names, periods, strict=True)
            self.margins = [Smooth(c, size, None, own, None, False, p) for c, size, own, p in each]
        super().__init__([x, z], by, name, {})
        self.given = self._each(self._sds(), sd)

    def _place(self, *columns: Any) -> None:
        if hasattr(self, "levels"):
            self.margins = [own.placed(c) for own, c in zip(self.margins, columns, strict=True)]
        if len({margin.n_rows for margin in self.margins}) > 1:
            raise ModelError(f"{self.term}: its covariates differ in length. Give one value a row.")
        self.levels = self._grid()

    def _grid(self) -> pd.MultiIndex:
        ranks = [np.linspace(0, len(own.levels) - 1, _SHOWN).round() for own in self.margins]
        shown = [
            m.levels[np.unique(r).astype(int)] for m, r in zip(self.margins, ranks, strict=True)
        ]
        return pd.MultiIndex.from_product(shown, names=[margin.name for margin in self.margins])

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> Self:
        block = super().from_record(record)
        block.levels = block._grid()
        return block

    @property
    def n_rows(self) -> int:
        return self.margins[0].n_rows

    def _placed(self) -> tuple[Any, ...]:
        return tuple(margin._placed()[0] for margin in self.margins)

    def _shape(self) -> Any:
        return [margin._shape() for margin in self.margins]

    def _sds(self) -> list[str]:
        return [f"sd[{margin.name}]" for margin in self.margins]

    def _defaults(self) -> dict[str, Setting]:
        return dict.fromkeys(self._sds(), self._sd_default(self.typical))

    def _field(self) -> _core.Block:
        (a, b), (first, second) = map(_Margin.of, self.margins), self._sds()
        # The mean over the rows is zero, and the two lines and their product are fixed effects.
        unpenalised = np.kron(a.mass[: a.flat], b.mass[: b.flat]) / (WIDTH * self.typical)
        unpenalised[0] = self._rows().mean(axis=0) / (_LEVEL * self.typical)
        terms: Terms = [
            (np.kron(a.penalty, b.mass), {first: -2}),
            (np.kron(a.mass, b.penalty), {second: -2}),
            (unpenalised.T @ unpenalised, {}),
        ]
        roots = np.array(np.meshgrid(a.roots, b.roots)).reshape(2, -1)
        roots = roots[:, roots.any(axis=0)]
        spectrum: Terms = [(sparse.diags_array(r), terms[j][1]) for j, r in enumerate(roots)]
        return self._weighted_sum(terms, [(1, spectrum)])

    def _products(self, splines: Sequence[sparse.csr_array]) -> sparse.csr_array:
        bases = [_Margin.of(margin).basis for margin in self.margins]
        return row_products(*map(times, splines, bases))

    def _rows(self) -> sparse.csr_array:
        return self._products([margin.design() for margin in self.margins])

    def readout(self) -> sparse.csr_array:
        return self._project(*map(self.levels.get_level_values, (0, 1))).matrix

    def _project(self, *columns: Any) -> Projection:
        splines = [own.project(c).matrix for own, c in zip(self.margins, columns, strict=True)]
        if splines[0].shape[0] != splines[1].shape[0]:
            raise ModelError(f"{self.term}: the new covariates differ in length.")
        return Projection(self._products(splines))

    def rivals(self, estimates: Mapping[str, float], residuals: Residuals) -> list[Rival]:
        first, second = self.margins
        pairs = [[own, second] for own in first.at_full_length()]
        pairs += [[first, own] for own in second.at_full_length()]
        return [Rival(self._changed(margins=p)) for p in pairs] + self._finer(estimates, residuals)

    def _finer(self, estimates: Mapping[str, float], residuals: Residuals) -> list[Rival]:
        residuals, sds = residuals.times(self.by), self._values(estimates).values()
        first, second = self.margins
        pattern = residuals.pattern(self._cells(residuals.depth), min(first.k, second.k))
        coarse = [
            own.k < len(own.distinct) + 2 and bool(pattern or own.is_saturated(sd, residuals))
            for own, sd in zip(self.margins, sds, strict=True)
        ]
        if not any(coarse):
            return []
        each = zip(self.margins, coarse, strict=True)
        # A pattern of that many cells has the root of that number along each covariate.
        needed = min(_KNOTS_TO_A_CELL * pattern**0.5, _LARGEST**0.5)
        finer = [m.resized(int(max(_GROWTH * m.k, needed))) if grow else m for m, grow in each]
        sizes = tuple(margin.k for margin in finer)
        remedy = (
            "For so rough a surface use matern" if self.grows else "Leave k out, so that it grows"
        )
        objection = (
            f"{self.term}: the basis is too coarse. The data clearly favour k={sizes} over "
            f"k={first.k, second.k}. {remedy}."
        )
        allowed = self.grows and sizes[0] * sizes[1] <= _LARGEST
        return [Rival(self._changed(margins=finer), None if allowed else objection)]

    def _cells(self, depth: int) -> Any:
        """Each row's cell, when the plane is halved along each covariate in turn."""
        along = [margin.cells(depth) for margin in self.margins]
        bits = [along[level % 2] >> (depth - 1 - level // 2) & 1 for level in range(depth)]
        return sum(bit << (depth - 1 - level) for level, bit in enumerate(bits))


def _pair(value: Any, what: str) -> Sequence[Any]:
    if not isinstance(value, list | tuple):
        return value, value
    if len(value) != 2:
        raise ModelError(f"te: {what} must be one value, or one for each covariate, not {value!r}.")
    return value


def te(
    x: Any,
    z: Any,
    sd_prior: Prior | Sequence[Prior | None] | Mapping[str, Prior] | None = None,
    *,
    k: int | Sequence[int] | None = None,
    period: Any = None,
    by: Any = None,
    name: str | None = None,
) -> Tensor:
    """A smooth function of `x` and `z`, which holds the main effects of both.

    Args:
        x, z: Numbers or dates. Their units and origins change nothing.
        sd_prior: The prior of the typical departure from a line along each covariate: one for both,
            or one each. By default half-Cauchy, with the predictor's spread as its scale.
        k: The number of basis functions of each covariate, or a pair. By default it starts at 8,
            and a fit adds more while the evidence rises.
        period: The length of each covariate's cycle, such as `(365, None)`.
        by: A covariate that multiplies the effect.
        name: The name in results; by default the two names joined by a colon.
    """
    return Tensor(x, z, sd_prior, k, period, by, name)
