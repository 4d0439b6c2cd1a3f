"""The report's text and tables on groups, on periods of the day and year, and on pairs of animals."""

from collections import Counter
from typing import NamedTuple

import pandas as pd

from finpath.config.algorithm import Algorithm
from finpath.report.formatting import (
    MIN_REPORTED_FRACTION,
    format_count,
    format_list,
    format_percent,
    format_period,
    is_missing,
)
from finpath.report.run_results import Row, RunResults
from finpath.results import schema
from finpath.spaceuse.groups import find_groups
from finpath.spaceuse.sample_size import has_insufficient_data
from finpath.study.store import read_metadata

_MAX_ZONES = 4
_MAX_CONTRASTS = 15
_PERIOD_KIND_ORDER = ("diel", "period", "month")


class GroupRow(NamedTuple):
    """The means of one group."""

    name: str
    animals: list[str]
    included_count: int
    """The number of `animals` that contribute to the means."""
    area_used: Row | None
    """Its row of group_ranges.csv."""
    residency: list[Row | None]
    """Its row of groups.csv for each zone of the table."""


class ContrastRow(NamedTuple):
    """The comparison of two groups."""

    name: str
    other: str
    overlap: float
    area_ratio: Row | None
    """Their row of group_range_ratios.csv."""
    differences: list[Row | None]
    """Their row of group_differences.csv for each zone of the table."""


class GroupingTable(NamedTuple):
    """The groups that one metadata column defines."""

    name: str
    zones: list[str]
    groups: list[GroupRow]
    contrasts: list[ContrastRow]

    @property
    def has_areas(self) -> bool:
        """Whether any group has an estimate of area used."""
        return any(group.area_used for group in self.groups)


class PeriodRow(NamedTuple):
    """An animal's use of some zones or habitats during one period."""

    label: str
    cells: list[Row]
    """A row for each zone or habitat. The columns `habitat` and `use` are renamed to `zone` and `share`."""


def select_most_used_zones(results: RunResults, max_count: int = _MAX_ZONES) -> list[str]:
    """Select the zones of highest mean residency. Except for the first, those with negligible use are omitted."""
    means = results.select_rows(schema.POPULATION_RESIDENCY, kind="whole")
    if len(means) == 0:
        return []
    ranked_rows = means.nlargest(max_count, "share").to_dict("records")
    return [row["zone"] for rank, row in enumerate(ranked_rows) if rank == 0 or row["share"] >= MIN_REPORTED_FRACTION]


def tabulate_groupings(results: RunResults) -> list[GroupingTable]:
    """Build a table for each metadata column that groups the animals."""
    map_rows = results.select_records(schema.MAPS, animal="", kind="group")
    if not map_rows:
        return []
    zones = select_most_used_zones(results)
    # Centres of activity contribute to the means only if no animal has another algorithm.
    algorithms = results.preferred_algorithms
    modelled_animals = {animal for animal, algorithm in algorithms.items() if algorithm != Algorithm.COA}
    included_animals = (modelled_animals or set(algorithms)) - results.insufficient_for_residency
    groups = find_groups(read_metadata(results.study_directory), results.config["groups"])
    animals_by_group = {(group.grouping, group.name): list(group.animals) for group in groups}

    tables = []
    for grouping in dict.fromkeys(row["grouping"] for row in map_rows):
        group_rows = []
        for name in (row["name"] for row in map_rows if row["grouping"] == grouping):
            animals = animals_by_group[grouping, name]
            area_used = results.find_record(schema.GROUP_RANGES, grouping=grouping, group=name)
            residency = [results.find_record(schema.GROUPS, grouping=grouping, group=name, zone=zone) for zone in zones]
            group_rows.append(GroupRow(name, animals, len(set(animals) & included_animals), area_used, residency))
        tables.append(GroupingTable(grouping, zones, group_rows, _tabulate_contrasts(results, grouping, zones)))
    return tables


def _tabulate_contrasts(results: RunResults, grouping: str, zones: list[str]) -> list[ContrastRow]:
    contrasts = []
    for row in results.select_records(schema.OVERLAP, grouping=grouping)[:_MAX_CONTRASTS]:
        pair = {"grouping": grouping, "group": row["name"], "other": row["other"]}
        area_ratio = results.find_record(schema.GROUP_RANGE_RATIOS, **pair)
        differences = [results.find_record(schema.GROUP_DIFFERENCES, zone=zone, **pair) for zone in zones]
        contrasts.append(ContrastRow(row["name"], row["other"], row["overlap"], area_ratio, differences))
    return contrasts


def describe_group_differences(results: RunResults) -> str:
    """Return the key finding on groups, or "" if there are none."""
    maps = results.select_rows(schema.MAPS, animal="", kind="group")
    if maps.empty:
        return ""
    text = f"Use of space was compared by {format_list(maps['grouping'].unique())}."
    comparisons = results.select_records(schema.GROUP_DIFFERENCES) + results.select_records(schema.GROUP_RANGE_RATIOS)
    comparisons = [row for row in comparisons if not is_missing(row["lower"])]
    if not comparisons:
        return f"{text} There are too few to say whether the groups differ."
    significant_differences = []
    for row in sorted(comparisons, key=lambda row: -abs(row.get("difference", 0))):
        is_ratio = "ratio" in row
        null_value = 1 if is_ratio else 0
        if row["lower"] <= null_value <= row["upper"]:
            continue
        predicate = "used a larger area" if is_ratio else f"spent more time in “{row['zone']}”"
        if row["lower"] > null_value:
            significant_differences.append(f"“{row['group']}” {predicate} than “{row['other']}”")
        else:
            significant_differences.append(f"“{row['other']}” {predicate} than “{row['group']}”")
    if not significant_differences:
        return f"{text} No difference between groups is clear of its 95% interval."
    return (
        f"{text} {len(significant_differences)} of {format_count(len(comparisons), 'comparison')} showed a difference, "
        f"where about 1 in 20 would by chance: {format_list(significant_differences, 3)}."
    )


def describe_diel_residency(results: RunResults) -> str:
    """Return the key finding on residency by day and by night in the most used zone, or ""."""
    zones = select_most_used_zones(results, max_count=1)
    if not zones:
        return ""
    [zone] = zones
    rows = results.select_records(schema.POPULATION_RESIDENCY, kind="diel", zone=zone)
    included_animals = set(results.preferred_algorithms) - results.insufficient_for_residency
    if len(rows) < 2 or not included_animals:
        return ""
    fractions = format_list(f"{format_percent(row['share'])} of the {row['name']}" for row in rows)
    subject = "The average animal" if rows[0]["animals"] > 1 else f"Animal {min(included_animals)}"
    return f"{subject} spent {fractions} in “{zone}”."


def select_reportable_pairs(results: RunResults) -> pd.DataFrame:
    """Select the rows of pairs.csv that have sufficient data, with the closest pairs first."""
    pairs = results.read_table(schema.PAIRS)
    if pairs.empty:
        return pairs
    has_excluded_animal = pairs[["animal", "other"]].isin(results.insufficient_for_maps).any(axis=1)
    pairs = pairs[~(has_insufficient_data(pairs["shared_days"]) | has_excluded_animal)]
    return pairs.sort_values(["share_within", "median_distance"], ascending=[False, True], kind="stable")


def tabulate_by_period(results: RunResults, relative_path: str, animal: str, area_names: list[str]) -> list[PeriodRow]:
    """Tabulate an animal's use of some zones or habitats by day and night, by named period and by month.

    Args:
        results: The run's results.
        relative_path: residency_by_time.csv or habitat_by_time.csv.
        animal: The animal's name.
        area_names: The zones or habitats that are the table's columns.

    Returns:
        A row for each period. Day, night and months are included only if the animal has more than one of that kind.
    """
    if not area_names:
        return []
    table = results.select_rows(relative_path, animal, algorithm=results.preferred_algorithms.get(animal))
    rows = table.rename(columns={"habitat": "zone", "use": "share"}).to_dict("records")
    rows_by_period: dict[tuple[str, str], dict[str, Row]] = {}
    for row in sorted(rows, key=lambda row: _PERIOD_KIND_ORDER.index(row["kind"])):
        rows_by_period.setdefault((row["kind"], row["name"]), {})[row["zone"]] = row
    period_counts = Counter(kind for kind, _ in rows_by_period)
    return [
        PeriodRow(format_period(kind, name), [row_by_area[area_name] for area_name in area_names])
        for (kind, name), row_by_area in rows_by_period.items()
        if kind == "period" or period_counts[kind] > 1
    ]
