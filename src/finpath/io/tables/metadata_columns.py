"""Extraction of columns that describe an animal, a tag or a station, such as sex or array, from any table."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from finpath.io.formats.declaration import GENERIC_FORMAT_NAME
from finpath.io.tables.format_detection import TableLayout
from finpath.io.tables.headers import combine_names, find_column
from finpath.io.tables.raw_table import RawTable

METADATA_TABLE_COLUMNS = ["animal", "tag", "station", "receiver", "column", "value"]
TAG_SERIAL_COLUMN = "tag serial"
RECEIVER_TAG_COLUMN = "own tag"
"""The code of a transmitter that is built into a receiver or moored with it."""
SERIAL_NUMBER_PATTERN = r"[1-9]\d{3}"
"""A real serial number contains this, and a placeholder does not."""

# Each mapping gives the possible column names of an attribute, in order of preference.
_ANIMAL_METADATA_COLUMNS = {
    "species": "species|common_name|common_name_e|species_common_name|vernacularname|scientific_name"
    "|species_scientific_name",
    "sex": "sex|animal_sex",
    "group": "group|release_group",
    "life_stage": "life_stage",
    "length": "length|length1|total_length|fork_length|length_mm|total_length_mm|fork_length_mm",
    "weight": "weight|mass|mass_g",
}
STATION_METADATA_COLUMNS = {
    "array": "array|array_name|glatos_array|installation_name|receiver_group",
    "section": "section",
}
_TAG_ROLE_COLUMNS = {"tag role": "tag_subtype|detection_type|tag_role"}
_TAG_SERIAL_NAMES = "transmitter_serial|transmitter_serial_number|transmitter_sn|tag_serial_number|tag_serial|tag_sn"
TAG_METADATA_COLUMNS = _TAG_ROLE_COLUMNS | {
    "tag label": "transmitter_name|tag_type",
    TAG_SERIAL_COLUMN: _TAG_SERIAL_NAMES,
}
"""Attributes that identify a tag or its purpose. They do not define groups of animals."""
_RECEIVER_TAG_NAMES = (
    combine_names(
        "|built in|internal|own|receiver|sync|sentinel|beacon|reference", "transmitter|tag|acoustic tag", "|id|code"
    )
    + "|transmit id|sync id"
)
_METADATA_COLUMNS_BY_KIND = {
    "animals": _ANIMAL_METADATA_COLUMNS
    | _TAG_ROLE_COLUMNS
    | {TAG_SERIAL_COLUMN: f"{_TAG_SERIAL_NAMES}|serial_number|serial_no|serial"},
    "tags": _TAG_ROLE_COLUMNS,
    "animal details": _ANIMAL_METADATA_COLUMNS,
    "receivers": STATION_METADATA_COLUMNS | {RECEIVER_TAG_COLUMN: _RECEIVER_TAG_NAMES},
    "stations": STATION_METADATA_COLUMNS,
    # A detections export has millions of rows, so of the animal attributes only those that can define groups are read.
    "detections": {
        attribute: _ANIMAL_METADATA_COLUMNS[attribute] for attribute in ("species", "sex", "group", "length")
    }
    | STATION_METADATA_COLUMNS
    | TAG_METADATA_COLUMNS,
}
_FIELD_PREFIX = "metadata:"
TAG_SERIAL_FIELD = _FIELD_PREFIX + TAG_SERIAL_COLUMN


def find_metadata_columns(layout: TableLayout, *, include_custom: bool = True) -> dict[str, int]:
    """Return a temporary field name and the index of each metadata column.

    Args:
        layout: The table's layout.
        include_custom: Whether, in a user-authored animals table, every otherwise unused column counts as metadata.
    """
    format = layout.format
    used_indices = {index for field, index in layout.column_indices.items() if field != "station_prefix"}
    index_by_attribute: dict[str, int] = {}
    for attribute, names in _METADATA_COLUMNS_BY_KIND.get(format.kind, {}).items():
        index = find_column(names, layout.column_headers, used_indices)
        if index is not None:
            index_by_attribute[attribute] = index
            used_indices.add(index)
    if include_custom and format.kind == "animals" and format.name in (GENERIC_FORMAT_NAME, "actel"):
        index_by_attribute |= {
            header.text: index
            for index, header in enumerate(layout.column_headers)
            if index not in used_indices and header.text and header.text not in index_by_attribute
        }
    return {_FIELD_PREFIX + attribute: index for attribute, index in index_by_attribute.items()}


def extract_metadata(tables: Iterable[RawTable]) -> pd.DataFrame:
    """Remove the metadata fields from converted tables, and return them in long form.

    Returns:
        A table of text with `METADATA_TABLE_COLUMNS`, with a row for each distinct combination of subject, attribute
        (`column`) and value in each table.
    """
    entries: list[dict[str, str]] = []
    for table in tables:
        entries += [
            {"receiver": receiver_tag.receiver, "column": RECEIVER_TAG_COLUMN, "value": receiver_tag.code}
            for receiver_tag in table.receiver_tags
        ]
        metadata_fields = [field for field in table.cells if field.startswith(_FIELD_PREFIX)]
        for field in metadata_fields:
            entries += _extract_attribute(table, field)
    return pd.DataFrame(entries, columns=METADATA_TABLE_COLUMNS, dtype="str")


def _extract_attribute(table: RawTable, field: str) -> list[dict[str, str]]:
    """Remove one metadata field from `table`, and return its distinct entries."""
    attribute = field.removeprefix(_FIELD_PREFIX)
    values = table.cells.pop(field)
    cells = table.cells
    if attribute == RECEIVER_TAG_COLUMN and table.original_rows is not None:
        # The row of a moored tag has been dropped as not a receiver, but its code is still needed.
        cells = table.original_rows
        values = cells[field]
    if not any(values.cat.categories):
        return []

    if attribute in (*STATION_METADATA_COLUMNS, RECEIVER_TAG_COLUMN) and table.format.kind != "animals":
        subject_fields = ["station", "receiver"]
    elif attribute in _TAG_ROLE_COLUMNS:
        subject_fields = ["animal", "tag", "receiver"]
    else:
        subject_fields = ["animal", "tag"]
    columns = {subject: cells[subject] for subject in subject_fields if subject in cells} | {"value": values}
    row_indices = _find_distinct_rows(list(columns.values()))
    distinct_rows = zip(*(column.array[row_indices] for column in columns.values()), strict=True)
    return [dict(zip(columns, row, strict=True), column=attribute) for row in distinct_rows]


def _find_distinct_rows(columns: list[pd.Series]) -> np.ndarray:
    """Return the index of the first row with each combination of values."""
    combined_codes = np.zeros(len(columns[0]), np.int64)
    for column in columns:
        categorical = pd.Categorical(column)
        combined_codes = combined_codes * (len(categorical.categories) + 1) + categorical.codes
    return np.flatnonzero(~pd.Index(combined_codes).duplicated())
