"""Twelve hours of a real skate's data, compared with the R package flapper."""

import numpy as np
import pandas as pd
import pytest
from sites import REFERENCE_DATA_DIRECTORY, requires_reference_data

from finpath.algorithms.containers.coa import compute_centres_of_activity
from finpath.config import load_config
from finpath.locate import locate
from finpath.results.geotiff import read_map
from finpath.study.build import build_study

pytestmark = requires_reference_data
FLAPPER_DIRECTORY = REFERENCE_DATA_DIRECTORY / "reference/flapper"


@pytest.fixture(scope="module")
def skate():
    config = load_config(FLAPPER_DIRECTORY / "config.yaml")
    study = build_study(config)
    return study.site, study.animals["540"], config


@pytest.mark.parametrize(("algorithm", "tolerance"), [("dc", 0.005), ("ac", 0.05), ("acdc", 0.02)])
def test_proportion_of_use_matches_flapper(skate, algorithm, tolerance):
    site, animal, config = skate
    pou = locate(site, animal, algorithm, config).use.compute_pou(site.grid)
    expected = read_map(FLAPPER_DIRECTORY / f"pou_{algorithm}.tif")
    distance = np.abs(np.nan_to_num(pou) - np.nan_to_num(expected)).sum() / 2
    print(f"{algorithm}: total variation {distance:.4f}")
    assert distance < tolerance


def test_centres_of_activity_match_flapper(skate):
    site, animal, config = skate
    # flapper drops the last, unfinished interval.
    centres = compute_centres_of_activity(site, animal, config.coa.interval)[:-1]
    expected = pd.read_csv(FLAPPER_DIRECTORY / "coa.csv")
    np.testing.assert_allclose(centres[["x", "y"]], expected[["x", "y"]], rtol=0, atol=1e-3)
    assert centres["detections"].tolist() == expected["n_detections"].tolist()
    assert centres["time"].dt.strftime("%Y-%m-%dT%H:%M:%SZ").tolist() == expected["bin_start"].tolist()
