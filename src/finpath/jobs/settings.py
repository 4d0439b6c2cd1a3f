"""The subset of the settings that each kind of job receives.

A job sees no other settings, and Snakemake reruns it when one in its subset changes.
"""

import json
from typing import Any

from finpath.config import Config
from finpath.config.algorithm import Algorithm

type Settings = dict[str, Any]
"""Part of a config, with the keys and JSON-compatible values of a config file."""

# These are exclusion lists, so that a setting that is added later cannot be silently left at its default.
_UNUSED_BY_TRACKS = {
    "inputs", "timezone", "select", "tag_life", "grid", "reconcile", "range_test", "refit", "algorithms", "coa",
    "groups", "space_use", "figures", "behaviour", "validate", "sensitivity",
}  # fmt: skip
_USED_ONLY_BY_PF = {"errors", "ensemble", "members", "solver", "particles", "paths", "seed"}
_UNUSED_BY_STUDY = {
    *_USED_ONLY_BY_PF, "depth", "refit", "save_maps", "coa", "space_use", "figures", "behaviour", "validate",
    "sensitivity",
}  # fmt: skip


def select_settings(config: Config, *keys: str) -> Settings:
    """Return the top-level settings called `keys`."""
    all_settings = config.to_dict()
    return {key: all_settings[key] for key in keys}


def get_range_and_mobility(config: Config) -> Settings:
    """Return `detection.range` and `movement.mobility`, without the model's other settings."""
    return {
        "detection": {"range": config.detection.range} if config.detection else None,
        "movement": {"mobility": config.movement.mobility} if config.movement else None,
    }


def get_study_settings(config: Config) -> Settings:
    """Return the settings of the `study` checkpoint."""
    settings = {key: value for key, value in config.to_dict().items() if key not in _UNUSED_BY_STUDY}
    settings |= get_range_and_mobility(config)
    # Of `depth` and `ensemble`, pass only what decides whether DCPF applies to an animal without detections.
    if config.errors == "independent" or config.depth:
        settings["depth"] = {}
    if config.model.ensemble and config.model.ensemble.pelagic:
        settings["ensemble"] = {"pelagic": dict.fromkeys(config.model.ensemble.pelagic, 0)}
    return settings


def get_fit_settings(config: Config) -> Settings:
    """Return the settings of the fit."""
    all_settings = config.to_dict()
    settings = select_settings(config, "time_step", "max_gap", "errors", "detection", "movement", "depth", "ensemble")
    if range_test := all_settings["range_test"]:
        detections = range_test["detections"] or all_settings["inputs"]["detections"]
        settings["range_test"] = range_test | {"detections": detections}
        settings["timezone"] = all_settings["timezone"]
    return settings


def get_track_settings(config: Config, algorithm: str) -> Settings:
    """Return the settings of a job that runs `algorithm` on one animal."""
    algorithm = Algorithm(algorithm)
    unused_keys = set(_UNUSED_BY_TRACKS)
    if algorithm.is_pf:
        unused_keys.add("save_maps")
    else:
        unused_keys |= _USED_ONLY_BY_PF
    if config.solver != "particles":
        unused_keys.add("particles")
    if not algorithm.uses_detections:
        unused_keys.add("detection")
    if not algorithm.uses_depths:
        unused_keys.add("depth")
    settings = {key: value for key, value in config.to_dict().items() if key not in unused_keys}
    if config.movement and not algorithm.is_pf:
        settings["movement"] = {"mobility": config.movement.mobility}
    return settings


def get_sensor_settings(config: Config) -> Settings:
    """Return the settings of the `sensors` job. Of `behaviour`, it uses only the animals' positions."""
    settings = select_settings(config, "timezone", "time_step", "groups", "figures")
    if config.behaviour:
        settings["behaviour"] = config.behaviour.model_dump(mode="json", include={"location", "positions"})
    return settings


def needs_fit(config: Config, algorithm: str) -> bool:
    """Return whether an algorithm depends on the fit.

    Args:
        config: The run's settings.
        algorithm: The value of an `Algorithm`.

    Returns:
        True if a setting that `algorithm` uses has the value `fit`, or is omitted and therefore fitted.
    """
    algorithm = Algorithm(algorithm)
    if not algorithm.produces_maps:
        return False
    if algorithm.uses_depths and config.depth is None:
        return True
    if algorithm.is_pf and config.movement and config.movement.states is None:
        return True
    if algorithm.is_pf and config.errors == "persistent" and config.ensemble is None:
        return True
    return '"fit"' in json.dumps(get_track_settings(config, algorithm))
