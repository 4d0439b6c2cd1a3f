"""The detection and depth models of LANES members, tabulated over nodes for the likelihood kernels."""

from functools import cache

import numpy as np

from finpath.algorithms.hmm.likelihood_kernels import DEPTH_FIELD_COUNT, DEPTH_WEIGHT, DetectionTable
from finpath.algorithms.hmm.simd import LANES, allocate_aligned, copy_aligned
from finpath.algorithms.hmm.state_space import StateSpace
from finpath.config.model import Depth
from finpath.model.bathymetry_error import sample_bathymetry_errors
from finpath.model.depth import (
    KNOT_COUNT,
    T3_SQUARED_SCALE,
    DepthMixture,
    DepthWindows,
    compute_bathymetry_knots,
    compute_depth_mixture,
    compute_depth_windows,
)
from finpath.model.depth_autocorrelation import compute_effective_sample_fraction
from finpath.model.detection import compute_footprint, compute_history_weights, compute_range_scale
from finpath.model.ensemble import Ensemble
from finpath.model.movement import Motion, compute_mean_squared_displacement
from finpath.study.timeline import Timeline

_HISTORY_CORRELATION_TIMES = 7
"""Older detections have a total weight of under 0.001, and are ignored."""
_MAX_LOG_ODDS = 25


def compute_node_curves(space: StateSpace, ensemble: Ensemble) -> np.ndarray:
    """Average the detection curve over each node in range of each deployment (equation 6 of docs/model.md).

    Returns:
        float32, with shape (pairs, detectable states, members).
    """
    pairs = space.receiver_geometry.pairs
    parameters = ensemble.parameters
    states = [state for state in space.states if state.name != "lost"]
    alpha, beta = ensemble.compute_curve_coefficients()
    state_scales = np.array([parameters["range_variation"] ** state.range_exponent for state in states], np.float32)
    state_factors = [parameters["hiding_detectability"] ** (state.name == "hiding") for state in states]
    slopes = (beta / compute_range_scale(ensemble, space.pyramid, pairs)).astype(np.float32)
    log_odds = alpha.astype(np.float32) - pairs.distances_m[:, :, None, None] * (slopes[:, None] / state_scales)
    factors = (parameters["receiver_is_working"][pairs.deployment, None] * state_factors).astype(np.float32)
    at_points = factors / (1 + np.exp(np.minimum(-log_odds, _MAX_LOG_ODDS)))
    curves = at_points.mean(axis=0) * pairs.in_range_fraction[:, None, None]
    is_aggregated = space.receiver_geometry.time_step_count > 1
    if is_aggregated.any():
        curves[is_aggregated] = _compute_aggregated_curves(space, ensemble, at_points[:, is_aggregated], is_aggregated)
        for index, state in enumerate(states):
            # In transit, one aggregated step can jump over a node, so its neighbours share its detection probability.
            if state.motion == Motion.TRANSIT:
                curves[:, index] = space.receiver_geometry.crossing_matrix @ curves[:, index]
    return curves


def _compute_aggregated_curves(
    space: StateSpace, ensemble: Ensemble, at_points: np.ndarray, is_aggregated: np.ndarray
) -> np.ndarray:
    """Find the curve that gives the right probability of no detection through an aggregated step.

    A stationary animal can stay in the part of a node that is out of range, and a fast one cannot. So the step is
    split into as many independent positions as the times that the animal diffuses across the curve's half range.
    """
    geometry = space.receiver_geometry
    parameters = ensemble.parameters
    states = space.states[: at_points.shape[2]]
    step_counts = geometry.time_step_count[is_aggregated, None, None]
    in_range = geometry.pairs.in_range_fraction[is_aggregated, None, None]
    # Indexing with Motion.STATIONARY selects the row of zeros.
    mean_squares = np.vstack([compute_mean_squared_displacement(ensemble), np.zeros(len(ensemble))])
    alpha, beta = ensemble.compute_curve_coefficients()
    half_range_m = np.minimum(np.maximum(alpha, 1) / np.maximum(beta, 1e-12), space.detection_range_m)
    crossing_rates = (mean_squares[[state.motion for state in states]] / half_range_m**2).astype(np.float32)
    position_counts = np.clip(step_counts * crossing_rates, 1, step_counts)
    first_detection = (1 - parameters["detection_autocorrelation"]) * (1 - parameters["missed_ping_probability"])
    first_detection = first_detection.astype(np.float32)
    detected_in_range = -np.expm1(np.log1p(-first_detection * at_points * (1 - 1e-6)) * (step_counts / position_counts))
    log_missed = np.log1p(-(in_range * detected_in_range.mean(axis=0)).clip(max=1 - 1e-6)) * (
        position_counts / step_counts
    )

    # The level of range does not last through a long step, so the swimming states converge on their mean.
    is_swimming = np.array([state.name == "swimming" for state in states])
    mean_swimming = np.einsum(
        "psm,s->pm", log_missed[:, is_swimming], [s.fraction for s in states if s.name == "swimming"]
    )
    durations = step_counts / parameters["correlation_steps"].astype(np.float32)
    persistence = -np.expm1(-durations) / durations
    log_missed[:, is_swimming] = persistence * log_missed[:, is_swimming] + (1 - persistence) * mean_swimming[:, None]
    return -np.expm1(log_missed) / first_detection


def build_detection_table(space: StateSpace, ensemble: Ensemble) -> DetectionTable:
    """Tabulate the detection model of an `ensemble` of LANES members."""
    parameters = ensemble.parameters
    detection = ensemble.model.detection
    false_probability = parameters["false_detection_probability"]
    if not (space.detection_range_m and detection):
        tiles = deployments = np.empty(0, int)
        curves = np.empty((0, 1, LANES))
    elif space.has_member_lanes:
        tiles = space.receiver_geometry.pairs.node
        deployments = space.receiver_geometry.pairs.deployment
        curves = compute_node_curves(space, ensemble)
    else:
        footprints = [compute_footprint(space.site.grid, x, y, detection) for x, y in space.receiver_positions]
        cells = np.concatenate([footprint.cells for footprint in footprints])
        cell_deployments = np.arange(len(footprints)).repeat([len(footprint.cells) for footprint in footprints])
        keys, entries = np.unique(cells // LANES * len(footprints) + cell_deployments, return_inverse=True)
        tiles, deployments = np.divmod(keys, len(footprints))
        curves = np.zeros((len(keys), 1, LANES))
        curves[entries, 0, cells % LANES] = np.concatenate([footprint.probabilities for footprint in footprints])
        false_probability = np.zeros(LANES)
    correlation_steps = parameters["correlation_steps"][0]
    history_weights = compute_history_weights(correlation_steps, round(_HISTORY_CORRELATION_TIMES * correlation_steps))
    return DetectionTable(
        tile_starts=np.searchsorted(tiles, np.arange(space.pyramid.tile_count + 1)),
        deployment=deployments.astype(np.uint32),
        curve=copy_aligned(np.minimum(curves, 1 - 1e-7)),
        autocorrelation=copy_aligned(parameters["detection_autocorrelation"]),
        history_threshold=copy_aligned(parameters["history_threshold"]),
        missed_ping_probability=copy_aligned(parameters["missed_ping_probability"]),
        false_probability=copy_aligned(false_probability),
        history_weights=history_weights.astype(np.float32),
    )


def build_bathymetry_table(space: StateSpace, ensemble: Ensemble, *, uses_depths: bool) -> np.ndarray:
    """Tabulate each member's seabed as `Observations.bathymetry`. It is empty unless depths are used."""
    pyramid = space.pyramid
    depth = ensemble.model.depth
    if not (uses_depths and depth) or pyramid.grid.seabed is None:
        return allocate_aligned((0, LANES))
    if ensemble.model.ensemble is None and pyramid.meshes[0].factor == 1:
        return pyramid.pad_node_values(compute_bathymetry_knots(pyramid.grid, depth))
    mean, variance = space.seabed_moments
    if ensemble.model.ensemble is None:
        half_range = np.sqrt(3 * variance * (depth.seabed == "range"))
        return pyramid.pad_node_values(mean + half_range * np.linspace(-1, 1, KNOT_COUNT)[:, None])
    table = allocate_aligned(
        (pyramid.node_count, 2, LANES), np.column_stack([mean, T3_SQUARED_SCALE * variance])[..., None]
    )
    nodes = np.flatnonzero((pyramid.area > 0) & ~pyramid.is_off_grid)
    positions_m = np.column_stack([pyramid.row[nodes], pyramid.col[nodes]]) * np.float32(pyramid.grid.cell_size)
    table[nodes, 0] = np.maximum(mean[nodes, None] + sample_bathymetry_errors(ensemble, positions_m), 0)
    return table.reshape(1, -1)


def tabulate_readings(
    space: StateSpace,
    ensemble: Ensemble,
    animal: str,
    timeline: Timeline,
    last_steps: np.ndarray,
    step_counts: np.ndarray,
) -> np.ndarray:
    """Tabulate the depth likelihood's terms for each solver step.

    A solver step evaluates its last reading, with the summed weight of all its readings up to a maximum of 1.

    Args:
        space: The state space.
        ensemble: The members.
        animal: The animal's name, which `depth.pelagic` may list.
        timeline: Its record.
        last_steps: The last time step of each solver step.
        step_counts: The number of time steps in each.

    Returns:
        float32, with shape (solver steps, DEPTH_FIELD_COUNT, members).
    """
    grid = space.site.grid
    parameters = ensemble.parameters
    movement = ensemble.model.movement
    assert movement is not None
    reading_steps = np.maximum.accumulate(np.where(np.isnan(timeline.depth), 0, np.arange(len(timeline))))[last_steps]

    @cache
    def tabulate_member(depth: Depth, added_error_m: float, weight: float, bottom_probability: float) -> np.ndarray:
        depth = depth.model_copy(update={"weight": min(depth.weight * weight, 1)})
        terms: DepthMixture | DepthWindows
        if ensemble.model.ensemble:
            if depth.repeats_within is None:
                depth = depth.model_copy(update={"repeats_within": movement.resting_below})
            terms = compute_depth_mixture(timeline.depth, depth, grid, added_error_m, bottom_probability)
        else:
            error = depth.error.model_copy(update={"fixed": max(depth.error.fixed + added_error_m, 0)})
            terms = compute_depth_windows(timeline.depth, depth.model_copy(update={"error": error}), grid)
            node_size_m = space.pyramid.meshes[space.movement_level].node_size_m
            terms.effective_sample_fraction[:] = compute_effective_sample_fraction(
                terms.weight > 0, timeline, movement, node_size_m
            )
        table = np.zeros((len(last_steps), DEPTH_FIELD_COUNT), np.float32)
        table[:, : len(terms)] = np.transpose([values[reading_steps] for values in terms])
        cumulative_weight = np.append(0, np.cumsum(terms.weight, dtype=float))
        summed_weight = cumulative_weight[last_steps + 1] - cumulative_weight[last_steps + 1 - step_counts]
        table[:, DEPTH_WEIGHT] = np.minimum(summed_weight, 1)
        return table

    tables = []
    for member, model in enumerate(ensemble.models):
        assert model.depth is not None
        values = [float(parameters[name][member]) for name in ("depth_error_m", "depth_weight", "bottom_probability")]
        tables.append(tabulate_member(model.depth.resolve_for_animal(animal), *values))
    if all(table is tables[0] for table in tables):
        return np.broadcast_to(tables[0][..., None], (*tables[0].shape, len(tables)))
    return np.stack(tables, axis=-1)
