"""The figures of one animal's positions."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import pandas as pd

from finpath.config.algorithm import Algorithm
from finpath.config.spaceuse import Figures
from finpath.report.figures.basemap import Basemap, read_basemap
from finpath.report.figures.panels import read_utilisation_panel
from finpath.report.figures.paths import MAX_SHORT_PATH_STEPS, plot_seabed_profile, read_paths_panel
from finpath.report.figures.player import build_player_data
from finpath.report.figures.utilisation import (
    MapSpec,
    describe_off_grid_time,
    plan_overall_maps,
    plan_period_maps,
    read_aligned_panels,
)
from finpath.report.figures.writer import FigureWriter
from finpath.report.formatting import ALGORITHM_DESCRIPTIONS, describe_algorithm, select_preferred_algorithm
from finpath.report.run_results import Row, RunResults
from finpath.results import schema
from finpath.results.estimate import Paths
from finpath.results.estimate_files import read_estimate
from finpath.study.store import read_animal


def draw_animal_figures(
    results: RunResults, name: str, slug: str, output_directory: Path, config: Figures | None = None
) -> FigureWriter:
    """Draw an animal's maps, paths and time slider.

    Args:
        results: The run's results.
        name: The animal's name.
        slug: The name of its directory.
        output_directory: The directory under which `figures/` is written.
        config: Which figures to save for print.

    Returns:
        The writer, which holds the fragment of the page and any failures.
    """
    animal = read_animal(results.study_directory, name)
    map_rows = [
        row
        for algorithm in sorted(results.list_algorithms(slug))
        for row in results.select_records(f"parts/space_use/{slug}/{algorithm}/maps.parquet")
    ]
    basemap = replace(read_basemap(results), release_xy=animal.release_xy)
    writer = FigureWriter(output_directory, [name, *basemap.zone_names, *(row["name"] for row in map_rows)], config)
    overall_rows = {row["algorithm"]: row for row in map_rows if row["kind"] == "whole"}
    algorithm = select_preferred_algorithm(overall_rows)
    if algorithm is None:
        # There are no smoothed maps. The job that failed to make them has reported why.
        return writer

    def add_maps(spec: MapSpec, section: str = "maps") -> None:
        path = f"animals/{slug}/{spec.name}"
        is_primary = spec.name == "map"
        writer.add_maps(
            path, section, spec.title, spec.caption, basemap, spec.build_panels, name, is_primary=is_primary
        )

    overall_row = overall_rows[algorithm]
    overall_panel = read_utilisation_panel(results, basemap, overall_row)
    caption = (
        f"From {describe_algorithm(algorithm)}. Darker water was used more. The shading includes the doubt about each "
        "position, so sparse data make it wider than the area that the animal really used."
        f"{describe_off_grid_time(overall_row)}"
    )
    for spec in plan_overall_maps(overall_panel, "Where it spent its time", caption):
        add_maps(spec, "use")

    if algorithm != Algorithm.COA:
        estimate_directory = results.directory / overall_row["folder"]
        estimate = read_estimate(estimate_directory, basemap.grid)
        with writer.record_failure("time slider", name):
            writer.fragment.player = build_player_data(
                basemap, overall_panel.window, estimate, animal, results.site.deployments
            )
        if (paths := estimate.paths) is not None:
            has_absences = estimate.absence_use is not None
            add_maps(_plan_paths_map(basemap, overall_panel.receivers, paths, estimate_directory, has_absences))
            depths = animal.depths[animal.depths["time"].between(paths.times[0], paths.times[-1])]
            if len(paths.times) <= MAX_SHORT_PATH_STEPS and len(depths) > 1 and basemap.grid.seabed is not None:
                writer.add_plot(
                    f"animals/{slug}/profile",
                    "maps",
                    "The seabed beneath those paths",
                    "It is as charted, or at the tag's depth where that was deeper.",
                    partial(plot_seabed_profile, basemap.grid.seabed, paths, _select_paths(paths), depths),
                    name,
                )

    for spec in plan_period_maps(results, basemap, [row for row in map_rows if row["algorithm"] == algorithm]):
        add_maps(spec)
    if len(overall_rows) > 1:
        add_maps(_plan_algorithm_comparison(results, basemap, overall_rows))
    return writer


def _select_paths(paths: Paths) -> list[int]:
    """Select the most probable path and the first samples. The most probable samples would be nearly stationary."""
    max_count = 2 if len(paths.times) > MAX_SHORT_PATH_STEPS else 10
    return list(range(min(len(paths.cells), max_count)))


def _plan_paths_map(
    basemap: Basemap, receivers: pd.DataFrame, paths: Paths, estimate_directory: Path, has_absences: bool
) -> MapSpec:
    path_indices = _select_paths(paths)
    title = "Its most probable path"
    caption = "No single path is likely to be the true one, and the most probable keeps stiller than a real animal."
    if len(path_indices) != 1:
        title = "Paths that it may have taken"
        caption += " Those drawn at random show how far it may have strayed."
    paths_file = estimate_directory / schema.PATH_LINES
    absences_file = estimate_directory / schema.ABSENCE_LINES if has_absences else None
    return MapSpec(
        "paths",
        title,
        caption,
        lambda: [read_paths_panel(basemap, receivers, paths, path_indices, paths_file, absences_file)],
    )


def _plan_algorithm_comparison(results: RunResults, basemap: Basemap, row_by_algorithm: dict[str, Row]) -> MapSpec:
    algorithms = [algorithm for algorithm in ALGORITHM_DESCRIPTIONS if algorithm in row_by_algorithm]
    rows = [row_by_algorithm[algorithm] for algorithm in algorithms]
    titles = [f"{algorithm.upper()}\n{ALGORITHM_DESCRIPTIONS[algorithm]}" for algorithm in algorithms]
    return MapSpec(
        "methods",
        "By each method",
        "Each method uses different parts of the data. The first uses the most, and gives this report's answers.",
        partial(read_aligned_panels, results, basemap, rows, titles),
    )
