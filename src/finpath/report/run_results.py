"""Cached access to a run's results, with the selections that the report needs."""

from collections.abc import Collection
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from finpath.config.algorithm import Algorithm
from finpath.fit.validation.animals import LONG_GAP_STEPS
from finpath.grid.grid import Grid
from finpath.io.reasons import NoteKind
from finpath.report.formatting import ALGORITHM_DESCRIPTIONS, format_duration, select_preferred_algorithm
from finpath.results import schema
from finpath.results.reader import ResultsReader
from finpath.results.schema import EstimateSummary
from finpath.spaceuse.sample_size import has_insufficient_data
from finpath.study.index import AnimalEntry, StudyIndex
from finpath.study.store import read_dropped, read_site
from finpath.study.study import Site

type Row = dict[Any, Any]
"""A row of a result table, by column name. `finpath.results.schema` lists the columns."""


class RunResults:
    """The results of a run, in which a file that the run did not write is read as empty.

    Args:
        directory: The results directory.
        current_paths: The relative paths of the files and directories that belong to the current run, or None for
            all. Until status.csv is written, `directory` may also hold stale outputs of an earlier config.
    """

    def __init__(self, directory: Path, current_paths: Collection[str] | None = None) -> None:
        self.reader = ResultsReader(directory, current_paths)
        self.directory = directory
        self.study_directory = self.reader.study_directory
        self._tables: dict[str, pd.DataFrame] = {}
        self._tables_by_animal: dict[str, dict[Any, pd.DataFrame]] = {}

    def exists(self, relative_path: str) -> bool:
        """Return whether the current run wrote a file or directory."""
        return self.reader.exists(relative_path)

    def read_json(self, relative_path: str) -> dict[str, Any]:
        """Read a JSON object, or return {} if it does not exist."""
        return self.reader.read_json(relative_path) if self.exists(relative_path) else {}

    def read_table(self, relative_path: str) -> pd.DataFrame:
        """Read and cache a table. One that does not exist has no rows and no columns."""
        if relative_path not in self._tables:
            table = self.reader.read_table(relative_path) if self.exists(relative_path) else pd.DataFrame()
            self._tables[relative_path] = table
        return self._tables[relative_path]

    def select_rows(self, relative_path: str, animal: str | None = None, **column_values: Any) -> pd.DataFrame:
        """Select rows of a table.

        Args:
            relative_path: Path of the table in the results directory.
            animal: An animal's name, "" for the rows about the whole study, or None for all rows.
            **column_values: The value that each of these columns must have.

        Returns:
            The matching rows, in their stored order.
        """
        table = self.read_table(relative_path)
        if table.empty:
            return table
        if animal is not None:
            if relative_path not in self._tables_by_animal:
                animal_column = "animal" if "animal" in table else "subject"
                self._tables_by_animal[relative_path] = dict(iter(table.groupby(animal_column)))
            table = self._tables_by_animal[relative_path].get(animal, table.iloc[:0])
        for column, value in column_values.items():
            table = table[table[column] == value]
        return table

    def select_records(self, relative_path: str, animal: str | None = None, **column_values: Any) -> list[Row]:
        """Return the result of `select_rows` as a list of dictionaries."""
        return self.select_rows(relative_path, animal, **column_values).to_dict("records")

    def find_record(self, relative_path: str, animal: str | None = None, **column_values: Any) -> Row | None:
        """Return the first result of `select_records`, or None."""
        return next(iter(self.select_records(relative_path, animal, **column_values)), None)

    def select_preferred_rows(self, relative_path: str) -> pd.DataFrame:
        """Select the rows of a table that come from each animal's preferred algorithm."""
        table = self.read_table(relative_path)
        if table.empty:
            return table
        return table[table["algorithm"] == table["animal"].map(self.preferred_algorithms)]

    def list_algorithms(self, animal_slug: str) -> list[str]:
        """List the algorithms that produced a result for an animal, in descending order of preference."""
        return [algorithm for algorithm in ALGORITHM_DESCRIPTIONS if self.reader.has_result(animal_slug, algorithm)]

    def read_preferred_summary(self, animal: AnimalEntry) -> EstimateSummary:
        """Read summary.json of the animal's preferred algorithm. Return {} if that is `coa`, or there is none."""
        algorithm = self.preferred_algorithms.get(animal.name)
        if algorithm is None or algorithm == Algorithm.COA:
            return {}
        return self.reader.read_summary(animal.folder, algorithm)

    @property
    def index(self) -> StudyIndex:
        """The study's index."""
        return self.reader.index

    @cached_property
    def site(self) -> Site:
        """The study's grid and deployments. A study of depths alone has none."""
        site = read_site(self.study_directory)
        assert site is not None
        return site

    @property
    def grid(self) -> Grid:
        """The study's grid."""
        return self.site.grid

    @cached_property
    def config(self) -> dict[str, Any]:
        """The run's config, as recorded in provenance.json."""
        return self.read_json(schema.PROVENANCE)["config"]

    @cached_property
    def fitted_config(self) -> dict[str, Any]:
        """The config with its model blocks replaced by the fitted model."""
        return self.config | self.read_json(schema.FIT_MODEL)

    @property
    def has_persistent_errors(self) -> bool:
        """Whether the PF algorithms used the default model, which has persistent errors and solves absences."""
        return bool(self.fitted_config.get("ensemble")) and self.config.get("errors") == "persistent"

    @cached_property
    def fallback_parameters(self) -> list[str]:
        """The parameters that were neither configured nor fitted, except those that the default model overrides."""
        names = [row["parameter"] for row in self.select_records(schema.PARAMETERS, source="fallback")]
        if not self.has_persistent_errors:
            return names
        return [name for name in names if not name.endswith((".shape", "depth.error.fixed", "depth.weight"))]

    @property
    def long_gap_text(self) -> str:
        """The formatted duration above which validation counts a detection gap as long."""
        return format_duration(LONG_GAP_STEPS * pd.Timedelta(self.config["time_step"]).total_seconds())

    @cached_property
    def derived_zones_note(self) -> str:
        """The note on how zones were derived from arrays or stations. Empty if the user supplied zones."""
        note = self.find_record(schema.NOTES, kind=NoteKind.ZONES_FROM_ARRAYS)
        return note["message"] if note else ""

    @cached_property
    def dropped_counts(self) -> pd.DataFrame:
        """Counts of dropped detections and depths, in descending order: animal, input, reason and records."""
        dropped = read_dropped(self.study_directory)
        observations = dropped[dropped["input"].isin(["detections", "depths"])]
        counts = observations.groupby(["animal", "input", "reason"], observed=True).size()
        return counts.sort_values(ascending=False, kind="stable").reset_index(name="records")

    @cached_property
    def preferred_algorithms(self) -> dict[str, str]:
        """The preferred algorithm of each animal that has a result, by the animal's name."""
        return {
            animal.name: algorithm
            for animal in self.index.animals
            if (algorithm := select_preferred_algorithm(self.list_algorithms(animal.folder)))
        }

    @cached_property
    def insufficient_for_maps(self) -> set[str]:
        """The animals with insufficient data to estimate their area used."""
        maps = self.select_preferred_rows(schema.MAPS)
        if len(maps) == 0:
            return set()
        return self._find_insufficient_animals(maps[maps["kind"] == "whole"], "mapped_days")

    @cached_property
    def insufficient_for_residency(self) -> set[str]:
        """The animals with insufficient data to estimate their residency.

        An animal that left early has too little mapped time for a map, but enough monitored time for residency.
        """
        residency = self.select_preferred_rows(schema.RESIDENCY_ANY_ZONE)
        if "monitored_days" not in residency:
            return self.insufficient_for_maps
        residency = residency.dropna(subset="monitored_days")
        without_monitored_days = self.insufficient_for_maps - set(residency["animal"])
        return without_monitored_days | self._find_insufficient_animals(residency, "monitored_days")

    def _find_insufficient_animals(self, table: pd.DataFrame, days_column: str) -> set[str]:
        record_counts = {animal.name: animal.detections + animal.depths for animal in self.index.animals}
        return set(table["animal"][has_insufficient_data(table[days_column], table["animal"].map(record_counts))])
