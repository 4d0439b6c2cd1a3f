"""Analysis S3: measure the effects of a misspecified detection range or mobility."""

import pandas as pd
from scipy.stats import fisher_exact

from finpath.evaluation.intervals import Interval, compute_mean_interval, summarise_scores
from finpath.paper.array_replicates import ALGORITHMS, MOBILITY_KEY, RANGE_KEY, Outcome
from finpath.paper.arrays import read_trial_table
from finpath.paper.claims import (
    Claim,
    Verdict,
    check_above,
    check_below,
    check_condition,
    combine_verdicts,
    format_intervals,
)
from finpath.paper.context import AnalysisContext
from finpath.paper.figures.simulations import plot_sensitivity_curves

_PUBLISHED_FAILURE_COUNT = 6
_PUBLISHED_RUN_COUNT = 12


def analyse_misspecification(context: AnalysisContext, site: str) -> list[Claim]:
    """Write the tables and the figure of S3 for `site`, and test its claims."""
    runs = read_trial_table(context, site, "sensitivity")
    group_columns = ["parameter", "factor", "guards", "algorithm"]
    outcome_counts = pd.crosstab([runs[column] for column in group_columns], runs["outcome"])
    outcome_counts = outcome_counts.reindex(columns=[outcome.value for outcome in Outcome], fill_value=0).reset_index()
    changes = summarise_scores(runs, group_columns, ("largest_difference", "moved", "area95_ratio", "set_aside"))
    context.write_table(f"S3_runs_{site}", runs)
    context.write_table(f"S3_outcomes_{site}", outcome_counts)
    context.write_table(f"S3_changes_{site}", changes)
    context.write_figure(f"flapper_S3_{site}", plot_sensitivity_curves, outcome_counts, changes)
    return check_sensitivity_claims(runs)


def check_sensitivity_claims(runs: pd.DataFrame) -> list[Claim]:
    """Test the claims of S3 on `runs`, which has one row per array, replicate, algorithm and misspecification."""
    acpf_failure_rate = _compute_quarter_failure_rate(runs, "acpf")
    acdcpf_failure_rate = _compute_quarter_failure_rate(runs, "acdcpf")
    halved_area_ratios = _compute_area_ratios(runs, 0.5)
    doubled_area_ratios = _compute_area_ratios(runs, 2.0)
    slope_ratios = {algorithm.upper(): _compute_slope_ratio(runs, algorithm) for algorithm in ALGORITHMS}
    return [
        _check_half_range_failures(runs, "off"),
        _check_half_range_failures(runs, "on"),
        Claim(
            analysis="S3",
            claim="Severe underestimates often leave no path, the more so with depth",
            published="frequently",
            ours=f"at a quarter of the range or mobility: ACPF {acpf_failure_rate:.0%}, "
            f"ACDCPF {acdcpf_failure_rate:.0%}",
            agrees=check_condition(acdcpf_failure_rate >= 0.25 and acdcpf_failure_rate > acpf_failure_rate),
            test="ACDCPF fails in a quarter of runs, and more often than ACPF",
        ),
        Claim(
            analysis="S3",
            claim="Underestimates concentrate the pattern",
            published="generally",
            ours=f"95% range when halved, as a ratio: {format_intervals(halved_area_ratios)}",
            agrees=combine_verdicts(check_below(ratio, 1) for ratio in halved_area_ratios.values()),
            test="each interval below 1",
        ),
        Claim(
            analysis="S3",
            claim="Overestimates widen the pattern",
            published="wider patterns",
            ours=f"95% range when doubled, as a ratio: {format_intervals(doubled_area_ratios)}",
            agrees=combine_verdicts(check_above(ratio, 1) for ratio in doubled_area_ratios.values()),
            test="each interval above 1",
        ),
        Claim(
            analysis="S3",
            claim="The discrepancy levels off at high mobility",
            published="a plateau in most arrays",
            ours=f"its rise from ×2 to ×2.5, over that from ×1 to ×1.5: {format_intervals(slope_ratios)}",
            agrees=combine_verdicts(check_below(ratio, 0.5) for ratio in slope_ratios.values()),
            test="each interval below 0.5",
        ),
    ]


def _select_runs(
    runs: pd.DataFrame, parameter: str, factor: float, algorithm: str, guards: str = "off"
) -> pd.DataFrame:
    """Select the runs of one algorithm under one misspecification, indexed by walk."""
    is_selected = (
        (runs["parameter"] == parameter)
        & (runs["factor"] == factor)
        & (runs["algorithm"] == algorithm)
        & (runs["guards"] == guards)
    )
    return runs[is_selected].set_index(["array", "replicate"])


def _check_half_range_failures(runs: pd.DataFrame, guards: str) -> Claim:
    """Compare ACDCPF's failure rate at half the true range with the published rate, by Fisher's exact test."""
    outcomes = _select_runs(runs, RANGE_KEY, 0.5, "acdcpf", guards)["outcome"]
    no_path_count = int((outcomes == Outcome.NO_PATH).sum())
    refused_count = int((outcomes == Outcome.REFUSED).sum())
    description = f"no path in {no_path_count} of {len(outcomes)}"
    if refused_count:
        description += f"; {refused_count} more refused with advice"

    verdict = Verdict.UNCLEAR
    if len(outcomes) >= _PUBLISHED_RUN_COUNT:
        failure_count = no_path_count + refused_count
        contingency_table = [
            [failure_count, len(outcomes) - failure_count],
            [_PUBLISHED_FAILURE_COUNT, _PUBLISHED_RUN_COUNT - _PUBLISHED_FAILURE_COUNT],
        ]
        verdict = check_condition(fisher_exact(contingency_table).pvalue > 0.05)
    return Claim(
        analysis="S3",
        claim=f"At half the range ACDCPF often fails (reconciling and outliers {guards})",
        published=f"{_PUBLISHED_FAILURE_COUNT} of {_PUBLISHED_RUN_COUNT}",
        ours=description,
        agrees=verdict,
        test="Fisher's test of runs without a map, p > 0.05",
    )


def _compute_quarter_failure_rate(runs: pd.DataFrame, algorithm: str) -> float:
    """Compute the fraction of runs with no path at a quarter of the true range or mobility."""
    selected = pd.concat([_select_runs(runs, parameter, 0.25, algorithm) for parameter in (RANGE_KEY, MOBILITY_KEY)])
    return (selected["outcome"] == Outcome.NO_PATH).mean()


def _compute_area_ratios(runs: pd.DataFrame, factor: float) -> dict[str, Interval]:
    """Compute the mean ratio of the 95% range at `factor` to the baseline's, for each parameter and algorithm."""
    ratios = {}
    for parameter, parameter_label in ((RANGE_KEY, "range"), (MOBILITY_KEY, "mobility")):
        for algorithm in ALGORITHMS:
            selected = _select_runs(runs, parameter, factor, algorithm)
            ratios[f"{algorithm.upper()} {parameter_label}"] = compute_mean_interval(selected["area95_ratio"])
    return ratios


def _compute_slope_ratio(runs: pd.DataFrame, algorithm: str) -> Interval:
    """Divide the rise in the largest cell difference from mobility ×2 to ×2.5 by its rise from ×1 to ×1.5."""
    differences = {
        factor: _select_runs(runs, MOBILITY_KEY, factor, algorithm)["largest_difference"] for factor in (1.5, 2.0, 2.5)
    }
    return compute_mean_interval((differences[2.5] - differences[2.0]) / differences[1.5])
