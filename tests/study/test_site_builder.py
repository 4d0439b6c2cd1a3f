"""Positions on the grid, and the independence of the grid from false records."""

import numpy as np
import pandas as pd
import pytest
import shapely
from sites import NORTH, WEST
from study.downloads import FISH_CODE, build_from_downloads
from study_files import count_detections, get_station_sequence

from finpath.errors import InputError
from finpath.io.reasons import NoteKind


def test_receivers_and_releases_outside_water_are_snapped_or_dropped(study_files):
    study_files.write_raster(np.where(np.arange(60) < 30, 40.0, 0) * np.ones((20, 1)))
    study_files.write_receivers(A=(2550, 1050), S=(3300, 1050), L=(5500, 1050), N=(2550, -150), F=(2550, -900))
    study_files.write_detections(*[(60 * index, name) for index, name in enumerate("ASLNF")])
    study_files.write_table("animals", "animal release_time x y", [("fish", -60, 3040, 550), ("other", 0, 500, 9000)])
    with pytest.raises(InputError, match="2 of the 3 receivers that heard an animal are on dry land"):
        study_files.build_study()
    study = study_files.build_study(grid={"snap": 1000})
    assert get_station_sequence(study) == "ASN"
    reasons = study_files.get_drop_reasons(study, "detections")
    assert "on land" in reasons[4]
    assert "off the grid" in reasons[6]
    assert list(study_files.get_drop_reasons(study, "receivers")) == [4, 6]
    assert "moved 301 m" in study_files.get_notes(study, NoteKind.RECEIVER_MOVED)["S"]
    assert study.animals["fish"].release_xy == (WEST + 2999, NORTH - 550)
    assert "7,000 m off the grid" in study_files.get_notes(study, NoteKind.RELEASE_NOT_USED)["other"]


def test_datum_column_shifts_receiver_positions(open_water):
    open_water.write_detections((0, "A"))
    lon, lat = open_water.build_study().site.grid.to_lon_lat(500_550, 6_198_950)
    positions = {}
    for datum in ("WGS 84", "ED50"):
        open_water.write_table("receivers", "receiver start end lon lat datum", [("A", -9, 99, lon, lat, datum)])
        positions[datum] = open_water.build_study().site.deployments.loc[0, ["x", "y"]].to_numpy(float)
    assert positions["WGS 84"] == pytest.approx([500_550, 6_198_950])
    assert 80 < np.linalg.norm(positions["WGS 84"] - positions["ED50"]) < 200


@pytest.mark.parametrize("position", ["565,11", "11,56.5"])
def test_mistyped_release_loses_only_its_position(tmp_path, position):
    tags = f"Fish ID,Transmitter,Release date,Release lat,Release lon\nf1,{FISH_CODE},2023-06-09,{position}"
    study = build_from_downloads(tmp_path, tags=tags)
    assert count_detections(study) == {"f1": 4}
    assert study.notes["message"].str.contains("line 2").any()


def test_distant_false_detection_does_not_enlarge_grid(study_files):
    study_files.write_polygons("land", shapely.box(0, 0, 99, 99))
    study_files.write_receivers(A=(500, 500), far=(500, 4e6))
    study_files.write_detections((0, "A"), (2, "A"), (3, "far"), (4, "A"))
    study = study_files.build_study()
    assert max(study.site.grid.shape) * study.site.grid.cell_size < 25_000
    assert "unreachable" in study_files.get_drop_reasons(study, "detections")[4]


@pytest.mark.parametrize("map_input", ["bathymetry", "land"])
def test_false_duplicate_and_reordered_records_leave_study_unchanged(study_files, map_input):
    """With only `land`, the extent is chosen from the receivers."""
    rng = np.random.default_rng(3)
    if map_input == "bathymetry":
        study_files.write_raster(np.full((30, 400), 40.0))
    else:
        study_files.write_polygons("land", shapely.box(0, 0, 99, 99))
    positions = {f"R{index}": (600 + 500 * index, 1000) for index in range(6)} | {"far": (39_000, 1000)}
    fish_x = 1800 + 1200 * np.sin(np.cumsum(rng.uniform(0, 0.1, 400)))
    detections = [
        (2 * step + rng.random(), name)
        for step in range(400)
        for name, (x, _) in positions.items()
        if abs(fish_x[step] - x) < 190
    ]
    deployments = [(name, -1e4, 1e5, x, y) for name, (x, y) in positions.items()]

    def build_study(detection_rows, deployment_rows):
        study_files.write_detections(*detection_rows)
        study_files.write_table("receivers", "receiver start end x y", deployment_rows)
        return study_files.build_study()

    baseline = build_study(detections, deployments)
    assert len(baseline.animals["fish"].detections) == len(detections)
    earlier_deployments = [(name, -6e5, -2e5, x + 300, 1500) for name, (x, _) in positions.items()]
    for study in (
        build_study([*detections, (301.3, "far")], deployments),
        build_study([(-3.3, "far"), *detections], deployments),
        build_study([(301.3, "far"), (301.9, "far"), *detections], deployments),
        build_study([detections[row] for row in rng.permutation(len(detections))] * 2, deployments[::-1] * 2),
        build_study(detections, earlier_deployments + deployments),
    ):
        pd.testing.assert_frame_equal(study.animals["fish"].detections, baseline.animals["fish"].detections)
        deployment_count = len(baseline.site.deployments)
        pd.testing.assert_frame_equal(study.site.deployments[:deployment_count], baseline.site.deployments)
        assert study.site.grid.bounds == baseline.site.grid.bounds
        assert study.animals["fish"].location == baseline.animals["fish"].location
