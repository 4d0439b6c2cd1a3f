"""Compare the particle solver with the exact solver and with the truth.

python -m benchmarks.particles [walks | calibration | fine | skate] [COUNT]
"""

import argparse
import time
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from benchmarks.speed import load_skate, truncate_record
from finpath.algorithms.particles.solver import solve_particles
from finpath.algorithms.solve import build_observation_model
from finpath.config import Config
from finpath.evaluation.tracks import track_scores
from finpath.grid.grid import Grid
from finpath.locate import locate
from finpath.results.estimate import Estimate
from finpath.seeding import generator
from finpath.simulation.animals import SimulatedAnimal, tag
from finpath.simulation.arrays import deploy, regular_array
from finpath.simulation.seabeds import loch, open_basin
from finpath.simulation.sites import coarsen
from finpath.simulation.walks import walk
from finpath.study.animal import Animal
from finpath.study.study import Site

STEP_COUNT = 250
TRUE_CONFIG = Config.model_validate(
    {
        "errors": "independent",
        "detection": {"range": 500, "alpha": 3, "beta": 0.012},
        "movement": {"mobility": 500, "states": {"active": {"kernel": "gamma", "shape": 2, "scale": 80}}},
        "depth": {"error": 8},
        "paths": 0,
    }
)


def time_particle_solver(site: Site, animal: Animal, algorithm: str, config: Config) -> tuple[Estimate, float]:
    """Return the particle estimate and its CPU seconds, including building the observation model."""
    assert config.movement is not None
    start = time.process_time()
    rng = generator(config.seed, animal.name, algorithm)
    problem = build_observation_model(site, animal, algorithm, config)
    estimate = solve_particles(*problem, config.movement, config.paths, rng, None, config.particles)
    return estimate, time.process_time() - start


def compare_with_exact(estimate: Estimate, exact: Estimate, grid: Grid) -> dict[str, float]:
    """Return the total variation distance between the maps, and the absolute difference in log likelihood."""
    return {
        "tv": np.nansum(np.abs(estimate.use.compute_pou(grid) - exact.use.compute_pou(grid))) / 2,
        "log_likelihood_gap": abs(estimate.summary["log_likelihood"] - exact.summary["log_likelihood"]),
    }


def get_diagnostics(estimate: Estimate, cpu_seconds: float) -> dict[str, float]:
    """Return the minimum effective sample size, and the solver's cost."""
    summary = estimate.summary
    return {
        "min_ess": summary["effective_sample_size"]["reweighted"]["least"],
        "retries": len(summary["retries"]),
        "mean_particles": summary["mean_particles"],
        "ms_per_step": 1e3 * cpu_seconds / estimate.use.sums.sum(),
    }


def simulate_animals(seabed: Grid, deployments: pd.DataFrame, animal_count: int) -> Iterator[SimulatedAnimal]:
    """Yield animals whose detections span at least half of their walk, by rejection sampling."""
    rng = generator(1, "walks")
    remaining_count = animal_count
    while remaining_count:
        xy = walk(seabed, TRUE_CONFIG.movement, STEP_COUNT, rng)
        simulated = tag(f"fish {remaining_count}", xy, seabed, deployments, TRUE_CONFIG.model, rng)
        times = simulated.animal.detections["time"]
        if len(times) and times.max() - times.min() >= STEP_COUNT / 2 * TRUE_CONFIG.time_step:
            remaining_count -= 1
            yield simulated


def build_basin() -> tuple[Grid, Site]:
    """Return a seabed of 12 × 12 km, and a site with 100 m cells and 25 receivers."""
    rng = generator(1, "basin")
    seabed = open_basin(rng, width=12_000, cell_size=25)
    return seabed, Site(coarsen(seabed, 100), deploy(regular_array(seabed, 25, rng)))


def measure_calibration(animal_count: int = 40) -> pd.DataFrame:
    """Measure the coverage of the particle solver's radius95."""
    seabed, site = build_basin()
    rows = []
    for animal, truth in simulate_animals(seabed, site.deployments, animal_count):
        for algorithm in ("acpf", "acdcpf"):
            estimate, _ = time_particle_solver(site, animal, algorithm, TRUE_CONFIG)
            rows.append({"algorithm": algorithm} | track_scores(estimate.track, truth))
    return pd.DataFrame(rows).groupby("algorithm")["coverage"].agg(["mean", "sem"])


def measure_convergence(animal_count: int = 8) -> pd.DataFrame:
    """Measure accuracy and cost against the particle count. The exact solver is listed as infinitely many."""
    seabed, site = build_basin()
    rows = []
    for animal, truth in simulate_animals(seabed, site.deployments, animal_count):
        for algorithm in ("acpf", "acdcpf"):
            exact = locate(site, animal, algorithm, TRUE_CONFIG)
            rows.append({"algorithm": algorithm, "particles": np.inf} | track_scores(exact.track, truth))
            for particle_count in (100, 1000, 5000, 10_000):
                config = TRUE_CONFIG.model_copy(update={"particles": particle_count})
                estimate, seconds = time_particle_solver(site, animal, algorithm, config)
                rows.append(
                    {"algorithm": algorithm, "particles": particle_count}
                    | track_scores(estimate.track, truth)
                    | compare_with_exact(estimate, exact, site.grid)
                    | get_diagnostics(estimate, seconds)
                )
    return pd.DataFrame(rows).groupby(["algorithm", "particles"]).mean()


def measure_fine_grid(animal_count: int = 10) -> pd.DataFrame:
    """Compare particles on 10 m cells, where candidate cells are subsampled, with the exact solver on 100 m cells."""
    rng = generator(1, "loch")
    seabed = loch(rng, cell_size=10)
    fine_site = Site(seabed, deploy(regular_array(seabed, 12, rng)))
    coarse_site = replace(fine_site, grid=coarsen(seabed, 100))
    rows = []
    for animal, truth in simulate_animals(seabed, fine_site.deployments, animal_count):
        exact = locate(coarse_site, animal, "acdcpf", TRUE_CONFIG)
        rows.append({"solver": "exact"} | track_scores(exact.track, truth))
        estimate, seconds = time_particle_solver(fine_site, animal, "acdcpf", TRUE_CONFIG)
        rows.append({"solver": "particles"} | track_scores(estimate.track, truth) | get_diagnostics(estimate, seconds))
    return pd.DataFrame(rows).groupby("solver").mean()


def measure_skate(days: int = 31) -> pd.DataFrame:
    """Compare the solvers on the first `days` of skate 540."""
    site, animal, config = load_skate()
    animal = truncate_record(animal, days)
    rows = {}
    for algorithm in ("acpf", "dcpf", "acdcpf"):
        estimate, seconds = time_particle_solver(site, animal, algorithm, config)
        exact = locate(site, animal, algorithm, config)
        rows[algorithm] = compare_with_exact(estimate, exact, site.grid) | get_diagnostics(estimate, seconds)
    return pd.DataFrame(rows).T


PARTS = {
    "walks": measure_convergence,
    "calibration": measure_calibration,
    "fine": measure_fine_grid,
    "skate": measure_skate,
}


def main() -> None:
    """Print the table of the requested part, or of every part."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=PARTS)
    parser.add_argument("count", nargs="?", type=int, help="animals, or days for skate")
    arguments = parser.parse_args()
    for name in [arguments.part] if arguments.part else PARTS:
        table = PARTS[name]() if arguments.count is None else PARTS[name](arguments.count)
        print(name, table.round(4).to_string(), sep="\n", flush=True)


if __name__ == "__main__":
    main()
