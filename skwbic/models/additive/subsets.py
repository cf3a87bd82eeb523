"""Scores of an additive model's submodels, each fitted from the whole model's bases and fit."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import softmax

from skwbic.exceptions import UndefinedCriterionError
from skwbic.inference.criteria.analysis import penalised_score
from skwbic.inference.criteria.table import PENALISED
from skwbic.inference.estimates import mean_of_groups
from skwbic.inference.measurement import Measurement, Status
from skwbic.inference.student import StudentT
from skwbic.inference.subsets.scorer import Guide, Score, Scores, SubsetScorer
from skwbic.models.additive.engine import complete_draws, efficiency
from skwbic.models.additive.targets import Collapsed
from skwbic.models.additive.terms import Group
from skwbic.numerics.arrays import Array

if TYPE_CHECKING:
    from skwbic.models.additive.model import AdditiveModel

LIGHTEST = 0.005
"""The subsets that together have this little weight keep Laplace's approximation."""
N_DRAWS = 48
LEAST_EFFICIENCY = 0.15
SHOWS = 0.004
"""A subset gets a run of its own if its error times its weight exceeds this."""


class AdditiveSubsets(SubsetScorer):
    """A row of `held` marks the fixed effects' columns, and then the smooth terms."""

    shortlist = 2**7

    def __init__(self, model: "AdditiveModel", criterion: str) -> None:
        self.model, self.criterion = model, criterion
        self._smooths = [term for term in model.problem.laws if not isinstance(term, Group)]

    def _submodel(self, held: Array) -> "AdditiveModel":
        is_fixed, is_smooth = np.split(held, [len(self.model.features)])
        dropped = [term for term, kept in zip(self._smooths, is_smooth, strict=True) if not kept]
        return self.model.submodel(np.flatnonzero(is_fixed).tolist(), dropped)

    def _measure(self, model: "AdditiveModel") -> Measurement:
        """Return a penalised maximum, or else the evidence by Laplace's method."""
        try:
            model.check_evidence()
            if self.criterion in PENALISED:
                found = penalised_score(self.criterion, model)
                is_rough = model.is_approximate(self.criterion) and bool(model.problem.laws)
                return found._replace(status="approximate") if is_rough else found
        except UndefinedCriterionError:
            return Measurement(np.nan_to_num(model.approximate_evidence()), status="short")
        status: Status = "approximate" if model.target.n_dim else "exact"
        return Measurement(model.approximate_evidence(), status=status)

    def _rough(self, held: Array) -> Scores:
        scores = Scores.of(np.zeros(len(held)), np.zeros(len(held), dtype=int), "")
        for i, model in enumerate(map(self._submodel, held)):
            found = self._measure(model)
            scores.fill(np.array([i]), [*found[:2], model.n_parameters, found.status, found.note])
        return scores

    def score(self, held: Array, log_prior: Array, rng: np.random.Generator) -> Scores:
        scores = self._rough(held)
        if self.criterion in PENALISED:
            return scores
        weights = softmax(scores.values + log_prior)
        order = weights.argsort()
        matters = (weights[order].cumsum() > LIGHTEST) & (scores.statuses[order] == "approximate")
        for i in order[matters]:
            log_weights = self._weigh(self._submodel(held[i]), rng)
            mean, error, *_ = mean_of_groups(np.exp(log_weights - log_weights.max()))
            scores.values[i], scores.errors[i] = log_weights.max() + np.log(mean), error / mean
            shows = weights[i] * scores.errors[i] > SHOWS
            is_poor = efficiency(log_weights) < LEAST_EFFICIENCY and weights[i] > SHOWS / 2
            scores.statuses[i] = "short" if shows or is_poor else "converged"
        return scores

    def _weigh(self, model: "AdditiveModel", rng: np.random.Generator) -> Array:
        """Return the logs of importance weights, whose mean is the exact evidence."""
        target = model.target
        proposal = StudentT(target.laplace(1.0))
        points = proposal.draw(N_DRAWS, rng)
        with np.errstate(all="ignore"):
            found = target.evaluate(points, 1.0).log_density - proposal.log_pdf(points)
        if not isinstance(target, Collapsed):
            found += complete_draws(target, points, 1.0, 1, rng)[1][0]
        return np.where(np.isnan(found), -np.inf, found)

    def guides(self, climb: Callable[[Score], Array]) -> Iterator[Guide]:
        yield Guide(lambda held: self._rough(held).values, is_quick=False)
