"""The reachability check for a whole study: drop unreachable detections, or report an error if there are too many."""

import numpy as np
import pandas as pd

from finpath.config.settings import Config
from finpath.files import format_iso_utc
from finpath.grid.grid import Grid
from finpath.grid.grid_spec import round_cell_size
from finpath.io.reasons import DropReason, NoteKind
from finpath.io.validation_log import MAX_NEGLIGIBLE_RECORDS, ValidationLog, format_location
from finpath.qc.diagnostics import CheckedDetections, UnreachableDiagnosis
from finpath.qc.reachability_checker import DetectionSequence, ReachabilityChecker, Release
from finpath.qc.time_series import get_animal_slices


def drop_unreachable(
    detections: pd.DataFrame,
    deployment_intervals: pd.DataFrame,
    grid: Grid,
    releases: dict[str, Release],
    first_depth_times: dict[str, np.datetime64],
    config: Config,
    log: ValidationLog,
) -> pd.DataFrame:
    """Drop the detections that an animal could not have reached through water in time.

    If they exceed the fraction `reconcile.stop_above`, an error with the likely cause is logged.

    Args:
        detections: Matched detections, sorted by animal and time.
        deployment_intervals: receiver, station, x and y (metres, in the grid's coordinates).
        grid: The study's grid.
        releases: By animal, the releases that have a position.
        first_depth_times: By animal, the start of its archival record, which is the origin of its time steps.
        config: The study's settings.
        log: Receives the errors, notes and dropped rows.

    Returns:
        The remaining detections.
    """
    if config.reconcile.unreachable == "keep" or not (config.detection and config.movement and len(detections)):
        return detections
    interval_indices = detections["deployment"].to_numpy()
    used_intervals = np.flatnonzero(np.bincount(interval_indices))
    # The checker treats all deployments at one position as one receiver.
    used_xy = deployment_intervals[["x", "y"]].to_numpy()[used_intervals]
    receiver_xy, inverse = np.unique(used_xy, axis=0, return_inverse=True)
    interval_to_receiver = np.zeros(len(deployment_intervals), np.int32)
    interval_to_receiver[used_intervals] = inverse.ravel()
    checker = ReachabilityChecker(grid, receiver_xy, config.detection.range, config.movement.mobility, config.time_step)

    times = detections["time"].to_numpy()
    has_depth = detections["depth"].notna().to_numpy()
    files = detections["file"].astype("category").cat
    keep_mask = np.ones(len(detections), bool)
    is_disconnected = np.zeros(len(detections), bool)
    checked_animals = []
    disconnection_messages = []
    for name, rows in get_animal_slices(detections).items():
        sequence = DetectionSequence(
            times=times[rows],
            receiver_indices=interval_to_receiver[interval_indices[rows]],
            has_depth=has_depth[rows],
            origin=first_depth_times.get(name),
            release=releases.get(name),
        )
        is_reachable = checker.find_reachable(sequence)
        keep_mask[rows] = is_reachable
        checked_animals.append(CheckedDetections(name, sequence, is_reachable, files.codes.to_numpy()[rows]))
        if not is_reachable.all():
            is_disconnected[rows] = _find_disconnected(sequence, is_reachable, checker)
            log.add_note(NoteKind.UNREACHABLE, name, _describe_dropped(sequence.times, is_reachable))
        if is_disconnected[rows].any():
            message = _describe_disconnection(
                name, detections.iloc[rows], is_reachable, is_disconnected[rows], deployment_intervals, grid
            )
            disconnection_messages.append(message)
            log.add_note(NoteKind.DISCONNECTED_WATER, name, message)

    labels = _build_receiver_labels(deployment_intervals.iloc[used_intervals], interval_to_receiver[used_intervals])
    diagnosis = UnreachableDiagnosis(checked_animals, checker, grid, config, labels, list(map(str, files.categories)))
    max_dropped = max(MAX_NEGLIGIBLE_RECORDS, config.reconcile.stop_above * len(detections))
    is_dropped = ~keep_mask
    is_too_far = is_dropped & ~is_disconnected
    if is_disconnected.sum() > max_dropped:
        log.add_problems(disconnection_messages)
    elif is_dropped.sum() > max_dropped:
        example = format_location(detections.iloc[is_too_far.argmax()])
        hint = diagnosis.build_hint(int(is_disconnected.sum()) / len(detections))
        log.problems.append(
            f"{is_dropped.sum():,} of {len(detections):,} detections ({is_dropped.mean():.1%}) could not be reached "
            f"through water in time, such as {example}. That is too many to be false. {hint}"
        )
    elif is_too_far.sum() > MAX_NEGLIGIBLE_RECORDS and diagnosis.candidate_causes:
        message = f"{is_too_far.sum():,} detections were unreachable. {' '.join(diagnosis.candidate_causes)}"
        log.add_note(NoteKind.SUSPECTED_CAUSE, "study", message)
    log.record_dropped("detections", detections[is_disconnected], DropReason.DISCONNECTED_RECEIVER)
    log.record_dropped("detections", detections[is_too_far], DropReason.UNREACHABLE_DETECTION)
    return detections if keep_mask.all() else detections[keep_mask]


def _build_receiver_labels(deployment_intervals: pd.DataFrame, receiver_indices: np.ndarray) -> list[str]:
    """Return a label for each receiver index, which names up to three of the receivers deployed at that position."""
    names = deployment_intervals[["receiver", "station"]].astype(str)
    labels = names["receiver"].mask(
        names["station"] != names["receiver"], names["receiver"] + " at " + names["station"]
    )
    return labels.groupby(receiver_indices).agg(lambda group: " and ".join(sorted(set(group))[:3])).tolist()


def _find_disconnected(sequence: DetectionSequence, keep_mask: np.ndarray, checker: ReachabilityChecker) -> np.ndarray:
    """Return a mask of the dropped detections that no water connects to the release, or else to the kept detections."""
    travel = checker.travel
    if sequence.release:
        occupied_sets = [checker.find_release_cell(sequence.release)]
    else:
        occupied_sets = [travel.range_cells[index] for index in np.unique(sequence.receiver_indices[keep_mask])]
    components = set().union(*map(travel.get_components, occupied_sets))
    disconnected_receivers = [
        index
        for index in np.unique(sequence.receiver_indices[~keep_mask])
        if components.isdisjoint(travel.get_components(travel.range_cells[index]))
    ]
    return ~keep_mask & np.isin(sequence.receiver_indices, disconnected_receivers)


def _describe_dropped(times: np.ndarray, keep_mask: np.ndarray) -> str:
    dropped_times = times[~keep_mask]
    return (
        f"{len(dropped_times):,} of its {len(times):,} detections were dropped, the first at "
        f"{format_iso_utc(dropped_times[0])}."
    )


def _describe_disconnection(
    name: str,
    detections: pd.DataFrame,
    keep_mask: np.ndarray,
    is_disconnected: np.ndarray,
    deployment_intervals: pd.DataFrame,
    grid: Grid,
) -> str:
    first_row = is_disconnected.argmax()
    receivers = deployment_intervals["receiver"].to_numpy()[detections["deployment"]]
    kept_rows = np.flatnonzero(keep_mask)
    reference = "its release"
    if len(kept_rows):
        reference = f"receiver {receivers[kept_rows[np.abs(kept_rows - first_row).argmin()]]}"
    return (
        f"{format_location(detections.iloc[first_row])}: animal {name} was detected at receiver "
        f"{receivers[first_row]}, which no water joins to {reference} on this grid ({is_disconnected.sum():,} such "
        f"detections). If a narrow channel joins them, try grid.cell_size: {round_cell_size(grid.cell_size / 2):g}, "
        "with a finer bathymetry or the channel drawn in inputs.water. If the route lies outside the grid, widen "
        "grid.bounds."
    )
