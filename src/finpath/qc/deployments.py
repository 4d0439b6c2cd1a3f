"""Receiver deployments: cleaning the table, subtracting servicing periods, and matching detections to it."""

import numpy as np
import pandas as pd

from finpath.files import format_iso_utc
from finpath.grid.spatial_inputs import has_position
from finpath.io.reasons import DropReason, NoteKind
from finpath.io.validation_log import ValidationLog, format_location
from finpath.qc.matching import OPEN_END, is_midnight, match_intervals, match_names

_COORDINATE_COLUMNS = ["lon", "lat", "x", "y"]
_POSITION_COLUMNS = [*_COORDINATE_COLUMNS, "crs"]
_MAX_INFERRED_DEPLOYMENTS = 5000
_MAX_BRIEF_OVERLAP = pd.Timedelta(hours=25)
_SECOND = pd.Timedelta(seconds=1)


def clean_deployments(
    table: pd.DataFrame, detections: pd.DataFrame, network_files: list[str], timezone: str | None, log: ValidationLog
) -> pd.DataFrame:
    """Validate the receivers table, resolve overlaps, and limit each deployment to the time for which it has data.

    Args:
        table: The records of `inputs.receivers`.
        detections: The detections of all tags, selected or not.
        network_files: The files compiled by a telemetry network, whose inconsistencies the user cannot correct.
        timezone: The time zone in which bare dates were written.
        log: Receives the errors, notes and dropped rows.

    Returns:
        Deployments that do not overlap for any receiver. One without a serial number takes its station's name as
        `receiver`, and has `by_station` set.
    """
    table = table.astype({"receiver": object, "station": object})
    table = table.assign(
        by_station=table["receiver"].isna(),
        receiver=table["receiver"].fillna(table["station"]),
        station=table["station"].fillna(table["receiver"]),
        confirmed_end=table["end"],
        end=table["latest_end"],
    )
    table = log.drop_rows("receivers", table, table["receiver"].isna(), DropReason.NO_RECEIVER_OR_STATION)
    table = log.drop_rows("receivers", table, table["start"].isna(), DropReason.NO_START_TIME)
    table = log.drop_rows("receivers", table, ~has_position(table), DropReason.NO_POSITION)
    log.add_problems(
        [
            f"{format_location(row)}: receiver {row['receiver']} ends at {format_iso_utc(row['end'])}, before it "
            f"starts at {format_iso_utc(row['start'])}. Correct start or end."
            for _, row in table[table["end"] < table["start"]].iterrows()
        ]
    )
    table = table.sort_values(
        ["receiver", "start", "end", "confirmed_end", "station"], ascending=[True, True, True, False, True]
    )
    is_duplicate = table.duplicated(["receiver", "start", *_POSITION_COLUMNS]) & table["end"].isna()
    is_duplicate |= table.duplicated(["receiver", "start", "end", *_POSITION_COLUMNS])
    table = log.drop_rows("receivers", table, is_duplicate, DropReason.DUPLICATE)
    table = _resolve_overlaps(table.reset_index(drop=True), detections, network_files, timezone, log)
    table = log.drop_rows("receivers", table, table["end"] <= table["start"], DropReason.EMPTY_DEPLOYMENT)
    table = _truncate_at_next_deployment(table.reset_index(drop=True), timezone, log)
    table = log.drop_rows("receivers", table, table["end"] <= table["start"], DropReason.EMPTY_DEPLOYMENT)
    if table["unfinished"].any():
        table = _truncate_at_last_data(table, detections, log)
    return table


def infer_deployments(detections: pd.DataFrame, log: ValidationLog) -> pd.DataFrame:
    """Infer deployments from the receiver positions in `detections`, for a study without a receivers table.

    A deployment lasts from a receiver's first detection at a position to its last.
    """
    located = detections.loc[detections["lon"].notna() & detections["lat"].notna() & ~is_adrift(detections)]
    located = located[["receiver", "station", "lon", "lat", "crs", "time", "file", "line"]]
    located = located.sort_values("time", kind="stable")
    key_column = "receiver" if located["receiver"].notna().any() else "station"
    has_moved = located.groupby(key_column, observed=True)[["lon", "lat"]].diff().ne(0).any(axis=1)
    move_counts = has_moved.groupby(located[key_column], observed=True).cumsum()
    groups = located.groupby([key_column, move_counts], observed=True)
    if not 0 < groups.ngroups <= _MAX_INFERRED_DEPLOYMENTS:
        log.problems.append(
            "inputs.receivers is missing, and the detections do not hold the positions of fixed receivers. Give a "
            "table of receiver, start, end, lon and lat."
        )
    log.add_note(
        NoteKind.NO_DEPLOYMENT_TABLE,
        "receivers",
        "Each receiver counts as deployed only from its first detection to its last, and receivers without "
        "detections are unknown. Give inputs.receivers for sharper maps.",
    )
    first_detections = located[groups.cumcount() == 0].astype({"receiver": object, "station": object})
    return first_detections.drop(columns="time").assign(
        start=first_detections["time"],
        end=groups["time"].transform("max").loc[first_detections.index] + _SECOND,
        receiver=first_detections[key_column],
        station=first_detections["station"].fillna(first_detections[key_column]),
        by_station=key_column == "station",
        x=np.nan,
        y=np.nan,
        project=None,
    )


def is_adrift(detections: pd.DataFrame) -> np.ndarray:
    """Return a mask of the detections that a receiver logged after it broke loose from its mooring.

    OTN gives these a station such as `HFX038(lost/found)`, and the position at which the receiver was found.
    """
    stations = detections["station"].cat.categories
    return match_names(detections["station"], stations[stations.astype("str").str.contains(r"\(.*lost.*\)$")]) >= 0


def subtract_servicing(
    deployments: pd.DataFrame, servicing: pd.DataFrame, log: ValidationLog
) -> tuple[pd.DataFrame, int]:
    """Split deployments at the periods for which their receiver was out of the water.

    Args:
        deployments: The result of `clean_deployments` or `infer_deployments`.
        servicing: The records of `inputs.servicing`.
        log: Receives the errors and the dropped rows.

    Returns:
        The deployment intervals, and the number of servicing records used. Each interval is a continuous time in the
        water, with the columns of `deployments` and its row number there as `source_deployment`.
    """
    is_duplicate = servicing.duplicated(["receiver", "start", "end"])
    servicing = log.drop_rows("servicing", servicing, is_duplicate, DropReason.DUPLICATE)
    log.add_problems(
        [
            f"{format_location(row)}: the servicing of receiver {row['receiver']} ends before it starts. "
            "Correct start or end."
            for _, row in servicing[servicing["end"] < servicing["start"]].iterrows()
        ]
    )
    receivers = pd.Index(deployments["receiver"].unique())
    gaps = servicing[["start", "end"]].fillna({"end": OPEN_END}).assign(servicing_index=np.arange(len(servicing)))
    gaps["key"] = match_names(servicing["receiver"], receivers, match_serials=True)
    gaps_by_receiver = {key: list(rows.itertuples()) for key, rows in gaps.sort_values("start").groupby("key")}
    interval_rows = []
    is_used = np.zeros(len(servicing), bool)
    keys = receivers.get_indexer(deployments["receiver"])
    for index, (key, start, end) in enumerate(zip(keys, deployments["start"], deployments["end"], strict=True)):
        interval_start = start
        for gap in gaps_by_receiver.get(key, ()):
            if gap.start < min(end, gap.end) and gap.end > start:
                is_used[gap.servicing_index] = True
                if interval_start < gap.start:
                    interval_rows.append((index, interval_start, gap.start))
                interval_start = max(interval_start, gap.end)
        if interval_start < end:
            interval_rows.append((index, interval_start, end))
    log.record_dropped("servicing", servicing[~is_used], DropReason.SERVICING_OUTSIDE_DEPLOYMENT)
    intervals = pd.DataFrame(interval_rows, columns=["source_deployment", "start", "end"])
    intervals = intervals.astype({"source_deployment": int, "start": "datetime64[ns]", "end": "datetime64[ns]"})
    if len(servicing):
        has_interval = np.isin(np.arange(len(keys)), intervals["source_deployment"])
        log.record_dropped("receivers", deployments[~has_interval], DropReason.SERVICED_THROUGHOUT)
    attributes = deployments.drop(columns=["start", "end"]).iloc[intervals["source_deployment"]].reset_index(drop=True)
    # Latest first, so that adding earlier years changes no row number.
    table = pd.concat([attributes, intervals], axis=1).sort_values(["start", "receiver"], ascending=[False, True])
    return table.reset_index(drop=True), int(is_used.sum())


def find_deployments(detections: pd.DataFrame, deployments: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Match each detection to a deployment by receiver and time.

    The match is by serial number. The station is used only where the detection or the deployment has no serial.

    Args:
        detections: Records with time, receiver and station.
        deployments: Records with receiver, station, by_station, start and end.

    Returns:
        Two (detections,) arrays: the row number in `deployments` or −1, and whether the receiver is listed there at
        any time.
    """
    times = detections["time"].to_numpy()
    lacks_serial = detections["receiver"].isna().to_numpy()
    deployment_indices = np.full(len(times), -1, np.int32)
    is_listed = np.zeros(len(times), bool)
    by_station = deployments["by_station"].to_numpy(bool)
    for column, deployment_mask, detection_mask in (
        ("receiver", ~by_station, ~lacks_serial),
        ("station", by_station, ~lacks_serial),
        ("station", np.ones_like(by_station), lacks_serial),
    ):
        if not (deployment_mask.any() and detection_mask.any()):
            continue
        candidates = deployments[deployment_mask]
        interval_keys, names = pd.factorize(candidates[column])
        keys = match_names(detections[column], names, match_serials=column == "receiver")
        keys = np.where(detection_mask & (deployment_indices < 0), keys, -1)
        starts = candidates["start"].to_numpy()
        matches = match_intervals(keys, times, interval_keys, starts, candidates["end"].to_numpy())
        candidate_indices = np.flatnonzero(deployment_mask).astype(np.int32)
        deployment_indices = np.where(matches < 0, deployment_indices, candidate_indices[matches])
        is_listed |= keys >= 0
    if not is_listed.all():
        # The table may identify a receiver by the station name that was programmed into it.
        interval_keys, names = pd.factorize(deployments["receiver"])
        keys = np.where(is_listed, -1, match_names(detections["station"], names))
        if (keys >= 0).any():
            starts = deployments["start"].to_numpy()
            matches = match_intervals(keys, times, interval_keys, starts, deployments["end"].to_numpy())
            deployment_indices = np.where(is_listed, deployment_indices, matches)
        is_listed |= keys >= 0
    return deployment_indices, is_listed


def flag_station_mismatches(
    stations: pd.Series, deployment_indices: np.ndarray, deployments: pd.DataFrame, log: ValidationLog
) -> None:
    """Log a note where detections name a different station from their deployment, whose station takes precedence."""
    pair_counts = pd.DataFrame({"station": stations, "deployment": deployment_indices}).value_counts(sort=False)
    for (logged_station, index), count in pair_counts[pair_counts > 0].items():
        if index < 0:
            continue
        receiver = deployments["receiver"].iat[index]
        station = deployments["station"].iat[index]
        if station != receiver and str(logged_station).casefold() != str(station).casefold():
            message = f"{count:,} detections name station {logged_station}; the deployment table's {station} was used."
            log.add_note(NoteKind.STATION_MISMATCH, receiver, message)


def _resolve_overlaps(
    table: pd.DataFrame, detections: pd.DataFrame, network_files: list[str], timezone: str | None, log: ValidationLog
) -> pd.DataFrame:
    """Resolve the overlaps that cannot misplace a detection: brief ones, and any in a network's table.

    Two rows at one position are merged. If the positions differ, either may be right, so the overlap is removed from
    both and its non-detections are not used. The remaining overlaps are errors in `_truncate_at_next_deployment`.
    """
    next_rows = table.shift(-1)
    is_from_network = table["file"].isin(network_files)
    overlap = table["end"] - next_rows["start"]
    is_long = (overlap > _MAX_BRIEF_OVERLAP) | (table["start"] == next_rows["start"])
    is_brief = (overlap > pd.Timedelta(0)) & ~is_long & ~is_midnight(table["end"], timezone)
    has_next = next_rows["receiver"].eq(table["receiver"])
    is_resolvable = (is_brief | (is_long & is_from_network)) & has_next & ~table["by_station"]
    is_merged = np.zeros(len(table), bool)
    is_ambiguous = np.zeros(len(table), bool)
    retained_row = -1
    for row in table.index[is_resolvable]:
        if not is_merged[row]:
            retained_row = row
        pair = table.loc[[retained_row, row + 1]]
        later_start = pair["start"].iloc[1]
        ends = pair["end"].fillna(OPEN_END)
        if len(pair.drop_duplicates(_POSITION_COLUMNS)) == 1:
            last_row = pair.index[ends.argmax()]
            table.loc[retained_row, ["end", "unfinished"]] = table.loc[last_row, ["end", "unfinished"]]
            table.loc[retained_row, "confirmed_end"] = pair["confirmed_end"].max()
            is_merged[row + 1] = True
        elif is_from_network[row] and is_brief[row]:
            earlier_end = pair["end"].iloc[0]
            table.loc[retained_row, "end"] = later_start
            table.loc[row + 1, "start"] = earlier_end
        elif is_from_network[row]:
            matches, _ = find_deployments(detections, pair[:1].assign(start=later_start, end=ends.max()))
            if (matches < 0).all():
                table.loc[retained_row, "end"] = later_start
                is_ambiguous[row + 1] = True
    log.record_dropped("receivers", table[is_merged], DropReason.DUPLICATE_DEPLOYMENT)
    log.record_dropped("receivers", table[is_ambiguous], DropReason.OVERLAPPING_DEPLOYMENT)
    return table[~is_merged & ~is_ambiguous]


def _truncate_at_next_deployment(table: pd.DataFrame, timezone: str | None, log: ValidationLog) -> pd.DataFrame:
    """End each deployment no later than the start of that receiver's next, and log true overlaps as errors."""
    next_rows = table.shift(-1)
    next_start = next_rows["start"].where(next_rows["receiver"].eq(table["receiver"]))
    overlap = table["end"] - next_start
    overlaps = overlap > pd.Timedelta(0)
    # A bare end date includes its day, and the receiver may have been redeployed on that day.
    is_same_day_redeployment = overlaps & (overlap <= _MAX_BRIEF_OVERLAP) & is_midnight(table["end"], timezone)
    is_conflict = (overlaps & ~is_same_day_redeployment) | (next_start == table["start"])
    log.add_problems(
        [
            f"{format_location(table.loc[row])} and line {table['line'][row + 1]}: deployments of receiver "
            f"{table['receiver'][row]} overlap, as it starts again at {format_iso_utc(next_start[row])} without "
            "having ended. Correct the serial or the dates."
            for row in table.index[is_conflict & ~table["by_station"]]
        ]
    )
    start = table["start"].copy()
    end = pd.concat([table["end"], next_start], axis=1).min(axis=1)
    has_moved = table[_COORDINATE_COLUMNS].fillna(0).ne(next_rows[_COORDINATE_COLUMNS].fillna(0)).any(axis=1)
    is_same_station = next_rows["station"].eq(table["station"]) & table["station"].ne(table["receiver"])
    for row in table.index[is_same_day_redeployment & is_midnight(next_start, timezone) & has_moved & ~is_same_station]:
        start[row + 1] = table["end"][row]
        log.add_note(
            NoteKind.UNKNOWN_MOVE_TIME,
            table["receiver"][row],
            f"It moved on the day from {format_iso_utc(next_start[row])}, so that day is excluded. "
            "Give start and end times to keep it.",
        )
    return table.assign(start=start, end=end.astype("datetime64[ns]").fillna(OPEN_END))


def _truncate_at_last_data(table: pd.DataFrame, detections: pd.DataFrame, log: ValidationLog) -> pd.DataFrame:
    """End each lost, failed or unrecovered deployment at its last download or detection, and drop it if it has none."""
    deployment_indices, _ = find_deployments(detections, table)
    last_detections = detections["time"].groupby(deployment_indices).max() + _SECOND
    data_ends = pd.DataFrame(
        {"detection": last_detections.reindex(range(len(table))).to_numpy(), "confirmed": table["confirmed_end"]}
    )
    data_end = data_ends.max(axis=1)
    table = table.assign(end=table["end"].mask(table["unfinished"] & ~(data_end > table["end"]), data_end))
    if truncated_count := int((table["unfinished"] & (table["end"] == data_ends["detection"])).sum()):
        log.add_note(
            NoteKind.OPEN_ENDED_DEPLOYMENT,
            "receivers",
            f"{truncated_count:,} deployments were lost, failed or have no end, so each counts only until its last "
            "detection. If you have their data for longer, give that date as the end.",
        )
    return log.drop_rows("receivers", table, ~(table["end"] > table["start"]), DropReason.DEPLOYMENT_WITHOUT_DATA)
