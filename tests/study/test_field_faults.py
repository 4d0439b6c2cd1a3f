"""Small inputs that stand for faults met in real studies, against their right answers."""

import numpy as np
import pandas as pd
import pytest
from sites import REFERENCE_DATA_DIRECTORY, requires_reference_data

from finpath.commands.init import write_config_for_downloads
from finpath.commands.inspect import inspect_file
from finpath.config import load_config
from finpath.config.inputs import Source
from finpath.errors import InputError
from finpath.io.reasons import DropReason, NoteKind
from finpath.io.tables.records import read_records
from finpath.study.build import build_study
from finpath.study.store import read_animal, write_study

pytestmark = requires_reference_data
FIELD_DIRECTORY = REFERENCE_DATA_DIRECTORY / "faults/field"


def build_case(directory, config_name="config.yaml"):
    return build_study(load_config(FIELD_DIRECTORY / directory / config_name))


@pytest.mark.parametrize(
    ("directory", "expected_counts"),
    [
        ("tag-folders", {"A101": (0, 120), "A202": (0, 120)}),
        ("rel-columns", {"t1": (9, 0)}),
        ("lotek-header", {"30001": (12, 0)}),
        ("live-hub-export", {"9001-111": (3, 0)}),
        ("receiver-suffix", {"A": (2, 0)}),
    ],
)
def test_detection_and_depth_counts(directory, expected_counts):
    animals = build_case(directory).animals
    assert {name: (len(animal.detections), len(animal.depths)) for name, animal in animals.items()} == expected_counts


@pytest.mark.parametrize(
    ("directory", "expected_receivers"),
    [("live-hub-export", {"600002"}), ("receiver-suffix", {"VR3-180_1", "VR3-307_1"})],
)
def test_detecting_receivers(directory, expected_receivers):
    study = build_case(directory)
    (animal,) = study.animals.values()
    assert set(study.site.deployments["receiver"][animal.detections["deployment"]]) == expected_receivers


def test_zone_across_antimeridian_contains_both_receivers():
    study = build_case("zone-across-180")
    (reserve,) = study.zones.geometries
    assert reserve.area == pytest.approx(1.17e6, rel=0.01)
    west, south, east, north = reserve.bounds
    assert study.site.deployments["x"].between(west, east).all()
    assert study.site.deployments["y"].between(south, north).all()


def test_water_across_antimeridian_has_its_area():
    study = build_case("zone-across-180", "config_water.yaml")
    assert study.shore.area == pytest.approx(18.8e6, rel=0.01)
    assert len(study.animals["t1"].detections) == 9


def test_stations_of_one_name_in_two_projects_are_separate_zones():
    study = build_case("one-name-two-places")
    stations = study.site.deployments["station"][study.animals["t1"].detections["deployment"]]
    assert stations.value_counts().to_dict() == {"BAY-001 (WEST)": 3, "BAY-001 (EAST)": 3}
    assert set(stations) <= set(study.zones.names)


@pytest.mark.parametrize("config_name", ["config.yaml", "config_wc.yaml", "config_id.yaml", "config_radius.yaml"])
def test_fixes_have_stated_errors(config_name):
    study = build_case("argos-classes", config_name)
    has_classes = config_name != "config_radius.yaml"
    assert study.animals["t1"].fixes["error"].tolist() == [200, 12_000] + [50_000] * (not has_classes)
    assert (study.dropped["reason"] == DropReason.INVALID_LOCATION_CLASS).sum() == has_classes


def test_zone_abbreviation_in_header_is_not_replaced_by_default_zone():
    with pytest.raises(InputError, match=r"Release time \(EST\).*abbreviation"):
        build_case("zone-in-heading")
    path = FIELD_DIRECTORY / "zone-in-heading/vue.csv"
    with pytest.raises(InputError, match=r"AEST.*abbreviation"):
        inspect_file(path, "UTC")
    assert inspect_file(path, "Australia/Brisbane")["first_utc"] == "2023-03-01T00:00:00Z"


def test_ats_preamble_offset_is_applied():
    assert inspect_file(FIELD_DIRECTORY / "zone-in-heading/ats.csv", "UTC")["first_utc"] == "2023-03-01T15:01:00.100Z"


@pytest.mark.parametrize("directory", ["rel-columns", "tagged-date-release-clock"])
def test_release_has_time_and_position(directory):
    study = build_case(directory)
    animal = study.animals["t1"]
    assert animal.release_time == np.datetime64("2023-02-28T22:00")
    assert not animal.release_time_is_date
    assert study.site.grid.to_lon_lat(*animal.release_xy) == pytest.approx((-79.30797, 25.7), abs=1e-4)


def test_bare_release_date_is_marked_in_stored_study(tmp_path):
    write_study(build_case("bare-release-date"), tmp_path)
    assert read_animal(tmp_path, "f00").release_time_is_date is True


def test_fathom_raw_counts_are_calibrated():
    assert build_case("fathom-raw-counts").animals["A69-9002-111"].depths["depth"].tolist() == pytest.approx(
        [14, 17, 20]
    )


def test_vtrack_sensor_columns_are_read():
    notes = build_case("vtrack-sensor").notes
    assert notes["message"][notes["kind"] == NoteKind.RAW_COUNTS].item().startswith("12 sensor values")
    calibration = {"A69-9002-1": {"slope": 0.5, "intercept": 0}}
    source = Source(path=FIELD_DIRECTORY / "vtrack-sensor/detections.csv", sensors=calibration)
    assert read_records("detections", [source]).table["depth"][:3].tolist() == [5, 6, 7]


def test_lotek_date_order_is_not_assumed():
    path = FIELD_DIRECTORY / "lotek-header/day_first.txt"
    with pytest.raises(InputError, match="date_order"):
        inspect_file(path)
    times = read_records("detections", [Source(path=path, date_order="dmy")]).table["time"]
    assert times.dt.strftime("%m-%d").tolist() == ["04-09", "04-10", "04-11"]


def test_battery_life_with_thousands_separator():
    animal = build_case("tag-life-thousands").animals["t1"]
    assert animal.monitored_until - animal.release_time == pd.Timedelta(days=1200)


def test_etn_archival_table_gives_depths_and_temperatures():
    path = FIELD_DIRECTORY / "etn-archival/archival.csv"
    assert inspect_file(path)["kind"] == "depths"
    table = read_records("depths", [Source(path=path)]).table
    np.testing.assert_allclose(table["depth"], np.arange(12, 17) * 0.9948, rtol=1e-4)
    assert table["temperature"].tolist() == [17.1] * 5


def test_init_names_swapped_receivers(tmp_path):
    with pytest.raises(InputError, match=r"swapped for receiver R4, R5\."):
        write_config_for_downloads(FIELD_DIRECTORY / "swapped-lat-lon/downloads", tmp_path)
    assert "cell_size" not in (tmp_path / "config.yaml").read_text()
