"""Cleaning of depth time series, and detection of clock resets."""

import numpy as np
import pandas as pd
import pytest

from finpath.errors import InputError
from finpath.qc.clock_resets import find_clock_resets


def test_depths_are_sorted_cropped_and_deduplicated(study_files):
    rows = [(8, 14), (2, 11), (2, 11), (4, 12), (4, 40), (6, 13), (6, 13.2), (-2, 0), (20, 0), (10, 99999)]
    study_files.write_table("depths", "animal time depth", [("fish", *row) for row in rows])
    study_files.write_table("animals", "animal release_time end_time lon lat", [("fish", 0, 12, -5.5, 56.5)])
    study = study_files.build_study(detection=None, movement=None)
    fish = study.animals["fish"]
    assert study.site is None
    assert fish.location == (56.5, -5.5)
    assert fish.depths["depth"].tolist() == [11, 13, 14]
    assert list(study_files.get_drop_reasons(study, "depths")) == [4, 5, 6, 8, 9, 10, 11]


def test_two_depth_records_under_one_name_are_an_error(study_files):
    study_files.write_table("depths", "time depth", [(step, depth) for depth in (10, 50) for step in range(20)])
    with pytest.raises(InputError, match=r"line 2 and .*line 22.*conflict"):
        study_files.build_study()


def test_transmitted_depths_are_used_only_without_archive(open_water):
    rows = [(name, minute, "A", 30.0 + minute) for name in ("acoustic", "archived") for minute in (0, 4)]
    open_water.write_table("detections", "animal time receiver sensor_depth", [*rows, ("acoustic", 2, "C", 99.0)])
    open_water.write_table("depths", "animal time depth", [("archived", 1, 7.0)])
    animals = open_water.build_study().animals
    assert animals["acoustic"].depths["depth"].tolist() == [30, 34]
    assert animals["acoustic"].depths_from_detections
    assert animals["archived"].depths["depth"].tolist() == [7]


@pytest.mark.parametrize(
    ("counts_by_date", "expected_count"),
    [
        ({"2000-01-03": 50, "2019-05-01": 9}, 50),
        ({"2019-05-01": 9, "2106-02-07": 1}, 1),
        ({"2000-06-01": 9, "2001-06-01": 9, "2002-12-01": 9}, 0),
        ({"2008-06-01": 9, "2019-05-01": 900}, 0),
    ],
)
def test_clock_reset_is_distinguished_from_long_study(counts_by_date, expected_count):
    dates = pd.to_datetime(list(counts_by_date)).as_unit("ns").to_numpy()
    assert find_clock_resets(np.repeat(dates, list(counts_by_date.values()))).sum() == expected_count
