"""The steps at which an animal could have been off the grid and still have returned for its next detection."""

from functools import cache, lru_cache

import numpy as np
lazy from scipy.spatial import KDTree

from finpath.algorithms.containers.anchors import find_anchor_steps
from finpath.grid.limits import MAX_DISTANCE_INFLATION
from finpath.model.observation_model import ObservationModel
from finpath.study.timeline import TrackSegment, get_mapped_steps


def find_possible_off_grid_steps(
    observations: ObservationModel, segments: list[TrackSegment], mobility: float | None
) -> np.ndarray:
    """Flag the mapped steps at which the animal could have been off the grid. Errors are false positives only.

    The animal needs time to swim to the open boundary, and from the boundary to the next detection. A single boundary
    cell must also be reachable from both anchors in a straight line. Depths rule nothing out, because the bathymetry
    off the grid is unknown.

    Args:
        observations: One animal's observation model.
        segments: The mapped steps.
        mobility: Maximum distance moved in a step, in metres, or None if unknown.

    Returns:
        bool (mapped steps,).
    """
    grid = observations.grid
    timeline = observations.timeline
    steps = get_mapped_steps(segments)
    boundary_cells = np.flatnonzero(grid.open_boundary)
    if not len(boundary_cells):
        return np.zeros(len(steps), bool)
    anchors = find_anchor_steps(observations)
    has_only_release = observations.acoustics is None and timeline.release_step is not None
    if mobility is None or not (len(anchors) or has_only_release):
        return np.ones(len(steps), bool)
    col_count = grid.shape[1]
    speed = mobility / grid.cell_size
    boundary_distances = grid.compute_distances_m(boundary_cells).ravel() / grid.cell_size

    def count_steps_to_boundary(cells: np.ndarray) -> np.ndarray:
        """Compute a lower bound on the number of steps from any of `cells` to each boundary cell."""
        if not len(cells):
            return np.zeros(len(boundary_cells))
        is_interior = np.all([np.isin(cells + shift, cells) for shift in (-col_count, -1, 1, col_count)], axis=0)
        tree = KDTree(np.column_stack(np.divmod(cells[~is_interior], col_count)))
        straight_distances, _ = tree.query(np.column_stack(np.divmod(boundary_cells, col_count)))
        straight_distances[np.isin(boundary_cells, cells)] = 0
        min_water_distance = boundary_distances[cells].min() / MAX_DISTANCE_INFLATION
        return np.ceil(np.maximum(straight_distances, min_water_distance) / speed - 1e-6)

    if has_only_release:
        assert timeline.release_xy is not None and timeline.release_step is not None
        required_steps = count_steps_to_boundary(np.atleast_1d(grid.cells_at(*timeline.release_xy))).min()
        return np.abs(steps - timeline.release_step) >= required_steps

    @cache
    def count_min_steps(pattern_index: int) -> float:
        """Compute the fractional number of steps from an anchor to the nearest boundary cell."""
        cells = observations.get_likelihood(pattern_index).cells
        if not len(cells):
            return 0.0
        return float(boundary_distances[cells].min()) / MAX_DISTANCE_INFLATION / speed - 1e-6

    @lru_cache(maxsize=256)
    def count_steps_from_anchor(pattern_index: int) -> np.ndarray:
        return count_steps_to_boundary(observations.get_likelihood(pattern_index).cells)

    pattern_indices = observations.pattern_indices[anchors].tolist()
    min_steps = np.array([count_min_steps(pattern_index) for pattern_index in pattern_indices])
    is_possible = np.zeros(len(timeline), bool)
    is_possible[anchors] = min_steps <= 0
    is_possible[: anchors[0]] = np.arange(anchors[0], 0, -1) >= min_steps[0]
    is_possible[anchors[-1] :] = np.arange(len(timeline) - anchors[-1]) >= min_steps[-1]
    leg_lengths = np.diff(anchors)
    for leg in np.flatnonzero((leg_lengths > 1) & (min_steps[:-1] + min_steps[1:] <= leg_lengths)):
        length = leg_lengths[leg]
        earliest_arrivals = count_steps_from_anchor(pattern_indices[leg])
        latest_departures = length - count_steps_from_anchor(pattern_indices[leg + 1])
        is_feasible = earliest_arrivals <= latest_departures
        # Each feasible boundary cell gives an interval of steps, and the cumulative sum finds their union.
        start_counts = np.bincount(earliest_arrivals[is_feasible].astype(int), minlength=length + 2)
        stop_counts = np.bincount(latest_departures[is_feasible].astype(int) + 1, minlength=length + 2)
        is_possible[anchors[leg] + 1 : anchors[leg + 1]] = np.cumsum(start_counts - stop_counts)[1:length] > 0
    return is_possible[steps]
