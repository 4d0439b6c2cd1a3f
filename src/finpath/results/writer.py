"""Writing the files of a results directory."""

import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from finpath.config.algorithm import Algorithm
from finpath.files import write_csv, write_json
from finpath.grid.grid import Grid
from finpath.results import schema
from finpath.results.estimate import Estimate
from finpath.results.estimate_files import write_estimate
from finpath.results.geopackage import write_geopackage
from finpath.results.geotiff import write_map

_TABLE_DECIMALS = 6
_CENTRE_DECIMALS = {"x": 2, "y": 2, "lon": 7, "lat": 7}


@dataclass(frozen=True, eq=False)
class ResultsWriter:
    """Write access to a results directory, by the relative paths that `schema` defines.

    Parent directories are created as necessary, and the `write_*` methods replace each file atomically.

    Attributes:
        directory: The results directory.
        grid: The study's grid, which georeferences maps and geometries.
    """

    directory: Path
    grid: Grid

    def write_estimate(self, estimate: Estimate, animal_slug: str, algorithm: str) -> None:
        """Write one animal's estimate from any algorithm but `coa`."""
        write_estimate(estimate, self.grid, self.directory / schema.get_estimate_directory(animal_slug, algorithm))

    def write_centres(self, centres: pd.DataFrame, animal_slug: str) -> None:
        """Write one animal's centres of activity, rounded to about a centimetre."""
        directory = self.directory / schema.get_estimate_directory(animal_slug, Algorithm.COA)
        write_csv(centres.round(_CENTRE_DECIMALS), directory / schema.CENTRES_OF_ACTIVITY)

    def write_table(self, table: pd.DataFrame, relative_path: str, *, decimals: int | None = _TABLE_DECIMALS) -> None:
        """Write a table as CSV.

        Args:
            table: The rows. If `schema.TABLE_COLUMNS` lists `relative_path`, exactly its columns are written, in that
                order, and any that `table` lacks are empty.
            relative_path: The file to write.
            decimals: The number of decimals to which floating-point columns are rounded, or None not to round.
        """
        if relative_path in schema.TABLE_COLUMNS:
            table = table.reindex(columns=list(schema.TABLE_COLUMNS[relative_path]))
        if decimals is not None:
            table = table.round(dict.fromkeys(table.select_dtypes("floating"), decimals))
        write_csv(table, self.directory / relative_path)

    def write_json(self, value: Any, relative_path: str) -> None:
        """Write a value as JSON."""
        write_json(value, self.directory / relative_path)

    def write_map(self, values: np.ndarray, relative_path: str) -> None:
        """Write an array of shape `grid.shape` as GeoTIFF, with land as nodata."""
        write_map(values, self.grid, self.directory / relative_path)

    def write_geometries(self, table: pd.DataFrame, geometry_type: str, relative_path: str) -> None:
        """Write a table with a `geometry` column as a GeoPackage layer of the OGR type `geometry_type`."""
        write_geopackage(table, geometry_type, self.grid.crs, self.directory / relative_path)

    def copy_map_files(self, source_directory: str, target_directory: str) -> None:
        """Copy `schema.MAP_FILES` between two map directories, both relative to `directory`."""
        (self.directory / target_directory).mkdir(parents=True, exist_ok=True)
        for name in schema.MAP_FILES:
            shutil.copyfile(self.directory / source_directory / name, self.directory / target_directory / name)
