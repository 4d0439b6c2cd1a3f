"""Validation of fixes: known positions of animals from recaptures, pop-ups, sightings and satellites."""

import numpy as np
import pandas as pd
from pyproj import Geod

from finpath.config.settings import Config
from finpath.io.reasons import DropReason
from finpath.io.validation_log import ValidationLog
from finpath.qc.isolation import find_isolated
from finpath.qc.matching import match_names
from finpath.qc.tagging import assign_animals, crop_to_animal_periods
from finpath.qc.time_series import get_animal_slices

DEFAULT_FIX_ERROR_M = 200.0
"""One standard deviation: a boat's drift, or a position reported to a tenth of a minute."""
MAX_FIX_ERROR_SDS = 3
"""The maximum distance of the animal from a fix, in standard deviations of the fix's error."""
_HALF_DAY = pd.Timedelta(hours=12)


def assign_fix_animals(fixes: pd.DataFrame, taggings: pd.DataFrame, detections: pd.DataFrame) -> pd.Categorical:
    """Return the animal of each fix, which may give an animal, a tag, or the bare signal of a detected code."""
    codes = fixes["tag"].astype("str").fillna(fixes["animal"].astype("str")).astype("category")
    assigned, _ = assign_animals(fixes.assign(tag=codes), taggings)
    animals = pd.Series(assigned, fixes.index).astype("str")
    if len(fixes):
        detected = detections[["animal", "tag"]].dropna(subset="tag").drop_duplicates("tag").astype("str")
        # Index −1, for no match, selects the appended None.
        names = np.array([*detected["animal"].fillna(detected["tag"]), None], object)
        names_by_code = names[match_names(fixes["tag"], detected["tag"], match_serials=True)]
        is_unresolved = ~animals.isin(taggings["animal"]) & fixes["animal"].isna()
        animals = animals.mask(is_unresolved & pd.notna(names_by_code), names_by_code)
    return pd.Categorical(animals)


def end_periods_at_capture(animal_periods: pd.DataFrame, fixes: pd.DataFrame) -> pd.DataFrame:
    """End each animal's period at its first capture without re-release, unless it ends earlier.

    Args:
        animal_periods: The result of `build_animal_periods`.
        fixes: The records of `inputs.fixes`, in which `kept` marks a capture without re-release.

    Returns:
        `animal_periods` with a row for every captured animal, the updated `end_time`, and `ends_by_capture`.
    """
    captures = fixes[fixes["kept"]]
    release_times = animal_periods["release_time"].reindex(captures["animal"].astype("str")).to_numpy()
    captures = captures[~(captures["time"] < release_times)]
    # A bare date includes its whole day.
    latest_times = captures["time"] + captures["time_is_date"].astype(int) * (2 * _HALF_DAY - pd.Timedelta(seconds=1))
    capture_times = latest_times.groupby(captures["animal"].astype("str")).min()
    names = animal_periods.index.union(capture_times.index.astype(object)).rename("animal")
    periods = animal_periods.astype({"line": "Int64"}).reindex(names)
    capture_times = capture_times.reindex(periods.index)
    ends_by_capture = capture_times.notna() & ~(periods["end_time"] < capture_times)
    return periods.assign(
        end_time=periods["end_time"].mask(ends_by_capture, capture_times), ends_by_capture=ends_by_capture
    )


def clean_fixes(
    fixes: pd.DataFrame, animal_periods: pd.DataFrame, study_animals: set[str], config: Config, log: ValidationLog
) -> pd.DataFrame:
    """Drop unusable fixes, and give each of the others a time of day and an error.

    Args:
        fixes: The selected records of `inputs.fixes`.
        animal_periods: The result of `build_animal_periods`.
        study_animals: The animals that have a release or other records.
        config: The study's settings.
        log: Receives the dropped rows.

    Returns:
        The remaining fixes, sorted by animal and time, with `error` as one standard deviation in metres.
    """
    fixes = log.drop_rows("fixes", fixes, ~fixes["animal"].isin(study_animals), DropReason.FIX_OF_UNKNOWN_ANIMAL)
    fixes = log.drop_rows("fixes", fixes, fixes[["lon", "x"]].isna().all(axis=1), DropReason.NO_POSITION)
    is_duplicate = fixes.duplicated(["animal", "time", "lon", "lat", "x", "y"])
    fixes = log.drop_rows("fixes", fixes, is_duplicate, DropReason.DUPLICATE)
    # A bare date is taken as noon. Its error increases by a random walk over the typical time error of six hours.
    random_walk_m = 0.0
    if config.movement:
        random_walk_m = config.movement.mobility / 2 * (_HALF_DAY / 2 / config.time_step) ** 0.5
    fixes = fixes.assign(
        time=fixes["time"] + fixes["time_is_date"].astype(int) * _HALF_DAY,
        error=np.hypot(fixes["error"].fillna(DEFAULT_FIX_ERROR_M), random_walk_m * fixes["time_is_date"]),
    )
    return crop_to_animal_periods("fixes", fixes, animal_periods, log).sort_values(["animal", "time"], kind="stable")


def find_unreachable_fixes(
    fixes: pd.DataFrame, detections: pd.DataFrame, releases: pd.DataFrame, config: Config
) -> np.ndarray:
    """Find the fixes that are too far, even in a straight line, from the previous or next release or detection.

    Isolated detections may be false, so they are ignored.

    Args:
        fixes: animal, time, lon, lat and error (metres), sorted by animal.
        detections: animal, time, deployment, lon and lat, sorted by animal and time.
        releases: animal, time, lon and lat.
        config: The study's settings.

    Returns:
        (fixes,) mask of the unreachable fixes.
    """
    is_unreachable = np.zeros(len(fixes), bool)
    if config.reconcile.unreachable == "keep" or not config.movement:
        return is_unreachable
    detection_slices = get_animal_slices(detections)
    detection_range = config.detection.range if config.detection else 0
    for name, rows in get_animal_slices(fixes).items():
        animal_fixes = fixes.iloc[rows]
        animal_detections = detections.iloc[detection_slices.get(name, slice(0))]
        is_isolated = find_isolated(
            animal_detections["time"].to_numpy(),
            animal_detections["deployment"].to_numpy(),
            config.reconcile.isolated_after,
        )
        references = pd.concat([releases[releases["animal"] == name], animal_detections[~is_isolated]])
        references = references[["time", "lon", "lat"]].dropna()
        if not len(references):
            continue
        next_indices = np.searchsorted(references["time"], animal_fixes["time"])
        tolerances_m = detection_range + MAX_FIX_ERROR_SDS * animal_fixes["error"].to_numpy()
        for indices in (next_indices - 1, next_indices):
            neighbours = references.iloc[indices.clip(0, len(references) - 1)]
            _, _, distances_m = Geod(ellps="WGS84").inv(
                animal_fixes["lon"].to_numpy(),
                animal_fixes["lat"].to_numpy(),
                neighbours["lon"].to_numpy(),
                neighbours["lat"].to_numpy(),
            )
            intervals = np.abs(animal_fixes["time"].to_numpy() - neighbours["time"].to_numpy())
            step_counts = intervals / np.timedelta64(config.time_step) + 1
            is_unreachable[rows] |= distances_m > tolerances_m + step_counts * config.movement.mobility
    return is_unreachable
