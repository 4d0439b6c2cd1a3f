"""Build the input of the behaviour analysis from a study's animal or from a table of readings."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from finpath.config.behaviour import FeatureSettings
from finpath.io.formats.declaration import SENSOR_COLUMNS
from finpath.qc.at_liberty import describe_excluded_depths, describe_liberty_period, find_liberty_period
from finpath.study.animal import Animal
lazy from finpath.behaviour.user_tables import read_positions, select_animal_positions
lazy from finpath.study.store import read_animal

_CROP_HINT = "Set behaviour.crop to false to keep them."


@dataclass(frozen=True, eq=False)
class DepthRecord:
    """One animal's readings."""

    name: str
    depths: pd.DataFrame
    """time (naive UTC, sorted, unique) and depth (m). All rows are analysed."""
    location: tuple[float, float] | None = None
    """Latitude and longitude, used if the settings give none."""
    positions: pd.DataFrame | None = None
    """date (YYYY-MM-DD), lat, lon. Positions between the dates are interpolated."""
    sensors: pd.DataFrame = field(default_factory=lambda: Animal("").sensors)
    """As in `Animal`."""
    excluded_depths: pd.DataFrame = field(default_factory=lambda: Animal("").excluded_depths)
    """As in `Animal`."""
    notes: tuple[str, ...] = ()


def build_record_from_animal(
    animal: Animal, settings: FeatureSettings, positions: pd.DataFrame | None = None
) -> DepthRecord:
    """Build a record from an animal that the study has already cropped. `crop: false` restores the excluded depths."""
    if not settings.crop:
        all_depths = pd.concat([animal.depths, animal.excluded_depths[["time", "depth"]]])
        all_depths = all_depths.sort_values("time", ignore_index=True)
        return DepthRecord(animal.name, all_depths, animal.location, positions, animal.sensors)
    notes = tuple(text for _, text in describe_excluded_depths(animal.excluded_depths, _CROP_HINT))
    return DepthRecord(
        animal.name, animal.depths, animal.location, positions, animal.sensors, animal.excluded_depths, notes
    )


def build_record_from_readings(
    name: str, readings: pd.DataFrame, settings: FeatureSettings, positions: pd.DataFrame | None = None
) -> DepthRecord:
    """Build a record from `readings` (time, depth and any sensors, sorted by time), cropping them as a study does."""
    sensors = [sensor for sensor in SENSOR_COLUMNS if sensor in readings and readings[sensor].notna().any()]
    sensor_columns = ["time", *sensors]
    if not settings.crop:
        return DepthRecord(name, readings[["time", "depth"]], None, positions, readings[sensor_columns])
    period = find_liberty_period(readings)
    included = readings[period.reasons.isna()]
    excluded = readings[["time", "depth"]].assign(reason=period.reasons).dropna(subset="reason")
    notes = tuple(text for _, text in describe_liberty_period(readings, period, _CROP_HINT))
    return DepthRecord(name, included[["time", "depth"]], None, positions, included[sensor_columns], excluded, notes)


def read_records(study_directory: Path, names: Iterable[str], settings: FeatureSettings) -> Iterator[DepthRecord]:
    """Read the records of a stored study one at a time, since together they may not fit in memory.

    Args:
        study_directory: The study/ directory of a run's results.
        names: The animals to read.
        settings: `crop` and `positions` are used.

    Yields:
        A record for each of `names`, in order.
    """
    all_positions = read_positions(settings.positions) if settings.positions else None
    for name in names:
        positions = None if all_positions is None else select_animal_positions(all_positions, name)
        yield build_record_from_animal(read_animal(study_directory, name), settings, positions)
