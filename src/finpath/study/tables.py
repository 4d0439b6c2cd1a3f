"""Reading and cleaning of a study's tables, as far as is possible without a grid."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from finpath.config.settings import Config
from finpath.files import format_iso_utc
from finpath.grid.limits import MAX_STEPS
from finpath.io.reasons import DropReason, NoteKind
from finpath.io.tables.metadata_columns import RECEIVER_TAG_COLUMN, TAG_METADATA_COLUMNS
from finpath.io.tables.records import InputRecords, read_records, read_test_tags
from finpath.io.validation_log import ValidationLog, format_location
from finpath.qc.calibration import calibrate_sensors, has_calibrations
from finpath.qc.clock_resets import find_clock_resets
from finpath.qc.cropping import crop_to_liberty_periods
from finpath.qc.deployments import clean_deployments, find_deployments, infer_deployments, subtract_servicing
from finpath.qc.detections import match_detections
from finpath.qc.fixes import assign_fix_animals, clean_fixes, end_periods_at_capture
from finpath.qc.identity import (
    extract_sentinel_detections,
    find_equipment,
    merge_codes_by_serial,
    resolve_tag_carriers,
    unify_code_spellings,
)
from finpath.qc.isolation import screen_isolated
from finpath.qc.selection import Selection
from finpath.qc.tagging import (
    assign_animals,
    build_animal_periods,
    clean_taggings,
    flag_expired_batteries,
    resolve_tag_names,
    validate_signals,
)
from finpath.qc.time_series import clean_depths, clean_states, get_animal_slices

_TABLE_KINDS = ("detections", "receivers", "servicing", "animals", "fixes", "depths", "states")


@dataclass(eq=False)
class StudyTables:
    """A study's cleaned tables, before they are checked against the grid.

    Attributes:
        detections: animal, time, deployment (a row number of `deployment_intervals`), depth, file and line.
        deployment_intervals: A row for each continuous time that a receiver was in the water.
        animal_periods: By animal, the time and position of its release, `end_time` and `battery_end`.
        depths: The archival depths that were logged on a live animal.
        states: The behavioural states that the user gave.
        fixes: The known positions.
        sentinels: tag, time and deployment (a row number of `deployment_intervals`) for stationary tags.
        selection: The selected animals and dates.
        file_counts: For each input that was given, the number of records read from each file.
        servicing_count: The number of servicing records used.
        excluded_depths: By animal, the depths that were not logged on a live animal.
        is_valid: Whether the tables that detections depend on have no errors.
        metadata: The files' metadata in long format, that of the animals table first.
        taggings: tag and animal, with a row for each tagging.
        unitless_depth_files: The files whose depths were assumed to be in metres.
    """

    detections: pd.DataFrame
    deployment_intervals: pd.DataFrame
    animal_periods: pd.DataFrame
    depths: pd.DataFrame
    states: pd.DataFrame
    fixes: pd.DataFrame
    sentinels: pd.DataFrame
    selection: Selection
    file_counts: dict[str, pd.Series]
    servicing_count: int
    excluded_depths: dict[str, pd.DataFrame]
    is_valid: bool
    metadata: pd.DataFrame
    taggings: pd.DataFrame
    unitless_depth_files: list[str]

    @property
    def read_counts(self) -> dict[str, int]:
        """For each input that was given, the number of records read."""
        return {kind: int(counts.sum()) for kind, counts in self.file_counts.items()}


class _InputReader:
    """Reads each input, applies the selection, and keeps the counts that account for every record."""

    def __init__(self, config: Config, selection: Selection, log: ValidationLog) -> None:
        self._config = config
        self._selection = selection
        self._log = log
        self.file_counts: dict[str, pd.Series] = {}
        self.unselected_counts: dict[str, int] = {}
        self.unitless_depth_files: list[str] = []

    def read_input(self, kind: str, *, will_calibrate: bool = False) -> InputRecords:
        """Read the input `kind` and log its errors and notes, except notes on raw counts if `will_calibrate`."""
        records = read_records(kind, getattr(self._config.inputs, kind), self._config.timezone)
        self.unitless_depth_files.extend(records.unitless_depth_files)
        self._log.problems.extend(records.problems)
        for note in records.notes.itertuples(index=False):
            if not (will_calibrate and note.kind == NoteKind.RAW_COUNTS):
                self._log.add_note(note.kind, note.subject, note.message)
        return records

    def register_all(self, kind: str, records: InputRecords) -> pd.DataFrame:
        """Count all `records` as read, log those that parsing dropped, and return the others."""
        self._register_rows(kind, records.table, records.dropped)
        return records.table

    def register_selected(self, kind: str, records: InputRecords, taggings: pd.DataFrame) -> pd.DataFrame:
        """Do as `register_all` does, for only the `records` of the selected animals and dates."""
        table = records.table
        dropped = records.dropped
        if kind == "detections":
            dropped = dropped.assign(animal=assign_animals(dropped, taggings)[0])
        else:
            table = resolve_tag_names(table, taggings)
            dropped = resolve_tag_names(dropped, taggings)
        if not self._selection.selects_all:
            animals = pd.Series(assign_animals(table, taggings)[0]) if kind == "detections" else table["animal"]
            if kind == "states":
                # A state applies until the next, so those before the first selected date are needed too.
                is_selected = self._selection.match_records(animals)
            else:
                self._selection.add_record_extents(animals, table["time"])
                is_selected = self._selection.match_records(animals, table["time"])
            table = table[is_selected].reset_index(drop=True)
            dropped = dropped[self._selection.match_records(dropped["animal"], dropped["time"])]
            self.unselected_counts[kind] = records.read_count - len(table) - len(dropped)
        self._register_rows(kind, table, dropped)
        return table

    def _register_rows(self, kind: str, table: pd.DataFrame, dropped: pd.DataFrame) -> None:
        self._log.record_dropped(kind, dropped, dropped["reason"])
        if getattr(self._config.inputs, kind):
            counts = [rows["file"].value_counts().rename(index=str) for rows in (table, dropped)]
            self.file_counts[kind] = pd.concat(counts).groupby(level=0, observed=True).sum()


def read_tables(config: Config, log: ValidationLog) -> StudyTables:
    """Read, clean and cross-check all tabular inputs.

    Args:
        config: The study's settings.
        log: Receives the errors, notes and dropped rows. Errors are not raised, so that all are reported together.

    Returns:
        The cleaned tables.
    """
    initial_error_count = len(log.problems)
    selection = Selection(config, log)
    reader = _InputReader(config, selection, log)
    animal_records = reader.read_input("animals")
    detection_records = reader.read_input("detections", will_calibrate=has_calibrations(animal_records.table))
    receiver_records = reader.read_input("receivers")
    fix_records = reader.read_input("fixes")
    metadata = pd.concat(
        [animal_records.metadata, receiver_records.metadata, detection_records.metadata], ignore_index=True
    )

    # Tags and animals.
    selected_animals = config.select.animals or ()
    equipment = find_equipment(
        metadata, animal_records.table, detection_records.table, _read_range_test_codes(config), selected_animals
    )
    animals = reader.register_all("animals", animal_records)
    animals = log.drop_rows("animals", animals, equipment.match_records(animals), DropReason.NOT_AN_ANIMAL)
    taggings = clean_taggings(animals, config.timezone, log)
    detection_records = _resolve_identities(detection_records, taggings, metadata, config, log)
    fix_records.table["tag"] = unify_code_spellings(fix_records.table["tag"], taggings["tag"], log)
    fix_records.table["animal"] = assign_fix_animals(fix_records.table, taggings, detection_records.table)
    animal_periods = end_periods_at_capture(build_animal_periods(taggings, config.tag_life), fix_records.table)
    animal_periods = selection.filter_animal_periods(animal_periods)
    fixes = reader.register_selected("fixes", fix_records, taggings)

    # Deployments and detections. Any tag shows that a receiver was operating, whether it is selected or not.
    if len(detection_records.table) and not config.inputs.receivers:
        deployments = infer_deployments(detection_records.table, log)
    else:
        receivers = reader.register_all("receivers", receiver_records)
        deployments = clean_deployments(
            receivers, detection_records.table, receiver_records.exported_files, config.timezone, log
        )
    validate_signals(detection_records.table, taggings, log)
    detections = reader.register_selected("detections", detection_records, taggings)
    servicing = reader.register_all("servicing", reader.read_input("servicing"))
    intervals, servicing_count = subtract_servicing(deployments, servicing, log)
    detections = match_detections(detections, taggings, animal_periods, deployments, intervals, equipment, log)
    sentinels = _match_sentinels(extract_sentinel_detections(detection_records.table, equipment), intervals, selection)
    del detection_records  # frees the largest table
    flag_expired_batteries(detections, animal_periods, log)
    detections = screen_isolated(detections, config.reconcile, log)
    is_valid = len(log.problems) == initial_error_count

    # Depths, states and fixes.
    depths = reader.register_selected("depths", reader.read_input("depths"), taggings)
    depths = clean_depths(depths, animal_periods, log)
    states = clean_states(reader.register_selected("states", reader.read_input("states"), taggings), log)
    selection.log_summary(reader.unselected_counts)
    detections, depths, excluded_depths = crop_to_liberty_periods(
        detections, depths, intervals["station"].to_numpy(), animal_periods, config.reconcile, log
    )
    study_animals = {
        *get_animal_slices(detections),
        *get_animal_slices(depths),
        *selection.find_released_animals(animal_periods),
    }
    fixes = clean_fixes(fixes, animal_periods, study_animals, config, log)
    step_limit_errors = _find_step_limit_errors((detections, depths, fixes), animal_periods, config)
    log.add_problems(step_limit_errors)
    return StudyTables(
        detections=detections,
        deployment_intervals=intervals,
        animal_periods=animal_periods,
        depths=depths,
        states=states,
        fixes=fixes,
        sentinels=sentinels,
        selection=selection,
        file_counts={kind: reader.file_counts[kind] for kind in _TABLE_KINDS if kind in reader.file_counts},
        servicing_count=servicing_count,
        excluded_depths=excluded_depths,
        is_valid=is_valid and not step_limit_errors,
        metadata=metadata[~metadata["column"].isin([*TAG_METADATA_COLUMNS, RECEIVER_TAG_COLUMN])],
        taggings=taggings[["tag", "animal"]],
        unitless_depth_files=reader.unitless_depth_files,
    )


def _read_range_test_codes(config: Config) -> list[str]:
    """Return the tag codes in `range_test.tags`. Errors in that table are reported later, by the fit."""
    if not config.range_test:
        return []
    return list(read_test_tags(config.range_test.tags, config.timezone).table["receiver"].cat.categories)


def _resolve_identities(
    detections: InputRecords, taggings: pd.DataFrame, metadata: pd.DataFrame, config: Config, log: ValidationLog
) -> InputRecords:
    """Give each tag one code and each detection one animal, calibrate sensors, and drop times from reset clocks."""
    table = detections.table
    table["tag"] = unify_code_spellings(table["tag"], taggings["tag"], log)
    if has_calibrations(taggings):
        table = calibrate_sensors(table, taggings, log)
    table = table.drop(columns="count", errors="ignore")
    table["tag"] = merge_codes_by_serial(table["tag"], metadata, taggings["tag"], log)
    table["animal"], drop_masks = resolve_tag_carriers(table, taggings["tag"])
    # With a receivers table, a time from a reset clock is dropped later, as it matches no deployment.
    if not config.inputs.receivers:
        drop_masks[DropReason.CLOCK_RESET] = find_clock_resets(table["time"].to_numpy())
    return replace(detections, table=table).drop_rows(drop_masks)


def _match_sentinels(sentinels: pd.DataFrame, deployment_intervals: pd.DataFrame, selection: Selection) -> pd.DataFrame:
    """Return tag, time and deployment for the sentinel detections that match a deployment and the selected dates."""
    interval_indices, _ = find_deployments(sentinels, deployment_intervals)
    sentinels = sentinels.assign(deployment=interval_indices.astype(np.int64))
    keep_mask = (sentinels["deployment"] >= 0) & selection.match_times(sentinels["time"])
    return sentinels.loc[keep_mask, ["tag", "time", "deployment"]]


def _find_step_limit_errors(
    record_tables: tuple[pd.DataFrame, ...], animal_periods: pd.DataFrame, config: Config
) -> list[str]:
    """Return an error message for each animal whose timeline, from first record to last, would exceed `MAX_STEPS`."""
    columns = ["animal", "time", "file", "line"]
    endpoints = []
    for table in record_tables:
        indices = [index for rows in get_animal_slices(table).values() for index in (rows.start, rows.stop - 1)]
        endpoints.append(table[columns].iloc[indices].astype({"animal": object, "file": object}))
    releases = animal_periods.reset_index().rename(columns={"release_time": "time"})[columns]
    endpoints.append(releases.dropna().astype({"file": object}))
    errors = []
    for name, rows in pd.concat(endpoints).sort_values("time").groupby("animal"):
        first = rows.iloc[0]
        last = rows.iloc[-1]
        step_count = (last["time"].value - first["time"].value) / 1e9 / config.time_step.total_seconds()
        if step_count > MAX_STEPS:
            errors.append(
                f"Animal {name} spans {step_count:,.0f} steps, from {format_iso_utc(first['time'])} "
                f"({format_location(first)}) to {format_iso_utc(last['time'])} ({format_location(last)}), and the "
                f"limit is {MAX_STEPS:,}. Check those dates, or lengthen time_step."
            )
    return errors
