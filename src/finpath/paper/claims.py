"""Represent published claims, and decide whether the reproduced results agree with them."""

import math
from collections.abc import Iterable, Mapping
from enum import StrEnum
from typing import NamedTuple

import numpy as np
import pandas as pd

from finpath.evaluation.intervals import Interval

_ANALYSIS_PREFIX_ORDER = "SAD"


class Verdict(StrEnum):
    """Whether a reproduced result agrees with the published claim."""

    YES = "yes"
    NO = "no"
    UNCLEAR = "unclear"
    UNTESTED = "untested"


class Claim(NamedTuple):
    """A row of claims.csv."""

    analysis: str
    claim: str
    published: str
    ours: str
    agrees: Verdict
    test: str
    """The criterion for `Verdict.YES`."""
    data: str = ""
    """The data on which `ours` was measured."""


def check_condition(condition: bool | np.bool) -> Verdict:
    """Convert a boolean to `YES` or `NO`."""
    return Verdict.YES if condition else Verdict.NO


def check_below(interval: Interval, bound: float = 0) -> Verdict:
    """Check that `interval` is below `bound`. The verdict is `UNCLEAR` if it contains `bound` or is NaN."""
    if interval.upper < bound:
        return Verdict.YES
    return Verdict.NO if interval.lower > bound else Verdict.UNCLEAR


def check_above(interval: Interval, bound: float = 0) -> Verdict:
    """Check that `interval` is above `bound`. The verdict is `UNCLEAR` if it contains `bound` or is NaN."""
    if interval.lower > bound:
        return Verdict.YES
    return Verdict.NO if interval.upper < bound else Verdict.UNCLEAR


def check_close(value: float, published: float, tolerance: float) -> Verdict:
    """Check that `value` is within an absolute `tolerance` of `published`. The verdict is `UNCLEAR` if it is NaN."""
    if math.isnan(value):
        return Verdict.UNCLEAR
    return check_condition(abs(value - published) <= tolerance + 1e-9)


def combine_verdicts(verdicts: Iterable[Verdict]) -> Verdict:
    """Return `NO` if any verdict is `NO`, `YES` if all are `YES`, and otherwise `UNCLEAR`."""
    distinct_verdicts = set(verdicts)
    if Verdict.NO in distinct_verdicts:
        return Verdict.NO
    return Verdict.YES if distinct_verdicts == {Verdict.YES} else Verdict.UNCLEAR


def format_interval(interval: Interval, format_spec: str = ".2f") -> str:
    """Format an interval as "mean (lower to upper)", with typographic minus signs."""
    if math.isnan(interval.mean):
        return "no runs"
    text = f"{interval.mean:{format_spec}}"
    if not math.isnan(interval.lower):
        text += f" ({interval.lower:{format_spec}} to {interval.upper:{format_spec}})"
    return text.replace("-", "−")


def format_intervals(intervals: Mapping[str, Interval], format_spec: str = ".2f") -> str:
    """Format labelled intervals as a list separated by semicolons."""
    return "; ".join(f"{label} {format_interval(interval, format_spec)}" for label, interval in intervals.items())


def build_claims_table(claims: Iterable[Claim]) -> pd.DataFrame:
    """Build claims.csv.

    Args:
        claims: The claims of all analyses.

    Returns:
        One row per claim, in the order of the papers.
    """
    ordered = sorted(claims, key=lambda claim: (_ANALYSIS_PREFIX_ORDER.index(claim.analysis[0]), claim.analysis))
    return pd.DataFrame(ordered, columns=list(Claim._fields))


def summarise_verdicts(table: pd.DataFrame) -> str:
    """Count the claims with each verdict.

    Args:
        table: Result of `build_claims_table`.

    Returns:
        A sentence for the terminal.
    """
    counts = table["agrees"].value_counts()
    phrases = {
        Verdict.YES: "agree",
        Verdict.NO: "disagree",
        Verdict.UNCLEAR: "are unclear",
        Verdict.UNTESTED: "cannot be tested here",
    }
    summary = ", ".join(f"{counts.get(verdict.value, 0)} {phrase}" for verdict, phrase in phrases.items())
    return f"Of {len(table)} claims in claims.csv, {summary}."
