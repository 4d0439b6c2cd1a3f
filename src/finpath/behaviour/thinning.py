"""Test whether a longer sampling interval would have given the same clusters."""

from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np
import pandas as pd

from finpath.behaviour.agreement import score_labels
from finpath.behaviour.clustering import find_clusters, fit_feature_space
from finpath.behaviour.days import list_day_keys
from finpath.behaviour.features import AnimalFeatures, compute_features
from finpath.behaviour.outliers import exclude_outliers
from finpath.behaviour.pooling import pool_days
from finpath.behaviour.records import DepthRecord
from finpath.behaviour.select_k import get_extra_cluster_count
from finpath.config.behaviour import Behaviour
from finpath.errors import NotApplicableError
from finpath.seeding import generator

_SCORE_COLUMNS = ["interval_minutes", "cluster", "name", "days", "precision", "recall", "f1", "accuracy"]


def score_thinning(
    load_records: Callable[[], Iterable[DepthRecord]],
    days: pd.DataFrame,
    settings: Behaviour,
    seed: int = 1,
    *,
    daily_features: pd.DataFrame | None = None,
    curves: pd.DataFrame | None = None,
) -> pd.DataFrame:
    """Repeat the clustering at each interval in `settings.thinning` with the same k, and score it against `days`.

    Args:
        load_records: Returns the records. It is called once for each interval, so they need not all be in memory.
        days: The `days` table of the classification at the full sampling rate.
        settings: The config's `behaviour` block, after `resolve_settings`.
        seed: The random seed.
        daily_features: The user's table of [animal,] date and numeric columns.
        curves: The `k_curves` table of the classification, so that the partitions are derived in the same way.

    Returns:
        interval_minutes, cluster, name, days, precision, recall, f1 and accuracy. The scores are NaN for an interval
        at which no day can be classified, such as one that is shorter than that of the records.
    """
    reference = days.loc[days.cluster.notna(), [*list_day_keys(days), "cluster", "name"]]
    clusters = reference.groupby(["cluster", "name"]).size().reset_index(name="days")
    k = len(clusters)
    extra_clusters = get_extra_cluster_count(curves, k, settings)
    settings = settings.model_copy(update={"k": k})
    tables = []
    for interval in sorted(set(settings.thinning)):
        interval_s = int(interval.total_seconds())
        animals = [
            replace(compute_features(record, settings, interval_s), series=pd.DataFrame()) for record in load_records()
        ]
        rng = generator(seed, "behaviour", "thinning", interval_s)
        try:
            predictions = _predict_labels(animals, settings, daily_features, k, extra_clusters, rng)
        except NotApplicableError:
            table = clusters
        else:
            paired = reference.merge(predictions, how="left", on=list_day_keys(days))
            table = clusters.merge(score_labels(paired.cluster, paired.predicted).drop(columns="days"), on="cluster")
        tables.append(table.assign(interval_minutes=interval_s / 60))
    return pd.concat(tables, ignore_index=True).reindex(columns=_SCORE_COLUMNS)


def _predict_labels(
    animals: list[AnimalFeatures],
    settings: Behaviour,
    daily_features: pd.DataFrame | None,
    k: int,
    extra_clusters: int,
    rng: np.random.Generator,
) -> pd.DataFrame:
    """Cluster the usable days of `animals`, and return animal, date, [window] and predicted."""
    pooled = pool_days(sorted(animals, key=lambda animal: animal.name), settings.features, daily_features)
    pooled = exclude_outliers(pooled, settings)
    usable_days = pooled.days[pooled.usable_mask]
    space = fit_feature_space(pooled, settings)
    labels, _ = find_clusters(space, usable_days.depth_mean.to_numpy(), k, rng, extra_clusters)
    return usable_days[list_day_keys(usable_days)].assign(predicted=labels)
