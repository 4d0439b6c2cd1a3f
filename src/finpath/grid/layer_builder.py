"""Reprojection of zones and habitat onto the grid."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import shapely
lazy from rasterio.features import rasterize

from finpath.config.inputs import Source
from finpath.errors import InputError
from finpath.grid.coast import Coast
from finpath.grid.grid_spec import GridSpec
from finpath.grid.layers import Habitat, Zones
from finpath.grid.spatial_inputs import list_source_paths
from finpath.io.reasons import NoteKind
from finpath.io.spatial.raster_formats import is_raster, open_raster
from finpath.io.spatial.rasters import Raster
from finpath.io.spatial.vector_layers import VectorLayer, open_layer
from finpath.io.validation_log import ValidationLog

MAX_HABITAT_CLASSES = 1000
_ZONE_CLIP_MARGIN_M = 200_000
"""Distance beyond the grid at which zones are clipped."""
_CELLS_PER_STRIP = 1_000_000

NamedLayer = tuple[VectorLayer, list[str]]
"""A vector layer and the name of each of its features."""


def open_habitat(sources: Sequence[Source]) -> Raster | list[NamedLayer]:
    """Open the `sources` of `inputs.habitat`: one raster, or any number of polygon layers."""
    files = [(source, path) for source in sources for path in list_source_paths(source)]
    if len(files) == 1:
        source, path = files[0]
        if is_raster(path):
            return open_raster(path, source)
    layers = [(source, open_layer(path, source.crs, source.layer, keep=source.keep)) for source, path in files]
    return [(layer, layer.get_feature_names(source.name)) for source, layer in layers]


def build_zones(
    layers: list[NamedLayer], spec: GridSpec, water_outline: shapely.Geometry | None, log: ValidationLog
) -> Zones | None:
    """Reproject zone polygons to the grid's coordinate system, and merge those with the same name.

    Args:
        layers: The layers of `inputs.zones`.
        spec: The grid's coordinate system and extent.
        water_outline: The result of `build_water_outline`.
        log: Receives a note for each zone that is entirely off the grid.

    Returns:
        The zones, or None if `layers` is empty.
    """
    if not layers:
        return None
    geometries = _dissolve_by_name(layers, spec, _ZONE_CLIP_MARGIN_M)
    grid_box = shapely.box(*spec.bounds)
    for name, geometry in geometries.items():
        if not geometry.intersects(grid_box):
            message = "No part of this zone is on the grid, so no time is mapped in it."
            log.add_note(NoteKind.ZONE_OFF_GRID, name, message)
    return Zones(tuple(geometries), tuple(geometries.values()), water_outline)


def build_water_outline(spec: GridSpec, coast: Coast) -> shapely.Geometry | None:
    """Return the water of `coast` in the coordinates of `spec` (metres), or None if it follows the cell edges."""
    if coast.water_polygons is None:
        return None
    origin = (spec.west, spec.north)
    scale = (spec.cell_size, -spec.cell_size)
    polygons = shapely.transform(coast.water_polygons, lambda coordinates: coordinates * scale + origin)
    return shapely.union_all(shapely.make_valid(polygons))


def build_habitat(source: Raster | list[NamedLayer], spec: GridSpec) -> Habitat | None:
    """Assign each cell the habitat class at its centre.

    Args:
        source: The result of `open_habitat`.
        spec: The grid's coordinate system and extent.

    Returns:
        The classes, or None if there is no habitat input.

    Raises:
        InputError: If the input covers no cell, is not categorical, or has too many classes.
    """
    if not source:
        return None
    habitat = _sample_raster(source, spec) if isinstance(source, Raster) else _rasterize_polygons(source, spec)
    if (habitat.classes < 0).all():
        raise InputError("inputs.habitat covers no cell of the grid. Check its coordinate system.")
    return habitat


def _dissolve_by_name(layers: list[NamedLayer], spec: GridSpec, margin_m: float) -> dict[str, shapely.Geometry]:
    """Union the features with the same name, clipped to `margin_m` beyond the grid."""
    west, south, east, north = spec.bounds
    bounds = (west - margin_m, south - margin_m, east + margin_m, north + margin_m)
    parts_by_name = defaultdict(list)
    for layer, names in layers:
        indices_by_name = defaultdict(list)
        for index, name in enumerate(names):
            indices_by_name[name].append(index)
        for name, indices in indices_by_name.items():
            parts_by_name[name].append(layer.clip_and_union(bounds, spec.crs, np.array(indices)))
    return {name: shapely.union_all(parts) for name, parts in parts_by_name.items()}


def _sample_raster(raster: Raster, spec: GridSpec) -> Habitat:
    """Read a categorical raster at the cell centres."""
    row_count, col_count = spec.shape
    centre_cols = np.arange(col_count) + 0.5
    strips = np.array_split(np.arange(row_count) + 0.5, 1 + row_count * col_count // _CELLS_PER_STRIP)
    values = np.vstack([raster.sample_values(*spec.to_xy_meshgrid(centre_cols, rows), spec.crs) for rows in strips])
    has_value = np.isfinite(values)
    codes = np.unique(values[has_value])
    if len(codes) > MAX_HABITAT_CLASSES or (codes % 1).any():
        raise InputError(
            f"{raster.path} is not categorical: it has {len(codes):,} values under the grid. Give each habitat an "
            f"integer code, with at most {MAX_HABITAT_CLASSES:,} codes."
        )
    classes = np.where(has_value, np.searchsorted(codes, values), -1).astype(np.int16)
    return Habitat(classes, tuple(f"{code:.0f}" for code in codes))


def _rasterize_polygons(layers: list[NamedLayer], spec: GridSpec) -> Habitat:
    """Rasterize named polygons, with one class for each name."""
    class_count = len({name for _, names in layers for name in names})
    if class_count > MAX_HABITAT_CLASSES:
        raise InputError(
            f"inputs.habitat has {class_count:,} classes, and the limit is {MAX_HABITAT_CLASSES:,}. Name the attribute "
            "that holds the class: {path: ..., name: ...}."
        )
    dissolved = _dissolve_by_name(layers, spec, 0)
    names = tuple(name for name in sorted(dissolved) if not dissolved[name].is_empty)
    geometries = [dissolved[name] for name in names]
    classes = np.full(spec.shape, -1, np.int16)
    # Larger classes are written first, so that a patch that overlaps one is not overwritten.
    for index in sorted(range(len(names)), key=lambda index: -geometries[index].area):
        rasterize([(spec.to_cell_coordinates(geometries[index]), index)], out=classes)
    return Habitat(classes, names)
