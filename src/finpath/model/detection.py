"""The detection model: the probability of each step's detections, given the animal's position and state.

Equation numbers refer to docs/model.md. The solver's kernels are tested against these functions.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from finpath.config.model import Detection, Model
from finpath.grid.detection_range import find_cells_in_range
from finpath.grid.grid import Grid
from finpath.grid.pyramid import Pyramid
from finpath.model.ensemble import Ensemble
from finpath.model.parameters import get_default

MIN_PROBABILITY = 1e-12
"""Within range, neither a detection nor a non-detection is impossible, however steep the curve."""


class Footprint(NamedTuple):
    """The water cells that lie at least partly within a receiver's range, with their detection probabilities."""

    cells: np.ndarray
    probabilities: np.ndarray


class ReceiverPairs(NamedTuple):
    """Pairs of a node and a deployment within range of it, sorted by node. Arrays have shape (pairs,)."""

    node: np.ndarray
    deployment: np.ndarray
    distances_m: np.ndarray
    """Shape (2, pairs): two quadrature points, the mean distance minus and plus its standard deviation."""
    in_range_fraction: np.ndarray
    """The fraction of the node's area within range."""
    east: np.ndarray
    north: np.ndarray
    """The components of the unit vector from the receiver to the node."""
    is_occluded: np.ndarray
    """Whether land lies between them."""


def get_occlusion(pyramid: Pyramid, pairs: ReceiverPairs) -> np.ndarray:
    """Return 1 for each of `pairs` with land in between, and 0 for the others."""
    return pairs.is_occluded


def interpolate_sentinel_series(model: Model, times: np.ndarray) -> np.ndarray:
    """Return the change in the log odds of detecting sentinel tags at `times`. It is 0 outside the series."""
    series = model.ensemble.conditions if model.ensemble else None
    if series is None:
        return np.zeros(len(times))
    series_seconds = series.start + series.every * np.arange(-1, len(series.noise) + 1)
    return -np.interp(times.astype("datetime64[s]").astype(np.int64), series_seconds, np.pad(series.noise, 1))


RANGE_COVARIATES: dict[str, Callable[[Pyramid, ReceiverPairs], np.ndarray]] = {"occlusion_effect": get_occlusion}
"""Spatial covariates of log range, by the name of their coefficient. Each gives a value for each pair."""
DETECTABILITY_COVARIATES: dict[str, Callable[[Model, np.ndarray], np.ndarray]] = {
    "sentinel_effect": interpolate_sentinel_series
}
"""Temporal covariates of the log odds of detection, by the name of their coefficient."""


def compute_detection_probability(detection: Detection, distances_m: np.ndarray) -> np.ndarray:
    """Compute the published detection probability in one step: equation 5 of Lavender et al. (2023).

    Args:
        detection: The curve, with nothing left to fit.
        distances_m: Distances from the receiver, of any shape.
    """
    curve = np.clip(expit(detection.alpha - detection.beta * distances_m), MIN_PROBABILITY, 1 - MIN_PROBABILITY)
    return np.where(distances_m <= detection.range, curve, 0.0)


def compute_footprint(grid: Grid, x: float, y: float, detection: Detection) -> Footprint:
    """Average the published detection probability over each cell in range of a receiver at `x`, `y` (metres)."""
    cells, distances_m = find_cells_in_range(grid, x, y, detection.range)
    return Footprint(cells, compute_detection_probability(detection, distances_m).mean(axis=1))


def compute_range_scale(ensemble: Ensemble, pyramid: Pyramid, pairs: ReceiverPairs) -> np.ndarray:
    """Compute the factor on range from the receiver, the range errors and the covariates (equation 5).

    Returns:
        Shape (pairs, members). The factors of the study and of the state are not included.
    """
    parameters = ensemble.parameters
    log_scale = (
        parameters["range_error"][pairs.deployment]
        + parameters["range_error_east"][pairs.deployment] * pairs.east[:, None]
        + parameters["range_error_north"][pairs.deployment] * pairs.north[:, None]
    )
    for name, get_covariate in RANGE_COVARIATES.items():
        log_scale += get_covariate(pyramid, pairs)[:, None] * parameters[name]
    return parameters["receiver_range"][pairs.deployment] * np.exp(log_scale)


def compute_logit_offsets(ensemble: Ensemble, times: np.ndarray) -> np.ndarray:
    """Compute the temporal covariates' effect on the log odds of detection, with shape (times, members)."""
    effects = [
        np.outer(get_covariate(ensemble.model, times), ensemble.parameters[name])
        for name, get_covariate in DETECTABILITY_COVARIATES.items()
    ]
    return np.sum(effects, axis=0)


def compute_history_weights(correlation_steps: float, lag_count: int) -> np.ndarray:
    """Compute the weight in a receiver's recent detection rate of a detection at lags 1 to `lag_count` (equation 7)."""
    decay = np.exp(-1 / correlation_steps)
    return (1 - decay) * decay ** np.arange(lag_count)


def compute_conditional_probability(
    curve: np.ndarray,
    logit_offset: float,
    history: np.ndarray,
    autocorrelation: float,
    history_threshold: float,
    false_probability: float,
) -> np.ndarray:
    """Compute each receiver's detection probability given a transmission and its own past (equation 7).

    The past counts for less where the curve is low, or a run of detections would fit any distance equally well.

    Args:
        curve: The value of the detection curve, with shape (..., receivers).
        logit_offset: The temporal covariates' effect on its log odds.
        history: Each receiver's exponentially weighted rate of detection before this step.
        autocorrelation: The weight of `history`.
        history_threshold: The value of the curve at which that weight is halved.
        false_probability: The lower bound on the probability of either outcome.
    """
    adjusted_curve = curve / (curve + (1 - curve) * np.exp(-logit_offset))
    attenuation = adjusted_curve / (adjusted_curve + history_threshold)
    probability = (1 - autocorrelation) * adjusted_curve + autocorrelation * history * attenuation
    return false_probability + (1 - 2 * false_probability) * probability


def compute_detection_likelihood(
    is_detected: np.ndarray, probabilities: np.ndarray, missed_ping_probability: float
) -> np.ndarray:
    """Compute the probability of one step's detections and non-detections (equation 8). It sums to 1 over outcomes.

    Args:
        is_detected: The outcome at each operating receiver, with shape (receivers,).
        probabilities: From `compute_conditional_probability`, with shape (..., receivers).
        missed_ping_probability: The probability that the step holds no transmission.
    """
    given_ping = np.where(is_detected, probabilities, 1 - probabilities).prod(axis=-1)
    return (1 - missed_ping_probability) * given_ping + missed_ping_probability * (not is_detected.any())


def compute_stationary_rate(curve: np.ndarray, ensemble: Ensemble) -> np.ndarray:
    """Compute the long-run detection rate of an animal that stays where the curve is `curve`, shape (..., members)."""
    ping_probability = 1 - ensemble.parameters["missed_ping_probability"]
    autocorrelation = ensemble.parameters["detection_autocorrelation"]
    attenuation = curve / (curve + ensemble.parameters["history_threshold"])
    return ping_probability * (1 - autocorrelation) * curve / (1 - ping_probability * autocorrelation * attenuation)


def compute_likelihood_weight(model: Model, mean_receiver_count: float) -> float:
    """Compute the exponent that tempers the detection likelihood, since nearby receivers share their errors.

    Args:
        model: The config blocks. The published model is not tempered.
        mean_receiver_count: The mean number of detecting receivers per step with a detection.

    Returns:
        A weight in (0, 1].
    """
    if model.ensemble is None:
        return 1.0
    name = "max_independent_receivers"
    return min(model.ensemble.parameters.get(name, [get_default(name)])[0] / mean_receiver_count, 1.0)
