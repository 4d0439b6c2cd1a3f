"""Simulate the papers' seabeds, arrays, walks and depth records from fixed seeds."""

from pathlib import Path

import numpy as np
import pandas as pd
import rasterio

from finpath.config import Config, parse_config
from finpath.errors import InputError
from finpath.grid.grid import Grid
from finpath.paper import design
from finpath.seeding import generator
from finpath.simulation.animals import SimulatedAnimal, tag
from finpath.simulation.arrays import clustered_array, deploy, random_array, regular_array
from finpath.simulation.diving import Diving, simulate_diving
from finpath.simulation.seabeds import open_basin, seabed_from
from finpath.simulation.walks import walk

ILLUSTRATED_REPLICATE = 0
"""The replicate shown in the figures. All arrays use the same walk for it, so it is excluded from the scores."""


def read_seabed(path: Path) -> Grid:
    """Read a raster of depths as a seabed, without resampling it. No-data is land."""
    with rasterio.open(path) as raster:
        depths = raster.read(1, masked=True).filled(np.nan)
        return seabed_from(depths, raster.res[0], raster.crs.to_string(), raster.bounds.left, raster.bounds.top)


class ArrayScenario:
    """One receiver array on one seabed."""

    def __init__(self, site: str, array_number: int, data_directory: Path | None = None) -> None:
        """Read or generate the seabed and the array.

        Args:
            site: `design.BASIN` or `design.GEBCO`.
            array_number: A key of `design.ARRAYS`.
            data_directory: Contains `design.DATA_FILES`. Required for `design.GEBCO`.
        """
        self.site = site
        self.array = design.ARRAYS[array_number]
        self.config: Config = parse_config(design.build_simulation_settings(site), Path())
        if site == design.GEBCO:
            assert data_directory is not None
            self.seabed = read_seabed(data_directory / design.GRID_FILE)
            arrays_path = data_directory / design.ARRAYS_FILE
            receivers = pd.read_csv(arrays_path)
            receiver_xy = receivers.loc[receivers["array"] == array_number, ["x", "y"]].to_numpy(float)
            if not len(receiver_xy):
                raise InputError(f"{arrays_path} has no array {array_number}. It needs arrays 1 to 12.")
        else:
            self.seabed = open_basin(generator(design.SEED, "paper", "basin"))
            receiver_xy = self._generate_layout(generator(design.SEED, "paper", "array", array_number))
        self.deployments = deploy(receiver_xy)

    def simulate_animal(self, name: str, replicate: int) -> SimulatedAnimal:
        """Simulate a walk from the centre of the grid. Scored walks differ between arrays, so runs are independent."""
        assert self.config.movement
        array_stream = 0 if replicate == ILLUSTRATED_REPLICATE else self.array.number
        rng = generator(design.SEED, "paper", "walk", replicate, array_stream)
        # The exact centre may lie on a cell edge, where rounding could move a release to the adjacent cell.
        row_count, column_count = self.seabed.shape
        central_cell = row_count // 2 * column_count + column_count // 2
        start = np.ravel(self.seabed.centres(np.array(central_cell)))
        xy = walk(self.seabed, self.config.movement, design.WALK_STEPS, rng, start=start)
        return tag(name, xy, self.seabed, self.deployments, self.config.model, rng)

    def _generate_layout(self, rng: np.random.Generator) -> np.ndarray:
        if self.array.clustering:
            return clustered_array(self.seabed, self.array.receivers, rng, self.array.clustering)
        if self.array.arrangement == "regular":
            return regular_array(self.seabed, self.array.receivers, rng)
        return random_array(self.seabed, self.array.receivers, rng)


def simulate_diving_replicate(replicate: int) -> Diving:
    """Simulate the depth record of one replicate of D1."""
    return simulate_diving(design.DIVING_DAYS, generator(design.SEED, "paper", "diving", replicate))
