"""The area of water within detection range of the receiver array, over time."""

import numpy as np
import pandas as pd

from finpath.grid.detection_range import find_cells_in_range
from finpath.study.study import Site


def compute_array_coverage(site: Site, detection_range_m: float | None) -> pd.DataFrame:
    """Compute the array's coverage for each interval in which no receiver is deployed or recovered.

    Args:
        site: The grid and the deployments.
        detection_range_m: The detection range. If it is None, the areas are NaN.

    Returns:
        Columns start, end, receivers, area_km2 and share_of_water. Water in range of several receivers counts once.
    """
    grid = site.grid
    starts = site.deployments["start"].to_numpy()
    ends = site.deployments["end"].to_numpy()
    change_times = np.union1d(starts, ends)
    deployed_counts = np.searchsorted(np.sort(starts), change_times, "right")
    recovered_counts = np.searchsorted(np.sort(ends), change_times, "right")
    if detection_range_m is not None and len(change_times):
        covered_cells = _count_covered_cells(site, change_times, detection_range_m)
    else:
        covered_cells = np.full(len(change_times), np.nan)
    return pd.DataFrame(
        {
            "start": change_times[:-1],
            "end": change_times[1:],
            "receivers": (deployed_counts - recovered_counts)[:-1],
            "area_km2": covered_cells[:-1] * grid.cell_size**2 / 1e6,
            "share_of_water": covered_cells[:-1] / grid.water.sum(),
        }
    )


def _count_covered_cells(site: Site, change_times: np.ndarray, detection_range_m: float) -> np.ndarray:
    """Return the fractional number of cells in range from each of `change_times`, by sweeping over the events."""
    deployments = site.deployments
    positions, position_indices = np.unique(deployments[["x", "y"]].to_numpy(float), axis=0, return_inverse=True)
    points_by_position, points_per_cell = _find_sample_points_in_range(site, positions, detection_range_m)
    receiver_counts = np.zeros(max(points.max(initial=0) for points in points_by_position) + 1, np.int32)
    covered_point_changes = np.zeros(len(change_times))
    # The events are all the deployments' starts, followed by all their ends.
    event_times = np.concatenate([deployments["start"].to_numpy(), deployments["end"].to_numpy()])
    change_indices = np.searchsorted(change_times, event_times)
    for event in np.argsort(change_indices, kind="stable"):
        points = points_by_position[position_indices[event % len(deployments)]]
        previously_covered = np.count_nonzero(receiver_counts[points])
        receiver_counts[points] += 1 if event < len(deployments) else -1
        covered_point_changes[change_indices[event]] += np.count_nonzero(receiver_counts[points]) - previously_covered
    return np.cumsum(covered_point_changes) / points_per_cell


def _find_sample_points_in_range(
    site: Site, positions: np.ndarray, detection_range_m: float
) -> tuple[list[np.ndarray], int]:
    """Return the indices of the sample points in range of each position, and the number of points in a cell."""
    # Cells are renumbered in order of first use, so that the points' indices are compact.
    compact_indices = np.full(site.grid.water.size, -1)
    cell_count = 0
    points_by_position = []
    for x, y in positions:
        cells, distances_m = find_cells_in_range(site.grid, x, y, detection_range_m)
        new_cells = cells[compact_indices[cells] < 0]
        compact_indices[new_cells] = cell_count + np.arange(len(new_cells))
        cell_count += len(new_cells)
        points_per_cell = distances_m.shape[1]
        cell_indices, point_indices = np.nonzero(distances_m <= detection_range_m)
        points_by_position.append(compact_indices[cells[cell_indices]] * points_per_cell + point_indices)
    return points_by_position, points_per_cell
