"""The report's tables and key finding on depth, temperature and other sensors."""

from typing import NamedTuple

import pandas as pd

from finpath.report.formatting import format_count, format_list, format_number
from finpath.report.run_results import Row, RunResults
from finpath.results import schema
from finpath.sensors.readings import DEPTH, HEIGHT_ABOVE_SEABED, UNIT_BY_SENSOR

MIN_INTERVAL_ANIMALS = 3
"""The interval of a mean over fewer animals is not shown, as elsewhere in the report."""
_PERIOD_KEYS = (("all", "all"), ("diel", "day"), ("diel", "night"))
"""`by` and `level` of the tables' columns."""


class SensorTable(NamedTuple):
    """What the report shows of one sensor.

    Attributes:
        sensor: The sensor's name.
        title: Its name and unit, for display.
        groups: The label of all animals and of each group, with its rows of groups.csv for the entire record, day and
            night. A missing row is None.
        zones: The rows of groups.csv for all animals in each zone, in descending order of the number of animals.
        animals: Each animal's rows of summary.csv for the entire record, day and night.
    """

    sensor: str
    title: str
    groups: list[tuple[str, list[Row | None]]]
    zones: list[Row]
    animals: list[tuple[str, list[Row | None]]]


class SensorSection(NamedTuple):
    """The content of the report's section on sensors.

    Attributes:
        title: The title of the section and of its key finding.
        tables: The tables of each sensor.
        has_transmitted_readings: Whether any readings came with detections.
        time_name: The name of the local time.
    """

    title: str
    tables: list[SensorTable]
    has_transmitted_readings: bool
    time_name: str


def build_section(results: RunResults) -> SensorSection | None:
    """Build the section on sensors, or return None if there are no readings."""
    sensors = list_sensors(results)
    if not sensors:
        return None
    title = "Sensors"
    if DEPTH in sensors:
        title = "Depth and other sensors" if set(sensors) - {DEPTH, HEIGHT_ABOVE_SEABED} else "Depth"
    tables = [_tabulate_sensor(results, sensor) for sensor in sensors]
    return SensorSection(title, tables, _has_transmitted_readings(results), describe_local_time(results))


def format_sensor(sensor: str) -> str:
    """Format a sensor's name and unit, as in "Depth (m)"."""
    name = "Height above the seabed" if sensor == HEIGHT_ABOVE_SEABED else sensor.replace("_", " ").capitalize()
    return f"{name} ({UNIT_BY_SENSOR.get(sensor, 'tag units')})"


def list_sensors(results: RunResults) -> list[str]:
    """List the sensors that have readings: depth, height above the seabed and temperature, then the others."""
    sensors = set(results.read_table(schema.SENSOR_SUMMARY).get("sensor", ()))
    return [sensor for sensor in UNIT_BY_SENSOR if sensor in sensors] + sorted(sensors - set(UNIT_BY_SENSOR))


def describe_sensors(results: RunResults) -> str:
    """Return the key finding on the measured sensors, of which there must be at least one."""
    clauses = []
    for sensor in list_sensors(results):
        row = results.find_record(schema.SENSOR_GROUPS, sensor=sensor, grouping="", by="all")
        if row is None or sensor == HEIGHT_ABOVE_SEABED:
            continue
        details = format_count(row["animals"], "animal")
        if row["animals"] >= MIN_INTERVAL_ANIMALS:
            details = f"{format_number(row['lower'])} to {format_number(row['upper'])}; {details}"
        unit = UNIT_BY_SENSOR.get(sensor, "in tag units")
        clauses.append(f"{sensor.replace('_', ' ')} was {format_number(row['mean'])} {unit} ({details})")
    caveat = " Transmitted readings cover only the time in range of a receiver."
    return f"Mean {format_list(clauses)}.{caveat if _has_transmitted_readings(results) else ''}"


def describe_local_time(results: RunResults) -> str:
    """Name the time of the hours and dates in `sensors/`, which must have rows."""
    timezones = set(results.read_table(schema.SENSOR_SUMMARY)["timezone"])
    # Solar time is stored as a fixed offset, such as UTC+01:12, which may differ between animals.
    if any(timezone.startswith(("UTC+", "UTC-")) for timezone in timezones):
        return "local solar time, or UTC without a position" if "UTC" in timezones else "local solar time"
    return format_list(sorted(timezones))


def _has_transmitted_readings(results: RunResults) -> bool:
    return len(results.select_rows(schema.SENSOR_SUMMARY, source="transmitted")) > 0


def _tabulate_sensor(results: RunResults, sensor: str) -> SensorTable:
    group_rows = results.select_rows(schema.SENSOR_GROUPS, sensor=sensor)
    groups = [
        (f"{grouping}: {group}" if grouping else "All animals", _select_periods(rows))
        for (grouping, group), rows in group_rows.groupby(["grouping", "group"], sort=False)
    ]
    zone_rows = results.select_rows(schema.SENSOR_GROUPS, sensor=sensor, grouping="", by="zone")
    zones = zone_rows.sort_values("animals", ascending=False, kind="stable").to_dict("records")
    animal_rows = results.select_rows(schema.SENSOR_SUMMARY, sensor=sensor)
    animals = [(str(name), _select_periods(rows)) for name, rows in animal_rows.groupby("animal", sort=False)]
    return SensorTable(sensor, format_sensor(sensor), groups, zones, animals)


def _select_periods(rows: pd.DataFrame) -> list[Row | None]:
    records = {(row["by"], row["level"]): row for row in rows[rows["by"].isin(["all", "diel"])].to_dict("records")}
    return [records.get(key) for key in _PERIOD_KEYS]
