"""Test whether groups of animals differ in their time budgets and daily statistics, with the animal as the unit."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.spatial.distance import pdist, squareform
lazy from scipy.stats import permutation_test

from finpath.behaviour.depth_statistics import COMPARISON_COLUMNS

type Groupings = Mapping[str, Mapping[str, Sequence[str]]]
"""The animals' names by grouping and group, such as {"sex": {"F": ["a", "b"], "M": ["c", "d"]}}."""

_MAX_PERMUTATIONS = 9999  # The test is exact if there are no more distinct assignments.
_BATCH_SIZE = 200


class GroupComparison(NamedTuple):
    """The comparison of groups. docs/behaviour-descriptors.md defines the columns."""

    means: pd.DataFrame
    tests: pd.DataFrame


class Permanova(NamedTuple):
    """The result of a permutational analysis of variance."""

    f: float
    r2: float
    p: float
    min_p: float
    """The smallest p-value among the assignments that were tried."""


def compare_groups(days: pd.DataFrame, groupings: Groupings, rng: np.random.Generator) -> GroupComparison | None:
    """Compare the groups of each grouping by PERMANOVA of the animals' time budgets, and ANOVA of their means.

    Args:
        days: The result of `select_comparable_days`, with animal, cluster and `COMPARISON_COLUMNS`.
        groupings: The groups. Animals without days are ignored.
        rng: The source of permutations.

    Returns:
        The groups' means and the tests, or None if no grouping has two groups and more animals than groups.
    """
    budgets = pd.crosstab(days.animal, days.cluster, normalize="index").add_prefix("share_")
    animal_means = budgets.join(days.groupby("animal")[list(COMPARISON_COLUMNS)].mean())
    # For fractions that sum to 1, the Bray-Curtis dissimilarity is half of the city-block distance.
    distances_by_measure = {"clusters": squareform(pdist(budgets, "braycurtis"))}
    distances_by_measure |= {column: squareform(pdist(animal_means[[column]])) for column in COMPARISON_COLUMNS}
    mean_rows = []
    test_rows = []
    for grouping, groups in groupings.items():
        all_indices = {group: np.flatnonzero(animal_means.index.isin(names)) for group, names in groups.items()}
        indices_by_group = {group: indices for group, indices in all_indices.items() if len(indices)}
        animal_count = sum(map(len, indices_by_group.values()))
        if not 1 < len(indices_by_group) < animal_count:
            continue
        for group, indices in indices_by_group.items():
            means = animal_means.iloc[indices].mean().to_dict()
            mean_rows.append({"grouping": grouping, "group": group, "animals": len(indices), **means})
        for measure, distances in distances_by_measure.items():
            result = run_permanova(distances, list(indices_by_group.values()), rng)
            test_rows.append({"grouping": grouping, "measure": measure, "animals": animal_count, **result._asdict()})
    return GroupComparison(pd.DataFrame(mean_rows), pd.DataFrame(test_rows)) if test_rows else None


def run_permanova(distances: np.ndarray, groups: list[np.ndarray], rng: np.random.Generator) -> Permanova:
    """Test for a difference between groups by permutation. With one variable's distances this is one-way ANOVA.

    Args:
        distances: Pairwise distances, shape (animals, animals).
        groups: The indices into `distances` of each group's animals.
        rng: The source of permutations.

    Returns:
        The pseudo-F, the fraction of the sum of squares between groups, and p-values. NaN if all distances are 0.
    """
    squared_distances = distances**2

    def compute_sum_of_squares(indices: np.ndarray) -> np.ndarray:
        pair_terms = squared_distances[indices[..., :, None], indices[..., None, :]]
        return pair_terms.sum(axis=(-2, -1)) / (2 * indices.shape[-1])

    def compute_r2(*samples: np.ndarray, axis: int) -> np.ndarray:
        within = sum(compute_sum_of_squares(np.moveaxis(sample, axis, -1).astype(int)) for sample in samples)
        # Rounding keeps equivalent assignments tied.
        return np.round(1 - within / total, 10)

    all_indices = np.concatenate(groups)
    total = compute_sum_of_squares(all_indices)
    if total < 1e-18:
        return Permanova(np.nan, np.nan, np.nan, np.nan)
    # SciPy needs two values in each sample, so whole orderings are permuted if a group has one animal.
    group_edges = np.cumsum([len(group) for group in groups])[:-1]
    has_single_animal = min(map(len, groups)) == 1

    def compute_ordering_r2(ordering: np.ndarray, axis: int) -> np.ndarray:
        return compute_r2(*np.split(ordering, group_edges, axis), axis=axis)

    result = permutation_test(
        [all_indices] if has_single_animal else groups,
        compute_ordering_r2 if has_single_animal else compute_r2,
        permutation_type="pairings" if has_single_animal else "independent",
        vectorized=True,
        n_resamples=_MAX_PERMUTATIONS,
        batch=_BATCH_SIZE,
        alternative="greater",
        rng=rng,
    )
    r2 = float(result.statistic)
    degrees_ratio = (len(all_indices) - len(groups)) / (len(groups) - 1)
    min_p = np.mean(result.null_distribution == result.null_distribution.max())
    f = degrees_ratio * r2 / (1 - r2) if r2 < 1 else np.inf
    return Permanova(f, r2, float(result.pvalue), float(min(min_p, result.pvalue)))
