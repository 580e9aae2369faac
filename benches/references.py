"""Writes tests/data/references with NumPyro: `python references.py [NAME ...]`.

Each posterior is 20,000 NUTS draws of all unknowns, and nestlap is never imported. A file holds its
simulated data too, since NumPy does not promise the same random stream in every version.
"""

import json
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import pandas as pd
from numpyro import deterministic, sample
from numpyro import distributions as dist
from numpyro.diagnostics import effective_sample_size, split_gelman_rubin
from numpyro.infer import MCMC, NUTS
from scipy import signal, special

ROOT = Path(__file__).parents[1]
CHAINS, DRAWS = 4, 5000


def linear(prefix, **columns):
    terms = {"Intercept": 1.0} | columns
    return sum(sample(prefix + name, dist.Normal(0, 2.5)) * x for name, x in terms.items())


def shocks(name, size):
    """Sites whose names start with an underscore are not reported."""
    return sample(f"_{name}", dist.Normal().expand([size]))


def iid(name, labels):
    levels, index = np.unique(labels, return_inverse=True)
    sd = sample(f"{name}.sd", dist.Exponential(1))
    return deterministic(name, sd * shocks(name, len(levels)))[index]


def salamanders():
    d = pd.read_csv(ROOT / "python/nestlap/datasets/salamanders.csv")
    mined = (d.mined == "yes").to_numpy(float)
    eta = (
        linear("", mined=mined, cover=d.cover.to_numpy()) + iid("site", d.site) + iid("spp", d.spp)
    )
    return d, jnp.exp(eta), linear("zero.", mined=mined)


def zero_inflated_poisson():
    d, mean, zero = salamanders()
    counts = dist.ZeroInflatedDistribution(
        dist.Poisson(mean), gate_logits=zero + iid("zero.spp", d.spp)
    )
    sample("y", counts, obs=d["count"].to_numpy())


def zero_inflated_negative_binomial():
    d, mean, zero = salamanders()
    base = dist.NegativeBinomial2(mean, sample("phi", dist.LogNormal(0, 1)))
    sample("y", dist.ZeroInflatedDistribution(base, gate_logits=zero), obs=d["count"].to_numpy())


def joint_data(rng):
    """Counts in weeks 0 to 49, and two assays a week in weeks 20 to 59."""
    field = signal.lfilter([0.7 * np.sqrt(1 - 0.8**2)], [1, -0.8], rng.normal(size=60))
    x, weeks = rng.normal(size=50).round(3), np.arange(20, 60).repeat(2)
    return {
        "week": np.arange(50),
        "x": x,
        "cases": rng.poisson(np.exp(1 + 0.3 * x + field[:50])),
        "assay_week": weeks,
        "level": rng.normal(2 - 1.5 * field[weeks], 0.8).round(3),
    }


def joint(week, x, cases, assay_week, level):
    sd, rho = sample("week.sd", dist.Exponential(1)), sample("week.rho", dist.Uniform(-1, 1))

    def step(last, shock):
        value = rho * last + jnp.sqrt(1 - rho**2) * shock
        return value, value

    z = shocks("week", 60)
    field = deterministic("week", sd * jnp.append(z[0], jax.lax.scan(step, z[0], z[1:])[1]))
    sample("cases", dist.Poisson(jnp.exp(linear("clinic.", x=x) + field[week])), obs=cases)
    mean = linear("sewage.") + sample("sewage.week.scale", dist.Normal(0, 2)) * field[assay_week]
    sample("level", dist.Normal(mean, sample("sigma", dist.Exponential(1))), obs=level)


def occupancy_data(rng):
    """Four visits to 240 sites in 20 regions. A visit that was not made is -1."""
    region, (forest, wind) = np.arange(240) % 20, rng.normal(size=(2, 240)).round(3)
    present = rng.random(240) < special.expit(0.3 + 0.8 * forest + rng.normal(0, 0.8, 20)[region])
    visits = 1 * (present & (rng.random((4, 240)) < special.expit(-0.3 - 0.5 * wind))).T
    visits[::5, 3] = -1
    return {"region": region, "forest": forest, "wind": wind, "visits": visits}


def occupancy(region, forest, wind, visits):
    present = dist.Bernoulli(logits=linear("", forest=forest) + iid("region", region))
    detected = dist.Bernoulli(logits=linear("detection.", wind=wind)[:, None])
    history = jnp.sum((visits >= 0) * detected.log_prob(visits.clip(0)), axis=1)
    if_absent = np.where((visits == 1).any(axis=1), -np.inf, 0.0)
    total = jnp.logaddexp(present.log_prob(1) + history, present.log_prob(0) + if_absent)
    numpyro.factor("y", total.sum())


MODELS = {
    "zero_inflated_poisson": (zero_inflated_poisson, lambda rng: {}),
    "zero_inflated_negative_binomial": (zero_inflated_negative_binomial, lambda rng: {}),
    "joint": (joint, joint_data),
    "occupancy": (occupancy, occupancy_data),
}


def summary(chains):
    x = np.concatenate(chains)
    values = [x.mean(axis=0), x.std(axis=0), *np.quantile(x, [0.025, 0.5, 0.975], axis=0)]
    return dict(
        zip(["mean", "sd", "q2.5", "q50", "q97.5"], np.round(values, 5).tolist(), strict=True)
    )


def reference(model, data):
    kernel = NUTS(lambda: model(**data), target_accept_prob=0.995 if model is joint else 0.95)
    mcmc = MCMC(
        kernel,
        num_warmup=1000,
        num_samples=DRAWS,
        num_chains=CHAINS,
        chain_method="sequential",
        progress_bar=False,
    )
    mcmc.run(jax.random.key(0))
    draws = {k: np.asarray(x) for k, x in mcmc.get_samples(True).items() if k[0] != "_"}
    return {
        "sampler": f"NumPyro {numpyro.__version__}",
        "draws": CHAINS * DRAWS,
        "divergences": int(mcmc.get_extra_fields()["diverging"].sum()),
        "min_ess": int(min(effective_sample_size(x).min() for x in draws.values())),
        "max_rhat": round(float(max(split_gelman_rubin(x).max() for x in draws.values())), 4),
        "summary": {name: summary(x) for name, x in draws.items() if x.ndim == 2},
        "latent": {name: summary(x) for name, x in draws.items() if x.ndim == 3},
        "data": {name: column.tolist() for name, column in data.items()},
    }


if __name__ == "__main__":
    numpyro.enable_x64()
    for name in sys.argv[1:] or MODELS:
        model, simulate = MODELS[name]
        found = reference(model, simulate(np.random.default_rng(0)))
        (ROOT / f"tests/data/references/{name}.json").write_text(json.dumps(found) + "\n")
        print(name, {key: found[key] for key in ("divergences", "min_ess", "max_rhat")}, flush=True)
