"""Classify the days of one or more animals from their features, and build the result tables."""

import re
from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import NamedTuple

import numpy as np
import pandas as pd

from finpath.behaviour import descriptions, notes, select_k, stability, summaries
from finpath.behaviour.classifier import Classifier, Cluster, read_classifier
from finpath.behaviour.clustering import FeatureSpace, apply_feature_space, find_clusters, fit_feature_space
from finpath.behaviour.comparisons import add_comparisons
from finpath.behaviour.days import list_day_keys
from finpath.behaviour.features import AnimalFeatures
from finpath.behaviour.group_tests import Groupings
from finpath.behaviour.kmeans import assign_nearest_centres
from finpath.behaviour.outliers import exclude_outliers
from finpath.behaviour.pooling import REASON_OUTLIER, WAVELET_GROUP, PooledDays, pool_days
from finpath.behaviour.profiles import ClusterProfiles, compute_profiles, compute_time_histogram
from finpath.behaviour.result import Classification
from finpath.behaviour.wavelets import compute_wavelet_periods
from finpath.config.behaviour import Behaviour, MeasurementSettings
from finpath.seeding import generator

_REPRESENTATIVE_DAY_COUNT = 3
_UNUSUAL_RADIUS_FACTOR = 1.5  # times the largest cluster radius in the training data
_DAY_METADATA_COLUMNS = ["start", "end", "coverage", "sampling_interval", "reason"]
_DAYS_TABLE_COLUMNS = [
    "cluster", "name", "coverage", "stability", "start", "end", "distance", "representative", "unusual",
    "sampling_interval", "reason",
]  # fmt: skip


class _Assignment(NamedTuple):
    """A classifier, and the clusters that it assigns to the usable days."""

    classifier: Classifier
    pooled: PooledDays
    """The days, with any outliers marked as unusable."""
    space: FeatureSpace
    labels: np.ndarray
    """From 0, shape (usable days,)."""
    stability: np.ndarray
    """Bootstrap stability in [0, 1], shape (usable days,)."""
    k_curves: pd.DataFrame | None
    """None for a saved classifier."""


def classify_days(
    animals: Sequence[AnimalFeatures],
    settings: Behaviour,
    seed: int = 1,
    *,
    daily_features: pd.DataFrame | None = None,
    groups: Groupings | None = None,
    get_features: Callable[[str], AnimalFeatures] | None = None,
) -> Classification:
    """Cluster the days of all animals together, or apply `settings.classifier` to them.

    Args:
        animals: Each animal's result of `compute_features`, all at one sampling interval.
        settings: The config's `behaviour` block.
        seed: The random seed. The same features and seed give the same result.
        daily_features: The user's table of [animal,] date and numeric columns.
        groups: The groups of animals to compare.
        get_features: Loads all of an animal's features by name. If it is given, `animals` need only the tables `days`
            and `wavelets`.

    Returns:
        The classifier and all result tables except `thinning`.

    Raises:
        NotApplicableError: If there are too few usable days.
    """
    animals = sorted(animals, key=lambda animal: animal.name)
    load_features = get_features or {animal.name: animal for animal in animals}.__getitem__

    def load_series(name: str) -> pd.DataFrame:
        return load_features(name).series

    if settings.classifier:
        assignment = _apply_classifier(read_classifier(settings.classifier), animals, daily_features)
    else:
        assignment = _fit_classifier(pool_days(animals, settings.features, daily_features), settings, seed)
    classifier = _rename_clusters(assignment.classifier, settings.names)
    pooled = assignment.pooled
    space = assignment.space
    k = len(classifier.clusters)

    days = _build_days_table(assignment, classifier)
    profiles = compute_profiles(days, load_series)
    cluster_descriptions = _describe_clusters(classifier, pooled, days, profiles)
    if not settings.classifier:
        classifier = _replace_descriptions(classifier, cluster_descriptions.description)
    bouts = summaries.find_bouts(days)
    outliers = descriptions.describe_outliers(pooled.days)
    general_notes = pooled.notes + notes.build_cluster_notes(assignment.k_curves, settings, k, days.cluster.count())
    if classifier.measures.window:
        general_notes.append(notes.describe_windows(classifier.measures))
    key_columns = list_day_keys(pooled.days)
    keys = pooled.days[key_columns]
    usable_keys = keys[pooled.usable_mask]
    has_daylight = all("sunrise" in animal.days for animal in animals if len(animal.days))
    result = Classification(
        classifier,
        load_features,
        days=days,
        clusters=_build_clusters_table(days, bouts, cluster_descriptions),
        records=_build_records_table(animals, days),
        notes=notes.build_notes_table(general_notes, animals, days, outliers),
        bouts=bouts,
        transitions=summaries.count_transitions(days, k),
        representative_days=summaries.extract_representative_days(days, load_series),
        depth_statistics=keys.join(pooled.days.drop(columns=key_columns + _DAY_METADATA_COLUMNS)),
        wavelet_statistics=keys.join(pooled.measured_wavelets),
        periods=_build_periods_table(classifier.measures),
        features=usable_keys.join(pd.DataFrame(space.points, space.scores.index, space.feature_scaling.columns)),
        pca_scores=usable_keys.join(space.scores),
        k_curves=assignment.k_curves,
        cluster_statistics=descriptions.compute_cluster_statistics(pooled.days, days.cluster),
        months=summaries.count_days_by_month(days, k),
        time_at_depth=compute_time_histogram(profiles.depth_counts, has_daylight),
        time_at_temperature=compute_time_histogram(profiles.temperature_counts, has_daylight),
        outlying_days=outliers,
        **_build_pca_tables(space),
    )
    return add_comparisons(result, settings, groups or {}, seed)


def _apply_classifier(
    classifier: Classifier, animals: Sequence[AnimalFeatures], daily_features: pd.DataFrame | None
) -> _Assignment:
    """Assign each usable day to the nearest centroid of a saved classifier."""
    feature_names = [WAVELET_GROUP if re.fullmatch(r"PC\d+", name) else name for name in classifier.features.columns]
    pooled = pool_days(animals, feature_names, daily_features, classifier.precision)
    space = apply_feature_space(pooled, classifier)
    labels = assign_nearest_centres(space.points, _stack_centres(classifier))
    day_stability = stability.predict_stability(space.points, labels, classifier.resampled_centres)
    return _Assignment(classifier, pooled, space, labels, day_stability, None)


def _fit_classifier(pooled: PooledDays, settings: Behaviour, seed: int) -> _Assignment:
    """Exclude outliers, select k, cluster the days and bootstrap the clusters."""
    pooled = exclude_outliers(pooled, settings)
    space = fit_feature_space(pooled, settings)
    curves = select_k.compute_k_curves(space.points, generator(seed, "behaviour", "curves"), space.feature_scaling)
    if settings.k == "auto":
        subset_rng = generator(seed, "behaviour", "subsets")
        curves["chosen"] = select_k.compute_k_frequencies(space.points, curves, space.feature_scaling, subset_rng)
        k = select_k.choose_k(curves)
    else:
        k = settings.k
    extra_clusters = select_k.get_extra_cluster_count(curves, k, settings)
    mean_depths = pooled.days.depth_mean[pooled.usable_mask].to_numpy()
    labels, centres = find_clusters(space, mean_depths, k, generator(seed, "behaviour", "clusters"), extra_clusters)
    bootstrap_centres, day_stability = stability.bootstrap_clusters(
        space.points, labels, generator(seed, "behaviour", "stability"), extra_clusters
    )

    clusters = []
    for label, centre in enumerate(centres):
        radius = np.linalg.norm(space.points[labels == label] - centre, axis=1).max()
        clusters.append(Cluster(name=f"cluster {label + 1}", description="", centre=centre.tolist(), radius=radius))
    measurement_settings = {name: getattr(settings, name) for name in MeasurementSettings.model_fields}
    measurement_settings["interval"] = timedelta(seconds=pooled.interval_s)
    classifier = Classifier(
        measures=MeasurementSettings(**measurement_settings),
        precision=pooled.resolution_m,
        wavelets=space.wavelet_scaling,
        components=space.components,
        features=space.feature_scaling,
        clusters=clusters,
        resampled_centres=bootstrap_centres,
    )
    return _Assignment(classifier, pooled, space, labels, day_stability, curves)


def _stack_centres(classifier: Classifier) -> np.ndarray:
    return np.array([cluster.centre for cluster in classifier.clusters])


def _rename_clusters(classifier: Classifier, names: dict[int, str]) -> Classifier:
    clusters = [
        cluster.model_copy(update={"name": names.get(cluster_id, cluster.name)})
        for cluster_id, cluster in enumerate(classifier.clusters, 1)
    ]
    return classifier.model_copy(update={"clusters": clusters})


def _replace_descriptions(classifier: Classifier, texts: pd.Series) -> Classifier:
    clusters = [
        cluster.model_copy(update={"description": text})
        for cluster, text in zip(classifier.clusters, texts, strict=True)
    ]
    return classifier.model_copy(update={"clusters": clusters})


def _build_periods_table(settings: MeasurementSettings) -> pd.DataFrame:
    interval_s = settings.interval.total_seconds() if settings.interval else 0
    periods_s = compute_wavelet_periods(settings, interval_s)
    return pd.DataFrame({"period": np.arange(len(periods_s)) + 1, "minutes": periods_s / 60})


def _build_days_table(assignment: _Assignment, classifier: Classifier) -> pd.DataFrame:
    labels = assignment.labels
    distances = np.linalg.norm(assignment.space.points - _stack_centres(classifier)[labels], axis=1)
    max_radius = max(cluster.radius for cluster in classifier.clusters)
    classified = pd.DataFrame(
        {
            "cluster": pd.array(labels + 1, "Int64"),
            "name": [classifier.clusters[label].name for label in labels],
            "stability": assignment.stability,
            "distance": distances,
            "unusual": pd.array(distances > _UNUSUAL_RADIUS_FACTOR * max_radius + 1e-9),
        },
        assignment.space.scores.index,
    )
    rank = classified.groupby("cluster").distance.rank(method="first")
    classified["representative"] = rank.where(rank <= _REPRESENTATIVE_DAY_COUNT).astype("Int64")
    key_columns = list_day_keys(assignment.pooled.days)
    days = assignment.pooled.days[key_columns + _DAY_METADATA_COLUMNS].join(classified).fillna({"name": ""})
    days.loc[days.reason == REASON_OUTLIER, "unusual"] = True
    return days[key_columns + _DAYS_TABLE_COLUMNS]


def _describe_clusters(
    classifier: Classifier, pooled: PooledDays, days: pd.DataFrame, profiles: ClusterProfiles
) -> pd.DataFrame:
    """Return name, description, period_hours and rhythm by cluster. An empty cluster keeps its saved description."""
    rows = []
    for cluster_id, cluster in enumerate(classifier.clusters, 1):
        is_member = days.cluster.eq(cluster_id).fillna(False)
        description = cluster.description
        rhythm = None
        if is_member.any():
            cluster_days = pooled.days[is_member]
            rhythm = descriptions.find_cluster_rhythm(
                cluster_days,
                pooled.measured_wavelets[is_member],
                profiles.phase_locking.loc[[cluster_id]],
                classifier.measures,
            )
            centre = pd.Series(cluster.centre, classifier.features.columns)
            description = descriptions.describe_cluster(cluster_id, cluster_days, profiles, rhythm, centre)
        rows.append(
            {
                "name": cluster.name,
                "description": description,
                "period_hours": rhythm.period_hours if rhythm else np.nan,
                "rhythm": rhythm.kind if rhythm else "",
            }
        )
    return pd.DataFrame(rows, pd.RangeIndex(1, len(rows) + 1, name="cluster"))


def _build_clusters_table(days: pd.DataFrame, bouts: pd.DataFrame, cluster_descriptions: pd.DataFrame) -> pd.DataFrame:
    table = cluster_descriptions[["name", "description"]].copy()
    days_by_cluster = days.groupby("cluster")
    bout_lengths = bouts.groupby("cluster").days
    table["days"] = days_by_cluster.size().reindex(table.index, fill_value=0)
    table["share"] = table.days / table.days.sum()
    table["animals"] = days_by_cluster.animal.nunique().reindex(table.index, fill_value=0)
    table["stability"] = days_by_cluster.stability.mean()
    table["bouts"] = bout_lengths.size().reindex(table.index, fill_value=0)
    table["mean_bout_days"] = bout_lengths.mean()
    table["longest_bout_days"] = bout_lengths.max()
    return table.join(cluster_descriptions[["period_hours", "rhythm"]]).reset_index()


def _build_records_table(animals: Sequence[AnimalFeatures], days: pd.DataFrame) -> pd.DataFrame:
    table = pd.DataFrame([{"animal": animal.name, **animal.summary} for animal in animals])
    counts = days.groupby("animal").cluster.agg(["size", "count"]).reindex(table.animal, fill_value=0)
    table.insert(1, "days", counts["size"].to_numpy())
    table.insert(2, "classified", counts["count"].to_numpy())
    needs_reason = (table.reason == "") & (table.classified == 0)
    table.loc[needs_reason, "reason"] = "no day has a value of every chosen feature"
    return table


def _build_pca_tables(space: FeatureSpace) -> dict[str, pd.DataFrame]:
    """Return pca_eigenvalues and pca_loadings, or nothing if no components were fitted."""
    if space.pca is None or not space.components:
        return {}
    eigenvalues = space.pca.eigenvalues
    component_ids = np.arange(len(eigenvalues)) + 1
    eigenvalue_table = pd.DataFrame(
        {
            "component": component_ids,
            "eigenvalue": eigenvalues,
            "cumulative_share": eigenvalues.cumsum() / eigenvalues.sum(),
            "kept": component_ids <= len(space.components),
        }
    )
    variables = pd.Series(space.wavelet_scaling.columns).str.extract(r"p(?P<period>\d+)_(?P<statistic>.+)")
    loadings = pd.DataFrame(space.pca.loadings.T, columns=space.scores.columns)
    return {"pca_eigenvalues": eigenvalue_table, "pca_loadings": variables.astype({"period": int}).join(loadings)}
