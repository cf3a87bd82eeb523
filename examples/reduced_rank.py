"""
Watanabe's reduced-rank experiment
==================================

Six outputs depend on six inputs through a matrix of rank 3 (Watanabe, 2013). WBIC finds that rank.
Above it the model is singular: the learning coefficient, which is what a rank really costs, falls
below the half count of parameters that BIC charges, and follows Aoyagi and Watanabe's theory.
"""

import matplotlib.pyplot as plt
import numpy as np

from skwbic import BayesReducedRankRegressor, WBICSelector, priors

rng = np.random.default_rng(0)
X = rng.normal(0, 3, (500, 6))
coef = rng.normal(0, 0.2, (6, 3)) @ rng.normal(0, 0.2, (3, 6))
Y = X @ coef + rng.normal(0, 0.1, (500, 6))

ranks = np.arange(1, 7)
model = BayesReducedRankRegressor(
    prior=priors.Normal(scale=10), noise_variance=0.01, fit_intercept=False, random_state=0
)
search = WBICSelector(model, {"rank": ranks.tolist()}, extra_criteria=["bic"]).fit(X, Y)
print(search.summary())

found = [model.set_params(rank=rank).fit(X, Y).criterion("learning_coefficient") for rank in ranks]
learning, _, errors = np.transpose(found)
theory = [5.5, 10, 13.5, 15, 16, 17]
print("\nrank  learning coefficient  theory")
for row in zip(ranks, learning, errors, theory, strict=True):
    print("{:4}  {:13.2f} ± {:.2f}  {:6.1f}".format(*row))

_, (left, right) = plt.subplots(1, 2, figsize=(9, 3.6), layout="constrained")
for name in ["wbic", "bic"]:
    excess = np.asarray(search.results_[name]) - np.min(search.results_[name])
    left.plot(ranks, excess, "o-", label=name.upper())
left.set(xlabel="rank", ylabel="excess over the best (lower is better)", xticks=ranks)
left.set_yscale("symlog", linthresh=10)
left.set_ylim(-2, 3e4)
left.legend()
right.errorbar(ranks, learning, 2 * errors, fmt="o", label="sampled, ± 2 errors")
right.plot(ranks, ranks * (12 - ranks) / 2, "--", label="what BIC charges")
right.plot(ranks, theory, color="0.4", label="theory")
right.set(xlabel="rank", ylabel="learning coefficient", xticks=ranks)
right.legend()
plt.show()
