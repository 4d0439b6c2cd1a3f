"""Measure how consistently animals differ in their time budgets and in their daily statistics."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from finpath.behaviour.depth_statistics import COMPARISON_COLUMNS
from finpath.behaviour.summaries import has_previous_day

MIN_DAYS_PER_ANIMAL = 5
"""An animal with fewer classified days is left out of comparisons between animals."""
MIN_BOOTSTRAP_UNITS = 5
"""Fewer animals or days give no bootstrap interval."""
RESAMPLE_COUNT = 999
_TIE_TOLERANCE = 1e-12


class Consistency(NamedTuple):
    """The comparison of animals. docs/behaviour-descriptors.md defines the columns."""

    individuals: pd.DataFrame
    consistency: pd.DataFrame


def compute_similarity(budgets: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Compute the proportional similarity 1 − Σ|p − q| / 2 of fractions that sum to 1 along the last axis."""
    return 1 - np.abs(budgets - reference).sum(axis=-1) / 2


def select_comparable_days(days: pd.DataFrame) -> pd.DataFrame:
    """Return the rows of the classified `days` whose animal has at least `MIN_DAYS_PER_ANIMAL`."""
    return days[days.groupby("animal").date.transform("size") >= MIN_DAYS_PER_ANIMAL]


def compare_individuals(days: pd.DataFrame, rng: np.random.Generator) -> Consistency:
    """Compare each animal's time budget with the pooled one, and estimate the repeatability of daily statistics.

    The null model gives every animal the pooled Markov chain of clusters. Independent days would find specialists
    wherever behaviours last for several days.

    Args:
        days: The result of `select_comparable_days` for at least two animals, with animal, start, end, cluster and
            `COMPARISON_COLUMNS`.
        rng: The source of null simulations and bootstrap samples.

    Returns:
        A table of animals, and a table of measures over all animals. With one cluster there are no similarities.
    """
    animal_indices, animals = pd.factorize(days.animal)
    labels, cluster_ids = pd.factorize(days.cluster, sort=True)
    counts = pd.crosstab(animal_indices, labels).to_numpy()
    individuals = pd.DataFrame({"animal": animals, "days": counts.sum(axis=1)})
    individuals[[f"share_{cluster_id}" for cluster_id in cluster_ids]] = _normalise_counts(counts)
    rows: list[dict[str, Any]] = []
    if len(cluster_ids) > 1:
        null_counts = _simulate_counts(labels, animal_indices, has_previous_day(days).to_numpy(), rng)
        similarities = _compute_pooled_similarity(counts)
        null_similarities = _compute_pooled_similarity(null_counts)
        individuals["similarity"] = similarities
        individuals["similarity_expected"] = null_similarities.mean(axis=0)
        individuals["p"] = _compute_upper_tail(-similarities, -null_similarities)
        for measure, estimate, null_estimates, sign in (
            ("mean_similarity", similarities.mean(), null_similarities.mean(axis=1), -1),
            ("cramers_v", _compute_cramers_v(counts), _compute_cramers_v(null_counts), 1),
        ):
            p_value = _compute_upper_tail(sign * estimate, sign * null_estimates)
            rows.append({"measure": measure, "estimate": estimate, "expected": null_estimates.mean(), "p": p_value})
    rows += [_estimate_repeatability(days[column], animal_indices, rng) for column in COMPARISON_COLUMNS]
    return Consistency(
        individuals, pd.DataFrame(rows, columns=["measure", "estimate", "lower", "upper", "expected", "p"])
    )


def _normalise_counts(counts: np.ndarray) -> np.ndarray:
    return counts / counts.sum(axis=-1, keepdims=True)


def _compute_pooled_similarity(counts: np.ndarray) -> np.ndarray:
    """Return each animal's similarity to the pooled time budget, given counts of shape (..., animals, clusters)."""
    return compute_similarity(_normalise_counts(counts), _normalise_counts(counts.sum(axis=-2, keepdims=True)))


def _compute_cramers_v(counts: np.ndarray) -> np.ndarray:
    """Return Cramér's V of counts of shape (..., animals, clusters). A cluster without days adds nothing to it."""
    margin_products = counts.sum(axis=-1, keepdims=True) * counts.sum(axis=-2, keepdims=True)
    phi_squared = (counts**2 / np.maximum(margin_products, 1)).sum(axis=(-2, -1)) - 1
    return np.sqrt(np.maximum(phi_squared, 0) / (min(counts.shape[-2:]) - 1))


def _compute_upper_tail(observed: np.ndarray, simulated: np.ndarray) -> np.ndarray:
    """Return the Monte Carlo p-value of a value at least as high as `observed`. Simulations are along axis 0."""
    return ((simulated >= observed - _TIE_TOLERANCE).sum(axis=0) + 1) / (len(simulated) + 1)


def _simulate_counts(
    labels: np.ndarray, animal_indices: np.ndarray, has_previous: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Simulate the pooled Markov chain, and return day counts of shape (simulations, animals, clusters)."""
    frequencies = np.bincount(labels) / len(labels)
    # One transition's worth of the overall frequencies defines the row of a cluster that no day follows.
    transition_counts = np.tile(frequencies, (len(frequencies), 1))
    np.add.at(transition_counts, (labels[:-1][has_previous[1:]], labels[has_previous]), 1)
    cumulative_transitions = _normalise_counts(transition_counts).cumsum(axis=1)[:, :-1]
    counts = np.zeros((RESAMPLE_COUNT, animal_indices.max() + 1, len(frequencies)), int)
    simulation_indices = np.arange(RESAMPLE_COUNT)
    states = np.zeros(RESAMPLE_COUNT, int)
    for animal_index, continues_animal in zip(animal_indices, np.diff(animal_indices, prepend=-1) == 0, strict=True):
        # The chain runs on across a gap in the record, since restarting it would understate the persistence.
        thresholds = cumulative_transitions[states] if continues_animal else frequencies.cumsum()[:-1]
        states = (rng.random((RESAMPLE_COUNT, 1)) > thresholds).sum(axis=1)
        counts[simulation_indices, animal_index, states] += 1
    return counts


def _estimate_repeatability(
    values: pd.Series, animal_indices: np.ndarray, rng: np.random.Generator
) -> dict[str, str | float]:
    """Return a row with the intraclass correlation of `values`, and a 95% interval from resampling animals."""
    summaries = values.groupby(animal_indices).agg(["size", "mean", "var"]).to_numpy().T
    row: dict[str, str | float] = {"measure": f"repeatability_{values.name}"}
    if np.ptp(values) < 1e-9:
        return row
    row["estimate"] = float(_compute_intraclass_correlation(*summaries))
    animal_count = summaries.shape[1]
    if animal_count >= MIN_BOOTSTRAP_UNITS:
        samples = summaries[:, rng.integers(animal_count, size=(RESAMPLE_COUNT, animal_count))]
        row["lower"], row["upper"] = np.quantile(_compute_intraclass_correlation(*samples), [0.025, 0.975])
    return row


def _compute_intraclass_correlation(sizes: np.ndarray, means: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """Return the fraction of variance between animals, by unbalanced one-way ANOVA. Animals are along the last axis."""
    animal_count = sizes.shape[-1]
    total_size = sizes.sum(axis=-1)
    grand_mean = np.average(means, axis=-1, weights=sizes, keepdims=True)
    mean_square_between = (sizes * (means - grand_mean) ** 2).sum(axis=-1) / (animal_count - 1)
    mean_square_within = ((sizes - 1) * variances).sum(axis=-1) / (total_size - animal_count)
    effective_size = (total_size - (sizes**2).sum(axis=-1) / total_size) / (animal_count - 1)
    variance_between = np.maximum(mean_square_between - mean_square_within, 0) / effective_size
    return variance_between / np.maximum(variance_between + mean_square_within, np.finfo(float).tiny)
