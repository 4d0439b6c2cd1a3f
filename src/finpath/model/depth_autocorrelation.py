"""The published model's correction for an animal that moves little relative to the size of a cell.

The fraction of a cell's seabed that fits a reading is the probability of being on a part that fits. Counting it at
every step assumes a new part each time. For a slow animal that multiplies one probability by itself, and concentrates
the posterior on the flattest cell at that depth.
"""

from functools import lru_cache

import numpy as np
from scipy.special import j0

from finpath.config.model import Movement
from finpath.model.movement_kernels import AnyKernel, compute_ring_weights
from finpath.study.timeline import Timeline

_MIN_CORRELATION = 0.2
"""Below this the correction changes no map noticeably, and is skipped."""


def compute_effective_sample_fraction(
    is_counted: np.ndarray, timeline: Timeline, movement: Movement, cell_size_m: float
) -> np.ndarray:
    """Compute the fraction of an independent reading that each reading is equivalent to.

    Args:
        is_counted: Whether each step has a reading that counts.
        timeline: The animal's record, which gives the resting steps.
        movement: The kernels.
        cell_size_m: The side of a cell.

    Returns:
        float32 in (0, 1], with shape (steps,).
    """
    assert movement.states is not None
    active = _compute_correlation(movement.states.active, movement.mobility, cell_size_m)
    resting = _compute_correlation(movement.states.resting or movement.states.active, movement.mobility, cell_size_m)
    log_correlations = np.log(np.where(timeline.classify_resting(movement.resting_below), resting, active))
    counted_steps = np.flatnonzero(is_counted)
    correlation = np.exp(np.diff(np.cumsum(np.append(0, log_correlations))[counted_steps]))
    ar1_fraction = np.maximum((1 - correlation) / (1 + correlation), 1e-4)
    fractions = np.ones(len(is_counted), np.float32)
    fractions[counted_steps[1:]] = np.where(correlation < _MIN_CORRELATION, 1, ar1_fraction)
    return fractions


@lru_cache(maxsize=16)
def _compute_correlation(kernel: AnyKernel, mobility: float, cell_size_m: float) -> float:
    """Correlate the positions within a cell before and after a move: the mean of cos(2π × eastward step / cell)."""
    edges, weights = compute_ring_weights(kernel, mobility)
    mean_cosine = weights @ j0(np.pi * (edges[1:] + edges[:-1]) / cell_size_m) / max(weights.sum(), 1e-300)
    return max(float(mean_cosine), 1e-9)
