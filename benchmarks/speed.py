"""Measure speed and memory on skate 540, relative to a dense SciPy step that is timed after each case.

python -m benchmarks.speed [CASE ...]
"""

import argparse
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from benchmarks.measure import DATA_DIRECTORY, measure_baseline, measure_cpu_seconds, run_in_subprocess
from finpath.config import Config, load_config
from finpath.jobs import use_kernel_cache
from finpath.locate import locate
from finpath.study.animal import Animal
from finpath.study.build import build_study
from finpath.study.study import Site

SKATE_CONFIG_PATH = DATA_DIRECTORY / "studies/skate/config.yaml"
_REPEAT_PERIOD = np.timedelta64(732, "h")
# The paper's extent, around the receivers that detected skate 540.
_FINE_GRID = {"cell_size": 5, "bounds": (700_000, 6_249_000, 713_000, 6_262_000)}


@dataclass(frozen=True)
class Case:
    """One timed call of `locate`."""

    algorithm: str
    overrides: dict[str, Any] = field(default_factory=dict)
    """Config settings."""
    repeats: int = 1
    days: int = 30
    months: int = 1
    """Number of copies of the record to concatenate."""


class Timing(NamedTuple):
    """The cost of a case, and the problem size for its baseline."""

    step_count: int
    seconds_per_step: float
    grid_shape: tuple[int, int]
    mobility_cells: float


CASES = {
    "acdcpf": Case("acdcpf", repeats=3),
    "acdcpf-paths": Case("acdcpf", {"paths": 100}),
    "acpf": Case("acpf", repeats=2),
    "dcpf": Case("dcpf"),
    "acdc": Case("acdc", repeats=3),
    "acdcpf-25m": Case("acdcpf", {"grid": {"cell_size": 25}}),
    "particles-5m": Case("acdcpf", {"grid": _FINE_GRID, "solver": "particles"}, days=1),
    **{
        f"{algorithm}-year": Case(algorithm, {"paths": 100}, months=12)
        for algorithm in ("acdcpf", "acpf", "dcpf", "acdc", "ac", "dc")
    },
    "particles": Case("acdcpf", {"solver": "particles", "paths": 100}),
    "particles-year": Case("acdcpf", {"solver": "particles", "paths": 100}, months=12),
}


def load_skate(**overrides: Any) -> tuple[Site, Animal, Config]:
    """Load skate 540 under the published model, without sampled paths unless `overrides` asks for them."""
    settings = load_config(SKATE_CONFIG_PATH).to_dict() | {"paths": 0, "errors": "independent"} | overrides
    config = Config.model_validate(settings)
    study = build_study(config)
    return study.site, study.animals["540"], config


def truncate_record(animal: Animal, days: float) -> Animal:
    """Keep the observations within `days` of the first depth reading."""
    end = animal.depths["time"].iloc[0] + pd.Timedelta(days=days)
    return replace(
        animal,
        detections=animal.detections[animal.detections["time"] < end],
        depths=animal.depths[animal.depths["time"] < end],
    )


def repeat_record(site: Site, animal: Animal, months: int) -> tuple[Site, Animal]:
    """Concatenate copies of a month's record, and extend the deployments that had not ended at its start."""
    offsets = np.arange(months) * _REPEAT_PERIOD
    start = animal.depths["time"].iloc[0]
    ends = site.deployments["end"].mask(site.deployments["end"] > start, start + pd.Timedelta(days=31 * months))

    def repeat_table(table: pd.DataFrame) -> pd.DataFrame:
        return pd.concat([table.assign(time=table["time"] + offset) for offset in offsets], ignore_index=True)

    return (
        replace(site, deployments=site.deployments.assign(end=ends)),
        replace(animal, detections=repeat_table(animal.detections), depths=repeat_table(animal.depths)),
    )


def time_case(case: Case) -> Timing:
    """Time `case`, excluding kernel compilation."""
    use_kernel_cache()
    site, animal, config = load_skate(**case.overrides)
    # Compile or load the kernels. Every call uses a copy of the grid, so building its cached tables is still timed.
    locate(replace(site, grid=replace(site.grid)), truncate_record(animal, 0.02), case.algorithm, config)
    animal = truncate_record(animal, case.days)
    if case.months > 1:
        site, animal = repeat_record(site, animal, case.months)
    step_count = 0

    def run_locate() -> None:
        nonlocal step_count
        step_count = locate(replace(site, grid=replace(site.grid)), animal, case.algorithm, config).summary["steps"]

    seconds = measure_cpu_seconds(run_locate, case.repeats)
    return Timing(step_count, seconds / step_count, site.grid.shape, config.movement.mobility / site.grid.cell_size)


def main(arguments: list[str] | None = None) -> None:
    """Print a row for each requested case, or for all of them."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", choices=CASES)
    names = parser.parse_args(arguments).cases or CASES
    print(f"{'case':14}{'steps':>8}{'ms/step':>10}{'baseline':>10}{'ratio':>8}{'stricter':>11}{'peak GB':>9}")
    for name in names:
        timing, peak_memory_gb = run_in_subprocess(time_case, CASES[name])
        baseline = measure_baseline(timing.grid_shape, timing.mobility_cells)
        speedup = baseline.default_seconds / timing.seconds_per_step
        stricter_speedup = baseline.without_page_faults_seconds / timing.seconds_per_step
        print(
            f"{name:14}{timing.step_count:8}{timing.seconds_per_step * 1e3:10.3f}"
            f"{baseline.default_seconds * 1e3:10.2f}{speedup:8.1f}{stricter_speedup:11.1f}{peak_memory_gb:9.2f}",
            flush=True,
        )


if __name__ == "__main__":
    main()
