"""Plot means with confidence intervals, and save figures in the project's style."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import matplotlib.style
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from finpath import style
from finpath.files import write_atomically

_DPI = 200


def save_figure(create_figure: Callable[[], Figure], path: Path, labels: Iterable[str] = ()) -> None:
    """Create a figure under the project's Matplotlib style, and write it atomically.

    Args:
        create_figure: Function that returns the figure.
        path: Output file.
        labels: User-supplied text that appears in the figure, used to select fonts.
    """
    with matplotlib.style.context(["default", style.get_rc_params(labels)]), write_atomically(path) as temporary_path:
        create_figure().savefig(temporary_path, dpi=_DPI)


def plot_intervals(ax: Axes, summary: pd.DataFrame, y_positions: ArrayLike, **marker_style: Any) -> None:
    """Plot each mean as a marker on a horizontal error bar.

    Args:
        ax: Axes to draw on.
        summary: Columns mean, lower and upper.
        y_positions: Vertical position of each row of `summary`, shape (rows,).
        **marker_style: Arguments for `Axes.plot`. `color` is required.
    """
    ax.hlines(y_positions, summary["lower"], summary["upper"], color=marker_style["color"], lw=1)
    marker_style = {"ls": "", "marker": "o", "ms": 3.5, **marker_style}
    ax.plot(summary["mean"], y_positions, **marker_style)
