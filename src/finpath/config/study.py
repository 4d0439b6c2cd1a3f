"""Settings for building a study: the grid, quality control and the selection of data."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import Field, NonNegativeFloat, PositiveFloat, field_validator, model_validator

from finpath.config.fields import Duration, Section

Bounds = tuple[float, float, float, float]


class GridSettings(Section):
    """The `grid` block: the raster that positions are estimated on."""

    cell_size: PositiveFloat | None = None
    """Metres. Default: the bathymetry's own grid if it is projected and square, else set by `range` and `mobility`."""
    crs: str | None = None
    """A projected coordinate system in metres. Default: the bathymetry's, or a local one."""
    bounds: Bounds | None = None
    """West, south, east and north, in that coordinate system."""
    margin: PositiveFloat | None = None
    """Metres around the receivers and releases, if they set the extent. Default: `range` + 25 × `mobility`."""
    bathymetry_is: Literal["depth", "elevation"] | None = None
    """`depth` is positive under water and `elevation` negative. Default: inferred at the receivers and releases."""
    water_level: float | None = None
    """For a raster of heights above sea level: the height of the lake's surface, in metres."""
    snap: NonNegativeFloat | None = None
    """The maximum metres that a receiver or release on land is moved to water. Default: `range`, or 1 km if more."""

    @field_validator("bounds")
    @classmethod
    def _validate_bounds(cls, bounds: Bounds | None) -> Bounds | None:
        if bounds is None:
            return None
        west, south, east, north = bounds
        if not (west < east and south < north):
            raise ValueError("give west, south, east, north, with west below east and south below north")
        return bounds


class Reconcile(Section):
    """The `reconcile` block: quality control of detections and depths."""

    unreachable: Literal["drop", "keep"] = "drop"
    """Detections that the animal could not have reached through water. With `keep`, no path may be feasible."""
    stop_above: float = Field(0.05, ge=0, le=1)
    """Stop if a greater fraction of the study's detections is unreachable: `mobility` or `range` is then too small."""
    isolated: Literal["flag", "drop"] = "flag"
    """Detections with no other of that animal at that receiver within `isolated_after`."""
    isolated_after: Duration = timedelta(hours=1)
    """A detection is isolated if there is no other within this time on either side."""
    still_after: Duration = timedelta(days=7)
    """A tag that ends its record stationary this long counts as dead or shed. Detections alone only flag it."""
    keep_whole: bool | tuple[str, ...] = False
    """Animals exempt from the checks for spikes and time on deck, afloat or stationary. `true` means all."""


class Select(Section):
    """The `select` block: the animals and dates to analyse."""

    animals: tuple[str, ...] | None = Field(None, min_length=1)
    """The animals to use. Default: all."""
    start: str | None = None
    """The first date or time to use, such as 2021-05-01. Without a UTC offset it is in `timezone`, or else UTC."""
    end: str | None = None
    """The last date or time to use. A date with no time includes that day."""

    @field_validator("animals", mode="before")
    @classmethod
    def _coerce_animals_to_list(cls, value: Any) -> Any:
        return [value] if isinstance(value, str | int) else value

    @field_validator("start", "end", mode="before")
    @classmethod
    def _validate_timestamp(cls, value: Any) -> str | None:
        if value is None:
            return None
        with suppress(ValueError):
            if 1900 <= datetime.fromisoformat(str(value)).year < 2200:
                return str(value)
        raise ValueError("give a date as 2021-05-01, or a time as 2021-05-01 14:30")

    @model_validator(mode="after")
    def _validate_time_order(self) -> Self:
        start, end = self.get_utc_range(None)
        if start and end and end <= start:
            raise ValueError("its end is before its start")
        return self

    def get_utc_range(self, timezone: str | None) -> tuple[datetime | None, datetime | None]:
        """Convert the selection to a half-open interval.

        Args:
            timezone: The time zone of `start` and `end`, if they have none. Default: UTC.

        Returns:
            The inclusive start and the exclusive end, in naive UTC. Each is None if it is not set.
        """
        start = None
        end = None
        if self.start is not None:
            start = _convert_to_naive_utc(datetime.fromisoformat(self.start), timezone)
        if self.end is not None:
            is_date_only = len(self.end) <= len("2021-05-01")
            resolution = timedelta(days=1) if is_date_only else timedelta(microseconds=1)
            end = _convert_to_naive_utc(datetime.fromisoformat(self.end) + resolution, timezone)
        return start, end


def _convert_to_naive_utc(time: datetime, default_timezone: str | None) -> datetime:
    if time.tzinfo is None:
        time = time.replace(tzinfo=ZoneInfo(default_timezone or "UTC"))
    return time.astimezone(UTC).replace(tzinfo=None)
