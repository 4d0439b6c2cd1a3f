"""Means over animals, in which the animal is the sampling unit."""

from collections.abc import Sequence

import pandas as pd
from scipy.special import stdtrit

from finpath.spaceuse.groups import Group

_KEY_COLUMNS = ["sensor", "by", "level"]


def summarize_groups(summary: pd.DataFrame, groups: Sequence[Group]) -> pd.DataFrame:
    """Average the animals' means with equal weights, for all animals and for each group.

    Args:
        summary: The rows of summary.csv.
        groups: The groups of animals.

    Returns:
        grouping and group (both "" for all animals), sensor, by, level, animals, readings, mean, and the lower and
        upper bounds of a 95% Student's t interval. The bounds are NaN for one animal.
    """
    rows_by_group = {("", ""): summary}
    for group in groups:
        rows_by_group[group.grouping, group.name] = summary[summary["animal"].isin(group.animals)]
    tables = []
    for (grouping, name), rows in rows_by_group.items():
        table = rows.groupby(_KEY_COLUMNS, sort=False).agg(
            animals=("mean", "size"), readings=("readings", "sum"), mean=("mean", "mean"), sem=("mean", "sem")
        )
        margin = stdtrit(table["animals"] - 1, 0.975) * table.pop("sem")
        table = table.assign(lower=table["mean"] - margin, upper=table["mean"] + margin, grouping=grouping, group=name)
        tables.append(table.reset_index())
    return pd.concat(tables, ignore_index=True)
