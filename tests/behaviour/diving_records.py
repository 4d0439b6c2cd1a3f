"""Depth records and helpers for the behaviour tests."""

from functools import cache

import numpy as np
import pandas as pd
from sites import REFERENCE_DATA_DIRECTORY

from finpath.behaviour.agreement import score_labels
from finpath.behaviour.features import choose_interval, compute_features
from finpath.behaviour.records import DepthRecord
from finpath.config.behaviour import Behaviour
from finpath.simulation.diving import PUBLISHED_BEHAVIOURS, simulate_diving

FISHDIVER_DIRECTORY = REFERENCE_DATA_DIRECTORY / "reference" / "fishdiver"
TROPICAL_SITE = {"timezone": "UTC", "location": {"lat": -2, "lon": 0}}
FIXED_DAYLIGHT = {"timezone": "UTC", "sunrise": "06:00", "sunset": "18:00"}
REFERENCE_CASES = {
    "example": (FISHDIVER_DIRECTORY / "example/data-Archive.csv", {"k": 4, **TROPICAL_SITE}),
    "sim180": (FISHDIVER_DIRECTORY / "sim180/sim180-Archive.csv.gz", {"k": 4, **TROPICAL_SITE}),
    "cod": (
        REFERENCE_DATA_DIRECTORY / "studies/cod/S11974.csv",
        {"k": 3, "timezone": "Etc/GMT+5", "location": {"lat": 42.5, "lon": -70.7}},
    ),
}


@cache
def read_record(path):
    table = pd.read_csv(path)
    time_format = "%H:%M:%S %d-%b-%Y" if "Archive" in path.name else "ISO8601"
    times = pd.to_datetime(table.time, format=time_format, utc=True).dt.tz_localize(None).dt.as_unit("ns")
    return DepthRecord(path.name, pd.DataFrame({"time": times, "depth": table.depth}))


@cache
def simulate_record(days=60, seed=0, behaviours=PUBLISHED_BEHAVIOURS, start="2000-01-01", switch=0.4):
    return simulate_diving(days, np.random.default_rng(seed), behaviours, start=start, switch=switch)


def build_depth_table(depths, interval=60, start="2020-01-01"):
    times = np.datetime64(start, "ns") + np.arange(len(depths)) * np.timedelta64(interval, "s")
    return pd.DataFrame({"time": times, "depth": np.asarray(depths, float)})


def build_features(depths, name="fish", **settings):
    record = DepthRecord(name, depths)
    behaviour = Behaviour(**settings)
    return compute_features(record, behaviour, choose_interval([record], behaviour))


def compute_accuracy(truth, days):
    """An unclassified day counts as wrong."""
    paired = truth.merge(days, how="left", on=[name for name in ("animal", "date") if name in truth])
    return score_labels(paired.behaviour, paired.cluster).accuracy[0]
