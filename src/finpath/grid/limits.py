"""Size limits that are checked before memory is allocated, and the limits of a step's length on a grid."""

from finpath.errors import InputError

MAX_CELLS = 50_000_000
"""Maximum number of cells in the grid, land included."""
MAX_STEPS = 20_000_000
"""Maximum number of steps in one animal's timeline: 76 years at two minutes."""
MIN_STEP_LIMIT_CELLS = 1.5
"""Lower bound on the maximum step length, so that all eight neighbours are reachable however small `mobility` is."""
MAX_DISTANCE_INFLATION = 1.0131
"""Maximum ratio of a shortest-path distance on the grid to the straight-line distance, in open water."""

# These two limits apply to the published model on the grid solver, which does not merge cells.
MAX_STEP_LIMIT_CELLS = 64
MAX_COASTAL_MOVES = 600_000_000

_GRID_TOO_FINE = "The grid is too fine for the exact solver: {}. Raise grid.cell_size or set solver: particles."


def compute_max_step_cells(mobility: float, cell_size: float) -> float:
    """Compute the maximum length of a step on a grid.

    Args:
        mobility: Maximum distance moved in one step, in metres.
        cell_size: Side of a cell, in metres.

    Returns:
        The length in cells: at least `MIN_STEP_LIMIT_CELLS`, plus a tolerance for rounding.
    """
    return max(mobility / cell_size, MIN_STEP_LIMIT_CELLS) + 1e-9


def validate_max_step_cells(max_step_cells: float) -> None:
    """Raise `InputError` if `max_step_cells`, the mobility in cells, exceeds `MAX_STEP_LIMIT_CELLS`."""
    if max_step_cells > MAX_STEP_LIMIT_CELLS + 1e-6:
        reason = f"mobility spans {max_step_cells:.0f} cells, and the limit is {MAX_STEP_LIMIT_CELLS}"
        raise InputError(_GRID_TOO_FINE.format(reason))


def validate_coastal_move_count(move_count: int) -> None:
    """Raise `InputError` if `move_count`, the number of moves near land, exceeds `MAX_COASTAL_MOVES`."""
    if move_count > MAX_COASTAL_MOVES:
        reason = f"the moves near land would take {move_count:,} weights, and the limit is {MAX_COASTAL_MOVES:,}"
        raise InputError(_GRID_TOO_FINE.format(reason))
