"""Cuts a formula's text at the operators that lie outside brackets and quotes."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from nestlap.errors import ModelError

QUOTED = r"""`[^`]*`|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'"""
"""A name in backticks, or a string."""

_TOKEN = re.compile(QUOTED + r"|\|\||\*\*|//|%in%|.", re.DOTALL)
_CLOSING = {"(": ")", "[": "]", "{": "}"}


@dataclass(frozen=True)
class Bar:
    """A term `(effects | groups)`, or with `||` if the effects are uncorrelated."""

    effects: str
    groups: str
    correlated: bool


@dataclass(frozen=True)
class Split:
    """A formula's text, sorted by who reads it."""

    response: str
    fixed: str
    """What is left for formulaic."""
    special: list[Bar | str]
    """Bar terms, and the calls that were asked for, in order."""


def split(formula: str, calls: Collection[str]) -> Split:
    """Takes out the response, the bar terms, and the terms that call one of `calls`."""
    sides = cut(formula, ["~"])
    if len(sides) > 2:
        raise ModelError(f"The formula {formula!r} has more than one ~. Write 'response ~ terms'.")
    _check_comparisons(formula)
    right = sides[-1][1]
    if len(cut(right, ["|", "||"])) > 1:
        raise ModelError(f"In {formula!r}, put each bar term in parentheses, as in (1 | group).")
    terms = cut(right, ["+", "-"])
    if not terms[-1][1]:
        raise ModelError(
            f"The formula {formula!r} ends too soon. Add a term, or 1 for an intercept."
        )
    fixed = "1"
    special: list[Bar | str] = []
    for sign, text in terms if terms[0][1] else terms[1:]:
        term = _special(text, calls)
        if term is None:
            fixed += f" {sign or '+'} {text}"
        elif sign == "-":
            raise ModelError(f"The term {text} cannot be subtracted. Add it with +, or remove it.")
        else:
            special.append(term)
    return Split(sides[0][1] if len(sides) == 2 else "", fixed, special)


def cut(text: str, operators: Collection[str]) -> list[tuple[str, str]]:
    """The pieces between the outermost `operators`, each with the operator before it."""
    pieces, before, start = [], "", 0
    for token in _outermost(text):
        if token[0] in operators:
            pieces.append((before, text[start : token.start()].strip()))
            before, start = token[0], token.end()
    return [*pieces, (before, text[start:].strip())]


def inside_parentheses(text: str) -> str | None:
    """What one pair of parentheses round the whole text holds, if there is such a pair."""
    return text[1:-1].strip() if [token[0] for token in _outermost(text)] == ["(", ")"] else None


def colons_as(sign: str, text: str) -> str:
    """The text with another sign for each colon that is neither a slice's nor a mapping's."""
    brackets, tokens = ["("], _TOKEN.findall(text)
    for at, token in enumerate(tokens):
        if token in _CLOSING:
            brackets.append(token)
        elif token in _CLOSING.values():
            brackets.pop()
        elif token == ":" and brackets[-1] == "(":
            tokens[at] = sign
    return "".join(tokens)


def _check_comparisons(formula: str) -> None:
    """Refuses `a > 1 & b` in a call, which is `(a > 1) & b` in R and `a > (1 & b)` in Python."""
    # For each open bracket that holds Python, the kinds of sign in its present argument.
    signs: list[set[str] | None] = [None]
    text = re.sub(QUOTED, "_", formula)
    for token in re.finditer(r"\w\s*\(|[<>=!]=|.", text, re.DOTALL):
        word, seen = token[0], signs[-1]
        if word[-1] in _CLOSING:
            signs.append(None if word == "(" and seen is None else set())
        elif word in _CLOSING.values():
            signs.pop()
        elif seen is not None and word == ",":
            seen.clear()
        elif seen is not None and word in ("&", "|", "<", ">", "<=", ">=", "==", "!="):
            seen.add("logic" if word in "&|" else "comparison")
            if len(seen) > 1:
                raise ModelError(
                    f"In {formula!r}, & and | bind more tightly than comparisons, unlike R's. Put "
                    "each comparison in parentheses, as in I((a > 1) & (b > 2))."
                )


def _special(text: str, calls: Collection[str]) -> Bar | str | None:
    shape = "".join(token[0] for token in _outermost(text))
    if shape != "()":
        return text if shape.endswith("()") and shape[:-2].strip() in calls else None
    sides = cut(text[1:-1], ["|", "||"])
    if len(sides) == 1:
        return None
    if len(sides) > 2 or not sides[0][1] or not sides[1][1]:
        raise ModelError(f"The term {text} needs one bar, with effects before it and groups after.")
    return Bar(sides[0][1], sides[1][1], sides[1][0] == "|")


def _outermost(text: str) -> Iterator[re.Match[str]]:
    """The tokens that no bracket encloses. Brackets and quotes must balance."""
    expected: list[str] = []
    for token in _TOKEN.finditer(text):
        if token[0] in ("`", "'", '"') or (
            token[0] in _CLOSING.values() and (not expected or expected.pop() != token[0])
        ):
            raise ModelError(
                f"In {text!r}, the {token[0]} at position {token.start()} has no pair."
            )
        if not expected:
            yield token
        if token[0] in _CLOSING:
            expected.append(_CLOSING[token[0]])
    if expected:
        raise ModelError(f"In {text!r}, a closing {expected[-1]} is missing.")
