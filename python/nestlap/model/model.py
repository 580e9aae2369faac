"""The model that users build, and that every mode of fitting reads."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from inspect import signature
from typing import Any, ClassVar, Self, TypeVar

import numpy as np

from nestlap import _core
from nestlap._columns import listed
from nestlap._records import Saved
from nestlap._types import Floats
from nestlap.blocks.base import Block
from nestlap.blocks.closure import PatternGrew
from nestlap.errors import FitError, ModelError
from nestlap.families import Family, resolve
from nestlap.formula import Parser
from nestlap.model import inputs, lines, newdata, omitted, ties
from nestlap.model.arm import Arm, Part, build_arm
from nestlap.model.coefficients import BetaPrior
from nestlap.model.core import build_core, forget_cores, heavy_tails
from nestlap.model.degenerate import suspect_ties
from nestlap.model.formulas import formula_arm
from nestlap.model.responses import read_response
from nestlap.model.rows import Rows, make_rows
from nestlap.model.scales import Scale
from nestlap.model.statement import stated
from nestlap.priors import Prior

T = TypeVar("T")


class Model(Saved):
    """A response whose predictor is `offset + X beta` plus the effect of each latent block.

    Args:
        y: The response. A row where it is NaN is predicted, not fitted.
        X: An array, a data frame whose columns name the coefficients, or `None`. No intercept is
            added.
        latent: A block, or a list of them.
        family: A name such as `"poisson"`, or an object from `nl.families`.
        n_trials, offset, weights: A value for each row, or one for all.
        se: The known sd of each row of a Gaussian response, which then has no `sigma`.
        precision: What divides `sigma**2` in each row, as the weights of `lm` do.
        event: 1 where a time was observed and 0 where it is right-censored.
        entry: The time from which a row was at risk.
        upper: The upper end of an interval that holds the response, whose lower end is `y`.
        strata: For the Cox family, labels that each have a baseline of their own.
        beta_prior: One prior for every coefficient, or a mapping by the name of a column or a term:
            `Normal`, `StudentT`, `Laplace` or `Fixed`. The default is weakly informative, does not
            depend on units or origins, and gives way to clear data.
        parts: Each further predictor, or positive parameter, by name: its `X`, or a mapping
            with any of `"X"`, `"latent"` and `"offset"`. The default is an intercept.
        zero: Short for `parts={"zero": ...}`.
    """

    saved_as = "model"
    saved_fields = "arms blocks scales coef_names theta_names reported_names"

    arms: tuple[Arm, ...]
    """One for each response."""
    blocks: tuple[Block, ...]
    """The latent blocks, with their default priors chosen and their names unique."""
    scales: tuple[Scale, ...]
    coef_names: list[str]
    """The estimated coefficients."""
    theta_names: list[str]
    """The hyperparameters on the unconstrained scale: the blocks', the families', the scales."""
    reported_names: list[str]
    """The hyperparameters as `summary()` lists them."""

    draw_from_prior: ClassVar[Callable[..., Floats]]
    """Set by `fitting.prior`, since drawing from the prior takes a fit."""

    @stated
    def __init__(
        self,
        y: Any,
        X: Any,
        latent: Block | Sequence[Block] | None = (),
        *,
        family: str | Family,
        n_trials: Any = None,
        offset: Any = None,
        weights: Any = None,
        se: Any = None,
        precision: Any = None,
        event: Any = None,
        entry: Any = None,
        upper: Any = None,
        strata: Any = None,
        beta_prior: BetaPrior = None,
        parts: Mapping[str, Any] | None = None,
        zero: Any = None,
    ) -> None:
        rows, further = inputs.Alignment(), inputs.given_parts(parts, zero)
        columns = {"n_trials": n_trials, "weights": weights, "se": se, "precision": precision}
        columns |= {"event": event, "entry": entry, "upper": upper, "strata": strata}
        family, response = read_response(rows, "y", y, resolve(family), columns)
        family = inputs.with_parts(family, further)
        first = rows.predictor("", X, latent, offset)
        predictors = [
            first
            if part not in further and (family.categories or not k)
            else rows.extra(part, further.get(part))
            for k, part in enumerate(family.parts)
        ]
        arm, blocks = build_arm("y", rows, family, response, predictors, beta_prior)
        self._assemble([arm], blocks, [])

    @classmethod
    @stated
    def from_formula(
        cls,
        formula: str,
        data: Any,
        *,
        family: str | Family,
        context: Mapping[str, Any] | None = None,
        n_trials: Any = None,
        offset: Any = None,
        weights: Any = None,
        se: Any = None,
        precision: Any = None,
        event: Any = None,
        beta_prior: BetaPrior = None,
        priors: Mapping[str, Prior] | None = None,
        parts: Mapping[str, str] | None = None,
        zero: str | None = None,
        missing: str = "raise",
    ) -> Self:
        """A model from a formula such as `"y ~ x + (1 | g)"` and a data frame.

        A formula is Python code: never pass one from a source that you do not trust.

        Args:
            context: The variables and functions that the formula uses, other than columns.
            n_trials, offset, weights, se, precision, event: Values, a column or an expression.
            priors: Priors by the names in `summary()`, such as `{"g.sd": Exponential(1)}`.
            parts, zero: A formula such as `"~ x"` for each further predictor or positive parameter.
            missing: `"drop"` leaves out the rows that lack a covariate, which is else an error.
        """
        family = resolve(family)
        extras = {"n_trials": n_trials, "weights": weights, "event": event}
        extras |= {"se": se, "precision": precision}
        further = inputs.given_parts(parts, zero)
        arm, blocks = formula_arm(
            formula,
            further,
            Parser(data, context, priors or {}, missing),
            family,
            offset,
            extras,
            beta_prior,
        )
        return cls.assembled([arm], blocks, [])

    def priors(self) -> dict[str, str]:
        """The prior of every coefficient and hyperparameter in words, by its name in results."""
        coefficients = {
            self._prefix(arm) + part.prefix + column: words
            for arm in self.arms
            for part in arm.parts
            for column, words in part.priors().items()
        }
        owners = [block.priors() for block in self.blocks]
        owners += [arm.family.priors() for arm in self.arms]
        owners += [{scale.name: str(scale.prior) for scale in self.scales}]
        words = [text for owner in owners for text in owner.values()]
        names = self._distinct([list(owner) for owner in owners])
        return coefficients | dict(zip(names, words, strict=True))

    def prior_predictive(
        self, n: int = 1000, newdata: Any = None, *, seed: int | None = None, arm: str | None = None
    ) -> Floats:
        """Responses drawn from the prior, shaped (draw, row), at the model's rows or `newdata`."""
        return Model.draw_from_prior(self, n, newdata, seed, arm)

    def restated(self, changes: Mapping[str, Any]) -> "tuple[Model, dict[str, Any]]":
        """This model with those of `changes` that are its arguments, and the other changes."""
        arm, statement = self.arms[0], self.arms[0].statement
        make: Callable[..., Model] = Model.from_formula if arm.parts[0].formula else Model
        own = {key: changes[key] for key in signature(make).parameters if key in changes}
        others = {key: value for key, value in changes.items() if key not in own}
        if not own:
            return self, others
        if len(self.arms) > 1 or statement is None:
            raise ModelError(
                f"update cannot change {listed(own)} in a joint model or one saved by an early "
                "release, only the mode and its options. Make the model again."
            )
        return make(**statement.changed(own, arm.data)), others

    def log_marginal(self, theta: Sequence[float] | Floats = ()) -> float:
        """The plain Laplace `log p(y | theta) + log p(theta)`, with every constant."""
        point = np.atleast_1d(np.asarray(theta, np.float64))
        if point.shape != (len(self.theta_names),) or np.isnan(point).any():
            raise ModelError(
                f"theta must be {len(self.theta_names)} numbers ({listed(self.theta_names, 20)}), "
                f"not {theta!r:.80}."
            )
        return self.run(lambda core: core.log_marginal(point))

    def run(self, work: Callable[[_core.Model], T]) -> T:
        """Calls `work` on the Rust model, and again on a new one if a closure's pattern grows."""
        while True:
            # No lock is needed: at worst two threads each build a core, or one starts again.
            core = vars(self).get("_core")
            try:
                if core is None:
                    fitted = [self._rows(number, None) for number in range(len(self.arms))]
                    core = self._core = build_core(fitted, self.scales, self.theta_names)
                return work(core)
            except PatternGrew:
                forget_cores(self.blocks)
                vars(self).pop("_core", None)
            except FitError as error:
                ties = [suspect_ties(arm.name, arm.family, arm.response) for arm in self.arms]
                if hint := max(ties) or lines.suspicion(self.blocks):
                    error.args = (f"{error}\n{hint}",)
                raise

    def arm(self, name: str | int | None = None) -> Arm:
        """An arm by its name or position. A lone one need not be named."""
        names = [each.name for each in self.arms]
        if name is None and len(names) == 1:
            name = 0
        if name not in names and name not in range(len(names)):
            raise ModelError(f"Choose one of the model's arms, {listed(names, 20)}, with arm=.")
        return self.arms[names.index(name) if isinstance(name, str) else int(name or 0)]

    def rows(
        self,
        newdata: Any = None,
        arm: str | int | None = None,
        *,
        offset: bool = True,
        exclude: str | Sequence[str] = (),
        marginal: str | Sequence[str] = (),
    ) -> Rows:
        """The predictors of one arm at its fitted rows, or at `newdata`.

        For a formula `newdata` is a frame. Otherwise it is a mapping with `"X"`, `"offset"`,
        `"n_trials"`, and under each block's name its index, or a tuple or mapping of its per-row
        arguments. A further predictor's entries are named like `"zero.X"`. `offset=False` leaves
        the user's offset out. So are the blocks named in `exclude` and `marginal`, and the rows
        keep the populations of the latter.
        """
        own = self.arm(arm)
        number = self.arms.index(own)
        out = omitted.numbers(self.blocks, exclude, "exclude")
        averaged = omitted.numbers(self.blocks, marginal, "marginal")
        if not out | averaged:
            return self._rows(number, newdata, offset)
        reduced, rest = omitted.without(own, self.blocks, newdata, out | averaged)
        rows = self._rows(number, rest, offset, reduced)
        scales = {scale.block: scale for scale in self.scales if scale.arm == number}
        found = omitted.populations(own, self.blocks, scales, newdata, averaged - out, len(rows))
        return replace(rows, arm=own, populations=found)

    def with_blocks(self, blocks: Sequence[Block]) -> Self:
        """This model with each block swapped for one that the same rows read."""
        if [block.name for block in blocks] != [block.name for block in self.blocks]:
            raise ModelError(f"Give blocks named {listed(b.name for b in self.blocks)}, in order.")
        spreads = {number: part.spread for part in self.parts[::-1] for number, _ in part.reads}
        chosen = [block.with_defaults(spreads[number]) for number, block in enumerate(blocks)]
        return self.assembled(self.arms, chosen, self.scales)

    def with_parts(self, parts: Sequence[Part]) -> Self:
        """This model with its arms' predictors, in order, swapped for ones with other priors."""
        new = iter(parts)
        arms = [replace(arm, parts=[next(new) for _ in arm.parts]) for arm in self.arms]
        return self.assembled(arms, self.blocks, self.scales)

    @property
    def parts(self) -> list[Part]:
        """The predictors of all arms, in the order of their coefficients."""
        return [part for arm in self.arms for part in arm.parts]

    @property
    def prior_axes(self) -> list[str]:
        """The axes of theta that make a coefficient's normal prior a Student-t or Laplace one."""
        return [f"{self.coef_names[j]}.log_prior_sd" for j in heavy_tails(self.parts)]

    def untrusted(self, context: Mapping[str, Any] | None = None) -> Self:
        """This model as it must be used when it comes from a file.

        Its formulas may then do arithmetic and call known transforms; any other function has to be
        in `context`. Nothing is evaluated here: an expression is checked when new rows need it.
        """
        model = object.__new__(type(self))
        arms = tuple(arm.untrusted(context or {}) for arm in self.arms)
        vars(model).update(self.__getstate__(), arms=arms)
        return model

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "_core"}

    def __repr__(self) -> str:
        arms = ", ".join(f"{a.name}: {a.family.name}, {len(a.observed)} rows" for a in self.arms)
        blocks = listed((block.name for block in self.blocks), 20) or "none"
        return f"Model({arms}; coefficients {listed(self.coef_names) or 'none'}; blocks {blocks})"

    @classmethod
    def assembled(
        cls, arms: Sequence[Arm], blocks: Sequence[Block], scales: Sequence[Scale]
    ) -> Self:
        """A model of arms and blocks whose priors are chosen already."""
        model = object.__new__(cls)
        model._assemble(arms, blocks, scales)
        return model

    def _assemble(
        self, arms: Sequence[Arm], blocks: Sequence[Block], scales: Sequence[Scale]
    ) -> None:
        """Gives each owner its place in theta, and each unknown its name."""
        for owner in (arm.family.priors() for arm in arms):
            ties.refuse(ties.ties_in(owner))
        ties.refuse(ties.ties_in({scale.name: str(scale.prior) for scale in scales}))
        axes = ties.own_axes(blocks)
        reported = [[b.qualified(name) for name in b.core.reported_names()] for b in blocks]
        placed = []
        for arm in arms:
            placed.append(arm := replace(arm, theta_start=sum(map(len, axes))))
            axes.append([name for name, *_ in arm.likelihood.axes()])
            reported.append(arm.likelihood.reported_names())
        self.arms, self.blocks, self.scales = tuple(placed), tuple(blocks), tuple(scales)
        self.coef_names = [
            self._prefix(arm) + part.prefix + column
            for arm in arms
            for part in arm.parts
            for column in part.free
        ]
        if len(set(self.coef_names)) < len(self.coef_names):
            twice = listed(name for name, count in Counter(self.coef_names).items() if count > 1)
            raise ModelError(f"More than one coefficient is named {twice}. Rename the columns.")
        estimated = [scale for scale in scales if scale.estimated]
        self.theta_names = self._distinct([*axes, self.prior_axes + [s.axis for s in estimated]])
        self.reported_names = self._distinct([*reported, [scale.name for scale in estimated]])

    def _prefix(self, arm: Arm) -> str:
        return f"{arm.name}." if len(self.arms) > 1 else ""

    def _distinct(self, names: list[list[str]]) -> list[str]:
        """The owners' names in one list, where a name that clashes starts with its owner's."""
        flat = [name for own in names for name in own]
        if len({*self.coef_names, *flat}) == len(self.coef_names) + len(flat):
            return flat
        count = Counter([*self.coef_names, *flat])
        owners = [block.name for block in self.blocks]
        owners += [arm.name if len(self.arms) > 1 else arm.family.name for arm in self.arms]
        pairs = zip([*owners, "joint"], names, strict=True)
        return [f"{owner}.{n}" if count[n] > 1 else n for owner, own in pairs for n in own]

    def _rows(self, number: int, data: Any, offset: bool = True, arm: Arm | None = None) -> Rows:
        arm = arm or self.arms[number]
        widths = [sum(len(part.beta_mean) for part in each.parts) for each in self.arms]
        columns = (sum(widths[:number]), sum(widths))
        scales = {scale.block: scale for scale in self.scales if scale.arm == number}
        values = newdata.read(arm, self.blocks, data, offset)
        return make_rows(arm, self.blocks, scales, columns, values)
