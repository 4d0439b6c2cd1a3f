"""Receivers with mirrored coordinates, and stations that share a name."""

import pandas as pd
import pytest

from finpath.io.reasons import NoteKind
from finpath.qc.mirrored_positions import find_mirrored_receivers


def find_errors(*positions):
    deployments = pd.DataFrame(positions, columns=["lon", "lat"]).assign(file="receivers.csv")
    deployments = deployments.assign(receiver=[f"R{index}" for index in deployments.index], line=deployments.index + 2)
    return [finding.message for finding in find_mirrored_receivers(deployments)]


@pytest.mark.parametrize(
    ("position", "expected_text"),
    [
        ((25.72, -79.31), "swapped for receiver R2."),
        ((79.31, 25.72), "longitude has the wrong sign for receiver R2."),
        ((-79.31, -25.72), "latitude has the wrong sign for receiver R2."),
    ],
)
def test_mirrored_receiver_is_named(position, expected_text):
    (message,) = find_errors((-79.3, 25.7), (-79.2, 25.7), position)
    assert expected_text in message


@pytest.mark.parametrize(
    "positions",
    [
        [(-4.0, 51.3), (-4.1, 51.3), (4.0, 51.3)],
        [(179.9, -17.6), (179.8, -17.6), (-179.9, -17.6)],
        [(35.0, 35.2), (35.2, 35.0), (35.3, 35.0)],
        [(-79.3, 25.7), (-63.5, 44.5), (151.2, -33.9)],
        [(float("nan"), float("nan"))],
    ],
)
def test_real_arrays_are_not_flagged(positions):
    assert find_errors(*positions) == []


@pytest.mark.parametrize(
    ("second_project", "second_x", "expected_stations", "has_note"),
    [("Q", 5850, {"S (P)", "S (Q)"}, True), ("Q", 650, {"S"}, False), ("P", 5850, {"S"}, True)],
)
def test_station_name_is_qualified_only_across_projects_and_places(
    open_water, second_project, second_x, expected_stations, has_note
):
    rows = [("A", "S", "P", -1e4, 1e5, 550, 1050), ("B", "S", second_project, -1e4, 1e5, second_x, 1050)]
    open_water.write_table("receivers", "receiver station project start end x y", rows)
    open_water.write_detections((0, "A"), (2, "A"))
    study = open_water.build_study()
    assert set(study.site.deployments["station"]) == set(study.zones.names) == expected_stations
    assert bool(open_water.get_notes(study, NoteKind.SHARED_STATION_NAME)) == has_note
