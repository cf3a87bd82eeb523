"""scikit-learn's checks feed several columns, so they meet subclasses that keep only the first."""

import numpy as np
from sklearn.utils.estimator_checks import parametrize_with_checks

from skwbic import BayesHistogram, BayesMarkovChain, BayesPiecewiseRegressor
from skwbic.estimators.inputs.validation import read_features


class FirstColumnHistogram(BayesHistogram):
    def _read(self, X, *, reset):
        return read_features(self, X, reset=reset)[:, :1]


class FirstColumnPiecewise(BayesPiecewiseRegressor):
    _read = FirstColumnHistogram._read

    def __sklearn_tags__(self):
        tags = super().__sklearn_tags__()
        tags.regressor_tags.poor_score = True
        return tags


class FirstColumnChain(BayesMarkovChain):
    def _read(self, X, *, reset):
        return np.floor(read_features(self, X, reset=reset)[:, 0]).astype(int)


ORDERED = {
    "check_methods_sample_order_invariance": "A symbol's probability depends on those before it.",
    "check_methods_subset_invariance": "A subset of a sequence has other contexts.",
}


@parametrize_with_checks(
    [FirstColumnHistogram(), FirstColumnPiecewise(), FirstColumnChain(n_symbols=200)],
    expected_failed_checks=lambda estimator: (
        ORDERED if isinstance(estimator, BayesMarkovChain) else {}
    ),
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)
