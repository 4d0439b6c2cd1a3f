"""Classify depths that are held in pandas, without the pipeline."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from pydantic import ValidationError

from finpath.behaviour.classifier import resolve_settings
from finpath.behaviour.classify import classify_days
from finpath.behaviour.features import choose_interval, compute_features
from finpath.behaviour.group_tests import Groupings
from finpath.behaviour.records import build_record_from_readings
from finpath.behaviour.result import Classification
from finpath.behaviour.thinning import score_thinning
from finpath.behaviour.user_tables import read_daily_features, read_positions, select_animal_positions
from finpath.config.behaviour import Behaviour
from finpath.errors import InputError
from finpath.io.tables.sensors import get_sensor_columns


def classify_depths(
    depths: pd.Series | pd.DataFrame, *, seed: int = 1, groups: Groupings | None = None, **settings: Any
) -> Classification:
    """Cluster the days of one or more depth records into behaviours.

    Spikes and time on deck, afloat or dead are excluded, as in a study, and listed in the result's `notes`. To set
    those dates yourself, cut the record and pass `crop=False`.

    Args:
        depths: A series indexed by time, or a table of time, depth and optionally animal, temperature (°C) and other
            sensors. Depths are in metres, positive down. Times without a time zone are UTC.
        seed: The random seed. The same records, settings and seed give the same result.
        groups: Groups of animals to compare, such as `{"sex": {"F": ["a", "b"], "M": ["c", "d"]}}`.
        **settings: Keys of the config's `behaviour` block, such as `k=4` or `location={"lat": 42.5, "lon": -70.7}`.

    Returns:
        The classification. Its `days` table has a row for each day.

    Raises:
        InputError: If `depths` or `settings` are invalid.
        NotApplicableError: If there are too few complete days.
    """
    try:
        behaviour = resolve_settings(Behaviour.model_validate(settings))
    except ValidationError as error:
        messages = [f"{'.'.join(map(str, details['loc']))}: {details['msg']}" for details in error.errors()]
        raise InputError(*messages) from None
    all_positions = read_positions(behaviour.positions) if behaviour.positions else None
    daily_features = read_daily_features(behaviour.daily_features) if behaviour.daily_features else None
    records = []
    for name, readings in _normalise_readings(depths).groupby("animal"):
        positions = None if all_positions is None else select_animal_positions(all_positions, str(name))
        records.append(build_record_from_readings(str(name), readings, behaviour, positions))
    interval_s = choose_interval(records, behaviour)
    features = [compute_features(record, behaviour, interval_s) for record in records]
    result = classify_days(features, behaviour, seed, daily_features=daily_features, groups=groups)
    if not behaviour.thinning:
        return result
    scores = score_thinning(
        lambda: records, result.days, behaviour, seed, daily_features=daily_features, curves=result.k_curves
    )
    return replace(result, thinning=scores)


def _normalise_readings(depths: pd.Series | pd.DataFrame) -> pd.DataFrame:
    """Return animal, time (naive UTC), depth and sensors, sorted by time and without missing depths or times.

    Of an animal's readings at the same time, the first is kept.
    """
    if isinstance(depths, pd.Series):
        table = depths.to_frame("depth")
    else:
        table = depths.rename(columns=lambda column: str(column).lower())
    if "temperature" not in table:
        table = table.rename(columns={"temp": "temperature"})
    times = table["time"] if "time" in table else table.index.to_series()
    if "depth" not in table or times.dtype.kind != "M" or table["depth"].dtype.kind not in "iuf":
        depth_dtype = table["depth"].dtype if "depth" in table else "missing"
        raise InputError(
            f"depths needs datetimes and numbers, but its time is {times.dtype} and its depth is {depth_dtype}. "
            "Give a series of depths indexed by time, or a table with the columns time and depth. "
            "Convert text first, with pandas.to_datetime and pandas.to_numeric."
        )
    sensors = {
        name: pd.to_numeric(table[name], errors="coerce").astype(float).array for name in get_sensor_columns(table)
    }
    readings = pd.DataFrame(
        {
            "animal": table["animal"].array if "animal" in table else "animal",
            "time": pd.DatetimeIndex(pd.to_datetime(times, utc=True)).tz_localize(None).as_unit("ns"),
            "depth": table["depth"].to_numpy(float, na_value=np.nan),
            **sensors,
        }
    )
    readings = readings[np.isfinite(readings.depth) & readings.time.notna()]
    if unnamed_count := readings.animal.isna().sum():
        raise InputError(
            f"The animal column of depths is empty in {unnamed_count} rows. Fill every row, or omit the column."
        )
    for name, (lower, upper) in readings.groupby("animal").depth.quantile([0.1, 0.9]).unstack().iterrows():
        if lower < -10 and upper < -lower / 2:
            raise InputError(
                f"The depths of {name} are negative (10th percentile: {lower:g}). "
                "Give metres below the surface, as positive numbers."
            )
    return readings.sort_values("time", kind="stable").drop_duplicates(["animal", "time"])
