"""200 BYM2 fits of the SIDS map through `fit_many`, on one core and on two. Linux only.

Run `python benches/many.py` on an idle machine. Each row is the best of three runs.
"""

import os
import time

import nestlap as nl
import numpy as np

FITS = 200


def models():
    """The real map, with counts drawn around the real ones."""
    sids, rng = nl.datasets.nc_sids(), np.random.default_rng(0)
    formula = "deaths ~ nonwhite + offset(log(expected)) + bym2(county, graph=graph)"
    tables = [sids.data.assign(deaths=rng.poisson(sids.data.deaths + 0.5)) for _ in range(FITS)]
    options = {"family": "poisson", "context": {"graph": sids.graph}}
    return [nl.Model.from_formula(formula, table, **options) for table in tables]


def seconds(cores):
    os.sched_setaffinity(0, cores)
    fresh = models()
    began = time.perf_counter()
    batch = nl.fit_many(fresh, control=nl.Control(progress=False))
    elapsed = time.perf_counter() - began
    assert len(batch) == FITS
    return elapsed


if __name__ == "__main__":
    available = sorted(os.sched_getaffinity(0))
    if len(available) < 2:
        raise SystemExit("This needs two cores.")
    one, two = np.min([[seconds(available[:n]) for n in (1, 2)] for _ in range(3)], axis=0)
    print(f"one core   {one:6.2f} s\ntwo cores  {two:6.2f} s\nspeed-up   {one / two:6.2f}")
