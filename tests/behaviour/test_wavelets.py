import numpy as np
import pytest
import pywt
from numpy.testing import assert_allclose

from finpath.behaviour.wavelets import compute_wavelet_periods, compute_wavelet_statistics
from finpath.config.behaviour import MeasurementSettings

DAY_EDGES = np.arange(21) * 1440
MINUTES = np.arange(DAY_EDGES[-1])


@pytest.mark.parametrize("wavelet", ["morlet", "mexh", "gaus3", "cgau2", "cmor1.5-1.0", "morl"])
def test_sine_wave_gives_its_period_and_amplitude(wavelet):
    statistics = compute_wavelet_statistics(
        30 + 7 * np.sin(2 * np.pi * MINUTES / 80), 60, DAY_EDGES, MeasurementSettings(wavelet=wavelet)
    )
    amplitude = statistics.daily["amplitude_mean"][10]
    assert statistics.periods[amplitude.argmax()] == pytest.approx(80 * 60)
    assert amplitude.max() == pytest.approx(7, rel=1e-3)


def test_complex_morlet_matches_pywavelets_transform():
    depth = np.random.default_rng(0).normal(size=len(MINUTES))
    settings = MeasurementSettings(wavelet="cmor1.5-1.0", min_period="1h", max_period="1h", padding="mean")
    actual = compute_wavelet_statistics(depth, 60, DAY_EDGES, settings).daily["power_mean"][:, 0]
    expected = (np.abs(pywt.cwt(depth, [60], "cmor1.5-1.0")[0][0]) ** 2).reshape(20, -1).mean(axis=1)
    assert_allclose(actual / actual.mean(), expected / expected.mean(), rtol=0.03)


@pytest.mark.parametrize("has_gaps", [False, True])
@pytest.mark.parametrize("seed", range(2))
def test_fast_transform_matches_exact_for_unequal_days(seed, has_gaps):
    rng = np.random.default_rng(seed)
    edges = np.r_[0, np.cumsum(rng.integers(260, 320, 20))]
    depth = rng.normal(size=edges[-1]).cumsum() + rng.normal(size=edges[-1]) * rng.uniform(1, 9, 20).repeat(
        np.diff(edges)
    )
    gap_probability = 0.1 if has_gaps else 0
    is_observed = (rng.random(edges[-1]) > gap_probability).repeat(12)[: edges[-1]]
    fast, exact = (
        compute_wavelet_statistics(depth, 300, edges, MeasurementSettings(transform=method), is_observed).daily
        for method in ("fast", "exact")
    )
    for name, values in exact.items():
        assert (np.abs(fast[name] - values) / values.std(axis=0)).max() < (0.1 if has_gaps else 0.01)


def test_mirror_padding_keeps_daily_power_of_end_days():
    depth = 50 - 40 * np.cos(2 * np.pi * MINUTES / 1440)
    mean, mirror = (
        compute_wavelet_statistics(depth, 60, DAY_EDGES, MeasurementSettings(padding=method)).daily["power_mean"][:, -1]
        for method in ("mean", "mirror")
    )
    assert mean[0] < 0.6 * mean[10]
    assert_allclose(mirror, mean[10], rtol=0.01)


def test_periods_are_at_least_twice_sampling_interval():
    assert len(compute_wavelet_periods(MeasurementSettings(), 60)) == 99
    assert compute_wavelet_periods(MeasurementSettings(min_period="1min"), 600)[0] == 1200
