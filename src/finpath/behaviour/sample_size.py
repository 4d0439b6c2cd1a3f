"""Measure how closely shorter records, or fewer animals, reproduce the time budget of all the data."""

import numpy as np
import pandas as pd

from finpath.behaviour.individuals import RESAMPLE_COUNT, compute_similarity

_TARGET_SIMILARITY = 0.9
_MIN_ANIMALS = 3
_MAX_SIZE_COUNT = 400  # Longer records are evaluated at this many sizes, in geometric progression.


def compute_sample_size_curves(days: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """Compute the proportional similarity of subsamples to the full data, with the clusters held fixed.

    Days are subsampled as every block of consecutive classified days, as a shorter deployment would give them.

    Args:
        days: The result of `select_comparable_days`, with animal and cluster.
        rng: The source of subsets of animals.

    Returns:
        unit (`days`, or `animals` if there are at least three), animal (empty for `animals`), size, the mean
        similarity and its 5% (lower) and 95% (upper) quantiles, and whether the mean is `sufficient`: at least 0.9 at
        this size and all larger ones.
    """
    indicators = pd.get_dummies(days.cluster, dtype=float)
    curves = []
    for animal, animal_indicators in indicators.groupby(days.animal):
        cumulative_counts = np.cumulative_sum(animal_indicators.to_numpy(), axis=0, include_initial=True)
        day_count = len(animal_indicators)
        sizes = np.arange(1, day_count + 1)
        if day_count > _MAX_SIZE_COUNT:
            sizes = np.unique(np.geomspace(1, day_count, _MAX_SIZE_COUNT).round().astype(int))
        budgets = {size: (cumulative_counts[size:] - cumulative_counts[:-size]) / size for size in sizes.tolist()}
        curves.append(_build_curve("days", str(animal), budgets))
    animal_budgets = indicators.groupby(days.animal).mean().to_numpy()
    if len(animal_budgets) >= _MIN_ANIMALS:
        orderings = rng.permuted(np.tile(np.arange(len(animal_budgets)), (RESAMPLE_COUNT, 1)), axis=1)
        cumulative_budgets = animal_budgets[orderings.T].cumsum(axis=0)
        budgets = {size: sums / size for size, sums in enumerate(cumulative_budgets, 1)}
        curves.append(_build_curve("animals", "", budgets))
    return pd.concat(curves, ignore_index=True)


def _build_curve(unit: str, animal: str, budgets_by_size: dict[int, np.ndarray]) -> pd.DataFrame:
    """Summarise time budgets of shape (subsamples, clusters) by ascending size. The largest size is the full data."""
    full_budget = budgets_by_size[max(budgets_by_size)][0]
    rows = []
    for size, budgets in budgets_by_size.items():
        similarities = compute_similarity(budgets, full_budget)
        rows.append((unit, animal, size, similarities.mean(), *np.quantile(similarities, [0.05, 0.95])))
    curve = pd.DataFrame(rows, columns=["unit", "animal", "size", "similarity", "lower", "upper"])
    return curve.assign(sufficient=curve.similarity[::-1].cummin() >= _TARGET_SIMILARITY - 1e-9)
