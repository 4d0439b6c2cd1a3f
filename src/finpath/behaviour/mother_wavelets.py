"""Mother wavelets, represented by their frequency responses."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
lazy import pywt

from finpath.errors import InputError


@dataclass(frozen=True)
class MotherWavelet:
    """A wavelet's frequency response, and its effective support in frequency and time."""

    frequency_response: Callable[[np.ndarray], np.ndarray]
    """A function of normalised frequency (frequency × period). Its magnitude has a maximum of 1 at 1."""
    cutoff_frequency: float
    """The normalised frequency above which the response is negligible."""
    support_periods: float
    """The number of periods from its centre beyond which the wavelet is negligible."""


def compute_morlet_response(normalised_frequency: np.ndarray) -> np.ndarray:
    """Compute the frequency response of the Morlet wavelet of Beale et al. (2026, section 2.2.2).

    It is exp(−(sω − ω₀)² / 2) with ω₀ = 6 and scale s = ω₀ × period / 2π, as in WaveletComp. `normalised_frequency` is
    frequency × period.
    """
    return np.exp(-18 * (normalised_frequency - 1) ** 2)


def build_mother_wavelet(name: str) -> MotherWavelet:
    """Build `morlet`, or a continuous wavelet by its name in PyWavelets. Any other name raises InputError."""
    if name == "morlet":
        return MotherWavelet(compute_morlet_response, cutoff_frequency=2, support_periods=6)
    return _build_from_pywavelets(name)


def _build_from_pywavelets(name: str) -> MotherWavelet:
    """Take only the wavelet function from PyWavelets, whose own transform loses power at short periods.

    Using only positive frequencies makes a real wavelet analytic, so that its amplitude is an envelope.
    """
    try:
        wavelet, times = pywt.ContinuousWavelet(name).wavefun(level=12)
    except ValueError as error:
        raise InputError(f"behaviour.wavelet: PyWavelets has no {name!r}: {error}") from None
    fft_size = 64 * len(wavelet)
    frequencies = np.fft.rfftfreq(fft_size, times[1] - times[0])
    # A complex wavelet may have its energy at positive or at negative frequencies.
    spectra = [np.fft.fft(variant, fft_size)[: len(frequencies)] for variant in (wavelet, np.conj(wavelet))]
    spectrum = max(spectra, key=lambda values: np.abs(values).max()) * np.exp(-2j * np.pi * frequencies * times[0])
    peak_index = np.abs(spectrum).argmax()
    if peak_index == 0:
        raise InputError(f"behaviour.wavelet: {name!r} does not oscillate; give it a higher centre frequency")
    normalised_frequencies = frequencies / frequencies[peak_index]
    response = np.conj(spectrum) / np.abs(spectrum[peak_index])
    return MotherWavelet(
        lambda frequency: np.interp(frequency, normalised_frequencies, response, right=0),
        cutoff_frequency=max(2, normalised_frequencies[np.abs(response) > 1e-4].max()),
        support_periods=max(6, np.abs(times).max() * frequencies[peak_index]),
    )
