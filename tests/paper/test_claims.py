"""Verdicts depend on the scores: synthetic scores give both agreement and disagreement."""

from itertools import product

import numpy as np
import pandas as pd
import pytest

from finpath.evaluation.intervals import Interval, compute_mean_interval
from finpath.paper.array_replicates import ALGORITHMS, MISSPECIFICATIONS
from finpath.paper.arrays import check_array_claims
from finpath.paper.claims import Claim, build_claims_table, check_above, check_below, combine_verdicts
from finpath.paper.design import ARRAYS
from finpath.paper.diving import check_simulation_claims, check_thinning_claims
from finpath.paper.sensitivity import check_sensitivity_claims


def test_verdict_is_unclear_when_interval_contains_bound_or_is_nan():
    intervals = (
        Interval(-1, -2, -0.1),
        Interval(-1, -2, 0.1),
        Interval(1, 0.1, 2),
        compute_mean_interval([-1]),
        compute_mean_interval([]),
    )
    assert [check_below(interval) for interval in intervals] == ["yes", "unclear", "no", "unclear", "unclear"]
    assert [check_above(interval) for interval in intervals] == ["no", "unclear", "yes", "unclear", "unclear"]
    assert combine_verdicts(["yes", "yes"]) == "yes"
    assert combine_verdicts(["yes", "unclear"]) == "unclear"
    assert combine_verdicts(["unclear", "no"]) == "no"


def make_array_scores(sign, replicate_count):
    """Build scores in which every effect has the published direction (`sign` 1) or the opposite one (-1)."""
    rng = np.random.default_rng(1)
    methods = [("even", ""), ("coa", ""), *product(ALGORITHMS, ("exact", "particles"))]
    ranks = {"even": 0, "coa": 1, "acpf": 2, "acdcpf": 3}
    rows = []
    for array, replicate, (algorithm, solver) in product(ARRAYS.values(), range(replicate_count), methods):
        effect = sign * (0.05 * ranks[algorithm] + 0.01 * array.receivers + 0.1 * (array.arrangement == "regular"))
        total_variation = (0.5 - sign * 0.5 if algorithm == "even" else 0.5 - effect) + rng.normal(0, 0.001)
        rows.append(
            {
                "array": array.number,
                "arrangement": array.arrangement,
                "receivers": array.receivers,
                "replicate": replicate,
                "algorithm": algorithm,
                "solver": solver,
                "total_variation": total_variation,
                "range_coverage": 1 - total_variation,
                "area95_km2": 5 - total_variation,
            }
        )
    return pd.DataFrame(rows)


@pytest.mark.parametrize(("sign", "expected"), [(1, "yes"), (-1, "no")])
def test_array_verdicts_follow_scores(sign, expected):
    assert {claim.agrees for claim in check_array_claims(make_array_scores(sign, 4))} == {expected}


def test_claim_about_one_array_is_unclear_with_one_replicate():
    [claim] = [claim for claim in check_array_claims(make_array_scores(1, 1)) if "ACDCPF is best" in claim.claim]
    assert claim.agrees == "unclear"


def make_sensitivity_runs(matches_paper):
    rows = []
    for array, algorithm, misspecification in product(range(48), ALGORITHMS, MISSPECIFICATIONS):
        factor = misspecification.factor
        row = {"array": array, "replicate": 1, "algorithm": algorithm}
        if matches_paper and factor < 1 and algorithm == "acdcpf" and array % 2:
            row["outcome"] = "refused" if misspecification.guards == "on" and array < 8 else "no path"
        else:
            row["outcome"] = "mapped"
            row["area95_ratio"] = factor if matches_paper else 1 / factor
            row["largest_difference"] = min(factor, 2) - 1 if matches_paper else factor - 1
        rows.append(row | misspecification._asdict())
    return pd.DataFrame(rows)


def test_sensitivity_verdicts_follow_runs():
    matching_claims = check_sensitivity_claims(make_sensitivity_runs(matches_paper=True))
    assert [claim.ours for claim in matching_claims[:2]] == [
        "no path in 24 of 48",
        "no path in 20 of 48; 4 more refused with advice",
    ]
    assert {claim.agrees for claim in matching_claims} == {"yes"}
    assert {claim.agrees for claim in check_sensitivity_claims(make_sensitivity_runs(matches_paper=False))} == {"no"}


@pytest.mark.parametrize(("row", "expected"), [([11, 0.9, 5, 0.97, 1], "yes"), ([14, 0.85, 4, 0.9, 0.98], "no")])
def test_simulated_diving_verdicts_follow_scores(row, expected):
    columns = ["components", "variance_in_three", "silhouette_k", "accuracy_k5", "accuracy_k4"]
    assert {claim.agrees for claim in check_simulation_claims(pd.DataFrame([row] * 3, columns=columns))} == {expected}


@pytest.mark.parametrize(
    ("accuracy", "expected"), [([0.85, 0.7], ["yes", "yes"]), ([1, 1], ["no", "yes"]), ([0.6, 0.5], ["no", "no"])]
)
def test_thinning_verdicts_follow_accuracy(accuracy, expected):
    thinning = pd.DataFrame({"interval_minutes": [15.0, 30.0], "accuracy": accuracy, "f1": accuracy})
    assert [claim.agrees for claim in check_thinning_claims(thinning)] == expected


def test_claims_table_is_sorted_in_publication_order():
    table = build_claims_table(Claim(analysis, "", "", "", "yes", "") for analysis in ("D1", "A2", "S3", "A1", "S1"))
    assert list(table["analysis"]) == ["S1", "S3", "A1", "A2", "D1"]
    assert list(table)[:5] == ["analysis", "claim", "published", "ours", "agrees"]
