"""Digests of a stored study that change only when the data used by a track, or by the fit, changes."""

import hashlib
from collections.abc import Iterable
from datetime import timedelta
from pathlib import Path

import numpy as np
import pandas as pd

from finpath.files import compute_file_digest
from finpath.study import index
from finpath.study.animal import Animal
from finpath.study.study import Study
from finpath.study.timeline import build_timeline


def compute_track_digests(study: Study, study_directory: Path) -> dict[str, str]:
    """Compute, for each animal, a digest of the grid, its records and the deployments during its monitoring period.

    Args:
        study: The study.
        study_directory: The directory in which `study` is stored.

    Returns:
        The digests by animal name. Empty for a study without a site.
    """
    if study.site is None:
        return {}
    grid_digest = compute_file_digest(study_directory / index.GRID)
    deployments = study.site.deployments.sort_values(["receiver", "start"])
    digests = {}
    for name, animal in study.animals.items():
        animal_directory = index.get_animal_directory(study_directory, name)
        parts = [grid_digest]
        parts += [
            compute_file_digest(animal_directory / file) for file in index.ANIMAL_FILES if file != index.DETECTIONS
        ]
        if len(animal.detections) or len(animal.depths):
            parts += _serialise_acoustic_data(animal, deployments, study.time_step)
        digests[name] = _hash_strings(parts)
    return digests


def compute_study_digest(track_digests: dict[str, str], study_directory: Path) -> str:
    """Compute one digest of all animals' `track_digests` and of the whole site stored in `study_directory`."""
    site_files = (study_directory / name for name in index.SITE_FILES)
    site_digests = [compute_file_digest(file) for file in site_files if file.exists()]
    return _hash_strings([*track_digests.values(), *site_digests])


def _serialise_acoustic_data(animal: Animal, deployments: pd.DataFrame, time_step: timedelta) -> list[str]:
    """Represent the deployments during an animal's monitoring period, and its detections, as strings.

    Later downloads extend deployments, add others and renumber them all. The strings are invariant to those changes.
    """
    timeline = build_timeline(animal, time_step)
    timeline_bounds = timeline.clock.to_times(np.array([0, len(timeline)]))
    bounds = [time for time in (*timeline_bounds, animal.monitored_from, animal.monitored_until) if time is not None]
    period_start = min(bounds) - timeline.clock.step
    period_end = max(bounds) + timeline.clock.step

    overlapping = deployments[(deployments["start"] <= period_end) & (deployments["end"] >= period_start)]
    clipped = overlapping.assign(end=overlapping["end"].clip(upper=period_end))
    detections = animal.detections.assign(deployment=overlapping.index.get_indexer(animal.detections["deployment"]))
    detections = detections.sort_values(["time", "deployment"])
    column_digests = [hashlib.sha256(column.to_numpy().tobytes()).hexdigest() for _, column in detections.items()]
    return [clipped.to_csv(index=False), *column_digests]


def _hash_strings(parts: Iterable[str]) -> str:
    return hashlib.sha256("\n".join(parts).encode()).hexdigest()
