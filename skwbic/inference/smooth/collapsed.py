"""emcee for the criteria of a model whose posterior can be drawn from directly."""

from skwbic.inference.exact import ExactSampler
from skwbic.inference.model import ClosedForm, RegularTarget
from skwbic.inference.run import Settings, Source
from skwbic.inference.smooth.engine import LaplaceSampler

HYPERPARAMETER_WALKERS = 256
"""They cost little in one dimension, and see enough of a skewed tail to give an honest error."""


class CollapsedSampler(LaplaceSampler):
    """Measures on `target`, a marginal of `model`; whole draws come from the closed form."""

    def __init__(self, model: ClosedForm, target: RegularTarget, settings: Settings) -> None:
        if target.n_dim == 1 and settings.n_walkers is None:
            settings = settings._replace(n_walkers=HYPERPARAMETER_WALKERS)
        super().__init__(target, settings)
        self.closed_form = model

    def source(self, beta: float) -> tuple[Source, None]:
        return ExactSampler(self.closed_form, self.settings).source(beta)
