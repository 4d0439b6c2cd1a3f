"""The readings of each of an animal's sensors."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from finpath.study.animal import Animal

DEPTH = "depth"
HEIGHT_ABOVE_SEABED = "height_above_seabed"
UNIT_BY_SENSOR = {DEPTH: "m", HEIGHT_ABOVE_SEABED: "m", "temperature": "°C"}
"""Any other sensor keeps the units of the input file."""

type Source = Literal["transmitted", "archived"]


@dataclass(frozen=True, eq=False)
class SensorReadings:
    """At least one reading of one sensor on one animal.

    Attributes:
        sensor: The sensor's name.
        source: Whether the readings came with detections or from an archival record.
        times: Sorted naive UTC datetime64[ns], shape (readings,).
        values: Shape (readings, draws). A measured value has one draw, and a value derived from positions has one for
            each path. NaN marks a draw without a value. Every reading has at least one finite draw.
    """

    sensor: str
    source: Source
    times: np.ndarray
    values: np.ndarray


def iter_sensor_readings(animal: Animal) -> Iterator[SensorReadings]:
    """Yield the finite readings of each of the animal's sensors that has any, beginning with depth."""
    detection_times = animal.detections["time"].to_numpy()
    for table in (animal.depths, animal.sensors):
        for sensor in table.columns.drop("time"):
            values = table[sensor].to_numpy(float)
            is_finite = np.isfinite(values)
            if not is_finite.any():
                continue
            times = table["time"].to_numpy()[is_finite]
            if sensor == DEPTH:
                is_transmitted = animal.depths_from_detections
            else:
                is_transmitted = len(times) <= len(detection_times) and bool(np.isin(times, detection_times).all())
            yield SensorReadings(
                sensor, "transmitted" if is_transmitted else "archived", times, values[is_finite, None]
            )
