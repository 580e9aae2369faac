"""An arm from its formulas."""

from collections.abc import Mapping
from dataclasses import fields, is_dataclass, replace
from typing import Any

import pandas as pd

from nestlap._columns import listed
from nestlap.blocks.base import Block
from nestlap.errors import ModelError
from nestlap.families import Family
from nestlap.families.response import KNOWN
from nestlap.formula import Parser, Predictor
from nestlap.model.arm import Arm, build_arm
from nestlap.model.coefficients import BetaPrior, given_priors, term_columns
from nestlap.model.inputs import Alignment, with_parts
from nestlap.model.responses import counts_trials, read_response
from nestlap.priors import Prior


def formula_arm(
    formula: str,
    further: Mapping[str, str | None],
    parser: Parser,
    family: Family,
    offset: Any,
    extras: Mapping[str, Any],
    beta_prior: BetaPrior,
) -> tuple[Arm, list[Block]]:
    """The arm and its blocks. `extras` holds the columns beside the response, or `None`."""
    parser.drop_incomplete(formula, further.values(), offset, extras.values())
    rows = Alignment()
    rows.add("data", len(parser.table.index), parser.table.index)
    name, y, columns, trials = _left_side(formula, parser, rows, family, extras)
    family, response = read_response(rows, name, y, _with_priors(family, parser.priors), columns)
    family = with_parts(family, further)
    parser.table.check_no_total(response.y)

    predictors: list[Predictor] = []
    names: list[str] = []
    for part, prefix in zip(family.parts, family.prefixes, strict=True):
        if family.categories or not predictors:
            column = response.known_name
            own = further.get(part) or formula, prefix, offset, trials if column else ()
            predictors.append(parser.predictor(*own, column or ""))
        else:
            text = further.get(part)
            predictors.append(parser.predictor("~ 1" if text is None else text, prefix))
        names += [prefix + column for column in predictors[-1].columns]
    given = given_priors(beta_prior, names)
    keys = [key for key in parser.priors if term_columns(key, names)]
    given |= given_priors({key: parser.priors.pop(key) for key in keys}, names)
    arm, blocks = build_arm(name.strip("`"), rows, family, response, predictors, given)
    if parser.priors:
        known = [*names, *(key for block in blocks for key in block.priors()), *family.priors()]
        raise ModelError(
            f"priors has an entry for {listed(parser.priors)}, which sets nothing in this model. "
            f"Its parameters are {listed(known, 30)}; a closure's prior is its own."
        )
    return replace(arm, n_dropped=parser.n_dropped, data=parser.table.columns_read()), blocks


def _left_side(
    formula: str, parser: Parser, rows: Alignment, family: Family, extras: Mapping[str, Any]
) -> tuple[str, Any, dict[str, Any], list[Any]]:
    """The response's name and values, the columns beside it, and what adds up to its known one."""
    left = parser.response(formula)
    if twice := [key for key in left.companions if extras.get(key) is not None]:
        raise ModelError(f"Surv(time, event) gives the events, and then {twice[0]}= is not needed.")
    columns = {key: parser.column(given) for key, given in {**extras, **left.companions}.items()}
    columns["strata"] = parser.strata(formula)
    trials = [extras[key] for key in KNOWN if extras.get(key) is not None]
    (name, y), *others = responses = [(text, parser.column(text)) for text in left.columns]
    if others and counts_trials(family):
        if len(others) > 1 or trials:
            raise ModelError("cbind takes successes and failures, and then n_trials is not needed.")
        y, trials = rows.column(y, name, allow_missing=True), left.total
        columns["n_trials"] = sum(rows.column(parser.column(t), t, True) for t in trials)
    elif others:
        name, y = "y", pd.concat([column for _, column in responses], axis=1)
    return name, y, columns, trials


def _with_priors(family: Family, priors: dict[str, Prior]) -> Family:
    """The family with the priors that name its parameters, which are taken out of `priors`."""
    if not priors or not is_dataclass(family):
        return family
    names = [f.name.removesuffix("_prior") for f in fields(family) if f.name.endswith("_prior")]
    return replace(family, **{f"{n}_prior": priors.pop(n) for n in names if n in priors})
