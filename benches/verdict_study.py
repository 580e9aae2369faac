"""Does the verdict know when a fit is wrong? `verdict_study.py [--mode MODE] [KIND=COUNT ...]`.

The error is the largest among the means of the coefficients and the hyperparameters, in exact
posterior sds. A fit that ends in an error counts as unreliable. Exits 1 if the verdict misses its
targets: no fit that is off by over 0.25 sd is reliable, 90% of those within 0.1 sd are, and under
expectation propagation 90% of all fits are.
"""

import argparse
import sys

import nestlap as nl
import numpy as np
import pandas as pd
from verdict_models import KINDS

COUNTS = {
    "nested_laplace": {"sums": 400},
    "ep": {"groups": 40, "no_events": 30, "slopes": 20, "crossed": 12, "matern": 8},
}
BANDS = {"< 0.1": 0.1, "0.1 to 0.25": 0.25, "> 0.25": np.inf}


def trial(mode, model, exact):
    try:
        fit = nl.fit(model, mode=mode)
    except nl.FitError:
        return {"error": np.inf, "verdict": "unreliable"}
    got, report, (mean, sd) = fit.summary(), fit.assess(), exact(fit)
    return {
        "error": np.max(abs(got["mean"].values - mean) / sd),
        "sd error": np.max(abs(got["sd"].values / sd - 1)),
        "bias": report.laplace_bias,
        "verdict": report.reliability,
    }


def study(mode, counts, seed):
    for kind, count in counts.items():
        rng = np.random.default_rng(seed)
        for _ in range(count):
            design, model, exact = KINDS[kind](rng)
            yield {"kind": kind, **design, **trial(mode, model, exact)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mode", choices=COUNTS, default="nested_laplace")
    parser.add_argument("--seed", type=int, default=2027)
    parser.add_argument("--csv", help="where to write a row for each model")
    parser.add_argument("counts", nargs="*", metavar="KIND=COUNT", help=", ".join(KINDS))
    args = parser.parse_args()
    counts = {kind: int(count) for kind, count in (text.split("=") for text in args.counts)}
    table = pd.DataFrame(study(args.mode, counts or COUNTS[args.mode], args.seed))
    if args.csv:
        table.to_csv(args.csv, index=False)

    band = pd.cut(table.error, [-1, *BANDS.values()], labels=list(BANDS))
    verdict = table.verdict.str.split(":").str[0]
    reliable = verdict == "reliable"
    print(pd.crosstab(band, verdict), end="\n\n")
    kinds = table.assign(reliable=reliable, trusted=table.error.where(reliable))
    columns = {
        "models": ("kind", "size"),
        "reliable": ("reliable", "sum"),
        "median error": ("error", "median"),
        "worst reliable": ("trusted", "max"),
    }
    print(kinds.groupby("kind", sort=False).agg(**columns).round(3))
    missed = reliable[band == "> 0.25"].any() or reliable[band == "< 0.1"].mean() < 0.9
    sys.exit(bool(missed or (args.mode == "ep" and reliable.mean() < 0.9)))


if __name__ == "__main__":
    main()
