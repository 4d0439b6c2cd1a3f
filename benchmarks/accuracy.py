"""Score tracks that are estimated from only `time_step`, `range` and `mobility` against true positions.

python -m benchmarks.accuracy [--seeds N] [--first SEED] [--errors independent] [--validate] [CASE or GROUP ...]

The groups are real (the cases in the reference data's `truth` directory), worlds (simulations that violate the
model's assumptions) and ideal (simulated from the published model, and compared with that model's error).
FINPATH_CASES may name a directory of further real cases.
"""

import argparse
import os
import sys
import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pyproj import Transformer

from benchmarks.measure import DATA_DIRECTORY
from finpath.config import Config, load_config
from finpath.evaluation.study_scores import StudyScores, score_animal, score_study
from finpath.fit.stages import fit_model
from finpath.fit.validation.folds import cross_validate
from finpath.grid.layers import Zones
from finpath.locate import locate
from finpath.seeding import generator
from finpath.simulation.animals import tag
from finpath.simulation.arrays import deploy, regular_array
from finpath.simulation.seabeds import loch, open_basin, poor_chart
from finpath.simulation.sites import coarsen
from finpath.simulation.walks import bouts, walk
from finpath.simulation.worlds import KINDS, simulate_world
from finpath.spaceuse.areas import rasterize_zones
from finpath.spaceuse.position_summary import summarize_mapped_steps
from finpath.spaceuse.time_budget import TimeBudget
from finpath.study.animal import Animal
from finpath.study.build import build_study
from finpath.study.study import Site


class Case(NamedTuple):
    """A study with the true positions of its animals."""

    site: Site
    animals: list[Animal]
    true_tracks: dict[str, pd.DataFrame]
    zones: Zones | None
    config: Config
    true_config: Config | None = None
    """The model that generated the observations, if it is the published one."""


@dataclass(frozen=True)
class IdealScenario:
    """The parameters of a simulation from the published model."""

    receiver_count: int = 14
    alpha: float = 3
    mean_step_m: float = 100
    mobility_m: float = 400
    depth: dict[str, Any] | None = None
    """The true `depth` section of the config."""
    is_depth_configured: bool = False
    """Whether inference is given `depth`."""
    is_bathymetry_blurred: bool = False
    bathymetry_error_m: float = 0
    """Standard deviation of spatially correlated error."""
    has_resting_state: bool = False
    is_loch: bool = False


IDEAL_SCENARIOS = {
    "ideal receivers": IdealScenario(),
    "dense and sharp": IdealScenario(receiver_count=100, alpha=6, mean_step_m=50, mobility_m=200),
    "on the seabed": IdealScenario(depth={"error": 4}),
    "seabed, block given": IdealScenario(depth={"error": 4}, is_depth_configured=True, has_resting_state=True),
    "seabed, slow": IdealScenario(mean_step_m=12, depth={"error": 4}),
    "seabed, slow, chart off by 2 m": IdealScenario(mean_step_m=12, depth={"error": 4}, bathymetry_error_m=2),
    "pelagic": IdealScenario(depth={"error": 4, "above_seabed": "any"}),
    "poor chart": IdealScenario(depth={"error": 3}, is_bathymetry_blurred=True),
    "poor chart, block given": IdealScenario(depth={"error": 3}, is_depth_configured=True, is_bathymetry_blurred=True),
    "poor chart of a loch, block given": IdealScenario(
        depth={"error": 3}, is_depth_configured=True, is_bathymetry_blurred=True, has_resting_state=True, is_loch=True
    ),
}


def _find_real_cases() -> dict[str, Path]:
    directories = [DATA_DIRECTORY / "truth"]
    if extra_directory := os.environ.get("FINPATH_CASES"):
        directories.append(Path(extra_directory))
    return {
        path.parent.name: path.parent for directory in directories for path in sorted(directory.glob("*/config.yaml"))
    }


REAL_CASE_DIRECTORIES = _find_real_cases()
GROUPS = {"real": list(REAL_CASE_DIRECTORIES), "worlds": list(KINDS), "ideal": list(IDEAL_SCENARIOS)}


def load_real_case(name: str) -> Case:
    """Read a real study, and project its true positions to the grid's coordinates."""
    config = load_config(REAL_CASE_DIRECTORIES[name] / "config.yaml")
    study = build_study(config)
    truth = pd.read_csv(REAL_CASE_DIRECTORIES[name] / "truth.csv", dtype={"animal": str})
    truth["time"] = pd.to_datetime(truth["time"], format="ISO8601").dt.tz_localize(None)
    transformer = Transformer.from_crs(4326, study.site.grid.crs, always_xy=True)
    truth["x"], truth["y"] = transformer.transform(truth["lon"], truth["lat"])
    return Case(study.site, list(study.animals.values()), dict(list(truth.groupby("animal"))), study.zones, config)


def simulate_world_case(name: str, seed: int) -> Case:
    """Simulate one of the misspecified `KINDS`."""
    world = simulate_world(KINDS[name], generator(seed, name))
    return Case(
        site=Site(coarsen(world.chart, 50), world.deployments),
        animals=[simulated.animal for simulated in world.tagged],
        true_tracks={animal.name: truth for animal, truth in world.tagged},
        zones=Zones(tuple(world.zones), tuple(world.zones.values())),
        config=Config(**world.settings),
    )


def simulate_ideal_case(name: str, seed: int) -> Case:
    """Simulate three animals from one of the `IDEAL_SCENARIOS`."""
    scenario = IDEAL_SCENARIOS[name]
    rng = generator(seed, name)
    states = {"active": {"kernel": "gamma", "shape": 2, "scale": scenario.mean_step_m * rng.uniform(0.4, 0.6)}}
    if scenario.has_resting_state:
        states["resting"] = {"kernel": "gamma", "shape": 1, "scale": 2}
    true_config = Config(
        errors="independent",
        paths=0,
        detection={"range": 500, "alpha": scenario.alpha, "beta": scenario.alpha / rng.uniform(200, 300)},
        movement={"mobility": scenario.mobility_m, "states": states},
        depth=scenario.depth,
    )
    seabed = loch(rng) if scenario.is_loch else open_basin(rng, width=4000, cell_size=20)
    bathymetry = seabed
    if scenario.is_bathymetry_blurred:
        bathymetry = poor_chart(
            seabed, rng, blur=rng.uniform(80, 250), bias=rng.uniform(-8, 8), error=rng.uniform(0, 4)
        )
    if scenario.bathymetry_error_m:
        bathymetry = poor_chart(seabed, rng, blur=0, error=scenario.bathymetry_error_m, patch=500)

    deployments = deploy(regular_array(seabed, scenario.receiver_count, rng))
    simulated_animals = []
    for index, start in enumerate(deployments[["x", "y"]].sample(3, random_state=seed).to_numpy()):
        resting = bouts(1200, rng, resting=120, active=120) if scenario.has_resting_state else None
        xy = walk(seabed, true_config.movement, 1200, rng, resting=resting, start=start)
        simulated_animals.append(tag(f"fish-{index}", xy, seabed, deployments, true_config.model, rng, resting=resting))

    config = Config(
        detection={"range": 500},
        movement={"mobility": scenario.mobility_m},
        depth=scenario.depth if scenario.is_depth_configured else None,
    )
    grid = coarsen(bathymetry, 50)
    # These walks never leave the grid, so its boundary is closed, as in the true model.
    return Case(
        site=Site(replace(grid, open_boundary=np.zeros_like(grid.open_boundary)), deployments),
        animals=[simulated.animal for simulated in simulated_animals],
        true_tracks={animal.name: truth for animal, truth in simulated_animals},
        zones=None,
        config=config,
        true_config=true_config,
    )


def score_case(case: Case, config: Config) -> StudyScores:
    """Locate every animal with more than one detection under `config`, and pool the scores."""
    grid = case.site.grid
    areas = rasterize_zones(case.zones, grid) if case.zones else None
    animal_scores = []
    for animal in case.animals:
        if len(animal.detections) <= 1:
            continue
        estimate = locate(case.site, animal, "acdcpf" if len(animal.depths) else "acpf", config)
        track = estimate.drop_absences().track
        residency = pd.DataFrame()
        zones = {}
        if areas:
            positions = summarize_mapped_steps(estimate, track["time"].to_numpy())
            residency = TimeBudget(positions, areas, grid, generator(config.seed, animal.name)).summarize_total()
            zones = dict(zip(areas.names, areas.geometries, strict=True))
        truth = case.true_tracks[animal.name]
        animal_scores.append(score_animal(case.site, animal, track, truth, config.time_step, zones, residency))
    return score_study(animal_scores)


def run_case(name: str, seed: int, errors: str = "persistent", *, validate: bool = False) -> dict[str, Any]:
    """Fit and score one case, and return a row of its scores and CPU times. The row is also logged to stderr."""
    if name in REAL_CASE_DIRECTORIES:
        case = load_real_case(name)
    elif name in KINDS:
        case = simulate_world_case(name, seed)
    else:
        case = simulate_ideal_case(name, seed)
    config = case.config.model_copy(update={"errors": errors, "seed": seed})
    fit_start = time.process_time()
    fit = fit_model(case.site, case.animals, config)
    fit_end = time.process_time()
    row = {"case": name, **score_case(case, config.model_copy(update=dict(fit.model)))}
    row["fit_s"] = fit_end - fit_start
    row["tracks_s"] = time.process_time() - fit_end
    if case.true_config:
        row["over_true"] = row["metres"] / score_case(case, case.true_config)["metres"]
    if validate:
        row["failed_test"] = cross_validate(case.site, case.animals, config).verdict["radii"]["outcome"] == "failed"
    rounded_row = {key: round(float(value), 2) if isinstance(value, float) else value for key, value in row.items()}
    print(rounded_row, file=sys.stderr, flush=True)
    return row


def compute_geometric_mean(values: pd.Series) -> float:
    """Compute the geometric mean, which is the appropriate average of error ratios."""
    return np.exp(np.log(values).mean())


def summarise_runs(rows: list[dict[str, Any]]) -> pd.DataFrame:
    """Average the runs over seeds and then over cases, and add the minimum coverage."""
    runs = pd.DataFrame(rows)
    runs["min_coverage"] = runs["coverage"]
    aggregations = (
        dict.fromkeys(runs.columns.drop("case"), "mean")
        | dict.fromkeys(runs.filter(like="over_"), compute_geometric_mean)
        | {"min_coverage": "min", "zones_held": "sum", "zones": "sum"}
    )
    by_case = runs.groupby("case", sort=False).agg(aggregations)
    return pd.concat([by_case, by_case.groupby(lambda _: "all").agg(aggregations)])


def main() -> None:
    """Print one table per group."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(GROUPS))
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--first", type=int, default=1)
    parser.add_argument("--errors", default="persistent")
    parser.add_argument("--validate", action="store_true")
    arguments = parser.parse_args()
    requested_names = [name for argument in arguments.cases for name in GROUPS.get(argument, [argument])]
    seeds = range(arguments.first, arguments.first + arguments.seeds)
    for group, names in GROUPS.items():
        rows = [
            run_case(name, seed, arguments.errors, validate=arguments.validate)
            for name in names
            if name in requested_names
            for seed in seeds
        ]
        if rows:
            print(f"\n{group}\n{summarise_runs(rows).round(2).to_string()}", flush=True)


if __name__ == "__main__":
    main()
