"""Checks from cross-validation, from the sensitivity analysis, and from comparing algorithms."""

from collections.abc import Iterator

from finpath.config.algorithm import Algorithm
from finpath.fit.validation.animals import MIN_AGREEMENT
from finpath.report.formatting import format_list, format_percent
from finpath.report.quality.warning import QualityWarning, ResultKind, Severity
from finpath.report.run_results import Row, RunResults
from finpath.results import schema
from finpath.results.schema import EstimateSummary

_MIN_HELD_OUT_DETECTIONS = 30
_MIN_SCORE_DIFFERENCE = 1e-3
_RESIDENCY_CHANGE_THRESHOLD = 0.1
_MAP_CHANGE_THRESHOLD = 0.25
_RADIUS_TEST_MESSAGES = {
    "agreement": "Two halves of the array agreed, within their 95% radii, only {} of the time.",
    "robustness": "The 95% radius held the track that allows for persistent errors only {} of the time.",
}
_BASELINE_DESCRIPTIONS = {
    Algorithm.COA: "a plain average of receiver positions",
    Algorithm.ACPF: "the model without depth",
}


def check_cross_validation(results: RunResults, summary: EstimateSummary) -> Iterator[QualityWarning]:
    """Warn if the 95% radii failed their test, or a simpler algorithm predicted held-out detections better."""
    verdict = results.read_json(schema.VALIDATION_VERDICT)
    if not verdict:
        return
    algorithm = Algorithm(summary["algorithm"])
    if algorithm.is_pf and algorithm.uses_detections:
        for row in results.select_records(schema.VALIDATION_ANIMALS, summary["animal"]):
            yield from _check_long_gaps(results, row)
            if row["outcome"] == "untested":
                yield from _check_radii(verdict["radii"], prefix="Across the study: ")
            else:
                yield from _check_radii(row, prefix="")

    # A baseline that was better across the study is not compared again for this animal.
    baselines = []
    is_worse_than_coa = verdict["acpf_over_coa"]["outcome"] == "worse" and algorithm == Algorithm.ACPF
    if is_worse_than_coa:
        detail = (
            f"Across the study, hidden detections were predicted better by {_BASELINE_DESCRIPTIONS[Algorithm.COA]}."
        )
        yield QualityWarning(Severity.UNRELIABLE, "A simpler method predicted better", detail)
    else:
        baselines.append(Algorithm.COA)
    if algorithm.uses_depths:
        if verdict["depth_helped"] is False:
            detail = "Across the study, hidden detections were predicted better without depth."
            if algorithm.uses_detections:
                detail += " Prefer the ACPF maps."
            yield QualityWarning(Severity.UNRELIABLE, "Depth misled the model", detail)
        else:
            baselines.append(Algorithm.ACPF)
    yield from _check_fold_scores(results, summary["animal"], algorithm, baselines)


def _check_long_gaps(results: RunResults, animal_row: Row) -> Iterator[QualityWarning]:
    if animal_row["rests_on_silence"]:
        yield QualityWarning(
            Severity.NOTE,
            "Its answers rest on silence",
            f"Of its mapped time, {format_percent(animal_row['silent_share'])} fell in silences of over "
            f"{results.long_gap_text}. Silence cannot tell an animal that left from one that hid, so go by the "
            "intervals.",
        )


def _check_radii(test_result: Row, prefix: str) -> Iterator[QualityWarning]:
    if test_result["outcome"] == "failed":
        messages = [
            message.format(format_percent(test_result[statistic]))
            for statistic, message in _RADIUS_TEST_MESSAGES.items()
            if test_result[statistic] is not None and test_result[statistic] < MIN_AGREEMENT
        ]
        yield QualityWarning(Severity.UNRELIABLE, "The map is surer than it should be", prefix + " ".join(messages))


def _check_fold_scores(
    results: RunResults, animal: str, algorithm: Algorithm, baselines: list[Algorithm]
) -> Iterator[QualityWarning]:
    scores = results.select_rows(schema.VALIDATION_SCORES, animal)
    if scores.empty or scores[scores["algorithm"] == algorithm]["detections"].sum() < _MIN_HELD_OUT_DETECTIONS:
        return
    # Scores are compared per step, as an algorithm is scored only on the parts of the record that it applies to.
    scores = scores.assign(score_per_step=scores["log_score"] / scores["steps"])
    by_fold = scores.pivot_table("score_per_step", "fold", "algorithm")
    better_baselines = [
        _BASELINE_DESCRIPTIONS[baseline]
        for baseline in baselines
        if (by_fold[baseline] > by_fold[algorithm] + _MIN_SCORE_DIFFERENCE).all()
    ]
    if better_baselines:
        yield QualityWarning(
            Severity.CAUTION,
            "Its hidden detections were poorly predicted",
            f"In every round of the test, its hidden detections were predicted better by "
            f"{format_list(better_baselines)}.",
        )


def check_sensitivity(results: RunResults, summary: EstimateSummary) -> Iterator[QualityWarning]:
    """Warn if perturbing the detection range or the mobility changes the map or residency substantially."""
    animal = summary["animal"]
    algorithm = summary["algorithm"]
    map_rows = results.select_records(schema.SENSITIVITY_MAPS, animal, algorithm=algorithm)
    residency_rows = results.select_records(schema.SENSITIVITY_RESIDENCY, animal, algorithm=algorithm)
    max_map_change = max((row["moved"] for row in map_rows if not row["failure"]), default=0)
    max_residency_change = max((abs(row["change"]) for row in residency_rows), default=0)
    affects = ResultKind(0)
    if max_map_change >= _MAP_CHANGE_THRESHOLD:
        affects |= ResultKind.MAP
    if max_residency_change >= _RESIDENCY_CHANGE_THRESHOLD:
        affects |= ResultKind.RESIDENCY
    if affects:
        detail = f"With another range or mobility, up to {format_percent(max_map_change)} of its use moved"
        if residency_rows:
            detail += f", and its time in a zone changed by up to {100 * max_residency_change:.0f} points"
        yield QualityWarning(Severity.CAUTION, "Sensitive to the range and mobility given", f"{detail}.", affects)


def check_dependence_on_depth(results: RunResults, summary: EstimateSummary) -> Iterator[QualityWarning]:
    """Warn if residency in some zone differs substantially between ACDCPF and ACPF."""
    if summary["algorithm"] != Algorithm.ACDCPF:
        return

    def read_residency(algorithm: Algorithm) -> dict[str, float]:
        rows = results.select_records(schema.RESIDENCY, summary["animal"], algorithm=algorithm)
        return {row["zone"]: row["share"] for row in rows}

    with_depth = read_residency(Algorithm.ACDCPF)
    without_depth = read_residency(Algorithm.ACPF)
    differences = {zone: abs(with_depth[zone] - without_depth[zone]) for zone in with_depth if zone in without_depth}
    if not differences:
        return
    zone = max(differences, key=lambda zone: differences[zone])
    if differences[zone] >= _RESIDENCY_CHANGE_THRESHOLD:
        yield QualityWarning(
            Severity.CAUTION,
            "Its time in zones hangs on the depth data",
            f"In zone {zone} it is {format_percent(with_depth[zone])} with depth, and "
            f"{format_percent(without_depth[zone])} without.",
            ResultKind.RESIDENCY,
        )
