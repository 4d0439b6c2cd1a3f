"""Writing the tables that need no estimated positions: detection summaries, daily presence, fates and passage."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from finpath.errors import NotApplicableError
from finpath.io.reasons import NoteKind
from finpath.results import schema
from finpath.spaceuse.animal_outputs import SpaceUseContext
from finpath.spaceuse.coverage import compute_array_coverage
from finpath.spaceuse.detections import (
    count_detections_by_station_day,
    find_detection_gaps,
    find_receivers_in_zones,
    get_study_end,
    summarize_detection_days,
)
from finpath.spaceuse.fates import add_loss_probabilities, add_route_progress, classify_fate, get_monitoring_period
from finpath.spaceuse.gates import find_route, summarize_by_deployment
from finpath.spaceuse.groups import find_groups
from finpath.spaceuse.local_time import Calendar, get_last_monitored_time
from finpath.spaceuse.passage import build_channel_table, build_passage_table, compute_passage_times
from finpath.spaceuse.tables import LOSS_TABLE, Tables, concatenate_rows, get_columns
from finpath.spaceuse.transits import TransitCalculator
from finpath.study.animal import LAST_RECORD, Animal
from finpath.study.store import read_metadata, read_notes

_MAX_UNFILTERED_ZONES = 100
"""With more zones than this, presence.csv omits those that no animal used, as most of a network's stations are."""
_MIN_USED_FRACTION = 0.001
"""A zone with no detections counts as used if any animal spent this fraction of any day in it."""
_DAY = np.timedelta64(1, "D")


class _DailyPresence(NamedTuple):
    """One animal's fraction of time and number of detections in each zone, both of shape (dates, zones)."""

    animal: str
    timezone: str
    dates: np.ndarray
    fractions: np.ndarray
    detection_counts: np.ndarray


def write_detection_tables(context: SpaceUseContext, animals: Iterable[Animal]) -> None:
    """Write detection_days.csv, station_days.csv, gaps.csv, transits.csv and coverage.csv.

    Args:
        context: The study and its directories.
        animals: All the study's animals. They are iterated once, so may be read lazily.
    """
    config = context.config
    deployments = context.site.deployments
    transit_calculator = TransitCalculator(context.site, config)
    parts_by_name = defaultdict(list)
    for animal in animals:
        study_end = get_study_end(deployments, config)
        calendar = Calendar.for_animal(animal, config)
        tables = {
            "detection_days": pd.DataFrame([summarize_detection_days(animal, deployments, calendar, study_end)]),
            "station_days": count_detections_by_station_day(animal, deployments, calendar),
            "gaps": find_detection_gaps(animal, deployments, config.max_gap),
            "transits": transit_calculator.compute_transits(animal),
        }
        for name, table in tables.items():
            parts_by_name[name].append(table.assign(animal=animal.name))
    for name, parts in parts_by_name.items():
        context.writer.write_table(concatenate_rows(parts, name), schema.get_space_use_table_path(name))
    detection_range_m = config.detection.range if config.detection else None
    context.writer.write_table(compute_array_coverage(context.site, detection_range_m), schema.COVERAGE)


def write_presence(context: SpaceUseContext, animals: Iterable[Animal], animal_tables: Sequence[Tables]) -> None:
    """Write presence.csv, which has a row for each animal, monitored local day and zone.

    Args:
        context: The study and its directories.
        animals: All the study's animals. They are iterated once, so may be read lazily.
        animal_tables: Each animal's result of `write_animal_outputs`, in the same order. It may be empty.
    """
    zones = context.zones
    zone_names = np.array(zones.names if zones else (), object)
    is_in_zone = find_receivers_in_zones(zones.geometries if zones else (), context.site.deployments)
    presences = []
    for animal, tables in zip(animals, animal_tables, strict=True):
        calendar = Calendar.for_animal(animal, context.config)
        presence = _compute_daily_presence(animal, calendar, tables.get("presence"), zone_names, is_in_zone)
        if presence is not None:
            presences.append(presence)

    zone_mask = np.full(len(zone_names), len(zone_names) <= _MAX_UNFILTERED_ZONES)
    for presence in presences:
        zone_mask |= ((presence.fractions >= _MIN_USED_FRACTION) | (presence.detection_counts > 0)).any(axis=0)
    parts = [
        pd.DataFrame(
            {
                "animal": presence.animal,
                "date": presence.dates.repeat(zone_mask.sum()),
                "zone": np.tile(zone_names[zone_mask], len(presence.dates)),
                "share": presence.fractions[:, zone_mask].ravel(),
                "detections": presence.detection_counts[:, zone_mask].ravel(),
                "timezone": presence.timezone,
            }
        )
        for presence in presences
    ]
    context.writer.write_table(concatenate_rows(parts, "presence"), schema.PRESENCE)


def _compute_daily_presence(
    animal: Animal,
    calendar: Calendar,
    daily_fractions: pd.DataFrame | None,
    zone_names: np.ndarray,
    is_in_zone: np.ndarray,
) -> _DailyPresence | None:
    """Combine `TimeBudget.summarize_days` with detection counts. Return None if the monitoring period is unknown."""
    start, end = get_monitoring_period(animal)
    if np.isnat(start):
        return None
    if animal.monitored_from is not None and (last_second := get_last_monitored_time(animal)) is not None:
        end = last_second
    detection_days = calendar.to_dates(animal.detections["time"].to_numpy())
    is_last_record = animal.monitoring_ends_by == LAST_RECORD
    last_day = calendar.to_dates(np.array([end]))[0] if is_last_record else calendar.to_bound_date(end)
    known_days = np.append(detection_days, [calendar.to_bound_date(start), last_day])
    dates = np.arange(known_days.min(), known_days.max() + _DAY, _DAY).astype(str)
    day_indices = (detection_days - known_days.min()).astype(int)
    counts_by_deployment = np.zeros((len(dates), len(is_in_zone)), np.int32)
    np.add.at(counts_by_deployment, (day_indices, animal.detections["deployment"]), 1)
    detection_counts = (counts_by_deployment.astype(float) @ is_in_zone).astype(np.int32)
    if daily_fractions is None:
        fractions = np.full(detection_counts.shape, np.nan)
    else:
        by_date_and_zone = daily_fractions.pivot(index="date", columns="zone", values="share")
        fractions = by_date_and_zone.reindex(index=dates, columns=zone_names).to_numpy(float)
    return _DailyPresence(animal.name, calendar.name, dates, fractions, detection_counts)


def write_fates(context: SpaceUseContext, animals: Iterable[Animal], animal_tables: Sequence[Tables] = ()) -> None:
    """Write fates.csv, the tables of passage, and gates.json, which lists the gates or why there are none.

    Args:
        context: The study and its directories. The study's notes, metadata and index are read from disk.
        animals: All the study's animals. They are iterated once, so may be read lazily.
        animal_tables: The results of `write_animal_outputs` for any animals that were located.
    """
    site = context.site
    config = context.config
    notes = read_notes(context.reader.study_directory)
    flagged_animals = set(notes["subject"][notes["kind"] == NoteKind.STOPPED_MOVING])

    fate_rows = []
    # The empty first part supplies the columns if there are no animals.
    detection_parts = [summarize_by_deployment(Animal(""))]
    release_times = {}
    timed_releases = {}
    release_positions = {}
    for animal in animals:
        may_be_stationary = animal.name in flagged_animals
        fate_rows.append(classify_fate(animal, site.deployments, config.max_gap, may_be_stationary=may_be_stationary))
        detection_parts.append(summarize_by_deployment(animal))
        release_times[animal.name] = animal.release_time
        if animal.release_time is not None and not (
            animal.release_time_is_date or Calendar.for_animal(animal, config).is_date_only(animal.release_time)
        ):
            timed_releases[animal.name] = animal.release_time
        if animal.release_xy:
            release_positions[animal.name] = animal.release_xy
    fates = pd.DataFrame(fate_rows, columns=get_columns("fates"))
    detections = pd.concat(detection_parts, ignore_index=True)

    try:
        route = find_route(site, detections, release_positions, config)
    except NotApplicableError as error:
        gates_summary = schema.GatesSummary(gates={}, left_out=[], reason=str(error))
        passage_times = pd.DataFrame()
        passage = pd.DataFrame()
        channels = pd.DataFrame()
    else:
        passage_times = compute_passage_times(
            route, detections, pd.Series(timed_releases, dtype="datetime64[ns]"), site
        )
        groups = find_groups(read_metadata(context.reader.study_directory), config.groups)
        # An export of detections may also have release times, but only for the animals that were detected.
        registered_animals = set()
        if "animals" in context.reader.index.records:
            registered_animals = {name for name, time in release_times.items() if time is not None}
        passage = build_passage_table(route, passage_times, list(release_times), groups, registered_animals)
        channels = build_channel_table(route, detections, site.deployments)
        fates = add_route_progress(fates, route, passage_times, site.deployments)
        stations_by_gate = {
            gate: sorted(set(site.deployments["station"][route.gate_indices == gate_index]))
            for gate_index, gate in enumerate(route.gate_names)
        }
        gates_summary = schema.GatesSummary(gates=stations_by_gate, left_out=route.off_route_arrays, reason="")

    losses = [tables[LOSS_TABLE] for tables in animal_tables if LOSS_TABLE in tables]
    fates = add_loss_probabilities(fates, {loss["animal"].iloc[0]: loss for loss in losses})
    context.writer.write_json(gates_summary, schema.GATES)
    context.writer.write_table(fates, schema.FATES)
    context.writer.write_table(passage, schema.PASSAGE)
    context.writer.write_table(passage_times, schema.PASSAGE_TIMES)
    context.writer.write_table(channels, schema.PASSAGE_CHANNELS)
