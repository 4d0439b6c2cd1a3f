"""Linear calibration of raw sensor counts in detections, by the slope and intercept in the animals table."""

import numpy as np
import pandas as pd

from finpath.io.reasons import NoteKind
from finpath.io.tables.depths import RAW_COUNTS_MESSAGE, is_impossible_depth
from finpath.io.validation_log import ValidationLog
from finpath.qc.matching import OPEN_END, match_intervals, match_names


def has_calibrations(animals: pd.DataFrame) -> bool:
    """Return whether any row of the animals table names the quantity that its tag measures."""
    return bool(animals["measures"].notna().any())


def calibrate_sensors(detections: pd.DataFrame, taggings: pd.DataFrame, log: ValidationLog) -> pd.DataFrame:
    """Convert raw sensor counts to depths, temperatures or other sensor values, in place.

    Args:
        detections: Detections with tag, time, file and optionally count.
        taggings: The result of `clean_taggings`, with measures, slope and intercept.
        log: Receives a note for each file with counts that have no calibration.

    Returns:
        `detections`, with a column for each calibrated sensor and without `count`.
    """
    if "count" not in detections:
        return detections
    counts = detections.pop("count").to_numpy()
    is_uncalibrated = np.isfinite(counts)
    calibrations = taggings.dropna(subset=["tag", "measures", "slope", "intercept"])
    if len(calibrations):
        interval_keys, tags = pd.factorize(calibrations["tag"])
        keys = match_names(detections["tag"], tags, match_serials=True)
        starts = calibrations["start"].to_numpy()
        ends = np.full(len(starts), OPEN_END)
        matches = match_intervals(keys, detections["time"].to_numpy(), interval_keys, starts, ends)
        values = counts * calibrations["slope"].to_numpy()[matches] + calibrations["intercept"].to_numpy()[matches]
        for sensor in calibrations["measures"].unique():
            is_valid = is_uncalibrated & (matches >= 0) & (calibrations["measures"] == sensor).to_numpy()[matches]
            if sensor == "depth":
                is_valid &= ~is_impossible_depth(values)
            detections[sensor] = np.where(is_valid, values, detections.get(sensor, np.nan))
        is_uncalibrated = is_uncalibrated & (matches < 0)
    for file, count in detections["file"][is_uncalibrated].value_counts(sort=False).items():
        if count:
            log.add_note(NoteKind.RAW_COUNTS, file, f"{count:,} {RAW_COUNTS_MESSAGE}")
    return detections
