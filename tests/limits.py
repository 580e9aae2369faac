"""Requests at and past the stated limits. `python limits.py NAME...` tries them in 3 GB."""

import sys

import nestlap as nl
import numpy as np

ONE = nl.Control(n_threads=1)
rng = np.random.default_rng(0)


def model(*blocks, X=None):
    n = blocks[0].n_rows if blocks else len(X)
    return nl.Model(np.arange(n) % 3, X, blocks, family="poisson")


def formula(terms, n, **columns):
    return nl.Model.from_formula(f"y ~ {terms}", {"y": np.ones(n), **columns}, family="poisson")


def small():
    return model(nl.iid(np.arange(2000) % 1000), nl.iid(np.arange(2000) % 7))


def fitted():
    return nl.laplace(small(), control=ONE)


def crossed():
    return nl.laplace(
        model(*(nl.iid(rng.integers(60_000, size=600_000)) for _ in "ab")), control=ONE
    )


def wide_border():
    block = nl.replicate(nl.iid(ROWS[:1500]), ROWS[:1500])
    return nl.laplace(model(block, X=rng.normal(size=(1500, 300))), control=ONE)


def wide_rows():
    n = 40_000
    blocks = [
        nl.slopes(np.arange(n) % 20, np.ones((n, 170)), nl.priors.Fixed(1), nl.priors.Fixed(0))
    ]
    return nl.laplace(model(*blocks), control=ONE)


def million_points():
    points = rng.random((300, 2))
    field = nl.matern(points, nl.mesh(points, max_edge=0.1))
    y = np.sin(5 * points[:, 0]) + rng.normal(0, 0.3, 300)
    fit = nl.laplace(nl.Model(y, None, field, family="gaussian"), control=ONE)
    new = rng.random((1_000_000, 2))
    found = fit.predict({"matern": new})
    np.testing.assert_allclose(found[-5:], fit.predict({"matern": new[-5:]}), rtol=1e-6)


def replicated_walk():
    step, copy = np.arange(25_000) % 5, np.arange(25_000) // 5
    walks = rng.normal(size=(5000, 5)).cumsum(axis=1)
    y = (walks - walks.mean(axis=1, keepdims=True)).ravel() + rng.normal(0, 0.5, 25_000)
    block = nl.replicate(nl.rw1(step), copy)
    fit = nl.fit(nl.Model(y, None, block, family="gaussian"), control=ONE)
    assert abs(fit.latent()["mean"].to_numpy().reshape(5, -1).sum(axis=0)).max() < 1e-8
    assert abs(fit.summary()["mean"]["sigma"] - 0.5) < 0.03


def large_factor():
    effects, level = rng.normal(size=4000), ROWS % 4000
    data = {"y": rng.normal(effects[level]), "g": level}
    fit = nl.fit("y ~ 0 + C(g)", data, family="gaussian", control=ONE)
    means = np.bincount(level, data["y"]) / np.bincount(level)
    np.testing.assert_allclose(fit.summary()["mean"][:4000], means, atol=1e-3)


WITHIN = {each.__name__: each for each in (million_points, replicated_walk, large_factor)}
ROWS = np.arange(300_000)
PAST = {
    "levels": (lambda: formula("C(g)", 300_000, g=ROWS), "300000 levels"),
    "columns": (lambda: formula("C(a):C(b)", 300_000, a=ROWS % 99, b=ROWS % 97), "9604 columns"),
    "terms": (
        lambda: formula("C(a) + C(b)", 300_000, a=ROWS % 1500, b=ROWS % 1501),
        "dense columns of 300000",
    ),
    "size": (lambda: model(X=[[1e41]]), "limits of 1e-40 to 1e+40"),
    "weights": (lambda: nl.Model([1], [[1]], family="poisson", weights=1e13), "1e12"),
    "border": (wide_border, "limit of 500000000 dense numbers"),
    "links": (wide_rows, "limit is 500000000"),
    "factor": (crossed, "past the limit of 400000000"),
    "product": (
        lambda: model(nl.kronecker(nl.ar1(ROWS[:9000]), nl.ar1(ROWS[:9000]))),
        "more than 200000000 entries",
    ),
    "slopes": (lambda: model(nl.slopes(ROWS[:9000], np.ones((9000, 500)))), "limit of 200 terms"),
    "basis": (lambda: nl.s(ROWS[:100], k=10**9), "k must be"),
    "mesh": (lambda: nl.mesh(np.eye(3, 2), max_edge=1e-5), "1000000"),
    "grid": (lambda: nl.nested_laplace(small(), grid=1001), "1002001 cells"),
    "k_samples": (lambda: nl.Control(k_samples=10**7), "1,000,000"),
    "threads": (lambda: nl.Control(n_threads=10**6), "1,024"),
    "chains": (lambda: nl.exact(small(), chains=10**6), "256"),
    "iterations": (lambda: nl.exact(small(), n_iter=10**9), "100,000,000"),
    "traces": (lambda: nl.exact(small(), n_iter=10**8, control=ONE), "limit of 200000000"),
    "particles": (lambda: nl.smc(small(), n_particles=10**6, control=ONE), "limit of 100000000"),
    "vi": (lambda: nl.vi(small(), n_draws=10**7), "1,000,000"),
    "depth": (lambda: nl.nuts(small(), max_depth=21), "1 to 20"),
    "pilot": (lambda: nl.imh(small(), pilot_axis_points=1001), "1 to 1,000"),
    "thin": (lambda: nl.imh(small(), thin=10**5), "1 to 10,000"),
    "draws": (lambda: fitted().draws(10**6), "limit of 500,000,000"),
    "predictive": (lambda: fitted().posterior_predictive(300_000), "limit of 500,000,000"),
    "datatree": (lambda: fitted().to_datatree(10**6), "limit of 500,000,000"),
}


if __name__ == "__main__":
    import resource
    import time

    resource.setrlimit(resource.RLIMIT_AS, (3 << 30, 3 << 30))
    resource.setrlimit(resource.RLIMIT_CPU, (120, 120))
    for name in sys.argv[1:]:
        start = time.process_time()
        try:
            (WITHIN.get(name) or PAST[name][0])()
            outcome = "done"
        except nl.ModelError as error:
            outcome = str(error)
        print(name, f"{time.process_time() - start:.1f} s", outcome, sep="\t", flush=True)
