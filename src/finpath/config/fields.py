"""The base class and the field types that the sections of the config share."""

import math
import re
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any
from zoneinfo import ZoneInfo

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    ValidationInfo,
    ValidatorFunctionWrapHandler,
    WrapValidator,
)

FIT = math.nan
"""The value of a parameter that is set to `fit`. It is NaN so that a parameter is always a plain float."""

_SECONDS_BY_UNIT = {"d": 86400, "h": 3600, "min": 60, "s": 1}
_DURATION_PATTERN = re.compile(
    r"(?P<amount>\d+(?:\.\d+)?) *(?:(?P<d>d(?:ays?)?)|(?P<h>h(?:rs?|ours?)?)|(?P<min>min(?:s|utes?)?)"
    r"|(?P<s>s(?:ecs?|econds?)?))"
)
_MAX_DURATION_S = 4e9


class Section(BaseModel):
    """A block of settings. The docstring under each field is its entry in the config reference."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True, coerce_numbers_to_str=True
    )


def format_duration(duration: timedelta) -> str:
    """Format a duration as a config gives it.

    Args:
        duration: A positive duration.

    Returns:
        The duration in the largest unit that divides it, such as `90s`, `2min` or `7d`.
    """
    seconds = duration.total_seconds()
    unit = next((unit for unit, unit_seconds in _SECONDS_BY_UNIT.items() if seconds % unit_seconds == 0), "s")
    return f"{seconds / _SECONDS_BY_UNIT[unit]:.12g}{unit}"


def _parse_duration(value: Any) -> timedelta:
    if isinstance(value, timedelta):
        return value
    match = _DURATION_PATTERN.fullmatch(str(value).strip().lower())
    if match and (unit := match.lastgroup):
        seconds = float(match["amount"]) * _SECONDS_BY_UNIT[unit]
        if 1 <= seconds < _MAX_DURATION_S:
            return timedelta(seconds=seconds)
    raise ValueError("give a duration of at least a second, with its unit, such as 90s, 2min, 6h or 7d")


def _validate_timezone(name: str) -> str:
    try:
        # Some systems offer their own zone as "localtime", and results must not depend on the machine.
        ZoneInfo("" if name == "localtime" else name)
    except KeyError, ValueError, OSError:
        raise ValueError("give a zone such as UTC, Europe/London or Etc/GMT+5 (five hours behind UTC)") from None
    return name


def _resolve_path(path: Path, info: ValidationInfo) -> Path:
    """Resolve a relative path against the `base_directory` of the validation context."""
    base_directory = (info.context or {}).get("base_directory", Path())
    return base_directory / path.expanduser()


def _parse_fittable(value: Any, validate_number: ValidatorFunctionWrapHandler) -> float:
    return FIT if value == "fit" else validate_number(value)


def _serialise_fittable(value: float) -> Any:
    return "fit" if math.isnan(value) else value


_FITTABLE_METADATA = (WrapValidator(_parse_fittable), PlainSerializer(_serialise_fittable))

Duration = Annotated[timedelta, BeforeValidator(_parse_duration), PlainSerializer(format_duration)]
TimeZoneName = Annotated[str, AfterValidator(_validate_timezone)]
ConfigRelativePath = Annotated[Path, AfterValidator(_resolve_path)]
Fittable = Annotated[float, *_FITTABLE_METADATA]
FittablePositive = Annotated[float, Field(gt=0), *_FITTABLE_METADATA]
FittableNonNegative = Annotated[float, Field(ge=0), *_FITTABLE_METADATA]
FittableFraction = Annotated[float, Field(ge=0, le=1), *_FITTABLE_METADATA]
