"""An animal's local time, and whether it is day or night at its position."""

from dataclasses import dataclass
from datetime import tzinfo

import numpy as np
import pandas as pd

from finpath.behaviour.days import resolve_site_timezone
from finpath.behaviour.sun import is_sun_up


@dataclass(frozen=True, eq=False)
class LocalTime:
    """The time zone and the position that define an animal's hours, dates, days and nights.

    Attributes:
        zone: The time zone of its hours, dates and months.
        positions: time (naive UTC, sorted), lat and lon (degrees, unwrapped), or None if its position is unknown.
    """

    zone: tzinfo
    positions: pd.DataFrame | None = None

    def is_daytime(self, times: np.ndarray) -> np.ndarray | None:
        """Return whether the sun is up at each of the naive UTC `times`, or None if the position is unknown."""
        if self.positions is None:
            return None
        query_seconds = times.astype("datetime64[s]").astype(float)
        position_seconds = self.positions["time"].to_numpy().astype("datetime64[s]").astype(float)
        lat = np.interp(query_seconds, position_seconds, self.positions["lat"])
        lon = np.interp(query_seconds, position_seconds, self.positions["lon"])
        return is_sun_up(times, lat, lon)


def build_local_time(
    timezone: str | None, location: tuple[float, float] | None, daily_positions: pd.DataFrame | None = None
) -> LocalTime:
    """Choose an animal's time zone and position.

    Args:
        timezone: The study's time zone. If it is None or UTC, which describes the files and not the site, the zone is
            mean solar time at the animal's median longitude, or UTC without a position.
        location: Latitude and longitude in degrees, used if `daily_positions` has no rows.
        daily_positions: date (YYYY-MM-DD), lat and lon. Positions between the dates are interpolated.

    Returns:
        The animal's local time.
    """
    if daily_positions is not None and len(daily_positions):
        table = daily_positions.sort_values("date", kind="stable")
        noons = table["date"].to_numpy().astype("datetime64[D]") + np.timedelta64(12, "h")
        lat = table["lat"].to_numpy(float)
        lon = np.unwrap(table["lon"].to_numpy(float), period=360)
        positions = pd.DataFrame({"time": noons, "lat": lat, "lon": lon})
    elif location is not None:
        positions = pd.DataFrame({"time": [np.datetime64(0, "s")], "lat": location[0], "lon": location[1]})
    else:
        return LocalTime(resolve_site_timezone(timezone, None))
    median_lon = (positions["lon"].median() + 180) % 360 - 180
    return LocalTime(resolve_site_timezone(timezone, median_lon), positions)
