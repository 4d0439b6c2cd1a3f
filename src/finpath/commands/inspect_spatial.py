"""Summaries of raster and vector files, for `finpath inspect`."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from finpath.config.inputs import Source
from finpath.errors import InputError
from finpath.io.spatial.coordinates import format_crs
from finpath.io.spatial.raster_formats import is_raster, open_raster
from finpath.io.spatial.soundings import Soundings, open_soundings
from finpath.io.spatial.vector_layers import has_only_lines, is_vector, open_layer

type FileSummary = dict[str, Any]
"""The JSON object that `finpath inspect --json` prints. Its keys are open-ended: they vary with format and units."""

_MAX_PIXELS_SCANNED = 50_000_000


def describe_spatial_file(path: Path) -> FileSummary | None:
    """Summarise a raster or vector file. Return None for any other file."""
    if is_raster(path):
        return _describe_raster(path)
    if is_vector(path):
        return _describe_vector_file(path)
    return None


def open_vector_bathymetry(path: Path) -> Soundings | None:
    """Open a vector file as bathymetry, if it contains lines or points with a depth attribute that varies."""
    with suppress(InputError):
        soundings = open_soundings(path, Source(path=path))
        if len(np.unique(soundings.values)) > 1 and soundings.variable != "z":
            return soundings
    return None


def _describe_raster(path: Path) -> FileSummary:
    """Summarise a raster. `records` counts the pixels that have a value, or all pixels if it is too large to scan."""
    raster = open_raster(path)
    row_count, column_count = raster.shape
    pixel_count = row_count * column_count
    summary = _build_base_summary(raster.format, "raster", pixel_count) | {
        "crs": format_crs(raster.crs),
        "bounds": list(raster.bounds),
        "rows": row_count,
        "columns": column_count,
        "pixel_size": [abs(raster.transform.a), abs(raster.transform.e)],
    }
    if pixel_count <= _MAX_PIXELS_SCANNED:
        values = raster.read(slice(0, row_count), slice(0, column_count))
        values = values[np.isfinite(values)]
        summary["records"] = len(values)
        if len(values):
            summary |= {"min_value": float(values.min()), "max_value": float(values.max())}
    return summary


def _describe_vector_file(path: Path) -> FileSummary:
    if soundings := open_vector_bathymetry(path):
        return _build_base_summary(soundings.format, "bathymetry", len(soundings.values)) | {
            "crs": format_crs(soundings.crs),
            "min_value": float(np.nanmin(soundings.values)),
            "max_value": float(np.nanmax(soundings.values)),
        }
    is_line_layer = has_only_lines(path)
    layer = open_layer(path, width=1.0 if is_line_layer else None)
    return _build_base_summary(layer.format, "lines" if is_line_layer else "polygons", len(layer.shapes)) | {
        "crs": format_crs(layer.crs),
        "bounds": list(layer.bounds),
        "attributes": list(layer.attributes),
    }


def _build_base_summary(format_name: str, kind: str, record_count: int) -> FileSummary:
    return {"format": format_name, "kind": kind, "records": record_count, "first_utc": None, "last_utc": None}
