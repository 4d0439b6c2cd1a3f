import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats
from sites import START, STEP, make_animal, make_grid, parse_ascii_seabed

from finpath.config import Config
from finpath.errors import InputError
from finpath.evaluation.maps import (
    compute_patter_skills,
    compute_range_overlap,
    compute_total_variation,
    compute_true_use,
    map_scores,
)
from finpath.evaluation.skill import mapped_times, skill
from finpath.evaluation.tracks import track_scores
from finpath.results.estimate import DailyUse, Estimate
from finpath.seeding import generator


def make_track(steps, x, y, **extra_columns):
    return pd.DataFrame({"time": START + np.array(steps) * STEP, "x": x, "y": y, **extra_columns})


def test_track_scores_use_only_times_in_both_tables():
    truth = make_track([0, 1, 2, 3], [99, 0, 0, 10], 0)
    track = make_track([1, 2, 3, 4], [3, 0, 10, 99], [4, 1, 12, 0], radius95=[5, 2, 11, 99])
    assert track_scores(track, truth) == {"mean_error": 6, "median_error": 5, "coverage": 2 / 3, "mean_radius95": 6}


@pytest.mark.parametrize(("true_steps", "message"), [([0, 0], "one animal"), ([5, 6], "no time in common")])
def test_track_scores_reject_duplicate_or_disjoint_true_times(true_steps, message):
    with pytest.raises(InputError, match=message):
        track_scores(make_track([0, 1], 0, 0), make_track(true_steps, 0, 0))


def test_map_scores_match_closed_form_values():
    estimate = np.array([[0.4, 0.3, 0.28, 0.02, np.nan]])
    truth = np.array([[6, 1, 0, 3, np.nan]])
    assert map_scores(estimate, truth) == pytest.approx(
        {
            "total_variation": 0.48,
            "overlap50": 1 / 2,
            "overlap95": 2 / 4,
            "range_coverage": 0.7,
            "mb": 0,
            "me": 0.24,
            "rmse": np.sqrt((0.2**2 + 0.28**2) / 2),
            "R": 1 - 6 * 6 / (4 * 15),
            "d": 1 - 0.96 / 1.6,
        }
    )


def test_index_of_agreement_is_negative_when_error_exceeds_reference_deviation():
    assert compute_patter_skills(np.array([0.0, 1.0]), np.array([0.6, 0.4]))["d"] == pytest.approx(0.4 / 1.2 - 1)


@pytest.mark.parametrize("seed", range(3))
def test_map_scores_are_invariant_to_cell_order_with_ties(seed):
    rng = generator(seed)
    estimate = rng.poisson(2, 60)
    truth = rng.poisson(1, 60)
    order = rng.permutation(60)
    scores = map_scores(estimate, truth)
    assert scores == pytest.approx(map_scores(estimate[order], truth[order]))
    assert scores["R"] == pytest.approx(stats.spearmanr(estimate, truth).statistic)
    assert compute_range_overlap(truth, truth, 1) == 1


def test_total_variation_counts_use_on_the_other_maps_land():
    assert compute_total_variation(np.array([0.5, 0.5]), np.array([1, np.nan])) == 0.5


def test_true_use_rejects_positions_outside_water():
    grid = make_grid(parse_ascii_seabed("#."))
    with pytest.raises(InputError, match="2 of 3"):
        compute_true_use(grid, make_track([0, 1, 2], *grid.centres([0, 1, 5])))


def test_skill_scores_only_mapped_steps():
    grid = make_grid(parse_ascii_seabed("..."))
    truth = make_track(range(5), *grid.centres([0, 1, 1, 2, 0]))
    use = DailyUse(np.array([START], "M8[D]"), sparse.csr_array([[0.0, 2, 1]]))
    times = mapped_times(make_animal(detections=[(1, 0), (3, 0)], depths=[50] * 5), "acdc", Config())
    assert skill(Estimate(use), truth, grid, times)["total_variation"] == 0
    scores = skill(Estimate(use, track=truth[1:4].assign(y=truth["y"] + 7)), truth, grid)
    assert (scores["total_variation"], scores["mean_error"]) == (0, 7)
