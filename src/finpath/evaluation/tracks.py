"""Score an estimated track against the true one."""

import numpy as np
import pandas as pd

from finpath.errors import InputError


def compute_position_errors(track: pd.DataFrame, truth: pd.DataFrame) -> pd.DataFrame:
    """Compute the position error at each time that is in both tables.

    Args:
        track: Estimated positions, with columns time, x and y.
        truth: True positions of one animal, with the same columns.

    Returns:
        The matching rows of `track`, with the extra columns x_true, y_true and error, in metres.
    """
    if truth["time"].duplicated().any():
        raise InputError("truth has several positions at one time: select one animal's rows")
    matched = track.merge(truth[["time", "x", "y"]], on="time", suffixes=("", "_true"))
    if matched.empty:
        raise InputError("track and truth have no time in common: give both in UTC, on the same steps")
    return matched.assign(error=np.hypot(matched["x"] - matched["x_true"], matched["y"] - matched["y_true"]))


def track_scores(track: pd.DataFrame, truth: pd.DataFrame) -> dict[str, float]:
    """Compute the accuracy and calibration of a track, over the times that are in both tables.

    Args:
        track: Estimated positions, with columns time, x, y and optionally radius95.
        truth: True positions of one animal, with columns time, x and y.

    Returns:
        mean_error and median_error, in metres. If `track` has radius95, also coverage (the fraction of true positions
        within it) and mean_radius95.
    """
    matched = compute_position_errors(track, truth)
    scores = {"mean_error": matched["error"].mean(), "median_error": matched["error"].median()}
    if "radius95" in matched:
        scores["coverage"] = (matched["error"] <= matched["radius95"]).mean()
        scores["mean_radius95"] = matched["radius95"].mean()
    return {name: float(value) for name, value in scores.items()}


def compute_forward_filled_errors(track: pd.DataFrame, truth: pd.DataFrame) -> np.ndarray:
    """Compute the position error at every true time, carrying the last estimate forward across gaps.

    Args:
        track: Estimated positions, with columns time, x and y, sorted by time.
        truth: True positions. Those before the start of `track` are compared with its first position.

    Returns:
        Distances in metres, shape (len(truth),).
    """
    track_rows = (np.searchsorted(track["time"].to_numpy(), truth["time"].to_numpy(), side="right") - 1).clip(0)
    offsets = track[["x", "y"]].to_numpy()[track_rows] - truth[["x", "y"]].to_numpy()
    return np.hypot(*offsets.T)
