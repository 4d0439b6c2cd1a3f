"""`finpath inspect`: a summary of one file's format and content."""

import json
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import yaml
from pydantic import ValidationError

from finpath.commands.inspect_spatial import FileSummary, describe_spatial_file
from finpath.config.inputs import Source
from finpath.errors import InputError
from finpath.io.tables.auxiliary_tables import finalize_deployments
from finpath.io.tables.raw_table import RawTable
from finpath.io.tables.records import RECORD_COLUMNS, read_file
from finpath.io.units import METRES_PER_DEPTH_UNIT, METRES_PER_LENGTH_UNIT

_DISTINCT_COUNT_KEYS = {"animal": "animals", "tag": "transmitters", "receiver": "receivers", "station": "stations"}
"""For each column whose distinct values are counted, the key of that count in the summary."""
_NO_END_REASON = "lost, failed or never downloaded: it counts only up to its last detection"
_ONE_DAY = pd.Timedelta(days=1)
_ONE_SECOND = pd.Timedelta(seconds=1)
_MAX_EXAMPLE_ROWS = 5
_MAX_OTHER_ROW_KINDS = 20


def inspect_file(path: Path, timezone: str | None = None) -> FileSummary:
    """Summarise a table, raster or vector file.

    Args:
        path: The file.
        timezone: The time zone of timestamps that specify none.

    Returns:
        The file's `format`, `kind`, number of usable `records`, `first_utc` and `last_utc`, and further keys that
        depend on its kind. A file with several tables has the summary of each under `tables`.

    Raises:
        InputError: If `timezone` is invalid or the file has errors.
    """
    try:
        Source(path=path, timezone=timezone)
    except ValidationError:
        raise InputError(f"--timezone {timezone!r} is not a time zone. Use one such as UTC or Europe/London") from None
    if path.is_file() and (spatial_summary := describe_spatial_file(path)) is not None:
        return {"file": str(path), "records": None, "first_utc": None, "last_utc": None} | spatial_summary

    tables = read_file(path, None, Source(path=path), timezone)
    for table in tables:
        if table.layout.format.kind == "receivers":
            finalize_deployments(table, tables)
    if problems := [problem for table in tables for problem in table.problems]:
        raise InputError(*problems)
    summaries = [_describe_table(table) for table in tables]
    return summaries[0] if len(summaries) == 1 else _combine_summaries(path, summaries)


def format_summary(summary: FileSummary) -> str:
    """Format a summary as YAML, without its empty values."""
    non_empty = {key: value for key, value in summary.items() if value not in (None, [], {})}
    # The round trip through JSON converts tuples and enums to the basic types that `safe_dump` requires.
    return yaml.safe_dump(json.loads(json.dumps(non_empty)), sort_keys=False, allow_unicode=True, width=120).rstrip()


def _combine_summaries(path: Path, summaries: list[FileSummary]) -> FileSummary:
    """Summarise a file with several tables by those that have the same kind as its largest table of records."""
    main_summary = max(summaries, key=lambda summary: (summary["kind"] in RECORD_COLUMNS, summary["records"]))
    same_kind = [summary for summary in summaries if summary["kind"] == main_summary["kind"]]
    first_times = [summary["first_utc"] for summary in same_kind if summary["first_utc"]]
    last_times = [summary["last_utc"] for summary in same_kind if summary["last_utc"]]
    return {
        "file": str(path),
        "format": main_summary["format"],
        "kind": main_summary["kind"],
        "records": sum(summary["records"] for summary in same_kind),
        "first_utc": min(first_times, key=pd.Timestamp, default=None),
        "last_utc": max(last_times, key=pd.Timestamp, default=None),
        "tables": summaries,
    }


def _describe_table(table: RawTable) -> FileSummary:
    table_format = table.layout.format
    rows = table.cells if table.original_rows is None else table.original_rows
    dropped_counts: Counter[str] = Counter()
    for dropped_rows, reason in table.dropped:
        dropped_counts += Counter({reason: dropped_rows["line"].nunique()})
    # A receiver's event log is easily mistaken for its detections, so the summary states that it has none.
    is_receiver_log = table_format.auxiliary_for == "detections"
    times = _collect_times(rows)
    summary: FileSummary = {
        "file": table.label,
        "format": table_format.name,
        "kind": table_format.kind,
        "records": 0 if is_receiver_log else int(rows["line"].nunique()),
        "first_utc": _format_time(times.min()),
        "last_utc": _format_time(times.max()),
        "rows": int(table.cells["line"].nunique()) + dropped_counts.total(),
        **table.summary,
        **{key: int(rows[column].nunique()) for column, key in _DISTINCT_COUNT_KEYS.items() if column in table},
    }
    if table_format.kind == "detections" or is_receiver_log:
        summary["detections"] = summary["records"]
    if table.original_rows is not None:
        summary |= _describe_deployments(table.cells, table.original_rows)
        dropped_counts += Counter({_NO_END_REASON: table.cells["end"].isna().sum()})
    if "end_time" in table and "animal" in table:
        summary |= _describe_end_times(rows)
    if "depth" in table and rows["depth"].notna().any():
        summary |= _describe_depths(table)
    if "variable" in table and len(rows):
        summary["depth_variable"] = rows["variable"].iloc[0]
    return summary | {
        "columns": {column: table.get_header(column) for column in table.layout.column_indices},
        "set_aside": {reason: int(count) for reason, count in dropped_counts.items()},
        "other_rows": dict(table.other_row_counts.most_common(_MAX_OTHER_ROW_KINDS)),
        "notes": [
            message if subject == table.label else f"{subject}: {message}" for _, subject, message in table.notes
        ],
    }


def _describe_deployments(deployments: pd.DataFrame, original_rows: pd.DataFrame) -> FileSummary:
    """Count the `deployments` that have an end, with examples, and the `original_rows` that have none."""
    usable_deployments = deployments[deployments["end"].notna()]
    examples = usable_deployments.filter(["receiver", "station", "start", "end"]).head(_MAX_EXAMPLE_ROWS)
    return {
        "usable_deployments": len(usable_deployments),
        "deployments": [
            {column: _convert_to_json(value) for column, value in row.items()} for row in examples.to_dict("records")
        ],
        "rows_without_end": int(original_rows["end"].isna().sum()),
    }


def _describe_end_times(rows: pd.DataFrame) -> FileSummary:
    """List examples of animals that have an `end_time`, each with the last second before that time."""
    examples = rows.dropna(subset=["animal", "end_time"]).drop_duplicates("animal").head(_MAX_EXAMPLE_ROWS)
    if examples.empty:
        return {}
    last_times = map(_format_time, examples["end_time"] - _ONE_SECOND)
    return {"animals_ended": dict(zip(examples["animal"], last_times, strict=True))}


def _describe_depths(table: RawTable) -> FileSummary:
    """Summarise the range of depths, and the sampling intervals of an archival record."""
    min_depth_m = float(table.cells["depth"].min())
    max_depth_m = float(table.cells["depth"].max())
    summary: FileSummary = {"min_depth_m": round(min_depth_m, 4), "max_depth_m": round(max_depth_m, 4)}
    unit = table.summary.get("depth_unit", "m")
    if unit not in METRES_PER_LENGTH_UNIT:
        summary[f"min_pressure_{unit}"] = round(min_depth_m / METRES_PER_DEPTH_UNIT[unit], 4)
        summary[f"max_pressure_{unit}"] = round(max_depth_m / METRES_PER_DEPTH_UNIT[unit], 4)
    if table.layout.format.kind == "depths":
        times_by_animal = table.cells.sort_values("time").groupby("animal", observed=True)["time"]
        interval_seconds = times_by_animal.diff().dt.total_seconds().dropna().to_numpy()
        summary["repeated_times"] = int((interval_seconds == 0).sum())
        if (interval_seconds > 0).any():
            summary["usual_step_s"] = float(np.median(interval_seconds[interval_seconds > 0]))
            summary["longest_step_s"] = float(interval_seconds.max())
    return summary


def _collect_times(rows: pd.DataFrame) -> pd.Series:
    """Return the rows' start and end times. An end without a time of day is that date, not the following midnight."""
    columns = []
    if start_column := next((name for name in ("time", "start", "release_time") if name in rows), None):
        columns.append(rows[start_column])
    if "end_is_date" in rows:
        columns.append(rows["end"] - rows["end_is_date"].astype(int) * _ONE_DAY)
    return pd.concat(columns) if columns else pd.Series([], dtype="datetime64[ns]")


def _convert_to_json(value: Any) -> Any:
    if pd.isna(value):
        return None
    return _format_time(value) if isinstance(value, pd.Timestamp) else value


def _format_time(time: pd.Timestamp) -> str | None:
    if pd.isna(time):
        return None
    return time.isoformat(timespec="milliseconds" if time.microsecond else "seconds") + "Z"
