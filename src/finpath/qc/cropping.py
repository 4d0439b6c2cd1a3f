"""Cropping of each animal's depths and detections to the period in which its tag was on a live animal."""

import numpy as np
import pandas as pd

from finpath.config.study import Reconcile
from finpath.files import format_iso_utc
from finpath.io.reasons import DropReason, NoteKind
from finpath.io.validation_log import ValidationLog
from finpath.qc.at_liberty import LibertyPeriod, describe_liberty_period, find_liberty_period
from finpath.qc.mortality import find_continuous_detection_start, is_detected_at_one_station
from finpath.qc.time_series import extract_transmitted_depths, get_animal_slices, merge_sensor_values

_MAX_DETACHED_DETECTION_TIME = np.timedelta64(2, "D")
"""A floating or handled tag stays in range no longer than this. Later detections are of a second tag, on the animal."""
_KEEP_HINT = "To keep them, name the animal in reconcile.keep_whole."


def crop_to_liberty_periods(
    detections: pd.DataFrame,
    depths: pd.DataFrame,
    stations: np.ndarray,
    animal_periods: pd.DataFrame,
    settings: Reconcile,
    log: ValidationLog,
) -> tuple[pd.DataFrame, pd.DataFrame, dict[str, pd.DataFrame]]:
    """Drop the records from outside each animal's period at liberty, as inferred from its depths.

    Detections alone never crop a record, since a resident animal and a carcass may give the same detections.

    Args:
        detections: Matched detections, sorted by animal and time.
        depths: Archival depths, sorted by animal and time.
        stations: (deployment intervals,) station names.
        animal_periods: The result of `build_animal_periods`.
        settings: The `reconcile` section of the config.
        log: Receives the notes and the dropped rows.

    Returns:
        The remaining detections, the remaining depths, and by animal the time, depth and reason of each excluded depth.
    """
    detection_slices = get_animal_slices(detections)
    depth_slices = get_animal_slices(depths)
    excluded_depths = {}
    keep_detections = np.ones(len(detections), bool)
    keep_depths = np.ones(len(depths), bool)
    has_excluded_depth = np.zeros(len(detections), bool)
    station_labels, _ = pd.factorize(stations)
    for name in sorted({*detection_slices, *depth_slices}):
        if settings.keep_whole is True or name in (settings.keep_whole or ()):
            continue
        rows = detection_slices.get(name, slice(0))
        animal_detections = detections.iloc[rows]
        times = animal_detections["time"].to_numpy()
        station_indices = station_labels[animal_detections["deployment"].to_numpy()]
        has_archive = name in depth_slices
        if not has_archive and animal_detections["depth"].isna().all():
            _flag_continuous_detection(times, station_indices, name, settings, log)
            continue

        has_date = animal_periods[["release_time", "end_time"]].reindex([name]).notna().iloc[0]
        readings = depths.iloc[depth_slices[name]] if has_archive else _extract_transmitted_readings(animal_detections)
        period = find_liberty_period(
            readings, settings.still_after, has_end_time=has_date["end_time"], from_detections=not has_archive
        )
        is_excluded = period.reasons.notna()
        excluded = readings.loc[is_excluded, ["time", "depth"]].reset_index(drop=True)
        excluded["reason"] = pd.Series(period.reasons[is_excluded], dtype="str")
        excluded_depths[name] = excluded
        for kind, message in describe_liberty_period(readings, period, _KEEP_HINT):
            log.add_note(kind, name, message)
        if has_archive:
            log.record_dropped("depths", readings[is_excluded], excluded["reason"])
            keep_depths[depth_slices[name]] = ~is_excluded
        else:
            has_excluded_depth[rows] = np.isin(times, excluded["time"])

        keep_mask = np.ones(len(times), bool)
        drop_masks = _find_detections_outside(times, station_indices, period, has_date["release_time"], name, log)
        for reason, mask in drop_masks.items():
            log.record_dropped("detections", animal_detections[mask], reason)
            keep_mask &= ~mask
        keep_detections[rows] = keep_mask
        if period.stationary_since is None:
            # The animal was alive while its depths showed movement, so only later detections are tested.
            to_test = keep_mask
            if len(readings):
                to_test = keep_mask & (times > readings["time"].to_numpy()[~is_excluded][-1])
            _flag_continuous_detection(times[to_test], station_indices[to_test], name, settings, log)
    if has_excluded_depth.any():
        detections = detections.assign(depth=detections["depth"].mask(has_excluded_depth))
    return (
        detections if keep_detections.all() else detections[keep_detections],
        depths if keep_depths.all() else depths[keep_depths],
        excluded_depths,
    )


def _extract_transmitted_readings(detections: pd.DataFrame) -> pd.DataFrame:
    """Return the depths in one animal's detections, each with the latest values of its other sensors."""
    depths = extract_transmitted_depths(detections)
    return pd.merge_asof(depths, merge_sensor_values(detections, depths), "time") if len(depths) else depths


def _find_detections_outside(
    times: np.ndarray,
    station_indices: np.ndarray,
    period: LibertyPeriod,
    has_release_time: bool,
    name: str,
    log: ValidationLog,
) -> dict[DropReason, np.ndarray]:
    """Return by reason a mask of the detections outside `period`, unless they show a second tag on a live animal."""
    drop_masks = {}
    if (
        period.start is not None
        and not has_release_time
        and len(times)
        and times[0] >= period.start - _MAX_DETACHED_DETECTION_TIME
    ):
        drop_masks[DropReason.BEFORE_ATTACHMENT] = times < period.start
    if period.end is not None and (is_later := times > period.end).any():
        ends_soon = times[-1] <= period.end + _MAX_DETACHED_DETECTION_TIME
        end_text = format_iso_utc(period.end)
        if ends_soon or (
            period.died and is_detected_at_one_station(times[is_later], station_indices[is_later], period.end)
        ):
            drop_masks[DropReason.MORTALITY if period.died else DropReason.AFTER_DETACHMENT] = is_later
            message = f"Its {is_later.sum():,} detections after {end_text} are excluded too. {_KEEP_HINT}"
            log.add_note(NoteKind.OFF_ANIMAL, name, message)
        else:
            message = (
                f"Its depths end at {end_text}, but it was detected until {format_iso_utc(times[-1])}, as a live "
                "animal that had lost its depth tag would be. These detections are kept. If it had died, give an "
                "end_time."
            )
            log.add_note(NoteKind.DETECTED_AFTER_DEPTHS, name, message)
    return drop_masks


def _flag_continuous_detection(
    times: np.ndarray, station_indices: np.ndarray, name: str, settings: Reconcile, log: ValidationLog
) -> None:
    """Log a note if the detections end with `settings.still_after` of continuous detection at one station."""
    min_duration = np.timedelta64(settings.still_after)
    if not len(times) or times[-1] - times[0] < min_duration:
        return
    start = find_continuous_detection_start(times, station_indices)
    if start is not None and times[-1] - start >= min_duration:
        log.add_note(
            NoteKind.STOPPED_MOVING,
            name,
            f"From about {format_iso_utc(start)} on it is detected continuously at one station. Detections cannot "
            "distinguish a resident from a dead animal or a shed tag, so they are kept. If you know, give that time "
            "as its end_time.",
        )
