"""Measure the accuracy of `k: auto` on simulated depth records with known daily behaviours."""

import argparse
from collections import Counter
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd

from finpath.behaviour.agreement import score_labels
from finpath.behaviour.pandas_api import classify_depths
from finpath.seeding import generator
from finpath.simulation.diving import (
    BEHAVIOURS,
    CONTINUOUS_PROCESSES,
    PUBLISHED_BEHAVIOURS,
    add_tag_artefacts,
    simulate_continuous_process,
    simulate_diving,
)

DAYS = 180
LOCATION_SETTINGS = {"timezone": "UTC", "location": {"lat": -2, "lon": 0}}


class Scenario(NamedTuple):
    """The behaviours in a simulated record, and how the record is degraded."""

    behaviour_count: int | None
    """Number to sample from all six, or None for the published four."""
    degrade_record: Callable[[pd.DataFrame, np.random.Generator], pd.DataFrame]


def drop_random_hours(depths: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """Remove a tenth of the hours."""
    dropped_hours = rng.choice(24 * DAYS, 24 * DAYS // 10, replace=False)
    return depths[~np.isin(depths.index // 60, dropped_hours)]


def thin_second_half(depths: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """Keep every tenth reading in the second half of the record."""
    return depths[(depths.index < len(depths) // 2) | (depths.index % 10 == 0)]


SCENARIOS = {
    "two behaviours, with artefacts": Scenario(2, add_tag_artefacts),
    "three behaviours, with artefacts": Scenario(3, add_tag_artefacts),
    "the paper's four, with artefacts": Scenario(None, add_tag_artefacts),
    "six behaviours, with artefacts": Scenario(6, add_tag_artefacts),
    "four, a tenth of the hours missing": Scenario(None, drop_random_hours),
    "four, half thinned to 10 min": Scenario(None, thin_second_half),
}


def score_scenario(scenario: Scenario, seed: int) -> tuple[float, int]:
    """Return the accuracy and the selected cluster count.

    An unclassified day at liberty counts as an error, and so does any other day that is classified.
    """
    rng = generator(seed, "behaviour accuracy")
    behaviours = list(PUBLISHED_BEHAVIOURS)
    if scenario.behaviour_count:
        behaviours = list(rng.choice(list(BEHAVIOURS), scenario.behaviour_count, replace=False))
    diving = simulate_diving(DAYS, rng, behaviours)
    result = classify_depths(scenario.degrade_record(diving.depths, rng), seed=seed, **LOCATION_SETTINGS)
    days = diving.truth.merge(result.days, how="left", on="date")
    spurious_day_count = result.days["cluster"].count() - days["cluster"].count()
    accuracy = score_labels(days["behaviour"], days["cluster"])["accuracy"][0]
    return accuracy * DAYS / (DAYS + spurious_day_count), len(result.clusters)


def count_null_clusters(process: str, seed: int) -> int:
    """Return the selected cluster count for 15 to 180 days of one process or behaviour, sampled every 10 minutes."""
    rng = generator(seed, "steady", process)
    day_count = round(np.exp(rng.uniform(np.log(15), np.log(DAYS))))
    if process in CONTINUOUS_PROCESSES:
        depths = simulate_continuous_process(day_count, rng, process)
    else:
        depths = simulate_diving(day_count, rng, [process]).depths[::10]
    return len(classify_depths(depths, seed=seed, **LOCATION_SETTINGS).clusters)


def format_frequencies(cluster_counts: Iterable[int]) -> str:
    """Format each cluster count with its frequency, most frequent first."""
    return ", ".join(f"{k} ({frequency})" for k, frequency in Counter(cluster_counts).most_common())


def main() -> None:
    """Print one row per scenario and per null process."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--only", default="", help="run the rows whose names contain this text")
    arguments = parser.parse_args()
    seeds = range(1, arguments.seeds + 1)
    print(f"{'Simulation':36} {'mean':>7} {'worst':>7}  k (seeds)")
    for name, scenario in SCENARIOS.items():
        if arguments.only in name:
            accuracies, cluster_counts = zip(*(score_scenario(scenario, seed) for seed in seeds), strict=True)
            frequencies = format_frequencies(cluster_counts)
            print(f"{name:36} {np.mean(accuracies):7.1%} {min(accuracies):7.1%}  {frequencies}", flush=True)
    for process in (*CONTINUOUS_PROCESSES, *BEHAVIOURS):
        name = f"only {process}"
        if arguments.only in name:
            print(f"{name:52}  {format_frequencies(count_null_clusters(process, seed) for seed in seeds)}", flush=True)


if __name__ == "__main__":
    main()
