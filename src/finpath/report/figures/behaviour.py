"""The figures of the classification of days, and the maps of each behaviour cluster."""

from functools import partial
from pathlib import Path

from finpath.behaviour.plots import list_plots
from finpath.behaviour.result import read_classification
from finpath.config.spaceuse import Figures
from finpath.report.figures.basemap import Basemap, read_basemap
from finpath.report.figures.panels import MAX_PANELS
from finpath.report.figures.utilisation import describe_sample_size, read_aligned_panels
from finpath.report.figures.writer import FigureWriter
from finpath.report.formatting import describe_algorithm, select_preferred_algorithm
from finpath.report.run_results import Row, RunResults
from finpath.results import schema
from finpath.style import UNCLASSIFIED_COLOUR, get_series_colour

_SECTION_BY_TOPIC = {"behaviours": "behaviour", "method": "clustering", "animal": "diving"}
_SECTION_BY_PLOT = {"calendar": "calendar", "outlying_days": "outlying"}
"""Overrides `_SECTION_BY_TOPIC`."""
_OPTIONAL_PLOTS = ("typical_days_together", "typical_days_free", "loadings_of_each", "loadings_of_power")
"""Variants of other plots, which are drawn only under `save: all`."""
_MAPS_TITLE = "Where each behaviour took place"


def draw_behaviour_figures(results: RunResults, output_directory: Path, config: Figures | None = None) -> FigureWriter:
    """Draw the plots of the behaviour classification, and its maps if there are positions.

    Args:
        results: The run's results.
        output_directory: The directory under which `figures/` is written.
        config: Which figures to save for print.

    Returns:
        The writer, which holds the fragment of the page and any failures. It is empty without a classification.
    """
    if not results.exists(schema.BEHAVIOUR_DAYS):
        return FigureWriter(output_directory)
    classification = read_classification(results.directory / schema.BEHAVIOUR_DIRECTORY)
    clusters = classification.clusters
    slugs = {animal.name: animal.folder for animal in results.index.animals}
    writer = FigureWriter(output_directory, [*slugs, *clusters["name"]], config)
    writer.fragment.colours = [UNCLASSIFIED_COLOUR, *map(get_series_colour, clusters["cluster"])]
    basemap = read_basemap(results) if results.exists(schema.BEHAVIOUR_MAPS) else None
    cluster_names = dict(zip(clusters["cluster"].astype(str), clusters["name"], strict=True))
    if basemap is not None:
        _add_population_maps(writer, results, basemap, cluster_names)

    # Every animal gets its depth record. Only the longest records get the other per-animal plots.
    default_plots = {plot.name for plot in list_plots(classification)}
    saves_all = config is not None and config.save == "all"
    for plot in list_plots(classification, list(slugs)):
        if plot.name in _OPTIONAL_PLOTS and not saves_all:
            continue
        if plot.animal is None:
            section = _SECTION_BY_PLOT.get(plot.name, _SECTION_BY_TOPIC[plot.topic])
            writer.add_plot(f"behaviour/{plot.name}", section, plot.title, plot.caption, plot.draw)
        elif plot.name in default_plots or plot.name.startswith("depth_by_cluster"):
            plot_kind, _, _ = plot.name.rpartition("_")
            path = f"animals/{slugs[plot.animal]}/{plot_kind}"
            title = plot.title.removeprefix(f"{plot.animal}: ").capitalize()
            writer.add_plot(path, _SECTION_BY_TOPIC[plot.topic], title, plot.caption, plot.draw, plot.animal)

    if basemap is not None:
        for animal, slug in slugs.items():
            _add_animal_maps(writer, results, basemap, cluster_names, animal, slug)
    return writer


def _format_titles(map_rows: list[Row], cluster_names: dict[str, str]) -> list[str]:
    return [f"{cluster_names[row['name']]}\n{describe_sample_size(row)}" for row in map_rows]


def _add_animal_maps(
    writer: FigureWriter, results: RunResults, basemap: Basemap, cluster_names: dict[str, str], animal: str, slug: str
) -> None:
    map_rows = results.select_records(schema.BEHAVIOUR_MAPS, animal)
    algorithm = select_preferred_algorithm({row["algorithm"] for row in map_rows})
    map_rows = [row for row in map_rows if row["algorithm"] == algorithm][:MAX_PANELS]
    if algorithm is None or len(map_rows) < 2:
        return
    writer.add_maps(
        f"animals/{slug}/behaviour_maps",
        "maps",
        _MAPS_TITLE,
        f"Its use of space on the days of each cluster, from {describe_algorithm(algorithm)}.",
        basemap,
        partial(read_aligned_panels, results, basemap, map_rows, _format_titles(map_rows, cluster_names)),
        animal,
    )


def _add_population_maps(
    writer: FigureWriter, results: RunResults, basemap: Basemap, cluster_names: dict[str, str]
) -> None:
    population_rows = results.select_records(schema.BEHAVIOUR_MAPS, animal="", kind="behaviour")
    candidates = [row for row in population_rows if row["algorithm"] == schema.PREFERRED_ALGORITHM] or population_rows
    if not candidates or len(cluster_names) < 2:
        return
    map_rows = [row for row in candidates if row["algorithm"] == candidates[0]["algorithm"]]
    map_rows = sorted(map_rows, key=lambda row: int(row["name"]))[:MAX_PANELS]
    writer.add_maps(
        "behaviour/maps",
        "behaviour",
        _MAPS_TITLE,
        "The animals' use of space on the days of each cluster, pooled. Animals count equally, except those with "
        "very few such days.",
        basemap,
        partial(read_aligned_panels, results, basemap, map_rows, _format_titles(map_rows, cluster_names)),
        is_primary=True,
    )
