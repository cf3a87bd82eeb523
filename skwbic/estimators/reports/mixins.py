"""`summary`, `check` and `coef_table`, written once over the hooks that each estimator fills."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, cast

import numpy as np
from sklearn.utils.validation import check_is_fitted

from skwbic.estimators.inputs.validation import Table, feature_names
from skwbic.estimators.reports.coefficients import Coefficients
from skwbic.estimators.reports.layout import Block, Report
from skwbic.exceptions import UndefinedCriterionError
from skwbic.inference.checks.findings import LEAST_GAIN, LEVEL, Checker, Finding
from skwbic.inference.checks.residuals import QuantileResiduals
from skwbic.inference.criteria.analysis import Analysis
from skwbic.inference.model import ClosedForm, Model
from skwbic.numerics.arrays import Array
from skwbic.numerics.threads import one_blas_thread

QUICK_ROWS, QUICK_PARAMETERS = 3000, 60
"""A model up to this size is sampled in a second or two, which `summary` may spend."""
NAMES_SHOWN = 4
ADDITIVE = "BayesAdditiveRegressor"
REMEDIES = {
    "dispersion": "Let the noise be estimated, or look for a term that is missing.",
    "dispersion narrow": "Let the noise be estimated.",
    "serial": "If they are in order of time, try BayesPolyRegressor(ar_order=1); if they come in "
    f"groups, give {ADDITIVE} a term (1 | group).",
    "spread": f"Pass each row's error bar as sigma or, for a positive y, try {ADDITIVE}"
    '(family="gamma").',
    "tails": 'Check that row, and try noise="student-t".',
    "tails right": f'For a positive y, try {ADDITIVE}(family="gamma") or family="lognormal".',
    "tails left": 'Try noise="student-t", or a TransformedTargetRegressor with a PowerTransformer.',
    "tails light": "A category may be missing from X, or y may be bounded.",
    "shape": f"Try a higher degree, or {ADDITIVE}.",
    "zeros": 'Try family="zero-inflated-negative-binomial".',
    "zeros few": 'Try family="poisson"; if y cannot be 0, model y - 1.',
    "leverage": "Check its X, and see whether the answer holds without it, or with the logarithm "
    "of a skewed column.",
}
"""By a finding's name, and then its variant if that calls for another remedy."""


def listed(names: Sequence[str]) -> str:
    """Join the first few names."""
    more = len(names) - NAMES_SHOWN
    return ", ".join(names[:NAMES_SHOWN]) + f" and {more:,} more" * (more > 0)


def polynomial_of(degree: int, n_columns: int) -> str:
    """Describe a polynomial."""
    simple = ["a constant", "a straight line" if n_columns == 1 else "a linear function"]
    return simple[degree] if degree < len(simple) else f"a polynomial of degree {degree}"


def noise_remedies(noise: str, df: float) -> dict[str, str]:
    """Return the remedies of an estimator that has `noise`, `df` and `noise_variance`."""
    remedies = {
        "dispersion": "Either the model is wrong or the error bars are: try a richer model, or "
        "noise_variance=None.",
        "dispersion narrow": "The error bars are too large: try noise_variance=None.",
    }
    if noise == "student-t":
        remedies["tails"] = f"Check that row, and try df={df / 2:g}."
        remedies["tails light"] = 'Try noise="normal".'
    return remedies


class ReportsMixin:
    """An estimator's account of its fit. `features` always names the columns of `_table_.X`."""

    _table_: Table
    _targets_: list[str]

    @property
    def _analysis(self) -> Analysis:
        raise NotImplementedError

    def summary(self) -> Report:
        """Describe what was modelled, the estimates, and the findings of `check`.

        No criterion is computed, nor anything else that would take long: the summary then
        names the method to call, and shows its result from then on.

        Returns
        -------
        str
            Within 100 columns. A notebook shows it as HTML.
        """
        check_is_fitted(self)
        features = self._column_names()
        estimates = self._estimates(features)
        return Report(self._about(self._targets_), *estimates, *self._verdict(features))

    def check(self) -> list[Finding]:
        """Test the best fit against the data, on its quantile residuals. Nothing is sampled.

        A right model gets a finding other than "leverage" in at most 5% of data sets, and a
        misfit that is too small to matter is not reported, however many rows show it.

        Returns
        -------
        list of Finding
            Each has a `name` ("dispersion", "zeros", "shape", "serial", "spread", "tails" or
            "leverage") and a `message`, which gives its size and what to try instead.
        """
        check_is_fitted(self)
        return self._findings(self._column_names()) or []

    # The hooks.

    def _description(self) -> str:
        """Say what the model is, as in "a polynomial of degree 2 with normal noise"."""
        return type(self).__name__

    def _remedies(self) -> Mapping[str, str]:
        """Return the entries of `REMEDIES` that differ for this model."""
        return {}

    def _residuals(self) -> list[QuantileResiduals]:
        """Return those of each response; none if the model has no distribution function."""
        return self._analysis.model.residuals()

    def _simulate(self, theta: Array, rows: Array, rng: np.random.Generator) -> Array | None:
        """Return new observations at some of the counted `rows`, one for each draw."""
        return self._analysis.model.simulate(theta, rows, rng)

    def _estimates(self, features: Sequence[str]) -> list[Block]:
        """Return a summary's estimates."""
        return []

    def _is_quick(self) -> bool:
        """Whether the estimates take no more than a few seconds."""
        model = self._analysis.model
        is_small = len(model.weights) <= QUICK_ROWS and model.n_parameters <= QUICK_PARAMETERS
        return is_small or self._analysis.has_draws

    def _is_quick_to_check(self) -> bool:
        return True

    def _column_names(self) -> list[str]:
        return feature_names(self)

    def _parts(self) -> Sequence[Any]:
        """Name the classes or outputs."""
        return self._targets_

    def _checked_columns(self, features: Sequence[str]) -> tuple[Array, Sequence[str]]:
        """Return the columns along which residuals may not vary, and their names."""
        return self._table_.counted().X, features

    # What is built on them.

    def _about(self, targets: Sequence[str]) -> str:
        subject = listed(self._column_names() if self._table_.y is None else targets)
        n = f"{self._analysis.model.n:,.10g}"
        return f"The model of {subject} (n = {n}) is {self._description()}."

    def _findings(self, features: Sequence[str]) -> list[Finding] | None:
        """Return None if there is nothing to check."""
        with one_blas_thread():
            found = self._analysis.kept(f"check {features}", lambda: self._test(features))
        return None if found is None else list(found)

    def _test(self, features: Sequence[str]) -> list[Finding] | None:
        responses, weights = self._residuals(), self._table_.weights
        positions, y = np.flatnonzero(weights), self._table_.counted().y
        (X, names), remedies = self._checked_columns(features), REMEDIES | dict(self._remedies())
        is_ordered = y is not None and np.all(weights[positions] == 1) and not _is_sorted(X, y)
        findings: dict[str, Finding] = {}
        for each in responses:
            checker = Checker(each, X, weights[positions], names, positions, n_parts=len(responses))
            for name, text, variant in checker.misfits(is_ordered=bool(is_ordered)):
                if each.part is not None and name != "leverage":
                    part = (features if y is None else self._parts())[each.part]
                    text = f"For {part}: {text[0].lower()}{text[1:]}"
                remedy = remedies.get(f"{name} {variant}", remedies[name])
                findings.setdefault(name, Finding(name, f"{text} {remedy}"))
        return list(findings.values()) if responses else None

    def _verdict(self, features: Sequence[str]) -> list[Block]:
        if not self._is_quick_to_check():
            return ["The fit may take long to check: call check()."]
        try:
            findings = self._findings(features)
        except UndefinedCriterionError:
            findings = None
        if findings is None:
            return ["The fit has no residuals that can be checked."]
        lines: list[Block] = [f"Check ({name}): {message}" for name, message in findings]
        return lines or ["The checks of the residuals find no misfit."]


def _is_sorted(X: Array, y: Array) -> bool:
    """Whether the rows were put in order by y, which makes neighbours alike under any model."""
    y = y.reshape(len(y), -1)[:, 0]
    changes = np.flatnonzero(y[1:] != y[:-1])
    if len(changes) < len(y) / 4 and len(changes) < len(set(y[np.r_[changes, -1]])):
        return True
    rises = y[changes + 1] > y[changes]
    # Tables are also sorted by y within each group of equal X.
    within = rises[np.all(X[changes[:2000] + 1] == X[changes[:2000]], axis=1).nonzero()]
    is_grouped = len(within) >= 10 and not 0.2 < within.mean() < 0.8
    # A y that only rises is a steep series if some column of X moves one way too.
    steps = np.diff(X[:2000], axis=0)
    has_clock = np.any(np.all(steps > 0, axis=0) | np.all(steps < 0, axis=0))
    return bool(is_grouped or ((rises.all() or not rises.any()) and not has_clock))


def outdone(name: str, model: Model, rival: Model, change: str) -> list[Finding]:
    """Return a finding if a richer model's exact marginal likelihood is clearly the higher."""
    gain = cast(ClosedForm, rival).log_evidence() - cast(ClosedForm, model).log_evidence()
    if gain < max(-np.log(LEVEL), LEAST_GAIN * model.n):
        return []
    return [Finding(name, f"The marginal likelihood is {gain:,.0f} nats higher with {change}.")]


class CoefficientsMixin(ReportsMixin):
    """For an estimator that has coefficients. It gives `_coefficients`."""

    def coef_table(self, coverage: float = 0.95, exponentiate: bool = False) -> dict[str, Any]:
        """Return the posterior of each coefficient, in the names and units of the data.

        Parameters
        ----------
        coverage : float, default=0.95
            Of the central intervals.
        exponentiate : bool, default=False
            Give odds or rate ratios: the exponential of the mean and of the limits, and no "std".

        Returns
        -------
        dict
            The columns "term", "mean", "std", "lower" and "upper", ready for a DataFrame.
        """
        check_is_fitted(self)
        return self._coefficients(self._column_names()).table(coverage, exponentiate)

    def _coefficients(self, features: Sequence[str]) -> Coefficients:
        raise NotImplementedError

    def _estimates(self, features: Sequence[str]) -> list[Block]:
        return self._shown(lambda: self._coefficients(features))

    def _beside_coefficients(self) -> list[Block]:
        """Return estimates that the table of coefficients cannot hold."""
        return []

    def _shown(self, source: Callable[[], Coefficients]) -> list[Block]:
        try:
            if not self._is_quick():
                return ["The estimates may take long to compute: call coef_table() for them."]
            return [*source().blocks(), *self._beside_coefficients()]
        except UndefinedCriterionError as error:
            return [f"There are no estimates. {error}"]
