"""Conversion of a table's time columns to UTC, with inference of the date order and the time zone."""

import re
from collections.abc import Iterator
from datetime import date
from enum import StrEnum
from functools import cache
from typing import NamedTuple
from zoneinfo import available_timezones

import numpy as np
import pandas as pd
import pyarrow as pa

from finpath.config.inputs import DateOrder
from finpath.errors import InputError
from finpath.io.formats.declaration import TIME_FIELDS
from finpath.io.reasons import DropReason, NoteKind
from finpath.io.tables.dates import DATE_ORDERS, parse_date, parse_utc_offset
from finpath.io.tables.daylight_saving import compute_utc_candidates, resolve_by_record_order
from finpath.io.tables.raw_table import RawTable
from finpath.io.tables.rows import Mask
from finpath.io.tables.time_columns import merge_time_columns
from finpath.io.tables.timestamps import (
    DAY_NS,
    MISSING_OFFSET,
    MISSING_TIME,
    SECOND_NS,
    Nanoseconds,
    ParsedTimes,
    TimestampBlock,
    split_timestamps,
)
from finpath.io.tables.zone_abbreviations import find_zone_abbreviations, is_zone_consistent

_PERIOD_END_FIELDS = ("end", "end_time", "last_download", "failure_date", "valid_until", "battery_end")
"""Fields in which a date without a time of day includes that whole day."""
_ZONE_IN_QUALIFIER = re.compile(r"(?i)\b(?:utc|gmt)(?: *[-+−] *[\d:.]+)?|[a-z]+/[a-z_/]+")
_MAX_SPAN_RATIO = 10
"""A format's conventional date order is not trusted if the other order shortens the record by this factor."""

_BLOCK_ROWS = 200_000
_DATE_ORDER_LABELS = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}

type _Zone = int | str
"""A fixed offset in seconds ahead of UTC, or an IANA zone name."""


class _TimeBasis(StrEnum):
    """The origin of a time zone, as `finpath inspect` reports it."""

    STATED = "stated"
    CONVENTION = "convention"
    SETTING = "setting"
    DATES_ONLY = "dates only"


class _ZoneAssignment(NamedTuple):
    mask: Mask
    zone: _Zone | None
    basis: _TimeBasis


def convert_times(table: RawTable, default_timezone: str | None) -> None:
    """Convert every time column to naive UTC `datetime64[ns]`, and drop the rows that cannot be converted.

    Args:
        table: The table, which is modified in place.
        default_timezone: The zone to use if the file, the input and the format give none.
    """
    fields = [field for field in TIME_FIELDS if field in table]
    merge_time_columns(table)
    blocks_by_field = {
        field: [split_timestamps(texts) for texts in _iter_text_blocks(table, field)] for field in fields
    }
    order = _infer_date_order(table, blocks_by_field)
    is_rejected = np.zeros(table.row_count, bool)
    is_unresolved = np.zeros(table.row_count, bool)
    for field in fields:
        parsed = _parse_column(table, field, blocks_by_field.pop(field), order)
        if field in ("end", "release_time") or table.format.kind == "fixes":
            table.cells[f"{field}_is_date"] = parsed.is_date_only
        utc_ns, is_nonexistent = _convert_to_utc(table, field, parsed, default_timezone)
        is_rejected |= parsed.is_unreadable | is_nonexistent
        is_unresolved |= (utc_ns == MISSING_TIME) & (parsed.times_ns != MISSING_TIME)
        table.cells[field] = pd.Series(utc_ns.view("datetime64[ns]"), copy=False)
    table.drop_rows(is_rejected, DropReason.UNREADABLE_TIME)
    is_unresolved = is_unresolved[~is_rejected]
    if is_unresolved.any():
        message = f"{is_unresolved.sum()} records in the hour repeated by a clock change have an ambiguous time"
        table.add_note(NoteKind.TIME, message)
        table.drop_rows(is_unresolved, DropReason.AMBIGUOUS_LOCAL_TIME)


def _iter_text_blocks(table: RawTable, field: str) -> Iterator[pa.Array]:
    """Yield a column in blocks of `_BLOCK_ROWS`. An empty column gives one empty block."""
    texts = pa.chunked_array(pa.array(table.cells[field], pa.string()))
    for start in range(0, max(len(texts), 1), _BLOCK_ROWS):
        yield texts[start : start + _BLOCK_ROWS].combine_chunks()


def _infer_date_order(table: RawTable, blocks_by_field: dict[str, list[TimestampBlock]]) -> DateOrder:
    """Select the date order that parses the most dates in all columns, or raise `InputError` if it is ambiguous."""
    if table.source.date_order:
        return table.source.date_order
    texts = sorted(
        {text for blocks in blocks_by_field.values() for block in blocks for text in block.date_texts if text}
    )
    dates_by_order = {order: [parse_date(text, order) for text in texts] for order in DATE_ORDERS}
    min_failure_count = min(dates.count(None) for dates in dates_by_order.values())
    orders = [order for order in DATE_ORDERS if dates_by_order[order].count(None) == min_failure_count]
    if (stated_order := table.layout.table_header.date_order) in orders:
        return stated_order
    if (conventional_order := table.format.date_order) in orders:
        # Software often writes dates in the exporting computer's order, which turns consecutive days into months.
        spans = {order: _compute_span_days(dates_by_order[order]) for order in orders}
        min_span = min(span for order, span in spans.items() if order != "ymd" or order == conventional_order)
        if spans[conventional_order] <= _MAX_SPAN_RATIO * min_span:
            return conventional_order
    if "ymd" in orders and len(orders) > 1:
        # Nearly every date such as 31/01/24 also parses with the year first. That order remains a candidate only if
        # it does not lengthen the record.
        other_spans = [_compute_span_days(dates_by_order[order]) for order in orders if order != "ymd"]
        if _compute_span_days(dates_by_order["ymd"]) > min(other_spans):
            orders.remove("ymd")
    for index, text in enumerate(texts):
        candidates = {order: day for order in orders if (day := dates_by_order[order][index])}
        if len(set(candidates.values())) > 1:
            interpretations = " or ".join(f"{day} ({_DATE_ORDER_LABELS[order]})" for order, day in candidates.items())
            settings = " or ".join(f"`date_order: {order}`" for order in orders)
            raise InputError(
                f"{_describe_first_cell_with_date(table, blocks_by_field, text)} is ambiguous: its date could be "
                f"{interpretations}. Set {settings} for this input, or write dates as 2024-01-31"
            )
    return orders[0]


def _compute_span_days(dates: list[date | None]) -> int:
    ordinals = [day.toordinal() for day in dates if day]
    return max(ordinals, default=0) - min(ordinals, default=0)


def _describe_first_cell_with_date(
    table: RawTable, blocks_by_field: dict[str, list[TimestampBlock]], date_text: str
) -> str:
    for field, blocks in blocks_by_field.items():
        for block_index, block in enumerate(blocks):
            if date_text in block.date_texts:
                index_in_block = int((block.template_indices == block.date_texts.index(date_text)).argmax())
                return table.describe_cell(block_index * _BLOCK_ROWS + index_in_block, field)
    raise ValueError(f"date_text {date_text!r} is in no time column")


def _parse_column(table: RawTable, field: str, blocks: list[TimestampBlock], order: DateOrder) -> ParsedTimes:
    """Parse one column's dates, report its unreadable values, and move date-only ends to the following midnight."""
    parsed_blocks = [block.resolve_dates(order) for block in blocks]
    times_ns, is_unreadable, utc_offsets_s, is_date_only = map(np.concatenate, zip(*parsed_blocks, strict=True))
    if is_unreadable.any() and table.is_optional(field):
        is_ignored = is_unreadable
        if table.format.is_user_authored and field != "battery_end":
            # These dates assign detections to animals, so a mistyped one is an error. A word such as `alive` is not.
            is_ignored = is_unreadable & ~table.match_rows(field, r".*\d.*")
        table.note_unused_values(is_ignored, field, "is not a date")
        times_ns[is_ignored] = MISSING_TIME
        is_unreadable = is_unreadable & ~is_ignored
        is_date_only &= ~is_ignored
    _report_unreadable_times(table, field, is_unreadable, order)
    if field == "time" and len(is_date_only) > 1 and is_date_only.all() and table.format.kind != "fixes":
        raise InputError(
            f"{table.describe_cell(0, field)} has no time of day, nor has any other row. "
            "Export the column with hours and minutes, or name the clock's column with `columns: {time: ...}`"
        )
    is_date_only &= ~is_unreadable
    if field in _PERIOD_END_FIELDS:
        times_ns[is_date_only] += DAY_NS
    return ParsedTimes(times_ns, is_unreadable, utc_offsets_s, is_date_only)


def _report_unreadable_times(table: RawTable, field: str, is_unreadable: Mask, order: DateOrder) -> None:
    """Record errors for unreadable times, with a hint chosen from the first of them."""
    if not is_unreadable.any():
        return
    text = str(table.cells[field].iloc[int(is_unreadable.argmax())])
    if re.fullmatch(r"\d{5}([.,]\d+)?|\d{9,13}", text):
        message = "is a serial number, which may count from any of several dates. Format the column as dates"
    elif re.search(r":\d\d\s*(?![AP]M|UTC|GMT)[A-Z]{3,5}$", text):
        message = "ends in a zone's abbreviation, which several zones may share. Remove it and set `timezone`"
    elif _needs_other_date_order(text.split()[0], order):
        message = f"is not a date with the {_DATE_ORDER_LABELS[order]}, as the others are. Write dates as 2024-01-31"
    else:
        message = "is not a date and time. Write it as 2024-01-31 14:05:00"
    table.add_row_errors(is_unreadable, field, message)


def _needs_other_date_order(date_text: str, order: DateOrder) -> bool:
    return not parse_date(date_text, order) and any(parse_date(date_text, other) for other in DATE_ORDERS)


@cache
def _load_zone_names() -> dict[str, str]:
    """Return each IANA zone name, keyed by its lower-case form."""
    return {name.lower(): name for name in available_timezones() - {"localtime"}}


def _parse_zone(text: str) -> _Zone | None:
    utc_offset_s = parse_utc_offset(text)
    if utc_offset_s is None and "/" in text:
        return _load_zone_names().get(text.lower())
    return utc_offset_s


def _get_column_zone(
    table: RawTable, field: str, clock_times_ns: Nanoseconds, default_timezone: str | None
) -> tuple[_Zone | None, _TimeBasis]:
    """Return the zone for a column's rows that state none, and its origin.

    Args:
        table: The table.
        field: The time column.
        clock_times_ns: The local times of those rows, without the bare dates.
        default_timezone: The config's zone.

    Raises:
        InputError: If the header has a zone abbreviation that contradicts `default_timezone`.
    """
    qualifier = table.qualifiers[field]
    if not qualifier and re.search(r"UTC$|^(?i:utc)[_ ]", table.get_header(field)):
        qualifier = "UTC"
    if table.utc_offset_s is not None:
        return table.utc_offset_s, _TimeBasis.STATED
    for text in (qualifier, *_ZONE_IN_QUALIFIER.findall(qualifier)):
        if (stated_zone := _parse_zone(text.replace(" ", ""))) is not None:
            return stated_zone, _TimeBasis.STATED
    if table.source.timezone:
        return table.source.timezone, _TimeBasis.SETTING
    abbreviations = find_zone_abbreviations(qualifier)
    if abbreviations and default_timezone and not is_zone_consistent(default_timezone, abbreviations, clock_times_ns):
        raise InputError(
            f"{table.label}: the header {table.get_header(field)!r} names a zone by an abbreviation ({qualifier}) that "
            f"does not match {default_timezone} on all its dates. Set `timezone` for this input, to a region such as "
            "America/New_York or a fixed offset such as Etc/GMT+5 (UTC-5)"
        )
    # A header such as `Time (local)` or `Time (AEST)` overrides the format's convention.
    if table.format.timezone and not abbreviations and not re.search(r"(?i)\b(local|lt\b)", qualifier):
        return table.format.timezone, _TimeBasis.CONVENTION
    return default_timezone, _TimeBasis.SETTING


def _assign_row_zones(table: RawTable, needs_zone: Mask) -> list[_ZoneAssignment]:
    """Group the rows in `needs_zone` by the value of the table's zone column, omitting those without a value."""
    if "zone" not in table:
        return []
    assignments = []
    for text in filter(None, table.cells["zone"].cat.categories):
        mask = needs_zone & (table.cells["zone"] == text).to_numpy()
        if not mask.any():
            continue
        zone = _parse_zone(text)
        if zone is None:
            table.add_row_errors(mask, "zone", "is not a zone. Write UTC, an offset such as -05:00, or Europe/London")
            zone = 0
        assignments.append(_ZoneAssignment(mask, zone, _TimeBasis.STATED))
    return assignments


def _convert_to_utc(
    table: RawTable, field: str, parsed: ParsedTimes, default_timezone: str | None
) -> tuple[Nanoseconds, Mask]:
    """Return one column's UTC times, and a mask of its local times that fall in a skipped hour."""
    times_ns = parsed.times_ns
    is_date_only = parsed.is_date_only
    utc_ns = times_ns.copy()
    has_offset = parsed.utc_offsets_s != MISSING_OFFSET
    shifted_indices = np.flatnonzero(has_offset & (parsed.utc_offsets_s != 0) & (times_ns != MISSING_TIME))
    utc_ns[shifted_indices] -= parsed.utc_offsets_s[shifted_indices].astype(np.int64) * SECOND_NS

    needs_zone = ~has_offset & (times_ns != MISSING_TIME)
    assignments = _assign_row_zones(table, needs_zone)
    for assignment in assignments:
        needs_zone &= ~assignment.mask
    if field == "time" and has_offset.any() and not len(shifted_indices) and is_date_only[needs_zone].all():
        needs_zone[:] = False  # Among UTC timestamps, a bare date is a UTC midnight whose time was omitted.
    if needs_zone.any():
        column_zone = _get_column_zone(table, field, times_ns[needs_zone & ~is_date_only], default_timezone)
        assignments.append(_ZoneAssignment(needs_zone, *column_zone))

    is_nonexistent = np.zeros(len(times_ns), bool)
    bases = {_TimeBasis.STATED} if has_offset.any() else set()
    for mask, zone, basis in assignments:
        has_only_dates = is_date_only[mask].all()
        if zone is None and not has_only_dates:
            raise InputError(
                f"{table.describe_cell(int((mask & ~is_date_only).argmax()), field)} names no time zone. "
                "Set `timezone` in the config or for this input (--timezone for `finpath inspect`), "
                "such as UTC or Europe/London"
            )
        bases.add(_TimeBasis.DATES_ONLY if has_only_dates else basis)
        if isinstance(zone, int):
            utc_ns[mask] -= zone * SECOND_NS
        elif zone is not None and zone != "UTC":
            utc_ns[mask], is_nonexistent[mask] = _convert_local_times(table, field, times_ns[mask], mask, zone)
            is_nonexistent &= ~is_date_only
            table.add_row_errors(
                is_nonexistent & mask,
                field,
                f"never happened in {zone}, whose clocks went forward then. "
                "If the instrument kept one offset all year, give a fixed zone such as Etc/GMT+5 (UTC-5)",
            )
    _record_time_basis(table, field, bases)
    return utc_ns, is_nonexistent


def _record_time_basis(table: RawTable, field: str, bases: set[_TimeBasis]) -> None:
    """Store the origins of the first time column's zones, and note a `timezone` option that had no effect."""
    if bases:
        description = " and ".join(sorted(basis.value for basis in bases - {_TimeBasis.DATES_ONLY}))
        table.summary.setdefault("time_basis", description or _TimeBasis.DATES_ONLY.value)
    if bases == {_TimeBasis.STATED} and table.source.timezone not in (None, "UTC"):
        message = f"{table.get_header(field)} states its own zone, so {table.source.timezone} was not applied"
        table.add_note(NoteKind.TIME, message)


def _convert_local_times(
    table: RawTable, field: str, local_ns: Nanoseconds, mask: Mask, timezone: str
) -> tuple[Nanoseconds, Mask]:
    """Convert the rows in `mask`, whose times are `local_ns`. Return their UTC times and which are nonexistent."""
    candidates = compute_utc_candidates(local_ns, timezone)
    if field != "time":
        # The rows of a table of periods are unordered, so an ambiguous period takes its longest interpretation.
        utc_ns = candidates.later if field in _PERIOD_END_FIELDS else candidates.earlier
        return utc_ns, candidates.is_nonexistent
    is_regular_series = table.format.kind != "detections"
    group_fields = [name for name in ("receiver", "animal", "tag", "device") if name in table]
    groupings = [table.cells[name].cat.codes.to_numpy()[mask] for name in group_fields]
    if len(groupings) > 1 and candidates.is_ambiguous.any():
        joint_grouping = table.cells.groupby(group_fields, observed=True, dropna=False).ngroup().to_numpy()[mask]
        groupings = [joint_grouping] if is_regular_series else [*groupings, joint_grouping]
    return resolve_by_record_order(local_ns, candidates, groupings, is_regular_series), candidates.is_nonexistent
