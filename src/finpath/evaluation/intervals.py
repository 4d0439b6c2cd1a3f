"""Compute means over independent replicates, with 95% confidence intervals."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import stdtrit


class Interval(NamedTuple):
    """A mean with its 95% confidence interval. The bounds are NaN with fewer than two replicates."""

    mean: float
    lower: float
    upper: float


def compute_mean_interval(values: ArrayLike) -> Interval:
    """Compute a mean with its Student's t interval.

    Args:
        values: One value per replicate. NaN values are ignored.

    Returns:
        The mean and its 95% confidence interval.
    """
    mean, mean_variance, count = _compute_moments(values)
    return _build_t_interval(mean, mean_variance, count - 1)


def compute_difference_interval(first: ArrayLike, second: ArrayLike) -> Interval:
    """Compute the difference between the means of two independent samples, with Welch's t interval.

    Args:
        first: One value per replicate. NaN values are ignored.
        second: The sample whose mean is subtracted.

    Returns:
        The difference and its 95% confidence interval.
    """
    first_mean, first_variance, first_count = _compute_moments(first)
    second_mean, second_variance, second_count = _compute_moments(second)
    variance = first_variance + second_variance
    degrees_of_freedom = 1.0
    if variance > 0:
        # The Welch–Satterthwaite equation.
        denominator = first_variance**2 / (first_count - 1) + second_variance**2 / (second_count - 1)
        degrees_of_freedom = variance**2 / denominator
    return _build_t_interval(first_mean - second_mean, variance, degrees_of_freedom)


def summarise_scores(scores: pd.DataFrame, group_columns: Sequence[str], score_columns: Sequence[str]) -> pd.DataFrame:
    """Compute the mean and confidence interval of each score in each group of replicates.

    Args:
        scores: One row per replicate.
        group_columns: Columns that define the groups.
        score_columns: Columns to summarise. One that is absent, or has no value in a group, gives no row.

    Returns:
        `group_columns`, followed by score, mean, lower, upper and replicates.
    """
    rows = [
        (*key, column, *compute_mean_interval(group[column]), int(group[column].count()))
        for key, group in scores.groupby(list(group_columns), sort=False, dropna=False)
        for column in score_columns
        if column in group and group[column].count()
    ]
    return pd.DataFrame(rows, columns=[*group_columns, "score", "mean", "lower", "upper", "replicates"])


def _compute_moments(values: ArrayLike) -> tuple[float, float, int]:
    """Return the sample mean, its squared standard error, and the number of values that are not NaN."""
    sample = pd.Series(np.asarray(values, float)).dropna()
    return float(sample.mean()), float(sample.var() / max(len(sample), 1)), len(sample)


def _build_t_interval(mean: float, mean_variance: float, degrees_of_freedom: float) -> Interval:
    half_width = float(stdtrit(degrees_of_freedom, 0.975) * np.sqrt(mean_variance))
    return Interval(mean, mean - half_width, mean + half_width)
