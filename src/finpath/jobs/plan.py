"""The jobs that a study requires, their costs and dependencies, and which of them a failure blocks."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, TypedDict

from finpath.config import Config
from finpath.config.algorithm import Algorithm
from finpath.files import read_json
from finpath.jobs import cost
from finpath.jobs.cost import BASE_MEGABYTES, MINIMUM_COST, STARTUP_SECONDS, Cost
from finpath.jobs.settings import needs_fit
from finpath.jobs.status import StatusRow
from finpath.spaceuse.job_settings import estimate_space_use_memory_mb
from finpath.study.index import AnimalEntry, StudyIndex, read_index

PLAN_FILE = "plan.json"
"""The output of the `study` checkpoint, in the study directory."""
TRACK_RULES = ("coa", "acdc", "track")
PLANNED_RULES = (
    *("fit", "validate", *TRACK_RULES, "sensitivity_track", "sensitivity_study"),
    *("behaviour_interval", "behaviour_features", "behaviour_clusters"),
    *("space_use_acdc", "space_use_track", "space_use_behaviour", "space_use_study"),
    *("sensors", "report_animal", "report_study", "report_behaviour"),
)
"""The rules whose outputs a full run requests before it writes status.csv."""
_SENSITIVITY_VARIANT_COUNT = 4
_AGGREGATED_RULES = {"behaviour_clusters": "behaviour_features", "sensitivity_study": "sensitivity_track"}
"""Each key is a rule that is blocked only if every job of the rule that it aggregates has failed or is blocked."""

type AlgorithmsByAnimal = Mapping[str, Sequence[Algorithm]]
"""The algorithms that apply to each animal, by the animal's name."""


class StoredPlan(TypedDict):
    """The content of `PLAN_FILE`."""

    algorithms: dict[str, list[str]]
    """The algorithms that apply to each animal, by the animal's name."""
    skipped: list[Sequence[str]]
    """A `StatusRow` for each requested algorithm that does not apply to an animal."""
    inputs: dict[str, str]
    """The digest of each input file, by path."""
    digests: dict[str, str]
    """The digest of the data that each animal's tracks use, by the animal's name."""
    digest: str
    """The digest of the data that the fit uses."""


class JobKey(NamedTuple):
    """The rule and wildcards that identify a job.

    Attributes:
        rule: The rule's name. AC and DC jobs have `acdc`, the rule that theirs inherit from.
        animal: The animal's slug, or "" for a job that covers the whole study.
        algorithm: The algorithm, or "" if the rule has no such wildcard.
    """

    rule: str
    animal: str = ""
    algorithm: str = ""


class JobPlan:
    """The graph of the jobs that follow the `study` checkpoint.

    Attributes:
        config: The run's settings.
        index: The index of the stored study.
        animals: The index's entries, by animal slug.
        costs: Each job's estimated cost. A job comes after its dependencies.
        dependencies: The jobs that must succeed before each job can run, whether directly or indirectly.
        requires_fit: Whether any planned algorithm has parameters to fit.
    """

    def __init__(self, config: Config, index: StudyIndex, algorithms_by_animal: AlgorithmsByAnimal) -> None:
        self.config = config
        self.index = index
        self.animals = {animal.folder: animal for animal in index.animals}
        self.costs: dict[JobKey, Cost] = {}
        self.dependencies: dict[JobKey, list[JobKey]] = {}
        self._jobs_by_rule_and_animal: dict[tuple[str, str], list[JobKey]] = defaultdict(list)
        self._study_level_seconds = cost.estimate_study_level_seconds(index)

        algorithms = {algorithm for applicable in algorithms_by_animal.values() for algorithm in applicable}
        self._fitted_algorithms = {algorithm for algorithm in algorithms if needs_fit(config, algorithm)}
        self.requires_fit = bool(self._fitted_algorithms)

        self._add_job(JobKey("fit"), cost.estimate_fit_cost(config, index) if self.requires_fit else MINIMUM_COST)
        if self._requires_validation(algorithms):
            self._add_job(JobKey("validate"), cost.estimate_fit_cost(config, index))
        animals_with_depths = [animal for animal in index.animals if animal.depths]
        if config.behaviour and animals_with_depths:
            self._add_behaviour_jobs(animals_with_depths, len(config.behaviour.thinning))
        for animal in index.animals:
            self._add_position_jobs(animal, algorithms_by_animal[animal.name])
        if self.get_jobs("sensitivity_track"):
            self._add_job(JobKey("sensitivity_study"), MINIMUM_COST)
        if index.has_site:
            self._add_summary_job("space_use_study", index.animals)
            self._add_summary_job("report_study", index.animals)
        self._add_sensors_job()
        self._add_summary_job("report_page", index.animals)

    def get_jobs(self, rule: str, animal_slug: str = "") -> list[JobKey]:
        """Return the jobs of `rule` for one animal, or all its jobs if `animal_slug` is empty."""
        return self._jobs_by_rule_and_animal[rule, animal_slug]

    def find_failed_or_blocked(self, get_failure_reason: Callable[[JobKey], str]) -> dict[JobKey, StatusRow | None]:
        """Find the jobs that failed, and those that cannot run as a result.

        Args:
            get_failure_reason: Returns why a job failed, or "" if it did not.

        Returns:
            Each such job's row in status.csv. A blocked job has None, unless it is a track.
        """
        reasons = {job: reason for job in self.costs if (reason := get_failure_reason(job))}
        rows: dict[JobKey, StatusRow | None] = {}
        for job, dependencies in self.dependencies.items():
            aggregated_jobs = self.get_jobs(_AGGREGATED_RULES.get(job.rule, ""))
            has_nothing_to_aggregate = bool(aggregated_jobs) and all(other in rows for other in aggregated_jobs)
            is_blocked = has_nothing_to_aggregate or any(dependency in rows for dependency in dependencies)
            if is_blocked and job.rule in TRACK_RULES:
                # A track's only dependency is the fit.
                reason = f"its parameters could not be fitted: {reasons.get(JobKey('fit'))}"
                rows[job] = self.build_status_row(job, reason)
            elif is_blocked:
                rows[job] = None
            elif job in reasons:
                rows[job] = self.build_status_row(job, reasons[job])
        return rows

    def build_status_row(self, job: JobKey, failure_reason: str = "") -> StatusRow:
        """Build the job's row in status.csv: `failed` if there is a `failure_reason`, and otherwise `done`."""
        stage = "" if job.rule in TRACK_RULES else job.rule.replace("_", " ")
        return StatusRow(
            animal=self.animals[job.animal].name if job.animal else "",
            algorithm=f"{job.algorithm} {stage}".strip(),
            status="failed" if failure_reason else "done",
            reason=failure_reason,
        )

    def _requires_validation(self, algorithms: set[Algorithm]) -> bool:
        """Resolve the `validate` setting. `auto` requires detections, and a fitted model or an ensemble to test."""
        if self.config.validation != "auto":
            return bool(self.config.validation)
        uses_ensemble = self.config.errors == "persistent" and any(algorithm.is_pf for algorithm in algorithms)
        has_detections = any(animal.detection_steps for animal in self.index.animals)
        return (self.requires_fit or uses_ensemble) and has_detections

    def _add_job(self, job: JobKey, job_cost: Cost, *direct_dependencies: JobKey) -> None:
        self.costs[job] = job_cost
        self.dependencies[job] = []
        for dependency in direct_dependencies:
            self.dependencies[job] += [dependency, *self.dependencies[dependency]]
        for animal_slug in {"", job.animal}:
            self._jobs_by_rule_and_animal[job.rule, animal_slug].append(job)

    def _add_summary_job(self, rule: str, animals: Sequence[AnimalEntry], *direct_dependencies: JobKey) -> None:
        """Add a job that runs once per study and reads the results of `animals`."""
        job_cost = self._estimate_postprocessing_cost(self._study_level_seconds[rule], animals)
        self._add_job(JobKey(rule), job_cost, *direct_dependencies)

    def _add_sensors_job(self) -> None:
        """Add the job that summarizes sensors. Every study has it, because the index counts no readings but depths."""
        job = JobKey("sensors")
        paths_cost = self._estimate_postprocessing_cost(self._study_level_seconds[job.rule], self.index.animals)
        readings_megabytes = cost.estimate_sensor_readings_megabytes(self.index)
        self._add_job(job, Cost(paths_cost.seconds, paths_cost.megabytes + readings_megabytes))

    def _add_behaviour_jobs(self, animals: list[AnimalEntry], thinning_count: int) -> None:
        feature_costs = [cost.estimate_features_cost(animal) for animal in animals]
        max_megabytes = max(feature_cost.megabytes for feature_cost in feature_costs)

        interval_job = JobKey("behaviour_interval")
        self._add_job(interval_job, Cost(self._study_level_seconds[interval_job.rule], max_megabytes))
        for animal, feature_cost in zip(animals, feature_costs, strict=True):
            self._add_job(JobKey("behaviour_features", animal.folder), feature_cost, interval_job)

        clusters_job = JobKey("behaviour_clusters")
        thinning_seconds = thinning_count * sum(feature_cost.seconds for feature_cost in feature_costs)
        clusters_seconds = self._study_level_seconds[clusters_job.rule] + thinning_seconds
        self._add_job(clusters_job, Cost(clusters_seconds, max_megabytes + 10 * len(animals)), interval_job)
        self._add_summary_job("report_behaviour", animals, clusters_job)

    def _add_position_jobs(self, animal: AnimalEntry, algorithms: Sequence[Algorithm]) -> None:
        report_seconds = STARTUP_SECONDS
        for algorithm in algorithms:
            # The space-use job and the report job each take half of the post-processing time.
            half_seconds = cost.estimate_postprocessing_seconds(self.config, self.index, animal, algorithm) / 2
            report_seconds += half_seconds
            space_use_cost = self._estimate_postprocessing_cost(STARTUP_SECONDS + half_seconds, [animal])
            self._add_algorithm_jobs(animal, algorithm, space_use_cost)
        if algorithms:
            report_cost = self._estimate_postprocessing_cost(report_seconds, [animal])
            self._add_job(JobKey("report_animal", animal.folder), report_cost)

    def _add_algorithm_jobs(self, animal: AnimalEntry, algorithm: Algorithm, space_use_cost: Cost) -> None:
        """Add one track, and the jobs that use it."""
        if algorithm.produces_maps:
            track_job = JobKey("track" if algorithm.is_pf else "acdc", animal.folder, algorithm)
            track_cost = cost.estimate_track_cost(self.config, self.index, animal, algorithm)
        else:
            # The `coa` job computes its space use too.
            track_job = JobKey("coa", animal.folder, algorithm)
            track_cost = space_use_cost
        track_dependencies = [JobKey("fit")] if algorithm in self._fitted_algorithms else []
        self._add_job(track_job, track_cost, *track_dependencies)

        if algorithm.produces_maps:
            self._add_job(track_job._replace(rule=f"space_use_{track_job.rule}"), space_use_cost, track_job)
        if self.config.sensitivity and algorithm.uses_mobility:
            sensitivity_cost = Cost(_SENSITIVITY_VARIANT_COUNT * track_cost.seconds, 1.5 * track_cost.megabytes)
            self._add_job(track_job._replace(rule="sensitivity_track"), sensitivity_cost, track_job)
        if self.get_jobs("behaviour_features", animal.folder):
            behaviour_job = track_job._replace(rule="space_use_behaviour")
            self._add_job(behaviour_job, space_use_cost, track_job, JobKey("behaviour_clusters"))

    def _estimate_postprocessing_cost(self, seconds: float, animals: Sequence[AnimalEntry]) -> Cost:
        """Combine `seconds` with the memory needed to read the maps and paths of `animals`, one animal at a time."""
        row_count, column_count = self.index.shape or (0, 0)
        step_counts = [animal.steps for animal in animals]
        path_count = self.config.get_path_count(max(step_counts, default=0))
        return Cost(seconds, estimate_space_use_memory_mb(row_count * column_count, step_counts, path_count))


def read_stored_plan(study_directory: Path) -> StoredPlan:
    """Read `PLAN_FILE` from `study_directory`."""
    return read_json(study_directory / PLAN_FILE)


def read_job_plan(config: Config, study_directory: Path) -> JobPlan:
    """Build the job plan of the study that the `study` checkpoint stored in `study_directory`."""
    stored_algorithms = read_stored_plan(study_directory)["algorithms"]
    algorithms_by_animal = {name: list(map(Algorithm, algorithms)) for name, algorithms in stored_algorithms.items()}
    return JobPlan(config, read_index(study_directory), algorithms_by_animal)


def estimate_run_costs(
    config: Config, index: StudyIndex, algorithms_by_animal: AlgorithmsByAnimal
) -> dict[JobKey, Cost]:
    """Estimate the costs of a full run, from the input files to the report.

    Args:
        config: The run's settings.
        index: The study's index.
        algorithms_by_animal: The algorithms that apply to each animal, by the animal's name.

    Returns:
        The cost of each planned job, of the `study` checkpoint, and of Snakemake itself.
    """
    seconds = cost.estimate_study_level_seconds(index)
    overheads = {JobKey(name): Cost(seconds[name], BASE_MEGABYTES) for name in ("snakemake", "study")}
    return JobPlan(config, index, algorithms_by_animal).costs | overheads


def estimate_results_megabytes(config: Config, index: StudyIndex, algorithms_by_animal: AlgorithmsByAnimal) -> float:
    """Estimate the disk space of a full run's results, in MB. The arguments are those of `estimate_run_costs`."""
    track_megabytes = sum(
        cost.estimate_track_output_megabytes(config, index, animal, algorithm)
        for animal in index.animals
        for algorithm in algorithms_by_animal[animal.name]
    )
    return cost.estimate_study_output_megabytes(index) + track_megabytes
