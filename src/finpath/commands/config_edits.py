"""Preserving the user's edits when `finpath init --from` regenerates a config that it wrote earlier.

The first line of a generated config ends with a digest of the rest, which reveals later edits. The header and the
markers below are stored in users' configs, so they are part of the file format and must not be reworded.
"""

import hashlib
import itertools
import os
import re
from pathlib import Path
from typing import NamedTuple

import yaml

from finpath.config import load_config
from finpath.config.inputs import Inputs
from finpath.errors import InputError
from finpath.jobs.settings import Settings

_HEADER = "# Written by `finpath init --from`. Paths are relative to this file."
_EDITS_MARKER = " It keeps your edits."
PROPOSED_MARKER = "[proposed]"
"""Starts the comment on a `grid.cell_size` that finpath proposed, to distinguish it from one that the user set."""
_LEGACY_PROPOSED_MARKER = "The animals were heard up to"
"""How that comment starts in the configs that earlier releases wrote."""
_PROPOSED_CELL_SIZE_LINE = re.compile(
    rf"(?m)^  cell_size: \S+ +# ({re.escape(PROPOSED_MARKER)}|{_LEGACY_PROPOSED_MARKER}).*"
)


class UserEdits(NamedTuple):
    """The parts of an edited config that are carried over to the regenerated one.

    Attributes:
        inputs: The `inputs` block.
        settings: All other settings, except those that `finpath init --from` proposes.
    """

    inputs: Inputs
    settings: Settings


def add_header(body: str, has_user_edits: bool) -> str:
    """Prefix a config's `body` with the header, which records its digest and whether it includes earlier edits."""
    edits_marker = _EDITS_MARKER if has_user_edits else ""
    return f"{_HEADER}{edits_marker} ({_compute_digest(body)})\n{body}"


def is_edited(path: Path) -> bool:
    """Return whether the config at `path` exists and has changed since it was generated.

    Raises:
        InputError: If the file exists but `finpath init --from` did not write it.
    """
    if not os.path.lexists(path):
        return False
    header, body = _read_header_and_body(path)
    if not header.startswith(_HEADER):
        raise InputError(f"{path.parent} already has {path.name}. Nothing was written: choose another directory.")
    return not header.endswith(f"({_compute_digest(body)})")


def read_user_edits(path: Path) -> UserEdits | None:
    """Read what to preserve from the config at `path`. Return None if it is missing or was never edited."""
    if not os.path.lexists(path):
        return None
    header, body = _read_header_and_body(path)
    if not is_edited(path) and _EDITS_MARKER not in header:
        return None
    inputs = load_config(path).inputs
    settings = yaml.safe_load(_PROPOSED_CELL_SIZE_LINE.sub("", body))
    for block, key in (("detection", "range"), ("movement", "mobility")):
        if settings.get(block):
            settings[block].pop(key, None)
    user_settings = {
        key: value for key, value in settings.items() if key not in ("inputs", "time_step") and value is not None
    }
    return UserEdits(inputs, user_settings)


def move_to_backup(path: Path) -> Path:
    """Rename a config to the first unused name of the form `config.1.yaml`, and return the new path."""
    candidates = (path.with_name(f"{path.stem}.{index}{path.suffix}") for index in itertools.count(1))
    return path.rename(next(candidate for candidate in candidates if not os.path.lexists(candidate)))


def is_config_file(path: Path) -> bool:
    """Return whether `path` has the name of a generated config or of one of its backups."""
    return bool(re.fullmatch(r"config(\.\d+)?\.yaml", path.name))


def _read_header_and_body(path: Path) -> tuple[str, str]:
    header, _, body = path.read_text(encoding="utf-8-sig", errors="replace").partition("\n")
    return header, body


def _compute_digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:8]
