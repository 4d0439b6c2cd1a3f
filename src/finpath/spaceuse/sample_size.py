"""Minimum sample sizes. A result below them keeps its own rows, but is excluded from means and from summaries."""

import numpy as np
from numpy.typing import ArrayLike

MIN_DAYS = 1
"""The days that an animal's range or time in zones must describe."""
MIN_RECORDS = 10
"""The detections and depths that an animal's range or time in zones must rest on."""
INSUFFICIENT_DATA_DESCRIPTION = f"under {MIN_DAYS} day or {MIN_RECORDS} records"
MIN_ANIMALS = 3
"""The animals needed for a confidence interval of their mean. With two, the quantile of Student's t is 12.7."""


def has_insufficient_data(days: ArrayLike, record_counts: ArrayLike = MIN_RECORDS) -> np.ndarray:
    """Return, elementwise, whether `days` is below `MIN_DAYS` or `record_counts` is below `MIN_RECORDS`."""
    return (np.asarray(days, float) < MIN_DAYS) | (np.asarray(record_counts) < MIN_RECORDS)
