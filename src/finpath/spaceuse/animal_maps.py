"""One animal's maps: proportion of use (POU), utilization distribution (UD) and home ranges, by period."""

from collections.abc import Iterator
from functools import lru_cache
from pathlib import PurePosixPath
from typing import NamedTuple

import numpy as np
import pandas as pd

from finpath.grid.grid import Grid
from finpath.spaceuse.animal_positions import AnimalPositions, SpaceUseInputs
from finpath.spaceuse.area_used import estimate_used_areas
from finpath.spaceuse.bandwidth import Bandwidth, select_bandwidth
from finpath.spaceuse.detections import count_detections_by_receiver
from finpath.spaceuse.home_ranges import compute_home_ranges, get_range_areas
from finpath.spaceuse.local_time import Calendar
from finpath.spaceuse.periods import Period, iter_calendar_periods
from finpath.spaceuse.position_summary import sum_use_by_cell
from finpath.spaceuse.smoothing import smooth_map


class AnimalMap(NamedTuple):
    """An animal's map for one period.

    Attributes:
        period: The period.
        directory: Where its files belong, relative to the results directory.
        pou: The proportion of use, shape `grid.shape`.
        ud: The smoothed proportion of use, shape `grid.shape`.
        ranges: The content of ranges.gpkg.
        receivers: The content of receivers.csv.
        row: Its row of maps.csv, without the animal and algorithm.
    """

    period: Period
    directory: str
    pou: np.ndarray
    ud: np.ndarray
    ranges: pd.DataFrame
    receivers: pd.DataFrame
    row: dict[str, float | str]


def iter_animal_maps(inputs: SpaceUseInputs, positions: AnimalPositions, base_directory: str) -> Iterator[AnimalMap]:
    """Yield the maps of the entire record and of each month and named period, all with the same bandwidth.

    Args:
        inputs: The study's site and settings.
        positions: The animal's positions.
        base_directory: The directory of the map of the entire record, relative to the results directory.
    """
    times = positions.mapped.first_step_times
    bandwidth = select_bandwidth(positions.mapped, inputs.site.grid, inputs.config)
    entire_record = Period("whole", "", np.ones(len(times), bool))
    calendar = Calendar.for_animal(positions.animal, inputs.config)
    for period in (entire_record, *iter_calendar_periods(times, inputs.config.space_use, calendar)):
        animal_map = compute_animal_map(inputs, positions, period, bandwidth, base_directory)
        if animal_map is not None:
            yield animal_map


def compute_animal_map(
    inputs: SpaceUseInputs, positions: AnimalPositions, period: Period, bandwidth: Bandwidth, base_directory: str
) -> AnimalMap | None:
    """Compute the map of one period, or return None if the animal spent all of it off the grid."""
    grid = inputs.site.grid
    summary = positions.mapped
    times = summary.times[period.step_mask]
    cell_sums, off_grid_steps = sum_use_by_cell(summary, period.step_mask)
    on_grid_steps = cell_sums.sum()
    if not on_grid_steps:
        return None

    pou = np.where(grid.water, cell_sums.reshape(grid.shape) / on_grid_steps, np.nan)
    ud, ranges = _compute_ud_and_ranges(np.ascontiguousarray(pou, float).tobytes(), grid, bandwidth.metres)
    bandwidth_m = round(bandwidth.metres, 2)
    ranges = ranges.assign(bandwidth=bandwidth_m, bandwidth_method=bandwidth.method)

    # A step's time is its midpoint, whereas a centre of activity's time is the start of its interval.
    if summary.centres is None:
        before = after = np.timedelta64(inputs.config.time_step / 2)
    else:
        before = np.timedelta64(0, "us")
        after = np.timedelta64(inputs.config.coa.interval)
    receivers = count_detections_by_receiver(positions.animal, inputs.site.deployments, times, before, after)

    directory = str(PurePosixPath(base_directory, period.subdirectory))
    step_count = period.step_mask.sum()
    row: dict[str, float | str] = {
        "animals": 1,
        "bandwidth": bandwidth_m,
        "bandwidth_method": bandwidth.method,
        **get_range_areas(ranges),
        "kind": period.kind,
        "name": period.name,
        "folder": directory,
        "steps": step_count,
        "mapped_days": step_count * positions.step_days,
        "share_off_grid": off_grid_steps / (on_grid_steps + off_grid_steps),
        "centres_moved": 0 if summary.centres is None else summary.centres["moved"][period.step_mask].sum(),
    }
    if summary.draws is not None:
        row |= estimate_used_areas(summary.draws.compress(period.step_mask, axis=1), grid)
    return AnimalMap(period, directory, pou, ud, ranges, receivers, row)


def quantize_map(values: np.ndarray) -> np.ndarray:
    """Round a map that sums to 1 so that it compresses well, preserving its sum and moving under 0.1% of its mass."""
    quantum = 2 ** np.floor(np.log2(min(2e-3 / np.count_nonzero(values > 0), 1e-7)))
    rounded = np.round(values / quantum) * quantum
    rounded.flat[np.nanargmax(values)] += np.nansum(values - rounded)
    return rounded


@lru_cache(maxsize=1)
def _compute_ud_and_ranges(pou_bytes: bytes, grid: Grid, bandwidth_m: float) -> tuple[np.ndarray, pd.DataFrame]:
    """Smooth a POU. The last result is cached, because a record within one month has the same map twice."""
    ud = quantize_map(smooth_map(np.frombuffer(pou_bytes).reshape(grid.shape), grid, bandwidth_m))
    return ud, compute_home_ranges(ud, grid)
