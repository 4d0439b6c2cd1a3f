"""A simulated study of fish whose tags transmit depth, with no map and no archival record."""

import numpy as np
import pandas as pd
import yaml

from finpath.behaviour.sun import is_sun_up

LAT = 44.2
LON_BY_STATION = {"west": -63.62, "middle": -63.59, "east": -63.55}
DAY_DEPTH_M = {"wild": 8.0, "hatchery": 4.0}
NIGHT_DEPTH_M = 2.0


def write_sensor_study(directory, animal_count=12, day_count=45):
    """Write the study and return its config file. Each fish has a few short visits a day, and moves east."""
    rng = np.random.default_rng(1)
    start = np.datetime64("2021-05-10T00:00:00")
    groups = {f"{index:03}": list(DAY_DEPTH_M)[index % 2] for index in range(animal_count)}
    tables = []
    for animal, group in groups.items():
        visit_seconds = np.sort(rng.choice(day_count * 24, 2 * day_count, replace=False)) * 3600
        seconds = np.concatenate([first + 120 * np.arange(rng.integers(2, 8)) for first in visit_seconds])
        times = start + seconds.astype("timedelta64[s]")
        station_indices = seconds * len(LON_BY_STATION) // (day_count * 86400)
        mean_depths = np.where(is_sun_up(times, LAT, LON_BY_STATION["middle"]), DAY_DEPTH_M[group], NIGHT_DEPTH_M)
        depths = mean_depths * rng.normal(1, 0.05) * rng.gamma(9, 1 / 9, len(times))
        receivers = np.array(list(LON_BY_STATION))[station_indices]
        tables.append(pd.DataFrame({"animal": animal, "time": times, "receiver": receivers, "depth": depths.round(1)}))
    directory.mkdir(parents=True, exist_ok=True)
    pd.concat(tables).to_csv(directory / "detections.csv", index=False)
    pd.DataFrame({"animal": list(groups), "group": list(groups.values())}).to_csv(
        directory / "animals.csv", index=False
    )
    receivers = pd.DataFrame({"receiver": list(LON_BY_STATION), "lon": list(LON_BY_STATION.values()), "lat": LAT})
    receivers.assign(start="2021-05-01", end="2021-12-01").to_csv(directory / "receivers.csv", index=False)
    config = {
        "inputs": {
            "detections": {"path": "detections.csv", "columns": {"depth": "depth"}},
            "receivers": "receivers.csv",
            "animals": "animals.csv",
        },
        "timezone": "UTC",
        "algorithms": [],
    }
    (directory / "config.yaml").write_text(yaml.safe_dump(config))
    return directory / "config.yaml"
