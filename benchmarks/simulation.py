"""Time the simulation of 100 animal-months, and score the demo's tracks against their ground truth."""

import time

import pandas as pd

from finpath.evaluation.skill import skill
from finpath.locate import locate
from finpath.seeding import generator
from finpath.simulation.animals import tag
from finpath.simulation.demo import simulate_demo
from finpath.simulation.sites import coarsen
from finpath.simulation.walks import bouts, walk
from finpath.study.study import Site

STEPS_PER_MONTH = 30 * 720


def main() -> None:
    """Print the CPU time and the scores."""
    config, seabed, deployments, simulated_animals = simulate_demo()
    start = time.process_time()
    for replicate in range(100):
        rng = generator(1, replicate)
        resting = bouts(STEPS_PER_MONTH, rng, resting=90, active=90)
        xy = walk(seabed, config.movement, STEPS_PER_MONTH, rng, resting=resting)
        tag("fish", xy, seabed, deployments, config.model, rng, resting=resting, start="2024-09-02")
    print(f"100 animal-months, with detections and depths: {time.process_time() - start:.1f} s of CPU")

    site = Site(coarsen(seabed, config.grid.cell_size), deployments)
    scores = {}
    for animal, truth in simulated_animals:
        algorithm = "acdcpf" if len(animal.depths) else "acpf"
        scores[animal.name, algorithm] = skill(locate(site, animal, algorithm, config), truth, site.grid)
    print(pd.DataFrame(scores).T[["mean_error", "mean_radius95", "coverage", "total_variation"]].round(2))


if __name__ == "__main__":
    main()
