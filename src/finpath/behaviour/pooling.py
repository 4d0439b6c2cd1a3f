"""Concatenate the days of several animals, and select the feature columns to cluster on."""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from finpath.behaviour.depth_statistics import DAILY_COLUMNS, DIEL_COLUMNS
from finpath.behaviour.features import AnimalFeatures
from finpath.behaviour.resolution import choose_common_resolution, coarsen_statistics, coarsen_wavelets
from finpath.behaviour.sensors import list_sensor_features
from finpath.errors import InputError, NotApplicableError
from finpath.io.formats.declaration import SENSOR_COLUMNS

WAVELET_GROUP = "wavelets"
KEY_COLUMNS = ["animal", "date"]
REASON_OUTLIER = "outlying: unlike any other day"
"""The `reason` that identifies outliers in days.csv. Stored results hold this value, so it must not be reworded."""


@dataclass(frozen=True, eq=False)
class PooledDays:
    """The days of all animals. The four tables have the same index."""

    days: pd.DataFrame
    """Every animal's `AnimalFeatures.days`, with `animal` and the user's own columns."""
    measured_wavelets: pd.DataFrame
    """Every animal's `AnimalFeatures.wavelets`."""
    statistics: pd.DataFrame
    """`days` as it is clustered: coarsened to `resolution_m`."""
    wavelets: pd.DataFrame
    """`measured_wavelets` as it is clustered: coarsened to `resolution_m`, and with outliers' leakage clipped."""
    interval_s: float
    """The common sampling interval."""
    resolution_m: float
    """The common depth resolution, or 0 if the features were not coarsened."""
    feature_columns: list[str]
    """The columns of `statistics` to cluster on."""
    uses_wavelets: bool
    notes: list[str]

    @property
    def usable_mask(self) -> pd.Series:
        """Whether each day can be clustered."""
        return self.days.reason == ""


def pool_days(
    animals: Sequence[AnimalFeatures],
    feature_names: Sequence[str] | None,
    user_features: pd.DataFrame | None,
    resolution_m: float | None = None,
) -> PooledDays:
    """Concatenate the days of all animals.

    Args:
        animals: Each animal's result of `compute_features`, all at one sampling interval.
        feature_names: The features and feature groups to cluster on. None selects the depth, wavelet and user features.
        user_features: The user's table of [animal,] date and numeric columns. They replace sensor features of the
            same name.
        resolution_m: The depth resolution of a saved classifier. Default: that of the coarsest tag, if the tags differ.

    Returns:
        The pooled days. A day that lacks a selected feature has that as its `reason`.

    Raises:
        NotApplicableError: If no animal has any days.
        InputError: If a selected feature is unknown, or needs a location that an animal lacks.
    """
    animals_with_days = [animal for animal in animals if len(animal.days)]
    if not animals_with_days:
        reason = animals[0].summary["reason"] if len(animals) == 1 else "no animal has a whole day of depths"
        raise NotApplicableError(reason)
    days = pd.concat([animal.days.assign(animal=animal.name) for animal in animals_with_days], ignore_index=True)
    measured_wavelets = pd.concat([animal.wavelets for animal in animals_with_days], ignore_index=True)
    sensors = [sensor for sensor in SENSOR_COLUMNS if list_sensor_features(sensor)[0] in days]
    sensor_columns = [column for sensor in sensors for column in list_sensor_features(sensor)]
    user_columns = []
    if user_features is not None:
        user_columns = [name for name in user_features if name not in KEY_COLUMNS]
        days = days.drop(columns=[name for name in user_columns if name in sensor_columns])
        days = _join_user_features(days, user_features, user_columns)

    notes = []
    names_without_location = [animal.name for animal in animals_with_days if DIEL_COLUMNS[0] not in animal.days]
    if feature_names is None:
        depth_groups = ["daily"] if names_without_location else ["daily", "diel"]
        feature_names = [*depth_groups, *user_columns, WAVELET_GROUP]
        if 0 < len(names_without_location) < len(animals_with_days):
            notes.append(
                f"Diel statistics are left out for every animal, since {names_without_location[0]} has no location."
            )
    groups: dict[str, Sequence[str]] = {"daily": DAILY_COLUMNS, "diel": DIEL_COLUMNS, WAVELET_GROUP: ()}
    groups |= {sensor: list_sensor_features(sensor) for sensor in sensors if sensor not in user_columns}
    available_columns = [*DAILY_COLUMNS, *DIEL_COLUMNS, *sensor_columns, *user_columns]
    feature_columns = _expand_feature_groups(feature_names, groups, available_columns)
    if names_without_location and set(feature_columns) & set(DIEL_COLUMNS):
        raise InputError(
            f"Diel statistics are needed, but {names_without_location[0]} has no location. "
            "Give behaviour.location, or behaviour.sunrise and sunset."
        )
    for column in feature_columns:
        reason = "too few readings by day or by night" if column in DIEL_COLUMNS else f"no value of {column}"
        days.loc[days[column].isna() & (days.reason == ""), "reason"] = reason

    interval_s = float(animals_with_days[0].summary["interval"])
    if resolution_m is None:
        resolution_m = choose_common_resolution([animal.summary.get("precision", 0.0) for animal in animals_with_days])
    return PooledDays(
        days=days,
        measured_wavelets=measured_wavelets,
        statistics=coarsen_statistics(days, resolution_m, interval_s) if resolution_m else days,
        wavelets=coarsen_wavelets(measured_wavelets, resolution_m) if resolution_m else measured_wavelets,
        interval_s=interval_s,
        resolution_m=resolution_m,
        feature_columns=feature_columns,
        uses_wavelets=WAVELET_GROUP in feature_names,
        notes=notes,
    )


def _expand_feature_groups(
    feature_names: Sequence[str], groups: dict[str, Sequence[str]], available_columns: list[str]
) -> list[str]:
    """Replace each group's name with its columns, drop duplicates, and check that every column exists."""
    columns = list(dict.fromkeys(column for name in feature_names for column in groups.get(name, (name,))))
    if unknown_columns := [column for column in columns if column not in available_columns]:
        raise InputError(
            f"There is no feature called {unknown_columns[0]!r}. Give it in behaviour.daily_features, or choose "
            f"behaviour.features from: {', '.join([*groups, *available_columns])}."
        )
    return columns


def _join_user_features(days: pd.DataFrame, user_features: pd.DataFrame, user_columns: list[str]) -> pd.DataFrame:
    reserved_names = {*days, *DIEL_COLUMNS, "daily", "diel", WAVELET_GROUP, "cluster", "window", "sunrise", "sunset"}
    if conflicts := [name for name in user_columns if name in reserved_names or name.removeprefix("PC").isdecimal()]:
        raise InputError(f"behaviour.daily_features has a column called {conflicts[0]!r}, a reserved name. Rename it.")
    join_keys = [name for name in KEY_COLUMNS if name in user_features]
    joined = days.merge(user_features, how="left", on=join_keys, validate="many_to_one")
    if joined[user_columns].isna().all(axis=None):
        raise InputError(
            "No row of behaviour.daily_features matches a day of depths, such as "
            f"animal {days.animal[0]} on {days.date[0]}. Check its animals and dates."
        )
    return joined
