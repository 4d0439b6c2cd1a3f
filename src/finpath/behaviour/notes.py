"""Build the notes and warnings that accompany a classification."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from finpath.behaviour.days import MIN_DIVING_DAYS
from finpath.behaviour.features import AnimalFeatures
from finpath.behaviour.pooling import REASON_OUTLIER
from finpath.behaviour.select_k import DISTINCT_SILHOUETTE, SUBSAMPLE_COUNT, WEAK_SILHOUETTE, choose_k
from finpath.config.behaviour import Behaviour, MeasurementSettings
from finpath.config.fields import format_duration

_MIN_STABLE_K_FREQUENCY = 0.75


def build_cluster_notes(curves: pd.DataFrame | None, settings: Behaviour, k: int, day_count: int) -> list[str]:
    """Return warnings about the number of clusters and their names. `curves` is None for a saved classifier."""
    notes = []
    if unused_ids := sorted(cluster_id for cluster_id in settings.names if cluster_id > k):
        notes.append(f"behaviour.names names cluster {unused_ids[0]}, but there are only {k}. Check that the rest fit.")
    if curves is None:
        return notes
    curves_by_k = curves.set_index("k")
    is_auto = settings.k == "auto"
    silhouette = curves_by_k.capped_silhouette.get(k, np.nan)
    auto_k = choose_k(curves)
    if is_auto and k == 1 and day_count < MIN_DIVING_DAYS:
        notes.append(
            f"There are too few days to tell whether they are of distinct kinds: {day_count}, where a month is needed. "
            "Set behaviour.k to divide them anyway."
        )
    elif is_auto and k == 1:
        notes.append(
            "No distinct kinds of day were found: they are all of one kind, or form a continuum. "
            "Set behaviour.k to divide them anyway."
        )
    elif k == auto_k and k > 1 and curves_by_k.weakest_pair[k] < (WEAK_SILHOUETTE if k == 2 else DISTINCT_SILHOUETTE):
        notes.append(
            "Some clusters differ clearly in vertical speed or in their shift between day and night, but overlap in "
            f"most other statistics (capped silhouette {silhouette:.2f})."
        )
    elif silhouette < (DISTINCT_SILHOUETTE if is_auto else WEAK_SILHOUETTE):
        notes.append(
            f"The clusters are weakly separated (capped silhouette {silhouette:.2f}). Read them as parts of a "
            "continuum, not as distinct behaviours."
        )
    elif not is_auto and k > auto_k and settings.outlying_days != "keep":
        notes.append(
            f"k: auto would give {auto_k}, not {k}: some of these clusters grade into each other, or have too few "
            "days to prove that they differ."
        )
    if is_auto and curves_by_k.chosen[k] < _MIN_STABLE_K_FREQUENCY:
        frequencies = curves_by_k.chosen[curves_by_k.chosen > 0]
        listing = ", ".join(f"{selected_k} in {frequency:.0%}" for selected_k, frequency in frequencies.items())
        notes.append(
            f"The number of clusters is uncertain. Of {SUBSAMPLE_COUNT} subsets of the days, it was {listing}."
        )
    return notes


def describe_windows(settings: MeasurementSettings) -> str:
    """Explain that the counts of days in the results are counts of windows."""
    windows = (
        "daylight (window 1) and night (window 2)"
        if settings.window == "diel"
        else f"windows of {format_duration(settings.window_length)}"
    )
    return f"Days were split into {windows}. In these tables and figures, each window counts as a day."


def build_notes_table(
    general_notes: list[str], animals: Sequence[AnimalFeatures], days: pd.DataFrame, outliers: pd.DataFrame
) -> pd.DataFrame:
    """Return the table of animal and message. `animal` is empty for notes on the classification as a whole."""
    rows = [("", note) for note in general_notes]
    if unusual_count := int((days.unusual & days.cluster.notna()).sum()):
        rows.append(("", f"{unusual_count} days are unlike any that the classifier was fitted to. See days.csv."))
    rows += [(animal.name, note) for animal in animals for note in animal.notes]
    rows += [
        (day.animal, f"{day.date} is unlike any other day, and is set apart from the clusters: {day.description}.")
        for day in outliers.itertuples()
    ]
    unclassified_counts = days[~days.reason.isin(["", REASON_OUTLIER])].groupby(["animal", "reason"]).size()
    rows += [
        (animal, f"Days left unclassified: {count} ({reason}).")
        for (animal, reason), count in unclassified_counts.items()
    ]
    return pd.DataFrame(rows, columns=["animal", "message"], dtype=str)
