"""Weighted distributions of a sensor's values over subsets of time.

Readings are binned by minute, and every subset is a set of minutes. A distribution is then a sparse product, so a
year of readings at 1 Hz is never sorted or copied for a subset.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

from finpath.behaviour.days import DAY, convert_from_utc, convert_to_utc
from finpath.sensors.local_time import LocalTime
from finpath.sensors.readings import SensorReadings

_HOUR = np.timedelta64(1, "h")
_QUANTILE_BY_COLUMN = {"median": 0.5, "q05": 0.05, "q95": 0.95}


@dataclass(frozen=True, eq=False)
class BinnedReadings:
    """One sensor's readings in the minutes that have any.

    Attributes:
        times: The naive UTC time of each minute's first reading, shape (minutes,).
        local_times: The same in local time.
        reading_counts: The number of readings in each minute.
        hour_fractions: Each minute's fraction of the readings of its local hour.
        weights: The weight of each minute, in hours.
        values: The sorted distinct values, shape (values,).
        frequencies: The relative frequency of each value in each minute, shape (minutes, values). Rows sum to 1.
    """

    times: np.ndarray
    local_times: np.ndarray
    reading_counts: np.ndarray
    hour_fractions: np.ndarray
    weights: np.ndarray
    values: np.ndarray
    frequencies: sparse.csr_array


@dataclass(frozen=True, eq=False)
class Subsets:
    """Named subsets of time, which may overlap.

    Attributes:
        levels: The name of each subset.
        membership: The probability that each time is in each subset, shape (levels, times).
    """

    levels: list[str]
    membership: sparse.csr_array


def bin_readings(readings: SensorReadings, local_time: LocalTime) -> BinnedReadings:
    """Bin `readings` by minute, and weight them.

    Every local date with a reading has a weight of 24 hours, or less if the record begins or ends on it. That weight is
    divided equally among the date's hours with a reading, and then among each hour's readings. A burst of readings
    therefore counts only for its own dates, and a complete regular series gives the average over time.
    """
    minutes = readings.times.astype("datetime64[m]")
    first_indices = np.flatnonzero(np.append(True, minutes[1:] != minutes[:-1]))
    reading_counts = np.diff(first_indices, append=len(minutes))
    times = readings.times[first_indices]
    local_times = convert_from_utc(times, local_time.zone)

    # An hour is identified by its start in UTC, because a local hour repeats when daylight saving time ends.
    hour_starts = times - (local_times - local_times.astype("datetime64[h]"))
    _, hour_indices = np.unique(hour_starts, return_inverse=True)
    hour_fractions = reading_counts / np.bincount(hour_indices, reading_counts)[hour_indices]

    dates, date_indices = np.unique(local_times.astype("datetime64[D]"), return_inverse=True)
    date_starts = np.maximum(convert_to_utc(dates, local_time.zone), hour_starts[0])
    date_ends = np.minimum(convert_to_utc(dates + DAY, local_time.zone), hour_starts[-1] + _HOUR)
    hour_weights = (date_ends - date_starts) / _HOUR / np.bincount(date_indices, hour_fractions)

    is_finite = np.isfinite(readings.values)
    draw_counts = is_finite.sum(axis=1)
    value_indices, values = pd.factorize(readings.values[is_finite], sort=True)
    draw_frequencies = np.repeat(1 / (draw_counts * np.repeat(reading_counts, reading_counts)), draw_counts)
    row_starts = np.append(0, np.add.reduceat(draw_counts, first_indices).cumsum())
    frequencies = sparse.csr_array((draw_frequencies, value_indices, row_starts), shape=(len(times), len(values)))
    weights = hour_fractions * hour_weights[date_indices]
    return BinnedReadings(times, local_times, reading_counts, hour_fractions, weights, values, frequencies)


def build_partition(labels: np.ndarray) -> Subsets:
    """Build a subset for each distinct value of `labels`, which has shape (times,), in sorted order."""
    levels, level_indices = np.unique(labels, return_inverse=True)
    membership = sparse.csr_array((np.ones(len(labels)), (level_indices, np.arange(len(labels)))))
    return Subsets([str(level) for level in levels], membership)


def compute_histograms(binned: BinnedReadings, subsets: Subsets) -> sparse.csr_array:
    """Compute the weight of each of `binned.values` in each subset, shape (levels, values), with sorted indices."""
    histograms = subsets.membership @ sparse.diags_array(binned.weights) @ binned.frequencies
    histograms.sort_indices()
    return histograms


def summarize_subsets(binned: BinnedReadings, subsets: Subsets) -> pd.DataFrame:
    """Compute the weighted statistics of each subset.

    Args:
        binned: One sensor's readings.
        subsets: Subsets of `binned.times`.

    Returns:
        level, readings, hours, mean, median, q05 and q95. `readings` is the expected count, rounded, and a subset for
        which it is 0 has no row.
    """
    histograms = compute_histograms(binned, subsets)
    reading_counts = (subsets.membership @ binned.reading_counts).round().astype(int)
    hours = subsets.membership @ binned.hour_fractions
    rows = []
    for index in np.flatnonzero(reading_counts):
        entries = slice(*histograms.indptr[index : index + 2])
        values = binned.values[histograms.indices[entries]]
        weights = histograms.data[entries]
        quantiles = np.quantile(values, list(_QUANTILE_BY_COLUMN.values()), weights=weights, method="inverted_cdf")
        mean = np.average(values, weights=weights)
        rows.append((subsets.levels[index], reading_counts[index], hours[index], mean, *quantiles))
    return pd.DataFrame(rows, columns=["level", "readings", "hours", "mean", *_QUANTILE_BY_COLUMN])
