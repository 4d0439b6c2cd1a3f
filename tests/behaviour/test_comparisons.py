"""Change points, the HMM check, and comparisons of individuals, groups and sample sizes, against direct calculation."""

import itertools

import numpy as np
import pandas as pd
import pytest
from numpy.random import default_rng
from scipy import stats
from scipy.spatial.distance import pdist, squareform

from finpath.behaviour.change_points import find_change_points, segment_series
from finpath.behaviour.depth_statistics import COMPARISON_COLUMNS
from finpath.behaviour.group_tests import compare_groups, run_permanova
from finpath.behaviour.hmm_check import check_clusters_with_hmm, run_forward_backward
from finpath.behaviour.individuals import compare_individuals
from finpath.behaviour.sample_size import compute_sample_size_curves


def build_days(clusters_by_animal, rng):
    """Consecutive days with the given clusters and standard normal statistics."""
    tables = []
    for animal, clusters in enumerate(clusters_by_animal):
        starts = pd.date_range("2020-01-01", periods=len(clusters))
        table = pd.DataFrame(rng.normal(size=(len(clusters), len(COMPARISON_COLUMNS))), columns=COMPARISON_COLUMNS)
        times = {"date": starts.strftime("%Y-%m-%d"), "start": starts, "end": starts + pd.Timedelta(days=1)}
        tables.append(table.assign(animal=f"fish{animal}", cluster=clusters, **times))
    return pd.concat(tables, ignore_index=True)


def simulate_clusters(day_count, switch_probability, rng):
    return 1 + (rng.integers(2) + (rng.random(day_count) < switch_probability).cumsum()) % 2


@pytest.mark.parametrize("seed", range(3))
def test_segmentation_equals_exhaustive_search(seed):
    rng = default_rng(seed)
    values = rng.normal(size=(12, 2)) + rng.normal(0, 2, (4, 2)).repeat(3, axis=0)

    def compute_cost(edges):
        return sum(len(part) * part.var(axis=0).sum() + 3 for part in np.split(values, edges[1:-1]))

    candidates = [[0, *inner, 12] for count in range(6) for inner in itertools.combinations(range(1, 12), count)]
    expected = min((edges for edges in candidates if np.diff(edges).min() >= 2), key=compute_cost)
    assert segment_series(values, 3, 2) == expected


def test_change_point_is_dated_and_stationary_animal_has_none():
    days = build_days([[1] * 40 + [2] * 30, [1] * 70], default_rng(0)).assign(surface_share=0.0)
    days["depth_max"] += 6 * (days.cluster == 2)
    [change] = find_change_points(days, 1).itertuples()
    assert (change.animal, change.date, change.measure, change.cluster_after) == ("fish0", "2020-02-10", "depth_max", 2)


def test_forward_backward_equals_sum_over_all_paths():
    rng = default_rng(0)
    log_densities = rng.normal(size=(5, 3))
    initial, *rows = rng.dirichlet(np.ones(3), 4)
    transitions = np.array(rows)
    has_previous = np.array([False, True, True, False, True])
    paths = np.array(list(itertools.product(range(3), repeat=5)))
    priors = np.where(has_previous, transitions[np.roll(paths, 1, axis=1), paths], initial[paths])
    weights = (priors * np.exp(log_densities[np.arange(5), paths])).prod(axis=1)
    indicators = np.eye(3)[paths]
    posteriors, counts, log_likelihood = run_forward_backward(log_densities, initial, transitions, has_previous)
    assert log_likelihood == pytest.approx(np.log(weights.sum()))
    assert np.allclose(posteriors, np.average(indicators, axis=0, weights=weights))
    pair_counts = np.einsum("p,pdi,pdj->ij", weights, indicators[:, [0, 1, 3]], indicators[:, [1, 2, 4]])
    assert np.allclose(counts, pair_counts / weights.sum())


@pytest.mark.parametrize("switch_probability", [0.1, 0.5])
def test_hmm_recovers_persistence_and_corrects_mislabelled_days(switch_probability):
    rng = default_rng(0)
    truth = simulate_clusters(400, switch_probability, rng)
    clusters = np.where(np.arange(400) % 20 == 0, 3 - truth, truth)
    check = check_clusters_with_hmm(rng.normal(4 * truth[:, None], 1, (400, 4)), clusters, np.arange(400) > 0)
    summary = check.summary.iloc[0]
    assert (check.states == truth).all() and summary.agreement == 0.95 and summary.converged
    assert np.allclose(check.stay_probabilities, 1 - switch_probability, atol=0.08)
    assert (summary.bic_hmm < summary.bic_mixture) == (switch_probability < 0.5)


def test_consistency_matches_direct_calculation_and_detects_specialists():
    rng = default_rng(0)
    days = build_days([1 + (rng.random(60) < (0.1, 0.9)[animal % 2]) for animal in range(8)], rng)
    days["depth_mean"] += np.repeat(np.arange(8), 60)
    individuals, consistency = compare_individuals(days, rng)
    measures = consistency.set_index("measure")
    assert np.allclose(individuals.similarity, 1 - (individuals.share_1 - (days.cluster == 1).mean()).abs())
    cramers_v = stats.contingency.association(pd.crosstab(days.animal, days.cluster).to_numpy())
    assert measures.estimate["cramers_v"] == pytest.approx(cramers_v) and measures.p["mean_similarity"] < 0.01
    f = stats.f_oneway(*days.depth_mean.to_numpy().reshape(8, 60)).statistic
    assert measures.estimate["repeatability_depth_mean"] == pytest.approx((f - 1) / (f + 59))
    assert measures.upper["repeatability_depth_sd"] < 0.1


def test_persistent_behaviours_of_identical_animals_are_not_specialisation():
    rng = default_rng(0)
    studies = (build_days([simulate_clusters(40, 0.08, rng) for _ in range(4)], rng) for _ in range(20))
    p_values = np.array([compare_individuals(days, rng).consistency.p[0] for days in studies])
    assert (p_values < 0.05).sum() <= 3


@pytest.mark.parametrize("sizes", [(3, 3), (2, 3, 2), (1, 4)])
def test_permanova_of_one_variable_equals_exact_anova_permutation_test(sizes):
    rng = default_rng(0)
    values = rng.normal(np.repeat(range(len(sizes)), sizes))
    edges = np.cumsum(sizes)[:-1]
    result = run_permanova(squareform(pdist(values[:, None])), np.split(np.arange(len(values)), edges), rng)
    all_f = stats.f_oneway(*np.split(np.array(list(itertools.permutations(values))), edges, axis=1), axis=1).statistic
    assert result.f == pytest.approx(all_f[0]) and result.p == pytest.approx(np.mean(all_f >= all_f[0] - 1e-9))
    assert result.min_p == pytest.approx(np.mean(all_f >= all_f.max() - 1e-9))


def test_groups_are_compared_by_animal_however_many_days_they_have():
    rng = default_rng(0)
    days = build_days([[1] * 200] * 3 + [[2] * 200] * 3, rng)
    groupings = {"sex": {"F": ["fish0", "fish1", "fish2", "untagged"], "M": ["fish3", "fish4", "fish5"]}, "site": {}}
    means, tests = compare_groups(days, groupings, rng)
    assert means.share_1.tolist() == [1, 0] and means.animals.tolist() == [3, 3]
    assert tests.set_index("measure").loc["clusters", ["r2", "p", "min_p"]].tolist() == pytest.approx([1, 0.1, 0.1])


def test_sample_size_curves_match_direct_calculation():
    rng = default_rng(0)
    curves = compute_sample_size_curves(build_days([[1, 2] * 10, [1] * 20, [2] * 20], rng), rng)
    alternating = curves[curves.animal == "fish0"]
    sizes = alternating["size"]
    assert np.allclose(alternating.similarity, 1 - sizes % 2 / (2 * sizes))
    assert sizes[alternating.sufficient].min() == 4
    assert curves.similarity[curves.unit == "animals"].tolist() == pytest.approx([2 / 3, 5 / 6, 1], abs=0.02)
