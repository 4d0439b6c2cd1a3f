"""Add the tables that describe a finished classification: dives, sequences, individuals, groups and temperatures."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from finpath.behaviour.change_points import find_change_points
from finpath.behaviour.days import find_day_indices, list_day_keys
from finpath.behaviour.depth_statistics import COMPARISON_COLUMNS
from finpath.behaviour.descriptions import compute_cluster_descriptors
from finpath.behaviour.features import AnimalFeatures
from finpath.behaviour.group_tests import Groupings, compare_groups
from finpath.behaviour.hmm_check import check_clusters_with_hmm
from finpath.behaviour.individuals import compare_individuals, select_comparable_days
from finpath.behaviour.result import Classification
from finpath.behaviour.sample_size import compute_sample_size_curves
from finpath.behaviour.summaries import has_previous_day
from finpath.behaviour.temperature_preference import compute_temperature_preference
from finpath.config.behaviour import Behaviour
from finpath.seeding import generator


def add_comparisons(result: Classification, settings: Behaviour, groupings: Groupings, seed: int) -> Classification:
    """Describe the clusters of `result` further, without changing them.

    Args:
        result: The classification.
        settings: The config's `behaviour` block.
        groupings: The groups of animals to compare.
        seed: The random seed.

    Returns:
        `result` with the descriptors in its `days`, and with each further table for which there are enough data.
    """
    # The series of all animals may not fit in memory together.
    animals = [replace(result.get_features(name), series=pd.DataFrame()) for name in result.days.animal.unique()]
    descriptors = pd.concat([animal.descriptors for animal in animals], ignore_index=True)
    result = replace(result, days=result.days.join(descriptors), dives=build_dives_table(animals, result.days))
    result = replace(result, cluster_descriptors=compute_cluster_descriptors(result.days))
    if "migration" in result.days:
        result = replace(result, clusters=result.clusters.join(_compute_migration_fractions(result.days), on="cluster"))
    classified = result.days.join(result.depth_statistics[list(COMPARISON_COLUMNS)]).dropna(subset="cluster")
    if not result.classifier.measures.window:
        result = replace(result, change_points=find_change_points(classified, settings.change_penalty))
    if classified.cluster.nunique() > 1:
        result = _add_hmm_check(result, classified)
    result = _add_animal_comparisons(result, select_comparable_days(classified), groupings, seed)
    return _add_temperature_tables(result, animals, settings, seed)


def build_dives_table(animals: Sequence[AnimalFeatures], days: pd.DataFrame | None = None) -> pd.DataFrame | None:
    """Concatenate the dives of all animals.

    Args:
        animals: Each animal's features.
        days: The `days` table of their classification, if there is one.

    Returns:
        animal and the columns of `find_dives`, and given `days`, the date, [window] and cluster in which each dive
        starts. None if no animal has a usable day.
    """
    tables = []
    for animal in animals:
        if animal.dives.columns.empty:
            continue
        dives = pd.DataFrame({"animal": animal.name, **animal.dives})
        if days is not None:
            animal_days = days[days.animal == animal.name].reset_index(drop=True)
            labels = animal_days[[*list_day_keys(days)[1:], "cluster"]]
            labels = labels.astype(dict.fromkeys(labels.columns[1:], "Int64"))
            dives = dives.join(
                labels.reindex(find_day_indices(dives.start.to_numpy(), animal_days)).set_axis(dives.index)
            )
            dives["date"] = dives.date.fillna("")
        tables.append(dives)
    return pd.concat(tables, ignore_index=True) if tables else None


def _compute_migration_fractions(days: pd.DataFrame) -> pd.DataFrame:
    """Return by cluster the fractions of normal and of reverse migration, among the days that have a type."""
    typed_days = days.dropna(subset="migration")
    indicators = pd.DataFrame(
        {f"{name}_migration_share": typed_days.migration == name for name in ("normal", "reverse")}
    )
    return indicators.groupby(typed_days.cluster).mean()


def _add_hmm_check(result: Classification, classified: pd.DataFrame) -> Classification:
    points = result.features[result.classifier.features.columns].to_numpy()
    check = check_clusters_with_hmm(points, classified.cluster.to_numpy(int), has_previous_day(classified).to_numpy())
    states = pd.Series(check.states, classified.index, "Int64")
    agreement = (states == classified.cluster).groupby(classified.cluster).mean().astype(float)
    cluster_ids = result.clusters.cluster
    clusters = result.clusters.assign(
        hmm_agreement=cluster_ids.map(agreement), hmm_stay=cluster_ids.map(check.stay_probabilities)
    )
    return replace(result, days=result.days.assign(hmm_state=states), clusters=clusters, hmm_check=check.summary)


def _add_animal_comparisons(
    result: Classification, days: pd.DataFrame, groupings: Groupings, seed: int
) -> Classification:
    if days.cluster.nunique() > 1:
        result = replace(result, sample_size=compute_sample_size_curves(days, generator(seed, "behaviour", "sizes")))
    if days.animal.nunique() < 2:
        return result
    individuals, consistency = compare_individuals(days, generator(seed, "behaviour", "individuals"))
    result = replace(result, individuals=individuals, consistency=consistency)
    if comparison := compare_groups(days, groupings, generator(seed, "behaviour", "groups")):
        result = replace(result, group_means=comparison.means, group_tests=comparison.tests)
    return result


def _add_temperature_tables(
    result: Classification, animals: Sequence[AnimalFeatures], settings: Behaviour, seed: int
) -> Classification:
    tables = [animal.profiles.assign(animal=animal.name) for animal in animals if len(animal.profiles)]
    if not tables:
        return result
    profiles = result.days[[*list_day_keys(result.days), "start", "cluster"]].merge(pd.concat(tables))
    result = replace(result, temperature_profiles=profiles)
    classified = profiles[profiles.cluster.notna() & np.isfinite(profiles.temperature)]
    if classified.empty:
        return result
    rng = generator(seed, "behaviour", "temperature")
    return replace(
        result, temperature_preference=compute_temperature_preference(classified, settings.water_column, rng)
    )
