"""The final conversion step for each kind of table: derive its remaining fields, and reject or drop invalid rows."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from finpath.errors import InputError
from finpath.io.reasons import DropReason, NoteKind
from finpath.io.tables.depths import extract_transmitted_depths, is_impossible_depth
from finpath.io.tables.fix_errors import convert_fix_errors
from finpath.io.tables.headers import find_column
from finpath.io.tables.identifiers import name_animals_by_tag
from finpath.io.tables.metadata_columns import find_metadata_columns
from finpath.io.tables.quality_flags import FALSE_PATTERN, TRUE_PATTERN
from finpath.io.tables.raw_table import MISSING_PATTERN, RawTable
from finpath.io.tables.sensors import extract_transmitted_sensors, fill_from_raw_sensor_values
from finpath.io.tables.tag_specifications import convert_battery_life

_MAX_ABS_DEGREES = {"lon": 360, "lat": 90}
_PAIRED_COORDINATE = {"lon": "lat", "lat": "lon", "x": "y", "y": "x"}
_REASONS_BY_MISSING_FIELDS = {
    ("time",): DropReason.NO_TIME,
    ("start",): DropReason.NO_START,
    ("end",): DropReason.NO_END,
    ("receiver",): DropReason.NO_RECEIVER,
    ("station",): DropReason.NO_STATION,
    ("receiver", "station"): DropReason.NO_RECEIVER_OR_STATION,
    ("animal",): DropReason.NO_ANIMAL,
    ("tag",): DropReason.NO_TAG,
    ("animal", "tag"): DropReason.NO_ANIMAL_OR_TAG,
}


def apply_drop_rules(table: RawTable) -> None:
    """Drop the rows that the format's `drop_rules` select."""
    for rule in table.format.drop_rules:
        if rule.field in table:
            is_match = table.match_rows(rule.field, rule.pattern)
            table.drop_rows(~is_match if rule.invert else is_match, rule.reason)


def finalize_detections(table: RawTable) -> None:
    """Apply clock corrections, extract sensor values, clear invalid values, and drop unusable detections."""
    _assign_animal(table, default_name=None)
    if "correction" in table:
        table.cells["time"] += pd.to_timedelta((table.cells["correction"].fillna(0) * 1000).round(), unit="ms")
    if "raw_sensor_value" in table:
        fill_from_raw_sensor_values(table)
    if "sensor_value" in table:
        extract_transmitted_depths(table)
        extract_transmitted_sensors(table)
    if "depth" in table:
        table.cells["depth"] = table.cells["depth"].mask(is_impossible_depth(table.cells["depth"].to_numpy()))
    if "lon" in table and "lat" in table:
        lon = table.cells["lon"]
        lat = table.cells["lat"]
        is_placeholder = (lon == 0) & (lat == 0)
        is_invalid = is_placeholder | (lon.abs() > _MAX_ABS_DEGREES["lon"]) | (lat.abs() > _MAX_ABS_DEGREES["lat"])
        if is_invalid.any():
            table.cells["lon"] = lon.mask(is_invalid)
            table.cells["lat"] = lat.mask(is_invalid)
    if "animal" in table and "tag" in table:
        # One animal may be called NA. If that name has several tags, it is R's missing value.
        is_named_na = table.match_rows("animal", "(?-i:NA)")
        if table.cells["tag"][is_named_na].nunique() > 1:
            table.cells["animal"] = table.cells["animal"].cat.remove_categories("NA")
    _drop_rows_missing(table, "time")
    _drop_rows_missing(table, "receiver", "station")
    _drop_rows_missing(table, "animal", "tag")
    if "release_time" in table:
        table.drop_rows((table.cells["time"] < table.cells["release_time"]).to_numpy(), DropReason.BEFORE_RELEASE)
    if "end_time" in table:
        table.drop_rows((table.cells["time"] >= table.cells["end_time"]).to_numpy(), DropReason.AFTER_CAPTURE)
    has_depth_column = find_column("depth", table.layout.column_headers) is not None
    if table.format.is_generic and has_depth_column and "depth" not in table:
        message = "Its depth may be the receiver's. If it is the animal's, set `columns: {depth: depth}`"
        table.add_note(NoteKind.COLUMNS, message)


def _finalize_time_series(table: RawTable) -> None:
    if "tag" in table and "animal" not in table:
        # These are transmitted depths from a receiver's file, whose stem does not name an animal.
        table.cells["animal"] = table.cells["tag"]
    _assign_animal(table, default_name=table.stem)
    _drop_rows_missing(table, "time")
    _drop_rows_missing(table, "animal")


def _finalize_depths(table: RawTable) -> None:
    _finalize_time_series(table)
    table.drop_rows(table.find_missing("depth"), DropReason.NO_DEPTH)
    if "depth" in table:
        table.drop_rows(is_impossible_depth(table.cells["depth"].to_numpy()), DropReason.IMPOSSIBLE_DEPTH)


def _finalize_states(table: RawTable) -> None:
    _finalize_time_series(table)
    table.drop_rows(table.match_rows("state", MISSING_PATTERN), DropReason.NO_STATE)
    is_valid = table.match_rows("state", r"(resting|active)\.?")
    table.reject_rows(~is_valid, "state", "is not a state. Write resting or active")
    table.cells["resting"] = table.match_rows("state", r"resting\.?")


def _finalize_fixes(table: RawTable) -> None:
    _assign_animal(table, default_name=None)
    _drop_rows_missing(table, "time")
    _drop_rows_missing(table, "animal", "tag")
    _validate_positions(table)
    convert_fix_errors(table)
    is_valid = table.match_rows("returned", f"{TRUE_PATTERN}|{FALSE_PATTERN}|{MISSING_PATTERN}")
    table.reject_rows(~is_valid, "returned", "is unclear. Write true or false")
    table.cells["kept"] = table.match_rows("returned", FALSE_PATTERN)


def _finalize_receivers(table: RawTable) -> None:
    table.original_rows = table.cells.copy()
    apply_drop_rules(table)
    is_unnamed = table.find_missing("receiver", "station")
    table.reject_or_drop_rows(is_unnamed, "receiver", "is empty. Name the receiver", DropReason.NO_RECEIVER)
    _validate_period(table, "start", "end", required_fields=("start",))
    _validate_positions(table)


def _finalize_servicing(table: RawTable) -> None:
    table.reject_rows(table.find_missing("receiver"), "receiver", "is empty. Name the receiver")
    _validate_period(table, "start", "end", required_fields=("start", "end"))


def _finalize_animals(table: RawTable) -> None:
    _assign_animal(table, default_name=None)
    if "tag" in table and ("animal" not in table or not table.format.is_generic):
        name_animals_by_tag(table)
    if "battery_days" in table:
        convert_battery_life(table)
    table.reject_or_drop_rows(table.find_missing("animal"), "animal", "is empty. Name the animal", DropReason.NO_ANIMAL)
    if "end_time" in table and "release_time" in table and not table.format.is_user_authored:
        ends_before_release = (table.cells["end_time"] < table.cells["release_time"]).to_numpy()
        table.clear_values(ends_before_release, "end_time", "is before the release")
    _validate_period(table, "release_time", "end_time", required_fields=())
    _clear_invalid_positions(table)
    if table.format.is_generic:
        _note_unused_columns(table)
        return
    # Detection exports repeat an animal's details on every row. The repeats do not count as animal records.
    is_repeat = table.cells.drop(columns="line").duplicated().to_numpy()
    if is_repeat.any():
        table.other_row_counts["repeats of an animal's details"] += int(is_repeat.sum())
        table.keep_rows(~is_repeat)


def _note_unused_columns(table: RawTable) -> None:
    """Note an animals table's unused columns. Nearly all are optional, so a misspelt one would go unnoticed."""
    layout = table.layout
    used_indices = {*layout.column_indices.values(), *find_metadata_columns(layout, include_custom=False).values()}
    unused_names = [
        header.text for index, header in enumerate(layout.column_headers) if header.text and index not in used_indices
    ]
    if unused_names:
        table.add_note(NoteKind.COLUMNS, f"Columns not used, except to name groups: {', '.join(unused_names)}")


def _assign_animal(table: RawTable, default_name: str | None) -> None:
    """Set the `animal` field from the input's `animal` option or, for a time series, the device or `default_name`."""
    configured_name = table.source.animal
    animals = table.cells["animal"].cat.categories if "animal" in table else ()
    devices = table.cells["device"].cat.categories if "device" in table else ()
    if table.format.kind == "detections" and "tag" in table and not table.source.keep:
        devices = table.cells["tag"].cat.categories
    # In an animals table, several devices may be on one animal.
    has_several_animals = len(animals) > 1 or (len(devices) > 1 and table.format.kind != "animals")
    if configured_name and has_several_animals:
        raise InputError(
            f"{table.label}: `animal: {configured_name}` gives the whole file to one animal, but it holds several "
            f"({', '.join([*animals, *devices][:3])}). Remove the setting, split the file, or list that animal's own "
            "under `keep`"
        )
    if "animal" in table:
        default_name = None
    if default_name and len(devices) > 1:
        table.cells["animal"] = table.cells["device"]
    elif name := configured_name or default_name:
        table.sole_animal = name
        table.set_constant("animal", name)


def _drop_rows_missing(table: RawTable, *fields: str) -> None:
    """Drop the rows that have none of `fields`. If that is every row, the export is wrong, so raise `InputError`."""
    is_missing = table.find_missing(*fields)
    if not is_missing.any():
        return
    present_fields = tuple(field for field in fields if field in table)
    if is_missing.all():
        raise InputError(
            f"{table.describe_cell(0, present_fields[0])} is empty, as in every row. Fill the column, or name another"
        )
    table.drop_rows(is_missing, _REASONS_BY_MISSING_FIELDS[present_fields])


def _validate_period(table: RawTable, start_field: str, end_field: str, required_fields: tuple[str, ...]) -> None:
    """Reject or drop the rows that lack one of `required_fields`, or that end before they start."""
    for field in required_fields:
        reason = _REASONS_BY_MISSING_FIELDS[(field,)]
        table.reject_or_drop_rows(table.find_missing(field), field, "is empty. Give the date", reason)
    if start_field in table and end_field in table:
        is_reversed = (table.cells[end_field] < table.cells[start_field]).to_numpy()
        message = f"(UTC) is after the {table.get_header(end_field)}. Correct one of them"
        table.reject_or_drop_rows(is_reversed, start_field, message, DropReason.END_BEFORE_START)


def _clear_invalid_positions(table: RawTable) -> None:
    """Clear invalid or incomplete release positions. They are optional, so their rows are kept."""
    if "lon" in table and "lat" in table:
        lon = table.cells["lon"].to_numpy()
        lat = table.cells["lat"].to_numpy()
        table.clear_values((lon == 0) & (lat == 0), "lon", "with a latitude of 0 stands for none", paired_field="lat")
        table.clear_values(np.abs(lon) > _MAX_ABS_DEGREES["lon"], "lon", "is not in degrees", paired_field="lat")
        table.clear_values(np.abs(lat) > _MAX_ABS_DEGREES["lat"], "lat", "is not in degrees", paired_field="lon")
    for field, paired_field in _PAIRED_COORDINATE.items():
        is_unpaired = table.find_missing(paired_field) & ~table.find_missing(field)
        table.clear_values(is_unpaired, field, f"has no {table.get_header(paired_field)} with it")


def _validate_positions(table: RawTable) -> None:
    """Reject or drop the rows whose position is out of range, or has only one coordinate."""
    for field, max_degrees in _MAX_ABS_DEGREES.items():
        if field in table:
            is_out_of_range = (table.cells[field].abs() > max_degrees).to_numpy()
            message = "is not in degrees. Check that lon and lat are not swapped; call projected coordinates x and y"
            table.reject_or_drop_rows(is_out_of_range, field, message, DropReason.IMPOSSIBLE_POSITION)
    for field, paired_field in _PAIRED_COORDINATE.items():
        is_incomplete = table.find_missing(field) & ~table.find_missing(paired_field)
        message = f"is missing, though {paired_field} is there. Give both"
        table.reject_or_drop_rows(is_incomplete, field, message, DropReason.INCOMPLETE_POSITION)


FINALIZERS_BY_KIND: dict[str, Callable[[RawTable], None]] = {
    "receivers": _finalize_receivers,
    "servicing": _finalize_servicing,
    "animals": _finalize_animals,
    "fixes": _finalize_fixes,
    "depths": _finalize_depths,
    "states": _finalize_states,
    "stations": _validate_positions,
}
"""The last step for each kind of input. `finalize_detections` runs earlier, on any table in a detections format."""
