"""The reachability check, against brute force over the moves that the solvers allow."""

from datetime import timedelta
from functools import reduce
from itertools import combinations

import numpy as np
import pytest
from scipy import ndimage
from scipy.sparse.csgraph import shortest_path
from sites import START, STEP, make_grid

from finpath.grid.detection_range import find_cells_in_range
from finpath.grid.detours import BLOCKED, compute_move_codes, list_move_offsets
from finpath.grid.limits import compute_max_step_cells
from finpath.qc.reachability_checker import DetectionSequence, ReachabilityChecker, Release
from finpath.qc.travel import UNREACHABLE_STEPS, TravelTimes, pack_cells, unpack_cells

DETECTION_RANGE = 170.0


def make_random_site(seed, mobility, land_fraction=0.25, receiver_count=6):
    """Return a generator, a grid, receiver positions, and the step counts between all pairs of cells."""
    rng = np.random.default_rng(seed)
    noise = ndimage.gaussian_filter(rng.normal(size=(14, 22)), 1.2)
    grid = make_grid(np.where(noise > np.quantile(noise, 1 - land_fraction), np.nan, 30))
    max_step_cells = compute_max_step_cells(mobility, grid.cell_size)
    offsets = list_move_offsets(max_step_cells)
    adjacency = np.zeros((grid.water.size,) * 2, bool)
    for cell in np.flatnonzero(grid.water):
        codes = compute_move_codes(grid.open_edge_mask, grid.neighbour_mask, *divmod(cell, 22), offsets, max_step_cells)
        adjacency[cell, cell + offsets[codes != BLOCKED] @ (22, 1)] = True
    centres = np.column_stack(grid.centres(rng.choice(np.flatnonzero(grid.water), receiver_count, replace=False)))
    return rng, grid, centres + rng.uniform(-40, 40, centres.shape), shortest_path(adjacency, unweighted=True)


def has_path(grid, receiver_xy, step_counts, steps, receivers, release_cell=None):
    reachable = release_cell
    previous_step = 0
    for step in np.unique(steps):
        ranges = [
            find_cells_in_range(grid, *receiver_xy[receiver], DETECTION_RANGE)[0]
            for receiver in np.unique(receivers[steps == step])
        ]
        if any(step_counts[np.ix_(*pair)].min() > 1 for pair in combinations(ranges, 2)):
            return False
        cells = reduce(np.intersect1d, ranges)
        if not len(cells):
            cells = reduce(np.union1d, ranges)
        if reachable is not None:
            cells = cells[step_counts[np.ix_(reachable, cells)].min(axis=0) <= step - previous_step]
        if not len(cells):
            return False
        reachable = cells
        previous_step = step
    return True


@pytest.mark.parametrize("mobility", [40, 190, 300, 500])
@pytest.mark.parametrize("land_fraction", [0, 0.3])
def test_step_counts_equal_those_of_solver_moves(mobility, land_fraction):
    _, grid, receiver_xy, step_counts = make_random_site(mobility, mobility, land_fraction)
    travel = TravelTimes(grid, receiver_xy, DETECTION_RANGE, mobility)
    for source in travel.range_cells:
        for target in travel.range_cells:
            expected = step_counts[np.ix_(unpack_cells(source), unpack_cells(target))].min(axis=0)
            assert travel.count_min_steps(source, target) == min(expected.min(), UNREACHABLE_STEPS)
            actual = travel.count_steps(source, travel.find_connected_cells(source, target), UNREACHABLE_STEPS)
            np.testing.assert_array_equal(actual, expected[np.isfinite(expected)])


def test_kept_detections_have_a_path_and_are_nearly_maximal():
    dropped_count = 0
    min_dropped_count = 0
    for seed in range(6):
        rng, grid, receiver_xy, step_counts = make_random_site(seed, 250)
        checker = ReachabilityChecker(grid, receiver_xy, DETECTION_RANGE, 250, timedelta(minutes=2))
        for trial in range(8):
            steps = np.sort(rng.integers(1, 16, 7))
            receivers = rng.integers(0, len(receiver_xy), 7)
            cell = rng.choice(np.flatnonzero(grid.water), 1)
            x, y = grid.centres(cell)
            release = Release(START, (x[0], y[0])) if trial % 2 else None
            release_cell = cell if release else None
            sequence = DetectionSequence(START + steps * STEP, receivers, np.zeros(7, bool), START, release)
            keep_mask = checker.find_reachable(sequence)
            assert has_path(grid, receiver_xy, step_counts, steps[keep_mask], receivers[keep_mask], release_cell)
            subsets = (list(rows) for size in range(7, -1, -1) for rows in combinations(range(7), size))
            optimum = next(
                rows
                for rows in subsets
                if has_path(grid, receiver_xy, step_counts, steps[rows], receivers[rows], release_cell)
            )
            assert len(optimum) - keep_mask.sum() <= (1 if len(optimum) < 7 else 0)
            dropped_count += 7 - keep_mask.sum()
            min_dropped_count += 7 - len(optimum)
    assert 50 < min_dropped_count <= dropped_count <= 1.05 * min_dropped_count


def test_crossing_a_detection_range_takes_time():
    grid = make_grid(np.full((1, 40), 30.0))
    receiver_xy = np.column_stack(grid.centres(np.array([2, 12, 22])))
    checker = ReachabilityChecker(grid, receiver_xy, 420, 200, timedelta(minutes=2))
    assert checker.travel.count_min_steps(*checker.travel.range_cells[:2]) == 1
    receivers = np.array([0, 0, 1, 2, 2])
    for arrival_step, expected_count in ((5, 4), (6, 5)):
        steps = np.array([-1, 0, 1, arrival_step, arrival_step + 1])
        sequence = DetectionSequence(START + steps * STEP, receivers, np.zeros(5, bool))
        assert checker.find_reachable(sequence).sum() == expected_count


def test_disconnected_water_is_unreachable():
    grid = make_grid([[30, 30, np.nan, 30, 30]])
    travel = TravelTimes(grid, np.column_stack(grid.centres(np.array([4]))), 60, 5000)
    assert travel.count_min_steps(pack_cells(np.array([0])), travel.range_cells[0]) == UNREACHABLE_STEPS
