"""Protection of the results directory: its marker file, its lock, and the removal of stale outputs.

A run deletes files that no job produces, so it must first check that the directory belongs to finpath and to this
study. The marker also stores a run ID, which ties the results to Snakemake's metadata in the working directory.
"""

import os
import shutil
from collections.abc import Collection, Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NotRequired, TypedDict
from uuid import uuid4

lazy from filelock import BaseFileLock, FileLock, Timeout

from finpath.config import Config
from finpath.errors import InputError
from finpath.files import compute_input_digests, make_directory_name, read_json, write_json
from finpath.io.sources import expand_source
from finpath.jobs.inputs import list_auxiliary_files, list_input_files
from finpath.results import schema
from finpath.study.index import INDEX

MARKER_FILE = ".finpath"
METADATA_DIRECTORY = Path(".snakemake/finpath")
"""The directory of finpath's lock file, run IDs and config snapshots."""
JOB_OUTPUT_NAMES = (
    schema.ANIMALS_DIRECTORY,
    schema.BEHAVIOUR_DIRECTORY,
    "fit",
    "parts",
    schema.POPULATION_DIRECTORY,
    "report_parts",
    "sensitivity",
    schema.SENSORS_DIRECTORY,
    schema.SPACE_USE_DIRECTORY,
    "validation",
    schema.PARAMETERS,
    schema.RESIDENCY,
)
"""The top-level names in a results directory under which everything that no requested job produces is removed."""
LEGACY_JOBS_DIRECTORY = "jobs"
"""The directory in which earlier releases, which had no marker, stored a manifest of each job's outputs."""
_NAMES_WITHOUT_MANIFEST = (
    schema.STUDY_DIRECTORY,
    LEGACY_JOBS_DIRECTORY,
    schema.LOGS_DIRECTORY,
    schema.STATUS,
    schema.PROVENANCE,
    schema.REPORT,
)
"""The top-level names that earlier releases wrote without listing them in a manifest."""
_CHOOSE_DIRECTORY_HINT = (
    "choose another directory, with `finpath run --results DIR` or `pathvars: {results: DIR}` in the config"
)


class StudyIdentity(TypedDict):
    """What distinguishes one study from another. An identity recovered from provenance.json has only `records`."""

    config: NotRequired[str]
    """The path of the config file, relative to the results directory."""
    records: dict[str, str]
    """The digest of each file of detections or depths, by path."""
    select: NotRequired[dict[str, Any] | None]
    """The `select` setting."""


class Marker(TypedDict, total=False):
    """The content of `MARKER_FILE`."""

    study: StudyIdentity
    stamp: str
    """The ID of the last run."""


def read_marker(results_directory: Path) -> Marker:
    """Read the marker file. A missing or empty file gives an empty marker."""
    path = results_directory / MARKER_FILE
    if path.exists() and path.stat().st_size:
        return read_json(path)
    return {}


def read_run_id(results_directory: Path) -> str | None:
    """Return the ID of the last run that wrote to `results_directory`, or None."""
    return read_marker(results_directory).get("stamp")


def validate_results_directory(results_directory: Path, config: Config, config_files: Sequence[Path]) -> StudyIdentity:
    """Check that a run can write to a results directory without destroying anything of the user's.

    Args:
        results_directory: The directory to check. It need not exist.
        config: The study's settings.
        config_files: The files that `config` was read from. Empty for the config of a Snakemake module.

    Returns:
        The identity by which the next run will recognise this study.

    Raises:
        InputError: If the directory contains foreign files, one of this study's inputs, or another study's results.
    """
    reject_foreign_files(results_directory, allowed_names=("demo", "paper", "plan"))
    _reject_inputs_among_outputs(
        results_directory, [*list_input_files(config), *list_auxiliary_files(config), *config_files]
    )
    record_sources = (*config.inputs.detections, *config.inputs.depths)
    record_files = [file.resolve() for source in record_sources for file in expand_source(source)]
    config_path = config_files[0] if config_files else Path()
    identity = StudyIdentity(
        config=os.path.relpath(config_path.resolve(), results_directory.resolve()),
        records=compute_input_digests(record_files),
        select=config.to_dict().get("select"),
    )
    if (results_directory / schema.STUDY_DIRECTORY / INDEX).exists():
        stored_identity = _read_stored_identity(results_directory)
        if stored_identity and not _is_same_study(identity, stored_identity):
            raise InputError(
                f"Results directory {results_directory.absolute()} contains the results of another study, made from "
                f"{', '.join(stored_identity['records'])}. Nothing was changed. Delete those results, or "
                f"{_CHOOSE_DIRECTORY_HINT}."
            )
    return identity


def reject_foreign_files(
    results_directory: Path, allowed_names: Collection[str] = (), legacy_names: Collection[str] = ()
) -> None:
    """Raise `InputError` if a directory without a marker contains files that finpath did not write.

    Hidden files are allowed, and so are the results of an earlier release, which its manifests list.

    Args:
        results_directory: The directory to check. It need not exist.
        allowed_names: Top-level names that are always allowed.
        legacy_names: Top-level names that are allowed among an earlier release's results, although no manifest lists
            them, in addition to `_NAMES_WITHOUT_MANIFEST`.
    """
    if (results_directory / MARKER_FILE).exists():
        return
    manifests = results_directory.glob(f"{LEGACY_JOBS_DIRECTORY}/**/owned.json")
    legacy_outputs = {results_directory / name for manifest in manifests for name in read_json(manifest)}
    if legacy_outputs:
        allowed_names = (*allowed_names, *_NAMES_WITHOUT_MANIFEST, *legacy_names)
    for entry in sorted(results_directory.glob("[!.]*")):
        if entry.name in allowed_names:
            continue
        for path in (entry, *entry.rglob("[!.]*")):
            if path.is_file() and legacy_outputs.isdisjoint((path, *path.parents)):
                raise InputError(
                    f"Results directory {results_directory.absolute()} contains files that finpath did not write, "
                    f"such as {path.relative_to(results_directory)}, and results need a dedicated directory. Nothing "
                    f"was changed. Move those files, or {_CHOOSE_DIRECTORY_HINT}."
                )


def _reject_inputs_among_outputs(results_directory: Path, input_files: Iterable[Path]) -> None:
    """Raise `InputError` if any of `input_files` is at a path that a run overwrites or removes."""
    output_names = (*JOB_OUTPUT_NAMES, *_NAMES_WITHOUT_MANIFEST, schema.FIGURES_DIRECTORY, "inputs")
    output_paths = [(results_directory / name).resolve() for name in output_names]
    conflicts = [str(file) for file in input_files if any(map(file.resolve().is_relative_to, output_paths))]
    if conflicts:
        raise InputError(
            f"{', '.join(conflicts)} is an input, but is among the results that this run would replace. Nothing was "
            f"changed. Copy it out of {results_directory.absolute()} and name the copy in the config, or choose "
            "another results directory."
        )


def _read_stored_identity(results_directory: Path) -> StudyIdentity | None:
    """Read the identity of the stored study from the marker, or else from the last run's provenance.json."""
    if identity := read_marker(results_directory).get("study"):
        return identity
    if not (results_directory / schema.PROVENANCE).exists():
        return None
    provenance = read_json(results_directory / schema.PROVENANCE)
    inputs = provenance["config"]["inputs"]
    patterns = [source["path"] for source in (*inputs["detections"], *inputs["depths"])]
    record_digests = {}
    for entry in provenance["inputs"]:
        path = Path(entry["file"])
        if any(path.is_relative_to(pattern) or path.match(pattern) for pattern in patterns):
            record_digests[entry["file"]] = entry["sha256"]
    return StudyIdentity(records=record_digests)


def _is_same_study(identity: StudyIdentity, stored_identity: StudyIdentity) -> bool:
    """Return whether the config file is the same, or else `select` is and no stored record file has been omitted."""
    if identity["config"] == stored_identity.get("config"):
        return True
    digests = identity["records"]
    has_all_records = all(
        str(Path(file).resolve()) in digests or digest in digests.values()
        for file, digest in stored_identity["records"].items()
    )
    return has_all_records and identity["select"] == stored_identity.get("select", identity["select"])


@cache
def acquire_lock(results_directory: Path) -> BaseFileLock:
    """Lock the results directory until this process ends, or raise `InputError`.

    Unlike Snakemake's lock, this one does not outlive a killed run. `functools.cache` keeps the lock object alive.
    """
    lock = FileLock(results_directory / METADATA_DIRECTORY / "run.lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise InputError(
            f"Another run is writing to {results_directory}. Wait for it to finish, or {_CHOOSE_DIRECTORY_HINT}."
        ) from None
    except OSError as error:
        raise InputError(
            f"Cannot create the lock file in results directory {results_directory}: {error.strerror}. "
            f"Make the directory writable, or {_CHOOSE_DIRECTORY_HINT}."
        ) from None
    return lock


def has_matching_metadata(results_directory: Path) -> bool:
    """Return whether the working directory's Snakemake metadata, which detects changes, describes these results."""
    run_id_file = _get_run_id_file(results_directory)
    return run_id_file.exists() and read_json(run_id_file) == read_run_id(results_directory)


def write_run_id(results_directory: Path, study_identity: StudyIdentity | None = None) -> None:
    """Write a new run ID both to the marker and beside Snakemake's metadata.

    The metadata then matches these results, and no longer matches any earlier copy of them.

    Args:
        results_directory: The directory whose marker is updated.
        study_identity: The identity to store in the marker, or None to keep the stored one.
    """
    run_id = uuid4().hex
    write_json(run_id, _get_run_id_file(results_directory))
    marker = read_marker(results_directory)
    if study_identity is not None:
        marker["study"] = study_identity
    marker["stamp"] = run_id
    write_json(marker, results_directory / MARKER_FILE)


def _get_run_id_file(results_directory: Path) -> Path:
    return METADATA_DIRECTORY / f"last_run_in_{make_directory_name(str(results_directory))}.json"


def remove_stale_outputs(results_directory: Path, names: Iterable[str], keep: Iterable[str | Path] = ()) -> None:
    """Remove the files and directories called `names` in `results_directory`, except for the paths in `keep`."""
    protected_paths = set(map(Path, keep))
    protected_ancestors = {directory for path in protected_paths for directory in path.parents}
    pending = [results_directory / name for name in names]
    while pending:
        path = pending.pop()
        if path in protected_paths:
            continue
        if path in protected_ancestors:
            pending += path.iterdir()
        elif path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)
