"""The reader for vector layers: GeoPackage, GeoJSON, KML, FlatGeobuf and shapefiles, optionally zipped."""

import json
import warnings
import zipfile
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import shapely
from pyproj import CRS
lazy import geopandas as gpd
lazy import pyogrio
lazy from pyogrio.errors import DataLayerError, DataSourceError

from finpath.config.study import Bounds
from finpath.errors import InputError
from finpath.io.spatial.coordinates import (
    LONGITUDE_SHIFTS,
    extract_polygons,
    reproject_bounds,
    reproject_geometry,
    resolve_file_crs,
    unwrap_geometries,
)
from finpath.io.tables.documents import MAX_BYTES

_VECTOR_SUFFIXES = (".gpkg", ".shp", ".geojson", ".kml", ".fgb")
_GEOMETRY_TYPES = {"Point", "Line", "Polygon"}
_LINES_HINT = "If its lines are rivers, list it as `water: {path: ..., width: 30}`. Convert outlines to polygons."
_METRES_PER_DEGREE = 111_000
_CLIP_MARGIN_FRACTION = 0.05
_MAX_LISTED_VALUES = 12

type FeatureFilter = dict[str, tuple[str, ...]]
"""The input's `keep` option: for each attribute, the values whose features are used."""


class Features(NamedTuple):
    """The features of a vector file, before any is checked or reprojected."""

    geometries: np.ndarray
    """Shapely geometries or None, shape (n,)."""
    attributes: pd.DataFrame
    """One row for each geometry."""
    stored_crs: str | None
    driver: str
    """GDAL's name for the file format."""


class _LayerLocation(NamedTuple):
    gdal_path: str
    name: str


@dataclass(frozen=True, eq=False)
class VectorLayer:
    """The polygons of a vector layer, and its lines if they have a width.

    Attributes:
        path: The file, for messages.
        format: The name of the file format.
        crs: The coordinate reference system.
        shapes: One 2D geometry for each feature, shape (n,).
        attributes: The values of each attribute, shape (n,).
        skipped_count: The number of features omitted because they are empty, points, or lines without a width.
        widths: The width of each feature in metres, 0 for polygons, shape (n,); None if lines were not read.
        is_crs_assumed: Whether `crs` was assumed because neither the file nor the input gives one.
    """

    path: Path
    format: str
    crs: CRS
    shapes: np.ndarray
    attributes: dict[str, np.ndarray]
    skipped_count: int
    widths: np.ndarray | None = None
    is_crs_assumed: bool = False

    @property
    def bounds(self) -> Bounds:
        """West, south, east and north in `crs`, extended by the largest line width."""
        west, south, east, north = shapely.total_bounds(self.shapes).tolist()
        margin = 0.0 if self.widths is None else float(self.widths.max())
        if self.crs.is_geographic:
            margin /= _METRES_PER_DEGREE
        return west - margin, south - margin, east + margin, north + margin

    def select_features(self, selection: np.ndarray) -> VectorLayer:
        """Return a layer with only the features in `selection`, a boolean mask or an array of indices."""
        attributes = {name: values[selection] for name, values in self.attributes.items()}
        widths = None if self.widths is None else self.widths[selection]
        return replace(self, shapes=self.shapes[selection], attributes=attributes, widths=widths)

    def get_feature_names(self, attribute: str | None) -> list[str]:
        """Return a name for each feature.

        Args:
            attribute: The attribute that holds the names. The default is `name`, if it exists.

        Returns:
            The names. A feature without one takes the file's stem, numbered from 1 if there are several features.

        Raises:
            InputError: If `attribute` is given and does not exist.
        """
        field = _find_attribute(self.attributes, attribute or "name")
        if field is None and attribute:
            raise InputError(
                f"{self.path} has no attribute {attribute!r}. Set `name` to one of: {', '.join(self.attributes)}."
            )
        feature_count = len(self.shapes)
        values = [None] * feature_count if field is None else self.attributes[field]
        stem = self.path.name.split(".")[0]
        return [
            format_attribute(value) or (f"{stem} {index + 1}" if feature_count > 1 else stem)
            for index, value in enumerate(values)
        ]

    def clip_and_union(self, bounds: Bounds, crs: CRS, selection: np.ndarray | slice = slice(None)) -> shapely.Geometry:
        """Clip features to a bounding box and a small margin, buffer lines to their width, and merge them.

        Args:
            bounds: West, south, east and north.
            crs: The CRS of `bounds` and of the result. It must be in metres if the layer has lines.
            selection: The features to use: a boolean mask, indices or a slice.

        Returns:
            The union of the features, which may be empty.
        """
        west, south, east, north = reproject_bounds(bounds, crs, self.crs)
        margin = _CLIP_MARGIN_FRACTION * max(east - west, north - south)
        geometries = self.shapes[selection]
        widths = np.zeros(len(geometries)) if self.widths is None else self.widths[selection]
        polygons = []
        buffered_lines = []
        # Clipping precedes reprojection, because a local projection is invalid on the far side of the globe.
        for shift in LONGITUDE_SHIFTS if self.crs.is_geographic else (0,):
            clip_box = shapely.box(west + shift - margin, south - margin, east + shift + margin, north + margin)
            overlaps_box = shapely.intersects(shapely.envelope(geometries), clip_box)
            unclipped = extract_polygons(geometries[overlaps_box & (widths == 0)])
            clipped = extract_polygons(shapely.intersection(unclipped, clip_box))
            polygons.extend(shapely.transform(clipped, lambda xy, shift=shift: xy - (shift, 0)))
            is_line = overlaps_box & (widths > 0)
            if is_line.any():
                lines = reproject_geometry(shapely.intersection(geometries[is_line], clip_box), self.crs, crs)
                buffered_lines.extend(shapely.buffer(lines, widths[is_line] / 2, quad_segs=3))
        # The union also precedes reprojection, so that no slivers open between adjacent polygons.
        reprojected = reproject_geometry(shapely.union_all(polygons), self.crs, crs)
        return shapely.union_all([*extract_polygons(reprojected), *buffered_lines])


def open_layer(
    path: Path,
    crs: str | None = None,
    layer_name: str | None = None,
    width: float | str | None = None,
    keep: FeatureFilter | None = None,
) -> VectorLayer:
    """Read the polygons of a vector file, and its lines if `width` is given.

    Args:
        path: The file.
        crs: A CRS that overrides the file's.
        layer_name: The layer to read, if the file has several.
        width: The width of lines in metres, or the name of the attribute that holds it.
        keep: For each attribute, the values whose features are used.

    Returns:
        A layer with at least one feature.

    Raises:
        InputError: If the file cannot be read, has no usable feature, or does not match an option.
    """
    features = read_features(path, layer_name, keep, ("Polygon",) if width is None else ("Polygon", "Line"))
    geometries = features.geometries
    if shapely.has_z(geometries).any():
        geometries = shapely.force_2d(geometries)
    attributes = {str(name): values.to_numpy() for name, values in features.attributes.items()}
    dimensions = np.where(shapely.is_empty(geometries), -1, shapely.get_dimensions(geometries))
    is_used = dimensions == 2
    widths = None
    if width is not None:
        is_line = dimensions == 1
        is_used |= is_line
        widths = _get_line_widths(width, attributes, is_line, path)[is_used]
    if not is_used.any():
        raise InputError(f"{path} holds no polygons. {_LINES_HINT}")
    geometries = geometries[is_used]
    bounds = tuple(shapely.total_bounds(geometries))
    resolved_crs, is_crs_assumed = resolve_file_crs(crs, features.stored_crs, bounds, path)
    if resolved_crs.is_geographic:
        geometries = unwrap_geometries(geometries)
    return VectorLayer(
        path,
        features.driver,
        resolved_crs,
        geometries,
        attributes={name: values[is_used] for name, values in attributes.items()},
        skipped_count=int((~is_used).sum()),
        widths=widths,
        is_crs_assumed=is_crs_assumed,
    )


def read_features(
    path: Path, layer_name: str | None, keep: FeatureFilter | None, geometry_types: tuple[str, ...]
) -> Features:
    """Read the one layer of a file that may hold the requested geometry types.

    Args:
        path: The file.
        layer_name: The layer to read, if several qualify.
        keep: For each attribute, the values whose features are used.
        geometry_types: Any of `Point`, `Line` and `Polygon`. They select the layer, not its features.
    """
    try:
        locations = _find_layers(path, layer_name, geometry_types)
        frames = [_read_layer(location) for location in locations]
        layer_info = pyogrio.read_info(locations[0].gdal_path, layer=locations[0].name)
    except DataSourceError, DataLayerError, OSError, zipfile.BadZipFile:
        raise InputError(
            f"{path} could not be read as polygons. Give a GeoPackage, GeoJSON, KML, or a shapefile with its .shx, "
            ".dbf and .prj files."
        ) from None
    geometries = np.concatenate([frame.geometry.to_numpy() for frame in frames])
    attributes = pd.concat([frame.drop(columns=frame.geometry.name) for frame in frames], ignore_index=True)
    for name, allowed_values in (keep or {}).items():
        field = _find_attribute(attributes, name)
        if field is None:
            names = ", ".join(attributes) or "none"
            raise InputError(f"{path}: `keep` names {name!r}, but its attributes are: {names}.")
        if allowed_values == ("all",):
            continue
        texts = attributes[field].map(format_attribute)
        keep_mask = texts.str.casefold().isin([value.casefold() for value in allowed_values]).to_numpy()
        if not keep_mask.any():
            listed_values = ", ".join(sorted(set(texts))[:_MAX_LISTED_VALUES])
            raise InputError(f"{path}: `keep` leaves no features. The values of {name} are: {listed_values}.")
        geometries = geometries[keep_mask]
        attributes = attributes[keep_mask].reset_index(drop=True)
    return Features(geometries, attributes, layer_info["crs"], layer_info["driver"])


def is_vector(path: Path) -> bool:
    """Return whether `path` is a vector file, or a zip archive of one, by its suffix or its first bytes."""
    if path.is_dir():
        return False
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            return any(name.lower().endswith(_VECTOR_SUFFIXES) for name in archive.namelist())
    with path.open("rb") as stream:
        return path.suffix.lower() in _VECTOR_SUFFIXES or b'"FeatureCollection"' in stream.read(200)


def has_only_lines(path: Path) -> bool:
    """Return whether `path` is a readable vector file that has lines and no polygons."""
    try:
        layer = open_layer(path, width=1.0)
    except InputError:
        return False
    return bool((shapely.get_dimensions(layer.shapes) == 1).all())


def format_attribute(value: object) -> str:
    """Format an attribute value as text. A missing value is empty, and an integral float has no decimal point."""
    if pd.isna(value):
        return ""
    return f"{value:.15g}" if isinstance(value, float | np.floating) else str(value).strip()


def _read_layer(location: _LayerLocation) -> gpd.GeoDataFrame:
    """Read one layer, with nested JSON attribute values as text."""
    with warnings.catch_warnings():
        # GDAL types a GeoJSON property that mixes numbers and text as JSON. Leaving it as text is correct.
        warnings.filterwarnings("ignore", "Could not parse column .* as JSON")
        frame = gpd.read_file(location.gdal_path, layer=location.name, engine="pyogrio", on_invalid="fix")
    for name in frame.columns[frame.dtypes == np.dtype(object)]:
        frame[name] = frame[name].map(lambda value: json.dumps(value) if isinstance(value, dict | list) else value)
    return frame


def _get_line_widths(
    width: float | str, attributes: dict[str, np.ndarray], is_line: np.ndarray, path: Path
) -> np.ndarray:
    """Return each feature's width in metres from the `width` option; 0 for features that are not lines."""
    if not is_line.any():
        raise InputError(f"{path} holds no lines, so `width` cannot apply. Remove it.")
    if not isinstance(width, str):
        return np.where(is_line, width, 0.0)
    field = _find_attribute(attributes, width)
    if field is None:
        raise InputError(
            f"{path} has no attribute {width!r}. Set `width` to metres, or one of: {', '.join(attributes)}."
        )
    widths_m = pd.to_numeric(pd.Series(attributes[field]), errors="coerce").to_numpy(float)
    lacks_width = is_line & ~(widths_m > 0)
    if lacks_width.any():
        raise InputError(
            f"{path}: {lacks_width.sum():,} lines have no {width} in metres, such as feature "
            f"{lacks_width.argmax() + 1}. Fill them in, or give `width` as one number."
        )
    return np.where(is_line, widths_m, 0.0)


def _list_gdal_paths(path: Path) -> list[str]:
    """Return the GDAL virtual path of each vector file in a zip archive, or else `path` itself."""
    if path.suffix.lower() not in (".zip", ".kmz"):
        return [str(path)]
    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
            raise InputError(f"{path} unpacks to over {MAX_BYTES / 1e9:g} GB, the limit. Cut it to the study area.")
        return [
            f"/vsizip/{{{path}}}/{name}"
            for name in archive.namelist()
            if not name.startswith("__MACOSX") and name.lower().endswith((*_VECTOR_SUFFIXES, "json"))
        ]


def _find_layers(path: Path, layer_name: str | None, geometry_types: tuple[str, ...]) -> list[_LayerLocation]:
    """Select the layers to read. There is one, except in KML, where GDAL exposes each KML folder as a layer."""
    excluded_types = _GEOMETRY_TYPES - set(geometry_types)
    candidates = [
        _LayerLocation(gdal_path, str(layer.name))
        for gdal_path in _list_gdal_paths(path)
        for layer in gpd.list_layers(gdal_path).dropna(subset="geometry_type").itertuples()
        if not any(excluded_type in layer.geometry_type for excluded_type in excluded_types)
    ]
    if not candidates:
        if "Polygon" in geometry_types:
            raise InputError(f"{path} holds no polygons. {_LINES_HINT}")
        raise InputError(f"{path} holds no contours or soundings.")
    selected = [layer for layer in candidates if layer_name is None or layer.name.casefold() == layer_name.casefold()]
    is_kml = all(layer.gdal_path.lower().endswith(".kml") for layer in selected)
    if not selected or (len(selected) > 1 and not is_kml):
        names = ", ".join(layer.name for layer in candidates)
        raise InputError(f"{path} holds the layers {names}. Set `layer` to the one that you want.")
    return selected


def _find_attribute(field_names: Iterable[str], name: str) -> str | None:
    """Return the first of `field_names` that equals `name`, ignoring case."""
    return next((field for field in field_names if field.lower() == name.lower()), None)
