"""Detection of timestamps written by an instrument whose clock had been reset or had jumped."""

import numpy as np

from finpath.io.validation_log import MAX_NEGLIGIBLE_RECORDS

_RESET_EPOCHS = np.array(["1970", "1980", "2000"], "datetime64[D]")
"""The dates from which instrument clocks restart."""
_DAY = np.timedelta64(1, "D")
_YEAR = np.timedelta64(365, "D")


def find_clock_resets(times: np.ndarray) -> np.ndarray:
    """Return a mask of the `times` that come from a reset clock.

    The dates are split into clusters at gaps of over two years. A cluster is flagged if it starts in the first year of
    a reset epoch and is not the last cluster, or if it has a negligible size and is five years from all other dates.
    """
    is_reset = np.zeros(len(times), bool)
    if not len(times) or times.max() - times.min() < 2 * _YEAR:
        return is_reset
    days = times.astype("datetime64[D]")
    daily_counts = np.bincount((days - days.min()).astype(np.int64))
    dates = days.min() + np.flatnonzero(daily_counts) * _DAY
    clusters = np.split(np.arange(len(dates)), np.flatnonzero(np.diff(dates) > 2 * _YEAR) + 1)
    sizes = [daily_counts[daily_counts > 0][cluster].sum() for cluster in clusters]
    for index, (cluster, size) in enumerate(zip(clusters, sizes, strict=True)):
        first_date = dates[cluster[0]]
        last_date = dates[cluster[-1]]
        other_dates = np.delete(dates, cluster)
        since_epochs = first_date - _RESET_EPOCHS
        # The tolerance of one day allows for a clock in local time.
        starts_at_epoch = index < len(clusters) - 1 and ((since_epochs >= -_DAY) & (since_epochs < _YEAR)).any()
        is_outlier = size <= MAX_NEGLIGIBLE_RECORDS < max(sizes) and np.abs(other_dates - first_date).min() > 5 * _YEAR
        if starts_at_epoch or is_outlier:
            is_reset |= (days >= first_date) & (days <= last_date)
    return is_reset
