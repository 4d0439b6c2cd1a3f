"""Formatting of numbers, times and names for the report. Each public function is also a Jinja filter."""

import math
import re
from collections.abc import Callable, Container, Iterable, Mapping
from typing import Any

SECONDS_PER_DAY = 86_400
MIN_REPORTED_FRACTION = 0.005
"""The smallest fraction that rounds to 1%. The report omits remarks about smaller ones."""

ALGORITHM_DESCRIPTIONS = {
    "acdcpf": "detections, depth and movement",
    "acpf": "detections and movement",
    "acdc": "detections and depth",
    "ac": "detections alone",
    "dcpf": "depth and movement",
    "dc": "depth alone",
    "coa": "centres of activity",
}
"""The data that each algorithm uses, in descending order of preference."""

_MONTH_NAMES = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
_MAX_INFORMATIVE_WIDTH = 0.9
_STORED_PRECISION = 1e-6
"""The precision of fractions in the result tables."""


def select_preferred_algorithm(algorithms: Container[str]) -> str | None:
    """Return the algorithm that an animal's reported results come from, or None if `algorithms` has none."""
    return next((algorithm for algorithm in ALGORITHM_DESCRIPTIONS if algorithm in algorithms), None)


def describe_algorithm(algorithm: str) -> str:
    """Return the data that `algorithm` uses, followed by its abbreviation."""
    if algorithm not in ALGORITHM_DESCRIPTIONS:
        return algorithm
    return f"{ALGORITHM_DESCRIPTIONS[algorithm]} ({algorithm.upper()})"


def is_missing(value: Any) -> bool:
    """Return whether `value` is None or NaN."""
    return value is None or (isinstance(value, float) and math.isnan(value))


def is_informative(row: Mapping[str, Any]) -> bool:
    """Return whether a fraction has an interval, from `lower` to `upper`, that excludes a useful part of [0, 1]."""
    return not (is_missing(row["lower"]) or row["upper"] - row["lower"] > _MAX_INFORMATIVE_WIDTH)


def describe_time_basis(residency_row: Mapping[str, Any]) -> str:
    """Return the name of the time that is the denominator of a residency fraction."""
    return "mapped time" if is_missing(residency_row.get("monitored_days")) else "time monitored"


def get_unmonitored_days(residency_row: Mapping[str, Any]) -> float:
    """Return the days by which monitoring ended before the study, as the battery life is unknown; 0 if under 1."""
    days = residency_row.get("unmonitored_days", 0)
    return days if days >= 1 else 0


def strip_numbers(text: str) -> str:
    """Remove the numbers from `text`."""
    return re.sub(r"[\d.,<>]+", "", text)


def format_percent(fraction: float | None) -> str:
    """Format `fraction` as a whole percentage, without rounding an interior value to 0% or 100%."""
    if fraction is None or math.isnan(fraction):
        return "–"
    if _STORED_PRECISION <= fraction <= 0.005:
        return "<1%"
    if 0.995 <= fraction <= 1 - _STORED_PRECISION:
        return ">99%"
    return f"{abs(fraction):.0%}"


def format_percent_interval(lower: float | None, upper: float | None) -> str:
    """Format an interval of fractions, rounded outwards. Return "" if a limit is missing."""
    if is_missing(lower) or is_missing(upper):
        return ""
    assert lower is not None and upper is not None
    lower_percent = math.floor(100 * lower + 1e-6)
    upper_percent = math.ceil(100 * upper - 1e-6)
    return f"{lower_percent}–{upper_percent}%"


def format_percentage_points(difference: float) -> str:
    """Format a difference between fractions as signed percentage points."""
    return f"{round(100 * difference):+d}".replace("-", "−").replace("+0", "0")


def format_number(value: Any, significant_digits: int = 3) -> str:
    """Format `value` to `significant_digits`, but keep every digit before the decimal point."""
    if is_missing(value):
        return "–"
    if isinstance(value, str):
        return value.removesuffix(".0")
    is_large = abs(value) >= 10 ** (significant_digits - 1)
    text = f"{value:,.0f}" if is_large else f"{value:.{significant_digits}g}"
    return text.replace("-", "−")


def format_interval(lower: float | None, upper: float | None) -> str:
    """Format an interval to two significant digits. Return "" if a limit is missing."""
    if is_missing(lower) or is_missing(upper):
        return ""
    return f"{format_number(lower, 2)}–{format_number(upper, 2)}"


def format_range(values: list[float], format_value: Callable[[float], str]) -> str:
    """Format the minimum and maximum of `values`, giving a unit that they share only once."""
    minimum = format_value(min(values))
    maximum = format_value(max(values))
    if minimum == maximum:
        return minimum
    _, _, unit = maximum.partition(" ")
    return f"{minimum.removesuffix(f' {unit}')} to {maximum}"


def format_area(area_km2: float | None) -> str:
    """Format an area in km²."""
    return "–" if is_missing(area_km2) else f"{format_number(area_km2, 2)} km²"


def format_distance(distance_m: float) -> str:
    """Format a distance in m or km."""
    if is_missing(distance_m):
        return "an unknown distance"
    return f"{distance_m:.0f} m" if distance_m < 1000 else f"{format_number(distance_m / 1000, 2)} km"


def format_duration(seconds: float | None) -> str:
    """Format a duration in days, hours, minutes or seconds, according to its length."""
    if seconds is None or math.isnan(seconds):
        return "–"
    for unit, unit_seconds, min_count in (("days", SECONDS_PER_DAY, 2), ("h", 3600, 2), ("min", 60, 1)):
        if seconds >= min_count * unit_seconds:
            return f"{format_number(seconds / unit_seconds, 2)} {unit}"
    return f"{seconds:.0f} s" if seconds else "none"


def format_days(days: float) -> str:
    """Format a duration that is given in days."""
    return format_duration(days * SECONDS_PER_DAY)


def format_config_duration(duration: str) -> str:
    """Insert a space before the unit of a duration from the config, such as `15min`."""
    amount = duration.rstrip("dhmins")
    return f"{amount} {duration.removeprefix(amount)}"


def format_date(time: Any) -> str:
    """Format the date of an ISO 8601 time as `28 Jan 2020`, whatever the locale."""
    year, month, day = map(int, str(time)[:10].split("-"))
    return f"{day} {_MONTH_NAMES[month - 1]} {year}"


def _format_day_and_month(time: Any) -> str:
    return format_date(time).rpartition(" ")[0]


def format_date_range(first: Any, last: Any) -> str:
    """Format the dates of two times, or one date if they share it."""
    first_date = format_date(first)
    last_date = format_date(last)
    return first_date if first_date == last_date else f"{first_date} to {last_date}"


def format_time_with_interval(time: Any, lower: Any, upper: Any) -> tuple[str, str]:
    """Format an estimated time and its interval.

    Args:
        time: The estimate, as a timestamp.
        lower: Lower limit, or NaT.
        upper: Upper limit, or NaT.

    Returns:
        The estimate and the interval, to the minute, or to the day if the interval spans a day or more. A limit on
        another date than the estimate includes its date. The interval is "" if it is missing or has zero width.
    """
    time_text, lower_text, upper_text = (str(value)[:16] for value in (time, lower, upper))
    if lower_text == upper_text or "NaT" in (lower_text, upper_text):
        return time_text, ""
    date, _, _ = time_text.partition(" ")
    if (upper - lower).days >= 1:
        return date, f"{_format_day_and_month(lower)} to {_format_day_and_month(upper)}"

    def format_limit(text: str) -> str:
        limit_date, _, clock_time = text.partition(" ")
        return clock_time if limit_date == date else f"{_format_day_and_month(limit_date)} {clock_time}"

    return time_text, f"{format_limit(lower_text)} to {format_limit(upper_text)}"


def format_period(kind: str, name: str) -> str:
    """Format the name of a period whose `kind` is `month`, `diel` or `period`."""
    if kind == "month":
        return format_date(f"{name}-01").removeprefix("1 ")
    return f"By {name}" if kind == "diel" else name


def format_count(count: int, noun: str) -> str:
    """Format `count` followed by the singular or plural of `noun`."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_total(count: int, noun: str) -> str:
    """Format a phrase for all of `count` items: "the one animal", "both animals" or "all 3 animals"."""
    if count == 1:
        return f"the one {noun}"
    if count == 2:
        return f"both {noun}s"
    return f"all {format_count(count, noun)}"


def select_was_or_were(count: int) -> str:
    """Return the verb form that agrees with `count`."""
    return "was" if count == 1 else "were"


def format_list(items: Iterable[str], max_items: int = 1000) -> str:
    """Join `items` as "a, b and c", replacing those after `max_items` by their count."""
    names = list(items)
    if len(names) > max_items:
        names = [*names[:max_items], f"{len(names) - max_items:,} more"]
    return " and ".join(filter(None, (", ".join(names[:-1]), *names[-1:])))
