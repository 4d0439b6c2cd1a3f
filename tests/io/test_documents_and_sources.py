"""Archives, workbooks, Parquet, globs, and the limits on size."""

import gzip
import io
import subprocess
import sys
import zipfile
from datetime import date, datetime

import openpyxl
import pandas as pd
import pytest

from finpath.commands.inspect import inspect_file
from finpath.config.inputs import Source
from finpath.config.loading import parse_config
from finpath.io.sources import expand_source
from finpath.io.tables import documents
from finpath.io.tables.records import RECORD_COLUMNS, read_records

DEPTHS_CSV = "time,depth\n2020-01-01T00:00Z,1\n2020-01-01T00:02Z,2\n"


def build_zip(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def build_xlsx(**rows_by_title):
    workbook = openpyxl.Workbook()
    buffer = io.BytesIO()
    workbook.remove(workbook.active)
    for title, rows in rows_by_title.items():
        worksheet = workbook.create_sheet(title)
        for row in rows:
            worksheet.append(row)
    workbook.save(buffer)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("cod.csv.gz", gzip.compress(DEPTHS_CSV.encode())),
        ("cod.txt", gzip.compress(DEPTHS_CSV.encode())),
        ("any.ZIP", build_zip({"a/cod.csv": DEPTHS_CSV, "__MACOSX/a/._cod.csv": b"\0\5"})),
        ("any.zip", build_zip({"cod.csv": DEPTHS_CSV, "README.txt": "Depth of cod", "map.png": bytes(range(256))})),
    ],
    ids=["gz", "gz by content", "zip", "zip with other files"],
)
def test_compression_is_detected_from_content(read_table, name, content):
    table = read_table("depths", content, name=name)
    assert list(table["depth"]) == [1, 2] and set(table["animal"]) == {"cod"}


def test_every_archive_member_is_read_and_an_invalid_member_is_an_error(read_table, read_errors):
    table = read_table("depths", build_zip({"a.csv": DEPTHS_CSV, "b.csv": DEPTHS_CSV}), name="all.zip")
    assert list(table["animal"]) == ["a", "a", "b", "b"] and table["file"][3].endswith("all.zip/b.csv")
    invalid_archive = build_zip({"a.csv": DEPTHS_CSV, "b.csv": "animal,time,dpeth\nb,2020-01-01T00:00Z,1\n"})
    assert "all.zip/b.csv" in read_errors("depths", invalid_archive, name="all.zip")


@pytest.mark.parametrize("compress", [gzip.compress, lambda data: build_zip({"a.csv": data})], ids=["gz", "zip"])
def test_truncated_or_oversized_archive_is_rejected(read_errors, monkeypatch, compress):
    content = compress((DEPTHS_CSV + "2020-01-01T00:04Z,3\n" * 5000).encode())
    assert "again" in read_errors("depths", content[:-30])
    monkeypatch.setattr(documents, "MAX_BYTES", 50_000)
    assert "limit" in read_errors("depths", content)


def test_line_count_and_line_length_limits_are_enforced(read_errors, monkeypatch):
    assert "not a table" in read_errors("depths", "x" * 6_000_000)
    monkeypatch.setattr(documents, "MAX_LINES", 2)
    assert "limit of 2 lines" in read_errors("depths", DEPTHS_CSV)


def test_parquet_preserves_time_zones_and_integer_ids(read_table):
    times = pd.to_datetime(["2020-07-01 12:00:00.25", None]).tz_localize("Europe/Paris")
    rows = pd.DataFrame({"When": times, "receiver": [30.0, 31.0], "animal": ['a, "b"', "c"], "shape": [b"\xff", b""]})
    table = read_table("detections", rows.to_parquet(), columns={"time": "When"})
    assert table.loc[0, ["time", "receiver", "animal", "line"]].tolist() == [
        pd.Timestamp("2020-07-01 10:00:00.25"),
        "30",
        'a, "b"',
        2,
    ]


def test_one_workbook_can_supply_several_inputs(read_table):
    day = date(2020, 1, 31)
    noon = datetime(2020, 1, 31, 12)
    content = build_xlsx(
        notes=[["Receiver notes"], ["none"]],
        moorings=[["Array"], [], [None, "receiver", "start", "end", "lon", "lat"], [None, 30, day, day, -5.5, 56]],
        fish=[["animal", "tag"], ["Ada", 5], ["Bo", 6, None, "a note\nbeside"]],
        detections=[["animal", "time", "receiver"], ["Ada", noon, 30.0]],
        service=[["receiver", "start", "end"], [30, noon, noon]],
    )
    tables = {
        kind: read_table(kind, content, "UTC", name="study.xlsx") for kind in ("receivers", "animals", "servicing")
    }
    assert tables["receivers"].loc[0, ["receiver", "end", "line"]].tolist() == ["30", pd.Timestamp("2020-02-01"), 4]
    assert list(tables["animals"]["animal"]) == ["Ada", "Bo"] and len(tables["servicing"]) == 1
    assert list(read_table("detections", content, "UTC")["time"]) == [noon]


def test_depth_worksheets_without_animal_names_are_not_merged(read_table, read_errors):
    rows = [["time", "depth"], ["2020-01-01T00:00Z", 1]]
    content = build_xlsx(one=rows, two=rows)
    assert "whose record" in read_errors("depths", content)
    assert len(read_table("depths", content, sheet="Two", animal="Bo")) == 1
    assert "one, two" in read_errors("depths", content, sheet="three")


def test_inspect_describes_every_table_of_an_archive(tmp_path):
    path = tmp_path / "all.zip"
    path.write_bytes(build_zip({"a.csv": DEPTHS_CSV, "b.csv": DEPTHS_CSV.replace("2020", "2021")}))
    summary = inspect_file(path)
    assert (summary["records"], summary["last_utc"], len(summary["tables"])) == (4, "2021-01-01T00:02:00Z", 2)


def test_globs_handle_brackets_in_paths_and_read_each_file_once(tmp_path):
    directory = tmp_path / "study [2020] *" / "tags"
    directory.mkdir(parents=True)
    for name in ("b.csv", "a[1].csv", "._b.csv"):
        (directory / name).write_text(DEPTHS_CSV)
    sources = parse_config({"inputs": {"depths": ["tags/a[1].csv", "t*/*.csv"]}}, directory.parent).inputs.depths
    assert [[path.name for path in expand_source(source)] for source in sources] == [
        ["a[1].csv"],
        ["a[1].csv", "b.csv"],
    ]
    assert list(read_records("depths", sources).table["animal"]) == ["a[1]", "a[1]", "b", "b"]


def test_explicit_file_entry_takes_precedence_over_glob(tmp_path):
    for name in "ab":
        (tmp_path / f"{name}.csv").write_text(DEPTHS_CSV)
    sources = [Source(path=tmp_path / "*.csv"), Source(path=tmp_path / "b.csv", animal="Bo")]
    assert list(read_records("depths", sources).table["animal"]) == ["a", "a", "Bo", "Bo"]


def test_unmatched_glob_and_empty_directory_are_errors(tmp_path):
    records = read_records("depths", [Source(path=tmp_path / "*.csv"), Source(path=tmp_path)])
    assert "no such file" in records.problems[0] and "directory" in records.problems[1]


@pytest.mark.parametrize("kind", RECORD_COLUMNS)
def test_no_sources_give_an_empty_table_with_all_columns(kind):
    records = read_records(kind, [])
    assert list(records.table) == [*RECORD_COLUMNS[kind], "file", "line"] and records.read_count == 0


def test_sources_module_imports_no_array_library():
    script = "import sys, finpath.io.sources; sys.exit(bool({'pandas', 'numpy', 'pyarrow'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
