"""Interpretation of a bathymetry raster's values: their unit, their sign convention, and whether they are depths."""

import numpy as np
import shapely
from scipy import ndimage

from finpath.config.study import GridSettings
from finpath.errors import InputError
from finpath.grid.bathymetry import BathymetryWindow
from finpath.grid.grid_spec import GridSpec, LonLat
from finpath.io.spatial.coordinates import LON_LAT
from finpath.io.spatial.rasters import Raster
from finpath.io.spatial.shoreline import load_global_land
from finpath.io.units import METRES_PER_LENGTH_UNIT, PLAUSIBLE_DEPTH_RANGE_M

_MIN_SIGN_MAJORITY = 0.75
_ELEVATION_VARIABLE_NAMES = ("elevation", "altitude", "topo", "height", "dem")
_COMMON_NO_DATA_VALUES = (-9999, 9999, -32767, -32768, 32767)
_WATER_LEVEL_HINT = "If they are heights above sea level, set grid.water_level to the height of the water's surface."


def read_bathymetry_window(
    raster: Raster, spec: GridSpec, settings: GridSettings, water_points: LonLat
) -> BathymetryWindow:
    """Read the part of a raster that covers the grid, as depths in metres.

    Args:
        raster: The bathymetry.
        spec: The grid's coordinate system and extent.
        settings: Provides `water_level` and `bathymetry_is`.
        water_points: Longitudes and latitudes known to be in water, such as the receivers'. Their values distinguish
            depth from elevation if `settings` does not.

    Returns:
        The window.

    Raises:
        InputError: If the raster has no values there, or its unit or sign convention is unclear.
    """
    values, transform = raster.read_window(spec.bounds, spec.crs)
    _convert_to_metres(values, raster)
    if np.isnan(values).all():
        raise InputError(
            f"{raster.path} has no values under the grid. Check its coordinate system, grid.bounds, and that longitude "
            "and latitude are not swapped."
        )
    if settings.water_level is not None:
        return BathymetryWindow(raster, spec, np.float32(settings.water_level) - values, transform, is_elevation=True)
    is_elevation = settings.bathymetry_is == "elevation"
    if settings.bathymetry_is is None:
        lon, lat = np.unique(np.array(water_points), axis=1)
        water_values = raster.sample_values(lon, lat, LON_LAT)
        _convert_to_metres(water_values, raster)
        water_values = water_values[~np.isnan(water_values)]
        is_elevation = _infer_is_elevation(raster, values, water_values)
        if not is_elevation and _resembles_lake_elevations(values, water_values, spec):
            raise InputError(
                f"{raster.path} runs from {np.nanmin(values):g} to {np.nanmax(values):g} m, and looks more like the "
                f"heights of a lake's bed and shores than like depths. {_WATER_LEVEL_HINT} If they are depths, set "
                "grid.bathymetry_is to depth."
            )
    if is_elevation:
        np.negative(values, out=values)
    return BathymetryWindow(raster, spec, values, transform, is_elevation)


def _convert_to_metres(values: np.ndarray, raster: Raster) -> None:
    """Convert `values` to metres in place, and replace undeclared no-data values with NaN."""
    values[np.isin(values, _COMMON_NO_DATA_VALUES)] = np.nan
    values *= np.float32(METRES_PER_LENGTH_UNIT.get(raster.units, 1))
    _, max_plausible_m = PLAUSIBLE_DEPTH_RANGE_M
    is_implausible = np.abs(values) > max_plausible_m
    # No-data markers take only one or two distinct values.
    if len(np.unique(values[is_implausible][:100_000])) > 10:
        raise InputError(
            f"{raster.path} has values beyond {max_plausible_m:,.0f} m, deeper than any sea, so they are probably "
            "feet or centimetres. Set `depth_unit` for this input."
        )
    values[is_implausible] = np.nan


def _infer_is_elevation(raster: Raster, values: np.ndarray, water_values: np.ndarray) -> bool:
    """Infer whether water is negative, from the signs of all `values` and of those known to be in water."""
    if not (values > 0).any():
        return True
    has_negative_values = (values < 0).any()
    # Elevations are all positive on land and around a lake, so a variable named as elevation is never read as depth.
    is_named_elevation = raster.variable.lower() in _ELEVATION_VARIABLE_NAMES or raster.description.endswith(" up")
    if not has_negative_values and not is_named_elevation:
        return False
    negative_count = np.count_nonzero(water_values < 0)
    positive_count = np.count_nonzero(water_values > 0)
    required_count = _MIN_SIGN_MAJORITY * (negative_count + positive_count)
    if negative_count >= required_count and (negative_count or (is_named_elevation and has_negative_values)):
        return True
    if positive_count >= max(required_count, 1) and not is_named_elevation:
        return False
    raise InputError(
        f"{raster.path} has {raster.variable or 'values'} from {np.nanmin(values):g} to {np.nanmax(values):g}. Of the "
        f"points known to be in water, such as receivers, {negative_count} are negative and {positive_count} positive, "
        "so it is unclear which sign is water. Set grid.bathymetry_is to depth (water is positive) or elevation (water "
        f"is negative). {_WATER_LEVEL_HINT}"
    )


def _resembles_lake_elevations(values: np.ndarray, water_values: np.ndarray, spec: GridSpec) -> bool:
    """Test whether positive `values` meet at least two of three criteria for the elevations of a lake.

    The criteria are that they increase towards the edge of the data, never come near 0, and lie inland. Each alone is
    also met by some true depths: of a bank, of the open sea and of a lake, respectively.
    """
    row_count, col_count = values.shape
    sample = values[:: row_count // 1000 + 1, :: col_count // 1000 + 1]
    has_value = ~np.isnan(sample)
    if not has_value.any():
        return False
    minimum, lower_quartile, maximum = np.quantile(sample[has_value], [0, 0.25, 1])
    edge_value = np.quantile(sample[has_value & ~ndimage.binary_erosion(has_value)], 0.1)
    water_value = np.median(water_values) if len(water_values) else lower_quartile
    increases_towards_edge = edge_value > water_value and edge_value >= lower_quartile
    is_far_from_zero = 0.6 * maximum < minimum < maximum and minimum > 70
    if increases_towards_edge == is_far_from_zero:
        return bool(increases_towards_edge)
    return bool(shapely.covers(load_global_land(spec.bounds, spec.crs, lakes=False), shapely.box(*spec.bounds)))
