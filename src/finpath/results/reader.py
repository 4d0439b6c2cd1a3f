"""Reading the files of a results directory."""

from collections.abc import Collection
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
import pandas as pd

from finpath.config.algorithm import Algorithm
from finpath.files import read_csv, read_json
from finpath.results import schema
lazy from finpath.grid.grid import Grid
lazy from finpath.results.estimate import Estimate
lazy from finpath.results.estimate_files import read_estimate
lazy from finpath.results.geotiff import read_map
lazy from finpath.study.index import StudyIndex, read_index
lazy from finpath.study.store import read_grid


def read_table(path: Path) -> pd.DataFrame:
    """Read a CSV or Parquet file that finpath wrote, with the column types of `schema`.

    Names in a CSV file stay strings, and its times become naive UTC datetime64[ns].
    """
    if path.suffix == ".parquet":
        return pd.read_parquet(path)
    typed_columns = pd.read_csv(path, nrows=0).columns
    if path.stem in schema.FEATURE_TABLE_STEMS:
        typed_columns = typed_columns.intersection(schema.FEATURE_TABLE_KEY_COLUMNS)
    table = read_csv(
        path,
        text_columns=tuple(typed_columns.intersection(schema.TEXT_COLUMNS)),
        time_columns=tuple(typed_columns.intersection(schema.TIME_COLUMNS)),
    )
    table.columns = table.columns.str.removeprefix("'")
    return table


class ResultsReader:
    """Read access to a results directory, by the relative paths that `schema` defines.

    The `read_*` methods do not cache, and raise FileNotFoundError for a missing file (`read_map` raises OSError).
    Call `exists` first for a file that a run may not write.

    Args:
        directory: The results directory.
        current_paths: The relative paths of the files and directories that belong to the current run, or None for
            all. Until status.csv is written, `directory` may also hold stale outputs of an earlier config.
        grid: The study's grid, if the caller already has it. By default it is read when first needed.
    """

    def __init__(
        self, directory: Path, current_paths: Collection[str] | None = None, *, grid: Grid | None = None
    ) -> None:
        self.directory = directory
        self.study_directory = directory / schema.STUDY_DIRECTORY
        self._current_paths = current_paths
        if grid is not None:
            self.grid = grid

    @cached_property
    def index(self) -> StudyIndex:
        """The study's index, which lists its animals and their directory names."""
        return read_index(self.study_directory)

    @cached_property
    def grid(self) -> Grid:
        """The study's grid."""
        return read_grid(self.study_directory)

    def exists(self, relative_path: str) -> bool:
        """Return whether a file or directory exists and belongs to the current run."""
        if self._current_paths is not None:
            path = PurePosixPath(relative_path)
            if not any(str(ancestor) in self._current_paths for ancestor in (path, *path.parents)):
                return False
        return (self.directory / relative_path).exists()

    def has_result(self, animal_slug: str, algorithm: str) -> bool:
        """Return whether `algorithm`, which may be `coa`, produced a complete result for an animal."""
        file_name = schema.CENTRES_OF_ACTIVITY if algorithm == Algorithm.COA else schema.SUMMARY
        return self.exists(f"{schema.get_estimate_directory(animal_slug, algorithm)}/{file_name}")

    def read_table(self, relative_path: str) -> pd.DataFrame:
        """Read a CSV or Parquet file with the column types of `schema`."""
        return read_table(self.directory / relative_path)

    def read_json(self, relative_path: str) -> Any:
        """Read a JSON file."""
        return read_json(self.directory / relative_path)

    def read_map(self, relative_path: str) -> np.ndarray:
        """Read a GeoTIFF as a float64 array of shape (rows, columns), with NaN on land."""
        return read_map(self.directory / relative_path)

    def read_summary(self, animal_slug: str, algorithm: str) -> schema.EstimateSummary:
        """Read an estimate's summary.json alone."""
        return self.read_json(f"{schema.get_estimate_directory(animal_slug, algorithm)}/{schema.SUMMARY}")

    def read_estimate(self, animal_slug: str, algorithm: str, *, with_paths: bool = True) -> Estimate:
        """Read one animal's estimate from any algorithm but `coa`. `with_paths=False` skips the largest file."""
        directory = self.directory / schema.get_estimate_directory(animal_slug, algorithm)
        return read_estimate(directory, self.grid, with_paths=with_paths)

    def read_centres(self, animal_slug: str) -> pd.DataFrame:
        """Read one animal's centres of activity: time, x, y, lon, lat and detections."""
        directory = schema.get_estimate_directory(animal_slug, Algorithm.COA)
        return self.read_table(f"{directory}/{schema.CENTRES_OF_ACTIVITY}")
