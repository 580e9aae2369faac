"""Families by name."""

import re
from functools import cache

from nestlap._records import saved_classes
from nestlap.errors import ModelError
from nestlap.families.base import Family

_ALIASES = {
    "normal": "gaussian",
    "t": "studentt",
    "student": "studentt",
    "negbin": "negativebinomial",
    "negbinomial": "negativebinomial",
    "nbinomial": "negativebinomial",
    "nbinom2": "negativebinomial",
    "cumulative": "ordinal",
    "multinomial": "categorical",
    "coxph": "cox",
    "deltagamma": "hurdlegamma",
    "deltalognormal": "hurdlelognormal",
    "ordbeta": "orderedbeta",
    "zip": "zeroinflatedpoisson",
    "zinb": "zeroinflatednegativebinomial",
}


def resolve(family: str | Family) -> Family:
    """The family that a name or object stands for. Case, spaces, `-` and `_` do not matter."""
    if isinstance(family, Family):
        return family
    if isinstance(family, type) and issubclass(family, Family):
        raise ModelError(f"family: call the class, as in nl.families.{family.__name__}()")
    key = re.sub(r"[\s_-]", "", family.lower()) if isinstance(family, str) else ""
    classes = _built_in()
    for name, kind in classes.items():
        if name.replace("_", "") == _ALIASES.get(key, key):
            return kind()
    names = ", ".join(sorted(classes))
    raise ModelError(f"unknown family {family!r}; use an object from nl.families or one of {names}")


@cache
def _built_in() -> dict[str, type[Family]]:
    """The families that need no argument, by name. Each is saved under its name."""
    saved = {tag.removeprefix("family."): kind for tag, kind in saved_classes().items()}
    return {
        k: kind for k, kind in saved.items() if issubclass(kind, Family) and vars(kind)["name"] == k
    }
