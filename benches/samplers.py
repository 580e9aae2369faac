"""Effective draws per CPU second: `python benches/samplers.py CASES [--peers PYTHON]`.

CASES is a folder whose `cases.py` builds the reference models, germany's data being one that may
not be copied. PYTHON is an interpreter with nutpie, PyMC and NumPyro. The ESS is the smallest bulk
ESS among the coefficients and hyperparameters. Times include the warm-up and all summaries.
"""

import argparse
import importlib
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import nestlap as nl
import numpy as np
import pandas as pd

TULPA = {"imh": 10.6, "nuts": 1.7, "vi": 10.5}
"""tulpa 0.1.12 on periodic_ar1: effective draws per second, and the seconds of vi."""


def timed(model, mode):
    """The median CPU seconds, and the median ESS per second, over three seeds."""
    runs = []
    for seed in range(3):
        began = time.process_time()
        fit = nl.fit(model, mode=mode, seed=seed)
        seconds = time.process_time() - began
        runs.append((seconds, np.nan if mode == "vi" else worst_ess(fit) / seconds))
    return np.median(runs, axis=0)


def worst_ess(draws):
    return nl.mcmc_diagnostics(draws)["ess_bulk"].min()


def arrays(cases, name):
    """A reference model as the peers read it."""
    d = cases.read(name)
    rows, found = np.arange(len(d)), {"offset": np.zeros(len(d)), "binary": name == "toenail"}
    if name == "toenail":
        y, groups, columns = d.severe, [d.patient], [d.terbinafine, d.time, d.terbinafine * d.time]
    elif name == "epil":
        base, age = np.log(d.base / 4), np.log(d.age)
        y, groups = d.y, [d.subject, rows]
        columns = [base - base.mean(), d.trt == "progabide", age - age.mean(), d.V4]
    else:
        y, groups, columns = d.cases, [rows], [(d.smoking - 50) / 10]
        graph = cases.adjacency(cases.read("germany_edges"), d.region).toarray()
        variances = np.diag(np.linalg.pinv(np.diag(graph.sum(axis=1)) - graph, hermitian=True))
        found |= {
            "offset": np.log(d.expected),
            "edges": np.nonzero(np.triu(graph)),
            "scale": np.exp(np.log(variances).mean()),
        }
    X = np.column_stack([np.ones(len(d)), *columns]).astype(float)
    return found | {"y": y, "X": X, "groups": [pd.factorize(group)[0] for group in groups]}


def peer_rate(python, peer, model):
    with tempfile.TemporaryDirectory() as folder:
        source, out = Path(folder, "model.npz"), Path(folder, "draws.npz")
        np.savez(source, **model)
        script = Path(__file__).with_name("samplers_peers.py")
        subprocess.run([python, script, peer, source, out], check=True)
        with np.load(out) as found:
            return worst_ess(found["draws"]) / found["seconds"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases")
    parser.add_argument("--peers")
    args = parser.parse_args()
    sys.path.insert(0, args.cases)
    cases = importlib.import_module("cases")
    for mode, theirs in TULPA.items():
        seconds, rate = timed(cases.periodic_ar1(), mode)
        gain = theirs / seconds if mode == "vi" else rate / theirs
        print(
            f"periodic_ar1 {mode:5}{seconds:6.2f} s{rate:8.0f} ESS/s{gain:6.0f}x tulpa", flush=True
        )
    gains = []
    for name in ("toenail", "epil", "germany"):
        seconds, rate = timed(cases.CASES[name](), "exact")
        line = f"{name:12} exact{seconds:6.2f} s{rate:8.0f} ESS/s"
        if args.peers:
            model = arrays(cases, name)
            rates = {peer: peer_rate(args.peers, peer, model) for peer in ("nutpie", "numpyro")}
            gains.append(rate / max(rates.values()))
            line += f"{gains[-1]:6.1f}x" + "".join(f"  {p} {r:.0f}" for p, r in rates.items())
        print(line, flush=True)
    if gains:
        print(f"geometric mean {np.exp(np.log(gains).mean()):.1f}x")


if __name__ == "__main__":
    main()
