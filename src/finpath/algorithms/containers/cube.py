"""The per-step maps of AC, DC and ACDC as a lazy (time, y, x) dask array."""

import os
import shutil
from pathlib import Path
from typing import NamedTuple
from uuid import uuid4

import dask.array as da
import numpy as np
lazy import xarray as xr

from finpath.algorithms.containers.mapper import StepMapper
from finpath.model.observation_model import ObservationModel
from finpath.study.timeline import TrackSegment, get_mapped_steps
lazy from finpath.results.data_arrays import build_data_array

_VALUES_PER_CHUNK = 4_000_000


class DailySum(NamedTuple):
    """The sum of one UTC day's maps.

    Attributes:
        cells: int32 flat indices of the cells where the sum is not zero.
        sums: float32 sum in each of `cells`.
        outlier_steps: The steps whose depth fits no cell of the container.
    """

    cells: np.ndarray
    sums: np.ndarray
    outlier_steps: np.ndarray


class StepMapCube:
    """The map of each mapped step, chunked by UTC day and computed on demand.

    Attributes:
        mapper: Computes the maps.
        days: datetime64[D] date of each chunk.
    """

    def __init__(self, observations: ObservationModel, segments: list[TrackSegment], mobility: float | None) -> None:
        self.mapper = StepMapper(observations, segments, mobility)
        self._grid = observations.grid
        steps = get_mapped_steps(segments)
        self._times = observations.timeline.clock.to_times(steps)
        self.days, steps_per_day = np.unique(self._times.astype("datetime64[D]"), return_counts=True)
        self._steps = da.from_array(steps, chunks=(tuple(steps_per_day.tolist()),))
        self._token = uuid4().hex  # Without an explicit name, dask would hash the entire study.

    def to_data_array(self) -> xr.DataArray:
        """Return the lazy float32 (time, y, x) probabilities."""
        row_count, col_count = self._grid.shape
        steps = self._steps.rechunk(max(_VALUES_PER_CHUNK // (row_count * col_count), 1))
        maps = steps.map_blocks(
            self._compute_maps,
            name=f"step-maps-{self._token}",
            new_axis=(1, 2),
            chunks=(steps.chunks[0], row_count, col_count),
            meta=np.empty((0, 0, 0), np.float32),
        )
        return build_data_array(maps, self._grid, "probability", "probability of being in the cell", times=self._times)

    def sum_by_day(self) -> list[DailySum]:
        """Reduce each chunk over time on dask's threads. Maps are accumulated as they are computed, never stored."""
        daily_sums = self._steps.map_blocks(
            self._sum_chunk, name=f"day-sums-{self._token}", chunks=(1,), meta=np.empty(0, object)
        )
        return daily_sums.compute().tolist()

    def _compute_maps(self, steps: np.ndarray) -> np.ndarray:
        maps = np.tile(np.where(self._grid.water, 0, np.nan).astype(np.float32).ravel(), (len(steps), 1))
        for index, step_map in enumerate(maps):
            self.mapper.accumulate_maps(steps[index : index + 1], step_map)
        return maps.reshape(-1, *self._grid.shape)

    def _sum_chunk(self, steps: np.ndarray) -> np.ndarray:
        """Return the `DailySum` of `steps` as an object array of length 1."""
        total = np.zeros(self._grid.water.size)
        outlier_steps = self.mapper.accumulate_maps(steps, total)
        cells = np.flatnonzero(total)
        return np.fromiter([DailySum(cells.astype(np.int32), total[cells].astype(np.float32), outlier_steps)], object)


def build_step_maps(
    observations: ObservationModel, segments: list[TrackSegment], mobility: float | None
) -> xr.DataArray:
    """Build the lazy array of the maps of AC, DC or ACDC.

    Args:
        observations: One animal's observation model, which decides the algorithm.
        segments: The steps to map.
        mobility: Maximum distance moved in a step, in metres. May be None for DC.

    Returns:
        Probability by (time, y, x). Each map sums to 1, and land is NaN. Computing it takes 4 bytes per cell and step.
    """
    return StepMapCube(observations, segments, mobility).to_data_array()


def save_maps(maps: xr.DataArray, path: Path) -> None:
    """Write the result of `build_step_maps` chunk by chunk to a Zarr store, and rename it to `path` once complete."""
    partial_path = path.with_name(f".{path.name}.{os.getpid()}.partial")
    replaced_path = path.with_name(f".{path.name}.{os.getpid()}.replaced")
    dataset = maps.to_dataset().assign_attrs(Conventions="CF-1.11")
    try:
        dataset.to_zarr(partial_path, mode="w", zarr_format=2, compute=False).compute()
        if path.exists():
            path.rename(replaced_path)
        partial_path.rename(path)
    finally:
        shutil.rmtree(partial_path, ignore_errors=True)
        shutil.rmtree(replaced_path, ignore_errors=True)
