"""Formats of depth records and locations from archival and satellite tags."""

import re
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from finpath.config.inputs import DateOrder
from finpath.io.formats.declaration import Format, RowClass, RowClassifier, SeriesSelector, TableHeader
from finpath.io.reasons import DropReason
from finpath.io.tables.headers import normalize_header
from finpath.io.tables.rows import RowBlock, match_regex, split_line

_STAR_ODDI_DATA_ROW = re.compile(r'"?\d+\W+\d+[./-]\d')
_STAR_ODDI_DATE_ORDERS: dict[str, DateOrder] = {"0": "dmy", "d": "dmy", "1": "mdy", "m": "mdy", "y": "ymd"}
_MICROWAVE_DATA_ROW = re.compile(r"\d+/\d+/\d+ [\d:]+(?P<separator>[\t,;])\d+(?P=separator)[1-4]\s*")


def _find_star_oddi_header(first_lines: list[str]) -> TableHeader | None:
    """Build the header of a Star-Oddi file from its `#` lines, which give the channels and the date order."""
    data_indices = (index for index, line in enumerate(first_lines) if _STAR_ODDI_DATA_ROW.match(line))
    preamble_length = next(data_indices, len(first_lines))
    preamble = re.sub(r'["\t;,]+', "\t", "\n".join(first_lines[:preamble_length]))
    channels = re.findall(r"(?im)^#\S*\s+(?:Channel \d+:|Series\s+\d+)\s+([^\t\n]+)", preamble)
    if not channels:
        return None

    first_row = first_lines[preamble_length] if preamble_length < len(first_lines) else ""
    default_separator = "," if re.match(r'"?\d+"?,', first_row) else " "
    separator = next((candidate for candidate in "\t;" if candidate in first_row), default_separator)
    second_cell = "".join(split_line(first_row, separator)[1:2])
    time_names = ["Time"] if ":" in second_cell else ["Date", "Time"]
    date_definition = re.search(r"(?i)Date def\.:\s*(\w)", preamble)
    date_order = _STAR_ODDI_DATE_ORDERS.get(date_definition[1].lower()) if date_definition else None
    return TableHeader(["Index", *time_names, *channels], separator, preamble_length, date_order)


def _find_microwave_header(first_lines: list[str]) -> TableHeader | None:
    """Recognise Microwave Telemetry's transmitted records, which have no header: a time, a count and a code of 1–4."""
    matches = [_MICROWAVE_DATA_ROW.fullmatch(line) for line in first_lines[:20] if line.strip()]
    if matches and matches[0] and all(matches):
        return TableHeader(["Time", "Pres Val", "Code"], matches[0]["separator"], 0)
    return None


def _create_cefas_row_classifier(header: TableHeader, column_indices: Mapping[str, int]) -> RowClassifier:
    """Create a classifier that keeps the regular data blocks that log pressure. Lines of text separate the blocks."""
    depth_header = normalize_header(header.names[column_indices["depth"]])
    is_fast_log = False
    section_class = RowClass.RECORD

    def classify_rows(rows: RowBlock) -> NDArray[np.int8]:
        nonlocal is_fast_log, section_class
        time_cells = rows.get_column(column_indices["time"])
        depth_cells = rows.get_column(column_indices["depth"])
        starts_with_month = match_regex(time_cells, r"^[a-z]+\.? \d+,? \d{4}")
        is_text = match_regex(time_cells, r"^[a-z*]") & ~starts_with_month
        section_classes = [section_class]
        text_rows = zip(time_cells.filter(is_text).to_pylist(), depth_cells.filter(is_text).to_pylist(), strict=True)
        for time_cell, depth_cell in text_rows:
            title = normalize_header(time_cell)
            if title.startswith("fastlog"):
                is_fast_log = True
            elif title.startswith("datablock"):
                is_fast_log = False
            if normalize_header(depth_cell) != depth_header:
                section_class = RowClass.IGNORED
            else:
                section_class = RowClass.DROPPED if is_fast_log else RowClass.RECORD
            section_classes.append(section_class)
        return np.where(is_text, RowClass.IGNORED, np.array(section_classes)[np.cumsum(is_text)]).astype(np.int8)

    return classify_rows


_RAW_COUNTS_REASON = (
    "holds raw sensor counts, from which depth in metres cannot be computed. "
    "Use the converted depths in the manufacturer's spreadsheet report"
)
_DATE_AND_TIME_COLUMNS = {"date": "Date", "time": "Time"}

FORMATS = (
    Format(
        "Wildlife Computers Series",
        "depths",
        {"date": "Day", "time": "Time", "depth": "Depth", "device": "Ptt|DeployID"},
        needs="date time depth",
        marker_columns="DRange|Ptt|DeployID",
        timezone="UTC",
    ),
    Format(
        "Wildlife Computers Archive",
        "depths",
        {"time": "Time", "depth": "Depth|Corrected Depth"},
        needs="time depth",
        signature=r"\d:\d\d:\d\d(\.\d+)? \d\d-[a-z]{3}-\d{4}",
        timezone="UTC",
    ),
    Format(
        "Wildlife Computers Archive",
        "depths",
        {"time": "Time", "depth": "Depth|Corrected Depth"},
        needs="time depth",
        # These identify the format even after a spreadsheet has reformatted its dates.
        marker_columns="LightLevel|RecorderTemperature|SmoothedLightLevel",
        timezone="UTC",
    ),
    Format(
        "Wildlife Computers Locations",
        "fixes",
        {"time": "Date", "animal": "DeployID", "tag": "Ptt", "lon": "Longitude", "lat": "Latitude"},
        needs="time animal tag lon lat",
        marker_columns="Type Quality",
        timezone="UTC",
        auxiliary_for="depths",
    ),
    Format(
        "aniMotum",
        "fixes",
        {"time": "date", "animal": "id", "lon": "lon", "lat": "lat", "location_class": "lc"},
        needs="time animal lon lat location_class",
        timezone="UTC",
    ),
    Format(
        "Wildlife Computers",
        "summaries",
        {"device": "Ptt"},
        needs="device",
        marker_columns="DeployID Instr Date",
        auxiliary_for="depths",
    ),
    Format(
        "Star-Oddi",
        "depths",
        _DATE_AND_TIME_COLUMNS | {"depth": "Depth|Pressure|Press|Pres"},
        needs="time depth",
        signature=r"^.?#.{1,6}(Recorder|Date def)",
        find_header=_find_star_oddi_header,
    ),
    Format(
        "Cefas G5",
        "depths",
        {"time": "Time Stamp|Date/Time Stamp", "depth": "Pressure"},
        needs="time depth",
        signature=r"^.?Data Block \d",
        date_order="dmy",
        depth_unit="dbar",
        create_row_classifier=_create_cefas_row_classifier,
        dropped_row_reason=DropReason.FAST_LOG,
    ),
    Format(
        "Lotek LAT",
        "depths",
        _DATE_AND_TIME_COLUMNS | {"depth": "Pressure|Depth"},
        needs="date time depth",
        marker_columns="Rec#",
        utc_offset_pattern=r"GMT Time Correction *= *([-+]?\d+)",
        date_order="mdy",
    ),
    Format(
        "Lotek LTD",
        "depths",
        {"time": "TimeS", "depth": "Pressure"},
        needs="time depth",
        date_order="dmy",
        depth_unit="dbar",
    ),
    Format(
        "Lotek TagTalk",
        "depths",
        {"time": "Time", "depth": "Pressure|Depth"},
        needs="time depth",
        signature=r"\[CSV DATA\]",
    ),
    Format(
        "eTUFF",
        "depths",
        {"time": "DateTime", "depth": "VariableValue", "variable": "VariableName", "unit": "VariableUnits"},
        needs="time depth variable",
        timezone="UTC",
        series_selector=SeriesSelector("variable", ("depth", "depthMean", "pressure")),
        sensor_series={"temperature": "temperature|tempMean", "light": "light"},
    ),
    Format(
        "ETN archival",
        "depths",
        {
            "time": "timestamp_utc|timestamp|date_time",
            "animal": "animal_id|tag_serial_number|tag_id",
            "depth": "measurement_value",
            "variable": "measurement_type",
            "unit": "measurement_unit",
        },
        needs="time depth variable unit",
        timezone="UTC",
        series_selector=SeriesSelector("variable", ("depth", "pres(sure)?")),
        sensor_series={"temperature": "temp(erature)?", "light": "light"},
    ),
    Format(
        "Microwave Telemetry", "depths", {"depth": "Pres Val"}, needs="depth", unsupported_reason=_RAW_COUNTS_REASON
    ),
    Format(
        "Microwave Telemetry",
        "depths",
        {"depth": "Pres Val"},
        needs="depth",
        signature=r"\A\s*\d+/\d+/\d+ ",
        find_header=_find_microwave_header,
        unsupported_reason=_RAW_COUNTS_REASON,
    ),
)
