"""What estimators of a single variable share."""

from typing import Any

import numpy as np

from skwbic.numerics.arrays import Array


class OneColumnMixin:
    """Takes X as one column, or as a flat sequence, which can mean nothing else."""

    def _as_column(self, X: Any) -> Any:
        return np.reshape(X, (-1, 1)) if np.ndim(X) == 1 else X

    def _check_width(self, X: Array) -> Array:
        if X.shape[1] != 1:
            raise ValueError(
                f"{type(self).__name__} models one variable, but X has {X.shape[1]} columns. "
                "Pass one of them."
            )
        return X
