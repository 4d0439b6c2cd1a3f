"""The calendar of an animal: the time zone whose midnights bound its days and months."""

from datetime import UTC, tzinfo
from typing import NamedTuple, Self
from zoneinfo import ZoneInfo

import numpy as np

from finpath.behaviour.days import SECOND, convert_from_utc, resolve_site_timezone
from finpath.config.settings import Config
from finpath.study.animal import Animal

_EXCLUSIVE_ENDS = ("battery", "receivers recovered")
"""The values of `Animal.monitoring_ends_by` for which `monitored_until` is the first instant not monitored."""


class Calendar(NamedTuple):
    """Converts naive UTC times to an animal's dates.

    Attributes:
        timezone: The time zone whose midnights bound the days.
        input_timezone: The time zone in which the inputs' dates without a time of day were read.
    """

    timezone: tzinfo = UTC
    input_timezone: tzinfo = UTC

    @classmethod
    def for_animal(cls, animal: Animal, config: Config) -> Self:
        """Use `config.timezone`, or mean solar time at the animal's location if that is None or always UTC."""
        input_timezone = ZoneInfo(config.timezone) if config.timezone else UTC
        lon = None if animal.location is None else animal.location[1]
        return cls(resolve_site_timezone(config.timezone, lon), input_timezone)

    @property
    def name(self) -> str:
        """The time zone's name in outputs, such as "Pacific/Auckland", or "UTC-05:32" for solar time."""
        return str(self.timezone)

    def to_dates(self, times: np.ndarray) -> np.ndarray:
        """Return the datetime64[D] local date of each of `times`."""
        return convert_from_utc(times, self.timezone).astype("datetime64[D]")

    def is_date_only(self, time: np.datetime64) -> bool:
        """Return whether an input `time` is at midnight, which is how a date without a time of day is read."""
        input_time = convert_from_utc(np.array([time]), self.input_timezone)[0]
        return bool(input_time == input_time.astype("datetime64[D]"))

    def to_bound_date(self, time: np.datetime64) -> np.datetime64:
        """Return the date of a start or end of monitoring. One that was given as a date keeps that date."""
        is_date = self.is_date_only(time) or self.is_date_only(time + SECOND)
        timezone = self.input_timezone if is_date else self.timezone
        return convert_from_utc(np.array([time]), timezone)[0].astype("datetime64[D]")


def get_last_monitored_time(animal: Animal) -> np.datetime64 | None:
    """Return the last second at which the tag was monitored, or None if `animal.monitored_until` is None."""
    if animal.monitored_until is not None and animal.monitoring_ends_by in _EXCLUSIVE_ENDS:
        last_second = animal.monitored_until - SECOND
        return last_second if animal.monitored_from is None else max(last_second, animal.monitored_from)
    return animal.monitored_until
