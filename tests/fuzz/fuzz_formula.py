"""Fuzzes the formula splitter: `python tests/fuzz/fuzz_formula.py -max_total_time=600`.

A formula is code, so arbitrary text is only split. Whole models are built from `WORDS` alone.
"""

import sys
import warnings

WORDS = ["x", "g", "t", "`a b`", "0", "1", "2", " + ", " + ", " - ", ":", "*", "/", "|", "||", "."]
WORDS += ["(", ")", ")", "~", ",", "'", "`", "[", "{", "}", "log(", "C(", "I(", "offset(", "by="]
WORDS += [
    "iid(",
    "ar1(",
    "rw2(",
    "s(",
    "slopes(",
    "latent(",
    "replicate(",
    "(1 | g)",
    "bs(x, df=3)",
]
DATA = {"y": [1, 0, 2, 5, 1, 3], "x": [0.5, 2, 1, 4, 3, 7], "g": list("ababcc"), "t": range(6)}
DATA["a b"] = [True, False, False, True, True, True]


def check_split(text):
    """Any text is split into balanced pieces that split no further, or is a ModelError."""
    from nestlap import ModelError
    from nestlap.formula.split import split

    try:
        pieces = split(text, ["iid", "offset"])
    except ModelError:
        return
    assert pieces.response in text
    assert split(pieces.fixed, ["iid", "offset"]).special == []


def check_model(text):
    """Any terms give a ModelError, or a model that reads its own data as it did when built."""
    import nestlap as nl

    with warnings.catch_warnings(action="ignore"):
        try:
            model = nl.Model.from_formula(f"y ~ {text}", DATA, family="poisson")
        except nl.ModelError:
            return
        fitted, new = model.rows(), model.rows(DATA)
    assert abs(fitted.X - new.X).sum() < 1e-9 * (1 + abs(fitted.X).sum())
    assert (fitted.offset == new.offset).all()


def check(data):
    check_split(data.decode(errors="replace"))
    check_model("".join(WORDS[byte % len(WORDS)] for byte in data[:12]))


if __name__ == "__main__":
    import atheris

    with atheris.instrument_imports(include=["nestlap"]):
        import nestlap.formula  # noqa: F401

    atheris.Setup(sys.argv, check)
    atheris.Fuzz()
