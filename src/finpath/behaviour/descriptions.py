"""Describe clusters and outlier days in physical units and in text."""

from datetime import timedelta

import numpy as np
import pandas as pd

from finpath.behaviour.days import list_day_keys
from finpath.behaviour.pooling import REASON_OUTLIER
from finpath.behaviour.profiles import ClusterProfiles, compute_cluster_quantiles
from finpath.behaviour.rhythms import Rhythm, compute_median_power, find_dominant_rhythm
from finpath.behaviour.sensors import SENSOR_STATISTICS
from finpath.behaviour.wavelets import compute_wavelet_periods
from finpath.config.behaviour import MeasurementSettings
from finpath.io.formats.declaration import SENSOR_COLUMNS

FEATURE_LABELS = {
    "depth_mean": "mean depth",
    "depth_sd": "spread of depth",
    "depth_min": "minimum depth",
    "depth_max": "maximum depth",
    "speed_mean": "vertical speed",
    "descent_max": "peak descent rate",
    "ascent_max": "peak ascent rate",
    "depth_skewness": "skewness of depth",
    "depth_kurtosis": "kurtosis of depth",
    "surface_share": "time at the surface",
    "diel_mean": "night − day mean depth",
    "diel_sd": "night − day spread",
    "diel_range": "night − day range",
    "diel_speed": "night − day vertical speed",
    "diel_descent": "night − day descent rate",
    "diel_ascent": "night − day ascent rate",
    "diel_surface": "night − day surface time",
}
FEATURE_LABELS |= {
    f"{sensor}_{statistic}": f"{statistic_label} {sensor.replace('_', ' ')}"
    for sensor in SENSOR_COLUMNS
    for statistic, statistic_label in zip(SENSOR_STATISTICS, ("mean", "minimum", "maximum"), strict=True)
}
_DESCRIPTOR_LABELS = {
    "dive_count": ("dives", "count", 1),
    "dive_seconds": ("median dive duration", "min", 1 / 60),
    "dive_max_depth": ("median dive depth", "m", 1),
    "dive_v_share": ("V-shaped dives", "%", 100),
    "dive_u_share": ("U-shaped dives", "%", 100),
    "dive_square_share": ("square dives", "%", 100),
    "dive_wiggles": ("wiggles in a dive", "count", 1),
    "dawn_change": ("descent across dawn", "m", 1),
    "dusk_change": ("descent across dusk", "m", 1),
    "moon_illumination": ("moon's illumination", "%", 100),
    "moon_up_share": ("night with the moon up", "%", 100),
    "mixed_layer_depth": ("mixed layer depth", "m", 1),
    "thermocline_depth": ("thermocline depth", "m", 1),
}
"""By column of days.csv: its label, its unit, and the factor that converts to that unit."""
_MIN_DISTINGUISHING_DAYS = 3
_QUANTILES = [0.1, 0.5, 0.9]
_MIN_DIEL_SHIFT_AGREEMENT = 0.75  # the fraction of a cluster's days that must shift in the same direction


def compute_cluster_statistics(days: pd.DataFrame, clusters: pd.Series) -> pd.DataFrame:
    """Return cluster, measure, unit, and the 10% (lower), 50% (median) and 90% (upper) quantiles over its days."""
    return _compute_quantiles_by_cluster(_convert_to_physical_units(days), clusters)


def compute_cluster_descriptors(days: pd.DataFrame) -> pd.DataFrame:
    """Summarise the descriptors in the `days` table as `compute_cluster_statistics` does.

    A measure `distinguishes` the clusters if, for some two that have it on at least three days, the intervals from
    lower to upper do not overlap.
    """
    columns = {
        (label, unit): factor * days[name].astype(float)
        for name, (label, unit, factor) in _DESCRIPTOR_LABELS.items()
        if name in days
    }
    values = pd.DataFrame(columns)
    table = _compute_quantiles_by_cluster(values, days.cluster)
    day_counts = values.groupby(days.cluster).count()
    table["days"] = [day_counts.loc[row.cluster, (row.measure, row.unit)] for row in table.itertuples()]
    by_measure = table[table.days >= _MIN_DISTINGUISHING_DAYS].groupby("measure")
    is_disjoint = by_measure.lower.max() > by_measure.upper.min()
    return table.assign(distinguishes=table.measure.isin(is_disjoint.index[is_disjoint]))


def _compute_quantiles_by_cluster(values: pd.DataFrame, clusters: pd.Series) -> pd.DataFrame:
    """Return the table of `compute_cluster_statistics` for `values`, whose columns are (measure, unit)."""
    rows = [
        (int(cluster_id), *measure_and_unit, *quantiles)
        for cluster_id, cluster_days in values.groupby(clusters)
        for measure_and_unit, quantiles in cluster_days.quantile(_QUANTILES).items()
        if quantiles.notna().any()
    ]
    return pd.DataFrame(rows, columns=["cluster", "measure", "unit", "lower", "median", "upper"])


def find_cluster_rhythm(
    days: pd.DataFrame, wavelets: pd.DataFrame, phase_locking: pd.DataFrame, settings: MeasurementSettings
) -> Rhythm | None:
    """Apply `find_dominant_rhythm` to the depth and wavelet statistics of one cluster's days."""
    power = compute_median_power(wavelets)
    if power is None or settings.interval is None:
        return None
    periods_hours = compute_wavelet_periods(settings, settings.interval.total_seconds()) / 3600
    depth_variance = float(days.depth_sd.median() ** 2) if settings.wavelet_scale == "metres" else None
    day_count = len(days) * (settings.window_length / timedelta(days=1))
    rhythm = find_dominant_rhythm(power, periods_hours, day_count, depth_variance, phase_locking)
    # A window is too short to measure the phase of a daily or tidal rhythm.
    return None if settings.window and rhythm and rhythm.kind else rhythm


def describe_cluster(
    cluster_id: int, days: pd.DataFrame, profiles: ClusterProfiles, rhythm: Rhythm | None, centre: pd.Series
) -> str:
    """Describe a cluster in one line, from its readings, the statistics of its `days` and its standardised `centre`."""
    clauses = [_describe_ranges(cluster_id, profiles)]
    if "diel_mean" in days:
        shifts_m = days.diel_mean * days.depth_max
        median_shift_m = shifts_m.median()
        median_range_m = (days.depth_max - days.depth_min).median()
        is_consistent = (shifts_m * median_shift_m > 0).mean() >= _MIN_DIEL_SHIFT_AGREEMENT
        if abs(median_shift_m) > max(0.1 * median_range_m, 0.5) and is_consistent:
            direction = "deeper" if median_shift_m > 0 else "shallower"
            clauses.append(f"typically {_format_number(abs(median_shift_m))} m {direction} by night")
    clauses.append(f"moves {_format_number(3600 * days.speed_mean.median())} m an hour vertically")
    if rhythm:
        clauses.append(f"main period {_format_rhythm(rhythm)}")
    elif len(days) >= 4:
        clauses.append("no clear rhythm")
    z_scores = centre[~centre.index.str.fullmatch(r"PC\d+")]
    if len(z_scores):
        feature = z_scores.abs().idxmax()
        if abs(z_scores[feature]) >= 0.5:
            level = "high" if z_scores[feature] > 0 else "low"
            clauses.append(f"marked by {level} {FEATURE_LABELS.get(feature, feature)}")
    return "; ".join(clauses)


def describe_outliers(days: pd.DataFrame) -> pd.DataFrame:
    """Return animal, date, [window] and description of each outlier day, naming its two most extreme statistics."""
    statistics = _convert_to_physical_units(days)
    classified = statistics[days.reason == ""]
    minima = classified.min()
    maxima = classified.max()
    descriptions = []
    for _, day in statistics[days.reason == REASON_OUTLIER].iterrows():
        relative_excess = np.maximum(day - maxima, minima - day) / (maxima - minima + 0.05 * maxima.abs() + 1e-9)
        largest_excess = relative_excess.nlargest(2)
        clauses = [
            f"{name} {_format_number(day[name, unit])} {unit} "
            f"(other days: {_format_number(minima[name, unit])} to {_format_number(maxima[name, unit])})"
            for name, unit in largest_excess.index[largest_excess > 0.1]
        ]
        description = "; ".join(clauses) or "an unusual mix of depths and rhythms"
        descriptions.append(description)
    keys = days.loc[days.reason == REASON_OUTLIER, list_day_keys(days)].reset_index(drop=True)
    return keys.assign(description=pd.Series(descriptions, dtype=str))


def _convert_to_physical_units(days: pd.DataFrame) -> pd.DataFrame:
    """Return the statistics of `days` that have a physical unit, with (measure, unit) as the column index."""
    columns = {(FEATURE_LABELS[name], "m"): days[name] for name in ("depth_mean", "depth_min", "depth_max")}
    columns["depth range", "m"] = days.depth_max - days.depth_min
    if "diel_mean" in days:
        columns[FEATURE_LABELS["diel_mean"], "m"] = days.diel_mean * days.depth_max
    for name in ("speed_mean", "descent_max", "ascent_max"):
        columns[FEATURE_LABELS[name], "m/min"] = 60 * days[name]
    columns[FEATURE_LABELS["surface_share"], "%"] = 100 * days.surface_share
    for name in days.columns.intersection(list(FEATURE_LABELS)):
        sensor, _, _ = name.rpartition("_")
        if sensor in SENSOR_COLUMNS:
            unit = "°C" if sensor == "temperature" else "as logged"
            columns[FEATURE_LABELS[name], unit] = days[name]
    return pd.DataFrame(columns)


def _describe_ranges(cluster_id: int, profiles: ClusterProfiles) -> str:
    """Describe the central 80% of a cluster's depths and, if they were logged, temperatures."""
    lower, median, upper = map(_format_number, compute_cluster_quantiles(profiles.depth_counts, cluster_id, _QUANTILES))
    text = f"80% of the time at {lower} to {upper} m (median {median} m)"
    temperatures = compute_cluster_quantiles(profiles.temperature_counts, cluster_id, _QUANTILES)
    if np.isfinite(temperatures).all():
        lower_temperature, _, upper_temperature = temperatures
        text += f", and 80% at {lower_temperature:.1f} to {upper_temperature:.1f} °C"
    return text


def _format_rhythm(rhythm: Rhythm) -> str:
    if rhythm.kind:
        return f"{rhythm.period_hours:.3g} h ({rhythm.kind})"
    if rhythm.period_hours >= 1:
        return f"{rhythm.period_hours:.2g} h"
    return f"{60 * rhythm.period_hours:.2g} min"


def _format_number(value: float) -> str:
    """Format with no decimals from 10 up, one decimal from 1 up and for zero, and two otherwise."""
    if abs(value) >= 10:
        return f"{value:,.0f}"
    if abs(value) >= 1 or value == 0:
        return f"{value:.1f}"
    return f"{value:.2f}"
