"""How a class says what a saved fit holds of it. docs/saving.md lists the records.

A record is a tag and a few named fields, and is part of the file format: a class may be renamed,
split or laid out anew, but it must go on reading the records that earlier releases wrote.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields, is_dataclass
from typing import Any, ClassVar, NoReturn, Self

import numpy as np

from nestlap._types import Floats
from nestlap.errors import ModelError

_TOLERANCE = 1e-5
"""That of a fingerprint: relative, and wide enough for a function in single precision."""


class Refusal(Exception):
    """Why a sound file cannot be opened."""


class Saved:
    """Something that a file can hold. The declarations below serve most classes.

    A field's value is plain data (numbers, text, lists, tuples, dicts, arrays, sparse matrices,
    pandas indexes and frames) or something else that is `Saved`.
    """

    saved_as: ClassVar[str]
    """The record's tag. It is not inherited."""
    saved_fields: ClassVar[str] = ""
    """The attributes to save, besides those of the base classes and a dataclass's own fields. They
    are separated by spaces, and `field=attribute` saves an attribute under another name."""

    @classmethod
    def record_tag(cls) -> str | None:
        """The tag under which this very class is saved, if it is."""
        return vars(cls).get("saved_as")

    def record(self) -> dict[str, Any]:
        """The record's fields."""
        return {name: getattr(self, own) for own, name in _declared(type(self)).items()}

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> Self:
        """The object again. A field that an older record lacks takes the class's default."""
        attributes = {name: own for own, name in _declared(cls).items()}
        if unknown := record.keys() - attributes.keys():
            raise Refusal(
                f"its {cls.record_tag()} has a field {min(unknown)!r:.60}, which this release "
                "lacks. Upgrade nestlap."
            )
        values = {attributes[name]: value for name, value in record.items()}
        if is_dataclass(cls):
            return cls(**values)
        if absent := [
            own for own in attributes.values() if not (own in values or hasattr(cls, own))
        ]:
            raise ValueError(f"a {cls.record_tag()} has no {absent[0]}")
        made = object.__new__(cls)
        vars(made).update(values)
        return made

    def resupplied(self, context: Mapping[str, Any]) -> Self:
        """This object, just loaded, with the functions that `nl.load` was given for it."""
        return self


def _declared(kind: type) -> dict[str, str]:
    """The name in the record of each attribute that is saved."""
    names = {f.name: f.name for f in fields(kind) if f.init} if is_dataclass(kind) else {}
    for base in reversed(kind.__mro__):
        for entry in vars(base).get("saved_fields", "").split():
            name, _, own = entry.partition("=")
            names[own or name] = name
    return names


def saved_classes() -> dict[str, type[Saved]]:
    """The only classes that a file can name: ours, by tag. A shared tag stands for the base."""
    classes: dict[str, type[Saved]] = {}
    for kind in _descendants(Saved):
        if kind.__module__.startswith("nestlap.") and (tag := kind.record_tag()):
            classes.setdefault(tag, kind)
    return classes


def _descendants(kind: type[Saved]) -> Iterator[type[Saved]]:
    for child in kind.__subclasses__():
        yield child
        yield from _descendants(child)


@dataclass(frozen=True)
class Absent:
    """Stands where a function of the block or family `owner` was, since a file holds no code."""

    owner: str

    def __call__(self, *arguments: Any) -> NoReturn:
        raise ModelError(
            f"This needs the functions of {self.owner!r}, and a saved fit holds no code. Supply "
            f"that block or family again: nl.load(path, context={{{self.owner!r}: ...}})."
        )


def agrees(saved: Floats, values: Floats, sizes: Floats) -> bool:
    """Whether a user's functions gave the saved numbers, but for rounding in terms of `sizes`."""
    finite = np.isfinite(saved)
    return np.array_equal(finite, np.isfinite(values)) and bool(
        (np.abs(values[finite] - saved[finite]) <= _TOLERANCE * sizes[finite]).all()
    )


def not_as_saved(name: str, difference: str) -> Refusal:
    """The refusal of a user's block or family that is not the one that was fitted."""
    return Refusal(
        f"{name!r} in context differs from the saved one in its {difference}. Supply the one that "
        "was fitted."
    )
