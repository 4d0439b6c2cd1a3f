"""Formats of acoustic receivers' exports. If two formats match, the earlier is used."""

import re
from collections.abc import Mapping
from itertools import zip_longest

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from finpath.io.formats.declaration import (
    DropRule,
    Format,
    RowClass,
    RowClassifier,
    SeriesSelector,
    TableHeader,
)
from finpath.io.reasons import DropReason
from finpath.io.tables.rows import RowBlock, match_regex, split_line

_FATHOM_HEADER_ROW = re.compile(r'\W*(?P<record_type>[A-Z_]+)_DESC"? *(?P<separator>[,;\t])', re.IGNORECASE)
_FATHOM_DETECTION_ROW = re.compile(r'"?DET(_SENS)?\b')
_LOTEK_HEADER_PATTERN = r"\s*(Serial Number\s+)?Date\s+Time\s+(TOA|Sub-?seconds?)\s+Tag ID"
_LOTEK_COLUMN_NAME = re.compile(r"(?i)(?:serial |tag |sensor (?=type|value))?\S+(?: ?[(\[].*?[)\]])?")
_LOTEK_MAX_UNNAMED_COLUMNS = 40


def _find_fathom_header(first_lines: list[str]) -> TableHeader | None:
    """Find the header of a Fathom file's detections.

    Each record type has its own header row, and a file without detections may have none for them.
    """
    header_index_by_type = {}
    separator = ""
    for index, line in enumerate(first_lines):
        if match := _FATHOM_HEADER_ROW.match(line):
            header_index_by_type[match["record_type"].upper()] = index
            separator = match["separator"]
    if not header_index_by_type:
        return None

    # DET_SENS rows, from sensor tags, have the columns of DET rows followed by their own.
    headers = [
        split_line(first_lines[header_index_by_type[record_type]], separator)
        for record_type in ("DET_SENS", "DET")
        if record_type in header_index_by_type
    ]
    names = headers[0] if headers else ["DET_DESC", "Device Time (UTC)", "Serial Number", "Full ID"]
    if len(headers) == 2:
        # A column that the two headers name differently stays unnamed, so it is not read.
        name_pairs = zip_longest(headers[0][1:], headers[1][1:], fillvalue="")
        names = [names[0], *(sensor_name if name in ("", sensor_name) else "" for sensor_name, name in name_pairs)]

    headers_end = max(header_index_by_type.values()) + 1
    detection_indices = (index for index, line in enumerate(first_lines) if _FATHOM_DETECTION_ROW.match(line))
    return TableHeader(names, separator, min(next(detection_indices, headers_end), headers_end))


def _find_lotek_header(first_lines: list[str]) -> TableHeader | None:
    """Find the header of a Lotek WHS export. Columns are aligned with spaces, and those after the tag may be blank."""
    for index, line in enumerate(first_lines):
        if re.match(_LOTEK_HEADER_PATTERN, line, re.IGNORECASE):
            names = _LOTEK_COLUMN_NAME.findall(line) + [""] * _LOTEK_MAX_UNNAMED_COLUMNS
            return TableHeader(names, " ", index + 1)
    return None


def _create_lotek_row_classifier(header: TableHeader, column_indices: Mapping[str, int]) -> RowClassifier:
    """Create a classifier that keeps only the detection sections. Others, such as receiver messages, are dated too."""
    section_class = int(RowClass.RECORD)

    def classify_rows(rows: RowBlock) -> NDArray[np.int8]:
        nonlocal section_class
        first_cells = rows.get_column(0)
        has_date = match_regex(rows.get_column(column_indices["date"]), r"^\d+[-/]\d+[-/]")
        is_text = match_regex(first_cells, r"^[a-z]") & ~has_date
        is_divider = match_regex(first_cells, r"^[=-]")
        # Each line of text starts a section.
        is_header = match_regex(pc.binary_join(rows.filter(is_text).cells, " "), f"^{_LOTEK_HEADER_PATTERN}")
        section_classes = np.append(section_class, np.where(is_header, RowClass.RECORD, RowClass.IGNORED))
        section_class = int(section_classes[-1])
        return np.where(is_text | is_divider, RowClass.IGNORED, section_classes[np.cumsum(is_text)]).astype(np.int8)

    return classify_rows


_FATHOM_COLUMNS = {
    "time": "Device Time (UTC)",
    "correction": "Time Correction (s)",
    "receiver": "Serial Number",
    "tag": "Full ID",
    "station": "Station Name",
    "lon": "Longitude",
    "lat": "Latitude",
    "sensor_value": "Sensor Value|Raw Data",
    "sensor_unit": "Sensor Unit",
    "sensor_type": "Sensor Function",
}
_FATHOM_TIME_NOTE = "Times are the device's, plus the clock correction where the file gives one"
_VUE_COLUMNS = {"time": "Date and Time", "receiver": "Receiver"}
_SENSOR_VALUE_COLUMNS = {"sensor_value": "sensor_value", "sensor_unit": "sensor_unit"}
_JSATS_CLOCK_RULE = DropRule("tag", "G72ffffff", DropReason.RECEIVER_CLOCK)

FORMATS = (
    Format(
        "Innovasea Fathom",
        "detections",
        _FATHOM_COLUMNS | {"type": "DET_DESC|DET_SENS_DESC"},
        needs="time receiver tag",
        signature=r"VEMCO DATA LOG|^.?DET_DESC",
        find_header=_find_fathom_header,
        series_selector=SeriesSelector("type", ("DET|DET_SENS",)),
        receiver_tag_series="CFG_TRANSMITTER",
        time_note=_FATHOM_TIME_NOTE,
    ),
    Format(
        "Innovasea Fathom",
        "detections",
        _FATHOM_COLUMNS | {"type": "DET_DESC"},  # An export of detections only, with an ordinary header row.
        needs="time receiver tag",
        series_selector=SeriesSelector("type", ("DET",)),
        time_note=_FATHOM_TIME_NOTE,
    ),
    Format(
        "Innovasea VUE",
        "detections",
        _VUE_COLUMNS
        | _SENSOR_VALUE_COLUMNS
        | {"tag": "Transmitter", "station": "Station Name", "lon": "Longitude", "lat": "Latitude"},
        needs="time receiver tag",
    ),
    Format(
        "Innovasea VUE",
        "detections",
        {
            "time": "Date/Time",
            "receiver": "Receiver S/N|Receiver Name",
            "tag": "ID",
            "code_space": "Code Space",
            "sensor_value": "Sensor 1",
            "sensor_unit": "Units 1",
            "station": "Station Name",
            "lon": "Station Longitude",
            "lat": "Station Latitude",
        },
        needs="time receiver tag code_space",
        marker_columns="Sensor1|TransmitterS/N|ReceiverS/N",
    ),
    Format(
        "Innovasea VUE",
        "receiver log",
        _VUE_COLUMNS,
        needs="time receiver",
        marker_columns="Description Data",
        auxiliary_for="detections",
    ),
    Format(
        "Innovasea live export",
        "detections",
        _VUE_COLUMNS | _SENSOR_VALUE_COLUMNS | {"tag": "ID"},
        needs="time receiver tag",
        marker_columns="Hub|IDType",
    ),
    Format(
        "Thelma Biotel",
        "detections",
        {
            "time": "Date and Time",
            "receiver": "Receiver|TBR Serial Number",
            "tag": "ID",
            "code_space": "Protocol|CodeType",
            "sensor_value": "Data",
        },
        needs="time receiver tag code_space",
        series_selector=SeriesSelector("tag", (r"\d[\d., ]*",)),  # Other rows log the receiver's sensors.
        strip_patterns={"code_space": r"(?i)-69 ?kHz$"},  # The default. Other frequencies are part of the code.
    ),
    Format(
        "Lotek WHS",
        "detections",
        {
            "date": "Date",
            "time": "Time",
            "tag": "Tag ID",
            "receiver": "Serial Number",
            "sensor_type": "Type|Sensor Type",
            "sensor_value": "Value|Sensor Value|Sensor",
        },
        needs="date time tag",
        signature=r"^\W*WHS.*Receiver",
        find_header=_find_lotek_header,
        create_row_classifier=_create_lotek_row_classifier,
        preamble_fields={"receiver": r"Serial Number:\s*([\w-]+)"},
        utc_offset_pattern=r"GMT Correction:\s*([-+]?\d+:\d\d)",
    ),
    Format(
        "ATS",
        "detections",
        {"time": "DateTime", "tag": "TagCode", "station": "SiteName"},
        needs="time tag station",
        marker_columns="SigStr|VBatt",
        preamble_fields={"receiver": r"Serial Number:\W*(\w+)"},
        utc_offset_pattern=r"File Start:.*?\s([-+]?\d\d?z)",
        series_selector=SeriesSelector("tag", (r"G?[0-9a-f]{4,}",)),  # Other rows are clock and GPS events.
        drop_rules=(_JSATS_CLOCK_RULE,),
        date_order="mdy",
    ),
    Format(
        "Teknologic",
        "detections",
        {"time": "Date Time", "tag": "TagCode", "receiver": "Serial Number", "type": "Detection"},
        needs="time tag receiver type",
        marker_columns="vBatt|Thresh|nbw",
        series_selector=SeriesSelector("type", (r"\d+",)),  # The receiver's hourly status rows have no number.
        drop_rules=(_JSATS_CLOCK_RULE,),
        date_order="mdy",
    ),
)
