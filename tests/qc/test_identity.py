"""Which tags are equipment, and which codes belong to one tag."""

import numpy as np
import pytest
from study.downloads import (
    FISH_CODE,
    OTHER_CODE,
    RECEIVERS_HEADER,
    VUE_HEADER,
    build_from_downloads,
    format_detections,
    format_receivers,
)
from study_files import count_detections

from finpath.fit.range_test import build_detectability_series
from finpath.io.tag_codes import normalize_tag_code
from finpath.study.store import read_site, write_study


def test_built_in_transmitter_is_a_sentinel_at_other_receivers(open_water):
    rows = [("A", -99, 9999, 550, 1050, "A69-1601-65001"), ("B", -99, 9999, 650, 1050, "")]
    open_water.write_table("receivers", "receiver start end x y sync_tag", rows)
    at_host = [("A69-1601-65001", minute, "A") for minute in range(0, 720, 10)]
    at_neighbour = [(tag, minute, "B") for tag, minute, _ in at_host if not 300 <= minute < 360]
    open_water.write_table("detections", "tag time receiver", [*at_host, *at_neighbour, ("A69-1601-7", 0, "A")])
    study = open_water.build_study()
    assert count_detections(study) == {"A69-1601-7": 1}
    assert len(study.dropped) == 72 + 66
    write_study(study, open_water.directory / "study")
    hours = read_site(open_water.directory / "study").sentinels.set_index("time")
    assert hours["heard"].tolist() == [6] * 4 + [0] + [6] * 5
    assert hours["heard"].idxmin() == open_water.to_time(300)
    assert (hours["expected"] == 5.4).all()
    assert (hours["steps"] == 30).all()
    assert count_detections(open_water.build_study(select={"animals": ["A69-1601-65001"]})) == {"A69-1601-65001": 138}


def test_sentinel_residuals_peak_in_detection_gap(open_water):
    rows = [("sync1", minute, "A") for minute in range(0, 1440, 10) if not 480 <= minute < 600]
    open_water.write_table("detections", "animal time receiver", [*rows, ("fish", 0, "A")])
    series = build_detectability_series(None, open_water.build_study().site)
    peak_window = int(np.argmax(series.noise))
    assert np.datetime64(series.start + peak_window * series.every, "s") == open_water.to_time(540)
    assert series.noise[peak_window] > 2
    assert np.abs(np.delete(series.noise, peak_window)).max() < 0.2


def test_equipment_is_distinguished_from_fish_with_similar_names(open_water):
    rows = [
        ("Beacon", "1", "test", "sensor tag"),
        ("test1", "2", "reference", ""),
        ("Sync 4", "3", "", ""),
        ("m1", "4", "", "Range test"),
        ("m2", "5", "", "sentinel"),
        ("later", "5", "", ""),
    ]
    open_water.write_table("animals", "animal tag group tag_type", rows)
    open_water.write_table("detections", "tag time receiver", [(f"A69-1601-{tag}", 0, "A") for tag in "12345"])
    assert count_detections(open_water.build_study()) == {"Beacon": 1, "test1": 1, "later": 1}


def test_equipment_is_identified_by_transmitter_name_or_receivers_table(tmp_path):
    names = ["S2 sync tag", "Sentinel North", "Test", "VR2Tx-480001"]
    equipment = "".join(format_detections(f"A69-1601-{index}", name) for index, name in enumerate(names))
    study = build_from_downloads(
        tmp_path,
        detections=VUE_HEADER + format_detections(FISH_CODE, "Beacon Jr") + format_detections(OTHER_CODE) + equipment,
        receivers=format_receivers(f"{RECEIVERS_HEADER},Internal Transmitter ID", f",{OTHER_CODE}"),
    )
    assert count_detections(study) == {FISH_CODE: 4}


def test_deployment_sheet_identifies_moored_tags_with_several_codes(tmp_path):
    sheet = (
        "OTN_ARRAY,STATION_NO,DEPLOY_DATE_TIME,DEPLOY_LAT,DEPLOY_LONG,RECOVER_DATE_TIME,INS_MODEL_NO,INS_SERIAL_NO,"
        "TRANSMITTER\nX,S0,2023-05-01,56.5,11,2023-09-01,HR2,0,A180-1702-61|H170-1802-61\n"
        f"X,T1,2023-05-01,56.5,11.003,2023-09-01,V16,1200001,{OTHER_CODE}"
    )
    rows = "".join(map(format_detections, (FISH_CODE, OTHER_CODE, "A180-1702-61", "H170-1802-61")))
    study = build_from_downloads(tmp_path, detections=VUE_HEADER + rows, receivers=sheet)
    assert count_detections(study) == {FISH_CODE: 4}


def test_range_test_tags_are_not_animals(open_water):
    open_water.write_table("detections", "tag time receiver", [("A69-1601-1", 0, "A"), ("A69-1601-2", 0, "A")])
    open_water.write_table("tags", "tag start end x y", [("2", -9, 99, 500, 1000)])
    range_test = {"tags": open_water.inputs.pop("tags")}
    assert count_detections(open_water.build_study(range_test=range_test)) == {"A69-1601-1": 1}


def test_equivalent_code_spellings_normalize_to_one_key():
    equivalent_pairs = [
        ("R256-12", "A69-1008-12"),
        ("S256-69kHz-3", "a69-1105-003"),
        ("G72AB12C3", "ab12"),
        ("R04K-1", "A69-1206-1"),
    ]
    assert all(normalize_tag_code(first) == normalize_tag_code(second) for first, second in equivalent_pairs)
    assert len({normalize_tag_code(code) for code in ("R64K-12", "S256-12", "S256-71kHz-12", "A69-1601-12", "12")}) == 5


@pytest.mark.parametrize(
    ("animals", "expected"),
    [
        ([], {"A69-9006-1": 2, "A69-9006-3": 1, "A69-9006-4": 1}),
        ([("ray", "A69-9006-2")], {"ray": 2}),
        ([("ray", "1400001")], {"ray": 2}),
        ([("ray", "1"), ("eel", "2")], {"ray": 1, "eel": 1}),
    ],
)
def test_codes_with_one_serial_number_are_merged(open_water, animals, expected):
    serials = ["1400001", "1400001", "0", "0"]
    rows = [(f"A69-9006-{signal}", signal, "A", serial) for signal, serial in enumerate(serials, 1)]
    open_water.write_table("detections", "tag time receiver transmitter_serial", rows)
    if animals:
        open_water.write_table("animals", "animal tag", animals)
    assert count_detections(open_water.build_study()) == expected


@pytest.mark.parametrize(
    "tags",
    [
        f"Serial number,Transmitter,Release date\n1400001,{FISH_CODE},2023-06-01\n1400001,{OTHER_CODE},2023-06-01",
        f"Fish ID,Tag ID 1,Tag ID 2,Release date\n{FISH_CODE},{FISH_CODE},{OTHER_CODE},2023-06-01",
    ],
)
def test_animals_table_merges_codes_of_one_tag(tmp_path, tags):
    detections = VUE_HEADER + format_detections(FISH_CODE) + format_detections(OTHER_CODE, start=1)
    assert count_detections(build_from_downloads(tmp_path, detections=detections, tags=tags)) == {FISH_CODE: 8}


def test_detection_listed_for_both_carriers_of_a_tag_goes_to_the_later(open_water):
    rows = [("", -9), ("old", 0), ("", 5), ("old", 10), ("old", 50), ("new", 50), ("new", 60), ("old", 60), ("", 90)]
    open_water.write_table("detections", "animal time receiver tag", [(*row, "A", "A69-1601-1") for row in rows])
    study = open_water.build_study()
    assert count_detections(study) == {"old": 3, "new": 2}
    assert list(open_water.get_drop_reasons(study, "detections")) == [2, 6, 9, 10]
