"""Run the replicates of S2, S3 and D1 on shortened simulations."""

import pytest

from finpath.paper import design
from finpath.paper.array_replicates import MISSPECIFICATIONS, run_trials
from finpath.paper.diving_replicates import score_diving_replicate
from finpath.paper.scenarios import ArrayScenario


@pytest.fixture(scope="module")
def array_results():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(design, "WALK_STEPS", 150)
        return run_trials(ArrayScenario(design.BASIN, 12), replicate_count=2, full_replicate_count=1)


def test_algorithms_that_use_more_data_are_more_accurate(array_results):
    scores = array_results.scores
    by_algorithm = scores[scores["solver"] != "particles"].groupby("algorithm")
    total_variation = by_algorithm["total_variation"].mean()
    mean_error = by_algorithm["mean_error"].mean()
    assert total_variation["acdcpf"] < total_variation["acpf"] < total_variation["even"]
    assert mean_error["acdcpf"] < mean_error["acpf"] < mean_error["coa"]
    assert by_algorithm["coverage"].mean()[["acpf", "acdcpf"]].min() > 0.85


def test_solvers_agree_and_only_full_replicates_run_every_variant(array_results):
    errors = array_results.scores.pivot(index=["replicate", "algorithm"], columns="solver", values="mean_error")
    paired_errors = errors[["exact", "particles"]].dropna()
    assert list(paired_errors.index) == [(1, "acdcpf"), (1, "acpf")]
    assert paired_errors["particles"].to_numpy() == pytest.approx(paired_errors["exact"], rel=0.1)
    assert array_results.sensitivity.groupby("replicate").size().to_dict() == {1: 2 * len(MISSPECIFICATIONS), 2: 4}


def test_map_distance_increases_with_overestimation_factor(array_results):
    runs = array_results.sensitivity.query("replicate == 1 and algorithm == 'acpf' and factor > 1")
    for _, map_distances in runs.groupby("parameter")["moved"]:
        assert map_distances.is_monotonic_increasing
        assert map_distances.min() > 0.01


def test_reconciliation_and_outliers_prevent_no_path_failure(array_results):
    runs = array_results.sensitivity.query(
        "parameter == 'movement.mobility' and factor == 0.25 and algorithm == 'acdcpf'"
    )
    outcomes = runs.set_index("guards")["outcome"]
    assert outcomes["off"] == "no path"
    assert outcomes["on"] != "no path"


def test_arrays_use_independent_walks_except_for_the_illustrated_replicate():
    first = ArrayScenario(design.BASIN, 1)
    second = ArrayScenario(design.BASIN, 12)
    assert (len(first.deployments), len(second.deployments)) == (5, 25)
    assert first.simulate_animal("a", 0).truth.equals(second.simulate_animal("a", 0).truth)
    assert not first.simulate_animal("a", 1).truth.equals(second.simulate_animal("a", 1).truth)


def test_diving_replicate_is_most_accurate_at_the_true_cluster_count(monkeypatch):
    monkeypatch.setattr(design, "DIVING_DAYS", 50)
    scores = score_diving_replicate(1)
    assert scores["accuracy_k5"] < scores["accuracy_k4"]
    assert scores["accuracy_k4"] > 0.9
