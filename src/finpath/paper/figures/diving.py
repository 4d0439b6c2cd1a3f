"""Plot figure 8 of Beale et al. (2026). Its other figures come from `finpath.behaviour.figures`."""

import numpy as np
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

from finpath import style
from finpath.behaviour.features import compute_features
from finpath.behaviour.figures.labels import format_period_axis
from finpath.behaviour.records import read_records
from finpath.behaviour.result import Classification
from finpath.behaviour.wavelets import compute_wavelet_periods
from finpath.paper.context import CaseStudyRun

_THINNED_INTERVAL_SECONDS = (300, 900, 1800)


def plot_thinned_records(run: CaseStudyRun, result: Classification) -> Figure:
    """Plot the day with the highest vertical speed, and the record's spectrogram, at each sampling interval."""
    settings = run.config.behaviour
    assert settings is not None
    original_seconds = int(result.records["interval"].iloc[0])
    [record] = read_records(run.results_directory / "study", result.records["animal"], settings)
    statistics = result.depth_statistics
    fastest_date = statistics.loc[statistics["speed_mean"].idxmax(), "date"]
    day = result.days[result.days["date"] == fastest_date].iloc[0]

    figure, axes = style.create_figure(7, 4, 2, sharex="col", sharey="col", width_ratios=(2, 3))
    depth_axes, spectrogram_axes = axes.reshape(-1, 2).T
    all_period_minutes = compute_wavelet_periods(settings, original_seconds) / 60
    intervals_seconds = (original_seconds, *_THINNED_INTERVAL_SECONDS)
    power_norm = None
    for depth_ax, spectrogram_ax, seconds in zip(depth_axes, spectrogram_axes, intervals_seconds, strict=True):
        features = compute_features(record, settings, seconds)
        series = features.series[features.series["time"].between(day["start"], day["end"])]
        hours = (series["time"] - day["start"]) / np.timedelta64(1, "h")
        depth_ax.plot(hours, series["depth"], color=style.BLUE, lw=0.7)
        depth_ax.set(title=f"Every {seconds // 60} min", ylabel="Depth (m)", xticks=range(0, 25, 6))

        power = features.spectrogram.drop(columns=["start", "end"]).to_numpy()
        if power_norm is None:
            # All panels use the colour scale of the original record.
            power_norm = LogNorm(*np.nanquantile(power[power > 0], [0.1, 0.995]))
        days = (features.spectrogram["start"] - features.spectrogram["start"].iloc[0]) / np.timedelta64(1, "D")
        period_minutes = compute_wavelet_periods(settings, seconds) / 60
        mesh = spectrogram_ax.pcolormesh(days, period_minutes, power.T, norm=power_norm, rasterized=True)
        format_period_axis(spectrogram_ax, all_period_minutes, "y")
    depth_axes[0].invert_yaxis()
    depth_axes[-1].set_xlabel(f"Hour of {day['date']}")
    spectrogram_axes[-1].set_xlabel("Day")
    figure.colorbar(mesh, ax=list(spectrogram_axes), label="Power", shrink=0.5)
    return figure
