"""Parsing of generic tables: encodings, delimiters, numbers, identifiers and error messages."""

import csv
import io

import numpy as np
import pandas as pd
import pytest

from finpath.io.tables import documents

RECEIVERS_CSV = (
    "receiver,start,end,lon,lat\n"
    "Bjørn,2016-03-03,2016-07-23,-5.429917,56.5\n"
    "007,2016-03-14,,-5.65535,56.38545\n"
    "NA,2016-04-01,2016-11-02,-5.5,56.25\n"
)
SEMICOLON_CSV = RECEIVERS_CSV.replace(",", ";").replace(".", ",")
HEADER, BODY = RECEIVERS_CSV.split("\n", 1)
VARIANTS = {
    "clean": RECEIVERS_CSV,
    "decimal commas": SEMICOLON_CSV,
    "tabs": RECEIVERS_CSV.replace(",", "\t"),
    "byte-order mark": RECEIVERS_CSV.encode("utf-8-sig"),
    "Windows": SEMICOLON_CSV.replace("\n", "\r\n").encode("cp1252"),
    "Unicode text": RECEIVERS_CSV.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "old Mac": RECEIVERS_CSV.replace("\n", "\r"),
    "no last line end": RECEIVERS_CSV.rstrip(),
    "title": 'Receiver list, "final\n\nsep=,\nWhere,When,,,\n' + RECEIVERS_CSV,
    "empty rows": RECEIVERS_CSV.replace("\n", "\n,,,,\n  \n"),
    "other names": "RECEIVER , Start Date,End,Longitude (°),LATITUDE\n" + BODY,
    "units": f"{HEADER}\n-,date,date,degrees_east,degrees_north\n{BODY}",
    "all quoted": "\n".join('"' + line.replace(",", '","') + '"' for line in RECEIVERS_CSV.splitlines()),
    "spaces": RECEIVERS_CSV.replace(",", ", "),
    "trailing separators": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "typographic minus": RECEIVERS_CSV.replace(",-5", ",−5"),
    "joined files": RECEIVERS_CSV.replace("NA,", f"{HEADER}\nNA,"),
    "total": RECEIVERS_CSV + "Total,,,-16.6,169.1\n",
    "comment": RECEIVERS_CSV.replace("007", "# moved in spring\n007"),
}


@pytest.mark.parametrize("name", VARIANTS)
def test_encoding_and_layout_variants_give_the_same_table(read_table, name):
    table = read_table("receivers", VARIANTS[name])
    assert list(table["receiver"]) == ["Bjørn", "007", "NA"]
    assert list(table["start"].astype(str)) == ["2016-03-03", "2016-03-14", "2016-04-01"]
    assert list(table["end"]) == [pd.Timestamp("2016-07-24"), pd.NaT, pd.Timestamp("2016-11-03")]
    assert list(table["lon"]) == [-5.429917, -5.65535, -5.5]


@pytest.mark.parametrize("seed", range(8))
def test_line_numbers_are_correct_across_blocks_and_quoted_line_breaks(read_content, monkeypatch, seed):
    monkeypatch.setattr(documents, "BLOCK_SIZE", 150)
    monkeypatch.setattr("finpath.io.tables.parser._DETECTION_SAMPLE_SIZE", 100)
    rng = np.random.default_rng(seed)
    text = io.StringIO()
    line_numbers = {}
    text.write("A title\n\ntime,note,depth\n")
    for row in range(60):
        text.write("\n" * rng.integers(0, 2))
        line_numbers[row] = text.getvalue().count("\n") + 1
        note = rng.choice(["", "plain", "a, b", "two\nlines", 'say "a\n\nb"'], p=[0.4, 0.3, 0.1, 0.1, 0.1])
        csv.writer(text, lineterminator="\n").writerow([f"2020-01-01T00:{row:02}Z", note, row if row % 7 else ""])
    records = read_content("depths", text.getvalue())
    assert dict(zip(records.table["depth"], records.table["line"], strict=True)) == {
        row: line for row, line in line_numbers.items() if row % 7
    }
    assert list(records.dropped["line"]) == [line for row, line in line_numbers.items() if not row % 7]
    assert records.read_count == 60


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ("2020-01-01T00:00Z,12,5\n", ["line 2", "3 cells", "decimal comma"]),
        ("2020-01-01T00:00Z,1\n2020-01-01T00:02Z,about 3\n", ["line 3", "'about 3'", "not a number"]),
        ("2020-01-01T00:00Z,1\n2020-01-01T00:02Z,inf\n", ["line 3", "'inf'"]),
        ("2020-01-01T00:00Z,1\n2020-02-30T00:02Z,3\n", ["line 3", "2020-02-30", "not a date"]),
        ('2020-01-01T00:00Z,"1\n2020-01-01T00:02Z,3\n', ["line 2", "quote"]),
        ('2020-01-01T00:00Z,"1,234"\n', ["line 2", "'1,234'", "decimal: comma"]),
        (",1\n,2\n", ["line 2", "empty, as in every row"]),
        ("2020-01-01T00:00Z,-40\n2020-01-01T00:02Z,-60\n", ["line 3", "depth_positive: up"]),
    ],
)
def test_error_names_file_line_value_and_hint(read_errors, rows, expected):
    message = read_errors("depths", "time,depth\n" + rows)
    assert all(part in message for part in ["table.csv", *expected]), message


def test_errors_of_several_kinds_are_reported_together_and_repeats_are_counted(read_content):
    records = read_content("depths", "time,depth\n" + "2020-01-01T00:00Z,x\n" * 50 + "soon,1\n2020-01-01T00:00Z,2\n")
    assert len(records.problems) == 4 and "47 more" in records.problems[2] and "'soon'" in records.problems[3]
    assert records.read_count == 52


@pytest.mark.parametrize(
    ("x", "y", "expected"),
    [
        ("708.886", "6.254.403,5", (708886, 6254403.5)),
        ("708,886", "6,254,403.5", (708886, 6254403.5)),
        ("708,886", "6254403,5", (708.886, 6254403.5)),
        ("708 886,25", "6\u00a0254\u00a0403", (708886.25, 6254403)),
        ("708.886", "6.254403E+06", (708.886, 6254403)),
    ],
)
def test_unambiguous_column_determines_decimal_mark_of_another(read_table, x, y, expected):
    table = read_table("receivers", f"receiver;start;end;x;y\nA;2020-01-01;;{x};{y}\n", crs="EPSG:32629")
    assert (table["x"][0], table["y"][0], table["crs"][0]) == (*expected, "EPSG:32629")


@pytest.mark.parametrize(
    ("header", "options", "expected_m"),
    [
        ("Depth (m)", {}, 100),
        ("depth_ft", {}, 30.48),
        ("Pressure [dBars]", {}, 99.48),
        ("pressure", {"depth_unit": "psi"}, 68.59),
        ("depth", {"depth_positive": "up", "depth_unit": "cm"}, -1),
    ],
)
def test_depths_are_converted_to_metres(read_table, header, options, expected_m):
    assert read_table("depths", f"time,{header}\n2020-01-01T00:00Z,100\n", **options)["depth"][0] == pytest.approx(
        expected_m, abs=0.01
    )


@pytest.mark.parametrize(("header", "cause"), [("pressure", "depth_unit"), ("Depth (ADC)", "raw counts")])
def test_depths_of_unknown_unit_are_rejected(read_errors, header, cause):
    assert cause in read_errors("depths", f"time,{header}\n2020-01-01T00:00Z,100\n")


def test_missing_and_impossible_depths_are_dropped_and_file_stem_names_the_animal(read_content):
    rows = "".join(
        f"2020-01-01T00:0{minute}Z,{depth}\n" for minute, depth in enumerate(["NA", "", "-999", "-0.5", "8"])
    )
    records = read_content("depths", "time,depth\n" + rows, name="cod 7.csv")
    assert list(records.table["depth"]) == [-0.5, 8] and set(records.table["animal"]) == {"cod 7"}
    assert list(records.dropped["reason"]) == ["no depth", "no depth", "impossible depth"]


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["30.0", "VR2W-109924", "VR2AR-69-555438", "1.09925E+05"], ["30", "109924", "555438", "109925"]),
        (["007", "7", "1E5", "North-1", "South-1", "1.1", "1.10"], None),
        (["1", "1.0"], None),
        (["VR3-350", "VR4-350"], None),
    ],
)
def test_receiver_names_are_normalized_without_collisions(read_table, names, expected):
    rows = "".join(f"a,2020-01-01T00:00Z,{name}\n" for name in names)
    assert list(read_table("detections", "animal,time,receiver\n" + rows)["receiver"]) == (expected or names)


def test_serial_number_rounded_by_spreadsheet_is_rejected(read_errors):
    assert "rounded" in read_errors("detections", "animal,time,receiver\na,2020-01-01T00:00Z,1.1E+05\n")


def test_na_with_several_tags_is_a_missing_animal(read_table):
    rows = "".join(f"{animal},{tag},2020-01-01T00:00Z,1\n" for animal, tag in [("NA", 1), ("NA", 2), ("Bo", 3)])
    assert list(read_table("detections", "animal,tag,time,receiver\n" + rows)["animal"].isna()) == [True, True, False]


def test_depth_column_in_detections_is_used_only_if_mapped(read_table):
    text = "animal,time,receiver,depth\na,2020-01-01T00:00Z,1,20\n"
    assert read_table("detections", text)["depth"].isna().all()
    assert read_table("detections", text, columns={"depth": "depth"})["depth"][0] == 20


def test_columns_option_maps_any_table_and_reports_missing_columns(read_table, read_errors):
    text = "Wann;Wo;Wer;time\n2020-01-01T00:00Z;H1;Aal;late\n"
    columns = {"time": "wann", "receiver": "Wo", "animal": "Wer"}
    assert read_table("detections", text, columns=columns).loc[0, ["receiver", "animal"]].tolist() == ["H1", "Aal"]
    assert "column Ort is missing" in read_errors("detections", text, columns=columns | {"receiver": "Ort"})
    assert "our name" in read_errors("detections", text, columns={"Wann": "time"})


def test_animal_with_several_codes_gets_one_row_per_code(read_table):
    table = read_table("animals", "Who,Tag\nanimal,tag,release date\n#1,A69-1-1|A69-2-5,2020-05-01\nBo,,\nCy,NA,\n")
    assert list(table["animal"]) == ["#1", "#1", "Bo", "Cy"]
    assert list(table["tag"].dropna()) == ["A69-1-1", "A69-2-5"] and table["release_time"].notna().sum() == 2


@pytest.mark.parametrize(
    ("kind", "text", "cause"),
    [
        ("receivers", "receiver,start,end,lon\nA,2020-01-01,,5\n", "column lat is missing"),
        ("receivers", "receiver,start,end,lon,lat\nA,2020-01-01,,,56\n", "Give both"),
        ("receivers", "receiver,start,end,lon,lat\nA,2020-01-01,,,\n", "position"),
        ("receivers", "receiver,start,end,lon,lat\nA,2020-01-01,,708886,6254403\n", "not in degrees"),
        ("servicing", "receiver,start,end\nA,2020-03-01,2020-01-01\n", "is after"),
        ("servicing", "receiver,start,end\nA,2020-03-01,\n", "is empty"),
        ("states", "time,state\n2020-01-01T00:00Z,asleep\n", "resting or active"),
        ("depths", "time,depth,Depth\n2020-01-01T00:00Z,1,2\n", "two columns"),
        ("depths", "", "empty"),
        ("depths", bytes(range(256)), "not text"),
    ],
)
def test_invalid_tables_are_rejected(read_errors, kind, text, cause):
    assert cause in read_errors(kind, text)


def test_states_ignore_case(read_table):
    table = read_table("states", "time,state\n2020-01-01T00:00Z,Resting\n2020-01-01T00:02Z,ACTIVE\n", animal="Bo")
    assert list(table["resting"]) == [True, False] and set(table["animal"]) == {"Bo"}


def test_empty_table_keeps_column_dtypes(read_content, read_table):
    empty = read_content("receivers", HEADER)
    assert not empty.problems and "no receivers" in empty.notes["message"][0]
    assert list(empty.table.dtypes.astype(str)) == list(read_table("receivers", RECEIVERS_CSV).dtypes.astype(str))
