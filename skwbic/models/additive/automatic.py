"""The terms of a table that comes without a formula, and the search for pairs that interact."""

from collections.abc import Collection, Sequence
from itertools import combinations

import numpy as np
from scipy.special import gammaln, ndtri

from skwbic.models.additive.design import FEW_LEVELS
from skwbic.models.additive.fitting import Fit, fit_problem
from skwbic.models.additive.problem import Problem, Rows, weigh
from skwbic.models.additive.terms import (
    FEWEST_KNOTS,
    SIDE_RANK,
    Contrasts,
    Curve,
    Gap,
    Group,
    Interaction,
    Line,
    Lines,
    Shapes,
    Spread,
    Term,
)
from skwbic.models.additive.variances import Law, LogLogistic
from skwbic.numerics.arrays import Array
from skwbic.numerics.quadrature import log_sum_exp

POWER = 0.6
"""Of the terms' prior. Below 1 it expects every term to matter a little, and few to matter much."""
LINE_SHARE, PAIR_SHARE = 0.7, 0.3
"""The prior's median size of a line and of an interaction, against a curve's or a category's."""
RIDGE_SHARE = 0.3
"""The same of all lines together, against all terms. It lets collinear columns pull as one."""
BUDGET = 800
"""The coefficients among which a wide table's lines and curves are shared out."""
KNOT_BUDGET = 160
"""The knots that the columns share, if that leaves each more than the fewest."""
VALUES_PER_KNOT = 10
"""A column with this many gets up to twice a formula's knots, since nobody will raise its `k`."""
MAX_ORDER = 6
"""A product of two rough shapes is too small under the prior to be worth its cost."""
WIDEST_PAIR = 90
MAX_SCREENED = 40
"""Pairs are sought among this many columns, those whose own effects are largest."""
N_SHORTLISTED = 8
N_ROUNDS = 4
OVERLAP = 0.6
"""The share of a product's information that the screen supposes other terms to have left."""
QUANTILES = ndtri((np.arange(8) + 0.5) / 8)
"""Where an interaction's variance is evaluated, to average over its prior."""


def log_choices(n_pairs: int, n_chosen: int) -> float:
    """Return ln(P + 1) + ln C(P, m): the nats that it takes to name m of P pairs."""
    return float(gammaln(n_pairs + 2) - gammaln(n_chosen + 1) - gammaln(n_pairs - n_chosen + 1))


def automatic_fit(
    rows: Rows, names: Sequence[str], is_category: Sequence[bool], scale: float
) -> tuple[Fit, float]:
    """Fit a line and a curve for each number, levels for each category, and the pairs that pay.

    Also return the nats that the search for pairs has spent.
    """
    X, weights, k = rows.X, rows.weights, rows.family.n_predictors
    shares: dict[Term, float] = {}
    sides: list[Term] = []
    n_numbers = max(len(names) - sum(is_category), 1)
    rank = BUDGET // (n_numbers * k) - 1
    for column, name in enumerate(names):
        if is_category[column]:
            group = Group(f"(1 | {name})", [column], X, weights)
            if group.n_levels > 1:
                shares[group] = 1.0
            if 1 < group.n_levels <= FEW_LEVELS:
                sides.append(Contrasts(name, group))
            continue
        spread = Spread.of(name, column, X, weights)
        if len(spread.distinct) and np.isnan(X[:, column]).any():
            shares[Gap(name, column)] = 1.0
        if len(spread.distinct) > 1:
            shares[line := Line(spread)] = LINE_SHARE
            if len(spread.distinct) > 2 and rank > 0:
                wanted = np.clip(
                    len(spread.distinct) // VALUES_PER_KNOT, *spread.n_knots * np.r_[1, 2]
                )
                n_knots = min(int(wanted), max(KNOT_BUDGET // n_numbers, FEWEST_KNOTS))
                shares[curve := Curve(spread, n_knots, rank=rank)] = 1.0
                sides.append(Shapes(name, curve, SIDE_RANK))
            else:
                sides.append(line)
    n_columns = len({term.columns for term in shares})
    median = scale * np.sqrt(rows.family.unit / max(n_columns, 1))
    laws: dict[Term, Law] = {t: LogLogistic(median * share, POWER) for t, share in shares.items()}
    lines = [term for term in shares if isinstance(term, Line)]
    if 1 < len(lines) <= BUDGET / k:
        laws[Lines(lines)] = LogLogistic(median * np.sqrt(n_columns) * RIDGE_SHARE)
    fit = fit_problem(Problem(rows, laws))

    law, n_pairs = LogLogistic(median * PAIR_SHARE, POWER), n_columns * (n_columns - 1) // 2
    sides = _strongest(fit, sides)
    left = [(a, b) for a, b in combinations(sides, 2) if a.width * b.width <= WIDEST_PAIR]
    n_chosen = 0
    for _ in range(N_ROUNDS):
        chosen = (
            _choose(fit, _shortlist(fit, sides, left, law), law, n_pairs, n_chosen) if left else []
        )
        if not chosen:
            break
        left = [pair for pair in left if all(pair != term.sides for term in chosen)]
        laws |= dict.fromkeys(chosen, law)
        fit, n_chosen = (
            fit_problem(Problem(rows, laws, fit.problem.design), fit),
            n_chosen + len(chosen),
        )
    return fit, log_choices(n_pairs, n_chosen)


def describe(terms: Collection[Term]) -> str:
    """Write such terms as the nearest formula."""
    curved = {term.columns for term in terms if isinstance(term, Curve)}
    shown = [
        term.name
        for term in terms
        if not isinstance(term, Lines | Gap)
        and not (isinstance(term, Line) and term.columns in curved)
    ]
    return " + ".join(shown) or "1"


def _strongest(fit: Fit, sides: list[Term]) -> list[Term]:
    if len(sides) <= MAX_SCREENED:
        return sides
    sizes = np.zeros(fit.problem.rows.X.shape[1])
    for term in fit.problem.laws:
        sizes[term.columns[0]] += (len(term.columns) == 1) * np.square(
            fit.coefficients[fit.problem.design.place(term)]
        ).sum()
    order = np.argsort([-sizes[side.columns] for side in sides], kind="stable")
    return [sides[i] for i in np.sort(order[:MAX_SCREENED])]


def _variances(fit: Fit, law: Law) -> Array:
    """Return an interaction's variance at each of `QUANTILES`, in the units of the sites."""
    return np.exp(2 * law(QUANTILES)[0]) * fit.prior_unit


def _log_ratios(information: Array, scores: Array, variances: Array) -> Array:
    """Return the log Bayes factors of independent coefficients, with a first axis of variances."""
    variances = variances.reshape(-1, *[1] * scores.ndim)
    ratios = information * variances
    return (np.square(scores) * variances / (1 + ratios) - np.log1p(ratios)) / 2


def _shortlist(
    fit: Fit, sides: list[Term], pairs: list[tuple[Term, Term]], law: Law
) -> list[Interaction]:
    """Rank the pairs by what their products explain of the residuals, all in one pass."""
    design, (pull, weight) = fit.problem.design, fit.sites
    slopes = (pull - weigh(weight, design.predictors(fit.coefficients[None])))[0] / np.sqrt(
        fit.noise
    )
    bends, shapes = weight[0].diagonal().T, design.of(sides)
    scores, means, squares = np.zeros((3, len(slopes), shapes.n_columns, shapes.n_columns))
    for chunk in shapes.chunks():
        values, squared = chunk.dense, np.square(chunk.dense)
        for i, (slope, bend) in enumerate(
            zip(slopes[:, chunk.rows], bends[:, chunk.rows], strict=True)
        ):
            scores[i] += (values.T * slope) @ values
            means[i] += (values.T * bend) @ values
            squares[i] += (squared.T * bend) @ squared
    information = OVERLAP * (squares - np.square(means) / bends.sum(axis=1)[:, None, None]).clip(0)
    ratios = _log_ratios(information, scores, _variances(fit, law)).sum(axis=1)
    starts = list(shapes.starts.values())
    promise = log_sum_exp(np.add.reduceat(np.add.reduceat(ratios, starts, 1), starts, 2), axis=0)
    index = {side: i for i, side in enumerate(sides)}
    order = np.argsort([-promise[index[a], index[b]] for a, b in pairs], kind="stable")
    return [Interaction(pairs[i][0], pairs[i][1], MAX_ORDER) for i in order[:N_SHORTLISTED]]


def _choose(
    fit: Fit, shortlist: list[Interaction], law: Law, n_pairs: int, n_chosen: int
) -> list[Interaction]:
    """Add pairs one by one while the marginal likelihood gains more than naming them costs.

    The other variances are held, so each step is an elimination in the Gram matrix.
    """
    design, solution = fit.problem.design, fit.solution
    wider = design.of([*design.terms, *shortlist])
    gram, first = wider.gram(fit.sites), design.n_coefficients
    columns = gram.panel[..., first - wider.n_coefficients :]
    explained = solution.whiten(solution.scales.inward(columns[:, :first]))[0]
    information = columns[0, first:] - explained.T @ explained
    scores = (gram.pull[0, first:] - solution.white[0] @ explained) / np.sqrt(fit.noise)
    places = {
        t: slice(wider.place(t).start - first, wider.place(t).stop - first) for t in shortlist
    }
    variances = _variances(fit, law)
    chosen: list[Interaction] = []
    while places:
        ratios = {}
        for term, place in places.items():
            values, axes = np.linalg.eigh(information[place, place])
            ratios[term] = _log_ratios(values.clip(0), scores[place] @ axes, variances).sum(axis=1)
        gains = {
            term: np.logaddexp.reduce(each) - np.log(len(each)) for term, each in ratios.items()
        }
        best, m = max(gains, key=gains.__getitem__), n_chosen + len(chosen)
        if gains[best] <= max(log_choices(n_pairs, m + 1) - log_choices(n_pairs, m), 0):
            break
        place = places.pop(best)
        ridge = np.eye(place.stop - place.start) / variances[ratios[best].argmax()]
        taken = np.linalg.solve(information[place, place] + ridge, information[place])
        scores, information = (
            scores - scores[place] @ taken,
            information - information[:, place] @ taken,
        )
        chosen.append(best)
    return chosen
