"""Rule `space_use_study`: combine all animals' space use into the study's tables and maps."""

import finpath.jobs.disable_gc  # noqa: F401

from collections.abc import Iterator

from finpath.jobs.runner import Job, run_job
from finpath.spaceuse.animal_outputs import SpaceUseContext, Tables, read_partial_tables
from finpath.spaceuse.detection_outputs import write_detection_tables, write_fates, write_presence
from finpath.spaceuse.study_outputs import write_pairs, write_study_tables
from finpath.study.animal import Animal
from finpath.study.index import read_index
from finpath.study.store import read_animal, read_site, read_zones

# Each contains the partial tables of one job in `<animal slug>/<algorithm>/`.
SPACE_USE_PREFIX = "parts/space_use/"
BEHAVIOUR_MAPS_PREFIX = "parts/behaviour_maps/"


def write_study_space_use(job: Job) -> None:
    """Write `space_use/`, `population/` and residency.csv."""
    site = read_site(job.study_directory)
    zones = read_zones(job.study_directory)
    context = SpaceUseContext(site, zones, None, job.config, job.results_directory, job.results_directory)
    names_by_slug = {animal.folder: animal.name for animal in read_index(job.study_directory).animals}
    input_paths = sorted(job.relative_inputs)

    def read_animals() -> Iterator[Animal]:
        """Read one animal at a time, to limit memory."""
        return (read_animal(job.study_directory, name) for name in names_by_slug.values())

    def read_tables_by_animal(prefix: str) -> list[Tables]:
        return [
            read_partial_tables(
                job.results_directory / path for path in input_paths if path.startswith(f"{prefix}{slug}/")
            )
            for slug in names_by_slug
        ]

    tables = read_tables_by_animal(SPACE_USE_PREFIX)
    write_study_tables(context, tables, ("maps", "residency"), job.results_directory)
    write_presence(context, read_animals(), tables)
    write_fates(context, read_animals(), tables)
    if any(path.startswith(BEHAVIOUR_MAPS_PREFIX) for path in input_paths):
        behaviour_tables = read_tables_by_animal(BEHAVIOUR_MAPS_PREFIX)
        write_study_tables(context, behaviour_tables, ("behaviour_maps",), job.results_directory)
    write_detection_tables(context, read_animals())
    slug_algorithm_pairs = {
        tuple(path.removeprefix(SPACE_USE_PREFIX).split("/"))
        for path in input_paths
        if path.startswith(SPACE_USE_PREFIX)
    }
    write_pairs(context, zip(read_animals(), names_by_slug, strict=True), slug_algorithm_pairs)


run_job(snakemake, write_study_space_use)
