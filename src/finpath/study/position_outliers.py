"""Screening of releases, fixes and detections by straight-line distance, so that outliers do not enlarge the grid."""

import numpy as np
import pandas as pd
from pyproj import Geod

from finpath.config.settings import Config
from finpath.grid.grid_spec import LonLat
from finpath.grid.limits import MIN_STEP_LIMIT_CELLS
from finpath.grid.spatial_inputs import SpatialInputs, project_positions
from finpath.io.reasons import DropReason, NoteKind
from finpath.io.spatial.coordinates import LON_LAT
from finpath.io.validation_log import MAX_NEGLIGIBLE_RECORDS, ValidationLog, format_location
from finpath.qc.fixes import MAX_FIX_ERROR_SDS, find_unreachable_fixes
from finpath.qc.time_series import get_animal_slices
from finpath.study.tables import StudyTables

_RELEASE_TOLERANCE_M = 100_000.0
_MAX_DETECTIONS_PER_RELEASE = 1000


def clear_outlier_releases(
    tables: StudyTables, receivers: LonLat, spatial_inputs: SpatialInputs, config: Config, log: ValidationLog
) -> None:
    """Clear, in `tables.animal_periods`, the release positions that are far out of reach of the first detection.

    These are swapped or mistyped coordinates. Smaller discrepancies are checked later, on the grid.
    """
    releases = _locate_releases(tables, spatial_inputs).dropna(subset=["time", "lon"]).sort_values("animal")
    releases = releases.astype({"animal": "category"}).assign(error=_RELEASE_TOLERANCE_M / MAX_FIX_ERROR_SDS)
    detections = _locate_detections(tables, receivers, releases["animal"], _MAX_DETECTIONS_PER_RELEASE)
    outliers = releases[find_unreachable_fixes(releases, detections, releases.iloc[:0], config)]
    for _, row in outliers.iterrows():
        message = (
            f"{format_location(row)}: longitude {row['lon']:g}, latitude {row['lat']:g} is over "
            f"{_RELEASE_TOLERANCE_M / 1000:g} km further from its first detection than it could swim. Check that the "
            "two are not swapped."
        )
        log.add_note(NoteKind.RELEASE_NOT_USED, row["animal"], message)
    tables.animal_periods.loc[list(outliers["animal"]), ["lon", "lat", "x", "y"]] = np.nan


def drop_outlier_fixes(
    tables: StudyTables, receivers: LonLat, spatial_inputs: SpatialInputs, config: Config, log: ValidationLog
) -> pd.DataFrame:
    """Return the fixes that are reachable in a straight line, with lon and lat on WGS 84."""
    lon, lat = project_positions(tables.fixes, spatial_inputs.xy_crs, LON_LAT)
    fixes = tables.fixes.assign(lon=lon, lat=lat)
    detections = _locate_detections(tables, receivers, fixes["animal"])
    is_unreachable = find_unreachable_fixes(fixes, detections, _locate_releases(tables, spatial_inputs), config)
    return log.drop_rows("fixes", fixes, is_unreachable, DropReason.UNREACHABLE_FIX)


def find_outlier_detections(detections: pd.DataFrame, receivers: LonLat, config: Config) -> np.ndarray:
    """Find the detections that are too far from both neighbours, even in a straight line at twice the speed.

    Args:
        detections: Matched detections, sorted by animal and time.
        receivers: The longitude and latitude of each deployment interval.
        config: The study's settings.

    Returns:
        (detections,) mask of the outliers. It is all false if they are too many to be false detections.
    """
    no_outliers = np.zeros(len(detections), bool)
    if config.reconcile.unreachable == "keep" or not (config.detection and config.movement) or len(detections) < 3:
        return no_outliers
    deployments = detections["deployment"].to_numpy()
    is_same_animal = np.diff(detections["animal"].cat.codes.to_numpy()) == 0
    moves = np.flatnonzero((np.diff(deployments) != 0) & is_same_animal)
    sources = deployments[moves]
    targets = deployments[moves + 1]
    lon, lat = receivers
    _, _, distances_m = Geod(ellps="WGS84").inv(lon[sources], lat[sources], lon[targets], lat[targets])
    times = detections["time"].to_numpy()
    step_counts = (times[moves + 1] - times[moves]) / np.timedelta64(config.time_step) + 1
    cell_size = config.grid.cell_size or config.detection.range
    max_step_m = max(config.movement.mobility, MIN_STEP_LIMIT_CELLS * cell_size)

    # These masks have an entry for each pair of successive detections, and two entries of padding at each end.
    is_too_far = np.zeros(len(detections) + 3, bool)
    is_too_far[moves + 2] = distances_m > 2 * (config.detection.range + cell_size + step_counts * max_step_m)
    is_feasible = np.pad(is_same_animal, 2) & ~is_too_far
    into_previous = slice(None, -3)
    from_previous = slice(1, -2)
    to_next = slice(2, -1)
    out_of_next = slice(3, None)
    # A neighbour contradicts a detection only if its other neighbour supports it.
    previous_contradicts = is_too_far[from_previous] & is_feasible[into_previous]
    next_contradicts = is_too_far[to_next] & is_feasible[out_of_next]
    is_outlier = ~is_feasible[from_previous] & ~is_feasible[to_next] & (previous_contradicts | next_contradicts)
    max_outliers = max(MAX_NEGLIGIBLE_RECORDS, config.reconcile.stop_above * len(detections))
    return is_outlier if is_outlier.sum() <= max_outliers else no_outliers


def _locate_releases(tables: StudyTables, spatial_inputs: SpatialInputs) -> pd.DataFrame:
    """Return each animal's period as a row with animal, time (of release), lon and lat."""
    periods = tables.animal_periods
    lon, lat = project_positions(periods, spatial_inputs.xy_crs, LON_LAT)
    return periods.assign(time=periods["release_time"], lon=lon, lat=lat).reset_index()


def _locate_detections(
    tables: StudyTables, receivers: LonLat, animals: pd.Series, max_per_animal: int | None = None
) -> pd.DataFrame:
    """Return the first `max_per_animal` detections of each of `animals`, or all, with the receiver's lon and lat."""
    names = set(animals)
    # The copy frees the rest of each range.
    indices = [
        np.arange(rows.start, rows.stop)[:max_per_animal].copy()
        for name, rows in get_animal_slices(tables.detections).items()
        if name in names
    ]
    detections = tables.detections[["animal", "time", "deployment"]].iloc[np.concatenate([np.empty(0, int), *indices])]
    lon, lat = receivers
    return detections.assign(lon=lon[detections["deployment"]], lat=lat[detections["deployment"]])
