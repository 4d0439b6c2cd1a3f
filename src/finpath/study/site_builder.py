"""Construction of the site: choose the grid's extent, build the grid, and check the records against it."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import shapely

from finpath.config.settings import Config
from finpath.errors import InputError
from finpath.grid.builder import build_grid
from finpath.grid.coast import Coast
from finpath.grid.datums import validate_datums
from finpath.grid.grid import Grid
from finpath.grid.grid_spec import (
    GridSpec,
    LonLat,
    choose_fixed_grid_spec,
    choose_grid_spec_around,
    compute_preferred_cell_size,
)
from finpath.grid.limits import MIN_STEP_LIMIT_CELLS
from finpath.grid.spatial_inputs import SpatialInputs, project_positions
from finpath.io.reasons import DropReason, NoteKind
from finpath.io.spatial.coordinates import LON_LAT, reproject_points
from finpath.io.validation_log import ValidationLog
from finpath.qc.reachability_checker import Release
from finpath.qc.reconcile import drop_unreachable
from finpath.qc.time_series import get_animal_slices
from finpath.study.position_outliers import clear_outlier_releases, drop_outlier_fixes, find_outlier_detections
from finpath.study.sentinels import summarise_sentinels
from finpath.study.snapping import snap_fixes, snap_receivers, snap_release, validate_receivers_in_water
from finpath.study.study import Site
from finpath.study.tables import StudyTables

_DEPLOYMENT_DTYPES = {"receiver": str, "station": str, "x": float, "y": float}


@dataclass(frozen=True, eq=False)
class GriddedInputs:
    """The site, with the records that are usable on its grid.

    Attributes:
        site: The grid and the usable deployments.
        grid_spec: The grid's coordinate system, extent and cell size.
        coast: The coastline at a finer resolution than the grid.
        detections: The usable detections. Their `deployment` is a row number of `StudyTables.deployment_intervals`.
        interval_indices: For each of `site.deployments`, its row number in `StudyTables.deployment_intervals`.
        releases: By animal, the releases that have a usable position.
        fixes: The usable fixes, with x and y in water cells.
    """

    site: Site
    grid_spec: GridSpec
    coast: Coast
    detections: pd.DataFrame
    interval_indices: np.ndarray
    releases: dict[str, Release]
    fixes: pd.DataFrame


def build_site(tables: StudyTables, spatial_inputs: SpatialInputs, config: Config, log: ValidationLog) -> GriddedInputs:
    """Build the grid, snap positions to its water, and drop the records that do not fit it.

    Args:
        tables: The cleaned tables. Release positions that are gross outliers are cleared in place.
        spatial_inputs: The opened maps.
        config: The study's settings.
        log: Receives the errors, notes and dropped rows.

    Returns:
        The site and the remaining records.

    Raises:
        InputError: If no grid can be built. It has no message if `log` already has the cause.
    """
    receivers = project_positions(tables.deployment_intervals, spatial_inputs.xy_crs, LON_LAT)
    maps = [spatial_inputs.bathymetry, *spatial_inputs.water, *spatial_inputs.land]
    validate_datums(maps, *_concatenate_finite(receivers))
    clear_outlier_releases(tables, receivers, spatial_inputs, config, log)
    releases = project_positions(tables.animal_periods, spatial_inputs.xy_crs, LON_LAT)
    fixes = drop_outlier_fixes(tables, receivers, spatial_inputs, config, log)
    builder = _SiteBuilder(tables, spatial_inputs, config, receivers, releases, fixes)
    detections = tables.detections

    if grid_spec := choose_fixed_grid_spec(config, spatial_inputs):
        return builder.build_on_grid(grid_spec, detections, log, log)
    if log.problems and not len(detections):
        raise InputError  # the logged errors leave no records from which to choose an extent

    # A false detection must not enlarge the grid. Gross outliers are excluded first, and the grid is rebuilt if the
    # reachability check then changes its extent.
    is_outlier = find_outlier_detections(detections, receivers, config)
    grid_spec = builder.choose_grid_spec(detections.loc[~is_outlier, ["deployment"]])
    if is_outlier.any():
        x, y = project_positions(tables.deployment_intervals, spatial_inputs.xy_crs, grid_spec.crs)
        is_on_grid = shapely.intersects_xy(shapely.box(*grid_spec.bounds), x, y)[detections["deployment"]]
        detections = log.drop_rows("detections", detections, is_outlier & ~is_on_grid, DropReason.UNREACHABLE_DETECTION)
    provisional_log = ValidationLog()
    gridded = builder.build_on_grid(grid_spec, detections, log, provisional_log)
    if len(gridded.detections) and not log.problems:
        final_spec = builder.choose_grid_spec(gridded.detections)
        if final_spec != grid_spec:
            return builder.build_on_grid(final_spec, gridded.detections, log, log)
    log.merge(provisional_log)
    return gridded


@dataclass(frozen=True, eq=False)
class _SiteBuilder:
    """The inputs that are the same for every candidate grid.

    Attributes:
        receivers: The longitude and latitude of each of `tables.deployment_intervals`.
        releases: The longitude and latitude of each of `tables.animal_periods`, or NaN.
        fixes: The fixes that are not outliers, with lon and lat.
    """

    tables: StudyTables
    spatial_inputs: SpatialInputs
    config: Config
    receivers: LonLat
    releases: LonLat
    fixes: pd.DataFrame

    @property
    def fix_positions(self) -> LonLat:
        return self.fixes["lon"].to_numpy(), self.fixes["lat"].to_numpy()

    def choose_grid_spec(self, detections: pd.DataFrame) -> GridSpec:
        """Choose a grid around the releases, the fixes, and the receivers of `detections` (all, if it is empty)."""
        lon, lat = self.receivers
        rows = np.flatnonzero(np.bincount(detections["deployment"])) if len(detections) else slice(None)
        positions = _concatenate_finite((lon[rows], lat[rows]), self.releases, self.fix_positions)
        return choose_grid_spec_around(positions, self.config, self.spatial_inputs)

    def build_on_grid(
        self, grid_spec: GridSpec, detections: pd.DataFrame, detection_log: ValidationLog, grid_log: ValidationLog
    ) -> GriddedInputs:
        """Build the grid of `grid_spec`, and check all records against it.

        Findings about detections go to `detection_log`. Those that apply only to this grid go to `grid_log`, which
        the caller discards if it rebuilds the grid.
        """
        tables = self.tables
        config = self.config
        grid, coast = self._build_grid(grid_spec, detections, grid_log)
        x, y = project_positions(tables.deployment_intervals, self.spatial_inputs.xy_crs, grid_spec.crs)
        intervals = tables.deployment_intervals.assign(x=x, y=y)
        if not self.spatial_inputs.has_no_maps:
            with_detections = np.flatnonzero(np.bincount(detections["deployment"]))
            validate_receivers_in_water(intervals.iloc[with_detections], grid, config)
        intervals = snap_receivers(intervals, grid, config, grid_log)
        detections = self._drop_unusable_receivers(intervals, detections, detection_log, grid_log)
        releases = self._snap_releases(grid_spec, grid, coast, grid_log)
        _flag_assumed_water(detections, intervals, grid, grid_log)
        if tables.is_valid:
            depth_times = tables.depths["time"].to_numpy()
            first_depths = {name: depth_times[rows.start] for name, rows in get_animal_slices(tables.depths).items()}
            detections = drop_unreachable(detections, intervals, grid, releases, first_depths, config, detection_log)

        x, y = reproject_points(*self.fix_positions, LON_LAT, grid_spec.crs)
        fixes = snap_fixes(self.fixes.assign(x=x, y=y), grid, coast, config, grid_log)
        usable = intervals[intervals["reason"].isna()]
        deployments = usable[[*_DEPLOYMENT_DTYPES, "start", "end"]].astype(_DEPLOYMENT_DTYPES).reset_index(drop=True)
        sentinels = tables.sentinels[tables.sentinels["deployment"].isin(usable.index)]
        site = Site(grid, deployments, summarise_sentinels(sentinels, config.time_step))
        return GriddedInputs(site, grid_spec, coast, detections, usable.index.to_numpy(), releases, fixes)

    def _build_grid(self, grid_spec: GridSpec, detections: pd.DataFrame, log: ValidationLog) -> tuple[Grid, Coast]:
        lon, lat = _concatenate_finite(self.receivers, self.releases)
        water_positions = (lon, lat) if len(lon) else self.fix_positions
        transitions = None
        if self.spatial_inputs.has_no_maps:
            released_animals = self.tables.animal_periods.index[np.isfinite(self.releases).all(axis=0)]
            transitions = _list_transitions(detections, len(self.tables.deployment_intervals), released_animals)
        grid, coast = build_grid(grid_spec, self.spatial_inputs, self.config.grid, water_positions, log, transitions)
        _flag_coarse_cells(grid_spec, self.spatial_inputs, self.config, log)
        return grid, coast

    def _drop_unusable_receivers(
        self, intervals: pd.DataFrame, detections: pd.DataFrame, detection_log: ValidationLog, grid_log: ValidationLog
    ) -> pd.DataFrame:
        """Log the `intervals` that have a `reason`, and return `detections` without theirs."""
        for reason, rows in intervals.groupby("reason"):
            if "receivers" in self.tables.file_counts:
                grid_log.record_dropped("receivers", rows.drop_duplicates("source_deployment"), reason)
            message = f"Deployments where {reason}: {rows['source_deployment'].nunique():,}."
            grid_log.add_note(NoteKind.RECEIVERS_NOT_USED, "receivers", message)
            is_dropped = detections["deployment"].isin(rows.index).to_numpy()
            receivers = pd.Series(intervals["receiver"].to_numpy()[detections["deployment"][is_dropped]], dtype=object)
            for receiver, count in receivers.value_counts(sort=False).sort_index().items():
                message = f"Detections dropped because {reason}: {count:,}."
                detection_log.add_note(NoteKind.DETECTIONS_NOT_USED, receiver, message)
            detections = detection_log.drop_rows("detections", detections, is_dropped, reason)
        return detections

    def _snap_releases(self, grid_spec: GridSpec, grid: Grid, coast: Coast, log: ValidationLog) -> dict[str, Release]:
        periods = self.tables.animal_periods
        all_x, all_y = project_positions(periods, self.spatial_inputs.xy_crs, grid_spec.crs)
        times = periods["release_time"].to_numpy()
        releases = {}
        for name, time, x, y in zip(periods.index, times, all_x.tolist(), all_y.tolist(), strict=True):
            if np.isnan(x):
                continue
            if np.isnat(time):
                log.add_note(NoteKind.RELEASE_NOT_USED, name, "It has a position but no release_time.")
            elif snapped := snap_release(name, (x, y), grid, coast, self.config, log):
                releases[name] = Release(time, snapped)
        return releases


def _list_transitions(detections: pd.DataFrame, interval_count: int, released_animals: pd.Index) -> np.ndarray:
    """Return the distinct (transitions, 2) pairs of positions that any animal occupied in succession.

    Positions are numbered as the `interval_count` deployment intervals, followed by the releases. Each animal's first
    position is also paired with itself.
    """
    pairs = [np.empty((0, 2), int)]
    for name, rows in get_animal_slices(detections).items():
        positions = detections["deployment"].to_numpy()[rows]
        first = interval_count + released_animals.get_loc(name) if name in released_animals else positions[0]
        positions = np.append(first, positions)
        moves = np.flatnonzero(np.diff(positions))
        pairs.append(np.column_stack([positions[moves], positions[moves + 1]]))
        pairs.append(np.array([[first, first]]))
    return np.unique(np.vstack(pairs), axis=0)


def _flag_coarse_cells(grid_spec: GridSpec, spatial_inputs: SpatialInputs, config: Config, log: ValidationLog) -> None:
    cell_size = grid_spec.cell_size
    if preferred_size := compute_preferred_cell_size(grid_spec, config, spatial_inputs):
        message = (
            f"Cells are {cell_size:g} m rather than {preferred_size:g} m, because the study is so wide. For finer "
            "maps, `select` fewer animals, or set grid.bounds or grid.cell_size."
        )
        log.add_note(NoteKind.CELL_SIZE_INCREASED, "grid", message)
    min_step_limit_m = MIN_STEP_LIMIT_CELLS * cell_size
    if config.movement and config.movement.mobility < min_step_limit_m:
        message = (
            f"movement.mobility is {config.movement.mobility:g} m, but on cells of {cell_size:g} m a step may be as "
            f"long as {min_step_limit_m:g} m, so animals seem faster than they are. Use smaller cells or a longer "
            "time_step."
        )
        log.add_note(NoteKind.MOBILITY_BELOW_CELL_SIZE, "grid", message)


def _flag_assumed_water(detections: pd.DataFrame, intervals: pd.DataFrame, grid: Grid, log: ValidationLog) -> None:
    if grid.assumed_water is None:
        return
    cells = grid.cells_at(intervals["x"], intervals["y"])
    in_assumed_water = ((cells >= 0) & grid.assumed_water.ravel()[cells])[detections["deployment"]]
    for name, rows in get_animal_slices(detections).items():
        if count := int(in_assumed_water[rows].sum()):
            message = f"{count:,} of its {rows.stop - rows.start:,} detections were where the map's water is a guess."
            log.add_note(NoteKind.IN_ASSUMED_WATER, name, message)


def _concatenate_finite(*position_sets: LonLat) -> LonLat:
    """Concatenate sets of longitudes and latitudes, omitting missing positions."""
    lon, lat = np.hstack([np.array(positions) for positions in position_sets])
    is_finite = np.isfinite(lon) & np.isfinite(lat)
    return lon[is_finite], lat[is_finite]
