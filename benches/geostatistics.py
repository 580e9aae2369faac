"""Large spatial and space-time fits: `python geostatistics.py [points] [space_time] [raster]`.

points      20,000 Poisson counts on a mesh of 10,000 vertices with mode="laplace", beside GPBoost's
            Vecchia fit. Both are scored on 5,000 further points.
space_time  The default fit of 544 regions by 20 years, with a type IV interaction.
raster      The default fit of the points, summarised on a million cells.

Each fit runs once, in a process of its own, whose peak memory includes Python and the data. Needs
Linux or macOS. Exits 1 if a target is missed.
"""

import argparse
import importlib.util
import multiprocessing
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor

import nestlap as nl
import numpy as np
import pandas as pd
from scipy import fft, ndimage, optimize, sparse, spatial, special

SMOOTHNESS = 1.25
"""Of the simulated field: halfway between nestlap's 1 and GPBoost's default of 1.5."""
RANGE, SD = 0.2, 0.8


def field_at(rng, points, side=1024):
    """A Matern field in the unit square, made from its spectrum on a torus twice as wide."""
    waves = 2 * np.pi * fft.fftfreq(side, 2 / side)
    power = (8 * SMOOTHNESS / RANGE**2 + waves[:, None] ** 2 + waves**2) ** -(SMOOTHNESS + 1)
    grid = fft.ifft2(fft.fft2(rng.normal(size=power.shape)) * np.sqrt(power / power.mean())).real
    return SD * ndimage.map_coordinates(grid, points.T * side / 2, order=1)


def counts(scale):
    """The fitted and the held-out points."""
    rng, n = np.random.default_rng(0), round(20_000 * scale)
    points, x = rng.random((n + n // 4, 2)), rng.normal(size=n + n // 4)
    d = pd.DataFrame({"u": points[:, 0], "v": points[:, 1], "x": x})
    d["y"] = rng.poisson(np.exp(0.5 + 0.3 * x + field_at(rng, points)))
    return d[:n], d[n:]


def mesh_maker(d, scale):
    """A function that makes a mesh with about the wanted number of vertices."""

    def make(edge):
        return nl.mesh(d[["u", "v"]], max_edge=edge)

    edge = optimize.brentq(lambda edge: len(make(edge)) - 10_000 * scale, 0.005, 0.5, rtol=1e-3)
    return lambda: make(edge)


def fit_points(d, mesh, mode):
    text = "y ~ x + matern(u, v, mesh=mesh)"
    return nl.fit(text, d, family="poisson", context={"mesh": mesh}, mode=mode)


def log_scores(y, mean, sd):
    """The log probability of each count, when its log mean is normal."""
    nodes, weights = special.roots_hermitenorm(100)
    y, eta = y.to_numpy()[:, None], mean[:, None] + sd[:, None] * nodes
    logs = y * eta - np.exp(eta) - special.gammaln(y + 1)
    return special.logsumexp(logs, b=weights / weights.sum(), axis=1)


def points_nestlap(scale):
    d, held = counts(scale)
    make, began = mesh_maker(d, scale), time.perf_counter()
    fit = fit_points(d, mesh := make(), "laplace")
    fit.summary()
    seconds, eta = time.perf_counter() - began, fit.predict(held, scale="link")
    print(f"points: {len(d):,} on {len(mesh):,} vertices", flush=True)
    return seconds, log_scores(held.y, eta["mean"].to_numpy(), eta["sd"].to_numpy())


def points_gpboost(scale):
    import gpboost

    d, held = counts(scale)
    (at, X), (new, X_new) = (
        (part[["u", "v"]].to_numpy(), part[["x"]].assign(one=1.0).to_numpy()) for part in (d, held)
    )
    began = time.perf_counter()
    model = gpboost.GPModel(gp_coords=at, gp_approx="vecchia", likelihood="poisson")
    model.fit(d.y.to_numpy(float), X)
    seconds = time.perf_counter() - began
    eta = model.predict(gp_coords_pred=new, X_pred=X_new, predict_response=False, predict_var=True)
    return seconds, log_scores(held.y, eta["mu"], np.sqrt(eta["var"]))


def points(scale):
    seconds, scores = apart(points_nestlap, scale)
    print(f"  nestlap {seconds:7.2f} s, mean log score {scores.mean():.4f}", flush=True)
    if not importlib.util.find_spec("gpboost"):
        print("  GPBoost is skipped: pip install gpboost.")
        return True
    their_seconds, theirs = apart(points_gpboost, scale)
    ratio, gain = their_seconds / seconds, scores - theirs
    error = gain.std(ddof=1) / np.sqrt(len(gain))
    print(f"  GPBoost {their_seconds:7.2f} s, mean log score {theirs.mean():.4f}")
    print(f"  {ratio:.1f}x as fast (target 2), and a log score {gain.mean():+.4f} ± {error:.4f}")
    print("  beside GPBoost's (target: not below it by two of those standard errors)")
    return ratio >= 2 and gain.mean() > -2 * error


def intrinsic_root(graph):
    """Maps independent shocks to an intrinsic CAR whose variances have a geometric mean of one."""
    roots, vectors = np.linalg.eigh(sparse.csgraph.laplacian(graph).toarray())
    root = vectors[:, 1:] / np.sqrt(roots[1:])
    return root / np.exp(np.log(np.linalg.norm(root, axis=1)).mean())


def space_time(scale, years=20):
    rng, regions = np.random.default_rng(0), round(544 * scale)
    starts, neighbours = spatial.Delaunay(rng.random((regions, 2))).vertex_neighbor_vertices
    graph = sparse.csr_array((np.ones(len(neighbours)), neighbours, starts))
    chain = sparse.diags_array([1.0, 1.0], offsets=[-1, 1], shape=(years, years))
    S, T, z = intrinsic_root(graph), intrinsic_root(chain), rng.normal(size=(regions, years))
    eta = 0.3 * S @ z[1:, :1] + 0.2 * T @ z[0, 1:] + 0.15 * S @ z[1:, 1:] @ T.T
    region, year = np.divmod(np.arange(eta.size), years)
    d = pd.DataFrame({"region": region, "year": year})
    d["expected"] = rng.lognormal(2.5, 0.7, regions)[region]
    d["y"] = rng.poisson(d.expected * np.exp(eta.ravel()))
    text = (
        "y ~ offset(log(expected)) + icar(region, graph) + rw1(year)"
        " + kronecker(icar(region, graph), rw1(year), name='both')"
    )
    began = time.perf_counter()
    fit = nl.fit(text, d, family="poisson", context={"graph": graph})
    fit.latent("both")
    seconds, sd = time.perf_counter() - began, fit.summary().at["both.sd", "mean"]
    print(f"space_time: {regions} regions by {years} years, {described(fit)}")
    print(f"  {seconds:.1f} s; the interaction's sd is {sd:.3f}, simulated at 0.15")
    return peak_under(2)


def raster(scale):
    d, side = counts(scale)[0], round(1000 * np.sqrt(scale))
    mesh, began = mesh_maker(d, scale)(), time.perf_counter()
    fit = fit_points(d, mesh, "auto")
    u, v = (np.indices((side, side)).reshape(2, -1) + 0.5) / side
    fitted = time.perf_counter()
    cells = fit.predict(pd.DataFrame({"u": u, "v": v, "x": 0.0}))
    print(f"raster: {len(cells):,} cells, {described(fit)}")
    print(f"  {fitted - began:.1f} s to fit, {time.perf_counter() - fitted:.1f} s to summarise")
    return peak_under(1) and np.isfinite(cells.to_numpy()).all()


def described(fit):
    return f"by {fit.mode}, {fit.diagnostics().reliability}"


def peak_under(gigabytes):
    unit = 1 if sys.platform == "darwin" else 1024
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9
    print(f"  peak memory {peak:.2f} GB (target under {gigabytes})", flush=True)
    return peak < gigabytes


def apart(work, scale):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(work, scale).result()


BENCHMARKS = {
    "points": points,
    "space_time": lambda scale: apart(space_time, scale),
    "raster": lambda scale: apart(raster, scale),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("names", nargs="*", default=list(BENCHMARKS))
    parser.add_argument(
        "--scale", type=float, default=1, help="of every size; 0.1 is a quick trial"
    )
    args = parser.parse_args()
    sys.exit(not all([BENCHMARKS[name](args.scale) for name in args.names]))
