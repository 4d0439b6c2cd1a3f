"""The land and water that the user's polygons define, and the area that a clipped land file does not cover."""

import re
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
import shapely
from pyproj import CRS

from finpath.errors import InputError
from finpath.grid.grid_spec import GridSpec, LonLat
from finpath.io.spatial.coordinates import (
    LON_LAT,
    extract_polygons,
    reproject_bounds,
    reproject_geometry,
    reproject_points,
)
from finpath.io.spatial.vector_layers import VectorLayer, format_attribute

CoverType = Literal["land", "water"]

_LABEL_PATTERNS = {"land": r"(dry ?|main)?land|islands?|islets?", "water": r"(open ?)?water|sea|ocean|lake|river"}
_MIN_CLIPPED_FRACTION = 0.05
"""A side of a file's bounding box is a clip line if polygon edges follow more than this fraction of it."""
_SIDE_RELATIVE_TOLERANCE = 1e-4


class _ClipBox(NamedTuple):
    """The bounding box of the land in one coordinate system. Arrays are ordered west, south, east, north."""

    crs: CRS
    bounds: np.ndarray
    straight_fractions: np.ndarray


def merge_cover(layers: list[VectorLayer], cover_type: CoverType, spec: GridSpec) -> shapely.Geometry:
    """Union the land or the water in `layers`, excluding features whose attributes label them as the opposite.

    Args:
        layers: The layers of `inputs.land` or `inputs.water`.
        cover_type: Which of those two inputs they are.
        spec: The coordinate system and extent of the result.

    Returns:
        The merged geometry, in metres.

    Raises:
        InputError: If all features of a layer are labelled as the opposite type.
    """
    opposite_type: CoverType = "water" if cover_type == "land" else "land"
    parts = []
    for layer in layers:
        is_opposite = _find_labelled_features(layer, opposite_type)
        if is_opposite.all():
            raise InputError(
                f"{layer.path} is listed as inputs.{cover_type}, but all its features are marked as {opposite_type}. "
                f"List it as inputs.{opposite_type}."
            )
        geometry = layer.clip_and_union(spec.bounds, spec.crs, ~is_opposite)
        if is_opposite.any():
            # An island may overlap its lake, and the lake the mainland. An opposite feature is therefore subtracted
            # only if it contains no feature of `cover_type`.
            inner, outer = shapely.STRtree(layer.shapes[is_opposite]).query(layer.shapes[~is_opposite], "within")
            has_area = shapely.area(layer.shapes)[~is_opposite][inner] > 0
            is_background = np.zeros(len(is_opposite), bool)
            is_background[np.flatnonzero(is_opposite)[outer[has_area]]] = True
            holes = layer.clip_and_union(spec.bounds, spec.crs, is_opposite & ~is_background)
            geometry = shapely.difference(geometry, holes)
        parts.append(geometry)
    return shapely.union_all(parts)


def find_area_beyond_clip(
    layers: list[VectorLayer], spec: GridSpec, water_points: LonLat
) -> tuple[shapely.Geometry, bool]:
    """Find the part of the grid beyond the lines at which land polygons were clipped from a larger map.

    The clip may have been made in a coordinate system other than the file's.

    Args:
        layers: The layers of `inputs.land`.
        spec: The grid's coordinate system and extent.
        water_points: Longitudes and latitudes of the receivers and releases.

    Returns:
        That area in metres, which may be empty, and whether it contains any of `water_points`.
    """
    if any(_is_far_inside_layer(spec, layer) for layer in layers):
        return shapely.Polygon(), False
    layer_crs = layers[0].crs
    polygons = np.concatenate(
        [reproject_geometry(extract_polygons(layer.shapes), layer.crs, layer_crs) for layer in layers]
    )
    vertices, ring_indices = shapely.get_coordinates(shapely.get_exterior_ring(polygons), return_index=True)
    vertex_x, vertex_y = vertices.T
    candidates = []
    for crs in dict.fromkeys([layer_crs, LON_LAT, spec.crs]):
        x, y = reproject_points(vertex_x, vertex_y, layer_crs, crs)
        points = np.column_stack([x, y])
        is_global_map = not np.isfinite(points).all() or (crs.is_geographic and np.ptp(x) > 300)
        if is_global_map:
            return shapely.Polygon(), False
        bounds = np.append(points.min(axis=0), points.max(axis=0))
        candidates.append(_ClipBox(crs, bounds, _measure_straight_fractions(points, ring_indices)))
    clip_box = max(candidates, key=lambda candidate: candidate.straight_fractions.sum())

    # On the sides that were not clipped, the file is taken to cover everything out to 5% beyond the grid.
    grid_bounds = np.array(reproject_bounds(spec.bounds, spec.crs, clip_box.crs))
    outer_bounds = np.append(np.minimum(grid_bounds, clip_box.bounds)[:2], np.maximum(grid_bounds, clip_box.bounds)[2:])
    outer_bounds += np.tile(outer_bounds[2:] - outer_bounds[:2], 2) * (-0.05, -0.05, 0.05, 0.05)
    is_clipped = clip_box.straight_fractions > _MIN_CLIPPED_FRACTION
    covered_box = shapely.box(*np.where(is_clipped, clip_box.bounds, outer_bounds))
    covered_area = shapely.make_valid(reproject_geometry(covered_box, clip_box.crs, spec.crs))
    uncovered_area = shapely.difference(shapely.box(*spec.bounds), covered_area)
    x, y = reproject_points(*water_points, LON_LAT, spec.crs)
    return uncovered_area, bool(shapely.contains_xy(uncovered_area, x, y).any())


def _find_labelled_features(layer: VectorLayer, cover_type: CoverType) -> np.ndarray:
    """Flag the features that an attribute such as `type: land` or `is_land: 1` labels as `cover_type`."""
    is_labelled = np.zeros(len(layer.shapes), bool)
    for name, values in layer.attributes.items():
        is_text = values.dtype == object
        if flag_match := re.fullmatch(r"(?i)(?:is_?)?(land|water)", name):
            pattern = "1|true|yes" if flag_match[1].lower() == cover_type else "0|false|no"
        elif is_text:
            pattern = _LABEL_PATTERNS[cover_type]
        else:
            continue
        regex = re.compile(pattern, re.IGNORECASE)
        codes, distinct_values = pd.factorize(pd.Series(values).astype("str") if is_text else values)
        matches = [bool(regex.fullmatch(format_attribute(value))) for value in distinct_values]
        is_labelled |= np.array([*matches, False])[codes]  # A missing value has code −1.
    return is_labelled


def _is_far_inside_layer(spec: GridSpec, layer: VectorLayer) -> bool:
    """Test whether the grid is so far inside the layer's bounds that its polygons need not be examined."""
    inner_box = shapely.affinity.scale(shapely.box(*layer.bounds), 0.8, 0.8)
    return inner_box.contains(shapely.box(*reproject_bounds(spec.bounds, spec.crs, layer.crs)))


def _measure_straight_fractions(points: np.ndarray, ring_indices: np.ndarray) -> np.ndarray:
    """Measure the fraction of the west, south, east and north sides of the bounding box that ring segments follow."""
    extent = np.ptp(points, axis=0)
    is_segment = ring_indices[1:] == ring_indices[:-1]
    fractions = []
    for corner in (points.min(axis=0), points.max(axis=0)):
        for axis in (0, 1):
            is_on_side = np.abs(points[:, axis] - corner[axis]) <= _SIDE_RELATIVE_TOLERANCE * extent[axis]
            lengths = np.abs(np.diff(points[:, 1 - axis]))
            fractions.append(lengths[is_on_side[1:] & is_on_side[:-1] & is_segment].sum() / extent[1 - axis])
    return np.array(fractions)
