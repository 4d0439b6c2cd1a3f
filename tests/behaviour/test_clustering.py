from itertools import product

import numpy as np
import pandas as pd
import pytest
from behaviour.diving_records import TROPICAL_SITE, compute_accuracy, simulate_record
from numpy.random import default_rng
from numpy.testing import assert_allclose
from sklearn.cluster import KMeans

from finpath.behaviour import summaries
from finpath.behaviour.agreement import score_labels
from finpath.behaviour.kmeans import fit_kmeans
from finpath.behaviour.pandas_api import classify_depths
from finpath.behaviour.pca import fit_pca
from finpath.behaviour.select_k import choose_k, compute_k_curves
from finpath.behaviour.separation import compute_capped_distances, compute_pair_silhouette, compute_silhouette
from finpath.behaviour.stability import bootstrap_clusters
from finpath.simulation.diving import BEHAVIOURS, PUBLISHED_BEHAVIOURS


@pytest.mark.parametrize("seed", range(4))
def test_kmeans_matches_exhaustive_search(seed):
    points = default_rng(seed).normal(size=(8, 3))
    is_member = np.array(list(product(range(3), repeat=8)))[:, :, None] == np.arange(3)
    sums = np.einsum("pnk,nd->pkd", is_member, points)
    between_sum_of_squares = ((sums**2).sum(axis=2) / np.maximum(is_member.sum(axis=1), 1)).sum(axis=1)
    assert fit_kmeans(points, 3, default_rng(0)).wss == pytest.approx((points**2).sum() - between_sum_of_squares.max())


def test_kmeans_has_lower_wss_than_lloyds_algorithm():
    points = default_rng(0).normal(size=(60, 19))
    assert fit_kmeans(points, 7, default_rng(0)).wss < KMeans(7, n_init=50, random_state=0).fit(points).inertia_


@pytest.mark.parametrize("first_cluster_size", [1, 2, 20, 40])
def test_pair_silhouette_matches_scikit_learn(first_cluster_size):
    labels = (np.arange(40) >= first_cluster_size).astype(int)
    distances = compute_capped_distances(default_rng(0).normal(size=(40, 6)) + labels[:, None])
    assert_allclose(compute_pair_silhouette(distances, labels), compute_silhouette(distances, labels), atol=1e-6)


def test_pca_retains_components_by_variance_kaiser_rule_or_count():
    values = default_rng(0).normal(size=(50, 6)) @ default_rng(1).normal(size=(6, 12))
    eigenvalues = np.linalg.eigvalsh(np.corrcoef(values.T))[::-1]
    retained_counts = {
        components: len(fit_pca(values, 0.9, components).eigenvectors) for components in (None, "kaiser", 2, 10)
    }
    assert retained_counts == {
        None: (eigenvalues.cumsum() < 10.8).sum() + 1,
        "kaiser": (eigenvalues >= 1).sum(),
        2: 2,
        10: 6,
    }


@pytest.mark.parametrize(
    "behaviours",
    [("gliding", "bounce diving"), ("resting", "surface", "diel migration"), PUBLISHED_BEHAVIOURS, tuple(BEHAVIOURS)],
    ids=len,
)
def test_k_auto_recovers_simulated_behaviours(behaviours):
    diving = simulate_record(20 * len(behaviours), 5, behaviours)
    result = classify_depths(diving.depths[::2], **TROPICAL_SITE)
    assert len(result.clusters) == len(behaviours)
    assert compute_accuracy(diving.truth, result.days) == 1
    assert result.depth_statistics.groupby(result.days.cluster).depth_mean.mean().is_monotonic_increasing


def test_k_auto_selects_one_cluster_for_noise():
    assert choose_k(compute_k_curves(default_rng(0).normal(size=(80, 19)), default_rng(0))) == 1


def test_gap_statistic_selects_five_well_separated_clusters():
    points = default_rng(0).normal(size=(5, 6)).repeat(12, axis=0) + default_rng(1).normal(0, 0.1, (60, 6))
    curves = compute_k_curves(points, default_rng(0))
    assert curves.k[curves.gap >= curves.gap.shift(-1) - curves.gap_se.shift(-1)].iloc[0] == choose_k(curves) == 5


def test_stability_is_low_between_clusters_and_zero_for_singleton():
    points = np.r_[default_rng(0).normal(-1, 0.2, 30), default_rng(1).normal(1, 0.2, 30), 0, 50][:, None]
    _, stability = bootstrap_clusters(points, fit_kmeans(points, 3, default_rng(0)).labels, default_rng(0))
    assert stability[60] < 0.8 < np.median(stability[:60])
    assert stability[61] == 0


def test_score_labels_matches_labels_and_counts_missing_day_as_wrong():
    scores = score_labels([*"aaaabbb", None], [7, 7, 7, 2, 2, 2, None, 7])
    assert_allclose(scores[["precision", "recall", "f1"]], [[1, 3 / 4, 6 / 7], [2 / 3, 2 / 3, 2 / 3]])
    assert scores.accuracy[0] == 5 / 7


def test_bouts_and_transitions_break_at_gaps_and_between_animals():
    start = pd.date_range("2020-01-01", periods=9)
    clusters = pd.array([1, 2, 2, 1, None, 1, 1, 1, 2], "Int64")
    days = pd.DataFrame({"animal": [*"aaaaaaabb"], "cluster": clusters, "name": "", "start": start})
    days = days.assign(date=start.astype(str), end=start + pd.Timedelta(days=1))
    bouts = summaries.find_bouts(days)
    assert bouts.days.tolist() == [1, 2, 1, 2, 1, 1]
    assert bouts.censored.tolist() == [True, False, True, True, True, True]
    transitions = summaries.count_transitions(days, 2)
    assert transitions.days.tolist() == [1, 2, 1, 1]
    assert_allclose(transitions.probability, [1 / 3, 2 / 3, 1 / 2, 1 / 2])
