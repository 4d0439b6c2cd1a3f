"""95% intervals from posterior draws."""

import numpy as np
from scipy.special import stdtrit

MIN_QUANTILE_DRAWS = 39
"""A new draw falls outside the range of n others with probability 2 / (n + 1), so fewer cannot bracket 95%."""


def compute_interval(draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Compute the 95% prediction interval for one more draw.

    It comes from order statistics, or from Student's t with fewer than `MIN_QUANTILE_DRAWS` draws.

    Args:
        draws: An array of shape (..., draws).

    Returns:
        The lower and upper bounds, each of shape (...). They are NaN if there is only one draw.
    """
    count = draws.shape[-1]
    if count < 2:
        return np.full(draws.shape[:-1], np.nan), np.full(draws.shape[:-1], np.nan)
    ordered = np.sort(draws, axis=-1)
    if count < MIN_QUANTILE_DRAWS:
        mean = draws.mean(axis=-1)
        margin = stdtrit(count - 1, 0.975) * draws.std(axis=-1, ddof=1) * np.sqrt(1 + 1 / count)
        return np.minimum(mean - margin, ordered[..., 0]), np.maximum(mean + margin, ordered[..., -1])
    # Weibull plotting positions: the k-th smallest of n estimates the quantile k / (n + 1). The tails are 1 / 40.
    index = int((count + 1) // 40) - 1
    fraction = (count + 1) % 40 / 40
    lower = ordered[..., index] * (1 - fraction) + ordered[..., index + 1] * fraction
    upper = ordered[..., -1 - index] * (1 - fraction) + ordered[..., -2 - index] * fraction
    return lower, upper


def compute_fraction_interval(estimate: np.ndarray, draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Compute an interval within [0, 1] that includes `estimate`, which may count events too rare to be drawn."""
    lower, upper = compute_interval(draws)
    return np.minimum(lower, estimate).clip(0, 1), np.maximum(upper, estimate).clip(0, 1)
