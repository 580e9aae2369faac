"""Checks the Rust example's output, piped in, against the fit of the same block as a closure."""

import sys

import nestlap as nl
import numpy as np
from reference_models import periodic_ar1

if __name__ == "__main__":
    output = sys.stdin.read()
    print(output)
    _, *rows, evidence, marginal = (line.split() for line in output.splitlines())
    model = periodic_ar1()
    fit = nl.nested_laplace(model)
    summary = fit.summary()
    assert abs(float(marginal[-1]) - model.log_marginal([-0.4, 0.6])) < 1e-6
    # A closure costs more to call, and so may be given a coarser grid.
    assert abs(float(evidence[-1]) - fit.log_evidence) < 0.02
    gaps = (summary - np.array([row[1:] for row in rows], float)).abs().div(summary.sd, axis=0)
    assert gaps.to_numpy().max() < 0.05, gaps
    print(f"The closure's fit is the same, to {gaps.to_numpy().max():.4f} posterior sds.")
