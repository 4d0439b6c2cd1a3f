"""Zones and habitat classes: the areas in which residency and habitat use are measured."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

# `dataclass` evaluates field annotations, which would trigger a lazy import.
if TYPE_CHECKING:
    from shapely import Geometry


@dataclass(frozen=True, eq=False)
class Zones:
    """Named polygons in the grid's coordinate system. They may overlap or lie off the grid.

    Attributes:
        names: Distinct zone names.
        geometries: The polygon of each zone.
        water: The outline of the water, or None if it follows the cell edges.
    """

    names: tuple[str, ...]
    geometries: tuple[Geometry, ...]
    water: Geometry | None = None


@dataclass(frozen=True, eq=False)
class Habitat:
    """A categorical raster of habitat classes on the grid.

    Attributes:
        classes: int16 (rows, columns). Each cell's index into `names`, or −1 if it has no class.
        names: The name of each class.
    """

    classes: np.ndarray
    names: tuple[str, ...]
