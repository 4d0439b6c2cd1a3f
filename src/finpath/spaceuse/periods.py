"""The parts of a record for which results are reported: months, named periods, day and night."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from finpath.behaviour.sun import is_sun_up
from finpath.config.spaceuse import SpaceUse
from finpath.files import make_directory_name
from finpath.grid.grid import Grid
from finpath.results import schema
from finpath.spaceuse.local_time import Calendar


class Period(NamedTuple):
    """A subset of an animal's steps, which need not be contiguous.

    Attributes:
        kind: The type of period. "whole" is the entire record.
        name: Its name, such as "2021-06" or "night".
        step_mask: Whether each step is in it. At least one is.
        subdirectory: Where its map belongs, relative to the map of the entire record.
    """

    kind: Literal["whole", "month", "period", "diel", "behaviour"]
    name: str
    step_mask: np.ndarray
    subdirectory: str = ""


def iter_calendar_periods(times: np.ndarray, settings: SpaceUse, calendar: Calendar) -> Iterator[Period]:
    """Yield each month and each named period that contains any of `times`.

    Args:
        times: The datetime64 times of the steps, in UTC.
        settings: Supplies `months` and `periods`. Periods with the same name are combined.
        calendar: Defines the days and months.
    """
    days = calendar.to_dates(times)
    if settings.months:
        months = days.astype("datetime64[M]")
        for month in np.unique(months):
            yield Period("month", str(month), months == month, f"{schema.MONTHS_DIRECTORY}/{month}")
    names = list(dict.fromkeys(period.name for period in settings.periods))
    for name in names:
        step_mask = np.zeros(len(days), bool)
        for period in settings.periods:
            if period.name == name:
                step_mask |= (np.datetime64(period.start) <= days) & (days <= np.datetime64(period.end))
        if step_mask.any():
            has_case_collision = sum(other.casefold() == name.casefold() for other in names) > 1
            directory_name = make_directory_name(name, has_case_collision=has_case_collision)
            yield Period("period", name, step_mask, f"{schema.PERIODS_DIRECTORY}/{directory_name}")


def iter_diel_periods(times: np.ndarray, x: np.ndarray, y: np.ndarray, grid: Grid) -> Iterator[Period]:
    """Yield day, from sunrise to sunset at the animal's position, and night. Either is omitted if it has no steps.

    Args:
        times: The datetime64 times of the steps, in UTC.
        x: The animal's easting at each time, in metres. Where it is NaN, the last known position is used.
        y: Its northing at each time, in metres.
        grid: The grid that defines those coordinates.
    """
    positions = pd.DataFrame({"x": x, "y": y}).ffill().bfill()
    lon, lat = grid.to_lon_lat(positions["x"], positions["y"])
    is_day = is_sun_up(times, lat, lon)
    for name, step_mask in (("day", is_day), ("night", ~is_day)):
        if step_mask.any():
            yield Period("diel", name, step_mask)
