"""The analytic gradient in theta against differences of the log marginal."""

import nestlap as nl
import numpy as np
import pandas as pd
import pytest
import reference_models as ref
from scipy import sparse

N = 48
RNG = np.random.default_rng(0)
G, T, X, XY = np.arange(N) % 6, np.arange(N) // 6, RNG.normal(size=N), RNG.uniform(size=(N, 2))
COUNTS = RNG.poisson(np.exp(1 + 0.5 * X)) * (RNG.uniform(size=N) > 0.2)
SHARES = RNG.beta(2, 3, N)
DESIGN = pd.DataFrame({"Intercept": 1.0, "x": X})
PATH = sparse.csc_array(np.eye(6, k=1) + np.eye(6, k=-1))
LAPLACIAN = sparse.csc_array(np.diag(PATH.sum(axis=1)) - PATH)

BLOCKS = {
    "iid": lambda: nl.iid(G),
    "slopes": lambda: nl.slopes(G, DESIGN),
    "ar1": lambda: nl.ar1(T),
    "rw1": lambda: nl.rw1(T),
    "rw2": lambda: nl.rw2(T),
    "cyclic": lambda: nl.rw2(T, cyclic=True),
    "s": lambda: nl.s(XY[:, 0]),
    "icar": lambda: nl.icar(G, PATH),
    "bym2": lambda: nl.bym2(G, PATH),
    "car": lambda: nl.car(G, PATH),
    "matern": lambda: nl.matern(XY, mesh=nl.mesh(XY, max_edge=0.3)),
    "replicate": lambda: nl.replicate(nl.ar1(T), G),
    "kronecker": lambda: nl.kronecker(nl.icar(G, PATH), nl.ar1(T)),
    "closure": lambda: ref.ring(N, mu=lambda theta: theta[0] * X),
    "intrinsic closure": lambda: nl.tgmrf(
        lambda theta: np.exp(theta[0]) * LAPLACIAN,
        ref.normal_prior,
        [0.0],
        obs_idx=G,
        null_space=np.ones((6, 1)),
    ),
}


def assert_gradient(model):
    start = np.array([axis[1] for axis in model.run(lambda core: core.axes())])
    theta = start + np.random.default_rng(1).uniform(-0.3, 0.3, len(start))
    steps, f = 1e-3 * np.eye(len(theta)), model.log_marginal
    want = [(f(theta + step) - f(theta - step)) / 2e-3 for step in steps]
    found = model.run(lambda core: core.gradient(theta))
    np.testing.assert_allclose(found, want, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("name", BLOCKS)
def test_every_block(name):
    assert_gradient(nl.Model(COUNTS, DESIGN, BLOCKS[name](), family="poisson"))


FAMILIES = """gaussian student_t lognormal gamma weibull exponential loglogistic tweedie beta
hurdle_beta ordered_beta bernoulli binomial beta_binomial poisson negative_binomial hurdle_poisson
hurdle_negative_binomial zero_inflated_poisson zero_inflated_negative_binomial"""


@pytest.mark.parametrize("name", FAMILIES.split())
def test_every_family(name):
    family = nl.families.resolve(name)
    y, options = COUNTS if family.discrete else SHARES, {}
    if family.name in ("binomial", "beta_binomial"):
        options["n_trials"] = COUNTS.max()
    y = {"bernoulli": COUNTS > 2, "hurdle_beta": SHARES * (COUNTS > 0)}.get(family.name, y)
    assert_gradient(nl.Model(y, DESIGN, nl.iid(G), family=family, **options))


def test_a_shared_block_with_a_scale():
    arms = {"a": (COUNTS, "poisson"), "b": (SHARES, "beta")}
    models = {k: nl.Model(y, DESIGN, nl.ar1(T, name="t"), family=f) for k, (y, f) in arms.items()}
    assert_gradient(nl.joint(models, scales={"b": "t"}))
