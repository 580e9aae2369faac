"""A latent block whose precision is a user's compiled function."""

import ctypes
import importlib
import pickle
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from nestlap._extras import require
from nestlap.blocks.closure import DOUBLE_ROUNDING, ROLES, ClosureBlock
from nestlap.errors import ModelError

_SIGNATURE = "int f(const double *theta, int64_t n_theta, double *out, int64_t n_out, void *data)"


class NativeBlock(ClosureBlock):
    """A `ClosureBlock` of C functions, which are called without Python's lock."""

    saved_as = "block.user"

    def __init__(self, data: Any, *arguments: Any) -> None:
        self.data = np.array(data, order="C") if isinstance(data, np.ndarray) else data
        super().__init__(*arguments)

    def __reduce__(self) -> tuple[Any, ...]:
        state = self.__getstate__()
        functions = {role: _portable(state.pop(role)) for role in ROLES}
        return _arrived, (state, functions)

    def __copy__(self) -> "NativeBlock":
        return _arrived(self.__getstate__(), {})

    def _start(self) -> tuple[list[Any], float]:
        if not self.has_graph:
            raise ModelError(f"{self.name}: a compiled Q needs graph, the pattern that it fills.")
        return [self._function(role) for role in ROLES], DOUBLE_ROUNDING

    def _definition(self) -> tuple[Any, ...]:
        data = self.data.tobytes() if isinstance(self.data, np.ndarray) else self._data_address()
        return *super()._definition(), data

    def _function(self, role: str) -> Any:
        function = getattr(self, role)
        if function is None and role in ("mu", "log_det"):
            return None
        place = f"{self.name}: {role}"
        return _address(function, place), self._data_address(), (function, self.data)

    def _data_address(self) -> int:
        data = self.data
        if data is None:
            return 0
        if isinstance(data, np.ndarray) and not data.dtype.hasobject:
            return int(data.ctypes.data)
        if isinstance(data, ctypes.c_void_p | ctypes._Pointer):
            return ctypes.cast(data, ctypes.c_void_p).value or 0
        try:
            return ctypes.addressof(data)
        except TypeError:
            raise ModelError(
                f"{self.name}: data must be a NumPy array of numbers or a ctypes object, "
                f"not {data!r:.60}."
            ) from None


def _portable(function: Any) -> Any:
    """A Numba cfunc as bytes of its Python source function and signature, or else `function`."""
    if not hasattr(function, "native_name"):
        return function
    cloudpickle = require("cloudpickle", "batch", "Sending a Numba block to another process")
    return cloudpickle.dumps((function.__wrapped__, vars(function)["_sig"]))


@lru_cache(maxsize=64)
def _compiled(source: bytes) -> Any:
    """Compiles what `_portable` packed, once in each process."""
    function, signature = pickle.loads(source)
    return importlib.import_module("numba").cfunc(signature)(function)


def _arrived(state: dict[str, Any], functions: dict[str, Any]) -> NativeBlock:
    block = object.__new__(NativeBlock)
    compiled = {role: _compiled(f) if isinstance(f, bytes) else f for role, f in functions.items()}
    vars(block).update(state | compiled)
    return block


def _address(function: Any, place: str) -> int:
    pointer: Any = getattr(function, "ctypes", function)  # A Numba cfunc holds a ctypes one.
    if not (isinstance(pointer, ctypes._CFuncPtr) and pointer):  # type: ignore[attr-defined]
        raise ModelError(
            f"{place} must be a Numba cfunc or a ctypes function, not {function!r:.60}. "
            "For Python functions, use tgmrf."
        )
    declared = pointer.argtypes is None or len(pointer.argtypes) == 5
    if not declared or pointer.restype not in (ctypes.c_int, ctypes.c_int64):
        raise ModelError(f"{place} must have the signature {_SIGNATURE}.")
    return ctypes.cast(pointer, ctypes.c_void_p).value or 0


def tgmrf_native(
    Q: Any,
    prior: Any,
    init: Mapping[str, float] | ArrayLike,
    *,
    graph: Any,
    mu: Any = None,
    bounds: tuple[Any, Any] | None = None,
    obs_idx: ArrayLike | None = None,
    name: str | None = None,
    null_space: Any = None,
    log_det: Any = None,
    data: Any = None,
    labels: Any = None,
    report: Any = None,
) -> NativeBlock:
    """`tgmrf` from compiled functions: Numba `cfunc`s, or functions of a `ctypes` library.

    Each is `int f(const double *theta, int64_t n_theta, double *out, int64_t n_out, void *data)`,
    fills `out` and returns 0. `Q` writes the values of `graph` in sorted CSC order. Several
    threads call at once. `data` is a NumPy array, which is copied, or a ctypes object.
    """
    functions = (Q, prior, mu, log_det)
    return NativeBlock(
        data, functions, init, graph, bounds, obs_idx, name, null_space, labels, report
    )


def get_include() -> str:
    """The directory of `nestlap.h`, for a compiler's `-I`."""
    return str(Path(__file__).parents[1] / "include")
