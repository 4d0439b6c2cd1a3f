"""Construction of a study from the user's files."""

import numpy as np
import pandas as pd

from finpath.config.settings import Config
from finpath.errors import InputError
from finpath.grid.datums import validate_datums
from finpath.grid.layer_builder import NamedLayer, build_habitat, build_water_outline, build_zones, open_habitat
from finpath.grid.spatial_inputs import (
    SpatialInputs,
    open_layers,
    open_spatial_inputs,
    project_positions,
    validate_guessed_crs,
)
from finpath.io.reasons import DropReason, NoteKind
from finpath.io.spatial.coordinates import LON_LAT, wrap_longitude
from finpath.io.spatial.rasters import Raster
from finpath.io.validation_log import ValidationLog
from finpath.qc.bathymetry_check import check_against_bathymetry
from finpath.qc.mirrored_positions import find_mirrored_receivers
from finpath.qc.time_series import extract_transmitted_depths, get_animal_slices, merge_sensor_values
from finpath.study.animal import Animal
from finpath.study.metadata import add_array_column, build_animal_metadata, build_array_zones
from finpath.study.monitoring import add_monitoring_period
from finpath.study.requirements import find_inapplicable_options, find_missing_settings, requires_site
from finpath.study.site_builder import GriddedInputs, build_site
from finpath.study.station_names import qualify_shared_names
from finpath.study.study import COUNT_COLUMNS, FILE_COLUMNS, Study
from finpath.study.tables import StudyTables, read_tables

_EMPTY_INPUT_HINTS = {
    "detections": "Check each table's names, dates and time zone, and that no coordinates are swapped.",
    "depths": "Check their unit, and each animal's release_time and end_time.",
}


def build_study(config: Config) -> Study:
    """Read, clean and cross-check every input.

    Args:
        config: The study's settings, which name the input files.

    Returns:
        The study, with the log of every dropped record and every note.

    Raises:
        InputError: With all the errors that could be found.
    """
    log = ValidationLog(find_missing_settings(config) + find_inapplicable_options(config))
    tables = read_tables(config, log)
    _validate_receivers_not_mirrored(tables, config, log)
    if not log.problems:
        _validate_records_remain(tables, tables.detections, log)
    spatial_inputs = open_spatial_inputs(config, log)
    named_zone_layers = []
    for source, layer in open_layers(config.inputs.zones, log):
        with log.collect_problems():
            named_zone_layers.append((layer, layer.get_feature_names(source.name)))
    habitat_source: Raster | list[NamedLayer] = []
    with log.collect_problems():
        habitat_source = open_habitat(config.inputs.habitat)

    gridded = None
    site = None
    zones = None
    habitat = None
    shore = None
    if spatial_inputs and requires_site(config):
        with log.collect_problems():
            gridded = build_site(tables, spatial_inputs, config, log)
            zone_layers = [layer for layer, _ in named_zone_layers]
            habitat_maps = (
                [habitat_source] if isinstance(habitat_source, Raster) else [layer for layer, _ in habitat_source]
            )
            validate_datums([*zone_layers, *habitat_maps])
            validate_guessed_crs(zone_layers, *_compute_grid_centre(gridded))
            check_against_bathymetry(tables.depths, gridded.site.grid, tables.unitless_depth_files, log)
            shore = build_water_outline(gridded.grid_spec, gridded.coast)
            zones = build_zones(named_zone_layers, gridded.grid_spec, shore, log)
            site = add_array_column(tables.metadata, gridded.site)
            projects = tables.deployment_intervals["project"].to_numpy()[gridded.interval_indices]
            site = qualify_shared_names(site, projects, log)
            if not zones:
                zones = build_array_zones(site, shore, config, log)
            habitat = build_habitat(habitat_source, gridded.grid_spec)
    if gridded and not log.problems:
        _validate_records_remain(tables, gridded.detections, log)
    if log.problems or spatial_inputs is None:
        raise InputError(*dict.fromkeys(log.problems))

    animals = _build_animals(tables, gridded, spatial_inputs, config, log)
    counts = _count_by_input(tables, gridded, animals, log)
    metadata = build_animal_metadata(tables.metadata, tables.taggings, list(animals), config, log)
    if log.problems:
        raise InputError(*log.problems)
    dropped = log.build_dropped_table()
    return Study(
        site=site,
        animals=animals,
        dropped=dropped,
        notes=log.build_notes_table(),
        counts=counts,
        zones=zones,
        habitat=habitat,
        time_step=config.time_step,
        max_gap=config.max_gap,
        metadata=metadata,
        shore=shore,
        files=_count_by_file(tables, dropped),
    )


def _validate_receivers_not_mirrored(tables: StudyTables, config: Config, log: ValidationLog) -> None:
    """Raise `InputError` at once if a mirrored receiver has detections, since the grid would span a continent.

    It is only a note if the receiver detected no study animal, or if `grid.bounds` fixes the extent.
    """
    errors = []
    for mask, message in find_mirrored_receivers(tables.deployment_intervals):
        if config.grid.bounds is None and mask[tables.detections["deployment"]].any():
            errors.append(f"{message} Correct the table or, if it is right, set grid.bounds.")
        else:
            log.add_note(NoteKind.MIRRORED_POSITION, "receivers", message)
    if errors:
        raise InputError(*dict.fromkeys(errors + log.problems))


def _validate_records_remain(tables: StudyTables, detections: pd.DataFrame, log: ValidationLog) -> None:
    """Log an error if all detections or all depths were dropped, whatever the reason."""
    notes = log.build_notes_table()
    has_no_records = not (len(detections) or len(tables.depths))
    if has_no_records and (notes["kind"] == NoteKind.SELECT).any():
        log.problems.append(
            "`select` leaves no detections or depths to use. Check its animals and dates. "
            + log.describe_dropped("detections")
        )
        return
    read_counts = tables.read_counts
    for kind, remaining in (("detections", detections), ("depths", tables.depths)):
        if kind in read_counts and not len(remaining) and (read_counts[kind] or has_no_records):
            hint = _EMPTY_INPUT_HINTS[kind]
            unmatched_messages = notes["message"][notes["kind"] == NoteKind.UNMATCHED_CODE]
            if kind == "detections" and len(unmatched_messages):
                hint = " ".join(unmatched_messages[:3])
            log.problems.append(
                f"None of the {read_counts[kind]:,} {kind} can be used. {log.describe_dropped(kind)} {hint}"
            )


def _build_animals(
    tables: StudyTables,
    gridded: GriddedInputs | None,
    spatial_inputs: SpatialInputs,
    config: Config,
    log: ValidationLog,
) -> dict[str, Animal]:
    """Split the cleaned tables into an `Animal` for each animal that has records or a release."""
    if gridded:
        detections = gridded.detections
        fixes = gridded.fixes
        releases = gridded.releases
        interval_indices = gridded.interval_indices
        receiver_xy = gridded.site.deployments[["x", "y"]].to_numpy()
        receiver_lon_lat = np.array(gridded.site.grid.to_lon_lat(*receiver_xy.T))
        recovery_time = gridded.site.deployments["end"].max()
    else:
        log.record_dropped("fixes", tables.fixes, DropReason.FIX_WITHOUT_GRID)
        detections = tables.detections
        fixes = tables.fixes.iloc[:0]
        releases = {}
        interval_indices = np.empty(0, np.int64)
        receiver_lon_lat = np.empty((2, 0))
        recovery_time = None
    periods = tables.animal_periods
    detection_slices = get_animal_slices(detections)
    depth_slices = get_animal_slices(tables.depths)
    state_slices = get_animal_slices(tables.states)
    fix_slices = get_animal_slices(fixes)
    names = sorted({*detection_slices, *depth_slices, *fix_slices, *tables.selection.find_released_animals(periods)})
    _flag_missing_records(periods, set(detection_slices), set(depth_slices), log)
    log.record_dropped(
        "states", tables.states[~tables.states["animal"].isin(names)], DropReason.STATE_OF_UNKNOWN_ANIMAL
    )

    release_lon_lat = _compute_release_lon_lat(periods, spatial_inputs)
    date_only_releases = set(periods.index[periods["release_time_is_date"].eq(True)])
    grid_centre = _compute_grid_centre(gridded)
    animals = {}
    for name in names:
        animal_detections = _get_animal_rows(detections, detection_slices, name)
        archive = _get_animal_rows(tables.depths, depth_slices, name)
        if archive.empty:
            depths = extract_transmitted_depths(animal_detections)
        else:
            depths = archive[["time", "depth"]].astype({"depth": float})
        deployment_indices = np.searchsorted(interval_indices, animal_detections["deployment"]).astype(np.int64)
        location = _choose_location(
            release_lon_lat.get(name, np.full(2, np.nan))[:, None],
            receiver_lon_lat[:, np.unique(deployment_indices)],
            receiver_lon_lat,
            grid_centre,
        )
        animal = Animal(
            name=name,
            detections=animal_detections[["time"]].assign(deployment=deployment_indices),
            depths=depths,
            states=_get_animal_rows(tables.states, state_slices, name)[["time", "resting"]].astype({"resting": bool}),
            release_time=_get_period_time(periods, name, "release_time"),
            release_time_is_date=name in date_only_releases,
            release_xy=releases[name].xy if name in releases else None,
            end_time=_get_period_time(periods, name, "end_time"),
            location=location,
            depths_from_detections=archive.empty and not depths.empty,
            sensors=merge_sensor_values(animal_detections, archive),
            excluded_depths=tables.excluded_depths.get(name, Animal(name).excluded_depths),
            fixes=_get_animal_rows(fixes, fix_slices, name)[["time", "x", "y", "error"]],
        )
        period = periods.loc[name] if name in periods.index else pd.Series()
        animals[name] = add_monitoring_period(animal, period, recovery_time, tables.selection, config.tag_life)
    return animals


def _get_animal_rows(table: pd.DataFrame, slices: dict[str, slice], name: str) -> pd.DataFrame:
    return table.iloc[slices.get(name, slice(0))].reset_index(drop=True)


def _get_period_time(animal_periods: pd.DataFrame, name: str, column: str) -> np.datetime64 | None:
    if name not in animal_periods.index:
        return None
    time = animal_periods[column].to_numpy()[animal_periods.index.get_loc(name)]
    return None if np.isnat(time) else time


def _flag_missing_records(
    animal_periods: pd.DataFrame, with_detections: set[str], with_depths: set[str], log: ValidationLog
) -> None:
    """Log notes for listed animals without records, and for depths that may be under a different name."""
    listed_animals = set(animal_periods.index[animal_periods["line"].notna()])
    for name in sorted(listed_animals - with_detections - with_depths):
        log.add_note(NoteKind.NO_RECORDS, name, "It is in the animals table, but has no usable detections or depths.")
    # One animal under two names would be mapped twice, each time from half of its records.
    if detections_only := with_detections - with_depths:
        for name in sorted(with_depths - with_detections):
            log.add_note(
                NoteKind.DEPTHS_WITHOUT_DETECTIONS,
                name,
                f"If these depths belong to an animal that was detected, such as {min(detections_only)}, give its "
                "name: {path: ..., animal: ...}.",
            )


def _compute_release_lon_lat(animal_periods: pd.DataFrame, spatial_inputs: SpatialInputs) -> dict[str, np.ndarray]:
    """Return by animal the (2,) longitude and latitude of its release, or NaN."""
    if not spatial_inputs.xy_crs:
        # Without a default coordinate system, x and y are usable only in rows that name one.
        animal_periods = animal_periods.assign(x=animal_periods["x"].where(animal_periods["crs"].notna()))
    lon_lat = np.array(project_positions(animal_periods, spatial_inputs.xy_crs, LON_LAT))
    return dict(zip(animal_periods.index, lon_lat.T, strict=True))


def _compute_grid_centre(gridded: GriddedInputs | None) -> np.ndarray:
    """Return the (2, 1) longitude and latitude of the grid's centre, or a (2, 0) array if there is no grid."""
    if gridded is None:
        return np.empty((2, 0))
    west, south, east, north = gridded.site.grid.bounds
    return np.array(gridded.site.grid.to_lon_lat((west + east) / 2, (south + north) / 2)).reshape(2, 1)


def _choose_location(*candidates: np.ndarray) -> tuple[float, float] | None:
    """Return the median latitude and longitude of the first (2, n) array of lon and lat that is non-empty and valid."""
    for lon, lat in candidates:
        if len(lon) and np.isfinite(lon).all():
            median_lon = wrap_longitude(np.median(wrap_longitude(lon, lon[0])), 0)
            return round(float(np.median(lat)), 4), round(float(median_lon), 4)
    return None


def _count_by_file(tables: StudyTables, dropped: pd.DataFrame) -> pd.DataFrame:
    dropped_counts = dropped.groupby(["input", "file"], observed=True).size()
    rows = []
    for kind, read_counts in tables.file_counts.items():
        for file, read_count in read_counts.items():
            dropped_count = dropped_counts.get((kind, file), 0)
            rows.append((file, kind, read_count, read_count - dropped_count, dropped_count))
    return pd.DataFrame(rows, columns=FILE_COLUMNS)


def _count_by_input(
    tables: StudyTables, gridded: GriddedInputs | None, animals: dict[str, Animal], log: ValidationLog
) -> pd.DataFrame:
    """Count used and dropped records independently, so that a record that is in neither stops the run."""
    intervals = tables.deployment_intervals.iloc[gridded.interval_indices] if gridded else tables.deployment_intervals
    used_counts = {
        "detections": sum(len(animal.detections) for animal in animals.values()),
        "receivers": intervals["source_deployment"].nunique(),
        "servicing": tables.servicing_count,
        "animals": len(tables.taggings),
        "fixes": sum(len(animal.fixes) for animal in animals.values()),
        "depths": sum(len(animal.depths) for animal in animals.values() if not animal.depths_from_detections),
        "states": sum(len(animal.states) for animal in animals.values()),
    }
    rows = [(kind, count, used_counts[kind], log.count_dropped(kind)) for kind, count in tables.read_counts.items()]
    assert all(read == used + dropped for _, read, used, dropped in rows), f"records are unaccounted for: {rows}"
    return pd.DataFrame(rows, columns=COUNT_COLUMNS)
