"""Simulation-based calibration of the default fit: `python calibration.py [CLASS ...]`.

A class is named by the start of its name. Each keeps its replicates in a file of its own, so a run
resumes where it stopped and several can run at once. The table covers every class in the folder.
Exits 1 if a fit raised an error or a test fails.
"""

import argparse
import json
import re
import sys
import time
import warnings
from pathlib import Path

import nestlap as nl
import numpy as np
import pandas as pd
from calibration_models import CLASSES, simulate
from scipy import stats

DRAWS, BINS, LEVEL = 199, 20, 0.05


def measure(case, fit, seed):
    """The rank of each true value among the draws, and whether its 95% interval holds it."""
    rng, draws = np.random.default_rng(seed), fit.draws(DRAWS, seed=seed)
    k = rng.integers(len(case.truth["f"]))
    pairs = {name: (draws[name], true) for name, true in case.truth.items()}
    pairs["f"] = draws["f"][:, k], case.truth["f"][k]
    pairs["log-likelihood"] = case.log_likelihood(draws), case.log_likelihood(case.truth)
    table = fit.summary()
    table.loc["f"] = fit.latent("f").iloc[k]
    return {
        "rank": {name: int(np.sum(drawn < true)) for name, (drawn, true) in pairs.items()},
        "covered": {
            name: bool(row["q2.5"] <= pairs[name][1] <= row["q97.5"])
            for name, row in table.iterrows()
        },
    }


def replicate(name, seed):
    case, record = simulate(name, seed), {"seed": seed}
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            began = time.process_time()
            fit = nl.fit(case.model, seed=seed, control=nl.Control(n_threads=1))
            record |= {"seconds": time.process_time() - began, "mode": fit.mode}
            record |= {"verdict": fit.diagnostics().reliability} | measure(case, fit, seed)
        except (nl.FitError, nl.ModelError) as error:
            record["error"] = repr(error)
    return record | {"warnings": [str(warning.message) for warning in caught]}


def path_of(folder, name):
    return folder / (re.sub(r"\W+", "_", name) + ".jsonl")


def read(path):
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def run(folder, name, count):
    path = path_of(folder, name)
    for seed in range(len(read(path)), count):
        record = replicate(name, seed)
        with path.open("a") as file:
            print(json.dumps(record), file=file)
        for problem in filter(None, [record.get("error"), *record["warnings"]]):
            print(f"{name}, seed {seed}: {problem}", file=sys.stderr)


def tests(records):
    """For each quantity, its coverage and the p-values of three tests."""
    fitted = [record for record in records if "error" not in record]
    ranks, covered = (pd.DataFrame([r[key] for r in fitted]) for key in ("rank", "covered"))
    # A uniform jitter makes uniform ranks exactly uniform on (0, 1).
    places = (ranks + np.random.default_rng(0).random(ranks.shape)) / (DRAWS + 1)
    return pd.DataFrame(
        {
            "coverage": covered.mean(),
            "p coverage": covered.sum().map(lambda k: stats.binomtest(k, len(fitted), 0.95).pvalue),
            "p KS": places.apply(lambda u: stats.kstest(u, "uniform").pvalue),
            "p bins": places.apply(lambda u: stats.chisquare(np.histogram(u, BINS, (0, 1))[0])[1]),
        }
    )


def table_row(records, found):
    fits = pd.DataFrame(records)
    coverage, fitted = found["coverage"], fits.dropna(subset="verdict")
    return {
        "Replicates": len(fits),
        "Coverage, parameters": "{:.1%} to {:.1%}".format(*coverage.drop("f").agg(["min", "max"])),
        "Coverage, an effect": f"{coverage['f']:.1%}",
        "Least p, coverage": f"{found['p coverage'].min():.2g}",
        "Least p, ranks": f"{found[['p KS', 'p bins']].min(axis=None):.2g}",
        "By `ep`": f"{(fitted['mode'] == 'ep').mean():.0%}",
        "Sampled": f"{fitted['mode'].isin(['exact', 'imh', 'nuts']).mean():.0%}",
        "Not `reliable`": (~fitted["verdict"].str.startswith("reliable")).sum(),
        "Warned": fits["warnings"].map(bool).sum(),
        "Errors": len(fits) - len(fitted),
        "Seconds, median and most": "{:.3f}, {:.1f}".format(*fits.seconds.agg(["median", "max"])),
    }


def report(folder):
    """Prints the table in Markdown, and returns whether all is well."""
    studies = {name: records for name in CLASSES if (records := read(path_of(folder, name)))}
    found = {name: tests(records) for name, records in studies.items()}
    rows = [{"Class": name} | table_row(studies[name], found[name]) for name in studies]
    for cells in [rows[0], ["---"] * len(rows[0]), *(row.values() for row in rows)]:
        print("|", " | ".join(map(str, cells)), "|")
    everything = pd.concat(found)
    p = everything.filter(like="p ").stack().dropna()
    failed = p[p < LEVEL / len(p)]
    print(f"\nMean coverage {everything['coverage'].mean():.2%}.", end=" ")
    print(f"Of {len(p)} tests, {(p < LEVEL).sum()} have p < {LEVEL}", end=" ")
    print(f"and {len(failed)} fail at Bonferroni's limit of {LEVEL / len(p):.2g}.")
    for test, value in failed.items():
        print(f"{': '.join(test)} = {value:.2g}")
    return failed.empty and not any(row["Errors"] for row in rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("classes", nargs="*", default=[""])
    parser.add_argument("--replicates", type=int, default=500, help="0 only prints the table")
    parser.add_argument("--folder", type=Path, default=Path("target/calibration"))
    args = parser.parse_args()
    names = [name for name in CLASSES if name.startswith(tuple(args.classes))]
    if not names:
        parser.error(f"the classes are: {'; '.join(CLASSES)}")
    args.folder.mkdir(parents=True, exist_ok=True)
    for name in names:
        run(args.folder, name, args.replicates)
    sys.exit(not report(args.folder))
