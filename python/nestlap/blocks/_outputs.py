"""What users' closures return, in the few forms that the Rust side reads."""

import copy
import threading
import weakref
from collections.abc import Callable
from typing import Any, cast

import numpy as np
from scipy import sparse

from nestlap._types import Floats
from nestlap.errors import ModelError

Closure = Callable[[Floats], Any]

_COMPRESSED = {sparse.csc_array, sparse.csr_array, sparse.csc_matrix, sparse.csr_matrix}
_TURNS: "weakref.WeakValueDictionary[int, threading.RLock]" = weakref.WeakValueDictionary()


class BadOutput(Exception):
    """What is wrong with an output. The caller adds the block, theta and the function's name."""


def adapted(closure: Closure, standardise: Callable[[Any], Any], reuses: bool) -> Closure:
    """`closure` with a standard output, and without NumPy's warnings at extreme theta.

    One that `reuses` its output array would overwrite what another thread has yet to read, so
    calls to it take turns. All others overlap freely.
    """

    def call(theta: Floats) -> Any:
        with np.errstate(all="ignore"):
            return standardise(closure(theta))

    if not reuses:
        return call
    turn = _TURNS.setdefault(id(closure), threading.RLock())

    def call_in_turn(theta: Floats) -> Any:
        with turn:
            return copy.deepcopy(call(theta))

    return call_in_turn


def watch(output: Any) -> Callable[[], Any]:
    """A weak reference to the memory of an output, which outlives it if the closure kept it."""
    memory: Any = getattr(output, "data", output) if sparse.issparse(output) else output
    while isinstance(getattr(memory, "base", None), np.ndarray):
        memory = memory.base
    try:
        return weakref.ref(memory)
    except TypeError:
        return lambda: output if isinstance(output, list) else None


def number(output: Any) -> float:
    """The output of `prior` or `log_det`."""
    if isinstance(output, float):
        return output
    array = _real(output)
    if array.ndim:
        raise BadOutput(f"returned an array of shape {array.shape}. Sum it to one number.")
    return float(array)


def vector(n: int, output: Any) -> Floats:
    """The output of `mu`."""
    array = _real(output)
    if array.shape not in ((), (n,), (n, 1)):
        raise BadOutput(f"returned shape {array.shape}, but the block has {n} latent slots.")
    return array.ravel() if array.ndim else np.full(n, array)


def precision(n: int | None, n_values: int | None, output: Any) -> Any:
    """The output of `Q`: the `n_values` of a given graph, or `(indptr, indices, data)`.

    Rows serve as well as columns, since the matrix is symmetric.
    """
    if type(output) not in _COMPRESSED:
        if not sparse.issparse(output):
            return _values(n_values, output)
        output = cast(Any, output).tocsr()
    shape = output.shape
    if shape != (n, n):
        if shape != (shape[0], shape[0]) or not shape[0]:
            raise BadOutput(f"must be square and not empty, but has shape {shape}.")
        if n is not None:
            raise BadOutput(
                f"is {shape[0]} x {shape[0]}, but the block has {n} latent slots. Its size must "
                "be the same at every theta, and that of graph if one is given."
            )
    indices = np.ascontiguousarray(output.indices)
    return np.ascontiguousarray(output.indptr, indices.dtype), indices, _real(output.data)


def _values(n_values: int | None, output: Any) -> Floats:
    array = _real(output)
    if array.ndim == 2:
        raise BadOutput("returned a dense matrix. Return a sparse one: scipy.sparse.csc_array(Q).")
    if array.ndim != 1 or n_values is None:
        raise BadOutput(
            f"returned shape {array.shape}. Return a SciPy sparse matrix, or give graph= and "
            "return the 1-D values of that pattern."
        )
    if len(array) != n_values:
        raise BadOutput(
            f"returned {len(array)} values, but graph has {n_values} positions, counting both "
            "triangles and the diagonal. Return them all, in sorted CSC order."
        )
    return array


def _real(output: Any) -> Floats:
    try:
        array = np.asarray(output)
    except ValueError:
        raise BadOutput("returned a ragged sequence, where numbers were expected.") from None
    if array.dtype.kind not in "fiub":
        raise BadOutput(f"returned {output!r:.60}, where real numbers were expected.")
    return np.asarray(array, np.float64, order="C")


def report(function: Callable[[Floats], Any], names: list[str], theta: Any) -> list[float]:
    """The values that a user's function reports at theta, in the order of `names`."""
    with np.errstate(all="ignore"):
        values = function(np.array(theta, np.float64))
    return [float(values[name]) for name in names]


def reported_names(function: Any, init: Floats, place: str) -> list[str]:
    """The names that it reports, once it is checked at `init`."""
    try:
        names = list(function(init.copy()).keys())
        sound = np.isfinite(report(function, names, init)).all()
    except Exception as error:
        raise ModelError(
            f"{place}: report(init) must return a mapping of names to numbers, but gave "
            f"{type(error).__name__}: {error}."
        ) from error
    if not (sound and names and all(isinstance(name, str) for name in names)):
        raise ModelError(f"{place}: report(init) must map one name or more to finite numbers.")
    return names
