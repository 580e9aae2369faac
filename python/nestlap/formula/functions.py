"""The functions that every formula may call, and the checks of a call to one."""

import difflib
import sys
from collections.abc import Callable, Mapping, Sequence, Sized
from functools import cache
from inspect import isfunction, signature
from numbers import Real
from typing import Any

import numpy as np

from nestlap import _columns, blocks, priors
from nestlap.blocks.base import Block
from nestlap.errors import ModelError

ELEMENTARY = ["abs", "cos", "exp", "exp2", "expm1", "log", "log10", "log1p", "log2", "sin", "sqrt"]
TRANSFORMS = ["I", "bs", "cc", "center", "cr", "cs", "poly", "scale", "standardize"]

_LARGEST = {"df": 1000, "knots": 1000, "degree": 50, "levels": 5000}
"""The most that each argument of a basis or a coding may ask for."""
_FROM_R = {"as.factor": "C", "as.numeric": "I", "ifelse": "np.where", "is.na": "np.isnan"}
_FROM_R |= {"ns": "cr", "pmax": "np.maximum", "pmin": "np.minimum", "relevel": "C", "f": "iid"}
_FROM_R |= {"mean": "x.mean()", "sd": "x.std()", "median": "x.median()"}

cached_signature = cache(signature)


@cache
def constructors() -> dict[str, Callable[..., Block]]:
    """Each public function of `nestlap.blocks` that returns a block, and so is a term."""
    public = {name: getattr(blocks, name) for name in blocks.__all__}
    returns = {n: signature(f, eval_str=True) for n, f in public.items() if isfunction(f)}
    kinds = {name: each.return_annotation for name, each in returns.items()}
    return {n: public[n] for n, k in kinds.items() if isinstance(k, type) and issubclass(k, Block)}


@cache
def predefined() -> dict[str, Any]:
    """What a name means when it is neither a column nor in the context."""
    from formulaic import transforms

    names = dict(transforms.TRANSFORMS)
    names |= {name: getattr(np, name) for name in [*ELEMENTARY, "pi"]}
    names |= {name: getattr(priors, name) for name in priors.__all__}
    names |= {"log": logarithm, "exp10": lambda x: 10.0**x, "C": categorical, "factor": categorical}
    return names | {"nl": sys.modules["nestlap"], "priors": priors, "TRUE": True, "FALSE": False}


def logarithm(x: Any, base: Any = None) -> Any:
    """R's `log`. NumPy's takes a second argument for the place of its output."""
    return np.log(x) if base is None else np.log(x) / np.log(base)


def categorical(data: Any, contrasts: Any = None, *, levels: Any = None, **options: Any) -> Any:
    """formulaic's `C`, except that a value outside `levels` is an error and not the baseline."""
    from formulaic.transforms import C

    check_call("C(...)", C, [data, contrasts], options)
    data = _columns.series(data, "C(...)")
    if levels is not None and len(outside := data[~data.isin(list(levels))].unique()):
        raise ModelError(f"{_columns.listed(outside)} is not among the levels given to C. Add it.")
    return C(data, contrasts, levels=levels, **options)


def unknown_function(name: str) -> ModelError:
    """The error for a call to something that is neither ours nor in the context."""
    terms, functions = [*constructors(), "latent", "offset"], ["C", *TRANSFORMS, *ELEMENTARY]
    close = _FROM_R.get(name) or "".join(difflib.get_close_matches(name, terms + functions, 1, 0.7))
    return ModelError(
        f"{name} is not a function that a formula knows. {close and f'Did you mean {close}? '}"
        f"The terms are {', '.join(terms)}. The functions are {', '.join(functions)} and NumPy's, "
        "as in np.where. Pass any other in context."
    )


def check_call(text: str, f: Any, args: Sequence[Any], options: Mapping[str, Any]) -> None:
    """Refuses a call that writes into an argument, or that asks formulaic for what it cannot do."""
    if "out" in options or (isinstance(f, np.ufunc) and len(args) > f.nin):
        remedy = "Write log(x, base)." if f is np.log else "Leave it out, or nest the calls."
        raise ModelError(f"{text}: NumPy would write its result into the last argument. {remedy}")
    if not (isfunction(f) and f.__module__.startswith("formulaic.")):
        return
    takes = cached_signature(f)
    try:
        given = takes.bind_partial(*args, **options).arguments
    except TypeError as error:
        names = [name for name in takes.parameters if name[0] != "_"]
        raise ModelError(f"{text}: {error}. Its arguments are {', '.join(names)}.") from None
    for name, largest in _LARGEST.items():
        size = len(value) if isinstance(value := given.get(name), Sized) else value
        if isinstance(size, Real) and float(size) > largest:
            raise ModelError(
                f"{text}: {name} may be {largest} at most. For a curve that bends as much as the "
                "data call for, write s(x)."
            )
