"""The bathymetry's error as a random effect: a Gaussian random field, of which each member holds one draw."""

import numpy as np

from finpath.model.ensemble import Ensemble
from finpath.seeding import generator

_FOURIER_FEATURE_COUNT = 24


def sample_bathymetry_errors(ensemble: Ensemble, positions_m: np.ndarray) -> np.ndarray:
    """Evaluate each member's error field, which has a squared-exponential covariance, by random Fourier features.

    The magnitude of `bathymetry_draw` seeds a member's field and its sign flips it, which gives antithetic pairs.

    Args:
        ensemble: The members.
        positions_m: float32 coordinates, with shape (positions, 2).

    Returns:
        Metres to add to the seabed's depth, with shape (positions, members).
    """
    parameters = ensemble.parameters
    draws = parameters["bathymetry_draw"]
    signed_sd_m = np.sign(draws) * parameters["bathymetry_sd_m"]
    scaled_positions = positions_m / np.float32(parameters["bathymetry_correlation_m"][0])
    fields = np.zeros((len(positions_m), len(ensemble)), np.float32)
    for draw in np.unique(np.abs(draws[signed_sd_m != 0])):
        rng = generator(int(draw), "chart")
        frequencies = rng.standard_normal((2, _FOURIER_FEATURE_COUNT), np.float32)
        phases = 2 * np.pi * rng.random(_FOURIER_FEATURE_COUNT, np.float32)
        features = np.cos(scaled_positions @ frequencies + phases)
        fields[:, np.abs(draws) == draw] = features.sum(axis=1, keepdims=True) * np.sqrt(2 / _FOURIER_FEATURE_COUNT)
    return fields * signed_sd_m
