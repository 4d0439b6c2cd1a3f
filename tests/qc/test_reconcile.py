"""Dropping of unreachable detections in a study, and the diagnosis when there are too many."""

import re

import numpy as np
import pytest
import shapely
from study_files import get_station_sequence

from finpath.errors import InputError
from finpath.io.reasons import NoteKind


def test_fewest_detections_are_dropped_and_check_can_be_disabled(open_water):
    at_station_a = [(minute, "A") for minute in range(4, 60, 2)]
    open_water.write_detections((0, "C"), (2, "C"), *at_station_a, (30.2, "C"), (200, "C"))
    study = open_water.build_study()
    assert get_station_sequence(study) == "A" * 28 + "C"
    assert all("unreachable" in reason for reason in open_water.get_drop_reasons(study, "detections").values())
    assert len(open_water.build_study(reconcile={"unreachable": "keep"}).dropped) == 0
    assert "1 of its 32" in open_water.get_notes(study, NoteKind.ISOLATED_DETECTIONS)["fish"]
    assert get_station_sequence(open_water.build_study(reconcile={"isolated": "drop"})) == "A" * 28


def test_distance_is_measured_around_land(open_water):
    open_water.write_detections((0, "A"), (2, "A"), (8, "B"))
    assert get_station_sequence(open_water.build_study()) == "AAB"
    open_water.write_polygons("land", shapely.box(1040, 150, 1045, 2000))
    assert get_station_sequence(open_water.build_study()) == "AA"


def test_one_long_step_may_contain_disjoint_ranges(open_water):
    open_water.write_detections((0, "A"), (5, "B"), (6, "A"))
    assert get_station_sequence(open_water.build_study(time_step="20min", movement={"mobility": 700})) == "ABA"


def test_error_for_too_many_unreachable_suggests_sufficient_settings(open_water):
    open_water.write_detections(*[(2 * step, "AB"[step // 3 % 2]) for step in range(90)])
    with pytest.raises(InputError, match="too many to be false") as error:
        open_water.build_study()
    mobility = float(re.search(r"mobility: (\d+)", str(error.value))[1])
    detection_range = float(re.search(r"range: (\d+)", str(error.value))[1])
    assert 600 <= mobility <= 700
    assert 300 < detection_range < 420
    assert len(open_water.build_study(movement={"mobility": mobility}).dropped) == 0
    assert len(open_water.build_study(detection={"range": detection_range}).dropped) == 0


def test_error_names_disconnected_receivers(open_water):
    open_water.write_polygons("land", shapely.box(3000, 0, 3010, 2000))
    open_water.write_detections(*[(10 * step, "C" if step > 30 else "A") for step in range(50)])
    with pytest.raises(InputError, match=r"receiver C, which no water joins to receiver A.*grid\.cell_size: 50"):
        open_water.build_study()


def set_up_shuttling_fish(study_files, receivers):
    """Return the detections of a fish that visits each receiver in turn for ten minutes, every two hours."""
    study_files.write_raster(np.full((20, 120), 40.0))
    study_files.write_receivers(**{name: (550 + 2500 * index, 1050) for index, name in enumerate(receivers)})
    visits = [*receivers, *receivers[-2:0:-1]] * 4
    return [(120 * index + minute, name) for index, name in enumerate(visits) for minute in range(0, 10, 2)]


def test_diagnosis_names_receiver_with_wrong_clock(study_files):
    rows = set_up_shuttling_fish(study_files, "ABCDE")
    study_files.write_detections(*[(minute + 120 if name == "C" else minute, name) for minute, name in rows])
    with pytest.raises(InputError, match="Without receiver C nearly all") as error:
        study_files.build_study()
    assert "mobility:" not in str(error.value)
    study = study_files.build_study(reconcile={"stop_above": 0.5})
    assert "receiver C" in study_files.get_notes(study, NoteKind.SUSPECTED_CAUSE)["study"]
    study_files.write_detections(*rows)
    with pytest.raises(InputError, match=r"false\. They would fit with movement.mobility"):
        study_files.build_study(movement={"mobility": 15}, grid={"cell_size": 100}, time_step="15min")


def test_diagnosis_names_file_with_wrong_time_zone(study_files):
    rows = set_up_shuttling_fish(study_files, "ABCDE")
    shifted_rows = [("fish", minute + 120, name) for minute, name in rows if name in "BD"]
    study_files.write_table("local", "animal time receiver", shifted_rows)
    study_files.write_detections(*[(minute, name) for minute, name in rows if name not in "BD"])
    study_files.inputs["detections"] = ["detections.csv", study_files.inputs.pop("local")]
    with pytest.raises(InputError, match=r"local.csv nearly all would fit: check its clock"):
        study_files.build_study()
