"""Measure the complete runs of docs/speed.md, and compare them with an earlier commit and with `finpath check`.

python -m benchmarks.pipeline [ROW ...]
"""

import argparse
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

import finpath
from benchmarks.measure import DATA_DIRECTORY
from benchmarks.runs import (
    BASELINE_COMMIT,
    ResourceUsage,
    estimate_usage,
    measure_locate,
    measure_pipeline,
    prepare_checkout,
)
from finpath.config import load_config
from finpath.grid.isopleths import count_isopleth_cells
from finpath.study.build import build_study

_DAYS_PER_MONTH = 30.44
_BASELINE_DAYS = 30
_HELD_OUT_STUDIES = ("lamprey_15", "norway_cod_lobster_100m", "norway_fixed_13", "lemon_shark_simulated")


def write_coastal_study(
    output_directory: Path, animal_count: int, days: int, seed: int = 1, receiver_count: int = 60, coast_km: int = 100
) -> Path:
    """Simulate animals that occasionally shift their home range along a coast. Return the config path."""
    options = {"animals": animal_count, "days": days, "receivers": receiver_count, "coast-km": coast_km, "seed": seed}
    flags = [f"--{name}={value}" for name, value in options.items()]
    command = [sys.executable, DATA_DIRECTORY / "tools/long_study.py", output_directory, *flags]
    subprocess.run(command, check=True, capture_output=True)
    return output_directory / "config.yaml"


def _format_usage(config_path: Path, usage: ResourceUsage) -> str:
    predicted_seconds, predicted_mb = estimate_usage(config_path)
    return (
        f"{usage.cpu_seconds:.0f} CPU s (`check`: {predicted_seconds:.0f}), "
        f"{usage.output_mb:.0f} MB on disk (`check`: {predicted_mb:.0f}), {usage.peak_memory_gb:.1f} GB of memory"
    )


def measure_year(working_directory: Path) -> Iterator[str]:
    """Measure one animal-year. The baseline commit's time is extrapolated from one month."""
    month_config = write_coastal_study(working_directory / "month", 1, _BASELINE_DAYS)
    baseline_seconds = (
        measure_locate(month_config, prepare_checkout(BASELINE_COMMIT)).cpu_seconds * 365 / _BASELINE_DAYS
    )
    year_config = write_coastal_study(working_directory / "year", 1, 365)
    locate_usage = measure_locate(year_config, prepare_checkout())
    yield (
        f"Locating an animal-year: {locate_usage.cpu_seconds:.0f} CPU s, "
        f"{locate_usage.cpu_seconds / baseline_seconds:.2f} of {BASELINE_COMMIT}, {locate_usage.peak_memory_gb:.1f} GB"
    )
    usage = measure_pipeline(year_config, checkout=prepare_checkout())
    yield f"Its complete run: {_format_usage(year_config, usage)}; {usage.output_mb / 12:.1f} MB per animal-month"


def measure_two_months(working_directory: Path) -> Iterator[str]:
    """Measure two animals for 60 days, with this checkout and with the baseline commit."""
    checkout = prepare_checkout()
    baseline_checkout = prepare_checkout(BASELINE_COMMIT)
    config_path = write_coastal_study(working_directory, 2, 60)
    usage = measure_pipeline(config_path, checkout=checkout)
    baseline_usage = measure_pipeline(config_path, checkout=baseline_checkout)
    cpu_ratio = usage.cpu_seconds / baseline_usage.cpu_seconds
    yield f"Two animals for 60 days: {_format_usage(config_path, usage)}; {cpu_ratio:.2f} of {BASELINE_COMMIT}"
    yield f"Results: {usage.output_mb / (2 * 60 / _DAYS_PER_MONTH):.1f} MB per animal-month"


def measure_real_studies(_working_directory: Path) -> Iterator[str]:
    """Measure the skate and walleye studies."""
    for name in ("studies/skate/config.yaml", "studies/walleye/config.yaml"):
        config_path = DATA_DIRECTORY / name
        yield f"{name}: {_format_usage(config_path, measure_pipeline(config_path, checkout=prepare_checkout()))}"


def measure_held_out_studies(working_directory: Path) -> Iterator[str]:
    """Measure studies that were not used to calibrate the cost model of `finpath check`."""
    simulated_config = write_coastal_study(working_directory, 5, 20, seed=7, receiver_count=15, coast_km=20)
    config_paths = {"five animals for 20 days": simulated_config}
    config_paths |= {name: DATA_DIRECTORY / f"truth/{name}/config.yaml" for name in _HELD_OUT_STUDIES}
    for name, config_path in config_paths.items():
        yield f"{name}: {_format_usage(config_path, measure_pipeline(config_path, checkout=prepare_checkout()))}"


def measure_area_used(working_directory: Path) -> Iterator[str]:
    """Divide the 95% area of the sampled paths by that of the true path, on the same cells and steps."""
    config_path = write_coastal_study(working_directory, 6, 10, seed=201)
    with np.load(working_directory / "truth.npz") as archive:
        true_tracks = dict(archive)
    for step_minutes in (2, 20):
        overrides = {"time_step": f"{step_minutes}min", "movement": {"mobility": 75 * step_minutes}}
        study = finpath.load_study(config_path, paths=16, **overrides)
        grid = build_study(load_config(config_path, overrides=overrides)).site.grid
        ratios = []
        for name in study.animals:
            estimate = study.locate(name, "acpf")
            times = estimate.track.query("not absent")["time"]
            true_xy = true_tracks[name]
            true_rows = ((times - pd.Timestamp("2022-01-01")) // pd.Timedelta("2min")).clip(0, len(true_xy) - 1)
            true_cells = grid.cells_at(*true_xy[true_rows].T)
            _, step_counts = np.unique(true_cells[true_cells >= 0], return_counts=True)
            [cell_count] = count_isopleth_cells(-np.sort(-step_counts), [0.95])
            ratios.append(estimate.ranges["used95_km2"].iloc[0] / (cell_count * grid.cell_size**2 / 1e6))
        summary = f"{np.mean(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"
        yield f"Area used over the truth, at steps of {step_minutes} min: {summary}"


ROWS = {
    "year": measure_year,
    "two_months": measure_two_months,
    "real": measure_real_studies,
    "estimates": measure_held_out_studies,
    "area_used": measure_area_used,
}


def main(arguments: list[str] | None = None) -> None:
    """Print the requested rows, or all of them."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", choices=ROWS)
    for name in parser.parse_args(arguments).rows or ROWS:
        with TemporaryDirectory() as working_directory:
            for line in ROWS[name](Path(working_directory)):
                print(line, flush=True)


if __name__ == "__main__":
    main()
