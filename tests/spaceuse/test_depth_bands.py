"""Time in depth bands never contradicts the tag's readings."""

import numpy as np
import pytest
from sites import make_grid
from spaceuse.position_summaries import make_summary

from finpath.grid.layers import Habitat
from finpath.seeding import generator
from finpath.spaceuse.areas import rasterize_habitat
from finpath.spaceuse.depth_bands import constrain_to_depth_bands
from finpath.spaceuse.time_budget import TimeBudget

BATHYMETRY = np.array([[10, 30, 49, 51, 80, 99, 101, 150]], float)


def compute_habitat_use(classes, tag_depths):
    grid = make_grid(BATHYMETRY)
    habitat = Habitat(np.array([classes], np.int16), ("a", "b", "c"))
    summary = make_summary([[0, 4, 4, 7, -1], [1, 3, 5, 6, -1]], grid)
    summary = constrain_to_depth_bands(summary, np.array(tag_depths), habitat, grid)
    return TimeBudget(summary, rasterize_habitat(habitat, grid), grid, generator(1)).summarize_total()["share"].tolist()


def test_position_in_too_shallow_band_counts_in_band_of_tag_depth():
    bands = [2, 2, 2, 0, 0, 0, 1, 1]
    assert compute_habitat_use(bands, [5, 20, np.nan, 5, 5]) == pytest.approx([0.4, 0.2, 0.2])
    assert compute_habitat_use(bands, [70, 124, np.nan, 400, 124]) == pytest.approx([0.4, 0.4, 0])


def test_classes_that_are_not_depth_bands_are_unchanged():
    patches = [0, 1, 2, 0, 1, 2, 0, 1]
    assert compute_habitat_use(patches, [70, 124, 124, 400, 124]) == pytest.approx([0.3, 0.4, 0.1])
