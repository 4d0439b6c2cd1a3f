"""Expansion of an input's path, directory or glob into files.

The Snakefile imports this module while it builds the job graph, so it must not import NumPy, pandas or PyArrow.
"""

import re
from pathlib import Path, PurePosixPath

from finpath.config.inputs import Source

IGNORED_FILE_PREFIXES = (".", "~$")
"""macOS resource forks and Office lock files, which match the same globs as the data files beside them."""
WILDLIFE_COMPUTERS_TABLE = re.compile(r"(.*?)-?(?<![a-z])(Archive|ArchivedSeries|Series)\.csv(\.gz)?")
"""The depth records among the twenty or so tables of a Wildlife Computers download. Group 1 is the tag's name."""
_WILDLIFE_COMPUTERS_SECONDARY_TABLES = (
    "Series|ArchivedSeries|SeriesRange|Summary|Status|Histos|ECDHistos|PDTs|DailyData|MinMaxDepth|MixLayer|SST|"
    "Locations|Argos|RawArgos|All|LightLoc|Behavior|Corrupt|RTC|DDN|Labels|Orientation|HaulOut|FastGPS|GPE[23]"
)
_GLOB_WILDCARD = re.compile(r"[*?\[]")


def expand_source(source: Source) -> list[Path]:
    """List the files that an input names.

    An existing path is taken literally, so brackets in the name of a file or directory are not a glob pattern.

    Args:
        source: An input whose `path` is a file, a directory or a glob.

    Returns:
        The sorted files; empty if nothing matches.
    """
    path = source.path
    if path.is_dir():
        return list_data_files(path)
    if path.exists():
        return [path]
    directory = next((parent for parent in path.parents if parent.is_dir()), None)
    if directory is None:
        return []
    pattern = str(path.relative_to(directory))
    if not _GLOB_WILDCARD.search(pattern):
        return []
    names = [
        match.as_posix()
        for match in directory.glob(pattern)
        if match.is_file() and not match.name.startswith(IGNORED_FILE_PREFIXES)
    ]
    return sorted(map(Path, exclude_secondary_tables(names)))


def list_data_files(directory: Path) -> list[Path]:
    """List the files under `directory` recursively, sorted, without hidden files, lock files or secondary tables."""
    relative_paths = (path.relative_to(directory) for path in directory.rglob("*") if path.is_file())
    names = [
        path.as_posix()
        for path in relative_paths
        if not any(part.startswith(IGNORED_FILE_PREFIXES) for part in path.parts)
    ]
    return [directory / name for name in exclude_secondary_tables(sorted(names))]


def exclude_secondary_tables(names: list[str]) -> list[str]:
    """Filter POSIX paths so that a Wildlife Computers download keeps only each tag's most complete depth record.

    Its summary tables also have time and depth columns, and its transmitted series duplicates its archive.
    """
    primary_by_prefix: dict[str, str] = {}
    for name in sorted(names):  # Alphabetical order is also the order of preference: Archive, ArchivedSeries, Series.
        if match := WILDLIFE_COMPUTERS_TABLE.fullmatch(PurePosixPath(name).name):
            primary_by_prefix.setdefault(name.removesuffix(match[0]) + match[1], name)
    if not primary_by_prefix:
        return list(names)
    prefixes = "|".join(map(re.escape, primary_by_prefix))
    secondary_table = re.compile(rf"({prefixes})(-\d+)?-({_WILDLIFE_COMPUTERS_SECONDARY_TABLES})\.\w+(\.gz)?")
    return [name for name in names if name in primary_by_prefix.values() or not secondary_table.fullmatch(name)]
