"""The user's input files, listed as dependencies of the workflow's rules."""

import os
from pathlib import Path

from finpath.config import Config
from finpath.io.sources import expand_source
from finpath.jobs.cost import Cost

DEMO_DIRECTORY = Path("results/demo")
_COMPRESSION_RATIO = 8
"""The assumed ratio of a compressed table's content to its file size."""


def list_input_files(config: Config) -> list[Path]:
    """List the existing files that the study is built from, including shapefile sidecars and directory contents."""
    sources = [source for _, input_sources in config.inputs for source in input_sources]
    if config.range_test:
        # The study needs the codes of the range-test tags, so that it does not treat them as animals.
        sources += config.range_test.tags
    files: list[Path] = []
    for source in sources:
        for path in expand_source(source):
            if path.suffix.lower() == ".shp":
                files += sorted(sibling for sibling in path.parent.iterdir() if sibling.stem == path.stem)
            else:
                files.append(path)
    return list(dict.fromkeys(files))


def list_range_test_files(config: Config) -> list[Path]:
    """List the files of the range test's tags and detections, if the config has a range test."""
    if not config.range_test:
        return []
    sources = (*config.range_test.tags, *(config.range_test.detections or config.inputs.detections))
    return [file for source in sources for file in expand_source(source)]


def list_auxiliary_files(config: Config) -> list[Path]:
    """List the files that settings outside `inputs` name: those of `range_test` and `behaviour`."""
    behaviour_files = [value for _, value in config.behaviour or () if isinstance(value, Path) and value.is_file()]
    return list_range_test_files(config) + behaviour_files


def list_literal_input_paths(config: Config) -> list[str]:
    """List the input paths that another rule could produce: those without Snakemake wildcards or glob characters."""
    paths = (os.path.relpath(source.path) for _, sources in config.inputs for source in sources)
    return [path for path in dict.fromkeys(paths) if set(path).isdisjoint("{}<>*?[")]


def estimate_reading_cost(config: Config) -> Cost:
    """Estimate the cost of building the study from the input files' sizes, since nothing else is known yet."""
    total_bytes = sum(
        file.stat().st_size * (_COMPRESSION_RATIO if file.suffix in (".gz", ".zip") else 1)
        for file in list_input_files(config)
    )
    megabytes = total_bytes / 1e6
    return Cost(seconds=150 + megabytes / 6, megabytes=2400 + 5 * megabytes)
