"""The peers' side of benches/samplers.py, which runs it with their own Python.

`samplers_peers.py PEER MODEL.npz OUT.npz` samples with the peer's defaults (four chains, 1,000
warm-up iterations and 1,000 draws), and saves the draws with the CPU seconds less compilation.
Effects are non-centred, and BYM2 is written as in Morris et al. (2019).
"""

import sys
import time

import numpy as np

CHAINS = 4


def nutpie_draws(m):
    import nutpie
    import pymc as pm

    with pm.Model() as model:
        beta = pm.Normal("beta", 0, 10, shape=m["X"].shape[1])
        eta, names = m["offset"] + pm.math.dot(m["X"], beta), ["beta", "sd"]
        sd = pm.Exponential("sd", 1, shape=len(m["groups"]))
        for k, index in enumerate(m["groups"]):
            z = pm.Normal(f"z{k}", shape=int(index.max()) + 1)
            if "edges" in m:
                mix, field = pm.Uniform("mix"), pm.ZeroSumNormal("field", 1e3, shape=len(index))
                a, b = m["edges"]
                pm.Potential("icar", -0.5 * ((field[a] - field[b]) ** 2).sum())
                z = pm.math.sqrt(1 - mix) * z + pm.math.sqrt(mix / m["scale"]) * field
                names.append("mix")
            eta += sd[k] * z[index]
        if m["binary"]:
            pm.Bernoulli("y", logit_p=eta, observed=m["y"])
        else:
            pm.Poisson("y", pm.math.exp(eta), observed=m["y"])
    compiled = nutpie.compile_pymc_model(model)
    began = time.process_time()
    trace = nutpie.sample(compiled, tune=1000, chains=CHAINS, seed=1, progress_bar=False)
    return [trace.posterior[name].values for name in names], time.process_time() - began


def numpyro_draws(m):
    import jax
    import jax.numpy as jnp
    import numpyro
    from numpyro import distributions as dist
    from numpyro.infer.hmc import hmc
    from numpyro.infer.util import initialize_model

    numpyro.enable_x64()

    def model():
        beta = numpyro.sample("beta", dist.Normal(0, 10).expand([m["X"].shape[1]]))
        sd = numpyro.sample("sd", dist.Exponential(1).expand([len(m["groups"])]))
        eta = m["offset"] + m["X"] @ beta
        for k, index in enumerate(m["groups"]):
            z = numpyro.sample(f"z{k}", dist.Normal().expand([int(index.max()) + 1]))
            if "edges" in m:
                mix = numpyro.sample("mix", dist.Uniform())
                field = numpyro.sample("field", dist.ZeroSumNormal(1e3, (len(index),)))
                a, b = m["edges"]
                numpyro.factor("icar", -0.5 * ((field[a] - field[b]) ** 2).sum())
                z = jnp.sqrt(1 - mix) * z + jnp.sqrt(mix / m["scale"]) * field
            eta += sd[k] * z[index]
        family = dist.Bernoulli(logits=eta) if m["binary"] else dist.Poisson(jnp.exp(eta))
        numpyro.sample("y", family, obs=m["y"])

    keys = jax.random.split(jax.random.key(1), CHAINS)
    start, potential, constrain, _ = initialize_model(keys[0], model)
    begin, step = hmc(potential)

    def advance(state, _):
        state = step(state)
        values = constrain(state.z)
        return state, [values[name] for name in ("beta", "sd", "mix") if name in values]

    states = [begin(start, 1000, rng_key=key) for key in keys]
    run = jax.jit(lambda state: jax.lax.scan(advance, state, length=2000)[1])
    compiled = run.lower(states[0]).compile()
    began = time.process_time()
    chains = [[np.asarray(part)[1000:] for part in compiled(state)] for state in states]
    return [np.array(part) for part in zip(*chains, strict=True)], time.process_time() - began


if __name__ == "__main__":
    peer, source, out = sys.argv[1:]
    parts, seconds = {"nutpie": nutpie_draws, "numpyro": numpyro_draws}[peer](dict(np.load(source)))
    np.savez(out, draws=np.dstack(parts), seconds=seconds)
