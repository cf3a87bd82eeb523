"""Each peer, set up as its careful user would: a function from a seed to (estimate, CPU seconds).

Finding the mode, burn-in and compiling are left out of a peer's time. Nothing is left out of ours.
"""

import logging
from functools import partial
from time import process_time

import dynesty
import emcee
import jax
import jax.numpy as jnp
import nautilus
import numpy as np
import pymc
import pytensor.tensor
from numpyro.infer.hmc import hmc
from scipy.optimize import minimize
from scipy.special import gammainccinv, ndtri
from sklearn.base import clone

jax.config.update("jax_enable_x64", True)
logging.getLogger("pymc").setLevel(logging.ERROR)

NAUTILUS_SECONDS = 60


def ours(problem, criterion):
    def run(seed):
        start = process_time()
        model = clone(problem.estimator).set_params(random_state=seed).fit(*problem.data)
        return model.criterion(criterion).score, process_time() - start

    return run


def laplace_fit(problem):
    """Return the mode of the tempered posterior, and a covariance no wider than the priors."""
    loss = jax.jit(lambda u: -problem.tempered(jnp, u)[0])
    mode = minimize(loss, problem.guess, jac=jax.jit(jax.grad(loss))).x
    curvatures, axes = np.linalg.eigh(jax.hessian(loss)(mode))
    # Along a symmetry the mode is a curved valley, which a wide normal would leave.
    curvatures = np.where(curvatures < curvatures.max() / 1e7, curvatures.max() / 1e3, curvatures)
    return mode, (axes / curvatures) @ axes.T


def stock_emcee(move, problem, n_walkers=256, n_steps=1500):
    mode, covariance = laplace_fit(problem)

    def run(seed):
        random = np.random.RandomState(seed)
        sampler = emcee.EnsembleSampler(
            n_walkers,
            len(mode),
            lambda u: np.column_stack(problem.tempered(np, u)),
            moves=move(),
            vectorize=True,
        )
        walkers = random.multivariate_normal(mode, covariance, n_walkers)
        state = emcee.State(walkers, random_state=random.get_state())
        state = sampler.run_mcmc(state, n_steps // 2, store=False)
        start = process_time()
        steps = sampler.sample(state, iterations=n_steps, store=False)
        return np.mean([step.blobs.mean() for step in steps]), process_time() - start

    return run


def nuts(problem):
    mode, covariance = laplace_fit(problem)
    n_draws = 20_000 if len(mode) < 20 else 500
    initialise, step = hmc(lambda u: -problem.tempered(jnp, u)[0])

    @partial(jax.jit, static_argnums=1)
    def advance(state, n_steps):
        state, draws = jax.lax.scan(lambda s, _: ((s := step(s)), s.z), state, length=n_steps)
        return state, problem.tempered(jnp, draws)[1].mean()

    def run(seed):
        options = {"dense_mass": True, "inverse_mass_matrix": jnp.array(covariance)}
        state = initialise(jnp.array(mode), 500, rng_key=jax.random.PRNGKey(seed), **options)
        state = jax.block_until_ready(advance(state, 500)[0])
        start = process_time()
        return float(advance(state, n_draws)[1]), process_time() - start

    run(0)
    return run


def from_unit_cube(problem, cube):
    quantiles = {
        "normal": lambda b, p: b.first + b.second * ndtri(p),
        "invgamma": lambda b, p: b.second / gammainccinv(b.first, p),
        "expon": lambda b, p: -np.log1p(-p),
    }
    return np.concatenate([quantiles[b.family](b, p) for b, p in problem.split(cube)], axis=-1)


def nested_functions(problem):
    def log_likelihood(theta):
        return np.maximum(problem.log_likelihood(np, theta), -1e300)

    return log_likelihood, partial(from_unit_cube, problem)


def with_dynesty(problem):
    def run(seed):
        start = process_time()
        # With so few live points, its default of uniform draws can stall for minutes.
        options = {"nlive": 150, "sample": "rwalk", "rstate": np.random.default_rng(seed)}
        sampler = dynesty.NestedSampler(*nested_functions(problem), len(problem.guess), **options)
        sampler.run_nested(print_progress=False)
        return sampler.results.logz[-1], process_time() - start

    return run


def with_nautilus(problem):
    def run(seed):
        start = process_time()
        options = {"n_live": 500, "n_networks": 1, "vectorized": True, "seed": seed}
        sampler = nautilus.Sampler(*nested_functions(problem)[::-1], len(problem.guess), **options)
        finished = sampler.run(n_eff=200, discard_exploration=True, timeout=NAUTILUS_SECONDS)
        return sampler.log_z if finished else np.nan, process_time() - start

    return run


class TimedKernel(pymc.smc.kernels.IMH):
    """PyMC's default kernel, with a clock that starts once the model is compiled."""

    def setup_kernel(self):
        TimedKernel.started = process_time()
        super().setup_kernel()


def pymc_smc(problem):
    families = {
        "normal": pymc.Normal,
        "invgamma": pymc.InverseGamma,
        "expon": lambda name, _, rate, shape: pymc.Exponential(name, rate, shape=shape),
    }
    with pymc.Model() as model:
        parts = [
            families[b.family](b.family, b.first, b.second, shape=b.size) for b in problem.blocks
        ]
        likelihood = problem.log_likelihood(pytensor.tensor, pymc.math.concatenate(parts))
        pymc.Potential("likelihood", likelihood)

    def run(seed):
        options = {"progressbar": False, "compute_convergence_checks": False}
        options |= {"compile_kwargs": {"mode": "NUMBA"}}
        trace = pymc.sample_smc(
            kernel=TimedKernel, model=model, chains=1, cores=1, random_seed=seed, **options
        )
        estimate = np.ravel(trace.sample_stats["log_marginal_likelihood"].values.tolist())[-1]
        return estimate, process_time() - TimedKernel.started

    return run


PEERS = {
    "wbic": {
        "emcee stretch": partial(stock_emcee, emcee.moves.StretchMove),
        "emcee differential evolution": partial(stock_emcee, emcee.moves.DEMove),
        "NumPyro NUTS": nuts,
    },
    "log_marginal_likelihood": {
        "PyMC SMC": pymc_smc,
        "dynesty": with_dynesty,
        "nautilus": with_nautilus,
    },
}
