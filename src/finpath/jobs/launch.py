"""Locating the workflow, loading its config, and preparing the Snakemake process that runs it."""

import math
import os
import shlex
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml

from finpath.config import Config, load_config, parse_config
from finpath.errors import FinpathError
from finpath.jobs.cost import Cost
from finpath.jobs.digests import PIPELINE_DIRECTORY, use_kernel_cache

DEMO_CONFIG_FILE = Path("config/config.yaml")
SOURCE_CONFIG_KEY = "frozen_from"
"""The key that holds the path of the user's config file, in the snapshot that `finpath run` passes to Snakemake."""
PARTIAL_REPORT_VARIABLE = "FINPATH_SURVIVORS"
"""The environment variable that the target `survivors` sets. Input functions then omit failed and blocked jobs."""


def snakefile() -> Path:
    """Return the path of the workflow's Snakefile, for use in a Snakemake `module` statement."""
    return PIPELINE_DIRECTORY / "workflow/Snakefile"


def load_workflow_config(
    snakemake_config: dict[str, Any], config_paths: Sequence[Path | str]
) -> tuple[Config, list[Path]]:
    """Validate Snakemake's config, or load the demo's if Snakemake was given none.

    Config files are read again here, so that errors can cite line numbers and input paths are relative to the file.

    Args:
        snakemake_config: Snakemake's `config` dictionary.
        config_paths: Snakemake's `workflow.configfiles`.

    Returns:
        The settings, and the files that they came from.
    """
    if SOURCE_CONFIG_KEY in snakemake_config:
        settings = {key: value for key, value in snakemake_config.items() if key != SOURCE_CONFIG_KEY}
        return parse_config(settings, Path.cwd()), [Path(snakemake_config[SOURCE_CONFIG_KEY])]

    config_files = list(map(Path, config_paths))
    file_settings: dict[str, Any] = {}
    for file in config_files:
        file_settings |= yaml.safe_load(file.read_bytes()) or {}
    if "inputs" in snakemake_config:
        has_same_inputs = file_settings.get("inputs") == snakemake_config["inputs"]
        if not (has_same_inputs and file_settings.keys() <= snakemake_config.keys()):
            # The files configure a parent workflow, which passed this module a different dictionary.
            return parse_config(snakemake_config, Path.cwd(), "the module's config"), []

    overrides = {
        key: value for key, value in snakemake_config.items() if key not in file_settings or file_settings[key] != value
    }
    if not config_files and DEMO_CONFIG_FILE.exists():
        config_files = [DEMO_CONFIG_FILE]
    if config_files:
        return load_config(*config_files, overrides=overrides), config_files
    return _load_demo_config_outside_checkout(overrides), []


def _load_demo_config_outside_checkout(overrides: dict[str, Any]) -> Config:
    """Load the demo's config with normalised input paths, because they pass through config/, which is missing here."""
    config = load_config(
        PIPELINE_DIRECTORY / DEMO_CONFIG_FILE, overrides=overrides, base_directory=DEMO_CONFIG_FILE.parent
    )
    settings = config.to_dict()
    for sources in settings["inputs"].values():
        for source in sources:
            source["path"] = os.path.normpath(source["path"])
    return parse_config(settings, Path.cwd())


def prepare_process() -> None:
    """Set the kernel cache and the interpreter path that Snakemake's jobs inherit."""
    use_kernel_cache()
    interpreter = Path(sys.executable)
    if shlex.quote(sys.executable) != sys.executable:
        # Snakemake puts the interpreter's path into shell commands unquoted.
        os.environ["PATH"] = f"{interpreter.parent}{os.pathsep}{os.environ.get('PATH', '')}"
        sys.executable = interpreter.name


def get_resources(cost: Cost | Callable[[Any], Cost]) -> dict[str, Callable[[Any, int], int]]:
    """Convert an estimated cost to a rule's `resources`.

    The margins allow for a slower node and for compiling kernels on first use. The second attempt gets twice as much.

    Args:
        cost: The job's cost, or a function that computes it from the job's wildcards.

    Returns:
        Snakemake resource functions for `mem_mb`, `runtime` (in minutes) and `attempt`.
    """
    get_cost = cost if callable(cost) else lambda wildcards: cost
    return {
        "mem_mb": lambda wildcards, attempt: math.ceil(1.25 * get_cost(wildcards).megabytes * attempt),
        "runtime": lambda wildcards, attempt: math.ceil((5 + 4 * get_cost(wildcards).seconds / 60) * attempt),
        "attempt": lambda wildcards, attempt: attempt,
    }


@contextmanager
def exit_on_error() -> Iterator[None]:
    """Exit with the message of any `FinpathError`, for which Snakemake would otherwise show a traceback."""
    try:
        yield
    except FinpathError as error:
        sys.exit(str(error))
