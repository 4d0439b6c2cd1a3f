"""Validation of depth records against the maximum depth of the bathymetry."""

import numpy as np
import pandas as pd

from finpath.grid.grid import Grid
from finpath.io.reasons import NoteKind
from finpath.io.units import METRES_PER_LENGTH_UNIT
from finpath.io.validation_log import MAX_NEGLIGIBLE_RECORDS, ValidationLog, format_location
from finpath.qc.time_series import get_animal_slices

_MAX_TOO_DEEP_FRACTION = 0.05


def check_against_bathymetry(depths: pd.DataFrame, grid: Grid, unitless_files: list[str], log: ValidationLog) -> None:
    """Report each animal with many depths far below the deepest seabed.

    It is an error if the file names no unit and the values would fit as feet. Otherwise the animal may have left the
    area of the bathymetry, which gives only a note.

    Args:
        depths: Depth records in metres, sorted by animal.
        grid: The study's grid.
        unitless_files: The files whose depths were assumed to be in metres.
        log: Receives the errors and notes.
    """
    if grid.seabed_quantiles is None:
        return
    max_seabed_depth = float(np.nanmax(grid.seabed_quantiles[-1]))
    limit = 1.5 * max_seabed_depth + 5  # more than tides and bathymetry errors explain
    for name, rows in get_animal_slices(depths).items():
        values = depths["depth"].to_numpy()[rows]
        is_too_deep = values > limit
        tolerated_count = max(MAX_NEGLIGIBLE_RECORDS, _MAX_TOO_DEEP_FRACTION * len(values))
        if is_too_deep.sum() <= tolerated_count and not is_too_deep.all():
            continue
        first = depths.iloc[rows.start + is_too_deep.argmax()]
        finding = (
            f"{is_too_deep.mean():.0%} of its depths are far below the deepest seabed on the grid "
            f"({max_seabed_depth:,.0f} m)"
        )
        fits_as_feet = np.mean(values * METRES_PER_LENGTH_UNIT["ft"] > limit) <= _MAX_TOO_DEEP_FRACTION
        if first["file"] in unitless_files and fits_as_feet:
            log.problems.append(
                f"{format_location(first)}: animal {name} is at {first['depth']:g}, and {finding}, so they are "
                "probably feet. Set `depth_unit: ft` for this input, or `depth_unit: m` if the animal left the area "
                "of inputs.bathymetry for deeper water."
            )
        else:
            message = f"{finding}. Check the units of both, and that inputs.bathymetry covers the animal's range."
            log.add_note(NoteKind.BELOW_SEABED, name, message)
