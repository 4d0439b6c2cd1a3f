"""Estimates of each job's CPU time, peak memory and output size.

The constants are measured on the machine of docs/speed.md. `python -m benchmarks.pipeline estimates` tests them on
studies that were not used to calibrate them. The Snakefile imports this module, so it must not import NumPy or pandas.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from finpath.config.algorithm import Algorithm
from finpath.config.settings import Config
from finpath.grid.limits import compute_max_step_cells
from finpath.study.index import AnimalEntry, StudyIndex

BASE_MEGABYTES = 900
STARTUP_SECONDS = 0.8

# Every algorithm that produces maps.
_SECONDS_PER_TIME_STEP = 1.5e-5
_BYTES_PER_CELL = 100
_BYTES_PER_TIME_STEP = 200
_BYTES_PER_PATH_POINT = 8

# AC, DC and ACDC.
_CONTAINER_SECONDS_PER_CELL = 5e-10

# `errors: independent` with the exact solver. A time step with depths takes the reference time when the product of
# water cells and moves per cell is the reference size. The time grows sublinearly with that product, because the
# active set is a smaller fraction of a finer grid.
_EXACT_REFERENCE_SECONDS = 7e-5
_EXACT_REFERENCE_SIZE = 2e6
_EXACT_SIZE_EXPONENT = 0.65
_BLOCK_BYTES_PER_CELL = 3000
_MAX_BLOCK_BYTES = 800_000_000

# `errors: independent` with the particle solver.
_PARTICLE_PASS_COUNT = 3
_PARTICLE_SECONDS_PER_MOVE = 1e-8
_MAX_PARTICLE_MOVES = 600

# `errors: persistent`. A solver step spans several time steps during a detection gap.
_SECONDS_PER_SOLVER_STEP = 9e-4
_SECONDS_PER_DEPTH_SOLVER_STEP = 1e-3
_SECONDS_PER_PATH_POINT = 2e-7
_SOLVER_BASE_MEGABYTES = 1300
_MEGABYTES_PER_NODE = 0.012
# Fitting uses a sample of at most this many solver steps: for the study, for one animal, and for one animal's depths.
_MAX_STUDY_FIT_STEPS = 6000
_MAX_ANIMAL_FIT_STEPS = 2500
_MAX_DEPTH_FIT_STEPS = 4000

# Behaviour features.
_SECONDS_PER_DEPTH_READING = 2e-5


class Cost(NamedTuple):
    """The estimated cost of one job.

    Attributes:
        seconds: Run time on one core.
        megabytes: Peak memory.
    """

    seconds: float
    megabytes: float


MINIMUM_COST = Cost(STARTUP_SECONDS, BASE_MEGABYTES)
"""The cost of a job that does little but start."""


def estimate_track_cost(config: Config, index: StudyIndex, animal: AnimalEntry, algorithm: Algorithm) -> Cost:
    """Estimate the cost of running one algorithm on one animal, once the study's parameters are fitted."""
    if not algorithm.produces_maps or index.shape is None or index.cell_size is None:
        return MINIMUM_COST
    step_count = _count_mapped_steps(animal, algorithm)
    array_bytes = math.prod(index.shape) * _BYTES_PER_CELL + animal.steps * _BYTES_PER_TIME_STEP
    seconds_per_step = index.water_cells * _CONTAINER_SECONDS_PER_CELL
    if algorithm.is_pf:
        array_bytes += step_count * config.get_path_count(step_count) * _BYTES_PER_PATH_POINT
        if config.errors == "persistent":
            solver_seconds = _estimate_ensemble_seconds(config, index, animal, algorithm)
            return _estimate_solver_job_cost(solver_seconds, config, index, array_bytes / 1e6)
        mobility_m = config.movement.mobility if config.movement else 0
        moves_per_cell = math.pi * compute_max_step_cells(mobility_m, index.cell_size) ** 2
        if config.solver == "exact":
            array_bytes += min(index.water_cells * _BLOCK_BYTES_PER_CELL, _MAX_BLOCK_BYTES)
            relative_size = index.water_cells * max(moves_per_cell, 20) / _EXACT_REFERENCE_SIZE
            seconds_per_step = _EXACT_REFERENCE_SECONDS * relative_size**_EXACT_SIZE_EXPONENT
            if not algorithm.uses_depths:
                seconds_per_step *= 2
            if config.get_path_count(animal.detection_steps):
                seconds_per_step *= 2
        else:
            particle_count = min(config.particles, index.water_cells)
            move_count = _PARTICLE_PASS_COUNT * particle_count * min(moves_per_cell, _MAX_PARTICLE_MOVES)
            seconds_per_step = move_count * _PARTICLE_SECONDS_PER_MOVE
    return Cost(
        seconds=STARTUP_SECONDS + step_count * (seconds_per_step + _SECONDS_PER_TIME_STEP),
        megabytes=BASE_MEGABYTES + array_bytes / 1e6,
    )


def estimate_fit_cost(config: Config, index: StudyIndex) -> Cost:
    """Estimate the cost of the fit, or of validation, which is about the same.

    The fit uses a sample of the records, so its cost stops growing with the size of the study.
    """
    step_counts = [animal.solver_rows for animal in index.animals if animal.detections]
    detection_step_count: float = 2 * min(sum(step_counts), _MAX_STUDY_FIT_STEPS)
    if len(step_counts) > 1:
        # Fitting the detectability series, which uses the days on which several animals were detected.
        detection_step_count += min(sum(step_counts), 4 * max(step_counts)) / 4
    seconds = detection_step_count * _estimate_solver_step_seconds(config, index, index.animals)
    if index.has_bathymetry:
        depth_step_count = sum(animal.solver_rows for animal in index.animals if animal.depths)
        depth_step_count = min(depth_step_count, _MAX_STUDY_FIT_STEPS + 400 * len(step_counts))
        seconds += depth_step_count * _SECONDS_PER_DEPTH_SOLVER_STEP / 2
    return _estimate_solver_job_cost(seconds, config, index)


def estimate_postprocessing_seconds(
    config: Config, index: StudyIndex, animal: AnimalEntry, algorithm: Algorithm
) -> float:
    """Estimate the time to make one result's smoothed maps, ranges, lines and figures, excluding start-up."""
    path_point_count = animal.steps * config.get_path_count(animal.steps) if algorithm.is_pf else 0
    return 0.2 + index.water_cells * 2e-6 + path_point_count * 5e-7


def estimate_features_cost(animal: AnimalEntry) -> Cost:
    """Estimate the cost of computing one animal's behaviour features."""
    return Cost(
        seconds=STARTUP_SECONDS + animal.depths * _SECONDS_PER_DEPTH_READING,
        megabytes=BASE_MEGABYTES + animal.depths * 1e-4,
    )


def estimate_sensor_readings_megabytes(index: StudyIndex) -> float:
    """Estimate the memory in which the `sensors` job holds and bins the longest record's readings."""
    return max((animal.depths for animal in index.animals), default=0) * 1e-4


def estimate_study_level_seconds(index: StudyIndex) -> dict[str, float]:
    """Estimate the time of the jobs that run once per study, by rule name, and of Snakemake itself as `snakemake`."""
    record_count = sum(counts["read"] for counts in index.records.values())
    animal_count = len(index.animals)
    depth_animal_count = sum(animal.depths > 0 for animal in index.animals)
    return {
        "snakemake": 1.2 + 0.07 * animal_count,
        "study": 1.3 + record_count * 2e-5,
        "behaviour_interval": STARTUP_SECONDS,
        "behaviour_clusters": 2,
        "space_use_study": 2 * STARTUP_SECONDS + 0.1 * animal_count,
        "sensors": 2 * STARTUP_SECONDS + (2 + 0.1 * depth_animal_count if depth_animal_count else 0),
        "report_behaviour": 2 + 0.7 * depth_animal_count,
        "report_study": 3 + 0.05 * animal_count,
        "report_page": 1 + 0.03 * animal_count,
    }


def estimate_track_output_megabytes(
    config: Config, index: StudyIndex, animal: AnimalEntry, algorithm: Algorithm
) -> float:
    """Estimate the disk space of one algorithm's files for one animal: monthly maps, track, paths and figures."""
    step_count = _count_mapped_steps(animal, algorithm)
    mapped_days = step_count * index.time_step / 86400
    month_count = min(animal.steps * index.time_step / 86400 / 30, mapped_days / 3)
    megabytes = (2 + month_count) * (0.08 + min(index.water_cells, 100_000) * 1.5e-6)
    if algorithm.produces_maps:
        megabytes += mapped_days * 0.005
    if algorithm.is_pf:
        track_row_count = max(step_count, animal.solver_rows)
        megabytes += 0.5 + track_row_count * (75 + 1.5 * config.get_path_count(step_count)) / 1e6
    return megabytes


def estimate_study_output_megabytes(index: StudyIndex) -> float:
    """Estimate the disk space of the cleaned inputs, the study's tables, the behaviour results and the report."""
    # Detections at several receivers in one time step produce many rows of transits.csv.
    simultaneous_count = sum(animal.detections - animal.heard_steps for animal in index.animals)
    behaviour_megabytes = sum(min(animal.depths * 4e-4, 2) for animal in index.animals)
    record_count = sum(counts["used"] for counts in index.records.values())
    return 1.5 + record_count * 1.5e-5 + simultaneous_count * 8e-5 + behaviour_megabytes + index.water_cells * 3e-6


def _count_mapped_steps(animal: AnimalEntry, algorithm: Algorithm) -> int:
    return animal.detection_steps if algorithm.uses_detections else animal.depth_steps


def _estimate_ensemble_seconds(config: Config, index: StudyIndex, animal: AnimalEntry, algorithm: Algorithm) -> float:
    """Estimate the time to fit one animal's parameters, solve its track and sample paths, with persistent errors."""
    step_count = _count_mapped_steps(animal, algorithm)
    solver_step_count = float(animal.solver_rows)
    solver_step_seconds = _estimate_solver_step_seconds(config, index, [animal])
    seconds = 0.7 * min(solver_step_count, _MAX_ANIMAL_FIT_STEPS) * solver_step_seconds
    seconds += step_count * config.get_path_count(step_count) * _SECONDS_PER_PATH_POINT
    if algorithm.uses_depths:
        depth_step_count = max(solver_step_count, step_count / 3)
        seconds += 1.3 * min(depth_step_count, _MAX_DEPTH_FIT_STEPS) * _SECONDS_PER_DEPTH_SOLVER_STEP
        solver_step_count = depth_step_count if algorithm.uses_detections else step_count / 3
        solver_step_seconds = max(solver_step_seconds, _SECONDS_PER_DEPTH_SOLVER_STEP)
    if not algorithm.uses_detections:
        # The active set is much larger without detections.
        solver_step_seconds *= 3
    return seconds + solver_step_count * solver_step_seconds * config.members / 16


def _estimate_node_count(config: Config, index: StudyIndex) -> float:
    """Estimate the number of water nodes in the finest level of the state space, with persistent errors."""
    node_size_m = 1.0
    if config.movement and config.detection:
        node_size_m = 0.85 * min(config.movement.mobility, config.detection.range / 4) or 1
    return index.water_cells * min((index.cell_size or 1) / node_size_m, 1) ** 2


def _estimate_solver_step_seconds(config: Config, index: StudyIndex, animals: Sequence[AnimalEntry]) -> float:
    """Estimate the time of one solver step without depths.

    It grows with the number of receivers that detect an animal at once, and with the number of nodes over which the
    distribution can spread during a detection gap.
    """
    detected_step_count = sum(animal.heard_steps for animal in animals)
    detections_per_step = sum(animal.detections for animal in animals) / max(detected_step_count, 1)
    receiver_factor = min(max(detections_per_step, 1), 40) ** 0.4
    node_factor = 1 + (_estimate_node_count(config, index) / 60_000) ** 1.2
    return _SECONDS_PER_SOLVER_STEP * receiver_factor * node_factor


def _estimate_solver_job_cost(
    solver_seconds: float, config: Config, index: StudyIndex, array_megabytes: float = 0
) -> Cost:
    """Add the solver's set-up time and working memory to `solver_seconds` and `array_megabytes`."""
    node_megabytes = _estimate_node_count(config, index) * _MEGABYTES_PER_NODE
    return Cost(
        seconds=1.4 * STARTUP_SECONDS + solver_seconds + index.water_cells * 2e-6,
        megabytes=_SOLVER_BASE_MEGABYTES + array_megabytes + node_megabytes + index.water_cells / 1000,
    )
