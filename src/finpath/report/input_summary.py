"""Summaries of the records read and dropped and the steps skipped and failed, whose size is independent of theirs."""

from dataclasses import dataclass
from pathlib import PurePath
from typing import NamedTuple

from finpath.report.run_results import Row, RunResults
from finpath.results import schema
from finpath.study.store import read_dropped, read_files


class DroppedByReason(NamedTuple):
    """The records dropped for one reason, with the location of an example."""

    reason: str
    record_count: int
    file_name: str
    line_number: int


class DroppedByAnimal(NamedTuple):
    """The detections and depths dropped from one animal."""

    animal: str
    record_count: int
    reasons: list[Row]
    """Its rows of `RunResults.dropped_counts`."""


class StepGroup(NamedTuple):
    """Animals for which the same steps failed, or were skipped, for the same reason."""

    animals: list[str]
    steps: tuple[str, ...]
    reason: str


@dataclass(frozen=True)
class InputSummary:
    """The tables of the page's section on the data."""

    record_counts: dict[str, dict[str, int]]
    """The numbers `read`, `used` and `dropped`, for each input that has records."""
    dropped_by_reason: list[DroppedByReason]
    dropped_by_animal: list[DroppedByAnimal]
    files: list[Row]
    """The rows of inputs/files.csv, by descending number dropped, with file names in place of paths."""
    notes_by_kind: dict[str, list[Row]]
    failed_steps: list[StepGroup]
    skipped_steps: list[StepGroup]


def summarise_inputs(results: RunResults) -> InputSummary:
    """Summarise the run's validation log and status.csv."""
    notes_by_kind: dict[str, list[Row]] = {}
    for note in results.select_records(schema.NOTES):
        notes_by_kind.setdefault(note["kind"], []).append(note)
    files = read_files(results.study_directory).sort_values("dropped", ascending=False, kind="stable")
    return InputSummary(
        record_counts={kind: counts for kind, counts in results.index.records.items() if counts["read"]},
        dropped_by_reason=_count_dropped_by_reason(results),
        dropped_by_animal=[
            DroppedByAnimal(str(animal), int(rows["records"].sum()), rows.to_dict("records"))
            for animal, rows in results.dropped_counts.groupby("animal", observed=True, sort=False)
        ],
        files=[row | {"file": PurePath(row["file"]).name} for row in files.to_dict("records")],
        notes_by_kind=notes_by_kind,
        failed_steps=_group_steps(results, "failed"),
        skipped_steps=_group_steps(results, "skipped"),
    )


def _count_dropped_by_reason(results: RunResults) -> list[DroppedByReason]:
    lines = read_dropped(results.study_directory).groupby(["reason", "file"], observed=True)["line"]
    by_file = lines.agg(record_count="size", first_line="min").reset_index()
    counts = []
    for reason, rows in by_file.groupby("reason", observed=True):
        file_name = PurePath(rows["file"].iloc[0]).name
        counts.append(
            DroppedByReason(str(reason), int(rows["record_count"].sum()), file_name, rows["first_line"].iloc[0])
        )
    return sorted(counts, key=lambda row: -row.record_count)


def _group_steps(results: RunResults, status: str) -> list[StepGroup]:
    steps_by_animal_and_reason: dict[tuple[str, str], list[str]] = {}
    for row in results.select_records(schema.STATUS, status=status):
        steps_by_animal_and_reason.setdefault((row["animal"], row["reason"]), []).append(row["algorithm"])
    animals_by_steps_and_reason: dict[tuple[tuple[str, ...], str], list[str]] = {}
    for (animal, reason), steps in steps_by_animal_and_reason.items():
        animals_by_steps_and_reason.setdefault((tuple(steps), reason), []).append(animal or "The study")
    return [StepGroup(animals, steps, reason) for (steps, reason), animals in animals_by_steps_and_reason.items()]
