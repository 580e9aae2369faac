"""From the records of a file to objects. No name in a file is imported or looked up."""

from collections.abc import Mapping
from typing import Any

from nestlap._records import saved_classes
from nestlap.storage.values import Record, unknown


class Builder:
    """Hands each record to the class that has its tag, from the innermost out."""

    def __init__(self, context: Mapping[str, Any]) -> None:
        self.classes, self.context = saved_classes(), context

    def built(self, value: Any) -> Any:
        """The value with an object in place of each record."""
        if type(value) in (list, tuple):
            return type(value)(map(self.built, value))
        if type(value) is dict:
            return {key: self.built(each) for key, each in value.items()}
        if not isinstance(value, Record):
            return value
        if value.tag not in self.classes:
            raise unknown(value.tag)
        made = self.classes[value.tag].from_record(self.built(value.fields))
        return made.resupplied(self.context)
