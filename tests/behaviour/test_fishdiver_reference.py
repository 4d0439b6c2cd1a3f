"""Compare with the results of FishDiveR 1.1.0."""

from dataclasses import replace
from functools import cache
from typing import get_args

import numpy as np
import pandas as pd
import pytest
from behaviour.diving_records import FISHDIVER_DIRECTORY, REFERENCE_CASES, build_features, read_record
from numpy.testing import assert_allclose
from sites import REFERENCE_DATA_DIRECTORY, requires_reference_data

from finpath.behaviour.agreement import score_labels
from finpath.behaviour.classify import classify_days
from finpath.behaviour.clustering import fit_feature_space
from finpath.behaviour.depth_statistics import DAILY_COLUMNS, DIEL_COLUMNS
from finpath.behaviour.pandas_api import classify_depths
from finpath.behaviour.pooling import pool_days
from finpath.config.behaviour import Behaviour, WaveletStatistic

pytestmark = requires_reference_data
parametrize_cases = pytest.mark.parametrize("case", REFERENCE_CASES)
FISHDIVER_SETTINGS = {"wavelet_scale": "record", "crop": False, "zero_offset": False, "midnight_jumps": True}


def read_reference_table(case, name):
    return pd.read_csv(next((FISHDIVER_DIRECTORY / case).glob(f"{name}.csv*")))


def convert_to_r_name(column):
    period, statistic = column.split("_", 1)
    return f"{period}_{'Mean_sq_power' if statistic == 'power_squared_mean' else statistic.capitalize()}"


@cache
def compute_exact_features(case):
    path, settings = REFERENCE_CASES[case]
    return build_features(
        read_record(path).depths, **settings, **FISHDIVER_SETTINGS, wavelet_statistics=get_args(WaveletStatistic)
    )


@parametrize_cases
def test_all_seven_wavelet_statistics_match_fishdiver(case):
    actual = compute_exact_features(case).wavelets
    expected = read_reference_table(case, "wavelet_stats").drop(columns="date_only")
    assert set(map(convert_to_r_name, actual)) == set(expected)
    is_phase = actual.columns.str.contains("phase")
    expected = expected[actual.columns.map(convert_to_r_name)]
    assert_allclose(actual.loc[:, ~is_phase], expected.loc[:, ~is_phase], rtol=1e-9)
    assert_allclose(actual.loc[:, is_phase], expected.loc[:, is_phase], atol=1e-6)


@parametrize_cases
def test_depth_statistics_and_sun_times_match_fishdiver(case):
    days = compute_exact_features(case).days
    expected = read_reference_table(case, "depth_stats")
    sun = read_reference_table(case, "sun_times")
    assert days.date.tolist() == expected.date_only.tolist()
    assert_allclose(days[[*DAILY_COLUMNS, *DIEL_COLUMNS]], expected.iloc[:, 1:], rtol=1e-9, atol=1e-12)
    for event in ("sunrise", "sunset"):
        assert days[event].dt.strftime("%Y-%m-%dT%H:%M:%SZ").tolist() == sun[f"{event}_utc"].tolist()


@parametrize_cases
def test_pca_features_k_curves_and_partition_match_fishdiver(case):
    features = compute_exact_features(case)
    default_wavelets = features.wavelets.filter(regex=r"\d_(amplitude_mean|power_mean|power_variance)$")
    result = classify_days([replace(features, wavelets=default_wavelets)], Behaviour(**REFERENCE_CASES[case][1]))
    tolerances = {"rtol": 1e-8, "atol": 1e-9}
    assert_allclose(
        result.pca_eigenvalues.eigenvalue, read_reference_table(case, "pca_eigenvalues").eigenvalue, **tolerances
    )
    assert_allclose(result.pca_scores.iloc[:, 2:], read_reference_table(case, "pca_scores").iloc[:, 1:], **tolerances)
    loadings = (
        read_reference_table(case, "pca_loadings")
        .set_index("variable")
        .loc[default_wavelets.columns.map(convert_to_r_name)]
    )
    assert_allclose(result.pca_loadings.iloc[:, 2:], loadings, **tolerances)
    assert_allclose(
        result.features.iloc[:, 2:], read_reference_table(case, "features_standardised").iloc[:, 1:], **tolerances
    )
    clusters = read_reference_table(case, "clusters")
    assert score_labels(clusters.cluster, result.days.cluster).accuracy[0] == 1
    assert (result.days.distance**2).sum() == pytest.approx((clusters.distance_to_centre**2).sum(), rel=1e-9)
    curves = read_reference_table(case, "select_k").merge(result.k_curves, on="k", suffixes=("_r", ""))
    assert_allclose(curves.wss[:8], curves.wss_r[:8], rtol=1e-9)
    assert_allclose(curves.silhouette[:8], curves.silhouette_r[:8], rtol=1e-6)
    assert (curves.wss <= 1.03 * curves.wss_r).all()  # R's curves have 1,500 restarts, and ours as few as 66


@parametrize_cases
def test_fast_transform_is_within_one_percent_of_sd(case):
    path, settings = REFERENCE_CASES[case]
    actual = build_features(read_record(path).depths, **settings, **FISHDIVER_SETTINGS).wavelets
    expected = read_reference_table(case, "wavelet_stats")[actual.columns.map(convert_to_r_name)].to_numpy()
    assert (np.abs(actual.to_numpy() - expected) / expected.std(axis=0)).max() < 0.01


@parametrize_cases
def test_defaults_match_fishdiver_partition_and_mean_padding_matches_scores(case):
    path, settings = REFERENCE_CASES[case]
    result = classify_depths(read_record(path).depths, **settings | ({"k": "auto"} if case == "sim180" else {}))
    clusters = read_reference_table(case, "clusters")
    scores = read_reference_table(case, "pca_scores").iloc[:, 1:].to_numpy()
    assert result.days.date.tolist() == clusters.date_only.tolist()
    assert score_labels(clusters.cluster, result.days.cluster).accuracy[0] == 1
    assert (result.notes.animal == "").all()
    behaviour = Behaviour(**settings, padding="mean")
    actual = fit_feature_space(
        pool_days([build_features(read_record(path).depths, **settings, padding="mean")], None, None), behaviour
    ).scores
    assert (np.abs(actual.to_numpy() - scores) / scores.std(axis=0)).max() < 0.001


def test_civil_twilight_is_six_degrees_below_horizon():
    """The results shipped with FishDiveR use −6°, which it calls nautical."""
    path, settings = REFERENCE_CASES["example"]
    days = build_features(read_record(path).depths, **settings, **FISHDIVER_SETTINGS, twilight="civil").days
    assert_allclose(
        days[list(DIEL_COLUMNS)],
        read_reference_table("example", "shipped/depth_stats").iloc[:, -7:],
        rtol=1e-9,
        atol=1e-12,
    )


def test_flounder_clusters_are_independent_of_interval_change():
    depths = read_record(REFERENCE_DATA_DIRECTORY / "studies/flounder/1464.csv").depths
    location = {"lat": 40.4, "lon": -69.4}
    days = classify_depths(depths, location=location).days
    assert days.cluster.notna().all()
    assert set(days.cluster[days.sampling_interval == 1800]) <= set(days.cluster[days.sampling_interval == 900])
    # The same fish at a constant interval, using the readings between those used above.
    constant_interval_depths = depths.drop(depths.index[depths.time > "2004-05-17T04:38"][::2])
    has_same_cluster = days.cluster == classify_depths(constant_interval_depths, location=location).days.cluster
    assert has_same_cluster[days.sampling_interval == 1800].all()
    assert has_same_cluster.mean() >= 0.9
