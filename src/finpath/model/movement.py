"""The movement model: a Markov chain of behavioural states, and a biased random walk through water in each.

Equation numbers refer to docs/model.md. The published model has one state and no covariates.
"""

from collections.abc import Callable
from datetime import timedelta
from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from finpath.config.model import GammaKernel, Kernel, Model, Movement
from finpath.grid.pyramid import Pyramid
from finpath.model.ensemble import Ensemble
from finpath.model.movement_kernels import compute_mean_squared_step
from finpath.model.parameters import DEFAULT_HALF_RANGE_FRACTION
from finpath.study.study import Site
from finpath.study.timeline import Timeline

_YEAR = timedelta(days=365.25)


class Motion(IntEnum):
    """The movement kernel of a state. Non-negative values index the kernel axis of arrays."""

    STATIONARY = -1
    SWIMMING = 0
    TRANSIT = 1


class State(NamedTuple):
    """A hidden behavioural state."""

    name: str
    motion: Motion
    range_exponent: int = 0
    """Range is multiplied by `range_variation` to this power."""
    fraction: float = 1.0
    """Its fraction of the time spent in states with this name."""


STATES = (
    State("swimming", Motion.SWIMMING, 0, 0.5),
    State("swimming", Motion.SWIMMING, -1, 0.25),
    State("swimming", Motion.SWIMMING, 1, 0.25),
    State("transit", Motion.TRANSIT),
    State("hiding", Motion.STATIONARY),
    State("lost", Motion.STATIONARY),
)
"""The last state is absorbing, and is never detected."""
_PUBLISHED_STATES = (State("swimming", Motion.SWIMMING),)


class StateTransitions(NamedTuple):
    """The Markov chain of states over one interval. Arrays have shape (states, members)."""

    exit_probability: np.ndarray
    entry_probability: np.ndarray
    """After an exit, the probability that this state is the next. It may be the same one."""
    stationary_fraction: np.ndarray


class ActivityCentre(NamedTuple):
    """A summary of where an animal was detected, in units of cells."""

    start_cell: int
    """The cell of its release, or else of its first detection."""
    row: float
    col: float
    """The mean position of its detections."""
    radius: float
    """Their root-mean-square distance from that position, and at least the default half range."""
    receiver_cells: tuple[int, ...]
    """The water cell nearest to each receiver that detected it."""


def get_states(model: Model) -> tuple[State, ...]:
    """Return the hidden states of `model`."""
    return STATES if model.ensemble else _PUBLISHED_STATES


def compute_state_transitions(
    ensemble: Ensemble, step_count: int, time_step: timedelta, *, may_be_lost: bool
) -> StateTransitions:
    """Compute the Markov chain of states over `step_count` steps of `time_step` (equation 1).

    Args:
        ensemble: The members.
        step_count: The number of time steps in the interval.
        time_step: The length of one.
        may_be_lost: Whether the interval ends after the animal's last record. Before that it cannot be lost.
    """
    parameters = ensemble.parameters
    states = get_states(ensemble.model)
    hiding = parameters["hiding_fraction"]
    transit = (1 - hiding) * parameters["transit_fraction"]
    steps_per_hour = timedelta(hours=1) / time_step
    fractions = {"swimming": 1 - hiding - transit, "transit": transit, "hiding": hiding, "lost": 0 * hiding}
    durations = {
        "swimming": parameters["correlation_steps"],
        "transit": parameters["transit_hours"] * steps_per_hour,
        "hiding": parameters["hiding_hours"] * steps_per_hour,
        "lost": np.full(len(ensemble), np.inf),
    }
    stationary_fraction = np.array([state.fraction * fractions[state.name] for state in states])
    exit_probability = -np.expm1(-step_count / np.array([durations[state.name] for state in states]))
    entry_flow = stationary_fraction * exit_probability
    if may_be_lost and states[-1].name == "lost":
        entry_flow[-1] = -np.expm1(-parameters["loss_rate_per_year"] * step_count * (time_step / _YEAR))
    # A state that is never entered must end at once, or its backward message could swamp those of the others.
    exit_probability = np.where(entry_flow > 0, exit_probability, 1)
    return StateTransitions(exit_probability, entry_flow / entry_flow.sum(axis=0), stationary_fraction)


def compute_mean_squared_displacement(ensemble: Ensemble, active_fraction: float = 1) -> np.ndarray:
    """Compute the mean squared displacement in one step (equation 3). Over n steps it is n times as large.

    Args:
        ensemble: The members.
        active_fraction: The fraction of steps that are not resting. It is ignored without a resting kernel.

    Returns:
        Square metres, with shape (2, members): for `Motion.SWIMMING` and `Motion.TRANSIT`.
    """
    parameters = ensemble.parameters
    movement = ensemble.model.movement
    assert movement and movement.states
    swimming = _compute_kernel_mean_square(movement.states.active, movement.mobility) * parameters["step_factor"] ** 2
    transit = np.maximum(swimming, (parameters["transit_step"] * movement.mobility) ** 2)
    active = np.array([swimming, transit])
    if movement.states.resting is None:
        return active
    resting_mean_square = _compute_kernel_mean_square(movement.states.resting, movement.mobility)
    resting = resting_mean_square * parameters["resting_step_factor"] ** 2
    return active_fraction * active + (1 - active_fraction) * resting


@lru_cache(maxsize=8)
def _compute_kernel_mean_square(kernel: Kernel, mobility: float) -> float:
    # A gamma kernel is not truncated here, so that a factor on its steps equals the same factor on its scale.
    if isinstance(kernel, GammaKernel):
        return kernel.shape * (kernel.shape + 1) * kernel.scale**2
    return compute_mean_squared_step(kernel, mobility)


def compute_move_probabilities(kernel: np.ndarray, area: np.ndarray, log_selection: np.ndarray) -> np.ndarray:
    """Compute the transition matrix between positions in one state (equation 2).

    Args:
        kernel: The weight of each move, with shape (positions, positions), and 0 where there is no move.
        area: The area of water at each position.
        log_selection: The covariates' linear predictor at each position.

    Returns:
        Shape (from, to), with rows that sum to 1.
    """
    weights = kernel * area * np.exp(log_selection)
    return weights / weights.sum(axis=1, keepdims=True)


def compute_activity_centre(timeline: Timeline, site: Site, detection_range_m: float) -> ActivityCentre | None:
    """Summarise an animal's detections for the movement covariates.

    Args:
        timeline: The animal's record.
        site: The grid and deployments.
        detection_range_m: `detection.range`, or 0 if detections are not used.

    Returns:
        None if there are no detections to use.
    """
    if not (detection_range_m and len(timeline.detected_steps)):
        return None
    grid = site.grid
    positions = site.deployments[["x", "y"]].to_numpy(float)[timeline.detecting_deployments]
    rows, cols = grid.to_row_col(*positions.T)
    start_and_receivers = np.vstack([timeline.release_xy or positions[0], np.unique(positions, axis=0)])
    start_cell, *receiver_cells = grid.find_nearest_water_cells(*start_and_receivers.T).tolist()
    radius = max(np.sqrt(rows.var() + cols.var()), DEFAULT_HALF_RANGE_FRACTION * detection_range_m / grid.cell_size)
    return ActivityCentre(start_cell, rows.mean(), cols.mean(), float(radius), tuple(receiver_cells))


def compute_home_covariate(pyramid: Pyramid, centre: ActivityCentre, movement: Movement) -> np.ndarray:
    """Compute −log(1 + d²/r²) at each node. Its gradient fades with distance, so that an animal can emigrate."""
    squared_distance = (pyramid.row - centre.row) ** 2 + (pyramid.col - centre.col) ** 2
    return -np.log1p(squared_distance / centre.radius**2)


def compute_direction_covariate(pyramid: Pyramid, centre: ActivityCentre, movement: Movement) -> np.ndarray:
    """Compute each node's distance through water from the start, in units of `mobility`.

    It is capped at the distance of the furthest receiver that detected the animal.
    """
    cell_distances_m = np.nan_to_num(pyramid.grid.compute_distances_m(centre.start_cell).ravel(), posinf=0)
    max_distance_m = cell_distances_m[list(centre.receiver_cells)].max()
    row, col = np.divmod(pyramid.cell, pyramid.grid.shape[1])
    off_grid_m = np.hypot(pyramid.row - row, pyramid.col - col) * pyramid.is_off_grid * pyramid.grid.cell_size
    return np.minimum(cell_distances_m[pyramid.cell] + off_grid_m, max_distance_m) / movement.mobility


class MovementCovariate(NamedTuple):
    """A surface that biases moves towards its high values, as in a step-selection function."""

    compute_values: Callable[[Pyramid, ActivityCentre, Movement], np.ndarray]
    """Its value at each node."""
    motions: tuple[Motion, ...] = (Motion.SWIMMING, Motion.TRANSIT)
    """The kernels that it acts on."""


MOVEMENT_COVARIATES = {
    "home_attraction": MovementCovariate(compute_home_covariate, (Motion.SWIMMING,)),
    "directional_bias": MovementCovariate(compute_direction_covariate),
}
"""By the name of their coefficient."""


def get_selection_coefficients(ensemble: Ensemble) -> np.ndarray:
    """Return the coefficients of `MOVEMENT_COVARIATES`, with shape (kernels, covariates, members)."""
    return np.array(
        [
            [
                ensemble.parameters[name] * (motion in covariate.motions)
                for name, covariate in MOVEMENT_COVARIATES.items()
            ]
            for motion in (Motion.SWIMMING, Motion.TRANSIT)
        ]
    )
