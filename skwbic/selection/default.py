"""What `WBICSelector()` searches: polynomials, a smooth rival, and correlated errors."""

from functools import cached_property
from itertools import compress
from typing import Any, NamedTuple, TypeAlias, cast

import numpy as np
from sklearn.base import clone

from skwbic.estimators.base.fitted import Fitted
from skwbic.inference.criteria.analysis import wbic_limit
from skwbic.inference.measurement import Measurement
from skwbic.inference.run import Goal
from skwbic.numerics.arrays import Array
from skwbic.numerics.least_squares import LeastSquares
from skwbic.numerics.rows import blocks
from skwbic.selection.candidates.adapters import EVIDENCE
from skwbic.selection.candidates.averaging import NEGLIGIBLE
from skwbic.selection.candidates.candidate import Candidate, fit_candidates
from skwbic.selection.candidates.grid import smooth_entry
from skwbic.selection.judging import score_all
from skwbic.selection.parallel import Workers
from skwbic.selection.report import SET_ASIDE
from skwbic.selection.serial import SERIAL_COST, serial_entries

SMOOTH_COST = 3.0
"""The nats by which the smooth's prior weight is below one polynomial's."""
WORSE_BY = 4.0
"""The nats, of leave-one-out squared error, by which a polynomial may trail the smooth."""
OUTER, MISSES_BY, FIRST_WILD_DEGREE = 0.05, 4.0, 3
"""From this degree, the outer rows' squared error may be only so many times the smooth's."""
HARMLESS = 0.005
"""The share of the variance of y that a polynomial may lose in either test, and still pass."""
FEWEST_ROWS = 10
ALONE = 1e-9
"""A row whose leverage is this close to 1 cannot be predicted from the others."""
DECISIVE = 5.0
"""The nats by which Laplace's method must part the smooth from its rivals, to spare it a run."""
HOPELESS, BEHIND = 8.0, "Clearly beaten by BIC, so not sampled."
Data: TypeAlias = tuple[Any, Any, dict[str, Any]]
"""X, y and the parameters of `fit`."""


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


def _least_squares(polynomial: Candidate) -> LeastSquares:
    return cast(Any, polynomial.model).fit


def _apply(fit: LeastSquares, X: Array) -> Array:
    """Return a least-squares fit's value at each row, and its variance over the noise's."""
    found = np.empty((2, len(X)))
    for rows in blocks(len(X), len(fit.basis.terms), at_least=256):
        coordinates = fit.basis(X[rows]) @ fit.to_basis
        found[:, rows] = coordinates @ fit.projection, np.square(coordinates).sum(axis=1)
    return found


class Trial:
    """Tests of a polynomial's predictions against the smooth's.

    A polynomial can earn a high score by swinging through a few far rows. It then predicts those
    rows badly from the others, as it will any new ones like them.
    """

    def __init__(self, polynomials: list[Candidate], smooth: Candidate, data: Data) -> None:
        self.smooth, self.data, self.verdicts = smooth, data, dict[int, str | None]()
        self.fits = list(map(_least_squares, polynomials))
        self.rows = rows = self.fits[0]
        self.harmless = HARMLESS * rows.rss / rows.n
        self.left_out = np.minimum(rows.weights, 1)
        fitted = Fitted(smooth.final)
        residuals = (rows.y - fitted.mean(fitted.table.counted().X)) / rows.sigma
        self.by_smooth = self._squared_errors(residuals, cast(Any, smooth.model).leverages())
        # Not even a line can predict the only row of a level.
        line = _apply(self.fits[min(len(self.fits) - 1, 1)], rows.X)[1] / rows.sigma**2
        self.weights = rows.weights * (line * self.left_out < 1 - ALONE)

    def _squared_errors(self, residuals: Array, leverages: Array) -> Array:
        slack = 1 - leverages * self.left_out
        return np.where(slack > ALONE, np.square(residuals / slack.clip(ALONE)), np.inf)

    def _mean(self, squares: Array, rows: Array | bool = True) -> float:
        kept = (self.weights > 0) & rows
        return float(np.average(squares[kept], weights=self.weights[kept])) if kept.any() else 0.0

    @cached_property
    def outer(self) -> Array:
        """Which rows lie furthest from the centre of the columns that have more than two values."""
        X, weights = self.rows.X, self.rows.weights
        is_inside = (X.min(axis=0) < X) & (X.max(axis=0) > X)
        X = X[:, is_inside.any(axis=0)]
        if not X.size:
            return np.zeros(len(weights), dtype=bool)
        distances = _apply(LeastSquares(X, self.rows.y, weights, None, 1), X)[1]
        order = np.argsort(-distances)
        last = order[np.searchsorted(np.cumsum(weights[order]), OUTER * weights.sum() - 1e-9)]
        return distances >= distances[last] * (1 - 1e-9)

    @cached_property
    def outer_by_smooth(self) -> Array:
        """The smooth's squared errors, when it is fitted without the outer rows."""
        (X, y, params), weights = self.data, self.smooth.weights.copy()
        weights[weights > 0] *= ~self.outer
        refit = Fitted(clone(self.smooth.final).fit(X, y, **params | {"sample_weight": weights}))
        return np.square(
            (self.rows.y - refit.mean(refit.table.X[self.smooth.weights > 0])) / self.rows.sigma
        )

    def objection(self, degree: int) -> str | None:
        """Say how the polynomial fails, if it does."""
        rows, fit = self.rows, self.fits[degree]
        values, leverages = _apply(fit, rows.X)
        squares = self._squared_errors((rows.y - values) / rows.sigma, leverages / rows.sigma**2)
        own, rival = self._mean(squares), self._mean(self.by_smooth)
        if own > rival * np.exp(2 * WORSE_BY / rows.n) + self.harmless:
            return f"{SET_ASIDE}: it predicts left-out rows clearly worse than the smooth does."
        if degree < FIRST_WILD_DEGREE or not self.outer.any() or self.outer.all():
            return None
        X, y, weights, sigma = (x[~self.outer] for x in (rows.X, rows.y, rows.weights, rows.sigma))
        refit = LeastSquares(X, y, weights, sigma, degree, factors=fit.basis.factors)
        squares = np.square((rows.y - _apply(refit, rows.X)[0]) / rows.sigma)
        allowed = (self._mean(squares, self.outer) - self.harmless / OUTER) / MISSES_BY
        if allowed > rival and allowed > self._mean(self.outer_by_smooth, self.outer):
            return f"{SET_ASIDE}: fitted without the outermost rows, it swings far from them."
        return None


def with_rivals(standing: Standing, data: Data, workers: Workers) -> Standing:
    """Add the rivals of the default degrees, which `standing` holds from 0 up."""
    polynomials, best = standing.candidates, standing.candidates[standing.best]
    if "degree" not in best.params:
        return standing
    fit = _least_squares(best)
    if fit.rss <= fit.floor or fit.n < FEWEST_ROWS or not np.ptp(fit.X, axis=0).any():
        return standing  # nothing is left for a rival to explain, or to explain it by
    entry = smooth_entry(best.final.random_state)
    (smooth,) = fit_candidates([entry], *data, workers._replace(n_jobs=1))
    rough = cast(Any, smooth.model).approximate_evidence()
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
