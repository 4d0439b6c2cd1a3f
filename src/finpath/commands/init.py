"""`finpath init`: write the demo study, or a config for a directory of the user's files."""

import os
import shlex
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from finpath.commands.config_edits import UserEdits, add_header, is_edited, move_to_backup, read_user_edits
from finpath.commands.config_text import (
    describe_guessed_files,
    describe_suspect_receiver,
    describe_unused_files,
    render_config,
)
from finpath.commands.discovery import DiscoveredFiles, InputEntry, discover_inputs
from finpath.commands.proposals import Proposals, propose_settings
from finpath.commands.vector_layers import assign_vector_layers, read_first_layer_crs
from finpath.config import load_config, parse_config
from finpath.config.inputs import Inputs
from finpath.errors import InputError
from finpath.grid.spatial_inputs import open_spatial_inputs, project_positions
from finpath.io.spatial.coordinates import LON_LAT
from finpath.io.validation_log import ValidationLog
from finpath.jobs.settings import Settings
from finpath.qc.mirrored_positions import find_mirrored_receivers
from finpath.simulation.demo import write_demo
from finpath.study.build import build_study
from finpath.study.tables import read_tables

_MAX_UNUSED_FILES_SHOWN = 20
_MAX_FILE_NAMES_SHOWN = 3


def write_demo_study(directory: Path) -> Path:
    """Write the simulated demo's input files and config to `directory`, and return the config's path.

    Raises:
        InputError: If any of those files already exists. Nothing is written in that case.
    """
    with TemporaryDirectory() as temporary_directory:
        config_file = write_demo(Path(temporary_directory))
        files = sorted(Path(temporary_directory).iterdir())
        if existing_names := [file.name for file in files if os.path.lexists(directory / file.name)]:
            raise InputError(
                f"{directory} already has {', '.join(existing_names)}. Nothing was written: choose another directory."
            )
        directory.mkdir(parents=True, exist_ok=True)
        for file in files:
            shutil.copyfile(file, directory / file.name)
    return directory / config_file.name


def write_config_for_downloads(downloads_directory: Path, config_directory: Path) -> str:
    """Write a config for the user's files, preserving the user's edits to any config that this wrote earlier.

    Args:
        downloads_directory: The directory that contains the study's files.
        config_directory: The directory in which to write config.yaml.

    Returns:
        A summary for the user, which ends with the command that runs the study.

    Raises:
        InputError: If there are no detections or depths. Also if the study cannot run yet, in which case the config
            has been written and the message contains the summary and the study's errors.
    """
    config_file = config_directory / "config.yaml"
    user_edits = read_user_edits(config_file)
    user_inputs, user_settings = user_edits or UserEdits(Inputs(), {})
    if not downloads_directory.is_dir():
        raise InputError(
            f"--from {downloads_directory} is not a directory. Pass the directory that contains the study's files."
        )
    discovered = discover_inputs(downloads_directory.resolve(), user_inputs)
    if not (discovered.inputs["detections"] or discovered.inputs["depths"]):
        message = f"{downloads_directory} has no detections or depths in a format that finpath recognises."
        raise InputError("\n".join([message, *describe_unused_files(discovered, _MAX_UNUSED_FILES_SHOWN)]))

    proposals = _assign_layers_and_propose_settings(discovered, user_settings)
    body = render_config(discovered, proposals, user_settings, config_directory.resolve())
    config_directory.mkdir(parents=True, exist_ok=True)
    backup_file = move_to_backup(config_file) if is_edited(config_file) else None
    config_file.write_text(add_header(body, has_user_edits=user_edits is not None), encoding="utf-8")

    lines = [f"Wrote {config_file}, with"]
    lines += [f"  {kind}: {_format_file_names(entries)}" for kind, entries in discovered.inputs.items() if entries]
    lines += describe_guessed_files(discovered)
    lines += [*describe_unused_files(discovered, _MAX_UNUSED_FILES_SHOWN), *describe_suspect_receiver(proposals), ""]
    if backup_file:
        lines += [f"Your edits are kept, but time_step, range and mobility are new. The old file is {backup_file}.", ""]
    try:
        build_study(load_config(config_file))
    except InputError as error:
        lines.append("It cannot run yet. Fix these errors, in the files or in the config, and run this command again.")
        raise InputError("\n".join([*lines, str(error)])) from None
    lines.append("Read its comments on time_step, range and mobility, then run it with:")
    return "\n".join([*lines, "", f"    finpath run {shlex.quote(str(config_file))}"])


def _assign_layers_and_propose_settings(discovered: DiscoveredFiles, user_settings: Settings) -> Proposals:
    """Read the discovered tables, use their receivers to assign the vector files, and propose settings.

    Input errors are not raised here, because the finished config is checked afterwards.
    """
    inputs = {kind: [entry.to_dict() for entry in entries] for kind, entries in discovered.inputs.items() if entries}
    # The proposals depend only on time differences, so UTC is an adequate default.
    settings = {"inputs": inputs, "timezone": "UTC"}
    settings |= {key: user_settings[key] for key in ("timezone", "select", "grid") if user_settings.get(key)}
    config = parse_config(settings, Path())
    validation_log = ValidationLog()
    tables = read_tables(config, validation_log)
    has_table_errors = bool(validation_log.problems)
    spatial_inputs = open_spatial_inputs(config, validation_log)

    # The detections are usable only if their receivers' positions can be projected.
    detections = tables.detections.iloc[:0]
    lon = lat = np.empty(0)
    with validation_log.collect_problems():
        xy_crs = (spatial_inputs.xy_crs if spatial_inputs else None) or read_first_layer_crs(discovered)
        lon, lat = project_positions(tables.deployment_intervals, xy_crs, LON_LAT)
        detections = tables.detections
    for mirrored in find_mirrored_receivers(tables.deployment_intervals):
        detections = detections[~mirrored.mask[detections["deployment"]]]

    detecting_deployments = np.unique(detections["deployment"]) if len(detections) else slice(None)
    assign_vector_layers(discovered, (lon[detecting_deployments], lat[detecting_deployments]))

    depth_intervals = tables.depths.groupby("animal", observed=True)["time"].diff().dt.total_seconds().dropna()
    depth_interval_seconds = float(depth_intervals.median()) if len(depth_intervals) else None
    receiver_names = tables.deployment_intervals["receiver"].to_numpy()
    proposals = propose_settings(detections, (lon, lat), depth_interval_seconds, receiver_names)
    if discovered.inputs["detections"] and (has_table_errors or not len(detections)):
        return proposals.attribute_guesses_to_read_errors()
    return proposals


def _format_file_names(entries: list[InputEntry]) -> str:
    names = ", ".join(entry.path.name for entry in entries[:_MAX_FILE_NAMES_SHOWN])
    omitted_count = len(entries) - _MAX_FILE_NAMES_SHOWN
    return f"{names} and {omitted_count:,} more" if omitted_count > 0 else names
