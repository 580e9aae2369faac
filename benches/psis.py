"""Time `nl.psis` beside ArviZ's. Needs `pip install arviz` (or `arviz-stats`)."""

import time
import timeit
from functools import partial

import nestlap as nl
import numpy as np

try:
    from arviz_stats.base import array_stats

    PEER, SIGN = array_stats.psislw, -1  # This one negates its input.
except ImportError:
    from arviz import psislw

    PEER, SIGN = psislw, 1


def best(call, number):
    """The least CPU time of a call, in microseconds."""
    return min(timeit.repeat(call, timer=time.process_time, number=number, repeat=7)) / number * 1e6


if __name__ == "__main__":
    print(f"{'draws':>9} {'nestlap, us':>12} {'ArviZ, us':>12} {'ratio':>6}")
    for draws, number in ((200, 300), (4_000, 200), (1_000_000, 2)):
        ratios = np.random.default_rng(0).normal(size=draws)
        ours = best(partial(nl.psis, ratios), number)
        theirs = best(partial(PEER, SIGN * ratios), number)
        print(f"{draws:9,} {ours:12.1f} {theirs:12.1f} {theirs / ours:6.1f}")
