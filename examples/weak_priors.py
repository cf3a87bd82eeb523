"""
A weak prior misleads the marginal likelihood, but not WBIC
===========================================================

The five figures of H. Watanabe (2017), RIEB Discussion Paper DP2017-J12, Kobe University. A
polynomial of degree 7, which made the data, meets a straight line. As the prior variance of the
coefficients grows, the marginal likelihood ends up preferring the line; WBIC levels off at BIC.
"""

import matplotlib.pyplot as plt
import numpy as np
from scipy import stats
from sklearn.base import clone

from skwbic import BayesPolyRegressor, priors
from skwbic.plot import PriorSensitivityDisplay

x = np.linspace(-2, 2, 300)
y = np.polynomial.polynomial.polyval(x, [1, -3, -0.3, 1, -0.1, 0.1, -0.1, 0.1])
y += np.random.default_rng(0).normal(0, np.sqrt(50), 300)
X = x[:, None]

line_variance = np.var(y - np.polyval(np.polyfit(x, y, 1), x))
common = {"prior": priors.Normal(1), "random_state": 0}
models = [
    ("degree 7", BayesPolyRegressor(7, noise_variance=50, **common)),
    ("line", BayesPolyRegressor(1, noise_variance=line_variance, **common)),
]
exponents = np.arange(-10, 11)  # the prior variance is 10**exponent
scales = 10.0 ** (exponents / 2)

axes = plt.figure(figsize=(13, 8), layout="constrained").subplot_mosaic("112233;444555")
for number, criteria in [
    ("1", ["log_marginal_likelihood"]),
    ("4", ["log_marginal_likelihood", "wbic"]),
    ("5", ["bic", "wbic"]),
]:
    display = PriorSensitivityDisplay.from_estimator(
        models, X, y, param_range=scales, criteria=criteria, ax=axes[number]
    )
    if number == "4":
        for criterion, choices in display.choices.items():
            print(f"{criterion} picks degree 7 at the exponents {exponents[choices == 0]}")

# Why: log Z = log L + log prior - log posterior at any coefficients, here at zero. The posterior
# settles as the prior widens, while the prior's density falls on, faster in more dimensions.
for number, (name, model) in zip("23", models, strict=True):
    log_likelihood = stats.norm.logpdf(y, 0, np.sqrt(model.noise_variance)).sum()
    log_prior = (model.degree + 1) * stats.norm.logpdf(0, 0, scales)
    fits = [clone(model).set_params(prior__scale=scale).fit(X, y) for scale in scales]
    log_posterior = log_likelihood + log_prior - [fit.log_marginal_likelihood_ for fit in fits]
    axes[number].bar(exponents - 0.2, log_prior, 0.4, label="prior")
    axes[number].bar(exponents + 0.2, log_posterior, 0.4, color="C3", label="posterior")
    axes[number].set(xlabel="log10 of the prior variance", ylabel=f"{name}: log density at zero")
    axes[number].legend()
for number, ax in axes.items():
    ax.set_title(f"Figure {number}")

print("\nTwo priors that need no scale:")
for prior in priors.Flat(), priors.UnitInformation():
    for name, model in models:
        fit = clone(model).set_params(prior=prior).fit(X, y)
        evidence = getattr(fit, "log_marginal_likelihood_", None)
        print(
            f"{prior!s:18} {name:9} WBIC {fit.wbic_:.1f}  BIC {fit.bic_:.1f} ",
            "log marginal likelihood",
            "undefined" if evidence is None else f"{evidence:.1f}",
        )
plt.show()
