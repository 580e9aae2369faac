"""The check of a formula's tree: each operator means what it means in R and lme4, or is refused."""

import ast
import math
import re
from collections.abc import Collection
from functools import lru_cache

from nestlap.errors import ModelError
from nestlap.formula.functions import unknown_function
from nestlap.formula.split import cut, inside_parentheses
from nestlap.formula.trees import dotted, source

Terms = list[list[tuple[str, str]]]
"""Each term's factors, as formulaic's text and kind: "lookup", "python" or "literal"."""

_PRECEDENCE = (("+", "-"), ("*", "/"), ("%in%",), (":",), ("**", "^"))
"""R's operators on terms, from the loosest to the tightest."""
_MAX_PRODUCTS = 100_000
"""The most products of terms that an expansion may form, before equal ones are merged."""
_MAX_DEPTH = 50


@lru_cache(maxsize=256)
def expand(text: str, columns: tuple[str, ...] = ()) -> Terms:
    """The fixed terms that `text` stands for, where a dot stands for `columns`."""
    try:
        return _expanded(_checked(text, columns)[0], columns)
    except RecursionError:
        raise ModelError(f"The terms {text!r:.60} have too many levels of brackets.") from None


def groupings(text: str, depth: int = 0) -> list[list[str]]:
    """The factors of each grouping: `a/b` stands for `a` and `a:b`, and `a + b` for both alone."""
    pieces = _operands(text)
    if depth > _MAX_DEPTH or any(sign in ("*", "-", "**", "^") for sign, _ in pieces):
        raise ModelError(
            f"The grouping {text} is neither nested nor crossed. Write a:b for a level at each "
            "combination, a/b for b within a, (1 | a) + (1 | b) for both, or I(...) for arithmetic."
        )
    if len(pieces) == 1:
        if len(cut(text, ["&", "|"])) > 1:
            raise ModelError(f"In the grouping {text}, write a:b for the combinations of a and b.")
        inner = inside_parentheses(text)
        return [[text]] if inner is None else groupings(inner, depth + 1)
    result = groupings(pieces[0][1], depth + 1)
    for sign, piece in pieces[1:]:
        more, outer = groupings(piece, depth + 1), list(dict.fromkeys(f for g in result for f in g))
        if sign == "+":
            result += more
        elif sign == "/":
            result += [outer + inner for inner in more]
        else:
            result = [first + second for first in result for second in more]
    return result


def check_argument(node: ast.expr, columns: Collection[str], term: str) -> None:
    """Refuses a block's argument that R would read as terms, and Python as arithmetic."""
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.BitOr | ast.BitAnd):
        raise ModelError(
            f"{term}: a block takes no {source(node)}. For a copy of the block at each level of g, "
            "write replicate(block, g), as in replicate(ar1(t), g)."
        )
    if isinstance(node, ast.BinOp) and _joins_columns(node, columns):
        raise ModelError(
            f"{term}: {source(node)} could be terms or arithmetic. Write I({source(node)}) for "
            "arithmetic, a:b for combinations of labels, or a term for each column."
        )


def _joins_columns(node: ast.expr, columns: Collection[str]) -> bool:
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Mult | ast.Div):
        return _joins_columns(node.left, columns) and _joins_columns(node.right, columns)
    return dotted(node) in columns


def _operands(text: str) -> list[tuple[str, str]]:
    """The pieces between the loosest operators in `text`, each with the operator before it."""
    splits = (cut(text, operators) for operators in _PRECEDENCE)
    return next((pieces for pieces in splits if len(pieces) > 1), [("", text)])


def _checked(text: str, columns: tuple[str, ...]) -> tuple[str, int]:
    """The terms as formulaic must be given them to mean what R means, and about their number."""
    pieces = _operands(text)
    if len(pieces) == 1:
        if (inner := inside_parentheses(text)) is not None:
            inner, count = _checked(inner, columns)
            return f"({inner})", count
        if name := re.match(r"(as|is)\.[\w.]+(?=\()", text):
            raise unknown_function(name[0])
        return text, len(columns) if text == "." else 1
    result, count = _checked(pieces[0][1], columns)
    for sign, piece in pieces[1:]:
        right, more = _checked(piece, columns)
        if sign == "-":
            _check_removed(result, right, columns)
        elif sign in ("**", "^"):
            more = _power(result, right, columns)
        elif sign in ("*", ":") and right == result and more == 1:
            raise ModelError(f"{text} is just {right} in a formula. Write I({right}**2) to square.")
        elif sign == "%in%":  # formulaic's would add the main effects of the right side.
            factors = (f for term in _expanded(right, columns) for f in term if f[1] != "literal")
            names = dict.fromkeys(
                f"`{n}`" if kind == "lookup" else f"{{{n}}}" for n, kind in factors
            )
            sign, right, more = ":", ":".join(names), 1
        result, count = f"{result} {sign} {right}", _count(count, sign, more)
        if count > _MAX_PRODUCTS:
            raise ModelError(f"{text:.80} stands for too many terms. Write those that you need.")
    return result.strip(), count


def _count(left: int, sign: str, right: int) -> int:
    if sign in ("**", "^"):
        return int(math.pow(left, min(right, 20)))
    return {":": left * right, "*": left * right + left + right, "-": left}.get(sign, left + right)


def _power(base: str, exponent: str, columns: tuple[str, ...]) -> int:
    """The order up to which `base` is crossed with itself, which leaves one term as it is."""
    if len(_term_sets(base, columns)) < 2 or not (exponent.isascii() and exponent.isdigit()):
        raise ModelError(
            f"In a formula, {base}**{exponent} crosses terms and is not a power. Write "
            f"I({base}**{exponent}) for the power."
        )
    return int(exponent[:9])


def _check_removed(kept: str, removed: str, columns: tuple[str, ...]) -> None:
    """Refuses to take out a term that is not there: the sign is a hyphen, or a subtraction."""
    if removed in ("0", "1") or not removed:
        return
    if _term_sets(removed, columns) - _term_sets(kept, columns):
        raise ModelError(
            f"The formula takes out {removed}, which is not among the terms before it. Put a name "
            f"that has a hyphen in backticks, and write I(a - b) for a difference."
        )


def _term_sets(text: str, columns: tuple[str, ...]) -> set[frozenset[str]]:
    terms = _expanded(text, columns) if text else []
    return {frozenset(name for name, _ in term) for term in terms} - {frozenset("1")}


def _expanded(text: str, columns: tuple[str, ...]) -> Terms:
    from formulaic import SimpleFormula

    try:
        context = {"__formulaic_variables_available__": columns}
        formula = SimpleFormula.from_spec(text, context=context)
        return [[(f.expr, f.eval_method.value) for f in term.factors] for term in formula]
    except Exception as error:
        reason = str(error).partition("\n")[0]
        if "`|`" in reason:
            reason = "A bar term must be a term of its own, joined with +."
        raise ModelError(
            f"The terms {text.removeprefix('1 + ')!r} cannot be read: {reason} Put a name with "
            "spaces or signs in backticks, and arithmetic in I(...)."
        ) from None
