"""Atomic file writes, file digests, and JSON and CSV files in which users' names remain plain text."""

import hashlib
import json
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

lazy import numpy as np
lazy import pandas as pd

_PORTABLE_NAME = re.compile(r"[A-Za-z0-9]([A-Za-z0-9_.-]{0,62}[A-Za-z0-9])?")
_WINDOWS_DEVICE_NAME = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?", re.IGNORECASE)
# A spreadsheet evaluates a cell that starts with one of these characters. A leading quote is escaped too, so that
# `read_csv` can reverse the escaping.
_FORMULA_PREFIX = r"^([=+\-@\t\r'])"


def make_directory_name(name: str, *, has_case_collision: bool = False) -> str:
    """Convert a user-supplied name to a portable directory name.

    Args:
        name: Any text, such as an animal's name.
        has_case_collision: Whether another name differs from `name` only by case, which some file systems ignore.

    Returns:
        `name` itself if that is safe, and otherwise `<slug>--<digest>`.
    """
    is_portable = _PORTABLE_NAME.fullmatch(name) and not _WINDOWS_DEVICE_NAME.fullmatch(name)
    if is_portable and "--" not in name and not has_case_collision:
        return name
    slug = re.sub(r"[^A-Za-z0-9]+", "_", name).strip("_")[:32] or "name"
    return f"{slug}--{hashlib.sha256(name.encode()).hexdigest()[:12]}"


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Replace a file only if the `with` block finishes without an exception.

    Args:
        path: The file to write. Missing parent directories are created.

    Yields:
        A temporary path with the same directory and suffix, for the block to write to.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".{path.stem}.{os.getpid()}.partial{path.suffix}")
    try:
        yield temporary_path
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def compute_file_digest(path: Path) -> str:
    """Return the hexadecimal SHA-256 digest of a file, or "" if `path` is a directory such as a Zarr store."""
    if path.is_dir():
        return ""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def compute_input_digests(paths: Iterable[Path]) -> dict[str, str]:
    """Compute the digests of input files.

    In a rule's `params`, the digests trigger a rerun when a file's content changes, whatever its modification time.

    Args:
        paths: The user's files. Paths that are not existing files are skipped.

    Returns:
        The hexadecimal SHA-256 digest of each file, by path.
    """
    return {
        str(path): _compute_cached_digest(path.absolute(), path.stat().st_ctime_ns) for path in paths if path.is_file()
    }


@cache
def _compute_cached_digest(path: Path, _change_time_ns: int) -> str:
    """Compute a file's digest once for each `_change_time_ns`, which serves only as part of the cache key."""
    return compute_file_digest(path)


def write_json(value: Any, path: Path) -> None:
    """Write `value` atomically to `path` as indented UTF-8 JSON. NaN and infinity raise `ValueError`."""
    with write_atomically(path) as temporary_path:
        text = json.dumps(value, indent=2, ensure_ascii=False, allow_nan=False)
        temporary_path.write_text(f"{text}\n", encoding="utf-8")


def read_json(path: Path) -> Any:
    """Return the value in the UTF-8 JSON file `path`."""
    return json.loads(path.read_text(encoding="utf-8"))


def format_iso_utc(times: Any) -> Any:
    """Format times as ISO 8601 text, such as `2020-01-01T12:00:00Z`.

    Args:
        times: A naive UTC time, or an array of them. Fractions of a second are truncated.

    Returns:
        A string, or an array of strings with the shape of `times`.
    """
    return np.datetime_as_string(np.asarray(times, dtype="datetime64[s]"), timezone="UTC")


def escape_formula(value: Any) -> str:
    """Return `value` as text, with a leading quote if a spreadsheet would otherwise evaluate it as a formula."""
    return re.sub(_FORMULA_PREFIX, r"'\1", str(value))


def write_csv(table: pd.DataFrame, path: Path, float_format: str | None = None) -> None:
    """Write a table atomically as CSV, without its index.

    Args:
        table: Its naive UTC times are written as ISO 8601, and its booleans as TRUE and FALSE, which R reads as
            logical. Its text and headers are escaped as by `escape_formula`.
        path: The file to write.
        float_format: A printf-style format for floating-point values, or None for full precision.
    """
    table = table.copy()
    for name, column in table.items():
        if column.dtype.kind == "M":
            table[name] = np.where(column.isna(), "", format_iso_utc(column.to_numpy()))
        elif pd.api.types.infer_dtype(column) == "boolean":
            table[name] = column.astype(object).map({True: "TRUE", False: "FALSE"})
        elif column.dtype.kind == "O":
            table[name] = column.astype(object).replace(_FORMULA_PREFIX, r"'\1", regex=True)
    table.columns = [escape_formula(name) for name in table.columns]
    with write_atomically(path) as temporary_path:
        table.to_csv(temporary_path, index=False, lineterminator="\n", float_format=float_format)


def read_csv(path: Path, *, text_columns: tuple[str, ...] = (), time_columns: tuple[str, ...] = ()) -> pd.DataFrame:
    """Read a table that `write_csv` wrote.

    Args:
        path: The CSV file.
        text_columns: Columns to read as unescaped text, even if their values look like numbers or "NA". An empty
            cell becomes "".
        time_columns: Columns to read as naive UTC datetime64[ns].

    Returns:
        The table. The types of its other columns are inferred.
    """
    table = pd.read_csv(path, dtype=dict.fromkeys(text_columns, str), keep_default_na=False, na_values=[""])
    for name in text_columns:
        table[name] = table[name].fillna("").str.removeprefix("'")
    for name in time_columns:
        table[name] = pd.to_datetime(table[name], utc=True, format="ISO8601").dt.tz_localize(None).dt.as_unit("ns")
    return table
