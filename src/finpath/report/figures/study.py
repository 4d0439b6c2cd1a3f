"""The figures that combine all animals of a study."""

from dataclasses import replace
from datetime import timedelta
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from finpath.config.spaceuse import Figures
from finpath.files import make_directory_name
from finpath.report.comparisons import select_most_used_zones, select_reportable_pairs
from finpath.report.figures import detections, movement, passage, space_use, validation
from finpath.report.figures.basemap import Basemap, GridWindow, read_basemap
from finpath.report.figures.encoding import encode_site
from finpath.report.figures.panels import (
    MAX_PANELS,
    build_bathymetry_panel,
    read_utilisation_panel,
)
from finpath.report.figures.utilisation import (
    describe_off_grid_time,
    describe_sample_size,
    plan_overall_maps,
    plan_period_maps,
    read_aligned_panels,
)
from finpath.report.figures.writer import FigureWriter
from finpath.report.run_results import RunResults
from finpath.report.visits import MIN_LIKELY_MOVES, select_likely_visits, sum_moves
from finpath.results import schema
from finpath.spaceuse.sample_size import has_insufficient_data
from finpath.study.store import read_animal, read_habitat

type TimeRange = tuple[np.datetime64, np.datetime64]

_WEIGHTING_NOTE = "Very short records count for less."


def draw_study_figures(
    results: RunResults,
    mobility: float | None,
    time_step: timedelta,
    output_directory: Path,
    config: Figures | None = None,
) -> FigureWriter:
    """Draw the study's maps and plots, and encode the layers that all maps share.

    Args:
        results: The run's results.
        mobility: Maximum distance per time step in metres, if it is configured.
        time_step: Length of a time step.
        output_directory: The directory under which `figures/` is written.
        config: Which figures to save for print.

    Returns:
        The writer, which holds the fragment of the page and any failures.
    """
    site = results.site
    animals = results.index.animals
    has_detections = np.zeros(len(site.deployments), bool)
    for animal in animals:
        has_detections[read_animal(results.study_directory, animal.name).detections["deployment"]] = True
    times = [
        np.datetime64(time.removesuffix("Z")) for animal in animals for time in (animal.first, animal.last) if time
    ]
    time_range = (min(times), max(times)) if times else None
    receivers = Basemap.from_site(site, None, has_detections, time_range).receivers
    basemap = replace(read_basemap(results), receivers=receivers)

    writer = FigureWriter(output_directory, _list_user_names(results, basemap), config)
    writer.fragment.site = encode_site(basemap, site)
    _add_site_maps(writer, results, basemap)
    _add_population_maps(writer, results, basemap)
    _add_passage_plots(writer, results)
    _add_residency_plots(writer, results)
    _add_comparison_plots(writer, results)
    _add_movement_figures(writer, results, basemap)
    _add_detection_plots(writer, results)
    _add_array_plots(writer, results, time_range, mobility, time_step)
    _add_validation_plots(writer, results)
    return writer


def _list_user_names(results: RunResults, basemap: Basemap) -> list[str]:
    """List every user-supplied name that the figures may show."""
    names = [animal.name for animal in results.index.animals]
    names += basemap.zone_names
    if habitat := read_habitat(results.study_directory):
        names += habitat.names
    names += [str(name) for column in ("station", "receiver") for name in results.site.deployments[column].unique()]
    names += [row["name"] + row["grouping"] for row in results.select_records(schema.MAPS, animal="")]
    return names


def _exclude_animals(table: pd.DataFrame, animals: set[str], columns: tuple[str, ...] = ("animal",)) -> pd.DataFrame:
    """Drop the rows that have one of `animals` in any of `columns`."""
    if len(table) == 0:
        return table
    return table[~table[list(columns)].isin(animals).any(axis=1)]


def _add_site_maps(writer: FigureWriter, results: RunResults, basemap: Basemap) -> None:
    receiver_cells = basemap.get_cell_mask(basemap.receivers["x"], basemap.receivers["y"])
    window = GridWindow.from_mask(receiver_cells if receiver_cells.sum() > 1 else basemap.grid.water)
    writer.add_maps(
        "array",
        "data",
        "The study area",
        "The receivers that were in the water while animals were tracked.",
        basemap,
        lambda: [build_bathymetry_panel(basemap, window)],
        is_primary=True,
    )


def _add_population_maps(writer: FigureWriter, results: RunResults, basemap: Basemap) -> None:
    map_rows = results.select_records(schema.MAPS, animal="", algorithm=schema.PREFERRED_ALGORITHM)
    if not map_rows:
        map_rows = results.select_records(schema.MAPS, animal="", algorithm="coa")
    overall_row = next((row for row in map_rows if row["kind"] == "whole"), None)
    if overall_row is None:
        return
    group_rows = [row for row in map_rows if row["kind"] == "group"]
    # A map that pools species describes none of them, so the maps by species replace it in the first section.
    has_several_species = sum(row["grouping"] == "species" for row in group_rows) > 1

    title = "Where the animal spent its time"
    caption = f"Darker water was used more.{describe_off_grid_time(overall_row)}"
    if overall_row["animals"] > 1:
        title = "Where the animals spent their time"
        species_note = ", of several species" if has_several_species else ""
        caption += f" It joins the maps of {overall_row['animals']:.0f} animals{species_note}. {_WEIGHTING_NOTE}"
    section = "space" if has_several_species else "answers"
    for spec in plan_overall_maps(read_utilisation_panel(results, basemap, overall_row), title, caption):
        name = f"population_{spec.name}"
        writer.add_maps(name, section, spec.title, spec.caption, basemap, spec.build_panels, is_primary=True)

    period_rows = [
        row for row in map_rows if row["kind"] in ("month", "period") and not has_insufficient_data(row["mapped_days"])
    ]
    # Unless some period has several animals, these would only repeat the animals' own maps.
    if any(row["animals"] > 1 for row in period_rows):
        for spec in plan_period_maps(results, basemap, period_rows):
            writer.add_maps(f"population_{spec.name}", "space", spec.title, spec.caption, basemap, spec.build_panels)

    for grouping in dict.fromkeys(row["grouping"] for row in group_rows):
        rows = [row for row in group_rows if row["grouping"] == grouping]
        largest_groups = sorted(rows, key=lambda row: -row["animals"])[:MAX_PANELS]
        titles = [f"{row['name']}\n{describe_sample_size(row)}" for row in largest_groups]
        caption = _WEIGHTING_NOTE
        if len(rows) > len(largest_groups):
            caption += f" These are the largest of {len(rows)} groups."
        writer.add_maps(
            f"population_by_{make_directory_name(grouping)}",
            "answers" if has_several_species and grouping == "species" else "groups",
            f"Where the animals spent their time, by {grouping}",
            caption,
            basemap,
            partial(read_aligned_panels, results, basemap, largest_groups, titles),
            is_primary=True,
        )


def _add_passage_plots(writer: FigureWriter, results: RunResults) -> None:
    estimates = results.read_table(schema.PASSAGE)
    if len(estimates) == 0:
        return
    writer.add_plot(
        "passage",
        "passage",
        "Survival and detection, gate by gate",
        "A dot is the best estimate, and a line its 95% interval. Where there is none, a triangle marks the share "
        "that is known to have got that far.",
        partial(passage.plot_survival, estimates),
    )
    gates = list(estimates["gate"][estimates["group"] == ""])
    writer.add_plot(
        "passage_times",
        "timing",
        "When they passed",
        "Each dot is an animal's first detection at a gate, and each line one animal.",
        partial(passage.plot_arrival_times, results.read_table(schema.PASSAGE_TIMES), gates),
    )


def _add_movement_figures(writer: FigureWriter, results: RunResults, basemap: Basemap) -> None:
    if len(visits := select_likely_visits(results)):
        writer.add_plot(
            "visits",
            "zones",
            "Visits to zones",
            "Each bar is a visit that is more likely than not. A thin bar is a window: the animal probably came, at an "
            "unknown time within it.",
            partial(movement.plot_visits, basemap, visits),
        )
    if len(moves := sum_moves(results)):
        likely_moves = moves["moves"][moves["moves"] >= MIN_LIKELY_MOVES]
        writer.add_maps(
            "moves",
            "moves",
            "The network of moves",
            "The likely moves. Arrows join the zones' middles, and are not the routes taken.",
            basemap,
            lambda: [movement.build_moves_panel(basemap, likely_moves)],
            is_primary=True,
        )
    if len(travel := results.read_table(schema.TRAVEL)):
        is_migrant = travel.groupby("animal")["distance_km"].transform("max") > movement.MIN_MIGRATION_KM
        if is_migrant.any():
            writer.add_plot(
                "travel",
                "journeys",
                "Long journeys",
                f"The animals that went over {movement.MIN_MIGRATION_KM} km from their start. Any bands are 95% "
                "intervals. A line stops where the animal was probably lost or off the map.",
                partial(movement.plot_travel, travel[is_migrant]),
            )


def _add_residency_plots(writer: FigureWriter, results: RunResults) -> None:
    zones = select_most_used_zones(results)
    if not zones:
        return
    excluded_animals = results.insufficient_for_residency
    residency = _exclude_animals(results.select_preferred_rows(schema.RESIDENCY), excluded_animals)
    if len(residency) == 0:
        return
    writer.add_plot(
        "residency",
        "zones",
        "Time in the most used zones",
        "A dot is the best estimate, and a line its 95% interval.",
        partial(space_use.plot_residency, residency, zones),
    )
    by_period = _exclude_animals(results.select_preferred_rows(schema.RESIDENCY_BY_TIME), excluded_animals)
    if len(by_period):
        by_period = by_period[by_period.groupby("kind")["name"].transform("nunique") > 1]
    if len(by_period):
        population_means = results.read_table(schema.POPULATION_RESIDENCY)
        writer.add_plot(
            "residency_by_time",
            "zones",
            "Time in zones, through the day and the year",
            "Each small dot is an animal. A diamond is their mean, with a 95% interval for the population that "
            "they came from. Day runs from sunrise to sunset.",
            partial(space_use.plot_residency_by_period, by_period, population_means, zones),
        )


def _add_comparison_plots(writer: FigureWriter, results: RunResults) -> None:
    excluded_animals = results.insufficient_for_maps
    overlap = results.select_rows(schema.OVERLAP, kind="animals")
    if len(overlap := _exclude_animals(overlap, excluded_animals, ("name", "other"))):
        writer.add_plot(
            "overlap",
            "space",
            "Overlap between animals",
            "From 0, for no water in common, to 1, for the same use, at any time. Below the diagonal it is measured "
            "between their maps, which doubt makes wider; above it, between their drawn paths.",
            partial(space_use.plot_overlap, overlap),
        )
    if len(habitat_use := _exclude_animals(results.read_table(schema.HABITAT), excluded_animals)):
        writer.add_plot(
            "habitat",
            "space",
            "Habitat used against habitat available",
            "Each dot is one animal by one method, with its 95% interval where there is one. A dot beyond the end of "
            "the grey bar means that the habitat was used more than its extent explains. "
            f"At most the {space_use.MAX_HABITATS} largest or most used are shown.",
            partial(space_use.plot_habitat_use, habitat_use),
        )
    if len(pairs := select_reportable_pairs(results)):
        closest_pairs = pairs.head(space_use.MAX_PAIRS)
        title = "Distance between animals"
        if len(pairs) > len(closest_pairs):
            title += f": the {len(closest_pairs)} closest pairs"
        distances_path = results.directory / schema.PAIR_DISTANCES
        writer.add_plot(
            "pairs",
            "pairs",
            title,
            "Straight-line distance while both were mapped. Times are UTC.",
            partial(space_use.plot_pair_distances, closest_pairs, distances_path),
        )


def _add_detection_plots(writer: FigureWriter, results: RunResults) -> None:
    station_days = results.read_table(schema.STATION_DAYS)
    if len(station_days) == 0:
        return
    writer.add_plot(
        "detection_days",
        "detections",
        "When each animal was heard",
        "A long silence is left out of maps and ranges.",
        partial(detections.plot_detection_days, station_days, results.read_table(schema.GAPS)),
    )
    deployments = results.site.deployments
    gates = results.read_json(schema.GATES).get("gates", {})
    gate_stations = [station for stations in gates.values() for station in stations]
    for page, stations in enumerate(detections.paginate_stations(station_days, deployments, gate_stations), 1):
        writer.add_plot(
            "abacus" if page == 1 else f"abacus_{page}",
            "detections",
            "Which stations heard them (abacus plot)" + (", continued" if page > 1 else ""),
            "Each mark is a day on which a station heard an animal. Those that heard none are left out. "
            f"Stations run {'in the order of the gates' if gate_stations else 'from north to south'}.",
            partial(detections.plot_abacus, station_days, deployments, stations),
        )


def _add_array_plots(
    writer: FigureWriter,
    results: RunResults,
    time_range: TimeRange | None,
    mobility: float | None,
    time_step: timedelta,
) -> None:
    if time_range and len(coverage := results.read_table(schema.COVERAGE)):
        writer.add_plot(
            "coverage",
            "detections",
            "The array through time",
            "With fewer receivers in the water, a silence says less about where an animal was.",
            partial(detections.plot_coverage, coverage, *time_range),
        )
    transits = results.read_table(schema.TRANSITS)
    if len(transits):
        transits = transits[np.isfinite(transits["metres"] + transits["mobility_needed"])]
    if len(transits):
        writer.add_plot(
            "transits",
            "detections",
            "Speeds between receivers",
            "Each dot is a move from one receiver to another, at the least speed that takes the animal from the edge "
            "of one's range to the other's, given at least one time step. "
            "Dots near the dashed line suggest that the mobility is set too low.",
            partial(detections.plot_transit_speeds, transits, mobility, time_step.total_seconds()),
        )


def _add_validation_plots(writer: FigureWriter, results: RunResults) -> None:
    if len(receiver_counts := results.read_table(schema.VALIDATION_RECEIVERS)):
        writer.add_plot(
            "receivers",
            "validation",
            "Observed against expected detections",
            "Each mark is a receiver, over the hidden times. One far below the line heard less than the model "
            "expects: it may be faulty or screened. One far above heard more. The furthest out are named.",
            partial(validation.plot_receiver_counts, receiver_counts),
        )
    if len(residuals := results.read_table(schema.VALIDATION_DEPTH_RESIDUALS)):
        writer.add_plot(
            "depth_residuals",
            "validation",
            "Depth against the charted seabed",
            "The tag's depth minus the seabed's where the model puts the animal. An animal on a well-charted seabed "
            "stays near the line; long runs to one side mean swimming off the bottom, or errors in the chart. "
            f"At most the {validation.MAX_RESIDUAL_PANELS} animals with the most readings are shown.",
            partial(validation.plot_depth_residuals, residuals),
        )
    if len(map_changes := results.select_preferred_rows(schema.SENSITIVITY_MAPS)):
        writer.add_plot(
            "sensitivity",
            "sensitivity",
            "How far the maps move",
            "Each animal was mapped again with the detection range, or the mobility, made smaller and larger.",
            partial(validation.plot_sensitivity, map_changes),
        )
