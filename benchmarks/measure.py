"""Shared benchmark utilities: CPU timing, process isolation and the dense convolution baseline."""

import multiprocessing
import os
import resource
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np
from scipy.signal import fftconvolve

DATA_DIRECTORY = Path(os.environ.get("FINPATH_DATA", Path(__file__).parents[2] / "shared"))


class Baseline(NamedTuple):
    """CPU seconds per dense step. Page faults, which depend on the process's history, can account for half."""

    default_seconds: float
    """In a new process."""
    without_page_faults_seconds: float
    """With glibc configured never to return memory to the operating system."""


def measure_cpu_seconds(function: Callable[[], Any], repeats: int = 1) -> float:
    """Return the minimum CPU time over `repeats` calls, since other load on the machine can only increase it."""
    durations = []
    for _ in range(repeats):
        start = time.process_time()
        function()
        durations.append(time.process_time() - start)
    return min(durations)


def measure_baseline(shape: tuple[int, int], mobility_cells: float) -> Baseline:
    """Time a dense forward-backward step on a grid of `shape`, with a kernel of radius `mobility_cells`."""
    default_seconds, _ = run_in_subprocess(_time_dense_step, shape, mobility_cells)
    with patch.dict(os.environ, MALLOC_MMAP_MAX_="0", MALLOC_TRIM_THRESHOLD_=str(2**40)):
        without_page_faults_seconds, _ = run_in_subprocess(_time_dense_step, shape, mobility_cells)
    return Baseline(default_seconds, without_page_faults_seconds)


def _time_dense_step(shape: tuple[int, int], mobility_cells: float) -> float:
    """Time one forward and one backward step by `fftconvolve`, with a precomputed likelihood and no land."""
    rng = np.random.default_rng(0)
    kernel_width = 2 * int(mobility_cells) + 1
    likelihood = rng.random(shape)
    kernel = rng.random((kernel_width, kernel_width))
    step_count = max(2_000_000 // likelihood.size, 1)

    def run_steps() -> None:
        forward = likelihood
        backward = likelihood
        for _ in range(step_count):
            forward = fftconvolve(forward, kernel, "same") * likelihood
            forward /= forward.sum()
            backward = fftconvolve(backward * likelihood, kernel, "same")
            backward /= backward.sum()

    return measure_cpu_seconds(run_steps, 5) / step_count


def run_in_subprocess[Result](function: Callable[..., Result], *arguments: Any) -> tuple[Result, float]:
    """Call `function` in a new process, and return its result with the process's peak memory in gigabytes."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
        return executor.submit(_call_and_measure_memory, function, *arguments).result()


def _call_and_measure_memory[Result](function: Callable[..., Result], *arguments: Any) -> tuple[Result, float]:
    result = function(*arguments)
    return result, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
