"""Metadata of animals and stations, from the files to the study."""

import numpy as np
import pytest
import shapely
from sites import NORTH, REFERENCE_DATA_DIRECTORY, WEST, requires_reference_data

from finpath.config.inputs import Source
from finpath.errors import InputError
from finpath.io.reasons import NoteKind
from finpath.io.tables.records import read_records
from finpath.study.store import read_study, write_study


def test_animal_attributes_are_stored_with_unified_spelling(open_water, tmp_path):
    detections = [(f"T{index}", index, "A", "cod") for index in range(4)]
    open_water.write_table("detections", "tag time receiver species", detections)
    rows = [("a", "T0", "F", 61, "wild"), ("b", "T1", "female", 70, ""), ("c", "T2", "F", "NA", "Wild")]
    open_water.write_table("animals", "animal tag Sex Length(cm) origin", [*rows, ("d", "T3", "U", 55, "wild")])
    write_study(open_water.build_study(), tmp_path / "study")
    assert read_study(tmp_path / "study").metadata.fillna("").to_dict("list") == {
        "animal": ["a", "b", "c", "d"],
        "sex": ["F", "F", "F", ""],
        "length": ["61", "70", "", "55"],
        "origin": ["wild", "", "wild", "wild"],
        "species": ["cod"] * 4,
    }


def test_animals_table_overrides_detections_and_conflict_is_noted(open_water):
    open_water.write_table("detections", "animal time receiver sex", [("a", 0, "A", "M")])
    open_water.write_table("animals", "animal sex", [("a", "F")])
    study = open_water.build_study()
    assert study.metadata["sex"].tolist() == ["F"]
    assert "F and as M" in open_water.get_notes(study, NoteKind.METADATA_CONFLICT)["a"]


def test_unknown_group_column_is_an_error(open_water):
    open_water.write_table("detections", "animal time receiver sex", [("a", 0, "A", "M")])
    with pytest.raises(InputError, match=r"groups names stage.*They give sex"):
        open_water.build_study(groups=["Sex", "stage"])


def test_arrays_become_disjoint_zones_unless_zones_are_given(open_water):
    receivers = {"A": (550, "weir"), "B": (850, "mouth"), "C": (5550, "mouth")}
    rows = [(name, -1e4, 1e5, x, 1050, array) for name, (x, array) in receivers.items()]
    open_water.write_table("receivers", "receiver start end x y Array", rows)
    open_water.write_detections((0, "A"), (500, "C"))
    zones = open_water.build_study().zones
    sample_x = WEST + np.array([360, 690, 710, 3000, 5550])
    membership = [shapely.contains_xy(zone, sample_x, NORTH - 1050) for zone in zones.geometries]
    assert zones.names == ("mouth", "weir")
    assert np.array(membership, int).tolist() == [[0, 0, 1, 0, 1], [1, 1, 0, 0, 0]]
    open_water.write_polygons("zones", shapely.box(0, 0, 900, 900), names=["given"])
    study = open_water.build_study()
    assert study.zones.names == ("given",)
    assert study.site.deployments["array"].tolist() == ["weir", "mouth", "mouth"]


@pytest.mark.parametrize("names", ["A", "AB"])
def test_stations_become_zones_without_arrays(open_water, names):
    rows = [(name, -1e4, 1e5, 550 + 3000 * index, 1050) for index, name in enumerate(names)]
    open_water.write_table("receivers", "receiver start end x y", rows)
    open_water.write_detections((0, "A"))
    zones = open_water.build_study().zones
    assert zones.names == tuple(names)
    assert shapely.contains_xy(zones.geometries[0], WEST + 550, NORTH - 1050)


@requires_reference_data
@pytest.mark.parametrize(
    ("kind", "files", "expected"),
    [
        ("animals", "actel/biometrics.csv actel/spatial.csv", {"group": "A", "length": "154"}),
        ("receivers", "actel/deployments.csv actel/spatial.csv", {"array": "A0", "section": "River"}),
        ("animals", "etn/animals.csv", {"species": "roach", "sex": "female", "length": "17.6"}),
        ("detections", "imos/IMOS_detections.csv", {"species": "Bull Shark", "sex": "FEMALE", "array": "Kelso Reef"}),
        ("detections", "glatos/walleye_detections2.csv", {"species": "walleye"}),
    ],
)
def test_network_metadata_columns_are_recognised(kind, files, expected):
    sources = [Source(path=REFERENCE_DATA_DIRECTORY / "formats" / file) for file in files.split()]
    metadata = read_records(kind, sources, "UTC").metadata
    assert expected.items() <= metadata.groupby("column")["value"].first().to_dict().items()
