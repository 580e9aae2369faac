"""A latent block whose precision is a user's Python function."""

import copy
import threading
import warnings
import weakref
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse

from nestlap import _columns, _core
from nestlap._axes import named_axes
from nestlap._records import Absent, agrees, not_as_saved
from nestlap._types import Floats, Ints
from nestlap.blocks import _arguments, _fingerprint, _outputs
from nestlap.blocks._null_space import null_vectors
from nestlap.blocks._outputs import Closure
from nestlap.blocks.base import Block, Projection
from nestlap.blocks.builtin import check_multiplier, common_labels
from nestlap.blocks.groups import known_levels
from nestlap.errors import ModelError, ModelWarning

ROLES = ("Q", "prior", "mu", "log_det")
_GROWING = threading.Lock()

DOUBLE_ROUNDING = 2.0**-50
"""The relative error of a Q that took a few operations in double precision."""


class PatternGrew(Exception):
    """Q had a new non-zero. Its block's pattern now holds it, so rebuild and start again."""


class ClosureBlock(Block):
    """The field `z ~ N(mu(theta), Q(theta)^-1)`, as `tgmrf` makes it.

    Only its pattern ever changes, by growing to hold entries that vanished at `init`.
    """

    saved_as = "block.user"
    saved_fields = (
        "slots by axes n positions has_graph null_vectors pins fingerprint labels reported"
    )

    slots: Ints
    by: Floats | None
    labels: "pd.Index[Any] | None" = None
    """The label of each slot, if rows name them so."""
    reported: list[str] | None = None
    """The names of what `report` gives, if there is such a function."""
    report: Any = None
    fingerprint: Floats | None = None
    """In a loaded block, what the functions gave when it was saved, if the file says."""

    def __init__(
        self,
        functions: Sequence[Any],
        init: Any,
        graph: Any,
        bounds: Any,
        obs_idx: Any,
        name: str | None,
        null_space: Any,
        labels: Any = None,
        report: Any = None,
    ) -> None:
        self.name = "tgmrf" if name is None else name
        if not (isinstance(self.name, str) and self.name):
            raise ModelError(f"tgmrf: name must be a non-empty string, not {name!r}.")
        self.Q, self.prior, self.mu, self.log_det = functions
        self.axes = named_axes(init, bounds, self.name)
        self.has_graph = graph is not None
        if self.has_graph:
            self.n, self.positions = _arguments.graph_positions(graph, self.name)
        self.reusers: list[str] = []
        at_init, rounding = self._start()
        if labels is not None:
            self.labels = _arguments.slot_labels(labels, self.n, f"{self.name}: labels")
        if report is not None:
            self.report, self.reported = (
                report,
                _outputs.reported_names(report, self.init, self.name),
            )
        vars(self).update(self._rows(obs_idx, None, "obs_idx"))
        self.pins: list[int] = []
        self.null_vectors, log_ratio = None, 0.0
        if null_space is not None:
            null = null_vectors(null_space, self.n, self.name)
            self.null_vectors, self.pins, log_ratio = null
        self._examine(self._assemble(at_init), rounding, log_ratio)
        if self.null_vectors is not None and self.mu is not None:
            self._check_mean(at_init[ROLES.index("mu")](self.init))

    @property
    def init(self) -> Floats:
        """Where the search for the mode starts."""
        return np.array([value for _, value, *_ in self.axes])

    @property
    def levels(self) -> "pd.Index[Any]":  # type: ignore[override]
        """The labels of the slots, or else their numbers."""
        return pd.RangeIndex(self.n) if self.labels is None else self.labels

    @property
    def n_rows(self) -> int:
        return len(self.slots)

    @property
    def n_latent(self) -> int:
        return self.n

    @property
    def theta_names(self) -> list[str]:
        return [name for name, *_ in self.axes]

    def qualified(self, parameter: str) -> str:
        return parameter

    def priors(self) -> dict[str, str]:
        return dict.fromkeys(
            self.reported or self.theta_names, f"the prior function of {self.name}"
        )

    def build(self) -> _core.Block:
        return self._assemble([self._function(role) for role in ROLES])

    def design(self) -> sparse.csr_array:
        values = np.ones(self.n_rows) if self.by is None else self.by
        parts = (values, self.slots, np.arange(self.n_rows + 1))
        return sparse.csr_array(parts, (self.n_rows, self.n), copy=True)

    def readout(self) -> sparse.csr_array:
        return self.reading(None).design()

    def project(self, index: Any = None, by: Any = None) -> Projection:
        """New rows that read the fitted slots `index`, times `by`."""
        if self.by is not None and by is None:
            raise ModelError(f"{self.name}: it was fitted with by=, so new rows need that too.")
        return Projection(self._changed(**self._rows(index, by, "the index")).design())

    def reading(self, index: Any, by: Any = None) -> Self:
        """This block, with row `i` reading slot `index[i]`, times `by[i]` if given."""
        check_multiplier(self.name, by)
        return self._changed(**self._rows(index, by, "the index"))

    def joined(self, others: Sequence[Self]) -> Self:
        if any(other._definition() != self._definition() for other in others):
            raise ModelError(
                f"{self.name}: blocks that share a name are one field, so they need the same "
                "functions, init and bounds. Make them alike, or give each its own name."
            )
        rows = sparse.vstack([block.design() for block in (self, *others)], format="csr")
        weighted = any(block.by is not None for block in (self, *others))
        return self.reading(self.levels[rows.indices], rows.data if weighted else None)

    def record(self) -> dict[str, Any]:
        """All but the functions, of which it has the names and a fingerprint."""
        roles = [role for role in ROLES if getattr(self, role) is not None]
        known = self.fingerprint if isinstance(self.Q, Absent) else self._probed()[0]
        return super().record() | {"functions": roles, "fingerprint": known}

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> Self:
        roles = record.pop("functions")
        block = super().from_record(record)
        functions = {role: Absent(block.name) if role in roles else None for role in ROLES}
        return block._changed(**functions, report=Absent(block.name), reusers=[])

    def resupplied(self, context: Mapping[str, Any]) -> Any:
        if not isinstance(given := context.get(self.name), ClosureBlock):
            return self
        shapes = [
            (block.theta_names, block.reported, block.n, block.has_graph) for block in (self, given)
        ]
        if shapes[0] != shapes[1]:
            raise not_as_saved(self.name, "hyperparameters, size or graph")
        block = given._changed(**super().record())
        if self.fingerprint is not None and not agrees(self.fingerprint, *block._probed()):
            raise not_as_saved(self.name, "Q, mu or prior")
        return block

    def _probed(self) -> tuple[Floats, Floats]:
        """The fingerprint and its tolerances, from a copy, whose pattern is free to grow."""
        block = self._changed()
        while True:
            with suppress(PatternGrew):
                return _fingerprint.probe(block.core)

    def __repr__(self) -> str:
        return f"<block {self.name}: {self.n} latent slots, theta ({', '.join(self.theta_names)})>"

    def _definition(self) -> tuple[Any, ...]:
        return self.Q, self.prior, self.mu, self.log_det, self.axes, self.pins, self.levels.tolist()

    def _rows(self, index: Any, by: Any, what: str) -> dict[str, Any]:
        """The attributes that say how rows read the field."""
        labels = common_labels(self.name, _columns.row_labels(index), _columns.row_labels(by))
        slots = np.arange(self.n)
        if index is not None and self.labels is not None:
            named = _columns.labels(index, f"{self.name}: {what}")
            slots = known_levels(self.labels, named, self.name, "Add them to labels.")
        elif index is not None:
            slots = _arguments.slots(index, self.n, f"{self.name}: {what}")
        if by is not None and len(by := _columns.numbers(by, f"{self.name}: by")) != len(slots):
            raise ModelError(f"{self.name}: by has {len(by)} rows, but {what} has {len(slots)}.")
        return {"slots": slots, "by": by, "row_labels": labels}

    def _function(self, role: str) -> Any:
        """One of the user's functions, as the Rust side takes it."""
        if (closure := getattr(self, role)) is None:
            return None
        return _outputs.adapted(closure, self._standardiser(role), role in self.reusers)

    def _standardiser(self, role: str) -> Callable[[Any], Any]:
        if role == "Q":
            n_values = self.positions.shape[1] if self.has_graph else None
            return partial(_outputs.precision, getattr(self, "n", None), n_values)
        return partial(_outputs.vector, self.n) if role == "mu" else _outputs.number

    def _assemble(self, functions: Sequence[Any]) -> _core.Block:
        rows, columns = self.positions.view(np.uintp)
        null = None if self.null_vectors is None else (self.null_vectors, self.pins)
        # The collector cannot see through the Rust block, so a strong reference would leak.
        grow = None if self.has_graph else partial(_grow, weakref.ref(self))
        pattern = (self.n, rows, columns)
        names = self.reported
        report = None if names is None else (names, partial(_outputs.report, self.report, names))
        return _core.user_block(self.name, self.axes, tuple(functions), pattern, null, grow, report)

    def _start(self) -> tuple[list[Any], float]:
        """Calls each function once, at `init`, and takes the size and pattern from Q.

        Returns functions that repeat those outputs, and the relative rounding error of Q.
        """
        q, single = self._first_call("Q")
        if not self.has_graph:
            self.n, self.positions = len(q[0]) - 1, _arguments.positions(q[0], q[1])
        outputs = [q] + [
            None if role != "prior" and getattr(self, role) is None else self._first_call(role)[0]
            for role in ROLES[1:]
        ]
        repeats = [None if out is None else partial(_repeat, out) for out in outputs]
        return repeats, 2.0**-23 if single else DOUBLE_ROUNDING

    def _first_call(self, role: str) -> tuple[Any, bool]:
        """A function's standard output at `init`, and whether it came in single precision."""
        if not callable(closure := getattr(self, role)):
            raise ModelError(
                f"{self.name}: {role} must be a function of theta, not {closure!r:.60}."
            )
        try:
            with np.errstate(all="ignore"):
                output = closure(self.init)
        except Exception as error:
            raise ModelError(
                f"{self.name}: {role}(init) raised {type(error).__name__}: {error}. It is given "
                f"one array, of {_columns.listed(self.theta_names, 20)} in that order."
            ) from error
        try:
            standard = copy.deepcopy(self._standardiser(role)(output))
        except _outputs.BadOutput as complaint:
            raise ModelError(f"{self.name}: {role}(init) {complaint}") from None
        single, memory = getattr(output, "dtype", None) == np.float32, _outputs.watch(output)
        del output
        if role in ("Q", "mu") and memory() is not None:
            self.reusers.append(role)
        return standard, single

    def _check_mean(self, mean: Floats) -> None:
        """Warns of a part of `mu` that the constraints take away."""
        assert self.null_vectors is not None
        if (abs(self.null_vectors @ mean) > 1e-6 * (abs(self.null_vectors) @ abs(mean))).any():
            warnings.warn(
                f"{self.name}: mu(init) is not orthogonal to null_space, and the field is, so "
                "that part of mu has no effect. Put it in the fixed effects or the offset.",
                ModelWarning,
                stacklevel=4,
            )

    def _examine(self, core: _core.Block, rounding: float, log_ratio: float) -> None:
        """Refuses a block that is no Gaussian density at `init`."""
        broken, stated, log_det, margin = _core.examine_block(core, self.init.tolist())
        if broken:
            raise ModelError(
                f"{self.name}: {broken}(init) is not finite: it holds NaN or an infinity. "
                "Correct it, or choose an init at which it is finite."
            )
        if margin < 0:
            raise ModelError(
                f"{self.name}: Q(init) is not positive definite: it has a negative eigenvalue. "
                "Check its signs, or choose an init at which it is a valid precision."
            )
        if not margin > rounding:
            remedy = "If the field is intrinsic, pass a basis of its null vectors as null_space"
            if self.pins:
                remedy = "Add the null vectors that are missing to null_space"
            raise ModelError(
                f"{self.name}: Q(init) is singular, to within rounding. {remedy}; otherwise "
                "choose an init at which Q is better conditioned."
            )
        log_det += log_ratio
        slack = 1e-7 * max(10, abs(log_det)) + rounding * (self.n + 4 / margin)
        if stated is not None and abs(stated - log_det) > slack:
            raise ModelError(
                f"{self.name}: log_det(init) is {stated:.9g}, but factorising Q(init) gives "
                f"{log_det:.9g}. Return the log of the product of Q's non-zero eigenvalues, "
                "constants included, or leave log_det out."
            )


def _repeat(output: Any, theta: Floats) -> Any:
    return output


def _grow(owner: Callable[[], ClosureBlock | None], entries: list[tuple[int, int]]) -> None:
    if (block := owner()) is not None:
        with _GROWING:
            block.positions = np.hstack([block.positions, np.array(entries, np.intp).T.copy()])
            vars(block).pop("core", None)
    raise PatternGrew


def tgmrf(
    Q: Closure,
    prior: Closure,
    init: Mapping[str, float] | ArrayLike,
    *,
    mu: Closure | None = None,
    graph: Any = None,
    bounds: tuple[Any, Any] | None = None,
    obs_idx: ArrayLike | None = None,
    name: str | None = None,
    null_space: Any = None,
    log_det: Closure | None = None,
    labels: Any = None,
    report: Callable[[Floats], Mapping[str, float]] | None = None,
) -> ClosureBlock:
    """A latent field `z ~ N(mu(theta), Q(theta)^-1)` written as Python functions.

    Each function is given theta as an array, and is called once here, at `init`, to check it.

    Args:
        Q: Returns a symmetric SciPy sparse matrix or, with `graph`, the 1-D values of that
            pattern in sorted CSC order.
        prior: Returns the log density of theta. No Jacobian is added.
        init: Starting values, by name or as a sequence (named `theta_1`, `theta_2`, ...).
        mu: Returns the mean of each slot, which is otherwise zero.
        graph: A matrix whose stored entries, mirrored and with the diagonal, are Q's pattern.
        bounds: `(lower, upper)`, hard walls on theta.
        obs_idx: The 0-based slot that each observation reads; row order when absent.
        name: The name for `fit.latent`.
        null_space: An n x k basis for an intrinsic Q. The field is held orthogonal to it.
        log_det: Returns the log of the product of Q's non-zero eigenvalues, which saves a
            factorisation.
        labels: A label for each slot, by which `obs_idx`, new rows and `fit.latent` name it.
        report: Returns the parameters for `summary()` by name, which otherwise lists theta.
    """
    options = graph, bounds, obs_idx, name, null_space, labels, report
    return ClosureBlock((Q, prior, mu, log_det), init, *options)
