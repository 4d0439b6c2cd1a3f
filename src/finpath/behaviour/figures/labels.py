"""Labels, legends and period axes that the behaviour figures share."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from finpath import style
from finpath.behaviour.result import Classification

_TICK_LABELS_BY_MINUTES = {
    1 / 6: "10 s", 1: "1 min", 5: "5 min", 15: "15 min", 60: "1 h", 180: "3 h", 360: "6 h", 720: "12 h",
    1440: "24 h", 4320: "3 d", 14400: "10 d",
}  # fmt: skip


def build_cluster_labels(result: Classification) -> dict[int, str]:
    """Return each cluster's label by number. A name that the user gave is prefixed with the number."""
    return {
        cluster_id: name if name == f"cluster {cluster_id}" else f"{cluster_id}: {style.format_label(name)}"
        for cluster_id, name in zip(result.clusters.cluster, result.clusters.name, strict=True)
    }


def add_cluster_legend(figure: Figure, result: Classification, *, include_unclassified: bool = False) -> None:
    """Add a legend of the clusters' colours below the figure."""
    entries = {
        label: Patch(color=style.get_series_colour(cluster_id))
        for cluster_id, label in build_cluster_labels(result).items()
    }
    if include_unclassified:
        entries["unclassified"] = Patch(color=style.UNCLASSIFIED_COLOUR)
    style.add_legend(figure, entries)


def get_power_unit_suffix(result: Classification) -> str:
    """Return the unit to append to a label for wavelet power. It is empty if power is relative to each record."""
    return " (m²)" if result.classifier.measures.wavelet_scale == "metres" else ""


def format_period_axis(ax: Axes, periods_minutes: np.ndarray, axis_name: str = "x") -> None:
    """Make an axis logarithmic over a range of periods, with ticks at round durations.

    Args:
        ax: The axes to change.
        periods_minutes: The periods, ascending.
        axis_name: `x` or `y`.
    """
    lower = periods_minutes[0] / 1.03
    upper = periods_minutes[-1] * 1.03
    ticks = {minutes: label for minutes, label in _TICK_LABELS_BY_MINUTES.items() if lower <= minutes <= upper}
    if not ticks:
        ticks = {lower: f"{lower:.3g} min"}
    ax.set(**{f"{axis_name}scale": "log", f"{axis_name}label": "Period"})
    axis = ax.xaxis if axis_name == "x" else ax.yaxis
    axis.set_ticks(list(ticks), list(ticks.values()))
    axis.set_ticks([], minor=True)
    ax.set(**{f"{axis_name}lim": (lower, upper)})
