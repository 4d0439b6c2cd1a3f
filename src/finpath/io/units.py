"""Depth units and the plausible range of depths, for tables and rasters."""

import re
import unicodedata

PLAUSIBLE_DEPTH_RANGE_M = (-50.0, 11_000.0)
"""From beyond any sensor drift above the surface to the deepest trench. It excludes no-data codes such as -999."""
METRES_PER_LENGTH_UNIT = {"m": 1.0, "cm": 0.01, "ft": 0.3048, "fathom": 1.8288}

_SEAWATER_DENSITY_KG_M3 = 1025
_STANDARD_GRAVITY_M_S2 = 9.80665
_PASCALS_PER_PRESSURE_UNIT = {"dbar": 1e4, "bar": 1e5, "kpa": 1e3, "psi": 6894.757}
METRES_PER_DEPTH_UNIT = METRES_PER_LENGTH_UNIT | {
    unit: pascals / (_SEAWATER_DENSITY_KG_M3 * _STANDARD_GRAVITY_M_S2)
    for unit, pascals in _PASCALS_PER_PRESSURE_UNIT.items()
}
"""Length and pressure units. Pressure is gauge pressure (relative to the surface) in seawater."""

_UNIT_PATTERNS = {
    "m": r"m|met(er|re)s?",
    "cm": r"cm|centimet(er|re)s?",
    "ft": r"(us ?)?(survey ?)?(ft|f(ee|oo)t)( ?us)?",
    "fathom": r"fath(oms?)?|fms?|ftm",
    "dbar": r"dbars?|decibars?",
    "bar": r"bars?",
    "kpa": r"kpa",
    "psi": r"psig?",
}


def parse_depth_unit(text: str) -> str | None:
    """Parse the name of a length or pressure unit.

    Args:
        text: A unit as a file writes it, such as `(metres)`. All of it must match: `m/s` is not `m`.

    Returns:
        A key of `METRES_PER_DEPTH_UNIT`, or None if `text` is not such a unit.
    """
    words = unicodedata.normalize("NFKC", text).replace("_", " ").strip(" .()[]").split()
    normalized = " ".join(words)
    for unit, pattern in _UNIT_PATTERNS.items():
        if re.fullmatch(pattern, normalized, re.IGNORECASE):
            return unit
    return None
