"""Access to the results directory of a finished run."""

from pathlib import Path
from typing import Any

import pandas as pd
import xarray as xr

from finpath.api.positions import Positions, PositionTables
from finpath.config.algorithm import Algorithm
from finpath.errors import InputError
from finpath.grid.grid import Grid
from finpath.results import schema
from finpath.results.data_arrays import build_data_array
from finpath.results.reader import ResultsReader


def open_results(folder: str | Path = "results") -> Results:
    """Open the results of a finished run.

    Args:
        folder: The results directory.

    Returns:
        An object that reads each table or map on access.

    Raises:
        InputError: If `folder` does not hold a finished run, or has a later format than this release reads.
    """
    return Results(Path(folder))


def _make_table_property(relative_path: str, description: str) -> Any:
    return property(lambda results: results.table(relative_path), doc=f"{description}, from `{relative_path}`.")


class Results:
    """The tables and maps of a finished run. Create it with `open_results`.

    Attributes:
        folder: The results directory.
        provenance: The content of provenance.json.
        status: The content of status.csv.
        animals: The animals' names.
    """

    residency = _make_table_property(schema.RESIDENCY, "Each animal's fraction of time in each zone")
    residency_by_time = _make_table_property(schema.RESIDENCY_BY_TIME, "Residency by month, period, day and night")
    habitat = _make_table_property(schema.HABITAT, "Habitat use and availability")
    habitat_by_time = _make_table_property(schema.HABITAT_BY_TIME, "Habitat use by month, period, day and night")
    ranges = _make_table_property(schema.MAPS, "Every map, with its ranges and the area used")
    visits = _make_table_property(schema.VISITS, "Visits to zones")
    moves = _make_table_property(schema.MOVES, "Moves between zones")
    presence = _make_table_property(schema.PRESENCE, "Each animal's daily fraction of time and detections in each zone")
    fates = _make_table_property(schema.FATES, "Each animal's fate")
    passage = _make_table_property(schema.PASSAGE, "Efficiency, survival and travel time at each gate")
    passage_times = _make_table_property(schema.PASSAGE_TIMES, "Each animal's arrival and departure at each gate")
    travel = _make_table_property(schema.TRAVEL, "Latitude and distance through water, over time")
    metadata = _make_table_property(schema.ANIMAL_METADATA, "Each animal's metadata from the inputs")
    groups = _make_table_property(schema.GROUPS, "Each group's mean fraction of time in each zone")
    groups_by_time = _make_table_property(schema.GROUPS_BY_TIME, "Group residency by month, period, day and night")
    group_differences = _make_table_property(schema.GROUP_DIFFERENCES, "Differences in residency between groups")
    group_ranges = _make_table_property(schema.GROUP_RANGES, "Each group's geometric mean of the area used")
    overlap = _make_table_property(schema.OVERLAP, "Overlap between animals and between groups")
    sensors = _make_table_property(schema.SENSOR_SUMMARY, "Statistics of each animal's depth and other sensors")
    sensor_groups = _make_table_property(schema.SENSOR_GROUPS, "Each group's mean of each sensor")
    sensor_days = _make_table_property(schema.SENSOR_DAYS, "Each animal's sensor statistics on each date")
    time_at_depth = _make_table_property(schema.TIME_AT_DEPTH, "Each animal's fraction of time in each depth bin")

    def __init__(self, folder: Path) -> None:
        self._reader = ResultsReader(folder)
        if not self._reader.exists(schema.STATUS):
            raise InputError(
                f"{folder} has no {schema.STATUS}: it is not a results directory, or its run has not finished."
            )
        self.folder = folder
        self.provenance = self._reader.read_json(schema.PROVENANCE)
        if (format_version := self.provenance["format_version"]) > schema.FORMAT_VERSION:
            raise InputError(
                f"{folder} was written by a later finpath: its format_version is {format_version}, and this release "
                f"reads up to {schema.FORMAT_VERSION}. Upgrade finpath to open it."
            )
        self.status = self.table(schema.STATUS)
        self._slug_by_animal = {entry.name: entry.folder for entry in self._reader.index.animals}
        self.animals = list(self._slug_by_animal)

    def __repr__(self) -> str:
        return f"<Results of {len(self.animals)} animals in {self.folder}>"

    @property
    def grid(self) -> Grid:
        """The study's grid."""
        return self._reader.grid

    def table(self, name: str) -> pd.DataFrame:
        """Read any of the run's CSV files.

        Args:
            name: Its path relative to the results directory, such as `residency.csv` or `behaviour/days.csv`.

        Returns:
            The table, with names as strings and times as naive UTC.

        Raises:
            InputError: If the run did not write that file.
        """
        if not (self.folder / name).is_file():
            raise InputError(f"The run wrote no {name} in {self.folder}. {schema.STATUS} lists what was skipped.")
        return self._reader.read_table(name)

    def positions(self, animal: str, algorithm: str = "acdcpf") -> Positions:
        """Read one animal's positions.

        Args:
            animal: The animal's name.
            algorithm: Any algorithm of the run but `coa`.

        Returns:
            The positions, as `LoadedStudy.locate` gives them.

        Raises:
            InputError: If the run has no such result. The message gives the reason from status.csv.
        """

        def select_rows(table: pd.DataFrame) -> pd.DataFrame:
            is_selected = (table["animal"] == str(animal)) & (table["algorithm"] == algorithm)
            return table[is_selected].reset_index(drop=True)

        def read_tables() -> PositionTables:
            return PositionTables(select_rows(self.ranges), select_rows(self.residency))

        status = select_rows(self.status)
        if algorithm == Algorithm.COA or status["status"].tolist() != ["done"]:
            reason = "; ".join(status["reason"]) or "it is not among the run's maps"
            raise InputError(f"There is no {algorithm} result for {animal!r}: {reason}.")
        estimate = self._reader.read_estimate(self._slug_by_animal[str(animal)], algorithm)
        return Positions(estimate, self.grid, read_tables)

    def population(self, grouping: str = "", group: str = "") -> xr.DataArray:
        """Read the mean proportion of use of all animals, or of one group, as in `population("sex", "F")`.

        Args:
            grouping: A column of the animals' metadata. Empty for all animals.
            group: A value of that column. Empty for all animals.

        Returns:
            The map, with dimensions (y, x). It uses each animal's preferred algorithm, or `coa` if there is no other.

        Raises:
            InputError: If the run has no such map.
        """
        maps = self.ranges
        maps = maps[
            (maps["animal"] == "")
            & maps["algorithm"].isin([schema.PREFERRED_ALGORITHM, Algorithm.COA])
            & maps["kind"].isin(["whole", "group"])
        ]
        # Earlier releases wrote no `grouping` column. Descending order puts `coa` last.
        maps = maps.assign(grouping=maps.get("grouping", "")).sort_values("algorithm", ascending=False)
        matches = maps[(maps["grouping"] == grouping) & (maps["name"] == str(group))]
        if matches.empty:
            groups = ", ".join(f"{row.grouping} {row.name}" for row in maps[maps["kind"] == "group"].itertuples())
            raise InputError(
                f"The run has no population map for grouping={grouping!r} and group={group!r}. "
                f"Its groups are: {groups or 'none'}."
            )
        pou = self._reader.read_map(f"{matches['folder'].iloc[0]}/{schema.POU}")
        return build_data_array(pou, self.grid, "pou", "proportion of use")
