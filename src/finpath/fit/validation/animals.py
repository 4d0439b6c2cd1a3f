"""For each animal: how much of its time it was detected, and whether independent tracks of it agreed."""

from typing import Literal, NamedTuple, TypedDict

import numpy as np
import pandas as pd

from finpath.config import Config
from finpath.config.algorithm import Algorithm
from finpath.study.animal import Animal
from finpath.study.timeline import build_timeline

LONG_GAP_STEPS = 30
"""In a longer detection gap, the map rests on the model more than on the record."""
MIN_AGREEMENT = 0.8
_MIN_COMPARED_STEPS = 50
_MAX_GAP_FRACTION = 0.5


class DetectionCoverage(TypedDict):
    """The steps that ACPF maps, the fraction of them with a detection, and the fraction in long gaps."""

    steps: int
    heard_share: float
    silent_share: float


class RadiusVerdict(TypedDict):
    """The fraction of steps that pass each test of the 95% radius, or None if it was not made."""

    agreement: float | None
    robustness: float | None
    compared_steps: int
    outcome: Literal["untested", "agreed", "failed"]


class RadiusTests(NamedTuple):
    """For each tested segment, its animal and whether each of its steps passed."""

    agreement: list[tuple[str, np.ndarray]]
    """Between the tracks from two halves of the array."""
    robustness: list[tuple[str, np.ndarray]]
    """Between the published model's track and the default's."""

    def summarise(self, animal: str | None = None) -> RadiusVerdict:
        """Summarise the tests of one animal, or of all."""
        outcomes = [
            [passed for name, steps in segments if animal in (None, name) for passed in steps.tolist()]
            for segments in self
        ]
        agreement, robustness = (round(float(np.mean(passed)), 3) if passed else None for passed in outcomes)
        fractions = [round(float(np.mean(passed)), 3) for passed in outcomes if len(passed) >= _MIN_COMPARED_STEPS]
        outcome: Literal["untested", "agreed", "failed"] = "untested"
        if fractions:
            outcome = "agreed" if min(fractions) >= MIN_AGREEMENT else "failed"
        return {
            "agreement": agreement,
            "robustness": robustness,
            "compared_steps": max(map(len, outcomes)),
            "outcome": outcome,
        }


def compute_detection_coverage(animal: Animal, config: Config) -> DetectionCoverage:
    """Measure how densely `animal`, which must have detections, was detected."""
    timeline = build_timeline(animal, config.time_step)
    detected_steps = np.unique(timeline.detected_steps)
    step_count = 0
    gap_step_count = 0
    for segment in timeline.find_segments(Algorithm.ACPF, config.max_gap):
        in_segment = (detected_steps >= segment.first) & (detected_steps < segment.stop)
        gaps = np.diff(detected_steps[in_segment], prepend=segment.first) - 1
        step_count += segment.stop - segment.first
        gap_step_count += gaps[gaps > LONG_GAP_STEPS].sum()
    return {
        "steps": step_count,
        "heard_share": len(detected_steps) / step_count,
        "silent_share": gap_step_count / step_count,
    }


def build_animal_table(coverage: dict[str, DetectionCoverage], tests: RadiusTests) -> pd.DataFrame:
    """Build validation/animals.csv."""
    rows = [
        {
            "animal": name,
            **values,
            "rests_on_silence": values["silent_share"] > _MAX_GAP_FRACTION,
            **tests.summarise(name),
        }
        for name, values in coverage.items()
    ]
    return pd.DataFrame(rows).astype(dict.fromkeys(tests._fields, float))
