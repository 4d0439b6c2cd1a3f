"""Give an analysis access to the case studies' results, and to its own output directory."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from finpath.config import Config, load_config
from finpath.evaluation.figures import save_figure
from finpath.files import read_csv, write_csv
from finpath.grid.grid import Grid
from finpath.paper.design import Options
from finpath.report.figures.basemap import Basemap
from finpath.results.estimate import Estimate, Paths
from finpath.results.estimate_files import read_estimate
from finpath.results.geotiff import read_map
from finpath.study.animal import Animal
from finpath.study.store import read_animal, read_site
from finpath.study.study import Site


@dataclass(frozen=True, eq=False)
class CaseStudyRun:
    """A reader for the inputs and results of one case study."""

    input_directory: Path
    results_directory: Path

    @cached_property
    def config(self) -> Config:
        """The case study's config."""
        return load_config(self.input_directory / "config.yaml")

    @cached_property
    def site(self) -> Site:
        """The case study's grid and deployments."""
        site = read_site(self.results_directory / "study")
        assert site is not None
        return site

    @property
    def grid(self) -> Grid:
        """The case study's grid."""
        return self.site.grid

    def read_animal(self, name: str) -> Animal:
        """Read an animal's observations."""
        return read_animal(self.results_directory / "study", name)

    def read_estimate(self, animal: str, algorithm: str) -> Estimate:
        """Read an algorithm's estimate for an animal."""
        return read_estimate(self.results_directory / "animals" / animal / algorithm, self.grid)

    def read_paths(self, animal: str, algorithm: str) -> Paths:
        """Read the most probable path, which is first, and the sampled paths."""
        paths = self.read_estimate(animal, algorithm).paths
        assert paths is not None
        return paths

    def read_map(self, animal: str, algorithm: str, kind: str = "ud") -> np.ndarray:
        """Read the smoothed ("ud") or unsmoothed ("pou") map."""
        return read_map(self.results_directory / "animals" / animal / algorithm / f"{kind}.tif")

    def read_truth(self, animal: str) -> pd.DataFrame:
        """Read the true track of a simulated animal."""
        truth = read_csv(self.input_directory / "truth.csv", time_columns=("time",))
        return truth[truth["animal"] == animal]

    def build_basemap(self, *animal_names: str) -> Basemap:
        """Build a basemap that marks the receivers that detected the animals.

        The period and the release are those of the first animal.
        """
        animals = [self.read_animal(name) for name in animal_names]
        detecting_deployments = np.concatenate([animal.detections["deployment"] for animal in animals])
        has_detections = np.isin(self.site.deployments.index, detecting_deployments)
        start, end = animals[0].depths["time"].to_numpy()[[0, -1]]
        return Basemap.from_site(self.site, None, has_detections, (start, end), animals[0].release_xy)


@dataclass(frozen=True)
class AnalysisContext:
    """The options and directories of one `paper_analysis` job."""

    options: Options
    results_directory: Path
    """The root of all `finpath paper` outputs."""
    output_directory: Path

    def get_run(self, case_study: str) -> CaseStudyRun:
        """Return a reader for the named case study."""
        return CaseStudyRun(
            self.results_directory / "inputs" / case_study, self.results_directory / "runs" / case_study
        )

    def write_figure(self, name: str, plot: Callable[..., Figure], *arguments: Any) -> None:
        """Write the result of `plot(*arguments)` to figures/<name>.png."""
        save_figure(lambda: plot(*arguments), self.output_directory / "figures" / f"{name}.png")

    def write_table(self, name: str, table: pd.DataFrame) -> None:
        """Write `table`, rounded to six decimals, to tables/<name>.csv."""
        write_csv(table.round(6), self.output_directory / "tables" / f"{name}.csv")
