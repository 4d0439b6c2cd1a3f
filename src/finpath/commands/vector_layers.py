"""Classifying downloaded vector files as water, land, zones, habitat or bathymetry."""

import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import shapely
from pyproj import CRS

from finpath.commands.discovery import HABITAT_NAME_PATTERN, DiscoveredFiles
from finpath.commands.inspect_spatial import open_vector_bathymetry
from finpath.errors import InputError
from finpath.grid.grid_spec import LonLat
from finpath.io.spatial.coordinates import LON_LAT, reproject_points, wrap_longitude
from finpath.io.spatial.shoreline import load_global_land
from finpath.io.spatial.vector_layers import VectorLayer, has_only_lines, open_layer

_NAME_HINT_PATTERNS = {
    "zones": r"(?<!utm)(?<!utm )zone|\b(nc)?mpas?\b|reserve|protect|sanctuar|closure|parks?\b|wdpa|study.?area",
    "habitat": HABITAT_NAME_PATTERN,
    "water": r"water|lake|loch|\bsea|ocean|river|stream|estuar|reservoir|lagoon|hydro",
    "land": r"\b(is|main)?land|countr|gshh",
    "shore": r"shore|coast",
}
_RIVER_NAME_PATTERN = r"river|stream|waterway|flow|channel|canal"
_ZONE_ATTRIBUTE_PATTERN = r"wdpa_?p?id|desig\w*|iucn\w*"
_DEFAULT_RIVER_WIDTH_M = 30
_SEARCH_MARGIN_M = 20_000
"""A layer is examined within this distance of the receivers' bounding box."""
_MAX_UNMAPPED_WATER_M2 = 200e6
"""The global shoreline includes any body of water that is larger than this."""


@dataclass(frozen=True)
class _LayerStatistics:
    """How a polygon layer relates to the receivers that detected an animal.

    Attributes:
        receiver_fraction: The fraction of those receivers that are inside the polygons.
        surrounds_receivers: Whether the polygons form a solid area around the receivers, as land does around a lake
            and a narrow river does not.
        area_m2: The polygons' area near the receivers.
        land_area_m2: The part of `area_m2` that is land according to the global shoreline.
    """

    receiver_fraction: float
    surrounds_receivers: bool
    area_m2: float
    land_area_m2: float


class _PolygonCandidate(NamedTuple):
    """A layer that may be water or land. `statistics` is None if no receiver positions are known."""

    path: Path
    name_hints: set[str]
    statistics: _LayerStatistics | None


class _Classification(NamedTuple):
    """The input that a layer is assigned to, or None, and the reason."""

    kind: str | None
    reason: str


def assign_vector_layers(discovered: DiscoveredFiles, receiver_positions: LonLat) -> None:
    """Assign each of `discovered.vector_files` to an input, or record it as unused.

    Receivers are in water, so their positions distinguish water from land. Zones and habitats are recognised only by
    their file names and attribute names.

    Args:
        discovered: The classification to update.
        receiver_positions: The longitudes and latitudes of the receivers that detected an animal. May be empty.
    """
    has_receivers = len(receiver_positions[0]) > 0
    candidates = []
    for path in discovered.vector_files:
        name_hints = _find_name_hints(path)
        try:
            if soundings := open_vector_bathymetry(path):
                discovered.add_bathymetry(path, f"contours or soundings, by their attribute {soundings.variable}")
            elif has_only_lines(path):
                _assign_lines(path, discovered)
            elif "zones" in name_hints:
                discovered.add_input("zones", path, "by its name")
            elif "habitat" in name_hints:
                discovered.add_input("habitat", path, "by its name")
            elif _has_zone_attributes(layer := open_layer(path)):
                discovered.add_input("zones", path, "by its attributes")
            else:
                statistics = _compute_layer_statistics(layer, receiver_positions) if has_receivers else None
                candidates.append(_PolygonCandidate(path, name_hints, statistics))
        except InputError as error:
            discovered.add_unreadable(path, error)

    for candidate in sorted(candidates, key=_rank_candidate):
        if candidate.statistics is None:
            kind, reason = _classify_by_name(candidate.name_hints)
        else:
            kind, reason = _classify_by_receivers(candidate.name_hints, candidate.statistics, discovered)
        if kind:
            discovered.add_input(kind, candidate.path, reason)
        else:
            discovered.add_unused(candidate.path, f"{reason}; list it under water, land, zones or habitat")


def read_first_layer_crs(discovered: DiscoveredFiles) -> CRS | None:
    """Return the CRS of the first readable vector file, which tables without a CRS will inherit for their x and y."""
    for path in discovered.vector_files:
        with suppress(InputError):
            return open_layer(path).crs
    return None


def _find_name_hints(path: Path) -> set[str]:
    """Return the keys of `_NAME_HINT_PATTERNS` that match the words of the file's name."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_\d]+", " ", path.name).lower()
    return {hint for hint, pattern in _NAME_HINT_PATTERNS.items() if re.search(pattern, words)}


def _has_zone_attributes(layer: VectorLayer) -> bool:
    return any(re.fullmatch(_ZONE_ATTRIBUTE_PATTERN, name, re.IGNORECASE) for name in layer.attributes)


def _rank_candidate(candidate: _PolygonCandidate) -> tuple[bool, float]:
    """Sort layers with name hints first, and then by descending area, since a later layer may be a zone."""
    area_m2 = candidate.statistics.area_m2 if candidate.statistics else 0
    return not candidate.name_hints, -area_m2


def _classify_by_name(name_hints: set[str]) -> _Classification:
    kinds = name_hints & {"water", "land"}
    if len(kinds) == 1:
        return _Classification(kinds.pop(), "by its name alone, as there were no receivers to check it against")
    return _Classification(None, "polygons, with no receivers to distinguish water from land")


def _classify_by_receivers(
    name_hints: set[str], statistics: _LayerStatistics, discovered: DiscoveredFiles
) -> _Classification:
    if not statistics.area_m2:
        return _Classification(None, "polygons that are far from all receivers")
    reason = f"it contains {statistics.receiver_fraction:.0%} of the receivers that detected an animal"
    is_mostly_land = statistics.land_area_m2 > statistics.area_m2 / 2
    has_map = bool(discovered.inputs["water"] or discovered.inputs["bathymetry"])

    if statistics.receiver_fraction > 0.5:
        is_too_large_for_unmapped_water = "water" not in name_hints and statistics.land_area_m2 > _MAX_UNMAPPED_WATER_M2
        if is_mostly_land and ("land" in name_hints or is_too_large_for_unmapped_water):
            return _Classification(
                None, f"{reason}, yet is mostly land by the world shoreline, so it may be too coarse to use"
            )
        if name_hints or not has_map:
            return _Classification("water", reason)
        return _Classification(None, f"{reason}, and may be a zone, as there is another map")

    is_named_as_water = "water" in name_hints and not name_hints & {"land", "shore"}
    if is_named_as_water and (discovered.inputs["water"] or not statistics.surrounds_receivers):
        return _Classification(None, f"named as water, but {reason}")
    is_plausible_land = is_mostly_land or statistics.surrounds_receivers or not has_map
    if name_hints or (statistics.receiver_fraction <= 0.25 and is_plausible_land):
        return _Classification("land", reason)
    return _Classification(None, reason)


def _compute_layer_statistics(layer: VectorLayer, receiver_positions: LonLat) -> _LayerStatistics:
    """Measure a layer in an equal-area projection centred on the receivers."""
    lon, lat = np.unique(np.array(receiver_positions), axis=1)
    centre_lon = float(np.median(wrap_longitude(lon, lon[0])))
    crs = CRS.from_dict({"proj": "laea", "datum": "WGS84", "lon_0": centre_lon, "lat_0": float(np.median(lat))})
    x, y = reproject_points(lon, lat, LON_LAT, crs)
    margin_m = _SEARCH_MARGIN_M
    bounds = (x.min() - margin_m, y.min() - margin_m, x.max() + margin_m, y.max() + margin_m)
    polygons = layer.clip_and_union(bounds, crs)
    simplified_polygons = shapely.make_valid(polygons.simplify(50))
    hull = polygons.convex_hull
    return _LayerStatistics(
        receiver_fraction=shapely.intersects_xy(polygons, x, y).mean(),
        surrounds_receivers=bool(shapely.contains_xy(hull, x, y).mean() > 0.5 and polygons.area > hull.area / 3),
        area_m2=polygons.area,
        land_area_m2=simplified_polygons.intersection(load_global_land(bounds, crs)).area,
    )


def _assign_lines(path: Path, discovered: DiscoveredFiles) -> None:
    """Assign a layer of lines to `water` if its name suggests rivers."""
    if not re.search(_RIVER_NAME_PATTERN, path.name, re.IGNORECASE):
        discovered.add_unused(path, "lines; if they are rivers, list it under water with a width")
        return
    try:
        open_layer(path, width="width")
    except InputError:
        discovered.add_input("water", path, "rivers. Their width, in metres, is a guess", width=_DEFAULT_RIVER_WIDTH_M)
    else:
        discovered.add_input("water", path, "rivers, with the widths in their width attribute", width="width")
