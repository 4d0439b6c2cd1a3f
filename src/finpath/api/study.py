"""An in-memory study, on which the position algorithms can be run without the workflow."""

from collections.abc import Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import pandas as pd
import xarray as xr

from finpath.algorithms.containers.coa import compute_centres_of_activity
from finpath.algorithms.containers.cube import build_step_maps
from finpath.algorithms.solve import build_observation_model
from finpath.api.positions import Positions, PositionTables
from finpath.config import Config, load_config
from finpath.config.algorithm import Algorithm
from finpath.errors import InputError, NotApplicableError
from finpath.fit.fit_result import FitResult
from finpath.fit.stages import fit_model
from finpath.grid.grid import Grid
from finpath.jobs.settings import needs_fit
from finpath.locate import locate
from finpath.model.observation_model import UserLikelihood
from finpath.results.data_arrays import build_data_array
from finpath.results.estimate import Estimate
from finpath.results.estimate_files import quantize_estimate
from finpath.spaceuse.animal_maps import iter_animal_maps
from finpath.spaceuse.animal_positions import AnimalPositions, SpaceUseInputs
from finpath.spaceuse.animal_tables import compute_residency
from finpath.spaceuse.tables import concatenate_rows
from finpath.study.animal import Animal
from finpath.study.build import build_study
from finpath.study.study import Site

_MAPPING_ALGORITHMS = tuple(algorithm for algorithm in Algorithm if algorithm.produces_maps)
_CONTAINER_ALGORITHMS = tuple(algorithm for algorithm in _MAPPING_ALGORITHMS if not algorithm.is_pf)


def load_study(config: str | Path, **settings: Any) -> LoadedStudy:
    """Read and reconcile the inputs of a config.

    Args:
        config: The path of the config file.
        **settings: Settings that override the file's, such as `paths=0`.

    Returns:
        The study.
    """
    return LoadedStudy(load_config(Path(config), overrides=settings))


class LoadedStudy:
    """A study's cleaned inputs. Create it with `load_study`.

    Attributes:
        config: The settings.
        animals: The animals' names.
        dropped: The input records that were not used, as in inputs/dropped.csv.
        notes: Every other departure from the input files, as in inputs/notes.csv.
        metadata: Each animal's sex, species and other attributes.
    """

    def __init__(self, config: Config) -> None:
        self.config = config
        self._study = build_study(config)
        self.animals = list(self._study.animals)
        self.dropped = self._study.dropped
        self.notes = self._study.notes
        self.metadata = self._study.metadata

    def __repr__(self) -> str:
        return f"<Study of {len(self.animals)} animals>"

    @property
    def grid(self) -> Grid:
        """The grid on which positions are estimated."""
        return self._site.grid

    @property
    def seabed(self) -> xr.DataArray:
        """The depth of the seabed in metres, with dimensions (y, x)."""
        if self.grid.seabed is None:
            raise NotApplicableError("The study has no bathymetry. Set inputs.bathymetry.")
        return build_data_array(self.grid.seabed, self.grid, "seabed", "depth of the seabed", "m")

    @property
    def receivers(self) -> pd.DataFrame:
        """The deployments, with the columns receiver, station, x, y, start and end."""
        return self._site.deployments.copy()

    @cached_property
    def fit(self) -> FitResult:
        """The parameters that the config leaves open, estimated from all animals on first access."""
        return fit_model(self._site, self._study.animals.values(), self.config)

    def detections(self, animal: str) -> pd.DataFrame:
        """Return the named animal's detections, with the columns time, receiver, station, x and y."""
        detections = self._get_animal(animal).detections
        receivers = self.receivers[["receiver", "station", "x", "y"]]
        return detections.join(receivers, on="deployment").drop(columns="deployment")

    def depths(self, animal: str) -> pd.Series:
        """Return the named animal's depths in metres, positive down, indexed by time."""
        return self._get_animal(animal).depths.set_index("time")["depth"]

    def locate(self, animal: str, algorithm: str = "acdcpf", evidence: Sequence[UserLikelihood] = ()) -> Positions:
        """Estimate one animal's positions.

        Args:
            animal: The animal's name.
            algorithm: `ac`, `dc`, `acdc`, `acpf`, `dcpf` or `acdcpf`.
            evidence: Additional likelihoods. Each takes a step's time and the grid, and returns a non-negative array
                of shape `grid.shape`, or None if it has no observation at that time.

        Returns:
            The positions, which equal those of a run with the same config.
        """
        record = self._get_animal(animal)
        config = self._resolve_config(algorithm, _MAPPING_ALGORITHMS)
        estimate = locate(self._site, record, algorithm, config, evidence)
        return Positions(estimate, self.grid, partial(self._compute_tables, estimate, record, str(algorithm)))

    def step_maps(self, animal: str, algorithm: str = "acdc", evidence: Sequence[UserLikelihood] = ()) -> xr.DataArray:
        """Build one animal's map for each step.

        Args:
            animal: The animal's name.
            algorithm: `ac`, `dc` or `acdc`.
            evidence: Additional likelihoods, as for `locate`.

        Returns:
            A lazy Dask-backed array of probabilities, with dimensions (time, y, x).
        """
        record = self._get_animal(animal)
        config = self._resolve_config(algorithm, _CONTAINER_ALGORITHMS)
        mobility = config.movement.mobility if config.movement else None
        observation_model, segments = build_observation_model(self._site, record, algorithm, config, evidence)
        return build_step_maps(observation_model, segments, mobility)

    def centres_of_activity(self, animal: str) -> pd.DataFrame:
        """Compute the named animal's centres of activity, with the columns of coa.csv."""
        return compute_centres_of_activity(self._site, self._get_animal(animal), self.config.coa.interval)

    @property
    def _site(self) -> Site:
        if self._study.site is None:
            raise NotApplicableError("The study has only depths. Set inputs.bathymetry to map them.")
        return self._study.site

    def _compute_tables(self, estimate: Estimate, animal: Animal, algorithm: str) -> PositionTables:
        """Compute ranges and residency from the estimate as a run would store it, so that the two agree."""
        inputs = SpaceUseInputs(self._site, self._study.zones, habitat=None, config=self.config)
        stored_estimate = quantize_estimate(estimate, self.grid)
        positions = AnimalPositions.from_estimate(stored_estimate, animal, algorithm, self.config)
        maps = pd.DataFrame([animal_map.row for animal_map in iter_animal_maps(inputs, positions, base_directory="")])
        residency = compute_residency(inputs, positions)
        labels = {"animal": animal.name, "algorithm": algorithm}
        return PositionTables(
            ranges=concatenate_rows([maps.assign(**labels)], "maps").drop(columns="folder"),
            residency=concatenate_rows([residency.assign(**labels)], "residency"),
        )

    def _get_animal(self, name: str) -> Animal:
        if str(name) not in self._study.animals:
            examples = ", ".join(self.animals[:20])
            raise InputError(f"The study has no animal called {name!r}. Its animals include {examples}.")
        return self._study.animals[str(name)]

    def _resolve_config(self, algorithm: str, valid_algorithms: tuple[str, ...]) -> Config:
        """Validate `algorithm`, and return the config with any fitted parameters that it needs."""
        if algorithm not in valid_algorithms:
            raise InputError(f"algorithm must be one of {', '.join(valid_algorithms)}, not {algorithm!r}.")
        if Algorithm(algorithm).uses_detections and self.config.detection is None:
            raise InputError(f"Algorithm {algorithm} needs detection.range, which the config does not set.")
        if Algorithm(algorithm).uses_mobility and self.config.movement is None:
            raise InputError(f"Algorithm {algorithm} needs movement.mobility, which the config does not set.")
        if needs_fit(self.config, algorithm):
            return self.config.model_copy(update=dict(self.fit.model))
        return self.config
