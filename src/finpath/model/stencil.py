"""The published movement kernels, discretised on a grid of open water."""

from dataclasses import dataclass

import numpy as np

from finpath.config.model import Movement
from finpath.errors import InputError
from finpath.grid.detours import list_move_offsets
from finpath.grid.limits import MIN_STEP_LIMIT_CELLS, compute_max_step_cells
from finpath.model.movement_kernels import (
    AnyKernel,
    compute_log_weight,
    compute_mean_squared_step,
    compute_ring_weights,
)

ACTIVE = 0
RESTING = 1
MIN_WEIGHT = 2.0**-100
"""Every move within `mobility` stays possible, with a weight that single precision can hold."""
_MAX_VARIANCE_INFLATION = 1.15
"""Averaging over cells may widen a kernel this much, which allows for the unknown position within a cell."""


@dataclass(frozen=True, eq=False)
class Stencil:
    """Weights of moves between cells. A move's probability is its weight over the sum for all moves from that cell."""

    max_step_cells: float
    """The longest move, through water and between cell centres."""
    offsets: np.ndarray
    """Shape (moves, 2): the rows and columns of each move."""
    weights: np.ndarray
    """Shape (states, moves), for straight moves. Index it with ACTIVE, and with RESTING if there is such a kernel."""

    def compute_detour_weights(self, lengths: np.ndarray) -> np.ndarray:
        """Interpolate the weights of moves around land from their `lengths` in cells. The shape is (states, ...)."""
        radii, ring_indices = np.unique(np.hypot(*self.offsets.T).round(9), return_inverse=True)
        ring_sizes = np.bincount(ring_indices)
        profiles = [np.bincount(ring_indices, np.log(weights)) / ring_sizes for weights in self.weights]
        return np.array([np.exp(np.interp(lengths, radii, profile)) for profile in profiles])


def build_stencil(movement: Movement, cell_size: float) -> Stencil:
    """Discretise the kernels of `movement` on cells with a side of `cell_size` metres.

    Raises:
        InputError: If a kernel has no weight within `mobility`.
    """
    assert movement.states is not None
    max_step_cells = compute_max_step_cells(movement.mobility, cell_size)
    offsets = list_move_offsets(max_step_cells)
    weights = []
    for name, kernel in (("active", movement.states.active), ("resting", movement.states.resting)):
        if kernel is None:
            continue
        if not compute_ring_weights(kernel, movement.mobility)[1].sum() > 0:
            raise InputError(
                f"movement.states.{name} gives no weight to any move within mobility ({movement.mobility:g} m); "
                "check its units."
            )
        averaged = _average_over_cells(kernel, movement.mobility, cell_size, offsets)
        mean_square_cells = compute_mean_squared_step(kernel, movement.mobility) / cell_size**2
        weights.append(np.maximum(_match_mean_square(averaged, offsets, mean_square_cells), MIN_WEIGHT))
    return Stencil(max_step_cells, offsets, np.array(weights))


def select_stencil_rows(is_resting: np.ndarray, stencil: Stencil) -> np.ndarray:
    """Return the row of `stencil.weights` for the move out of each step, given whether it `is_resting`."""
    return np.where(is_resting & (len(stencil.weights) > RESTING), RESTING, ACTIVE).astype(np.int8)


def _average_over_cells(kernel: AnyKernel, mobility: float, cell_size: float, offsets: np.ndarray) -> np.ndarray:
    # The stencil's boundary truncates the kernel at mobility, unless the boundary lies beyond it.
    cutoff_m = np.inf if mobility >= MIN_STEP_LIMIT_CELLS * cell_size else mobility
    points_per_side = 16 if len(offsets) < 2000 else 4
    within_cell = (np.arange(points_per_side) + 0.5) / points_per_side - 0.5
    rows, cols = offsets.T[:, :, None, None]
    distances_m = np.hypot(rows + within_cell[:, None], cols + within_cell) * cell_size
    densities = np.where(distances_m <= cutoff_m, np.exp(compute_log_weight(kernel, distances_m)), 0)
    weights = densities.mean(axis=(1, 2)) * cell_size**2
    # Evenly spaced points would miss a peak at the origin, so the central cell is integrated in rings.
    edges, ring_weights = compute_ring_weights(kernel, min(cell_size / np.sqrt(2), cutoff_m))
    outside_fraction = 4 / np.pi * np.arccos(np.minimum(cell_size / (edges[1:] + edges[:-1]), 1))
    weights[len(offsets) // 2] = ring_weights @ (1 - outside_fraction)
    return weights / weights.sum()


def _match_mean_square(weights: np.ndarray, offsets: np.ndarray, target: float) -> np.ndarray:
    """Restore the mean squared step, which averaging distorts when a kernel is narrow relative to a cell."""
    squared_lengths = (offsets**2).sum(axis=1)
    is_centre = squared_lengths == 0
    mean_square = weights @ squared_lengths
    if mean_square < target:
        moved_weight = min(target - mean_square, weights[is_centre][0] / 2)
        return weights + moved_weight * ((squared_lengths == 1) / 4 - is_centre)
    retained_fraction = min(_MAX_VARIANCE_INFLATION * target / mean_square, 1.0)
    return weights * retained_fraction + (1 - retained_fraction) * is_centre
