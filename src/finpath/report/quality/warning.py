"""The type of a quality warning, with its severity and the results that it affects."""

from enum import Flag, IntEnum, auto
from typing import NamedTuple


class Severity(IntEnum):
    """How much a warning limits the use of a result. Its name in lower case is a CSS class."""

    NOTE = 0
    CAUTION = 1
    UNRELIABLE = 2
    INSUFFICIENT_DATA = 3

    @property
    def label(self) -> str:
        """The text of the badge of a result with this grade."""
        return _SEVERITY_LABELS[self]


_SEVERITY_LABELS = {
    Severity.NOTE: "No warnings",
    Severity.CAUTION: "Use with care",
    Severity.UNRELIABLE: "Doubtful",
    Severity.INSUFFICIENT_DATA: "Too few to tell",
}


class ResultKind(Flag):
    """The results of an animal that are graded."""

    MAP = auto()
    RESIDENCY = auto()
    BEHAVIOUR = auto()

    @property
    def label(self) -> str:
        """The names of these results, as they follow "its" in a sentence."""
        return ", and its ".join(_RESULT_LABELS[kind] for kind in self)


_RESULT_LABELS = {
    ResultKind.MAP: "map and area",
    ResultKind.RESIDENCY: "time in zones",
    ResultKind.BEHAVIOUR: "behaviour",
}
SPATIAL_RESULTS = ResultKind.MAP | ResultKind.RESIDENCY
ALL_RESULTS = SPATIAL_RESULTS | ResultKind.BEHAVIOUR


class QualityWarning(NamedTuple):
    """A finding of a quality check on one animal."""

    severity: Severity
    title: str
    detail: str
    affects: ResultKind = SPATIAL_RESULTS


class Thresholds(NamedTuple):
    """The fractions at which a finding reaches each severity."""

    caution: float
    unreliable: float = float("inf")

    def classify(self, fraction: float) -> Severity:
        """Return the highest severity whose threshold `fraction` reaches."""
        if fraction >= self.unreliable:
            return Severity.UNRELIABLE
        return Severity.CAUTION if fraction >= self.caution else Severity.NOTE
