"""Detection of maps that specify an ellipsoid but no datum, and so cannot be transformed to WGS 84."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import shapely
from numpy.typing import ArrayLike
from pyproj import CRS, Geod, Transformer
from pyproj.aoi import AreaOfInterest
from pyproj.database import query_crs_info
from pyproj.enums import PJType
from pyproj.exceptions import ProjError

from finpath.errors import InputError
from finpath.io.spatial.coordinates import LON_LAT, reproject_points
from finpath.io.spatial.rasters import Raster
from finpath.io.spatial.soundings import Soundings
from finpath.io.spatial.vector_layers import VectorLayer

SpatialDataset = VectorLayer | Raster | Soundings
_WGS84 = Geod(ellps="WGS84")
_ROWS_PER_STRIP = 256
_MAX_PROJECTION_DIFFERENCE_M = 5


class _CandidateCrs(NamedTuple):
    """A coordinate system that a map may be in, and the distance by which its datum would shift the map."""

    code: str
    name: str
    shift_m: float


def validate_datums(datasets: Iterable[SpatialDataset | None], lon: ArrayLike = (), lat: ArrayLike = ()) -> None:
    """Check that every map can be transformed to WGS 84. A constant raster is exempt, since a shift cannot change it.

    Args:
        datasets: The maps. None is skipped.
        lon: Longitudes of the receivers in degrees, used only in the message.
        lat: Latitudes of the receivers in degrees.

    Raises:
        InputError: With one problem for each map whose datum is unknown.
    """
    invalid_datasets = [
        dataset for dataset in datasets if dataset and not _has_known_datum(dataset.crs) and not _is_constant(dataset)
    ]
    if invalid_datasets:
        raise InputError(
            *(_describe_unknown_datum(dataset, np.asarray(lon), np.asarray(lat)) for dataset in invalid_datasets)
        )


def _is_constant(dataset: SpatialDataset) -> bool:
    """Test whether `dataset` is a raster with a single value."""
    if not isinstance(dataset, Raster):
        return False
    row_count, col_count = dataset.shape
    first_value = dataset.read(slice(0, 1), slice(0, 1))
    strips = (slice(top, min(top + _ROWS_PER_STRIP, row_count)) for top in range(0, row_count, _ROWS_PER_STRIP))
    return all((dataset.read(strip, slice(0, col_count)) == first_value).all() for strip in strips)


def _describe_unknown_datum(dataset: SpatialDataset, lon: np.ndarray, lat: np.ndarray) -> str:
    """Write the error message, with the coordinate systems that the map is likely to be in."""
    crs = dataset.crs
    assert crs.datum is not None
    message = (
        f"{dataset.path} has the datum {crs.datum.name!r}, which cannot be tied to WGS 84, so the map may lie some "
        "hundreds of metres from its true position."
    )
    if isinstance(dataset, VectorLayer) and len(lon) and crs.is_projected:
        receivers = shapely.points(*reproject_points(lon, lat, LON_LAT, crs))
        _, distances = shapely.STRtree(dataset.shapes).query_nearest(receivers, return_distance=True)
        median_distance_m = np.median(distances) * crs.axis_info[0].unit_conversion_factor
        if median_distance_m:
            message += f" As it stands, the receivers are typically {median_distance_m:,.0f} m from its features."
    centre_x, centre_y = np.reshape(dataset.bounds, (2, 2)).mean(axis=0)
    candidates = _find_candidate_systems(crs, centre_x, centre_y)
    example_code = "EPSG:23030"
    if candidates:
        example_code = candidates[0].code
        descriptions = [
            f"{candidate.code} ({candidate.name}), which would move it {candidate.shift_m:,.0f} m"
            for candidate in candidates[:3]
        ]
        message += f" It looks like {', or '.join(descriptions)}."
    return f"{message} Give its true system as `crs`: {{path: ..., crs: {example_code}}}."


def _has_known_datum(crs: CRS) -> bool:
    """Test whether `crs` can be transformed to WGS 84 without a ballpark transformation.

    Datums on modern ellipsoids agree within a few metres, and a sphere stands for WGS 84 by convention.
    """
    ellipsoid = crs.ellipsoid
    if ellipsoid is None or abs(ellipsoid.semi_major_metre - _WGS84.a) < 1 or not ellipsoid.inverse_flattening:
        return True
    try:
        Transformer.from_crs(crs, LON_LAT, allow_ballpark=False)
    except ProjError:
        return False
    return True


def _find_candidate_systems(crs: CRS, x: float, y: float) -> list[_CandidateCrs]:
    """Find the EPSG systems in use at (`x`, `y`) that have a known datum and the ellipsoid and projection of `crs`."""

    def unproject_point(system: CRS) -> tuple[float, float]:
        return Transformer.from_crs(system, system.geodetic_crs, always_xy=True).transform(x, y)

    lon, lat = unproject_point(crs)
    if not np.isfinite(lon):
        return []
    crs_type = PJType.PROJECTED_CRS if crs.is_projected else PJType.GEOGRAPHIC_2D_CRS
    candidates = []
    for entry in query_crs_info("EPSG", crs_type, AreaOfInterest(lon, lat, lon, lat)):
        candidate = CRS.from_epsg(entry.code)
        if candidate.get_geod() == crs.get_geod():
            _, _, projection_difference_m = _WGS84.inv(lon, lat, *unproject_point(candidate))
            if projection_difference_m < _MAX_PROJECTION_DIFFERENCE_M and _has_known_datum(candidate):
                _, _, shift_m = _WGS84.inv(lon, lat, *reproject_points(x, y, candidate, LON_LAT))
                candidates.append(_CandidateCrs(f"EPSG:{entry.code}", entry.name, shift_m))
    return candidates
