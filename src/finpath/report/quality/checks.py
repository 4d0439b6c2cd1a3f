"""The ordered list of quality checks."""

from finpath.report.quality import behaviour, depth, model, records, space_use, validation
from finpath.report.quality.warning import QualityWarning, Severity
from finpath.report.run_results import RunResults
from finpath.study.index import AnimalEntry


def find_warnings(results: RunResults, animal: AnimalEntry) -> list[QualityWarning]:
    """Run every check on an animal, using its preferred algorithm, and return the warnings by descending severity."""
    warnings = [
        *records.check_failed_steps(results, animal),
        *records.check_notes(results, animal),
        *records.check_dropped_records(results, animal),
        *behaviour.check_clusters(results, animal),
        *records.check_sample_size(results, animal),
        *space_use.check_area_used(results, animal),
        *space_use.check_residency(results, animal),
    ]
    if summary := results.read_preferred_summary(animal):
        warnings += [
            *space_use.check_time_coverage(results, summary),
            *space_use.check_grid_extent(results, animal, summary),
            *depth.check_readings(results, animal, summary),
            *depth.check_cell_size(results, summary),
            *model.check_solver(summary),
            *depth.check_depth_use(results, summary),
            *model.check_fit(results, summary),
            *model.check_independent_errors(results, summary),
            *validation.check_cross_validation(results, summary),
            *validation.check_sensitivity(results, summary),
            *validation.check_dependence_on_depth(results, summary),
        ]
    elif animal.name in results.preferred_algorithms:
        detail = "Centres of activity average the receivers that heard it. They miss all time out of range."
        warnings.append(QualityWarning(Severity.CAUTION, "Mapped only while heard", detail))
    return sorted(warnings, key=lambda warning: -warning.severity)
