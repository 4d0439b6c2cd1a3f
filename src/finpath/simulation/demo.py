"""Simulate the demo study: four skate in a sea loch for one week."""

from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import shapely
import yaml
from scipy import ndimage

from finpath.config import Config, parse_config
from finpath.files import write_atomically, write_csv
from finpath.grid.grid import Grid
from finpath.seeding import generator
from finpath.simulation.animals import SimulatedAnimal, tag
from finpath.simulation.arrays import deploy, service
from finpath.simulation.inputs import polygonize_mask, write_inputs, write_polygons
from finpath.simulation.seabeds import loch
from finpath.simulation.walks import bouts, walk

type _PointKm = tuple[float, float]
"""Kilometres east and north of the grid's south-west corner."""


class _Skate(NamedTuple):
    """The specification of one demo animal."""

    sex: str
    length_cm: int
    deep_home_km: _PointKm
    shallow_home_km: _PointKm
    daily_behaviours: tuple[str, ...]
    """A key of `_HOME_RADIUS_M` for each day."""
    has_release: bool = False
    has_depth_tag: bool = True


_CONFIG_RESOURCE = files("finpath.simulation") / "demo.yaml"
_SEED = 1
_FIRST_DAY = np.datetime64("2024-09-16", "ns")
# Records extend past both ends of the week, so that they contain seven complete days of solar time.
_PADDING_HOURS = 2
_TIDE_AMPLITUDE_M = 0.9
_TIDE_PERIOD_HOURS = 12.42

_RECEIVERS_KM = (
    (1.4, 1.5), (2.5, 1.9), (3.4, 2.3), (3.8, 1.5), (3.3, 3.2), (2.9, 4.1), (4.4, 3.4),
    (4.9, 1.9), (6.0, 1.4), (5.6, 3.1), (6.6, 3.5), (7.4, 3.9), (8.2, 4.5),
)  # fmt: skip
_ZONE_VERTICES_KM = {
    "Outer basin reserve": ((2.3, 0.6), (4.3, 0.6), (4.3, 2.4), (3.7, 3.1), (2.3, 3.1)),
    "Upper loch closure": ((6.3, 2.3), (9.4, 4.2), (9.4, 5.4), (5.7, 4.6)),
}
_SKATES = {
    "skate-1": _Skate(
        sex="F",
        length_cm=208,
        deep_home_km=(3.4, 2.2),
        shallow_home_km=(3.0, 3.9),
        daily_behaviours=("migrate", "migrate", "migrate", "roam", "rest", "roam", "roam"),
        has_release=True,
    ),
    "skate-2": _Skate(
        sex="M",
        length_cm=181,
        deep_home_km=(6.7, 3.5),
        shallow_home_km=(8.2, 4.5),
        daily_behaviours=("roam", "rest", "roam", "rest", "migrate", "migrate", "migrate"),
    ),
    "skate-3": _Skate(
        sex="F",
        length_cm=196,
        deep_home_km=(3.9, 1.6),
        shallow_home_km=(5.7, 1.5),
        daily_behaviours=("rest", "roam", "migrate", "migrate", "migrate", "roam", "rest"),
    ),
    "skate-4": _Skate(
        sex="M",
        length_cm=152,
        deep_home_km=(4.6, 3.3),
        shallow_home_km=(4.6, 3.3),
        daily_behaviours=("wander",) * 7,
        has_depth_tag=False,
    ),
}
_HOME_RADIUS_M = {"rest": 600, "migrate": 600, "roam": 1000, "wander": 2200}
# Of these parameters, demo.yaml contains only detection.range and movement.mobility.
_TRUE_MODEL = {
    "detection": {"range": 500, "alpha": 2.5, "beta": 0.012},
    "movement": {
        "mobility": 320,
        "states": {
            "active": {"kernel": "gamma", "shape": 2, "scale": 40},
            "resting": {"kernel": "gamma", "shape": 1, "scale": 1},
        },
    },
    "depth": {"error": {"fixed": 4, "survey": 0.5, "relative": 0.013}, "repeats_within": 2},
}


class Demo(NamedTuple):
    """The demo study in memory."""

    config: Config
    """The settings of demo.yaml with the true model."""
    seabed: Grid
    deployments: pd.DataFrame
    tagged: list[SimulatedAnimal]


def simulate_demo() -> Demo:
    """Simulate the demo study from a fixed seed.

    Returns:
        The config, bathymetry, deployments and animals.
    """
    config = parse_config(yaml.safe_load(_CONFIG_RESOURCE.read_bytes()) | _TRUE_MODEL, Path())
    seabed = loch(generator(_SEED, "loch"))
    deployments = deploy(_to_grid_xy(seabed, _RECEIVERS_KM), "2024-09-01T10:00", "2024-10-31T14:00")
    deployments = service(deployments, "R03", "2024-09-19T09:00", "2024-09-20T15:00")
    animals = [_simulate_skate(name, seabed, deployments, config) for name in _SKATES]
    return Demo(config, seabed, deployments, animals)


def write_demo(output_directory: Path) -> Path:
    """Write the demo study's input files, ground truth and config.

    Args:
        output_directory: Directory for the files. Existing files with the same names are replaced.

    Returns:
        The path of config.yaml.
    """
    demo = simulate_demo()
    metadata = pd.DataFrame(
        {
            "sex": [skate.sex for skate in _SKATES.values()],
            "length": [skate.length_cm for skate in _SKATES.values()],
            "end_time": [simulated.truth["time"].iloc[-1] for simulated in demo.tagged],
        },
        index=list(_SKATES),
    )
    thinned_animals = [SimulatedAnimal(animal, truth[::5]) for animal, truth in demo.tagged]
    write_inputs(output_directory, demo.seabed, demo.deployments, thinned_animals, metadata)

    day_rows = [
        (name, _FIRST_DAY.astype("M8[D]") + np.timedelta64(day_index, "D"), behaviour)
        for name, skate in _SKATES.items()
        for day_index, behaviour in enumerate(skate.daily_behaviours)
    ]
    true_days = pd.DataFrame(day_rows, columns=["animal", "date", "kind"]).astype(str)
    write_csv(true_days, output_directory / "truth_days.csv")

    zones = {name: shapely.Polygon(_to_grid_xy(demo.seabed, vertices)) for name, vertices in _ZONE_VERTICES_KM.items()}
    write_polygons(zones, demo.seabed.crs, output_directory / "zones.gpkg")
    write_polygons(_build_sediment_polygons(demo.seabed), demo.seabed.crs, output_directory / "habitat.gpkg")

    config_path = output_directory / "config.yaml"
    with write_atomically(config_path) as temporary_path:
        temporary_path.write_bytes(_CONFIG_RESOURCE.read_bytes())
    return config_path


def _to_grid_xy(seabed: Grid, points_km: tuple[_PointKm, ...]) -> np.ndarray:
    west, south, _, _ = seabed.bounds
    return np.array([west, south]) + np.round(1000 * np.array(points_km))


def _simulate_skate(name: str, seabed: Grid, deployments: pd.DataFrame, config: Config) -> SimulatedAnimal:
    """Simulate a skate that each day rests in deep water, roams, or migrates to shallow water at night."""
    assert config.movement and config.depth
    skate = _SKATES[name]
    rng = generator(_SEED, "demo", name)
    day_count = len(skate.daily_behaviours)
    steps_per_hour = 3600 / config.time_step.total_seconds()
    steps = np.arange(-_PADDING_HOURS * steps_per_hour, (24 * day_count + _PADDING_HOURS) * steps_per_hour)
    hours = steps / steps_per_hour
    hour_of_day = hours % 24
    behaviours = np.array(skate.daily_behaviours)[np.clip(hours // 24, 0, day_count - 1).astype(int)]
    is_night = (hour_of_day < 5) | (hour_of_day >= 17)
    is_migration_day = behaviours == "migrate"

    rest_day_bouts = bouts(len(steps), rng, resting=4 * steps_per_hour, active=2)
    migration_day_bouts = bouts(len(steps), rng, resting=steps_per_hour, active=10)
    resting = np.select(
        [behaviours == "rest", is_migration_day & ~is_night & (hour_of_day > 8.5)],
        [rest_day_bouts, migration_day_bouts],
        False,
    )
    deep_home, shallow_home = _to_grid_xy(seabed, (skate.deep_home_km, skate.shallow_home_km))
    homes = np.where((is_migration_day & is_night)[:, None], shallow_home, deep_home)
    home_radii = np.vectorize(_HOME_RADIUS_M.get)(behaviours)
    xy = walk(seabed, config.movement, len(steps), rng, resting=resting, home=homes, home_radius=home_radii)

    # Tide, sensor noise and rounding are added below. Simulate with a smaller depth error and a larger minimum active
    # change, so that the final readings still satisfy the true model.
    depth_model = None
    if skate.has_depth_tag:
        error = config.depth.error.model_copy(update={"fixed": config.depth.error.fixed - _TIDE_AMPLITUDE_M - 0.1})
        depth_model = config.depth.model_copy(update={"error": error})
    movement = config.movement.model_copy(update={"resting_below": config.movement.resting_below + 0.2})
    model = config.model.model_copy(update={"depth": depth_model, "movement": movement})
    simulated = tag(
        name,
        xy,
        seabed,
        deployments,
        model,
        rng,
        resting=resting,
        released=skate.has_release,
        start=_FIRST_DAY - np.timedelta64(_PADDING_HOURS, "h"),
        time_step=config.time_step,
    )
    if skate.has_depth_tag:
        tide_m = _TIDE_AMPLITUDE_M * np.sin(2 * np.pi * hours / _TIDE_PERIOD_HOURS)
        offsets_m = tide_m + rng.uniform(-0.05, 0.05, len(steps))
        depths = simulated.animal.depths
        depths["depth"] = np.maximum(depths["depth"] + offsets_m, 0).round(1)
    return simulated


def _build_sediment_polygons(seabed: Grid) -> dict[str, shapely.Geometry]:
    """Classify steep seabed as rock, deep seabed as mud and the rest as sand. The polygons extend past the shore."""
    assert seabed.seabed is not None
    depths = ndimage.gaussian_filter(np.nan_to_num(seabed.seabed), 80 / seabed.cell_size)
    is_steep = np.hypot(*np.gradient(depths, seabed.cell_size)) > 0.14
    is_near_water = ndimage.binary_dilation(seabed.water, iterations=6)
    masks = {"mud": ~is_steep & (depths > 55), "rock": is_steep, "sand": ~is_steep & (depths <= 55)}
    return {sediment: polygonize_mask(mask & is_near_water, seabed) for sediment, mask in masks.items()}
