"""Posterior draws in the layout that ArviZ reads."""

from typing import Any

import numpy as np

from skwbic.inference.model import Model
from skwbic.numerics.arrays import Array
from skwbic.numerics.checks import whole
from skwbic.numerics.rows import blocks

MAX_NUMBERS = 500_000_000
MAX_DRAWN = 100_000_000
N_CHAINS = 4


def check_draws(n_draws: int, n_parameters: int) -> int:
    """Return `n_draws`, unless so many would exhaust the memory."""
    size = whole(n_draws, "n_draws", minimum=1)
    if size * max(n_parameters, 1) > MAX_DRAWN:
        raise ValueError(
            f"{size:,} draws of {n_parameters:,} parameter(s) exceed the limit of {MAX_DRAWN:,} "
            "numbers. Ask for fewer draws at a time."
        )
    return size


def check_size(model: Model, n_draws: int) -> None:
    """Refuse what ArviZ's table of draws by observations cannot hold."""
    if np.any(model.weights % 1):
        raise ValueError("ArviZ has no weights, so sample_weight must be whole numbers of repeats.")
    if n_draws * model.n > MAX_NUMBERS:
        raise ValueError(
            f"{n_draws:,} draws of {model.n:,.0f} observations exceed the limit of {MAX_NUMBERS:,} "
            "numbers. Ask for fewer draws, or read looic_, which never holds them all."
        )


def as_tree(
    model: Model, theta: Array, terms: list[str] | None, observed: Array, simulated: Array | None
) -> Any:
    """Return the draws, the data and each observation's log-likelihood, in ArviZ's own container.

    `theta` holds `N_CHAINS` runs of equal length, one after another.
    """
    import arviz
    import xarray

    def group(variables: dict[str, Array], axes: dict[str, list[str]]) -> Any:
        return xarray.Dataset(
            {
                name: (["chain", "draw", *axes[name]], np.stack(np.split(values, N_CHAINS)))
                for name, values in variables.items()
            },
            coords={"chain": np.arange(N_CHAINS), "draw": np.arange(len(theta) // N_CHAINS)},
        )

    # ArviZ cannot plot an empty variable, such as the slopes of a constant.
    parameters = {name: v for name, v in model.parameters(theta).items() if v.size}
    axes = {name: [f"{name}_dim_{i}" for i in range(v.ndim - 1)] for name, v in parameters.items()}
    posterior = group(parameters, axes)
    if terms:
        posterior = posterior.rename({axes["coef"][-1]: "term"}).assign_coords(term=terms)
    by_row = np.hstack(
        [
            model.pointwise_log_likelihood(theta, rows)
            for rows in blocks(len(model.weights), len(theta))
        ]
    )
    by_observation = np.repeat(by_row, model.weights.astype(int), axis=1)
    log_likelihood = group({"y": by_observation}, {"y": ["observation"]})
    groups = {"posterior": posterior, "log_likelihood": log_likelihood}
    dims = ["observation", "column"][: observed.ndim]
    groups["observed_data"] = xarray.Dataset({"y": (dims, observed)})
    if simulated is not None:
        simulated = simulated.reshape(len(theta), *observed.shape).astype(observed.dtype)
        groups["posterior_predictive"] = group({"y": simulated}, {"y": dims})
    if arviz.__version__.startswith("0."):  # the last series for Python 3.11
        return arviz.InferenceData(**groups)
    return xarray.DataTree.from_dict(groups)
