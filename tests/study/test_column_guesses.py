"""The `columns` options that `finpath init --from` guesses for tables that match no format."""

import pytest
import yaml

from finpath.commands.column_guesses import guess_columns
from finpath.commands.init import write_config_for_downloads
from finpath.errors import InputError

TIMES = [f"2023-03-{day} 10:{minute:02}:00" for day in (13, 14) for minute in range(0, 20, 2)]


def write_table(path, header, rows):
    path.write_text("\n".join([header, *rows, ""]), encoding="utf-8")
    return path


def test_values_identify_columns_whose_headers_do_not(tmp_path):
    detections = write_table(
        tmp_path / "a.csv",
        "n;c1;c2;c3",
        [f"{row};{time};{4501 + row // 10};A69-1601-77" for row, time in enumerate(TIMES)],
    )
    receivers = write_table(
        tmp_path / "b.csv",
        "k;p;q;u;v",
        ["4501;2023-06-20;2023-01-15;48,1234;-123,1234", "4502;2023-06-21;2023-01-15;48,1334;-123,1334"],
    )
    guesses = guess_columns([detections, receivers], {})
    assert {guess.kind: guess.columns for guess in guesses} == {
        "detections": {"time": "c1", "receiver": "c2", "tag": "c3"},
        "receivers": {"receiver": "k", "start": "q", "end": "p", "lon": "v", "lat": "u"},
    }


@pytest.mark.parametrize(
    ("header", "rows"),
    [
        ("when,wind,air", [f"{time},3.5,12.5" for time in TIMES]),
        ("Shark,when,estLon,estLat", [f"S1,{time},3.1234,41.1234" for time in TIMES]),
        ("Notes on the trip", ["We left early."]),
    ],
)
def test_unrelated_table_is_not_guessed(tmp_path, header, rows):
    assert guess_columns([write_table(tmp_path / "other.csv", header, rows)], {}) == []


def test_init_writes_marked_guesses_that_build_a_study(tmp_path):
    downloads = tmp_path / "downloads"
    downloads.mkdir()
    detection_rows = [f"{time.replace(' ', ',')},{4501 + row // 10},77001" for row, time in enumerate(TIMES)]
    write_table(downloads / "pings.csv", "DetDay,DetClock,Hydrophone,Pinger", detection_rows)
    write_table(
        downloads / "moorings.csv",
        "Hydrophone,Site name,Went in,Came out,GPS_N_lat,GPS_E_lon",
        ["4501,North,2023-01-15,2023-06-20,41.001,3.001", "4502,South,2023-01-15,2023-06-20,41.005,3.001"],
    )
    write_table(downloads / "sharks.csv", "Shark,Pinger,Caught,Let go (rel)", ["Ada,77001,2023-02-14,2023-02-15"])
    write_table(downloads / "dives.csv", "Shark,Logged,Dive depth (m)", [f"Ada,{time}Z,5.5" for time in TIMES])
    with pytest.raises(InputError, match=r"(?s)Guessed.*pings\.csv.*names no time zone"):
        write_config_for_downloads(downloads, tmp_path)

    config_file = tmp_path / "config.yaml"
    text = config_file.read_text()
    assert text.count("# A guess from its headers and values") == 4
    assert {kind: entries[0]["columns"] for kind, entries in yaml.safe_load(text)["inputs"].items()} == {
        "detections": {"date": "DetDay", "time": "DetClock", "receiver": "Hydrophone", "tag": "Pinger"},
        "receivers": {
            "receiver": "Hydrophone",
            "station": "Site name",
            "start": "Went in",
            "end": "Came out",
            "lon": "GPS_E_lon",
            "lat": "GPS_N_lat",
        },
        "animals": {"animal": "Shark", "tag": "Pinger", "release_time": "Let go (rel)"},
        "depths": {"time": "Logged", "animal": "Shark", "depth": "Dive depth (m)"},
    }
    config_file.write_text(f"{text}timezone: UTC\n")
    assert "finpath run" in write_config_for_downloads(downloads, tmp_path)
