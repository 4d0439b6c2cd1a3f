"""Small studies in the reference data, each of which reproduces one real-world input problem."""

from sites import REFERENCE_DATA_DIRECTORY

from finpath.config import load_config
from finpath.config.inputs import Source
from finpath.io.tables.records import read_records
from finpath.study.build import build_study

SAMPLES_DIRECTORY = REFERENCE_DATA_DIRECTORY / "faults"


def get_sample_config_path(name):
    """`name` is a directory, optionally followed by a colon and the variant of its config."""
    directory, _, variant = name.partition(":")
    return SAMPLES_DIRECTORY / directory / (f"config_{variant}.yaml" if variant else "config.yaml")


def build_sample_study(name):
    return build_study(load_config(get_sample_config_path(name)))


def read_sample_table(kind, name, timezone="UTC"):
    records = read_records(kind, [Source(path=SAMPLES_DIRECTORY / name)], timezone)
    assert records.problems == []
    return records.table
