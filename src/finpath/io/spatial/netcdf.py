"""The reader for regular grids in NetCDF, as GEBCO, EMODnet, GMT and xarray write them."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import netCDF4
import numpy as np
from affine import Affine
from pyproj import CRS
from pyproj.exceptions import CRSError

from finpath.errors import InputError
from finpath.io.spatial.coordinates import LON_LAT, resolve_file_crs
from finpath.io.spatial.rasters import Raster, compute_bounds

_DEFAULT_VARIABLE_NAMES = ("elevation", "depth", "bathymetry", "z", "band1", "topo", "altitude")
_X_AXIS_NAMES = ("lon", "longitude", "x", "easting")
_Y_AXIS_NAMES = ("lat", "latitude", "y", "northing")
_KILOMETRE_UNITS = ("km", "kilometer", "kilometre")
_LEGACY_GMT_VARIABLES = {"x_range", "y_range", "dimension", "z"}

type _DatasetOpener = Callable[[], netCDF4.Dataset]


def open_netcdf(
    path: Path, configured_crs: str | None, variable_name: str | None, content: bytes | None = None
) -> Raster:
    """Open a two-dimensional variable of a NetCDF file.

    Args:
        path: The file.
        configured_crs: A CRS that overrides the file's.
        variable_name: The variable to read. The default is the only grid, or one with a common bathymetry name.
        content: The file's bytes, if it is a member of an archive. `path` then only names it.
    """
    open_dataset = partial(netCDF4.Dataset, path, memory=content)
    with open_dataset() as dataset:
        if _LEGACY_GMT_VARIABLES.issubset(dataset.variables):
            return _open_legacy_gmt_grid(dataset, open_dataset, path, configured_crs)
        variable = _select_variable(dataset, variable_name, path)
        name = variable.name
        units = _get_attribute(variable, "units")
        description = f"{_get_attribute(variable, 'long_name')} {_get_attribute(variable, 'positive')}"
        is_spatial_dimension = [size > 1 for size in variable.shape]
        first_axis, second_axis = (
            _find_coordinate_variable(dataset, dimension, path)
            for dimension, is_spatial in zip(variable.dimensions, is_spatial_dimension, strict=True)
            if is_spatial
        )
        is_transposed = _has_axis_name(first_axis, _X_AXIS_NAMES) or _has_axis_name(second_axis, _Y_AXIS_NAMES)
        x_axis = first_axis if is_transposed else second_axis
        y_axis = second_axis if is_transposed else first_axis
        x_origin, x_step = _compute_origin_and_step(x_axis, path)
        y_origin, y_step = _compute_origin_and_step(y_axis, path)
        transform = Affine(x_step, 0, x_origin, 0, y_step, y_origin)
        shape = (len(y_axis), len(x_axis))
        x_units = _get_attribute(x_axis, "units")
        stored_crs = _read_grid_mapping(dataset, variable)
        if x_axis.name.lower().startswith("lon") or "degree" in x_units:
            # The coordinates are geographic, but the grid mapping still gives their datum.
            geodetic_crs = stored_crs.geodetic_crs if stored_crs else None
            stored_crs = geodetic_crs or LON_LAT
    stored_wkt = stored_crs.to_wkt() if stored_crs else None
    crs, is_crs_assumed = resolve_file_crs(configured_crs, stored_wkt, compute_bounds(transform, shape), path)
    if crs.is_projected and x_units.lower().removesuffix("s") in _KILOMETRE_UNITS:
        crs_units_per_km = 1000 / crs.axis_info[0].unit_conversion_factor
        transform = Affine(*np.multiply(transform[:6], crs_units_per_km).round(6))

    def read_values(rows: slice, columns: slice) -> np.ndarray:
        slices = iter((columns, rows) if is_transposed else (rows, columns))
        index = tuple(next(slices) if is_spatial else 0 for is_spatial in is_spatial_dimension)
        values = _read_variable(open_dataset, path, name, index)
        return np.ascontiguousarray(values.T) if is_transposed else values

    return Raster(path, "NetCDF", crs, transform, shape, units, read_values, name, description, is_crs_assumed)


def _open_legacy_gmt_grid(
    dataset: netCDF4.Dataset, open_dataset: _DatasetOpener, path: Path, configured_crs: str | None
) -> Raster:
    """Open GMT's original layout, used by older GEBCO grids: one flat array in row-major order from the north-west."""
    west, east = dataset["x_range"][:].tolist()
    south, north = dataset["y_range"][:].tolist()
    column_count, row_count = dataset["dimension"][:].tolist()
    shape = (row_count, column_count)
    if getattr(dataset["z"], "node_offset", 0):  # Pixel registration: the ranges give the outer edges.
        pixel_width = (east - west) / column_count
        pixel_height = (north - south) / row_count
    else:  # Gridline registration: the ranges give the centres of the outer pixels.
        pixel_width = (east - west) / (column_count - 1)
        pixel_height = (north - south) / (row_count - 1)
        west -= pixel_width / 2
        north += pixel_height / 2
    transform = Affine(pixel_width, 0, west, 0, -pixel_height, north)
    crs, is_crs_assumed = resolve_file_crs(configured_crs, None, compute_bounds(transform, shape), path)
    units = _get_attribute(dataset["z_range"], "units") if "z_range" in dataset.variables else ""
    if units == "user_z_unit":  # GMT's placeholder.
        units = ""

    def read_values(rows: slice, columns: slice) -> np.ndarray:
        flat_slice = slice(rows.start * column_count, rows.stop * column_count)
        return _read_variable(open_dataset, path, "z", flat_slice).reshape(-1, column_count)[:, columns].copy()

    return Raster(path, "NetCDF", crs, transform, shape, units, read_values, "z", is_crs_assumed=is_crs_assumed)


def _get_attribute(variable: netCDF4.Variable, name: str) -> str:
    return str(getattr(variable, name, ""))


def _read_variable(open_dataset: _DatasetOpener, path: Path, name: str, index: object) -> np.ndarray:
    """Read part of a variable as float32, with NaN for masked values."""
    try:
        with open_dataset() as dataset:
            return np.ma.filled(dataset[name][index].astype(np.float32), np.nan)
    except OSError, RuntimeError:
        raise InputError(f"{path} is damaged or cut short. Download or export it again.") from None


def _select_variable(dataset: netCDF4.Dataset, requested_name: str | None, path: Path) -> netCDF4.Variable:
    grids = {
        name.lower(): variable
        for name, variable in dataset.variables.items()
        if sum(size > 1 for size in variable.shape) == 2
    }
    if not grids:
        raise InputError(f"{path} holds no two-dimensional grid. Export the bathymetry alone, as NetCDF or GeoTIFF.")
    if not requested_name and len(grids) == 1:
        return next(iter(grids.values()))
    candidate_names = (requested_name.lower(),) if requested_name else _DEFAULT_VARIABLE_NAMES
    for name in candidate_names:
        if name in grids:
            return grids[name]
    names = ", ".join(variable.name for variable in grids.values())
    raise InputError(f"{path} holds the grids {names}. Say which to read: {{path: ..., name: ...}}.")


def _find_coordinate_variable(dataset: netCDF4.Dataset, dimension: str, path: Path) -> netCDF4.Variable:
    for variable in dataset.variables.values():
        if variable.dimensions != (dimension,):
            continue
        if variable.name == dimension or _has_axis_name(variable, _X_AXIS_NAMES + _Y_AXIS_NAMES):
            return variable
    raise InputError(f"{path} gives no coordinates along {dimension}. Export it on a regular grid.")


def _has_axis_name(axis: netCDF4.Variable, names: tuple[str, ...]) -> bool:
    return axis.name.lower() in names or _get_attribute(axis, "standard_name").lower() in names


def _compute_origin_and_step(axis: netCDF4.Variable, path: Path) -> tuple[float, float]:
    """Return the outer edge of the first pixel and the signed pixel size, along an evenly spaced axis."""
    centres = np.asarray(axis[:], float)
    if axis.name.lower().startswith("lon"):
        centres = np.unwrap(centres, period=360)
    step = (centres[-1] - centres[0]) / (len(centres) - 1)
    max_deviation = np.abs(centres - np.linspace(centres[0], centres[-1], len(centres))).max()
    if not max_deviation < abs(step) / 4:  # The negation also rejects NaN.
        raise InputError(f"{path}: {axis.name} is not evenly spaced. Export it on a regular grid.")
    return float(centres[0] - step / 2), float(step)


def _read_grid_mapping(dataset: netCDF4.Dataset, variable: netCDF4.Variable) -> CRS | None:
    """Return the CRS of the variable's CF grid mapping, or None if it is absent or invalid."""
    mapping_name = getattr(variable, "grid_mapping", "spatial_ref")
    grid_mapping = dataset.variables.get(mapping_name, dataset.variables.get("crs"))
    if grid_mapping is None:
        return None
    try:
        return CRS.from_cf(grid_mapping.__dict__)
    except CRSError, KeyError:
        return None
