"""`finpath check`: a summary of a study's inputs, its dropped records and the estimated cost of a run."""

from collections import defaultdict
from collections.abc import Sequence

from finpath.behaviour.classifier import read_classifier
from finpath.behaviour.user_tables import read_daily_features, read_positions
from finpath.config.fields import format_duration
from finpath.config.settings import Config
from finpath.errors import InputError
from finpath.grid.limits import validate_max_step_cells
from finpath.io.validation_log import ValidationLog
from finpath.jobs.plan import AlgorithmsByAnimal, estimate_results_megabytes, estimate_run_costs
from finpath.model.stencil import compute_max_step_cells
from finpath.qc.time_series import check_sampling_interval
from finpath.study.applicability import plan_algorithms
from finpath.study.build import build_study
from finpath.study.index import StudyIndex
from finpath.study.store import build_index
from finpath.study.study import Study

_MAX_NOTES_PER_KIND = 5
_MAX_LISTED_ITEMS = 30
"""The maximum number of animals, or of files, in one list."""
_SLOW_JOB_SECONDS = 1800
_BEHAVIOUR_FILE_READERS = {
    "classifier": read_classifier,
    "positions": read_positions,
    "daily_features": read_daily_features,
}


def check_study(config: Config) -> str:
    """Read and reconcile all inputs as a run would, without writing anything.

    Args:
        config: The study's settings.

    Returns:
        The text that `finpath check` prints.

    Raises:
        InputError: With all the errors in the inputs.
    """
    validation_log = ValidationLog([])
    study = None
    with validation_log.collect_problems():
        study = build_study(config)
    for setting, read_file in _BEHAVIOUR_FILE_READERS.items():
        if path := getattr(config.behaviour, setting, None):
            with validation_log.collect_problems():
                read_file(path)
    if study and study.site and config.movement and _has_step_size_limit(config):
        with validation_log.collect_problems():
            validate_max_step_cells(compute_max_step_cells(config.movement.mobility, study.site.grid.cell_size))
    if validation_log.problems or study is None:
        raise InputError(*validation_log.problems)
    return _describe_study(study, config)


def _has_step_size_limit(config: Config) -> bool:
    """Return whether the exact solver will run on the grid's own cells. With persistent errors it merges cells."""
    uses_pf = config.algorithms is None or any(algorithm.is_pf for algorithm in config.algorithms)
    return uses_pf and config.solver == "exact" and config.errors == "independent"


def _describe_study(study: Study, config: Config) -> str:
    index = build_index(study)
    algorithms_by_animal = plan_algorithms(study, config).algorithms
    sections = {
        "Records": _describe_records(study),
        "Grid": _describe_grid(study, index),
        f"Animals, on steps of {format_duration(config.time_step)}": _describe_animals(index, algorithms_by_animal),
        "Notes": _describe_notes(study, config),
        "Estimate": _describe_costs(config, index, algorithms_by_animal),
    }
    paragraphs = ["\n  ".join([title, *lines]) for title, lines in sections.items() if lines]
    return "\n\n".join([*paragraphs, "The study is ready to run."])


def _describe_records(study: Study) -> list[str]:
    """Count the records by input, and the dropped records by reason, by animal and by file."""
    rows = [(row.input, f"{row.read:,}", f"{row.used:,}", f"{row.dropped:,}") for row in study.counts.itertuples()]
    lines = _align_columns([("input", "read", "used", "dropped"), *rows])

    for reason, dropped in study.dropped.groupby("reason", observed=True):
        example = dropped.iloc[0]
        lines.append(f"{len(dropped):,} dropped, such as {example['file']}, line {example['line']}: {reason}")

    dropped_observations = study.dropped[study.dropped["input"].isin(["detections", "depths"])]
    counts_by_animal = dropped_observations["animal"].value_counts()
    counts_by_animal = counts_by_animal[counts_by_animal > 0].head(_MAX_LISTED_ITEMS)
    if len(counts_by_animal):
        lines.append(
            "Dropped, by animal: " + ", ".join(f"{name} {count:,}" for name, count in counts_by_animal.items())
        )

    # An input that has only one file is already covered by the table above.
    files = study.files[study.files.duplicated("input", keep=False)].sort_values("dropped", ascending=False)
    for row in files.head(_MAX_LISTED_ITEMS).itertuples():
        lines.append(f"{row.file}: {row.read:,} read, {row.dropped:,} dropped")
    return lines


def _describe_grid(study: Study, index: StudyIndex) -> list[str]:
    if study.site is None:
        return ["None: a study with only depths produces behaviour results, and no positions."]
    grid = study.site.grid
    row_count, column_count = grid.shape
    crs_name = grid.crs if len(grid.crs) < 30 else "a local projection"
    lines = [
        f"{row_count:,} rows × {column_count:,} columns of {grid.cell_size:g} m in {crs_name}; "
        f"{index.water_cells:,} cells are water.",
        f"Bounds: [{', '.join(f'{edge:.0f}' for edge in grid.bounds)}].",
    ]
    if boundary_cell_count := grid.open_boundary.sum():
        lines.append(
            f"{boundary_cell_count:,} water cells meet the edge or no-data, where an animal could leave the map."
        )
    return lines


def _describe_animals(index: StudyIndex, algorithms_by_animal: AlgorithmsByAnimal) -> list[str]:
    rows = [("animal", "detections", "depths", "steps", "first", "last", "monitored until", "algorithms")]
    for animal in index.animals[:_MAX_LISTED_ITEMS]:
        end_date = (animal.monitored_until or "").partition("T")[0]
        rows.append(
            (
                animal.name,
                f"{animal.detections:,}",
                f"{animal.depths:,}",
                f"{animal.steps:,}",
                animal.first or "",
                animal.last or "",
                f"{end_date} ({animal.monitoring_ends_by})",
                " ".join(algorithms_by_animal[animal.name]) or "none",
            )
        )
    return _align_columns(rows) + _describe_omitted(len(index.animals) - _MAX_LISTED_ITEMS)


def _describe_notes(study: Study, config: Config) -> list[str]:
    notes_by_kind = defaultdict(list)
    for note in study.notes.itertuples():
        notes_by_kind[note.kind].append(f"{note.kind}, {note.subject}: {note.message}")
    for name, animal in study.animals.items():
        if message := check_sampling_interval(animal.depths, config.behaviour):
            notes_by_kind["too coarse"].append(f"too coarse, {name}: {message}")
    lines = []
    for notes in notes_by_kind.values():
        lines += notes[:_MAX_NOTES_PER_KIND] + _describe_omitted(len(notes) - _MAX_NOTES_PER_KIND)
    return lines


def _describe_costs(config: Config, index: StudyIndex, algorithms_by_animal: AlgorithmsByAnimal) -> list[str]:
    costs = estimate_run_costs(config, index, algorithms_by_animal).values()
    total_seconds = sum(cost.seconds for cost in costs)
    max_seconds = max(cost.seconds for cost in costs)
    max_gigabytes = max(cost.megabytes for cost in costs) / 1000
    lines = [
        f"Time: about {_format_seconds(total_seconds)} on one core, from files to report; the longest job takes "
        f"{_format_seconds(max_seconds)}. The first run after installing also compiles, for a minute or two.",
        f"Memory: about {max_gigabytes:.1f} GB for the largest job.",
        f"Disk: about {estimate_results_megabytes(config, index, algorithms_by_animal):,.0f} MB of results.",
    ]
    if max_seconds > _SLOW_JOB_SECONDS and config.errors == "independent":
        lines.append("Doubling grid.cell_size makes the exact solver about 6 times faster. Or try solver: particles.")
    return lines


def _format_seconds(seconds: float) -> str:
    """Format a duration in the largest unit in which it is at least 2."""
    for unit, unit_seconds in (("days", 86400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * unit_seconds:
            return f"{seconds / unit_seconds:,.0f} {unit}"
    return f"{seconds:.0f} seconds"


def _describe_omitted(omitted_count: int) -> list[str]:
    return [f"... and {omitted_count:,} more"] if omitted_count > 0 else []


def _align_columns(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip() for row in rows]
