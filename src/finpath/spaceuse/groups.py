"""Groups of animals, the weight of each animal's record, and confidence intervals for means over animals."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import betaincinv, expit, logit, stdtrit

from finpath.files import make_directory_name
from finpath.io.tables.headers import normalize_header

DEFAULT_GROUPINGS = ("species", "sex", "group")
_MAX_NUMERIC_CATEGORIES = 6
"""A column with more distinct numbers than this is continuous, not categorical."""
_NEGLIGIBLE_FRACTION = 0.01
"""If every animal's fraction of time is within this of 0, or of 1, the sample is treated as having no variance."""
_Z_95 = 1.96


class Group(NamedTuple):
    """The animals with one value of one metadata column.

    Attributes:
        grouping: The column.
        name: The value.
        animals: The animals' names.
        subdirectory: Where the group's map belongs, relative to the population's.
    """

    grouping: str
    name: str
    animals: list[str]
    subdirectory: str


@dataclass(frozen=True)
class MeanEstimate:
    """An estimate of a population mean, with its 95% confidence interval. With one animal, the bounds are NaN."""

    value: np.ndarray
    lower: np.ndarray
    upper: np.ndarray

    def minus(self, other: MeanEstimate) -> MeanEstimate:
        """Subtract `other` by the method of variance estimates recovery (MOVER), which preserves asymmetry."""
        difference = self.value - other.value
        lower_margin = np.hypot(self.value - self.lower, other.upper - other.value)
        upper_margin = np.hypot(self.upper - self.value, other.value - other.lower)
        return MeanEstimate(difference, difference - lower_margin, difference + upper_margin)


def find_groups(metadata: pd.DataFrame, groupings: Sequence[str] | None) -> list[Group]:
    """Group the animals by each requested column of their metadata.

    An animal with no value is in no group. A continuous column, such as length, is split at its median.

    Args:
        metadata: The column animal, followed by text columns.
        groupings: The columns to group by, or None for those of `DEFAULT_GROUPINGS` that have several values.

    Returns:
        The groups of all the columns.
    """
    columns_by_key = {normalize_header(column): column for column in metadata.columns[1:]}
    requested_keys = map(normalize_header, DEFAULT_GROUPINGS if groupings is None else groupings)
    groups = []
    for column in dict.fromkeys(columns_by_key[key] for key in requested_keys if key in columns_by_key):
        animals_by_label = metadata["animal"].groupby(_assign_labels(metadata[column], column))
        if groupings is None and animals_by_label.ngroups < 2:
            continue
        for label, animals in animals_by_label:
            subdirectory = f"groups/{make_directory_name(column)}/{make_directory_name(str(label))}"
            groups.append(Group(column, str(label), list(animals), subdirectory))
    return groups


def _assign_labels(values: pd.Series, column: str) -> pd.Series:
    """Return categorical `values` unchanged, and split continuous ones at their median."""
    numbers = pd.to_numeric(values.str.replace(",", "."), errors="coerce").astype(float)
    has_many_values = numbers.nunique() > _MAX_NUMERIC_CATEGORIES
    is_continuous = column in ("length", "weight") or (column != "group" and has_many_values)
    if not is_continuous or numbers.count() < values.count():
        return values
    median = numbers.median()
    return (numbers > median).map({False: f"up to {median:g}", True: f"over {median:g}"}).where(numbers.notna())


def iter_comparable_pairs(groups: Sequence[Group]) -> Iterator[tuple[int, int]]:
    """Yield the indices of each pair of groups that have the same grouping."""
    for first, second in combinations(range(len(groups)), 2):
        if groups[first].grouping == groups[second].grouping:
            yield first, second


def compute_record_weights(days: ArrayLike, full_weight_after: timedelta) -> np.ndarray:
    """Compute each animal's weight in a mean over animals.

    Args:
        days: The length of each animal's record in days, shape (animals,).
        full_weight_after: Records have equal weight once they last this long, or half as long as the longest. A
            shorter record is less informative about its animal, and is weighted in proportion to its length.

    Returns:
        Weights that sum to 1, shape (animals,).
    """
    lengths = np.asarray(days, float)
    full_weight_days = min(full_weight_after / timedelta(days=1), lengths.max() / 2)
    weights = np.minimum(lengths / full_weight_days, 1)
    return weights / weights.sum()


def estimate_mean_fraction(fractions: np.ndarray, sds: np.ndarray, weights: np.ndarray) -> MeanEstimate:
    """Estimate the population's mean fraction of time in each zone, with a Student's t interval on the logit scale.

    Args:
        fractions: Each animal's fraction of time in each zone, shape (animals, zones).
        sds: Their posterior standard deviations, or NaN, with the same shape.
        weights: The animals' weights, which sum to 1, shape (animals,).

    Returns:
        An estimate whose arrays have shape (zones,).
    """
    posterior_sd = np.sqrt(weights**2 @ np.nan_to_num(sds) ** 2)
    mean, margin = _compute_mean_and_margin(fractions, weights, posterior_sd)
    clipped_mean = mean.clip(1e-9, 1 - 1e-9)
    logit_margin = margin / (clipped_mean * (1 - clipped_mean))  # The delta method.
    lower = expit(logit(clipped_mean) - logit_margin)
    upper = expit(logit(clipped_mean) + logit_margin)

    # If no animal used a zone the sample has no variance, yet another animal might be resident there. The bound is
    # then Jeffreys' for 0 successes in the effective number of animals. Likewise if all were always in the zone.
    jeffreys_bound = betaincinv(0.5, 1 / (weights @ weights) + 0.5, 0.975)
    has_interval = np.isfinite(margin)
    is_never_used = has_interval & (fractions.max(axis=0) < _NEGLIGIBLE_FRACTION)
    is_always_used = has_interval & (fractions.min(axis=0) > 1 - _NEGLIGIBLE_FRACTION)
    lower = np.select([is_never_used, is_always_used], [0.0, 1 - jeffreys_bound], lower)
    upper = np.select([is_never_used, is_always_used], [jeffreys_bound, 1.0], upper)
    return MeanEstimate(mean, np.minimum(lower, mean), np.maximum(upper, mean))


def estimate_mean_logarithm(values: np.ndarray, upper_bounds: np.ndarray, weights: np.ndarray) -> MeanEstimate:
    """Estimate the population's mean logarithm of positive quantities, whose exponential is their geometric mean.

    Args:
        values: Each animal's values, such as areas, shape (animals, quantities).
        upper_bounds: The upper bounds of their 95% credible intervals, or NaN, with the same shape.
        weights: The animals' weights, which sum to 1, shape (animals,).

    Returns:
        An estimate whose arrays have shape (quantities,).
    """
    # An interval from few draws may extend down to 0, so the standard deviation comes from its upper half.
    log_sds = np.log(upper_bounds / values) / _Z_95
    # The values depend on the movement model, which is common to all animals, so their errors do not average out.
    mean, margin = _compute_mean_and_margin(np.log(values), weights, weights @ np.nan_to_num(log_sds))
    return MeanEstimate(mean, mean - margin, mean + margin)


def _compute_mean_and_margin(
    values: np.ndarray, weights: np.ndarray, posterior_sd: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the weighted mean and its 95% margin of error, which is NaN for one animal.

    The margin combines in quadrature the sampling error, by Student's t, and the `posterior_sd` of the mean.
    """
    mean = weights @ values
    if len(weights) < 2:
        return mean, np.full_like(mean, np.nan)
    effective_sample_size = 1 / (weights @ weights)
    standard_error = np.sqrt(weights @ (values - mean) ** 2 / (effective_sample_size - 1))
    sampling_margin = stdtrit(max(effective_sample_size - 1, 1), 0.975) * standard_error
    return mean, np.hypot(sampling_margin, _Z_95 * posterior_sd)
