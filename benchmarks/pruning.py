"""Measure the error of pruning: compare the default thresholds with a solve that prunes no state.

python -m benchmarks.pruning
"""

from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np

from benchmarks.measure import DATA_DIRECTORY
from finpath.algorithms.hmm import state_space
from finpath.algorithms.solve import solve_positions
from finpath.commands.init import write_demo_study
from finpath.config import load_config
from finpath.config.algorithm import Algorithm
from finpath.fit.animal import build_animal_ensemble
from finpath.fit.stages import fit_model
from finpath.study.build import build_study


def print_pruning_errors(config_path: Path, algorithms: tuple[str, ...]) -> None:
    """Print the differences in map and radius95 for each animal. One without depths uses only the first algorithm."""
    config = load_config(config_path, overrides={"paths": 0})
    study = build_study(config)
    site = study.site
    config = config.model_copy(update=dict(fit_model(site, study.animals.values(), config).model))
    for animal in study.animals.values():
        for algorithm in algorithms if len(animal.depths) else algorithms[:1]:
            ensemble, _ = build_animal_ensemble(site, animal, Algorithm(algorithm), config)
            pruned = solve_positions(site, animal, algorithm, config, ensemble=ensemble)
            with patch.object(state_space, "_NODE_THRESHOLDS", (1e19,)):
                unpruned = solve_positions(site, animal, algorithm, config, ensemble=ensemble)
            pou_differences = pruned.use.compute_pou(site.grid) - unpruned.use.compute_pou(site.grid)
            total_variation = np.nansum(np.abs(pou_differences)) / 2
            radius_error = np.abs(pruned.track["radius95"] / unpruned.track["radius95"] - 1).max()
            print(
                f"{animal.name} {algorithm}: total variation {total_variation:.5f}, radii within {radius_error:.2%}",
                flush=True,
            )


def main() -> None:
    """Measure the demo, and a real study if the reference data are available."""
    with TemporaryDirectory() as demo_directory:
        write_demo_study(Path(demo_directory))
        print_pruning_errors(Path(demo_directory, "config.yaml"), ("acpf", "dcpf", "acdcpf"))
    if DATA_DIRECTORY.is_dir():
        print_pruning_errors(DATA_DIRECTORY / "truth/florida_tow_19/config.yaml", ("acpf",))


if __name__ == "__main__":
    main()
