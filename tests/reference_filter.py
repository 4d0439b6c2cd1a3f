"""A forward filter for the default model on a tiny grid, written from docs/model.md alone."""

import numpy as np
from scipy import optimize, special, stats

POINTS_PER_CELL_SIDE = 200


def _build_states(parameters, step_seconds):
    """Return the initial distribution and equation (1). State order: three swimming states, transit, hiding."""
    hiding, transit = parameters["hiding_fraction"], parameters["transit_fraction"]
    swimming = (1 - hiding) * (1 - transit)
    fractions = np.array([swimming / 4, swimming / 2, swimming / 4, (1 - hiding) * transit, hiding])
    duration_steps = np.array(
        [parameters["correlation_steps"]] * 3
        + [parameters[name] * 3600 / step_seconds for name in ("transit_hours", "hiding_hours")]
    )
    exit_probability = -np.expm1(-1 / duration_steps)
    entry_probability = fractions * exit_probability / (fractions @ exit_probability)
    return fractions, np.diag(1 - exit_probability) + np.outer(exit_probability, entry_probability)


def _solve_inverse_squared_width(mean_squared_step, reach_m, cell_size_m):
    """Return 1 / w_z**2, or 0 (a uniform kernel) if no width attains mean_squared_step within reach_m."""
    radius_cells = int(np.ceil(reach_m / cell_size_m))
    offsets = np.arange(-radius_cells, radius_cells + 1)
    squared_offsets = (offsets[:, None] ** 2 + offsets[None, :] ** 2).ravel()
    squared_offsets = squared_offsets[np.sqrt(squared_offsets) * cell_size_m <= reach_m * (1 + 1e-12)]

    def compute_residual(rate):
        return special.softmax(-rate * squared_offsets) @ squared_offsets - mean_squared_step / cell_size_m**2

    if compute_residual(0.0) <= 0:
        return 0.0
    return optimize.brentq(compute_residual, 0.0, 1000.0, xtol=1e-14) / cell_size_m**2


def _build_movement(centres, receivers, observed, cell_size_m, range_m, mobility_m, active_kernel, parameters):
    """Return equations (2) to (4) as an array indexed by [state, source cell, destination cell]."""
    reach_m = max(min(2 * mobility_m, 2.9 * cell_size_m), mobility_m, 1.5 * cell_size_m)
    shape, scale = active_kernel["shape"], active_kernel["scale"]
    swimming_mean_square = parameters["step_factor"] ** 2 * shape * (shape + 1) * scale**2
    transit_mean_square = max(swimming_mean_square, (parameters["transit_step"] * mobility_m) ** 2)

    # np.nonzero sorts by step and then by receiver index, so the lowest index breaks a tie in the first step.
    detecting_positions = receivers[np.nonzero(observed)[1]]
    home = detecting_positions.mean(axis=0)
    home_radius_squared = max(((detecting_positions - home) ** 2).sum(axis=1).mean(), (0.38 * range_m) ** 2)
    home_term = -parameters["home_attraction"] * np.log1p(((centres - home) ** 2).sum(axis=1) / home_radius_squared)
    origin = detecting_positions[0]
    max_distance_m = np.linalg.norm(detecting_positions - origin, axis=1).max()
    origin_distance_m = np.linalg.norm(centres - origin, axis=1)
    away_term = parameters["directional_bias"] * np.minimum(origin_distance_m, max_distance_m) / mobility_m

    distance_m = np.linalg.norm(centres[:, None] - centres[None, :], axis=2)

    def build_kernel(mean_squared_step, selection):
        rate = _solve_inverse_squared_width(mean_squared_step, reach_m, cell_size_m)
        log_weights = np.where(distance_m <= reach_m * (1 + 1e-12), selection - rate * distance_m**2, -np.inf)
        return special.softmax(log_weights, axis=1)

    swimming = build_kernel(swimming_mean_square, home_term + away_term)
    transit = build_kernel(transit_mean_square, away_term)
    return np.array([swimming, swimming, swimming, transit, np.eye(len(centres))])


def _build_detection_probabilities(centres, receivers, cell_size_m, detection, parameters):
    """Return equation (6) indexed by [receiver, state, cell], and the in-range mask indexed by [receiver, cell]."""
    variation = parameters["range_variation"]
    range_factors = parameters["range_factor"] * np.array([1 / variation, 1, variation, 1, 1])
    detectability = np.array([1, 1, 1, 1, parameters["hiding_detectability"]])
    offsets = ((np.arange(POINTS_PER_CELL_SIDE) + 0.5) / POINTS_PER_CELL_SIDE - 0.5) * cell_size_m
    probabilities = np.zeros((len(receivers), 5, len(centres)))
    in_range = np.zeros((len(receivers), len(centres)), dtype=bool)
    for receiver_index, receiver in enumerate(receivers):
        for cell_index, (east_m, north_m) in enumerate(centres - receiver):
            distances = np.hypot(east_m + offsets[:, None], north_m + offsets[None, :])
            included = distances[distances <= detection["range"]]
            if included.size == 0:
                continue
            abscissae = np.maximum(included.mean() + np.array([-1, 1]) * included.std(), 0)
            curve = special.expit(detection["alpha"] - detection["beta"] * abscissae / range_factors[:, None])
            fraction = included.size / distances.size
            probabilities[receiver_index, :, cell_index] = fraction * detectability * curve.mean(axis=1)
            in_range[receiver_index, cell_index] = True
    return probabilities, in_range


def _compute_detection_likelihood(detected, history, probabilities, in_range, parameters):
    """Return equation (8) for one step, indexed by [state, cell]."""
    floor, weight = parameters["false_detection_probability"], parameters["detection_autocorrelation"]
    missed_probability = parameters["missed_ping_probability"]
    attenuation = probabilities / (probabilities + parameters["history_threshold"])
    mixture = (1 - weight) * probabilities + weight * history[:, None, None] * attenuation
    conditional = floor + (1 - 2 * floor) * mixture
    factors = np.where(detected[:, None, None], conditional, 1 - conditional)
    likelihood = (1 - missed_probability) * factors.prod(axis=0)
    if detected.any():
        return likelihood * in_range[detected].any(axis=0)
    return likelihood + missed_probability


def _compute_depth_likelihood(depth_m, seabed_m, seabed_variance_m2, depth_block, parameters, max_depth_m):
    """Return equation (10) for one reading, indexed by cell, with g = depth_m and H = depth_block['fixed']."""
    scale_m = np.sqrt(((depth_block["fixed"] + parameters["depth_error_m"]) / 2) ** 2 + 0.63 * seabed_variance_m2)
    residual = (depth_m - seabed_m) / scale_m
    bottom_probability = parameters["bottom_probability"]
    density = (
        bottom_probability * stats.t.pdf(residual, 3) / scale_m
        + (1 - bottom_probability) * stats.t.cdf(-residual, 2) / np.maximum(seabed_m, max(depth_m, 1.0))
        + depth_block["outliers"] / max_depth_m
    )
    return density ** parameters["depth_weight"]


def compute_log_likelihood(
    seabed_m,
    seabed_variance_m2,
    cell_size_m,
    receiver_cells,
    detections,
    depths_m,
    step_count,
    step_seconds,
    detection,
    mobility_m,
    active_kernel,
    depth_block,
    parameters,
    max_depth_m,
) -> float:
    """Return log_likelihood of one member with zero random effects: ACDCPF, or ACPF if depths_m is None."""
    seabed_m = np.asarray(seabed_m, dtype=float)
    rows, columns = np.indices(seabed_m.shape)
    centres = np.column_stack([columns.ravel(), -rows.ravel()]) * float(cell_size_m)
    receivers = np.array([(column, -row) for row, column in receiver_cells]) * float(cell_size_m)
    observed = np.zeros((step_count, len(receivers)), dtype=bool)
    for step, receiver_index in detections:
        observed[step, receiver_index] = True

    fractions, state_transition = _build_states(parameters, step_seconds)
    movement = _build_movement(
        centres, receivers, observed, cell_size_m, detection["range"], mobility_m, active_kernel, parameters
    )
    probabilities, in_range = _build_detection_probabilities(centres, receivers, cell_size_m, detection, parameters)
    mean_receiver_count = observed.sum() / observed.any(axis=1).sum()
    exponent = min(1.0, parameters["max_independent_receivers"] / mean_receiver_count)
    decay = np.exp(-1 / parameters["correlation_steps"])

    forward = np.outer(fractions, np.full(len(centres), 1 / len(centres)))
    history = np.zeros(len(receivers))
    last_counted_depth_m = None
    log_likelihood = 0.0
    for step, detected in enumerate(observed):
        if step > 0:
            forward = np.einsum("zx,zxy->zy", state_transition.T @ forward, movement)
        forward *= _compute_detection_likelihood(detected, history, probabilities, in_range, parameters) ** exponent
        if depths_m is not None and (
            last_counted_depth_m is None or abs(depths_m[step] - last_counted_depth_m) > depth_block["resting_below"]
        ):
            last_counted_depth_m = depths_m[step]
            forward *= _compute_depth_likelihood(
                depths_m[step], seabed_m.ravel(), seabed_variance_m2, depth_block, parameters, max_depth_m
            )
        total = forward.sum()
        if total == 0:
            return float("-inf")
        log_likelihood += np.log(total)
        forward /= total
        history = decay * history + (1 - decay) * detected
    return float(log_likelihood)
