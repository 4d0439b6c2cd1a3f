"""Checks of the precision of area used and residency, and of the time and area that they cover."""

from collections.abc import Iterator

import numpy as np

from finpath.config.algorithm import Algorithm
from finpath.report.formatting import (
    MIN_REPORTED_FRACTION,
    format_days,
    format_duration,
    format_list,
    format_percent,
    get_unmonitored_days,
    is_missing,
)
from finpath.report.quality.warning import QualityWarning, ResultKind, Severity, Thresholds
from finpath.report.run_results import RunResults
from finpath.results import schema
from finpath.results.schema import EstimateSummary
from finpath.study.index import AnimalEntry

_UNMAPPED_THRESHOLDS = Thresholds(caution=0.5)
_UNKNOWN_THRESHOLDS = Thresholds(caution=0.1, unreliable=0.5)
_OFF_GRID_THRESHOLDS = Thresholds(caution=0.1, unreliable=0.5)
_LOST_THRESHOLDS = Thresholds(caution=0.25)
_UNMONITORED_THRESHOLDS = Thresholds(caution=0.25)
_MIN_REPORTED_LOST_FRACTION = 0.05
_MIN_REPORTED_OFF_GRID_FRACTION = 0.01
_MAX_RESIDENCY_INTERVAL_WIDTH = 0.35
_MAX_AREA_UPPER_RATIO = 3
_MAX_CELLS_PER_STEP = 0.25
_EDGE_TAIL_FRACTION = 0.01
"""A map reaches the grid's edge if the smallest area that holds all but this fraction of it does."""


def check_area_used(results: RunResults, animal: AnimalEntry) -> Iterator[QualityWarning]:
    """Warn if the area used has a wide interval, or consists of cells that were seldom revisited."""
    algorithm = results.preferred_algorithms.get(animal.name)
    for row in results.select_records(schema.MAPS, animal.name, kind="whole", algorithm=algorithm):
        if row["used95_upper"] > _MAX_AREA_UPPER_RATIO * row["used95_km2"] > 0:
            detail = "The data fit both a small range and a much larger one, so go by the interval."
            yield QualityWarning(Severity.CAUTION, "The area has a wide interval", detail, ResultKind.MAP)
        if row["used95_km2"] > _MAX_CELLS_PER_STEP * row["steps"] * results.grid.cell_size**2 / 1e6:
            yield QualityWarning(
                Severity.CAUTION,
                "The area used is only the water along its path",
                "It seldom came back to a cell, so the area would grow with a longer record or larger cells.",
                ResultKind.MAP,
            )


def check_residency(results: RunResults, animal: AnimalEntry) -> Iterator[QualityWarning]:
    """Warn if residency has wide intervals, counts the animal as lost, or ends early for lack of a battery life."""
    algorithm = results.preferred_algorithms.get(animal.name)
    rows = results.select_records(schema.RESIDENCY, animal.name, algorithm=algorithm)
    if not rows:
        return
    if uncertain_zones := [row["zone"] for row in rows if row["upper"] - row["lower"] > _MAX_RESIDENCY_INTERVAL_WIDTH]:
        detail = f"The data leave its time in {format_list(uncertain_zones, 4)} open, so go by the interval."
        yield QualityWarning(Severity.CAUTION, "A share has a wide interval", detail, ResultKind.RESIDENCY)
    # The remaining columns are equal for all zones.
    row = rows[0]
    lost_fraction = row.get("lost_share", 0)
    if lost_fraction >= _MIN_REPORTED_LOST_FRACTION:
        yield QualityWarning(
            _LOST_THRESHOLDS.classify(lost_fraction),
            f"Counted as lost for {format_percent(lost_fraction)} of the time",
            "A lost animal (dead, caught or without its tag) is in no zone. That is inferred from silence and a usual "
            "rate of loss, and it may instead have lived on out of range.",
            ResultKind.RESIDENCY,
        )
    if unmonitored_days := get_unmonitored_days(row):
        yield QualityWarning(
            _UNMONITORED_THRESHOLDS.classify(unmonitored_days / (unmonitored_days + row["monitored_days"])),
            "The tag's life is not known",
            f"So its shares stop {format_days(unmonitored_days)} before the study's end. If it left for good with a "
            "working tag, they are too high. Give tag_life.",
            ResultKind.RESIDENCY,
        )


def check_time_coverage(results: RunResults, summary: EstimateSummary) -> Iterator[QualityWarning]:
    """Warn of time in absences and unsolved gaps, and of positions that use no detections."""
    step_seconds = summary["step_seconds"]
    uses_detections = Algorithm(summary["algorithm"]).uses_detections
    absent_fraction = summary.get("share_absent", 0)
    if absent_fraction >= MIN_REPORTED_FRACTION:
        yield QualityWarning(
            _UNMAPPED_THRESHOLDS.classify(absent_fraction),
            f"The map leaves out {format_percent(absent_fraction)} of the time",
            f"That is {format_duration(absent_fraction * summary['monitored_steps'] * step_seconds)} of absences, when "
            "it may have used other water. Its track, visits and time in zones run through them.",
            ResultKind.MAP,
        )
    if unknown_fraction := summary["unknown_steps"] / (summary["steps"] + summary["unknown_steps"]):
        yield QualityWarning(
            _UNMAPPED_THRESHOLDS.classify(unknown_fraction),
            f"The map leaves out {format_percent(unknown_fraction)} of the time",
            f"That is {format_duration(summary['unknown_steps'] * step_seconds)} of long gaps in its "
            f"{'detections' if uses_detections else 'depths'}. It may have used other water then.",
            ResultKind.MAP,
        )
        residency_row = results.find_record(schema.RESIDENCY, summary["animal"], algorithm=summary["algorithm"])
        if residency_row and is_missing(residency_row.get("monitored_days")):
            yield QualityWarning(
                _UNKNOWN_THRESHOLDS.classify(unknown_fraction),
                f"Whereabouts unknown for {format_percent(unknown_fraction)} of the time",
                "Its shares describe only the rest, and could be off by as much.",
                ResultKind.RESIDENCY,
            )
    if not uses_detections:
        detail = "No detection anchors these positions, and many places have the same depth."
        yield QualityWarning(Severity.CAUTION, "Placed without detections", detail)


def check_grid_extent(results: RunResults, animal: AnimalEntry, summary: EstimateSummary) -> Iterator[QualityWarning]:
    """Warn of time that was, or could have been, spent off the grid."""
    if "share_off_grid" in summary:
        off_grid_fraction = summary["share_off_grid"]
        if off_grid_fraction >= _MIN_REPORTED_OFF_GRID_FRACTION:
            yield QualityWarning(
                _OFF_GRID_THRESHOLDS.classify(off_grid_fraction),
                f"Probably off the map for {format_percent(off_grid_fraction)} of the time",
                "That time is in no zone, and its range describes only the rest. A wider map would follow it further.",
                ResultKind.MAP,
            )
        return

    # This model cannot leave the grid, so only an upper bound is known.
    max_fraction = summary["share_could_be_outside"]
    if not max_fraction:
        return
    estimate_directory = schema.get_estimate_directory(animal.folder, summary["algorithm"])
    pou = np.nan_to_num(results.reader.read_map(f"{estimate_directory}/{schema.POU}"))
    max_boundary_value = pou[results.grid.open_boundary].max(initial=0)
    reaches_edge = pou[pou <= max_boundary_value].sum() > _EDGE_TAIL_FRACTION
    severity = _OFF_GRID_THRESHOLDS.classify(max_fraction)
    detail = "For that share of the mapped time it could, at full speed, have been beyond the mapped water. "
    if reaches_edge:
        detail += "Its map reaches the edge and assumes that it stayed, so its range and time in zones may be wrong."
    else:
        detail += "This is a worst case: its map keeps clear of the edge."
        severity = Severity(max(severity - 1, Severity.NOTE))
    yield QualityWarning(
        severity, f"Could have been off the map for {format_percent(max_fraction)} of the time", detail
    )
