"""Deployment intervals, and the matching of detections to them."""

from study.downloads import FISH_CODE, VUE_HEADER, build_from_downloads, format_detections
from study_files import count_detections, get_station_sequence

from finpath.io.reasons import DropReason, NoteKind

DAY = 1440  # minutes


def test_detections_match_by_serial_and_time_and_servicing_splits_deployments(open_water):
    rows = [
        ("VR2W-7", "A", 0, 100, 550, 1050),
        ("VR2W-7", "B", 200, None, 1550, 1050),
        ("7", "A", 500, None, 550, 1050),
    ]
    open_water.write_table("receivers", "receiver station start end x y", rows + rows[:1])
    open_water.write_table("servicing", "receiver start end", [(7, 40, 60), (7, 120, 130)])
    open_water.write_detections(*[(minute, 7) for minute in (0, 50, 60, 100, 200, 499, 600, 600)], (10, 8))
    study = open_water.build_study()
    assert get_station_sequence(study) == "AABBA"
    reasons = open_water.get_drop_reasons(study, "detections")
    assert list(reasons) == [3, 5, 9, 10]
    assert reasons[3] == DropReason.RECEIVER_IN_SERVICING
    assert reasons[5] == DropReason.OUTSIDE_DEPLOYMENT
    assert reasons[9] == DropReason.DUPLICATE
    deployments = study.site.deployments.sort_values("start")
    assert list(deployments["end"]) == [*map(open_water.to_time, (40, 100, 499 + 1 / 60, 600 + 1 / 60))]
    assert study.counts.values.tolist() == [["detections", 9, 5, 4], ["receivers", 4, 3, 1], ["servicing", 2, 1, 1]]


def test_bare_end_date_may_equal_next_start_date(open_water):
    rows = [
        ("R", "2020-01-01", "2020-01-03", 550, 1050),
        ("R", "2020-01-03", "2020-01-05", 550, 1050),
        ("R", "2020-01-05", "2020-01-09", 5550, 1050),
    ]
    open_water.write_table("receivers", "receiver start end x y", rows)
    open_water.write_detections(*[(DAY * day + 600, "R") for day in (2, 4, 5)])
    study = open_water.build_study()
    assert list(open_water.get_drop_reasons(study, "detections")) == [3]
    assert "R" in open_water.get_notes(study, NoteKind.UNKNOWN_MOVE_TIME)


def test_open_ended_deployment_ends_at_last_detection_of_any_tag(two_animals):
    rows = [(name, -100, None, x, 1050) for name, x in (("A", 550), ("B", 1550), ("C", 5550))]
    two_animals.write_table("receivers", "receiver start end x y", rows)
    study = two_animals.build_study(select={"animals": ["a"], "end": "2020-01-01"})
    assert list(study.site.deployments["end"]) == [two_animals.to_time(3 * DAY + 60 + 1 / 60)] * 2
    assert two_animals.get_drop_reasons(study, "receivers")[4] == DropReason.DEPLOYMENT_WITHOUT_DATA


def test_deployments_are_inferred_from_positions_in_detections(open_water):
    del open_water.inputs["receivers"]
    rows = [("fish", minute, "R", lon, 55.94) for minute, lon in ((0, -8.99), (9, -8.99), (500, -8.95))]
    open_water.write_table("detections", "animal time receiver lon lat", rows)
    study = open_water.build_study()
    assert len(study.site.deployments) == 2
    assert len(study.dropped) == 0


def test_second_export_with_fractional_seconds_is_deduplicated(tmp_path):
    second_export = VUE_HEADER + format_detections(FISH_CODE).replace(":00,", ":00.400,")
    assert count_detections(build_from_downloads(tmp_path, again=second_export)) == {FISH_CODE: 4}
