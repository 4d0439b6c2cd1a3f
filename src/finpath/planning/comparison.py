"""Aggregate the scores of the simulated animals, and compare them between layouts."""

from typing import NamedTuple

import pandas as pd

from finpath.evaluation.intervals import compute_mean_interval

_SIGNED_SCORES = ("residency_bias",)
_FRACTION_SCORES = ("animals_mapped", "time_mapped", "coverage", "true_residency", "residency_error")
_COMPARISON_COLUMNS = [
    *("layout", "algorithm", "zone", "score"),
    *("mean", "lower", "upper", "replicates"),
    *("change", "change_lower", "change_upper"),
]


class _SummaryColumn(NamedTuple):
    """A column of the table that is printed to the terminal."""

    score: str
    title: str
    scale: int
    format_spec: str


_SUMMARY_COLUMNS = (
    _SummaryColumn("position_error", "position error, m", 1, ",.0f"),
    _SummaryColumn("residency_error", "residency error, points", 100, ".1f"),
    _SummaryColumn("time_mapped", "time mapped, %", 100, ".0f"),
)


def compare_layouts(runs: pd.DataFrame) -> pd.DataFrame:
    """Compute each score's mean over animals, and its paired difference from the first layout.

    Args:
        runs: Columns layout, replicate, algorithm, zone, score and value.

    Returns:
        The rows of comparison.csv. The 95% interval of a mean is clipped to the range of its score.
    """
    groups = runs.groupby(["layout", "algorithm", "zone", "score"], sort=False)
    values_by_key = {key: group.set_index("replicate")["value"] for key, group in groups}
    baseline_layout = runs["layout"].iloc[0]
    rows = []
    for (layout, algorithm, zone, score), values in values_by_key.items():
        interval = compute_mean_interval(values)
        if score not in _SIGNED_SCORES:
            interval = interval._replace(lower=max(interval.lower, 0))
        if score in _FRACTION_SCORES:
            interval = interval._replace(upper=min(interval.upper, 1))
        baseline_values = values_by_key.get((baseline_layout, algorithm, zone, score))
        has_baseline = layout != baseline_layout and baseline_values is not None
        change = compute_mean_interval(values - baseline_values if has_baseline else [])
        rows.append((layout, algorithm, zone, score, *interval, len(values), *change))
    return pd.DataFrame(rows, columns=_COMPARISON_COLUMNS)


def average_residency_errors(runs: pd.DataFrame) -> pd.DataFrame:
    """Average each animal's residency error over the zones that any animal visited.

    Args:
        runs: Columns layout, replicate, algorithm, zone, score and value.

    Returns:
        Rows with the same columns and an empty zone.
    """
    max_residency = runs[runs["score"] == "true_residency"].groupby("zone")["value"].max()
    visited_zones = max_residency.index[max_residency > 0]
    errors = runs[(runs["score"] == "residency_error") & runs["zone"].isin(visited_zones)]
    groups = errors.groupby(["layout", "replicate", "algorithm", "score"], sort=False, as_index=False)
    return groups["value"].mean().assign(zone="")


def format_comparison(comparison: pd.DataFrame) -> str:
    """Format the main scores for the terminal.

    Args:
        comparison: Result of `compare_layouts`.

    Returns:
        A text table with one row per algorithm and layout.
    """
    overall = comparison[comparison["zone"] == ""].set_index(["algorithm", "layout"])
    formatted_columns = {}
    for column in _SUMMARY_COLUMNS:
        intervals = column.scale * overall.loc[overall["score"] == column.score, ["mean", "lower", "upper"]]
        if len(intervals):
            formatted_columns[column.title] = intervals.apply(_format_interval, axis=1, format_spec=column.format_spec)
    table = pd.DataFrame(formatted_columns).reset_index()
    # Sorting by name length puts acpf before acdcpf.
    table = table.sort_values("algorithm", key=lambda names: names.str.len(), kind="stable")
    return f"Means with 95% intervals, from comparison.csv:\n{table.to_string(index=False)}"


def _format_interval(row: pd.Series, format_spec: str) -> str:
    return f"{row['mean']:{format_spec}} ({row['lower']:{format_spec}} to {row['upper']:{format_spec}})"
