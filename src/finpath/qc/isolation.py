"""Isolated detections: those with no other at the same receiver near that time, which may be false."""

from datetime import timedelta

import numpy as np
import pandas as pd

from finpath.config.study import Reconcile
from finpath.files import format_iso_utc
from finpath.io.reasons import DropReason, NoteKind
from finpath.io.validation_log import ValidationLog
from finpath.qc.time_series import get_animal_slices


def find_isolated(times: np.ndarray, receiver_indices: np.ndarray, window: timedelta) -> np.ndarray:
    """Find the detections of one animal that have no other at the same receiver within `window`.

    Args:
        times: (detections,) sorted times.
        receiver_indices: (detections,) integer label of the receiver, deployment or position.
        window: The longest interval at which two detections support each other.

    Returns:
        (detections,) mask of the isolated detections.
    """
    order = np.argsort(receiver_indices, kind="stable")
    is_close_pair = (np.diff(receiver_indices[order]) == 0) & (np.diff(times[order]) <= np.timedelta64(window))
    is_isolated = np.empty(len(times), bool)
    is_isolated[order] = ~(np.append(is_close_pair, False) | np.append(False, is_close_pair))
    return is_isolated


def screen_isolated(detections: pd.DataFrame, settings: Reconcile, log: ValidationLog) -> pd.DataFrame:
    """Flag or drop isolated detections, according to `settings.isolated`.

    Args:
        detections: Matched detections, sorted by animal and time.
        settings: The `reconcile` section of the config.
        log: Receives the notes and the dropped rows.

    Returns:
        The remaining detections.
    """
    is_isolated = np.zeros(len(detections), bool)
    times = detections["time"].to_numpy()
    deployment_indices = detections["deployment"].to_numpy()
    for name, rows in get_animal_slices(detections).items():
        is_isolated[rows] = find_isolated(times[rows], deployment_indices[rows], settings.isolated_after)
        if settings.isolated == "flag" and (count := is_isolated[rows].sum()):
            first = detections.iloc[rows.start + is_isolated[rows].argmax()]
            log.add_note(
                NoteKind.ISOLATED_DETECTIONS,
                name,
                f"{count:,} of its {rows.stop - rows.start:,} detections are isolated at their receiver, the first at "
                f"{format_iso_utc(first['time'])} (line {first['line']}). They are kept if they are reachable; set "
                "reconcile.isolated to drop to exclude them all.",
            )
    if settings.isolated == "drop":
        return log.drop_rows("detections", detections, is_isolated, DropReason.ISOLATED_DETECTION)
    return detections
