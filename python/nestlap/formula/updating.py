"""R's `update` of a formula, in which a dot stands for what was there."""

from nestlap.errors import ModelError
from nestlap.formula.split import cut


def updated(old: str, new: str) -> str:
    """`new`, with the old response for an empty or dotted left side, and old terms for a dot."""
    if not isinstance(new, str) or len(sides := cut(new, ["~"])) != 2:
        raise ModelError(f"update takes a formula such as '. ~ . + x', not {new!r:.60}.")
    (_, response), (_, terms) = cut(old, ["~"])
    left = response if sides[0][1] in ("", ".") else sides[0][1]
    pieces: list[tuple[str, str]] = []
    for sign, piece in _summands(sides[1][1]):
        same = [each for each in pieces if each[0] == "+" and _bare(each[1]) == _bare(piece)]
        if piece == ".":
            pieces += _summands(terms)
        elif sign == "-" and same and piece != "1":
            pieces.remove(same[0])
        else:
            factors = cut(piece, ["*", ":"])
            pieces.append(
                (sign, "".join(s + (f"({terms})" if f == "." else f) for s, f in factors))
            )
    right = " ".join(f"{sign} {piece}" for sign, piece in pieces).removeprefix("+ ")
    return f"{left} ~ {right or 1}"


def _summands(terms: str) -> list[tuple[str, str]]:
    return [(sign or "+", piece) for sign, piece in cut(terms, ["+", "-"]) if piece]


def _bare(term: str) -> str:
    return "".join(term.split())
