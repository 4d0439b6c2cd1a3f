"""The methods section, filled in with the values that the run used."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from finpath.config.algorithm import Algorithm
from finpath.io.reasons import DropReason, classify_drop_reason
from finpath.report import behaviour, model, passage
from finpath.report.formatting import (
    ALGORITHM_DESCRIPTIONS,
    describe_algorithm,
    describe_time_basis,
    format_config_duration,
    format_count,
    format_list,
    format_number,
    format_percent,
    is_missing,
    select_was_or_were,
)
from finpath.report.parameter_descriptions import format_parameter_list
from finpath.report.run_results import RunResults
from finpath.results import schema
from finpath.results.schema import EstimateSummary
from finpath.spaceuse.fates import MONITORING_END_DESCRIPTIONS
from finpath.spaceuse.sample_size import INSUFFICIENT_DATA_DESCRIPTION
from finpath.study.store import read_dropped

_DROP_REASONS_BY_PHRASE = {
    "as duplicates": (
        DropReason.DUPLICATE,
        DropReason.DUPLICATE_DEPLOYMENT,
        DropReason.DUPLICATE_OF_NEXT_ANIMAL,
        DropReason.SIMULTANEOUS_READING,
    ),
    "as too far from the animal's other records to have been reached": (
        DropReason.UNREACHABLE_DETECTION,
        DropReason.DISCONNECTED_RECEIVER,
        DropReason.UNREACHABLE_FIX,
    ),
    "as possibly false": (
        DropReason.FAILED_FALSE_DETECTION_FILTER,
        DropReason.FLAGGED_NOT_VISIBLE,
        DropReason.FLAGGED_FALSE_DETECTION,
        DropReason.ISOLATED_DETECTION,
    ),
    "for want of a usable receiver deployment": (
        DropReason.RECEIVER_CLOCK,
        DropReason.NOT_A_RECEIVER,
        DropReason.NO_RECEIVER,
        DropReason.NO_RECEIVER_OR_STATION,
        DropReason.OVERLAPPING_DEPLOYMENT,
        DropReason.SERVICING_OUTSIDE_DEPLOYMENT,
        DropReason.RECEIVER_ADRIFT,
        DropReason.RECEIVER_IN_SERVICING,
        DropReason.UNKNOWN_RECEIVER,
        DropReason.OUTSIDE_DEPLOYMENT,
        DropReason.RECEIVER_OFF_GRID,
        DropReason.RECEIVER_ON_LAND,
        DropReason.NOT_AN_ANIMAL,
    ),
    "as made while the tag was not on a live study animal": (
        DropReason.UNKNOWN_TAG,
        DropReason.TAG_NOT_DEPLOYED,
        DropReason.BEFORE_RELEASE,
        DropReason.AFTER_CAPTURE,
        DropReason.AFTER_END_TIME,
        DropReason.BEFORE_ATTACHMENT,
        DropReason.AFTER_DETACHMENT,
        DropReason.MORTALITY,
        DropReason.PREDATION,
    ),
    "as spikes": (DropReason.DEPTH_SPIKE,),
}
_OUTCOME_PHRASES = {"better": "better than", "worse": "worse than", "unclear": "about as well as"}


def build_methods_paragraphs(results: RunResults) -> list[str]:
    """Build the paragraphs of the methods section, omitting those that do not apply to the run."""
    completed = {name for animal in results.index.animals for name in results.list_algorithms(animal.folder)}
    algorithms = [Algorithm(name) for name in ALGORITHM_DESCRIPTIONS if name in completed]
    pf_summaries = _read_pf_summaries(results)
    paragraphs = [
        [*_describe_data(results), *_describe_positions(results, algorithms)],
        passage.describe_methods(results),
        [*_describe_detection(results, algorithms), *_describe_movement(results, algorithms, pf_summaries)],
        _describe_depth(results, algorithms, pf_summaries),
    ]
    if completed - {Algorithm.COA}:
        paragraphs.append(_describe_fit(results))
    if pf_summaries:
        paragraphs.append(model.describe_solver(results, pf_summaries))
    if completed:
        paragraphs.append(_describe_space_use(results))
    if results.exists(schema.BEHAVIOUR_DAYS):
        paragraphs.append(behaviour.describe_methods(results))
    return [text for sentences in paragraphs if (text := " ".join(sentences))]


def _read_pf_summaries(results: RunResults) -> list[EstimateSummary]:
    """Read the summary of the preferred PF algorithm of each animal that has one."""
    summaries = []
    for animal in results.index.animals:
        if pf_algorithms := [name for name in results.list_algorithms(animal.folder) if Algorithm(name).is_pf]:
            summaries.append(results.reader.read_summary(animal.folder, pf_algorithms[0]))
    return summaries


def _describe_data(results: RunResults) -> Iterator[str]:
    version = results.read_json(schema.PROVENANCE)["versions"]["finpath"]
    animals = format_count(len(results.index.animals), "tagged animal")
    yield f"Data from {animals} were analysed with finpath {version} (random seed {results.fitted_config['seed']})."
    for input_name, noun in (("detections", "detection"), ("depths", "depth reading")):
        counts = results.index.records.get(input_name)
        if not counts or not counts["read"]:
            continue
        if not counts["dropped"]:
            yield f"All {format_count(counts['read'], noun)} were used."
            continue
        dropped = read_dropped(results.study_directory)
        reason_counts = dropped["reason"][dropped["input"] == input_name].astype(str).value_counts()
        phrase_counts = reason_counts.groupby(_get_exclusion_phrase).sum().sort_values(ascending=False, kind="stable")
        phrases = format_list(
            f"{phrase} ({count:,})" if len(phrase_counts) > 1 else str(phrase)
            for phrase, count in phrase_counts.items()
        )
        verb = select_was_or_were(counts["dropped"])
        yield f"Of {format_count(counts['read'], noun)}, {counts['dropped']:,} {verb} excluded {phrases}."


def _get_exclusion_phrase(stored_reason: str) -> str:
    """Return the phrase with which a paper would give the reason for dropping a record."""
    reason = classify_drop_reason(stored_reason)
    return next(
        (phrase for phrase, reasons in _DROP_REASONS_BY_PHRASE.items() if reason in reasons), "for other faults"
    )


def _describe_positions(results: RunResults, algorithms: list[Algorithm]) -> Iterator[str]:
    if not algorithms:
        return
    config = results.fitted_config
    grid = results.grid
    if map_algorithms := [algorithm for algorithm in algorithms if algorithm.produces_maps]:
        preferred = [algorithm for algorithm in map_algorithms if algorithm in results.preferred_algorithms.values()]
        # A long CRS is a full definition, not a code.
        crs = f" ({grid.crs})" if len(grid.crs) < 20 else ""
        yield (
            f"Positions were reconstructed in the framework of Lavender et al. (2023), on a grid of "
            f"{grid.cell_size:g} m cells{crs} in steps of {format_config_duration(config['time_step'])}, "
            f"from {', or else from '.join(map(describe_algorithm, preferred or map_algorithms))}."
        )
        max_gap = format_config_duration(config["max_gap"])
        if results.has_persistent_errors and any(algorithm.is_pf for algorithm in map_algorithms):
            yield (
                f"Each animal was monitored from its release, or else its first record, until "
                f"{_describe_monitoring_ends(results)}. Gaps of more than {max_gap}, and any time before or after its "
                "records, were absences, which counted in tracks and time in zones but not in maps."
            )
        else:
            yield f"Gaps of more than {max_gap} were left out."
    for name in ALGORITHM_DESCRIPTIONS:
        if failures := results.select_records(schema.STATUS, status="failed", algorithm=name):
            yield f"{name.upper()} failed for {format_count(len(failures), 'animal')}."
    if Algorithm.COA in algorithms:
        interval = format_config_duration(config["coa"]["interval"])
        yield f"Centres of activity (Simpfendorfer et al. 2002) were taken every {interval}."


def _describe_monitoring_ends(results: RunResults) -> str:
    cause_counts = Counter(
        animal.monitoring_ends_by for animal in results.index.animals if animal.name in results.preferred_algorithms
    )
    return " or ".join(
        MONITORING_END_DESCRIPTIONS[cause] + (f" (n = {count})" if len(cause_counts) > 1 else "")
        for cause, count in cause_counts.most_common()
    )


def _describe_detection(results: RunResults, algorithms: list[Algorithm]) -> Iterator[str]:
    acoustic_algorithms = [
        algorithm for algorithm in algorithms if algorithm.produces_maps and algorithm.uses_detections
    ]
    if results.has_persistent_errors and any(algorithm.is_pf for algorithm in acoustic_algorithms):
        yield from model.describe_detection(results)
    elif acoustic_algorithms:
        curve = results.fitted_config["detection"]
        yield (
            f"The probability of a detection in one step at distance d (m) was logistic({curve['alpha']:.3g} − "
            f"{curve['beta']:.3g} d) up to {curve['range']:g} m, and zero beyond."
        )


def _describe_kernel(kernel: dict[str, Any]) -> str:
    if kernel["kernel"] == "gamma":
        return f"had gamma-distributed lengths (shape {kernel['shape']:.3g}, scale {format_number(kernel['scale'])} m)"
    floor = f", with a floor of {kernel['floor']:g}" if kernel["floor"] else ""
    return f"were weighted by logistic({kernel['alpha']:.3g} − {kernel['beta']:.3g} d){floor}"


def _describe_movement(
    results: RunResults, algorithms: list[Algorithm], pf_summaries: list[EstimateSummary]
) -> Iterator[str]:
    if pf_summaries and results.has_persistent_errors:
        yield from model.describe_movement(results, pf_summaries)
        return
    movement = results.fitted_config["movement"]
    if any(algorithm.produces_maps and algorithm.uses_mobility for algorithm in algorithms):
        max_step_m = model.compute_max_step_m(results, movement["mobility"])
        yield f"Movement was through water, with a limit of {max_step_m:,.0f} m per step."
    if not pf_summaries:
        return
    active_steps = _describe_kernel(movement["states"]["active"])
    if resting_kernel := movement["states"].get("resting"):
        resting_rule = model.describe_resting_rule(results)
        yield f"Active steps {active_steps}; resting steps ({resting_rule}) {_describe_kernel(resting_kernel)}."
    else:
        yield f"Steps {active_steps}."
    yield "Detection and depth errors were taken to be independent from step to step, as published."


def _describe_depth(
    results: RunResults, algorithms: list[Algorithm], pf_summaries: list[EstimateSummary]
) -> Iterator[str]:
    config = results.fitted_config
    window_algorithms = [algorithm for algorithm in algorithms if algorithm.uses_depths]
    if results.has_persistent_errors:
        yield from model.describe_depth(results, pf_summaries)
        # Under persistent errors, only DC and ACDC match depths to a window.
        window_algorithms = [algorithm for algorithm in window_algorithms if not algorithm.is_pf]
    if not window_algorithms:
        return

    depth = config["depth"]
    opening = "Each"
    pelagic_animals = list(depth["pelagic"])
    if results.has_persistent_errors:
        opening = f"For {format_list(algorithm.upper() for algorithm in window_algorithms)}, each"
        pelagic_animals += config["ensemble"]["pelagic"]
    yield f"{opening} {_describe_depth_window(depth)}"
    if any(algorithm.is_pf for algorithm in window_algorithms):
        if depth.get("repeats_within") is not None:
            yield f"With movement, a reading within {depth['repeats_within']:g} m of the last one counted was ignored."
        if depth["weight"] != 1:
            exponent = depth["weight"]
            yield f"The likelihood of each reading was raised to the power {exponent:.2g}, for errors that persist."
    if pelagic_animals:
        overrides = [
            f"{name} {value:g}" for name in ("error", "weight") if (value := depth.get(f"pelagic_{name}")) is not None
        ]
        override_note = f" ({format_list(overrides)})" if overrides else ""
        yield f"Treated as pelagic{override_note}: {format_list(pelagic_animals)}."


def _describe_depth_window(depth: dict[str, Any]) -> str:
    error = depth["error"]
    tolerance = f"{error['fixed']:.3g}"
    if error["survey"] or error["relative"]:
        tolerance += f" + √({error['survey']:g}² + ({error['relative']:g} z)²)"
    allowances = []
    if depth["above_seabed"] == "any":
        allowances.append("any height above the seabed")
    elif depth["above_seabed"]:
        allowances.append(f"up to {depth['above_seabed']:.2g} m above the seabed")
    if depth["below_seabed"]:
        allowances.append(f"up to {depth['below_seabed']:g} m below the charted seabed")
    if round(depth["offset"], 1):
        allowances.append(f"a chart {abs(depth['offset']):.1f} m too {'deep' if depth['offset'] > 0 else 'shallow'}")
    if depth["outliers"]:
        allowances.append(f"a share of {depth['outliers']:.2g} of outliers")
    allowance_clause = f", allowing for {format_list(allowances)}" if allowances else ""
    target = "the range of seabed depths in" if depth["seabed"] == "range" else "the seabed depth of"
    return f"depth z (m) was matched to {target} each cell to within ±({tolerance}) m{allowance_clause}."


def _describe_fit(results: RunResults) -> Iterator[str]:
    fitted_rows = results.select_records(schema.PARAMETERS, source="fitted")
    fit_summary = results.read_json(schema.FIT_SUMMARY)
    if fitted_rows:
        data = "the animals' records"
        if fit_summary.get("steps"):
            steps = format_count(fit_summary["steps"], "step")
            data = f"{steps} from the records of {format_count(fit_summary['animals'], 'animal')}"
        if results.config["range_test"]:
            data += " and to a range test"
        tempering = ", down-weighted for autocorrelation," if results.has_persistent_errors else ""
        yield f"Shared parameters not set in advance were fitted by penalised likelihood{tempering} to {data}."
    if fit_summary.get("settled") is False:
        yield "The search stopped before it converged."
    if excluded_segments := fit_summary.get("pieces_without_a_path"):
        yield f"The fit left out {format_count(len(excluded_segments), 'piece')} of record that no path could explain."
    if not results.has_persistent_errors:
        # parameters.csv records only in `note` that a value was selected on held-out detections.
        cross_validated = [row["parameter"] for row in fitted_rows if row["note"] == schema.CROSS_VALIDATED_NOTE]
        if cross_validated:
            yield (
                f"For {format_parameter_list(cross_validated)}, candidates were instead compared by how well they "
                "predicted detections."
            )
    if fallbacks := results.fallback_parameters:
        yield f"Some values for {format_parameter_list(fallbacks)} rest on prior beliefs more than on these data."
    if verdict := results.read_json(schema.VALIDATION_VERDICT):
        yield from _describe_validation(verdict)
    if sensitivity := results.read_json(schema.SENSITIVITY_VERDICT):
        yield f"To test sensitivity, range and mobility were each divided and multiplied by {sensitivity['factor']:g}."


def _describe_validation(verdict: dict[str, Any]) -> Iterator[str]:
    if verdict["hidden_detections"]:
        depth_test = verdict["acdcpf_over_acpf"]
        depth_clause = f", and ACDCPF {_OUTCOME_PHRASES[depth_test['outcome']]} ACPF" if depth_test else ""
        yield (
            "As a test, the model was refitted to half of each record, and blocks of the other half were withheld. "
            f"ACPF predicted their detections {_OUTCOME_PHRASES[verdict['acpf_over_coa']['outcome']]} centres of "
            f"activity{depth_clause}."
        )
    radii = verdict.get("radii")
    if not radii:
        return
    if radii["outcome"] == "untested":
        yield "There were too few detections at different receivers to test the 95% radii."
        return
    if radii["agreement"] is not None:
        yield (
            f"Tracks from two halves of the array agreed within their 95% radii at "
            f"{format_percent(radii['agreement'])} of the {radii['compared_steps']:,} steps compared, a test that "
            "cannot show an error shared by all receivers."
        )
    if radii.get("robustness") is not None:
        coverage = format_percent(radii["robustness"])
        yield f"The radii held the track of a model with persistent errors at {coverage} of steps."
    if radii["outcome"] == "failed":
        yield "The radii failed this test, and are too narrow."


def _describe_space_use(results: RunResults) -> Iterator[str]:
    config = results.fitted_config["space_use"]
    maps = results.select_preferred_rows(schema.MAPS)
    if len(maps):
        if maps["algorithm"].nunique() > 1:
            maps = maps[maps["algorithm"] != Algorithm.COA]
        bandwidths = dict.fromkeys((f"{maps['bandwidth'].min():.0f}", f"{maps['bandwidth'].max():.0f}"))
        yield (
            f"Each animal's proportion of use was smoothed through water (Gaussian bandwidth {'–'.join(bandwidths)} m) "
            "to give 50% and 95% ranges."
        )
    if len(residency := results.select_preferred_rows(schema.RESIDENCY)):
        intervals = ", with 95% intervals from the sampled paths" if residency["lower"].notna().any() else ""
        row = residency.sort_values("algorithm").iloc[0].to_dict()
        verb = "spent" if is_missing(row.get("monitored_days")) else "spent alive"
        yield f"Residency was the share of the {describe_time_basis(row)} {verb} in each zone{intervals}."
        if results.derived_zones_note:
            zone_unit = "array" if "array" in results.site.deployments else "station"
            yield f"The water within detection range of each {zone_unit} made one zone."
    if len(maps) and maps["used95_km2"].notna().any():
        yield "The area used was that of the fewest cells holding 95% of a sampled path's time (median over paths)."
    if len(results.select_rows(schema.RESIDENCY_BY_TIME, kind="diel")):
        yield "Day ran from sunrise to sunset at the animal's position."
    if len(results.read_table(schema.VISITS)):
        visit_gap = format_config_duration(config["visit_gap"])
        yield f"A visit to a zone ended when an animal stayed out of it for over {visit_gap}."
        if results.has_persistent_errors:
            yield "Its probability was the share of sampled paths that made it, calibrated on simulations."
    if len(results.read_table(schema.OVERLAP)):
        yield (
            f"Overlap was Bhattacharyya's affinity. In means over animals, records shorter than both "
            f"{format_config_duration(config['full_weight_after'])} and half of the longest were weighted by their "
            "length."
        )
        if results.insufficient_for_maps:
            yield f"Those with {INSUFFICIENT_DATA_DESCRIPTION} were left out of means that had others."
        yield (
            "Intervals for means were Student's t (logit scale for shares, log scale for areas), from the variance "
            "between animals and that among each one's sampled paths."
        )
