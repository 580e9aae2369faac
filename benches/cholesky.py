"""Time the sparse kernel beside faer's and CHOLMOD: `python benches/cholesky.py [NAME ...]`.

Ours and faer's are timed by the crate's example `time_cholesky`, which cargo builds. faer's figure
is the best over its order and ours, and over simplicial and supernodal factors. CHOLMOD comes from
scikit-sparse 0.4 and should run on OpenBLAS; its figure is the best over AMD and METIS and over the
same two layouts. Both have one thread. Times are in milliseconds, and a solve is both passes.
"""

import argparse
import os
import subprocess
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

os.environ["OMP_THREAD_LIMIT"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np
import scipy.sparse as sp
from scipy.spatial import Delaunay


def graph(n: int, first: np.ndarray, second: np.ndarray) -> sp.csr_array:
    """The adjacency matrix of the given edges."""
    links = sp.csr_array((np.ones(len(first)), (first, second)), shape=(n, n))
    return links + links.T


def band(n: int, reach: int, cyclic: bool = False) -> sp.csr_array:
    """A random walk of order `reach`."""
    first = np.repeat(np.arange(n), reach)
    second = first + np.tile(np.arange(1, reach + 1), n)
    keep = (second < n) | cyclic
    return graph(n, first[keep], second[keep] % n)


def lattice(side: int) -> sp.csr_array:
    """A square grid with four neighbours."""
    return sp.kronsum(band(side, 1), band(side, 1))


def planar(n: int) -> sp.csr_array:
    """A triangulation of random points, like a map of regions."""
    corners = Delaunay(np.random.default_rng(0).random((n, 2))).simplices
    return graph(n, corners.ravel(), np.roll(corners, 1, axis=1).ravel())


def bym2(links: sp.csr_array) -> sp.csr_array:
    """The graph with one more node hanging on each node."""
    eye = sp.eye_array(links.shape[0])
    return sp.block_array([[None, eye], [eye, links]])


def crossed(left: int, right: int, rows: int) -> sp.csr_array:
    """Two factors whose levels meet at random."""
    rng = np.random.default_rng(0)
    return graph(left + right, rng.integers(left, size=rows), left + rng.integers(right, size=rows))


def closed(links: sp.csr_array) -> sp.csr_array:
    """The graph with its diagonal."""
    return links + sp.eye_array(links.shape[0])


GRAPHS: dict[str, Callable[[], sp.csr_array]] = {
    "diagonal_5k": lambda: band(5000, 0),
    "diagonal_1m": lambda: band(10**6, 0),
    "blocks_3x10k": lambda: sp.kron(sp.eye_array(10_000), band(3, 2), format="csr"),
    "rw1_40": lambda: band(40, 1),
    "rw2_cyclic_366": lambda: band(366, 2, cyclic=True),
    "rw1_10k": lambda: band(10_000, 1),
    "rw2_10k": lambda: band(10_000, 2),
    "rw1_1m": lambda: band(10**6, 1),
    "rw2_cyclic_1m": lambda: band(10**6, 2, cyclic=True),
    "bym2_map_50": lambda: bym2(planar(50)),
    "bym2_map_544": lambda: bym2(planar(544)),
    "bym2_map_5k": lambda: bym2(planar(5000)),
    "lattice_100": lambda: lattice(100),
    "bym2_lattice_100": lambda: bym2(lattice(100)),
    "lattice_300": lambda: lattice(300),
    "bym2_lattice_300": lambda: bym2(lattice(300)),
    "crossed_2000x500": lambda: crossed(2000, 500, 100_000),
    "hubs_50000x5": lambda: crossed(50_000, 5, 500_000),
    "spde_10k": lambda: closed(planar(10_000)) @ closed(planar(10_000)),
    "space_time_544x19": lambda: sp.kron(closed(planar(544)), closed(band(19, 1)), format="csr"),
    "lattice_1000": lambda: lattice(1000),
}


def precision(links: sp.csr_array) -> sp.csr_array:
    """A positive definite matrix on the graph."""
    matrix = sp.csr_array(sp.diags_array(links.sum(axis=1) + 0.1) - links)
    matrix.sum_duplicates()
    return matrix


def best_time(budget: float, call: Callable[[], object]) -> float:
    """The best time of as many calls as fit in `budget` seconds, and of at least two."""
    times: list[float] = []
    while len(times) < 2 or sum(times) < budget:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def time_ours(matrix: sp.csr_array, budget: float, parallel: bool) -> dict[str, float]:
    """Our figures and faer's, by name."""
    entries = matrix.tocoo()
    command = ["cargo", "run", "--quiet", "--release", "--example", "time_cholesky", "--"]
    printed = subprocess.check_output(
        [*command, str(budget), *["--parallel"] * parallel],
        input=np.column_stack([entries.row, entries.col, entries.data]).astype("<f8").tobytes(),
        cwd=Path(__file__).parents[1],
    )
    return {name: float(figure) for name, figure in map(str.split, printed.decode().splitlines())}


def time_cholmod(matrix: sp.csr_array, budget: float, ours: dict[str, float]) -> list[float]:
    """CHOLMOD's best factorisation and best solve, after checking that it finds our determinant."""
    from sksparse.cholmod import analyze

    lower, b = sp.csc_matrix(sp.tril(matrix)), np.ones(matrix.shape[0])
    times = []
    for mode in ["supernodal"] + ["simplicial"] * (ours["flops"] < 1e8):
        for ordering in ["amd", "metis"]:
            factor = analyze(lower, mode=mode, ordering_method=ordering)
            calls = partial(factor.cholesky_inplace, lower), partial(factor.solve_A, b)
            times.append([best_time(budget, call) for call in calls])
            np.testing.assert_allclose(ours["log_det"], factor.logdet(), rtol=1e-9)
    return list(np.min(times, axis=0))


def main() -> None:
    """Print one row for each matrix."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(GRAPHS), help=", ".join(GRAPHS))
    parser.add_argument("--budget", type=float, default=0.1, help="seconds for each timing")
    parser.add_argument("--parallel", action="store_true", help="give nestlap every core")
    parser.add_argument("--alone", action="store_true", help="leave CHOLMOD out")
    args = parser.parse_args()
    sizes = ["flops"]
    steps = ["analyse", "factorise", "solve", "solve4", "invert", "faer", "faer_solve"]
    peer = [] if args.alone else ["CHOLMOD", "its solve", "ratio"]
    print(" " * 18 + "".join(f"{title:>11}" for title in sizes + steps + peer))
    for name in args.names:
        matrix = precision(GRAPHS[name]())
        ours = time_ours(matrix, args.budget, args.parallel)
        row = [ours[size] for size in sizes] + [1e3 * ours[step] for step in steps]
        if not args.alone:
            factorise, solve = time_cholmod(matrix, args.budget, ours)
            row += [1e3 * factorise, 1e3 * solve, ours["factorise"] / factorise]
        print(f"{name:18}" + "".join(f"{value:11.3g}" for value in row), flush=True)


if __name__ == "__main__":
    main()
