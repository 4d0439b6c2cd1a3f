"""SIMD kernels for the log₂ likelihood of one solver step's observations, at each tile, state and lane.

The likelihood is a product of three terms: detections (`model.detection`), a depth (`model.depth`), and a map, which
carries any other observation.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

from finpath.algorithms.hmm.simd import (
    LANES,
    LOG_ZERO,
    Vector,
    broadcast,
    exp2,
    inline_kernel,
    kernel,
    load,
    load_nodes,
    log2,
    reduce_sum,
    sqrt,
    store,
)
from finpath.model.depth import (
    KNOT_COUNT,
    MIN_LAYER_THICKNESS_M,
    T3_PEAK_DENSITY,
    DepthMixture,
    DepthWindows,
    compute_layer_fraction,
    compute_window_fraction,
)

DEPTH_FIELD_COUNT = len(DepthWindows._fields)
# The rows of `Observations.depths`. The fields of a mixture lie where the first fields of a window do.
_SHALLOWEST, _DEEPEST, _INLIER, _OUTLIER, DEPTH_WEIGHT, _EFFECTIVE_FRACTION = range(DEPTH_FIELD_COUNT)
_READING, _SQUARED_SCALE, _BOTTOM_PROBABILITY, _, _ = range(len(DepthMixture._fields))
# A product of probabilities is converted to a log before single precision can underflow. These are bounds on −log₂.
_MAX_PRODUCT_BITS = 80
_DETECTION_BITS = 40
_NON_DETECTION_BITS = 24
_OUTLIER_SCALES = 3


class DetectionTable(NamedTuple):
    """The detection model of LANES members. It has an entry for each pair of a tile and a deployment in range."""

    tile_starts: np.ndarray
    """Shape (tiles + 1,): each tile's first entry."""
    deployment: np.ndarray
    curve: np.ndarray
    """Shape (entries, detectable states, LANES). States past these are never detected."""
    autocorrelation: np.ndarray
    history_threshold: np.ndarray
    missed_ping_probability: np.ndarray
    false_probability: np.ndarray
    """Shape (LANES,)."""
    history_weights: np.ndarray
    """The weight of a detection in a receiver's recent rate, by its lag minus 1."""


class Observations(NamedTuple):
    """The observations of a block of solver steps. Arrays have one row per solver step, unless stated."""

    time_step: np.ndarray
    """The last time step that it stands for."""
    acoustic_weight: np.ndarray
    """The exponent on its detection likelihood: the number of monitored time steps, times any tempering."""
    deployment_start: np.ndarray
    deployment_stop: np.ndarray
    """For each deployment, the first time step at which it is in the water, and the first at which it is not."""
    detection_step: np.ndarray
    detection_deployment: np.ndarray
    """For each detection of the whole sequence, in order of time."""
    history_start: np.ndarray
    detection_start: np.ndarray
    detection_stop: np.ndarray
    """Indices into the detections: the first that is still in the receivers' history, and the solver step's own."""
    odds_divisor: np.ndarray
    """Shape (solver steps, LANES): the temporal covariates' divisor of the odds of detection."""
    depths: np.ndarray
    """Shape (solver steps, DEPTH_FIELD_COUNT, LANES)."""
    bathymetry: np.ndarray
    """Shape (KNOT_COUNT, nodes) for windows. For mixtures, (1, nodes × 2 × LANES) of mean and squared scale."""
    map_index: np.ndarray
    """Its row of `log2_maps`, or −1."""
    log2_maps: np.ndarray
    """Shape (maps, nodes)."""


class LikelihoodBuffers(NamedTuple):
    """Scratch memory for `add_log_likelihood`."""

    history: np.ndarray
    is_detected: np.ndarray
    """For each deployment. Both are 0 between uses."""


@kernel
def add_log_likelihood(
    table: DetectionTable,
    observations: Observations,
    step_index: int,
    nodes_per_tile: int,
    tiles: np.ndarray,
    log2_weights: np.ndarray,
    buffers: LikelihoodBuffers,
) -> None:
    """Add the log₂ likelihood of one solver step to `log2_weights`, which has shape (tiles, states, LANES)."""
    tile_starts = table.tile_starts
    entry_deployments = table.deployment
    curves = table.curve
    starts = observations.deployment_start
    stops = observations.deployment_stop
    detecting = observations.detection_deployment
    depths = observations.depths
    bathymetry = observations.bathymetry
    log2_maps = observations.log2_maps
    history = buffers.history
    is_detected = buffers.is_detected
    time_step = observations.time_step[step_index]
    weight = observations.acoustic_weight[step_index]
    map_index = observations.map_index[step_index]
    history_start = observations.history_start[step_index]
    detection_start = observations.detection_start[step_index]
    detection_stop = observations.detection_stop[step_index]
    detection_count = detection_stop - detection_start
    state_count = log2_weights.shape[1]
    detectable_count = curves.shape[1]
    autocorrelation = load(table.autocorrelation, 0)
    history_threshold = load(table.history_threshold, 0)
    missed_ping = load(table.missed_ping_probability, 0)
    false_probability = load(table.false_probability, 0)
    odds_divisor = load(observations.odds_divisor, step_index)
    has_depth = reduce_sum(load(depths, step_index * DEPTH_FIELD_COUNT + DEPTH_WEIGHT)) > 0

    for detection in range(detection_start, detection_stop):
        is_detected[detecting[detection]] = 1
    for detection in range(history_start, detection_start):
        history[detecting[detection]] += table.history_weights[time_step - observations.detection_step[detection] - 1]
    out_of_range = broadcast(LOG_ZERO if detection_count else 0)
    log2_false_probability = log2(false_probability)

    for index in range(len(tiles)):
        tile = tiles[index]
        common = broadcast(0)
        if map_index >= 0:
            common = load_nodes(log2_maps[map_index], tile, nodes_per_tile)
        if has_depth:
            common = common + _compute_depth_term(depths, step_index, bathymetry, tile, nodes_per_tile)
        is_in_range = weight > 0 and tile_starts[tile] < tile_starts[tile + 1]
        distant_count = detection_count
        if is_in_range and detection_count:
            # One detecting receiver must be within range. Any others are false detections.
            for entry in range(tile_starts[tile], tile_starts[tile + 1]):
                distant_count -= is_detected[entry_deployments[entry]] > 0
            is_in_range = distant_count < detection_count
        for state in range(state_count):
            acoustic = out_of_range
            if is_in_range and state < detectable_count:
                log2_product = log2_false_probability * distant_count
                product = broadcast(1)
                product_bits = 0
                for entry in range(tile_starts[tile], tile_starts[tile + 1]):
                    deployment = entry_deployments[entry]
                    if not (is_detected[deployment] or starts[deployment] <= time_step < stops[deployment]):
                        continue
                    curve = load(curves, entry * detectable_count + state)
                    adjusted = curve / (curve + (1 - curve) * odds_divisor)
                    recent = history[deployment] * adjusted / (adjusted + history_threshold)
                    probability = adjusted + autocorrelation * (recent - adjusted)
                    probability = probability * (1 - 2 * false_probability) + false_probability
                    if is_detected[deployment]:
                        product = product * probability
                        product_bits += _DETECTION_BITS
                    else:
                        product = product * (1 - probability)
                        product_bits += _NON_DETECTION_BITS
                    if product_bits > _MAX_PRODUCT_BITS:
                        log2_product = log2_product + log2(product)
                        product = broadcast(1)
                        product_bits = 0
                if detection_count:
                    acoustic = (log2_product + log2(product * (1 - missed_ping))) * weight
                else:
                    acoustic = _add_missed_ping(log2_product, product, missed_ping) * weight
            vector_index = index * state_count + state
            store(log2_weights, vector_index, load(log2_weights, vector_index) + common + acoustic)

    for detection in range(history_start, detection_stop):
        history[detecting[detection]] = 0
        is_detected[detecting[detection]] = 0


@inline_kernel
def _add_missed_ping(log2_product: Vector, factor: Vector, missed_ping: Vector) -> Vector:
    """Compute log₂ P(no detection), where `factor` × 2^`log2_product` is that probability given a transmission."""
    if reduce_sum(missed_ping) == 0:
        return log2_product + log2(factor)
    return log2(missed_ping + (1 - missed_ping) * factor * exp2(log2_product))


@inline_kernel
def _compute_depth_term(
    depths: np.ndarray, step_index: int, bathymetry: np.ndarray, tile: int, nodes_per_tile: int
) -> Vector:
    start = step_index * DEPTH_FIELD_COUNT
    if len(bathymetry) == 1:
        reading = load(depths, start + _READING)
        bottom_probability = load(depths, start + _BOTTOM_PROBABILITY)
        seabed = load(bathymetry, 2 * tile)
        inverse_scale = 1 / sqrt(load(depths, start + _SQUARED_SCALE) + load(bathymetry, 2 * tile + 1))
        residual = (reading - seabed) * inverse_scale
        tail = 1 + residual * residual * (1 / 3)
        is_deep_enough = 0.5 - 0.5 * residual / sqrt(2 + residual * residual)
        density = bottom_probability * T3_PEAK_DENSITY * inverse_scale / (tail * tail)
        density = density + (1 - bottom_probability) * is_deep_enough / max(max(seabed, reading), 1)
    else:
        shallowest = load(depths, start + _SHALLOWEST)
        deepest = load(depths, start + _DEEPEST)
        tiles_per_knot = bathymetry.shape[1] // nodes_per_tile
        fraction = broadcast(0)
        top = load_nodes(bathymetry, tile, nodes_per_tile)
        for knot in range(1, KNOT_COUNT):
            bottom = load_nodes(bathymetry, knot * tiles_per_knot + tile, nodes_per_tile)
            inverse_thickness = 1 / max(bottom - top, MIN_LAYER_THICKNESS_M)
            fraction = fraction + compute_layer_fraction(top, inverse_thickness, shallowest, deepest)
            top = bottom
        fraction = fraction * (1 / (KNOT_COUNT - 1))
        effective_fraction = load(depths, start + _EFFECTIVE_FRACTION)
        if reduce_sum(1 - effective_fraction) != 0:
            fraction = exp2(log2(fraction) * effective_fraction)
        density = load(depths, start + _INLIER) * fraction
    return log2(density + load(depths, start + _OUTLIER)) * load(depths, start + DEPTH_WEIGHT)


@njit(cache=True, nogil=True)
def compute_outlier_probabilities(
    depths: np.ndarray, bathymetry: np.ndarray, starts: np.ndarray, nodes: np.ndarray, mass: np.ndarray
) -> np.ndarray:
    """Compute the posterior probability that each reading does not fit the first member's seabed.

    Under a mixture, a reading does not fit if it is deeper than the seabed by three times its scale.
    `depths` and `bathymetry` are as in `Observations`, and the other arrays are a posterior in CSR form.
    """
    probabilities = np.zeros(len(depths))
    for step_index in range(len(depths)):
        if depths[step_index, DEPTH_WEIGHT].max() == 0:
            continue
        fields = depths[step_index, :, 0]
        for entry in range(starts[step_index], starts[step_index + 1]):
            if len(bathymetry) > 1:
                is_outlier = (
                    compute_window_fraction(bathymetry, nodes[entry], fields[_SHALLOWEST], fields[_DEEPEST]) == 0
                )
            else:
                mean_index = 2 * LANES * nodes[entry]
                scale = np.sqrt(fields[_SQUARED_SCALE] + bathymetry[0, mean_index + LANES])
                is_outlier = fields[_READING] - bathymetry[0, mean_index] > _OUTLIER_SCALES * scale
            probabilities[step_index] += mass[entry] * is_outlier
    return probabilities
