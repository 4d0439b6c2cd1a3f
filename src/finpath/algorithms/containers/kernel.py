"""The sum of many steps' normalised maps, visiting only the cells whose bottom depth is compatible with each reading.

This is equation 13 of Lavender et al. (2023), ACDC ∝ AC × DC, rearranged for speed. AC and DC each omit one factor.
A cell's weight at a step is

    acoustic likelihood × [cell is in the container] × (baseline + scale × excess).

The baseline, the likelihood of an outlier, is the same in every cell, so it is added for all steps at once. The excess
is zero in cells whose bottom depth is outside the reading's depth window.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

from finpath.model.depth import KNOT_COUNT, DepthWindows, compute_layer_fraction, compute_reading_density


class CellTable(NamedTuple):
    """The cells of one leg, grouped into bands of similar relief and sorted by minimum bottom depth within each band.

    A layer is the range of bottom depths between two consecutive quantiles of a cell.

    Attributes:
        acoustic_likelihood: (cells,) likelihood of the detections and non-detections, up to a constant.
        first_offsets: (cells,). As in `LegContainers`.
        last_offsets: (cells,). As in `LegContainers`.
        layer_tops: float32 (layers, cells) depth at which each layer starts, in metres.
        inverse_thicknesses: float32 (layers, cells) reciprocal of each layer's thickness in metres.
        band_starts: (bands + 1,) index of the first cell of each band.
        band_relief: (bands,) upper bound on the range of depth within a cell of each band, in metres.
    """

    acoustic_likelihood: np.ndarray
    first_offsets: np.ndarray
    last_offsets: np.ndarray
    layer_tops: np.ndarray
    inverse_thicknesses: np.ndarray
    band_starts: np.ndarray
    band_relief: np.ndarray


@njit(cache=True, nogil=True, error_model="numpy")
def sum_maps(
    table: CellTable, windows: DepthWindows, steps: np.ndarray, offsets: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Sum the normalised maps of steps that have the same leg and the same pattern of detections.

    Args:
        table: The cells of the leg.
        windows: The depth windows of the entire timeline.
        steps: (steps,) indices into `windows`. It is fastest if equal readings are consecutive and sorted by offset.
        offsets: (steps,) offset of each step into the leg.

    Returns:
        The (cells,) sum of the maps; whether each step's depth fits no cell of its container; and whether each step's
        map is zero everywhere.
    """
    min_offset = offsets.min()
    offset_count = offsets.max() - min_offset + 1
    first_indices = np.maximum(table.first_offsets - min_offset, 0)
    last_indices = np.minimum(table.last_offsets - min_offset, offset_count - 1)
    container_masses, container_ids = _sum_over_containers(
        table.acoustic_likelihood, first_indices, last_indices, offset_count
    )

    total = np.zeros(len(first_indices))
    excess = np.empty(len(first_indices), np.float32)
    baseline_weights = np.zeros(offset_count)
    band_count = len(table.band_relief)
    candidate_starts = np.zeros(band_count, np.int64)
    candidate_stops = np.zeros(band_count, np.int64)
    is_outlier = np.zeros(len(steps), np.bool_)
    is_empty = np.zeros(len(steps), np.bool_)
    baseline = 1.0
    scale = 0.0
    start = 0
    while start < len(steps):
        step = steps[start]
        offset = offsets[start]
        # Consecutive steps with the same container and the same reading have the same map.
        stop = start + 1
        while (
            stop < len(steps)
            and container_ids[offsets[stop] - min_offset] == container_ids[offset - min_offset]
            and _is_same_reading(windows, step, steps[stop])
        ):
            stop += 1
        if start == 0 or not _is_same_reading(windows, step, steps[start - 1]):
            baseline, scale = _compute_excess(table, windows, step, candidate_starts, candidate_stops, excess)
        excess_mass = 0.0
        for band in range(band_count):
            cells = slice(candidate_starts[band], candidate_stops[band])
            excess_mass += _sum_weighted_excess(
                table.acoustic_likelihood[cells],
                table.first_offsets[cells],
                table.last_offsets[cells],
                excess[cells],
                np.int32(offset),
            )
        mass = scale * excess_mass + baseline * container_masses[offset - min_offset]
        is_outlier[start:stop] = windows.weight[step] != 0 and excess_mass == 0
        is_empty[start:stop] = mass == 0
        if mass > 0:
            baseline_weights[offset - min_offset] += (stop - start) * baseline / mass
            for band in range(band_count):
                cells = slice(candidate_starts[band], candidate_stops[band])
                _add_excess(
                    total[cells],
                    table.first_offsets[cells],
                    table.last_offsets[cells],
                    excess[cells],
                    np.int32(offset),
                    (stop - start) * scale / mass,
                )
        start = stop
    _add_range_sums(total, baseline_weights, first_indices, last_indices)
    return total * table.acoustic_likelihood, is_outlier, is_empty


@njit(inline="always")
def _is_same_reading(windows: DepthWindows, step: int, other_step: int) -> bool:
    return (
        windows.shallowest[step] == windows.shallowest[other_step]
        and windows.deepest[step] == windows.deepest[other_step]
        and windows.weight[step] == windows.weight[other_step]
    )


@njit(nogil=True, error_model="numpy")
def _compute_excess(
    table: CellTable,
    windows: DepthWindows,
    step: int,
    candidate_starts: np.ndarray,
    candidate_stops: np.ndarray,
    excess: np.ndarray,
) -> tuple[float, float]:
    """Fill in each band's range of cells that may fit a reading, and their `excess`. Return the baseline and scale."""
    if windows.weight[step] == 0:
        candidate_starts[:] = 0
        candidate_stops[:] = 0
        return 1.0, 0.0
    shallowest = windows.shallowest[step]
    deepest = windows.deepest[step]
    baseline = compute_reading_density(windows, step, np.float32(0))
    # Without tempering, the likelihood is linear in the fraction of the cell that is within the window.
    is_linear = windows.weight[step] == 1 and windows.effective_sample_fraction[step] == 1
    for band in range(len(candidate_starts)):
        band_start = table.band_starts[band]
        min_depths = table.layer_tops[0][band_start : table.band_starts[band + 1]]
        start = band_start + np.searchsorted(min_depths, shallowest - table.band_relief[band])
        stop = band_start + np.searchsorted(min_depths, deepest)
        candidate_starts[band] = start
        candidate_stops[band] = stop
        values = excess[start:stop]
        for cell in range(len(values)):
            values[cell] = 0
        for layer in range(KNOT_COUNT - 1):
            tops = table.layer_tops[layer][start:stop]
            _add_layer_fractions(values, tops, table.inverse_thicknesses[layer][start:stop], shallowest, deepest)
        if not is_linear:
            for cell in range(len(values)):
                fraction = values[cell] / np.float32(KNOT_COUNT - 1)
                values[cell] = compute_reading_density(windows, step, fraction) - baseline
    if not is_linear:
        return baseline, 1.0
    return baseline, (compute_reading_density(windows, step, np.float32(1)) - baseline) / (KNOT_COUNT - 1)


@njit(nogil=True, fastmath={"nnan", "nsz"})
def _add_layer_fractions(
    total: np.ndarray, tops: np.ndarray, inverse_thicknesses: np.ndarray, shallowest: np.float32, deepest: np.float32
) -> None:
    """Add to `total` the fraction of one layer of each cell that is between `shallowest` and `deepest`."""
    for cell in range(len(total)):
        total[cell] += compute_layer_fraction(tops[cell], inverse_thicknesses[cell], shallowest, deepest)


@njit(nogil=True, fastmath=True)
def _sum_weighted_excess(
    weights: np.ndarray, first_offsets: np.ndarray, last_offsets: np.ndarray, excess: np.ndarray, offset: np.int32
) -> float:
    """Sum `weights` × `excess` over the cells in the container at `offset`. The loop has no branch, to vectorise."""
    total = 0.0
    for cell in range(len(excess)):
        is_inside = (first_offsets[cell] <= offset) & (offset <= last_offsets[cell])
        total += weights[cell] * (excess[cell] * np.float32(is_inside))
    return total


@njit(nogil=True, fastmath=True)
def _add_excess(
    total: np.ndarray,
    first_offsets: np.ndarray,
    last_offsets: np.ndarray,
    excess: np.ndarray,
    offset: np.int32,
    scale: float,
) -> None:
    """Add `scale` × `excess` to `total` in the cells of the container at `offset`."""
    for cell in range(len(excess)):
        is_inside = (first_offsets[cell] <= offset) & (offset <= last_offsets[cell])
        total[cell] += scale * (excess[cell] * np.float32(is_inside))


# Sums over ranges of steps use a disjoint sparse table: a range is a suffix of one block of 2^k steps and a prefix of
# the next. Differences of cumulative sums would cancel the very unlikely cells beside a receiver with no detection.


@njit(nogil=True)
def _tabulate_bit_lengths(step_count: int) -> np.ndarray:
    """Tabulate the bit length of every XOR of two step indices. A range's level is the bit length of first ^ last."""
    bit_lengths = np.zeros(2 * step_count, np.int64)
    for value in range(1, len(bit_lengths)):
        bit_lengths[value] = bit_lengths[value >> 1] + 1
    return bit_lengths


@njit(nogil=True)
def _sum_over_containers(
    values: np.ndarray, first_indices: np.ndarray, last_indices: np.ndarray, step_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the sum of `values` over each step's container, and an ID that changes whenever the container does."""
    bit_lengths = _tabulate_bit_lengths(step_count)
    has_changed = np.zeros(step_count + 1, np.int64)
    sums = np.zeros((bit_lengths[step_count - 1] + 1, step_count))
    for cell in range(len(values)):
        first = first_indices[cell]
        last = last_indices[cell]
        if first <= last:
            has_changed[first] = 1
            has_changed[last + 1] = 1
            sums[bit_lengths[first ^ last], first] += values[cell]
            if first < last:
                sums[bit_lengths[first ^ last], last] += values[cell]
    for level in range(1, len(sums)):
        block_size = 1 << (level - 1)
        level_sums = sums[level]
        for step in range(1, step_count):
            if not step & block_size and step & (block_size - 1):
                level_sums[step] += level_sums[step - 1]
        for step in range(step_count - 1, 0, -1):
            if step & block_size and step & (block_size - 1):
                level_sums[step - 1] += level_sums[step]
        for step in range(step_count):
            sums[0, step] += level_sums[step]
    return sums[0], np.cumsum(has_changed)


@njit(nogil=True)
def _add_range_sums(
    total: np.ndarray, step_values: np.ndarray, first_indices: np.ndarray, last_indices: np.ndarray
) -> None:
    """Add to each cell of `total` the sum of `step_values` from its first index to its last, inclusive."""
    step_count = len(step_values)
    bit_lengths = _tabulate_bit_lengths(step_count)
    sums = np.empty((bit_lengths[step_count - 1] + 1, step_count))
    for level in range(1, len(sums)):
        block_size = 1 << (level - 1)
        level_sums = sums[level]
        for step in range(step_count):
            level_sums[step] = step_values[step]
            if step & block_size and step & (block_size - 1):
                level_sums[step] += level_sums[step - 1]
        for step in range(step_count - 1, 0, -1):
            if not step & block_size and step & (block_size - 1):
                level_sums[step - 1] += level_sums[step]
    for cell in range(len(total)):
        first = first_indices[cell]
        last = last_indices[cell]
        if first < last:
            total[cell] += sums[bit_lengths[first ^ last], first] + sums[bit_lengths[first ^ last], last]
        elif first == last:
            total[cell] += step_values[first]
