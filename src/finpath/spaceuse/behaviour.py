"""Splitting an animal's positions by the behaviour cluster of each day."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from finpath.spaceuse.position_summary import PositionSummary, select_steps


class ClusterPositions(NamedTuple):
    """An animal's positions on the days of one behaviour cluster.

    Attributes:
        cluster: The cluster's label.
        summary: The positions.
        is_exact: False if the use of some UTC day had to be divided between clusters pro rata.
    """

    cluster: int
    summary: PositionSummary
    is_exact: bool


def split_by_cluster(summary: PositionSummary, days: pd.DataFrame) -> Iterator[ClusterPositions]:
    """Yield the part of `summary` that falls on the days of each cluster.

    Args:
        summary: One animal's positions.
        days: The cluster, start and end of each of that animal's days, which need not be UTC days.
    """
    days = days.dropna(subset="cluster").sort_values("start")
    if days.empty:
        return
    day_indices = np.searchsorted(days["start"].to_numpy(), summary.times, side="right") - 1
    is_classified = (day_indices >= 0) & (summary.times < days["end"].to_numpy()[day_indices])
    clusters = days["cluster"].to_numpy(int)[day_indices]
    for cluster in np.unique(clusters[is_classified]).tolist():
        subset, is_exact = select_steps(summary, is_classified & (clusters == cluster))
        yield ClusterPositions(cluster, subset, is_exact)
