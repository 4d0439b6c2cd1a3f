"""A log likelihood over cells that is constant outside a few of them."""

from typing import NamedTuple

import numpy as np


class SparseLogLikelihood(NamedTuple):
    """Log likelihoods of the listed cells, with one default for all others."""

    cells: np.ndarray
    """Sorted and distinct."""
    log_values: np.ndarray
    default_log_value: float
    """0, or −inf if the animal must be in `cells`."""

    def evaluate_cells(self, cells: np.ndarray) -> np.ndarray:
        """Return the log likelihood of each of `cells`, in the same shape."""
        if not len(self.cells):
            return np.full(np.shape(cells), self.default_log_value)
        indices = np.minimum(np.searchsorted(self.cells, cells), len(self.cells) - 1)
        return np.where(self.cells[indices] == cells, self.log_values[indices], self.default_log_value)

    def multiply(self, other: SparseLogLikelihood) -> SparseLogLikelihood:
        """Return the product of this likelihood and `other`."""
        cells = np.union1d(self.cells, other.cells)
        log_values = self.evaluate_cells(cells) + other.evaluate_cells(cells)
        default_log_value = self.default_log_value + other.default_log_value
        is_listed = log_values != default_log_value
        return SparseLogLikelihood(cells[is_listed], log_values[is_listed], default_log_value)


UNINFORMATIVE_LIKELIHOOD = SparseLogLikelihood(np.empty(0, np.int64), np.empty(0), 0.0)
