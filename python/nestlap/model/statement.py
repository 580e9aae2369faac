"""The arguments that a model was made from, so that it can be made again with others."""

import inspect
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import wraps
from typing import Any, TypeVar, cast

from scipy import sparse

from nestlap._columns import listed
from nestlap._records import Saved
from nestlap.blocks.base import Block
from nestlap.errors import ModelError
from nestlap.families.user import Custom
from nestlap.formula.scope import FromFile, is_plain
from nestlap.formula.updating import updated

Maker = TypeVar("Maker", bound=Callable[..., Any])

_MERGED = ("priors", "context")
"""The mappings in which a change replaces only the entries that it names."""


@dataclass(frozen=True, eq=False)
class Statement(Saved):
    """The arguments of `Model` or of `Model.from_formula`, by name."""

    saved_as = "model.statement"

    arguments: dict[str, Any]
    lost: list[str] = field(default_factory=list)
    """The arguments that a file or a pickle could not hold."""

    def changed(self, changes: Mapping[str, Any], data: Any) -> dict[str, Any]:
        """The arguments after some changes. `data` stands in for a frame that was lost."""
        arguments = {**self.arguments, **changes}
        if "data" in self.lost and data is not None:
            arguments.setdefault("data", data)
        if lost := [name for name in self.lost if name not in arguments]:
            raise ModelError(f"update: a saved fit does not hold {listed(lost)}. Give that again.")
        for name in (name for name in _MERGED if isinstance(changes.get(name), Mapping)):
            merged = {**(self.arguments.get(name) or {}), **changes[name]}
            arguments[name] = {key: value for key, value in merged.items() if value is not None}
        if isinstance(self.arguments.get("context"), FromFile):
            arguments["context"] = FromFile(arguments["context"] or {})
        if "formula" in changes:
            arguments["formula"] = updated(self.arguments["formula"], changes["formula"])
        return arguments

    def portable(self) -> "Statement":
        """This statement without its tables, columns and functions."""
        arguments = {name: value for name, value in self.arguments.items() if name != "context"}
        kept = {name: value for name, value in arguments.items() if _is_setting(value)}
        lost = [*self.lost, *(name for name in arguments if name not in kept)]
        if "formula" in kept:
            words, context = set(re.findall(r"\w+", str(kept))), self.arguments.get("context") or {}
            kind = FromFile if isinstance(context, FromFile) else dict
            kept["context"] = kind((k, v) for k, v in context.items() if k in words and _is_data(v))
        return Statement(kept, lost)

    def record(self) -> dict[str, Any]:
        portable = self.portable()
        arguments = {k: dict(v) if k == "context" else v for k, v in portable.arguments.items()}
        return {"arguments": arguments, "lost": portable.lost}

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> "Statement":
        """Whatever a file says, its formulas are checked before they are run."""
        arguments = dict(record["arguments"])
        if "formula" in arguments:
            arguments["context"] = FromFile(arguments.get("context") or {})
        return cls(arguments, list(record["lost"]))

    def __getstate__(self) -> dict[str, Any]:
        return vars(self.portable())


def _is_setting(value: Any) -> bool:
    if type(value) is dict:
        return all(isinstance(key, str) and _is_setting(each) for key, each in value.items())
    savable = isinstance(value, Saved) and not isinstance(value, Block | Custom)
    return savable or value is None or type(value) in (bool, int, float, str)


def _is_data(value: Any) -> bool:
    return _is_setting(value) or is_plain(value) or isinstance(value, sparse.csr_array)


def stated(make: Maker) -> Maker:
    """Makes a constructor of a model leave its arguments with the model's arm."""
    takes = inspect.signature(make)

    @wraps(make)
    def run(owner: Any, /, *args: Any, **options: Any) -> Any:
        made = make(owner, *args, **options)
        _, *given = takes.bind(owner, *args, **options).arguments.items()
        arguments = {name: v.copy() if isinstance(v, dict) else v for name, v in given}
        vars((made or owner).arms[0])["statement"] = Statement(arguments)
        return made

    return cast(Maker, run)
