"""The study's key findings, each in a few sentences."""

from collections import Counter
from statistics import median
from typing import NamedTuple

from finpath.report.animal_results import AnimalResults
from finpath.report.behaviour import describe_clusters
from finpath.report.comparisons import describe_diel_residency, describe_group_differences, select_reportable_pairs
from finpath.report.depth import describe_depth_use
from finpath.report.formatting import (
    MIN_REPORTED_FRACTION,
    SECONDS_PER_DAY,
    describe_time_basis,
    format_area,
    format_count,
    format_days,
    format_distance,
    format_duration,
    format_list,
    format_percent,
    format_percent_interval,
    format_range,
    format_total,
    get_unmonitored_days,
    is_informative,
    is_missing,
    select_was_or_were,
    strip_numbers,
)
from finpath.report.passage import describe_survival, describe_timing
from finpath.report.quality.warning import ResultKind, Severity
from finpath.report.run_results import RunResults
from finpath.report.visits import describe_visits
from finpath.results import schema
from finpath.spaceuse.fates import (
    FATE_DETECTED_TO_END,
    FATE_DETECTIONS_CEASED,
    FATE_LAST_DETECTED_EN_ROUTE,
    FATE_NEVER_DETECTED,
    FATE_RECOVERED,
    UNRESOLVED_FATES,
)
from finpath.spaceuse.sample_size import INSUFFICIENT_DATA_DESCRIPTION

LEAD_FINDING_COUNT = 4
"""The number of findings that are shown beside the first map."""
_PASSIVE_FATES = (FATE_LAST_DETECTED_EN_ROUTE, FATE_DETECTED_TO_END, FATE_RECOVERED, FATE_NEVER_DETECTED)
"""The fates whose text is a passive participle, and so needs "was" or "were"."""
_RADIUS_TEST_SENTENCES = {
    "agreed": "Tracks from two halves of the array agreed within their 95% radii. An error that all receivers share "
    "would not show in that.",
    "failed": "The 95% radii failed their test: the maps are surer than they should be.",
    "untested": "Too few detections came from more than one receiver to test the 95% radii.",
}


class Finding(NamedTuple):
    """A key finding, with the most severe warning about the results behind it."""

    title: str
    text: str
    severity: Severity = Severity.NOTE
    caveat: str = ""


def list_key_findings(results: RunResults, animals: list[AnimalResults]) -> list[Finding]:
    """List the findings that apply to the study, in descending order of importance."""
    # As in the population means, centres of activity are used only if no animal has another algorithm.
    located_animals = [animal for animal in animals if animal.summary] or animals
    residency = Finding(
        "Time near the receivers" if results.derived_zones_note else "Time inside the zones: the protected-area figure",
        _describe_residency(results, located_animals),
        *_summarise_grades(located_animals, ResultKind.RESIDENCY),
    )
    area_used = Finding(
        "Area used", _describe_area_used(located_animals), *_summarise_grades(located_animals, ResultKind.MAP)
    )
    behaviour = Finding("Behaviour", describe_clusters(results), *_summarise_grades(animals, ResultKind.BEHAVIOUR))
    survival = Finding("Who got through", describe_survival(results))
    fates = Finding("Fates", _describe_fates(animals))
    coverage = Finding("Tracking", _describe_coverage(animals))
    depth_use = Finding("What depth did", describe_depth_use(results))
    if survival.text:
        # A migrant's residency at each gate is uninformative, so passage comes first.
        findings = [survival, Finding("The journey", describe_timing(results)), fates]
        findings += [coverage, residency] if results.derived_zones_note else [residency, coverage]
        findings += [area_used, depth_use, behaviour]
    else:
        findings = [residency, area_used, depth_use, behaviour, coverage, fates]
    findings += [
        Finding("Day and night", describe_diel_residency(results)),
        Finding("Visits", describe_visits(results)),
        Finding("Groups", describe_group_differences(results)),
        Finding("Company", _describe_closest_pair(results)),
        Finding("Checks", _describe_checks(results, animals)),
    ]
    return [finding for finding in findings if finding.text]


def _summarise_grades(animals: list[AnimalResults], kind: ResultKind) -> tuple[Severity, str]:
    """Return the highest severity among the reportable results of `kind`, and a caveat with its commonest reason."""
    grades = {animal.entry.name: animal.grades[kind] for animal in animals if animal.is_reportable(kind)}
    severity = max((grade.severity for grade in grades.values()), default=Severity.NOTE)
    if severity == Severity.NOTE:
        return severity, ""
    reasons = {name: grade.reasons[0] for name, grade in grades.items() if grade.severity == severity}
    [(commonest_template, _)] = Counter(map(strip_numbers, reasons.values())).most_common(1)
    example_name = next(name for name, reason in reasons.items() if strip_numbers(reason) == commonest_template)
    example_reason = reasons[example_name][0].lower() + reasons[example_name][1:]
    if len(reasons) == 1:
        return severity, f"for {example_name}: {example_reason}."
    if len(reasons) == len(grades):
        subject = format_total(len(reasons), "animal")
    else:
        subject = f"{len(reasons)} of {len(grades)} animals"
    if len(set(reasons.values())) > 1:
        subject += f", such as {example_name}"
    return severity, f"for {subject}: {example_reason}."


def _describe_exclusions(excluded_count: int) -> str:
    return f" This leaves out {format_count(excluded_count, 'animal')} with too few data." if excluded_count else ""


def _describe_coverage(animals: list[AnimalResults]) -> str:
    mapped_animals = [animal for animal in animals if animal.summary]
    if not mapped_animals:
        has_positions = any(animal.maps or animal.entry.detections for animal in animals)
        return "" if has_positions else "There are no positions: the tags' depths alone were analysed."
    durations = [animal.mapped_seconds for animal in mapped_animals]
    mapped_seconds = sum(durations)
    subject = format_count(len(animals), "animal")
    if len(mapped_animals) != len(animals):
        subject = f"{len(mapped_animals):,} of {subject}"
    ending = " each." if len(mapped_animals) > 1 else "."
    text = f"Positions were mapped for {subject}, over {format_range(durations, format_duration)}{ending}"

    if unknown_seconds := sum(animal.unknown_seconds for animal in mapped_animals):
        unknown_percent = format_percent(unknown_seconds / (unknown_seconds + mapped_seconds))
        text += (
            f" A further {format_duration(unknown_seconds)} ({unknown_percent} of the time) fell in long silences, "
            "which maps leave out."
        )
    absent_seconds = sum(animal.absent_seconds for animal in mapped_animals)
    if absent_seconds >= MIN_REPORTED_FRACTION * mapped_seconds:
        absent_percent = format_percent(absent_seconds / (absent_seconds + mapped_seconds))
        text += (
            f" Absences (long silences) took up {absent_percent} of the time monitored. "
            "Maps leave them out; tracks and time in zones run through them."
        )
    off_grid_fractions = [animal.maps[0]["share_off_grid"] for animal in mapped_animals if animal.maps]
    if max(off_grid_fractions, default=0) >= MIN_REPORTED_FRACTION:
        off_grid_range = format_range(off_grid_fractions, format_percent)
        text += f" Of the mapped time, {off_grid_range} was spent off the map, and so in no zone."
    return text


def _describe_fates(animals: list[AnimalResults]) -> str:
    fate_rows = [animal.fate for animal in animals if animal.fate]
    fate_counts = Counter(row["fate"] for row in fate_rows)
    if not fate_counts:
        return ""
    predicates = {
        fate: f"{select_was_or_were(count)} {fate}" if fate in _PASSIVE_FATES else fate
        for fate, count in fate_counts.most_common()
    }
    if len(fate_counts) == 1:
        text = f"{format_total(len(fate_rows), 'animal').capitalize()} {format_list(predicates.values())}."
    else:
        clauses = format_list(f"{fate_counts[fate]:,} {predicate}" for fate, predicate in predicates.items())
        text = f"Of {len(fate_rows):,} animals, {clauses}."
    if FATE_DETECTIONS_CEASED in fate_counts:
        text += " One that fell silent may have left, died or lost its tag, or the tag may have stopped."
    lost_count = sum(row.get("probability_lost", 0) >= 0.5 for row in fate_rows if row["fate"] in UNRESOLVED_FATES)
    if lost_count:
        text += f" By their silence, {lost_count:,} {select_was_or_were(lost_count)} more likely lost than not."
    return text


def _describe_area_used(animals: list[AnimalResults]) -> str:
    mapped_animals = [animal for animal in animals if animal.maps]
    if not mapped_animals:
        return ""
    included_animals = [animal for animal in mapped_animals if animal.is_reportable(ResultKind.MAP)]
    if not included_animals:
        return f"Too few data to tell: every map rests on {INSUFFICIENT_DATA_DESCRIPTION}."
    # The area used needs sampled paths. Without it, the 95% isopleth of the map is reported.
    areas_km2 = [animal.maps[0]["used95_km2"] for animal in included_animals]
    if any(map(is_missing, areas_km2)):
        areas_km2 = [animal.maps[0]["area95_km2"] for animal in included_animals]
        remark = ", which includes the doubt about its positions"
    else:
        remark = f" (median {format_area(median(areas_km2))})" if len(areas_km2) > 2 else ""
    subject = "Each animal" if len(included_animals) > 1 else f"Animal {included_animals[0].entry.name}"
    return (
        f"{subject} spent 95% of its mapped time in {format_range(areas_km2, format_area)} of water{remark}."
        f"{_describe_exclusions(len(mapped_animals) - len(included_animals))}"
    )


def _describe_residency(results: RunResults, animals: list[AnimalResults]) -> str:
    zoned_animals = [animal for animal in animals if animal.residency and animal.maps and animal.maps[0]["any_zone"]]
    if not zoned_animals:
        return ""
    zone_means = {
        row["zone"]: row["share"] for row in results.select_records(schema.POPULATION_RESIDENCY, kind="whole")
    }
    if not zone_means:
        return "Every zone lies off the map, so nothing is known of the time in them."
    included_animals = [animal for animal in zoned_animals if animal.is_reportable(ResultKind.RESIDENCY)]
    if not included_animals:
        return f"Too few data to tell: every animal has {INSUFFICIENT_DATA_DESCRIPTION}."

    any_zone_rows = [animal.maps[0]["any_zone"] for animal in included_animals]
    top_zone = max(zone_means, key=lambda zone: zone_means[zone])
    has_several_zones = len(zone_means) > 1
    if results.derived_zones_note:
        location = "within range of a receiver"
    elif has_several_zones:
        location = f"inside the {len(zone_means)} zones taken together"
    else:
        location = f"inside “{top_zone}”"
    if len(included_animals) == 1:
        subject = f"Animal {included_animals[0].entry.name}"
        [mean] = any_zone_rows
    else:
        subject = "The average animal"
        [mean] = results.select_records(schema.POPULATION_ANY_ZONE)
    interval = format_percent_interval(mean["lower"], mean["upper"]) if is_informative(mean) else ""
    text = f"{subject} spent {format_percent(mean['share'])} of its {describe_time_basis(any_zone_rows[0])} {location}"
    text += f" (95% interval {interval})." if interval else "."

    if len(included_animals) > 1:
        fraction_range = format_range([row["share"] for row in any_zone_rows], format_percent)
        text += f" The {len(included_animals)} animals ranged from {fraction_range}."
    if has_several_zones and zone_means[top_zone] >= MIN_REPORTED_FRACTION:
        text += f" The most used zone was “{top_zone}” ({format_percent(zone_means[top_zone])})."
    if not results.derived_zones_note:
        water_km2 = results.index.water_cells * results.grid.cell_size**2 / 1e6
        covered_percent = format_percent(min(any_zone_rows[0]["zone_water_km2"] / water_km2, 1))
        text += f" {'The zones cover' if has_several_zones else 'It covers'} {covered_percent} of the map's water."
    unmonitored_seconds = [days * SECONDS_PER_DAY for row in any_zone_rows if (days := get_unmonitored_days(row))]
    if unmonitored_seconds:
        applies_to_all = len(unmonitored_seconds) == len(any_zone_rows)
        opening = "Monitoring" if applies_to_all else f"For {len(unmonitored_seconds)} of them, monitoring"
        durations = format_range(unmonitored_seconds, format_duration)
        text += f" {opening} stops at the last record, {durations} before the study's end."
    return text + _describe_exclusions(len(zoned_animals) - len(included_animals))


def _describe_closest_pair(results: RunResults) -> str:
    if results.read_table(schema.PAIRS).empty:
        return ""
    pairs = select_reportable_pairs(results).dropna(subset="median_distance").to_dict("records")
    if not pairs:
        return "Too few data to tell: no two animals were mapped together for a day."
    pair = pairs[0]
    names = f"{pair['animal']} and {pair['other']}"
    subject = f"The closest pair, animals {names}," if len(pairs) > 1 else f"Animals {names}"
    return (
        f"{subject} were typically {format_distance(pair['median_distance'])} apart, over the "
        f"{format_days(pair['shared_days'])} that both were mapped."
    )


def _describe_checks(results: RunResults, animals: list[AnimalResults]) -> str:
    if not any(animal.has_results for animal in animals):
        return "No animal has positions or classified days."
    sentences = []
    counts = results.index.records.get("detections")
    if counts and counts["dropped"] >= max(0.01 * counts["read"], 1):
        sentences.append(
            f"Of the detections read, {format_percent(counts['dropped'] / counts['read'])} were set aside."
        )
    if verdict := results.read_json(schema.VALIDATION_VERDICT):
        # The test of depth is a separate finding.
        if radii := verdict.get("radii"):
            sentences.append(_RADIUS_TEST_SENTENCES[radii["outcome"]])
        if verdict["acpf_over_coa"]["outcome"] == "worse":
            sentences.append(
                "A plain average of receiver positions predicted hidden detections better than the model did."
            )
    elif any(animal.summary for animal in animals):
        sentences.append(
            "The model was not tested against hidden detections, so the maps are only as good as its settings."
        )
    return " ".join(sentences)
