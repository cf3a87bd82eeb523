"""Priors, as records of their parameters: `prior__scale` works in a parameter grid.

In the formulas s² is the noise variance and n the sum of `sample_weight`.
"""

from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

__all__ = [
    "FactorNormal",
    "Flat",
    "GPrior",
    "HierarchicalMixture",
    "IndependentMixture",
    "Normal",
    "NormalInverseGamma",
    "Prior",
    "UnitInformation",
    "UnitNormal",
    "ZellnerSiow",
]


class Prior(BaseEstimator):
    """The base of all priors. It gives them `get_params`, `set_params` and `clone`."""


class ZellnerSiow(Prior):
    """The default for regression: free of units, and at ease with precise data.

    The intercept is flat and p(s²) ~ 1/s². The slopes are N(0, g s² (Xc'Xc)^-1) on the
    centred columns Xc, with g ~ InvGamma(1/2, n scale² / 2).

    Parameters
    ----------
    scale : float, default=1.0
        The typical size of the signal, in standard deviations of the noise.
    """

    def __init__(self, scale: float = 1.0) -> None:
        self.scale = scale


class GPrior(Prior):
    """Zellner's prior: `ZellnerSiow` with g fixed.

    Parameters
    ----------
    g : float, default=None
        None means n.
    """

    def __init__(self, g: float | None = None) -> None:
        self.g = g


class UnitInformation(Prior):
    """One observation's worth of information, centred on the least-squares fit.

    The coefficients are N(least squares, n s² (X'X)^-1), and s² is
    InvGamma(1/2, unbiased residual variance / 2). It depends on y.
    """


class Normal(Prior):
    """Independent normals on the raw coefficients; p(s²) ~ 1/s² where s² is unknown.

    In reduced-rank regression it applies to the entries of both factors, with one scale and
    mean 0; the intercepts stay flat.

    Parameters
    ----------
    scale : float or array-like
        The standard deviations: one for all coefficients, or one each with the intercept first.
    mean : float or array-like, default=0.0
        The means, in the same order.
    """

    def __init__(self, scale: ArrayLike, mean: ArrayLike = 0.0) -> None:
        self.scale = scale
        self.mean = mean


class NormalInverseGamma(Prior):
    """The conjugate prior: raw coefficients N(mean, s² diag(scale²)), s² ~ InvGamma(shape, rate).

    Parameters
    ----------
    mean, scale : float or array-like
        One for all coefficients, or one each with the intercept first.
    shape, rate : float
        Of the prior on s². They are unused when the noise variance is known.
    """

    def __init__(self, mean: ArrayLike, scale: ArrayLike, shape: float, rate: float) -> None:
        self.mean = mean
        self.scale = scale
        self.shape = shape
        self.rate = rate


class Flat(Prior):
    """Constant on the coefficients, with p(s²) ~ 1/s². It has no marginal likelihood."""


class UnitNormal(Prior):
    """The default for classes and counts: a weak normal prior, free of the units and origin of X.

    The k coefficients are N(centre, scale² (1 + 16 / k) c n (X'WX)^-1). The factor c makes
    c n (X'X)^-1 one observation's information: it is 4 for log odds, the number of classes for
    each logit of more than two, and 1 for a log mean count. The 16 / k leaves room for strong
    effects in small models. W discounts rows that lie far out in some column, or far from those
    that a first fit leaves in doubt, so that a long tail or a wild value cannot narrow the prior.
    The centre is 0, but for the intercept of counts, which is the log of the overall rate. The
    manual's page on families gives c for the others.

    Parameters
    ----------
    scale : float, default=1.0
        A factor on its standard deviations.
    """

    def __init__(self, scale: float = 1.0) -> None:
        self.scale = scale


class FactorNormal(Prior):
    """The default for reduced rank: free of the units and origin of each column of X and Y.

    On whitened X and standardised Y the coefficients are A B. The entries of A are
    N(0, scale² / columns), counting X's independent columns, and those of B are N(0, 1).
    The intercepts are flat, and each output has its own noise variance, with p(s²) ~ 1/s².

    Parameters
    ----------
    scale : float, default=1.0
        The typical signal of one factor, in standard deviations of an output.
    """

    def __init__(self, scale: float = 1.0) -> None:
        self.scale = scale


class HierarchicalMixture(Prior):
    """The default for mixtures: free of units, with a learned scale for the covariances.

    On the principal axes of the standardised data, the means are N(0, scale²), and each precision
    is Wishart about a typical variance that all components share and that is learned, axis by axis.

    Parameters
    ----------
    scale : float, default=None
        The spread of the means about the centre of the data, in its standard deviations.
        None means 1.5 + 4 / n_features.
    concentration : float, default=2.0
        Of the symmetric Dirichlet prior on the weights.
    """

    def __init__(self, scale: float | None = None, concentration: float = 2.0) -> None:
        self.scale = scale
        self.concentration = concentration


class IndependentMixture(Prior):
    """Means N(mean, scale²), variances InvGamma(shape, rate) and Dirichlet weights.

    A full covariance is inverse-Wishart, with these marginal variances.

    Parameters
    ----------
    mean, scale : float
        Of the prior on each component's mean, in the units of X.
    shape, rate : float
        Of the prior on each variance.
    concentration : float, default=1.0
        Of the symmetric Dirichlet prior on the weights.
    """

    def __init__(
        self, mean: float, scale: float, shape: float, rate: float, concentration: float = 1.0
    ) -> None:
        self.mean = mean
        self.scale = scale
        self.shape = shape
        self.rate = rate
        self.concentration = concentration
