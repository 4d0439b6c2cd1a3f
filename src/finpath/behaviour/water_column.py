"""Build daily temperature profiles from a tag's readings, and find the mixed layer and the thermocline in them."""

import numpy as np
import pandas as pd

from finpath.behaviour.sampling import sample_nearest
from finpath.config.behaviour import WaterColumnSettings

_MIN_BIN_READINGS = 3
_PAIRING_WINDOW_S = 10  # A temperature needs a depth within half of this.
_COLUMNS = ["reference_temperature", "mixed_layer_depth", "thermocline_depth", "max_temperature_gradient"]


def build_temperature_profiles(
    times: np.ndarray, depths: np.ndarray, sensors: pd.DataFrame, days: pd.DataFrame, settings: WaterColumnSettings
) -> pd.DataFrame:
    """Compute the median temperature in each depth bin of each day.

    Args:
        times: The times of the depths, naive UTC and sorted, shape (readings,).
        depths: Metres after the zero-offset correction, shape (readings,).
        sensors: time and temperature (°C), sorted by time.
        days: start and end of each day or window.
        settings: `bin_width` is used.

    Returns:
        start (of the day), depth (the bin's centre), temperature and readings, for bins with at least three readings.
    """
    sensor_times = sensors["time"].to_numpy()
    temperatures = sensors["temperature"].to_numpy(float)
    profiles = []
    for bounds in days[["start", "end"]].to_numpy():
        selected = slice(*np.searchsorted(sensor_times, bounds))
        start, stop = np.searchsorted(times, bounds)
        neighbourhood = slice(max(start - 1, 0), stop + 1)
        paired_depths = depths[start:stop]
        if not np.array_equal(times[start:stop], sensor_times[selected]):
            paired_depths = sample_nearest(
                times[neighbourhood], depths[neighbourhood], sensor_times[selected], _PAIRING_WINDOW_S
            )
        bin_centres = (np.floor(paired_depths / settings.bin_width) + 0.5) * settings.bin_width
        by_bin = pd.Series(temperatures[selected]).groupby(bin_centres)
        medians = by_bin.median()
        columns = {"depth": medians.index, "temperature": medians.to_numpy(), "readings": by_bin.count().to_numpy()}
        profiles.append(pd.DataFrame({"start": bounds[0], **columns}))
    table = pd.concat(profiles)
    return table[table.readings >= _MIN_BIN_READINGS].reset_index(drop=True)


def compute_water_column_statistics(
    profiles: pd.DataFrame, days: pd.DataFrame, settings: WaterColumnSettings
) -> pd.DataFrame:
    """Find the mixed layer depth and the thermocline of each day.

    Args:
        profiles: The result of `build_temperature_profiles`.
        days: start of each day or window.
        settings: The criteria.

    Returns:
        reference_temperature (°C), mixed_layer_depth and thermocline_depth (m), and max_temperature_gradient (°C/m),
        indexed as `days`. A value is NaN if the day's profile does not resolve it.
    """
    rows = {}
    for start, profile in profiles.groupby("start"):
        depths = profile.depth.to_numpy()
        temperatures = profile.temperature.to_numpy()
        mixed_layer = _find_mixed_layer(depths, temperatures, settings)
        rows[start] = (*mixed_layer, *_find_thermocline(depths, temperatures, settings))
    table = pd.DataFrame(list(rows.values()), list(rows), _COLUMNS, dtype=float)
    return table.reindex(days.start).set_axis(days.index)


def _find_mixed_layer(
    depths: np.ndarray, temperatures: np.ndarray, settings: WaterColumnSettings
) -> tuple[float, float]:
    """Return the temperature at the reference depth, and the first depth below it that differs by the threshold."""
    below = int(np.searchsorted(depths, settings.reference_depth))
    if below == len(depths):
        return np.nan, np.nan
    is_bracketed = below > 0 and depths[below] - depths[below - 1] <= settings.max_gap
    if is_bracketed:
        reference = float(np.interp(settings.reference_depth, depths, temperatures))
    elif depths[below] - settings.reference_depth < settings.bin_width:
        reference = float(temperatures[below])
    else:
        return np.nan, np.nan
    depths = np.r_[settings.reference_depth, depths[below:]]
    differences = np.r_[0, temperatures[below:] - reference]
    crossing = int((np.abs(differences) >= settings.threshold - 1e-9).argmax())
    if crossing == 0 or depths[crossing] - depths[crossing - 1] > settings.max_gap:
        return reference, np.nan
    bracket = slice(crossing - 1, crossing + 1)
    ascending_differences = np.sign(differences[crossing]) * differences[bracket]
    return reference, float(np.interp(settings.threshold, ascending_differences, depths[bracket]))


def _find_thermocline(
    depths: np.ndarray, temperatures: np.ndarray, settings: WaterColumnSettings
) -> tuple[float, float]:
    """Return the depth of the steepest gradient between adjacent bins, if it is steep enough, and that gradient."""
    spacings = np.diff(depths)
    is_resolved = spacings <= settings.max_gap
    if not is_resolved.any():
        return np.nan, np.nan
    gradients = np.where(is_resolved, np.abs(np.diff(temperatures)) / spacings, -1)
    steepest = gradients.argmax()
    is_thermocline = gradients[steepest] >= settings.min_gradient - 1e-9
    return depths[steepest] + spacings[steepest] / 2 if is_thermocline else np.nan, gradients[steepest]
