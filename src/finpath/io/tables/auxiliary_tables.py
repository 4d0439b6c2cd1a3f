"""Joins of auxiliary tables (stations, recoveries and tags) onto the main tables of the same input."""

import pandas as pd

from finpath.io.formats.declaration import CALIBRATION_FIELDS, POSITION_FIELDS
from finpath.io.reasons import DropReason, NoteKind
from finpath.io.tables.deployment_periods import resolve_deployment_ends
from finpath.io.tables.raw_table import RawTable


def join_auxiliary_tables(tables: list[RawTable], auxiliary_tables: list[RawTable], kind: str) -> None:
    """Add station positions, tag specifications and recoveries to the converted `tables` of the input `kind`."""
    stations = _build_lookup(auxiliary_tables, "stations", "station")
    tags = _build_lookup(auxiliary_tables, "tags", "tag")
    for table in tables:
        if stations is not None and "station" in table:
            _join_station_positions(table, stations)
        if tags is not None and "tag" in table:
            _join_tag_specifications(table, tags)
        if kind == "receivers":
            finalize_deployments(table, auxiliary_tables)
            _require_positions(table, has_station_table=stations is not None)
    for table in auxiliary_tables:
        if table.format.kind not in ("stations", "tags", "recoveries"):
            table.add_note(NoteKind.FILE, f"Holds no {kind}, only {table.format.kind}")


def finalize_deployments(table: RawTable, other_tables: list[RawTable]) -> None:
    """Join any recoveries onto a deployment table, and resolve the end of each deployment.

    Args:
        table: A converted table of receivers, which is modified in place.
        other_tables: Converted tables, of which those of kind `recoveries` are used.
    """
    if "start" not in table:  # The table could not be read.
        return
    _join_recoveries(table, [other for other in other_tables if other.format.kind == "recoveries" and "end" in other])
    resolve_deployment_ends(table)


def _join_recoveries(table: RawTable, recovery_tables: list[RawTable]) -> None:
    """Give each deployment its first recovery. A GLATOS workbook keys them by station, serial and visit number."""
    if not recovery_tables or table.format.name != recovery_tables[0].format.name:
        return
    keys = [
        field
        for field in ("station", "receiver", "visit")
        if field in table and all(field in recovery_table for recovery_table in recovery_tables)
    ]
    key_dtypes = dict.fromkeys(keys, "str")
    recoveries = pd.concat([recovery_table.cells.astype(key_dtypes) for recovery_table in recovery_tables])
    pairs = table.cells[[*keys, "start"]].astype(key_dtypes).reset_index().merge(recoveries, on=keys)
    pairs = pairs[~(pairs["end"] < pairs["start"])].sort_values("end").drop_duplicates("index").set_index("index")
    for field in pairs.columns.intersection(["end", "end_is_date", "status", "downloaded", "has_failed"]):
        values = pairs[field].reindex(table.cells.index)
        if pairs[field].dtype == bool:
            values = values.eq(True)
        elif field != "end":
            values = values.astype("str").fillna("")
        table.cells[field] = values
    if table.original_rows is not None:
        table.original_rows = table.cells.copy()


def _build_lookup(auxiliary_tables: list[RawTable], kind: str, key_field: str) -> pd.DataFrame | None:
    """Concatenate the tables of `kind`, indexed by `key_field`. A key with two positions is recorded as an error."""
    tables = [table for table in auxiliary_tables if table.format.kind == kind and key_field in table]
    if not tables:
        return None
    parts = [
        table.cells.assign(crs=table.cells.get("crs"), file=table.label).astype({key_field: "str"}) for table in tables
    ]
    lookup = pd.concat(parts, ignore_index=True).dropna(subset=key_field)
    lookup = lookup.drop_duplicates([key_field, *lookup.columns.intersection(list(POSITION_FIELDS))])
    for row in lookup[lookup.duplicated(key_field)].itertuples():
        tables[0].problems.append(
            f"{row.file}, line {row.line}: {key_field} {getattr(row, key_field)!r} has another position above. "
            "Rename one"
        )
    return lookup.drop_duplicates(key_field).set_index(key_field)


def _join_tag_specifications(table: RawTable, tags: pd.DataFrame) -> None:
    """Add the battery and calibration fields that `table` lacks."""
    for field in tags.columns.intersection(["battery_end", *CALIBRATION_FIELDS]).difference(table.cells.columns):
        values = tags[field].reindex(table.cells["tag"].astype("str")).reset_index(drop=True)
        table.cells[field] = values.astype("str").astype("category") if field == "measures" else values


def _join_station_positions(table: RawTable, stations: pd.DataFrame) -> None:
    """Fill missing positions from `stations`, preferring longitude and latitude, since actel's x and y have no CRS."""
    station_rows = stations.reindex(table.cells["station"].astype("str"), columns=[*POSITION_FIELDS, "crs"])
    station_rows = station_rows.reset_index(drop=True)
    station_rows.loc[station_rows["lon"].notna(), ["x", "y"]] = float("nan")
    lacks_position = table.find_missing("lon", "x")
    existing = table.cells.reindex(columns=list(POSITION_FIELDS)).assign(crs=table.cells.get("crs"))
    for field in POSITION_FIELDS:
        table.cells[field] = existing[field].mask(lacks_position, station_rows[field])
    uses_station_crs = lacks_position & station_rows["crs"].notna()
    crs = existing["crs"].astype("str").mask(uses_station_crs, station_rows["crs"].astype("str"))
    table.cells["crs"] = crs.astype("str").astype("category")


def _require_positions(table: RawTable, has_station_table: bool) -> None:
    """Reject or drop the deployments that have no position."""
    if not table.row_count:
        return
    lacks_position = table.find_missing("lon", "x")
    if "lon" not in table and "x" not in table:
        table.problems.append(
            f"{table.label}: has no positions. List actel's spatial.csv under the same input, as in "
            "`receivers: [deployments.csv, spatial.csv]`, or add the columns lon and lat"
        )
        table.drop_rows(lacks_position, DropReason.NO_POSITION)
    elif has_station_table and "station" in table:
        message = "has no position. Add it to the stations"
        table.reject_or_drop_rows(lacks_position, "station", message, DropReason.NO_POSITION)
    else:
        field = "lon" if "lon" in table else "x"
        message = "is empty. Give the receiver's position"
        table.reject_or_drop_rows(lacks_position, field, message, DropReason.NO_POSITION)
