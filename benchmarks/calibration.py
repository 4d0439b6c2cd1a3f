"""Measure the coverage of `radius95` on continuous walks over a seabed that is finer than the inference grid."""

from contextlib import suppress

import pandas as pd

from finpath.config import Config
from finpath.errors import NotApplicableError
from finpath.evaluation.tracks import compute_position_errors
from finpath.locate import locate
from finpath.seeding import generator
from finpath.simulation.animals import tag
from finpath.simulation.arrays import deploy, random_array
from finpath.simulation.seabeds import loch, open_basin
from finpath.simulation.sites import coarsen
from finpath.simulation.walks import walk
from finpath.study.study import Site

SITE_COUNT = 5
WALKS_PER_SITE = 20
STEP_COUNT = 500
SEABED_GENERATORS = {"open basin": open_basin, "loch": loch}
KERNELS = {
    "gamma, mean 160 m": {"kernel": "gamma", "shape": 2, "scale": 80},
    "logistic, half at 150 m": {"kernel": "logistic", "alpha": 7.5, "beta": 0.05},
    "gamma, mean 30 m": {"kernel": "gamma", "shape": 1, "scale": 30},
    "gamma, mean 10 m": {"kernel": "gamma", "shape": 1, "scale": 10},
}


def score_case(seabed_name: str, kernel_name: str, cell_size: float) -> pd.DataFrame:
    """Return each algorithm's mean coverage, error and radius95 over all mapped steps.

    A mean over walks would give a walk with one detection the same weight as a complete record.
    """
    config = Config(
        errors="independent",
        detection={"range": 500, "alpha": 3, "beta": 0.015},
        movement={"mobility": 500, "states": {"active": KERNELS[kernel_name]}},
        depth={"error": 5},
        paths=0,
    )
    rng = generator(1, seabed_name, kernel_name)
    error_tables = []
    for _ in range(SITE_COUNT):
        seabed = SEABED_GENERATORS[seabed_name](rng, cell_size=20)
        site = Site(coarsen(seabed, cell_size), deploy(random_array(seabed, 25, rng)))
        for _ in range(WALKS_PER_SITE):
            xy = walk(seabed, config.movement, STEP_COUNT, rng)
            animal, truth = tag("fish", xy, seabed, site.deployments, config.model, rng)
            for algorithm in ("acpf", "acdcpf"):
                with suppress(NotApplicableError):
                    track = locate(site, animal, algorithm, config).track
                    error_tables.append(compute_position_errors(track, truth).assign(algorithm=algorithm))
    steps = pd.concat(error_tables)
    steps["coverage"] = steps["error"] <= steps["radius95"]
    return steps.groupby("algorithm")[["coverage", "error", "radius95"]].mean()


def main() -> None:
    """Print the scores for each seabed, kernel and cell size."""
    cases = [*((kernel_name, 100) for kernel_name in KERNELS), ("gamma, mean 10 m", 40)]
    scores = {
        (seabed_name, kernel_name, cell_size): score_case(seabed_name, kernel_name, cell_size)
        for kernel_name, cell_size in cases
        for seabed_name in SEABED_GENERATORS
    }
    print(pd.concat(scores).unstack().round(3).to_string())


if __name__ == "__main__":
    main()
