"""The posterior of a model's coefficients, as a table in the user's names and units."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np

from skwbic.estimators.reports.layout import Block, rounded
from skwbic.numerics.arrays import Array
from skwbic.numerics.predictive import Average, Quantiles, central_intervals
from skwbic.numerics.strata import Empirical

MAX_SHOWN = 40
"""The rows of a summary's table."""
RATIOS = {"log": "ratios", "log odds": "odds ratios", "centred log odds": "ratios"}
MOST_OTHERS = 12


class Coefficients(NamedTuple):
    """The marginal posterior of each term."""

    terms: list[str]
    mean: Array
    variance: Array
    distribution: Quantiles
    link: str = ""
    """The scale of y on which they act: "", or a key of `RATIOS`."""
    others: Mapping[str, float] = {}
    """Estimates of the parameters that are no coefficients, such as the noise's scale."""
    inclusion: Array | None = None
    """In an average over models, the weight of those that hold each term."""
    unlisted: Sequence[str] = ()
    """The columns that also act through terms which are not listed, such as a smooth."""

    def hides(self, other: "Coefficients") -> bool:
        """Whether a term of `other` that this lacks may be among the unlisted, and so not 0."""
        extra = set(other.terms) - set(self.terms) - {"intercept"}
        return any(column in term for column in self.unlisted for term in extra)

    @classmethod
    def of_draws(cls, columns: Mapping[str, Array], **rest: Any) -> Self:
        """Summarise draws by name. The entries of a vector become `name[0]`, `name[1]`, ..."""
        terms = [
            name + f"[{i}]" * (draws.ndim > 1)
            for name, draws in columns.items()
            for i in range(draws[0].size)
        ]
        return cls.of_table(terms, np.column_stack(list(columns.values())), **rest)

    @classmethod
    def of_table(cls, terms: Sequence[str], draws: Array, **rest: Any) -> Self:
        """Summarise draws of shape (draws, terms)."""
        return cls(list(terms), draws.mean(axis=0), draws.var(axis=0), Empirical(draws), **rest)

    @classmethod
    def of_linear(
        cls,
        draws: Mapping[str, Array],
        terms: Sequence[str],
        parts: Sequence[Any] = (),
        *,
        link: str = "",
        means: Mapping[str, Any] | None = None,
    ) -> Self:
        """Summarise draws of "intercept", "coef" and the rest, as `sample_posterior` names them.

        `parts` names the classes or outputs, if each has coefficients of its own. `means` are
        better estimates of the first two than the draws' own. An intercept of 0 is left out.
        """
        first = int(not np.any(draws["intercept"]))

        def flat(named: Mapping[str, Any], size: int) -> Array:
            intercept = np.reshape(named["intercept"], (size, -1, 1))
            coef = np.reshape(named["coef"], (*intercept.shape[:2], len(terms)))
            return np.dstack([intercept, coef])[..., first:].reshape(size, -1)

        table, names = flat(draws, len(draws["coef"])), ["intercept", *terms][first:]
        if means is not None:
            centre = flat(means, 1)[0]
        if table.shape[1] > len(names):
            names = [f"{part}: {name}" for part in parts for name in names]
        rest = {name: draws[name] for name in draws if name not in ("intercept", "coef")}
        if "cutpoints" in rest:
            table = np.hstack([table, rest.pop("cutpoints")])
            names += [f"{low} | {high}" for low, high in pairwise(parts)]
        if "ar_coef" in rest:
            names += [f"ar{lag + 1}" for lag in range(rest["ar_coef"].shape[1])]
            table = np.hstack([table, rest.pop("ar_coef")])
        others = {name: float(np.median(each)) for name, each in rest.items() if each.ndim == 1}
        found = cls.of_table(names, table, link=link, others=others)
        if means is not None:
            found.mean[: len(centre)] = centre
        return found

    @classmethod
    def average(cls, weights: Array, members: Sequence["Coefficients"]) -> Self:
        """Mix several models' posteriors. In a model that lacks a term, it is 0."""
        terms = list(dict.fromkeys(term for member in members for term in member.terms))
        index = {term: i for i, term in enumerate(terms)}
        parts = [
            Padded(member.distribution, np.array([index[x] for x in member.terms], int), len(terms))
            for member in members
        ]
        means, variances, held = np.zeros((3, len(members), len(terms)))
        for i, (member, part) in enumerate(zip(members, parts, strict=True)):
            means[i, part.held], variances[i, part.held] = member.mean, member.variance
            held[i, part.held] = 1.0
        mean = weights @ means
        variance = weights @ (variances + np.square(means - mean))
        inclusion = np.minimum(weights @ held, 1.0)
        return cls(terms, mean, variance, Average(weights, parts), members[0].link, {}, inclusion)

    def table(self, coverage: float = 0.95, exponentiate: bool = False) -> dict[str, Any]:
        """Return the columns of `coef_table`."""
        limits = central_intervals(self.distribution, coverage)
        numbers = {"mean": self.mean.copy(), "std": np.sqrt(self.variance)}
        if self.inclusion is not None:
            # A limit that falls in the mass at 0 is found only to within the solver's precision.
            limits[np.abs(limits) < 1e-9 * np.abs(self.mean)[:, None]] = 0.0
        numbers["lower"], numbers["upper"] = limits.T
        if exponentiate:
            with np.errstate(over="ignore"):
                numbers = {key: np.exp(numbers[key]) for key in ("mean", "lower", "upper")}
        if self.inclusion is not None:
            numbers["inclusion_probability"] = self.inclusion.copy()
        return {"term": list(self.terms), **numbers}

    def blocks(self) -> list[Block]:
        """Return the table as a summary shows it, with what is needed to read it."""
        table, shown = self.table(), np.arange(len(self.terms))
        if self.inclusion is not None:
            shown = np.argsort(-self.inclusion.round(6), kind="stable")
        shown = np.sort(shown[:MAX_SHOWN])
        digits = np.fmin(table["std"], (table["upper"] - table["lower"]) / 4)
        digits = np.where(digits > 0, digits, table["std"])
        columns = {"term": [self.terms[i] for i in shown]}
        for heading, key in {
            "mean": "mean",
            "std": "std",
            "2.5%": "lower",
            "97.5%": "upper",
        }.items():
            columns[heading] = [rounded(table[key][i], digits[i]) for i in shown]
        if self.inclusion is not None:
            columns["inclusion"] = [f"{self.inclusion[i]:.3f}" for i in shown]
        others = [
            f"noise scale {np.sqrt(value):.4g}"
            if name == "noise_variance"
            else f"{name} {value:.3g}"
            for name, value in self.others.items()
        ]
        if len(others) > MOST_OTHERS:
            others[MOST_OTHERS:] = [f"and {len(others) - MOST_OTHERS} more in sample_posterior()"]
        notes = [f"Also estimated: {', '.join(others)}."] * bool(others)
        if len(shown) < len(self.terms):
            notes.append(f"coef_table() has {len(self.terms) - len(shown):,} more terms.")
        if self.link:
            notes.append(
                f"These are on the {self.link} scale; coef_table(exponentiate=True) gives "
                f"{RATIOS[self.link]}."
            )
        return [columns if len(shown) else "", " ".join(notes)]


class Padded(NamedTuple):
    """A distribution of the terms `held`, among `size` of which the others are 0."""

    inner: Quantiles
    held: Array
    size: int

    @property
    def is_discrete(self) -> bool:
        return False

    def cdf(self, values: Array) -> Array:
        found = (values >= 0).astype(float)
        found[self.held] = self.inner.cdf(values[self.held])
        return found

    def bracket(self, probability: float) -> tuple[Array, Array]:
        ends = np.zeros((2, self.size))
        ends[:, self.held] = self.inner.bracket(probability)
        return ends[0], ends[1]
