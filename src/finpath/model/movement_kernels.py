"""The published movement kernels, in continuous space."""

from functools import lru_cache

import numpy as np
from scipy.special import gammainc, gammaincc, gammaln, log_expit

from finpath.config.model import GammaKernel, LogisticKernel

AnyKernel = LogisticKernel | GammaKernel


def compute_log_weight(kernel: AnyKernel, distances_m: np.ndarray) -> np.ndarray:
    """Compute the log weight per square metre at `distances_m`, before truncation at `mobility`.

    This is g in equation 14 of Lavender et al. (2023). The logistic kernel is their equation 15.
    """
    if isinstance(kernel, LogisticKernel):
        log_floor = np.log(kernel.floor) if kernel.floor else -np.inf
        return np.maximum(log_expit(kernel.alpha - kernel.beta * distances_m), log_floor)
    # The gamma distribution describes step lengths, so its density is divided by the circumference.
    scaled = distances_m / kernel.scale
    log_density = (kernel.shape - 1) * np.log(scaled) - scaled - gammaln(kernel.shape)
    return log_density - np.log(2 * np.pi * distances_m * kernel.scale)


@lru_cache(maxsize=8)
def compute_ring_weights(kernel: AnyKernel, radius_m: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the edges in metres of thin rings out to `radius_m`, and the kernel's weight in each ring."""
    edges = np.union1d(np.geomspace(radius_m * 1e-6, radius_m, 1500), np.linspace(0, radius_m, 1001))
    if isinstance(kernel, GammaKernel):
        lower_tail = gammainc(kernel.shape, edges / kernel.scale)
        upper_tail = gammaincc(kernel.shape, edges / kernel.scale)
        return edges, np.where(lower_tail[1:] < 0.5, np.diff(lower_tail), -np.diff(upper_tail))
    return edges, np.exp(compute_log_weight(kernel, (edges[1:] + edges[:-1]) / 2)) * np.pi * np.diff(edges**2)


def compute_mean_squared_step(kernel: AnyKernel, mobility: float) -> float:
    """Compute the mean squared step, in square metres, of `kernel` truncated at `mobility` metres."""
    edges, weights = compute_ring_weights(kernel, mobility)
    return float(np.average(((edges[1:] + edges[:-1]) / 2) ** 2, weights=weights))


def sample_step_lengths(kernel: AnyKernel, mobility: float, rng: np.random.Generator, size: int) -> np.ndarray:
    """Draw `size` step lengths in metres from `kernel` truncated at `mobility`, by inverse transform sampling."""
    edges, weights = compute_ring_weights(kernel, mobility)
    cumulative = np.concatenate([[0], np.cumsum(weights)])
    return np.interp(rng.random(size) * cumulative[-1], cumulative, edges)


def scale_kernel(kernel: AnyKernel, factor: float) -> AnyKernel:
    """Return `kernel` with every move `factor` times as long."""
    if isinstance(kernel, GammaKernel):
        return kernel.model_copy(update={"scale": kernel.scale * factor})
    return kernel.model_copy(update={"beta": kernel.beta / factor})
