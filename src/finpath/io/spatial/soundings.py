"""The reader for depth contours and soundings in vector layers, which are the only bathymetry of most lakes."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import shapely
from pyproj import CRS

from finpath.config.inputs import Source
from finpath.config.study import Bounds
from finpath.errors import InputError
from finpath.io.spatial.coordinates import resolve_file_crs
from finpath.io.spatial.vector_layers import read_features
from finpath.io.tables.headers import parse_header
from finpath.io.units import parse_depth_unit

_DEPTH_ATTRIBUTE = re.compile(
    r"depth|sounding|contour|isobath|bathy|valdco|valsou|^(z|elev\w*|dybde|djup|tiefe|diepte|prof\w*)$"
)
"""The names of the depth attribute in surveys and in S-57 hydrographic charts."""
_UNIT_SUFFIX = re.compile(r"(?:depth|contour|elev)(ft|feet|m)$")


@dataclass(frozen=True, eq=False)
class Soundings:
    """Depth contours or point soundings.

    Attributes:
        path: The file, for messages.
        format: The name of the file format.
        crs: The coordinate reference system.
        shapes: 2D lines and points, shape (n,).
        values: The depth or elevation of each, as the file states it, shape (n,).
        units: The unit of `values`; empty if unknown.
        variable: The normalised name of the attribute that held `values`, or `z` for the third coordinate.
        is_crs_assumed: Whether `crs` was assumed because neither the file nor the input gives one.
    """

    path: Path
    format: str
    crs: CRS
    shapes: np.ndarray
    values: np.ndarray
    units: str
    variable: str
    is_crs_assumed: bool

    @property
    def bounds(self) -> Bounds:
        """West, south, east and north, in `crs`."""
        return tuple(shapely.total_bounds(self.shapes))


def open_soundings(path: Path, source: Source) -> Soundings:
    """Read the lines and points of a vector layer, with their depths.

    Args:
        path: The vector file.
        source: The input's options. `name` selects the depth attribute. By default it is found by its name, or else
            the z coordinate is used.

    Returns:
        The contours or soundings.

    Raises:
        InputError: If there are no lines or points, or the depth attribute is ambiguous.
    """
    features = read_features(path, source.layer, source.keep, geometry_types=("Line", "Point"))
    is_usable = np.isin(shapely.get_dimensions(features.geometries), (0, 1)) & ~shapely.is_empty(features.geometries)
    geometries = features.geometries[is_usable]
    if not len(geometries):
        raise InputError(f"{path} holds no contours or soundings. Give those or a raster as inputs.bathymetry.")
    numeric_attributes = features.attributes[is_usable].apply(pd.to_numeric, errors="coerce").dropna(axis=1, how="all")
    candidate_names = _find_depth_attributes(list(numeric_attributes), source.name)
    if len(candidate_names) == 1:
        name = candidate_names[0]
        values = numeric_attributes[name].to_numpy(float)
    elif not candidate_names and not source.name and shapely.has_z(geometries).all():
        name = "z"
        geometries = shapely.get_parts(geometries)
        vertices, geometry_indices = shapely.get_coordinates(geometries, include_z=True, return_index=True)
        _, _, z = vertices.T
        values = np.bincount(geometry_indices, z) / np.bincount(geometry_indices)
    else:
        names = ", ".join(numeric_attributes) or "none"
        raise InputError(f"{path}: it is unclear which attribute is the depth. Set `name` to one of: {names}.")
    bounds = tuple(shapely.total_bounds(geometries))
    crs, is_crs_assumed = resolve_file_crs(source.crs, features.stored_crs, bounds, path)
    return Soundings(
        path,
        features.driver,
        crs,
        shapely.force_2d(geometries),
        values,
        units=_parse_attribute_unit(name),
        variable=parse_header(name).base_key,
        is_crs_assumed=is_crs_assumed,
    )


def _find_depth_attributes(names: list[str], requested_name: str | None) -> list[str]:
    """Return the attributes that may hold the depth. If all of them name a unit, those in metres are preferred."""
    if requested_name:
        return [name for name in names if name.casefold() == requested_name.casefold()]
    candidates = [
        name for name in names if _DEPTH_ATTRIBUTE.search(parse_header(name).base_key) and name[-2:].lower() != "id"
    ]
    metre_candidates = [name for name in candidates if _parse_attribute_unit(name) == "m"]
    if metre_candidates and all(map(_parse_attribute_unit, candidates)):
        return metre_candidates
    return candidates


def _parse_attribute_unit(name: str) -> str:
    """Return the unit in an attribute name such as `DEPTHFT` or `depth_m`; empty if there is none."""
    match = _UNIT_SUFFIX.search(name.lower())
    return parse_depth_unit(match[1] if match else parse_header(name).qualifier) or ""
