"""Simulate biased correlated random walks in continuous space, constrained to water."""

import math

import numpy as np
from numba import njit
from numpy.typing import ArrayLike

from finpath.config.model import Movement
from finpath.errors import InputError
from finpath.grid.connectivity import EAST, NORTH, SOUTH, WEST
from finpath.grid.grid import Grid
from finpath.model.movement_kernels import sample_step_lengths
from finpath.simulation.arrays import is_in_water, random_array

# The heading always stays random, so that an animal attracted towards land can turn away.
_MAX_HEADING_CONCENTRATION = 0.98
_MAX_CONSECUTIVE_REJECTIONS = 100_000
# The radius that contains 95% of an isotropic bivariate normal distribution, in standard deviations.
_RADIUS95_SD = math.sqrt(-2 * math.log(0.05))


def bouts(steps: int, rng: np.random.Generator, *, resting: float, active: float) -> np.ndarray:
    """Sample alternating resting and active bouts with geometric durations (a two-state Markov chain).

    Args:
        steps: Number of steps.
        rng: Random number generator.
        resting: Mean duration of a resting bout, in steps.
        active: Mean duration of an active bout, in steps.

    Returns:
        Whether each step is resting, shape (steps,).
    """
    if min(resting, active) < 1:
        raise InputError(f"resting={resting}, active={active}: each mean bout duration must be at least one step")
    starts_resting = rng.random() < resting / (resting + active)
    is_resting_bout = (np.arange(steps) + starts_resting) % 2 == 1
    bout_ends = np.cumsum(rng.geometric(1 / np.where(is_resting_bout, resting, active)))
    return is_resting_bout[np.searchsorted(bout_ends, np.arange(steps), side="right")]


def walk(
    seabed: Grid,
    movement: Movement,
    steps: int,
    rng: np.random.Generator,
    *,
    start: ArrayLike | None = None,
    resting: np.ndarray | None = None,
    persistence: float = 0.0,
    home: ArrayLike | None = None,
    home_radius: ArrayLike = 1000.0,
) -> np.ndarray:
    """Simulate a track by rejection sampling.

    A move that would touch land or leave the grid is rejected, and both its length and its heading are resampled.

    Args:
        seabed: Grid that defines the water and its barriers.
        movement: Step length kernels, with no parameter set to `fit`.
        steps: Number of positions.
        rng: Random number generator.
        start: x and y of the first position. Defaults to `home`, or else to a uniform point in the water.
        resting: Whether the move out of each step uses the resting kernel, shape (steps,).
        persistence: Mean cosine of the turning angle, from 0 (uncorrelated) towards 1 (a straight line).
        home: x and y of a centre of attraction, shape (2,) or (steps, 2).
        home_radius: Radius in metres around `home` that contains about 95% of positions in open water. A scalar,
            or shape (steps,).

    Returns:
        x and y in metres, shape (steps, 2).
    """
    resting = np.zeros(steps, bool) if resting is None else np.asarray(resting, bool)
    states = movement.states
    if states is None or (states.resting is None and resting.any()):
        raise InputError("movement.states: give an active kernel, and a resting one if the animal is to rest")
    kernels = (states.active, states.resting or states.active)
    if any(isinstance(value, float) and math.isnan(value) for kernel in kernels for _, value in kernel):
        raise InputError("movement.states: a simulation needs a number for every parameter, not `fit`")
    if steps < 1 or resting.shape != (steps,):
        raise InputError(
            f"steps={steps}, resting has shape {resting.shape}: give at least one step, and a resting state for each"
        )
    if not 0 <= persistence <= _MAX_HEADING_CONCENTRATION:
        raise InputError(f"persistence {persistence}: give a number from 0 to {_MAX_HEADING_CONCENTRATION}")
    if home is not None and not (np.isfinite(home).all() and np.greater(home_radius, 0).all()):
        raise InputError("a home range needs finite coordinates for `home`, and a positive `home_radius`")
    if start is None:
        start = random_array(seabed, 1, rng) if home is None else np.reshape(home, (-1, 2))[0]
    start_xy = np.asarray(start, float).reshape(1, 2)
    if not is_in_water(seabed, start_xy)[0]:
        raise InputError(f"start {start_xy[0].tolist()} is on land or off the grid: give a start in water")

    def sample_length_batch() -> np.ndarray:
        """Sample proposed step lengths in cells, shape (2, proposals): active, then resting."""
        lengths_m = [sample_step_lengths(kernel, movement.mobility, rng, steps + 1000) for kernel in kernels]
        return np.stack(lengths_m) / seabed.cell_size

    # The sampler works in fractional (column, row) coordinates.
    origin = np.array([seabed.west, seabed.north])
    metres_per_cell = np.array([1, -1]) * seabed.cell_size
    lengths = sample_length_batch()
    homes = np.zeros((steps, 2))
    attraction = np.zeros(steps)
    if home is not None:
        homes[:] = (np.asarray(home, float) - origin) / metres_per_cell
        radius_cells = np.asarray(home_radius, float) / seabed.cell_size
        attraction[:] = _compute_home_attraction(lengths[0], persistence, radius_cells)

    track = np.repeat((start_xy - origin) / metres_per_cell, steps, axis=0)
    step = 0
    heading = rng.uniform(-np.pi, np.pi)
    rejection_count = 0
    while rejection_count < _MAX_CONSECUTIVE_REJECTIONS:
        previous_step = step
        step, heading = _extend_track(
            track, step, heading, seabed.open_edge_mask, resting, lengths, persistence, homes, attraction, rng
        )
        if step == steps - 1:
            return origin + track * metres_per_cell
        if step == previous_step:
            rejection_count += lengths.shape[1]
        else:
            rejection_count = 0
        lengths = sample_length_batch()
    last_xy = (origin + track[step] * metres_per_cell).round().tolist()
    raise InputError(f"no move from {last_xy} stays in water: start in wider water, or give shorter steps")


def _compute_home_attraction(lengths: np.ndarray, persistence: float, radius: np.ndarray) -> np.ndarray:
    """Compute the heading bias per unit distance from home at which `radius` contains 95% of positions."""
    mean_length = lengths.mean()
    diffusivity = (np.mean(lengths**2) + 2 * mean_length**2 * persistence / (1 - persistence)) / 4
    return diffusivity * (1 - persistence) / (mean_length * (radius / _RADIUS95_SD) ** 2)


@njit(cache=True, nogil=True)
def _extend_track(
    track: np.ndarray,
    step: int,
    heading: float,
    open_edge_mask: np.ndarray,
    resting: np.ndarray,
    lengths: np.ndarray,
    persistence: float,
    homes: np.ndarray,
    attraction: np.ndarray,
    rng: np.random.Generator,
) -> tuple[int, float]:
    """Fill `track` after `step` until it is complete or `lengths` is exhausted; return the last step and heading."""
    for proposal in range(lengths.shape[1]):
        if step == len(track) - 1:
            break
        x = track[step, 0]
        y = track[step, 1]
        bias_x = persistence * math.cos(heading) + attraction[step] * (homes[step, 0] - x)
        bias_y = persistence * math.sin(heading) + attraction[step] * (homes[step, 1] - y)
        concentration = min(math.hypot(bias_x, bias_y), _MAX_HEADING_CONCENTRATION)
        # Inverse CDF of the wrapped Cauchy distribution, whose mean cosine is `concentration`.
        turn = 2 * math.atan((1 - concentration) / (1 + concentration) * math.tan(math.pi * (rng.random() - 0.5)))
        proposed_heading = math.atan2(bias_y, bias_x) + turn
        length = lengths[int(resting[step]), proposal]
        next_x = x + length * math.cos(proposed_heading)
        next_y = y + length * math.sin(proposed_heading)
        if _is_unobstructed(open_edge_mask, x, y, next_x, next_y):
            step += 1
            heading = proposed_heading
            track[step, 0] = next_x
            track[step, 1] = next_y
    return step, heading


@njit(cache=True, nogil=True, error_model="numpy")
def _is_unobstructed(open_edge_mask: np.ndarray, x: float, y: float, next_x: float, next_y: float) -> bool:
    """Traverse the cells along a straight move, and return whether every cell edge that it crosses is open."""
    column = math.floor(x)
    row = math.floor(y)
    last_column = math.floor(next_x)
    last_row = math.floor(next_y)
    is_eastward = next_x > x
    is_southward = next_y > y
    while column != last_column or row != last_row:
        if row == last_row:
            changes_column = True
        elif column == last_column:
            changes_column = False
        else:
            changes_column = (column + is_eastward - x) / (next_x - x) < (row + is_southward - y) / (next_y - y)

        if changes_column:
            if not open_edge_mask[row, column] & (EAST if is_eastward else WEST):
                return False
            column += 1 if is_eastward else -1
        else:
            if not open_edge_mask[row, column] & (SOUTH if is_southward else NORTH):
                return False
            row += 1 if is_southward else -1
    return True
