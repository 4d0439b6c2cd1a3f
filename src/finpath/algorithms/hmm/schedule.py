"""The schedule of solver steps: fine near a detection, and coarse deep in a detection gap."""

from typing import NamedTuple

import numpy as np
from numba import njit

from finpath.algorithms.hmm import resolution
from finpath.algorithms.hmm.state_space import StateSpace, Transition
from finpath.algorithms.hmm.transition_kernels import COARSEN, REFINE, START

COARSEST = 99
"""An index past the last resolution, for no limit."""
_SPEED_MARGIN = 2.5
"""An aggregated step must allow this many times the speed of a straight line between two detections."""
_ACTIVE_FRACTION_STEPS = 3
"""The active fraction of a step is rounded to thirds, which keeps the transitions few."""


class Schedule(NamedTuple):
    """The solver steps. Each is reached by a move over one or more time steps, or by a change of mesh."""

    time_step: np.ndarray
    """The last time step that it stands for."""
    time_step_count: np.ndarray
    """The number of time steps whose observations it evaluates."""
    level: np.ndarray
    transition: np.ndarray
    """Its index in `StateSpace.transitions`, or START, COARSEN or REFINE."""


def list_resolutions() -> list[resolution.Resolution]:
    """Return all resolutions, from fine to coarse."""
    return sorted({*resolution.RESOLUTION_BY_GAP.values(), *resolution.RESOLUTION_BY_GAP_WITH_DEPTH.values()})


def limit_by_gap(steps: np.ndarray, anchor_steps: np.ndarray, has_depth_record: np.ndarray) -> np.ndarray:
    """Return the index of the coarsest resolution for each of `steps`, by its distance from the sorted anchors."""
    padded = np.concatenate([[-(10**9)], anchor_steps, [10**9]])
    following = np.searchsorted(anchor_steps, steps) + 1
    distances = np.minimum(steps - padded[following - 1], padded[following] - steps)
    indices = np.zeros(len(steps), np.int8)
    for table, applies in (
        (resolution.RESOLUTION_BY_GAP, ~has_depth_record),
        (resolution.RESOLUTION_BY_GAP_WITH_DEPTH, has_depth_record),
    ):
        for gap, choice in table.items():
            indices[applies & (distances > gap)] = list_resolutions().index(choice)
    return indices


def limit_by_speed(space: StateSpace, speeds: np.ndarray) -> np.ndarray:
    """Return the index of the coarsest resolution of `space` that keeps up with each speed, in cells per time step."""
    max_speeds = []
    for doubling_count, time_step_count in list_resolutions():
        level = space.movement_level + doubling_count
        if level < len(space.max_move_nodes):
            speed = space.max_move_nodes[level] * space.pyramid.meshes[level].factor / time_step_count
            max_speeds.append(speed if doubling_count else 2 * speed)
    is_too_slow = _SPEED_MARGIN * speeds[:, None] > np.minimum.accumulate(max_speeds)
    return np.maximum(len(max_speeds) - 1 - is_too_slow.sum(axis=1), 0)


def build_schedule(
    space: StateSpace,
    first_step: int,
    max_resolutions: np.ndarray,
    is_anchor: np.ndarray,
    is_resting: np.ndarray,
    last_record_step: int,
) -> Schedule:
    """Group time steps into solver steps, and register their transitions with `space`.

    Args:
        space: The state space.
        first_step: The time step at which the three arrays begin.
        max_resolutions: The index of the coarsest resolution that each time step allows.
        is_anchor: Whether each is evaluated on the finest mesh.
        is_resting: Whether the move out of each is resting.
        last_record_step: The time step after which the animal may be lost.
    """
    doubling_counts, time_step_counts = np.array(list_resolutions()).T.copy()
    offset, time_step_count, level, transition = _group_steps(
        max_resolutions.astype(int), is_anchor, doubling_counts, time_step_counts, space.movement_level
    )
    is_move = transition > 0
    move_length = transition[is_move]
    active_count = np.cumsum(np.append(0, ~is_resting))
    active_steps = active_count[offset[is_move]] - active_count[offset[is_move] - move_length]
    active_thirds = np.rint(_ACTIVE_FRACTION_STEPS * active_steps / move_length).astype(int)
    key_shape = (len(space.max_move_nodes), time_step_counts.max() + 1, _ACTIVE_FRACTION_STEPS + 1, 2)
    may_be_lost = first_step + offset[is_move] > last_record_step
    keys = np.ravel_multi_index((level[is_move], move_length, active_thirds, may_be_lost), key_shape)
    distinct_keys, key_indices = np.unique(keys, return_inverse=True)
    indices = [
        space.register_transition(Transition(mesh_level, length, thirds / _ACTIVE_FRACTION_STEPS, bool(is_late)))
        for mesh_level, length, thirds, is_late in np.transpose(np.unravel_index(distinct_keys, key_shape)).tolist()
    ]
    transition[is_move] = np.array(indices, int)[key_indices]
    return Schedule(first_step + offset, time_step_count, level, transition)


@njit(cache=True, nogil=True)
def _group_steps(
    max_resolutions: np.ndarray,
    is_anchor: np.ndarray,
    doubling_counts: np.ndarray,
    time_step_counts: np.ndarray,
    movement_level: int,
) -> np.ndarray:
    """Return the four fields of a `Schedule` as rows, with the number of time steps moved as a move's transition."""
    level = 0 if is_anchor[0] else movement_level + doubling_counts[max_resolutions[0]]
    fields = [np.int64(0), 1, level, START]
    offset = 0
    while offset < len(max_resolutions) - 1:
        choice = max_resolutions[offset + 1]
        while max_resolutions[offset + 1 : offset + 1 + time_step_counts[choice]].min() < choice:
            choice = max_resolutions[offset + 1 : offset + 1 + time_step_counts[choice]].min()
        while level != movement_level + doubling_counts[choice]:
            is_coarser = level < movement_level + doubling_counts[choice]
            level += 1 if is_coarser else -1
            fields.extend([offset, 0, level, COARSEN if is_coarser else REFINE])
        length = min(time_step_counts[choice], len(max_resolutions) - 1 - offset)
        offset += length
        if is_anchor[offset] and movement_level:
            fields.extend([offset, 0, level, length, offset, 1, 0, REFINE])
            level = 0
        else:
            fields.extend([offset, length, level, length])
    return np.array(fields).reshape(-1, 4).T.copy()
