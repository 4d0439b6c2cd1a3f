"""Write the input files and the config of each case study."""

import shutil
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import yaml

from finpath.files import write_atomically, write_csv
from finpath.paper import design
from finpath.paper.scenarios import ILLUSTRATED_REPLICATE, ArrayScenario, read_seabed, simulate_diving_replicate
from finpath.simulation.animals import SimulatedAnimal
from finpath.simulation.inputs import polygonize_mask, write_inputs, write_polygons
from finpath.study.animal import Animal

DEPTH_CLASSES = {
    f"{min_depth}–{max_depth} m" if np.isfinite(max_depth) else f"over {min_depth} m": (min_depth, max_depth)
    for min_depth, max_depth in pairwise((0, 50, 100, 150, np.inf))
}
_SKATE_BY_CASE_STUDY = {"skate": ["540"], "release": ["1507"], "pair": ["542", "560"]}


def write_case_study(name: str, options: design.Options, output_directory: Path) -> None:
    """Write a case study's input files and config.yaml.

    Args:
        name: A key of `design.list_case_studies(options)`.
        options: Supplies the directory of the real data.
        output_directory: Directory for the files, which is created if necessary.
    """
    case_study = design.list_case_studies(options)[name]
    output_directory.mkdir(parents=True, exist_ok=True)
    if name in options.sites:
        _write_illustration(ArrayScenario(name, design.ILLUSTRATED_ARRAY, options.data), output_directory)
    elif name in ("diving", "thinned"):
        write_diving_replicate(1, output_directory)
    elif name in design.DEPTH_RECORD_FILES:
        assert options.data
        depths = pd.read_csv(options.data / design.DEPTH_RECORD_FILES[name], dtype=str)
        write_csv(depths.assign(animal=name).astype({"depth": float}), output_directory / "depths.csv")
    else:
        assert options.data
        _write_skate(case_study, _SKATE_BY_CASE_STUDY[name], options.data / design.SKATE_DIRECTORY, output_directory)
    with write_atomically(output_directory / "config.yaml") as temporary_path:
        temporary_path.write_text(yaml.safe_dump(case_study.build_config(), sort_keys=False), encoding="utf-8")


def write_diving_replicate(replicate: int, output_directory: Path) -> None:
    """Write depths.csv and truth.csv for one replicate of D1."""
    diving = simulate_diving_replicate(replicate)
    write_csv(diving.depths.assign(animal="simulated"), output_directory / "depths.csv")
    write_csv(diving.truth, output_directory / "truth.csv")


def _write_illustration(scenario: ArrayScenario, output_directory: Path) -> None:
    """Write the illustrated walk, and its first steps as a second animal with only a release and depths."""
    fish = scenario.simulate_animal("fish", ILLUSTRATED_REPLICATE)
    release = fish.truth.iloc[0]
    released_animal = Animal(
        "released",
        depths=fish.animal.depths[: design.RELEASE_STEPS],
        release_time=release["time"].to_datetime64(),
        release_xy=(release["x"], release["y"]),
    )
    released = SimulatedAnimal(released_animal, fish.truth[: design.RELEASE_STEPS])
    write_inputs(output_directory, scenario.seabed, scenario.deployments, [fish, released])


def _write_skate(
    case_study: design.CaseStudy, animal_names: list[str], source_directory: Path, output_directory: Path
) -> None:
    """Copy the skate data, keeping only the rows of `animal_names`."""
    for kind, file_name in case_study.files.items():
        output_path = output_directory / file_name
        if kind == "habitat":
            # The paper's sediment map is not public, so depth classes replace it.
            bathymetry = read_seabed(source_directory / "bathymetry.tif")
            depths = np.asarray(bathymetry.seabed)
            polygons = {
                label: polygonize_mask((depths >= min_depth) & (depths < max_depth), bathymetry)
                for label, (min_depth, max_depth) in DEPTH_CLASSES.items()
            }
            write_polygons(polygons, bathymetry.crs, output_path)
        elif kind in ("detections", "depths", "animals"):
            table = pd.read_csv(source_directory / file_name, dtype={"animal": str, "receiver": str})
            write_csv(table[table["animal"].isin(animal_names)], output_path)
        else:
            shutil.copyfile(source_directory / file_name, output_path)
