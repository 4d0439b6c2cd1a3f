"""Read and write one animal's features, which pass from its own job to the clustering job."""

from pathlib import Path

import pandas as pd

from finpath.behaviour.features import AnimalFeatures
from finpath.files import read_json, write_atomically, write_json

_METADATA_FILE = "record.json"
_TABLE_NAMES = ("days", "wavelets", "spectrogram", "overview", "series", "descriptors", "dives", "profiles")


def write_features(features: AnimalFeatures, directory: Path) -> None:
    """Write an animal's metadata as JSON and, if it has any days, its tables as Parquet.

    Args:
        features: The result of `compute_features`.
        directory: The animal's output directory.
    """
    if len(features.days):
        for name in _TABLE_NAMES:
            with write_atomically(directory / f"{name}.parquet") as temporary_path:
                getattr(features, name).to_parquet(temporary_path, index=False, compression="zstd")
    write_json({"name": features.name, "about": features.summary, "notes": features.notes}, directory / _METADATA_FILE)


def read_features(directory: Path, table_names: tuple[str, ...] = _TABLE_NAMES) -> AnimalFeatures:
    """Read the features that `write_features` wrote.

    Args:
        directory: The animal's output directory.
        table_names: The table fields of `AnimalFeatures` to read.

    Returns:
        The features. Tables that are not in `table_names`, or that an earlier release did not write, are empty.
    """
    metadata = read_json(directory / _METADATA_FILE)
    summary = metadata["about"]
    if summary["reason"]:
        table_names = ()
    paths = {name: directory / f"{name}.parquet" for name in table_names}
    tables = {name: pd.read_parquet(path) for name, path in paths.items() if path.exists()}
    return AnimalFeatures(metadata["name"], summary, metadata["notes"], **tables)
