"""The settings and memory of each space-use job. The Snakefile imports this module, so it must import quickly."""

from typing import Any, Literal

from finpath.config.settings import Config

_COMMON_KEYS = ("time_step", "max_gap", "seed", "coa", "timezone")
_SPACE_USE_KEYS_BY_JOB = {
    "animal": ("bandwidth", "months", "periods", "visit_gap"),
    "behaviour": ("bandwidth",),
    "study": ("pair_distance", "pair_times", "full_weight_after", "gates"),
}


def get_space_use_settings(job: Literal["animal", "behaviour", "study"], config: Config) -> dict[str, Any]:
    """Return the subset of `config` that `job` uses, in the config file's form, so other changes do not rerun it."""
    settings = config.to_dict()
    return {key: settings[key] for key in _COMMON_KEYS} | {
        "select": {"end": settings["select"]["end"]},
        "groups": settings["groups"] if job == "study" else None,
        "space_use": {key: settings["space_use"][key] for key in _SPACE_USE_KEYS_BY_JOB[job]},
        "detection": {"range": config.detection.range} if config.detection else None,
        "movement": {"mobility": config.movement.mobility} if config.movement else None,
    }


def estimate_space_use_memory_mb(cell_count: int, step_counts: list[int], path_count: int) -> float:
    """Estimate the peak memory, in megabytes, of a job that processes animals one at a time.

    Args:
        cell_count: The number of cells in the grid.
        step_counts: The number of steps of each animal.
        path_count: The number of paths drawn for each animal.
    """
    maps_mb = cell_count * 2e-4
    largest_animal_mb = max(step_counts, default=0) * path_count * 1e-5
    other_animals_mb = (len(step_counts) - 1) * path_count * 0.05
    return 1000 + maps_mb + largest_animal_mb + other_animals_mb
