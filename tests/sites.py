"""Builders of small in-memory grids, sites and animals."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from finpath.grid.connectivity import build_open_edge_mask
from finpath.grid.grid import Grid
from finpath.study.animal import Animal
from finpath.study.study import Site

REFERENCE_DATA_DIRECTORY = Path(os.environ.get("FINPATH_DATA", Path(__file__).parents[2] / "shared"))
requires_reference_data = pytest.mark.skipif(
    not REFERENCE_DATA_DIRECTORY.is_dir(), reason="the reference data directory (FINPATH_DATA or ../shared) is absent"
)

START = np.datetime64("2020-01-01T00:00", "ns")
STEP = np.timedelta64(120, "s")
WEST = 500_000.0
NORTH = 6_200_000.0


def make_grid(seabed, cell_size=100.0, depth_half_range=0.0):
    """Build a grid with no open boundary. NaN is land, and a cell's depth is uniform over ± `depth_half_range` m."""
    seabed = np.asarray(seabed, np.float32)
    water = ~np.isnan(seabed)
    return Grid(
        crs="EPSG:32629",
        west=WEST,
        north=NORTH,
        cell_size=cell_size,
        water=water,
        open_edge_mask=build_open_edge_mask(water),
        open_boundary=np.zeros_like(water),
        seabed=seabed,
        seabed_quantiles=seabed + np.linspace(-depth_half_range, depth_half_range, 5, dtype=np.float32)[:, None, None],
    )


def parse_ascii_seabed(*rows, depth=50.0):
    """Convert rows of text to an array with NaN for each # (land) and `depth` elsewhere."""
    return np.array([[np.nan if character == "#" else depth for character in row] for row in rows])


def make_site(grid, receivers=()):
    """Build a site with a permanently deployed receiver at the centre of each (row, column) cell in `receivers`."""
    x, y = grid.centres(np.array([row * grid.shape[1] + col for row, col in receivers], int))
    names = [f"R{index}" for index in range(len(x))]
    year = np.timedelta64(366, "D")
    deployments = {"receiver": names, "station": names, "x": x, "y": y, "start": START - year, "end": START + 9 * year}
    return Site(grid, pd.DataFrame(deployments))


def make_animal(detections=(), depths=(), name="fish", **fields):
    """Build an animal from (step, deployment) `detections`, and `depths` for each step from 0 (NaN if missing)."""
    detection_steps, deployments = np.array(sorted(detections), np.int64).reshape(-1, 2).T
    depths = np.asarray(depths, float)
    depth_steps = np.flatnonzero(~np.isnan(depths))
    return Animal(
        name,
        pd.DataFrame({"time": START + detection_steps * STEP, "deployment": deployments}),
        pd.DataFrame({"time": START + depth_steps * STEP, "depth": depths[depth_steps]}),
        **fields,
    )
