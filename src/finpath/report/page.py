"""Assembly of report.html from a run's results and the fragments of the figure jobs."""

import inspect
import json
import os
import re
from collections import defaultdict
from importlib import resources
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined

from finpath.files import write_atomically
from finpath.report import behaviour, depth, formatting, sensors, size_limit
from finpath.report.animal_results import AnimalResults, collect_animal_results
from finpath.report.comparisons import select_reportable_pairs, tabulate_groupings
from finpath.report.findings import LEAD_FINDING_COUNT, Finding, list_key_findings
from finpath.report.fragments import Picture, read_fragment
from finpath.report.input_summary import summarise_inputs
from finpath.report.map_data import PlayerData
from finpath.report.methods import build_methods_paragraphs
from finpath.report.parameter_descriptions import describe_parameter
from finpath.report.passage import tabulate_passage
from finpath.report.quality.warning import ResultKind
from finpath.report.references import list_cited_references
from finpath.report.run_results import RunResults
from finpath.report.size_limit import EmbeddedPicture
from finpath.report.visits import VisitTables, tabulate_moves, tabulate_visits
from finpath.results import schema
from finpath.sensors.readings import HEIGHT_ABOVE_SEABED
from finpath.spaceuse.fates import UNRESOLVED_FATES

_MAX_PAIRS = 15
_MAX_TABLE_ROWS = 30


class _AnimalMedia(NamedTuple):
    """The parts of an animal's section that the size limit applies to."""

    pictures: list[EmbeddedPicture]
    player: PlayerData | None
    visits: VisitTables | None


def write_report(results_directory: Path, output_path: Path) -> None:
    """Write the report as one self-contained HTML file.

    Args:
        results_directory: A run's results, with status.csv and provenance.json. Missing results are omitted.
        output_path: The file to write.
    """
    results = RunResults(results_directory)
    animals = [collect_animal_results(results, entry) for entry in results.index.animals]
    study_fragment = read_fragment("study", results)
    behaviour_fragment = read_fragment("behaviour", results)
    behaviour_pictures = defaultdict(list)
    for picture in behaviour_fragment.pictures:
        behaviour_pictures[picture.animal].append(picture)
    study_pictures = study_fragment.pictures + read_fragment("sensors", results).pictures + behaviour_pictures[None]
    bytes_per_animal = size_limit.MAX_ANIMAL_MEDIA_BYTES / max(sum(animal.has_results for animal in animals), 1)
    methods = build_methods_paragraphs(results)
    pairs = select_reportable_pairs(results)
    record_times = [time for entry in results.index.animals for time in (entry.first, entry.last) if time]
    findings = list_key_findings(results, animals)
    if sensor_section := sensors.build_section(results):
        findings.append(Finding(sensor_section.title, sensors.describe_sensors(results)))

    template = _create_environment(results).get_template("report.html")
    page = template.render(
        results=results,
        animals=animals,
        media_by_animal={
            animal.entry.name: _select_media(results, animal, behaviour_pictures[animal.entry.name], bytes_per_animal)
            for animal in animals
        },
        pictures=size_limit.select_previews(study_pictures, size_limit.MAX_STUDY_MEDIA_BYTES),
        study_period=formatting.format_date_range(min(record_times), max(record_times)) if record_times else "",
        findings=findings,
        inputs=summarise_inputs(results),
        pairs=pairs[:_MAX_PAIRS].to_dict("records"),
        pair_count=len(pairs),
        verdict=results.read_json(schema.VALIDATION_VERDICT),
        depth_verdict=depth.describe_depth_test(results),
        cluster_colours=behaviour_fragment.colours,
        cluster_statistics=behaviour.tabulate_statistics(results),
        cluster_months=behaviour.tabulate_months(results),
        sensor_section=sensor_section,
        methods=methods,
        references=list_cited_references(" ".join(methods)),
        site=study_fragment.site,
        groupings=tabulate_groupings(results),
        moves=tabulate_moves(results),
        passage_tables=tabulate_passage(results),
        gates=results.read_json(schema.GATES),
    )
    with write_atomically(output_path) as temporary_path:
        temporary_path.write_text(page, encoding="utf-8", newline="\n")


def _select_media(
    results: RunResults, animal: AnimalResults, behaviour_pictures: list[Picture], available_bytes: float
) -> _AnimalMedia:
    fragment = read_fragment(f"animals/{animal.entry.folder}", results)
    player = fragment.player
    if player and len(days := results.select_rows(schema.BEHAVIOUR_DAYS, animal.entry.name)):
        player["clusters"] = _assign_depth_bins_to_clusters(player, days)
    # The main map and the depth record have the highest priority, and the plots of the method the lowest.
    by_priority = [
        *fragment.pictures[:1],
        *behaviour_pictures[:1],
        *fragment.pictures[1:],
        *reversed(behaviour_pictures[1:]),
    ]
    pictures, player = size_limit.select_animal_media(by_priority, player, available_bytes)
    display_order = [picture.name for picture in fragment.pictures + behaviour_pictures]
    pictures.sort(key=lambda embedded: display_order.index(embedded.picture.name))
    max_visit_rows = int(available_bytes / size_limit.MAX_ANIMAL_MEDIA_BYTES * size_limit.MAX_VISIT_ROWS)
    return _AnimalMedia(pictures, player, tabulate_visits(results, animal.entry.name, max_visit_rows))


def _assign_depth_bins_to_clusters(player: PlayerData, days: pd.DataFrame) -> list[int]:
    """Return the behaviour cluster of each entry of `player["depths"]`, or 0 where its day is unclassified."""
    start, end = player["span"]
    bin_indices = np.array([bin_index for bin_index, *_ in player["depths"]])
    bin_times = start + bin_indices * (end - start) / player["spans"]
    day_starts = days["start"].to_numpy().astype("datetime64[s]").astype(np.int64)
    day_ends = days["end"].to_numpy().astype("datetime64[s]").astype(np.int64)
    day_indices = np.searchsorted(day_starts, bin_times, side="right") - 1
    is_within_day = (day_indices >= 0) & (bin_times < day_ends[day_indices])
    return np.where(is_within_day, days["cluster"].fillna(0).to_numpy(int)[day_indices], 0).tolist()


def _read_static_file(file_name: str) -> str:
    return (resources.files("finpath.report") / "static" / file_name).read_text("utf-8")


def _create_environment(results: RunResults) -> Environment:
    input_directories = {Path(entry["file"]).parent for entry in results.read_json(schema.PROVENANCE)["inputs"]}
    path_prefixes = [f"{directory}{os.sep}" for directory in input_directories if directory.name]
    path_prefixes.sort(key=lambda prefix: (-len(prefix), prefix))

    def format_message(message: str) -> str:
        """Shorten ISO 8601 times, and remove input directories, which the report's recipients need not know."""
        for prefix in path_prefixes:
            message = message.replace(prefix, "")
        return re.sub(r"(\d-\d\d)T(\d\d:\d\d):\d\dZ", r"\1 \2", message)

    environment = Environment(loader=PackageLoader("finpath.report"), autoescape=True, undefined=StrictUndefined)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    environment.filters |= dict(inspect.getmembers(formatting, inspect.isfunction))
    environment.filters |= {
        "describe_parameter": describe_parameter,
        "format_message": format_message,
        "format_radius_change": depth.format_radius_change,
        "fromjson": json.loads,
    }
    environment.tests |= {"missing": formatting.is_missing, "informative": formatting.is_informative}
    environment.globals |= {
        "HEIGHT_ABOVE_SEABED": HEIGHT_ABOVE_SEABED,
        "LEAD_FINDING_COUNT": LEAD_FINDING_COUNT,
        "MAX_TABLE_ROWS": _MAX_TABLE_ROWS,
        "MIN_INTERVAL_ANIMALS": sensors.MIN_INTERVAL_ANIMALS,
        "MIN_REPORTED_FRACTION": formatting.MIN_REPORTED_FRACTION,
        "UNRESOLVED_FATES": UNRESOLVED_FATES,
        "ResultKind": ResultKind,
        "read_static_file": _read_static_file,
        "schema": schema,
    }
    return environment
