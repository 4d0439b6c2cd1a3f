"""Colours, fonts, axes and label formatting that all figures share."""

import math
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

import numpy as np
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure

PAGE_WIDTH_INCHES = 7.0
"""The full width of a journal page."""
TEXT_COLOUR = "#22282e"
LIGHT_GREY = "#d5d9dd"
# Okabe and Ito's palette, then Paul Tol's muted palette. Both are safe for colour-blind readers.
COLOURS = (
    "#E69F00", "#0072B2", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#000000", "#F0E442",
    "#332288", "#882255", "#999933", "#44AA99", "#AA4499", "#117733", "#CC6677",
)  # fmt: skip
ORANGE, BLUE, GREEN, PINK, SKY_BLUE, RED = COLOURS[:6]
UNCLASSIFIED_COLOUR = "#C8C8C8"
_DEFAULT_FONT = "DejaVu Sans"
_MAX_ROW_LABELS = 200
_LABELLED_ROW_INCHES = 0.125


def get_rc_params(names: Iterable[str]) -> dict[str, Any]:
    """Return the Matplotlib settings for finpath's figures.

    Args:
        names: User-supplied names that the figures may show.

    Returns:
        rcParams whose font list includes the installed fallback fonts that `names` need.
    """
    fallback_fonts = {_find_font(character) for character in set("".join(names))} - {None, _DEFAULT_FONT}
    return {
        "font.family": [_DEFAULT_FONT, *sorted(map(str, fallback_fonts))],
        "font.size": 8.5,
        "axes.titlesize": 9,
        "axes.titlelocation": "left",
        "legend.frameon": False,
    }


def get_series_colour(series_number: int) -> str:
    """Return the colour of a cluster, group or other series.

    Args:
        series_number: Number of the series, counted from 1. The palette repeats.

    Returns:
        A hexadecimal RGB colour.
    """
    return COLOURS[(series_number - 1) % len(COLOURS)]


def format_label(name: object, max_length: int = 26) -> str:
    """Format a user-supplied name for display in a figure.

    Args:
        name: The name, which is converted to a string.
        max_length: Number of characters above which the middle of the name is elided.

    Returns:
        Text that Matplotlib does not parse as mathtext. A character that no installed font has is replaced by its
        code point.
    """
    text = " ".join(str(name).split())
    if len(text) > max_length:
        # Names often differ only at the end.
        text = f"{text[: max_length - 10]}…{text[-9:]}"
    text = "".join(character if _find_font(character) else f"<U+{ord(character):04X}>" for character in text)
    return text.replace("$", r"\$")


@cache
def _find_font(character: str) -> str | None:
    """Return the first installed font family that has a glyph for `character`, or None."""
    installed_fonts = font_manager.fontManager.ttflist
    regular_families = {font.name for font in installed_fonts if font.style == "normal" and font.weight == 400}
    # Matplotlib's Last Resort font has a placeholder box for every character.
    fallback_families = sorted(family for family in regular_families if not family.startswith("Last Resort"))
    for family in (_DEFAULT_FONT, *fallback_families):
        if ord(character) in _get_code_points(family):
            return family
    return None


@cache
def _get_code_points(family: str) -> frozenset[int]:
    font_path = font_manager.findfont(font_manager.FontProperties(family=[family]))
    return frozenset(font_manager.get_font(font_path).get_charmap())


def create_figure(height: float, rows: int = 1, columns: int = 1, **options: Any) -> tuple[Figure, np.ndarray]:
    """Create a page-wide figure with a grid of axes.

    Args:
        height: Height of the figure in inches.
        rows: Number of rows of axes.
        columns: Number of columns of axes.
        **options: Keyword arguments for `Figure.subplots`.

    Returns:
        The figure, and its axes in row-major order with shape (rows * columns,).
    """
    figure = Figure((PAGE_WIDTH_INCHES, height), layout="constrained")
    axes = figure.subplots(rows, columns, squeeze=False, **options).ravel()
    for ax in axes:
        ax.spines[["top", "right"]].set_visible(False)
    return figure, axes


def compute_figure_height(row_count: int, row_inches: float = 0.2) -> float:
    """Compute the height of a plot with labelled rows.

    Args:
        row_count: Number of rows.
        row_inches: Preferred height of a row.

    Returns:
        Height in inches. It exceeds 9 only if the row labels would otherwise overlap.
    """
    preferred_height = min(1.1 + row_inches * row_count, 9)
    min_height = 1.1 + _LABELLED_ROW_INCHES * min(row_count, _MAX_ROW_LABELS)
    return max(preferred_height, min_height)


def set_row_labels(ax: Axes, names: Sequence[object]) -> None:
    """Label the rows of a plot, with row 0 at the top.

    Args:
        ax: Axes whose y values are row indices.
        names: Name of each row. If there are too many to read, an evenly spaced subset is shown.
    """
    labelled_rows = range(0, len(names), math.ceil(len(names) / _MAX_ROW_LABELS))
    labels = [format_label(names[row]) for row in labelled_rows]
    ax.set_yticks(labelled_rows, labels, fontsize=8.5 if len(names) <= 35 else 7.5)
    ax.set_ylim(len(names) - 0.4, -0.6)


def format_date_axis(ax: Axes, max_ticks: int = 9) -> None:
    """Give the x axis concise date ticks.

    Args:
        ax: Axes whose x values are times.
        max_ticks: Maximum number of ticks.
    """
    locator = AutoDateLocator(minticks=max_ticks // 3, maxticks=max_ticks)
    ax.xaxis.set_major_locator(locator)
    ax.xaxis.set_major_formatter(ConciseDateFormatter(locator))


def add_legend(figure: Figure, entries: dict[str, Any]) -> None:
    """Add a legend below a figure, in as many columns as fit.

    Args:
        figure: A figure with constrained layout.
        entries: Legend handles by label.
    """
    column_count = max(2, min(6, 100 // (8 + max(map(len, entries)))))
    figure.legend(list(entries.values()), list(entries), loc="outside lower center", ncols=column_count, frameon=False)
