"""The tables that average animals: each group's residency and area used, and the differences between groups."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from datetime import timedelta
from typing import NamedTuple

import numpy as np
import pandas as pd

from finpath.spaceuse.groups import (
    Group,
    MeanEstimate,
    compute_record_weights,
    estimate_mean_fraction,
    estimate_mean_logarithm,
    iter_comparable_pairs,
)
from finpath.spaceuse.sample_size import MIN_ANIMALS, has_insufficient_data
from finpath.spaceuse.tables import Tables, concatenate_rows

_TABLE_NAMES = (
    "groups",
    "group_differences",
    "groups_by_time",
    "group_ranges",
    "group_range_ratios",
    "population_residency",
    "population_any_zone",
)

type TableParts = dict[str, list[pd.DataFrame]]
"""The parts of each table, by the table's name."""
type _MeanEstimator = Callable[[pd.DataFrame], MeanEstimate]


class _LabelledMean(NamedTuple):
    """A mean or a difference of means, and the values of the columns that identify it."""

    labels: dict[str, object]
    mean: MeanEstimate


def build_comparison_tables(
    maps: pd.DataFrame,
    tables: Tables,
    record_counts: Mapping[str, int],
    groups: Sequence[Group],
    full_weight_after: timedelta,
) -> Tables:
    """Build all the tables of population means, group means and differences between groups.

    Args:
        maps: One row of maps.csv for each animal: that of its entire record, by its preferred algorithm.
        tables: The study's `residency`, `residency_by_time` and `residency_any_zone`, if it has zones.
        record_counts: Each animal's number of detections and depths.
        groups: The groups to compare.
        full_weight_after: See `compute_record_weights`.

    Returns:
        The tables, some of which may be empty.
    """
    keys = ["animal", "algorithm"]

    def flag_insufficient_data(table: pd.DataFrame) -> pd.DataFrame:
        counts = table["animal"].map(record_counts)
        return table.assign(has_insufficient_data=has_insufficient_data(table["mapped_days"], counts))

    def select_preferred_residency(table: pd.DataFrame) -> pd.DataFrame:
        table = table.drop(columns="mapped_days").merge(maps[[*keys, "kind", "name", "mapped_days"]])
        # An animal that soon left has few mapped days, but its fraction of a long monitoring period is precise.
        return flag_insufficient_data(table.assign(mapped_days=table["monitored_days"].fillna(table["mapped_days"])))

    parts = compare_ranges(flag_insufficient_data(maps), groups, full_weight_after)
    residency = tables.get("residency", pd.DataFrame())
    if len(residency):
        totals = select_preferred_residency(residency)
        by_time = tables["residency_by_time"].merge(totals[[*keys, "has_insufficient_data"]].drop_duplicates())
        fractions = pd.concat([totals, by_time.assign(mapped_days=by_time["monitored_days"])])
        # Nothing is known about the time in a zone that is off the grid.
        zones_on_grid = residency["zone"][residency["zone_water_km2"] > 0]
        parts |= compare_residency(fractions[fractions["zone"].isin(zones_on_grid)], groups, full_weight_after)
        union_totals = select_preferred_residency(tables["residency_any_zone"])
        parts["population_any_zone"] = compare_residency(union_totals, [], full_weight_after)["population_residency"]
    return {name: concatenate_rows(parts.get(name, []), name) for name in _TABLE_NAMES}


def compare_residency(fractions: pd.DataFrame, groups: Sequence[Group], full_weight_after: timedelta) -> TableParts:
    """Estimate the mean fraction of time in each zone for the population and each group, and group differences.

    Args:
        fractions: Columns animal, zone, kind, name, share, sd, mapped_days and has_insufficient_data. Each animal has
            one algorithm, and for each of its periods a run of rows with every zone in the same order.
        groups: The groups to compare.
        full_weight_after: See `compute_record_weights`.

    Returns:
        The parts of `population_residency`, `groups`, `groups_by_time` and `group_differences`.
    """
    zones = fractions["zone"].unique()

    def estimate_mean(rows: pd.DataFrame) -> MeanEstimate:
        means, sds, days = (rows[name].to_numpy().reshape(-1, len(zones)) for name in ("share", "sd", "mapped_days"))
        return estimate_mean_fraction(means, sds, compute_record_weights(days[:, 0], full_weight_after))

    parts: TableParts = defaultdict(list)
    for (kind, name), period_rows in fractions.groupby(["kind", "name"]):
        period_labels = {"zone": zones, "kind": kind, "name": name}
        informative_rows = _filter_informative(period_rows)
        population_mean = _estimate_if_sufficient(informative_rows, estimate_mean)
        population_labels = period_labels | {"animals": informative_rows["animal"].nunique()}
        parts["population_residency"].append(_build_table(population_mean, "share", population_labels))

        means, differences = _compare_groups(period_rows, groups, estimate_mean)
        mean_tables = [_build_table(mean, "share", labels | period_labels) for labels, mean in means]
        if kind == "whole":
            parts["groups"] += mean_tables
            parts["group_differences"] = [
                _build_table(difference, "difference", labels | {"zone": zones}) for labels, difference in differences
            ]
        else:
            parts["groups_by_time"] += mean_tables
    return parts


def compare_ranges(maps: pd.DataFrame, groups: Sequence[Group], full_weight_after: timedelta) -> TableParts:
    """Estimate each group's geometric mean of the area used, and the ratios between groups.

    Args:
        maps: Each animal's row of maps.csv for its entire record, with the extra column has_insufficient_data.
        groups: The groups to compare.
        full_weight_after: See `compute_record_weights`.

    Returns:
        The parts of `group_ranges` and `group_range_ratios`.
    """

    def estimate_mean(rows: pd.DataFrame) -> MeanEstimate:
        weights = compute_record_weights(rows["mapped_days"], full_weight_after)
        return estimate_mean_logarithm(rows[["used95_km2"]].to_numpy(), rows[["used95_upper"]].to_numpy(), weights)

    means, differences = _compare_groups(maps[maps["used95_km2"] > 0], groups, estimate_mean)
    return {
        "group_ranges": [_build_table(_exponentiate(mean), "used95_km2", labels) for labels, mean in means],
        "group_range_ratios": [_build_table(_exponentiate(mean), "ratio", labels) for labels, mean in differences],
    }


def _compare_groups(
    table: pd.DataFrame, groups: Sequence[Group], estimate_mean: _MeanEstimator
) -> tuple[list[_LabelledMean], list[_LabelledMean]]:
    """Return the mean of each group that has rows in `table`, and the difference of each pair within a grouping."""
    represented_groups = []
    means = []
    for group in groups:
        rows = _filter_informative(table[table["animal"].isin(group.animals)])
        if len(rows):
            labels = {"grouping": group.grouping, "group": group.name, "animals": rows["animal"].nunique()}
            represented_groups.append(group)
            means.append(_LabelledMean(labels, _estimate_if_sufficient(rows, estimate_mean)))
    differences = []
    for first, second in iter_comparable_pairs(represented_groups):
        labels = means[first].labels | {"other": represented_groups[second].name}
        differences.append(_LabelledMean(labels, means[first].mean.minus(means[second].mean)))
    return means, differences


def _filter_informative(table: pd.DataFrame) -> pd.DataFrame:
    """Drop the animals with insufficient data, unless there are no others."""
    return table if table["has_insufficient_data"].all() else table[~table["has_insufficient_data"]]


def _estimate_if_sufficient(table: pd.DataFrame, estimate_mean: _MeanEstimator) -> MeanEstimate:
    """Estimate the mean, with an interval only if at least `MIN_ANIMALS` animals have sufficient data."""
    mean = estimate_mean(table)
    if table["animal"][~table["has_insufficient_data"]].nunique() >= MIN_ANIMALS:
        return mean
    return MeanEstimate(mean.value, np.full_like(mean.lower, np.nan), np.full_like(mean.upper, np.nan))


def _exponentiate(mean: MeanEstimate) -> MeanEstimate:
    return MeanEstimate(np.exp(mean.value), np.exp(mean.lower), np.exp(mean.upper))


def _build_table(mean: MeanEstimate, value_column: str, labels: Mapping[str, object]) -> pd.DataFrame:
    return pd.DataFrame({value_column: mean.value, "lower": mean.lower, "upper": mean.upper, **labels})
