from datetime import timedelta

import pytest
from sites import START, STEP, WEST, make_animal, make_grid, make_site, parse_ascii_seabed

from finpath.algorithms.containers.coa import compute_centres_of_activity
from finpath.errors import NotApplicableError

SITE = make_site(make_grid(parse_ascii_seabed(".....")), [(0, 0), (0, 4)])


def test_centres_count_each_detection_and_skip_empty_intervals():
    animal = make_animal([(7, 0), (8, 0), (9, 0), (36, 1), (37, 1), (130, 0)])
    centres = compute_centres_of_activity(SITE, animal, timedelta(hours=1))
    assert list(centres) == ["time", "x", "y", "lon", "lat", "detections"]
    assert ((centres["time"] - START) / STEP).tolist() == [7, 37, 127]
    assert (centres["x"] - WEST).tolist() == [150, 450, 50]
    assert centres["detections"].tolist() == [4, 1, 1]
    assert centres["lon"].tolist() == pytest.approx([-9] * 3, abs=0.01)


def test_animal_without_detections_is_not_applicable():
    with pytest.raises(NotApplicableError):
        compute_centres_of_activity(SITE, make_animal(), timedelta(hours=1))
