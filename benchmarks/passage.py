"""Measure the coverage of the survival and detection efficiency intervals, on simulated rivers.

python -m benchmarks.passage [RIVERS]
"""

import argparse

import numpy as np
import pandas as pd

from finpath.seeding import generator
from finpath.spaceuse.survival import estimate_survival

GATE_COUNT = 5


def score_river(animal_count: int, rng: np.random.Generator) -> pd.DataFrame:
    """Simulate one river, and return each estimate's error and whether its interval contains the true value."""
    survival = rng.uniform(0.7, 1, GATE_COUNT)
    efficiency = rng.uniform(0.5, 1, GATE_COUNT)
    is_alive = np.logical_and.accumulate(rng.random((animal_count, GATE_COUNT)) < survival, axis=1)
    is_detected = is_alive & (rng.random(is_alive.shape) < efficiency)
    estimates = estimate_survival(is_detected, np.ones(animal_count, bool))
    tables = []
    for name, true_values in {"efficiency": efficiency, "survival": survival, "reached": survival.cumprod()}.items():
        is_covered = (estimates[f"{name}_lower"] <= true_values) & (true_values <= estimates[f"{name}_upper"])
        errors = estimates[name] - true_values
        tables.append(
            pd.DataFrame({"animals": animal_count, "estimate": name, "coverage": is_covered, "error": errors})
        )
    return pd.concat(tables).dropna()


def main() -> None:
    """Print the coverage and the mean error of each estimate, by sample size."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rivers", type=int, nargs="?", default=300)
    river_count = parser.parse_args().rivers
    rng = generator(1, "passage")
    scores = pd.concat(score_river(animal_count, rng) for animal_count in (20, 60, 300) for _ in range(river_count))
    print(scores.groupby(["estimate", "animals"]).mean().round(3))


if __name__ == "__main__":
    main()
