"""Habitat classes that are depth bands. An animal cannot be in a band that is shallower than its tag's reading."""

from typing import NamedTuple

import numpy as np

from finpath.grid.grid import Grid
from finpath.grid.layers import Habitat
from finpath.spaceuse.position_summary import PositionSummary, summarize_draws

_MIN_AGREEMENT = 0.75
"""Classes are depth bands if depth alone predicts at least this fraction of each class's cells.

The agreement is not exact because a cell's class is sampled at its centre.
"""


class DepthBands(NamedTuple):
    """Habitat classes in order from shallow to deep, and the depths in metres between consecutive classes."""

    classes: np.ndarray
    boundaries_m: np.ndarray


def detect_depth_bands(habitat: Habitat, grid: Grid) -> DepthBands | None:
    """Return the habitat classes as bands of the grid's bathymetry, or None if they are not such bands."""
    if grid.seabed is None:
        return None
    is_valid = grid.water & (habitat.classes >= 0) & np.isfinite(grid.seabed)
    classes = habitat.classes[is_valid]
    depths = grid.seabed[is_valid]
    ordered_classes = np.array(sorted(np.unique(classes), key=lambda label: np.median(depths[classes == label])))
    if len(ordered_classes) < 2:
        return None
    boundaries_m = np.sort(depths)[np.cumsum(np.bincount(classes)[ordered_classes])[:-1]]
    is_predicted = ordered_classes[np.searchsorted(boundaries_m, depths, side="right")] == classes
    if min(is_predicted[classes == label].mean() for label in ordered_classes) < _MIN_AGREEMENT:
        return None
    return DepthBands(ordered_classes, boundaries_m)


def constrain_to_depth_bands(
    summary: PositionSummary, tag_depths: np.ndarray, habitat: Habitat, grid: Grid
) -> PositionSummary:
    """Move each drawn position in a band shallower than the tag's reading to the band of that reading.

    Habitats that are not depth bands are left unchanged, because there a reading below the seabed is as likely to be
    an error of the bathymetry.

    Args:
        summary: The animal's positions over its mapped steps.
        tag_depths: The reading in metres, or NaN, at each of `summary.times`.
        habitat: The habitat classes.
        grid: The study's grid.

    Returns:
        Positions that are valid only for counting time by class: a moved position is in an arbitrary cell of its band.
    """
    if summary.draws is None or np.isnan(tag_depths).all():
        return summary
    bands = detect_depth_bands(habitat, grid)
    if bands is None:
        return summary
    band_count = len(bands.classes)
    cell_classes = np.where(grid.water, habitat.classes, -1).ravel()
    tag_bands = np.searchsorted(bands.boundaries_m, np.nan_to_num(tag_depths))
    # The extra last entries are for class −1 and cell −1 (off the grid). Both rank below every band, so never move.
    band_by_class = np.full(len(habitat.names) + 1, band_count)
    band_by_class[bands.classes] = np.arange(band_count)
    band_by_cell = np.append(band_by_class[cell_classes], band_count)
    is_too_shallow = band_by_cell[summary.draws] < tag_bands
    first_cell_by_band = np.array([(cell_classes == label).argmax() for label in bands.classes], np.int32)
    draws = np.where(is_too_shallow, first_cell_by_band[tag_bands], summary.draws)
    return summarize_draws(draws, summary.times, grid)
