"""Checks of the model's fit, its assumptions and its solver."""

from collections.abc import Iterator

from finpath.config.algorithm import Algorithm
from finpath.report.formatting import format_count, format_list
from finpath.report.quality.warning import QualityWarning, Severity
from finpath.report.run_results import RunResults
from finpath.results import schema
from finpath.results.schema import EstimateSummary

_MIN_EFFECTIVE_SAMPLE_SIZE = 50


def check_fit(results: RunResults, summary: EstimateSummary) -> Iterator[QualityWarning]:
    """Warn if the fit did not converge, excluded segments of the animal's record, or had to raise the mobility."""
    if not Algorithm(summary["algorithm"]).is_pf:
        return
    fit_summary = results.read_json(schema.FIT_SUMMARY)
    if fit_summary.get("settled") is False:
        detail = "The search for the best settings stopped early."
        yield QualityWarning(Severity.CAUTION, "The fit did not settle", detail)
    # Each segment is stored as "<animal> from <start time>".
    excluded_segments = (segment.rpartition(" from ") for segment in fit_summary.get("pieces_without_a_path", ()))
    if start_times := [start for animal, _, start in excluded_segments if animal == summary["animal"]]:
        yield QualityWarning(
            Severity.CAUTION,
            "The fit found no path through part of its record",
            f"The fit left out its record from {format_list(start_times, 3)}. Check for false detections, and the "
            "mobility.",
        )
    mobility = results.fitted_config["movement"]["mobility"]
    max_step_m = summary.get("movement", {}).get("longest_step", 0)
    if max_step_m > mobility:
        yield QualityWarning(
            Severity.CAUTION,
            "The mobility given is too small",
            f"The detections need more than {mobility:g} m in a step, so {max_step_m:g} m was used. Raise "
            "movement.mobility: detections that were set aside as unreachable may be real.",
        )


def check_solver(summary: EstimateSummary) -> Iterator[QualityWarning]:
    """Warn of approximations that failed their check, particle degeneracy, and widened containers."""
    for approximation in summary.get("approximations", ()):
        if not approximation["passed"]:
            # Pruning can discard the true position. The other approximations only blur it.
            yield QualityWarning(
                Severity.UNRELIABLE if approximation["name"] == "pruning" else Severity.CAUTION,
                f"An approximation failed its check: {approximation['name']}",
                f"{approximation['what']} {approximation['check']}: {approximation['result']:g}.",
            )
    if retries := summary.get("retries"):
        yield QualityWarning(
            Severity.CAUTION,
            "The particles collapsed",
            f"The solver lost the animal and had to back up {format_count(len(retries), 'time')}, first at "
            f"{retries[0]['time']}. Check that more particles, or the exact solver, give the same map.",
        )
    if sample_sizes := summary.get("effective_sample_size"):
        mean_size = sample_sizes["reweighted"]["mean"]
        if mean_size < _MIN_EFFECTIVE_SAMPLE_SIZE:
            detail = f"On average only {mean_size:.0f} particles counted at each step, so the map is noisy. Use more."
            yield QualityWarning(Severity.CAUTION, "Few particles survived", detail)
    if widened_times := summary.get("containers_widened"):
        detections = format_count(len(widened_times), "detection")
        detail = f"Its reach had to be stretched to fit {detections}, the first at {widened_times[0]}."
        yield QualityWarning(Severity.CAUTION, "It outran its mobility", detail)


def check_independent_errors(results: RunResults, summary: EstimateSummary) -> Iterator[QualityWarning]:
    """Warn of `errors: independent` and its fallback values. The default model propagates parameter uncertainty."""
    if results.has_persistent_errors:
        return
    algorithm = Algorithm(summary["algorithm"])
    uses_block = {"detection": algorithm.uses_detections, "depth": algorithm.uses_depths, "movement": algorithm.is_pf}
    is_pelagic = algorithm.uses_depths and summary["animal"] in results.fitted_config["depth"]["pelagic"]
    fallbacks = []
    for parameter in results.fallback_parameters:
        block, _, _ = parameter.partition(".")
        if uses_block.get(block) and (is_pelagic or not parameter.startswith("depth.pelagic")):
            fallbacks.append(parameter)
    if fallbacks:
        detail = f"Stock values, not fitted to these data, stand in for {format_list(fallbacks)}."
        yield QualityWarning(Severity.CAUTION, "Some settings are stock values", detail)
    if algorithm.is_pf:
        detail = "That is the published model. On real fish its 95% radius holds far fewer than 95% of positions."
        yield QualityWarning(Severity.CAUTION, "Errors were taken to be independent", detail)
