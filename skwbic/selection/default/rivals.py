"""What `WBICSelector()` searches: polynomials, a smooth rival, and correlated errors."""

from itertools import compress
from typing import NamedTuple, cast

import numpy as np

from skwbic.inference.criteria.analysis import wbic_limit
from skwbic.inference.measurement import Measurement
from skwbic.inference.run import Goal
from skwbic.numerics.arrays import Array
from skwbic.selection.candidates.adapters import EVIDENCE
from skwbic.selection.candidates.averaging import NEGLIGIBLE
from skwbic.selection.candidates.candidate import Candidate, fit_candidates
from skwbic.selection.candidates.grid import smooth_entry
from skwbic.selection.default.serial import SERIAL_COST, serial_entries
from skwbic.selection.default.trial import Data, Smooth, Trial, least_squares
from skwbic.selection.judging import score_all
from skwbic.selection.parallel import Workers

SMOOTH_COST = 3.0
"""The nats by which the smooth's prior weight is below one polynomial's."""
FEWEST_ROWS = 10
DECISIVE = 5.0
"""The nats by which Laplace's method must part the smooth from its rivals, to spare it a run."""
HOPELESS, BEHIND = 8.0, "Clearly beaten by BIC, so not sampled."


class Standing(NamedTuple):
    """Candidates with their scores by one criterion."""

    candidates: list[Candidate]
    log_prior: Array
    criterion: str
    found: list[Measurement]

    @classmethod
    def of(
        cls, candidates: list[Candidate], log_prior: Array, criterion: str, workers: Workers
    ) -> "Standing":
        """Race the candidates."""
        found = score_all(candidates, criterion, log_prior, workers)
        return cls(candidates, log_prior, criterion, found)

    @property
    def log_weights(self) -> Array:
        """The log of prior x exp(score)."""
        return np.array([each.value for each in self.found]) + self.log_prior

    @property
    def best(self) -> int:
        """The position of the largest weight."""
        return int(self.log_weights.argmax())


def with_rivals(standing: Standing, data: Data, workers: Workers) -> Standing:
    """Add the rivals of the default degrees, which `standing` holds from 0 up."""
    polynomials, best = standing.candidates, standing.candidates[standing.best]
    if "degree" not in best.params:
        return standing
    fit = least_squares(best)
    if fit.rss <= fit.floor or fit.n < FEWEST_ROWS or not np.ptp(fit.X, axis=0).any():
        return standing  # nothing is left for a rival to explain, or to explain it by
    entry = smooth_entry(best.final.random_state)
    (smooth,) = fit_candidates([entry], *data, workers._replace(n_jobs=1))
    rough = cast(Smooth, smooth.model).approximate_evidence()
    if entries := serial_entries(polynomials, best):
        serial = fit_candidates(entries, *data, workers)
        if standing.criterion == "wbic":
            serial = [each for each in serial if not wbic_limit(each.model)]
        log_prior = np.r_[standing.log_prior, standing.log_prior[0] - SERIAL_COST + _screen(serial)]
        # Their WBIC is dear, and of no use once the smooth is sure to win.
        most = max(each.measure(EVIDENCE, Goal(np.inf)).value for each in serial)
        criterion = EVIDENCE if rough - SMOOTH_COST > most + DECISIVE else standing.criterion
        standing = Standing.of(polynomials + serial, log_prior, criterion, workers)
    return _meet_the_smooth(standing, Trial(polynomials, smooth, data), rough, workers)


def _screen(candidates: list[Candidate]) -> Array:
    """Spare a run to those that BIC, which WBIC nears here, puts far behind; they get -inf."""
    scores = np.array([each.measure("bic").value for each in candidates])
    is_behind = np.isfinite(scores) & (scores < scores.max() - HOPELESS)
    for candidate in compress(candidates, is_behind):
        candidate.known = dict.fromkeys(["wbic", EVIDENCE], Measurement.undefined(BEHIND))
    return np.where(is_behind, -np.inf, 0.0)


def _meet_the_smooth(standing: Standing, trial: Trial, rough: float, workers: Workers) -> Standing:
    """Set wild polynomials aside, and let the best of the rest meet the smooth.

    That meeting is by the marginal likelihood, of which `rough` is the smooth's estimate. If the
    smooth wins it, so is the final standing.
    """
    smooth, smooth_prior = trial.smooth, standing.log_prior[0] - SMOOTH_COST
    standing = _without_the_wild(standing, trial, workers)
    candidates, log_prior = [*standing.candidates, smooth], np.r_[standing.log_prior, smooth_prior]
    best = standing.best
    to_beat = candidates[best].measure(EVIDENCE, Goal(np.inf)).value + log_prior[best]
    if abs(rough + smooth_prior - to_beat) > DECISIVE:
        smooth.known[EVIDENCE] = Measurement(rough, status="approximate")
    pair = Standing.of([candidates[best], smooth], log_prior[[best, -1]], EVIDENCE, workers)
    candidates[best], candidates[-1] = pair.candidates
    if pair.best or standing.criterion == EVIDENCE:
        standing = Standing.of(candidates, log_prior, EVIDENCE, workers)
        standing = _without_the_wild(standing, trial, workers)
    else:
        rival, own = pair.found
        placed = own._replace(
            value=standing.found[best].value + own.value - rival.value,
            error=float(np.hypot(own.error, rival.error)),
        ).noted(f"Placed by its marginal likelihood against that of {candidates[best].name}.")
        standing = Standing(candidates, log_prior, standing.criterion, [*standing.found, placed])
    found = [each.noted(trial.verdicts.get(i)) for i, each in enumerate(standing.found)]
    return standing._replace(found=found)


def _without_the_wild(standing: Standing, trial: Trial, workers: Workers) -> Standing:
    """Test the polynomials that have weight, best first, until none of those fails."""
    n_degrees = len(trial.fits)
    while True:
        log_prior, weights = standing.log_prior.copy(), standing.log_weights
        bar = np.max(weights[n_degrees:], initial=-np.inf)
        for degree in np.argsort(-weights[:n_degrees]).tolist():
            if weights[degree] <= bar + np.log(NEGLIGIBLE):
                break
            if degree not in trial.verdicts:
                trial.verdicts[degree] = trial.objection(degree)
            if trial.verdicts[degree]:
                log_prior[degree] = -np.inf
            else:
                bar = max(bar, weights[degree])
        if np.array_equal(log_prior, standing.log_prior) or log_prior.max() == -np.inf:
            return standing._replace(log_prior=log_prior)
        standing = Standing.of(standing.candidates, log_prior, standing.criterion, workers)
