"""Define the experimental design: the arrays, case studies and analyses, with their published settings.

The workflow imports this module while it builds the job graph, so it must not import numerical libraries.
"""

import math
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import Field

from finpath.config.fields import Section
from finpath.errors import InputError
from finpath.files import compute_input_digests

SEED = 1
MAX_REPLICATES = 1000
BASIN = "basin"
GEBCO = "gebco"
SITE_DESCRIPTIONS = {BASIN: "simulated basin", GEBCO: "paper's grid and arrays"}
ALGORITHM_LABELS = {"coa": "COA", "acpf": "ACPF", "acdcpf": "ACDCPF"}
"""The algorithms that the paper compares."""


class ArrayDesign(NamedTuple):
    """One of the twelve receiver arrays of Lavender et al. (2023)."""

    number: int
    arrangement: str
    receivers: int
    """Nominal count: some of the paper's receivers are outside its grid."""
    clustering: float | None = None

    @property
    def title(self) -> str:
        """A label for figures, such as "clustered 0.4, 15"."""
        arrangement = f"{self.arrangement} {self.clustering}" if self.clustering else self.arrangement
        return f"{arrangement}, {self.receivers}"


_RECEIVER_COUNTS = (5, 15, 25)
_LAYOUTS = [
    *(("clustered", count, clustering) for count in _RECEIVER_COUNTS for clustering in (0.4, 0.6)),
    *((arrangement, count, None) for arrangement in ("random", "regular") for count in _RECEIVER_COUNTS),
]
ARRAYS = {number: ArrayDesign(number, *layout) for number, layout in enumerate(_LAYOUTS, 1)}
"""Numbered in the order that the authors' script creates them."""
ILLUSTRATED_ARRAY = 12
WALK_STEPS = 500
RELEASE_STEPS = 30
DIVING_DAYS = 180
DIVING_REPLICATES_PER_JOB = 5

GRID_FILE = "reference/arrays/bathymetry_75m.tif"
ARRAYS_FILE = "reference/arrays/arrays.csv"
SKATE_DIRECTORY = "studies/skate"
DEPTH_RECORD_FILES = {"cod": "studies/cod/S11974.csv", "flounder": "studies/flounder/1464.csv"}
DATA_FILES = (
    GRID_FILE,
    ARRAYS_FILE,
    *(f"{SKATE_DIRECTORY}/{name}.csv" for name in ("detections", "receivers", "depths", "animals")),
    f"{SKATE_DIRECTORY}/bathymetry.tif",
    f"{SKATE_DIRECTORY}/mpa.gpkg",
    *DEPTH_RECORD_FILES.values(),
)


class Options(Section):
    """The options of `finpath paper`."""

    replicates: int = Field(20, ge=1, le=MAX_REPLICATES)
    """Number of simulated walks per array, and of simulated 180-day depth records."""
    data: Path | None = None
    """The directory that contains `DATA_FILES`."""

    @property
    def sites(self) -> tuple[str, ...]:
        """The seabeds on which to simulate."""
        return (BASIN, GEBCO) if self.data else (BASIN,)

    @property
    def full_replicate_count(self) -> int:
        """The number of replicates that are also run with the particle solver and with every misspecification."""
        return math.ceil(self.replicates / 5)

    def compute_data_digests(self) -> dict[str, str]:
        """Compute the digest of each of `DATA_FILES`, or none without `data`."""
        return compute_input_digests(self.data / name for name in DATA_FILES) if self.data else {}


def validate_options(replicates: int | None, data: Path | None) -> Options:
    """Validate the command-line options.

    Args:
        replicates: Value of --replicates, or None for the default.
        data: Value of --data, or None to run only the simulations.

    Returns:
        The options, with an absolute `data` path.

    Raises:
        InputError: If `replicates` is out of range, or `data` lacks any of `DATA_FILES`.
    """
    if replicates is not None and not 1 <= replicates <= MAX_REPLICATES:
        raise InputError(f"--replicates {replicates}: give from 1 to {MAX_REPLICATES:,}.")
    if data and (missing_files := [name for name in DATA_FILES if not (data / name).is_file()]):
        problem = f"lacks {', '.join(missing_files)}" if data.is_dir() else "is not a directory"
        raise InputError(
            f"--data {data} {problem}. Give a directory with the layout in docs/papers.md, "
            "or omit --data to run only the simulations."
        )
    return Options(replicates=replicates or Options().replicates, data=data.resolve() if data else None)


def build_simulation_settings(site: str) -> dict[str, Any]:
    """Build the config settings of the paper's model, with hard constraints: no reconciliation and no depth outliers.

    Args:
        site: `BASIN` or `GEBCO`.

    Returns:
        Settings for `parse_config`, without inputs.
    """
    return {
        "errors": "independent",
        "grid": {"cell_size": 75},
        "reconcile": {"unreachable": "keep"},
        "detection": {"range": 300, "alpha": 3, "beta": 0.03},
        "movement": {"mobility": 500, "states": {"active": {"kernel": "logistic", "alpha": 7.5, "beta": 0.025}}},
        # The paper's true seabed is flat within each cell. The simulated basin is finer than the inference grid.
        "depth": {"error": 5, "outliers": 0, "seabed": "centre" if site == GEBCO else "range"},
        "particles": 100,
        "behaviour": False,
    }


_SKATE_MODEL = {
    "errors": "independent",
    "detection": {"range": 750, "alpha": 4, "beta": 0.01},
    "movement": {
        "mobility": 500,
        "states": {
            "resting": {"kernel": "logistic", "alpha": 7.5, "beta": 0.5, "floor": 0.0001},
            "active": {"kernel": "logistic", "alpha": 7.5, "beta": 0.05, "floor": 0.0001},
        },
    },
    "depth": {"error": {"fixed": 7.27, "survey": 0.5, "relative": 0.013}, "below_seabed": 5},
    "behaviour": False,
}
_FISHDIVER_SETTINGS = {"crop": False, "zero_offset": False, "wavelet_scale": "record", "midnight_jumps": True}
_SIMULATED_DIVING_SETTINGS = {
    **_FISHDIVER_SETTINGS,
    "sunrise": "06:00",
    "sunset": "18:00",
    "timezone": "UTC",
    "components": 3,
}
_THINNING_INTERVALS = [f"{minutes}min" for minutes in range(5, 31, 5)]
INTERACTION_DISTANCE_M = 100
"""Two skate within this distance, which is one cell, may be interacting."""


class CaseStudy(NamedTuple):
    """A study that the workflow's ordinary rules process, from `inputs/<name>/` to `runs/<name>/`."""

    files: dict[str, str]
    """The file name of each kind of input."""
    settings: dict[str, Any]
    """The other config keys."""

    def build_config(self, input_directory: Path = Path()) -> dict[str, Any]:
        """Build the complete config settings, with the input files in `input_directory`."""
        inputs = {kind: {"path": str(input_directory / file_name)} for kind, file_name in self.files.items()}
        for kind, name_attribute in (("zones", "id"), ("habitat", "name")):
            if kind in inputs:
                inputs[kind]["name"] = name_attribute
        return {"inputs": inputs, **self.settings}


def list_case_studies(options: Options) -> dict[str, CaseStudy]:
    """List the case studies to run.

    Args:
        options: Those of real animals are included only if `options.data` is set.

    Returns:
        The case studies, by name.
    """
    bathymetry_file = {"bathymetry": "bathymetry.tif"}
    depths_file = {"depths": "depths.csv"}
    animals_file = {"animals": "animals.csv"}
    tracking_files = {"detections": "detections.csv", "receivers": "receivers.csv"} | depths_file | bathymetry_file

    all_algorithms = {"algorithms": ["coa", "dc", "ac", "acdc", "acpf", "dcpf", "acdcpf"]}
    studies = {
        site: CaseStudy(tracking_files | animals_file, build_simulation_settings(site) | all_algorithms)
        for site in options.sites
    }
    studies["diving"] = CaseStudy(depths_file, {"behaviour": _SIMULATED_DIVING_SETTINGS | {"k": 5}})
    studies["thinned"] = CaseStudy(
        depths_file, {"behaviour": _SIMULATED_DIVING_SETTINGS | {"k": 4, "thinning": _THINNING_INTERVALS}}
    )
    if not options.data:
        return studies

    skate_settings = {
        "algorithms": ["coa", "dc", "acpf", "acdcpf"],
        "space_use": {"months": False},
        "behaviour": _FISHDIVER_SETTINGS | {"k": 2, "thinning": _THINNING_INTERVALS},
    }
    pair_settings = {"algorithms": ["acdcpf"], "space_use": {"pair_distance": INTERACTION_DISTANCE_M}}
    cod_settings = {"k": 3, "timezone": "Etc/GMT+5", "location": {"lat": 42.5, "lon": -70.7}}
    flounder_settings = {"location": {"lat": 40.4, "lon": -69.4}}
    layer_files = {"zones": "mpa.gpkg", "habitat": "depth_classes.gpkg"}
    return studies | {
        "skate": CaseStudy(tracking_files | layer_files, _SKATE_MODEL | skate_settings),
        "release": CaseStudy(depths_file | animals_file | bathymetry_file, _SKATE_MODEL | {"algorithms": ["dcpf"]}),
        "pair": CaseStudy(tracking_files, _SKATE_MODEL | pair_settings),
        "cod": CaseStudy(depths_file, {"behaviour": _FISHDIVER_SETTINGS | cod_settings}),
        "flounder": CaseStudy(depths_file, {"behaviour": _FISHDIVER_SETTINGS | flounder_settings}),
    }


class Analysis(NamedTuple):
    """The dependencies of a job that draws figures and tests claims."""

    replicate_paths: tuple[str, ...] = ()
    """The tables of replicate scores that it reads."""
    case_studies: tuple[str, ...] = ()
    """The case studies that it reads."""
    case_study_output: str = "space_use"
    """The output directory that each of those must have completed."""

    @property
    def input_paths(self) -> list[str]:
        """The job's inputs, relative to the results directory."""
        return [*self.replicate_paths, *(f"runs/{name}/{self.case_study_output}" for name in self.case_studies)]


def list_analyses(options: Options) -> dict[str, Analysis]:
    """List the analyses to run.

    Args:
        options: Those of real animals are included only if `options.data` is set.

    Returns:
        The dependencies of each analysis, by job name.
    """
    analyses = {}
    for site in options.sites:
        trial_paths = tuple(f"trials/{site}/{number}/scores.csv" for number in ARRAYS)
        analyses[f"S1-{site}"] = Analysis(case_studies=(site,))
        analyses[f"S2-{site}"] = Analysis(replicate_paths=trial_paths)
        analyses[f"S3-{site}"] = Analysis(replicate_paths=trial_paths)
    if options.data:
        analyses["A1-A4"] = Analysis(case_studies=("skate", "release", "pair"))

    batch_count = math.ceil(options.replicates / DIVING_REPLICATES_PER_JOB)
    diving_paths = tuple(f"dives/{batch}.csv" for batch in range(batch_count))
    analyses["D1"] = Analysis(replicate_paths=diving_paths, case_studies=("diving",), case_study_output="behaviour")
    analyses["D2-thinned"] = Analysis(case_studies=("thinned",), case_study_output="behaviour")
    if options.data:
        analyses["D2-skate"] = Analysis(case_studies=("skate",), case_study_output="behaviour")
        analyses["D3"] = Analysis(case_studies=("cod", "flounder", "skate"), case_study_output="behaviour")
    return analyses


def get_diving_replicates(options: Options, batch: int) -> list[int]:
    """Return the replicate numbers of D1, which start at 1, in the zero-based `batch`."""
    start = batch * DIVING_REPLICATES_PER_JOB
    return list(range(1, options.replicates + 1)[start : start + DIVING_REPLICATES_PER_JOB])
