"""saved/ holds a classifier that version 0.1.0 fitted, and the labels that it then gave to `simulate_new_tags`."""

import gzip
from pathlib import Path

import numpy as np
import pandas as pd

from finpath import classify_depths
from finpath.simulation.diving import BEHAVIOURS, simulate_diving

SAVED_DIRECTORY = Path(__file__).parent / "saved"
LOCATION = {"location": {"lat": 40, "lon": 10}}


def simulate_new_tags():
    """Two tags of different resolution, with behaviours absent from the training data, a gap and one deep dive."""
    fine, coarse = (
        simulate_diving(20, np.random.default_rng(seed), list(BEHAVIOURS), switch=0.6).depths for seed in (1, 2)
    )
    fine.loc[9000:9059, "depth"] += 900 * np.hanning(60)
    coarse = coarse.drop(range(5000, 7000)).round({"depth": 0})
    return pd.concat([fine.assign(animal="fine"), coarse[::5].assign(animal="coarse")])


def test_classifier_from_first_release_gives_same_labels(tmp_path):
    path = tmp_path / "classifier.json"
    path.write_bytes(gzip.decompress((SAVED_DIRECTORY / "classifier.json.gz").read_bytes()))
    expected = pd.read_csv(SAVED_DIRECTORY / "days.csv", dtype={"cluster": "Int64", "unusual": "boolean"})
    days = classify_depths(simulate_new_tags(), classifier=path, **LOCATION).days
    assert expected.cluster.nunique() == 4 and expected.unusual.any() and expected.cluster.isna().any()
    pd.testing.assert_frame_equal(days[expected.columns], expected, check_dtype=False, rtol=1e-4)
