"""Compute every map and track score of one estimate."""

import numpy as np
import pandas as pd

from finpath.config import Config
from finpath.evaluation.maps import compute_true_use, map_scores
from finpath.evaluation.tracks import compute_position_errors, track_scores
from finpath.grid.grid import Grid
from finpath.results.estimate import Estimate
from finpath.study.animal import Animal
from finpath.study.timeline import build_timeline


def mapped_times(animal: Animal, algorithm: str, config: Config) -> np.ndarray:
    """List the times of the steps that an algorithm includes in its map.

    Args:
        animal: The animal's observations.
        algorithm: Name of the algorithm, such as "acdc".
        config: Supplies `time_step` and `max_gap`.

    Returns:
        UTC times, shape (mapped steps,).
    """
    timeline = build_timeline(animal, config.time_step)
    segments = timeline.find_segments(algorithm, config.max_gap)
    return timeline.clock.to_times(np.concatenate([np.arange(segment.first, segment.stop) for segment in segments]))


def skill(estimate: Estimate, truth: pd.DataFrame, grid: Grid, times: np.ndarray | None = None) -> dict[str, float]:
    """Score an estimate against the true positions at its mapped steps.

    Args:
        estimate: Result of `locate`.
        truth: True positions, with columns time, x and y.
        grid: Grid of the estimate.
        times: Result of `mapped_times`. Required if the estimate has no track, and otherwise ignored.

    Returns:
        The scores of `track_scores` if the estimate has a track, and those of `map_scores`.
    """
    if estimate.track is not None:
        times = compute_position_errors(estimate.track, truth)["time"].to_numpy()
    elif times is None:
        raise ValueError("estimate has no track: pass times=mapped_times(animal, algorithm, config)")
    true_use = compute_true_use(grid, truth[truth["time"].isin(times)])
    scores = map_scores(estimate.use.compute_pou(grid), true_use)
    if estimate.track is None:
        return scores
    return track_scores(estimate.track, truth) | scores
