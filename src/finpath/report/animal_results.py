"""The results that the report gives for each animal, and their quality grades."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from finpath.report.comparisons import PeriodRow, tabulate_by_period
from finpath.report.depth import DepthUse, get_depth_use
from finpath.report.formatting import ALGORITHM_DESCRIPTIONS
from finpath.report.quality.checks import find_warnings
from finpath.report.quality.warning import QualityWarning, ResultKind, Severity
from finpath.report.run_results import Row, RunResults
from finpath.results import schema
from finpath.results.schema import EstimateSummary
from finpath.study.index import AnimalEntry

_MIN_VISITED_FRACTION = 0.0005
_MAX_PERIOD_COLUMNS = 4


class Grade(NamedTuple):
    """The highest severity among the warnings about a result."""

    severity: Severity
    reasons: list[str]
    """The titles of those warnings, in descending order of severity."""


class ClusterDays(NamedTuple):
    """An animal's days in one behaviour cluster."""

    cluster: int
    name: str
    fraction: float
    """Of its classified days."""


@dataclass(frozen=True)
class AnimalResults:
    """One animal's results. Those about positions come from its preferred algorithm."""

    entry: AnimalEntry
    summary: EstimateSummary
    """Empty if its preferred algorithm is `coa`, or it has none."""
    maps: list[Row]
    """Its rows of maps.csv for the full record, by descending preference of algorithm.

    The additional key `any_zone` holds the algorithm's row of residency_any_zone.csv, or None.
    """
    residency: list[Row]
    """Its rows of residency.csv, by descending `share`."""
    clusters: list[ClusterDays]
    warnings: list[QualityWarning]
    residency_by_period: list[PeriodRow]
    habitat_use_by_period: list[PeriodRow]
    fate: Row
    """Its row of fates.csv. Empty in a study of depths alone."""
    depth_use: DepthUse | None
    failed_steps: list[str]

    @property
    def visited_zones(self) -> list[Row]:
        """The rows of `residency` with a non-negligible fraction."""
        return _select_visited_zones(self.residency)

    @property
    def has_results(self) -> bool:
        """Whether it has positions or classified days."""
        return bool(self.summary or self.maps or self.clusters)

    @property
    def has_records(self) -> bool:
        """Whether it has usable records, results or warnings to show."""
        return bool(self.entry.first or self.has_results or self.warnings)

    @cached_property
    def grades(self) -> dict[ResultKind, Grade]:
        """The grade of each kind of result that it has."""
        grades = {}
        for kind, rows in (
            (ResultKind.MAP, self.maps),
            (ResultKind.RESIDENCY, self.residency),
            (ResultKind.BEHAVIOUR, self.clusters),
        ):
            if rows:
                warnings = [
                    warning for warning in self.warnings if warning.severity > Severity.NOTE and kind in warning.affects
                ]
                severity = max((warning.severity for warning in warnings), default=Severity.NOTE)
                grades[kind] = Grade(severity, [warning.title for warning in warnings])
        return grades

    def is_reportable(self, kind: ResultKind) -> bool:
        """Return whether it has this kind of result, from sufficient data."""
        return kind in self.grades and self.grades[kind].severity != Severity.INSUFFICIENT_DATA

    @property
    def mapped_seconds(self) -> float:
        """The time that its maps cover, or 0 without a summary."""
        return self.summary["steps"] * self.summary["step_seconds"] if self.summary else 0

    @property
    def unknown_seconds(self) -> float:
        """The time in gaps that were not solved."""
        return self.summary["unknown_steps"] * self.summary["step_seconds"] if self.summary else 0

    @property
    def absent_seconds(self) -> float:
        """The time that was monitored but not mapped."""
        monitored_steps = self.summary.get("monitored_steps")
        return (monitored_steps - self.summary["steps"]) * self.summary["step_seconds"] if monitored_steps else 0


def collect_animal_results(results: RunResults, animal: AnimalEntry) -> AnimalResults:
    """Collect an animal's results and run its quality checks."""
    name = animal.name
    algorithm = results.preferred_algorithms.get(name)
    summary = results.read_preferred_summary(animal)
    residency = results.select_records(schema.RESIDENCY, name, algorithm=algorithm)
    residency.sort(key=lambda row: -row["share"])
    habitat_use = results.select_records(schema.HABITAT, name, algorithm=algorithm)
    habitat_use.sort(key=lambda row: -row["use"])
    top_zones = [row["zone"] for row in _select_visited_zones(residency)[:_MAX_PERIOD_COLUMNS]]
    top_habitats = [row["habitat"] for row in habitat_use[:_MAX_PERIOD_COLUMNS]]
    return AnimalResults(
        entry=animal,
        summary=summary,
        maps=_select_overall_maps(results, name),
        residency=residency,
        clusters=_count_cluster_days(results, name),
        warnings=find_warnings(results, animal),
        residency_by_period=tabulate_by_period(results, schema.RESIDENCY_BY_TIME, name, top_zones),
        habitat_use_by_period=tabulate_by_period(results, schema.HABITAT_BY_TIME, name, top_habitats),
        fate=results.find_record(schema.FATES, name) or {},
        depth_use=get_depth_use(results, summary),
        failed_steps=[row["algorithm"] for row in results.select_records(schema.STATUS, name, status="failed")],
    )


def _select_overall_maps(results: RunResults, animal: str) -> list[Row]:
    any_zone_rows = {row["algorithm"]: row for row in results.select_records(schema.RESIDENCY_ANY_ZONE, animal)}
    map_rows = {row["algorithm"]: row for row in results.select_records(schema.MAPS, animal, kind="whole")}
    return [
        map_rows[algorithm] | {"any_zone": any_zone_rows.get(algorithm)}
        for algorithm in ALGORITHM_DESCRIPTIONS
        if algorithm in map_rows
    ]


def _count_cluster_days(results: RunResults, animal: str) -> list[ClusterDays]:
    days = results.select_rows(schema.BEHAVIOUR_DAYS, animal)
    if len(days) == 0:
        return []
    day_counts = days.dropna(subset="cluster").groupby(["cluster", "name"]).size()
    fractions = (day_counts / day_counts.sum()).reset_index(name="fraction")
    return [ClusterDays(int(row["cluster"]), row["name"], row["fraction"]) for row in fractions.to_dict("records")]


def _select_visited_zones(residency: list[Row]) -> list[Row]:
    return [row for row in residency if row["share"] >= _MIN_VISITED_FRACTION]
