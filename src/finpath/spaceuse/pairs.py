"""The distance between each two animals over time.

Animals' clocks may be offset by part of a step, so they are aligned on ticks: whole time steps since the Unix epoch.
"""

from collections.abc import Callable, Iterator
from itertools import combinations
from typing import NamedTuple, TypedDict

import numpy as np
import pandas as pd

from finpath.config.spaceuse import SpaceUse
from finpath.grid.grid import Grid
from finpath.results.estimate import OFF_GRID
from finpath.seeding import generator
from finpath.spaceuse.intervals import compute_fraction_interval, compute_interval

# By default the pairs divide a total number of sampled times equally, within limits for each pair.
_TOTAL_TIMES = 2_000_000
_MIN_TIMES_PER_PAIR = 200
_MAX_TIMES_PER_PAIR = 10_000
_DISTANCES_PER_CHUNK = 1_000_000
_PAIRS_STREAM = "pairs"
"""Identifier of a random stream. It is hashed into seeds, so changing the value changes results."""


class PairSummary(TypedDict):
    """A row of pairs.csv, without the algorithms."""

    animal: str
    other: str
    shared_days: float
    times: int
    every: int
    median_distance: float
    within: float
    share_within: float
    lower: float
    upper: float


class _MappedTicks:
    """An animal's mapped steps as half-open intervals of ticks, from `starts` to `stops`.

    `origin` is the time of tick 0 on the animal's own clock.
    """

    def __init__(self, times: np.ndarray, time_step: np.timedelta64) -> None:
        ticks = (times - np.datetime64(0, "ns") + time_step // 2) // time_step
        split_indices = np.flatnonzero(np.diff(ticks) > 1) + 1
        self._start_indices = np.append(0, split_indices)
        self.starts = ticks[self._start_indices]
        self.stops = ticks[np.append(split_indices, len(ticks)) - 1] + 1
        self.origin = times[0] - ticks[0] * time_step

    def to_step_indices(self, ticks: np.ndarray) -> np.ndarray:
        """Convert mapped `ticks` to indices into the animal's mapped steps."""
        intervals = np.searchsorted(self.starts, ticks, side="right") - 1
        return self._start_indices[intervals] + ticks - self.starts[intervals]


class _TickSample(NamedTuple):
    ticks: np.ndarray
    stride: int


class _SampledDraws(NamedTuple):
    """An animal's drawn `cells`, shape (ticks, draws), at the increasing `ticks` that any of its pairs needs."""

    ticks: np.ndarray
    cells: np.ndarray

    def select_cells(self, ticks: np.ndarray, draw_count: int) -> np.ndarray:
        """Return the cells of the first `draw_count` draws at some of the sampled `ticks`."""
        return self.cells[np.searchsorted(self.ticks, ticks), :draw_count]


def compare_pairs(
    times: dict[str, np.ndarray],
    read_draws: Callable[[str], np.ndarray],
    grid: Grid,
    time_step: np.timedelta64,
    settings: SpaceUse,
    seed: int,
) -> Iterator[tuple[PairSummary, pd.DataFrame]]:
    """Compare each pair of animals that were mapped at the same time.

    Args:
        times: The times of each animal's mapped steps, by name.
        read_draws: Takes an animal's name and returns its drawn cells, shape (draws, steps). It is called at most once
            for each animal, and only the steps to be compared stay in memory.
        grid: The study's grid.
        time_step: The duration of a step.
        settings: Supplies `pair_distance` and `pair_times`.
        seed: The study's random seed.

    Yields:
        The pair's summary, and its series with the columns time, distance, lower, upper and probability_within.
    """
    mapped_ticks = {name: _MappedTicks(times[name], time_step) for name in sorted(times)}
    common_intervals = {}
    for name, other_name in combinations(mapped_ticks, 2):
        intervals = _intersect_intervals(mapped_ticks[name], mapped_ticks[other_name])
        if len(intervals):
            common_intervals[name, other_name] = intervals
    default_count = int(
        np.clip(_TOTAL_TIMES // max(len(common_intervals), 1), _MIN_TIMES_PER_PAIR, _MAX_TIMES_PER_PAIR)
    )
    max_count = settings.pair_times or default_count
    samples = {pair: _thin_ticks(intervals, max_count) for pair, intervals in common_intervals.items()}

    draws = {}
    for name, animal_ticks in mapped_ticks.items():
        if required_ticks := [sample.ticks for pair, sample in samples.items() if name in pair]:
            ticks = np.unique(np.concatenate(required_ticks))
            cells = np.ascontiguousarray(read_draws(name)[:, animal_ticks.to_step_indices(ticks)].T)
            draws[name] = _SampledDraws(ticks, cells)

    for (name, other_name), (ticks, stride) in samples.items():
        draw_count = min(draws[name].cells.shape[1], draws[other_name].cells.shape[1])
        series, fractions_within = _compute_distances(
            draws[name].select_cells(ticks, draw_count),
            draws[other_name].select_cells(ticks, draw_count),
            grid,
            settings.pair_distance,
            generator(seed, _PAIRS_STREAM, name, other_name),
        )
        median_distance = series["distance"].median()
        series = series.replace(np.inf, np.nan)
        series.insert(0, "time", mapped_ticks[name].origin + ticks * time_step)
        lower, upper = compute_fraction_interval(fractions_within.mean(), fractions_within)
        summary: PairSummary = {
            "animal": name,
            "other": other_name,
            "shared_days": np.diff(common_intervals[name, other_name]).sum() * time_step / np.timedelta64(1, "D"),
            "times": len(ticks),
            "every": stride,
            "median_distance": median_distance if np.isfinite(median_distance) else np.nan,
            "within": settings.pair_distance,
            "share_within": fractions_within.mean(),
            "lower": float(lower),
            "upper": float(upper),
        }
        yield summary, series


def _intersect_intervals(first: _MappedTicks, second: _MappedTicks) -> np.ndarray:
    """Return the (start, stop) of each interval of ticks in which both animals are mapped, shape (intervals, 2)."""
    starts = np.maximum.outer(first.starts, second.starts)
    stops = np.minimum.outer(first.stops, second.stops)
    is_nonempty = starts < stops
    return np.column_stack([starts[is_nonempty], stops[is_nonempty]])


def _thin_ticks(intervals: np.ndarray, max_count: int) -> _TickSample:
    """Sample at most about `max_count` ticks. They are multiples of a power of two, so pairs have ticks in common."""
    stride = 1 << int((np.diff(intervals).sum() - 1) // max_count).bit_length()
    ticks = np.concatenate([np.arange(start + -start % stride, stop, stride) for start, stop in intervals])
    if not len(ticks):
        ticks = intervals[:1, 0]
    return _TickSample(ticks, stride)


def _compute_distances(
    cells: np.ndarray, other_cells: np.ndarray, grid: Grid, threshold_m: float, rng: np.random.Generator
) -> tuple[pd.DataFrame, np.ndarray]:
    """Return the series of straight-line distances, and each draw's fraction of times within `threshold_m`.

    `cells` and `other_cells` have shape (times, draws). An animal off the grid is infinitely far from the other.
    """
    time_count, draw_count = cells.shape
    times_per_chunk = max(_DISTANCES_PER_CHUNK // draw_count, 1)
    statistics = []
    counts_within = np.zeros(draw_count)
    for start in range(0, time_count, times_per_chunk):
        chunk = cells[start : start + times_per_chunk]
        other_chunk = other_cells[start : start + times_per_chunk]
        offsets = np.subtract(np.divmod(chunk, grid.shape[1]), np.divmod(other_chunk, grid.shape[1]), dtype=np.float32)
        # Each animal's position is uniformly distributed within its cell.
        offsets += rng.random(offsets.shape, np.float32) - rng.random(offsets.shape, np.float32)
        row_offsets, column_offsets = offsets
        distances_m = np.sqrt(row_offsets**2 + column_offsets**2) * np.float32(grid.cell_size)
        distances_m[(chunk == OFF_GRID) | (other_chunk == OFF_GRID)] = np.inf
        is_within = distances_m <= threshold_m
        distances_m = np.sort(distances_m, axis=1)
        median = (distances_m[:, (draw_count - 1) // 2] + distances_m[:, draw_count // 2]) / 2
        with np.errstate(invalid="ignore"):
            lower, upper = compute_interval(distances_m)
        statistics.append(np.column_stack([median, lower.clip(0), upper, is_within.mean(axis=1)]))
        counts_within += is_within.sum(axis=0)
    series = pd.DataFrame(np.concatenate(statistics), columns=["distance", "lower", "upper", "probability_within"])
    return series, counts_within / time_count
