"""Checks of the classification of an animal's days."""

from collections.abc import Iterator

from finpath.behaviour.days import MIN_DIVING_DAYS
from finpath.report.formatting import format_count, format_list, format_percent
from finpath.report.quality.warning import QualityWarning, ResultKind, Severity, Thresholds
from finpath.report.run_results import RunResults
from finpath.results import schema
from finpath.study.index import AnimalEntry

MIN_CLUSTER_STABILITY = 0.75
_UNCERTAIN_DAYS_THRESHOLDS = Thresholds(caution=0.2)


def check_clusters(results: RunResults, animal: AnimalEntry) -> Iterator[QualityWarning]:
    """Warn of unclassified days, days in unstable clusters, and clusters that were fitted to few days."""
    days = results.select_rows(schema.BEHAVIOUR_DAYS, animal.name)
    if days.empty:
        return
    is_classified = days["cluster"].notna()
    if not is_classified.any():
        return
    unclassified_fraction = 1 - is_classified.mean()
    if unclassified_fraction >= _UNCERTAIN_DAYS_THRESHOLDS.caution:
        yield QualityWarning(
            Severity.CAUTION,
            f"{format_percent(unclassified_fraction)} of its days could not be classified",
            "Its behaviour shares describe only the other days.",
            ResultKind.BEHAVIOUR,
        )
    clusters = results.read_table(schema.BEHAVIOUR_CLUSTERS)
    unstable = clusters[(clusters["stability"] < MIN_CLUSTER_STABILITY) & clusters["cluster"].isin(days["cluster"])]
    if unstable_fraction := days["cluster"][is_classified].isin(unstable["cluster"]).mean():
        yield QualityWarning(
            _UNCERTAIN_DAYS_THRESHOLDS.classify(unstable_fraction),
            f"{format_percent(unstable_fraction)} of its days are in clusters that are not clear-cut",
            f"When the days are resampled, those of {format_list(unstable['name'])} often change cluster.",
            ResultKind.BEHAVIOUR,
        )
    study_day_count = int(clusters["days"].sum())
    if study_day_count < MIN_DIVING_DAYS:
        yield QualityWarning(
            Severity.CAUTION if len(clusters) > 1 else Severity.INSUFFICIENT_DATA,
            "Under a month of diving",
            f"The clusters rest on {format_count(study_day_count, 'day')} in all.",
            ResultKind.BEHAVIOUR,
        )
