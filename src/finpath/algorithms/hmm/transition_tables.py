"""The movement model of LANES members, tabulated over nodes for the transition kernels."""

from functools import lru_cache

import numpy as np

from finpath.algorithms.hmm.simd import LANES, allocate_aligned, copy_aligned, kernel, load, store
from finpath.algorithms.hmm.state_space import StateSpace, Transition
from finpath.algorithms.hmm.transition_kernels import TransitionModel, compute_normalisers
from finpath.grid.mesh import Mesh
from finpath.grid.moves import MoveTable
from finpath.model.ensemble import Ensemble
from finpath.model.movement import (
    ActivityCentre,
    compute_mean_squared_displacement,
    compute_state_transitions,
    get_selection_coefficients,
)
from finpath.model.movement_kernels import scale_kernel
from finpath.model.stencil import ACTIVE, RESTING, build_stencil

_MIN_MOVE_WEIGHT = 2.0**-30
_SQUARED_WIDTHS = np.geomspace(0.02, 30, 200)
"""The widths of normal kernel, in squared nodes, between which a mean squared displacement is interpolated."""

_get_stencil = lru_cache(maxsize=64)(build_stencil)


def build_transition_model(space: StateSpace, ensemble: Ensemble, centre: ActivityCentre | None) -> TransitionModel:
    """Tabulate every transition that is registered with `space`.

    Args:
        space: The state space.
        ensemble: LANES members.
        centre: The animal's activity centre. Without one, there are no covariates.
    """
    pyramid = space.pyramid
    transitions = list(space.transitions) or [Transition(space.movement_level, 1, 1, False)]
    tables = []
    for transition in transitions:
        moves = pyramid.moves[transition.level]
        table = compute_move_weights(ensemble, pyramid.meshes[transition.level], moves, transition).astype(np.float32)
        if moves.kinds_by_node is not None:
            table = np.append(table[0, :, 0], np.float32(0))[moves.kinds_by_node][None]
        tables.append(table)
    kernel_count = len(tables[0])
    move_weights = allocate_aligned((len(tables), kernel_count, max(table.shape[1] for table in tables), LANES))
    for padded, table in zip(move_weights, tables, strict=True):
        padded[:, : table.shape[1]] = table

    coefficients = get_selection_coefficients(ensemble) / np.log(2)
    log2_selection = allocate_aligned((0, kernel_count, LANES))
    if centre and coefficients.any():
        log2_selection = allocate_aligned((pyramid.tile_count, kernel_count, LANES))
        _compute_selection(space.get_covariates(centre), copy_aligned(coefficients), pyramid.area, log2_selection)

    # Transitions that differ only in whether the animal may be lost share their normalisers.
    offsets: dict[Transition, int] = {}
    normaliser_count = 0
    for transition in transitions:
        if (key := transition._replace(may_be_lost=False)) not in offsets:
            offsets[key] = normaliser_count - pyramid.level_starts[key.level]
            normaliser_count += len(pyramid.moves[key.level].move_list_indices)
    keys = [transition._replace(may_be_lost=False) for transition in transitions]
    chains = [
        compute_state_transitions(ensemble, item.time_step_count, space.time_step, may_be_lost=item.may_be_lost)
        for item in transitions
    ]
    model = TransitionModel(
        state_kernels=np.array([state.motion for state in space.states], int),
        move_weights=move_weights,
        exit_probability=copy_aligned([chain.exit_probability for chain in chains]),
        entry_probability=copy_aligned([chain.entry_probability for chain in chains]),
        log2_selection=log2_selection,
        log2_normaliser=allocate_aligned((normaliser_count, kernel_count, LANES)),
        normaliser_offsets=np.array([offsets[key] for key in keys]),
    )
    for key in offsets:
        compute_normalisers(pyramid.arrays, model, keys.index(key), pyramid.find_water_tiles(key.level))
    return model


def compute_move_weights(ensemble: Ensemble, mesh: Mesh, moves: MoveTable, transition: Transition) -> np.ndarray:
    """Compute the weight of each kind of move in one transition, with shape (kernels, kinds of move, members)."""
    if not ensemble.model.ensemble:
        return _compute_published_weights(ensemble, mesh, moves, RESTING if transition.active_fraction == 0 else ACTIVE)
    # A normal kernel, with the width that gives the right mean squared displacement on this mesh.
    squared_lengths = (moves.offsets**2).sum(axis=1)
    trial_kernels = np.exp(-squared_lengths / _SQUARED_WIDTHS[:, None])
    trial_mean_squares = trial_kernels @ squared_lengths / trial_kernels.sum(axis=1)
    mean_squares = transition.time_step_count * compute_mean_squared_displacement(ensemble, transition.active_fraction)
    targets = np.maximum(mean_squares / mesh.node_size_m**2, 1e-9)[:, None]
    squared_widths = np.exp(np.interp(np.log(targets), np.log(trial_mean_squares), np.log(_SQUARED_WIDTHS)))
    weights = np.exp(-(moves.lengths[:, None] ** 2) / squared_widths)
    open_water_total = weights[:, : len(squared_lengths)].sum(axis=1, keepdims=True)
    weights = np.maximum(weights / open_water_total, _MIN_MOVE_WEIGHT)

    # Beyond the grid the animal diffuses as fast as on it, outwards through the layers and along each.
    thickness = mesh.layer_thicknesses[:, None]
    inner_thickness = np.append(1, mesh.layer_thicknesses)[:-1, None]
    diffusivity = (weights[:, : len(squared_lengths)] * squared_lengths[:, None]).sum(axis=1, keepdims=True) / 4
    outwards = diffusivity / ((inner_thickness + thickness) / 2) / (inner_thickness * thickness)
    along = (weights * np.sqrt(open_water_total))[:, None] / thickness[:, None]
    return np.concatenate([weights, outwards, along.reshape(len(weights), -1, len(ensemble))], axis=1)


def _compute_published_weights(ensemble: Ensemble, mesh: Mesh, moves: MoveTable, stencil_row: int) -> np.ndarray:
    """Average each member's own kernel over nodes."""
    member_weights = []
    for member, model in enumerate(ensemble.models):
        assert model.movement and model.movement.states
        states = model.movement.states
        kernels = {"active": scale_kernel(states.active, ensemble.parameters["step_factor"][member])}
        if states.resting:
            kernels["resting"] = scale_kernel(states.resting, ensemble.parameters["resting_step_factor"][member])
        mobility = model.movement.mobility + (mesh.node_size_m - mesh.grid.cell_size) / 2
        movement = model.movement.model_copy(update={"mobility": mobility, "states": states.model_copy(update=kernels)})
        stencil = _get_stencil(movement, mesh.node_size_m)
        weights = np.hstack([stencil.weights, stencil.compute_detour_weights(moves.lengths[len(moves.offsets) :])])
        member_weights.append(weights[min(stencil_row, len(weights) - 1)])
    return np.transpose(member_weights)[None]


def compute_max_variances(space: StateSpace, ensemble: Ensemble) -> np.ndarray:
    """Compute for each registered transition the largest variance of a move along one axis, in squared cells."""
    variances = []
    for level, time_step_count, active_fraction, _ in space.transitions:
        variance = (space.max_move_nodes[level] * space.pyramid.meshes[level].factor) ** 2 / 4
        if ensemble.model.ensemble:
            mean_square_m2 = time_step_count * compute_mean_squared_displacement(ensemble, active_fraction).max()
            variance = min(variance, mean_square_m2 / space.site.grid.cell_size**2 / 2)
        variances.append(variance)
    return np.array(variances)


@kernel
def _compute_selection(
    covariates: np.ndarray, coefficients: np.ndarray, area: np.ndarray, selection: np.ndarray
) -> None:
    kernel_count, covariate_count = coefficients.shape[:2]
    for node in np.flatnonzero(area):
        for kernel_index in range(kernel_count):
            start = kernel_index * covariate_count
            total = load(coefficients, start) * covariates[node, 0]
            for covariate in range(1, covariate_count):
                total = total + load(coefficients, start + covariate) * covariates[node, covariate]
            store(selection, node * kernel_count + kernel_index, total)
