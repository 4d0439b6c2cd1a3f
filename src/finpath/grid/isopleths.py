"""Isopleths (highest-density regions) of a utilisation distribution, which define every core area and home range."""

from collections.abc import Sequence

import numpy as np

# Maps are stored as float32, and that rounding must not separate cells that were equal.
_TIE_RELATIVE_TOLERANCE = 1e-6


def compute_isopleth_masks(use: np.ndarray, fractions: Sequence[float]) -> list[np.ndarray]:
    """Find the smallest sets of cells that contain given fractions of the total use.

    Cells that tie with the last one needed are included, so the result does not depend on the order of cells. A mask
    may therefore contain more than its fraction.

    Args:
        use: Non-negative use of each cell, on any scale and of any shape, with NaN for land.
        fractions: Fractions of the total, each in (0, 1].

    Returns:
        One bool mask with the shape of `use` for each of `fractions`.
    """
    descending_use = np.sort(use[use > 0])[::-1]
    thresholds = descending_use[count_isopleth_cells(descending_use, fractions) - 1]
    return [use >= threshold * (1 - _TIE_RELATIVE_TOLERANCE) for threshold in thresholds]


def count_isopleth_cells(descending_use: np.ndarray, fractions: Sequence[float]) -> np.ndarray:
    """Count the most used cells that are needed to reach given fractions of the total use.

    Args:
        descending_use: (cells,) use of each cell, sorted in descending order.
        fractions: Fractions of the total, each in (0, 1].

    Returns:
        (fractions,) cell counts.
    """
    cumulative_use = np.cumsum(descending_use, dtype=float)
    return np.searchsorted(cumulative_use, (np.asarray(fractions) - 1e-9) * cumulative_use[-1]) + 1
