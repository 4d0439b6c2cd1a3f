"""Measure the CPU time and peak memory of building a study, as its detections and rasters grow.

python -m benchmarks.reconciling [detections | grids]
"""

import argparse
import multiprocessing
import resource
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import rasterio
from affine import Affine
from scipy import ndimage

from finpath.config import parse_config
from finpath.study.build import build_study

WEST = 500_000.0
NORTH = 6_200_000.0
START_TIME = np.datetime64("2020-01-01", "s")
RECEIVERS_PER_SIDE = 20
SPACING_M = 600
RANGE_M = 500
MOBILITY_M = 500
DETECTIONS_PER_ANIMAL = 50_000
FALSE_DETECTION_FRACTION = 0.002
MODEL_SETTINGS = {"detection": {"range": RANGE_M}, "movement": {"mobility": MOBILITY_M}}


class Measurement(NamedTuple):
    """The cost of building one study."""

    cpu_seconds: float
    peak_memory_gb: float
    grid_shape: tuple[int, int]
    record_counts: dict[str, Any]
    """The first row of `Study.counts`."""


def write_raster(path: Path, depths: np.ndarray, pixel_size_m: float) -> None:
    """Write `depths` as a GeoTIFF in UTM zone 29N."""
    height, width = depths.shape
    transform = Affine(pixel_size_m, 0, WEST, 0, -pixel_size_m, NORTH)
    profile = {"height": height, "width": width, "count": 1, "dtype": "float32", "nodata": np.nan}
    with rasterio.open(path, "w", crs=32629, transform=transform, **profile) as raster:
        raster.write(depths.astype(np.float32), 1)


def simulate_animal(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Simulate a walk through a square array with overlapping ranges, and a few false detections.

    Returns:
        The time in seconds and the receiver index of each detection.
    """
    step_count = 2 * DETECTIONS_PER_ANIMAL
    array_width_m = (RECEIVERS_PER_SIDE - 1) * SPACING_M
    step_lengths = np.minimum(rng.gamma(2, 60, step_count), 0.8 * MOBILITY_M)
    displacements = step_lengths * np.exp(2j * np.pi * rng.random(step_count))
    xy = np.cumsum(np.column_stack([displacements.real, displacements.imag]), axis=0) + rng.uniform(0, array_width_m, 2)
    # Reflect the walk at the edges of the array.
    xy = array_width_m - np.abs(xy % (2 * array_width_m) - array_width_m)

    # Only the receivers at the four corners of the current lattice square can be in range.
    corner_offsets = np.array([(0, 0), (0, 1), (1, 0), (1, 1)])
    corners = np.minimum(xy // SPACING_M, RECEIVERS_PER_SIDE - 2)[:, None] + corner_offsets
    distances_m = np.linalg.norm(corners * SPACING_M - xy[:, None], axis=2)
    is_detected = rng.random(distances_m.shape) < 1.2 * (1 - distances_m / RANGE_M)
    steps, corner_indices = np.argwhere(is_detected)[:DETECTIONS_PER_ANIMAL].T
    receivers = (corners[steps, corner_indices] @ (1, RECEIVERS_PER_SIDE)).astype(int)
    is_false = rng.random(len(steps)) < FALSE_DETECTION_FRACTION
    return 120 * steps, np.where(is_false, rng.integers(0, RECEIVERS_PER_SIDE**2, len(steps)), receivers)


def write_detection_study(output_directory: Path, detection_count: int) -> dict[str, Any]:
    """Write a study with about `detection_count` detections, and return its config settings."""
    write_raster(output_directory / "seabed.tif", np.full((140, 140), 50.0), 100)
    receiver_ids = np.arange(RECEIVERS_PER_SIDE**2)
    rows, columns = np.divmod(receiver_ids, RECEIVERS_PER_SIDE)
    receivers = pd.DataFrame(
        {
            "receiver": receiver_ids,
            "start": "2019-12-01",
            "end": "2021-01-01",
            "x": WEST + 1300 + columns * SPACING_M,
            "y": NORTH - 1300 - rows * SPACING_M,
        }
    )
    receivers.to_csv(output_directory / "receivers.csv", index=False)

    rng = np.random.default_rng(1)
    animals = [simulate_animal(rng) for _ in range(detection_count // DETECTIONS_PER_ANIMAL)]
    seconds, detecting_receivers = np.hstack(animals)
    animal_ids = np.repeat(np.arange(len(animals)), [len(animal_seconds) for animal_seconds, _ in animals])
    detections = pa.table({"animal": animal_ids, "time": START_TIME + seconds, "receiver": detecting_receivers})
    pyarrow.csv.write_csv(detections.sort_by("time"), output_directory / "detections.csv")
    inputs = {"detections": "detections.csv", "receivers": "receivers.csv", "bathymetry": "seabed.tif"}
    return {"inputs": inputs, "timezone": "UTC", **MODEL_SETTINGS}


def write_raster_study(output_directory: Path) -> dict[str, Any]:
    """Write a 13 km square raster at 5 m, one third land with an irregular coast, and return the config settings."""
    rng = np.random.default_rng(2)
    noise = sum(ndimage.zoom(rng.normal(size=(size, size)), 2600 / size, order=1) / size for size in (8, 26, 100, 325))
    depths = 400 * (noise - np.quantile(noise, 1 / 3))
    write_raster(output_directory / "survey.tif", np.where(depths > 0, depths, np.nan), 5)
    (output_directory / "fish.csv").write_text("time,depth\n2020-01-01T00:00:00Z,20\n")
    return {"inputs": {"depths": "fish.csv", "bathymetry": "survey.tif"}, **MODEL_SETTINGS}


def measure_build(settings: dict[str, Any], input_directory: Path) -> Measurement:
    """Measure `build_study`, including reading the files."""
    start = time.process_time()
    study = build_study(parse_config(settings, input_directory))
    peak_memory_gb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    return Measurement(
        time.process_time() - start, peak_memory_gb, study.site.grid.shape, study.counts.iloc[0].to_dict()
    )


def call_in_subprocess[Result](function: Callable[..., Result], *arguments: Any) -> Result:
    """Call `function` in a new process, so that its peak memory is independent of earlier calls."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
        return executor.submit(function, *arguments).result()


def measure_detection_scaling(working_directory: Path) -> None:
    """Print the cost of 1, 3 and 10 million detections."""
    # The first call compiles the kernels.
    call_in_subprocess(
        measure_build, write_detection_study(working_directory, DETECTIONS_PER_ANIMAL), working_directory
    )
    for detection_count in (1_000_000, 3_000_000, 10_000_000):
        settings = call_in_subprocess(write_detection_study, working_directory, detection_count)
        result = call_in_subprocess(measure_build, settings, working_directory)
        read_count = result.record_counts["read"]
        print(
            f"{read_count:>10,} detections: {result.cpu_seconds:5.1f} s, "
            f"{result.cpu_seconds / read_count * 1e6:4.1f} µs each, {result.peak_memory_gb:.2f} GB, "
            f"{result.record_counts['dropped'] / read_count:.2%} dropped",
            flush=True,
        )


def measure_grid_scaling(working_directory: Path) -> None:
    """Print the cost of building four grids from one large raster."""
    settings = call_in_subprocess(write_raster_study, working_directory)
    for grid in ({}, {"cell_size": 25}, {"cell_size": 100}, {"cell_size": 25, "crs": "EPSG:27700"}):
        result = call_in_subprocess(measure_build, settings | {"grid": grid}, working_directory)
        print(
            f"2600 × 2600 pixels to {result.grid_shape} with {grid}: "
            f"{result.cpu_seconds:.1f} s, {result.peak_memory_gb:.2f} GB",
            flush=True,
        )


PARTS = {"detections": measure_detection_scaling, "grids": measure_grid_scaling}


def main() -> None:
    """Run the requested parts, or both."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", choices=PARTS)
    names = parser.parse_args().parts or PARTS
    with TemporaryDirectory() as working_directory:
        for name in names:
            PARTS[name](Path(working_directory))


if __name__ == "__main__":
    main()
