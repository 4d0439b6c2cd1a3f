"""Figures of visits to zones, moves between zones, and long-distance travel."""

import numpy as np
import pandas as pd
from matplotlib.collections import PolyCollection
from matplotlib.dates import date2num
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from finpath import style
from finpath.report.figures.basemap import Basemap, GridWindow
from finpath.report.figures.panels import Line, Panel

MIN_MIGRATION_KM = 10
_MAX_COLOURED_SERIES = 7
_MAX_ARROWS = 60
_MAX_VECTOR_BARS = 5000
_OTHER_ZONE_COLOUR = "#999999"


def plot_visits(basemap: Basemap, visits: pd.DataFrame) -> Figure:
    """Plot a row of visits for each animal.

    The most visited zones have their own colours, which are those of the maps if no two of these are equal.
    """
    zones = visits.groupby("zone")["hours_inside"].sum().nlargest(_MAX_COLOURED_SERIES).index
    zone_colours = basemap.get_zone_legend(np.flatnonzero(np.isin(basemap.zone_names, zones)))
    if not zone_colours:
        zone_colours = {zone: style.get_series_colour(zone_number) for zone_number, zone in enumerate(zones, 1)}
    row_indices, animals = pd.factorize(visits["animal"])
    figure, [ax] = style.create_figure(style.compute_figure_height(len(animals), 0.28) + 0.3)
    start = date2num(visits["arrival"].to_numpy())
    end = date2num(visits["departure"].to_numpy())
    # A minimum width keeps the shortest visit visible.
    end = np.maximum(end, start + max(end.max() - start.min(), 0.01) / 500)

    # A long track has thousands of visits, so bars that coincide at a width of 1,000 pixels are drawn once.
    start_pixels, end_pixels = (((x - start.min()) / (end.max() - start.min()) * 1000).round() for x in (start, end))
    bar_keys = visits[["animal", "zone", "timing"]].assign(start=start_pixels, end=end_pixels)
    is_distinct = ~bar_keys.duplicated().to_numpy()
    visits = visits[is_distinct]
    row_indices = row_indices[is_distinct]
    start = start[is_distinct]
    end = end[is_distinct]

    half_height = np.where(visits["timing"] == "timed", 0.38, 0.12)
    top = row_indices - half_height
    bottom = row_indices + half_height
    vertices = np.array([(start, top), (end, top), (end, bottom), (start, bottom)]).transpose(2, 0, 1)
    bar_colours = visits["zone"].map(zone_colours).fillna(_OTHER_ZONE_COLOUR).to_numpy()
    longest_first = np.argsort(start - end, kind="stable")
    bars = PolyCollection(list(vertices[longest_first]), facecolors=list(bar_colours[longest_first]), lw=0)
    bars.set_rasterized(len(visits) > _MAX_VECTOR_BARS)
    ax.add_collection(bars)
    ax.autoscale_view()
    style.set_row_labels(ax, list(animals))
    style.format_date_axis(ax)
    entries = {style.format_label(zone): Patch(color=colour) for zone, colour in zone_colours.items()}
    if _OTHER_ZONE_COLOUR in bar_colours:
        entries["Other zones"] = Patch(color=_OTHER_ZONE_COLOUR)
    style.add_legend(figure, entries)
    return figure


def build_moves_panel(basemap: Basemap, move_counts: pd.Series) -> Panel:
    """Build the map of `move_counts`, which is indexed by origin and destination zone, in descending priority."""
    move_counts = move_counts[:_MAX_ARROWS]
    anchor_by_zone = dict(zip(basemap.zone_names, basemap.zone_anchors, strict=True))
    arrows = np.array([[anchor_by_zone[zone] for zone in zone_pair] for zone_pair in move_counts.index])
    widths = 0.5 + 2 * np.sqrt(move_counts.to_numpy() / move_counts.max())
    lines = [
        Line("Moves (thicker for more)", style.TEXT_COLOUR, round(width, 1), [end_points], is_arrow=True)
        for end_points, width in zip(arrows, widths, strict=True)
    ]
    x, y = arrows.reshape(-1, 2).T
    detecting = basemap.receivers[basemap.receivers["heard"]]
    window = GridWindow.from_mask(basemap.get_cell_mask(x, y) | basemap.get_cell_mask(detecting["x"], detecting["y"]))
    return Panel(window, basemap.receivers[:0], lines=lines)


def plot_travel(travel: pd.DataFrame) -> Figure:
    """Plot each animal's distance from its start, and its latitude, against time.

    Lines are dotted through absences and unsolved gaps. With many animals the intervals would overlap, and are omitted.
    """
    figure, (distance_ax, latitude_ax) = style.create_figure(4.8, 2, sharex=True)
    has_few_animals = travel["animal"].nunique() <= _MAX_COLOURED_SERIES
    entries = {}
    for series_number, (animal, rows) in enumerate(travel.groupby("animal", sort=False), 1):
        colour = style.get_series_colour(series_number) if has_few_animals else style.BLUE
        times = rows["time"].to_numpy()
        # NaN is inserted between segments to break the solid line.
        breaks = np.flatnonzero(np.diff(rows["stretch"])) + 1
        x = np.insert(times, breaks, times[breaks])
        for ax, column, limit_prefix in ((distance_ax, "distance_km", "distance"), (latitude_ax, "lat", "lat")):
            estimate, lower, upper = (
                np.insert(values.to_numpy(), breaks, np.nan)
                for values in (
                    rows[column].mask(rows["absent"]),
                    rows[f"{limit_prefix}_lower"],
                    rows[f"{limit_prefix}_upper"],
                )
            )
            ax.plot(times, rows[column], color=colour, lw=0.9 if has_few_animals else 0.5, ls="dotted")
            if has_few_animals:
                ax.fill_between(x, lower, upper, color=colour, alpha=0.18, lw=0)
                ax.plot(x, estimate, color=colour, lw=1.3, marker=".", ms=1.5)
            else:
                ax.plot(x, estimate, color=colour, lw=0.6, marker=".", ms=0)
        entries[style.format_label(animal) if has_few_animals else "An animal"] = Line2D([], [], color=colour)
    distance_ax.set_ylabel("Through water from its\nfirst position (km)")
    latitude_ax.set_ylabel("Latitude (°N)")
    style.format_date_axis(latitude_ax)
    if travel["absent"].any() or travel["stretch"].max() > 1:
        label = "Absence" if travel["absent"].any() else "Unknown time"
        entries[label] = Line2D([], [], color=style.TEXT_COLOUR, lw=0.9, ls="dotted")
    style.add_legend(figure, entries)
    return figure
