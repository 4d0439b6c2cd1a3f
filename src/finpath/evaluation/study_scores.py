"""Score a study against true positions at irregular times, with centres of activity (COA) as the baseline."""

from collections.abc import Mapping
from datetime import timedelta
from typing import NamedTuple, TypedDict

import numpy as np
import pandas as pd
import shapely

from finpath.algorithms.containers.coa import compute_centres_of_activity
from finpath.grid.grid import Grid
from finpath.results.estimate import OFF_GRID, Estimate
from finpath.study.animal import Animal
from finpath.study.study import Site

COA_INTERVAL_STEPS = (1, 2, 5, 15, 30, 60)
"""Candidate COA intervals. The best is selected using the true positions, which favours the baseline."""
RESIDENCY_TOLERANCE = 0.01
MIN_MATCHED_FRACTION = 0.9
"""Residency intervals are scored only if more than this fraction of steps has a true position."""


class AnimalScores(NamedTuple):
    """The errors of one animal's estimate."""

    steps: pd.DataFrame
    """For each step with a true position, in metres: error, radius95, and coaN for each N in `COA_INTERVAL_STEPS`."""
    is_residency_covered: list[bool]
    """Whether each zone's interval contains the true residency. Empty if too few steps have a true position."""


class StudyScores(TypedDict):
    """Scores pooled over the steps of all animals."""

    coverage: float
    """Fraction of true positions within radius95."""
    metres: float
    """Mean position error."""
    over_coa: float
    """Mean position error divided by that of the best COA interval."""
    width: float
    """Mean radius95 divided by the mean position error."""
    zones_held: int
    """Number of residency intervals that contain the true value."""
    zones: int
    """Number of residency intervals scored."""


def score_animal(
    site: Site,
    animal: Animal,
    track: pd.DataFrame,
    truth: pd.DataFrame,
    time_step: timedelta,
    zones: Mapping[str, shapely.Geometry],
    residency: pd.DataFrame,
) -> AnimalScores:
    """Score one animal's track and residency intervals.

    A step is scored if a true position lies within `time_step` of it. The truth is interpolated linearly to its time.

    Args:
        site: Grid and receiver deployments.
        animal: The animal's observations.
        track: Estimated positions, with columns time, x, y and radius95.
        truth: True positions, with columns time, x and y, sorted by time.
        time_step: Interval between the rows of `track`.
        zones: Geometry of each zone in `residency`.
        residency: Columns zone, lower and upper, as fractions of time. May be empty.

    Returns:
        The errors at each scored step, and whether each residency interval contains the true value.
    """
    step_seconds = time_step.total_seconds()
    truth_seconds = _to_epoch_seconds(truth["time"])
    is_matched = _match_steps(track, truth, time_step)
    matched_seconds = _to_epoch_seconds(track["time"])[is_matched]

    def interpolate_positions(positions: pd.DataFrame, seconds: np.ndarray) -> np.ndarray:
        return np.array([np.interp(matched_seconds, seconds, positions[axis]) for axis in ("x", "y")])

    true_xy = interpolate_positions(truth, truth_seconds)
    columns = {"error": np.hypot(*(track[["x", "y"]].to_numpy()[is_matched].T - true_xy))}
    for interval_steps in COA_INTERVAL_STEPS:
        centres = compute_centres_of_activity(site, animal, interval_steps * time_step)
        midpoint_seconds = _to_epoch_seconds(centres["time"]) + interval_steps * step_seconds / 2
        columns[f"coa{interval_steps}"] = np.hypot(*(interpolate_positions(centres, midpoint_seconds) - true_xy))
    columns["radius95"] = track["radius95"].to_numpy()[is_matched]

    is_covered = []
    if is_matched.mean() > MIN_MATCHED_FRACTION:
        for row in residency.itertuples():
            true_residency = shapely.intersects_xy(zones[row.zone], *true_xy).mean()
            is_covered.append(
                bool(row.lower - RESIDENCY_TOLERANCE <= true_residency <= row.upper + RESIDENCY_TOLERANCE)
            )
    return AnimalScores(pd.DataFrame(columns), is_covered)


def score_draws(estimate: Estimate, grid: Grid, truth: pd.DataFrame, time_step: timedelta) -> pd.DataFrame:
    """Score the posterior at each step that `score_animal` scores, from the sampled paths.

    Args:
        estimate: An estimate with paths.
        grid: Its grid.
        truth: True positions, with columns time, x and y, sorted by time.
        time_step: Interval between the rows of the track.

    Returns:
        For each step: `score`, the Dawid-Sebastiani score of a circular normal, log v + e² / v, which is proper and
        lower for better; and `coverage50` and `coverage80`, whether the truth is within the circle around the track
        that holds that percentage of draws. Draws off the grid are outside every circle, and left out of `score`.
    """
    assert estimate.track is not None and estimate.paths is not None
    is_matched = _match_steps(estimate.track, truth, time_step)
    track = estimate.track[is_matched]
    true_positions = np.interp(
        _to_epoch_seconds(track["time"]), _to_epoch_seconds(truth["time"]), truth["x"] + 1j * truth["y"]
    )
    cells = estimate.paths.cells[1:, is_matched]
    x, y = grid.centres(cells)
    draws = np.ma.masked_where(cells == OFF_GRID, x + 1j * y)
    mean = draws.mean(axis=0)
    variance = (np.abs(draws - mean) ** 2).mean(axis=0) + grid.cell_size**2 / 6
    centres = (track["x"] + 1j * track["y"]).to_numpy()
    rank = (np.abs(draws - centres).filled(np.inf) < np.abs(true_positions - centres)).mean(axis=0)
    score = np.ma.log(variance) + np.abs(true_positions - mean) ** 2 / variance
    return pd.DataFrame({"score": score.filled(np.nan), "coverage50": rank <= 0.5, "coverage80": rank <= 0.8})


def _match_steps(track: pd.DataFrame, truth: pd.DataFrame, time_step: timedelta) -> np.ndarray:
    """Mark the rows of `track` that have a true position within `time_step`."""
    track_seconds = _to_epoch_seconds(track["time"])
    truth_seconds = _to_epoch_seconds(truth["time"])
    next_rows = np.searchsorted(truth_seconds, track_seconds).clip(1, len(truth_seconds) - 1)
    seconds_to_next = abs(truth_seconds[next_rows] - track_seconds)
    seconds_to_previous = abs(truth_seconds[next_rows - 1] - track_seconds)
    return np.minimum(seconds_to_next, seconds_to_previous) <= time_step.total_seconds()


def score_study(animal_scores: list[AnimalScores]) -> StudyScores:
    """Pool the scores of all animals, giving each step equal weight.

    Args:
        animal_scores: Result of `score_animal` for each animal.

    Returns:
        The pooled scores.
    """
    steps = pd.concat([scores.steps for scores in animal_scores])
    is_covered = [covered for scores in animal_scores for covered in scores.is_residency_covered]
    means = steps.mean()
    return StudyScores(
        coverage=(steps["error"] <= steps["radius95"]).mean(),
        metres=means["error"],
        over_coa=means["error"] / means.filter(like="coa").min(),
        width=means["radius95"] / means["error"],
        zones_held=sum(is_covered),
        zones=len(is_covered),
    )


def _to_epoch_seconds(times: pd.Series) -> np.ndarray:
    return times.to_numpy().astype("datetime64[ms]").astype(float) / 1000
