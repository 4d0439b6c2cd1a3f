"""Summarise classified days: monthly counts, bouts, transitions and representative days."""

from collections.abc import Callable

import numpy as np
import pandas as pd


def count_days_by_month(days: pd.DataFrame, k: int) -> pd.DataFrame:
    """Return month (YYYY-MM), cluster, days, and their share of the month's classified days over all animals."""
    classified = days[days.cluster.notna()]
    counts = pd.crosstab(classified.date.str[:7].rename("month"), classified.cluster.astype(int))
    table = counts.reindex(columns=range(1, k + 1), fill_value=0).stack().rename("days").reset_index()
    return table.assign(share=table.days / table.groupby("month").days.transform("sum"))


def find_bouts(days: pd.DataFrame) -> pd.DataFrame:
    """Find runs of consecutive days in one cluster. A run is `censored` if the day before or after it is unknown."""
    classified = days[days.cluster.notna()]
    has_previous = has_previous_day(classified)
    has_next = has_previous.shift(-1, fill_value=False)
    starts_bout = ~has_previous | classified.cluster.astype(int).diff().ne(0)
    by_bout = classified.assign(borders_gap=~has_previous | ~has_next).groupby(starts_bout.cumsum())
    return by_bout.agg(
        animal=("animal", "first"),
        cluster=("cluster", "first"),
        name=("name", "first"),
        first_date=("date", "first"),
        last_date=("date", "last"),
        days=("date", "size"),
        censored=("borders_gap", "any"),
    ).reset_index(drop=True)


def count_transitions(days: pd.DataFrame, k: int) -> pd.DataFrame:
    """Return from_cluster, to_cluster, days and probability, over each animal's consecutive classified days.

    expected is the probability if each day were independent of the day before.
    """
    classified = days[days.cluster.notna()]
    labels = classified.cluster.to_numpy(int) - 1
    second_day_indices = np.flatnonzero(has_previous_day(classified))
    counts = np.bincount(labels[second_day_indices - 1] * k + labels[second_day_indices], minlength=k * k)
    from_labels, to_labels = np.divmod(np.arange(k * k), k)
    table = pd.DataFrame({"from_cluster": from_labels + 1, "to_cluster": to_labels + 1, "days": counts})
    return table.assign(
        probability=table.days / table.groupby("from_cluster").days.transform("sum"),
        expected=table.groupby("to_cluster").days.transform("sum") / table.days.sum(),
    )


def extract_representative_days(days: pd.DataFrame, load_series: Callable[[str], pd.DataFrame]) -> pd.DataFrame:
    """Return cluster, rank, animal, date, hour, depth and night for the readings of the days nearest each centroid."""
    traces = []
    for animal, animal_days in days[days.representative.notna()].groupby("animal"):
        series = load_series(str(animal))
        for day in animal_days.itertuples():
            readings = series[(series.time >= day.start) & (series.time < day.end)]
            hours = (readings.time - day.start) / pd.Timedelta(hours=1)
            trace = {
                "cluster": day.cluster,
                "rank": day.representative,
                "animal": animal,
                "date": day.date,
                "hour": hours.round(4),
                "depth": readings.depth,
                "night": readings.night,
            }
            traces.append(pd.DataFrame(trace))
    return pd.concat(traces).sort_values(["cluster", "rank"], kind="stable", ignore_index=True)


def has_previous_day(days: pd.DataFrame) -> pd.Series:
    """Return whether the row before each row is the same animal's previous day."""
    return days.animal.eq(days.animal.shift()) & days.start.eq(days.end.shift())
