"""Checks of an animal's input records and of the steps that processed them."""

from collections.abc import Iterator

from finpath.io.reasons import DropReason, NoteKind, classify_drop_reason
from finpath.report.formatting import format_count, select_preferred_algorithm
from finpath.report.quality.warning import (
    ALL_RESULTS,
    SPATIAL_RESULTS,
    QualityWarning,
    ResultKind,
    Severity,
    Thresholds,
)
from finpath.report.run_results import RunResults
from finpath.results import schema
from finpath.spaceuse.sample_size import MIN_RECORDS
from finpath.study.index import AnimalEntry

_DROPPED_THRESHOLDS = Thresholds(caution=0.05, unreliable=0.25)
_SEVERITY_AND_TITLE_BY_NOTE = {
    NoteKind.STOPPED_MOVING: (Severity.UNRELIABLE, "The tag may have stopped moving"),
    NoteKind.MORTALITY: (Severity.NOTE, "Its record was cut where the animal died or lost the tag"),
    NoteKind.DETECTED_AFTER_DEPTHS: (Severity.CAUTION, "Heard after its depth tag came off"),
    NoteKind.OFF_ANIMAL: (Severity.NOTE, "Time on deck or afloat was left out"),
    NoteKind.DEPTH_SPIKES: (Severity.NOTE, "Impossible depth readings were left out"),
    NoteKind.AFTER_BATTERY_END: (Severity.CAUTION, "Heard after its battery should have died"),
    NoteKind.IN_ASSUMED_WATER: (Severity.CAUTION, "Heard where the water was assumed"),
    NoteKind.RELEASE_NOT_USED: (Severity.CAUTION, "Its release position was not used"),
    NoteKind.DEPTHS_WITHOUT_DETECTIONS: (Severity.NOTE, "Depths but no detections"),
    NoteKind.ISOLATED_DETECTIONS: (Severity.NOTE, "Lone detections, which may be false"),
    NoteKind.RELEASE_MOVED: (Severity.NOTE, "Its release was moved to water"),
}
_LOSSLESS_DROP_REASONS = {
    DropReason.DUPLICATE,
    DropReason.DUPLICATE_DEPLOYMENT,
    DropReason.DUPLICATE_OF_NEXT_ANIMAL,
    DropReason.SIMULTANEOUS_READING,
    DropReason.RELEASE_ROW,
    DropReason.NO_DEPTH,
    DropReason.FAST_LOG,
    DropReason.TAG_NOT_DEPLOYED,
    DropReason.BEFORE_RELEASE,
    DropReason.AFTER_CAPTURE,
    DropReason.AFTER_END_TIME,
    DropReason.BEFORE_ATTACHMENT,
    DropReason.AFTER_DETACHMENT,
    DropReason.MORTALITY,
    DropReason.PREDATION,
}
"""Dropping a record for these reasons loses no information about the animal's time at liberty."""


def check_failed_steps(results: RunResults, animal: AnimalEntry) -> Iterator[QualityWarning]:
    """Warn of each failed step. A failed algorithm is severe if it would have been the preferred one."""
    for row in results.select_records(schema.STATUS, animal.name, status="failed"):
        step = row["algorithm"]
        is_preferred = select_preferred_algorithm([step, results.preferred_algorithms.get(animal.name, "")]) == step
        severity = Severity.UNRELIABLE if is_preferred else Severity.NOTE
        yield QualityWarning(severity, f"A step failed: {step}", row["reason"])


def check_notes(results: RunResults, animal: AnimalEntry) -> Iterator[QualityWarning]:
    """Convert the notes of input validation that concern an animal's results to warnings."""
    for note in results.select_records(schema.NOTES, animal.name):
        if note["kind"] in _SEVERITY_AND_TITLE_BY_NOTE:
            severity, title = _SEVERITY_AND_TITLE_BY_NOTE[note["kind"]]
            affects = ALL_RESULTS if note["kind"] == NoteKind.STOPPED_MOVING else SPATIAL_RESULTS
            yield QualityWarning(severity, title, note["message"], affects)


def check_dropped_records(results: RunResults, animal: AnimalEntry) -> Iterator[QualityWarning]:
    """Warn of dropped detections and depths, by the fraction of the animal's information that they held."""
    dropped_counts = results.dropped_counts[results.dropped_counts["animal"] == animal.name]
    for input_name, noun, used_count, affects in (
        ("detections", "detection", animal.detections, SPATIAL_RESULTS),
        ("depths", "depth", animal.depths, ALL_RESULTS),
    ):
        rows = dropped_counts[dropped_counts["input"] == input_name].to_dict("records")
        if not rows:
            continue
        lost_count = sum(
            row["records"] for row in rows if classify_drop_reason(row["reason"]) not in _LOSSLESS_DROP_REASONS
        )
        reasons = "; ".join(f"{row['reason']} ({row['records']:,})" for row in rows)
        yield QualityWarning(
            _DROPPED_THRESHOLDS.classify(lost_count / max(lost_count + used_count, 1)),
            f"{format_count(sum(row['records'] for row in rows), noun)} set aside",
            f"Why: {reasons}.",
            affects,
        )


def check_sample_size(results: RunResults, animal: AnimalEntry) -> Iterator[QualityWarning]:
    """Warn if an animal has too few records, or too little mapped time."""
    if animal.name not in results.insufficient_for_maps:
        return
    # If centres of activity replace a failed algorithm, their mapped time understates the record's length.
    if any(warning.severity == Severity.UNRELIABLE for warning in check_failed_steps(results, animal)):
        return
    record_count = animal.detections + animal.depths
    yield QualityWarning(
        Severity.INSUFFICIENT_DATA,
        f"Only {format_count(record_count, 'record')}" if record_count < MIN_RECORDS else "Mapped for under a day",
        "That is a snapshot, not a home range, and is left out of the findings and the groups' means.",
        SPATIAL_RESULTS if animal.name in results.insufficient_for_residency else ResultKind.MAP,
    )
