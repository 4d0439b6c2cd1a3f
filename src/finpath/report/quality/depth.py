"""Checks of how an animal's depth readings were used to locate it."""

from collections.abc import Iterator
from datetime import timedelta

import numpy as np

from finpath.config.algorithm import Algorithm
from finpath.config.model import Movement
from finpath.model.movement_kernels import compute_mean_squared_step
from finpath.report.depth import DepthRole, get_depth_use
from finpath.report.formatting import format_count, format_percent
from finpath.report.quality.warning import QualityWarning, Severity, Thresholds
from finpath.report.run_results import RunResults
from finpath.results.schema import EstimateSummary
from finpath.study.index import AnimalEntry
from finpath.study.store import read_animal
from finpath.study.timeline import build_timeline

_OUTLIER_THRESHOLDS = Thresholds(caution=0.01, unreliable=0.1)
_RESTING_FRACTION_THRESHOLD = 0.25
_MAX_BELOW_SEABED_FRACTION = 0.5
"""Noise alone puts up to this fraction of a benthic animal's readings below an exact bathymetry."""
_MAX_STEPS_PER_CELL = 4


def check_readings(results: RunResults, animal: AnimalEntry, summary: EstimateSummary) -> Iterator[QualityWarning]:
    """Warn of outlying readings, and of resting readings that are treated as independent."""
    algorithm = Algorithm(summary["algorithm"])
    if not algorithm.uses_depths:
        return
    timeline = build_timeline(
        read_animal(results.study_directory, animal.name), timedelta(seconds=summary["step_seconds"])
    )
    first_step = int(timeline.clock.to_steps(np.datetime64(summary["first"].removesuffix("Z"))))
    last_step = int(timeline.clock.to_steps(np.datetime64(summary["last"].removesuffix("Z"))))
    reading_count = max(np.isfinite(timeline.depth[first_step : last_step + 1]).sum(), 1)
    if outliers := summary.get("depths_fitting_nowhere"):
        outlier_fraction = len(outliers) / reading_count
        yield QualityWarning(
            _OUTLIER_THRESHOLDS.classify(outlier_fraction),
            f"{format_count(len(outliers), 'depth reading')} fitted nowhere",
            f"That is {format_percent(outlier_fraction)} of those used, the first at {outliers[0]['time']}. No seabed "
            "within reach matched them: the chart may be wrong there, or the animal was off the bottom.",
        )

    depth_config = results.config["depth"]
    if not depth_config or not algorithm.is_pf or results.has_persistent_errors:
        return
    allows_for_autocorrelation = depth_config["repeats_within"] is not None or depth_config["weight"] != 1
    is_pelagic = depth_config["above_seabed"] == "any" or animal.name in depth_config["pelagic"]
    if allows_for_autocorrelation or is_pelagic:
        return
    is_resting = timeline.classify_resting(results.fitted_config["movement"]["resting_below"])
    resting_fraction = is_resting[first_step:last_step].sum() / reading_count
    if resting_fraction >= _RESTING_FRACTION_THRESHOLD:
        yield QualityWarning(
            Severity.CAUTION,
            "The map is probably overconfident",
            f"It rested for {format_percent(resting_fraction)} of its readings, and each counts as fresh evidence "
            "although an error in the chart stays the same while it lies still. Ranges and intervals are then too "
            "tight. Set errors: persistent, or depth.repeats_within.",
        )


def check_cell_size(results: RunResults, summary: EstimateSummary) -> Iterator[QualityWarning]:
    """Warn if, with depths and independent errors, the cells are much larger than the root-mean-square step."""
    if summary["algorithm"] not in (Algorithm.DCPF, Algorithm.ACDCPF) or results.has_persistent_errors:
        return
    movement = Movement.model_validate(results.fitted_config["movement"])
    assert movement.states is not None
    rms_step_m = compute_mean_squared_step(movement.states.active, movement.mobility) ** 0.5
    max_cell_size_m = _MAX_STEPS_PER_CELL * rms_step_m
    if results.grid.cell_size > max_cell_size_m:
        yield QualityWarning(
            Severity.CAUTION,
            "The cells are large beside its moves",
            f"It moves about {rms_step_m:.0f} m in a step, on cells of {results.grid.cell_size:g} m. Depths then make "
            f"its map somewhat too tight. Set grid.cell_size to {max_cell_size_m:.0f} or less.",
        )


def check_depth_use(results: RunResults, summary: EstimateSummary) -> Iterator[QualityWarning]:
    """Note depths that were ignored or treated as pelagic, and warn if the tag was mostly below the bathymetry."""
    depth_use = get_depth_use(results, summary)
    if depth_use is None:
        return
    if depth_use.role is DepthRole.IGNORED:
        yield QualityWarning(Severity.NOTE, "Its depths were not used", "They were not shown to help in placing it.")
    elif depth_use.role is DepthRole.PELAGIC:
        detail = "Its depths say only that the water was at least that deep, so they narrow its position little."
        yield QualityWarning(Severity.NOTE, "Treated as swimming free of the seabed", detail)
    below_seabed_fraction = depth_use.below_seabed_fraction or 0
    if below_seabed_fraction > _MAX_BELOW_SEABED_FRACTION:
        yield QualityWarning(
            Severity.CAUTION,
            f"Deeper than the chart at {format_percent(below_seabed_fraction)} of its drawn positions",
            "The tag, the chart or the position is out. Take the depths that it used from its tag, and not from the "
            "chart under its map.",
        )
