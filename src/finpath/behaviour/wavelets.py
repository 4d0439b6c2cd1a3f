"""Daily statistics of a continuous wavelet transform, computed a few periods at a time.

The fast transform is multirate. The coefficients at one period are band-limited, so a short inverse FFT of that band
gives them at a few points per period. Sums over days follow from those points by fourth-order quadrature.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import fft

from finpath.behaviour.mother_wavelets import MotherWavelet, build_mother_wavelet
from finpath.config.behaviour import MeasurementSettings

_OVERSAMPLING_FACTOR = 1.5  # points per cycle of the highest frequency in a band
_MIN_POINTS_PER_DAY = 96
_BATCH_SIZE = 4  # periods per inverse FFT, which is vectorised across them
_MAX_BATCHED_POINTS = 2**20
_EXTRAPOLATED_PERIODS_S = 3600 * np.array([24, 12.42])  # the solar day and the M2 tide


@dataclass(frozen=True)
class WaveletStatistics:
    """Summaries of a wavelet transform."""

    periods: np.ndarray
    """Seconds, ascending."""
    daily: dict[str, np.ndarray]
    """For each statistic, shape (days, periods). It is NaN for days with fewer than two readings."""
    spectrogram: np.ndarray
    """Mean power, shape (time bins, periods)."""


def compute_wavelet_periods(settings: MeasurementSettings, interval_s: float) -> np.ndarray:
    """Compute the periods P_j = P_min × 2^(j / periods_per_octave) (Beale et al. 2026, section 2.2.2).

    Args:
        settings: `min_period`, `max_period` and `periods_per_octave` are used.
        interval_s: The sampling interval in seconds. No period is below the Nyquist period, which is twice this.

    Returns:
        The periods in seconds, ascending, shape (periods,).
    """
    min_period_s = max(settings.min_period.total_seconds() if settings.min_period else 300, 2 * interval_s)
    octave_count = np.log2(settings.max_period.total_seconds() / min_period_s)
    step_count = np.floor(settings.periods_per_octave * octave_count + 1e-9)
    return min_period_s * 2 ** (np.arange(step_count + 1) / settings.periods_per_octave)


def compute_wavelet_statistics(
    depths: np.ndarray,
    interval_s: float,
    day_edges: np.ndarray,
    settings: MeasurementSettings,
    is_observed: np.ndarray | None = None,
    spectrogram_edges: np.ndarray | None = None,
) -> WaveletStatistics:
    """Compute the daily wavelet statistics and the spectrogram of a regular series.

    Args:
        depths: Metres, with no missing values, shape (samples,).
        interval_s: The sampling interval in seconds.
        day_edges: The sample indices that bound the days, shape (days + 1,).
        settings: The periods, mother wavelet, statistics, scale, transform and padding.
        is_observed: The samples that count towards the daily statistics, shape (samples,). Default: all.
        spectrogram_edges: The sample indices that bound the spectrogram's time bins. Default: one bin.

    Returns:
        The statistics. With `wavelet_scale: metres`, a sine wave's amplitude is in metres and its power in m².
    """
    periods_s = compute_wavelet_periods(settings, interval_s)
    wavelet = build_mother_wavelet(settings.wavelet)
    series = depths - depths[0]  # so that a constant record gives zeros, not rounding error
    series -= series.mean()
    if settings.wavelet_scale == "record":
        series *= np.pi**0.25 * np.sqrt(86400 / interval_s / 2) / (series.std(ddof=1) or 1)
    period_samples = periods_s / interval_s
    needs_phase = any(name.startswith("phase") for name in settings.wavelet_statistics)
    is_exact = settings.transform == "exact" or needs_phase
    spectrum, fft_size = _compute_padded_spectrum(
        series, interval_s, period_samples, wavelet, is_exact, settings.padding
    )
    if is_exact:
        batches = _iter_full_rate_transform(spectrum, fft_size, period_samples, wavelet)
    else:
        min_rate = _MIN_POINTS_PER_DAY * interval_s / 86400
        batches = _iter_multirate_transform(spectrum, fft_size, period_samples, wavelet, min_rate)

    cumulative_observed = None
    if is_observed is not None and not is_observed.all():
        cumulative_observed = np.r_[0, is_observed.cumsum()]
    if spectrogram_edges is None:
        spectrogram_edges = day_edges[[0, -1]]
    daily_batches = []
    spectrogram_batches = []
    for padded_coefficients in batches:
        samples_per_point = fft_size / padded_coefficients.shape[1]
        coefficients = padded_coefficients[:, : int(len(series) / samples_per_point) + 3]
        power = coefficients.real**2
        power += coefficients.imag**2
        day_averager = _BinAverager(day_edges, samples_per_point, power.shape[1], cumulative_observed)
        daily_batches.append(
            [_compute_daily_statistic(name, coefficients, power, day_averager) for name in settings.wavelet_statistics]
        )
        spectrogram_averager = _BinAverager(spectrogram_edges, samples_per_point, power.shape[1], None)
        spectrogram_batches.append(spectrogram_averager.compute_mean(power).clip(min=0))
    daily_values = np.concatenate(daily_batches, axis=1).transpose(0, 2, 1)  # (statistics, days, periods)
    daily = dict(zip(settings.wavelet_statistics, daily_values, strict=True))
    return WaveletStatistics(periods_s, daily, np.concatenate(spectrogram_batches).T)


def _compute_padded_spectrum(
    series: np.ndarray,
    interval_s: float,
    period_samples: np.ndarray,
    wavelet: MotherWavelet,
    is_exact: bool,
    padding: str,
) -> tuple[np.ndarray, int]:
    """Return the one-sided Fourier coefficients of the padded series, and its length."""
    support_samples = int(wavelet.support_periods * period_samples[-1]) + 8
    fft_size = 2 ** (round(np.log2(len(series))) + 1)  # as in FishDiveR
    if padding != "mean":
        fft_size = fft.next_fast_len(len(series) + 2 * support_samples, real=True)
        extrapolated_periods = _EXTRAPOLATED_PERIODS_S / interval_s if padding == "continue" else np.empty(0)
        end_padding = _extrapolate_series(series, fft_size - len(series) - support_samples, extrapolated_periods)
        start_padding = _extrapolate_series(series[::-1], support_samples, extrapolated_periods)[::-1]
        series = np.r_[series, end_padding, start_padding]  # The FFT is circular.
    elif not is_exact:
        # A band that is truncated at the Nyquist frequency rings for so long that the result depends on the FFT size,
        # which then stays at least FishDiveR's.
        is_truncated = abs(wavelet.frequency_response(period_samples[:1] / 2)[0]) > 1e-4
        min_size = fft_size if is_truncated else 0
        fft_size = fft.next_fast_len(max(len(series) + support_samples, min_size), real=True)
    spectrum = fft.rfft(series, fft_size) * (2 / fft_size)
    spectrum[0] = 0
    return spectrum, fft_size


def _extrapolate_series(series: np.ndarray, sample_count: int, period_samples: np.ndarray) -> np.ndarray:
    """Return `sample_count` samples of symmetric padding in which sinusoids of `period_samples` continue in phase.

    Plain reflection would reverse the tide's phase, and the last day would lose its tidal power.
    """
    reflected = np.pad(series[-sample_count:], (0, sample_count), "symmetric")[-sample_count:]
    if not len(period_samples):
        return reflected
    tail = series[-int(2 * period_samples.max()) :]
    phases = 2 * np.pi * (np.arange(len(tail)) - len(tail) + 0.5)[:, None] / period_samples
    linear_trend = phases[:, 0]
    design_matrix = np.c_[np.sin(phases), np.cos(phases), np.ones(len(tail)), linear_trend]
    coefficients, *_ = np.linalg.lstsq(design_matrix, tail, rcond=1e-6)
    sine_coefficients = coefficients[: len(period_samples)]
    # Cosines are even about the end of the series and sines are odd, so only the sines need correcting.
    padding_phases = 2 * np.pi * (np.arange(sample_count) + 0.5)[:, None] / period_samples
    return reflected + 2 * np.sin(padding_phases) @ sine_coefficients


def _iter_full_rate_transform(
    spectrum: np.ndarray, fft_size: int, period_samples: np.ndarray, wavelet: MotherWavelet
) -> Iterator[np.ndarray]:
    """Yield W(P, t) = (2/N) Σ X(f) response(fP) exp(2πi f t) over f > 0 for each period P, shape (1, fft_size)."""
    frequencies = np.arange(len(spectrum)) / fft_size
    for period in period_samples:
        yield fft.ifft(spectrum * wavelet.frequency_response(frequencies * period), fft_size, norm="forward")[None]


def _iter_multirate_transform(
    spectrum: np.ndarray, fft_size: int, period_samples: np.ndarray, wavelet: MotherWavelet, min_rate: float
) -> Iterator[np.ndarray]:
    """Yield the decimated transform in single precision, in batches of shape (periods, points).

    `min_rate` is the minimum number of points per sample.
    """
    spectrum = spectrum.astype(np.complex64)
    remaining_periods = period_samples
    while len(remaining_periods):
        rate = max(_OVERSAMPLING_FACTOR * wavelet.cutoff_frequency / remaining_periods[0], min_rate)
        point_count = min(fft.next_fast_len(int(rate * fft_size) + 1, real=True), fft_size)
        batch_size = _BATCH_SIZE if point_count < _MAX_BATCHED_POINTS else 1
        batch_periods, remaining_periods = np.split(remaining_periods, [batch_size])
        bin_count = min(int(wavelet.cutoff_frequency * fft_size / batch_periods[0]) + 1, len(spectrum))
        bins = np.arange(bin_count, dtype=np.float32)
        # A linear phase shift centres each point on the samples that it represents.
        phase_shift = bins * np.float32(np.pi * (fft_size / point_count - 1) / fft_size)
        shifted = spectrum[:bin_count] * (np.cos(phase_shift) + 1j * np.sin(phase_shift))
        bands = np.zeros((len(batch_periods), point_count), np.complex64)
        for band, period in zip(bands, batch_periods, strict=True):
            band_size = min(int(wavelet.cutoff_frequency * fft_size / period) + 1, bin_count)
            response = wavelet.frequency_response(bins[:band_size] * np.float32(period / fft_size))
            band[:band_size] = shifted[:band_size] * response
        yield fft.ifft(bands, norm="forward", overwrite_x=True)


class _BinAverager:
    """Compute means and variances over bins of samples, for a smooth quantity that is known at decimated points.

    Values have shape (periods, points), and results (periods, bins).

    Args:
        edges: The sample indices that bound the bins, shape (bins + 1,).
        samples_per_point: The decimation factor.
        point_count: The number of points.
        cumulative_observed: The number of observed samples before each sample index, or None if all were observed.
    """

    def __init__(
        self, edges: np.ndarray, samples_per_point: float, point_count: int, cumulative_observed: np.ndarray | None
    ) -> None:
        self.sample_counts = np.diff(edges if cumulative_observed is None else cumulative_observed[edges]).astype(float)
        self.sample_counts[self.sample_counts < 2] = np.nan
        edge_positions = edges / samples_per_point
        self.edge_points = edge_positions.astype(int)
        self.stencil_points = np.maximum(self.edge_points - 1, 0)[:, None] + np.arange(3)
        self.stencil_weights = _compute_edge_stencils(edge_positions, samples_per_point)
        if cumulative_observed is None:
            self.point_weights = None
            self.total_weights = self.sample_counts / samples_per_point
        else:
            self.point_weights = _compute_observed_fractions(cumulative_observed, samples_per_point, point_count)
            [self.total_weights] = self._compute_sum(np.ones((1, point_count)))

    def _compute_sum(self, values: np.ndarray) -> np.ndarray:
        if self.point_weights is not None:
            values = values * self.point_weights
        has_points = np.diff(self.edge_points) > 0  # reduceat gives one element, not zero, for an empty bin
        point_sums = np.add.reduceat(values, self.edge_points, axis=1)[:, :-1] * has_points
        edge_corrections = (values.take(self.stencil_points, axis=1, mode="clip") * self.stencil_weights).sum(axis=2)
        return point_sums + np.diff(edge_corrections, axis=1)

    def compute_mean(self, values: np.ndarray) -> np.ndarray:
        """Return the mean of each bin, or NaN if it has fewer than two observed samples."""
        is_valid = (self.sample_counts > 0) & (self.total_weights > 0)
        return self._compute_sum(values) / np.where(is_valid, self.total_weights, np.nan)

    def compute_variance(self, values: np.ndarray) -> np.ndarray:
        """Return the sample variance of each bin, by the two-pass formula if `values` are in double precision."""
        mean = self.compute_mean(values)
        if values.dtype == np.float64:
            bin_means = np.c_[np.nan_to_num(mean), np.zeros(len(mean))]
            point_means = np.repeat(bin_means, np.r_[np.diff(self.edge_points), 1], axis=1)
            deviations = values[:, : self.edge_points[-1] + 1] - point_means
            variance = self.compute_mean(np.pad(deviations**2, ((0, 0), (0, values.shape[1] - deviations.shape[1]))))
        else:
            variance = self.compute_mean(values * values) - mean**2
        return variance.clip(min=0) * self.sample_counts / (self.sample_counts - 1)


def _compute_observed_fractions(
    cumulative_observed: np.ndarray, samples_per_point: float, point_count: int
) -> np.ndarray:
    """Return the fraction of the samples that each point represents that were observed."""
    bounds = np.rint(np.arange(point_count + 1) * samples_per_point).astype(int)
    bounds = np.minimum(bounds, len(cumulative_observed) - 1)
    sample_counts = np.diff(bounds)
    observed_counts = np.diff(cumulative_observed[bounds])
    return np.divide(observed_counts, sample_counts, out=np.ones(point_count, np.float32), where=sample_counts > 0)


def _compute_edge_stencils(edge_positions: np.ndarray, samples_per_point: float) -> np.ndarray:
    """Return the quadrature weights, shape (edges, 3), of the partial sum from the last whole point to each edge.

    They integrate the parabola through three points, which are centred on the edge's point unless that is the first.
    """
    edge_points = edge_positions.astype(int)
    fraction = edge_positions - edge_points
    # The Euler–Maclaurin correction for the difference between a sum over points and a sum over samples.
    correction = (1 - samples_per_point**-2) / 24
    is_first = edge_points == 0
    linear = np.where(is_first, fraction**2 - 3 * fraction, fraction**2 - fraction) / 2 + correction
    quadratic = np.where(
        is_first,
        ((fraction - 1.5) ** 3 + 3.375) / 3 + correction * (2 * fraction - 3),
        ((fraction - 0.5) ** 3 + 0.125) / 3 + correction * (2 * fraction - 1),
    )
    return np.stack([(quadratic - linear) / 2, fraction - quadratic, (quadratic + linear) / 2], axis=1)


def _compute_daily_statistic(
    name: str, coefficients: np.ndarray, power: np.ndarray, day_averager: _BinAverager
) -> np.ndarray:
    """Compute a daily mean or variance of amplitude |W|, power |W|² or phase (Beale et al. 2026, section 2.2.2)."""
    quantity, _, statistic = name.rpartition("_")
    match quantity:
        case "phase":
            values = np.angle(coefficients)
        case "amplitude":
            values = np.sqrt(power)
        case "power":
            values = power
        case _:  # power_squared
            values = power**2
    if statistic == "variance":
        return day_averager.compute_variance(values)
    mean = day_averager.compute_mean(values)
    return mean if quantity == "phase" else mean.clip(min=0)
