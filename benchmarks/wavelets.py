"""Compare implementations of the daily wavelet statistics, and measure the memory needed for a 1 s record.

The comparison uses 180 days at 1 minute. ssqueezepy is not a dependency, and is timed only if it is installed.
"""

import os
import resource
import sys
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from importlib.util import find_spec
from multiprocessing import get_context

import numpy as np
import pandas as pd
from scipy import fft
lazy import pywt
lazy import ssqueezepy

from finpath.behaviour.pandas_api import classify_depths
from finpath.behaviour.wavelets import compute_wavelet_periods, compute_wavelet_statistics
from finpath.config.behaviour import MeasurementSettings
from finpath.seeding import generator
from finpath.simulation.diving import MINUTES_PER_DAY, simulate_diving

DAYS = 180
PERIODS_SAMPLES = compute_wavelet_periods(MeasurementSettings(), 60) / 60


def compute_daily_statistics(transforms: Iterable[np.ndarray]) -> np.ndarray:
    """Reduce one transform per period to mean amplitude, mean power and power variance, shape (3, days, periods)."""
    statistics = []
    for transform in transforms:
        power = (transform.real**2 + transform.imag**2).reshape(DAYS, MINUTES_PER_DAY)
        statistics.append([np.sqrt(power).mean(axis=1), power.mean(axis=1), power.var(axis=1, ddof=1)])
    return np.transpose(statistics, (1, 2, 0))


def compute_with_finpath(depths: np.ndarray) -> np.ndarray:
    """Compute the daily statistics as the pipeline does."""
    day_boundaries = np.arange(DAYS + 1) * MINUTES_PER_DAY
    return np.array([*compute_wavelet_statistics(depths, 60, day_boundaries, MeasurementSettings()).daily.values()])


def compute_with_scipy(depths: np.ndarray) -> np.ndarray:
    """Compute the daily statistics with one full-length float64 inverse FFT per period."""
    fft_size = 2 ** (round(np.log2(len(depths))) + 1)
    spectrum = fft.rfft(depths - depths.mean(), fft_size)
    frequencies = fft.rfftfreq(fft_size)
    filtered_spectra = (spectrum * np.exp(-18 * (frequencies * period - 1) ** 2) for period in PERIODS_SAMPLES)
    return compute_daily_statistics(fft.ifft(filtered, fft_size)[: len(depths)] for filtered in filtered_spectra)


def compute_with_pywavelets(depths: np.ndarray) -> np.ndarray:
    """Compute the daily statistics with `pywt.cwt`."""
    centre_frequency = 6 / (2 * np.pi)
    scales = centre_frequency * PERIODS_SAMPLES
    transforms, _ = pywt.cwt(depths - depths.mean(), scales, f"cmor2.0-{centre_frequency}", method="fft")
    return compute_daily_statistics(transforms)


def compute_with_ssqueezepy(depths: np.ndarray) -> np.ndarray:
    """Compute the daily statistics with `ssqueezepy.cwt`, on one thread."""
    os.environ["SSQ_PARALLEL"] = "0"
    scales = 6 * PERIODS_SAMPLES / (2 * np.pi)
    transforms, _ = ssqueezepy.cwt(depths - depths.mean(), ("morlet", {"mu": 6}), scales, padtype="zero")
    return compute_daily_statistics(transforms)


def time_method(
    method: Callable[[np.ndarray], np.ndarray], depths: np.ndarray, repeats: int
) -> tuple[float, np.ndarray]:
    """Return the minimum CPU seconds over `repeats` calls of `method`, and its result."""
    durations = []
    for _ in range(repeats):
        start = time.process_time()
        statistics = method(depths)
        durations.append(time.process_time() - start)
    return min(durations), statistics


def measure_high_resolution_record() -> tuple[float, float]:
    """Return the CPU seconds and peak gigabytes needed to classify 61 days at 1 second."""
    minute_depths = simulate_diving(61, generator(1, "sawfish")).depths
    seconds = np.arange(61 * 86400 + 1)
    depths = np.interp(seconds / 60, minute_depths.index, minute_depths["depth"])
    series = pd.Series(depths, minute_depths["time"][0].to_datetime64() + seconds.astype("timedelta64[s]"))
    start = time.process_time()
    classify_depths(series, location={"lat": 0, "lon": 0})
    peak_bytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return time.process_time() - start, peak_bytes / 1e9


def main() -> None:
    """Print the cost of the 1 s record, and the time and error of each implementation."""
    # This runs first, in a subprocess, because a child process inherits its parent's peak memory.
    with ProcessPoolExecutor(1, get_context("spawn")) as executor:
        seconds, peak_memory_gb = executor.submit(measure_high_resolution_record).result()
    print(f"61 days at 1 s, depths to clusters: {seconds:.1f} CPU s, {peak_memory_gb:.2f} GB")

    depths = simulate_diving(DAYS, generator(1, "wavelets")).depths["depth"].to_numpy()[:-1]
    methods = {
        "finpath": compute_with_finpath,
        "scipy.fft, float64": compute_with_scipy,
        "PyWavelets": compute_with_pywavelets,
    }
    if find_spec("ssqueezepy"):
        methods["ssqueezepy"] = compute_with_ssqueezepy
    else:
        print("ssqueezepy is not installed, so it is not timed.")
    results = {name: time_method(method, depths, repeats=3) for name, method in methods.items()}
    finpath_seconds, _ = results["finpath"]
    _, reference = results["scipy.fft, float64"]
    print(f"{'Method':20} {'CPU s':>7} {'ratio':>7}  largest error ÷ SD between days")
    for name, (seconds, statistics) in results.items():
        # Libraries normalise the transform differently, which does not affect a PCA of standardised features.
        rescaled = statistics * (reference.mean(axis=1) / statistics.mean(axis=1))[:, None]
        max_error = (np.abs(rescaled - reference) / reference.std(axis=1, keepdims=True)).max()
        print(f"{name:20} {seconds:7.3f} {seconds / finpath_seconds:7.1f}  {max_error:.1g}")


if __name__ == "__main__":
    main()
