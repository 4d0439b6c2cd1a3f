"""Sets of utilisation maps, as the figures of animals, of the population and of behaviours all use them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import batched
from typing import NamedTuple

from finpath.report.figures.basemap import Basemap
from finpath.report.figures.panels import MAX_PANELS, Panel, align_panels, find_close_ups, read_utilisation_panel
from finpath.report.formatting import MIN_REPORTED_FRACTION, format_count, format_days, format_percent, format_period
from finpath.report.run_results import Row, RunResults


class MapSpec(NamedTuple):
    """A set of maps whose panels are built when it is drawn."""

    name: str
    title: str
    caption: str
    build_panels: Callable[[], Sequence[Panel]]


def read_aligned_panels(results: RunResults, basemap: Basemap, map_rows: list[Row], titles: list[str]) -> list[Panel]:
    """Read the maps that `map_rows` describe, and give them a shared window."""
    panels = [read_utilisation_panel(results, basemap, row, title) for row, title in zip(map_rows, titles, strict=True)]
    return align_panels(panels)


def plan_overall_maps(panel: Panel, title: str, caption: str) -> Iterator[MapSpec]:
    """Yield the map of a full record, and close-ups of its core if it needs them."""
    assert panel.classes is not None
    close_ups = find_close_ups(panel.classes, panel.window)
    yield MapSpec("map", title, caption, lambda: [replace(panel, close_ups=close_ups)])
    if close_ups:
        close_up_panels = [
            replace(panel, window=window, title=f"Box {box_number}", overview=panel.window)
            for box_number, window in enumerate(close_ups, 1)
        ]
        yield MapSpec(
            "close_ups",
            "The most used water, close up",
            "These are the numbered boxes on the map.",
            lambda: close_up_panels,
        )


def plan_period_maps(results: RunResults, basemap: Basemap, map_rows: list[Row]) -> Iterator[MapSpec]:
    """Yield each page of maps of named periods, and of months if there are at least two."""
    for kind, min_count in (("period", 1), ("month", 2)):
        rows = [row for row in map_rows if row["kind"] == kind]
        if len(rows) < min_count:
            continue
        if kind == "month":
            rows.sort(key=lambda row: row["name"])
        for page, page_rows in enumerate(batched(rows, MAX_PANELS, strict=False), 1):
            titles = [f"{format_period(kind, row['name'])}\n{describe_sample_size(row)}" for row in page_rows]
            yield MapSpec(
                f"{kind}s" if page == 1 else f"{kind}s_{page}",
                f"Use in each {kind}" + (", continued" if page > 1 else ""),
                f"Each map shares out the mapped time of its own {kind}, however short that was, and marks the "
                "receivers of that time. A thumbnail shows where a closer view lies.",
                partial(read_aligned_panels, results, basemap, list(page_rows), titles),
            )


def describe_sample_size(map_row: Row) -> str:
    """Describe the number of animals in a population map, or the time in an animal's map."""
    if not map_row["animal"]:
        return format_count(int(map_row["animals"]), "animal")
    text = format_days(map_row["mapped_days"])
    if map_row["share_off_grid"] >= MIN_REPORTED_FRACTION:
        text += f", {format_percent(map_row['share_off_grid'])} off the map"
    return text


def describe_off_grid_time(map_row: Row) -> str:
    """Return a sentence to append to a caption, or "" if the time off the grid is negligible."""
    fraction = map_row["share_off_grid"]
    if fraction >= MIN_REPORTED_FRACTION:
        return f" It leaves out the {format_percent(fraction)} of the time that was spent off the map."
    return ""
