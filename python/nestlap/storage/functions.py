"""Users' functions, which a file never holds and a caller may supply again."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NoReturn

from nestlap.blocks.closure import ROLES, ClosureBlock
from nestlap.errors import ModelError
from nestlap.families.user import Custom
from nestlap.storage.archive import Refusal

_FUNCTIONS = {ClosureBlock: ROLES, Custom: ("f", "prior", "_mean", "_sample", "_cdf")}


@dataclass(frozen=True)
class Absent:
    """Stands where a function of the block or family `owner` was."""

    owner: str

    def __call__(self, *arguments: Any) -> NoReturn:
        raise ModelError(
            f"This needs the functions of {self.owner!r}, and a saved fit holds no code. Supply "
            f"that block or family again: nl.load(path, context={{{self.owner!r}: ...}})."
        )


def stripped(kind: type, state: dict[str, Any]) -> dict[str, Any]:
    """The attributes with each function replaced by whether there is one."""
    if kind not in _FUNCTIONS:
        return state
    marks = {role: state[role] is not None for role in _FUNCTIONS[kind]}
    return {key: value for key, value in state.items() if key != "data"} | marks


def restored(
    kind: type, state: dict[str, Any], context: Mapping[str, Any]
) -> tuple[type, dict[str, Any]]:
    """The class and attributes, with the functions of the namesake in `context` or stand-ins."""
    if kind not in _FUNCTIONS:
        return kind, state
    name, roles = state["name"], _FUNCTIONS[kind]
    given = context.get(name)
    if not isinstance(given, kind):
        return kind, state | {role: Absent(name) if state[role] else None for role in roles}
    own = vars(given)
    shapes = [
        ([axis[0] for axis in each["axes"]], *map(each.get, ("n", "parts", "has_graph")))
        for each in (own, state)
    ]
    if shapes[0] != shapes[1]:
        raise Refusal(
            f"{name!r} in context differs from the saved one in its hyperparameters, size or "
            "graph. Supply the one that was fitted."
        )
    return type(given), state | {k: own[k] for k in (*roles, "data", "reusers") if k in own}
