"""Detection of receivers whose longitude and latitude are swapped, or lack a minus sign."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from finpath.io.validation_log import format_location

_EARTH_RADIUS_M = 6_371_000.0
_MAX_CORRECTED_DISTANCE_M = 100_000.0
"""A corrected position must lie this close to another receiver."""


class _Reflection(NamedTuple):
    """A typing error that mirrors a position.

    Attributes:
        description: The error, for messages.
        reflect: Maps (n, 2) longitudes and latitudes to their mirror images.
        min_displacement_m: A real array may contain mirror images that are closer than this.
    """

    description: str
    reflect: Callable[[np.ndarray], np.ndarray]
    min_displacement_m: float


_REFLECTIONS = (
    _Reflection("longitude and latitude are swapped", lambda lon_lat: lon_lat[:, ::-1], 500_000),
    _Reflection("the longitude has the wrong sign", lambda lon_lat: lon_lat * (-1, 1), 2_000_000),
    _Reflection("the latitude has the wrong sign", lambda lon_lat: lon_lat * (1, -1), 2_000_000),
)


class MirroredReceivers(NamedTuple):
    """The deployments that one kind of error explains.

    Attributes:
        mask: True for each of them, shape (deployments,).
        message: A description that names the receivers and the error.
    """

    mask: np.ndarray
    message: str


def find_mirrored_receivers(deployments: pd.DataFrame) -> list[MirroredReceivers]:
    """Find the deployments that are far from the others, but whose mirror image is among them.

    Of two groups that mirror each other, the one with fewer distinct positions is taken to be wrong.

    Args:
        deployments: A table with receiver, lon, lat, file and line. Rows without lon and lat are ignored.

    Returns:
        An item for each kind of error that was found.
    """
    lon_lat = deployments[["lon", "lat"]].to_numpy(float)
    findings = []
    for reflection in _REFLECTIONS:
        reflected = reflection.reflect(lon_lat)
        points = _to_cartesian(lon_lat)
        reflected_points = _to_cartesian(reflected)
        is_displaced = np.linalg.norm(points - reflected_points, axis=1) > reflection.min_displacement_m
        is_displaced &= np.abs(reflected[:, 1]) <= 90
        # The first coordinate that the reflection changes tells on which side of the mirror a position lies.
        change = reflected - lon_lat
        is_positive_side = np.where(change[:, 0] != 0, change[:, 0], change[:, 1]) > 0
        sides = [is_displaced & is_positive_side, is_displaced & ~is_positive_side]
        minority, majority = sorted(sides, key=lambda side: len(np.unique(lon_lat[side], axis=0)))
        if not minority.any():
            continue
        mask = np.zeros(len(deployments), bool)
        mask[minority] = KDTree(points[majority]).query(reflected_points[minority])[0] < _MAX_CORRECTED_DISTANCE_M
        if mask.any():
            is_tie = len(np.unique(lon_lat[minority], axis=0)) == len(np.unique(lon_lat[majority], axis=0))
            findings.append(MirroredReceivers(mask, _describe(deployments[mask], reflection, is_tie)))
    return findings


def _to_cartesian(lon_lat: np.ndarray) -> np.ndarray:
    """Convert (n, 2) degrees to (n, 3) metres from the centre of a spherical Earth."""
    lon, lat = np.radians(lon_lat).T
    return _EARTH_RADIUS_M * np.column_stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)])


def _describe(rows: pd.DataFrame, reflection: _Reflection, is_tie: bool) -> str:
    first = rows.sort_values("line").iloc[0]
    names = sorted(set(rows["receiver"]))
    listed_names = ", ".join(names[:10]) + (f" and {len(names) - 10:,} more" if len(names) > 10 else "")
    return (
        f"{format_location(first)}: it seems that {reflection.description} for receiver {listed_names}"
        f"{', or else for all the others' if is_tie else ''}. Longitude {first['lon']:g}, latitude {first['lat']:g} is "
        f"far from the other receivers, and within {_MAX_CORRECTED_DISTANCE_M / 1000:g} km of one when corrected."
    )
