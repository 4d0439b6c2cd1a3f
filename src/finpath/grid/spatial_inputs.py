"""The spatial inputs that define the water, and the projection of positions in tables."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from pyproj import CRS

from finpath.config.inputs import Source
from finpath.config.settings import Config
from finpath.errors import InputError
from finpath.grid.contours import interpolate_soundings
from finpath.grid.datums import validate_datums
from finpath.io.reasons import NoteKind
from finpath.io.sources import expand_source
from finpath.io.spatial.coordinates import LON_LAT, build_missing_crs_error, parse_crs, reproject_points, wrap_longitude
from finpath.io.spatial.raster_formats import SOURCE_ID_GRID_PATTERN, open_raster_or_soundings
from finpath.io.spatial.rasters import Raster
from finpath.io.spatial.soundings import Soundings
from finpath.io.spatial.vector_layers import VectorLayer, format_attribute, open_layer
from finpath.io.units import METRES_PER_LENGTH_UNIT, parse_depth_unit
from finpath.io.validation_log import ValidationLog, format_location

_CLASS_ATTRIBUTE_PATTERN = (
    r"f?class|\w*type|\w*_typ?|natural|water|landuse|land_?cover|category|kind|featurecla|legend|descript(ion)?"
)
_WETLAND_OR_ICE_PATTERN = (
    r"(.*[ _])?(wetland|marsh|swamp|bog|fen|reedbed|wet_meadow|saltmarsh|swamp/?marsh|glacier|ice ?mass)s?([_/].*)?"
)
_NHD_WETLAND_OR_ICE_PATTERN = f"{_WETLAND_OR_ICE_PATTERN}|466|378"
"""Adds the National Hydrography Dataset's FType codes for marsh and ice."""


@dataclass(frozen=True)
class SpatialInputs:
    """The opened maps of a study.

    Attributes:
        bathymetry: The raster of `inputs.bathymetry`, interpolated if the file holds contours or soundings.
        water: The layers of `inputs.water`.
        land: The layers of `inputs.land`.
        xy_crs: Coordinate system of the x and y columns of tables that do not specify one.
    """

    bathymetry: Raster | None
    water: list[VectorLayer]
    land: list[VectorLayer]
    xy_crs: CRS | None

    @property
    def has_no_maps(self) -> bool:
        """Whether the user gave no map, so that the world shoreline is used."""
        return not (self.bathymetry or self.water or self.land)


def open_spatial_inputs(config: Config, log: ValidationLog) -> SpatialInputs | None:
    """Open the bathymetry, water and land inputs.

    Args:
        config: The study's configuration.
        log: Receives notes, and the problems of every input.

    Returns:
        The maps, or None if any has a problem.
    """
    initial_problem_count = len(log.problems)
    bathymetry: Raster | Soundings | None = None
    with log.collect_problems():
        files = [(source, path) for source in config.inputs.bathymetry for path in list_source_paths(source)]
        if len(files) > 1:
            raise InputError(f"inputs.bathymetry matches {len(files)} files. Merge them into one raster.")
        if files:
            source, path = files[0]
            bathymetry = open_bathymetry(path, source)
    water = [_drop_wetland_and_ice(source, layer, log) for source, layer in open_layers(config.inputs.water, log)]
    land = [layer for _, layer in open_layers(config.inputs.land, log)]
    xy_crs = None
    with log.collect_problems():
        configured_crs = parse_crs(config.grid.crs, "grid.crs") if config.grid.crs else None
        polygon_crs = next((layer.crs for layer in water + land if not layer.is_crs_assumed), None)
        xy_crs = bathymetry.crs if bathymetry and not bathymetry.is_crs_assumed else configured_crs or polygon_crs
        if isinstance(bathymetry, Soundings) and len(log.problems) == initial_problem_count:
            validate_datums([bathymetry])
            message = f"Interpolated between its {len(bathymetry.values):,} contours or soundings, and the shore."
            log.add_note(NoteKind.BATHYMETRY_INTERPOLATED, bathymetry.path.name, message)
            bathymetry = interpolate_soundings(bathymetry, water, land, config.grid)
    if len(log.problems) > initial_problem_count or isinstance(bathymetry, Soundings):
        return None
    return SpatialInputs(bathymetry, water, land, xy_crs)


def open_bathymetry(path: Path, source: Source) -> Raster | Soundings:
    """Open a bathymetry file and determine its unit.

    Args:
        path: The file.
        source: Its options.

    Returns:
        The dataset. Its `units` is a key of `METRES_PER_LENGTH_UNIT`, or empty if nothing specifies the unit.

    Raises:
        InputError: If the file holds no depths, an option does not apply, or the unit is unknown or contradictory.
    """
    dataset = open_raster_or_soundings(path, source)
    if isinstance(dataset, Raster) and dataset.format != "table" and (source.keep or source.layer):
        raise InputError(f"{path} is a raster, so `keep` and `layer` cannot apply. Remove them.")
    description = dataset.description if isinstance(dataset, Raster) else ""
    if SOURCE_ID_GRID_PATTERN.search(f"{dataset.variable} {description}") or (
        "gebco" in dataset.path.name.lower() and SOURCE_ID_GRID_PATTERN.search(dataset.path.name)
    ):
        raise InputError(
            f"{dataset.path} is GEBCO's Type Identifier (TID) grid, which says where each depth came from and holds no "
            "depths. Download the elevation grid instead: the file without `tid` in its name."
        )
    file_unit = parse_depth_unit(dataset.units)
    if file_unit and source.depth_unit not in (None, file_unit):
        raise InputError(f"{dataset.path} is in {file_unit}, but `depth_unit` says {source.depth_unit}. Correct one.")
    unit = source.depth_unit or file_unit or ("" if dataset.units in ("", "1", "unknown") else dataset.units)
    if unit and unit not in METRES_PER_LENGTH_UNIT:
        raise InputError(
            f"{dataset.path} is in {unit!r}, which is no unit of depth that finpath knows. If it does hold depths, set "
            f"`depth_unit` for this input: {', '.join(METRES_PER_LENGTH_UNIT)}."
        )
    return replace(dataset, units=unit)


def open_layers(sources: Sequence[Source], log: ValidationLog) -> list[tuple[Source, VectorLayer]]:
    """Open every polygon file of an input.

    Args:
        sources: The input's entries in the configuration.
        log: Receives problems, and a note for each file with features that have no area.

    Returns:
        Each layer that could be opened, with its source.
    """
    layers = []
    for source in sources:
        with log.collect_problems():
            for path in list_source_paths(source):
                layer = open_layer(path, source.crs, source.layer, source.width, source.keep)
                if layer.skipped_count:
                    message = f"{layer.skipped_count} features have no area, and were left out. Rivers need a `width`."
                    log.add_note(NoteKind.NOT_POLYGONS, path, message)
                layers.append((source, layer))
    return layers


def list_source_paths(source: Source) -> list[Path]:
    """List the spatial datasets that `source` matches, and raise `InputError` if there are none."""
    if source.path.is_dir():  # A file geodatabase or an ArcInfo grid.
        return [source.path]
    paths = expand_source(source)
    if not paths:
        raise InputError(f"{source.path}: no such file. Paths are relative to the config file.")
    return paths


def validate_guessed_crs(datasets: Iterable[Raster | VectorLayer | None], lon: np.ndarray, lat: np.ndarray) -> None:
    """Check that each map that was assumed to be in degrees contains, or is near, one of the study's positions.

    Args:
        datasets: The maps. None, and maps that specify a coordinate system, are skipped.
        lon: (points,) longitudes of the receivers and releases, in degrees.
        lat: (points,) their latitudes, in degrees.

    Raises:
        InputError: If the assumption puts a map far from all the points.
    """
    for dataset in datasets:
        if not dataset or not dataset.is_crs_assumed:
            continue
        west, south, east, north = dataset.bounds
        # A zone or an island need not contain a receiver.
        margin_degrees = 0.0 if isinstance(dataset, Raster) else 1.0
        centre_lon = (west + east) / 2
        is_near_in_lon = np.abs(wrap_longitude(lon, centre_lon) - centre_lon) <= (east - west) / 2 + margin_degrees
        is_near_in_lat = (lat >= south - margin_degrees) & (lat <= north + margin_degrees)
        if not (is_near_in_lon & is_near_in_lat).any():
            raise build_missing_crs_error(dataset.path)


def has_position(table: pd.DataFrame) -> pd.Series:
    """Flag the rows of `table` that have both `lon` and `lat`, or both `x` and `y`."""
    return table[["lon", "lat"]].notna().all(axis=1) | table[["x", "y"]].notna().all(axis=1)


def project_positions(table: pd.DataFrame, xy_crs: CRS | None, target: CRS) -> tuple[np.ndarray, np.ndarray]:
    """Transform the position in each row of a table. If a row has both forms, `lon` and `lat` are used.

    Args:
        table: Has the columns lon, lat, x, y, crs, file and line.
        xy_crs: Coordinate system of x and y in rows whose crs is missing.
        target: Coordinate system of the result.

    Returns:
        (rows,) x and y in `target`, with NaN for rows that have no position.

    Raises:
        InputError: If x and y have no coordinate system, or degrees are out of range.
    """
    x, y = np.full((2, len(table)), np.nan)
    has_lon_lat = table[["lon", "lat"]].notna().all(axis=1).to_numpy()
    is_located = has_position(table).to_numpy()
    crs_names = table["crs"].astype(object).fillna("").to_numpy()
    for crs_name in sorted(set(crs_names[is_located])):
        is_in_group = is_located & (crs_names == crs_name)
        file = table["file"][is_in_group].iloc[0]
        table_crs = parse_crs(crs_name, file) if crs_name else None

        uses_lon_lat = is_in_group & has_lon_lat
        geographic_crs = table_crs if table_crs and table_crs.is_geographic else LON_LAT
        x[uses_lon_lat], y[uses_lon_lat] = _reproject_columns(table[uses_lon_lat], "lon", "lat", geographic_crs, target)

        uses_xy = is_in_group & ~has_lon_lat
        if uses_xy.any():
            source_crs = table_crs or xy_crs
            if source_crs is None:
                raise InputError(
                    f"{file} has x and y, but in no known system. Give it: {{path: ..., crs: EPSG:32629}}."
                )
            x[uses_xy], y[uses_xy] = _reproject_columns(table[uses_xy], "x", "y", source_crs, target)
    if target.is_geographic:
        return wrap_longitude(x, 0), y
    return x, y


def _reproject_columns(
    rows: pd.DataFrame, x_column: str, y_column: str, source: CRS, target: CRS
) -> tuple[np.ndarray, np.ndarray]:
    """Reproject two columns, and raise `InputError` if `source` is geographic and they cannot be degrees."""
    x = rows[x_column].to_numpy(float)
    y = rows[y_column].to_numpy(float)
    is_out_of_range = (np.abs(x) > 360) | (np.abs(y) > 90)
    if source.is_geographic and is_out_of_range.any():
        index = is_out_of_range.argmax()
        hint = "The map is in degrees, so" if x_column == "x" else "If they are metres, call the columns x and y, and"
        raise InputError(
            f"{format_location(rows.iloc[index])}: {x[index]:.10g}, {y[index]:.10g} is not a longitude and latitude. "
            f"{hint} give the system of x and y: {{path: ..., crs: EPSG:32629}}."
        )
    return reproject_points(x, y, source, target)


def _drop_wetland_and_ice(source: Source, layer: VectorLayer, log: ValidationLog) -> VectorLayer:
    """Remove the wetland and ice features that OpenStreetMap and national maps include in their water layers."""
    if any(re.fullmatch(_CLASS_ATTRIBUTE_PATTERN, name.casefold()) for name in source.keep or ()):
        return layer
    is_excluded = np.zeros(len(layer.shapes), bool)
    matched_attribute = None
    for name, values in layer.attributes.items():
        if not re.fullmatch(_CLASS_ATTRIBUTE_PATTERN, name.casefold()):
            continue
        codes, labels = pd.factorize(values)
        pattern = _NHD_WETLAND_OR_ICE_PATTERN if name.casefold() == "ftype" else _WETLAND_OR_ICE_PATTERN
        label_matches = [bool(re.fullmatch(pattern, format_attribute(label).casefold())) for label in labels]
        is_match = np.array([*label_matches, False])[codes]  # A missing value has code −1.
        if is_match.any():
            is_excluded |= is_match
            matched_attribute = name
    # If a layer holds nothing but wetland, the user intends it as the water.
    if is_excluded.all() or not is_excluded.any():
        return layer
    message = (
        f"Features left out as wetland or ice: {is_excluded.sum():,}. "
        f"To use them: `keep: {{{matched_attribute}: all}}`."
    )
    log.add_note(NoteKind.NOT_OPEN_WATER, layer.path.name, message)
    return layer.select_features(~is_excluded)
