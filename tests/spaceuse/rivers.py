"""Input files of a simulated study of smolts that migrate down a winding river, past imperfect gates."""

import json

import numpy as np
import pandas as pd
import shapely
import yaml
from sites import NORTH, WEST

RELEASE_TIME = pd.Timestamp("2021-04-20 12:00")
GATES = {"Weir": 2, "Bridge": 6, "Mill": 11, "Harbour": 16, "Bar": 21}
"""Kilometres downstream of the release."""
SURVIVAL = (0.95, 0.9, 0.75, 0.9, 0.9)
EFFICIENCY = (0.9, 0.6, 0.8, 0.7, 0.85)
_SPEED_KMH = 0.72
_CURVE_PARAMETER = np.linspace(0, 1, 200)
# The river doubles back, so straight-line distance puts the gates in the wrong order.
RIVER = shapely.LineString(
    np.column_stack(
        [
            WEST + 9000 * np.sin(np.pi * _CURVE_PARAMETER) + 500 * np.sin(20 * _CURVE_PARAMETER),
            NORTH - 12000 * _CURVE_PARAMETER**1.5 - 2000 * _CURVE_PARAMETER,
        ]
    )
)


def simulate_histories(rng, animal_count, survival=SURVIVAL, efficiency=EFFICIENCY):
    """Return whether each gate detected each animal, shape (animals, gates)."""
    is_alive = np.logical_and.accumulate(rng.random((animal_count, len(survival))) < survival, axis=1)
    return is_alive & (rng.random(is_alive.shape) < efficiency)


def _get_river_position(km):
    return shapely.get_coordinates(RIVER.interpolate(1500 + 1000 * km))[0]


def _build_receivers():
    """Put a receiver on each bank at each gate, and at one more array upstream of the release."""
    rows = []
    for array, km in {"Above": -1.2, **GATES}.items():
        tangent = _get_river_position(km + 0.02) - _get_river_position(km - 0.02)
        for bank, side in (("L", -1), ("R", 1)):
            x, y = _get_river_position(km) + side * np.array([1, -1]) * tangent[::-1]
            rows.append((f"{array}-{bank}", "2021-04-01", "2021-06-15", array, x, y))
    return pd.DataFrame(rows, columns=["receiver", "start", "end", "array", "x", "y"])


def write_river(directory, animal_count=30, seed=0, with_arrays=True, **settings):
    """Write a study whose fish swim at 0.2 m/s, and return its config's path and the capture histories."""
    rng = np.random.default_rng(seed)
    directory.mkdir(parents=True, exist_ok=True)
    names = [f"smolt-{index:02}" for index in range(animal_count)]
    histories = simulate_histories(rng, animal_count)
    hours = np.cumsum(np.diff([0, *GATES.values()]) / _SPEED_KMH * rng.lognormal(0, 0.2, histories.shape), axis=1)
    detections = [
        (
            names[animal],
            (RELEASE_TIME + pd.Timedelta(hours=hours[animal, gate], minutes=2 * transmission)).floor("s"),
            f"{list(GATES)[gate]}-{bank}",
        )
        for animal, gate in np.argwhere(histories)
        for transmission in range(4)
        for bank in "LR"
    ]
    release_x, release_y = _get_river_position(0)
    animals = {
        "animal": names,
        "release_time": RELEASE_TIME,
        "release_x": release_x,
        "release_y": release_y,
        "group": np.resize(["wild", "hatchery"], animal_count),
    }
    pd.DataFrame(animals).to_csv(directory / "animals.csv", index=False)
    _build_receivers().drop(columns=[] if with_arrays else "array").to_csv(directory / "receivers.csv", index=False)
    pd.DataFrame(detections, columns=["animal", "time", "receiver"]).to_csv(directory / "detections.csv", index=False)
    water = {"type": "Feature", "properties": {}, "geometry": RIVER.buffer(150).__geo_interface__}
    crs = {"type": "name", "properties": {"name": "EPSG:32629"}}
    (directory / "water.geojson").write_text(json.dumps({"type": "FeatureCollection", "crs": crs, "features": [water]}))
    inputs = {name: {"path": f"{name}.csv", "crs": "EPSG:32629"} for name in ("receivers", "animals")}
    config = {
        "inputs": inputs | {"detections": "detections.csv", "water": "water.geojson"},
        "timezone": "UTC",
        "time_step": "10min",
        "grid": {"cell_size": 100},
        "detection": {"range": 250},
        "movement": {"mobility": 400},
    }
    (directory / "config.yaml").write_text(yaml.safe_dump(config | settings))
    return directory / "config.yaml", histories
