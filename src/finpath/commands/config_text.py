"""Rendering the commented YAML config that `finpath init --from` writes."""

import json
import os
import textwrap
from datetime import timedelta
from pathlib import Path

import yaml

from finpath.commands.config_edits import PROPOSED_MARKER
from finpath.commands.discovery import DiscoveredFiles, InputEntry
from finpath.commands.proposals import Proposals
from finpath.config.fields import format_duration
from finpath.config.inputs import Inputs
from finpath.jobs.settings import Settings

_LINE_WIDTH = 116
"""The maximum combined length of a setting and the text of its comment."""


def render_config(
    discovered: DiscoveredFiles, proposals: Proposals, user_settings: Settings, config_directory: Path
) -> str:
    """Render a config, without its header.

    Args:
        discovered: The files to list as inputs or as unused.
        proposals: The proposed settings.
        user_settings: The settings to carry over from a config that the user edited.
        config_directory: The absolute directory that input paths are made relative to.

    Returns:
        The YAML text.
    """
    input_lines = _render_inputs(discovered, config_directory)
    return "\n".join([*input_lines, "", *_render_settings(proposals, discovered, user_settings), ""])


def describe_unused_files(discovered: DiscoveredFiles, max_count: int | None = None) -> list[str]:
    """List up to `max_count` unused files with their reasons, under a title. Return no lines if there are none."""
    if not discovered.unused:
        return []
    lines = [f"  {file.path.name}: {file.reason}" for file in discovered.unused[:max_count]]
    if omitted_count := len(discovered.unused) - len(lines):
        lines.append(f"  and {omitted_count:,} more")
    return ["Not used:", *lines]


def describe_guessed_files(discovered: DiscoveredFiles) -> list[str]:
    """List the files whose columns were guessed, with the guesses, under a title. Return no lines if there are none."""
    lines = []
    for kind, entries in discovered.inputs.items():
        for entry in filter(lambda entry: entry.is_guess, entries):
            columns = ", ".join(f"{field} is {header!r}" for field, header in entry.options["columns"].items())
            lines.append(f"  {entry.path.name} as {kind}: {columns}")
    return ["Guessed, so check `columns` in the config:", *lines] if lines else []


def describe_suspect_receiver(proposals: Proposals) -> list[str]:
    """Return a line that names any receiver which was excluded from the proposals."""
    if not proposals.suspect_receiver:
        return []
    return [
        f"Receiver {proposals.suspect_receiver} was left out of the proposals: its detections are inconsistent with "
        "those of the others. Check its position and its clock."
    ]


def _render_inputs(discovered: DiscoveredFiles, config_directory: Path) -> list[str]:
    lines = ["inputs:"]
    for kind in Inputs.model_fields:
        if entries := discovered.inputs[kind]:
            lines.append(f"  {kind}:")
            lines += [f"    - {_render_entry(entry, config_directory)}   # {entry.comment}" for entry in entries]
    has_map = any(discovered.inputs[kind] for kind in ("bathymetry", "water", "land"))
    if discovered.inputs["detections"] and not has_map:
        lines.append("  # No map was found, so a world shoreline is used. For a better one, add water: or bathymetry:")
    return lines + [f"# {line}" for text in describe_unused_files(discovered) for line in text.splitlines()]


def _render_entry(entry: InputEntry, config_directory: Path) -> str:
    """Render an entry as a quoted path, or as a YAML flow mapping if it has options."""
    path = entry.path
    # A relative path that passes through the file system's root would break if the study's directory moved.
    if path.anchor == config_directory.anchor and len(Path(os.path.commonpath([path, config_directory])).parts) > 1:
        path = Path(os.path.relpath(path, config_directory))
    if not entry.options:
        return json.dumps(path.as_posix(), ensure_ascii=False)
    fields = {"path": path.as_posix(), **entry.options}
    return "{" + ", ".join(f"{key}: {json.dumps(value, ensure_ascii=False)}" for key, value in fields.items()) + "}"


def _render_settings(proposals: Proposals, discovered: DiscoveredFiles, user_settings: Settings) -> list[str]:
    """Render everything after `inputs`: the proposals, merged with `user_settings`."""
    remaining_settings = dict(user_settings)
    has_detections = bool(discovered.inputs["detections"])

    lines = ["# The time zone of files that specify none and follow no convention:"]
    if "timezone" in remaining_settings:
        lines += _render_yaml({"timezone": remaining_settings.pop("timezone")})
    else:
        lines.append("# timezone: Europe/London")
    lines.append("")

    if not (has_detections or discovered.inputs["bathymetry"]):
        lines.append("# The animals' location, to distinguish day from night:")
        lines.append("# behaviour: {location: {lat: 56.4, lon: -5.6}}")
        return lines + _render_yaml(remaining_settings)

    time_step = format_duration(timedelta(seconds=proposals.time_step.value))
    lines += _add_comment(f"time_step: {time_step}", proposals.time_step.reason)

    if has_detections:
        lines += ["", "# The maximum distance at which a tag is detected, in metres. Too high is safer than too low."]
        lines.append("detection:")
        lines += _add_comment(f"  range: {proposals.range.value:.10g}", proposals.range.reason)
        lines += _render_yaml(remaining_settings.pop("detection", None), indent="  ")

    lines += ["", "# The maximum distance that an animal can move in one time_step, in metres. Change both together."]
    lines.append("movement:")
    lines += _add_comment(f"  mobility: {proposals.mobility.value:.10g}", proposals.mobility.reason)
    lines += _render_yaml(remaining_settings.pop("movement", None), indent="  ")
    lines += [f"# {line}" for line in describe_suspect_receiver(proposals)]

    if proposals.cell_size and "grid" not in remaining_settings:
        comment = f"{PROPOSED_MARKER} {proposals.cell_size.reason}"
        lines += ["", "grid:", *_add_comment(f"  cell_size: {proposals.cell_size.value:g}", comment)]
    if has_detections and "tag_life" not in remaining_settings:
        lines += ["", "# How long the tags transmit, if the table of animals does not specify it:", "# tag_life: 400d"]
    lines += ["", "# To use only some animals or dates:"]
    lines.append("# select: {animals: [a, b], start: 2021-05-01, end: 2021-09-30}")
    return lines + _render_yaml(remaining_settings)


def _add_comment(line: str, comment: str) -> list[str]:
    """Append `comment` to `line`, wrapped onto aligned continuation lines."""
    first_part, *other_parts = textwrap.wrap(comment, _LINE_WIDTH - len(line))
    padding = " " * len(line)
    return [f"{line}   # {first_part}", *(f"{padding}   # {part}" for part in other_parts)]


def _render_yaml(settings: Settings | None, indent: str = "") -> list[str]:
    if not settings:
        return []
    return textwrap.indent(yaml.safe_dump(settings, sort_keys=False, allow_unicode=True), indent).splitlines()
